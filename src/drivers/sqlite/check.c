/* Preflight of a SQLite target. */
#include <errno.h>
#include <unistd.h>

#include "drivers/sqlite/parts.h"

static void check_file(const char *path, Report *report)
{
    g_autofree char *folder = g_path_get_dirname(path);
    if (!g_file_test(folder, G_FILE_TEST_IS_DIR)) {
        g_autofree char *quoted = g_shell_quote(folder);
        problem_fix(report_problem(report, "the target's folder %s does not exist", folder),
                    "mkdir -p %s", quoted);
        return;
    }
    if (eaccess(folder, W_OK | X_OK) != 0)
        problem_fix(report_problem(report, "cannot write in the target's folder %s: %s", folder,
                                   g_strerror(errno)),
                    "make it writable, for SQLite keeps its log there, or choose another path");
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *file = g_strconcat(path, suffixes[i], NULL);
        if (eaccess(file, R_OK | W_OK) != 0 && errno != ENOENT)
            problem_fix(report_problem(report, "cannot write %s: %s", file, g_strerror(errno)),
                        "make it writable, or choose another path");
    }
}

static void check_columns(const Table *table, unsigned limit, Report *report)
{
    if (!table->column_count)
        problem_fix(report_problem(report, "%s has no columns to store, and SQLite needs one",
                                   table->label),
                    "leave it out with --exclude-table");
    if (table->column_count > limit)
        problem_fix(report_problem(report, "%s has %u columns, and SQLite allows %u", table->label,
                                   table->column_count, limit),
                    "leave some out with --exclude-column");
}

/* `others` holds the lower-case name and the type of each thing that takes a name but is no
 * ordinary table. */
static void check_name(const Route *route, GHashTable *others, Report *report)
{
    const char *name = route->target_name, *label = route->whole->label;
    Problem *problem = NULL;
    if (sqlite_name_is_reserved(name))
        problem = report_problem(report,
                                 "%s cannot be named %s on SQLite: names that begin with sqlite_ "
                                 "or " SQLITE_OWN_PREFIX " are reserved",
                                 label, name);
    g_autofree char *folded = g_ascii_strdown(name, -1);
    char **other = g_hash_table_lookup(others, folded);
    if (!problem && other && !route->structure_only)
        problem = report_problem(report, "%s cannot be named %s: the target's %s has that name",
                                 label, name, other[1]);
    if (problem)
        problem_fix(problem, "give it another name with --rename '%s=NAME'", label);
}

static bool key_is_indexed(const Table *table, const Table *existing)
{
    for (unsigned i = 0; i < existing->indexes->len; i++) {
        const Index *index = existing->indexes->pdata[i];
        for (unsigned j = 0; index->plain && j < table->key_count; j++)
            if (!g_ascii_strcasecmp(*index->columns->pdata, table->columns[table->key[j]].name))
                return true;
    }
    return false;
}

static void check_following(const Route *route, const Table *table, Report *report)
{
    const Table *existing = route->create ? NULL : route->existing;
    const Table *stored = existing ?: table;
    if (!table->key_count && !stored->key_count && !sqlite_rowid_name(stored))
        problem_fix(report_problem(report,
                                   "%s has no key, and its columns rowid, _rowid_ and oid hide "
                                   "SQLite's only means of telling its rows apart",
                                   table->label),
                    "give it a primary key, or leave one of them out with --exclude-column");
    if (existing && table->key_count && !key_is_indexed(table, existing))
        strings_add(report->notes,
                    "the target's %s has no index on the source's key, so each update and delete "
                    "will read the whole table",
                    existing->name);
}

bool sqlite_check(Connection *connection, const Intent *intent, Report *report, GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    check_file(sqlite->path, report);
    const char *sql = "SELECT lower(name), type FROM sqlite_schema WHERE type IN ('view', 'index')"
                      " UNION ALL SELECT lower(name), 'virtual table' FROM pragma_table_list"
                      " WHERE type IN ('virtual', 'shadow')";
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, NULL, error);
    if (!rows)
        return false;
    g_autoptr(GHashTable) others = sqlite_index_rows(rows);
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    for (unsigned i = 0; i < intent->routes->len; i++) {
        const Route *route = intent->routes->pdata[i];
        if (route->structure_only && !route->whole->partitioned)
            continue;
        check_name(route, others, report);
        if (route->structure_only)
            continue;
        g_autoptr(Table) table = table_stored(route->selected);
        check_columns(table, sqlite3_limit(sqlite->db, SQLITE_LIMIT_COLUMN, -1), report);
        if (intent->pipeline)
            check_following(route, route->source ?: table, report);
        if (route->existing && !route->create)
            g_ptr_array_add(kept, route->existing);
    }

    g_autoptr(GPtrArray) triggers = strings_new();
    if (!sqlite_catalog_ops.dependents(connection, kept, triggers, error))
        return false;
    if (triggers->len && !intent->fires_triggers) {
        g_autofree char *summary = strings_summary(triggers, 5);
        strings_add(report->notes, "lockstep's writes will not fire the target's %s", summary);
    }
    return true;
}
