#include <math.h>

#include "cli/command.h"
#include "cli/output.h"
#include "service/control.h"
#include "service/cutover/cutover_record.h"
#include "trail/trail.h"

enum {
    WATCH_MS = 1000
};

typedef struct {
    const Home *home;
    const State *state;
    RunState run_state;
    double lag;
    uint64_t retained;
    char *warnings;
    CutoverRecord cutover;
} Status;

/* A stopped pipeline's log grows unwatched, so ask the source. */
static void ask_source(Status *status, Stop *stop)
{
    g_autoptr(Job) job = state_job(status->state, status->home, stop);
    g_autoptr(GError) error = NULL;
    g_autoptr(Connection) source = job_open_source(job, stop, &error);
    LogStatus log;
    if (source && source->driver->source->status(source, job->pipeline, &log, &error))
        status->retained = log.retained;
    else if (error_is(error, ERROR_GAP))
        status->retained = 0;
    if (error && !(status->state->pipeline.error && error_is(error, ERROR_GAP)))
        state_set_text(&status->warnings, error->message);
}

static bool is_cut_over(const Status *status)
{
    return status->cutover.state >= CUTOVER_MOVED;
}

static json_t *count_json(uint64_t number)
{
    return json_integer((json_int_t)number);
}

static void print_json(const Status *status, bool one_line)
{
    const PipelineRecord *record = &status->state->pipeline;
    json_t *tables = json_array();
    for (unsigned i = 0; i < status->state->tables->len; i++) {
        const TableRecord *table = &g_array_index(status->state->tables, TableRecord, i);
        const uint64_t *changes = table->counts.changes;
        if (table->has_rows)
            json_array_append_new(tables, json_pack("{so ss sf so so so so so so so}", "name",
                                                    output_json_text(table->name), "state",
                                                    table_state_name(table->state), "load_progress",
                                                    (double)table->permille / 1000, "rows_loaded",
                                                    count_json(table->rows_loaded), "inserts",
                                                    count_json(changes[CHANGE_INSERT]), "updates",
                                                    count_json(changes[CHANGE_UPDATE]), "deletes",
                                                    count_json(changes[CHANGE_DELETE]), "truncates",
                                                    count_json(changes[CHANGE_TRUNCATE]),
                                                    "discards", count_json(table->counts.discards),
                                                    "coerced", count_json(table->counts.coerced)));
    }
    json_t *dropped = json_array();
    g_auto(GStrv) names = g_strsplit(record->dropped ?: "", "\n", -1);
    for (char **name = names; *name; name++)
        json_array_append_new(dropped, output_json_text(*name));
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {"state", json_string(run_state_name(status->run_state))},
        {"lag_seconds", json_real(round(status->lag * 1000) / 1000)},
        {"error", output_json_text(status->run_state == RUN_FAILED ? record->error : NULL)},
        {"warning", output_json_text(status->warnings)},
        {"pipeline", output_json_text(record->name)},
        {"source", output_json_text(status->home->source->url)},
        {"target", output_json_text(status->home->target->url)},
        {"captured_csn", count_json(MAX(record->captured, record->counted_csn))},
        {"applied_csn", count_json(record->counted_csn)},
        {"flushed_csn", count_json(record->settled)},
        {"retained_bytes", count_json(status->retained)},
        {"trail_bytes", count_json(trail_size(status->home->trail))},
        {"cut_over_at", output_json_text(status->cutover.time)},
        {"way_back", json_boolean(status->cutover.returns && !is_cut_over(status))},
        {"tables", tables},
        {"dropped_tables", dropped},
    };
    json_t *document = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        json_object_set_new(document, fields[i].key, fields[i].value);
    output_json(document, one_line);
}

static void print_tables(const State *state)
{
    g_autoptr(GPtrArray) grid = grid_new();
    grid_add(grid, "Table", "State", "Rows loaded", "Inserts", "Updates", "Deletes", "Discards",
             "Coerced", NULL);
    for (unsigned i = 0; i < state->tables->len; i++) {
        const TableRecord *table = &g_array_index(state->tables, TableRecord, i);
        const uint64_t *changes = table->counts.changes;
        g_autofree char *stage =
            g_strdup_printf(table->state == TABLE_LOADING ? "%s %d%%" : "%s",
                            table_state_name(table->state), (int)(table->permille / 10));
        if (table->has_rows)
            grid_add(
                grid, table->name, stage, short_count(table->rows_loaded).text,
                short_count(changes[CHANGE_INSERT]).text, short_count(changes[CHANGE_UPDATE]).text,
                short_count(changes[CHANGE_DELETE]).text, short_count(table->counts.discards).text,
                short_count(table->counts.coerced).text, NULL);
    }
    grid_print(grid, 2);
}

