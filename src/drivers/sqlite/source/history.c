/* What a reader must know of the schema's changes: that there has been none since it opened, how
 * to read the facts that earlier triggers wrote, and whether those can have missed something. */
#include <inttypes.h>

#include "drivers/sqlite/source/source.h"
#include "drivers/sqlite/values.h"

struct History {
    SqliteConnection *sqlite;
    const char *pipeline;
    const GPtrArray *layouts;
    GHashTable *eras; /* a layout's id to the first Era in which triggers wrote it */
    GPtrArray *fingerprints;
    sqlite3_stmt *version;
    int64_t checked_version;
    Arena arena;
};

void sqlite_history_free(History *history)
{
    g_hash_table_unref(history->eras);
    g_ptr_array_unref(history->fingerprints);
    sqlite3_finalize(history->version);
    arena_clear(&history->arena);
    g_free(history);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(History, sqlite_history_free)

const Era *sqlite_history_find(const History *history, int64_t layout, Csn fact)
{
    const Era *era = g_hash_table_lookup(history->eras, &layout);
    while (era && era->end < fact)
        era = era->next;
    return era;
}

/* Eras are added from the last to the first. */
static Era *add_era(History *history, Era era)
{
    era.next = g_hash_table_lookup(history->eras, &era.id);
    Era *copy = arena_copy(&history->arena, &era, sizeof era);
    g_hash_table_replace(history->eras, &copy->id, copy);
    return copy;
}

/* Whether every row still has, in the columns that the era lacks, the values that it fills in. */
static bool holds_fills(SqliteConnection *sqlite, const Era *era, bool *holds, GError **error)
{
    const Table *table = era->layout->table;
    g_autoptr(GString) sql = g_string_new("SELECT 0");
    for (unsigned i = era->column_count; i < table->column_count; i++)
        sqlite_append(sql, ", \"%w\"", table->columns[i].name);
    sqlite_append(sql, " FROM \"%w\"", table->name);
    g_autoptr(sqlite3_stmt) statement = sqlite_prepare(sqlite, sql->str, error);
    if (!statement)
        return false;
    g_auto(Arena) arena = {0};
    int code = SQLITE_DONE;
    for (*holds = true; *holds && (code = sqlite3_step(statement)) == SQLITE_ROW;
         arena_reset(&arena))
        for (unsigned i = era->column_count; i < table->column_count; i++)
            *holds &= value_equal(era->fills[i],
                                  sqlite_column_value(statement, (int)(1 + i - era->column_count),
                                                      &table->columns[i], &arena));
    return code == SQLITE_ROW || code == SQLITE_DONE || sqlite_fail(sqlite, error);
}

/* All that was read before `from` was written before the table changed. */
static bool judge_era(History *history, Era *era, bool blind, Csn from, GError **error)
{
    const Layout *layout = era->layout;
    const Table *table = layout->table;
    if (!blind && era->column_count == table->column_count)
        return true;
    g_autoptr(GString) sql = g_string_new(NULL);
    sqlite_append(sql, "SELECT 1 FROM \"%w\"", history->pipeline);
    g_string_append_printf(sql,
                           " WHERE id > %" PRIu64 " AND id < %" PRIu64 " AND layout = %" PRId64
                           " AND fact < %d LIMIT 1",
                           MAX(from, layout->route->valid_from), era->end, era->id,
                           FACT_RENUMBERED);
    g_autoptr(GPtrArray) unread = sqlite_select(history->sqlite, sql->str, NULL, error);
    if (!unread || !unread->len)
        return unread != NULL;
    bool complete = !blind && table->key_count;
    Value *fills = arena_new(&history->arena, Value, table->column_count);
    era->fills = fills;
    for (unsigned i = era->column_count; complete && i < table->column_count; i++)
        if (!sqlite_read_fill(history->sqlite, table, &table->columns[i], &history->arena,
                              &fills[i], error))
            return false;
    if (complete && !holds_fills(history->sqlite, era, &complete, error))
        return false;
    return complete || sqlite_fail_stale(layout->route,
                                         "it was written to before lockstep's triggers knew of its "
                                         "new column or unique index",
                                         error);
}

static bool read_eras(History *history, Csn from, GError **error)
{
    for (unsigned i = 0; i < history->layouts->len; i++) {
        const Layout *layout = history->layouts->pdata[i];
        add_era(history,
                (Era){layout->id, CSN_NEVER, layout, i, layout->table->column_count, NULL, NULL});
    }
    g_autoptr(GString) sql = g_string_new(NULL);
    sqlite_append(sql, "SELECT id, layout, v1, v2 FROM \"%w\"", history->pipeline);
    g_string_append_printf(sql, " WHERE id > %" PRIu64 " AND fact = %d ORDER BY id DESC", from,
                           FACT_REMADE);
    g_autoptr(GPtrArray) rows = sqlite_select(history->sqlite, sql->str, NULL, error);
    for (unsigned i = 0; rows && i < rows->len; i++) {
        int64_t fields[4];
        for (size_t j = 0; j < G_N_ELEMENTS(fields); j++)
            fields[j] = g_ascii_strtoll(((char **)rows->pdata[i])[j], NULL, 10);
        const Era *next = sqlite_history_find(history, fields[2], fields[0] + 1);
        if (!next || (Csn)fields[0] <= next->layout->route->valid_from)
            continue;
        Era *era =
            add_era(history, (Era){fields[1], fields[0], next->layout, next->index,
                                   MIN((uint64_t)fields[3] >> 1, next->column_count), NULL, NULL});
        if (!judge_era(history, era, fields[3] & 1, from, error))
            return false;
    }
    return rows != NULL;
}

History *sqlite_history_new(SqliteConnection *sqlite, const char *pipeline,
                            const GPtrArray *layouts, GPtrArray *fingerprints, Csn from,
                            GError **error)
{
    g_autoptr(History) history = g_new(History, 1);
    *history = (History){sqlite,
                         pipeline,
                         layouts,
                         g_hash_table_new(g_int64_hash, g_int64_equal),
                         g_ptr_array_ref(fingerprints),
                         .checked_version = -1};
    history->version = sqlite_prepare(sqlite, "PRAGMA schema_version", error);
    return history->version && read_eras(history, from, error) ? g_steal_pointer(&history) : NULL;
}

bool sqlite_history_check(History *history, GError **error)
{
    sqlite3_step(history->version);
    int64_t version = sqlite3_column_int64(history->version, 0);
    if (sqlite3_reset(history->version))
        return sqlite_fail(history->sqlite, error);
    if (version == history->checked_version)
        return true;
    g_autoptr(GPtrArray) fingerprints = fingerprints_new();
    if (!sqlite_fingerprints(&history->sqlite->base, history->pipeline, fingerprints, error))
        return false;
    g_autoptr(GHashTable) then = sqlite_fingerprint_texts(history->fingerprints),
                          now = sqlite_fingerprint_texts(fingerprints);
    for (unsigned i = 0; i < history->layouts->len; i++) {
        const Route *route = ((const Layout *)history->layouts->pdata[i])->route;
        const char *name = route->whole->name, *text = g_hash_table_lookup(now, name);
        const char *change =
            text ? sqlite_compare_fingerprints(g_hash_table_lookup(then, name), text)
                 : "it was dropped or renamed";
        if (change)
            return sqlite_fail_changed(route, change, error);
    }
    history->checked_version = version;
    return true;
}
