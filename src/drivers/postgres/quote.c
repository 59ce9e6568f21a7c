/* Names and literals in SQL. Sessions use UTF-8 and standard_conforming_strings, so doubling the
 * quote is all that it takes. */
#include "drivers/postgres/connection.h"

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
