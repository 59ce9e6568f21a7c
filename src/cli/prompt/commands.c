#include "cli/prompt/commands.h"

#include <glob.h>

#include "plan/suggest.h"

static GPtrArray *all_commands(const Prompt *prompt)
{
    const PromptCommand *tables[] = {prompt->commands, built_in_commands};
    GPtrArray *commands = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        for (const PromptCommand *command = tables[i]; command->spelling; command++)
            g_ptr_array_add(commands, (gpointer)command);
    return commands;
}

char *command_usage(const PromptCommand *command)
{
    return g_strchomp(g_strjoin(" ", command->spelling, command->arguments, NULL));
}

const PromptCommand *commands_find(const Prompt *prompt, Words *words)
{
    g_autoptr(GPtrArray) commands = all_commands(prompt);
    const PromptCommand *found = NULL;
    const char *start = words->rest;
    for (unsigned i = 0; i < commands->len; i++) {
        const PromptCommand *command = commands->pdata[i];
        Words attempt = {.rest = start};
        if (words_take(&attempt, command->spelling) && attempt.rest > words->rest) {
            found = command;
            words->rest = attempt.rest;
        }
    }
    return found;
}

bool prompt_knows(const Prompt *prompt, const char *line)
{
    return commands_find(prompt, &(Words){.rest = line}) != NULL;
}

/* True if `typed` is how one of the command's phrases begins. Offers the phrases to `nearest`. */
static bool begins_with(const PromptCommand *command, const char *typed, Nearest *nearest)
{
    g_auto(GStrv) names = spelling_expand(command->spelling);
    bool begins = false;
    for (char **name = names; *name; name++) {
        (*name)[strcspn(*name, " ")] = '\0';
        begins |= g_ascii_strcasecmp(*name, typed) == 0;
        nearest_offer(nearest, *name, strlen(*name) < strlen(typed), g_intern_string(*name));
    }
    return begins;
}

/* The command of two words that begins with `first`, and whose other is nearest to `second`. */
static const char *nearest_phrase(const GPtrArray *commands, const char *first, const char *second)
{
    Nearest nearest = {.typed = second};
    size_t length = strlen(first);
    for (unsigned i = 0; second && i < commands->len; i++) {
        g_auto(GStrv) names = spelling_expand(((PromptCommand *)commands->pdata[i])->spelling);
        for (char **name = names; *name; name++)
            if (g_str_has_prefix(*name, first) && (*name)[length] == ' ')
                nearest_offer(&nearest, *name + length + 1, 0, g_intern_string(*name));
    }
    return nearest.best;
}

bool commands_refuse(const Prompt *prompt, Words *words, GError **error)
{
    g_autoptr(GPtrArray) commands = all_commands(prompt);
    Nearest nearest = {.typed = words_next(words)};
    bool begun = false;
    for (unsigned i = 0; i < commands->len; i++)
        begun |= begins_with(commands->pdata[i], nearest.typed, &nearest);
    if (begun) {
        error_set(error, ERROR_FAILED, "unknown or incomplete %s command", (char *)nearest.best);
        const char *phrase = nearest_phrase(commands, nearest.best, words_next(words));
        return phrase ? error_hint(error, "did you mean %s?", phrase)
                      : error_hint(error, "HELP %s lists them", (char *)nearest.best);
    }
    g_autofree char *parameter = prompt->describe ? prompt->describe(nearest.typed) : NULL;
    if (parameter) {
        error_set(error, ERROR_FAILED, "%s is a parameter, not a command", nearest.typed);
        return error_hint(error, "put it in the group's file, with EDIT PARAMS");
    }
    /* A URL in the command's place may hold a password. */
    error_set(error, ERROR_FAILED, "unknown command \"%.*s\"", (int)strcspn(nearest.typed, ":=/"),
              nearest.typed);
    return nearest.best ? error_hint(error, "did you mean %s?", (char *)nearest.best)
                        : error_hint(error, "HELP lists the commands");
}

static void list_command(Prompt *prompt, const PromptCommand *command)
{
    const char *spelling = command->spelling;
    int length = (int)(strchr(spelling, ' ') ? strcspn(spelling, "|") : strlen(spelling));
    prompt_print(prompt, "%-24.*s %.*s\n", length, spelling, (int)strcspn(command->help, "\n"),
                 command->help);
}

