#include "service/status.h"

#include <math.h>
#include <sys/statvfs.h>

#include "model/text_json.h"
#include "service/audit/audit_record.h"
#include "service/control.h"
#include "trail/trail.h"

enum {
    NEARLY_FULL_BYTES = 64 * 1024
};

void status_free(Status *status)
{
    state_free(status->state);
    home_free(status->home);
    json_decref(status->groups);
    json_decref(status->group_tables);
    g_free(status->error);
    g_free(status->warnings);
    g_free(status);
}

bool status_is_cut_over(const Status *status)
{
    return status->cutover.state >= CUTOVER_MOVED;
}

static bool read_pipeline(Status *status, GError **error)
{
    Home *home = status->home;
    if (!(status->state = state_open(home, error)) || !home_read_plan(home, error))
        return false;
    bool known = cutover_record_read(home, &status->cutover, error);
    cutover_record_clear(&status->cutover); /* its state and its time stay */
    const PipelineRecord *record = &status->state->pipeline;
    status->run_state = RUN_STOPPED;
    if (!status_is_cut_over(status)) {
        status->run_state = control_run_state(home, status->state);
        status->lag = control_lag(status->state, status->run_state);
    }
    status->retained = status->cutover.state == CUTOVER_DONE ? 0 : record->retained;
    status->trail_bytes = trail_size(home->trail);
    status->error = g_strdup(status->run_state == RUN_FAILED ? record->error : NULL);
    status->warnings = g_strdup(status->run_state < RUN_STOPPED ? record->warnings : NULL);
    return known;
}

/* What runs in the home may have no room left to record that itself. */
static void check_disk(Status *status)
{
    struct statvfs disk;
    if (!status->warnings && status->run_state < RUN_STOPPED &&
        statvfs(status->home->path, &disk) == 0 && disk.f_blocks &&
        (uint64_t)disk.f_bavail * disk.f_frsize < NEARLY_FULL_BYTES)
        status->warnings = g_strdup("the home's disk is full, so this status may be out of date, "
                                    "and the source holds its log until there is room");
}

Status *status_read(const Home *home, GError **error)
{
    g_autoptr(Status) status = g_new0(Status, 1);
    status->home = home_new(home->path);
    status->run_state = home_is_locked(home) ? RUN_LOADING : RUN_STOPPED;
    bool ok = (!home_has_pipeline(home) || read_pipeline(status, error)) &&
              status_read_groups(status, error);
    check_disk(status);
    return ok ? g_steal_pointer(&status) : NULL;
}

bool status_is_stale(const Status *status)
{
    return status->state && status->state->pipeline.prepared && status->run_state >= RUN_STOPPED &&
           status->cutover.state != CUTOVER_DONE;
}

void status_ask_source(Status *status, Stop *stop)
{
    g_autoptr(Job) job = state_job(status->state, status->home, stop);
    g_autoptr(GError) error = NULL;
    g_autoptr(Connection) source = job_open_source(job, stop, &error);
    LogStatus log;
    if (source && source->driver->source->status(source, job->pipeline, &log, &error))
        status->retained = log.retained;
    else if (error_is(error, ERROR_GAP))
        status->retained = 0;
    const char *known = status->state->pipeline.error;
    if (error && !(known && (error_is(error, ERROR_GAP) || g_str_equal(known, error->message))))
        state_set_text(&status->warnings, error->message);
}

static json_t *count_json(uint64_t number)
{
    return json_integer((json_int_t)number);
}

json_t *status_rounded(double number)
{
    return json_real(round(number * 1000) / 1000);
}

void status_put_changes(json_t *table, const uint64_t *changes, uint64_t discards)
{
    json_object_set_new(table, "inserts", count_json(changes[CHANGE_INSERT]));
    json_object_set_new(table, "updates", count_json(changes[CHANGE_UPDATE]));
    json_object_set_new(table, "deletes", count_json(changes[CHANGE_DELETE]));
    json_object_set_new(table, "truncates", count_json(changes[CHANGE_TRUNCATE]));
    json_object_set_new(table, "discards", count_json(discards));
}

