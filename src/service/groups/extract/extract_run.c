/* The Extract's process. It settles the source, captures until something changes there, and then
 * does both again. Any failure of capture may be the first sign of such a change, so it stands only
 * if it comes again in the same place. */
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "engine/revise/watch.h"
#include "service/failover.h"
#include "service/groups/extract/extractor.h"
#include "service/net/pump.h"
#include "service/run/keeper.h"
#include "service/run/lane.h"

enum {
    TICK_MS = 200,
    POLL_MS = 10,
    FALSE_ALARM_LIMIT = 5,
    LOG_END_PATIENCE = 3 * G_USEC_PER_SEC,
};

typedef enum {
    LANE_CAPTURE,
    LANE_WATCH,
    LANE_KEEPER,
    LANE_OUTPUT, /* goes on through all changes of the source */
    LANE_COUNT,
} LaneName;

typedef struct {
    GroupRun *run;
    Extractor *extractor;
    const Output *plain; /* the trail that it captures into, or NULL */
    Lane lanes[LANE_COUNT];
    int wake;
    Tap *tap;
    GHashTable *moved, *reported;
    bool troubled;
    bool doubted; /* capture has failed, and has had its second chance */

    int64_t end;       /* END, or 0 */
    _Atomic Csn until; /* the outputs may stop there */
    bool at_end;

    /* SEND asks for the source to be settled again. */
    atomic_uint asked, served;
    atomic_bool rolls_over, over;
} Extract;

static bool task_capture(Lane *lane, GError **error)
{
    const Extract *extract = lane->context;
    const Extractor *extractor = extract->extractor;
    return capture_run_tapped(lane->job, extractor->own->trail, extractor->request.trail_limits,
                              tap_for_capture(extract->tap), lane->stop, error);
}

static bool task_watch(Lane *lane, GError **error)
{
    return watch_run(lane->job, lane->stop, error);
}

static bool task_keep(Lane *lane, G_GNUC_UNUSED GError **error)
{
    const Extractor *extractor = ((const Extract *)lane->context)->extractor;
    keeper_run(extractor->pipeline.state, lane->job, extractor->own, lane->stop);
    return true;
}

static bool task_output(Lane *lane, GError **error)
{
    Extract *extract = lane->context;
    GroupRun *run = extract->run;
    return extract->plain ? extract_tally(run, extract->plain->name, lane->csn, lane->stop, error)
                          : pump_forward(run, extract->extractor->own->trail, &extract->until,
                                         lane->stop, error);
}

/* Returns the time up to which the trail has all. */
static int64_t note_progress(Extract *extract, const GError *own_trouble)
{
    Progress *progress = extract->extractor->pipeline.job->progress;
    g_autoptr(GError) trouble = own_trouble ? g_error_copy(own_trouble) : NULL;
    g_mutex_lock(&progress->lock);
    const char *text = progress->troubles[TROUBLE_CAPTURE] ?: progress->troubles[TROUBLE_WATCH];
    if (text && !trouble)
        error_set(&trouble, ERROR_RETRY, "%s", text);
    Checkpoint checkpoint = {.read.csn = progress->captured,
                             .time = MAX(progress->current_at, progress->applied_time)};
    int64_t current_at = progress->current_at;
    uint64_t retained = progress->retained;
    g_mutex_unlock(&progress->lock);
    group_note_retained(extract->run, retained);

    checkpoint.time = checkpoint.time ?: (int64_t)extract->run->last->time;
    checkpoint.time = checkpoint.time ?: extract->extractor->record.prepared_at;
    checkpoint.lag = checkpoint.time ? g_get_real_time() - checkpoint.time : 0;
    if (extract->plain)
        group_note_lag(extract->run, checkpoint.lag);
    else
        group_note_checkpoint(extract->run, &checkpoint);
    if (trouble || extract->troubled)
        group_note_trouble(extract->run, trouble);
    extract->troubled = trouble != NULL;
    return current_at;
}

