#include "cli/command.h"
#include "cli/output.h"
#include "engine/preflight.h"
#include "service/pipeline.h"

static void print_list(const char *title, const GPtrArray *lines, const char *ending)
{
    if (lines->len)
        output_styled(stdout, STYLE_BOLD, "%s\n", title);
    for (unsigned i = 0; i < lines->len; i++)
        output_styled(stdout, STYLE_PLAIN, "  %s%s\n%s", (const char *)lines->pdata[i], ending,
                      i + 1 == lines->len ? "\n" : "");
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
    if (!preflight_run(job, report, error))
        return EXIT_FAILED;

    uint64_t tables = 0, bytes = 0;
    for (unsigned i = 0; i < job->progress->table_count; i++) {
        tables += job->progress->tables[i].name != NULL;
        bytes += job->progress->tables[i].expected_bytes;
    }
    output_styled(stdout, STYLE_PLAIN, "Source: %s\nTarget: %s\nTables: %s, about %s\n\n",
                  job->source->url, job->target->url, short_count(tables).text,
                  short_size(bytes).text);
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
    error_set(error, ERROR_FAILED, "found %u problem%s", count, count == 1 ? "" : "s");
    return EXIT_FAILED;
}

const Command check_command = {
    .name = "check",
    .arguments = "SOURCE TARGET",
    .endpoints = TAKES(2),
    .flags = FLAG_SELECTION | FLAG_IF_EXISTS,
    .summary = "say whether sync can run, changing nothing",
    .description = "Lists every problem that would stop `sync`, each with its fix, and the "
                   "statements\nthat `sync` would run on the source. Changes nothing.",
    .example = "lockstep check postgres://app@old-host/shop postgres://app@new-host/shop",
    .run = run,
};
