#include "cli/command.h"
#include "cli/display.h"
#include "cli/output.h"
#include "model/text_json.h"
#include "service/audit/audit.h"

static const char *const difference_names[] = {"missing", "extra", "different"};

static json_t *sample_json(const Sample *sample)
{
    json_t *columns = json_array();
    for (unsigned i = 0; sample->columns && i < sample->columns->len; i++) {
        const ColumnDifference *column = sample->columns->pdata[i];
        json_array_append_new(columns,
                              json_pack("{so so so}", "name", text_shown_in_json(column->name),
                                        "source", text_shown_in_json(column->source), "target",
                                        text_shown_in_json(column->target)));
    }
    return json_pack("{ss so so}", "kind", difference_names[sample->kind], "key",
                     text_shown_in_json(sample->key), "columns", columns);
}

static json_t *table_json(const AuditedTable *table, bool repair)
{
    const Comparison *found = table->found;
    json_t *samples = json_array();
    for (unsigned i = 0; i < found->samples->len; i++)
        json_array_append_new(samples, sample_json(found->samples->pdata[i]));
    json_t *json = json_pack(
        "{so sb sb sb sI sI sI sI sI so}", "name", text_shown_in_json(found->source->label),
        "equal", table->equal, "behind", table->behind, "on_target", found->target != NULL,
        "source_rows", (json_int_t)found->source_rows, "target_rows",
        (json_int_t)found->target_rows, "missing", (json_int_t)found->missing, "extra",
        (json_int_t)found->extra, "different", (json_int_t)found->different, "samples", samples);
    if (repair)
        json_object_set_new(
            json, "repair",
            json_pack("{sI sI sI so}", "inserted", (json_int_t)table->mended[DIFFERENCE_MISSING],
                      "deleted", (json_int_t)table->mended[DIFFERENCE_EXTRA], "updated",
                      (json_int_t)table->mended[DIFFERENCE_DIFFERENT], "error",
                      table->equal ? json_null() : text_shown_in_json(table->obstacle)));
    return json;
}

