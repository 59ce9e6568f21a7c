#include <poll.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/output.h"
#include "service/teardown.h"

static bool tear_down(const Invocation *invocation, Home *home, bool dry_run, GPtrArray *actions,
                      GError **error)
{
    if (invocation->source)
        return teardown_leftovers(invocation->source, invocation->target, dry_run, actions,
                                  invocation->stop, error);
    return teardown_home(home, dry_run, actions, invocation->stop, error);
}

static void print_actions(FILE *stream, const char *title, const GPtrArray *actions)
{
    if (actions->len)
        output_styled(stream, STYLE_BOLD, "%s\n", title);
    for (unsigned i = 0; i < actions->len; i++)
        output_styled(stream, STYLE_PLAIN, "  %s\n", (const char *)actions->pdata[i]);
}

static bool ask(const Invocation *invocation, Home *home, GError **error)
{
    g_autoptr(GPtrArray) actions = strings_new();
    g_autoptr(GError) cause = NULL;
    tear_down(invocation, home, true, actions, &cause);
    if (!actions->len)
        return !cause || error_pass(error, &cause);
    if (cause)
        log_warning("%s", cause->message);
    print_actions(stderr, "teardown would do this, and leave all users' data as it is:", actions);
    fputs("A pipeline cannot be resumed afterwards. Go ahead? [y/N] ", stderr);
    char answer[16] = "";
    if (!stop_poll(invocation->stop, STDIN_FILENO, POLLIN, isatty(STDIN_FILENO) ? -1 : 200, NULL,
                   error))
        return false;
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    if (poll(&input, 1, 0) <= 0 || !fgets(answer, sizeof answer, stdin) || !isatty(STDIN_FILENO))
        fputc('\n', stderr);
    if (text_matches("^\\s*y(es)?\\s*$", answer, G_REGEX_CASELESS))
        return true;
    error_set(error, ERROR_FAILED, "nothing was removed");
    return error_hint(error, "answer y, or add --yes");
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    g_autoptr(Home) home = home_new(invocation->home);
    if (!invocation->source && !home_has_pipeline(home)) {
        error_set(error, ERROR_FAILED, "there is no pipeline in %s", home->path);
        error_hint(
            error,
            home_has_groups(home)
                ? "DELETE in `lockstep console` removes a group, and what it has on its database"
                : "name its home with --home; if that is lost, run `lockstep teardown SOURCE "
                  "[TARGET]`");
        return EXIT_FAILED;
    }
    if ((!invocation->source && (!home_lock(home, error) || !home_read_plan(home, error))) ||
        (!invocation->yes && !ask(invocation, home, error)))
        return EXIT_FAILED;
    g_autoptr(GPtrArray) actions = strings_new();
    bool ok = tear_down(invocation, home, false, actions, error);
    print_actions(stdout, "Done:", actions);
    if (ok && !actions->len)
        puts("There was nothing to remove.");
    fflush(stdout);
    return ok ? EXIT_DONE : EXIT_FAILED;
}

const Command teardown_command = {
    .name = "teardown",
    .arguments = "[SOURCE [TARGET]]",
    .endpoints = TAKES(0) | TAKES(1) | TAKES(2),
    .flags = FLAG_HOME | FLAG_YES,
    .summary = "remove what lockstep added to the databases",
    .description =
        "Removes lockstep's own tables from the target, and undoes what it did to the source:\n"
        "on PostgreSQL the slot, the publication and replica identities; on SQLite the\n"
        "triggers, the log and WAL mode. MySQL and MariaDB have nothing to undo. Your data\n"
        "stays. With SOURCE, it removes what lost homes left there: every pipeline of that\n"
        "source which is not running.",
    .example = "lockstep teardown --yes",
    .run = run,
};
