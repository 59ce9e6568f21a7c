#include "cli/prompt/input.h"

#include <errno.h>
#include <histedit.h>
#include <locale.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

#include "base/log.h"
#include "base/strings.h"

enum {
    LINE_LIMIT = 1 << 20,
    HISTORY_SIZE = 1000
};

struct Editor {
    EditLine *line;
    History *history;
    locale_t locale; /* libedit's alone: the rest of the program keeps the C locale */
    const char *label;
    Completer complete;
    void *context;

    Stop *parent, *stop;
    GMutex lock; /* for `stop` */
    GThread *relay;
    struct sigaction old_action;
};

static sem_t interrupted;

/* Sets `byte` to EOF at the end. */
static bool read_byte(int fd, const Stop *stop, int *byte, GError **error)
{
    for (;;) {
        unsigned char got;
        bool ready;
        if (!stop_poll(stop, fd, POLLIN, -1, &ready, error))
            return false;
        if (!ready)
            continue;
        ssize_t count = read(fd, &got, 1);
        if (count >= 0) {
            *byte = count ? got : EOF;
            return true;
        }
        if (errno != EINTR && errno != EAGAIN)
            return error_set_errno(error, "cannot read the input");
    }
}

/* A byte at a time, since a signal must end the wait, and no buffer may hide input from poll. */
bool input_read_line(int fd, const Stop *stop, char **line, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    int byte = 0;
    for (;; g_string_append_c(text, (char)byte)) {
        if (!read_byte(fd, stop, &byte, error))
            return false;
        if (byte == '\n' || byte == EOF)
            break;
        if (!byte || text->len == LINE_LIMIT) {
            error_set(error, ERROR_FAILED, "a line %s",
                      byte ? "is longer than 1 MB" : "holds a NUL byte");
            return error_hint(error, "save the input as text, in UTF-8");
        }
    }
    bool ended = byte == EOF && !text->len;
    g_string_truncate(text, text->len - g_str_has_suffix(text->str, "\r"));
    const char *start = text->str + (g_str_has_prefix(text->str, "\xef\xbb\xbf") ? 3 : 0);
    *line = ended ? NULL : g_strdup(start);
    return true;
}

static Editor *editor_of(EditLine *line)
{
    void *editor;
    el_get(line, EL_CLIENTDATA, &editor);
    return editor;
}

static char *get_label(EditLine *line)
{
    return (char *)editor_of(line)->label;
}

/* libedit's own would not notice the Stop. */
static int get_character(EditLine *line, wchar_t *character)
{
    fflush(stdout);
    mbstate_t state = {0};
    for (int byte = 0;
         read_byte(STDIN_FILENO, editor_of(line)->stop, &byte, NULL) && byte != EOF;) {
        size_t size = mbrtowc(character, &(char){(char)byte}, 1, &state);
        if (size <= 1)
            return 1;
        if (size == (size_t)-1)
            state = (mbstate_t){0};
    }
    *character = 0;
    return 0;
}

static unsigned char complete_word(EditLine *line, int key G_GNUC_UNUSED)
{
    Editor *editor = editor_of(line);
    const LineInfo *typed = el_line(line);
    const char *start = typed->cursor;
    while (start > typed->buffer && !strchr(" ,;", start[-1]))
        start--;
    g_autofree char *before = g_strndup(typed->buffer, start - typed->buffer);
    g_autofree char *word = g_strndup(start, typed->cursor - start);
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(g_free);
    editor->complete(editor->context, before, word, all);

    g_autoptr(GPtrArray) found = g_ptr_array_new();
    size_t shared = G_MAXSIZE;
    for (unsigned i = 0; i < all->len; i++) {
        const char *candidate = all->pdata[i];
        if (g_ascii_strncasecmp(candidate, word, strlen(word)) != 0 ||
            !g_utf8_validate(candidate, -1, NULL) || strings_contain(found, candidate))
            continue;
        g_ptr_array_add(found, all->pdata[i]);
        shared = MIN(shared, strlen(candidate));
        while (strncmp(candidate, found->pdata[0], shared) != 0 ||
               (candidate[shared] & 0xc0) == 0x80)
            shared--;
    }
    if (!found->len)
        return CC_ERROR;
    if (found->len == 1 || shared > strlen(word)) {
        const char *first = found->pdata[0];
        bool whole = found->len == 1 && !g_str_has_suffix(first, "/");
        g_autofree char *text = g_strdup_printf("%.*s%s", (int)shared, first, whole ? " " : "");
        el_deletestr(line, (int)g_utf8_strlen(word, -1));
        el_insertstr(line, text);
        return CC_REFRESH;
    }
    g_ptr_array_add(found, NULL);
    g_autofree char *list = g_strjoinv("  ", (char **)found->pdata);
    g_autofree char *printable = log_printable(list);
    printf("\n%s\n", printable);
    return CC_REDISPLAY;
}