static void report_tables(Extract *extract)
{
    const GPtrArray *routes = extract->extractor->pipeline.job->routes;
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (route->if_exists != (IfExists)ROWS_PASSED_OVER &&
            g_hash_table_add(extract->reported, (char *)route->whole->label))
            group_report_table(extract->run, extractor_wish(extract->extractor, route->whole).rule,
                               route->source);
    }
}

static bool roll_over(Extract *extract, GError **error)
{
    Extractor *extractor = extract->extractor;
    json_int_t rollovers = (json_int_t)extract->run->record->rollovers;
    if (!atomic_exchange(&extract->rolls_over, false) && extractor->record.rollovers == rollovers)
        return true;
    g_autoptr(TrailWriter) writer =
        trail_writer_open(extractor->own->trail, extractor->pipeline.job->source_identity, NULL,
                          (TrailLimits){.file_size = 1}, error);
    extractor->record.rollovers = rollovers;
    return writer && extractor_save_record(extractor, error);
}

/* Returns when a lane has ended, or the source must be settled again, or the END has come. */
static bool await_news(Extract *extract, bool *of_capture, GError **error)
{
    while (stop_poll(extract->run->stop, extract->wake, POLLIN, TICK_MS, NULL, error)) {
        eventfd_read(extract->wake, &(eventfd_t){0});
        int64_t current_at = note_progress(extract, NULL);
        for (LaneName name = 0; name < LANE_COUNT; name++) {
            g_autoptr(GError) failure = NULL;
            if (!lane_reap(&extract->lanes[name], &failure))
                continue;
            *of_capture = name != LANE_OUTPUT;
            extract->at_end = name == LANE_CAPTURE && error_is(failure, ERROR_STOPPED) &&
                              !stop_triggered(extract->run->stop);
            return extract->at_end || !failure || error_pass(error, &failure);
        }
        extract->at_end = extract->end && current_at > extract->end;
        if (extract->at_end || extract->asked != extract->served)
            return true;
    }
    return false;
}

static bool capture(Extract *extract, bool *of_capture, GError **error)
{
    static const LaneTask tasks[] = {task_capture, task_watch, task_keep, task_output};
    Extractor *extractor = extract->extractor;
    unsigned asked = extract->asked;
    if (!extractor_settle(extractor, error) || !roll_over(extract, error))
        return false;
    extract->served = asked;
    report_tables(extract);
    g_autoptr(Tap) tap = extract->tap = tap_open(extractor, extract->moved, error);
    if (!tap)
        return false;
    if (!extractor->record.started) {
        extractor->record.started = true;
        if (!extractor_save_record(extractor, error))
            return false;
    }
    for (LaneName name = 0; name < LANE_COUNT; name++)
        if (!extract->lanes[name].task)
            lane_start(&extract->lanes[name], tasks[name]);
    group_note_running(extract->run);
    bool ok = await_news(extract, of_capture, error);
    for (LaneName name = 0; name < LANE_OUTPUT; name++)
        lane_cancel(&extract->lanes[name]);
    return ok;
}

static bool keep_capturing(Extract *extract, GError **error)
{
    Extractor *extractor = extract->extractor;
    Job *job = extractor->pipeline.job;
    Backoff backoff = {0};
    unsigned alarms = 0;
    while (!extract->at_end) {
        g_autoptr(GError) cause = NULL;
        bool of_capture = false;
        Csn before = extractor->captured;
        extractor->revised = false;
        if (capture(extract, &of_capture, &cause))
            continue;
        if (failover_is_due(job, cause)) {
            if (!extractor_fail_over(extractor, error))
                return false;
            continue;
        }
        alarms = extractor->revised || extractor->captured != before ? 1 : alarms + 1;
        if (error_is(cause, ERROR_SCHEMA) ? alarms <= FALSE_ALARM_LIMIT
                                          : of_capture && error_is(cause, ERROR_FAILED) &&
                                                (extractor->revised || !extract->doubted)) {
            extract->doubted = !error_is(cause, ERROR_SCHEMA);
            continue;
        }
        if (error_is(cause, ERROR_RETRY))
            note_progress(extract, cause);
        if (!backoff_retry(&backoff, extractor->stop, &cause))
            return error_pass(error, &cause);
    }
    return true;
}

