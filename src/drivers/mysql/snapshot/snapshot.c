/* Consistent reads. Sessions cannot share a snapshot, so all of them open theirs at the start, at a
 * moment when the tables do not change: one that the binlog proves quiet, or else one made quiet by
 * a brief lock. `join` later hands such a session over. */
#include "drivers/mysql/snapshot/snapshot.h"
#include "drivers/mysql/session/rights.h"

#define START_SNAPSHOT "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"

enum {
    TRIES_WITHOUT_LOCK = 40,
    PAUSE_MILLISECONDS = 2,
    SHORTEST_LOCK_MILLISECONDS = 100,
    LONGEST_LOCK_MILLISECONDS = 900,
};

struct MySnapshot {
    GPtrArray *sessions; /* MyConnection: those that wait for `join` */
};

void my_snapshot_free(struct MySnapshot *snapshot)
{
    g_ptr_array_unref(snapshot->sessions);
    g_free(snapshot);
}

static MyConnection *session_at(MyConnection *my, unsigned index)
{
    return index ? my->snapshot->sessions->pdata[index - 1] : my;
}

static unsigned session_count(const MyConnection *my)
{
    return my->snapshot->sessions->len + 1;
}

/* All are asked before any is waited for, which keeps the moment short. */
static bool start_snapshots(MyConnection *my, GError **error)
{
    static const char sql[] = START_SNAPSHOT "; SAVEPOINT " MY_SAVEPOINT;
    for (unsigned i = 0; i < session_count(my); i++)
        if (mysql_send_query(session_at(my, i)->handle, sql, strlen(sql)) != 0)
            return my_fail(session_at(my, i), error);
    for (unsigned i = 0; i < session_count(my); i++) {
        MyConnection *session = session_at(my, i);
        if (mysql_read_query_result(session->handle) != 0)
            return my_fail(session, error);
        if (!my_drain(session, error))
            return false;
    }
    return true;
}

/* MariaDB tells each session where in the binlog its snapshot lies. */
static bool snapshot_place(MyConnection *my, Csn *csn, GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(my, error, "SHOW STATUS LIKE 'binlog\\_snapshot\\_%%'");
    if (!result)
        return false;
    const char *file = "";
    uint64_t offset = 0;
    for (MYSQL_ROW row; (row = mysql_fetch_row(result));) {
        if (g_str_has_suffix(row[0], "file"))
            file = row[1];
        else if (g_str_has_suffix(row[0], "position"))
            offset = my_number(row[1]);
    }
    return my_binlog_csn(file, offset, csn, error);
}

static bool read_counter(MyConnection *my, const char *name, uint64_t *count, GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(my, error, "SHOW GLOBAL STATUS LIKE '%s'", name);
    MYSQL_ROW row = result ? mysql_fetch_row(result) : NULL;
    *count = row ? my_number(row[1]) : 0;
    return result != NULL;
}

/* An XA COMMIT reaches MariaDB's binlog before it is visible, so the snapshot's place is exact only
 * if none was under way. One that is stays in XA RECOVER until it is done. */
static bool try_mariadb(MyConnection *my, Csn *cut, bool *agreed, GError **error)
{
    uint64_t commits_before, commits_after;
    if (!read_counter(my, "Com_xa_commit", &commits_before, error))
        return false;
    g_autoptr(MYSQL_RES) prepared = my_select(my, error, "XA RECOVER");
    if (!prepared || !start_snapshots(my, error) || !snapshot_place(my, cut, error) ||
        !read_counter(my, "Com_xa_commit", &commits_after, error))
        return false;
    *agreed = commits_before == commits_after && !(commits_before && mysql_num_rows(prepared));
    for (unsigned i = 1; *agreed && i < session_count(my); i++) {
        Csn other;
        if (!snapshot_place(session_at(my, i), &other, error))
            return false;
        *agreed = other == *cut;
    }
    return true;
}

/* MySQL logs a transaction before it is visible, and the transaction owns its GTID, real or
 * anonymous, from before the one until after the other. So with no owner all that is logged is
 * visible, and if the binlog then stays as it is, nothing else is. */
