/* Consistent reads. A snapshot with a cut comes from creating a temporary slot, which is the only
 * way to pair one with an LSN: a commit is in the WAL before it is visible. */
#include "drivers/postgres/binary.h"
#include "drivers/postgres/source/source.h"
#include "drivers/postgres/types.h"

static bool open_transaction(PgConnection *pg, const char *snapshot, GError **error)
{
    g_autofree char *literal = snapshot ? pg_quote_literal(snapshot) : NULL;
    return pg_run(pg, error, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;%s%s",
                  literal ? "SET TRANSACTION SNAPSHOT " : "", literal ?: "");
}

static bool open_at_cut(PgConnection *pg, Csn *cut, GError **error)
{
    g_autoptr(PgConnection) replication = pg_connect_replication(pg, error);
    g_autofree char *name = g_strdup_printf("lockstep_cut_%08x", g_random_int());
    g_autofree char *snapshot = NULL;
    return replication && pg_slot_create(replication, name, cut, &snapshot, error) &&
           open_transaction(pg, snapshot, error);
}

/* A table that is rewritten or truncated after the snapshot reads as empty. Locks prevent that, and
 * so come before a plain snapshot is taken, which its first query does. */
static bool snapshot_begin(Connection *connection, const GPtrArray *tables, Csn *cut,
                           GError **error)
{
    PgConnection *pg = pg_of(connection);
    if (!(cut ? open_at_cut(pg, cut, error) : open_transaction(pg, NULL, error)))
        return false;
    g_autoptr(GString) list = g_string_new(NULL);
    pg_append_tables(list, (const Table *const *)tables->pdata,
                     cut || connection->yields ? 0 : tables->len);
    if (list->len && !pg_run(pg, error, "LOCK TABLE %s IN ACCESS SHARE MODE", list->str))
        return false;
    g_autoptr(PGresult) result = pg_query(pg, "SELECT pg_export_snapshot()", NULL, error);
    pg->snapshot = result ? g_strdup(PQgetvalue(result, 0, 0)) : NULL;
    return result != NULL;
}

static bool snapshot_release(Connection *connection, GError **error)
{
    PgConnection *pg = pg_of(connection);
    bool held = pg->holds;
    pg->holds = false;
    return !held || pg_run(pg, error, "ROLLBACK TO held; RELEASE held");
}

/* The snapshot's pg_class has the file as it was, and the function gives the present one. Going
 * back to a savepoint frees the locks since, so only the table's own is kept. */
static bool snapshot_hold(Connection *connection, const Table *table, bool *held, GError **error)
{
    PgConnection *pg = pg_of(connection);
    g_autoptr(GError) cause = NULL;
    g_autofree char *name = pg_quote_literal(pg_quote_table(table));
    g_autofree char *files = g_strdup_printf(
        table->partitioned ? "IN (SELECT relid FROM pg_partition_tree('%u'))" : "= '%u'",
        (unsigned)table->id);
    g_autofree char *sql = g_strdup_printf(
        "%s held; LOCK TABLE %s%s IN ACCESS SHARE MODE; SAVEPOINT catalogs;"
        " SELECT to_regclass(%s)::oid, bool_or(relfilenode <> pg_relation_filenode(oid))"
        " FROM pg_class WHERE oid %s; ROLLBACK TO catalogs",
        pg->holds && connection->yields ? "ROLLBACK TO" : "SAVEPOINT", pg_only(table),
        pg_quote_table(table), name, files);
    pg->holds = true;
    g_autoptr(PGresult) result = pg_query(pg, sql, NULL, &cause);
    if (!result && !pg_error_is(cause, "55P03") && !pg_error_is(cause, "42P01"))
        return error_pass(error, &cause);
    *held = result && (uint64_t)pg_integer(result, 0, 0) == table->id && !pg_bool(result, 0, 1);
    return *held || snapshot_release(connection, error);
}

static bool snapshot_blockers(Connection *connection, GArray *sessions, GError **error)
{
    g_autoptr(PGresult) result =
        pg_query(pg_of(connection),
                 "SELECT unnest(pg_blocking_pids(pid)) FROM pg_locks WHERE NOT granted"
                 " AND mode = 'AccessExclusiveLock' AND waitstart < now() - interval '0.5s'",
                 NULL, error);
    for (int row = 0; result && row < PQntuples(result); row++)
        g_array_append_vals(sessions, &(uint64_t){pg_integer(result, row, 0)}, 1);
    return result != NULL;
}

