/* A schema change as a trail carries it: an insert into a table of lockstep's own, which comes
 * before any row of its transaction. The rows that follow it have the new definition. */
#pragma once

#include "model/revision.h"

typedef enum {
    DDL_CREATE, /* a new table, whose rows follow */
    DDL_ALTER,  /* whatever lets more rows in */
    /* What earlier rows could break. Its table has only the constraints and indexes that are new.
     */
    DDL_FINISH,
} DdlKind;

/* What the DDL parameter chooses among. */
typedef enum {
    PART_TABLE = 1, /* with its columns and constraints */
    PART_NAME = 2,
    PART_INDEXES = 4,
    PART_ALL = 7,
} DdlPart;

typedef struct {
    DdlKind kind;
    unsigned parts;     /* to be replayed; of the others a Replicat is only told */
    Revision *revision; /* `before` is the same as `after`, except in DDL_ALTER */
} Ddl;

void ddl_clear(Ddl *ddl);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Ddl, ddl_clear)

bool is_ddl_table(const Table *table);
Change ddl_write(const Ddl *ddl, Arena *arena);
bool ddl_read(const Change *change, Ddl *ddl, GError **error);
/* "table t: renamed column a to b, added column c". NULL if nothing is changed. */
char *ddl_describe(const Ddl *ddl);

/* A copy with just the columns whose names, one for each column of `before` and of `after`, are not
 * NULL, under those names. A column that stays must be in both or in neither. Until it is shared,
 * its tables may be changed, though not their lists. */
Revision *revision_reshape(const Revision *revision, const char *const *before,
                           const char *const *after);
/* Gives a table from a projection, in place of one of its lists, one with just the entries whose
 * names `others` lacks and, unless it is NULL, `among` has. It borrows them. */
void list_narrow(GPtrArray **list, const GPtrArray *others, const GPtrArray *among);
