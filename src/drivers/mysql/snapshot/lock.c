/* Holds up the writers of a snapshot's tables.
 *
 * A session that waits for one table while it holds another may close a cycle, and the server then
 * rolls back the application's transaction, never ours. So each of the tables that were written
 * last gets a session of its own. MariaDB can lock the rest without waiting; on MySQL they stay
 * unlocked, and the binlog must show that this did not matter. */
#include <mysqld_error.h>
#include <poll.h>

#include "drivers/mysql/snapshot/snapshot.h"

/* Without autocommit, MariaDB waits for prepared XA transactions too. */
#define LOCK_SETTINGS                                                                              \
    "SET autocommit = 0, innodb_lock_wait_timeout = " MY_LOCK_SECONDS                              \
    " /*M!100600 , max_statement_time = " MY_LOCK_SECONDS " */"

enum {
    LOCKER_LIMIT = 16
};

/* The columns of SHOW BINLOG EVENTS. */
enum {
    EVENT_OFFSET = 1,
    EVENT_TYPE = 2,
    EVENT_INFO = 5,
};

typedef struct {
    MyConnection *session;
    const char *table;
    bool granted;
} Locker;

struct MyLocks {
    MyConnection *my;
    Locker lockers[LOCKER_LIMIT];
    unsigned count, granted;
    GPtrArray *rest; /* Table: those without a locker */
    MyConnection *rest_session;
    bool rest_granted;

    /* MySQL */
    char *file; /* where the binlog ended before any lock was asked for */
    uint64_t offset;
    bool swept;          /* what the rest had in the binlog by then is visible */
    bool ordered;        /* transactions become visible in the binlog's order */
    GHashTable *watched; /* the tables and their parents, as in a table map, in lower case */
};

void my_locks_free(MyLocks *locks)
{
    for (unsigned i = 0; i < locks->count; i++)
        my_free(locks->lockers[i].session);
    g_clear_pointer(&locks->rest_session, my_free);
    g_ptr_array_unref(locks->rest);
    g_hash_table_unref(locks->watched);
    g_free(locks->file);
    g_free(locks);
}

static MyConnection *open_session(const MyConnection *my, GError **error)
{
    g_autoptr(MyConnection) session = my_connect_beside(my, error);
    return session && my_run(session, error, LOCK_SETTINGS) ? g_steal_pointer(&session) : NULL;
}

static gboolean is_named(gconstpointer table, gconstpointer name)
{
    return strcmp(((const Table *)table)->name, name) == 0;
}

/* A table for which the server has no connection to spare stays among the rest. */
static bool choose_lockers(MyLocks *locks, GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(
        locks->my, error,
        "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()%s"
        " ORDER BY update_time DESC",
        locks->rest->len > LOCKER_LIMIT ? " AND update_time IS NOT NULL" : "");
    for (MYSQL_ROW row; result && locks->count < LOCKER_LIMIT && (row = mysql_fetch_row(result));) {
        unsigned index;
        if (!g_ptr_array_find_with_equal_func(locks->rest, row[0], is_named, &index))
            continue;
        MyConnection *session = open_session(locks->my, NULL);
        if (!session)
            break;
        const Table *table = g_ptr_array_remove_index(locks->rest, index);
        locks->lockers[locks->count++] = (Locker){session, table->name, false};
    }
    return result != NULL;
}

static char *as_mapped(const MyLocks *locks, const char *table)
{
    return g_strdup_printf("(%s.%s)", locks->my->database, table);
}

static void watch(MyLocks *locks, const char *table)
{
    g_autofree char *mapped = as_mapped(locks, table);
    g_hash_table_add(locks->watched, g_utf8_strdown(mapped, -1));
}

/* Each LOCK TABLES lets go of the table before, having waited for its writers. */
static bool start_watching(MyLocks *locks, const GPtrArray *tables, GError **error)
{
    MyConnection *my = locks->my;
    g_autoptr(MYSQL_RES) ordered = my_select(my, error, "SELECT @@binlog_order_commits");
    g_autoptr(MYSQL_RES) parents = ordered
                                       ? my_select(my, error,
                                                   "SELECT DISTINCT referenced_table_name"
                                                   " FROM information_schema.key_column_usage"
                                                   " WHERE referenced_table_schema = DATABASE()")
                                       : NULL;
    if (!parents)
        return false;
    locks->ordered = my_number(mysql_fetch_row(ordered)[0]);
    for (MYSQL_ROW row; (row = mysql_fetch_row(parents));)
        watch(locks, row[0]);
    for (unsigned i = 0; i < tables->len; i++)
        watch(locks, ((const Table *)tables->pdata[i])->name);
    g_autoptr(GString) sql = g_string_new(NULL);
    for (unsigned i = 0; i < locks->rest->len; i++)
        g_string_append_printf(sql, "LOCK TABLES %s READ; ",
                               my_quote_name(((const Table *)locks->rest->pdata[i])->name));
    g_autoptr(GError) cause = NULL;
    locks->swept = my_run(locks->rest_session, &cause, "%sUNLOCK TABLES", sql->str);
    return locks->swept || my_error_is(cause, ER_LOCK_WAIT_TIMEOUT) || error_pass(error, &cause);
}

