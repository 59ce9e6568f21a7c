#include "cli/command.h"
#include "service/groups/load/load.h"

static bool parse_options(char **words, StartOptions *start, GError **error)
{
    for (; *words; words++) {
        bool at = g_ascii_strcasecmp(*words, "ATCSN") == 0;
        if (g_ascii_strcasecmp(*words, "SKIPTRANSACTION") == 0)
            start->skips_transaction = true;
        else if ((at || g_ascii_strcasecmp(*words, "AFTERCSN") == 0) && words[1] &&
                 g_ascii_string_to_unsigned(*++words, 10, at, CSN_NEVER - 1, &start->after, NULL))
            start->after -= at;
        else
            return error_set(error, ERROR_USAGE,
                             "after the group, run takes ATCSN N, AFTERCSN N or SKIPTRANSACTION");
    }
    return true;
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    char **words = invocation->words;
    StartOptions start = {0};
    GroupState ended;
    g_autoptr(Home) home = home_new(invocation->home);
    if (!(words[0] || error_set(error, ERROR_USAGE, "run takes the name of a group")) ||
        !parse_options(words + 1, &start, error) || !home_require_owner(home, error) ||
        !load_adopt(home, words[0], error) ||
        !group_run(home, words[0], &start, invocation->stop, &ended, error))
        return EXIT_FAILED;
    return ended == GROUP_STOPPED ? EXIT_DONE : EXIT_FAILED; /* it has said why */
}

const Command run_command = {
    .name = "run",
    .arguments = "GROUP [ATCSN N | AFTERCSN N | SKIPTRANSACTION]",
    .endpoints = ANY_WORDS,
    .flags = FLAG_HOME,
    .summary = "run one Extract or Replicat in the foreground",
    .description = "Runs a group that the console has defined, as START does, but in this "
                   "process.\nSIGINT and SIGTERM stop it cleanly. Exits with 1 if it abends.",
    .example = "lockstep run ext1 --home /srv/lockstep",
    .run = run,
};
