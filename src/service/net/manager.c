/* Manager's process. One thread does its chores and answers the console; the port has others. */
#include "service/net/manager.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/lock.h"
#include "service/http/monitor.h"
#include "service/net/purge.h"
#include "service/net/server.h"
#include "service/net/throttle.h"
#include "service/net/warden.h"

enum {
    TICK_MS = 500,
    REQUEST_MS = 2000,
    REPLY_LIMIT = 65536, /* a message must fit the socket's buffer */
};

typedef struct {
    const Home *home;
    Stop *stop;
    Settings *settings;
    Registry *registry;
    Server *server;
    Warden *warden;
    Throttle *failures;
    gint64 chores_at;
    GArray *purged_at; /* gint64, for each rule */
} Manager;

static Settings *read_settings(const Home *home, GError **error)
{
    g_autofree char *path = group_parameter_path(home, MANAGER_NAME);
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return settings_read(path, FILE_MANAGER, error);
    error_set(error, ERROR_FAILED, "Manager has no parameter file %s", path);
    error_hint(error, "write one with the line PORT 7809, as with EDIT PARAMS MGR");
    return NULL;
}

/* Takes `settings`. */
static void use_settings(Manager *manager, Settings *settings)
{
    g_clear_pointer(&manager->settings, settings_free);
    manager->settings = settings;
    manager->chores_at = 0;
    g_array_set_size(manager->purged_at, 0);
    g_array_set_size(manager->purged_at, settings->manager.purges->len);
    report_write(settings->echo->str);
    for (unsigned i = 0; i < settings->notices->len; i++) {
        g_autofree char *line = event_line(LOG_LEVEL_INFO, settings->notices->pdata[i]);
        report_write(line);
    }
}

static bool refresh(Manager *manager, GString *reply, GError **error)
{
    g_autoptr(Settings) settings = read_settings(manager->home, error);
    if (!settings)
        return false;
    const ManagerSettings *old = &manager->settings->manager;
    ManagerSettings *new = &settings->manager;
    g_string_append(reply, "Mgr Params Updated\n");
    if (new->port != old->port || new->host != old->host)
        g_string_append(reply, "PORT takes effect when Manager is next started.\n");
    if (new->http_port != old->http_port || new->http_host != old->http_host)
        g_string_append(reply, "HTTPPORT takes effect when Manager is next started.\n");
    new->http_port = old->http_port;
    new->http_host = old->http_host;
    new->port = old->port;
    new->host = old->host;
    server_set_rules(manager->server, new);
    log_info("has read its parameters again");
    use_settings(manager, g_steal_pointer(&settings));
    return true;
}

static bool describe_children(Manager *manager, GString *reply, GError **error)
{
    return warden_describe(manager->warden, reply, error);
}

static bool describe_port(Manager *manager, GString *reply, G_GNUC_UNUSED GError **error)
{
    g_string_append_printf(reply, "All connections use port %d.\n\n%-24s %s\n",
                           (int)manager->settings->manager.port, "Peer", "For");
    server_describe(manager->server, reply);
    return true;
}

static bool describe_purges(Manager *manager, GString *reply, GError **error)
{
    const GArray *rules = manager->settings->manager.purges;
    g_string_append(reply, rules->len ? "PurgeOldExtracts Rules\n"
                                      : "No PurgeOldExtracts rules: nothing is purged.\n");
    for (unsigned i = 0; i < rules->len; i++)
        if (!purge_apply(manager->home, manager->registry, rules, i, reply, error))
            return false;
    return true;
}

static json_t *answer_send(Manager *manager, const char *word, GError **error)
{
    static const struct {
        const char *word;
        bool (*answer)(Manager *manager, GString *reply, GError **error);
    } sends[] = {{"CHILDSTATUS", describe_children},
                 {"GETPORTINFO", describe_port},
                 {"GETPURGEOLDEXTRACTS", describe_purges},
                 {"REFRESH", refresh}};
    for (size_t i = 0; i < G_N_ELEMENTS(sends); i++) {
        if (g_ascii_strcasecmp(word, sends[i].word) != 0)
            continue;
        g_autoptr(GString) reply = g_string_new(NULL);
        if (!sends[i].answer(manager, reply, error))
            return NULL;
        if (reply->len > REPLY_LIMIT)
            g_string_append(g_string_truncate(reply, REPLY_LIMIT), "...\n");
        g_autofree char *text = log_printable(reply->str);
        return json_pack("{ss}", "reply", text);
    }
    error_set(error, ERROR_FAILED,
              "Manager takes CHILDSTATUS, GETPORTINFO, GETPURGEOLDEXTRACTS and REFRESH, not %s",
              word);
    return NULL;
}

static json_t *answer(Manager *manager, const json_t *request, GError **error)
{
    const char *word = json_string_value(json_object_get(request, "send"));
    const char *name = json_string_value(json_object_get(request, "start"));
    if (word)
        return answer_send(manager, word, error);
    StartOptions start = {json_integer_value(json_object_get(request, "after")),
                          json_is_true(json_object_get(request, "skips"))};
    g_auto(GroupRecord) group = {0};
    if (name && !(registry_find(manager->registry, name, &group, error) &&
                  group_start(manager->home, &group, &start, error)))
        return NULL;
    if (json_object_get(request, "stop"))
        stop_trigger(manager->stop);
    return json_pack("{si si}", "port", (int)manager->settings->manager.port, "pid", getpid());
}

