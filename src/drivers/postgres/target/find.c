/* Finds the rows that a cascade would reach. */
#include "drivers/postgres/parts.h"

bool pg_find(Connection *connection, const Table *table, const Value *match, RowSink *sink,
             GError **error)
{
    PgConnection *pg = pg_of(connection);
    g_autoptr(GString) sql = g_string_new("COPY (SELECT "), text = g_string_new(NULL);
    pg_append_columns(sql, table);
    g_string_append_printf(sql, " FROM %s%s WHERE true", pg_only(table), pg_quote_table(table));
    for (unsigned i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        if (match[i].state == VALUE_NULL)
            return true;
        if (match[i].state == VALUE_ABSENT)
            continue;
        value_append_text(g_string_truncate(text, 0), column->kind, match[i]);
        g_autofree char *literal = pg_quote_literal(text->str);
        g_string_append_printf(sql, " AND %s %s %s::%s", pg_quote_name(column->name),
                               column->native.equals, literal, column->native.base);
    }
    return pg_run(pg, error, "%s) TO STDOUT", sql->str) &&
           pg_read_copy(pg, table, false, sink, error);
}