static void print_json(const Audit *audit, bool equal, bool repair)
{
    json_t *tables = json_array();
    for (unsigned i = 0; i < audit->tables->len; i++)
        json_array_append_new(tables, table_json(audit->tables->pdata[i], repair));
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

static void print_repair(const AuditedTable *table)
{
    const uint64_t *mended = table->mended;
    if (mended[DIFFERENCE_MISSING] || mended[DIFFERENCE_EXTRA] || mended[DIFFERENCE_DIFFERENT])
        output_styled(stdout, STYLE_PLAIN, "  %s %s: %s inserted, %s deleted, %s updated\n",
                      table->behind ? "brought up to date" : "mended", table->found->source->label,
                      short_count(mended[DIFFERENCE_MISSING]).text,
                      short_count(mended[DIFFERENCE_EXTRA]).text,
                      short_count(mended[DIFFERENCE_DIFFERENT]).text);
    if (!table->equal)
        output_styled(stdout, STYLE_RED, "  not mended: %s\n", table->obstacle);
}

static void print_tables(const Audit *audit, bool repair)
{
    g_autoptr(GPtrArray) grid = grid_new();
    grid_add(grid, "Table", "Source rows", "Target rows", "Missing", "Extra", "Different", NULL);
    for (unsigned i = 0; i < audit->tables->len; i++) {
        const AuditedTable *table = audit->tables->pdata[i];
        const Comparison *found = table->found;
        grid_add(grid, found->source->label, short_count(found->source_rows).text,
                 short_count(found->target_rows).text,
                 table->behind ? "behind" : short_count(found->missing).text,
                 table->behind ? "-" : short_count(found->extra).text,
                 table->behind ? "-" : short_count(found->different).text, NULL);
    }
    grid_print(grid, 1);
    for (unsigned i = 0; i < audit->tables->len; i++) {
        const AuditedTable *table = audit->tables->pdata[i];
        if (!comparison_equal(table->found) && !table->behind)
            print_samples(table->found);
        if (repair)
            print_repair(table);
    }
}

static void print_verdict(const Audit *audit, bool repair)
{
    unsigned count = audit->tables->len, differing = 0, behind = 0, mended = 0;
    uint64_t rows = 0;
    for (unsigned i = 0; i < count; i++) {
        const AuditedTable *table = audit->tables->pdata[i];
        rows += table->found->source_rows;
        if (!table->equal)
            ++*(table->behind && !repair ? &behind : &differing);
        mended += table->equal && table->mendings && !comparison_equal(table->found);
    }
    Short tables = short_counted(count, "table");
    output_styled(stdout, STYLE_PLAIN, "\n");
    if (mended)
        output_styled(stdout, STYLE_GREEN, "Mended %u of %s.\n", mended, tables.text);
    if (behind)
        output_styled(stdout, STYLE_YELLOW,
                      "The target is behind in %u of %s, which cannot be judged yet.\n", behind,
                      tables.text);
    if (differing)
        output_styled(stdout, STYLE_RED, "Differences in %u of %s.\n", differing, tables.text);
    if (!differing && !behind)
        output_styled(stdout, STYLE_GREEN, "Equal: %s, %s.\n", tables.text,
                      short_counted(rows, "row").text);
}

static void advise(const Audit *audit, bool repair)
{
    bool behind = false, damaged = false;
    for (unsigned i = 0; i < audit->tables->len; i++) {
        const AuditedTable *table = audit->tables->pdata[i];
        *(table->behind ? &behind : &damaged) |= !table->equal;
    }
    if (!repair && audit->refusal)
        log_warning("the pipeline cannot go on: %s\nhint: run `lockstep verify --repair` and then "
                    "`lockstep sync`",
                    audit->refusal);
    else if (!repair && behind)
        log_warning("the pipeline is not running, and the target is behind\nhint: start it with "
                    "`lockstep sync`, and verify while it runs");
    else if (!repair && damaged)
        log_info("hint: with --repair, verify makes the target's rows equal to the source's");
    else if (audit->stopped)
        log_info("the pipeline is not running; `lockstep sync` resumes it");
}

static void show_progress(void *context, Job *job)
{
    Display **display = context;
    g_clear_pointer(display, display_stop);
    *display = job ? display_start(job, "comparing") : NULL;
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    const Selection *selection = &invocation->selection;
    if (!invocation->source &&
        (selection->renames || selection->excluded_columns || selection->filters)) {
        error_set(error, ERROR_USAGE,
                  "--rename, --exclude-column and --where need SOURCE TARGET: a pipeline "
                  "is verified with its own");
        return EXIT_FAILED;
    }
    g_autoptr(Home) home = home_new(invocation->home);
    if (!invocation->source && !home_require_owner(home, error))
        return EXIT_FAILED;
    Display *display = NULL;
    AuditRequest request = {
        .source = invocation->source,
        .target = invocation->target,
        .home = home,
        .selection = selection,
        .jobs = invocation->options.jobs,
        .timeout = invocation->timeout,
        .repair = invocation->repair,
        .stop = invocation->stop,
        .show = show_progress,
        .context = &display,
    };
    g_autoptr(Audit) audit = audit_run(&request, error);
    if (!audit)
        return EXIT_FAILED;
    bool equal = true;
    for (unsigned i = 0; i < audit->tables->len; i++)
        equal &= ((AuditedTable *)audit->tables->pdata[i])->equal;
    if (invocation->json) {
        print_json(audit, equal, request.repair);
    } else {
        print_tables(audit, request.repair);
        print_verdict(audit, request.repair);
    }
    fflush(stdout);
    advise(audit, request.repair);
    return equal ? EXIT_DONE : EXIT_FINDING;
}

const Command verify_command = {
    .name = "verify",
    .arguments = "[SOURCE TARGET]",
    .endpoints = TAKES(0) | TAKES(2),
    .flags = FLAG_HOME | FLAG_SELECTION | FLAG_JOBS | FLAG_JSON | FLAG_TIMEOUT | FLAG_REPAIR,
    .summary = "compare every value of every row, and mend what differs",
    .description = "Compares the home's pipeline at one cut, while the application writes, or any "
                   "two\ndatabases at rest. Exits with 3 if they differ; with --repair, if they "
                   "still do.",
    .example = "lockstep verify postgres://app@localhost/shop sqlite:shop.db",
    .flag_help =
        (const FlagHelp[]){{"timeout", "wait this long for the pipeline to catch up"}, {0}},
    .run = run,
};
