/* The console: its banner, its prompt, and what it adds to the shared loop. */
#include "cli/console/console.h"

#include <errno.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/prompt/question.h"
#include "plan/parameters/parameter.h"

Clock clock_exact(uint64_t time)
{
    Clock clock;
    g_snprintf(clock.text, sizeof clock.text, "%s.%06u", local_time((int64_t)time).text,
               (unsigned)(time % G_USEC_PER_SEC));
    return clock;
}

Clock clock_span(uint64_t microseconds)
{
    Clock clock;
    uint64_t seconds = microseconds / G_USEC_PER_SEC;
    g_snprintf(clock.text, sizeof clock.text, "%02" PRIu64 ":%02u:%02u", seconds / 3600,
               (unsigned)(seconds / 60 % 60), (unsigned)(seconds % 60));
    return clock;
}

uint64_t clock_since(uint64_t time)
{
    uint64_t now = g_get_real_time();
    return now - MIN(time, now);
}

bool console_at_terminal(const Console *console)
{
    return isatty(STDIN_FILENO) && !console->prompt.depth;
}

static bool is_yes(const char *line)
{
    Words words = {.rest = line};
    return words_take(&words, "Y[ES]") && !words_left(&words);
}

bool console_confirm(Console *console, const char *question, GError **error)
{
    g_autofree char *asked = g_strconcat(question, " (y/n)", NULL), *answer = NULL;
    if (!console->prompt.depth) {
        if (!(answer = question_ask(asked, NULL, console->prompt.stop, error)))
            return false;
        question_echo(is_yes(answer) ? answer : "");
    }
    if (answer && is_yes(answer))
        return true;
    error_set(error, ERROR_FAILED, "nothing was done");
    return error_hint(error, "answer y, or end the command with !");
}

static char *label(const Prompt *prompt)
{
    const Console *console = prompt->tool;
    return g_strdup_printf("GGSCI (%s%s%s) %u> ", g_get_host_name(), console->login ? " as " : "",
                           console->login ?: "", prompt->number);
}

/* Records the command, and takes off what may trail it. The shell gets its line as it is. */
static void prepare(Prompt *prompt, char *line, const char *shown)
{
    const Console *console = prompt->tool;
    if (console->answer_at == prompt->number && is_yes(line))
        *line = '\0';
    if (command_lacks_password(line))
        prompt->secret_at = prompt->number + 1;
    g_autofree char *folder = home_file(console->home, "dirprm");
    if (prompt_knows(prompt, line) && g_file_test(folder, G_FILE_TEST_IS_DIR))
        event_log_write(console->home, LOG_LEVEL_INFO, "GGSCI", "GGSCI command (%s): %s",
                        g_get_user_name(), shown);
    if (words_take(&(Words){.rest = line}, "SHELL|SH"))
        return;
    g_auto(Words) words = {.rest = line};
    while (words_left(&words) && !g_str_has_prefix(words.rest, "--")) {
        words_take(&words, "PASSWORD");
        words_next(&words);
    }
    size_t length = words.rest - line;
    while (length && strchr("; \t", line[length - 1]))
        length--;
    line[length] = '\0';
}

static void offer(const Prompt *prompt, const char *placeholder, GPtrArray *candidates)
{
    const Console *console = prompt->tool;
    bool groups = g_str_equal(placeholder, "group");
    g_autoptr(Registry) registry =
        groups || g_str_equal(placeholder, "trail") ? registry_open(console->home, NULL) : NULL;
    g_autoptr(GArray) all = !registry ? NULL
                            : groups  ? registry_groups(registry, NULL)
                                      : registry_trails(registry, NULL, NULL);
    for (unsigned i = 0; all && i < all->len; i++)
        g_ptr_array_add(candidates, g_strdup(groups ? g_array_index(all, GroupRecord, i).name
                                                    : g_array_index(all, TrailRecord, i).path));
}

static GArray *all_commands(void)
{
    static const PromptCommand *const parts[] = {
        info_commands, stats_commands, operate_commands,  define_commands,
        file_commands, login_commands, trandata_commands, database_commands};
    GArray *commands = g_array_new(TRUE, FALSE, sizeof(PromptCommand));
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        for (const PromptCommand *command = parts[i]; command->spelling; command++)
            g_array_append_vals(commands, command, 1);
    return commands;
}

static bool converse(Console *console, GError **error)
{
    if (chdir(console->home->path) != 0 && errno != ENOENT)
        return error_set_errno(error, "cannot enter the home %s", console->home->path);
    prompt_print(&console->prompt,
                 "lockstep Command Interpreter\nVersion " LOCKSTEP_VERSION "\n\n");
    if (!g_file_test(console->home->path, G_FILE_TEST_EXISTS))
        prompt_print(&console->prompt, "There is no home at %s yet; CREATE SUBDIRS makes it.\n\n",
                     console->home->path);
    return prompt_run(&console->prompt, error);
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    g_autoptr(Home) home = home_new(invocation->home);
    g_autoptr(GArray) commands = all_commands();
    Console console = {.prompt = {.commands = (const PromptCommand *)commands->data,
                                  .tool = &console,
                                  .label = label,
                                  .conceal = conceal_command,
                                  .prepare = prepare,
                                  .offer = offer,
                                  .parameters = parameter_keywords(),
                                  .describe = parameter_help,
                                  .stop = invocation->stop},
                       .home = home};
    bool ok = home_require_owner(home, error) && converse(&console, error);
    endpoint_free(console.database);
    g_free(console.login);
    g_free(console.editor);
    return ok ? EXIT_DONE : EXIT_FAILED;
}

const Command console_command = {
    .name = "console",
    .arguments = "",
    .endpoints = TAKES(0),
    .flags = FLAG_HOME,
    .summary = "define, run and watch groups, in the manner of GGSCI",
    .description =
        "Defines, starts, stops and reports on a home's Manager, Extracts and Replicats,\n"
        "by commands that are typed or piped in. HELP lists them. With piped input, the\n"
        "exit status is 1 if any command failed.",
    .example = "echo 'info all' | lockstep console",
    .run = run,
};
