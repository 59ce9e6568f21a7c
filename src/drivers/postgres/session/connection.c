/* Sessions are non-blocking, so that every wait can watch the Stop. */
#include <poll.h>

#include "drivers/postgres/parts.h"
#include "drivers/postgres/session/dial.h"

enum {
    OLDEST_VERSION = 140000,
    POOLER_ROUNDS = 3,
};

/* Whatever a database or role has configured, values print one way and nothing times out. */
static const char session_settings[] =
    "SET statement_timeout = 0; SET lock_timeout = 0; SET idle_session_timeout = 0;"
    "SET idle_in_transaction_session_timeout = 0;"
    "SET search_path = ''; SET DateStyle = 'ISO, YMD'; SET IntervalStyle = postgres;"
    "SET TimeZone = 'UTC'; SET extra_float_digits = 3; SET bytea_output = hex;"
    "SET lc_monetary = 'C'; SET client_min_messages = warning; SET xmloption = content;"
    "SET standard_conforming_strings = on; SET array_nulls = on; SET quote_all_identifiers = off;"
    "SET transform_null_equals = off; SET row_security = off; SET check_function_bodies = off;"
    "SET jit = off; SET default_transaction_isolation = 'read committed';"
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;";

static void receive_notice(void *context, const PGresult *notice)
{
    PgConnection *pg = context;
    const char *sqlstate = PQresultErrorField(notice, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
    if (pg->warnings && sqlstate && message)
        strings_add(pg->warnings, "%s %s", sqlstate, message);
}

bool pg_is_standby(const PGconn *handle)
{
    return g_strcmp0(PQparameterStatus(handle, "in_hot_standby"), "on") == 0;
}

/* Ends a killed lockstep's index builds and decoding. Windows servers lack the setting. */
#define END_WORK_ON_HANGUP IF_ALLOWED("client_connection_check_interval = '200ms'")
#define IF_ALLOWED(setting)                                                                        \
    "DO $$ BEGIN SET " setting "; EXCEPTION WHEN insufficient_privilege OR"                        \
    " invalid_parameter_value THEN NULL; END $$;"
/* The server's shared_buffers shows how much memory it has to spare. */
#define RAISE_MEMORY(name)                                                                         \
    "SELECT set_config('" name "', (greatest(pg_size_bytes(current_setting('" name "')),"          \
    " least(pg_size_bytes(current_setting('shared_buffers')) / 4, 512 << 20)) >> 10)::text, "      \
    "false);"
#define BYPASS_TRIGGERS IF_ALLOWED("session_replication_role = replica")
#define BRIEF_LOCKS "SET lock_timeout = '" PG_LOCK_TIMEOUT "';"

/* A source is often made read-only to keep the application off it, and must still be released. */
static const char *const mode_settings[] = {
    [OPEN_READ] = BRIEF_LOCKS "SET default_transaction_read_only = off;",
    [OPEN_INSPECT] = BRIEF_LOCKS BYPASS_TRIGGERS,
    [OPEN_CLIENT] = "RESET search_path; RESET row_security;" END_WORK_ON_HANGUP,
    [OPEN_WRITE] = "SET synchronous_commit = off;" BYPASS_TRIGGERS END_WORK_ON_HANGUP RAISE_MEMORY(
        "maintenance_work_mem"),
};

/* A transaction that outgrows the decoding memory spills to disk, with a write for each row. */
static const char replication_settings[] =
    END_WORK_ON_HANGUP RAISE_MEMORY("logical_decoding_work_mem");

/* A restored copy of a cluster keeps its system identifier, so the instance adds the start time. */
static const char identify_sql[] =
    "SELECT 'postgres/' || system_identifier || '/' || oid, pg_postmaster_start_time(),"
    " current_setting('session_replication_role') = 'replica'"
    " FROM pg_control_system(), pg_database WHERE datname = current_database()";

/* The default may be serializable, which a standby refuses. */
#define PLAIN_TRANSACTION "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;"

/* Sets `session` and `durable_commit`, and changes nothing on the server. */
static bool probe(PgConnection *pg, GError **error)
{
    g_autoptr(PGresult) result =
        pg_query(pg,
                 PLAIN_TRANSACTION "SELECT pg_catalog.pg_backend_pid(),"
                                   " pg_catalog.current_setting('synchronous_commit')",
                 NULL, error);
    if (!result)
        return false;
    pg->base.session = pg_integer(result, 0, 0);
    const char *configured = PQgetvalue(result, 0, 1);
    pg->durable_commit = g_str_equal(configured, "off") ? "local" : intern(configured);
    return true;
}

static PgConnection *session_new(const Endpoint *endpoint, const PgConnection *beside, bool writes,
                                 Stop *stop, GError **error)
{
    PGconn *handle = pg_dial(endpoint, beside ? beside->handle : NULL, writes, stop, error);
    if (!handle)
        return NULL;
    PgConnection *pg = g_new(PgConnection, 1);
    *pg = (PgConnection){.base = {.endpoint = endpoint, .stop = stop},
                         .handle = handle,
                         .version = PQserverVersion(handle)};
    PQsetNoticeReceiver(handle, receive_notice, pg);
    PQsetnonblocking(handle, true);
    return pg;
}

/* A pooler that shares a server process between transactions would give lockstep's settings to
 * other clients, and theirs to lockstep. A proxy that keeps one for each client does no harm. */
static bool check_unshared(PgConnection *pg, GError **error)
{
    uint64_t own = pg->base.session;
    g_autoptr(PgConnection) other =
        session_new(pg->base.endpoint, NULL, false, pg->base.stop, error);
    for (int round = 0; other && round < POOLER_ROUNDS; round++) {
        if (!probe(other, error) || !probe(pg, error))
            return false;
        if (pg->base.session != own || other->base.session == own) {
            error_set(error, ERROR_FAILED,
                      "a connection pooler there shares each server session between its clients");
            return error_hint(error, "connect to the server directly; a managed service shows that "
                                     "address beside the pooled one");
        }
    }
    return other != NULL;
}

static bool set_up(PgConnection *pg, const char *settings, GError **error)
{
    g_autofree char *sql = g_strconcat(PLAIN_TRANSACTION, session_settings,
                                       pg->version >= 170000 ? "SET transaction_timeout = 0;" : "",
                                       settings, identify_sql, NULL);
    g_autoptr(PGresult) result = pg_query(pg, sql, NULL, error);
    if (!result)
        return false;
    pg->base.identity = g_strdup(PQgetvalue(result, 0, 0));
    pg->base.instance = g_strconcat(pg->base.identity, "/", PQgetvalue(result, 0, 1), NULL);
    pg->base.database = intern(PQdb(pg->handle));
    pg->base.version =
        g_strdup_printf("PostgreSQL %d.%d", pg->version / 10000, pg->version % 10000);
    pg->base.bypasses_triggers = pg_bool(result, 0, 2);
    return true;
}

static PgConnection *open_session(const Endpoint *endpoint, const PgConnection *beside,
                                  OpenMode mode, Stop *stop, GError **error)
{
    const char *settings = beside ? replication_settings : mode_settings[mode];
    bool writes = mode == OPEN_WRITE || mode == OPEN_CLIENT;
    g_autoptr(PgConnection) pg = session_new(endpoint, beside, writes, stop, error);
    if (!pg)
        return NULL;
    if (pg->version < OLDEST_VERSION) {
        error_set(error, ERROR_FAILED, "the server is PostgreSQL %s",
                  PQparameterStatus(pg->handle, "server_version"));
        error_hint(error, "lockstep needs PostgreSQL 14 or later");
        return NULL;
    }
    if (!probe(pg, error))
        return NULL;
    bool proxied = !beside && pg->base.session != (uint64_t)PQbackendPID(pg->handle);
    return (!proxied || check_unshared(pg, error)) && set_up(pg, settings, error)
               ? g_steal_pointer(&pg)
               : NULL;
}

Connection *pg_connect(const Endpoint *endpoint, OpenMode mode, Stop *stop, GError **error)
{
    return (Connection *)open_session(endpoint, NULL, mode, stop, error);
}

PgConnection *pg_connect_replication(const PgConnection *pg, GError **error)
{
    PgConnection *replication =
        open_session(pg->base.endpoint, pg, OPEN_READ, pg->base.stop, error);
    if (!replication)
        error_context(error, "cannot open a replication connection");
    return replication;
}

void pg_close(Connection *connection)
{
    PgConnection *pg = pg_of(connection);
    if (PQtransactionStatus(pg->handle) == PQTRANS_ACTIVE && stop_triggered(connection->stop))
        pg_cancel(pg->handle, connection->stop);
    PQfinish(pg->handle);
    pg_loader_free(pg->loader);
    pg_applier_free(pg->applier);
    g_free(pg->snapshot);
    g_free(pg->dump);
    g_free(pg->dump_excludes);
    g_free(pg);
}

void pg_free(PgConnection *pg)
{
    g_free(pg->base.identity);
    g_free(pg->base.instance);
    g_free(pg->base.version);
    pg_close(&pg->base);
}

bool pg_flush(PgConnection *pg, GError **error)
{
    for (int pending; (pending = PQflush(pg->handle)) != 0;) {
        if (pending < 0)
            return pg_fail(pg, NULL, error);
        if (!stop_poll(pg->base.stop, PQsocket(pg->handle), POLLIN | POLLOUT, -1, NULL, error))
            return false;
        if (!PQconsumeInput(pg->handle))
            return pg_fail(pg, NULL, error);
    }
    return true;
}

bool pg_receive(PgConnection *pg, GError **error)
{
    /* With TLS, input can wait in the library while the socket is quiet, so look again. */
    if (PQsocket(pg->handle) >= 0 &&
        !stop_poll(pg->base.stop, PQsocket(pg->handle), POLLIN, 1000, NULL, error))
        return false;
    return PQconsumeInput(pg->handle) || pg_fail(pg, NULL, error);
}

bool pg_next_result(PgConnection *pg, PGresult **result, GError **error)
{
    while (PQisBusy(pg->handle))
        if (!pg_receive(pg, error))
            return false;
    *result = PQgetResult(pg->handle);
    return true;
}

PGresult *pg_finish(PgConnection *pg, GError **error)
{
    g_autoptr(PGresult) last = NULL;
    g_autoptr(GError) failure = NULL;
    if (!pg_flush(pg, error))
        return NULL;
    for (;;) {
        PGresult *result = NULL;
        if (!pg_next_result(pg, &result, failure ? NULL : &failure) || !result)
            break;
        ExecStatusType status = PQresultStatus(result);
        if (status == PGRES_COMMAND_OK && PQresultStatus(last) == PGRES_TUPLES_OK) {
            PQclear(result);
            continue;
        }
        PQclear(last);
        last = result;
        if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH)
            break;
        if (!failure && (status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE))
            pg_fail(pg, result, &failure);
    }
    if (failure)
        error_pass(error, &failure);
    else if (!last)
        pg_fail(pg, NULL, error);
    else
        return g_steal_pointer(&last);
    return NULL;
}

