/* The values and options that follow a keyword. */
#include "plan/parameters/readers.h"

enum {
    NOTICE_LIMIT = 1000
};

const char *reader_origin(const Reader *reader)
{
    return spell("%s, line %u", reader->lexer->path, reader->lexer->line);
}

void reader_notice(Reader *reader, const char *format, ...)
{
    if (reader->settings->notices->len >= NOTICE_LIMIT)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    strings_add(reader->settings->notices, "%s: %s", reader_origin(reader), text);
}

bool reader_hint_usage(const Reader *reader, GError **error)
{
    const char *usage = reader->parameter->usage;
    return error_hint(error, "write %s %s", reader->statement,
                      *usage ? usage : "alone on its line");
}

bool reader_fail_on_sync(const Reader *reader, GError **error)
{
    error_set(error, ERROR_FAILED, "%s is not supported in the files of `lockstep sync`",
              reader->keyword);
    return error_hint(error, "remove it, or add groups of your own in `lockstep console`");
}

bool reader_fail_on_missing(const Reader *reader, const char *what, GError **error)
{
    error_set(error, ERROR_FAILED, "%s needs %s", reader->keyword, what);
    return reader_hint_usage(reader, error);
}

const char *reader_take_text(Reader *reader, const char *what, GError **error)
{
    const char *word = lexer_take(reader->lexer);
    if (!token_is_word(word)) {
        reader_fail_on_missing(reader, what, error);
        return NULL;
    }
    g_autofree char *value = token_value(word);
    if (!value) {
        error_set(error, ERROR_FAILED, "quotes must surround the whole value");
        error_hint(error, "put it in single quotes, and write a single quote inside as ''");
    }
    return intern(value);
}

bool reader_take_once(Reader *reader, const char *what, const char **value, GError **error)
{
    if (*value)
        return error_set(error, ERROR_FAILED, "the file gives %s twice", what);
    *value = reader_take_text(reader, what, error);
    return *value;
}

bool reader_take_number(Reader *reader, int64_t least, int64_t most, int64_t *number,
                        GError **error)
{
    if (g_ascii_string_to_signed(lexer_take(reader->lexer) ?: "", 10, least, most, number, NULL))
        return true;
    g_autofree char *what = g_strdup_printf(
        "a whole number from %" G_GINT64_FORMAT " to %" G_GINT64_FORMAT, least, most);
    return reader_fail_on_missing(reader, what, error);
}

int reader_accept_any(Reader *reader, const char *words)
{
    int place = keyword_place(words, lexer_peek(reader->lexer) ?: "");
    if (place >= 0)
        lexer_take(reader->lexer);
    return place;
}

static void *field(const Reader *reader)
{
    return G_STRUCT_MEMBER_P(reader->subject, reader->option->offset);
}

bool read_flag(Reader *reader, G_GNUC_UNUSED GError **error)
{
    const char *last = strrchr(reader->option->keywords, ' ');
    *(bool *)field(reader) = !last || strcmp(last + 1, reader->keyword) == 0;
    return true;
}

bool read_switch(Reader *reader, GError **error)
{
    void *subject = reader->subject;
    reader->subject = &reader->conduct;
    read_flag(reader, error);
    reader->subject = subject;
    return true;
}

bool read_truncates(Reader *reader, GError **error)
{
    bool ok = read_switch(reader, error);
    reader->conduct.ignores_truncates = !reader->conduct.gets_truncates;
    return ok;
}

bool read_text(Reader *reader, GError **error)
{
    const char **text = field(reader);
    *text = reader_take_text(reader, "a value", error);
    return *text;
}

bool read_number(Reader *reader, GError **error)
{
    return reader_take_number(reader, 0, G_MAXINT32, field(reader), error);
}

bool read_port(Reader *reader, GError **error)
{
    return reader_take_number(reader, 1, G_MAXUINT16, field(reader), error);
}

static bool take_scaled(Reader *reader, int64_t least, int64_t unit, GError **error)
{
    int64_t *number = field(reader);
    if (!reader_take_number(reader, least, 10000000, number, error))
        return false;
    *number *= unit;
    return true;
}

bool read_megabytes(Reader *reader, GError **error)
{
    return strcmp(reader->keyword, "MAXBYTES") == 0 ? read_number(reader, error)
                                                    : take_scaled(reader, 1, 1 << 20, error);
}

