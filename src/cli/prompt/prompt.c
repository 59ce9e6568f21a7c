#include "cli/prompt/prompt.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/output.h"
#include "cli/prompt/commands.h"
#include "cli/prompt/input.h"

enum {
    HISTORY_SIZE = 1000,
    OBEY_DEPTH_LIMIT = 16
};

void prompt_print(Prompt *prompt, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = log_printable(raw);
    if (prompt->log)
        fputs(text, prompt->log);
    if (fputs(text, stdout) == EOF) /* nobody is reading */
        stop_trigger(prompt->stop);
}

void prompt_report(Prompt *prompt, const GError *error)
{
    prompt->failures++;
    fflush(stdout);
    log_error("%s", error->message);
    g_autofree char *text = log_printable(error->message);
    if (prompt->log)
        fprintf(prompt->log, "%s%s\n", log_level_prefix(LOG_LEVEL_ERROR), text);
}

static bool run_command(Prompt *prompt, const char *text, GError **error)
{
    g_auto(Words) words = {.rest = text};
    if (!words_left(&words))
        return true;
    const PromptCommand *command = prompt->command = commands_find(prompt, &words);
    if (!command)
        return commands_refuse(prompt, &words, error);
    g_autoptr(GError) cause = NULL;
    if (command->run(prompt, &words, &cause))
        return true;
    g_autofree char *usage = command_usage(command);
    if (error_is(cause, ERROR_USAGE) && !strstr(cause->message, "\nhint: "))
        error_hint(&cause, "%s", usage);
    return error_pass(error, &cause);
}

static bool is_comment(const char *line)
{
    return g_str_has_prefix(line + strspn(line, " \t"), "--");
}

/* Up to the first command that fails. */
static bool run_commands(Prompt *prompt, const char *line, GError **error)
{
    while (*line && !prompt->done && !is_comment(line)) {
        size_t length = prompt->semicolons ? line_first_command(line) : strlen(line);
        g_autofree char *text = g_strndup(line, length);
        if (!run_command(prompt, text, error))
            return false;
        line += length + (line[length] == ';');
    }
    return true;
}

/* The earlier line that `which` means: the last, one by number, -n for one so far back, or the
 * last that begins so. */
static const char *recall(const Prompt *prompt, const char *which, GError **error)
{
    which += strspn(which, " \t");
    const GPtrArray *lines = prompt->history;
    gint64 number = 0;
    bool numbered = g_ascii_string_to_signed(which, 10, -G_MAXINT, G_MAXINT, &number, NULL);
    gint64 back = number < 0 ? -number : prompt->number - number;
    for (unsigned i = 1; i <= lines->len; i++) {
        const char *line = lines->pdata[lines->len - i];
        if (numbered ? i != back : g_ascii_strncasecmp(line, which, strlen(which)) != 0)
            continue;
        if (!strstr(line, STARS))
            return line;
        error_set(error, ERROR_FAILED, "that line's password was not kept; type it again");
        return NULL;
    }
    error_set(error, ERROR_FAILED, "there is no such line in the history");
    return NULL;
}

/* `editor` is NULL unless the terminal has shown the line. */
static void run_line(Prompt *prompt, const char *typed, Editor *editor)
{
    typed += strspn(typed, " \t");
    if (!*typed || is_comment(typed))
        return;
    g_autoptr(GError) error = NULL;
    g_autofree char *line = g_strdup(*typed == '!' ? recall(prompt, typed + 1, &error) : typed);
    if (!line) {
        prompt_report(prompt, error);
        return;
    }
    bool secret = !editor && prompt->secret_at == prompt->number && !prompt_knows(prompt, line);
    char *shown = secret            ? g_strdup(STARS)
                  : prompt->conceal ? prompt->conceal(line)
                                    : g_strdup(line);
    g_autofree char *label = prompt->label(prompt), *printable = log_printable(shown);
    if (editor)
        editor_remember(editor, shown);
    if (!editor || *typed == '!')
        prompt_print(prompt, "%s%s\n", label, shown);
    else if (prompt->log)
        fprintf(prompt->log, "%s%s\n", label, printable);
    if (prompt->prepare)
        prompt->prepare(prompt, line, shown);
    if (secret) {
        error_set(&error, ERROR_FAILED, "this line is no command, and may be a password");
        error_hint(&error, "the command before it did not ask for one; give it after PASSWORD");
    }
    if (secret || !run_commands(prompt, line, &error))
        prompt_report(prompt, error);
    if (prompt->history->len == HISTORY_SIZE)
        g_ptr_array_remove_index(prompt->history, 0);
    g_ptr_array_add(prompt->history, shown);
    prompt->number++;
    fflush(stdout);
    if (prompt->log && fflush(prompt->log) != 0) {
        g_clear_error(&error);
        error_set_errno(&error, "cannot write the log, which is now closed");
        g_clear_pointer(&prompt->log, fclose);
        prompt_report(prompt, error);
    }
}

