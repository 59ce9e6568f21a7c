/* What a pipeline adds to a file, and how it is removed. All is found again by name. */
#include <errno.h>
#include <unistd.h>

#include "drivers/sqlite/source/source.h"

/* Exists while the file is in WAL mode for the sake of pipelines alone. */
#define JOURNAL_NOTE SQLITE_OWN_PREFIX "chose_wal"
#define NOTE_JOURNAL "CREATE TABLE IF NOT EXISTS " JOURNAL_NOTE " (unused)"
#define PIPELINE_NAMES                                                                             \
    "SELECT substr(name, 1, length(name) - length('" SQLITE_SLOTS "')) AS pipeline"                \
    " FROM sqlite_schema WHERE type = 'table' AND name GLOB '" SQLITE_OWN_PREFIX "*" SQLITE_SLOTS  \
    "'"

enum {
    JOURNAL_PATIENCE_MS = 1000
};

static bool query_flag(SqliteConnection *sqlite, const char *sql, const char *parameter, bool *flag,
                       GError **error)
{
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, parameter, error);
    *flag = rows && rows->len;
    return rows != NULL;
}

static bool has_rollback_journal(SqliteConnection *sqlite, bool *has, GError **error)
{
    return query_flag(sqlite, "SELECT 1 FROM pragma_journal_mode WHERE journal_mode <> 'wal'", NULL,
                      has, error);
}

static bool add_selected(SqliteConnection *sqlite, const char *sql, const char *parameter,
                         GPtrArray *strings, GError **error)
{
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, parameter, error);
    for (unsigned i = 0; rows && i < rows->len; i++)
        strings_add(strings, "%s", *(char **)rows->pdata[i]);
    return rows != NULL;
}

static bool add_removal(SqliteConnection *sqlite, const char *pipeline, GPtrArray *statements,
                        GError **error)
{
    const char *sql = "SELECT printf('DROP %s \"%w\"', upper(type), name) FROM sqlite_schema"
                      " WHERE type IN ('table', 'trigger') AND (name = $1 OR name GLOB $1 || '_*')"
                      " ORDER BY type DESC, rowid DESC";
    return add_selected(sqlite, sql, pipeline, statements, error);
}

/* SQLite runs a table's triggers newest first. Only the last of the BEFORE triggers sees the rows
 * that REPLACE will really delete, so the application's are made again after ours, in their order.
 * That also keeps another pipeline's behind them. */
static bool add_reordering(SqliteConnection *sqlite, const GPtrArray *layouts,
                           GPtrArray *statements, GError **error)
{
    const char *sql = "SELECT name, sql, lower(tbl_name) FROM sqlite_schema WHERE type = 'trigger'"
                      " AND name NOT GLOB '" SQLITE_OWN_PREFIX "*' ORDER BY rowid";
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, NULL, error);
    g_autoptr(GHashTable) guarded = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < layouts->len; i++) {
        const Layout *layout = layouts->pdata[i];
        if (layout->rules->len)
            g_hash_table_add(guarded, g_ascii_strdown(layout->whole->name, -1));
    }
    for (unsigned i = 0; rows && i < rows->len; i++) {
        char **row = rows->pdata[i];
        if (!g_hash_table_contains(guarded, row[2]) || !sqlite_trigger_is_before(row[1]))
            continue;
        g_ptr_array_add(statements, sqlite_format("DROP TRIGGER \"%w\"", row[0]));
        strings_add(statements, "%s", row[1]);
    }
    return rows != NULL;
}

static bool add_installation(SqliteConnection *sqlite, const char *pipeline,
                             const GPtrArray *layouts, const LogRoom *room, GPtrArray *statements,
                             GError **error)
{
    sqlite_capture_statements(pipeline, layouts, room, statements);
    return add_reordering(sqlite, layouts, statements, error);
}

static bool check_layouts(const GPtrArray *layouts, Report *report)
{
    unsigned before = report->problems->len;
    for (unsigned i = 0; i < layouts->len; i++) {
        const Layout *layout = layouts->pdata[i];
        const char *label = layout->whole->label;
        if (layout->by_rowid && !layout->rowid)
            problem_fix(report_problem(report,
                                       "%s has no NOT NULL key, and its columns rowid, _rowid_ and "
                                       "oid hide SQLite's only means of telling its rows apart",
                                       label),
                        "rename one of them, or leave the table out with --exclude-table");
        if (layout->locator_width > LOCATOR_LIMIT)
            problem_fix(report_problem(report, "the key of %s has more than %d columns", label,
                                       LOCATOR_LIMIT - layout->by_rowid),
                        "leave the table out with --exclude-table");
    }
    return report->problems->len == before;
}

