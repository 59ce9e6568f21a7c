#include "drivers/mysql/binlog/schema.h"

char *binlog_schema_key(const BinlogSchema *schema, const char *name)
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

static Watched *watch(BinlogSchema *schema, const Route *route, const Table *whole)
{
    Watched *watched = g_new(Watched, 1);
    *watched = (Watched){.route = route,
                         .whole = whole,
                         .slots = g_new(int, whole->column_count + 1),
                         .links = g_ptr_array_new(),
                         .spellings = g_ptr_array_new()};
    for (unsigned i = 0; i < whole->column_count; i++)
        watched->slots[i] = -1;
    g_hash_table_insert(schema->tables, binlog_schema_key(schema, whole->name), watched);
    return watched;
}

/* Whether the decoder is at or before that place, where the definitions will have to change. */
static bool is_before(BinlogSchema *schema, Csn place)
{
    if (schema->at <= place)
        schema->until = MIN(schema->until, place);
    else
        schema->from = MAX(schema->from, place);
    return schema->at <= place;
}

/* Whether a column that the revision with that index begins with is among the route's today. */
static bool is_wanted(const Route *route, unsigned revision, int position)
{
    for (; revision < route->revisions->len; revision++)
        position = revision_successor(route->revisions->pdata[revision], position);
    return position >= 0 &&
           table_find_column(route_logged(route), route->whole->columns[position].name) >= 0;
}

/* An interim's columns go under the names that its revision ends with. */
static Table *project(const Watched *watched, const Revision *revision, const Interim *interim)
{
    g_autofree unsigned *columns = g_new(unsigned, watched->slot_count + 1);
    for (unsigned i = 0; i < watched->whole->column_count; i++)
        if (watched->slots[i] >= 0)
            columns[watched->slots[i]] = i;
    Table *table = table_project(watched->whole, columns, watched->slot_count);
    GPtrArray *dependents = watched->route->source->dependents;
    table->dependents = dependents ? g_ptr_array_ref(dependents) : NULL;
    if (interim) {
        table->name = revision->after->name;
        table->label = revision->after->label;
    }
    for (unsigned i = 0; interim && i < table->column_count; i++)
        table->columns[i].name = revision->after->columns[interim->positions[columns[i]]].name;
    return table;
}

static void watch_past(BinlogSchema *schema, const Route *route, unsigned index)
{
    const Revision *revision = route->revisions->pdata[index];
    const Interim *interims = (const Interim *)revision->interims->data, *interim = NULL;
    for (unsigned i = 0; i < revision->interims->len && !is_before(schema, interims[i].from); i++)
        interim = &interims[i];
    Watched *watched = watch(schema, route, interim ? interim->table : revision->before);
    for (unsigned i = 0; i < watched->whole->column_count; i++)
        if (interim ? is_wanted(route, index + 1, interim->positions[i])
                    : is_wanted(route, index, (int)i))
            watched->slots[i] = (int)watched->slot_count++;
    if (!g_hash_table_contains(schema->projections, watched->whole))
        g_hash_table_insert(schema->projections, (gpointer)watched->whole,
                            project(watched, revision, interim));
    watched->table = g_hash_table_lookup(schema->projections, watched->whole);
}

static void watch_route(BinlogSchema *schema, const Route *route)
{
    if (route->valid_from && is_before(schema, route->valid_from)) {
        const Watched *holder = binlog_schema_find(schema, route->whole->name);
        if (!holder || !holder->table)
            watch(schema, route, route->whole);
        return;
    }
    for (unsigned i = 0; i < route->revisions->len; i++) {
        if (is_before(schema, ((const Revision *)route->revisions->pdata[i])->until)) {
            watch_past(schema, route, i);
            return;
        }
    }
    Watched *watched = watch(schema, route, route->whole);
    watched->table = route_logged(route);
    watched->slot_count = watched->table->column_count;
    for (unsigned i = 0; i < route->whole->column_count; i++)
        watched->slots[i] = table_find_column(watched->table, route->whole->columns[i].name);
}

