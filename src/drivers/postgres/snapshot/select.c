/* A user's own query. Preparing it proves that it is one statement, and gives its columns. */
#include "drivers/postgres/parts.h"
#include "drivers/postgres/types.h"

bool pg_select(Connection *connection, const char *sql, Table **shape, RowSink *sink,
               GError **error)
{
    PgConnection *pg = pg_of(connection);
    if (!pg_run(pg, error,
                "RESET search_path; RESET row_security; RESET lock_timeout; BEGIN READ ONLY"))
        return false;
    g_autoptr(PGresult) prepared = pg_await(pg, PQsendPrepare(pg->handle, "", sql, 0, NULL), error);
    g_autoptr(PGresult) fields =
        prepared ? pg_await(pg, PQsendDescribePrepared(pg->handle, ""), error) : NULL;
    if (!fields)
        return false;
    if (!PQnfields(fields))
        return error_set(error, ERROR_FAILED, NOT_A_QUERY);
    *shape = table_new(NULL, "query", PQnfields(fields));
    for (int i = 0; i < PQnfields(fields); i++) {
        Column *column = &(*shape)->columns[i];
        *column = (Column){.name = intern(PQfname(fields, i)), .native.id = PQftype(fields, i)};
        pg_type_describe(column, PQfmod(fields, i), false);
    }
    g_autoptr(GError) cause = NULL;
    if (pg_run(pg, &cause, "COPY (%s\n) TO STDOUT", sql) &&
        pg_read_copy(pg, *shape, false, sink, &cause))
        return true;
    return pg_error_is(cause, "25006") || pg_error_is(cause, "42601")
               ? error_set(error, ERROR_FAILED, NOT_A_QUERY)
               : error_pass(error, &cause);
}
