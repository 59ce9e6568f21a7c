/* What a parameter file asks of every group's process, whatever its role. */
#include <stdlib.h>

#include "drivers/driver.h"
#include "service/groups/runner.h"

enum {
    TICK_MS = 200
};

void chores_announce(Runner *runner)
{
    const Settings *settings = runner->run.parameters->settings;
    group_report(&runner->run, "%s\n", settings->echo->str);
    for (unsigned i = 0; i < settings->notices->len; i++)
        log_info("%s", (const char *)settings->notices->pdata[i]);
}

void chores_set_variables(Runner *runner)
{
    const Settings *settings = runner->run.parameters->settings;
    g_autoptr(GArray) former = settings_set_variables(settings);
    for (unsigned i = 0; i < former->len; i++) {
        const Variable *found = &g_array_index(former, Variable, i);
        if (!g_array_index(settings->variables, Variable, i).value)
            group_report(&runner->run, "%s %s%s", found->name, found->value ? "= " : "is not set",
                         found->value ?: "");
    }
    tzset();
}

static bool execute(const Runner *runner, const TimedSql *sql, Stop *stop, GError **error)
{
    const Endpoint *database = runner->run.database;
    if (!database)
        return error_set(error, ERROR_FAILED, "%s: SQLEXEC needs a database, and none is named",
                         sql->origin);
    g_autoptr(Connection) connection = connection_open(database, OPEN_CLIENT, stop, error);
    return (connection &&
            connection->driver->sql->query(connection, sql->sql, NULL, NULL, error)) ||
           error_context(error, "%s: SQLEXEC", sql->origin);
}

bool chores_execute(Runner *runner, bool on_exit, GError **error)
{
    const GArray *statements = runner->run.parameters->settings->timed_sql;
    for (unsigned i = 0; i < statements->len; i++) {
        const TimedSql *sql = &g_array_index(statements, TimedSql, i);
        if (!sql->interval && sql->on_exit == on_exit &&
            !execute(runner, sql, on_exit ? NULL : runner->run.stop, error))
            return false;
    }
    return true;
}

bool chores_repeat_sql(Runner *runner, GError **error)
{
    const GArray *statements = runner->run.parameters->settings->timed_sql;
    g_autofree gint64 *last = g_new(gint64, statements->len);
    for (unsigned i = 0; i < statements->len; i++)
        last[i] = g_get_monotonic_time();
    while (statements->len && stop_sleep(runner->ending, TICK_MS, NULL)) {
        for (unsigned i = 0; i < statements->len; i++) {
            const TimedSql *sql = &g_array_index(statements, TimedSql, i);
            g_autoptr(GError) cause = NULL;
            if (!sql->interval || g_get_monotonic_time() - last[i] < sql->interval)
                continue;
            if (!execute(runner, sql, runner->ending, &cause) && error_is(cause, ERROR_RETRY))
                log_warning("%s", cause->message);
            else if (cause && !error_is(cause, ERROR_STOPPED))
                return error_pass(error, &cause);
            last[i] = g_get_monotonic_time();
        }
    }
    return true;
}

Timetable timetable_new(const Runner *runner)
{
    const ReportSettings *reports = &runner->run.parameters->settings->reports;
    int64_t now = g_get_real_time();
    return (Timetable){.statistics_at = schedules_next(reports->statistics, now),
                       .rollover_at = schedules_next(reports->rollovers, now),
                       .counted_at = now};
}

static double rate(uint64_t count, int64_t microseconds)
{
    return (double)count * G_USEC_PER_SEC / (double)MAX(microseconds, 1);
}

static void report_count(Runner *runner, Timetable *timetable, int64_t now)
{
    const ReportSettings *reports = &runner->run.parameters->settings->reports;
    group_notes_begin(&runner->run);
    uint64_t count = runner->operations, every = reports->count_records;
    group_notes_end(&runner->run);
    if (every ? count / every == timetable->counted / every
              : !reports->count_interval || now - timetable->counted_at < reports->count_interval)
        return;
    g_autofree char *rates = g_strdup_printf(
        " (rate %.0f, delta %.0f)", rate(count, now - (int64_t)runner->status.started_at),
        rate(count - timetable->counted, now - timetable->counted_at));
    if (count != timetable->counted)
        group_report(&runner->run, "%14" G_GUINT64_FORMAT " records processed as of %s%s", count,
                     local_time(now).text, reports->count_shows_rate ? rates : "");
    timetable->counted = count;
    timetable->counted_at = now;
}

void chores_keep_time(Runner *runner, Timetable *timetable)
{
    const ReportSettings *reports = &runner->run.parameters->settings->reports;
    int64_t now = g_get_real_time();
    report_count(runner, timetable, now);
    if (now >= timetable->statistics_at) {
        timetable->statistics_at = schedules_next(reports->statistics, now);
        report_statistics(runner);
    }
    if (now < timetable->rollover_at)
        return;
    timetable->rollover_at = schedules_next(reports->rollovers, now);
    report_statistics(runner);
    g_autoptr(GError) error = NULL;
    if (!report_roll_over(&error)) {
        log_warning("%s", error->message);
        return;
    }
    report_take_standard_error();
    report_banner(runner);
    chores_announce(runner);
    if (reports->resets)
        notes_reset(runner);
}
