#include "engine/verify.h"

#include "cli/command.h"
#include "cli/display.h"
#include "cli/output.h"
#include "engine/watch.h"
#include "service/control.h"
#include "service/pipeline.h"

typedef struct {
    Job *job;
    GPtrArray *comparisons;
    GPtrArray *progress; /* the TableProgress of each comparison */
} Verification;

/* Generated columns are compared where the target has them. */
static Comparison *compare_route(const Job *job, const Route *route, GError **error)
{
    if (!route->existing)
        return comparison_new(route->source, NULL);
    const Table *selected = route->selected;
    g_autofree unsigned *columns = g_new(unsigned, selected->column_count + 1);
    unsigned count = 0;
    for (unsigned i = 0; i < selected->column_count; i++)
        if (!selected->columns[i].generated ||
            job_find_column(job, route->existing, selected->columns[i].name) >= 0)
            columns[count++] = i;
    g_autoptr(Table) source = table_project(selected, columns, count);
    g_autoptr(Table) target = job_match_columns(job, source, route->existing, error);
    if (!target) {
        error_hint(error, "add it there, or leave it out with --exclude-column");
        return NULL;
    }
    Comparison *comparison = comparison_new(source, target);
    comparison->adapter = adapter_new(job->source_driver, job->target_driver, source, target);
    return comparison;
}

/* With a home, the selection flags narrow the pipeline's own tables. */
static GHashTable *narrow(const Job *job, const Selection *selection, GError **error)
{
    g_autoptr(Plan) plan = plan_from_selection(selection, error);
    Naming naming = {job->source_driver->default_schema, job->source_driver->default_schema,
                     .strict = true};
    g_autoptr(GPtrArray) routes = plan ? plan_resolve(plan, job->catalog, &naming, error) : NULL;
    if (!routes)
        return NULL;
    GHashTable *wanted = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < routes->len; i++)
        if (!((Route *)routes->pdata[i])->structure_only)
            g_hash_table_add(wanted, ((Route *)routes->pdata[i])->whole);
    return wanted;
}

static bool plan_comparisons(Verification *verification, const Selection *narrower, GError **error)
{
    Job *job = verification->job;
    g_autoptr(Connection) source = job_open_source(job, job->stop, error);
    g_autoptr(Connection) target =
        source ? connection_open(job->target, OPEN_READ, job->stop, error) : NULL;
    if (!target || !job_resolve(job, source, target->driver, error) ||
        !job_find_targets(job, target, error))
        return false;
    g_autoptr(GHashTable) wanted = narrower ? narrow(job, narrower, error) : NULL;
    if (narrower && !wanted)
        return false;
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        if (!route->source || (wanted && !g_hash_table_contains(wanted, route->whole))) {
            route->progress->name = NULL;
            continue;
        }
        Comparison *comparison = compare_route(job, route, error);
        if (!comparison)
            return false;
        g_ptr_array_add(verification->comparisons, comparison);
        g_ptr_array_add(verification->progress, route->progress);
    }
    if (wanted && !verification->comparisons->len)
        return error_set(error, ERROR_FAILED,
                         "the selection matches none of the pipeline's tables");
    return true;
}

static void count_rows(void *context, unsigned comparison, size_t rows, size_t bytes)
{
    TableProgress *table = ((Verification *)context)->progress->pdata[comparison];
    table->rows += rows;
    table->bytes += bytes;
    table->state = table->rows >= table->expected_rows ? TABLE_LOADED : TABLE_LOADING;
}

static const char *const difference_names[] = {"missing", "extra", "different"};

static json_t *sample_json(const Sample *sample)
{
    json_t *columns = json_array();
    for (unsigned i = 0; sample->columns && i < sample->columns->len; i++) {
        const ColumnDifference *column = sample->columns->pdata[i];
        json_array_append_new(columns,
                              json_pack("{so so so}", "name", output_json_text(column->name),
                                        "source", output_json_text(column->source), "target",
                                        output_json_text(column->target)));
    }
    return json_pack("{ss so so}", "kind", difference_names[sample->kind], "key",
                     output_json_text(sample->key), "columns", columns);
}

static void print_json(const GPtrArray *comparisons, bool equal)
{
    json_t *tables = json_array();
    for (unsigned i = 0; i < comparisons->len; i++) {
        const Comparison *table = comparisons->pdata[i];
        json_t *samples = json_array();
        for (unsigned j = 0; j < table->samples->len; j++)
            json_array_append_new(samples, sample_json(table->samples->pdata[j]));
        json_array_append_new(
            tables,
            json_pack("{so sb sI sI sI sI sI so}", "name", output_json_text(table->source->label),
                      "on_target", table->target != NULL, "source_rows",
                      (json_int_t)table->source_rows, "target_rows", (json_int_t)table->target_rows,
                      "missing", (json_int_t)table->missing, "extra", (json_int_t)table->extra,
                      "different", (json_int_t)table->different, "samples", samples));
    }
    output_json(json_pack("{sb so}", "equal", equal, "tables", tables), false);
}

