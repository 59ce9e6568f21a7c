#include "plan/settings.h"

#include "base/intern.h"
#include "base/strings.h"

#define ARRAY_OF(type) g_array_new(FALSE, TRUE, sizeof(type))

static void ddl_error_rule_clear(gpointer rule)
{
    g_array_unref(((DdlErrorRule *)rule)->clauses);
}

Settings *settings_new(void)
{
    Settings *settings = g_atomic_rc_box_new0(Settings);
    *settings = (Settings){
        .echo = g_string_new(NULL),
        .notices = strings_new(),
        .variables = ARRAY_OF(Variable),
        .discards = {.bytes = 50 << 20, .rollovers = ARRAY_OF(Schedule)},
        .reports = {.statistics = ARRAY_OF(Schedule), .rollovers = ARRAY_OF(Schedule)},
        .ddl = {.clauses = ARRAY_OF(DdlClause), .errors = ARRAY_OF(DdlErrorRule)},
        .timed_sql = ARRAY_OF(TimedSql),
        .outputs = ARRAY_OF(Output),
        .manager = {.port = DEFAULT_MANAGER_PORT,
                    .starts = ARRAY_OF(StartRule),
                    .restarts = ARRAY_OF(StartRule),
                    .purges = ARRAY_OF(PurgeRule),
                    .access = ARRAY_OF(AccessRule),
                    .check_interval = 10 * G_TIME_SPAN_MINUTE,
                    .lag_info = -1,
                    .lag_critical = -1},
        .patterns = patterns_new(),
        .blocks = g_ptr_array_new_with_free_func(g_free),
    };
    g_array_set_clear_func(settings->ddl.errors, ddl_error_rule_clear);
    return settings;
}

Settings *settings_share(Settings *settings)
{
    return g_atomic_rc_box_acquire(settings);
}

static void settings_clear(gpointer data)
{
    Settings *settings = data;
    GArray *arrays[] = {settings->variables,          settings->discards.rollovers,
                        settings->reports.statistics, settings->reports.rollovers,
                        settings->ddl.clauses,        settings->ddl.errors,
                        settings->timed_sql,          settings->outputs,
                        settings->manager.starts,     settings->manager.restarts,
                        settings->manager.purges,     settings->manager.access};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_array_unref(arrays[i]);
    g_string_free(settings->echo, TRUE);
    g_ptr_array_unref(settings->notices);
    g_ptr_array_unref(settings->patterns);
    g_ptr_array_unref(settings->blocks);
}

void settings_free(Settings *settings)
{
    if (settings)
        g_atomic_rc_box_release_full(settings, settings_clear);
}

GArray *settings_set_variables(const Settings *settings)
{
    GArray *former = ARRAY_OF(Variable);
    for (unsigned i = 0; i < settings->variables->len; i++) {
        const Variable *variable = &g_array_index(settings->variables, Variable, i);
        g_array_append_vals(former, &(Variable){variable->name, intern(g_getenv(variable->name))},
                            1);
        if (variable->value)
            g_setenv(variable->name, variable->value, TRUE);
    }
    return former;
}

void variables_restore(GArray *former)
{
    for (unsigned i = former->len; i-- > 0;) {
        const Variable *variable = &g_array_index(former, Variable, i);
        if (variable->value)
            g_setenv(variable->name, variable->value, TRUE);
        else
            g_unsetenv(variable->name);
    }
    g_array_unref(former);
}

int64_t schedules_next(const GArray *schedules, int64_t now)
{
    g_autoptr(GDateTime) today = g_date_time_new_from_unix_local(now / G_USEC_PER_SEC);
    int64_t next = INT64_MAX;
    for (int days = 0; days <= 7; days++) {
        g_autoptr(GDateTime) day = g_date_time_add_days(today, days);
        for (unsigned i = 0; i < schedules->len; i++) {
            const Schedule *schedule = &g_array_index(schedules, Schedule, i);
            g_autoptr(GDateTime) time = g_date_time_new_local(
                g_date_time_get_year(day), g_date_time_get_month(day),
                g_date_time_get_day_of_month(day), schedule->hour, schedule->minute, 0);
            int64_t moment = g_date_time_to_unix(time) * G_USEC_PER_SEC;
            if (moment > now &&
                (!schedule->weekday || schedule->weekday == g_date_time_get_day_of_week(day)))
                next = MIN(next, moment);
        }
    }
    return next;
}

const ErrorRule *error_rules_find(const ErrorRule *rules, const char *code)
{
    while (rules && strcmp(rules->code, code) != 0)
        rules = rules->earlier;
    return rules;
}