static bool check_outputs(const GroupRun *run, GError **error)
{
    const GArray *outputs = run->parameters->settings->outputs;
    if (!outputs->len || !run->parameters->rules->len) {
        error_set(error, ERROR_FAILED, "the parameter file of EXTRACT %s has no %s",
                  run->record->name, outputs->len ? "TABLE statement" : "trail");
        return error_hint(error, "it needs a line such as EXTTRAIL ./dirdat/aa, and then one such "
                                 "as TABLE sales.*;");
    }
    for (unsigned i = 0; i < outputs->len; i++) {
        const Output *output = &g_array_index(outputs, Output, i);
        if (output->kind != OUTPUT_TRAIL && output->kind != OUTPUT_REMOTE_TRAIL)
            return error_set(error, ERROR_FAILED,
                             "%s: only an Extract added with SOURCEISTABLE writes a file or a task",
                             output->origin);
        if (!group_find_trail(run, output, error))
            return false;
    }
    return true;
}

/* A private trail may hold what its outputs lack, so an Extract that has used one keeps to it. */
static bool choose_trail(Extract *extract, GError **error)
{
    Extractor *extractor = extract->extractor;
    const char *private = extractor_private_trail(extractor);
    if (!extractor->record.started || extractor->record.trail != private)
        extract->plain = extractor_plain_output(extractor);
    if (extract->plain)
        extractor->request.trail_limits.file_size =
            group_find_trail(extract->run, extract->plain, NULL)->megabytes << 20;
    return extractor_move_trail(extractor, extract->plain ? extract->plain->name : private, error);
}

static bool get_ready(Extract *extract, GError **error)
{
    GroupRun *run = extract->run;
    Extractor *extractor = extract->extractor;
    ExtractRecord *record = &extractor->record;
    const Settings *settings = run->parameters->settings;
    /* A source that is away at the start is not waited for. */
    g_autoptr(Connection) source = connection_open(run->database, OPEN_READ, run->stop, error);
    if (!source || !extractor_place(extractor, run->record, run->last, error) ||
        !choose_trail(extract, error))
        return false;
    run->surroundings =
        (Surroundings){run->record->name, source->database, intern(source->version)};
    extract->lanes[LANE_OUTPUT].csn = run->last->csn ?: (Csn)record->skip_to;
    record->skip_to = MAX(record->skip_to, (json_int_t)MIN(run->start.after, G_MAXINT64));
    if (!record->started && settings->begin && settings->begin < record->prepared_at) {
        error_set(error, ERROR_FAILED,
                  "its parameter file has a BEGIN before %s, where it was added",
                  local_time(record->prepared_at).text);
        return error_hint(error, "take that out, and give the time to ALTER EXTRACT %s, BEGIN",
                          extractor->name);
    }
    if (!record->started)
        record->skip_before = MAX(record->skip_before, settings->begin);
    extract->end = settings->ends_at_start ? g_get_real_time() : settings->end;
    extractor->waives_until = run->start.skips_transaction ? CSN_NEVER : 0;
    return true;
}

/* The outputs get all that was captured. */
static bool drain(Extract *extract, GError **error)
{
    Lane *lane = &extract->lanes[LANE_OUTPUT];
    if (extract->plain)
        return true;
    if (!extractor_read_captured(extract->extractor, error))
        return false;
    extract->until = extract->extractor->captured;
    g_autoptr(GError) failure = NULL;
    while (lane->task && !lane_reap(lane, &failure))
        if (!stop_sleep(extract->run->stop, POLL_MS, error))
            return false;
    return !failure || error_pass(error, &failure);
}

