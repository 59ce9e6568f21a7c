/* One change to a table of the target, in terms that every engine shares. */
#pragma once

#include "model/table.h"

typedef enum {
    ALTER_RENAME_TABLE, /* to `new_schema` and `new_name` */
    ALTER_DROP_VIEW,    /* `name`, which lockstep made over partitions; there is no `table` */
    ALTER_DETACH,       /* from `parent` */
    ALTER_ATTACH,       /* to `parent`, with the bound in `sql`, or else as its heir */
    ALTER_DROP_FOREIGN_KEY,
    ALTER_DROP_CHECK,
    ALTER_DROP_INDEX,
    ALTER_RENAME_INDEX,
    ALTER_DROP_COLUMN, /* with whatever needs it */
    ALTER_RENAME_COLUMN,
    ALTER_ADD_COLUMN, /* `column`, which may be NULL in any row, with `fill` in those there are */
    ALTER_FILL,       /* sets `column` to `fill` in the table's own rows */
    ALTER_CHANGE_COLUMN, /* from `old` to `column`, under the latter's name */
    ALTER_ADD_LABELS,    /* gives the enum type of `old` the labels of `column` */
    ALTER_ADD,           /* the clause in `sql`: a constraint, an index or a generated column */
} AlterationKind;

/* It owns nothing. */
typedef struct {
    AlterationKind kind;
    const Table *table; /* from the target's catalog, as it was before any of them */
    const char *name;   /* of the index, the constraint or the column */
    const char *new_schema, *new_name;
    const Table *parent;
    const char *sql;

    Column old, column; /* the `type` of `column` is SQL */
    const char *value;  /* SQL for the default of `column`, in place of what that says */
    bool retypes, redefaults;
    Value fill;  /* of the kind of `column` */
    bool placed; /* the column is to follow `after`, or to come first if that is NULL */
    const char *after;

    const char *said; /* for the log, or NULL */
} Alteration;
