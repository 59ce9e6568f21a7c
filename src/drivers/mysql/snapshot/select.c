/* A user's own query. A read-only session still lets SET, KILL and INTO OUTFILE through, so the
 * text is looked at too. */
#include <mysqld_error.h>

#include "drivers/mysql/snapshot/snapshot.h"
#include "model/sql_token.h"

enum {
    BINARY_CHARSET = 63
};

static bool looks_like_query(const char *sql)
{
    Lexeme first = lexeme_first(sql, SYNTAX_MYSQL);
    while (lexeme_is(first, "#"))
        first = lexeme_first(first.start + strcspn(first.start, "\n"), SYNTAX_MYSQL);
    for (Lexeme at = first; at.kind != LEXEME_END; at = lexeme_next(at))
        if (lexeme_take(&(Lexeme){at.kind, at.start, at.end, at.syntax}, "INTO OUTFILE") ||
            lexeme_take(&(Lexeme){at.kind, at.start, at.end, at.syntax}, "INTO DUMPFILE"))
            return false;
    static const char *const starts[] = {"SELECT", "WITH", "VALUES", "TABLE", "SHOW", "("};
    for (size_t i = 0; i < G_N_ELEMENTS(starts); i++)
        if (lexeme_is(first, starts[i]))
            return true;
    return false;
}

/* Numbers and dates stay as the server prints them. */
static ValueKind kind_of(const MYSQL_FIELD *field)
{
    bool string = field->type == MYSQL_TYPE_BIT || field->type >= MYSQL_TYPE_TINY_BLOB;
    return field->type == MYSQL_TYPE_TIMESTAMP            ? KIND_INSTANT
           : string && field->charsetnr == BINARY_CHARSET ? KIND_BYTES
                                                          : KIND_TEXT;
}

static bool fail(const MyConnection *my, GError **error)
{
    return mysql_errno(my->handle) &&
                   mysql_errno(my->handle) != ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION
               ? my_fail(my, error)
               : error_set(error, ERROR_FAILED, NOT_A_QUERY);
}

bool my_snapshot_select(Connection *connection, const char *sql, Table **shape, RowSink *sink,
                        GError **error)
{
    MyConnection *my = my_of(connection);
    if (!looks_like_query(sql))
        return error_set(error, ERROR_FAILED, NOT_A_QUERY);
    if (!my_run(my, error,
                "SET NAMES utf8mb4, sql_mode = DEFAULT, lock_wait_timeout = DEFAULT;"
                " SET SESSION TRANSACTION READ ONLY; START TRANSACTION READ ONLY"))
        return false;
    MYSQL_RES *result = !mysql_set_server_option(my->handle, MYSQL_OPTION_MULTI_STATEMENTS_OFF) &&
                                !mysql_real_query(my->handle, sql, strlen(sql))
                            ? mysql_use_result(my->handle)
                            : NULL;
    if (!result)
        return fail(my, error);
    *shape = table_new(NULL, "query", mysql_num_fields(result));
    for (unsigned i = 0; i < (*shape)->column_count; i++) {
        const MYSQL_FIELD *field = mysql_fetch_field_direct(result, i);
        (*shape)->columns[i] = (Column){.name = intern(field->name), .kind = kind_of(field)};
    }
    return my_read_result(my, result, *shape, sink, error);
}
