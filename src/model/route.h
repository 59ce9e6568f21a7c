/* A route says where one source table goes. */
#pragma once

#include "model/progress.h"
#include "model/revision.h"

/* What to do with target tables that hold rows. */
typedef enum {
    IF_EXISTS_FAIL,
    IF_EXISTS_TRUNCATE,
    IF_EXISTS_REPLACE,
    IF_EXISTS_ADOPT,  /* they hold the source's rows already, so nothing is created or loaded */
    IF_EXISTS_APPEND, /* only for a CSV file */
} IfExists;

typedef struct {
    /* Set when the plan is resolved. Names are interned. */
    Table *whole;    /* the source table as its catalog has it */
    Table *selected; /* without the excluded columns */
    const char *target_schema, *target_name;
    /* Only its definition is wanted: it is partitioned, or the parent of a selected table. */
    bool structure_only;
    Csn as_of;        /* from SQLPREDICATE 'AS OF SCN n', or 0 */
    bool as_of_named; /* that statement names this very table */

    /* Set by the job. */
    unsigned number; /* from 1; in a pipeline, the same through renames, swaps and restarts */
    TableProgress *progress; /* borrowed */
    /* Its rows on the target are void unless their cut is at least this. The changes up to here may
     * be missing from the log or unreadable, and capture passes over them. */
    Csn valid_from;
    unsigned edition;     /* how often they have been made void; the ledger must agree */
    IfExists if_exists;   /* for a table that comes late */
    GPtrArray *revisions; /* those that some reader has yet to pass; the last ends in `whole` */
    /* It loads a late route's rows: into a staged table with `create`, and else in place of the
     * live table's, in one transaction. */
    bool beside;
    /* Those that made its rows void, with the ones before them. No reader needs them, but a table
     * that the user made must get its columns before it is loaded again. */
    GPtrArray *voided;
    bool late; /* it is loaded beside the others, and apply passes over it till it joins */

    /* Set when the target is inspected. `source` and `target` are what is loaded and followed: the
     * same columns in the same order, with the source's key. The rest of `target` describes the
     * target's own table, with the kinds in which values are written to it. */
    Table *source, *target;
    Table *existing; /* the target table, whole, if it is there already */
    bool create;     /* lockstep makes the target table, or has made it */
} Route;

Route *route_new(const Table *whole);
void route_free(Route *route);
/* An array that owns its routes. */
GPtrArray *routes_new(void);
/* A route for the whole table under its own name. */
Route *route_in_place(const Table *whole);
bool route_renames(const Route *route);

/* The columns that the source's reader gives for a route that has a `source`. */
static inline Table *route_logged(const Route *route)
{
    return route->source->logged ?: route->source;
}