static bool help_parameters(Prompt *prompt)
{
    for (size_t i = 0; prompt->parameters[i]; i++)
        prompt_print(prompt, i % 3 == 2 || !prompt->parameters[i + 1] ? "%s\n" : "%-26s ",
                     prompt->parameters[i]);
    prompt_print(prompt, "\nHELP and a parameter's name says more.\n");
    return true;
}

bool commands_help(Prompt *prompt, Words *words, GError **error)
{
    if (prompt->parameters && words_take(words, "PARAM[ETERS]"))
        return help_parameters(prompt);
    bool all = !words_left(words) || words_take(words, "ALL");
    g_auto(Words) topic = {.rest = words->rest};
    Nearest nearest = {.typed = words_next(&topic) ?: ""};
    const PromptCommand *named = all ? NULL : commands_find(prompt, words);
    if (named) {
        g_autofree char *usage = command_usage(named);
        prompt_print(prompt, "%s\n\n%s\n", usage, named->help);
    }
    g_autoptr(GPtrArray) commands = all_commands(prompt);
    unsigned listed = 0;
    for (unsigned i = 0; words->rest <= topic.rest && i < commands->len; i++) {
        const PromptCommand *command = commands->pdata[i];
        if (command == named || (!all && !begins_with(command, nearest.typed, &nearest)))
            continue;
        if (named && !listed)
            prompt_print(prompt, "\n");
        list_command(prompt, command);
        listed++;
    }
    if (listed)
        prompt_print(prompt, "\nHELP and a command's name says more.%s\n",
                     all && prompt->parameters ? " HELP PARAMETERS lists the parameters." : "");
    g_autofree char *parameter = prompt->describe ? prompt->describe(nearest.typed) : NULL;
    if (parameter)
        prompt_print(prompt, "%s%s\n", named || listed ? "\n" : "", g_strchomp(parameter));
    if (named || listed || parameter)
        return true;
    const void *command = nearest.best;
    for (const char *const *name = prompt->parameters; name && *name; name++)
        nearest_offer(&nearest, *name, 2, *name);
    if (nearest.best == command)
        return commands_refuse(prompt, words, error);
    error_set(error, ERROR_FAILED, "there is no such command or parameter");
    return error_hint(error, "did you mean %s?", (char *)nearest.best);
}

static void offer_arguments(const Prompt *prompt, const PromptCommand *command, const char *word,
                            GPtrArray *candidates)
{
    g_auto(GStrv) parts = g_strsplit_set(command->arguments, " []|,\n", 0);
    for (char **part = parts; *part; part++)
        if (g_ascii_isupper(**part))
            g_ptr_array_add(candidates, g_strdup(*part));
        else if (prompt->offer)
            prompt->offer(prompt, *part, candidates);
    g_autofree char *pattern = g_strconcat(word, "*", NULL);
    glob_t files = {0};
    if (g_strv_contains((const char *const *)parts, "file"))
        glob(pattern, GLOB_MARK, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++)
        g_ptr_array_add(candidates, g_strdup(files.gl_pathv[i]));
    globfree(&files);
}

void commands_complete(void *context, const char *before, const char *word, GPtrArray *candidates)
{
    const Prompt *prompt = context;
    while (prompt->semicolons && before[line_first_command(before)])
        before += line_first_command(before) + 1;
    Words line = {.rest = before};
    if (words_take(&line, "HELP") && !words_left(&line))
        for (const char *const *name = prompt->parameters; name && *name; name++)
            g_ptr_array_add(candidates, g_strdup(*name));
    g_autoptr(GPtrArray) commands = all_commands(prompt);
    for (unsigned i = 0; i < commands->len; i++) {
        g_auto(GStrv) names = spelling_expand(((PromptCommand *)commands->pdata[i])->spelling);
        for (char **name = names; *name; name++) {
            g_auto(GStrv) parts = g_strsplit(*name, " ", 0);
            Words typed = {.rest = line.rest};
            char **part = parts;
            while (*part && words_take(&typed, *part))
                part++;
            if (*part && !words_left(&typed))
                g_ptr_array_add(candidates, g_strdup(*part));
        }
    }
    const PromptCommand *command = commands_find(prompt, &line);
    if (command)
        offer_arguments(prompt, command, word, candidates);
}
