/* Applies change sets through libpq's pipeline, so the server works on one statement while the next
 * is encoded. A small transaction checks its own row counts in SQL and commits in the same round
 * trip; a large one has them checked here, and pays one more round trip to commit. */
#include "drivers/postgres/target/statement.h"
#include "drivers/postgres/types.h"

enum {
    SELF_CHECK_LIMIT = 1000,    /* changes */
    SLICE_BYTES = 1 << 20,      /* of values in one statement */
    PREPARED_LIMIT = 4096,      /* statements kept on the server */
    MESSAGE_LIMIT = 1023 << 20, /* the server hangs up on a gigabyte, without a word */
    SMALLEST_COPY = 500,        /* rows; more when the server is far away */
    ROUND_TRIP_SAMPLES = 4,
    SMALLEST_KEYLESS_SET = 4, /* below this, each row's own scan can stop early */
};

#define ANY_COUNT UINT64_MAX

typedef struct {
    size_t set;
    uint64_t rows;
    GBytes *prepares; /* the key in `prepared` of the statement that this prepares, or NULL */
} Expected;

typedef struct PgApplier {
    PgConnection *pg;
    GHashTable *prepared; /* GBytes of a Shape, to the statement's number */
    unsigned last_number;
    gint64 round_trip; /* microseconds */
    bool self_check;

    GArray *expected; /* for each statement in the pipeline */
    size_t results;   /* of those, how many have answered */
    size_t set;       /* being sent */
    GError *failure;  /* the first */
    size_t failed_set;

    GString *shape, *values;
    GArray *starts; /* of each parameter in `values`; -1 for NULL */
    GArray *sizes;
} PgApplier;

/* Plans are made once, and always use the key's index. */
static const char settings[] =
    "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET work_mem = '64MB';"
    "SET enable_bitmapscan = off; SET max_parallel_workers_per_gather = 0";

static PgApplier *applier_new(PgConnection *pg)
{
    PgApplier *applier = g_new0(PgApplier, 1);
    applier->pg = pg;
    applier->prepared =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    applier->expected = g_array_new(FALSE, FALSE, sizeof(Expected));
    applier->shape = g_string_new(NULL);
    applier->values = g_string_new(NULL);
    applier->starts = g_array_new(FALSE, FALSE, sizeof(gssize));
    applier->sizes = g_array_new(FALSE, FALSE, sizeof(int));
    return applier;
}

void pg_applier_free(PgApplier *applier)
{
    if (!applier)
        return;
    g_hash_table_unref(applier->prepared);
    g_array_unref(applier->expected);
    g_clear_error(&applier->failure);
    g_string_free(applier->shape, TRUE);
    g_string_free(applier->values, TRUE);
    g_array_unref(applier->starts);
    g_array_unref(applier->sizes);
    g_free(applier);
}

static void check_result(PgApplier *applier, PGresult *result)
{
    Expected expected = g_array_index(applier->expected, Expected, applier->results++);
    /* Statements behind a failed one are never prepared. */
    if (expected.prepares && PQresultStatus(result) != PGRES_COMMAND_OK)
        g_hash_table_remove(applier->prepared, expected.prepares);
    if (applier->failure)
        return;
    applier->failed_set = expected.set;
    if (PQresultStatus(result) == PGRES_FATAL_ERROR) {
        pg_fail(applier->pg, result, &applier->failure);
        return;
    }
    uint64_t rows = g_ascii_strtoull(PQcmdTuples(result), NULL, 10);
    if (expected.rows != ANY_COUNT && rows != expected.rows)
        error_set(&applier->failure, ERROR_REJECTED, "%s",
                  rows < expected.rows ? NO_SUCH_ROW : PG_MANY_SUCH_ROWS);
}