static void note_harm(Report *report, bool switches_journal)
{
    if (switches_journal)
        strings_add(report->notes,
                    "the source goes into WAL mode, so that lockstep's reads do not block its "
                    "writers: every program that opens it must be on this machine, and none can "
                    "change the journal mode while lockstep runs");
    strings_add(report->notes,
                "triggers will log the source's changes, which slows its writes and can make ALTER "
                "TABLE DROP COLUMN fail; the file grows while the pipeline is stopped");
    strings_add(report->notes,
                "lockstep writes to the source for a moment every ten seconds or so while there "
                "are changes: the application needs a busy timeout, and BEGIN IMMEDIATE for "
                "transactions that read before they write");
    strings_add(report->notes, "writes that fire no trigger are not replicated: incremental blob "
                               "I/O (sqlite3_blob_write), connections with triggers off, and rows "
                               "whose triggers a TEMP trigger cuts short with IGNORE or FAIL");
}

bool sqlite_check_source(Connection *connection, const Intent *intent, Report *report,
                         GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    bool rollback_journal;
    if (!has_rollback_journal(sqlite, &rollback_journal, error))
        return false;
    if (!intent->pipeline) {
        if (rollback_journal && !sqlite->frozen_at && intent->with_data)
            strings_add(report->notes, "nothing can write to the source while it is copied, "
                                       "because it is not in WAL mode");
        return true;
    }
    g_autofree char *folder = g_path_get_dirname(sqlite->path);
    const char *const paths[] = {sqlite->path, folder};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        if (eaccess(paths[i], W_OK) != 0)
            problem_fix(report_problem(report, "cannot write %s: %s", paths[i], g_strerror(errno)),
                        "make it writable, for changes are captured by triggers in the file, or "
                        "use `lockstep copy`");
    note_harm(report, rollback_journal);
    if (rollback_journal) {
        strings_add(report->statements, NOTE_JOURNAL);
        strings_add(report->statements, "PRAGMA journal_mode = WAL");
    }
    g_autoptr(GPtrArray) layouts = sqlite_layouts(sqlite, intent->routes, error);
    return layouts && (!check_layouts(layouts, report) ||
                       add_installation(sqlite, intent->pipeline, layouts, &(LogRoom){0},
                                        report->statements, error));
}

/* Whether writes to the table compile, which is when SQLite first looks into its triggers. */
static bool takes_writes(SqliteConnection *sqlite, const Layout *layout, GError **error)
{
    g_autoptr(Table) stored = table_stored(layout->whole);
    return sqlite_command(sqlite, error,
                          "EXPLAIN INSERT INTO \"%w\" DEFAULT VALUES; EXPLAIN DELETE FROM \"%w\";"
                          "EXPLAIN UPDATE \"%w\" SET \"%w\" = NULL",
                          stored->name, stored->name, stored->name, stored->columns[0].name);
}

/* A table that needs the application's own functions or collations cannot be tried here. */
bool sqlite_install(SqliteConnection *sqlite, const char *pipeline, const GPtrArray *layouts,
                    const LogRoom *room, const GPtrArray *removal, GError **error)
{
    g_autoptr(GPtrArray) statements = strings_new();
    g_autoptr(Report) report = report_new();
    if (!check_layouts(layouts, report)) {
        const Problem *problem = report->problems->pdata[0];
        error_set(error, ERROR_FAILED, "%s", problem->text);
        return error_hint(error, "leave the table out with `lockstep remove-table`");
    }
    if (!sqlite_execute_all(sqlite, removal, error) ||
        !add_installation(sqlite, pipeline, layouts, room, statements, error))
        return false;
    sqlite_switch(sqlite, SQLITE_DBCONFIG_ENABLE_TRIGGER, true);
    g_autoptr(GPtrArray) tried = g_ptr_array_new();
    for (unsigned i = 0; i < layouts->len; i++)
        if (takes_writes(sqlite, layouts->pdata[i], NULL))
            g_ptr_array_add(tried, layouts->pdata[i]);
    if (!sqlite_execute_all(sqlite, statements, error))
        return false;
    for (unsigned i = 0; i < tried->len; i++) {
        const Layout *layout = tried->pdata[i];
        if (!takes_writes(sqlite, layout, error)) {
            error_context(error, "triggers on %s would fail its writes", layout->whole->label);
            return error_hint(error, "leave it out with --exclude-table");
        }
    }
    return true;
}

static bool install_afresh(SqliteConnection *sqlite, const char *pipeline, const GPtrArray *routes,
                           GError **error)
{
    g_autoptr(GPtrArray) removal = strings_new(), layouts = sqlite_layouts(sqlite, routes, error);
    return layouts && add_removal(sqlite, pipeline, removal, error) &&
           sqlite_install(sqlite, pipeline, layouts, &(LogRoom){0}, removal, error);
}

