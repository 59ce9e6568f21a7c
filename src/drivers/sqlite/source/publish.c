/* Brings a prepared pipeline's triggers up to date, table by table, in one transaction. Where a
 * table goes on without a load, a FACT_REMADE says how to read what its old triggers wrote. */
#include "drivers/sqlite/source/source.h"

typedef struct {
    SqliteConnection *sqlite;
    const char *pipeline;
    GPtrArray *layouts, *fingerprints;
    GPtrArray *outdated;   /* borrowed Layout */
    GPtrArray *statements; /* that remove the old triggers */
} Remake;

static void remake_clear(Remake *remake)
{
    g_clear_pointer(&remake->layouts, g_ptr_array_unref);
    g_clear_pointer(&remake->fingerprints, g_ptr_array_unref);
    g_clear_pointer(&remake->outdated, g_ptr_array_unref);
    g_clear_pointer(&remake->statements, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Remake, remake_clear)

bool sqlite_fail_changed(const Route *route, const char *reason, GError **error)
{
    return error_set(error, ERROR_SCHEMA, "table %s changed on the source: %s", route->whole->label,
                     reason);
}

bool sqlite_fail_stale(const Route *route, const char *reason, GError **error)
{
    route->progress->stale_reason = intern(reason);
    route->progress->stale = true;
    return sqlite_fail_changed(route, reason, error);
}

/* New triggers must not hide a change that has not been traced yet. */
static bool check_current(const Remake *remake, const Route *route, const char *fingerprint,
                          GError **error)
{
    if (!fingerprint)
        return sqlite_fail_changed(route, "it was dropped or renamed", error);
    if (route->valid_from != CSN_NEVER && sqlite_fingerprint_lapse(fingerprint))
        return sqlite_fail_changed(route, sqlite_fingerprint_lapse(fingerprint), error);
    g_autoptr(GPtrArray) names =
        sqlite_select(remake->sqlite, "SELECT name FROM pragma_table_xinfo($1) ORDER BY cid",
                      route->whole->name, error);
    if (!names)
        return false;
    bool same = names->len == route->whole->column_count;
    for (unsigned i = 0; same && i < names->len; i++)
        same = g_str_equal(*(char **)names->pdata[i], route->whole->columns[i].name);
    return same || sqlite_fail_changed(route, "its definition changed", error);
}

/* Finds among the table's definitions the one that `trigger` was made for. Replayed revisions leave
 * columns in their places. */
static bool find_layout(const Layout *layout, const char *trigger, int64_t *id, unsigned *count)
{
    const GPtrArray *revisions = layout->route->revisions;
    g_autofree unsigned *columns = g_new(unsigned, layout->table->column_count + 1);
    for (unsigned i = 0; i <= (revisions ? revisions->len : 0); i++) {
        Layout old = *layout;
        old.whole = i ? ((Revision *)revisions->pdata[i - 1])->before : layout->whole;
        for (*count = 0; *count < layout->table->column_count; ++*count) {
            columns[*count] = table_find_column(layout->whole, layout->table->columns[*count].name);
            if (columns[*count] >= old.whole->column_count)
                break;
        }
        g_autoptr(Table) table = table_project(old.whole, columns, *count);
        table->needs_old_rows = layout->table->needs_old_rows;
        old.table = table;
        if (sqlite_trigger_writes(trigger, *id = sqlite_layout_id(&old)))
            return true;
    }
    return false;
}

/* `trigger` is the table's BEFORE INSERT trigger, or NULL. */
static bool plan_table(Remake *remake, const Layout *layout, const char *fingerprint,
                       const char *trigger, GHashTable *kept, GError **error)
{
    const Route *route = layout->route;
    if (!check_current(remake, route, fingerprint, error))
        return false;
    int64_t id = 0;
    unsigned count = 0;
    bool known = trigger && !sqlite_fingerprint_lapse(fingerprint) &&
                 sqlite_trigger_keeps_places(trigger, layout->whole) &&
                 find_layout(layout, trigger, &id, &count);
    bool outdated = false, blind = known && !sqlite_trigger_covers(trigger, layout, &outdated);
    if (known && id == layout->id && !blind && !outdated) {
        g_hash_table_add(kept, (char *)layout->whole->name);
        return true;
    }
    g_ptr_array_add(remake->outdated, (Layout *)layout);
    if (route->valid_from == CSN_NEVER)
        return true;
    if (!known)
        return sqlite_fail_stale(
            route, "lockstep's triggers on it were made for another definition", error);
    g_ptr_array_add(
        remake->statements,
        sqlite_format("INSERT INTO \"%w\" (layout, fact, v1, v2) VALUES (%lld, %d, %lld, %u)",
                      remake->pipeline, (long long)id, FACT_REMADE, (long long)layout->id,
                      count << 1 | blind));
    return true;
}

static bool plan_remake(Remake *remake, const GPtrArray *routes, GError **error)
{
    const char *sql = "SELECT tbl_name, printf('DROP TRIGGER \"%w\"', name), CASE WHEN name GLOB "
                      "'*_before_insert' THEN sql END"
                      " FROM sqlite_schema WHERE type = 'trigger' AND name GLOB $1 || '_*'";
    SqliteConnection *sqlite = remake->sqlite;
    remake_clear(remake);
    remake->fingerprints = fingerprints_new();
    remake->outdated = g_ptr_array_new();
    remake->statements = strings_new();
    g_autoptr(GPtrArray) triggers = NULL;
    if (!sqlite_fingerprints(&sqlite->base, remake->pipeline, remake->fingerprints, error) ||
        !(remake->layouts = sqlite_layouts(sqlite, routes, error)) ||
        !(triggers = sqlite_select(sqlite, sql, remake->pipeline, error)))
        return false;
    g_autoptr(GHashTable) prints = sqlite_fingerprint_texts(remake->fingerprints);
    g_autoptr(GHashTable) texts = g_hash_table_new(g_str_hash, g_str_equal),
                          kept = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < triggers->len; i++) {
        char **row = triggers->pdata[i];
        if (*row[2])
            g_hash_table_insert(texts, row[0], row[2]);
    }
    for (unsigned i = 0; i < remake->layouts->len; i++) {
        const Layout *layout = remake->layouts->pdata[i];
        const char *name = layout->whole->name;
        if (!plan_table(remake, layout, g_hash_table_lookup(prints, name),
                        g_hash_table_lookup(texts, name), kept, error))
            return false;
    }
    for (unsigned i = 0; i < triggers->len; i++) {
        char **row = triggers->pdata[i];
        if (!g_hash_table_contains(kept, row[0]))
            strings_add(remake->statements, "%s", row[1]);
    }
    return true;
}

