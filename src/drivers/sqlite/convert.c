/* Another engine's tables in SQLite's dialect. SQLite cannot add a primary or foreign key to a
 * table later, so those go into CREATE TABLE. */
#include "drivers/sqlite/parts.h"
#include "drivers/sqlite/values.h"

enum {
    COMPOUND_LIMIT = 500 /* terms in one UNION ALL */
};

typedef struct {
    Script *script;
    const GPtrArray *routes;
    GHashTable *by_source; /* the source table's label to its Route */
    GHashTable *names;     /* of the tables and indexes so far, in lower case */
} Conversion;

#define leave_out(conversion, ...) strings_add((conversion)->script->not_carried, __VA_ARGS__)

static void add_step(Conversion *conversion, Phase phase, const Route *route, const char *what,
                     const char *name, const GString *sql)
{
    g_autofree char *label = g_strconcat(what, " ", name, NULL);
    script_add(conversion->script, phase, route, label, sql->str);
}

static bool carries(const Route *route, const char *column)
{
    int position = table_find_column(route->selected, column);
    return position >= 0 && !route->selected->columns[position].generated;
}

static bool carries_all(const Route *route, const GPtrArray *columns)
{
    for (unsigned i = 0; i < columns->len; i++)
        if (!carries(route, columns->pdata[i]))
            return false;
    return columns->len > 0;
}

static bool carries_index(const Route *route, const Index *index)
{
    return index->plain && carries_all(route, index->columns);
}

static void append_names(GString *sql, const GPtrArray *names, const GArray *descending)
{
    for (unsigned i = 0; i < names->len; i++) {
        bool down = descending && i < descending->len && g_array_index(descending, gboolean, i);
        sqlite_append(sql, "%s\"%w\"%s", i ? ", " : "(", names->pdata[i], down ? " DESC" : "");
    }
    g_string_append_c(sql, ')');
}

/* The names of the primary key's columns. A table that lacks one gets the key by which its rows
 * are followed. Sets *source to the index that this stands for, if any. */
static GPtrArray *primary_key(const Route *route, const Table *table, const Index **source)
{
    *source = NULL;
    for (unsigned i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        if (index->primary && !index->deferrable && carries_index(route, index)) {
            *source = index;
            return g_ptr_array_ref(index->columns);
        }
    }
    GPtrArray *names = g_ptr_array_new();
    for (unsigned i = 0; i < table->key_count; i++)
        g_ptr_array_add(names, (char *)table->columns[table->key[i]].name);
    for (unsigned i = 0; names->len && !*source && i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        if (index->unique && !index->deferrable && index->plain &&
            index->columns->len == names->len &&
            !memcmp(index->columns->pdata, names->pdata, names->len * sizeof(gpointer)))
            *source = index;
    }
    return names;
}

static bool consists_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

static void append_constant(GString *sql, ValueKind kind, const char *text)
{
    if (kind == KIND_BOOLEAN)
        g_string_append(sql, g_str_equal(text, "true") ? "1" : "0");
    else if (kind == KIND_FLOAT && g_str_has_suffix(text, "Infinity"))
        g_string_append(sql, *text == '-' ? "-9e999" : "9e999");
    else if (kind < KIND_BYTES && consists_of(text, "0123456789+-.e"))
        g_string_append(sql, text);
    else if (kind == KIND_BYTES && g_str_has_prefix(text, "\\x"))
        sqlite_append(sql, "X%Q", text + 2);
    else
        sqlite_append(sql, "%Q", text);
}

/* False if the column has a default that SQLite cannot express. */
static bool append_default(GString *sql, const Column *column, bool is_rowid)
{
    static const char *const now[KIND_NATIVE + 1] = {[KIND_DATE] = "CURRENT_DATE",
                                                     [KIND_TIME] = "CURRENT_TIME",
                                                     [KIND_TIMESTAMP] = "CURRENT_TIMESTAMP",
                                                     [KIND_INSTANT] = "CURRENT_TIMESTAMP"};
    if (column->default_kind == DEFAULT_NONE || is_rowid) /* a rowid ignores its default */
        return column->default_kind == DEFAULT_NONE || column->default_kind == DEFAULT_SEQUENCE;
    if (column->default_kind == DEFAULT_CONSTANT) {
        g_string_append(sql, " DEFAULT ");
        append_constant(sql, column->kind, column->default_text);
        return true;
    }
    if (column->default_kind != DEFAULT_NOW || !now[column->kind])
        return false;
    sqlite_append(sql, " DEFAULT %s", now[column->kind]);
    return true;
}