static void attend(Manager *manager, int listener)
{
    int channel = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (channel < 0) {
        stop_sleep(manager->stop, TICK_MS, NULL);
        return;
    }
    g_autoptr(json_t) request = channel_await(channel, REQUEST_MS, manager->stop);
    g_autoptr(GError) error = NULL;
    if (request) {
        json_t *reply = answer(manager, request, &error);
        channel_reply(channel, reply, error);
    }
    close(channel);
}

static void complain(Manager *manager, GError **error)
{
    throttle_warn(manager->failures, "%s", (*error)->message);
    g_clear_error(error);
}

static void do_chores(Manager *manager, gint64 now)
{
    const ManagerSettings *settings = &manager->settings->manager;
    g_autoptr(GError) error = NULL;
    throttle_tick(manager->failures);
    if (!warden_look(manager->warden, settings, &error))
        complain(manager, &error);
    for (unsigned i = 0; i < settings->purges->len; i++) {
        int64_t interval = g_array_index(settings->purges, PurgeRule, i).interval;
        gint64 *purged_at = &g_array_index(manager->purged_at, gint64, i);
        if (*purged_at && now - *purged_at < (interval ?: settings->check_interval))
            continue;
        *purged_at = now;
        if (!purge_apply(manager->home, manager->registry, settings->purges, i, NULL, &error))
            complain(manager, &error);
    }
}

static void manage(Manager *manager, int listener)
{
    g_autoptr(GError) error = NULL;
    log_info("Manager started (port %d)", (int)manager->settings->manager.port);
    if (!warden_autostart(manager->warden, &manager->settings->manager, &error))
        complain(manager, &error);
    bool ready = false;
    do {
        if (ready)
            attend(manager, listener);
        gint64 now = g_get_monotonic_time();
        if (now - manager->chores_at >= TICK_MS * G_TIME_SPAN_MILLISECOND)
            do_chores(manager, manager->chores_at = now);
    } while (stop_poll(manager->stop, listener, POLLIN, TICK_MS, &ready, NULL));
}

static bool run_locked(const Home *home, Settings *settings, Stop *stop, GError **error)
{
    g_autoptr(Registry) registry = registry_open(home, error);
    if (!registry || !key_make(home, error))
        return false;
    const ManagerSettings *own_settings = &settings->manager;
    g_autoptr(Monitor) monitor = NULL;
    if (own_settings->http_port &&
        !(monitor = monitor_start(home, own_settings->http_host, own_settings->http_port, error)))
        return false;
    g_autoptr(Server) server = server_start(home, own_settings, error);
    int listener = server ? channel_listen(home, MANAGER_NAME, error) : -1;
    if (listener < 0)
        return false;
    if (!report_open(home, MANAGER_NAME, LOG_LEVEL_INFO, error)) {
        close(listener);
        return false;
    }
    report_write("lockstep Manager\nVersion " LOCKSTEP_VERSION "\n\n");
    report_take_standard_error();

    g_autoptr(Stop) own = stop_new(stop);
    g_autoptr(Warden) warden = warden_new(home, registry);
    g_autoptr(GArray) purged_at = g_array_new(FALSE, TRUE, sizeof(gint64));
    Manager manager = {.home = home,
                       .stop = own,
                       .registry = registry,
                       .server = server,
                       .warden = warden,
                       .failures = throttle_new("failures"),
                       .purged_at = purged_at};
    use_settings(&manager, settings_share(settings));
    if (monitor)
        monitor_announce(monitor);
    manage(&manager, listener);

    channel_unlink(home, MANAGER_NAME);
    close(listener);
    g_clear_pointer(&server, server_free);
    g_clear_pointer(&monitor, monitor_free);
    throttle_free(manager.failures);
    settings_free(manager.settings);
    log_info("Manager stopped");
    report_close();
    return true;
}

bool manager_run(Home *home, Stop *stop, GError **error)
{
    if (chdir(home->path) != 0) {
        error_set_errno(error, "cannot enter the home %s", home->path);
        return error_hint(error, "name it with --home");
    }
    g_autoptr(Settings) settings = read_settings(home, error);
    if (!settings || !file_make_folder("dirchk", error) || !file_make_folder("dirdat", error))
        return false;
    g_autofree char *path = channel_lock_path(home, MANAGER_NAME);
    g_autoptr(GError) cause = NULL;
    int lock = lock_take(path, getpid(), &cause);
    if (lock < 0)
        return error_is(cause, ERROR_RETRY)
                   ? error_set(error, ERROR_FAILED, "MGR is already running in %s", home->path)
                   : error_pass(error, &cause);
    bool ok = run_locked(home, settings, stop, error);
    close(lock);
    return ok;
}
