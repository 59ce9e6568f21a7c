#include "engine/replicat/loaded_cuts.h"

#include "engine/replicat/bookmark.h"

typedef struct {
    const char *source;
    const GPtrArray *tables;
    bool partial;
} Beginning;

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return value_hash(value_of_text(text), seed);
}

bool loaded_table_is_free(const Ledger *ledger, const Table *table, GError **error)
{
    const LedgerTable *entry = ledger_named(ledger, table->schema, table->name);
    if (!entry || entry->retired)
        return true;
    error_set(error, ERROR_FAILED, "`lockstep sync` keeps table %s on the target in step (as %s)",
              table->label, entry->pipeline);
    return error_hint(error, "run `lockstep remove-table` or `lockstep teardown` in its home");
}

static bool keeps_cut(Connection *target, const LedgerTable *entry, const Table *table,
                      bool partial, bool *keeps, GError **error)
{
    *keeps = !entry->loaded || (partial && !entry->rows);
    return *keeps || target->driver->catalog->holds_rows(target, table, keeps, error);
}

static bool enter_tables(Connection *target, void *data, GError **error)
{
    const Beginning *beginning = data;
    g_autofree char *name = g_strdup_printf(LEDGER_IMPORT "cuts_%016" G_GINT64_MODIFIER "x",
                                            hash_text(beginning->source, 0));
    g_autoptr(Ledger) ledger = ledger_read(target, NULL, error);
    g_autoptr(GPtrArray) kin = strings_new();
    if (!ledger || !ledger_list(target, beginning->source, kin, error) ||
        (!strings_contain(kin, name) &&
         !ledger_start(target, name, beginning->source, (Position){0}, error)))
        return false;
    for (unsigned i = 0; i < beginning->tables->len; i++) {
        const Table *table = beginning->tables->pdata[i];
        const LedgerTable *old = ledger_named(ledger, table->schema, table->name);
        bool keeps = old && old->retired == RETIRED_IMPORTED && strings_contain(kin, old->pipeline);
        LedgerTable entry = {name, table->schema, table->name, .edition = g_random_int()};
        if (!loaded_table_is_free(ledger, table, error) ||
            (keeps && !keeps_cut(target, old, table, beginning->partial, &keeps, error)) ||
            (!keeps && !ledger_enter(target, &entry, error)))
            return false;
    }
    return ledger_drop_spent_imports(target, error);
}

bool loaded_cuts_begin(Connection *target, const char *source, const GPtrArray *tables,
                       bool partial, GError **error)
{
    return ledger_transact(target, enter_tables, &(Beginning){source, tables, partial}, error);
}

/* `settled` holds the highest cut. It is set first, since MySQL reads what it has just set. */
bool loaded_cut_record(Connection *target, const Table *table, Csn cut, uint64_t rows,
                       GError **error)
{
    g_autofree char *csn = g_strdup_printf("%" G_GINT64_FORMAT, (int64_t)cut);
    g_autofree char *sql = g_strdup_printf(
        "UPDATE @tables SET settled = CASE WHEN cut IS NULL OR (cut < %s AND settled < %s) THEN %s"
        " WHEN settled < cut THEN cut ELSE settled END,"
        " cut = CASE WHEN cut < %s THEN cut ELSE %s END,"
        " rows_loaded = COALESCE(rows_loaded, 0) + %" G_GUINT64_FORMAT
        " WHERE table_schema = $1 AND table_name = $2 AND pipeline LIKE '" LEDGER_IMPORT "%%'",
        csn, csn, csn, csn, csn, rows);
    return ledger_query(target, sql, PARAMETERS(table->schema ?: "", table->name), NULL, error);
}

GHashTable *loaded_cuts_read(Connection *target, const char *source, GError **error)
{
    g_autoptr(GPtrArray) kin = strings_new();
    g_autoptr(Ledger) ledger = ledger_read(target, NULL, error);
    if (!ledger || !ledger_list(target, source, kin, error))
        return NULL;
    GHashTable *cuts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GList) entries = g_hash_table_get_values(ledger->tables);
    for (GList *item = entries; item; item = item->next) {
        const LedgerTable *entry = item->data;
        if (entry->retired != RETIRED_IMPORTED || !entry->loaded || !entry->cut ||
            !strings_contain(kin, entry->pipeline))
            continue;
        LoadedCut *cut = g_new(LoadedCut, 1);
        *cut = (LoadedCut){
            entry->schema, entry->name, entry->cut, MAX(entry->cut, entry->settled), "", false};
        char *key = table_name_key(entry->schema, entry->name, target->driver->folds_names);
        uint64_t hash = hash_text(entry->pipeline, entry->edition + cut->low + cut->high);
        g_snprintf(cut->mark, sizeof cut->mark, "cut %016" G_GINT64_MODIFIER "x",
                   hash_text(key, hash));
        g_hash_table_insert(cuts, key, cut);
    }
    return cuts;
}
