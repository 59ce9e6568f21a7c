#include "cli/output.h"

#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static GMutex live_lock;
static char *live_text;
static unsigned live_height;
static LogFormat log_format;
static FILE *json_log; /* the real standard error */

bool output_is_terminal(FILE *stream)
{
    return isatty(fileno(stream)) && g_strcmp0(g_getenv("TERM"), "dumb") != 0 &&
           (stream != stderr || log_format == LOG_AS_TEXT);
}

void output_styled(FILE *stream, Style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = log_printable(raw);
    if (style && output_is_terminal(stream) && !*(g_getenv("NO_COLOR") ?: ""))
        fprintf(stream, "\033[%dm%s\033[0m", style, text);
    else
        fputs(text, stream);
}

static void erase_live(void)
{
    if (live_height)
        fprintf(stderr, "\033[%uA\r\033[J", live_height);
    live_height = 0;
}

static unsigned character_width(const char *at)
{
    gunichar character = g_utf8_get_char(at);
    return g_unichar_iszerowidth(character) ? 0 : g_unichar_iswide(character) ? 2 : 1;
}

static void draw_live(void)
{
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    g_autoptr(GString) out = g_string_new(NULL);
    unsigned column = 0;
    for (const char *at = live_text ?: ""; *at; at = g_utf8_next_char(at)) {
        column = *at == '\n' ? 0 : column + character_width(at);
        live_height += *at == '\n';
        if (column < (size.ws_col ?: 80U))
            g_string_append_len(out, at, g_utf8_next_char(at) - at);
    }
    fputs(out->str, stderr);
}

static void log_as_text(LogLevel level, const char *message)
{
    static const Style styles[] = {STYLE_PLAIN, STYLE_YELLOW, STYLE_RED};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&live_lock);
    erase_live();
    output_styled(stderr, styles[level], "%s", log_level_prefix(level));
    fprintf(stderr, "%s\n", message);
    draw_live();
}

static void log_as_json(LogLevel level, const char *message)
{
    static const char *const levels[] = {"info", "warning", "error"};
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format(now, "%Y-%m-%dT%H:%M:%S.%fZ");
    g_auto(GStrv) parts = g_strsplit(message, "\nhint: ", 2);
    json_t *entry = json_pack("{ss ss ss ss*}", "time", time, "level", levels[level], "message",
                              parts[0] ?: "", "hint", parts[0] ? parts[1] : NULL);
    g_autofree char *line = json_dumps(entry, JSON_COMPACT);
    json_decref(entry);
    fprintf(json_log, "%s\n", line);
}

static ssize_t log_stray_text(void *unused G_GNUC_UNUSED, const char *data, size_t size)
{
    g_autofree char *raw = g_strndup(data, size), *text = log_printable(g_strstrip(raw));
    if (*text)
        log_as_json(LOG_LEVEL_WARNING, text);
    return (ssize_t)size;
}

/* Libraries print by themselves, as libpq does a server's warnings during login. */
static void catch_stray_text(void)
{
    json_log = stderr;
    FILE *catcher = fopencookie(NULL, "w", (cookie_io_functions_t){.write = log_stray_text});
    if (catcher && setvbuf(catcher, NULL, _IONBF, 0) == 0)
        stderr = catcher;
}

void output_set_log_format(LogFormat format)
{
    log_format = format;
    if (format == LOG_AS_JSON && !json_log)
        catch_stray_text();
    log_set_printer(format == LOG_AS_JSON ? log_as_json : log_as_text);
}

void output_live(const char *lines)
{
    g_autofree char *text = *lines ? log_printable(lines) : NULL;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&live_lock);
    if (g_strcmp0(text, live_text) == 0)
        return;
    erase_live();
    g_free(live_text);
    live_text = g_steal_pointer(&text);
    draw_live();
}

Short short_count(uint64_t number)
{
    char digits[24];
    Short out = {0};
    int length = g_snprintf(digits, sizeof digits, "%" G_GUINT64_FORMAT, number);
    for (int i = 0, at = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            out.text[at++] = ',';
        out.text[at++] = digits[i];
    }
    return out;
}

Short short_counted(uint64_t number, const char *noun)
{
    Short out;
    g_snprintf(out.text, sizeof out.text, "%s %s%s", short_count(number).text, noun,
               number == 1 ? "" : "s");
    return out;
}

Short short_size(uint64_t bytes)
{
    g_autofree char *formatted = g_format_size(bytes);
    g_autoptr(GString) text = g_string_new(formatted);
    g_string_replace(text, "\xc2\xa0", " ", 0);
    Short out;
    g_strlcpy(out.text, text->str, sizeof out.text);
    return out;
}

Short short_duration(double seconds)
{
    Short out;
    long whole = (long)seconds;
    if (seconds < 60)
        g_snprintf(out.text, sizeof out.text, "%.1f s", seconds);
    else if (seconds < 3600)
        g_snprintf(out.text, sizeof out.text, "%ld min %ld s", whole / 60, whole % 60);
    else
        g_snprintf(out.text, sizeof out.text, "%ld h %ld min", whole / 3600, whole / 60 % 60);
    return out;
}

Short short_since(gint64 monotonic_time)
{
    return short_duration((double)(g_get_monotonic_time() - monotonic_time) / G_USEC_PER_SEC);
}

GPtrArray *grid_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
}

void grid_add(GPtrArray *grid, const char *first, ...)
{
    GPtrArray *row = g_ptr_array_new_with_free_func(g_free);
    va_list cells;
    va_start(cells, first);
    for (const char *cell = first; cell; cell = va_arg(cells, const char *))
        g_ptr_array_add(row, g_strdelimit(log_printable(cell), "\n\t", ' '));
    va_end(cells);
    g_ptr_array_add(grid, row);
}

static unsigned text_width(const char *text)
{
    unsigned width = 0;
    for (const char *at = text; *at; at = g_utf8_next_char(at))
        width += character_width(at);
    return width;
}

void grid_print(const GPtrArray *grid, unsigned left)
{
    unsigned columns = ((const GPtrArray *)grid->pdata[0])->len;
    g_autofree unsigned *widths = g_new0(unsigned, columns);
    for (unsigned i = 0; i < grid->len; i++)
        for (unsigned j = 0; j < columns; j++)
            widths[j] = MAX(widths[j], text_width(((const GPtrArray *)grid->pdata[i])->pdata[j]));
    for (unsigned i = 0; i < grid->len; i++) {
        g_autoptr(GString) line = g_string_new(NULL);
        for (unsigned j = 0; j < columns; j++) {
            const char *cell = ((const GPtrArray *)grid->pdata[i])->pdata[j];
            int pad = (int)(widths[j] - text_width(cell));
            g_string_append_printf(line, "%*s%s%*s  ", j < left ? 0 : pad, "", cell,
                                   j < left ? pad : 0, "");
        }
        output_styled(stdout, i ? STYLE_PLAIN : STYLE_BOLD, "%s", g_strchomp(line->str));
        putchar('\n');
    }
}

void output_json(json_t *document, bool one_line)
{
    json_dumpf(document, stdout, JSON_REAL_PRECISION(12) | JSON_INDENT(one_line ? 0 : 2));
    putchar('\n');
    json_decref(document);
}
