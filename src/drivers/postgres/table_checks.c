/* Turns a query with a field for each check into problems, for preflight on either side. */
#include "drivers/postgres/parts.h"

static char *fill_in(const char *pattern, const PGresult *result, int row)
{
    GString *text = g_string_new(NULL);
    for (const char *at = pattern; *at; at++) {
        if (*at == '%')
            g_string_append(text, PQgetvalue(result, row, *++at - '1'));
        else
            g_string_append_c(text, *at);
    }
    return g_string_free(text, FALSE);
}

void pg_report_table_checks(const PGresult *result, const PgTableCheck *checks, size_t count,
                            Report *report)
{
    g_autoptr(GHashTable) said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t check = 0; check < count; check++) {
        for (int row = 0; row < PQntuples(result); row++) {
            if (!pg_bool(result, row, 3 + (int)check))
                continue;
            char *text = fill_in(checks[check].problem, result, row);
            g_autofree char *fix = fill_in(checks[check].fix, result, row);
            if (g_hash_table_add(said, text))
                problem_fix(report_problem(report, "%s", text), "%s", fix);
        }
    }
}
