/* Where a promoted replica or a restored backup left its source's binlog: just before the first
 * transaction that its GTIDs lack. Reading goes on by those GTIDs, so it passes over any later one
 * that the copy has. */
#include "drivers/mysql/source/source.h"

enum {
    WAIT_MS = 200,
    END_OFFSET_AT = 13,
    ROTATE_NAME_AT = BINLOG_HEADER_SIZE + 8,
};

static bool check_stopped(MyConnection *copy, GError **error)
{
    g_autoptr(MYSQL_RES) result =
        copy->mariadb ? my_select(copy, error, "SHOW GLOBAL STATUS LIKE 'Slaves_running'")
                      : source_replica_status(copy, error);
    if (!result)
        return error_context(error, "asking whether the target still replicates");
    bool running = false;
    for (MYSQL_ROW row; (row = mysql_fetch_row(result));)
        for (unsigned i = 0; i < mysql_num_fields(result); i++)
            running |= copy->mariadb ? i == 1 && my_number(row[i])
                                     : g_str_has_suffix(mysql_fetch_field_direct(result, i)->name,
                                                        "_SQL_Running") &&
                                           g_strcmp0(row[i], "No") != 0;
    if (!running)
        return true;
    error_set(error, ERROR_FAILED, "the target is still a running replica");
    return error_hint(error, "run STOP REPLICA and RESET REPLICA ALL there, and run this again");
}

/* Without those of the copy's own making. */
static bool read_gtids(MyConnection *copy, const GArray *sources, GArray *gtids, GError **error)
{
    const char *text =
        source_variable(copy, copy->mariadb ? "gtid_slave_pos" : "gtid_executed", error);
    if (!text || !gtids_parse(gtids, text, copy->mariadb, error))
        return false;
    for (unsigned i = gtids->len; i-- > 0;) {
        const GtidRange *range = &g_array_index(gtids, GtidRange, i);
        bool known = false;
        for (unsigned j = 0; j < sources->len; j++)
            known |= !memcmp(&range->origin, &g_array_index(sources, GtidRange, j).origin,
                             sizeof range->origin);
        if (!known)
            g_array_remove_index(gtids, i);
    }
    if (gtids->len)
        return true;
    error_set(error, ERROR_FAILED,
              "the target has none of the source's GTIDs, so nothing shows "
              "where it left the source");
    return error_hint(error, copy->mariadb
                                 ? "after a restore, SET GLOBAL gtid_slave_pos to the backup's GTID"
                                 : "the source needs gtid_mode = ON before the copy is made, and "
                                   "a restore must set gtid_purged");
}

static const BinlogFile *find_named(const GArray *files, const char *text, size_t size)
{
    for (unsigned i = files->len; i-- > 0;) {
        const BinlogFile *file = &g_array_index(files, BinlogFile, i);
        if (strlen(file->name) <= size && !memcmp(text, file->name, strlen(file->name)))
            return file;
    }
    return NULL;
}

/* Fills in the place's file and offset. The source has a transaction that its GTIDs lack. */
static bool find_first_lacking(MyConnection *my, BinlogPlace *place, GError **error)
{
    g_autoptr(GArray) files = source_list_files(my, error);
    g_autoptr(Dump) dump =
        files ? dump_open(my, my->base.pipeline, NULL, 0, place->gtids, error) : NULL;
    for (bool arrived; dump;) {
        Cursor event;
        if (!dump_next(dump, &event, error) ||
            (!cursor_left(&event) && !dump_wait(dump, 1, WAIT_MS, &arrived, error)))
            return false;
        size_t size = cursor_left(&event);
        uint8_t type = size ? event.next[BINLOG_TYPE_AT] : 0;
        if (type == BINLOG_ROTATE && size > ROTATE_NAME_AT) {
            const BinlogFile *file =
                find_named(files, event.next + ROTATE_NAME_AT, size - ROTATE_NAME_AT);
            if (!file)
                return error_set(error, ERROR_RETRY, "the binlog moved on to another file");
            place->file = file->number;
        } else if (type == BINLOG_GTID || type == BINLOG_TAGGED_GTID ||
                   type == BINLOG_MARIADB_GTID) {
            place->offset = (uint32_t)(load_le(event.next + END_OFFSET_AT, 4) - size);
            return true;
        }
    }
    return false;
}

static bool find_place(MyConnection *my, MyConnection *copy, BinlogPlace *place, GError **error)
{
    g_autofree char *end = NULL;
    g_auto(BinlogPlace) now = {0};
    if (!my_binlog_end(my, &end, &place->offset, error) ||
        !binlog_file_number(end, &place->file, error) || !source_describe(my, &now, error) ||
        !read_gtids(copy, now.gtids, place->gtids, error))
        return false;
    place->server = now.server;
    bool behind = false;
    for (unsigned i = 0; i < now.gtids->len; i++)
        behind |=
            !gtids_contain(place->gtids, &g_array_index(now.gtids, GtidRange, i), my->mariadb);
    g_autoptr(GError) cause = NULL;
    if (source_has_transactions(my, &now, place, &cause) &&
        (!behind || find_first_lacking(my, place, &cause)))
        return true;
    if (!error_is(cause, ERROR_GAP))
        return error_pass(error, &cause);
    error_set(error, ERROR_FAILED,
              "the source's binlog does not reach back to where the target left it (%.*s)",
              (int)strcspn(cause->message, "\n"), cause->message);
    return error_hint(error, "make the target again from this source, or let it replicate further");
}

static bool read_created(MyConnection *my, BinlogPlace *place, GError **error)
{
    g_autoptr(GArray) files = source_list_files(my, error);
    for (unsigned i = 0; files && i < files->len; i++) {
        const BinlogFile *file = &g_array_index(files, BinlogFile, i);
        if (file->number != place->file)
            continue;
        g_autoptr(Dump) probe = dump_open(my, NULL, file->name, BINLOG_FIRST_OFFSET, NULL, error);
        place->created = probe ? dump_start(probe)->created : 0;
        return probe != NULL;
    }
    return files && error_set(error, ERROR_RETRY, "the source is purging its binlog");
}

bool source_find_fork(Connection *source, Connection *copy, Arena *arena, LogPosition *position,
                      GError **error)
{
    MyConnection *my = my_of(source), *other = my_of(copy);
    if (my->mariadb != other->mariadb || my->database != other->database) {
        error_set(error, ERROR_FAILED,
                  "the target is no copy of the source's database: it has another name, or one is "
                  "on MySQL and the other on MariaDB");
        return error_hint(error, "correct the URL, or choose another start point");
    }
    g_auto(BinlogPlace) start = {0}, place = {.gtids = gtids_new(), .epoch = source->epoch};
    Value spelt;
    if (!binlog_token_read(position->token, &spelt, &start, error) ||
        !check_stopped(other, error) || !find_place(my, other, &place, error) ||
        !read_created(my, &place, error))
        return false;
    g_autoptr(GString) saved = g_string_new(NULL),
                       spellings = g_string_new_len(spelt.data, (gssize)spelt.size);
    binlog_place_save(&place, saved);
    *position =
        (LogPosition){binlog_place_csn(&place), .token = binlog_token(spellings, saved, arena)};
    return true;
}
