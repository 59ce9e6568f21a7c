#include "drivers/mysql/session/connection.h"

#include <mysqld_error.h>

#include "drivers/mysql/parts.h"
#include "drivers/mysql/session/login.h"
#include "drivers/mysql/session/rights.h"

#define OWN_OPTIONS "ENGINE = InnoDB ROW_FORMAT = DYNAMIC COLLATE = "

#define FLUSH_TABLE MY_OWN_PREFIX "flush"
#define LONGEST_TIMEOUT "2147483"

enum {
    OLDEST_MYSQL = 80000,
    OLDEST_MARIADB = 100600,
};

/* Comments that begin with "!" and a version of 8 run on MySQL alone, those with "M!" on MariaDB.
 */
static const char SETTINGS[] =
    "SET NAMES utf8mb4 COLLATE utf8mb4_bin, SESSION sql_mode = '" MY_SQL_MODE "',"
    " time_zone = '+00:00', lc_messages = 'en_US',"
    " autocommit = 1, completion_type = 0, sql_auto_is_null = 0,"
    " sql_safe_updates = 0, sql_big_selects = 1, sql_select_limit = 18446744073709551615,"
    " sql_quote_show_create = 1, sql_buffer_result = 0, wait_timeout = " LONGEST_TIMEOUT ","
    " net_read_timeout = " LONGEST_TIMEOUT ", net_write_timeout = " LONGEST_TIMEOUT
    " /*!80000 , max_execution_time = 0, information_schema_stats_expiry = 0,"
    "  explicit_defaults_for_timestamp = 1 */"
    " /*!80030 , show_gipk_in_create_table_and_information_schema = 1 */"
    " /*M!100600 , max_statement_time = 0, idle_transaction_timeout = 0,"
    "  idle_readonly_transaction_timeout = 0, idle_write_transaction_timeout = 0 */"
    " /*M!100609 , explicit_defaults_for_timestamp = 1 */";

/* MariaDB has no identifier that stays with its data. The time of its start tells apart two servers
 * that are set up alike. */
static const char FACTS[] =
    "SELECT @@version, @@max_allowed_packet, DATABASE(),"
    " @@innodb_flush_log_at_trx_commit IN (1, 3) AND (NOT @@log_bin OR @@sync_binlog = 1),"
    " @@log_bin AND @@binlog_format = 'STATEMENT', CONCAT_WS(':', @@hostname, @@port, @@datadir),"
    " @@max_prepared_stmt_count, CURRENT_USER(), /*!80000 @@server_uuid, '' */"
    " /*M! CONCAT(@@server_id, '-', CRC32(@@datadir)), (SELECT UNIX_TIMESTAMP() - variable_value"
    "  FROM information_schema.global_status WHERE variable_name = 'UPTIME') */";

static bool check_version(MyConnection *my, GError **error)
{
    my->mariadb = mariadb_connection(my->handle);
    my->base.own_syntax = (OwnSyntax){.text = "longtext",
                                      .options = my->mariadb ? OWN_OPTIONS "utf8mb4_nopad_bin"
                                                             : OWN_OPTIONS "utf8mb4_bin"};
    my->version = mysql_get_server_version(my->handle);
    my->base.version =
        g_strdup_printf("%s %u.%u.%u", my->mariadb ? "MariaDB" : "MySQL", my->version / 10000,
                        my->version / 100 % 100, my->version % 100);
    if (my->version >= (my->mariadb ? OLDEST_MARIADB : OLDEST_MYSQL))
        return true;
    error_set(error, ERROR_FAILED, "%s is too old", my->base.version);
    return error_hint(error, "lockstep needs MySQL 8.0 or MariaDB 10.6, or later");
}

