#include "cli/prompt/question.h"

#include <termios.h>
#include <unistd.h>

#include "base/endpoint.h"
#include "cli/output.h"
#include "cli/prompt/input.h"

static bool is_interactive(void)
{
    return isatty(STDIN_FILENO);
}

static char *read_line(const char *question, Stop *stop, GError **error)
{
    char *line = NULL;
    fflush(stdout);
    if (input_read_line(STDIN_FILENO, stop, &line, error) && !line) {
        error_set(error, ERROR_FAILED, "the input ended with no answer to \"%s\"", question);
        error_hint(error, "give a line for each question, an empty one for its default");
    }
    if (!line) {
        puts("");
        fflush(stdout);
    }
    return line;
}

char *question_ask(const char *question, const char *fallback, Stop *stop, GError **error)
{
    output_styled(stdout, STYLE_PLAIN, fallback ? "%s [%s] " : "%s: ", question, fallback);
    g_autofree char *line = read_line(question, stop, error);
    return !line ? NULL : g_strdup(*g_strstrip(line) ? line : fallback ?: "");
}

char *question_ask_secret(const char *question, Stop *stop, GError **error)
{
    struct termios old;
    bool terminal = tcgetattr(STDIN_FILENO, &old) == 0;
    if (terminal) {
        struct termios quiet = old;
        quiet.c_lflag &= ~(tcflag_t)ECHO;
        tcsetattr(STDIN_FILENO, TCSANOW, &quiet);
    }
    output_styled(stdout, STYLE_PLAIN, "%s: ", question);
    char *line = read_line(question, stop, error);
    if (terminal)
        tcsetattr(STDIN_FILENO, TCSANOW, &old);
    if (line)
        puts("");
    return line;
}

void question_echo(const char *answer)
{
    if (!is_interactive())
        output_styled(stdout, STYLE_PLAIN, "%s\n", answer);
}

bool question_retries(const char *question, GError **error)
{
    fflush(stdout);
    if (error_is(*error, ERROR_STOPPED))
        return false;
    if (!is_interactive()) {
        (*error)->code = ERROR_FAILED;
        return error_context(error, "at \"%s\"", question);
    }
    log_error("%s", (*error)->message);
    g_clear_error(error);
    return true;
}

/* A refused answer is not shown: it may be a password on the wrong line. */
bool question_checked(const char *question, const char *fallback, AnswerCheck check, void *data,
                      Stop *stop, GError **error)
{
    for (;;) {
        g_autofree char *answer = question_ask(question, fallback, stop, error);
        if (!answer)
            return false;
        bool taken = endpoint_is_likely(answer)
                         ? error_set(error, ERROR_FAILED, "a URL is not the answer to this")
                         : check(answer, data, error);
        question_echo(taken ? answer : "");
        if (taken || !question_retries(question, error))
            return taken;
    }
}

bool question_find_word(const char *answer, const char *const *words, unsigned *position,
                        GError **error)
{
    for (*position = 0; words[*position]; ++*position)
        if (g_ascii_strcasecmp(answer, words[*position]) == 0)
            return true;
    g_autofree char *all = g_strjoinv(", ", (char **)words);
    return error_set(error, ERROR_FAILED, "the answer must be one of %s", all);
}

static bool check_yes_no(const char *answer, void *yes, GError **error)
{
    static const char *const words[] = {"yes", "no", "y", "n", NULL};
    unsigned position;
    bool found = question_find_word(answer, words, &position, error);
    *(bool *)yes = position % 2 == 0;
    return found;
}

bool question_yes_no(const char *question, bool *yes, Stop *stop, GError **error)
{
    return question_checked(question, "yes", check_yes_no, yes, stop, error);
}
