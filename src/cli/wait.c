#include "cli/command.h"
#include "service/control.h"

static ExitStatus run(const Invocation *invocation, GError **error)
{
    g_autoptr(Home) home = home_new(invocation->home);
    return control_wait(home, invocation->timeout, invocation->stop, error) ? EXIT_DONE
                                                                            : EXIT_FAILED;
}

const Command wait_command = {
    .name = "wait",
    .arguments = "",
    .endpoints = TAKES(0),
    .flags = FLAG_HOME | FLAG_TIMEOUT,
    .summary = "wait until the target has caught up",
    .description = "Returns once the target holds all that the source had committed before the "
                   "call,\nloads included. Exits with 1 on a timeout, or if the pipeline is not "
                   "running.",
    .example = "lockstep wait --timeout 60",
    .run = run,
};