static bool identify(MyConnection *my, bool *logs_statements, GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(my, error, "%s; %s", SETTINGS, FACTS);
    if (!result)
        return false;
    MYSQL_ROW row = mysql_fetch_row(result);
    if (!row || mysql_num_fields(result) != 10 || !row[2])
        return error_set(error, ERROR_FAILED, "the server does not say what it is");
    my->base.session = mysql_thread_id(my->handle);
    my->max_packet = my_number(row[1]);
    my->base.database = my->database = intern(row[2]);
    my->syncs_commits = my_number(row[3]);
    *logs_statements = my_number(row[4]);
    my->may_prepare = my_number(row[6]);
    my->account = intern(row[7]);
    my->base.identity = g_strdup_printf("%s/%s", row[8], my->database);
    my->base.instance = g_strdup_printf("%s:%s:%s", row[5], row[9], my->base.identity);
    return true;
}

/* Under READ COMMITTED, writers take no gap locks, but it cannot be logged as statements. */
static bool set_mode(MyConnection *my, bool logs_statements, GError **error)
{
    if (my->mode == OPEN_CLIENT)
        return true;
    bool writes = my->mode == OPEN_WRITE;
    gint64 start = g_get_monotonic_time();
    if (!my_run(my, error, "SET SESSION TRANSACTION ISOLATION LEVEL %s; SET %s",
                writes && !logs_statements ? "READ COMMITTED" : "REPEATABLE READ",
                writes ? "foreign_key_checks = 0, unique_checks = 1"
                       : "lock_wait_timeout = " MY_LOCK_SECONDS))
        return false;
    my->round_trip = g_get_monotonic_time() - start;
    my->base.bypasses_triggers = my->mode != OPEN_READ;
    if (!writes || my->mariadb || my->version < 80030)
        return true;
    g_autoptr(GError) cause = NULL;
    return my_run(my, &cause, "SET sql_generate_invisible_primary_key = 0") ||
           my_error_is(cause, ER_SPECIFIC_ACCESS_DENIED_ERROR) || error_pass(error, &cause);
}

Connection *my_connect(const Endpoint *endpoint, OpenMode mode, Stop *stop, GError **error)
{
    g_autoptr(MyConnection) my = g_new(MyConnection, 1);
    *my = (MyConnection){
        .base = {.endpoint = endpoint, .stop = stop}, .mode = mode, .watched_socket = -1};
    bool logs_statements = false;
    if (!my_login(my, error) || !check_version(my, error) ||
        !identify(my, &logs_statements, error) || !set_mode(my, logs_statements, error))
        return NULL;
    return (Connection *)g_steal_pointer(&my);
}

MyConnection *my_connect_beside(const MyConnection *my, GError **error)
{
    g_autoptr(MyConnection) other =
        my_of(my_connect(my->base.endpoint, my->mode, my->base.stop, error));
    if (!other)
        return NULL;
    if (strcmp(other->base.instance, my->base.instance) != 0) {
        error_set(error, ERROR_RETRY, "a second connection to %s reached another server",
                  my->base.endpoint->url);
        error_hint(error, "connect to one server, not through a load balancer");
        return NULL;
    }
    other->base.driver = my->base.driver;
    other->base.pipeline = my->base.pipeline;
    other->base.epoch = my->base.epoch;
    return g_steal_pointer(&other);
}

void my_watch(MyConnection *my)
{
    stop_forget_socket(my->watcher, my->watched_socket);
    my->watcher = my->base.stop;
    my->watched_socket = stop_watch_socket(my->watcher, mysql_get_socket(my->handle));
}

void my_close(Connection *connection)
{
    MyConnection *my = my_of(connection);
    if (my->target)
        my_target_free(my->target);
    if (my->snapshot)
        my_snapshot_free(my->snapshot);
    if (my->handle)
        mysql_close(my->handle);
    stop_forget_socket(my->watcher, my->watched_socket);
    g_free(my);
}

void my_free(MyConnection *my)
{
    g_free(my->base.identity);
    g_free(my->base.instance);
    g_free(my->base.version);
    my_close(&my->base);
}