/* Also gives how much of them all is loaded, by their sizes. */
static json_t *tables_json(const Status *status, double *progress)
{
    json_t *tables = json_array();
    double done = 0, weight = 0;
    for (unsigned i = 0; status->state && i < status->state->tables->len; i++) {
        const TableRecord *table = &g_array_index(status->state->tables, TableRecord, i);
        if (!table->has_rows)
            continue;
        double fraction = (double)table->permille / 1000;
        json_t *json = json_pack("{so ss sf so}", "name", text_shown_in_json(table->name), "state",
                                 table_state_name(table->state), "load_progress", fraction,
                                 "rows_loaded", count_json(table->rows_loaded));
        status_put_changes(json, table->counts.changes, table->counts.discards);
        json_object_set_new(json, "coerced", count_json(table->counts.coerced));
        json_array_append_new(tables, json);
        weight += (double)table->expected_bytes + 1;
        done += ((double)table->expected_bytes + 1) * fraction;
    }
    *progress = weight ? floor(done / weight * 1000) / 1000 : status->run_state == RUN_STREAMING;
    json_array_extend(tables, status->group_tables);
    return tables;
}

static json_t *stages_json(const Status *status, double progress)
{
    if (!status->state)
        return json_array();
    const PipelineRecord *record = &status->state->pipeline;
    bool streaming = status->run_state == RUN_STREAMING;
    bool loaded = progress == 1 && status->run_state != RUN_LOADING;
    const char *capture = "stopped", *load = loaded ? "done" : "stopped", *apply = "stopped";
    if (status->run_state == RUN_FAILED && record->refused_after)
        apply = "failed";
    if (status->run_state < RUN_STOPPED) {
        bool target = record->troubled & (1U << TROUBLE_TARGET);
        capture = record->troubled & (1U << TROUBLE_CAPTURE) ? "held up"
                  : record->prepared                         ? "running"
                                                             : "waiting";
        load = (target && !streaming) || record->troubled & (1U << TROUBLE_LATE) ? "held up"
               : loaded                                                          ? "done"
                                                                                 : "running";
        apply = !streaming ? "waiting" : target ? "held up" : "running";
    }
    return json_pack("[{ss ss} {ss ss} {ss ss}]", "name", "capture", "state", capture, "name",
                     "load", "state", load, "name", "apply", "state", apply);
}

json_t *status_json(const Status *status)
{
    static const PipelineRecord none;
    const PipelineRecord *record = status->state ? &status->state->pipeline : &none;
    const Home *home = status->home;
    double progress;
    json_t *tables = tables_json(status, &progress), *dropped = json_array();
    g_auto(GStrv) names = g_strsplit(record->dropped ?: "", "\n", -1);
    for (char **name = names; *name; name++)
        json_array_append_new(dropped, text_shown_in_json(*name));
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {"state", json_string(run_state_name(status->run_state))},
        {"lag_seconds", status_rounded(status->lag)},
        {"error", text_shown_in_json(status->error)},
        {"warning", text_shown_in_json(status->warnings)},
        {"pipeline", text_shown_in_json(record->name)},
        {"source", text_shown_in_json(home->source ? home->source->url : NULL)},
        {"target", text_shown_in_json(home->target ? home->target->url : NULL)},
        {"captured_csn", count_json(MAX(record->captured, record->counted_csn))},
        {"applied_csn", count_json(record->counted_csn)},
        {"flushed_csn", count_json(record->settled)},
        {"retained_bytes", count_json(status->retained)},
        {"trail_bytes", count_json(status->trail_bytes)},
        {"load_progress", status->state ? json_real(progress) : json_null()},
        {"cut_over_at", text_shown_in_json(status->cutover.time)},
        {"way_back", json_boolean(status->cutover.returns && !status_is_cut_over(status))},
        {"last_verify", audit_record_read(home)},
        {"stages", stages_json(status, progress)},
        {"groups", json_incref(status->groups)},
        {"tables", tables},
        {"dropped_tables", dropped},
    };
    json_t *document = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        json_object_set_new(document, fields[i].key, fields[i].value);
    return document;
}
