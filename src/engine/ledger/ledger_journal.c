/* Statements that commit by themselves, kept until they have run. */
#include "engine/ledger/ledger_parts.h"

bool ledger_journal_add(Connection *target, const char *pipeline, unsigned place, unsigned number,
                        const char *statement, GError **error)
{
    g_autofree char *sql =
        g_strdup_printf("INSERT INTO @journal VALUES ($1, %u, %u, $2)", place, number);
    return ledger_query(target, sql, PARAMETERS(pipeline, statement), NULL, error);
}

bool ledger_journal_read(Connection *target, const char *pipeline, GPtrArray *rows, GError **error)
{
    g_autofree char *sql =
        g_strdup_printf("SELECT place, %s, statement FROM @journal WHERE pipeline = $1 ORDER BY 1",
                        number_column(target));
    bool exists;
    return target->driver->sql->has_own_table(target, "journal", &exists, error) &&
           (!exists || ledger_query(target, sql, PARAMETERS(pipeline), rows, error));
}

bool ledger_journal_remove(Connection *target, const char *pipeline, const char *place,
                           GError **error)
{
    return ledger_query(target, "DELETE FROM @journal WHERE pipeline = $1 AND place = $2",
                        PARAMETERS(pipeline, place), NULL, error);
}
