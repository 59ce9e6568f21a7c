/* Where a new pipeline starts.
 *
 * An XA transaction's rows are logged when it is prepared. So the place to read from is fixed
 * first; then those that are prepared already are waited for; and only then is the CSN taken. One
 * whose commit comes after that CSN has its rows after the place. */
#include <mysqld_error.h>

#include "base/log.h"
#include "drivers/mysql/source/source.h"

enum {
    XA_SETTLE_MS = 200, /* a transaction is in the binlog a little before XA RECOVER shows it */
    XA_POLL_MS = 100,
    XA_PATIENCE_SECONDS = 10,
    NAMES_SHOWN = 5,
};

/* Their names, as XA COMMIT takes them. Without the right to see them there seem to be none, and
 * the reader stops if one commits. */
static GPtrArray *list_prepared(MyConnection *my, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(MYSQL_RES) result =
        my_select(my, &cause, "XA RECOVER %s", my->mariadb ? "FORMAT = 'SQL'" : "CONVERT XID");
    if (!result && !my_error_is(cause, ER_XAER_RMERR) &&
        !my_error_is(cause, ER_SPECIFIC_ACCESS_DENIED_ERROR)) {
        error_pass(error, &cause);
        return NULL;
    }
    GPtrArray *names = strings_new();
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));) {
        const char *hex = row[3] + MIN(strlen(row[3]), strlen("0x"));
        int split = (int)MIN(2 * my_number(row[1]), strlen(hex));
        if (my->mariadb)
            strings_add(names, "%s", row[3]);
        else
            strings_add(names, "X'%.*s',X'%s',%s", split, hex, hex + split, row[0]);
    }
    return names;
}

static bool let_preparations_show(MyConnection *my, GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(my, error, "SHOW GLOBAL STATUS LIKE 'Com_xa_prepare'");
    MYSQL_ROW row = result ? mysql_fetch_row(result) : NULL;
    return result && (!row || !my_number(row[1]) || stop_sleep(my->base.stop, XA_SETTLE_MS, error));
}

static bool await_prepared(MyConnection *my, GError **error)
{
    g_autoptr(GPtrArray) awaited =
        let_preparations_show(my, error) ? list_prepared(my, error) : NULL;
    gint64 deadline = g_get_monotonic_time() + XA_PATIENCE_SECONDS * G_TIME_SPAN_SECOND;
    for (unsigned round = 0; awaited && awaited->len; round++) {
        g_autofree char *names = strings_summary(awaited, NAMES_SHOWN);
        if (round == 1)
            log_info("waiting for prepared XA transactions on the source to end: %s", names);
        if (g_get_monotonic_time() > deadline) {
            error_set(error, ERROR_FAILED, "the source has XA transactions that stay prepared: %s",
                      names);
            return error_hint(error,
                              "end them with XA COMMIT or XA ROLLBACK, and run the command again");
        }
        g_autoptr(GPtrArray) current =
            stop_sleep(my->base.stop, XA_POLL_MS, error) ? list_prepared(my, error) : NULL;
        if (!current)
            return false;
        for (unsigned i = awaited->len; i-- > 0;)
            if (!strings_contain(current, awaited->pdata[i]))
                g_ptr_array_remove_index(awaited, i);
    }
    return awaited != NULL;
}

/* The GTIDs are read first, so they name nothing that lies after the offset. */
static bool find_end(MyConnection *my, BinlogPlace *place, GError **error)
{
    g_autofree char *file = NULL;
    if (!source_describe(my, place, error) || !my_binlog_end(my, &file, &place->offset, error))
        return false;
    g_autoptr(Dump) probe =
        dump_open(my, NULL, file, place->offset > UINT32_MAX ? BINLOG_FIRST_OFFSET : place->offset,
                  NULL, error);
    if (!probe)
        return false;
    place->file = dump_start(probe)->file;
    place->created = dump_start(probe)->created;
    return true;
}

bool source_prepare(Connection *connection, G_GNUC_UNUSED const char *pipeline,
                    const GPtrArray *routes, Arena *arena, LogPosition *start, GError **error)
{
    MyConnection *my = my_of(connection);
    g_autoptr(Catalog) catalog = my_catalog_read(connection, error);
    g_autoptr(BinlogSchema) schema = catalog ? source_schema_new(my, catalog, routes, error) : NULL;
    g_auto(BinlogPlace) place = {0};
    *start = (LogPosition){0};
    if (!schema || !find_end(my, &place, error) || !await_prepared(my, error) ||
        !my_source_ops.barrier(connection, &start->csn, error) ||
        !source_scan_spellings(my, schema, error))
        return false;
    g_autoptr(GString) saved = g_string_new(NULL);
    binlog_place_save(&place, saved);
    start->token = binlog_token(schema->spelt, saved, arena);
    return true;
}