static bool run_file(Prompt *prompt, int fd, GError **error)
{
    while (!prompt->done) {
        g_autofree char *line = NULL;
        if (!input_read_line(fd, prompt->stop, &line, error))
            return false;
        if (!line)
            break;
        run_line(prompt, g_strchomp(line), NULL);
    }
    return true;
}

static bool history(Prompt *prompt, Words *words, GError **error)
{
    uint64_t count = HISTORY_SIZE;
    if ((words_left(words) && !words_number(words, "a count", &count, error)) ||
        !words_end(words, error))
        return false;
    const GPtrArray *lines = prompt->history;
    for (unsigned i = lines->len - MIN(count, lines->len); i < lines->len; i++)
        prompt_print(prompt, "%5u: %s\n", prompt->number - lines->len + i, (char *)lines->pdata[i]);
    return true;
}

static bool obey(Prompt *prompt, Words *words, GError **error)
{
    const char *path = words_need(words, "a file", error);
    if (!path || !words_end(words, error))
        return false;
    if (prompt->depth == OBEY_DEPTH_LIMIT) {
        prompt->done = true; /* or files that obey themselves twice would run for hours */
        return error_set(error, ERROR_FAILED, "OBEY files are nested more than %d deep at %s",
                         OBEY_DEPTH_LIMIT, path);
    }
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_set_errno(error, "cannot open %s", path);
    prompt->depth++;
    bool ok = run_file(prompt, fd, error) || error_context(error, "%s", path);
    prompt->depth--;
    close(fd);
    return ok;
}

static bool leave(Prompt *prompt, Words *words, GError **error)
{
    return prompt->done = words_end(words, error);
}

const PromptCommand built_in_commands[] = {
    {"HELP|?", "[command]", "List the commands, or describe one.", commands_help, 0},
    {"HIST[ORY]", "[count]",
     "List the lines that were typed; ! runs one again.\n! alone is the last. It also takes a "
     "number, -n, or the start of a line.",
     history, 0},
    {"OBEY", "file", "Run the commands in a file.", obey, 0},
    {"EXIT|QUIT", "", "Leave.", leave, 0},
    {0},
};

static bool run_terminal(Prompt *prompt, GError **error)
{
    Stop *outer = prompt->stop;
    Editor *editor = editor_new(outer, commands_complete, prompt);
    bool ok = true;
    while (ok && !prompt->done) {
        g_autofree char *label = prompt->label(prompt), *line = NULL;
        ok = editor_read_line(editor, label, &line, error);
        prompt->done = !line;
        prompt->stop = editor_new_stop(editor);
        if (ok && line)
            run_line(prompt, line, editor);
    }
    editor_free(editor);
    prompt->stop = outer;
    return ok;
}

bool prompt_run(Prompt *prompt, GError **error)
{
    prompt->history = g_ptr_array_new_with_free_func(g_free);
    prompt->number = 1;
    bool terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    g_autoptr(GError) cause = NULL;
    bool ok = terminal ? run_terminal(prompt, &cause) : run_file(prompt, STDIN_FILENO, &cause);
    g_clear_pointer(&prompt->history, g_ptr_array_unref);
    g_clear_pointer(&prompt->log, fclose);
    if (!ok)
        return error_set(error, ERROR_FAILED, "%s", cause->message);
    return terminal || !prompt->failures ||
           error_set(error, ERROR_FAILED, "there %s %s error%s",
                     prompt->failures > 1 ? "were" : "was", short_count(prompt->failures).text,
                     prompt->failures > 1 ? "s" : "");
}