/* Takes the results that have arrived, or with `all` ends the pipeline and waits for every one. */
static bool collect(PgApplier *applier, bool all, GError **error)
{
    PgConnection *pg = applier->pg;
    if (all && !PQpipelineSync(pg->handle))
        return pg_fail(pg, NULL, error);
    if (!pg_flush(pg, error))
        return false;
    while (all || (applier->results < applier->expected->len && !PQisBusy(pg->handle))) {
        g_autoptr(PGresult) result = NULL;
        if (!pg_next_result(pg, &result, error))
            return false;
        if (PQstatus(pg->handle) == CONNECTION_BAD)
            return pg_fail(pg, NULL, error);
        if (result && PQresultStatus(result) == PGRES_PIPELINE_SYNC) {
            applier->results = 0;
            g_array_set_size(applier->expected, 0);
            if (!PQexitPipelineMode(pg->handle))
                return pg_fail(pg, NULL, error);
            return !applier->failure || error_pass(error, &applier->failure);
        }
        if (result && applier->results == applier->expected->len)
            return pg_fail(pg, result, error);
        if (result)
            check_result(applier, result);
    }
    return true;
}

static bool end_pipeline(PgApplier *applier, GError **error)
{
    return !applier->expected->len || collect(applier, true, error);
}

/* Call it before each PQsend function, and `sent` with that function's answer. */
static PGconn *pipeline(PgApplier *applier)
{
    if (!applier->expected->len)
        PQenterPipelineMode(applier->pg->handle);
    return applier->pg->handle;
}

static bool sent(PgApplier *applier, int ok, uint64_t rows, GError **error)
{
    Expected expected = {applier->set, rows, NULL};
    g_array_append_val(applier->expected, expected);
    return ok || pg_fail(applier->pg, NULL, error);
}

static bool send_sql(PgApplier *applier, const char *sql, GError **error)
{
    return sent(applier, PQsendQueryParams(pipeline(applier), sql, 0, NULL, NULL, NULL, NULL, 0),
                ANY_COUNT, error);
}

static void end_parameter(PgApplier *applier, gssize start)
{
    int size = start < 0 ? 0 : (int)(applier->values->len - start);
    g_array_append_val(applier->starts, start);
    g_array_append_val(applier->sizes, size);
}

static void encode_column(PgApplier *applier, const ChangeSet *set, unsigned column, bool before)
{
    GString *out = applier->values;
    const PgWireType *type = pg_wire_type(&set->table->columns[column]);
    gssize start = (gssize)out->len;
    if (set->count > 1) {
        /* Dimensions, a NULL flag that the server ignores, element type, length, lower bound. */
        uint32_t header[] = {1, 0, type->id, set->count, 1};
        for (size_t i = 0; i < G_N_ELEMENTS(header); i++)
            bytes_put_be(out, header[i], 4);
    }
    for (size_t i = 0; i < set->count; i++) {
        Value value = (before ? set->changes[i]->before : set->changes[i]->after)[column];
        if (set->count > 1)
            bytes_put_be(out,
                         value.state != VALUE_SET ? UINT32_MAX
                         : type->id == OID_BOOL   ? 1
                                                  : value.size,
                         4);
        if (value.state == VALUE_SET)
            pg_wire_append(out, type, value);
        else if (set->count == 1)
            start = -1;
    }
    end_parameter(applier, start);
}

static void encode_parameters(PgApplier *applier, const Shape *shape, const ChangeSet *set)
{
    g_array_set_size(applier->starts, 0);
    g_array_set_size(applier->sizes, 0);
    g_string_truncate(applier->values, 0);
    for (unsigned i = 0; i < set->table->column_count; i++) {
        if (shape->uses[i] & (USE_WRITE | USE_REQUIRE))
            encode_column(applier, set, i, false);
        if (shape->uses[i] & USE_FIND)
            encode_column(applier, set, i, true);
    }
    if (shape->self_check) {
        bytes_put_be(applier->values, set->count, 8);
        end_parameter(applier, (gssize)applier->values->len - 8);
    }
}