PGresult *pg_await(PgConnection *pg, int sent, GError **error)
{
    if (sent)
        return pg_finish(pg, error);
    pg_fail(pg, NULL, error);
    return NULL;
}

PGresult *pg_query(PgConnection *pg, const char *sql, const char *const *parameters, GError **error)
{
    int sent = parameters
                   ? PQsendQueryParams(pg->handle, sql, (int)g_strv_length((char **)parameters),
                                       NULL, parameters, NULL, NULL, 0)
                   : PQsendQuery(pg->handle, sql);
    return pg_await(pg, sent, error);
}

bool pg_run(PgConnection *pg, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *sql = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autoptr(PGresult) result = pg_query(pg, sql, NULL, error);
    return result != NULL;
}

bool pg_list(PgConnection *pg, const char *sql, const char *const *parameters, GPtrArray *strings,
             GError **error)
{
    g_autoptr(PGresult) result = pg_query(pg, sql, parameters, error);
    for (int row = 0; row < PQntuples(result); row++)
        strings_add(strings, "%s", PQgetvalue(result, row, 0));
    return result != NULL;
}

bool pg_bool(const PGresult *result, int row, int field)
{
    return *PQgetvalue(result, row, field) == 't';
}

int64_t pg_integer(const PGresult *result, int row, int field)
{
    return g_ascii_strtoll(PQgetvalue(result, row, field), NULL, 10);
}
