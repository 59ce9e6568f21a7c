#include "drivers/postgres/session/dial.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    MOST_OPTIONS = 16,
    GRACE_MS =
        1000, /* after a Stop: a thread that is merely busy must not meet the process's exit */
};

/* Shared by a caller and its thread; whichever is done last frees it. */
typedef struct {
    int done; /* an eventfd */
    const char *keys[MOST_OPTIONS + 1];
    char *values[MOST_OPTIONS + 1];
    bool only_tries;
    PGconn *handle;
    GError *failure;
    PGcancel *cancel; /* to be sent, in place of connecting */
} Call;

static void call_clear(gpointer data)
{
    Call *call = data;
    close(call->done);
    for (size_t i = 0; i < MOST_OPTIONS; i++)
        g_free(call->values[i]);
    PQfinish(call->handle);
    g_clear_error(&call->failure);
    PQfreeCancel(call->cancel);
}

static void call_release(Call *call)
{
    g_atomic_rc_box_release_full(call, call_clear);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Call, call_release)

/* With PQERRORS_SQLSTATE, the server's part of the message is its severity and that code. */
static bool refused_with(const PGconn *handle, const char *sqlstate)
{
    g_autofree char *mark = g_strconcat(":  ", sqlstate, NULL);
    return strstr(PQerrorMessage(handle), mark) != NULL;
}

static void explain(const PGconn *handle, const char *message, PGPing ping, GError **error)
{
    bool crowded = refused_with(handle, "53300");
    bool tls = strstr(message, "certificate") || strstr(message, "private key") ||
               strstr(message, "SSL was required");
    bool no_primary =
        strstr(message, "hot standby mode") || strstr(message, "session is read-only");
    bool away = no_primary || refused_with(handle, "57P0") ||
                (!tls && (ping == PQPING_REJECT || ping == PQPING_NO_RESPONSE));
    error_set(error, away || crowded ? ERROR_RETRY : ERROR_FAILED, "%s", message);
    if (away)
        error_hint(error, "check the host and port, and that the server is running");
    else if (tls)
        error_hint(error, "check sslmode and the certificate files");
    else if (crowded)
        error_hint(error, "close other sessions, or use fewer --jobs");
    else if (PQconnectionNeedsPassword(handle) || refused_with(handle, "28P01") ||
             strstr(message, "password"))
        error_hint(error, "check the user and password; give the password in the URL, in "
                          "PGPASSWORD or in ~/.pgpass");
    else if (refused_with(handle, "3D000"))
        error_hint(error, "check the database's name; a new one is made with CREATE DATABASE");
    else if (refused_with(handle, "42501"))
        error_hint(error, "the role needs CONNECT on the database, and for `sync` on the source "
                          "REPLICATION");
    else
        error_hint(error, "check the URL's user, database and options, and the server's "
                          "pg_hba.conf");
}

/* A ping tells a server that is away from one that refuses this login. That one's words may be in
 * any language, so a second attempt gets their SQLSTATE, and may find that it has just come up.
 * Each ping is a login too, and a few with a wrong password can lock the account. */
static void connect_handle(Call *call)
{
    const char *const *values = (const char *const *)call->values;
    PGconn *handle = call->handle = PQconnectdbParams(call->keys, values, true);
    if (PQstatus(handle) == CONNECTION_OK)
        return;
    g_autofree char *message = g_strchomp(g_strdup(PQerrorMessage(handle)));
    if (call->only_tries) {
        error_set(&call->failure, ERROR_RETRY, "%s", message);
        return;
    }
    PGPing ping =
        PQconnectionUsedPassword(handle) ? PQPING_OK : PQpingParams(call->keys, values, true);
    if (ping == PQPING_OK) {
        PQsetErrorVerbosity(handle, PQERRORS_SQLSTATE);
        PQreset(handle);
        PQsetErrorVerbosity(handle, PQERRORS_DEFAULT);
        if (PQstatus(handle) == CONNECTION_OK)
            return;
        if (!refused_with(handle, "28"))
            ping = PQpingParams(call->keys, values, true);
    }
    explain(handle, message, ping, &call->failure);
}

static gpointer run_call(gpointer data)
{
    g_autoptr(Call) call = data;
    char ignored[256];
    if (call->cancel)
        PQcancel(call->cancel, ignored, sizeof ignored);
    else
        connect_handle(call);
    eventfd_write(call->done, 1);
    return NULL;
}

static bool make_call(Call *call, const Stop *stop, GError **error)
{
    if ((call->done = eventfd(0, EFD_CLOEXEC)) < 0)
        return error_set_errno(error, "cannot connect");
    GThread *thread = g_thread_new("libpq", run_call, g_atomic_rc_box_acquire(call));
    bool done = false;
    while (!done && stop_poll(stop, call->done, POLLIN, -1, &done, NULL))
        continue;
    if (!done)
        stop_poll(NULL, call->done, POLLIN, GRACE_MS, &done, NULL);
    if (done)
        g_thread_join(thread);
    else
        g_thread_unref(thread);
    return done || stop_check(stop, error);
}

/* tcp_user_timeout overrides the count of keepalives. It also ends a connection whose server has
 * not read for that long, as when a write waits for a lock. */
static PGconn *dial(const Endpoint *endpoint, const PGconn *beside, bool writes, bool primary,
                    const Stop *stop, GError **error)
{
    /* Entries before dbname are defaults that the URL overrides; those after it win. */
    const char *options[MOST_OPTIONS][2] = {
        {"connect_timeout", g_getenv("PGCONNECT_TIMEOUT") ?: "10"},
        {"keepalives_idle", "30"},
        {"keepalives_interval", "10"},
        {"keepalives_count", "3"},
        {"tcp_user_timeout", writes ? "600000" : "60000"},
        {"fallback_application_name", PG_APPLICATION_NAME},
        {"target_session_attrs", primary ? "primary" : NULL},
        {"dbname", endpoint->url},
        {"password", endpoint->password},
        {"sslpassword", endpoint->key_password},
        {"client_encoding", "UTF8"},
        {"replication", beside ? "database" : NULL},
        {"application_name", beside ? PG_APPLICATION_NAME : NULL},
        {"host", beside ? PQhost(beside) : NULL},
        {"hostaddr", beside ? PQhostaddr(beside) : NULL},
        {"port", beside ? PQport(beside) : NULL},
    };
    g_autoptr(Call) call = g_atomic_rc_box_new0(Call);
    call->only_tries = primary;
    for (size_t i = 0; i < MOST_OPTIONS; i++) {
        call->keys[i] = options[i][0];
        call->values[i] = g_strdup(options[i][1]);
    }
    if (!make_call(call, stop, error) || (call->failure && !error_pass(error, &call->failure)))
        return NULL;
    return g_steal_pointer(&call->handle);
}

/* Of several hosts libpq takes the first that answers, which after a failover may be a standby. */
PGconn *pg_dial(const Endpoint *endpoint, const PGconn *beside, bool writes, const Stop *stop,
                GError **error)
{
    PGconn *first = dial(endpoint, beside, writes, false, stop, error);
    PGconn *primary = first && !beside && pg_is_standby(first)
                          ? dial(endpoint, NULL, writes, true, stop, NULL)
                          : NULL;
    if (primary)
        PQfinish(first);
    return primary ?: first;
}

void pg_cancel(PGconn *handle, const Stop *stop)
{
    PGcancel *cancel = PQgetCancel(handle);
    if (!cancel)
        return;
    g_autoptr(Call) call = g_atomic_rc_box_new0(Call);
    call->cancel = cancel;
    make_call(call, stop, NULL);
}