static void append_action(GString *sql, const char *event, const char *action)
{
    static const char *const known[] = {"CASCADE", "RESTRICT", "SET NULL", "SET DEFAULT", NULL};
    if (action && g_strv_contains(known, action))
        sqlite_append(sql, " ON %s %s", event, action);
}

static void append_foreign_key(Conversion *conversion, GString *sql, const Route *route,
                               const ForeignKey *key)
{
    g_autofree char *parent_label = key->parent_schema
                                        ? g_strjoin(".", key->parent_schema, key->parent_name, NULL)
                                        : g_strdup(key->parent_name);
    const Route *parent = g_hash_table_lookup(conversion->by_source, parent_label);
    if (!parent || parent->structure_only || !carries_all(route, key->columns) ||
        !carries_all(parent, key->parent_columns)) {
        leave_out(conversion, "foreign key %s on %s", key->name, route->whole->label);
        return;
    }
    sqlite_append(sql, ",\n    CONSTRAINT \"%w\" FOREIGN KEY ", key->name);
    append_names(sql, key->columns, NULL);
    sqlite_append(sql, " REFERENCES \"%w\" ", parent->target_name);
    append_names(sql, key->parent_columns, NULL);
    append_action(sql, "UPDATE", key->on_update);
    append_action(sql, "DELETE", key->on_delete);
}

/* Tables and indexes share one namespace, which ignores case. */
static char *claim_name(Conversion *conversion, const char *wanted)
{
    const char *prefix = sqlite_name_is_reserved(wanted) ? "index_" : "";
    char *name = g_strconcat(prefix, wanted, NULL);
    for (unsigned n = 2; !g_hash_table_add(conversion->names, g_ascii_strdown(name, -1)); n++) {
        g_free(name);
        name = g_strdup_printf("%s%s_%u", prefix, wanted, n);
    }
    return name;
}

static void add_index(Conversion *conversion, Phase phase, const Route *route, const Index *index,
                      bool unique)
{
    g_autofree char *wanted =
        g_strconcat(index->name, index->unique && !unique ? "_lookup" : "", NULL);
    g_autofree char *name = claim_name(conversion, wanted);
    g_autoptr(GString) sql = g_string_new(NULL);
    sqlite_append(sql, "CREATE %sINDEX \"%w\" ON \"%w\" ", unique ? "UNIQUE " : "", name,
                  route->target_name);
    append_names(sql, index->columns, index->descending);
    g_string_append_c(sql, ';');
    add_step(conversion, phase, route, "index", name, sql);
}

static void add_indexes(Conversion *conversion, const Route *route, const Index *primary)
{
    for (unsigned i = 0; i < route->selected->indexes->len; i++) {
        const Index *index = route->selected->indexes->pdata[i];
        if (index == primary)
            continue;
        if (!carries_index(route, index)) {
            leave_out(conversion, "index %s on %s", index->name, route->whole->label);
            continue;
        }
        /* Replaying changes to a deferrable constraint passes through duplicates. */
        add_index(conversion, PHASE_INDEXES, route, index, index->unique && !index->deferrable);
        if (index->unique && index->deferrable)
            add_index(conversion, PHASE_CUTOVER, route, index, true);
    }
}

static void add_table(Conversion *conversion, const Route *route)
{
    g_autoptr(Table) table = table_stored(route->selected);
    if (!table->column_count) {
        leave_out(conversion, "table %s, which has no columns", table->label);
        return;
    }
    const Index *primary;
    g_autoptr(GPtrArray) key = primary_key(route, table, &primary);
    bool has_rowid_key = false;
    g_autoptr(GString) sql = g_string_new(NULL);
    sqlite_append(sql, "CREATE TABLE \"%w\" (", route->target_name);
    for (unsigned i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        bool is_rowid =
            key->len == 1 && column->kind < KIND_FLOAT && g_str_equal(*key->pdata, column->name);
        has_rowid_key |= is_rowid;
        sqlite_append(sql, "%s\n    \"%w\" %s%s%s", i ? "," : "", column->name,
                      sqlite_type_name(column->kind), is_rowid ? " PRIMARY KEY" : "",
                      column->not_null ? " NOT NULL" : "");
        if (!append_default(sql, column, is_rowid))
            leave_out(conversion, "default of %s.%s", table->label, column->name);
    }
    if (key->len && !has_rowid_key) {
        g_string_append(sql, ",\n    PRIMARY KEY ");
        append_names(sql, key, NULL);
    }
    for (unsigned i = 0; i < table->foreign_keys->len; i++)
        append_foreign_key(conversion, sql, route, table->foreign_keys->pdata[i]);
    g_string_append(sql, "\n);");
    add_step(conversion, PHASE_TABLES, route, "table", route->target_name, sql);
    add_indexes(conversion, route, primary);

    for (unsigned i = 0; i < route->selected->column_count; i++)
        if (route->selected->columns[i].generated)
            leave_out(conversion, "generated column %s.%s", table->label,
                      route->selected->columns[i].name);
    for (unsigned i = 0; i < table->checks->len; i++)
        leave_out(conversion, "check %s on %s", ((Check *)table->checks->pdata[i])->name,
                  table->label);
}