static bool read_room(const Remake *remake, LogRoom *room, GError **error)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    sqlite_append(sql,
                  "SELECT (SELECT count(*) FROM pragma_table_info($1)), (SELECT count(*) - 2 FROM"
                  " pragma_table_info($1 || '" SQLITE_SLOTS
                  "')), (SELECT max(slot) FROM \"%w" SQLITE_SLOTS "\"),"
                  " (SELECT rowid FROM \"%w" SQLITE_CANARY "\")",
                  remake->pipeline, remake->pipeline);
    g_autoptr(GPtrArray) rows = sqlite_select(remake->sqlite, sql->str, remake->pipeline, error);
    if (!rows)
        return false;
    char **row = rows->pdata[0];
    *room = (LogRoom){g_ascii_strtoull(row[0], NULL, 10) - LOG_FIRST_VALUE,
                      g_ascii_strtoull(row[1], NULL, 10), g_ascii_strtoull(row[2], NULL, 10),
                      *row[3] == '1'};
    return true;
}

static bool is_needed(const Remake *remake)
{
    return remake->outdated->len || remake->statements->len;
}

bool sqlite_remake(SqliteConnection *sqlite, const char *pipeline, const GPtrArray *routes,
                   GPtrArray **layouts, GPtrArray **fingerprints, GError **error)
{
    g_auto(Remake) remake = {.sqlite = sqlite, .pipeline = pipeline};
    LogRoom room;
    bool ok = sqlite_execute(sqlite, "BEGIN", error) && plan_remake(&remake, routes, error);
    /* The application is kept from writing only if there is something to do. */
    if (ok && is_needed(&remake)) {
        ok = sqlite_execute(sqlite, "COMMIT; BEGIN IMMEDIATE", error) &&
             plan_remake(&remake, routes, error) && read_room(&remake, &room, error) &&
             sqlite_install(sqlite, pipeline, remake.outdated, &room, remake.statements, error);
        g_ptr_array_set_size(remake.fingerprints, 0);
        ok = ok && sqlite_fingerprints(&sqlite->base, pipeline, remake.fingerprints, error);
    }
    if (!ok || !sqlite_execute(sqlite, "COMMIT", error)) {
        sqlite3_exec(sqlite->db, "ROLLBACK", NULL, NULL, NULL);
        return false;
    }
    *layouts = g_steal_pointer(&remake.layouts);
    *fingerprints = g_steal_pointer(&remake.fingerprints);
    return true;
}

bool sqlite_publish(Connection *connection, const char *pipeline, const GPtrArray *routes,
                    GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(connection);
    g_autoptr(GPtrArray) layouts = NULL, fingerprints = NULL;
    return sqlite_log_take(sqlite, pipeline, error) &&
           sqlite_remake(sqlite, pipeline, routes, &layouts, &fingerprints, error);
}