static bool try_mysql(MyConnection *my, Csn *cut, bool *agreed, GError **error)
{
    if (!my_binlog_end_csn(my, cut, error))
        return false;
    g_autoptr(MYSQL_RES) owned = my_select(my, error, "SELECT @@global.gtid_owned, @@gtid_mode");
    if (!owned)
        return false;
    MYSQL_ROW row = mysql_fetch_row(owned);
    uint64_t anonymous = 0;
    if (strcmp(row[1], "ON") != 0 &&
        !read_counter(my, "Ongoing_anonymous_transaction_count", &anonymous, error))
        return false;
    if (*row[0] || anonymous)
        return true;
    Csn after;
    if (!start_snapshots(my, error) || !my_binlog_end_csn(my, &after, error))
        return false;
    *agreed = after == *cut;
    return true;
}

static bool try_without_lock(MyConnection *my, Csn *cut, bool *agreed, GError **error)
{
    for (int i = 0; !*agreed && i < TRIES_WITHOUT_LOCK; i++)
        if (!stop_sleep(my->base.stop, i ? PAUSE_MILLISECONDS : 0, error) ||
            !(my->mariadb ? try_mariadb : try_mysql)(my, cut, agreed, error))
            return false;
    return true;
}

/* Whether the binlog shows every change, and this account may look at it. */
static bool log_shows_all(MyConnection *my)
{
    g_autoptr(MYSQL_RES) result =
        my_select(my, NULL, "SELECT @@log_bin AND (@@%s /*M! OR @@gtid_slave_pos = '' */)",
                  my_replica_updates(my));
    if (!result || !my_number(mysql_fetch_row(result)[0]))
        return false;
    g_autoptr(MYSQL_RES) status = my_binlog_status(my, NULL);
    MYSQL_ROW row = status ? mysql_fetch_row(status) : NULL;
    return row && !*row[2] && !*row[3];
}

/* The locks that have been granted may hold up enough writers for the binlog to prove the rest. */
static bool try_partly_locked(MyConnection *my, MyLocks *locks, Csn *cut, bool *agreed,
                              GError **error)
{
    if (my->mariadb)
        return try_mariadb(my, cut, agreed, error);
    return try_mysql(my, cut, agreed, error) &&
           (*agreed || (start_snapshots(my, error) && my_binlog_end_csn(my, cut, error) &&
                        my_locks_cover(locks, *cut, agreed, error)));
}

/* Unlike FLUSH TABLES, this waits for no slow query, and holds up only these tables' writers.
 * `cut` is NULL if the binlog is of no use. */
static bool try_under_lock(MyConnection *my, const GPtrArray *tables, int milliseconds, Csn *cut,
                           GError **error)
{
    g_autoptr(MyLocks) locks = my_locks_request(my, tables, cut != NULL, error);
    gint64 deadline = g_get_monotonic_time() + milliseconds * G_TIME_SPAN_MILLISECOND;
    bool ok = locks != NULL, agreed = false;
    while (ok && !agreed) {
        if (g_get_monotonic_time() > deadline)
            return error_set(error, ERROR_RETRY,
                             "their writers did not pause (on MySQL, an account with RELOAD and "
                             "PROCESS needs no pause)");
        ok = stop_sleep(my->base.stop, PAUSE_MILLISECONDS, error) &&
             my_locks_poll(locks, &agreed, error);
        if (ok && agreed)
            ok = start_snapshots(my, error) &&
                 (!cut || (my->mariadb ? snapshot_place : my_binlog_end_csn)(my, cut, error));
        else if (ok && cut)
            ok = try_partly_locked(my, locks, cut, &agreed, error);
    }
    return ok && my_locks_release(locks, error);
}

/* A writer may wait for one of our locks while we wait for its, until we let go. */
static bool start_under_lock(MyConnection *my, const GPtrArray *tables, Csn *cut, GError **error)
{
    for (int milliseconds = SHORTEST_LOCK_MILLISECONDS;; milliseconds *= 3) {
        g_autoptr(GError) cause = NULL;
        if (try_under_lock(my, tables, milliseconds, cut, &cause))
            return true;
        if (!error_is(cause, ERROR_RETRY) || milliseconds >= LONGEST_LOCK_MILLISECONDS)
            return error_pass(error, &cause);
    }
}

