/* ODBC's diagnostics as lockstep's errors. */
#include "drivers/odbc/parts.h"

enum {
    RECORD_LIMIT = 50
};

typedef struct {
    char state[SQL_SQLSTATE_SIZE + 1];
    SQLINTEGER native;
    char text[2048];
} Diagnostic;

/* The length that a driver reports is not to be trusted. */
static bool read_record(SQLSMALLINT type, SQLHANDLE handle, SQLSMALLINT number, Diagnostic *record)
{
    *record = (Diagnostic){0};
    return number <= RECORD_LIMIT &&
           SQL_SUCCEEDED(SQLGetDiagRec(type, handle, number, (SQLCHAR *)record->state,
                                       &record->native, (SQLCHAR *)record->text,
                                       sizeof record->text - 1, &(SQLSMALLINT){0}));
}

static bool is_among(const char *state, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (g_str_has_prefix(state, *prefixes))
            return true;
    return false;
}

static ErrorCode classify(const OdbcConnection *odbc)
{
    static const char *const passing[] = {"08", "40001", "40003", "HYT", "HY008", NULL};
    static const char *const refusals[] = {"01", "21", "22", "23", "27", "40002", "44", NULL};
    SQLULEN dead = SQL_CD_FALSE;
    if (odbc->base.version)
        SQLGetConnectAttr(odbc->handle, SQL_ATTR_CONNECTION_DEAD, &dead, 0, NULL);
    ErrorCode code = dead == SQL_CD_TRUE || is_among(odbc->state, passing)   ? ERROR_RETRY
                     : odbc->base.version && is_among(odbc->state, refusals) ? ERROR_REJECTED
                                                                             : ERROR_FAILED;
    return odbc->dialect->classify ? odbc->dialect->classify(odbc, code) : code;
}

static bool fail_with(OdbcConnection *odbc, const Diagnostic *record, GError **error)
{
    memcpy(odbc->state, record->state, sizeof odbc->state);
    odbc->native = record->native;
    const char *prefix = odbc->dialect->error_prefix,
               *number = prefix ? strstr(record->text, prefix) : NULL;
    if (number)
        odbc->native = (int)g_ascii_strtoll(number + strlen(prefix), NULL, 10);
    /* Each layer puts its name first, in brackets. */
    const char *text = record->text;
    while (*text == '[' && strchr(text, ']'))
        text = strchr(text, ']') + 1;
    g_autofree char *valid = g_strstrip(g_strdelimit(g_utf8_make_valid(text, -1), "\r\n", ' '));
    g_strlcpy(odbc->message, valid, sizeof odbc->message);
    return stop_check(odbc->base.stop, error) &&
           error_set(error, classify(odbc), "%s (SQLSTATE %s)", valid, odbc->state);
}

bool odbc_fail(OdbcConnection *odbc, SQLSMALLINT type, SQLHANDLE handle, GError **error)
{
    Diagnostic chosen = {"HY000", 0, "the ODBC driver failed and gave no reason"}, record;
    for (SQLSMALLINT i = 1; read_record(type, handle, i, &record); i++) {
        bool warning = g_str_has_prefix(record.state, "01") || g_str_has_prefix(record.state, "00");
        if (i == 1 || !warning)
            chosen = record;
        if (!warning)
            break;
    }
    return fail_with(odbc, &chosen, error);
}

bool odbc_check(OdbcConnection *odbc, SQLHSTMT statement, SQLRETURN code, GError **error)
{
    static const char *const losses[] = {"01004", "01S07", "22", "23", NULL};
    if (code != SQL_SUCCESS_WITH_INFO)
        return code == SQL_SUCCESS || odbc_fail(odbc, SQL_HANDLE_STMT, statement, error);
    Diagnostic record;
    for (SQLSMALLINT i = 1; read_record(SQL_HANDLE_STMT, statement, i, &record); i++)
        if (is_among(record.state, losses))
            return fail_with(odbc, &record, error);
    return true;
}

/* Only where a dialect goes by the database's own numbers are those known to mean something. */
Diagnosis odbc_diagnose(const Connection *connection, const GError *error G_GNUC_UNUSED)
{
    const OdbcConnection *odbc = (const OdbcConnection *)connection;
    bool (*is_duplicate)(const OdbcConnection *) = odbc->dialect->is_duplicate;
    Diagnosis diagnosis = {0};
    if (!*odbc->state)
        return diagnosis;
    diagnosis.duplicate = g_str_equal(odbc->state, "23505") || (is_duplicate && is_duplicate(odbc));
    if (is_duplicate)
        g_snprintf(diagnosis.code, sizeof diagnosis.code, "%d", odbc->native);
    else
        g_strlcpy(diagnosis.code, odbc->state, sizeof diagnosis.code);
    return diagnosis;
}
