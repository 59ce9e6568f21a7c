#include "plan/parameters/input.h"

#include <string.h>
#include <sys/stat.h>

typedef struct {
    char *text;
    const char *next;
    const char *path;
    unsigned line;
    bool is_file;
} Frame;

struct Input {
    Frame frames[INPUT_DEPTH_LIMIT];
    unsigned depth;
    size_t size;
    GPtrArray *paths; /* of every file read */
    GString *echo, *expansions;
    bool spent;
};

bool input_is_spent(const Input *input)
{
    return input->spent;
}

void input_set_echo(Input *input, GString *echo)
{
    input->echo = echo;
}

const char *input_expansions(const Input *input)
{
    return input->expansions->str;
}

bool input_check_room(Input *input, size_t size, GError **error)
{
    input->spent |= size > INPUT_SIZE_LIMIT - input->size;
    return !input->spent ||
           error_set(error, ERROR_FAILED,
                     "a parameter file, with its included files and macros, is limited to %d MiB",
                     INPUT_SIZE_LIMIT >> 20);
}

/* Takes the frame's text. */
static bool push(Input *input, Frame frame, size_t size, GError **error)
{
    g_autofree char *text = frame.text;
    if (input->depth == INPUT_DEPTH_LIMIT) {
        input->spent = true;
        error_set(error, ERROR_FAILED, "macros and included files nest more than %d deep",
                  INPUT_DEPTH_LIMIT);
        return error_hint(error, "look for a macro that calls itself or a file that includes "
                                 "itself");
    }
    if (!input_check_room(input, size, error))
        return false;
    input->size += size;
    frame.next = g_steal_pointer(&text);
    input->frames[input->depth++] = frame;
    return true;
}

static bool check_encoding(const char *text, size_t size, const char *path, GError **error)
{
    const char *end;
    if (g_utf8_validate_len(text, size, &end))
        return true;
    if (g_str_has_prefix(text, "\xff\xfe") || g_str_has_prefix(text, "\xfe\xff") ||
        (end - text < 2 && !*end)) {
        error_set(error, ERROR_FAILED, "%s is saved as UTF-16", path);
    } else {
        unsigned line = 1;
        for (; text < end; text++)
            line += *text == '\n';
        error_set(error, ERROR_FAILED, "%s, line %u: this is not UTF-8 text", path, line);
    }
    return error_hint(error, "save the file as UTF-8");
}

/* Without the byte-order mark, and with every line, the last too, ended by \n. */
static char *plain_lines(const char *text)
{
    GString *out = g_string_new(NULL);
    for (text += g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0; *text; text++)
        if (text[0] != '\r' || text[1] != '\n')
            g_string_append_c(out, *text == '\r' ? '\n' : *text);
    if (!out->len || out->str[out->len - 1] != '\n')
        g_string_append_c(out, '\n');
    return g_string_free(out, FALSE);
}

static bool push_file(Input *input, const char *path, GError **error)
{
    struct stat status;
    input->spent |= input->paths->len == INPUT_FILE_LIMIT;
    if (input->spent)
        return error_set(error, ERROR_FAILED, "more than %d files are included", INPUT_FILE_LIMIT);
    if (stat(path, &status) != 0)
        return error_set_errno(error, "cannot read %s", path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, ERROR_FAILED, "%s is not a file", path);
    if (!input_check_room(input, status.st_size, error))
        return error_context(error, "%s", path);

    g_autofree char *text = NULL;
    g_autoptr(GError) failure = NULL;
    size_t size;
    if (!g_file_get_contents(path, &text, &size, &failure))
        return error_set(error, ERROR_FAILED, "%s", failure->message);
    if (!check_encoding(text, size, path, error))
        return false;
    char *kept = g_strdup(path);
    g_ptr_array_add(input->paths, kept);
    return push(input, (Frame){plain_lines(text), NULL, kept, 1, true}, size, error);
}

Input *input_open(const char *path, GError **error)
{
    Input *input = g_new0(Input, 1);
    input->paths = g_ptr_array_new_with_free_func(g_free);
    input->expansions = g_string_new(NULL);
    if (push_file(input, path, error))
        return input;
    input_free(input);
    return NULL;
}

static void pop(Input *input)
{
    g_free(input->frames[--input->depth].text);
}

void input_free(Input *input)
{
    while (input->depth)
        pop(input);
    g_ptr_array_unref(input->paths);
    g_string_free(input->expansions, TRUE);
    g_free(input);
}

bool input_include(Input *input, const char *path, GError **error)
{
    if (g_path_is_absolute(path))
        return push_file(input, path, error);
    /* GoldenGate runs in its home, so its files say ./dirprm/NAME. */
    g_autofree char *main_file = g_canonicalize_filename(input->frames[0].path, NULL);
    g_autofree char *main_folder = g_path_get_dirname(main_file);
    if (g_str_has_suffix(main_folder, "/dirprm")) {
        g_autofree char *home = g_path_get_dirname(main_folder);
        g_autofree char *in_home = g_canonicalize_filename(path, home);
        if (g_file_test(in_home, G_FILE_TEST_EXISTS) || strstr(path, "dirprm/"))
            return push_file(input, in_home, error);
    }
    g_autofree char *folder = g_path_get_dirname(input_path(input));
    g_autofree char *beside = g_build_filename(folder, path, NULL);
    return push_file(input, beside, error);
}

bool input_insert(Input *input, const char *text, size_t effort, GError **error)
{
    g_string_append_printf(input->expansions, "%s\n", text);
    Frame frame = {g_strdup(text), NULL, input_path(input), input_line(input), false};
    return push(input, frame, MAX(strlen(text), effort), error);
}

const char *input_peek(Input *input)
{
    const Frame *frame = &input->frames[input->depth - 1];
    for (; !frame->is_file && !*frame->next; frame--)
        pop(input);
    return frame->next;
}

void input_advance(Input *input, const char *to)
{
    Frame *frame = &input->frames[input->depth - 1];
    if (input->echo && frame->is_file)
        g_string_append_len(input->echo, frame->next, to - frame->next);
    for (; frame->next < to; frame->next++)
        frame->line += frame->is_file && *frame->next == '\n';
}

bool input_leave_file(Input *input)
{
    if (input->depth == 1)
        return false;
    pop(input);
    return true;
}

const char *input_path(const Input *input)
{
    return input->frames[input->depth - 1].path;
}

unsigned input_line(const Input *input)
{
    return input->frames[input->depth - 1].line;
}

const char *skip_blanks(const char *at)
{
    for (;;) {
        if (*at != '\n' && g_ascii_isspace(*at))
            at++;
        else if (at[0] == '\xc2' && at[1] == '\xa0') /* the no-break space of a pasted web page */
            at += 2;
        else
            return at[0] == '-' && at[1] == '-' ? strchrnul(at, '\n') : at;
    }
}

const char *skip_quoted(const char *at)
{
    const char ends[] = {*at, '\n', '\0'};
    const char *end = at + 1 + strcspn(at + 1, ends);
    return *end == *at ? end + 1 : NULL;
}

const char *skip_character(const char *at)
{
    return at + (at[0] == '\\' && (at[1] == ' ' || g_ascii_ispunct(at[1])) ? 2 : 1);
}
