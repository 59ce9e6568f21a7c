#include "cli/command.h"
#include "cli/output.h"
#include "service/control.h"

static ExitStatus run(const Invocation *invocation, GError **error)
{
    g_autoptr(Home) home = home_new(invocation->home);
    Csn csn;
    uint64_t changes;
    if (!control_skip(home, &csn, &changes, invocation->stop, error))
        return EXIT_FAILED;
    g_autofree char *discards = home_file(home, HOME_DISCARDS);
    output_styled(stdout, STYLE_PLAIN,
                  "Skipped the transaction with CSN %" G_GUINT64_FORMAT
                  " (%s), and wrote it to %s.\nRun `lockstep sync` to resume.\n",
                  csn, short_counted(changes, "change").text, discards);
    return EXIT_DONE;
}

const Command skip_command = {
    .name = "skip",
    .arguments = "",
    .endpoints = TAKES(0),
    .flags = FLAG_HOME,
    .summary = "pass over the transaction that stopped the pipeline",
    .description = "Passes over the one transaction that the target refused, and writes it to the\n"
                   "discard file. The target will lack all of that transaction's changes.",
    .example = "lockstep skip && lockstep sync",
    .run = run,
};
