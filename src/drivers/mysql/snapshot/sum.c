/* Hashes rows in the server. A row's hash is the start of its SHA-256, the one strong hash that all
 * versions have. Its bucket comes from a CRC of its key, which is cheaper to compute again.
 *
 * A text that outgrows max_allowed_packet becomes NULL, with a mere warning. That NULL must reach
 * the top, where it becomes a random hash, so that the row is fetched. */
#include "drivers/mysql/snapshot/snapshot.h"

static bool has_no_comma(const Column *column)
{
    ValueKind kind = column->kind;
    return kind == KIND_INTEGER || kind == KIND_FLOAT ||
           (kind >= KIND_DECIMAL && kind <= KIND_INTERVAL);
}

/* Both sides have one character set, so text is taken as it is stored. MySQL cuts a float
 * off at 22 characters when it makes a text of it, except in JSON. */
static void append_column(GString *sql, const Column *column)
{
    const char *name = my_quote_name(column->name);
    g_autoptr(GString) bytes = g_string_new("CAST(");
    if (column->charset)
        g_string_append(bytes, name);
    else if (column->kind == KIND_FLOAT)
        g_string_append_printf(bytes, "JSON_ARRAY(%s * 1e0)", name);
    else
        my_append_reading(bytes, column);
    g_string_append(bytes, " AS BINARY)");
    if (!column->not_null)
        g_string_append_printf(sql, "IF(%s IS NULL, 'N', CONCAT(", name);
    if (!has_no_comma(column))
        g_string_append_printf(sql, "LENGTH(%s), ':', ", bytes->str);
    g_string_append_printf(sql, "%s, ','%s", bytes->str, column->not_null ? "" : "))");
}

static void append_row(GString *sql, const Table *table, const Buckets *buckets, bool only_key)
{
    g_string_append_printf(sql, "CONCAT('%u,'", buckets->seed);
    for (unsigned i = 0; i < table->column_count; i++)
        if (!only_key || table_is_key(table, i))
            append_column(g_string_append(sql, ", "), &table->columns[i]);
    g_string_append_c(sql, ')');
}

static void append_bucket(GString *sql, const Table *table, const Buckets *buckets)
{
    append_row(g_string_append(sql, "(IFNULL(CRC32("), table, buckets, table->key_count != 0);
    g_string_append_printf(sql, "), 0) & %u)", buckets->count - 1);
}

void my_append_wanted(GString *sql, const Table *table, const Buckets *buckets)
{
    append_bucket(sql, table, buckets);
    for (unsigned i = 0, listed = 0; i < buckets->count; i++)
        if (buckets->wanted[i / 8] >> i % 8 & 1)
            g_string_append_printf(sql, "%s%u", listed++ ? "," : " IN (", i);
    g_string_append_c(sql, ')');
}

void my_end_query(const MyConnection *my)
{
    if (!stop_triggered(my->base.stop))
        return;
    g_autoptr(MyConnection) other = my_of(my_connect(my->base.endpoint, OPEN_READ, NULL, NULL));
    if (other && strcmp(other->base.instance, my->base.instance) == 0)
        my_run(other, NULL, "KILL QUERY %" G_GUINT64_FORMAT, my->base.session);
}

bool my_snapshot_sum(Connection *connection, const Table *table, Chunk chunk, BucketSum *sums,
                     GError **error)
{
    MyConnection *my = my_of(connection);
    my_watch(my);
    g_autoptr(GString) sql = g_string_new(MY_READ_MARK);
    append_bucket(sql, table, chunk.buckets);
    g_string_append(sql, ", COUNT(*), SUM(CAST(IFNULL(CONV(LEFT(SHA2(");
    append_row(sql, table, chunk.buckets, false);
    g_autoptr(MYSQL_RES) result = my_select(
        my, error,
        "%s, 256), 16), 16, 10), FLOOR(RAND() * 1e15)) AS UNSIGNED)) %% 18446744073709551616"
        " FROM %s WHERE %s GROUP BY 1",
        sql->str, my_quote_name(table->name), chunk.condition ?: "TRUE");
    if (!result) {
        my_end_query(my);
        return false;
    }
    for (MYSQL_ROW row; (row = mysql_fetch_row(result));) {
        BucketSum *bucket = &sums[my_number(row[0]) % chunk.buckets->count];
        bucket->rows += my_number(row[1]);
        bucket->sum += my_number(row[2]);
    }
    return true;
}
