/* Turns the errors of the server and the client library into lockstep's. */
#include <errmsg.h>
#include <mysqld_error.h>

#include "drivers/mysql/session/connection.h"

#define NUMBER_MARK " [error "
#define GRANT_HINT "grant that right; `lockstep check` lists what is needed"
#define SPACE_HINT "free some space on the database server's disk"
#define WRITABLE_HINT "connect to a server that takes writes"
#define LOCK_HINT                                                                                  \
    "a transaction holds a lock; information_schema.innodb_trx and XA RECOVER show which"

/* MySQL's own numbers, which the library's headers lack. */
enum {
    MYSQL_QUERY_TIMEOUT = 3024,
    MYSQL_OFFLINE = 3032,
    MYSQL_INVALID_JSON = 3140,
    MYSQL_JSON_TOO_DEEP = 3157,
    MYSQL_INSECURE_TRANSPORT = 3159,
    MYSQL_SESSION_KILLED = 3169,
    MYSQL_WRONG_SRID = 3643,
    MYSQL_CHECK_VIOLATED = 3819,
    MYSQL_IDLE_TIMEOUT = 4031,
};

static const struct {
    unsigned number;
    ErrorCode code;
    const char *hint;
} numbers[] = {
    {CR_CONNECTION_ERROR, ERROR_RETRY, "check that the server is running, and its address"},
    {CR_CONN_HOST_ERROR, ERROR_RETRY, "check that the server is running, and its address"},
    {CR_UNKNOWN_HOST, ERROR_RETRY, "check the host's name"},
    {CR_SERVER_GONE_ERROR, ERROR_RETRY, NULL},
    {CR_SERVER_LOST, ERROR_RETRY, NULL},
    {CR_SERVER_LOST_EXTENDED, ERROR_RETRY, NULL},
    {CR_ERR_NET_READ, ERROR_RETRY, NULL},
    {CR_ERR_NET_WRITE, ERROR_RETRY, NULL},
    {CR_SSL_CONNECTION_ERROR, ERROR_FAILED, "check ssl-mode, ssl-ca and the server's certificate"},
    {CR_PLUGIN_NOT_ALLOWED, ERROR_FAILED,
     "a plugin that sends the password as it is (PAM, LDAP) needs ssl-mode=REQUIRED, or a stricter "
     "one; for any other, use an account with a password"},
    {MYSQL_INSECURE_TRANSPORT, ERROR_FAILED, "leave out ssl-mode=DISABLED"},
    {ER_ACCESS_DENIED_ERROR, ERROR_FAILED,
     "check the user, and give the password in the URL, ~/.my.cnf or MYSQL_PWD"},
    {ER_DBACCESS_DENIED_ERROR, ERROR_FAILED,
     "check that the database exists, and grant this account its rights on it"},
    {ER_TABLEACCESS_DENIED_ERROR, ERROR_FAILED, GRANT_HINT},
    {ER_COLUMNACCESS_DENIED_ERROR, ERROR_FAILED, GRANT_HINT},
    {ER_SPECIFIC_ACCESS_DENIED_ERROR, ERROR_FAILED, GRANT_HINT},
    {ER_CON_COUNT_ERROR, ERROR_RETRY, "lower --jobs, or raise max_connections"},
    {ER_TOO_MANY_USER_CONNECTIONS, ERROR_RETRY, "lower --jobs, or raise max_user_connections"},
    {ER_USER_LIMIT_REACHED, ERROR_RETRY, "lower --jobs, or raise the account's limits"},
    {ER_CANT_CREATE_THREAD, ERROR_RETRY, "lower --jobs, or give the server more memory"},
    {ER_MAX_PREPARED_STMT_COUNT_REACHED, ERROR_RETRY, "raise max_prepared_stmt_count"},
    {ER_NEED_REPREPARE, ERROR_RETRY, "raise table_definition_cache"},
    {ER_LOCK_ABORTED, ERROR_RETRY, NULL},
    {ER_LOCK_WAIT_TIMEOUT, ERROR_RETRY, LOCK_HINT},
    {ER_LOCK_DEADLOCK, ERROR_RETRY, NULL},
    {ER_CHECKREAD, ERROR_RETRY, NULL},
    {ER_TABLE_DEF_CHANGED, ERROR_RETRY, NULL},
    {ER_QUERY_INTERRUPTED, ERROR_RETRY, NULL},
    {ER_CONNECTION_KILLED, ERROR_RETRY, NULL},
    {MYSQL_SESSION_KILLED, ERROR_RETRY, NULL},
    {MYSQL_OFFLINE, ERROR_RETRY, "turn the server's offline_mode off"},
    {ER_SERVER_SHUTDOWN, ERROR_RETRY, NULL},
    {MYSQL_QUERY_TIMEOUT, ERROR_RETRY, NULL},
    {ER_STATEMENT_TIMEOUT, ERROR_RETRY, LOCK_HINT},
    {ER_OPTION_PREVENTS_STATEMENT, ERROR_RETRY, WRITABLE_HINT},
    {ER_READ_ONLY_MODE, ERROR_RETRY, WRITABLE_HINT},
    {ER_INNODB_READ_ONLY, ERROR_RETRY, WRITABLE_HINT},
    {ER_DISK_FULL, ERROR_FAILED, SPACE_HINT},
    {ER_RECORD_FILE_FULL, ERROR_FAILED, SPACE_HINT},
    {ER_NET_PACKET_TOO_LARGE, ERROR_FAILED, "on the server, run " MY_RAISE_PACKET},
    {CR_NET_PACKET_TOO_LARGE, ERROR_FAILED,
     "a row must be below 1 GB: leave its largest column out with --exclude-column"},
    {ER_CANT_AGGREGATE_2COLLATIONS, ERROR_REJECTED, NULL},
    {WARN_DATA_TRUNCATED, ERROR_REJECTED, NULL},
    {ER_TRUNCATED_WRONG_VALUE_FOR_FIELD, ERROR_REJECTED, NULL},
    {ER_INVALID_CHARACTER_STRING, ERROR_REJECTED, NULL},
    {ER_NO_DEFAULT_FOR_FIELD, ERROR_REJECTED, NULL},
    {ER_NO_PARTITION_FOR_GIVEN_VALUE, ERROR_REJECTED, NULL},
    {ER_SIGNAL_EXCEPTION, ERROR_REJECTED, NULL},
    {MYSQL_INVALID_JSON, ERROR_REJECTED, NULL},
    {MYSQL_JSON_TOO_DEEP, ERROR_REJECTED, NULL},
    {MYSQL_WRONG_SRID, ERROR_REJECTED, NULL},
    {MYSQL_CHECK_VIOLATED, ERROR_REJECTED, NULL},
};

