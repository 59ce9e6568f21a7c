#include "base/file.h"
#include "cli/command.h"
#include "cli/display.h"
#include "cli/output.h"

typedef struct {
    const Driver *source, *target;
    bool exists, prepared;
} Situation;

static bool look(const Invocation *invocation, Situation *situation, GError **error)
{
    g_autoptr(Home) home = home_new(invocation->home);
    situation->exists = home_has_pipeline(home);
    if (situation->exists || !invocation->source) {
        g_autoptr(State) state = state_open(home, error);
        if (!state || !home_read_plan(home, error))
            return false;
        situation->prepared = state->pipeline.prepared;
    }
    return (situation->source = driver_for_endpoint(invocation->source ?: home->source, error)) &&
           (situation->target = driver_for_endpoint(invocation->target ?: home->target, error));
}

/* The flags outrank the record until something has been done. */
static bool choose(const Invocation *invocation, const Situation *situation, const Home *home,
                   Instantiation *record, GError **error)
{
    Approach old = record->approach, *new = &record->approach;
    new->start = invocation->approach.start ?: old.start ?: START_ONE_BY_ONE;
    new->method = invocation->approach.method
                      ?: new->start == old.start
                         ? old.method
                         : approach_default_method(new->start, situation->source);
    if ((situation->prepared || record->stage) &&
        (new->start != old.start || new->method != old.method)) {
        error_set(error, ERROR_FAILED, "the pipeline in %s has begun in another way", home->path);
        return error_hint(error, "to start again, run `lockstep teardown` first");
    }
    if (situation->target->broker) {
        error_set(error, ERROR_FAILED, "only lockstep itself can load the target's topics");
        return error_hint(error, "run `lockstep sync SOURCE TARGET`");
    }
    if (!approach_check(*new, situation->source, situation->target, error))
        return false;
    if (new->method != METHOD_LOAD && invocation->options.if_exists)
        return error_set(error, ERROR_USAGE, "--if-exists goes only with --instantiation load");
    bool two_steps = approach_has_first_step(*new, situation->source);
    if (invocation->source_only && !two_steps)
        return error_set(error, ERROR_USAGE, "%s needs no --source-only step on this source",
                         start_point_names[new->start]);
    if (!two_steps || invocation->source_only || situation->prepared)
        return true;
    error_set(error, ERROR_FAILED, "%s needs the source to be prepared first",
              start_point_names[new->start]);
    return error_hint(error, "run pre-all.sh, or this command with --source-only%s",
                      new->start == START_RESETLOGS
                          ? ", before the target leaves the source; one that has left already must "
                            "be made again"
                          : "");
}

static bool load(Pipeline *pipeline, Instantiation *record, GError **error)
{
    record->stage = INSTANTIATION_STARTED;
    if (!instantiation_write(pipeline->home, record, error))
        return false;
    Display *display = display_start(pipeline->job, "loading");
    bool ok = pipeline_run(pipeline, error) && stop_check(pipeline->job->stop, error);
    display_stop(display);
    display_summary(pipeline->job);
    instantiation_clear(record);
    record->stage = INSTANTIATION_CUT;
    return ok && (record->cuts = cuts_read(pipeline->job, error)) &&
           instantiation_write(pipeline->home, record, error);
}

static void list_not_carried(const Job *job)
{
    g_autoptr(GList) all =
        g_list_sort(g_hash_table_get_keys(job->not_carried), (GCompareFunc)strcmp);
    for (const GList *item = all; item; item = item->next)
        log_info("not carried: %s", (const char *)item->data);
}

static bool work(const Invocation *invocation, Home *home, Instantiation *record, GError **error)
{
    SyncRequest request = {
        .source = invocation->source,
        .target = invocation->target,
        .selection = &invocation->selection,
        .options = invocation->options,
        .until_caught_up = true,
    };
    g_autoptr(Pipeline) pipeline = instantiation_open(
        home, &request, record, invocation->source_only, invocation->stop, error);
    if (!pipeline)
        return false;
    if (invocation->source_only)
        return instantiation_prepare(pipeline, error);
    if (record->approach.method == METHOD_LOAD)
        return load(pipeline, record, error);
    if (!instantiation_cut(pipeline, record, error))
        return false;
    list_not_carried(pipeline->job);
    return true;
}

