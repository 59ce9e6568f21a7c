/* Chunks are half-open ranges of the primary key's first column, which is never NULL. The first has
 * no lower bound and the last no upper one, so any rising bounds will do. */
#include "drivers/mysql/snapshot/snapshot.h"
#include "drivers/mysql/types.h"

enum {
    DENSE_SPAN = 4, /* integer keys are taken for evenly spread up to this many values a row */
};

static const Column *split_column(const Table *table)
{
    static const char *const ordered[] = {"tinyint", "smallint", "mediumint", "int",    "bigint",
                                          "decimal", "char",     "varchar",   "binary", "varbinary",
                                          "date",    "datetime", "timestamp", "uuid",   NULL};
    for (unsigned i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        int position = index->primary ? table_find_column(table, index->columns->pdata[0]) : -1;
        if (position >= 0 && g_strv_contains(ordered, table->columns[position].native.base))
            return &table->columns[position];
    }
    return NULL;
}

static bool is_integer(const Column *column)
{
    return g_str_has_suffix(column->native.base, "int");
}

/* The arithmetic is modulo 2^64, which serves signed and unsigned keys alike. */
static void interpolate(MyConnection *my, const Table *table, const Column *column, unsigned count,
                        GPtrArray *bounds)
{
    const char *name = my_quote_name(column->name);
    g_autoptr(MYSQL_RES) result = my_select(my, NULL, "SELECT MIN(%s), MAX(%s) FROM %s", name, name,
                                            my_quote_name(table->name));
    MYSQL_ROW row = result ? mysql_fetch_row(result) : NULL;
    uint64_t least = row ? my_number(row[0]) : 0, span = row ? my_number(row[1]) - least : 0;
    if (span < count || span / DENSE_SPAN > table->rows)
        return;
    for (unsigned i = 1; i < count; i++)
        strings_add(bounds,
                    strstr(column->type, "unsigned") ? "%" G_GUINT64_FORMAT : "%" G_GINT64_FORMAT,
                    least + span / count * i);
}

/* Strings go back as their stored bytes, which no conversion can have changed. */
static char *bound_literal(const Column *column, MYSQL_ROW row)
{
    if (column->charset)
        return g_strdup_printf("_%s x'%s' COLLATE %s", column->charset, row[1], column->collation);
    if (g_str_has_suffix(column->native.base, "binary"))
        return g_strdup_printf("x'%s'", row[1]);
    return is_integer(column) || my_type_is(column, "decimal") ? g_strdup(row[0])
                                                               : my_quote_literal(row[0]);
}

static void walk(MyConnection *my, const Table *table, const Column *column, unsigned count,
                 GPtrArray *bounds)
{
    const char *name = my_quote_name(column->name);
    while (bounds->len + 1 < count) {
        g_autofree char *after =
            bounds->len
                ? g_strdup_printf("WHERE %s > %s", name, (char *)bounds->pdata[bounds->len - 1])
                : NULL;
        g_autoptr(MYSQL_RES) result = my_select(
            my, NULL,
            "SELECT k, HEX(k) FROM (SELECT %s AS k FROM %s %s ORDER BY 1 LIMIT %" G_GUINT64_FORMAT
            ", 1) bound",
            name, my_quote_name(table->name), after ?: "", table->rows / count);
        MYSQL_ROW row = result ? mysql_fetch_row(result) : NULL;
        if (!row)
            return;
        g_ptr_array_add(bounds, bound_literal(column, row));
    }
}

/* A query that fails only leaves fewer chunks: reading them will report the cause. */
unsigned my_snapshot_split(Connection *connection, const Table *table, Chunk *chunks,
                           unsigned count)
{
    MyConnection *my = my_of(connection);
    const Column *column = table->blocks ? split_column(table) : NULL;
    chunks[0] = (Chunk){0};
    if (!column)
        return 1;
    g_autoptr(GPtrArray) bounds = strings_new();
    if (is_integer(column))
        interpolate(my, table, column, count, bounds);
    if (!bounds->len)
        walk(my, table, column, count, bounds);
    if (my->snapshot)
        my_snapshot_release(connection, NULL);

    const char *name = my_quote_name(column->name);
    g_autoptr(GString) condition = g_string_new(NULL);
    for (unsigned i = 0; bounds->len && i <= bounds->len; i++) {
        g_string_truncate(condition, 0);
        if (i)
            g_string_printf(condition, "%s >= %s", name, (char *)bounds->pdata[i - 1]);
        if (i < bounds->len)
            g_string_append_printf(condition, "%s%s < %s", i ? " AND " : "", name,
                                   (char *)bounds->pdata[i]);
        chunks[i] = (Chunk){.condition = intern(condition->str)};
    }
    return bounds->len + 1;
}
