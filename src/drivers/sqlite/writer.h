/* The prepared statements that write one table. A connection keeps them for its lifetime. */
#pragma once

#include "drivers/sqlite/connection.h"

/* What a statement does with a column. */
enum {
    USE_NONE = 0,
    USE_SET = 1,
    USE_MATCH = 2
};

typedef enum {
    ACTION_INSERT,
    ACTION_INSERT_GROUP, /* `group_size` rows at once */
    /* These concern every row that matches. */
    ACTION_UPDATE,
    ACTION_DELETE,
    /* These select the locator of one matching row, the second from a given rowid on. */
    ACTION_FIND,
    ACTION_FIND_ONWARD,
    /* Selects the columns to match, then the locator, of every row. */
    ACTION_SCAN,
    /* These concern the row with a given locator. */
    ACTION_UPDATE_AT,
    ACTION_DELETE_AT,
} Action;

typedef struct {
    SqliteConnection *sqlite;
    Table *table;
    uint8_t *uses; /* for each column; the caller fills it in before asking for a statement */
    unsigned group_size;
    GHashTable *statements;

    /* For keyless tables, once sqlite_writer_locate has run: what tells twins apart. It is the
     * rowid, or else the primary key of the target's own table. */
    char *locator;
    int locator_width;
    bool by_rowid;
    int64_t last_rowid; /* where the last search ended */
} TableWriter;

GHashTable *sqlite_writers_new(void);
TableWriter *sqlite_writer(SqliteConnection *sqlite, const Table *table);
bool sqlite_writer_locate(TableWriter *writer, GError **error);

/* Parameters come in this order: the columns to set, those to match, then a rowid or locator.
 * The statement stays valid until the next call of sqlite_writer. */
sqlite3_stmt *sqlite_writer_statement(TableWriter *writer, Action action, GError **error);
/* Binds the row's columns that have this use, from *index on, and moves *index past them. */
bool sqlite_writer_bind(TableWriter *writer, sqlite3_stmt *statement, int use, const Value *row,
                        int *index, GError **error);
/* Runs a statement that gives no rows. */
bool sqlite_writer_run(TableWriter *writer, sqlite3_stmt *statement, GError **error);

/* Inserts rows in order. After ERROR_REJECTED the caller must roll back, and *failed is the row to
 * blame. `grouped` is faster, but blames the right row only for a broken constraint, not for a
 * wrong type or an oversized row. */
bool sqlite_writer_insert(TableWriter *writer, const Value *const *rows, size_t count, bool grouped,
                          size_t *failed, GError **error);

/* keyless.c: updates or deletes one twin for each change, by the writer's `uses`. */
bool sqlite_apply_keyless(TableWriter *writer, const ChangeSet *set, GError **error);
/* apply.c: the error for a change that concerned `count` rows instead of one. */
bool sqlite_fail_on_count(int64_t count, GError **error);
