/* Finds where to go on in the binlog: on the server that was being read, or by GTID on one that has
 * taken its place. */
#include "drivers/mysql/source/source.h"

/* Finds the place's file; `name` stays NULL if it was purged. */
static bool find_file(const GArray *files, const BinlogPlace *place, const char **name,
                      GError **error)
{
    const BinlogFile *file = NULL;
    for (unsigned i = 0; i < files->len && (!file || file->number < place->file); i++)
        file = &g_array_index(files, BinlogFile, i);
    *name = file && file->number == place->file ? file->name : NULL;
    if (file && binlog_csn(file->number, file->size) >= binlog_csn(place->file, place->offset))
        return true;
    return error_set(error, ERROR_GAP,
                     "the source lacks changes that were already captured: its binlog was reset, "
                     "or lost its end in a crash or a restore");
}

/* With the place's file gone, the oldest one must begin just where the pipeline stands. The server
 * would also take GTIDs that a reset binlog, or another server's, has given out again. */
static bool check_purged(MyConnection *my, const GArray *files, const BinlogPlace *place,
                         GError **error)
{
    g_autofree char *oldest = my_quote_literal(g_array_index(files, BinlogFile, 0).name);
    g_autoptr(MYSQL_RES) result =
        my->mariadb
            ? my_select(my, error, "SELECT BINLOG_GTID_POS(%s, %d)", oldest, BINLOG_FIRST_OFFSET)
            : my_select(my, error, "SELECT @@global.gtid_purged");
    g_autoptr(GArray) purged = gtids_new();
    if (!result || !gtids_parse(purged, mysql_fetch_row(result)[0] ?: "", my->mariadb, error))
        return false;
    g_autoptr(GString) theirs = g_string_new(NULL), ours = g_string_new(NULL);
    gtids_save(purged, theirs);
    gtids_save(place->gtids, ours);
    return g_string_equal(theirs, ours) ||
           error_set(error, ERROR_GAP,
                     "the source's binlog no longer goes back to the pipeline's position in file "
                     "number %u: it was purged or reset, or this is another server",
                     place->file);
}

static bool check_server(const BinlogPlace *now, const BinlogPlace *place, GError **error)
{
    return now->server == place->server ||
           error_set(error, ERROR_GAP,
                     "the source is not the server whose binlog the pipeline was reading");
}

static bool check_created(MyConnection *my, const char *file, const BinlogPlace *place,
                          GError **error)
{
    g_autoptr(Dump) probe = dump_open(my, NULL, file, BINLOG_FIRST_OFFSET, NULL, error);
    return probe && (dump_start(probe)->created == place->created ||
                     error_set(error, ERROR_GAP, "the source's binlog was reset"));
}

/* Only the place's GTIDs mean anything here. */
static Dump *open_on_successor(MyConnection *my, const char *pipeline, const BinlogPlace *now,
                               BinlogPlace *place, GError **error)
{
    Dump *dump = dump_open(my, pipeline, NULL, 0, place->gtids, error);
    if (dump)
        *place = (BinlogPlace){
            dump_start(dump)->file, BINLOG_FIRST_OFFSET, dump_start(dump)->created, now->server,
            place->gtids,           place->epoch};
    return dump;
}

/* GTIDs outlive a purged file and reach past 4 GiB. But MySQL would pass over later files that have
 * none, so while the place's own file is there, reading starts no later than that. */
Dump *source_open_dump(MyConnection *my, const char *pipeline, Csn after, BinlogPlace *place,
                       bool *by_gtid, GError **error)
{
    g_auto(BinlogPlace) now = {0};
    g_autoptr(GArray) files = source_list_files(my, error);
    if (!files || !source_describe(my, &now, error))
        return NULL;
    place->epoch = my->base.epoch;
    *by_gtid = place->gtids->len && now.gtids->len;
    if (after <= place->epoch)
        return open_on_successor(my, pipeline, &now, place, error);
    const char *file;
    if (!check_server(&now, place, error) || !find_file(files, place, &file, error))
        return NULL;
    if (*by_gtid) {
        if (!file && !check_purged(my, files, place, error))
            return NULL;
        g_autoptr(Dump) dump = dump_open(my, pipeline, NULL, 0, place->gtids, error);
        if (!dump || !file || dump_start(dump)->file <= place->file)
            return g_steal_pointer(&dump);
        if (my->mariadb)
            return check_created(my, file, place, error) ? g_steal_pointer(&dump) : NULL;
        *by_gtid = false;
    }
    if (file)
        return dump_open(my, pipeline, file,
                         place->offset > UINT32_MAX ? BINLOG_FIRST_OFFSET : place->offset, NULL,
                         error);
    error_set(error, ERROR_GAP,
              "the source has purged binlog file number %u, which the pipeline still needed",
              place->file);
    return NULL;
}

/* MariaDB keeps the last transaction of each server in each domain. */
bool source_has_transactions(MyConnection *my, const BinlogPlace *now, const BinlogPlace *place,
                             GError **error)
{
    const char *state = my->mariadb ? source_variable(my, "gtid_binlog_state", error) : "";
    if (!state)
        return false;
    g_auto(GStrv) items = g_strsplit(state, ",", -1);
    for (unsigned i = 0; i < place->gtids->len; i++) {
        const GtidRange *ours = &g_array_index(place->gtids, GtidRange, i);
        bool found = !my->mariadb && gtids_contain(now->gtids, ours, false);
        for (char **item = items; *item && !found; item++) {
            g_autoptr(GArray) last = gtids_new();
            found = gtids_parse(last, *item, true, NULL) && gtids_contain(last, ours, true);
        }
        if (!found) {
            error_set(error, ERROR_GAP, "its binlog lacks transactions that were already captured");
            return error_hint(error, "if it is a replica that is still catching up, let it, and "
                                     "run `lockstep sync` again");
        }
    }
    return true;
}

bool source_succeeds(Connection *connection, const char *predecessor, const LogPosition *from,
                     GError **error)
{
    MyConnection *my = my_of(connection);
    g_auto(BinlogPlace) place = {0}, now = {0};
    Value spelt;
    if (!binlog_token_read(from->token, &spelt, &place, error) || !source_describe(my, &now, error))
        return false;
    place.epoch = connection->epoch;
    bool checked = from->csn <= place.epoch; /* nothing has been captured since the last failover */
    const char *obstacle =
        g_strcmp0(strchr(predecessor, '/'), strchr(connection->identity, '/')) != 0
            ? "it has another name"
        : !place.gtids->len || !now.gtids->len   ? "the two servers do not both have GTIDs"
        : !checked && now.server == place.server ? "it has the same server_id, so it was no replica"
        : !checked && binlog_place_csn(&place) < from->csn
            ? "an XA transaction was prepared and undecided"
            : NULL;
    if (obstacle)
        return error_set(error, ERROR_GAP, "%s", obstacle);
    if (!source_has_transactions(my, &now, &place, error))
        return false;
    g_autoptr(Dump) probe = dump_open(my, NULL, NULL, 0, place.gtids, error);
    return probe != NULL;
}