static ErrorCode code_of_state(const char *sqlstate)
{
    if (g_str_has_prefix(sqlstate, "08") || g_str_has_prefix(sqlstate, "40"))
        return ERROR_RETRY;
    bool data = sqlstate[0] == '2' && sqlstate[1] >= '1' && sqlstate[1] <= '3';
    return data ? ERROR_REJECTED : ERROR_FAILED;
}

bool my_fail(const MyConnection *my, GError **error)
{
    if (!stop_check(my->base.stop, error))
        return false;
    unsigned number = mysql_errno(my->handle);
    const char *text = mysql_error(my->handle), *hint = NULL;
    ErrorCode code = code_of_state(mysql_sqlstate(my->handle));
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        if (numbers[i].number == number) {
            code = numbers[i].code;
            hint = numbers[i].hint;
        }
    }
    /* The library reports a broken TLS connection like a refused certificate. */
    bool logged_in = my->base.version != NULL;
    bool broken_tls = number == CR_SSL_CONNECTION_ERROR &&
                      (logged_in || !text_matches("certificate|verif|key|alert|protocol", text,
                                                  G_REGEX_CASELESS));
    if (!number || broken_tls || number == CR_SERVER_GONE_ERROR || number == CR_SERVER_LOST ||
        (number == MYSQL_IDLE_TIMEOUT && !my->mariadb))
        return error_set(error, ERROR_RETRY, "lost the connection to %s: %s" NUMBER_MARK "%u]",
                         my->base.endpoint->url, *text ? text : "closed", number) ||
               (strstr(text, "initial communication packet") &&
                error_hint(error, "check that this port is MySQL's or MariaDB's"));
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    error_set(error, code, "%s" NUMBER_MARK "%u]", valid, number);
    return hint && error_hint(error, "%s", hint);
}

/* 0 if the error did not come from the server or the library. */
static unsigned number_of(const GError *error)
{
    const char *mark = error ? g_strrstr(error->message, NUMBER_MARK) : NULL;
    return mark ? my_number(mark + strlen(NUMBER_MARK)) : 0;
}

bool my_error_is(const GError *error, unsigned number)
{
    return number_of(error) == number;
}

bool my_error_is_among(const GError *error, const unsigned *list)
{
    while (*list && !my_error_is(error, *list))
        list++;
    return *list;
}

Diagnosis my_diagnose(const Connection *connection G_GNUC_UNUSED, const GError *error)
{
    unsigned number = number_of(error);
    Diagnosis diagnosis = {.duplicate = number == ER_DUP_ENTRY || number == ER_DUP_KEY ||
                                        number == ER_DUP_ENTRY_WITH_KEY_NAME};
    if (number)
        g_snprintf(diagnosis.code, sizeof diagnosis.code, "%u", number);
    return diagnosis;
}
