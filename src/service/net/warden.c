#include "service/net/warden.h"

/* Times are monotonic. */
typedef struct {
    bool was_running, given_up;
    gint64 abended_at; /* when that was noticed; 0: it is not abended */
    gint64 counting_since;
    int64_t restarts;
} Ward;

struct Warden {
    const Home *home;
    Registry *registry;
    GHashTable *wards; /* by pipeline, which the two groups of `sync` share */
    gint64 lag_checked_at;
};

Warden *warden_new(const Home *home, Registry *registry)
{
    Warden *warden = g_new(Warden, 1);
    *warden =
        (Warden){home, registry, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                 g_get_monotonic_time()};
    return warden;
}

void warden_free(Warden *warden)
{
    g_hash_table_unref(warden->wards);
    g_free(warden);
}

static Ward *ward_of(Warden *warden, const GroupRecord *group)
{
    const char *key = group->pipeline ?: "";
    if (!g_hash_table_contains(warden->wards, key))
        g_hash_table_insert(warden->wards, g_strdup(key), g_new0(Ward, 1));
    return g_hash_table_lookup(warden->wards, key);
}

/* A task would load its rows again. */
static const StartRule *find_rule(const GArray *rules, const GroupRecord *group)
{
    for (unsigned i = 0; !group_is_task(group) && i < rules->len; i++) {
        const StartRule *rule = &g_array_index(rules, StartRule, i);
        if ((group->kind == GROUP_EXTRACT ? rule->extracts : rule->replicats) &&
            g_pattern_match_simple(rule->groups, group->name))
            return rule;
    }
    return NULL;
}

static void start(const Warden *warden, const GroupRecord *group, const char *why)
{
    g_autoptr(GError) error = NULL;
    log_info("starting %s %s by %s", group_kind_name(group), group->name, why);
    if (!group_start(warden->home, group, NULL, &error))
        log_error("cannot start %s %s: %s", group_kind_name(group), group->name, error->message);
}

bool warden_autostart(Warden *warden, const ManagerSettings *settings, GError **error)
{
    g_autoptr(GArray) groups = registry_groups(warden->registry, error);
    for (unsigned i = 0; groups && i < groups->len; i++) {
        const GroupRecord *group = &g_array_index(groups, GroupRecord, i);
        if (find_rule(settings->starts, group) && !group_is_running(warden->home, group))
            start(warden, group, "AUTOSTART");
    }
    return groups != NULL;
}

/* The first restart does not count as a retry. */
static void restart(const Warden *warden, Ward *ward, const GroupRecord *group,
                    const StartRule *rule, gint64 now)
{
    if (now - ward->counting_since >= rule->reset)
        ward->restarts = 0;
    if (ward->restarts > rule->retries) {
        if (!ward->given_up)
            log_error("%s %s has abended again after %" G_GINT64_FORMAT " restarts; AUTORESTART "
                      "leaves it for now\nhint: VIEW REPORT %s",
                      group_kind_name(group), group->name, ward->restarts, group->name);
        ward->given_up = true;
    } else if (now - ward->abended_at >= rule->wait) {
        *ward = (Ward){.counting_since = ward->restarts ? ward->counting_since : now,
                       .restarts = ward->restarts + 1};
        start(warden, group, "AUTORESTART");
    }
}

static void check_lag(const ManagerSettings *settings, const GroupRecord *group,
                      const GroupStatus *status)
{
    int64_t lag = group_status_lag(status);
    bool critical = settings->lag_critical >= 0 && lag >= settings->lag_critical;
    if (!critical &&
        !(settings->lag_info >= 0 ? lag >= settings->lag_info : settings->lag_interval))
        return;
    int seconds = (int)MIN(lag / G_USEC_PER_SEC, G_MAXINT);
    log_write(critical ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "Lag for %s %s is %02d:%02d:%02d",
              group_kind_name(group), group->name, seconds / 3600, seconds / 60 % 60, seconds % 60);
}

static bool look_at(Warden *warden, const ManagerSettings *settings, const GroupRecord *group,
                    bool checks_lag, GError **error)
{
    g_auto(GroupStatus) status = {0};
    if (!registry_status(warden->registry, group, &status, error))
        return false;
    gint64 now = g_get_monotonic_time();
    Ward *ward = ward_of(warden, group);
    bool abended = status.state == GROUP_ABENDED;
    if (abended && ward->was_running)
        log_warning("%s %s is ABENDED", group_kind_name(group), group->name);
    ward->was_running = group_status_is_alive(&status);
    ward->abended_at = abended ? ward->abended_at ?: now : 0;
    const StartRule *rule = abended ? find_rule(settings->restarts, group) : NULL;
    if (rule)
        restart(warden, ward, group, rule, now);
    if (checks_lag && ward->was_running && status.checkpoint_at && !group_is_task(group))
        check_lag(settings, group, &status);
    return true;
}

bool warden_look(Warden *warden, const ManagerSettings *settings, GError **error)
{
    g_autoptr(GArray) groups = registry_groups(warden->registry, error);
    if (!groups)
        return false;
    gint64 now = g_get_monotonic_time();
    bool checks_lag =
        now - warden->lag_checked_at >= (settings->lag_interval ?: settings->check_interval);
    if (checks_lag)
        warden->lag_checked_at = now;
    bool ok = true;
    for (unsigned i = 0; i < groups->len; i++)
        ok &= look_at(warden, settings, &g_array_index(groups, GroupRecord, i), checks_lag,
                      ok ? error : NULL);
    return ok;
}

bool warden_describe(Warden *warden, GString *out, GError **error)
{
    g_autoptr(GArray) groups = registry_groups(warden->registry, error);
    if (!groups)
        return false;
    g_autoptr(GString) rows = g_string_new(NULL);
    unsigned count = 0;
    for (unsigned i = 0; i < groups->len; i++) {
        const GroupRecord *group = &g_array_index(groups, GroupRecord, i);
        g_auto(GroupStatus) status = {0};
        if (!registry_status(warden->registry, group, &status, error))
            return false;
        if (group_status_is_alive(&status))
            g_string_append_printf(rows, "%4u  %-12s %8u %6u  %s\n", count++, group->name,
                                   (unsigned)status.pid, (unsigned)ward_of(warden, group)->restarts,
                                   local_time((int64_t)status.started_at).text);
    }
    g_string_append_printf(out, "Child Process Status - %u Entries\n\n%4s  %-12s %8s %6s  %s\n%s",
                           count, "ID", "Group", "Process", "Retry", "Start Time", rows->str);
    return true;
}