/* A trail that goes on from an earlier log needs its CSNs to rise. */
static bool move_mark(SqliteConnection *sqlite, const char *pipeline, Csn *csn, GError **error)
{
    *csn += sqlite->base.known_at;
    return sqlite_command(sqlite, error, "UPDATE \"%w\" SET id = id + %llu", pipeline,
                          (unsigned long long)sqlite->base.known_at);
}

bool sqlite_prepare_source(Connection *connection, const char *pipeline, const GPtrArray *routes,
                           Arena *arena, LogPosition *start, GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    bool rollback_journal;
    Csn csn;
    int64_t stamp;
    if (!sqlite_make_writable(sqlite, error) ||
        !has_rollback_journal(sqlite, &rollback_journal, error) ||
        !sqlite_execute(sqlite, "BEGIN IMMEDIATE", error) ||
        (rollback_journal && !sqlite_execute(sqlite, NOTE_JOURNAL, error)) ||
        !install_afresh(sqlite, pipeline, routes, error) ||
        !sqlite_log_mark(sqlite, pipeline, FACT_START, &csn, &stamp, error) ||
        !move_mark(sqlite, pipeline, &csn, error) || !sqlite_execute(sqlite, "COMMIT", error) ||
        !sqlite_use_write_ahead_log(sqlite, error))
        return error_context(error, "cannot prepare the source");
    *start = sqlite_log_position(arena, csn, stamp);
    return true;
}

/* Only the file's sole connection can leave WAL mode. */
static bool restore_journal(SqliteConnection *sqlite, bool dry_run, GPtrArray *actions,
                            GError **error)
{
    g_autoptr(GError) cause = NULL;
    sqlite->busy_ms = JOURNAL_PATIENCE_MS;
    if (dry_run || sqlite_execute(sqlite, "PRAGMA journal_mode = DELETE", &cause))
        strings_add(actions, "PRAGMA journal_mode = DELETE");
    else if (error_is(cause, ERROR_RETRY))
        strings_add(actions, "leave the file in WAL mode, since another program has it open; to "
                             "undo that later, run PRAGMA journal_mode = DELETE");
    else
        return error_pass(error, &cause);
    return true;
}

static bool remove_objects(SqliteConnection *sqlite, const char *pipeline, bool dry_run,
                           GPtrArray *actions, GError **error)
{
    const char *is_last = "SELECT 1 FROM sqlite_schema WHERE name = '" JOURNAL_NOTE "'"
                          " AND NOT EXISTS (" PIPELINE_NAMES " AND pipeline <> $1)";
    g_autoptr(GPtrArray) statements = strings_new();
    bool last;
    if ((!dry_run && !sqlite_execute(sqlite, "BEGIN IMMEDIATE", error)) ||
        !add_removal(sqlite, pipeline, statements, error) ||
        !query_flag(sqlite, is_last, pipeline, &last, error))
        return false;
    if (last)
        strings_add(statements, "DROP TABLE " JOURNAL_NOTE);
    if (!dry_run && (!sqlite_execute_all(sqlite, statements, error) ||
                     !sqlite_execute(sqlite, "COMMIT", error)))
        return false;
    g_ptr_array_extend_and_steal(actions, g_steal_pointer(&statements));
    return !last || restore_journal(sqlite, dry_run, actions, error);
}

bool sqlite_teardown(Connection *connection, const char *pipeline, bool dry_run, GPtrArray *actions,
                     GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    g_autofree char *path = g_strdup_printf(SQLITE_LOCK_FILE, sqlite->path, pipeline);
    bool locked_before = g_file_test(path, G_FILE_TEST_EXISTS);
    int lock = locked_before ? sqlite_log_lock(sqlite, pipeline, error) : -1;
    if (locked_before && lock < 0)
        return false;
    bool ok = (dry_run || sqlite_make_writable(sqlite, error)) &&
              remove_objects(sqlite, pipeline, dry_run, actions, error);
    if (ok && !dry_run)
        unlink(path);
    if (locked_before)
        close(lock);
    return ok;
}

/* SQLite itself refuses a schema change that would break a trigger. */
bool sqlite_protect(Connection *connection G_GNUC_UNUSED, const char *pipeline G_GNUC_UNUSED,
                    GError **error G_GNUC_UNUSED)
{
    return true;
}

bool sqlite_list(Connection *connection, GPtrArray *pipelines, GError **error)
{
    return add_selected(sqlite_connection(connection), PIPELINE_NAMES, NULL, pipelines, error);
}
