/* What a DDL statement does to the tables of the replicated database. */
#pragma once

#include "drivers/mysql/binlog/statements/lexer.h"

typedef enum {
    DDL_OTHER, /* it leaves columns and rows as they are: an index, say */
    DDL_ADD_COLUMN,
    DDL_DROP_COLUMN,
    DDL_CHANGE_COLUMN, /* without a `spec`, only its name */
    DDL_DEFAULT,
    DDL_CHARSET, /* the table's default */
    DDL_CONVERT, /* every column's character set */
    DDL_ADD_CASCADE,
    DDL_DROP_CONSTRAINT,
    DDL_DROP_INDEX,
    DDL_ROWS, /* it may change rows without logging them; `name` says how */
    DDL_UNKNOWN,
    DDL_MOVE, /* to `new_name`, or with none out of the database */
} DdlKind;

typedef enum {
    GIVEN_NOTHING, /* or NULL */
    GIVEN_NUMBER,
    GIVEN_STRING,
    GIVEN_OTHER,
} Given;

/* A column's definition, as far as it decides what values the column holds. */
typedef struct {
    const char *base;  /* the type's first word, in lower case */
    int length, scale; /* the numbers after it, or -1 */
    const char **labels;
    uint64_t charset; /* a hash of what it says about that */
    bool is_unsigned, not_null, generated, serial;
    Given given; /* as the default */
    const char *literal;
} ColumnSpec;

/* The edits of one ALTER TABLE share the address of `table`, and take effect together. */
typedef struct {
    DdlKind kind;
    const char *table;           /* NULL: every table */
    const char *name, *new_name; /* of a column or a constraint */
    const char *after;           /* the column that it is put behind; "" for FIRST */
    const ColumnSpec *spec;
    bool optional; /* IF EXISTS, IF NOT EXISTS */
    bool creates;  /* a move that brings a table which was not there */
} DdlEdit;

typedef struct {
    SqlLexer *lexer;
    bool (*is_home)(const void *context, const char *database);
    const void *context;
    bool at_home; /* the default database is the replicated one */
    Arena *arena;
    GArray *edits;
} DdlParser;

/* Takes "name" or "database.name", or one token if that is no name. NULL unless it is in the
 * replicated database. */
const char *ddl_take_table(DdlParser *parser, bool *qualified);
/* Appends the statement's edits. One that it does not know may do anything to what it names. */
void ddl_parse(DdlParser *parser);

/* ddl_column.c. Reads up to the end of the clause, and fills in `spec` and `after`. True if
 * the column comes with a foreign key that acts. */
bool ddl_take_column(SqlLexer *lexer, Arena *arena, DdlEdit *edit);
/* Passes over the rest of a clause that began at `depth`. True if it has such a key. */
bool ddl_skip_clause(SqlLexer *lexer, int depth);
