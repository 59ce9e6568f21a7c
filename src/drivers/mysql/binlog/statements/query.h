/* What a statement in the binlog means for the pipeline. */
#pragma once

#include "drivers/mysql/binlog/schema.h"
#include "drivers/mysql/binlog/statements/ddl.h"

typedef enum {
    QUERY_HARMLESS,
    QUERY_BEGIN,
    QUERY_COMMIT,
    QUERY_ROLLBACK,
    QUERY_SAVEPOINT,
    QUERY_ROLLBACK_TO,
    QUERY_XA_START,
    QUERY_XA_COMMIT,
    QUERY_XA_ROLLBACK,
    QUERY_TRUNCATE,
    QUERY_DDL,
    QUERY_WRITE, /* it may change a replicated table's rows, and the log does not have them */
} QueryKind;

typedef struct {
    /* From the event */
    Cursor sql;
    uint64_t sql_mode;
    bool temporary; /* it may concern a temporary table */

    QueryKind kind;
    const char *name; /* of the savepoint or XA transaction, or of the table that is written */
    GArray *edits;    /* DDL: DdlEdit */
    Arena arena;
} Query;

void query_clear(Query *query);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Query, query_clear)

/* `database` is the session's default one. */
void query_classify(const BinlogSchema *schema, const char *database, Query *query);
/* Classifies an event's statement, which is left in `body` or, if it was compressed, `buffer`. */
bool query_read(const BinlogSchema *schema, BinlogEventType type, Cursor body, GString *buffer,
                Query *query, GError **error);

/* A statement is in its client's character set, so a name that is not UTF-8 may be that of any
 * table whose name is not ASCII. True unless the edit has just one table. */
static inline bool edit_is_vague(const DdlEdit *edit)
{
    return !edit->table || !g_utf8_validate(edit->table, -1, NULL);
}

static inline bool vague_edit_concerns(const DdlEdit *edit, const char *table)
{
    return !edit->table || !g_str_is_ascii(table);
}

/* Fails with ERROR_SCHEMA if the DDL concerns a table that matters. */
bool query_check_ddl(const BinlogSchema *schema, const Query *query, GError **error);
/* Returns false. */
bool query_fail_write(const BinlogSchema *schema, const Query *query, GError **error);
