#include "service/status.h"
#include "cli/command.h"
#include "service/http/monitor.h"

enum {
    WATCH_MS = 1000
};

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

static void print_groups(const json_t *groups)
{
    g_autoptr(GPtrArray) grid = grid_new();
    grid_add(grid, "Group", "Kind", "State", "Lag", NULL);
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const char *name, *kind, *state;
        double lag;
        if (json_unpack(json_array_get(groups, i), "{ss ss ss sf}", "name", &name, "kind", &kind,
                        "state", &state, "lag_seconds", &lag) == 0)
            grid_add(grid, name, kind, state, short_duration(lag).text, NULL);
    }
    grid_print(grid, 3);
}

/* A failure has its own hint. */
static void print_next_steps(const Invocation *invocation, const Status *status)
{
    const Driver *source = driver_for_endpoint(status->home->source, NULL);
    g_autofree char *home = flags_home(invocation);
    output_styled(stdout, STYLE_YELLOW, "Next:      lockstep sync%s, or lockstep teardown%s\n",
                  home, home);
    if (source && source->source && status->state->pipeline.prepared)
        output_styled(stdout, STYLE_PLAIN, "           %s\n", source->source->while_stopped);
}

static void print_text(const Invocation *invocation, const Status *status)
{
    static const Style styles[] = {STYLE_BOLD, STYLE_GREEN, STYLE_YELLOW, STYLE_RED};
    const PipelineRecord *record = status->state ? &status->state->pipeline : NULL;
    printf("State:     ");
    output_styled(stdout, styles[status->run_state], "%s\n", run_state_name(status->run_state));
    if (record)
        output_styled(stdout, STYLE_PLAIN, "Source:    %s\nTarget:    %s\n",
                      status->home->source->url, status->home->target->url);
    printf("Lag:       %s\n", short_duration(status->lag).text);
    if (record)
        printf("Position:  captured CSN %" G_GUINT64_FORMAT ", applied CSN %" G_GUINT64_FORMAT "\n",
               MAX(record->captured, record->counted_csn), record->counted_csn);
    printf("Retained:  %s of log on the source, %s of trail\n", short_size(status->retained).text,
           short_size(status->trail_bytes).text);
    if (status->cutover.time)
        output_styled(stdout, STYLE_BOLD, "Cutover:   cut over at %s; %s\n", status->cutover.time,
                      !status_is_cut_over(status) ? "this pipeline is the way back"
                      : status->cutover.state == CUTOVER_DONE
                          ? "the target is the application's now"
                          : "`lockstep cutover` has not finished");
    if (status->error)
        output_styled(stdout, STYLE_RED, "Error:     %s\n", status->error);
    if (status->warnings)
        output_styled(stdout, STYLE_YELLOW, "Warning:   %s\n", status->warnings);
    if (record && status->run_state == RUN_STOPPED && !status_is_cut_over(status))
        print_next_steps(invocation, status);
    g_auto(GStrv) dropped = g_strsplit(record && record->dropped ? record->dropped : "", "\n", -1);
    for (char **name = dropped; *name; name++)
        output_styled(stdout, STYLE_YELLOW, "Dropped:   %s, which the target still has\n", *name);
    if (json_array_size(status->groups)) {
        putchar('\n');
        print_groups(status->groups);
    }
    if (record) {
        putchar('\n');
        print_tables(status->state);
    }
}

static Status *read_status(const Home *home, const Stop *stop, GError **error)
{
    /* A first `sync` holds the lock through preflight, before there is any state to read. */
    while (home_is_locked(home) && !home_has_pipeline(home))
        if (!stop_sleep(stop, 20, error))
            return NULL;
    g_autoptr(Status) status = status_read(home, error);
    if (!status || status->state || json_array_size(status->groups))
        return g_steal_pointer(&status);
    return home_require_pipeline(home, error) ? status_read(home, error) : NULL;
}

static ExitStatus show(const Invocation *invocation, GError **error)
{
    g_autoptr(Home) home = home_new(invocation->home);
    g_autoptr(Status) status = read_status(home, invocation->stop, error);
    if (!status)
        return EXIT_FAILED;
    if (status_is_stale(status))
        status_ask_source(status, invocation->stop);

    if (invocation->watch && !invocation->json)
        fputs(output_is_terminal(stdout) ? "\033[H\033[J" : "\n", stdout);
    if (invocation->json)
        output_json(status_json(status), invocation->watch);
    else
        print_text(invocation, status);
    return status->run_state < RUN_STOPPED ? EXIT_DONE : EXIT_FINDING;
}

static ExitStatus serve(const Invocation *invocation, GError **error)
{
    if (invocation->json || invocation->watch) {
        error_set(error, ERROR_USAGE, "--listen goes with neither --json nor --watch");
        return EXIT_FAILED;
    }
    g_autoptr(Home) home = home_new(invocation->home);
    g_autoptr(Status) status = read_status(home, invocation->stop, error);
    g_autoptr(Monitor) monitor =
        status ? monitor_start(home, invocation->listen.host, invocation->listen.port, error)
               : NULL;
    if (!monitor)
        return EXIT_FAILED;
    g_clear_pointer(&status, status_free);
    monitor_announce(monitor);
    stop_sleep(invocation->stop, -1, NULL);
    return EXIT_DONE;
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    if (invocation->given & FLAG_LISTEN)
        return serve(invocation, error);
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
    .flags = FLAG_HOME | FLAG_JSON | FLAG_WATCH | FLAG_LISTEN,
    .summary = "show the pipeline's state, lag and counts",
    .description = "Shows the state, the lag, the log that the source retains, and each table's "
                   "progress\nand counts. Exits with 3 if the pipeline is stopped or has failed. "
                   "With --listen it\n"
                   "serves the dashboard and metrics instead, whether or not the pipeline runs.",
    .example = "lockstep status --watch",
    .run = run,
};
