/* A load by hand: cuts are taken first, someone else brings the rows as of them, and the pipeline
 * then takes the tables over as a load that was interrupted after its last row. */
#pragma once

#include "engine/job.h"

/* Strings are interned. */
typedef struct {
    unsigned number, edition;  /* its route's */
    const char *label;         /* SCHEMA.TABLE on the source; NULL if it has no rows of its own */
    const char *schema, *name; /* on the target */
    Csn cut;                   /* 0: the pipeline will load it */
    bool created;              /* by lockstep's statements */
    bool had_rows;             /* at the cut, for certain */
} TableCut;

typedef enum {
    CUT_EACH,     /* a snapshot for each table, in turn */
    CUT_TOGETHER, /* one snapshot */
    CUT_UNLOCKED, /* a barrier, which waits for nothing and holds up nobody */
} CutMode;

/* These take a prepared job that has passed preflight, and return a GArray of TableCut. */
GArray *cuts_take(Job *job, CutMode mode, GError **error);
GArray *cuts_at(Job *job, Csn cut, GError **error);
/* Those that the ledger has. */
GArray *cuts_read(Job *job, GError **error);

/* For a job that exports rows for such a load: sets each route's `as_of` to its table's cut, and
 * `dated` if there is any. Fails if the job's `options.scn` is another. */
bool cuts_date_routes(Job *job, const Connection *source, const GArray *cuts, bool *dated,
                      GError **error);

/* Where the target left the source's history. `position` comes as the start of the pipeline's
 * trail. It keeps a token only if the trail must start there instead. */
bool cuts_find_fork(Job *job, Arena *arena, LogPosition *position, GError **error);

/* Resolves the job, checks the target's tables, and records them in the ledger, with their cuts if
 * they are `filled`. `built` is from ledger_list_built. ERROR_SCHEMA if the source has changed,
 * which leaves a table to be loaded. */
bool cuts_adopt(Job *job, const GArray *cuts, const GPtrArray *built, bool filled, GError **error);
