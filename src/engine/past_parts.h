/* What the past_* files offer each other. */
#pragma once

#include "engine/past.h"
#include "engine/past_undo.h"
#include "plan/formula.h"

typedef struct {
    const Route *route;
    Csn scn;
    Formula *filter; /* for rows of the source's `logged`, or NULL */
    UndoTable *undo; /* NULL if no change has touched it */
    atomic_uint chunks_read;
} PastTable;

/* Says that a table's rows are wanted: as its own, or as a partitioned ancestor's. */
typedef struct Want {
    PastTable *table;
    bool prefiltered; /* the trail has only the rows that pass its filter */
    struct Want *next;
} Want;

/* The changes to undo. */
typedef struct {
    const Job *job;
    Csn scn, cut;
    Stop *stop;
    Undo *undo;

    /* From past_watch. */
    GHashTable *wants; /* the first Want of each table, by label */
    /* Routes for the log's reader: of those tables, their partitioned ancestors, and any whose
     * cascades can reach one. */
    GPtrArray *watched;
    Arena arena;
} Stretch;

/* past_watch.c. `tables` has the PastTable of each route by its label, or NULL if it has no rows.
 */
bool past_watch(Stretch *stretch, GHashTable *tables, GError **error);
void stretch_clear(Stretch *stretch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Stretch, stretch_clear)

/* past_changes.c */
/* Takes the stretch's changes until the cut, or the end of a trail. `*reached` moves to each
 * boundary that is passed, with its token in `arena`. */
bool past_take_changes(const Stretch *stretch, ChangeReader *reader, Event *reached, Arena *arena,
                       GError **error);
/* Fails with the reason why the table's past is unknown. */
bool past_refuse(const Table *table, const char *reason, GError **error);

/* past_log.c: takes all of the stretch's changes, from wherever they are. */
bool past_read_log(const Stretch *stretch, const Job *historian, GError **error);