static void print_text(const Status *status)
{
    static const Style styles[] = {STYLE_BOLD, STYLE_GREEN, STYLE_YELLOW, STYLE_RED};
    const PipelineRecord *record = &status->state->pipeline;
    printf("State:     ");
    output_styled(stdout, styles[status->run_state], "%s\n", run_state_name(status->run_state));
    output_styled(
        stdout, STYLE_PLAIN,
        "Source:    %s\nTarget:    %s\nLag:       %s\n"
        "Position:  captured CSN %" G_GUINT64_FORMAT ", applied CSN %" G_GUINT64_FORMAT "\n"
        "Retained:  %s of log on the source, %s of trail\n",
        status->home->source->url, status->home->target->url, short_duration(status->lag).text,
        MAX(record->captured, record->counted_csn), record->counted_csn,
        short_size(status->retained).text, short_size(trail_size(status->home->trail)).text);
    if (status->cutover.time)
        output_styled(stdout, STYLE_BOLD, "Cutover:   cut over at %s; %s\n", status->cutover.time,
                      !is_cut_over(status) ? "this pipeline is the way back"
                      : status->cutover.state == CUTOVER_DONE
                          ? "the target is the application's now"
                          : "`lockstep cutover` has not finished");
    if (status->run_state == RUN_FAILED)
        output_styled(stdout, STYLE_RED, "Error:     %s\n", record->error);
    if (status->warnings)
        output_styled(stdout, STYLE_YELLOW, "Warning:   %s\n", status->warnings);
    g_auto(GStrv) dropped = g_strsplit(record->dropped ?: "", "\n", -1);
    for (char **name = dropped; *name; name++)
        output_styled(stdout, STYLE_YELLOW, "Dropped:   %s, which the target still has\n", *name);
    putchar('\n');
    print_tables(status->state);
}

static ExitStatus show(const Invocation *invocation, GError **error)
{
    g_autoptr(Home) home = home_new(invocation->home);
    /* A first `sync` holds the lock through preflight, before there is any state to read. */
    while (home_is_locked(home) && !home_has_pipeline(home))
        if (!stop_sleep(invocation->stop, 20, error))
            return EXIT_FAILED;
    g_autoptr(State) state = state_open(home, error);
    if (!state || !home_read_plan(home, error))
        return EXIT_FAILED;
    Status status = {home, state, control_run_state(home, state), 0, state->pipeline.retained,
                     NULL, {0}};
    bool known = cutover_record_read(home, &status.cutover, error);
    cutover_record_clear(&status.cutover); /* its state and its time stay */
    if (!known)
        return EXIT_FAILED;
    if (is_cut_over(&status))
        status.run_state = RUN_STOPPED;
    else
        status.lag = control_lag(state, status.run_state);
    if (status.cutover.state == CUTOVER_DONE)
        status.retained = 0;
    else if (status.run_state < RUN_STOPPED)
        status.warnings = g_strdup(state->pipeline.warnings);
    else if (state->pipeline.prepared)
        ask_source(&status, invocation->stop);

    if (invocation->watch && !invocation->json)
        fputs(output_is_terminal(stdout) ? "\033[H\033[J" : "\n", stdout);
    if (invocation->json)
        print_json(&status, invocation->watch);
    else
        print_text(&status);
    g_free(status.warnings);
    return status.run_state < RUN_STOPPED ? EXIT_DONE : EXIT_FINDING;
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    ExitStatus status;
    while ((status = show(invocation, error)) != EXIT_FAILED && invocation->watch &&
           fflush(stdout) == 0 && stop_sleep(invocation->stop, WATCH_MS, NULL))
        ;
    return status;
}

const Command status_command = {
    .name = "status",
    .arguments = "",
    .endpoints = TAKES(0),
    .flags = FLAG_HOME | FLAG_JSON | FLAG_WATCH,
    .summary = "show the pipeline's state, lag and counts",
    .description = "Shows the state, the lag, the log that the source retains, and each table's "
                   "progress\nand counts. Exits with 3 if the pipeline is stopped or has failed.",
    .example = "lockstep status --watch",
    .run = run,
};
