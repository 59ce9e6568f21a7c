/* Reads the binlog from a CSN alone. That need not be the start of an event, so reading begins
 * with its file. The decoder stops at any DDL on the routes' tables. */
#include "drivers/mysql/source/source.h"

static const BinlogFile *find_file(const MyConnection *my, const GArray *files, Csn csn,
                                   GError **error)
{
    Csn epoch = my->base.epoch;
    Csn oldest = epoch + binlog_csn(g_array_index(files, BinlogFile, 0).number, 0);
    for (unsigned i = 0; csn >= oldest && i < files->len; i++) {
        const BinlogFile *file = &g_array_index(files, BinlogFile, i);
        if (csn - epoch - binlog_csn(file->number, 0) <= file->size)
            return file;
    }
    if (csn >= oldest) {
        error_set(error, ERROR_GAP, "the source's binlog has no such place");
        error_hint(error, "check the number, and that it is this server's; after a failover, give "
                          "the pipeline's --home");
    } else {
        error_set(error, ERROR_GAP, "the source's binlog goes back only to SCN %" G_GUINT64_FORMAT,
                  oldest);
        error_hint(error, "take a later SCN, or give the --home of a pipeline whose trail reaches "
                          "further; binlog_expire_logs_seconds says how long the binlog is kept");
    }
    return NULL;
}

static bool find_start(MyConnection *my, const GString *spellings, Arena *arena, LogPosition *from,
                       GError **error)
{
    g_auto(BinlogPlace) place = {.offset = BINLOG_FIRST_OFFSET};
    g_autoptr(GArray) files = source_list_files(my, error);
    const BinlogFile *file = files ? find_file(my, files, from->csn, error) : NULL;
    g_autoptr(Dump) probe =
        file ? dump_open(my, NULL, file->name, BINLOG_FIRST_OFFSET, NULL, error) : NULL;
    if (!probe || !source_describe(my, &place, error))
        return false;
    place.file = file->number;
    place.created = dump_start(probe)->created;
    g_array_set_size(place.gtids, 0);
    g_autoptr(GString) saved = g_string_new(NULL);
    binlog_place_save(&place, saved);
    from->token = binlog_token(spellings, saved, arena);
    return true;
}

ChangeReader *source_look_back(Connection *connection, const char *pipeline,
                               const GPtrArray *routes, const LogPosition *from, GError **error)
{
    for (unsigned i = 0; i < routes->len; i++) {
        const Table *table = ((const Route *)routes->pdata[i])->whole;
        if (table->blocks)
            continue;
        error_set(error, ERROR_FAILED,
                  "table %s has a storage engine without transactions, so no snapshot holds it",
                  table->label);
        error_hint(error, "leave the table out");
        return NULL;
    }
    g_auto(Arena) arena = {0};
    g_autoptr(GString) spellings = g_string_new(NULL);
    LogPosition start = *from;
    /* The name makes the server id, and the server ends another reader that has the same. */
    g_autofree char *name = g_strdup_printf("past_%08x", g_random_int());
    return pipeline || find_start(my_of(connection), spellings, &arena, &start, error)
               ? source_stream_start(connection, name, routes, &start, false, error)
               : NULL;
}

/* A file says in whole seconds when it was begun. */
static bool find_time(MyConnection *my, int64_t time, Csn *csn, GError **error)
{
    g_autoptr(GArray) files = source_list_files(my, error);
    for (unsigned i = files ? files->len : 0; i-- > 0;) {
        const BinlogFile *file = &g_array_index(files, BinlogFile, i);
        g_autoptr(Dump) probe = dump_open(my, NULL, file->name, BINLOG_FIRST_OFFSET, NULL, error);
        if (!probe)
            return false;
        *csn = my->base.epoch + binlog_csn(file->number, BINLOG_FIRST_OFFSET);
        if (dump_start(probe)->created < time / G_USEC_PER_SEC)
            return true;
    }
    return files &&
           error_set(error, ERROR_GAP, "the source's binlog does not go back to that time");
}

bool source_go_back(Connection *connection, Csn csn, int64_t time, Arena *arena, LogPosition *start,
                    GError **error)
{
    MyConnection *my = my_of(connection);
    g_auto(BinlogPlace) place = {0};
    Value spelt;
    if (!binlog_token_read(start->token, &spelt, &place, error) ||
        (!csn && !find_time(my, time, &csn, error)))
        return false;
    g_autoptr(GString) spellings = g_string_new_len(spelt.data, (gssize)spelt.size);
    start->csn = csn;
    return find_start(my, spellings, arena, start, error);
}