static bool is_partition_of(const Table *table, const Table *ancestor)
{
    while (table->partition && table->parents->len) {
        table = table->parents->pdata[0];
        if (table->schema == ancestor->schema && table->name == ancestor->name)
            return true;
    }
    return false;
}

/* With no partition, selects no rows. */
static void append_partition(GString *sql, const Table *view, const Route *partition)
{
    for (unsigned i = 0; i < view->column_count; i++) {
        const char *name = view->columns[i].name;
        sqlite_append(sql, "%s%s\"%w\"", i ? ", " : "SELECT ",
                      partition && carries(partition, name) ? "" : "NULL AS ", name);
    }
    if (partition)
        sqlite_append(sql, " FROM \"%w\"", partition->target_name);
    else
        g_string_append(sql, " WHERE 0");
}

static void add_view(Conversion *conversion, const Route *route)
{
    g_autoptr(Table) view = table_stored(route->selected);
    if (!view->column_count ||
        !g_hash_table_add(conversion->names, g_ascii_strdown(route->target_name, -1))) {
        leave_out(conversion, "a view of the partitions of %s", view->label);
        return;
    }
    g_autoptr(GPtrArray) partitions = g_ptr_array_new();
    for (unsigned i = 0; i < conversion->routes->len; i++) {
        Route *other = conversion->routes->pdata[i];
        if (!other->structure_only && is_partition_of(other->whole, route->whole))
            g_ptr_array_add(partitions, other);
    }
    if (!partitions->len)
        g_ptr_array_add(partitions, NULL);

    bool nested = partitions->len > COMPOUND_LIMIT;
    g_autoptr(GString) sql = g_string_new(NULL);
    sqlite_append(sql, "CREATE VIEW \"%w\" AS %s", route->target_name, SQLITE_VIEW_MARK);
    for (unsigned i = 0; i < partitions->len; i++) {
        g_string_append(sql, i ? "\n    UNION ALL " : "\n    ");
        if (nested && i % COMPOUND_LIMIT == 0)
            g_string_append(sql, "SELECT * FROM (");
        append_partition(sql, view, partitions->pdata[i]);
        if (nested && ((i + 1) % COMPOUND_LIMIT == 0 || i + 1 == partitions->len))
            g_string_append_c(sql, ')');
    }
    g_string_append_c(sql, ';');
    add_step(conversion, PHASE_TABLES, route, "view", route->target_name, sql);
}

static gint compare_phases(gconstpointer a, gconstpointer b)
{
    return (int)(*(Step *const *)a)->phase - (int)(*(Step *const *)b)->phase;
}

Script *sqlite_convert(const Catalog *catalog, const GPtrArray *routes,
                       const Connection *target G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
    g_autoptr(GHashTable) by_source = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Conversion conversion = {script_new(), routes, by_source, names};
    for (unsigned i = 0; i < routes->len; i++) {
        Route *route = routes->pdata[i];
        g_hash_table_insert(by_source, (char *)route->whole->label, route);
        if (!route->structure_only)
            g_hash_table_add(names, g_ascii_strdown(route->target_name, -1));
    }
    /* Views come first, to claim their names before any index does. */
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (route->structure_only && route->whole->partitioned)
            add_view(&conversion, route);
    }
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (!route->structure_only)
            add_table(&conversion, route);
    }
    for (unsigned i = 0; i < catalog->other_objects->len; i++)
        leave_out(&conversion, "%s", (char *)catalog->other_objects->pdata[i]);
    g_ptr_array_sort(conversion.script->steps, compare_phases); /* a stable sort */
    return conversion.script;
}
