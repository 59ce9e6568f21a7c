/* Decides from the target's catalog which of the source's schema it still lacks. */
#include "drivers/sqlite/parts.h"

enum {
    WRITER_PATIENCE_MS = 500 /* longer than lockstep's own writes take */
};

/* Only one transaction can be writing, and it has the file's lock. */
static bool find_writer(Connection *source, const GPtrArray *tables G_GNUC_UNUSED, char **writer,
                        GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(source);
    if (!sqlite_make_writable(sqlite, error))
        return false;
    int usual = sqlite->busy_ms;
    sqlite->busy_ms = WRITER_PATIENCE_MS;
    g_autoptr(GError) cause = NULL;
    sqlite_execute(sqlite, "BEGIN IMMEDIATE; ROLLBACK", &cause);
    sqlite->busy_ms = usual;
    if (!cause)
        return true;
    if (!error_is(cause, ERROR_RETRY))
        return error_pass(error, &cause);
    *writer = g_strdup("an open transaction is writing");
    return true;
}

static void add_surplus(Handover *handover, const GPtrArray *rows, GHashTable *unwanted)
{
    g_autoptr(GHashTable) made = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; handover->same_engine && i < handover->routes->len; i++) {
        const Route *route = handover->routes->pdata[i];
        if (route->create)
            g_hash_table_add(made, (char *)route->target_name);
    }
    for (unsigned i = 0; i < rows->len; i++) {
        char **row = rows->pdata[i];
        if (g_str_has_prefix(row[0], "trigger ") && !g_str_has_prefix(row[1], SQLITE_OWN_PREFIX) &&
            g_hash_table_contains(unwanted, row[0]) && g_hash_table_contains(made, row[2]))
            handover_add_surplus(handover, row[0],
                                 spell("DROP TRIGGER %s;", sqlite_quote_name(row[1])));
    }
}

/* Apply fires no triggers, so the target has them as they were at its load. Those of a view go with
 * it. */
static bool plan(Connection *target, Handover *handover, GError **error)
{
    g_autoptr(GPtrArray) rows = sqlite_select(
        sqlite_connection(target),
        "SELECT type || ' ' || name, name, tbl_name, type FROM sqlite_schema", NULL, error);
    if (!rows)
        return false;
    g_autoptr(GHashTable) present = sqlite_index_rows(rows),
                          replaced = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < handover->script->steps->len; i++) {
        const Step *step = handover->script->steps->pdata[i];
        bool deferred = step->phase == PHASE_CUTOVER;
        bool object =
            step->phase == PHASE_TRIGGERS || (step->phase == PHASE_TABLES && !step->route);
        char **old = object ? g_hash_table_lookup(present, step->label) : NULL;
        g_hash_table_remove(present, step->label);
        bool replaces = old && strcmp(old[3], "table") != 0 &&
                        (step->changed || g_hash_table_contains(replaced, old[2]));
        if (!handover_covers(handover, step) || !(deferred || replaces || (object && !old)))
            continue;
        if (replaces) {
            g_hash_table_add(replaced, old[1]);
            handover_add(handover, WHEN_SWITCH, step->label,
                         spell("DROP %s IF EXISTS %s;", old[3], sqlite_quote_name(old[1])));
        }
        handover_add_step(handover, WHEN_SWITCH, step,
                          deferred   ? "build, in a time that grows with its table,"
                          : replaces ? "replace"
                                     : "create");
        handover->final |= deferred;
    }
    add_surplus(handover, rows, present);
    return true;
}

const CutoverOps sqlite_cutover_ops = {
    .find_writer = find_writer,
    .plan = plan,
    .quote_name = sqlite_quote_name,
    .counts_only_keys = true,
};
