/* add-table, reload and remove-table. */
#include "cli/command.h"
#include "cli/output.h"
#include "service/edit_request.h"

static ExitStatus run_edit(const Invocation *invocation, EditKind kind, GError **error)
{
    if (!*invocation->words || invocation->selection.tables) {
        error_set(error, ERROR_USAGE, "name the tables as arguments; * and ? are wildcards");
        return EXIT_FAILED;
    }
    Edit edit = {kind, invocation->selection, invocation->options.if_exists};
    edit.selection.tables = invocation->words;
    g_autoptr(Home) home = home_new(invocation->home);
    g_autoptr(GPtrArray) news = strings_new();
    bool running;
    if (!edit_request(home, &edit, news, &running, invocation->stop, error))
        return EXIT_FAILED;
    for (unsigned i = 0; i < news->len; i++)
        output_styled(stdout, STYLE_PLAIN, "%s\n", (const char *)news->pdata[i]);
    fflush(stdout);
    if (!news->len)
        log_info("Nothing to do: the pipeline is like that already.");
    else if (!running)
        log_info("The pipeline is not running: `lockstep sync` takes it from here.");
    else if (kind != EDIT_REMOVE)
        log_info(
            "`lockstep status` shows the progress, and `lockstep wait` returns when it is done.");
    return EXIT_DONE;
}

static ExitStatus run_add(const Invocation *invocation, GError **error)
{
    return run_edit(invocation, EDIT_ADD, error);
}

static ExitStatus run_reload(const Invocation *invocation, GError **error)
{
    return run_edit(invocation, EDIT_RELOAD, error);
}

static ExitStatus run_remove(const Invocation *invocation, GError **error)
{
    return run_edit(invocation, EDIT_REMOVE, error);
}

const Command add_table_command = {
    .name = "add-table",
    .arguments = "PATTERN...",
    .endpoints = ANY_WORDS,
    .flags = FLAG_HOME | FLAG_SELECTION | FLAG_IF_EXISTS,
    .summary = "add tables to a pipeline",
    .description = "The tables are created, loaded and caught up while the others keep flowing.\n"
                   "The pipeline may be running or not.",
    .example = "lockstep add-table invoices 'audit_*'",
    .flag_help = (const FlagHelp[]){{"table", NULL}, {0}},
    .run = run_add,
};

const Command reload_command = {
    .name = "reload",
    .arguments = "PATTERN...",
    .endpoints = ANY_WORDS,
    .flags = FLAG_HOME,
    .summary = "load a pipeline's tables again",
    .description =
        "The tables are loaded beside the target's, which stand still and stay readable,\n"
        "and are then swapped in. The pipeline may be running or not.",
    .example = "lockstep reload orders",
    .run = run_reload,
};

const Command remove_table_command = {
    .name = "remove-table",
    .arguments = "PATTERN...",
    .endpoints = ANY_WORDS,
    .flags = FLAG_HOME,
    .summary = "take tables out of a pipeline",
    .description = "The tables are no longer followed, and keep their rows on the target. The\n"
                   "pipeline may be running or not.",
    .example = "lockstep remove-table 'scratch_*'",
    .run = run_remove,
};