static void print_samples(const Comparison *table)
{
    output_styled(stdout, STYLE_BOLD, "\n%s%s\n", table->source->label,
                  table->target ? "" : " is not on the target");
    for (unsigned i = 0; i < table->samples->len; i++) {
        const Sample *sample = table->samples->pdata[i];
        output_styled(stdout, STYLE_PLAIN, "  %-9s  %s\n", difference_names[sample->kind],
                      sample->key);
        for (unsigned j = 0; sample->columns && j < sample->columns->len; j++) {
            const ColumnDifference *column = sample->columns->pdata[j];
            output_styled(stdout, STYLE_PLAIN, "             %s: source %s, target %s\n",
                          column->name, column->source, column->target);
        }
    }
}

static void print_text(const GPtrArray *comparisons, unsigned differing)
{
    g_autoptr(GPtrArray) grid = grid_new();
    uint64_t rows = 0;
    grid_add(grid, "Table", "Source rows", "Target rows", "Missing", "Extra", "Different", NULL);
    for (unsigned i = 0; i < comparisons->len; i++) {
        const Comparison *table = comparisons->pdata[i];
        rows += table->source_rows;
        grid_add(grid, table->source->label, short_count(table->source_rows).text,
                 short_count(table->target_rows).text, short_count(table->missing).text,
                 short_count(table->extra).text, short_count(table->different).text, NULL);
    }
    grid_print(grid, 1);
    for (unsigned i = 0; i < comparisons->len; i++)
        if (!comparison_equal(comparisons->pdata[i]))
            print_samples(comparisons->pdata[i]);
    const char *plural = comparisons->len == 1 ? "" : "s";
    if (differing)
        output_styled(stdout, STYLE_RED, "\nDifferences in %u of %u table%s.\n", differing,
                      comparisons->len, plural);
    else
        output_styled(stdout, STYLE_GREEN, "\nEqual: %u table%s, %s rows.\n", comparisons->len,
                      plural, short_count(rows).text);
}

static Job *job_of_home(const Invocation *invocation, Home *home, Plan *given, GError **error)
{
    const Selection *selection = &invocation->selection;
    if (selection->renames || selection->excluded_columns) {
        error_set(error, ERROR_USAGE,
                  "--rename and --exclude-column need SOURCE TARGET: a pipeline "
                  "is verified with its own");
        return NULL;
    }
    bool running = home_is_locked(home);
    if (running ? !control_wait(home, invocation->timeout, invocation->stop, error)
                : !home_require_pipeline(home, error) || !home_read_plan(home, error))
        return NULL;
    if (!running)
        log_warning("the pipeline is not running, so the target may be behind");
    plan_take_choices(home->plan, given);
    g_autoptr(State) state = state_open(home, error);
    return state ? state_job(state, home, invocation->stop) : NULL;
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    g_autoptr(Home) home = home_new(invocation->home);
    g_autoptr(Plan) plan = plan_from_selection(&invocation->selection, error);
    g_autoptr(Job) job = !plan                ? NULL
                         : invocation->source ? job_new(invocation->source, invocation->target,
                                                        plan, invocation->stop)
                                              : job_of_home(invocation, home, plan, error);
    g_autoptr(GPtrArray) comparisons =
        g_ptr_array_new_with_free_func((GDestroyNotify)comparison_free);
    g_autoptr(GPtrArray) progress = g_ptr_array_new();
    Verification verification = {job, comparisons, progress};
    bool narrowed = !invocation->source && !selection_is_empty(&invocation->selection);
    if (!job)
        return EXIT_FAILED;
    if (!plan_comparisons(&verification, narrowed ? &invocation->selection : NULL, error)) {
        pipeline_explain(error);
        return EXIT_FAILED;
    }
    Display *display = display_start(job, "comparing");
    bool ok = verify_run(job->source, job->target, comparisons, invocation->options.jobs,
                         count_rows, &verification, job->stop, error);
    display_stop(display);
    if (!ok)
        return EXIT_FAILED;

    unsigned differing = 0;
    for (unsigned i = 0; i < comparisons->len; i++)
        differing += !comparison_equal(comparisons->pdata[i]);
    if (invocation->json)
        print_json(comparisons, !differing);
    else
        print_text(comparisons, differing);
    fflush(stdout);
    if (differing && !invocation->source)
        log_info("note: rows that were written while verify ran show as differences too");
    return differing ? EXIT_FINDING : EXIT_DONE;
}

const Command verify_command = {
    .name = "verify",
    .arguments = "[SOURCE TARGET]",
    .endpoints = TAKES(0) | TAKES(2),
    .flags = FLAG_HOME | FLAG_SELECTION | FLAG_JOBS | FLAG_JSON | FLAG_TIMEOUT,
    .summary = "compare every value of every row",
    .description = "Compares the home's pipeline, once it has caught up, or any two databases. "
                   "Nothing\nshould be writing to them. Exits with 3 if they differ.",
    .example = "lockstep verify postgres://app@localhost/shop sqlite:shop.db",
    .run = run,
};