static bool prepare(PgApplier *applier, const Shape *shape, char *name, size_t name_size,
                    GError **error)
{
    g_autoptr(GBytes) key = g_bytes_new(shape, shape_size(shape->table));
    unsigned number = GPOINTER_TO_UINT(g_hash_table_lookup(applier->prepared, key));
    g_snprintf(name, name_size, "s%u", number ?: ++applier->last_number);
    if (number)
        return true;
    g_hash_table_insert(applier->prepared, g_bytes_ref(key),
                        GUINT_TO_POINTER(applier->last_number));
    g_autofree char *sql = shape_sql(shape);
    bool ok = sent(applier, PQsendPrepare(pipeline(applier), name, sql, 0, NULL), ANY_COUNT, error);
    g_array_index(applier->expected, Expected, applier->expected->len - 1).prepares = key;
    return ok;
}

static bool execute(PgApplier *applier, const Shape *shape, uint64_t rows, GError **error)
{
    int count = (int)applier->starts->len;
    const int *sizes = (const int *)applier->sizes->data;
    const char **values = g_newa(const char *, count + 1);
    int *formats = g_newa(int, count + 1);
    for (int i = 0; i < count; i++) {
        gssize start = g_array_index(applier->starts, gssize, i);
        values[i] = start < 0 ? NULL : applier->values->str + start;
        formats[i] = 1;
    }
    if (shape_matches_whole_rows(shape)) {
        g_autofree char *sql = shape_sql(shape);
        return send_sql(applier, "SET LOCAL plan_cache_mode = force_custom_plan", error) &&
               sent(applier,
                    PQsendQueryParams(pipeline(applier), sql, count, NULL, values, sizes, formats,
                                      0),
                    rows, error) &&
               send_sql(applier, "SET LOCAL plan_cache_mode = force_generic_plan", error);
    }
    char name[16];
    return prepare(applier, shape, name, sizeof name, error) &&
           sent(applier,
                PQsendQueryPrepared(pipeline(applier), name, count, values, sizes, formats, 0),
                rows, error);
}

static bool send_statement(PgApplier *applier, const ChangeSet *set, GError **error)
{
    Shape *shape =
        (Shape *)g_string_set_size(applier->shape, sizeof(Shape) + shape_size(set->table))->str;
    shape_describe(shape, set, applier->self_check);
    encode_parameters(applier, shape, set);
    if (applier->values->len > MESSAGE_LIMIT) {
        if (!end_pipeline(applier, error))
            return false;
        applier->failed_set = applier->set;
        return error_set(error, ERROR_REJECTED, "PostgreSQL takes no change of 1 GB or more");
    }
    bool counted = !shape->self_check && !shape->cascade && shape->kind != CHANGE_INSERT;
    if (!execute(applier, shape, counted ? set->count : ANY_COUNT, error))
        return false;
    bool large = applier->values->len > SLICE_BYTES / 16;
    if (applier->values->allocated_len > (size_t)4 * SLICE_BYTES) {
        g_string_free(applier->values, TRUE);
        applier->values = g_string_new(NULL);
    }
    return (!large && applier->expected->len % 256) || collect(applier, false, error);
}

static bool copy_rows(PgApplier *applier, const ChangeSet *set, GError **error)
{
    Connection *connection = &applier->pg->base;
    if (!end_pipeline(applier, error))
        return false;
    applier->failed_set = applier->set;
    RowSink *sink = pg_load_begin(connection, set->table, false, false, error);
    for (size_t i = 0; sink && i < set->count; i++)
        if (!sink->rows(sink, set->changes[i]->after, 1, 0, error))
            return false;
    return sink && pg_load_end(connection, error);
}

/* How many of the changes go into the next statement. */
static size_t slice_length(const ChangeSet *set)
{
    const Table *table = set->table;
    bool scans = !table->key_count && set->changes[0]->kind != CHANGE_INSERT;
    if (!table->column_count || (scans && set->count < SMALLEST_KEYLESS_SET))
        return 1;
    size_t count = 0;
    for (size_t bytes = 0; count < set->count && (scans || bytes < SLICE_BYTES); count++) {
        const Value *row = set->changes[count]->after ?: set->changes[count]->before;
        for (unsigned i = 0; i < table->column_count; i++)
            bytes += row[i].size + 4;
    }
    return count;
}