/* The past of a parent whose own changes are passed over is known only from its children's keys. */
static void place_parent_column(BinlogSchema *schema, const Table *child, const ForeignKey *key,
                                unsigned i)
{
    const Watched *parent = binlog_schema_find(schema, key->parent_name);
    const char *name = key->parent_columns->pdata[i];
    int position = g_array_index(key->parent_positions, int, i);
    int found = parent ? table_find_column(parent->whole, name) : -1;
    int own = table_find_column(child, key->columns->pdata[i]);
    if ((parent && parent->table) || position < 0 || own < 0 || found == position)
        return;
    unsigned count = parent ? parent->whole->column_count : 0;
    Table *stand_in = table_new(NULL, key->parent_name, MAX(count, position + 1U));
    for (unsigned k = 0; k < stand_in->column_count; k++)
        stand_in->columns[k] =
            k < count && (int)k != found ? parent->whole->columns[k] : (Column){.name = ""};
    stand_in->columns[position] = child->columns[own];
    stand_in->columns[position].name = name;
    g_ptr_array_add(schema->stand_ins, stand_in);
    watch(schema, parent ? parent->route : NULL, stand_in);
}

static void place_parents(BinlogSchema *schema)
{
    g_autoptr(GPtrArray) children = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, schema->tables);
    for (gpointer watched; g_hash_table_iter_next(&iterator, NULL, &watched);)
        if (((Watched *)watched)->table)
            g_ptr_array_add(children, (gpointer)((Watched *)watched)->whole);
    for (unsigned i = 0; i < children->len; i++) {
        const Table *child = children->pdata[i];
        for (unsigned j = 0; j < child->foreign_keys->len; j++) {
            const ForeignKey *key = child->foreign_keys->pdata[j];
            for (unsigned k = 0; foreign_key_acts(key) && k < key->parent_positions->len; k++)
                place_parent_column(schema, child, key, k);
        }
    }
}

bool binlog_schema_seek(BinlogSchema *schema, Csn csn)
{
    schema->at = csn;
    if (csn > schema->from && csn <= schema->until)
        return false;
    schema->from = 0;
    schema->until = CSN_NEVER;
    g_hash_table_remove_all(schema->tables);
    g_ptr_array_set_size(schema->links, 0);
    g_ptr_array_set_size(schema->spellings, 0);
    g_ptr_array_set_size(schema->stand_ins, 0);
    g_ptr_array_set_size(schema->faults->problems, 0);
    for (unsigned i = 0; i < schema->catalog->tables->len; i++)
        watch(schema, NULL, schema->catalog->tables->pdata[i]);
    for (unsigned i = 0; i < schema->routes->len; i++)
        if (((const Route *)schema->routes->pdata[i])->source)
            watch_route(schema, schema->routes->pdata[i]);
    place_parents(schema);
    binlog_schema_link(schema);
    return true;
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
        .catalog = catalog,
        .routes = routes,
        .projections = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)table_unref),
        .stand_ins = tables_new(),
    };
    binlog_schema_seek(schema, CSN_NEVER);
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
    g_hash_table_unref(schema->projections);
    g_ptr_array_unref(schema->stand_ins);
    g_free(schema);
}

static void mark_stale(const Watched *table)
{
    if (table->route->progress)
        table->route->progress->stale = true;
}

void binlog_schema_give_up(const BinlogSchema *schema, const Watched *table)
{
    if (schema->at > schema->known_at)
        return;
    if (table->table)
        mark_stale(table);
    for (unsigned i = 0; !table->table && i < table->links->len; i++)
        mark_stale(((const Link *)table->links->pdata[i])->child);
}

bool binlog_schema_is_database(const BinlogSchema *schema, const char *name)
{
    g_autofree char *ours = binlog_schema_key(schema, schema->database),
                    *theirs = binlog_schema_key(schema, name);
    return strcmp(ours, theirs) == 0;
}

Watched *binlog_schema_find(const BinlogSchema *schema, const char *name)
{
    g_autofree char *key = binlog_schema_key(schema, name);
    return g_hash_table_lookup(schema->tables, key);
}
