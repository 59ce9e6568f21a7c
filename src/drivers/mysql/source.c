/* MySQL and MariaDB as a source that is followed. */
#include "drivers/mysql/binlog_place.h"
#include "drivers/mysql/parts.h"

bool my_binlog_csn(const char *file, uint64_t offset, Csn *csn, GError **error)
{
    uint32_t number;
    if (!binlog_file_number(file, &number, error) || !binlog_check_offset(offset, error))
        return false;
    *csn = binlog_csn(number, offset);
    return true;
}

bool my_binlog_end(MyConnection *my, char **file, uint64_t *offset, GError **error)
{
    g_autoptr(MYSQL_RES) result =
        my_select(my, error, "SHOW %s STATUS",
                  !my->mariadb && my->version >= 80200 ? "BINARY LOG" : "MASTER");
    MYSQL_ROW row = result ? mysql_fetch_row(result) : NULL;
    if (!row)
        return result && error_set(error, ERROR_GAP, "the source's binlog is switched off");
    *file = g_strdup(row[0]);
    *offset = g_ascii_strtoull(row[1], NULL, 10);
    return true;
}

static bool check(Connection *connection, const Intent *intent, Report *report, GError **error)
{
    if (intent->pipeline)
        problem_fix(report_problem(report, "this build cannot follow a binlog"),
                    "use `lockstep copy`");
    return my_check_readable(my_of(connection), intent, report, error);
}

static bool fingerprints(G_GNUC_UNUSED Connection *connection, G_GNUC_UNUSED const char *pipeline,
                         G_GNUC_UNUSED GPtrArray *found, G_GNUC_UNUSED GError **error)
{
    return true;
}

const SourceOps my_source_ops = {.check = check, .fingerprints = fingerprints};
