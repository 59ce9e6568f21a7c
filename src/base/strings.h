/* Strings, and lists of them. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* A list that owns its strings. */
GPtrArray *strings_new(void);
void strings_add(GPtrArray *strings, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Appends copies. */
void strings_extend(GPtrArray *strings, const GPtrArray *more);
/* "a, b, c and 7 more", showing at most `limit`. */
char *strings_summary(const GPtrArray *strings, unsigned limit);
bool strings_contain(const GPtrArray *strings, const char *text);
void strings_sort(GPtrArray *strings);

/* The text between two of `mark`, which is doubled within it, as SQL quotes. */
char *text_enclosed(const char *text, char mark);

/* A regular expression that is compiled once and kept, so `pattern` must not hold users' text. */
const GRegex *regex_of(const char *pattern, GRegexCompileFlags flags);
/* These take such a pattern. The second is as g_regex_split. */
bool text_matches(const char *pattern, const char *text, GRegexCompileFlags flags);
GStrv text_split(const char *pattern, const char *text, GRegexCompileFlags flags);
