/* "Did you mean": finds the candidate nearest to a mistyped word. */
#pragma once

#include <glib.h>

/* Start it as (Nearest){.typed = word}. */
typedef struct {
    const char *typed;
    const void *best; /* NULL while nothing is close */
    unsigned score;
} Nearest;

/* Insertions, deletions, changes and swaps of neighbours, whatever the ASCII case. */
unsigned edit_distance(const char *a, const char *b);

/* Keeps `candidate` if `spelling` is close to what was typed and the nearest so far. Among equally
 * near ones, the lowest `tie_break` wins. */
void nearest_offer(Nearest *nearest, const char *spelling, unsigned tie_break,
                   const void *candidate);
