#include "engine/files/export.h"
#include "cli/command.h"
#include "cli/display.h"
#include "cli/output.h"
#include "engine/preflight.h"
#include "service/historian.h"

static bool check_flags(const Invocation *invocation, GError **error)
{
    if (invocation->selection.column_types || invocation->selection.value_rules)
        return error_set(
            error, ERROR_USAGE,
            "an export has no target: give --column-type and --on-bad-value to import");
    return invocation->options.if_exists != IF_EXISTS_TRUNCATE ||
           error_set(error, ERROR_USAGE, "export takes --if-exists fail or replace");
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    g_autoptr(Plan) plan = plan_from_selection(&invocation->selection, error);
    if (!plan || !check_flags(invocation, error))
        return EXIT_FAILED;
    g_autoptr(Job) job = job_new(invocation->source, NULL, plan, invocation->stop);
    job->options = invocation->options;
    gint64 start = g_get_monotonic_time();
    g_autoptr(Report) report = report_new();
    if (!export_preflight(job, report, error) || !preflight_passed(report, error))
        return EXIT_FAILED;
    /* Even without --scn: after a failover, the home says how the source's SCNs are counted. */
    if (!historian_find(job, invocation->home, job->options.scn ? error : NULL) && job->options.scn)
        return EXIT_FAILED;
    for (unsigned i = 0; i < report->notes->len; i++)
        log_info("note: %s", (const char *)report->notes->pdata[i]);

    Csn cut;
    Display *display = display_start(job, "exporting");
    bool ok = export_run(job, invocation->path, invocation->format, &cut, error);
    display_stop(display);
    if (error_is(*error, ERROR_SCHEMA) || error_is(*error, ERROR_RETRY))
        error_hint(error, "nothing was exported: run it again");
    if (!ok)
        return EXIT_FAILED;
    display_summary(job);
    if (cut)
        printf("\nSCN %" G_GUINT64_FORMAT "\n", cut);
    fflush(stdout);
    log_info("Exported to %s in %s.", invocation->path, short_since(start).text);
    return EXIT_DONE;
}

const Command export_command = {
    .name = "export",
    .arguments = "SOURCE DIR",
    .endpoints = TAKES(2),
    .path_at = 2,
    .flags = FLAG_SELECTION | FLAG_IF_EXISTS | FLAG_JOBS | FLAG_LOAD | FLAG_FORMAT | FLAG_SCN |
             FLAG_HOME,
    .summary = "write a database to files, as of one moment",
    .description =
        "Writes the schema, the rows and the sequences to a folder, for `import` into any "
        "engine.\nIt needs only the right to read. An export that the folder holds is "
        "overwritten\nonly with --if-exists replace.",
    .example = "lockstep export postgres://app@localhost/shop shop-export --format csv",
    .flag_help =
        (const FlagHelp[]){{"if-exists", "for an export that is there: fail (default) or replace"},
                           {"max-rate", "read at most this much a second, as in 20M"},
                           {"column-type", NULL},
                           {"on-bad-value", NULL},
                           {0}},
    .run = run,
};
