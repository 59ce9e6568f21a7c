/* Decides from the target's catalog which of the source's schema it still lacks. */
#include "drivers/sqlite/cutover.h"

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

/* Apply fires no triggers, so the target has all but those that are newer than its load. */
static bool plan(Connection *target, Handover *handover, GError **error)
{
    g_autoptr(GPtrArray) rows = sqlite_select(
        sqlite_connection(target), "SELECT type || ' ' || name FROM sqlite_schema", NULL, error);
    g_autoptr(GHashTable) present = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; rows && i < rows->len; i++)
        g_hash_table_add(present, *(char **)rows->pdata[i]);
    for (unsigned i = 0; i < handover->script->steps->len; i++) {
        const Step *step = handover->script->steps->pdata[i];
        bool deferred = step->phase == PHASE_CUTOVER;
        bool object =
            step->phase == PHASE_TRIGGERS || (step->phase == PHASE_TABLES && !step->route);
        if (!handover_covers(handover, step) ||
            !(deferred || (object && !g_hash_table_contains(present, step->label))))
            continue;
        handover_add_step(handover, WHEN_SWITCH, step,
                          deferred ? "build, in a time that grows with its table," : "create");
        handover->final |= deferred;
    }
    return rows != NULL;
}

static const char *quote_name(const char *name)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    sqlite_append(sql, "\"%w\"", name);
    return intern(sql->str);
}

const CutoverOps sqlite_cutover_ops = {
    .find_writer = find_writer,
    .plan = plan,
    .quote_name = quote_name,
    .counts_only_keys = true,
};