static bool snapshot_join(Connection *connection, const Connection *leader, GError **error)
{
    return open_transaction(pg_of(connection), ((const PgConnection *)leader)->snapshot, error);
}

/* Chunks are ranges of blocks. The last has no end, since the table may have grown. */
static unsigned snapshot_split(Connection *connection G_GNUC_UNUSED, const Table *table,
                               Chunk *chunks, unsigned count)
{
    count = CLAMP(table->blocks, 1, count);
    for (unsigned i = 0; i < count; i++)
        chunks[i] = (Chunk){.start = table->blocks * i / count,
                            .end = i + 1 < count ? table->blocks * (i + 1) / count : 0};
    return count;
}

static void append_from(GString *sql, const Table *table, Chunk chunk)
{
    g_string_append_printf(sql, " FROM %s%s WHERE true", pg_only(table), pg_quote_table(table));
    if (chunk.start || chunk.end)
        g_string_append_printf(sql, " AND ctid >= '(%" G_GUINT64_FORMAT ",0)'", chunk.start);
    if (chunk.end)
        g_string_append_printf(sql, " AND ctid < '(%" G_GUINT64_FORMAT ",0)'", chunk.end);
}

/* OFFSET keeps the hash from being computed twice. */
static bool snapshot_sum(Connection *connection, const Table *table, Chunk chunk, BucketSum *sums,
                         GError **error)
{
    unsigned mask = chunk.buckets->count - 1;
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "SELECT h & %u, count(*), sum(h) %% 18446744073709551616 FROM (SELECT ",
                    mask);
    pg_append_row_hash(sql, pg_of(connection), table, chunk.buckets->seed);
    append_from(sql, table, chunk);
    g_string_append(sql, " OFFSET 0) hashes (h) GROUP BY 1");
    g_autoptr(PGresult) result = pg_query(pg_of(connection), sql->str, NULL, error);
    for (int row = 0; result && row < PQntuples(result); row++) {
        BucketSum *bucket = &sums[pg_integer(result, row, 0) & mask];
        bucket->rows += pg_integer(result, row, 1);
        bucket->sum += g_ascii_strtoull(PQgetvalue(result, row, 2), NULL, 10);
    }
    return result != NULL;
}

static void append_narrowing(GString *sql, const PgConnection *pg, const Table *table, Chunk chunk)
{
    if (chunk.lookup) {
        g_string_append_printf(sql, " AND %s",
                               pg_quote_name(table->columns[chunk.lookup->column].name));
        lookup_append(sql, chunk.lookup, table, pg_quote_literal);
    }
    if (!chunk.buckets)
        return;
    g_string_append(sql, " AND get_bit('\\x");
    for (unsigned i = 0; i < chunk.buckets->count / 8; i++)
        g_string_append_printf(sql, "%02x", chunk.buckets->wanted[i]);
    g_string_append(sql, "'::bytea, ");
    pg_append_row_hash(sql, pg, table, chunk.buckets->seed);
    g_string_append_printf(sql, " & %u) = 1", chunk.buckets->count - 1);
}

static bool start_copy(PgConnection *pg, const Table *table, Chunk chunk, bool binary,
                       GError **error)
{
    bool plain = !chunk.start && !chunk.end && !chunk.buckets && !chunk.lookup &&
                 !table->partitioned && table->column_count;
    for (unsigned i = 0; i < table->column_count; i++)
        plain &= !table->columns[i].generated;
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "COPY %s(%s", plain ? pg_quote_table(table) : "", plain ? "" : "SELECT ");
    pg_append_columns(sql, table);
    if (!plain)
        append_from(sql, table, chunk);
    append_narrowing(sql, pg, table, chunk);
    return pg_run(pg, error, "%s) TO STDOUT%s", sql->str, binary ? " (FORMAT binary)" : "");
}

static bool snapshot_read(Connection *connection, const Table *table, Chunk chunk, RowSink *sink,
                          GError **error)
{
    PgConnection *pg = pg_of(connection);
    bool binary = sink->native ? pg_binary_is_portable(table) : pg_binary_can_decode(table);
    return start_copy(pg, table, chunk, binary, error) &&
           pg_read_copy(pg, table, binary, sink, error);
}

const SnapshotOps pg_snapshot_ops = {
    .begin = snapshot_begin,
    .join = snapshot_join,
    .split = snapshot_split,
    .read = snapshot_read,
    .sum = snapshot_sum,
    .select = pg_select,
    .hold = snapshot_hold,
    .release = snapshot_release,
    .blockers = snapshot_blockers,
};
