/* What a statement in the binlog means for the pipeline. */
#pragma once

#include "drivers/mysql/binlog_schema.h"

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
    QUERY_REDEFINE, /* it may change what a watched table's rows mean */
    QUERY_WRITE,    /* it may change a replicated table's rows, and the log does not have them */
} QueryKind;

typedef struct {
    QueryKind kind;
    char *name;           /* of the savepoint or XA transaction, or of the table that is written */
    const Watched *table; /* TRUNCATE, REDEFINE; NULL for the whole database */
    Cursor sql;
} Query;

void query_clear(Query *query);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Query, query_clear)

/* `database` is the session's default one. */
void query_classify(const BinlogSchema *schema, const char *database, Cursor sql, uint64_t sql_mode,
                    Query *query);
/* Classifies an event's statement, which is left in `body` or, if it was compressed, `buffer`. */
bool query_read(const BinlogSchema *schema, BinlogEventType type, Cursor body, GString *buffer,
                Query *query, GError **error);
/* For QUERY_REDEFINE and QUERY_WRITE. Returns false. */
bool query_fail(const BinlogSchema *schema, const Query *query, GError **error);