MyLocks *my_locks_request(MyConnection *my, const GPtrArray *tables, bool logged, GError **error)
{
    if (!my->mariadb && !logged && tables->len > LOCKER_LIMIT) {
        error_set(error, ERROR_FAILED, "there are too many");
        return NULL;
    }
    g_autoptr(MyLocks) locks = g_new0(MyLocks, 1);
    locks->my = my;
    locks->watched = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    locks->rest = g_ptr_array_new();
    g_ptr_array_extend(locks->rest, (GPtrArray *)tables, NULL, NULL);
    bool watches = !my->mariadb && logged;
    if ((watches && !my_binlog_end(my, &locks->file, &locks->offset, error)) ||
        !(locks->rest_session = open_session(my, error)) || !choose_lockers(locks, error) ||
        (watches && !start_watching(locks, tables, error)))
        return NULL;
    for (Locker *locker = locks->lockers; locker < locks->lockers + locks->count; locker++) {
        g_autofree char *sql =
            g_strdup_printf("LOCK TABLES %s READ" MY_LOCK_LEASE, my_quote_name(locker->table));
        if (mysql_send_query(locker->session->handle, sql, strlen(sql)) != 0) {
            my_fail(locker->session, error);
            return NULL;
        }
    }
    return g_steal_pointer(&locks);
}

static bool try_rest(MyLocks *locks, GError **error)
{
    g_autoptr(GString) list = g_string_new(NULL);
    my_append_tables(list, locks->rest, " READ");
    g_autoptr(GError) cause = NULL;
    locks->rest_granted =
        my_run(locks->rest_session, &cause, "LOCK TABLES %s NOWAIT" MY_LOCK_LEASE, list->str);
    return locks->rest_granted || my_error_is(cause, ER_LOCK_WAIT_TIMEOUT) ||
           error_pass(error, &cause);
}

bool my_locks_poll(MyLocks *locks, bool *all, GError **error)
{
    for (Locker *locker = locks->lockers; locker < locks->lockers + locks->count; locker++) {
        MYSQL *handle = locker->session->handle;
        bool answered = false;
        if (!locker->granted &&
            !stop_poll(locks->my->base.stop, mysql_get_socket(handle), POLLIN, 0, &answered, error))
            return false;
        if (answered && mysql_read_query_result(handle) != 0)
            return my_fail(locker->session, error);
        if (answered && !my_drain(locker->session, error))
            return false;
        locker->granted |= answered;
        locks->granted += answered;
    }
    *all = locks->granted == locks->count;
    if (*all && locks->rest->len && locks->my->mariadb && !try_rest(locks, error))
        return false;
    *all &= !locks->rest->len || locks->rest_granted;
    return true;
}

static bool is_granted(const MyLocks *locks, const char *mapped)
{
    for (unsigned i = 0; i < locks->count; i++) {
        g_autofree char *name = as_mapped(locks, locks->lockers[i].table);
        if (locks->lockers[i].granted && strcmp(name, mapped) == 0)
            return true;
    }
    return false;
}

static bool may_matter(const MyLocks *locks, const char *type, const char *info)
{
    g_autofree char *valid = g_utf8_make_valid(info, -1), *lower = g_utf8_strdown(valid, -1);
    g_autofree char *database = g_utf8_strdown(locks->my->database, -1);
    if (strcmp(type, "Table_map") == 0)
        return !g_str_has_suffix(lower, ")") || /* it was cut short */
               g_hash_table_contains(locks->watched, strchr(lower, '(') ?: "");
    return strcmp(type, "Query") == 0 && strcmp(info, "BEGIN") != 0 &&
           (g_str_has_prefix(info, "XA COMMIT") || strstr(lower, database));
}

/* A transaction that wrote a locked table had ended when the lock was granted, and with ordered
 * commits so had all before it. */
bool my_locks_cover(MyLocks *locks, Csn end, bool *covered, GError **error)
{
    g_autofree char *file = my_quote_literal(locks->file);
    g_autoptr(MYSQL_RES) events = my_select(
        locks->my, error, "SHOW BINLOG EVENTS IN %s FROM %" G_GUINT64_FORMAT, file, locks->offset);
    *covered = locks->swept && locks->granted == locks->count;
    bool ended = false;
    for (MYSQL_ROW row; events && (row = mysql_fetch_row(events));) {
        const char *type = row[EVENT_TYPE], *info = row[EVENT_INFO] ?: "";
        Csn csn;
        if (!my_binlog_csn(locks->file, my_number(row[EVENT_OFFSET]), &csn, error))
            return false;
        if (csn >= end)
            break;
        if (strcmp(type, "Rotate") == 0)
            return error_set(error, ERROR_RETRY, "the binlog moved on to another file");
        if (strstr(type, "Gtid")) {
            ended = false;
        } else if (strcmp(type, "Table_map") == 0 && is_granted(locks, strchr(info, '(') ?: "")) {
            ended = true;
            *covered |= locks->ordered;
        } else if (!ended && may_matter(locks, type, info)) {
            *covered = false;
        }
    }
    return events != NULL;
}

bool my_locks_release(MyLocks *locks, GError **error)
{
    for (unsigned i = 0; i < locks->count; i++)
        if (locks->lockers[i].granted && !my_run(locks->lockers[i].session, error, "UNLOCK TABLES"))
            return false;
    return !locks->rest_granted || my_run(locks->rest_session, error, "UNLOCK TABLES");
}
