#include "cli/copy.h"
#include "cli/command.h"
#include "cli/display.h"
#include "cli/output.h"
#include "engine/load/load.h"
#include "engine/preflight.h"
#include "engine/publish/publish.h"
#include "service/historian.h"

bool copy_check_parts(const JobOptions *options, GError **error)
{
    if (options->without_schema && options->without_data)
        return error_set(error, ERROR_USAGE, "give --schema-only or --data-only, not both");
    if (options->without_data && options->scn)
        return error_set(error, ERROR_USAGE, "--scn is about rows, and --schema-only copies none");
    if (options->without_schema && options->if_exists == IF_EXISTS_REPLACE)
        return error_set(error, ERROR_USAGE,
                         "--data-only cannot replace tables: use --if-exists truncate");
    return true;
}

bool copy_load(Job *job, const Report *report, const char *done, gint64 start, GError **error)
{
    if (!preflight_passed(report, error))
        return false;
    for (unsigned i = 0; i < report->notes->len; i++)
        log_info("note: %s", (const char *)report->notes->pdata[i]);
    Display *display = display_start(job, "loading");
    bool ok = (job_publishes(job) ? publish_copy : load_copy)(job, error);
    display_stop(display);
    if (!ok)
        return false;
    display_summary(job);
    fflush(stdout);
    log_info("%s in %s.", done, short_since(start).text);
    return true;
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    g_autoptr(Plan) plan = plan_from_selection(&invocation->selection, error);
    if (!plan || !copy_check_parts(&invocation->options, error))
        return EXIT_FAILED;
    g_autoptr(Job) job = job_new(invocation->source, invocation->target, plan, invocation->stop);
    job->options = invocation->options;
    job->discard_path = "lockstep-copy.dsc";
    gint64 start = g_get_monotonic_time();
    g_autoptr(Report) report = report_new();
    if (preflight_run(job, report, error) &&
        (!job->options.scn || historian_find(job, invocation->home, error)) &&
        copy_load(job, report, "Copied", start, error))
        return EXIT_DONE;
    if (job->progress->taken_over)
        error_hint(error, "the copy is incomplete: run it again with --if-exists %s",
                   job->options.without_schema ? "truncate" : "replace");
    return EXIT_FAILED;
}

const Command copy_command = {
    .name = "copy",
    .arguments = "SOURCE TARGET",
    .endpoints = TAKES(2),
    .flags =
        FLAG_SELECTION | FLAG_IF_EXISTS | FLAG_JOBS | FLAG_LOAD | FLAG_PARTS | FLAG_SCN | FLAG_HOME,
    .summary = "make one consistent copy",
    .description = "Copies the schema, the rows and the sequences as of one moment. It needs only "
                   "the\nright to read, and leaves nothing behind on the source.",
    .example = "lockstep copy postgres://app@localhost/shop sqlite:shop.db --exclude-table 'log_*'",
    .run = run,
};