int64_t keyword_unit(const char *word)
{
    static const struct {
        const char *name;
        int64_t size;
    } units[] = {{"CSECS", G_TIME_SPAN_SECOND / 100}, {"SECS", G_TIME_SPAN_SECOND},
                 {"SECONDS", G_TIME_SPAN_SECOND},     {"MINUTES", G_TIME_SPAN_MINUTE},
                 {"HOURS", G_TIME_SPAN_HOUR},         {"DAYS", G_TIME_SPAN_DAY}};
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        if (g_str_has_suffix(word, units[i].name))
            return units[i].size;
    return 0;
}

bool read_duration(Reader *reader, GError **error)
{
    int64_t least = g_str_has_prefix(reader->keyword, "CHECK");
    return take_scaled(reader, least, keyword_unit(reader->keyword) ?: G_TIME_SPAN_SECOND, error);
}

static const Parameter *find_option(const Reader *reader, const char *word)
{
    for (const Parameter *option = reader->parameter->options; option && option->keywords; option++)
        if (keyword_place(option->keywords, word) >= 0)
            return option;
    return NULL;
}

/* A list in brackets is one value. An option in the place of one is left, to be read as such. */
static bool skip_values(Reader *reader, const char *usage, GError **error)
{
    if (strcmp(usage, "path") == 0) { /* after any words that say whose it is */
        for (const char *word; (word = lexer_peek(reader->lexer)) && !find_option(reader, word);)
            if (strpbrk(lexer_take(reader->lexer), "/\\%+."))
                break;
        return true;
    }
    for (const char *at = *usage ? usage : NULL; at; at = strchr(at + 1, ' ')) {
        if (find_option(reader, lexer_peek(reader->lexer) ?: ""))
            return true;
        int depth = 0;
        do {
            const char *token = lexer_take(reader->lexer);
            if (!token)
                return reader_fail_on_missing(reader, depth ? "a closing bracket" : usage, error);
            depth += (*token == '(') - (*token == ')');
        } while (depth > 0);
    }
    return true;
}

/* Then what is left over may be the rest of it, and is not repeated. */
static bool may_hold_password(const Reader *reader)
{
    return keyword_place("SOURCEDB TARGETDB DATABASE USERID USERIDALIAS PASSWORD SQLEXEC",
                         reader->statement) >= 0 ||
           strstr(reader->keyword, "PASSWORD");
}

static bool fail_on_unknown_option(const Reader *reader, const char *word, GError **error)
{
    const Parameter *options = reader->parameter->options;
    g_autofree char *typed = token_keyword(word);
    const char *nearest = options ? parameter_nearest(options, 0, typed) : NULL;
    if (may_hold_password(reader) || !g_ascii_isalpha(*typed))
        error_set(error, ERROR_FAILED, "%s is followed by more than lockstep supports",
                  reader->statement);
    else
        error_set(error, ERROR_FAILED, "%s is not an option of %s that lockstep knows", typed,
                  reader->statement);
    if (nearest)
        return error_hint(error, "did you mean %s?", nearest);
    reader_hint_usage(reader, error);
    if (*word == '#' || g_str_has_prefix(word, "//") || g_str_has_prefix(word, "/*"))
        return error_hint(error, "a comment begins with --");
    return error_hint(error,
                      "a value with spaces, commas, semicolons or brackets goes in single quotes");
}

bool reader_take_options(Reader *reader, GError **error)
{
    for (const char *word; (word = lexer_take(reader->lexer));) {
        const Parameter *option = reader->option = find_option(reader, word);
        if (!option)
            return fail_on_unknown_option(reader, word, error);
        g_autofree char *capitals = g_ascii_strup(word, -1);
        reader->keyword = intern(capitals);
        if (reader->for_sync && !(option->traits & FOR_SYNC))
            return reader_fail_on_sync(reader, error);
        if (option->treatment == PARAMETER_REFUSED) {
            error_set(error, ERROR_FAILED, "%s %s is not supported", reader->statement, capitals);
            return error_hint(error, "%s", option->text);
        }
        if (option->treatment == PARAMETER_NOTICE)
            reader_notice(reader, "%s %s has no effect: %s", reader->statement, capitals,
                          option->text);
        if (!(option->read ? option->read(reader, error)
                           : skip_values(reader, option->usage, error)))
            return false;
    }
    reader->keyword = reader->statement;
    return true;
}
