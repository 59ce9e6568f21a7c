/* What the parts of a revision share. */
#pragma once

#include "engine/baseline.h"
#include "engine/revise/revise.h"

/* A followed table, and what has become of it. */
typedef struct {
    const Followed *followed;
    const Trace *trace;
    const Route *route; /* that the plan gives its old definition, or NULL */
    const Table *successor;
    bool kept;
} Former;

typedef struct {
    Job *job;
    Connection *source;
    const ReviseRequest *request;
    Revised *revised;

    GPtrArray *fingerprints;
    GHashTable *prints;
    Catalog *catalog;
    Csn barrier;

    GPtrArray *old_routes;
    GArray *traces, *formers;
    GHashTable *by_successor; /* Table to Former */
    GHashTable *named;        /* the Tables that the edit names */
    GHashTable *baseline;     /* the new one */
    GPtrArray *unasked;       /* changes that the edit does not settle */
} Reviser;

/* Finds what has become of each followed table, and makes the new job's plan follow. */
bool revise_find_successors(Reviser *reviser, GError **error);
/* False if another table has taken its place, or none. */
bool former_is_same_table(const Former *former);
