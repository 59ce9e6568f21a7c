/* A revision is the difference between two definitions of a source table, however many statements
 * made it. The source's driver traces it, the target is altered to the new definition, and rows
 * that were logged under an earlier one are brought up to that on their way to the target. */
#pragma once

#include "model/change.h"

/* Where a column of the new definition comes from. */
typedef struct {
    int position; /* in the old definition; -1 if the column was added */
    Value fill;   /* an added column's value in the rows that existed then; owned by the revision */
} Origin;

/* A definition on the way, for a source whose log does not describe its tables. */
typedef struct {
    Csn from;       /* it held for the changes past this, up to the next interim or `until` */
    Table *table;   /* its columns, key and foreign keys */
    int *positions; /* for each column, where `after` has it, or -1 */
} Interim;

/* Reference-counted, and never changed once it is shared. */
typedef struct {
    Table *before, *after; /* whole; `after` is NULL if the table is gone */
    Origin *origins;       /* for each column of `after` */
    /* Changes up to `from` were logged under `before`, and those past `until` under `after`. One in
     * between has the columns of either, or of a definition on the way, by names that one of the
     * two has. A table's revisions follow each other in the order of `until`. */
    Csn from, until;
    GArray *interims; /* Interim, in order */
    Arena arena;
} Revision;

/* Columns come from those with the same name; the others are added, and filled with NULL. */
Revision *revision_new(const Table *before, const Table *after, Csn from, Csn until);
/* Takes the table, and returns its positions to be filled in. */
int *revision_add_interim(Revision *revision, Csn from, Table *table);
Revision *revision_ref(const Revision *revision);
void revision_unref(Revision *revision);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Revision, revision_unref)
/* The position in `after` of that column of `before`; -1 if it was dropped, or for -1. */
int revision_successor(const Revision *revision, int64_t position);

/* An array that owns its references. */
GPtrArray *revisions_new(void);
/* Appends those of `from`, which may be NULL, whose `until` is at least `least`. */
void revisions_append(GPtrArray *to, const GPtrArray *from, Csn least);
