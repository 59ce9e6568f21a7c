/* The words of a line typed at a prompt. Spaces and commas separate them, and quotes join them.
 *
 * A spelling such as "POS[ITION]|SEEK" gives the ways to type a keyword, in any case: `|` separates
 * them, what is in brackets may be cut short, and a space separates the words of a phrase. */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"

/* Start it as (Words){line}. The words that it returns live as long as it does. */
typedef struct {
    const char *rest;
    bool unclosed; /* a quote was left open */
    Arena arena;
} Words;

static inline void words_clear(Words *words)
{
    arena_clear(&words->arena);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Words, words_clear)

/* Moves `rest` to the next word, and says whether there is one. */
bool words_left(Words *words);
/* Takes the keyword, if it comes next. */
bool words_take(Words *words, const char *spelling);
/* The next word without its quotes, or NULL. */
const char *words_next(Words *words);
/* The same as it was typed. */
const char *words_next_raw(Words *words);

/* These fail with ERROR_USAGE. `what` names the thing that is wanted: "a file". */
const char *words_need(Words *words, const char *what, GError **error);
bool words_number(Words *words, const char *what, uint64_t *number, GError **error);
/* A date and perhaps a time, in the local zone, as microseconds since 1970. */
bool words_time(Words *words, int64_t *time, GError **error);
/* Fails if anything is left. */
bool words_end(Words *words, GError **error);
/* Says that the next word is not `what`. */
bool words_expected(Words *words, const char *what, GError **error);

/* The length of the line up to its first semicolon outside quotes. */
size_t line_first_command(const char *line);
/* The spelling's alternatives in full, without brackets. */
char **spelling_expand(const char *spelling);
