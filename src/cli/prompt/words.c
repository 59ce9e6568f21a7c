#include "cli/prompt/words.h"

#define SEPARATORS " \t,"

bool words_left(Words *words)
{
    words->rest += strspn(words->rest, SEPARATORS);
    return *words->rest;
}

/* Returns the end of the phrase in `text`, or NULL if it is not there. */
static const char *match_phrase(const char *text, const char *spelling)
{
    for (;; spelling++) {
        text += strspn(text, SEPARATORS);
        bool optional = false;
        for (; !strchr(" |]", *spelling); spelling++) {
            if (*spelling == '[')
                optional = true;
            else if (g_ascii_toupper(*text) == g_ascii_toupper(*spelling))
                text++;
            else if (optional)
                break;
            else
                return NULL;
        }
        spelling += strcspn(spelling, " |");
        if (!strchr(SEPARATORS "<>=!", *text))
            return NULL;
        if (*spelling != ' ')
            return text;
    }
}

bool words_take(Words *words, const char *spelling)
{
    for (;; spelling++) {
        const char *end = match_phrase(words->rest, spelling);
        words->rest = end ?: words->rest;
        if (end || !(spelling = strchr(spelling, '|')))
            return end != NULL;
    }
}

/* A quote opens only where a word or a part of a dotted name begins, so O'Brien needs none. Inside,
 * a doubled one stands for itself. */
static const char *word_end(const char *word, const char *stops, GString *unquoted, bool *unclosed)
{
    char quote = 0;
    const char *at = word;
    for (; *at && (quote || !strchr(stops, *at)); at++) {
        if (!quote && strchr("\"'", *at) && (at == word || strchr(SEPARATORS ".=", at[-1])))
            quote = *at;
        else if (*at == quote && at[1] != quote)
            quote = 0;
        else
            g_string_append_c(unquoted, *(at += *at == quote));
    }
    *unclosed |= quote != 0;
    return at;
}

static const char *next_word(Words *words, bool raw)
{
    if (!words_left(words))
        return NULL;
    g_autoptr(GString) word = g_string_new(NULL);
    const char *start = words->rest;
    words->rest = word_end(start, SEPARATORS, word, &words->unclosed);
    if (raw)
        g_string_append_len(g_string_truncate(word, 0), start, words->rest - start);
    return arena_copy(&words->arena, word->str, word->len + 1);
}

const char *words_next(Words *words)
{
    return next_word(words, false);
}

const char *words_next_raw(Words *words)
{
    return next_word(words, true);
}

size_t line_first_command(const char *line)
{
    g_autoptr(GString) unused = g_string_new(NULL);
    bool unclosed = false;
    return word_end(line, ";", unused, &unclosed) - line;
}

bool words_expected(Words *words, const char *what, GError **error)
{
    const char *word = words_next(words);
    return word ? error_set(error, ERROR_USAGE, "expected %s, not \"%s\"", what, word)
                : error_set(error, ERROR_USAGE, "expected %s", what);
}

const char *words_need(Words *words, const char *what, GError **error)
{
    const char *word = words_next(words);
    if (!word)
        words_expected(words, what, error);
    return word;
}

bool words_number(Words *words, const char *what, uint64_t *number, GError **error)
{
    const char *start = words->rest;
    if (g_ascii_string_to_unsigned(words_next(words) ?: "", 10, 0, UINT64_MAX, number, NULL))
        return true;
    words->rest = start;
    return words_expected(words, what, error);
}

static int matched_number(const GMatchInfo *match, int group)
{
    g_autofree char *digits = g_match_info_fetch(match, group);
    return (int)g_ascii_strtoll(digits ?: "", NULL, 10);
}

bool words_time(Words *words, int64_t *time, GError **error)
{
    g_autoptr(GRegex) form =
        g_regex_new("^(['\"]?)(\\d{4})[-/](\\d\\d?)[-/](\\d\\d?)(?:(?: +|[T:])(\\d\\d?):(\\d\\d)"
                    "(?::(\\d\\d)(?:\\.(\\d{3}\\.\\d{3}|\\d{1,6}))?)?)?\\1(?![^ \\t,])",
                    G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autoptr(GDateTime) moment = NULL;
    if (words_left(words) && g_regex_match(form, words->rest, 0, &match))
        moment = g_date_time_new_local(matched_number(match, 2), matched_number(match, 3),
                                       matched_number(match, 4), matched_number(match, 5),
                                       matched_number(match, 6), matched_number(match, 7));
    if (!moment)
        return words_expected(words, "a time such as 2025-03-31 14:05:00", error);
    *time = g_date_time_to_unix(moment) * G_USEC_PER_SEC;
    g_autofree char *fraction = g_match_info_fetch(match, 8);
    int64_t unit = G_USEC_PER_SEC;
    for (const char *digit = fraction ?: ""; *digit; digit++)
        if (*digit != '.')
            *time += (*digit - '0') * (unit /= 10);
    int end;
    g_match_info_fetch_pos(match, 0, NULL, &end);
    words->rest += end;
    return true;
}

bool words_end(Words *words, GError **error)
{
    if (words->unclosed)
        return error_set(error, ERROR_USAGE, "a quote is not closed");
    return !words_left(words) || words_expected(words, "nothing more", error);
}

char **spelling_expand(const char *spelling)
{
    g_autoptr(GString) text = g_string_new(spelling);
    g_string_replace(text, "[", "", 0);
    g_string_replace(text, "]", "", 0);
    return g_strsplit(text->str, "|", 0);
}
