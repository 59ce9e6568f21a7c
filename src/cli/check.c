#include "cli/command.h"
#include "cli/display.h"
#include "cli/output.h"
#include "engine/preflight.h"
#include "engine/publish/publish.h"
#include "engine/verify/survey.h"
#include "service/pipeline.h"

static void print_list(const char *title, const GPtrArray *lines, const char *ending)
{
    if (lines->len)
        output_styled(stdout, STYLE_BOLD, "%s\n", title);
    for (unsigned i = 0; i < lines->len; i++)
        output_styled(stdout, STYLE_PLAIN, "  %s%s\n%s", (const char *)lines->pdata[i], ending,
                      i + 1 == lines->len ? "\n" : "");
}

/* Values that no rule deals with are problems, and the rest notes. */
static bool check_data(Job *job, Report *report, GError **error)
{
    Display *display = display_start(job, "reading");
    g_autoptr(GPtrArray) findings = survey_run(job, error);
    display_stop(display);
    for (unsigned i = 0; findings && i < findings->len; i++) {
        const Finding *finding = findings->pdata[i];
        uint64_t count = finding->stopping ?: finding->coerced;
        g_autoptr(GString) text = g_string_new(NULL);
        g_string_printf(text, "%s.%s (%s on the target): %s would %s", finding->table->label,
                        finding->column->name, finding->target_type,
                        short_counted(count, "value").text,
                        finding->stopping ? "stop the load" : "be coerced");
        for (unsigned j = 0; j < finding->samples->len; j++)
            g_string_append_printf(text, "\n      %s", (const char *)finding->samples->pdata[j]);
        if (finding->stopping)
            problem_fix(report_problem(report, "%s", text->str), "%s", finding->advice);
        else
            strings_add(report->notes, "%s", text->str);
    }
    return findings != NULL;
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    g_autoptr(Plan) plan = plan_from_selection(&invocation->selection, error);
    if (!plan)
        return EXIT_FAILED;
    g_autoptr(Job) job = job_new(invocation->source, invocation->target, plan, invocation->stop);
    job->pipeline = pipeline_new_name();
    job->options = invocation->options;
    g_autoptr(Report) report = report_new();
    if (!preflight_run(job, report, error) ||
        (invocation->data && !job_publishes(job) && !check_data(job, report, error)))
        return EXIT_FAILED;

    uint64_t tables = 0, bytes = 0;
    for (unsigned i = 0; i < job->routes->len; i++) {
        const TableProgress *table = ((Route *)job->routes->pdata[i])->progress;
        tables += table->name != NULL;
        bytes += table->expected_bytes;
    }
    output_styled(stdout, STYLE_PLAIN, "Source: %s\nTarget: %s\nTables: %s%s%s\n\n",
                  job->source->url, job->target->url, short_count(tables).text,
                  bytes ? ", about " : "", bytes ? short_size(bytes).text : "");
    print_list("sync would run these on the source:", report->statements, ";");
    print_list("Notes:", report->notes, "");
    unsigned count = report->problems->len;
    if (!count) {
        output_styled(stdout, STYLE_GREEN, "No problems found.\n");
        return EXIT_DONE;
    }
    output_styled(stdout, STYLE_RED, "Problems:\n");
    for (unsigned i = 0; i < count; i++) {
        const Problem *problem = report->problems->pdata[i];
        output_styled(stdout, STYLE_PLAIN, "  - %s\n    fix: %s\n", problem->text, problem->fix);
    }
    fflush(stdout);
    error_set(error, ERROR_FAILED, "found %s", short_counted(count, "problem").text);
    return EXIT_FAILED;
}

const Command check_command = {
    .name = "check",
    .arguments = "SOURCE TARGET",
    .endpoints = TAKES(2),
    .flags = FLAG_SELECTION | FLAG_IF_EXISTS | FLAG_DATA | FLAG_JOBS,
    .summary = "say whether sync can run, changing nothing",
    .description = "Lists every problem that would stop `sync`, each with its fix, and the "
                   "statements\nthat `sync` would run on the source. With --data it also finds the "
                   "values that the\ntarget cannot hold. Changes nothing.",
    .example = "lockstep check postgres://app@old-host/shop postgres://app@new-host/shop",
    .run = run,
};
