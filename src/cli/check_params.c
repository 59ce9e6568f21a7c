#include "cli/command.h"
#include "cli/output.h"
#include "plan/parameters/parameter.h"
#include "service/home.h"

/* Prints the file's findings, and returns whether it can be used. */
static bool check_file(const char *path)
{
    g_autoptr(GPtrArray) faults = g_ptr_array_new_with_free_func((GDestroyNotify)g_error_free);
    FileKind kind;
    g_autoptr(Settings) settings = settings_check(path, home_file_is_of_sync(path), &kind, faults);
    const GPtrArray *notices = settings->notices;
    for (unsigned i = 0; i < notices->len; i++)
        output_styled(stdout, STYLE_PLAIN, "notice: %s\n", (const char *)notices->pdata[i]);
    for (unsigned i = 0; i < faults->len; i++)
        output_styled(stdout, STYLE_PLAIN, "error: %s\n", ((GError *)faults->pdata[i])->message);
    if (!faults->len)
        output_styled(stdout, STYLE_PLAIN, "%s: valid (%s)\n", path, file_kind_name(kind));
    return !faults->len;
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    if (!*invocation->words) {
        error_set(error, ERROR_USAGE, "check-params takes FILE...");
        return EXIT_FAILED;
    }
    unsigned count = 0, failed = 0;
    for (; invocation->words[count]; count++)
        failed += !check_file(invocation->words[count]);
    fflush(stdout);
    if (!failed)
        return EXIT_DONE;
    error_set(error, ERROR_FAILED, "%u of %s cannot be used", failed,
              short_counted(count, "file").text);
    return EXIT_FAILED;
}

const Command check_params_command = {
    .name = "check-params",
    .arguments = "FILE...",
    .endpoints = ANY_WORDS,
    .summary = "check parameter files without connecting to anything",
    .description =
        "Reads the files of Extracts, Replicats, Manager and DEFGEN, and GLOBALS. Lists\n"
        "every fault, and every parameter that has no effect, with its line. It does not\n"
        "look for the tables and columns that the files name.",
    .example = "lockstep check-params dirprm/*.prm GLOBALS",
    .run = run,
};
