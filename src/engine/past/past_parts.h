/* What the past_* files offer each other. */
#pragma once

#include "engine/past/past.h"
#include "engine/past/past_undo.h"
#include "plan/formula/formula.h"

typedef struct {
    const Route *route;
    Csn scn;
    Formula *filter;  /* for rows of the source's `logged`, or NULL */
    bool prefiltered; /* the trail has only the rows that pass it */
    UndoTable *undo;  /* NULL if no change has touched it */
    atomic_uint chunks_read;
} PastTable;

/* The changes to undo. */
typedef struct {
    const Job *job;
    Csn scn, cut;
    Stop *stop;
    Undo *undo;
    GHashTable *tables; /* PastTable, by label */
    GPtrArray *watched; /* from past_watch */
    Catalog *seen;      /* only the names, of other tables that may have been there */
    GHashTable *moved;  /* as in Connection */
} Stretch;

/* past_watch.c. Routes for the log's reader: of these routes' tables, their partitioned ancestors,
 * and any table whose cascades can reach one. */
GPtrArray *past_watch(const Job *job, const GPtrArray *routes);

/* past_changes.c */
/* Takes the stretch's changes until the cut, or the end of a trail. `*reached` moves to each
 * boundary that is passed, with its token in `arena`. */
bool past_take_changes(const Stretch *stretch, ChangeReader *reader, Event *reached, Arena *arena,
                       GError **error);
/* Fails with the reason why the table's past is unknown. */
bool past_refuse(const Table *table, const char *reason, GError **error);

/* past_dropped.c */
/* Adds a table that the log or the trail knows of to the stretch's `seen`. */
void past_note_table(const Stretch *stretch, const char *schema, const char *name);
/* Names those that the source no longer has, and that the job would have selected. */
void past_warn_of_dropped(const Stretch *stretch, const Job *historian);

/* past_log.c: takes all of the stretch's changes, from wherever they are. */
bool past_read_log(const Stretch *stretch, const Job *historian, GError **error);
