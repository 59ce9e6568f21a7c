#include "service/net/manager.h"

#include "cli/command.h"

static ExitStatus run(const Invocation *invocation, GError **error)
{
    g_autoptr(Home) home = home_new(invocation->home);
    return home_require_owner(home, error) && manager_run(home, invocation->stop, error)
               ? EXIT_DONE
               : EXIT_FAILED;
}

const Command manager_command = {
    .name = "manager",
    .arguments = "",
    .endpoints = TAKES(0),
    .flags = FLAG_HOME,
    .summary = "run a home's Manager in the foreground",
    .description =
        "Runs Manager by dirprm/mgr.prm, as START MGR does, but in this process. It "
        "starts and\nrestarts groups, purges trails, and serves other homes on its port. "
        "SIGINT and\nSIGTERM stop it; the groups go on.",
    .example = "lockstep manager --home /srv/lockstep",
    .run = run,
};
