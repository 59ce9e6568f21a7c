#include "engine/files/import.h"
#include "cli/command.h"
#include "cli/copy.h"
#include "cli/import_csv.h"
#include "cli/output.h"

static ExitStatus run(const Invocation *invocation, GError **error)
{
    if (import_is_csv(invocation->path))
        return import_csv_run(invocation, error);
    if (invocation->given & FLAG_CSV) {
        error_set(error, ERROR_USAGE, "%s is no CSV file, and some of the flags are only for one",
                  invocation->path);
        return EXIT_FAILED;
    }
    gint64 start = g_get_monotonic_time();
    bool is_manifest = g_str_has_suffix(invocation->path, EXPORT_MANIFEST);
    g_autofree char *folder =
        is_manifest ? g_path_get_dirname(invocation->path) : g_strdup(invocation->path);
    g_autoptr(Export) export =
        copy_check_parts(&invocation->options, error) ? export_open(folder, error) : NULL;
    if (!export)
        return EXIT_FAILED;
    import_adjust_selection(export, (Selection *)&invocation->selection);
    g_autoptr(Plan) plan = plan_from_selection(&invocation->selection, error);
    if (!plan)
        return EXIT_FAILED;
    g_autoptr(Job) job = job_new(&export->endpoint, invocation->target, plan, invocation->stop);
    job->options = invocation->options;
    job->discard_path = "lockstep-import.dsc";
    g_autoptr(Report) report = report_new();
    bool done;
    g_autoptr(ImportLock) lock = import_lock(job, error);
    if (!lock || !import_preflight(job, export, report, &done, error))
        return EXIT_FAILED;
    if (done) {
        log_info("The target has this export already; --if-exists replace loads it again.");
        return EXIT_DONE;
    }
    if (copy_load(job, report, "Imported", start, error))
        return EXIT_DONE;
    if (job->progress->taken_over)
        error_hint(error, "the import is incomplete: run it again to load what is left");
    return EXIT_FAILED;
}

const Command import_command = {
    .name = "import",
    .arguments = "DIR|FILE.csv TARGET",
    .endpoints = TAKES(2),
    .path_at = 1,
    .flags = FLAG_SELECTION | FLAG_IF_EXISTS | FLAG_JOBS | FLAG_LOAD | FLAG_PARTS | FLAG_CSV,
    .summary = "load an export, or a CSV file, into a database",
    .description = "Checks the export's files, creates its schema and loads its tables, in any "
                   "engine.\nAfter an interruption, the same command loads what is left.\n\nA CSV "
                   "file goes into a table that exists, all or nothing: the one that --table "
                   "names,\nor else the one that the file is named after.",
    .example = "lockstep import shop-export mysql://app@localhost/shop",
    .flag_help =
        (const FlagHelp[]){
            {"if-exists",
             "for target tables with rows: fail (default), truncate, replace; CSV: append"},
            {0}},
    .run = run,
};