static bool run_lanes(Extract *extract, GError **error)
{
    static const Trouble troubles[] = {TROUBLE_CAPTURE, TROUBLE_WATCH, TROUBLE_WATCH,
                                       TROUBLE_TARGET};
    Extractor *extractor = extract->extractor;
    for (LaneName name = 0; name < LANE_COUNT; name++) {
        Lane *lane = &extract->lanes[name];
        *lane = (Lane){extract,
                       name == LANE_OUTPUT ? NULL : extractor->stop,
                       extract->wake,
                       troubles[name],
                       extractor->pipeline.job,
                       .csn = lane->csn};
    }
    bool ok = keep_capturing(extract, error) && drain(extract, error);
    lane_cancel(&extract->lanes[LANE_OUTPUT]);
    if (ok)
        log_info("its END has come");
    return ok;
}

static bool run_extract(GroupRun *run, GError **error)
{
    g_autoptr(Extractor) extractor = check_outputs(run, error) ? extractor_open(run, error) : NULL;
    if (!extractor)
        return false;
    g_autoptr(GHashTable) moved = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) reported = g_hash_table_new(NULL, NULL);
    Extract extract = {.run = run,
                       .extractor = extractor,
                       .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                       .moved = moved,
                       .reported = reported,
                       .asked = 1,
                       .until = CSN_NEVER};
    group_set_role_data(run, &extract);
    bool ok = get_ready(&extract, error) && run_lanes(&extract, error);
    extract.over = true;
    group_set_role_data(run, NULL);
    close(extract.wake);
    return ok || extractor_explain(extractor, error);
}

/* Whether its trails soon have all that the source had committed when it was asked. */
static bool reaches_log_end(const Extract *extract)
{
    Progress *progress = extract->extractor->pipeline.job->progress;
    int64_t asked_at = g_get_real_time(), deadline = g_get_monotonic_time() + LOG_END_PATIENCE;
    Csn end = CSN_NEVER;
    do {
        PROGRESS_LOCKED(progress);
        if (end == CSN_NEVER && progress->current_at >= asked_at)
            end = progress->captured;
    } while ((end == CSN_NEVER || (!extract->plain && extract->run->forwarded < end)) &&
             g_get_monotonic_time() < deadline && stop_sleep(extract->run->stop, POLL_MS, NULL));
    return end != CSN_NEVER && (extract->plain || extract->run->forwarded >= end);
}

static bool answer(GroupRun *run, const char *const *words, GString *reply, GError **error)
{
    Extract *extract = run->role_data;
    if (g_ascii_strcasecmp(words[0], "LOGEND") == 0)
        return g_string_append(reply,
                               extract->served && reaches_log_end(extract) ? "YES\n" : "NO\n");
    bool rolls_over = g_ascii_strcasecmp(words[0], "ROLLOVER") == 0;
    if (!rolls_over && g_ascii_strcasecmp(words[0], "TRANDATA") != 0)
        return false;
    if (rolls_over && (!extract->served || !extract->plain)) {
        error_set(error, ERROR_FAILED, "EXTRACT %s cannot roll its trails over now",
                  run->record->name);
        return error_hint(error, "stop it, and run ALTER EXTRACT %s, ETROLLOVER",
                          run->record->name);
    }
    if (rolls_over)
        extract->rolls_over = true;
    unsigned asked = ++extract->asked;
    eventfd_write(extract->wake, 1);
    while (extract->served < asked && !extract->over)
        if (!stop_sleep(run->stop, POLL_MS, error))
            return false;
    g_string_append(reply, "Request processed.\n");
    return extract->served >= asked ||
           error_set(error, ERROR_FAILED, "EXTRACT %s has ended; its report says why",
                     run->record->name);
}

const Role extract_role = {
    .title = "Extract", .run = run_extract, .send = answer, .remove = extractor_remove};
