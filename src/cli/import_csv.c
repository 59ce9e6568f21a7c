#include "engine/files/import_csv.h"
#include "cli/import_csv.h"
#include "cli/output.h"
#include "service/login.h"

bool import_is_csv(const char *path)
{
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return !g_file_test(path, G_FILE_TEST_IS_DIR) && !g_str_has_suffix(path, EXPORT_MANIFEST);
    return text_matches("^-$|\\.(csv|tsv|txt)$", path, G_REGEX_CASELESS | G_REGEX_RAW);
}

static bool check_flags(const Invocation *invocation, GError **error)
{
    const Selection *selection = &invocation->selection;
    if ((invocation->given & ~(FLAG_HOME | FLAG_SELECTION | FLAG_IF_EXISTS | FLAG_CSV)) ||
        selection->excluded_tables || selection->renames || selection->filters ||
        selection->column_types || selection->value_rules)
        return error_set(error, ERROR_USAGE,
                         "a CSV file takes only --table, --exclude-column, --if-exists and the "
                         "flags marked CSV");
    if (selection->tables ? selection->tables[1] != NULL : g_str_equal(invocation->path, "-"))
        return error_set(error, ERROR_USAGE,
                         "a CSV file goes into one table: name it with --table");
    return !invocation->csv.header || !invocation->csv.no_header ||
           error_set(error, ERROR_USAGE, "--header and --no-header rule each other out");
}

ExitStatus import_csv_run(const Invocation *invocation, GError **error)
{
    gint64 start = g_get_monotonic_time();
    g_autofree char *database = login_database(invocation->target);
    CsvImport import = {.path = invocation->path,
                        .table =
                            invocation->selection.tables ? *invocation->selection.tables : NULL,
                        .database = database,
                        .if_exists = invocation->options.if_exists,
                        .options = invocation->csv};
    import.options.skipped_columns = invocation->selection.excluded_columns;
    if (!check_flags(invocation, error) ||
        !import_csv(&import, invocation->target, invocation->stop, error))
        return EXIT_FAILED;
    log_info("Imported %s into %s in %s.", short_counted(import.rows, "row").text, import.label,
             short_since(start).text);
    return EXIT_DONE;
}