/* A file that an earlier run wrote may have been edited since. */
static bool write_ddl(const char *path, const char *ddl, bool again, GError **error)
{
    bool stays = again && g_file_test(path, G_FILE_TEST_EXISTS);
    if (!stays && !file_replace(path, ddl, error))
        return false;
    output_styled(stdout, STYLE_PLAIN, stays ? "%s is left as it is.\n" : "Wrote %s.\n", path);
    return true;
}

static void print_cuts(const GArray *cuts)
{
    for (unsigned i = 0; cuts && i < cuts->len; i++) {
        const TableCut *table = &g_array_index(cuts, TableCut, i);
        if (table->label && table->cut)
            output_styled(stdout, STYLE_PLAIN,
                          "Table %s instantiated at SCN %" G_GUINT64_FORMAT "\n", table->label,
                          table->cut);
        else if (table->label)
            output_styled(stdout, STYLE_PLAIN,
                          "Table %s has changed since the source was prepared: lockstep will load "
                          "it\n",
                          table->label);
    }
}

static void print_next_steps(const Instantiation *record, const Home *home, const Driver *source)
{
    Approach approach = record->approach;
    g_autofree char *quoted = g_shell_quote(home->path);
    if (record->stage == INSTANTIATION_STARTED) {
        output_styled(stdout, STYLE_PLAIN, "The pipeline has been started already.\n");
        return;
    }
    output_styled(stdout, STYLE_BOLD, "Next:\n");
    if (approach.method == METHOD_DDL_FILE)
        output_styled(stdout, STYLE_PLAIN, "  Read the DDL, and run it on the target.\n");
    if (approach_is_manual(approach) && approach.start != START_RESETLOGS)
        output_styled(stdout, STYLE_PLAIN, "  %s each table on the target as of its SCN%s%s\n",
                      approach.method == METHOD_NONE ? "Create and load" : "Load",
                      source->source->look_back
                          ? ". For the files: lockstep csv_exp -s SCHEMA / --home "
                          : ".",
                      source->source->look_back ? quoted : "");
    output_styled(stdout, STYLE_PLAIN, "  %s: lockstep sync --home %s\n",
                  approach.start == START_DDL_ONLY ? "To load the tables and follow them" : "Start",
                  quoted);
    if (approach.start != START_DDL_ONLY)
        output_styled(stdout, STYLE_PLAIN, "%s\n", source->source->while_stopped);
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    g_autoptr(Home) home = home_new(invocation->home);
    g_auto(Instantiation) record = {0};
    Situation situation = {0};
    if (!look(invocation, &situation, error) || !instantiation_read(home, &record, error) ||
        !choose(invocation, &situation, home, &record, error))
        return EXIT_FAILED;
    /* A load that has started is finished only once its cuts are stored. */
    bool done = record.stage && (record.approach.method != METHOD_LOAD || record.cuts->len);
    if (!done && !(invocation->source_only && situation.prepared) &&
        !work(invocation, home, &record, error))
        return EXIT_FAILED;
    if (invocation->source_only) {
        output_styled(stdout, STYLE_PLAIN, "The source is prepared. %s\n",
                      situation.source->source->while_stopped);
        return EXIT_DONE;
    }
    print_cuts(record.cuts);
    if (record.ddl && !write_ddl(invocation->ddl_file ?: DEFAULT_DDL_FILE, record.ddl, done, error))
        return EXIT_FAILED;
    print_next_steps(&record, home, situation.source);
    return EXIT_DONE;
}

const Command instantiate_command = {
    .name = "instantiate",
    .arguments = "[SOURCE TARGET]",
    .endpoints = TAKES(0) | TAKES(2),
    .flags = FLAG_HOME | FLAG_SELECTION | FLAG_IF_EXISTS | FLAG_JOBS | FLAG_LOAD | FLAG_INSTANTIATE,
    .summary = "prepare a pipeline, and give each table the SCN that it starts from",
    .description = "Does the work of the scripts that `setup` writes: prepares the source, prints "
                   "each\ntable's SCN, and makes the target's DDL or loads it. A bare `sync` then "
                   "goes on from\nthose SCNs. Run again, it prints the same.",
    .example = "lockstep instantiate postgres://app@old/shop mysql://app@new/shop --start-point "
               "single-scn",
    .run = run,
};