static void on_interrupt(int number G_GNUC_UNUSED)
{
    sem_post(&interrupted);
}

static gpointer relay_interrupts(gpointer data)
{
    for (Editor *editor = data;;) {
        if (sem_wait(&interrupted) != 0)
            continue;
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&editor->lock);
        if (!editor->stop)
            return NULL;
        stop_trigger(editor->stop);
    }
}

static Stop *replace_stop(Editor *editor, Stop *stop)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&editor->lock);
    g_clear_pointer(&editor->stop, stop_free);
    return editor->stop = stop;
}

Stop *editor_new_stop(Editor *editor)
{
    return replace_stop(editor, stop_new(editor->parent));
}

Editor *editor_new(Stop *parent, Completer complete, void *context)
{
    Editor *editor = g_new(Editor, 1);
    *editor = (Editor){.history = history_init(),
                       .locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL),
                       .complete = complete,
                       .context = context,
                       .parent = parent,
                       .stop = stop_new(parent)};
    g_mutex_init(&editor->lock);
    HistEvent event;
    history(editor->history, &event, H_SETSIZE, HISTORY_SIZE);
    history(editor->history, &event, H_SETUNIQUE, 1);

    locale_t outer = uselocale(editor->locale);
    EditLine *line = editor->line = el_init("lockstep", stdin, stdout, stderr);
    el_set(line, EL_CLIENTDATA, editor);
    el_set(line, EL_PROMPT, get_label);
    el_set(line, EL_GETCFN, get_character);
    el_set(line, EL_EDITOR, "emacs");
    el_set(line, EL_HIST, history, editor->history);
    el_wset(line, EL_ADDFN, L"complete", L"Complete the word", complete_word); /* el_set leaks */
    el_set(line, EL_BIND, "^I", "complete", NULL);
    el_set(line, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(line, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_set(line, EL_BIND, "\\e[3~", "ed-delete-next-char", NULL);
    el_source(line, NULL);
    uselocale(outer);

    sem_init(&interrupted, 0, 0);
    editor->relay = g_thread_new("interrupts", relay_interrupts, editor);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART},
              &editor->old_action);
    return editor;
}

void editor_free(Editor *editor)
{
    sigaction(SIGINT, &editor->old_action, NULL);
    replace_stop(editor, NULL);
    sem_post(&interrupted);
    g_thread_join(editor->relay);
    el_end(editor->line);
    history_end(editor->history);
    if (editor->locale)
        freelocale(editor->locale);
    g_mutex_clear(&editor->lock);
    g_free(editor);
}

bool editor_read_line(Editor *editor, const char *label, char **line, GError **error)
{
    const Stop *stop = editor_new_stop(editor);
    editor->label = label;
    locale_t outer = uselocale(editor->locale);
    el_resize(editor->line);
    el_set(editor->line, EL_PREP_TERM, 1); /* before the label invites typing */
    int length;
    const char *typed = el_gets(editor->line, &length);
    if (!typed || stop_triggered(stop)) {
        putchar('\n');
        typed = stop_triggered(stop) ? "" : NULL;
    }
    *line = typed ? g_strchomp(g_strdup(typed)) : NULL;
    uselocale(outer);
    return stop_check(editor->parent, error);
}

void editor_remember(Editor *editor, const char *line)
{
    locale_t outer = uselocale(editor->locale);
    history(editor->history, &(HistEvent){0}, H_ENTER, line);
    uselocale(outer);
}
