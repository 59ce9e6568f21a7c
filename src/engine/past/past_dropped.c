/* A table that was dropped since has no rows left to undo, so it can only be named. */
#include "base/log.h"
#include "engine/past/past_parts.h"

enum {
    NAMES_SHOWN = 10
};

void past_note_table(const Stretch *stretch, const char *schema, const char *name)
{
    g_ptr_array_add(stretch->seen->tables, table_new(schema, name, 0));
}

static void note_others(const Stretch *stretch, const Job *historian)
{
    for (unsigned i = 0; historian && i < historian->routes->len; i++) {
        const Route *route = historian->routes->pdata[i];
        if (route->source)
            past_note_table(stretch, route->whole->schema, route->whole->name);
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, stretch->moved);
    for (gpointer name, existed; g_hash_table_iter_next(&iterator, &name, &existed);)
        if (existed)
            past_note_table(stretch, NULL, name);
}

/* The job's own tables come along, since a plan must select something. NULL if it cannot tell. */
static GPtrArray *resolve_with(const Job *job, GHashTable *gone)
{
    g_autoptr(Catalog) catalog = catalog_new();
    for (unsigned i = 0; i < job->routes->len; i++)
        g_ptr_array_add(catalog->tables, table_ref(((Route *)job->routes->pdata[i])->whole));
    g_autoptr(GList) tables = g_hash_table_get_keys(gone);
    for (GList *table = tables; table; table = table->next)
        g_ptr_array_add(catalog->tables, table_ref(table->data));
    Naming naming = job_naming(job, false);
    return plan_resolve(job->plan, catalog, &naming, NULL);
}

void past_warn_of_dropped(const Stretch *stretch, const Job *historian)
{
    const Job *job = stretch->job;
    note_others(stretch, historian);
    g_autoptr(GHashTable) gone = tables_by_name_new(), selected = tables_by_name_new();
    for (unsigned i = 0; i < stretch->seen->tables->len; i++)
        g_hash_table_add(gone, stretch->seen->tables->pdata[i]);
    for (unsigned i = 0; i < job->catalog->tables->len; i++)
        g_hash_table_remove(gone, job->catalog->tables->pdata[i]);
    if (!g_hash_table_size(gone))
        return;
    g_autoptr(GPtrArray) routes = resolve_with(job, gone);
    for (unsigned i = 0; routes && i < routes->len; i++)
        g_hash_table_add(selected, ((Route *)routes->pdata[i])->whole);
    g_autoptr(GPtrArray) names = strings_new();
    for (unsigned i = 0; i < stretch->seen->tables->len; i++) {
        const Table *table = stretch->seen->tables->pdata[i];
        if (g_hash_table_remove(gone, table) && (!routes || g_hash_table_contains(selected, table)))
            strings_add(names, "%s", table->label);
    }
    g_autofree char *summary = strings_summary(names, NAMES_SHOWN);
    if (names->len)
        log_warning("these tables may have existed at SCN %" G_GUINT64_FORMAT
                    ", and are left out because the source no longer has them: %s",
                    stretch->scn, summary);
}
