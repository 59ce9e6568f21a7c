/* Turns the server's errors into lockstep's, by SQLSTATE. */
#include "drivers/postgres/parts.h"

#define SQLSTATE_MARK " [SQLSTATE "

/* The first entry whose SQLSTATE is a prefix applies. */
static const struct {
    const char *sqlstate;
    ErrorCode code;
    const char *hint;
} classes[] = {
    {"08P01", ERROR_FAILED, NULL},
    {"08", ERROR_RETRY, NULL},
    {"21", ERROR_REJECTED, NULL},
    {"22021", ERROR_REJECTED,
     "a SQL_ASCII database holds text that is not UTF-8: mend it with convert_from(); if the log "
     "has it already, the pipeline must be torn down and loaded again"},
    {"22P05", ERROR_REJECTED,
     "the two encodings differ: create the target with ENCODING 'UTF8', or mend that text"},
    {"22", ERROR_REJECTED, NULL},
    {"23", ERROR_REJECTED, NULL},
    {"25006", ERROR_RETRY, "connect to a server that takes writes"},
    {"40", ERROR_RETRY, NULL},
    {"42501", ERROR_FAILED, "grant that right; `lockstep check` lists what is needed"},
    {"53100", ERROR_FAILED, "free some space on the database server's disk"},
    {"53300", ERROR_RETRY, NULL},
    {"54000", ERROR_REJECTED, NULL},
    {"55006", ERROR_RETRY, NULL},
    {"55P03", ERROR_RETRY, "another session holds a lock on the table; pg_locks shows which"},
    {"57", ERROR_RETRY, NULL},
    {PG_ROW_COUNT_SQLSTATE, ERROR_REJECTED, NULL},
    {"P0", ERROR_REJECTED, NULL},
    {"", ERROR_FAILED, NULL},
};

/* Two sessions have made or changed one catalog row, which IF NOT EXISTS does not prevent. An
 * internal error is never translated. */
static bool is_race(const PGresult *result, const char *sqlstate)
{
    static const char *const catalogs[] = {"pg_namespace", "pg_type", "pg_class", "pg_proc", NULL};
    const char *table = PQresultErrorField(result, PG_DIAG_TABLE_NAME);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    return g_str_equal(sqlstate, "23505")
               ? table && g_strv_contains(catalogs, table)
               : g_str_equal(sqlstate, "XX000") && g_str_has_prefix(message, "tuple concurrently ");
}

bool pg_fail(const PgConnection *pg, const PGresult *result, GError **error)
{
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (!sqlstate) {
        const char *text = result ? PQresultErrorMessage(result) : PQerrorMessage(pg->handle);
        return error_set(error, ERROR_RETRY, "lost the connection to %s: %.*s",
                         pg->base.endpoint->url, (int)strcspn(text, "\n"), *text ? text : "closed");
    }
    size_t entry = 0;
    while (!g_str_has_prefix(sqlstate, classes[entry].sqlstate))
        entry++;

    g_autoptr(GString) text = g_string_new(PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
    const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    const char *context = PQresultErrorField(result, PG_DIAG_CONTEXT);
    if (detail)
        g_string_append_printf(text, " (%s)", detail);
    if (context && (g_str_has_prefix(context, "COPY ") || g_str_has_prefix(sqlstate, "42")))
        g_string_append_printf(text, " (%s)", context);
    ErrorCode code = is_race(result, sqlstate) ? ERROR_RETRY : classes[entry].code;
    error_set(error, code, "%s" SQLSTATE_MARK "%s]", text->str, sqlstate);
    const char *hint = classes[entry].hint ?: PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
    if (strstr(text->str, "row-level security"))
        hint = "give the role BYPASSRLS, so that it sees every row";
    if (context && strstr(context, " function ") && g_str_has_prefix(sqlstate, "42") &&
        !classes[entry].hint)
        hint = "a function that a constraint or an index calls needs a search path of its own: "
               "ALTER FUNCTION ... SET search_path = ...";
    return hint && error_hint(error, "%s", hint);
}

bool pg_error_is(const GError *error, const char *sqlstate)
{
    const char *mark = error ? g_strrstr(error->message, SQLSTATE_MARK) : NULL;
    return mark && g_str_has_prefix(mark + strlen(SQLSTATE_MARK), sqlstate);
}

Diagnosis pg_diagnose(const Connection *connection G_GNUC_UNUSED, const GError *error)
{
    Diagnosis diagnosis = {.duplicate = pg_error_is(error, "23505")};
    const char *mark = g_strrstr(error->message, SQLSTATE_MARK);
    if (mark)
        g_strlcpy(diagnosis.code, mark + strlen(SQLSTATE_MARK), sizeof "23505");
    return diagnosis;
}
