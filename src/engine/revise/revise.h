/* Revising a pipeline: working out which tables it follows from now on, and for each whether the
 * target can be altered to match or must load it again. It changes neither database. */
#pragma once

#include "engine/job.h"

/* What a user asks of a pipeline's tables. */
typedef enum {
    EDIT_NONE,
    EDIT_ADD,
    EDIT_RELOAD,
    EDIT_REMOVE,
} EditKind;

typedef struct {
    EditKind kind;
    Selection selection; /* its `tables` are the patterns */
    IfExists if_exists;
} Edit;

typedef struct {
    const Edit *edit; /* or NULL */
    const LogPosition *captured;
    bool follows; /* false: fail at a change that the edit does not settle */
    Csn passed;   /* every reader is past this */
    unsigned last_number;
    GHashTable *published; /* from newcomers_publish, or NULL */
} ReviseRequest;

typedef struct {
    Job *job;           /* a fork, with its own plan, for revise_adopt */
    GPtrArray *news;    /* sentences for the user; none if no table changed */
    GPtrArray *dropped; /* labels of the tables that are gone from the source */
    GHashTable *voided; /* the Tables that must now be loaded, each to the reason or NULL */
    unsigned last_number;
} Revised;

void revised_clear(Revised *revised);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Revised, revised_clear)

/* No capture may be running. A table that must be loaded gets CSN_NEVER for its `valid_from`, until
 * it has been published. ERROR_RETRY if the source changed meanwhile. */
bool revise_run(Job *job, Connection *source, const ReviseRequest *request, Revised *revised,
                GError **error);
/* Gives the job the revised routes, which supersedes its forks. No other thread may be using it. */
void revise_adopt(Job *job, Revised *revised);
