/* Tables in standard SQL: columns, constant defaults, keys, indexes and foreign keys. */
#include "model/convert.h"

#include "drivers/odbc/product.h"

/* A Dialect's functions are given no context. */
static _Thread_local const OdbcDriver *current;

static const char *quote(char mark, const char *text)
{
    g_autofree char *sql = text_enclosed(text, mark);
    return intern(sql);
}

static const char *quote_name(const char *name)
{
    return quote(current->quote ?: '"', name);
}

static const char *quote_text(const char *text)
{
    return quote('\'', text);
}

static void choose_types(const Table *table, const char **types)
{
    odbc_choose_types(current, table, types);
}

static bool describe(Column *column)
{
    return odbc_describe_new(current, column);
}

static const char *refuses_name(const Table *table, unsigned column)
{
    size_t limit = current->driver.name_limit;
    return limit && strlen(table->columns[column].name) > limit
               ? spell("names there have at most %zu bytes", limit)
               : NULL;
}

static const char *now(const DraftColumn *column, bool in_utc)
{
    ValueKind kind = column->target.kind;
    return current->product->pattern &&
                   (kind == KIND_INSTANT || (kind == KIND_TIMESTAMP && !in_utc))
               ? spell("CURRENT_TIMESTAMP(%d)", column->target.scale)
               : NULL;
}

static bool can_count(const Draft *draft G_GNUC_UNUSED, const DraftColumn *column G_GNUC_UNUSED)
{
    return false;
}

/* So no check and no generated column is carried: their SQL differs between databases. */
static bool can_read(const Draft *draft G_GNUC_UNUSED, const DraftColumn *column G_GNUC_UNUSED,
                     bool to_generate G_GNUC_UNUSED)
{
    return false;
}

static bool can_refer(const ForeignKey *key G_GNUC_UNUSED, const DraftColumn *child,
                      const DraftColumn *parent)
{
    const Column *a = &child->target, *b = &parent->target;
    return a->kind == b->kind && (a->kind == KIND_TEXT || !current->product->key_characters ||
                                  (a->size == b->size && a->scale == b->scale));
}

static void append_column(Conversion *conversion, GString *sql, const Draft *draft,
                          const DraftColumn *column)
{
    const Column *source = column->source;
    bool plain = source->default_kind != DEFAULT_OTHER && source->kind != KIND_BYTES &&
                 !(column->target.native.modifier & TRAIT_LONG);
    g_string_append_printf(sql, "%s\n    %s %s", sql->len ? "," : "", quote_name(source->name),
                           column->target.type);
    if (column->value && plain)
        g_string_append_printf(sql, " DEFAULT %s", column->value);
    else if (column->value)
        leave_out(conversion, "default of %s.%s", draft->table->label, source->name);
    g_string_append(sql, column->target.not_null ? " NOT NULL" : "");
}

static bool can_index(const Draft *draft, const Index *index)
{
    int room = current->product->key_characters;
    for (unsigned i = 0; current->product->key_characters && i < index->columns->len; i++) {
        const Column *column = &draft_column(draft, index->columns->pdata[i])->target;
        if (column->kind == KIND_TEXT || column->kind == KIND_BYTES)
            room -= column->size ?: room + 1;
    }
    return room >= 0;
}

static void add_indexes(Conversion *conversion, const Draft *draft)
{
    for (unsigned i = 0; i < draft->indexes->len; i++) {
        const DraftIndex *index = &g_array_index(draft->indexes, DraftIndex, i);
        const Index *source = index->source;
        if (index->unique || can_index(draft, source))
            convert_add_step(
                conversion, index->phase, draft, "index", index->name,
                spell("CREATE %sINDEX %s ON %s %s;", index->unique ? "UNIQUE " : "",
                      quote_name(index->name), draft->name,
                      convert_names(conversion->dialect, source->columns, source->descending)));
        else
            leave_out(conversion, "index %s on %s: its columns are too long", source->name,
                      draft->table->label);
    }
}

static void add_table(Conversion *conversion, const Draft *draft)
{
    const Product *product = current->product;
    g_autoptr(GString) sql = g_string_new(NULL);
    for (const DraftColumn *column = draft->columns; column->source; column++) {
        if (column->carried && !column->expression)
            append_column(conversion, sql, draft, column);
        else if (column->carried)
            leave_out(conversion, "generated column %s.%s", draft->table->label,
                      column->source->name);
    }
    if (draft->key->len)
        g_string_append_printf(sql, ",\n    PRIMARY KEY %s",
                               convert_names(conversion->dialect, draft->key, NULL));
    if (product->inline_keys)
        draft_append_constraints(sql, draft->foreign_keys, ",\n    ");
    convert_add_step(conversion, PHASE_TABLES, draft, "table", draft->route->target_name,
                     spell("CREATE TABLE %s (%s\n) %s;", draft->name, sql->str,
                           product->dialect.own_syntax.options ?: ""));
    add_indexes(conversion, draft);
    for (unsigned i = 0; !product->inline_keys && i < draft->foreign_keys->len; i++) {
        const DraftConstraint *key = &g_array_index(draft->foreign_keys, DraftConstraint, i);
        convert_add_step(conversion, PHASE_TRIGGERS, draft, "foreign key", key->name,
                         spell("ALTER TABLE %s ADD %s;", draft->name, key->sql));
    }
}

static void add_counter(Conversion *conversion, const Draft *draft, const Column *column,
                        int64_t next G_GNUC_UNUSED)
{
    leave_out(conversion, "the position of the counter of %s.%s", draft->route->target_name,
              column->name);
}

static Dialect dialect_of(const Driver *driver)
{
    current = (const OdbcDriver *)(driver == &odbc_driver ? odbc_driver_named("") : driver);
    return (Dialect){
        .syntax = SYNTAX_POSTGRES,
        .title = current->title,
        .name_limit = driver->name_limit,
        .quote_name = quote_name,
        .quote_text = quote_text,
        .bytes_format = "X'%s'",
        .choose_types = choose_types,
        .describe = describe,
        .refuses_name = refuses_name,
        .now = now,
        .can_count = can_count,
        .can_read = can_read,
        .can_refer = can_refer,
        .add_table = add_table,
        .add_counter = add_counter,
    };
}

/* odbc_run wants them first. */
static void add_schemas(Script *script, const GPtrArray *routes)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < routes->len; i++) {
        const char *schema = ((const Route *)routes->pdata[i])->target_schema;
        if (!schema || schema == current->driver.default_schema ||
            !g_hash_table_add(seen, (char *)schema))
            continue;
        script_add(script, PHASE_TABLES, NULL, spell("schema %s", schema),
                   spell("CREATE SCHEMA %s;", quote_name(schema)));
        g_ptr_array_insert(script->steps, 0,
                           g_ptr_array_steal_index(script->steps, script->steps->len - 1));
    }
}

/* With no target, only counters are wanted: `ddl` does not take this dialect. */
Script *odbc_convert(const Catalog *catalog, const GPtrArray *routes, const Connection *target,
                     GError **error)
{
    if (!target)
        return script_new();
    Dialect dialect = dialect_of(target->driver);
    Script *script = convert_schema(&dialect, catalog, routes, target, error);
    if (script)
        add_schemas(script, routes);
    return script;
}

bool odbc_map_column(const Driver *driver, const Route *route, unsigned column, Column *target,
                     GError **error)
{
    Dialect dialect = dialect_of(driver);
    return convert_map_column(&dialect, route, column, target, error);
}