/* MySQL lets new writers pass a table lock that waits, so writers that always overlap starve it.
 * They do not pass this one. But it would leave them all waiting for a slow query, even after it
 * has given up, so it is taken only if none can be seen. Our own abandoned requests linger, and do
 * no harm. */
static bool start_with_commits_held(MyConnection *my, Csn *cut)
{
    g_autoptr(GHashTable) rights = my_rights_read(my, NULL);
    g_autoptr(MyConnection) locker =
        rights && my_rights_have(rights, "PROCESS") ? my_connect_beside(my, NULL) : NULL;
    g_autoptr(MYSQL_RES) slow =
        locker ? my_select(locker, NULL,
                           "SELECT 1 FROM information_schema.processlist"
                           " WHERE info IS NOT NULL AND time >= 1 AND id <> CONNECTION_ID()"
                           " AND info NOT LIKE 'LOCK TABLES `%%` READ%%'")
               : NULL;
    /* UNLOCK TABLES proves that the lock's session has lasted. */
    return slow && !mysql_num_rows(slow) &&
           my_run(locker, NULL,
                  "SET lock_wait_timeout = 1; FLUSH TABLES WITH READ LOCK" MY_LOCK_LEASE) &&
           start_snapshots(my, NULL) && my_binlog_end_csn(my, cut, NULL) &&
           my_run(locker, NULL, "UNLOCK TABLES");
}

static bool start_together(MyConnection *my, const GPtrArray *tables, Csn *cut, GError **error)
{
    Csn unwanted, *place = cut ?: log_shows_all(my) ? &unwanted : NULL;
    bool agreed = false;
    if (place && !try_without_lock(my, place, &agreed, error))
        return false;
    g_autoptr(GError) cause = NULL;
    if (agreed || start_under_lock(my, tables, place, &cause) ||
        (cut && !my->mariadb && start_with_commits_held(my, cut)))
        return true;
    error_context(&cause, "cannot lock the tables for the moment of the snapshot");

    /* One session agrees with itself, but only MariaDB can then say where it is. */
    g_ptr_array_set_size(my->snapshot->sessions, 0);
    if (!cut)
        return start_snapshots(my, error);
    if (my->mariadb && !try_without_lock(my, cut, &agreed, error))
        return false;
    return agreed || error_pass(error, &cause);
}

static bool snapshot_begin(Connection *connection, const GPtrArray *tables, Csn *cut,
                           GError **error)
{
    MyConnection *my = my_of(connection);
    my->snapshot = g_new(struct MySnapshot, 1);
    my->snapshot->sessions = g_ptr_array_new_with_free_func((GDestroyNotify)my_free);
    while (tables->len && session_count(my) < connection->readers) {
        MyConnection *session = my_connect_beside(my, error);
        if (!session)
            return false;
        g_ptr_array_add(my->snapshot->sessions, session);
    }
    if (!(cut || session_count(my) > 1 ? start_together(my, tables, cut, error)
                                       : start_snapshots(my, error)))
        return false;
    if (cut)
        *cut += connection->epoch;
    connection->readers = session_count(my);
    return true;
}

static bool snapshot_join(Connection *connection, const Connection *leader, GError **error)
{
    MyConnection *my = my_of(connection);
    GPtrArray *sessions = ((const MyConnection *)leader)->snapshot->sessions;
    if (!sessions->len)
        return error_set(error, ERROR_FAILED, "the snapshot has no session left to share");
    g_autoptr(MyConnection) session = g_ptr_array_steal_index(sessions, sessions->len - 1);
    MYSQL *unused = my->handle;
    my->handle = session->handle;
    session->handle = unused;
    connection->session = session->base.session;
    my_watch(my);
    return true;
}

static bool gives_cuts(Connection *connection)
{
    return log_shows_all(my_of(connection));
}

const SnapshotOps my_snapshot_ops = {
    .begin = snapshot_begin,
    .gives_cuts = gives_cuts,
    .join = snapshot_join,
    .split = my_snapshot_split,
    .read = my_snapshot_read,
    .sum = my_snapshot_sum,
    .select = my_snapshot_select,
    .hold = my_snapshot_hold,
    .release = my_snapshot_release,
    .blockers = my_snapshot_blockers,
};
