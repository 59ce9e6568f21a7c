/* Decides which tables and columns are taken from the log. */
#include "engine/past/past_parts.h"

static bool cascades_to(const Job *job, const ForeignKey *key)
{
    return job->source_driver->omits_cascades &&
           (action_changes_rows(key->on_delete) || action_changes_rows(key->on_update));
}

static bool is_needed(const Job *job, const Table *whole, unsigned index, const Route *route)
{
    const Column *column = &whole->columns[index];
    bool needed =
        table_is_key(whole, index) || (job->source_driver->omits_cascades && column->referenced);
    needed |= route && (table_find_column(route->source, column->name) >= 0 ||
                        table_find_column(route_logged(route), column->name) >= 0);
    for (unsigned i = 0; i < whole->foreign_keys->len; i++) {
        const ForeignKey *key = whole->foreign_keys->pdata[i];
        needed |= cascades_to(job, key) && g_ptr_array_find(key->columns, column->name, NULL);
    }
    return needed && !column->generated;
}

/* `route` is NULL for a parent whose rows are not wanted. */
static Route *watch_table(const Job *job, const Table *whole, const Route *route)
{
    g_autofree unsigned *columns = g_new(unsigned, whole->column_count + 1);
    unsigned count = 0;
    for (unsigned i = 0; i < whole->column_count; i++)
        if (is_needed(job, whole, i, route))
            columns[count++] = i;
    Route *watched = route_in_place(whole);
    watched->source = table_project(whole, columns, count);
    return watched;
}

static bool has_cascades(const Job *job, const Table *table)
{
    for (unsigned i = 0; i < table->foreign_keys->len; i++)
        if (cascades_to(job, table->foreign_keys->pdata[i]))
            return true;
    return false;
}

/* A reader gives only the first level of a cascade. `others` are the tables not yet watched. */
static void watch_parents(const Job *job, GPtrArray *watched, GHashTable *others)
{
    for (unsigned i = 0; i < watched->len; i++) {
        const GPtrArray *keys = ((const Route *)watched->pdata[i])->whole->foreign_keys;
        for (unsigned j = 0; j < keys->len; j++) {
            const ForeignKey *key = keys->pdata[j];
            const Table *parent = g_hash_table_lookup(
                others, &(Table){.schema = key->parent_schema, .name = key->parent_name});
            if (parent && cascades_to(job, key) && has_cascades(job, parent) &&
                g_hash_table_remove(others, parent))
                g_ptr_array_add(watched, watch_table(job, parent, NULL));
        }
    }
}

GPtrArray *past_watch(const Job *job, const GPtrArray *routes)
{
    GPtrArray *watched = routes_new();
    g_autoptr(GHashTable) others = tables_by_name_new();
    for (unsigned i = 0; i < job->catalog->tables->len; i++)
        g_hash_table_add(others, job->catalog->tables->pdata[i]);
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (route->source) {
            g_ptr_array_add(watched, watch_table(job, route->whole, route));
            g_hash_table_remove(others, route->whole);
        } else if (route->whole->partitioned) {
            g_ptr_array_add(watched, route_in_place(route->whole));
        }
    }
    watch_parents(job, watched, others);
    return watched;
}
