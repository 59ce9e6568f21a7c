#include "cli/command.h"
#include "cli/display.h"
#include "cli/output.h"
#include "service/http/monitor.h"
#include "service/pipeline.h"
#include "service/recover.h"

static void say_goodbye(const Invocation *invocation, const Pipeline *pipeline)
{
    g_autofree char *home = flags_home(invocation);
    const JobOptions *options = &pipeline->job->options;
    static const char *const resumes[] = {[VIA_EXPORT] = "import", "import", "shared"};
    g_autofree char *folder = g_shell_quote(options->dump_dir ?: "");
    bool exported = options->load_via == VIA_EXPORT && pipeline->exported;
    g_autofree char *via = options->load_via <= VIA_LINK || pipeline->state->pipeline.loaded
                               ? g_strdup("")
                               : g_strdup_printf(" --load-via %s --dump-dir %s",
                                                 options->load_via == VIA_EXPORT && !exported
                                                     ? "export"
                                                     : resumes[options->load_via],
                                                 folder);
    log_info("%s\n"
             "  %-13s lockstep sync%s%s\n"
             "  to finish:    lockstep teardown%s",
             pipeline->job->source_driver->source->while_stopped,
             exported ? "to import:" : "to resume:", home, via, home);
}

static ExitStatus run_once(const Invocation *invocation, Home *home, bool recovers, GError **error)
{
    SyncRequest request = {
        .source = invocation->source,
        .target = invocation->target,
        .selection = &invocation->selection,
        .options = invocation->options,
        .trail_limits.file_size = invocation->trail_file_size,
        .until_caught_up = invocation->until_caught_up,
        .recovers = recovers,
    };
    g_autoptr(Pipeline) pipeline = pipeline_open(home, &request, invocation->stop, error);
    if (!pipeline && stop_triggered(invocation->stop))
        g_clear_error(error);
    if (!pipeline)
        return *error ? EXIT_FAILED : EXIT_DONE;

    log_info("%s %s to %s", pipeline->state->pipeline.prepared ? "resuming" : "syncing",
             home->source->url, home->target->url);
    Display *display = display_start(
        pipeline->job, request.options.load_via == VIA_EXPORT ? "exporting" : "loading");
    bool ok = pipeline_run(pipeline, error);
    display_stop(display);
    display_summary(pipeline->job);
    fflush(stdout);
    if (ok && pipeline->handed_over) {
        log_info("Stopped by `lockstep cutover`.");
        return EXIT_DONE;
    }
    if (ok)
        log_info(stop_triggered(invocation->stop) ? "Stopped."
                 : pipeline->exported             ? "Exported, and captured up to now."
                                                  : "Caught up.");
    if (!error_is(*error, ERROR_GAP))
        say_goodbye(invocation, pipeline);
    return ok ? EXIT_DONE : EXIT_FAILED;
}

static ExitStatus run_recovering(const Invocation *invocation, GError **error)
{
    g_autoptr(Home) home = home_new(invocation->home);
    ExitStatus status = run_once(invocation, home, false, error);
    if (!invocation->recover || !recover_is_due(home, *error, invocation->stop))
        return status;
    log_warning("%.*s; recovering", (int)strcspn((*error)->message, "\n"), (*error)->message);
    g_clear_error(error);
    home_free(home);
    home = home_new(invocation->home);
    return run_once(invocation, home, true, error);
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    const JobOptions *options = &invocation->options;
    if (options->dump_dir ? options->load_via == VIA_UNSAID : options->load_via > VIA_LINK) {
        error_set(error, ERROR_USAGE, "%s",
                  options->dump_dir ? "--dump-dir needs --load-via export, import or shared"
                                    : "this --load-via needs --dump-dir DIR");
        return EXIT_FAILED;
    }
    if (!(invocation->given & FLAG_LISTEN))
        return run_recovering(invocation, error);
    g_autoptr(Home) home = home_new(invocation->home);
    g_autoptr(Monitor) monitor =
        monitor_start(home, invocation->listen.host, invocation->listen.port, error);
    if (!monitor)
        return EXIT_FAILED;
    monitor_announce(monitor);
    ExitStatus status = run_recovering(invocation, error);
    if (status == EXIT_FAILED)
        monitor_linger(monitor, invocation->stop);
    return status;
}

const Command sync_command = {
    .name = "sync",
    .arguments = "[SOURCE TARGET]",
    .endpoints = TAKES(0) | TAKES(2),
    .flags = FLAG_HOME | FLAG_SELECTION | FLAG_IF_EXISTS | FLAG_JOBS | FLAG_LOAD | FLAG_FOLLOW |
             FLAG_TRANSPORT | FLAG_LISTEN,
    .summary = "load a live database into another, and keep it in step",
    .description = "Checks both databases, creates the schema, loads the tables and then follows "
                   "the\nsource until it is stopped. The same command, or a bare `sync`, resumes.",
    .example = "lockstep sync postgres://app@localhost/shop sqlite:shop.db",
    .run = run,
};
