/* Reads the binlog ahead of capture for its DDL. Each trace starts where the last one ended, so no
 * part of the log is read more than twice. */
#include "drivers/mysql/binlog/trace/trace.h"
#include "drivers/mysql/source/source.h"

enum {
    WAIT_MS = 200
};

/* Starts at the last barrier if that is further than the trail, and its file is still there. */
static Dump *open_dump(MyConnection *my, const char *pipeline, const Present *present,
                       BinlogPlace *place, bool *by_gtid, GError **error)
{
    g_autoptr(GArray) files = source_list_files(my, error);
    if (!files)
        return NULL;
    for (unsigned i = 0;
         present->known_at > MAX(present->captured->csn, my->base.epoch) && i < files->len; i++) {
        const BinlogFile *file = &g_array_index(files, BinlogFile, i);
        uint64_t offset = present->known_at - my->base.epoch - binlog_csn(file->number, 0);
        if (offset > file->size)
            continue;
        Dump *dump = dump_open(my, pipeline, file->name,
                               offset > UINT32_MAX ? BINLOG_FIRST_OFFSET : offset, NULL, error);
        if (dump)
            *place = (BinlogPlace){file->number, offset, dump_start(dump)->created,
                                   .gtids = place->gtids, .epoch = my->base.epoch};
        return dump;
    }
    return source_open_dump(my, pipeline, present->captured->csn, place, by_gtid, error);
}

static bool read_ddl(MyConnection *my, const char *pipeline, const Present *present,
                     BinlogSchema *schema, Tracer *tracer, GError **error)
{
    Csn after = MAX(present->known_at, present->captured->csn);
    g_auto(BinlogPlace) place = {0};
    Value spelt;
    bool by_gtid = false, arrived;
    if (after >= present->barrier)
        return true;
    if (!binlog_token_read(present->captured->token, &spelt, &place, error))
        return false;
    g_autoptr(Dump) dump = open_dump(my, pipeline, present, &place, &by_gtid, error);
    if (!dump)
        return false;
    g_autoptr(BinlogDecoder) decoder = binlog_decoder_new(schema, &place, by_gtid, after, NULL);
    binlog_decoder_observe(decoder, tracer_observer(tracer));
    g_auto(Arena) arena = {0};
    while (binlog_decoder_reached(decoder) < present->barrier) {
        Cursor next;
        if (!dump_next(dump, &next, error) ||
            !(cursor_left(&next) ? binlog_decoder_feed(decoder, next, error)
                                 : dump_wait(dump, 1, WAIT_MS, &arrived, error)))
            return false;
        for (Event event = {.kind = EVENT_IDLE}; event.kind; arena_reset(&arena))
            if (!binlog_decoder_next(decoder, &arena, &event, error))
                return false;
    }
    return true;
}

/* Waits for a statement that has the name locked, whether or not a table has it. */
static bool await_ddl(MyConnection *my, const char *table, GError **error)
{
    g_autoptr(GError) cause = NULL;
    return my_run(my, &cause, "SHOW CREATE TABLE %s", my_quote_name(table)) ||
           error_is(cause, ERROR_FAILED) || error_pass(error, &cause);
}

static bool fail_moving(GError **error)
{
    return error_set(error, ERROR_RETRY, "the source's schema is still changing");
}

/* MySQL logs a statement a moment before its catalog shows it, and keeps the table locked till
 * then. */
static bool check_settled(MyConnection *my, const char *table, const GPtrArray *seen,
                          const Trace *traces, size_t count, GError **error)
{
    if (!await_ddl(my, table, error))
        return false;
    g_autoptr(GPtrArray) now = fingerprints_new();
    if (!source_fingerprints(&my->base, NULL, now, error))
        return false;
    g_autoptr(GHashTable) followed = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < count; i++)
        g_hash_table_add(followed, (gpointer)traces[i].before->name);
    g_hash_table_add(followed, (gpointer)table);
    uint64_t difference = 0;
    for (unsigned i = 0; i < seen->len + now->len; i++) {
        const Fingerprint *print = i < seen->len ? seen->pdata[i] : now->pdata[i - seen->len];
        if (g_hash_table_contains(followed, print->label))
            difference ^= value_hash(value_of_text(print->text), print->id);
    }
    return !difference || fail_moving(error);
}

/* MariaDB's catalog shows a statement a moment before its log does. So a change counts as unlogged
 * only if the log past the barrier, a little later, has no DDL for a followed table either. */
static bool check_unlogged(MyConnection *my, const char *pipeline, const char *table,
                           const Present *present, BinlogSchema *schema, Tracer *tracer,
                           GError **error)
{
    Present later = *present;
    later.known_at = present->barrier;
    return await_ddl(my, table, error) && stop_sleep(my->base.stop, WAIT_MS, error) &&
           my->base.driver->source->barrier(&my->base, &later.barrier, error) &&
           read_ddl(my, pipeline, &later, schema, tracer, error) &&
           (!tracer_last_table(tracer) || fail_moving(error));
}

bool source_trace(Connection *connection, const char *pipeline, const Present *present,
                  Trace *traces, size_t count, GError **error)
{
    MyConnection *my = my_of(connection);
    g_autoptr(Catalog) nothing = catalog_new();
    g_autoptr(GPtrArray) none = routes_new();
    g_autoptr(BinlogSchema) schema = source_schema_new(my, nothing, none, error);
    if (!schema)
        return false;
    g_autoptr(Tracer) tracer = tracer_new(schema, traces, count);
    if (present->captured && !read_ddl(my, pipeline, present, schema, tracer, error))
        return false;
    const char *last = tracer_last_table(tracer);
    if (last && !my->mariadb &&
        !check_settled(my, last, present->fingerprints, traces, count, error))
        return false;
    const char *unexplained = tracer_finish(tracer, present->catalog, present->barrier);
    return !unexplained || !present->captured ||
           check_unlogged(my, pipeline, unexplained, present, schema, tracer, error);
}
