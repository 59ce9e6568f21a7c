#include "drivers/mysql/binlog_schema.h"

static char *name_key(const BinlogSchema *schema, const char *name)
{
    return schema->folds_names && g_utf8_validate(name, -1, NULL) ? g_utf8_strdown(name, -1)
                                                                  : g_strdup(name);
}

static void watched_free(gpointer data)
{
    Watched *watched = data;
    g_free(watched->slots);
    g_ptr_array_unref(watched->links);
    g_ptr_array_unref(watched->spellings);
    g_free(watched);
}

static void watch(BinlogSchema *schema, const Table *whole, const Table *table)
{
    Watched *watched = g_new(Watched, 1);
    *watched = (Watched){.whole = whole,
                         .table = table,
                         .slots = g_new(int, whole->column_count + 1),
                         .slot_count = table ? table->column_count : 0,
                         .links = g_ptr_array_new(),
                         .spellings = g_ptr_array_new()};
    for (unsigned i = 0; i < whole->column_count; i++)
        watched->slots[i] = table ? table_find_column(table, whole->columns[i].name) : -1;
    g_hash_table_insert(schema->tables, name_key(schema, whole->name), watched);
}

BinlogSchema *binlog_schema_new(const char *database, bool folds_names, const Catalog *catalog,
                                const GPtrArray *routes)
{
    BinlogSchema *schema = g_new(BinlogSchema, 1);
    *schema = (BinlogSchema){
        .database = database,
        .folds_names = folds_names,
        .tables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, watched_free),
        .charsets =
            g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)charset_free),
        .links = g_ptr_array_new_with_free_func((GDestroyNotify)link_free),
        .spellings = g_ptr_array_new_with_free_func(g_free),
        .spelt = g_string_new(NULL),
        .faults = report_new(),
    };
    for (unsigned i = 0; i < catalog->tables->len; i++)
        watch(schema, catalog->tables->pdata[i], NULL);
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (route->source)
            watch(schema, route->whole, route->source);
    }
    binlog_schema_link(schema, catalog);
    return schema;
}

void binlog_schema_free(BinlogSchema *schema)
{
    if (!schema)
        return;
    g_hash_table_unref(schema->tables);
    g_hash_table_unref(schema->charsets);
    g_ptr_array_unref(schema->links);
    g_ptr_array_unref(schema->spellings);
    g_string_free(schema->spelt, TRUE);
    report_free(schema->faults);
    g_free(schema);
}

bool binlog_schema_is_database(const BinlogSchema *schema, const char *name)
{
    g_autofree char *ours = name_key(schema, schema->database), *theirs = name_key(schema, name);
    return strcmp(ours, theirs) == 0;
}

Watched *binlog_schema_find(const BinlogSchema *schema, const char *name)
{
    g_autofree char *key = name_key(schema, name);
    return g_hash_table_lookup(schema->tables, key);
}