static bool send_set(PgApplier *applier, ChangeSet set, GError **error)
{
    /* COPY saves about a microsecond a row, but cannot be pipelined. */
    if (set.changes[0]->kind == CHANGE_INSERT &&
        set.count >= (size_t)MAX(SMALLEST_COPY, 2 * applier->round_trip))
        return copy_rows(applier, &set, error);
    while (set.count && !applier->failure) {
        ChangeSet slice = {set.table, set.changes, slice_length(&set)};
        if (!send_statement(applier, &slice, error))
            return false;
        set.changes += slice.count;
        set.count -= slice.count;
    }
    return true;
}

/* Tables that were truncated together stay together, for their foreign keys' sake. */
static bool send_truncations(PgApplier *applier, const ChangeSet *sets, size_t count,
                             GError **error)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (size_t i = applier->set; i < count && sets[i].changes[0]->kind == CHANGE_TRUNCATE; i++)
        g_ptr_array_add(tables, (Table *)sets[i].table);
    g_autofree char *sql = pg_clear_statement(tables);
    bool ok = send_sql(applier, sql, error);
    applier->set += tables->len - 1;
    return ok;
}

/* A slow answer may only mean a busy moment, so the round trip is the best of a few. */
static bool configure(PgApplier *applier, GError **error)
{
    gint64 best = G_MAXINT64;
    for (int i = 0; i < ROUND_TRIP_SAMPLES && best > SMALLEST_COPY; i++) {
        gint64 start = g_get_monotonic_time();
        if (!pg_run(applier->pg, error, "%s", settings))
            return false;
        best = MIN(best, g_get_monotonic_time() - start + 1);
    }
    applier->round_trip = best;
    return true;
}

static bool send_begin(PgApplier *applier, GError **error)
{
    if (!applier->round_trip && !configure(applier, error))
        return false;
    if (g_hash_table_size(applier->prepared) > PREPARED_LIMIT) {
        if (!pg_run(applier->pg, error, "DEALLOCATE ALL"))
            return false;
        g_hash_table_remove_all(applier->prepared);
    }
    return send_sql(applier, "BEGIN", error) &&
           (applier->pg->base.bypasses_triggers ||
            send_sql(applier, "SET CONSTRAINTS ALL DEFERRED", error));
}

static bool send_commit(PgApplier *applier, CommitMode mode, GError **error)
{
    if (!applier->self_check && !end_pipeline(applier, error))
        return false;
    if (mode == COMMIT_DURABLE) {
        g_autofree char *sql =
            g_strconcat("SET LOCAL synchronous_commit = ", applier->pg->durable_commit, NULL);
        if (!send_sql(applier, sql, error))
            return false;
    }
    return send_sql(applier, "COMMIT", error);
}

static bool send_all(PgApplier *applier, const ChangeSet *sets, size_t count, CommitMode mode,
                     GError **error)
{
    size_t changes = 0;
    for (size_t i = 0; i < count; i++)
        changes += sets[i].count;
    applier->self_check = mode != COMMIT_NOT && changes <= SELF_CHECK_LIMIT;
    applier->failed_set = applier->set = count;
    if (PQtransactionStatus(applier->pg->handle) == PQTRANS_IDLE && !send_begin(applier, error))
        return false;
    for (applier->set = 0; applier->set < count && !applier->failure; applier->set++)
        if (!(sets[applier->set].changes[0]->kind == CHANGE_TRUNCATE
                  ? send_truncations(applier, sets, count, error)
                  : send_set(applier, sets[applier->set], error)))
            return false;
    if (mode != COMMIT_NOT && !applier->failure && !send_commit(applier, mode, error))
        return false;
    return end_pipeline(applier, error);
}

bool pg_apply(Connection *connection, const ChangeSet *sets, size_t count, CommitMode mode,
              size_t *failed, GError **error)
{
    PgConnection *pg = pg_of(connection);
    if (!pg->applier)
        pg->applier = applier_new(pg);
    if (send_all(pg->applier, sets, count, mode, error))
        return true;
    *failed = pg->applier->failed_set;
    return false;
}
