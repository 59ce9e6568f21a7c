/* MySQL and MariaDB as a source that is followed. A pipeline leaves nothing on the server, which
 * keeps its binlog by its own rules. */
#include "drivers/mysql/source/source.h"

#include <mysqld_error.h>

bool my_binlog_csn(const char *file, uint64_t offset, Csn *csn, GError **error)
{
    uint32_t number;
    if (!binlog_file_number(file, &number, error) || !binlog_check_offset(offset, error))
        return false;
    *csn = binlog_csn(number, offset);
    return true;
}

static bool fail_switched_off(GError **error)
{
    return error_set(error, ERROR_GAP, "the source's binlog is switched off");
}

const char *my_replica_updates(const MyConnection *my)
{
    return my->mariadb || my->version < 80026 ? "log_slave_updates" : "log_replica_updates";
}

MYSQL_RES *my_binlog_status(MyConnection *my, GError **error)
{
    bool renamed = !my->mariadb && my->version >= 80200;
    return my_select(my, error, "SHOW %s STATUS", renamed ? "BINARY LOG" : "MASTER");
}

MYSQL_RES *source_replica_status(MyConnection *my, GError **error)
{
    return my_select(my, error, "SHOW %s STATUS", my->version < 80022 ? "SLAVE" : "REPLICA");
}

bool my_binlog_end(MyConnection *my, char **file, uint64_t *offset, GError **error)
{
    g_autoptr(MYSQL_RES) result = my_binlog_status(my, error);
    MYSQL_ROW row = result ? mysql_fetch_row(result) : NULL;
    if (!row)
        return result && fail_switched_off(error);
    *file = g_strdup(row[0]);
    *offset = my_number(row[1]);
    return true;
}

bool my_binlog_end_csn(MyConnection *my, Csn *csn, GError **error)
{
    g_autofree char *file = NULL;
    uint64_t offset;
    return my_binlog_end(my, &file, &offset, error) && my_binlog_csn(file, offset, csn, error);
}

static void binlog_file_clear(gpointer file)
{
    g_free(((BinlogFile *)file)->name);
}

GArray *source_list_files(MyConnection *my, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(MYSQL_RES) result = my_select(my, &cause, "SHOW BINARY LOGS");
    if (!result || !mysql_num_rows(result)) {
        if (result || my_error_is(cause, ER_NO_BINARY_LOGGING))
            fail_switched_off(error);
        else
            error_pass(error, &cause);
        return NULL;
    }
    g_autoptr(GArray) files = g_array_new(FALSE, FALSE, sizeof(BinlogFile));
    g_array_set_clear_func(files, binlog_file_clear);
    for (MYSQL_ROW row; (row = mysql_fetch_row(result));) {
        BinlogFile file = {.size = my_number(row[1])};
        if (!binlog_file_number(row[0], &file.number, error))
            return NULL;
        file.name = g_strdup(row[0]);
        g_array_append_val(files, file);
    }
    return g_steal_pointer(&files);
}

const char *source_variable(MyConnection *my, const char *name, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(MYSQL_RES) result = my_select(my, &cause, "SELECT @@global.%s", name);
    MYSQL_ROW row = result ? mysql_fetch_row(result) : NULL;
    if (result || my_error_is(cause, ER_UNKNOWN_SYSTEM_VARIABLE))
        return intern(row && row[0] ? row[0] : "");
    error_pass(error, &cause);
    return NULL;
}

bool source_describe(MyConnection *my, BinlogPlace *place, GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(
        my, error, "SELECT %s",
        my->mariadb ? "@@global.server_id, @@gtid_binlog_pos"
                    : "@@server_uuid, IF(@@gtid_mode = 'ON', @@global.gtid_executed, '')");
    if (!result)
        return false;
    MYSQL_ROW row = mysql_fetch_row(result);
    place->server = value_hash(value_of_text(row[0]), 0);
    place->gtids = gtids_new();
    return gtids_parse(place->gtids, row[1] ?: "", my->mariadb, error);
}

static bool barrier(Connection *connection, Csn *csn, GError **error)
{
    if (!my_binlog_end_csn(my_of(connection), csn, error))
        return false;
    *csn += connection->epoch;
    return true;
}

static bool log_status(Connection *connection, const char *pipeline, LogStatus *status,
                       GError **error)
{
    Csn read = source_stream_confirmed(pipeline);
    *status = (LogStatus){0};
    if (!barrier(connection, &status->end, error))
        return false;
    if (read <= connection->epoch || read >= status->end)
        return true;
    Csn last = status->end - connection->epoch;
    read -= connection->epoch;
    if (read >> BINLOG_OFFSET_BITS == last >> BINLOG_OFFSET_BITS) {
        status->retained = last - read;
        return true;
    }
    g_autoptr(GArray) files = source_list_files(my_of(connection), error);
    for (unsigned i = 0; files && i < files->len; i++) {
        const BinlogFile *file = &g_array_index(files, BinlogFile, i);
        Csn end = binlog_csn(file->number, file->size);
        status->retained += end > read ? MIN(end - read, file->size) : 0;
    }
    return files != NULL;
}

static bool teardown(G_GNUC_UNUSED Connection *connection, G_GNUC_UNUSED const char *pipeline,
                     G_GNUC_UNUSED bool dry_run, G_GNUC_UNUSED GPtrArray *actions,
                     G_GNUC_UNUSED GError **error)
{
    return true;
}

static bool list(G_GNUC_UNUSED Connection *connection, G_GNUC_UNUSED GPtrArray *pipelines,
                 G_GNUC_UNUSED GError **error)
{
    return true;
}

static bool protect(G_GNUC_UNUSED Connection *connection, G_GNUC_UNUSED const char *pipeline,
                    G_GNUC_UNUSED GError **error)
{
    return true;
}

const SourceOps my_source_ops = {
    .while_stopped =
        "The source is not holding its log for this pipeline: resume before the binlog expires.",
    .check = source_check,
    .prepare = source_prepare,
    .go_back = source_go_back,
    .teardown = teardown,
    .list = list,
    .open = source_stream_open,
    .look_back = source_look_back,
    .succeeds = source_succeeds,
    .find_fork = source_find_fork,
    .barrier = barrier,
    .status = log_status,
    .fingerprints = source_fingerprints,
    .compare = source_fingerprint_compare,
    .trace = source_trace,
    .protect = protect,
};