/* Reads the current result and all that follow, and keeps the last that has rows. */
static bool read_results(MyConnection *my, MYSQL_RES **last, GError **error)
{
    int status;
    do {
        if (!mysql_field_count(my->handle))
            continue;
        mysql_free_result(*last);
        if (!(*last = mysql_store_result(my->handle)))
            return my_fail(my, error);
    } while ((status = mysql_next_result(my->handle)) == 0);
    return status < 0 || my_fail(my, error);
}

bool my_drain(MyConnection *my, GError **error)
{
    g_autoptr(MYSQL_RES) last = NULL;
    int status = mysql_next_result(my->handle);
    return status < 0 || (status == 0 ? read_results(my, &last, error) : my_fail(my, error));
}

static bool run(MyConnection *my, const char *format, va_list arguments, MYSQL_RES **last,
                GError **error)
{
    g_autofree char *sql = g_strdup_vprintf(format, arguments);
    return mysql_real_query(my->handle, sql, strlen(sql)) == 0 ? read_results(my, last, error)
                                                               : my_fail(my, error);
}

MYSQL_RES *my_select(MyConnection *my, GError **error, const char *format, ...)
{
    g_autoptr(MYSQL_RES) last = NULL;
    va_list arguments;
    va_start(arguments, format);
    bool ok = run(my, format, arguments, &last, error);
    va_end(arguments);
    if (ok && !last)
        error_set(error, ERROR_FAILED, "the server answered a query without a result");
    return ok ? g_steal_pointer(&last) : NULL;
}

bool my_run(MyConnection *my, GError **error, const char *format, ...)
{
    g_autoptr(MYSQL_RES) last = NULL;
    va_list arguments;
    va_start(arguments, format);
    bool ok = run(my, format, arguments, &last, error);
    va_end(arguments);
    return ok;
}

bool my_run_ddl(MyConnection *my, const char *sql, GError **error)
{
    g_autoptr(GError) cause = NULL, refusal = NULL;
    if (my_run(my, &cause, "%s", sql))
        return true;
    if (!my_error_is(cause, ER_TOO_BIG_ROWSIZE))
        return error_pass(error, &cause);
    if (my_run(my, &refusal, "SET innodb_strict_mode = OFF"))
        return my_run(my, error, "%s", sql);
    if (!my_error_is(refusal, ER_SPECIFIC_ACCESS_DENIED_ERROR))
        return error_pass(error, &refusal);
    error_pass(error, &cause);
    return error_hint(error, "to let lockstep turn innodb_strict_mode off for such a table: %s;",
                      my_rights_grant(my, "SESSION_VARIABLES_ADMIN", true));
}

bool my_in_transaction(const MyConnection *my)
{
    return my->handle->server_status & SERVER_STATUS_IN_TRANS;
}

/* No session can choose how its commits are written. But InnoDB syncs its log for DDL whatever the
 * settings, and MySQL, though not MariaDB, also when an account with RELOAD asks. */
static bool sync_log(MyConnection *my, GError **error)
{
    if (!my->mariadb && my_run(my, NULL, "FLUSH NO_WRITE_TO_BINLOG ENGINE LOGS"))
        return true;
    g_autoptr(GError) cause = NULL;
    return my_run(my, &cause,
                  "CREATE TABLE IF NOT EXISTS " FLUSH_TABLE " (id int PRIMARY KEY) ENGINE = InnoDB;"
                  " DROP TABLE IF EXISTS " FLUSH_TABLE) ||
           my_error_is(cause, ER_TABLEACCESS_DENIED_ERROR) || error_pass(error, &cause);
}

bool my_commit(Connection *connection, CommitMode mode, GError **error)
{
    MyConnection *my = my_of(connection);
    return mode == COMMIT_NOT ||
           (my_run(my, error, "COMMIT") &&
            (mode == COMMIT_LAZY || my->syncs_commits || sync_log(my, error)));
}

uint64_t my_number(const char *field)
{
    return field ? g_ascii_strtoull(field, NULL, 10) : 0;
}
