/* Names and literals in SQL. Sessions use UTF-8 and standard_conforming_strings, so doubling the
 * quote is all that it takes. */
#include "drivers/postgres/session/connection.h"

const char *pg_quote_name(const char *name)
{
    g_autofree char *quoted = text_enclosed(name, '"');
    return intern(quoted);
}

const char *pg_quote_qualified(const char *schema, const char *name)
{
    g_autofree char *quoted = g_strconcat(pg_quote_name(schema), ".", pg_quote_name(name), NULL);
    return intern(quoted);
}

const char *pg_quote_table(const Table *table)
{
    return pg_quote_qualified(table->schema, table->name);
}

char *pg_quote_literal(const char *text)
{
    return text_enclosed(text, '\'');
}

const char *pg_literal(const char *text)
{
    g_autofree char *literal = pg_quote_literal(text);
    return intern(literal);
}

void pg_append_literal(GString *sql, const char *text)
{
    g_autofree char *literal = pg_quote_literal(text);
    g_string_append(sql, literal);
}

char *pg_do_block(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *body = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *literal = pg_quote_literal(body);
    return g_strdup_printf("DO %s;\n", literal);
}

void pg_append_element(GString *array, const char *text)
{
    g_autoptr(GString) element = g_string_new(text);
    g_string_replace(element, "\\", "\\\\", 0);
    g_string_replace(element, "\"", "\\\"", 0);
    g_string_append_printf(array, "%s\"%s\"", array->len > 1 ? "," : "", element->str);
}

const char *pg_quote_target(const Route *route)
{
    return pg_quote_qualified(route->target_schema, route->target_name);
}

const char *pg_only(const Table *table)
{
    return table->partitioned ? "" : "ONLY ";
}

void pg_append_columns(GString *sql, const Table *table)
{
    for (unsigned i = 0; i < table->column_count; i++)
        g_string_append_printf(sql, "%s%s", i ? ", " : "", pg_quote_name(table->columns[i].name));
}

void pg_append_tables(GString *sql, const Table *const *tables, size_t count)
{
    for (size_t i = 0; i < count; i++)
        g_string_append_printf(sql, "%s%s%s", i ? ", " : "", pg_only(tables[i]),
                               pg_quote_table(tables[i]));
}

char *pg_table_ids(const GPtrArray *tables)
{
    GString *ids = g_string_new("{");
    for (unsigned i = 0; i < tables->len; i++)
        g_string_append_printf(ids, "%s%u", i ? "," : "",
                               (unsigned)((const Table *)tables->pdata[i])->id);
    g_string_append_c(ids, '}');
    return g_string_free(ids, FALSE);
}

char *pg_route_ids(const GPtrArray *routes)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (unsigned i = 0; i < routes->len; i++)
        g_ptr_array_add(tables, ((Route *)routes->pdata[i])->whole);
    return pg_table_ids(tables);
}
