#include "plan/suggest.h"

#include <string.h>

enum {
    LENGTH_LIMIT = 128 /* only this much of a word is compared */
};

unsigned edit_distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, LENGTH_LIMIT), columns = strnlen(b, LENGTH_LIMIT);
    unsigned cost[3][LENGTH_LIMIT + 1] = {0};
    for (size_t i = 0; i <= rows; i++) {
        unsigned *row = cost[i % 3], *above = cost[(i + 2) % 3], *two_above = cost[(i + 1) % 3];
        for (size_t j = 0; j <= columns; j++) {
            if (!i || !j) {
                row[j] = i + j;
                continue;
            }
            char x = g_ascii_tolower(a[i - 1]), y = g_ascii_tolower(b[j - 1]);
            row[j] = MIN(MIN(above[j], row[j - 1]) + 1, above[j - 1] + (x != y));
            if (i > 1 && j > 1 && x == g_ascii_tolower(b[j - 2]) && y == g_ascii_tolower(a[i - 2]))
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return cost[rows % 3][columns];
}

void nearest_offer(Nearest *nearest, const char *spelling, unsigned tie_break,
                   const void *candidate)
{
    unsigned distance = edit_distance(nearest->typed, spelling);
    unsigned score = distance * (LENGTH_LIMIT + 1) + MIN(tie_break, LENGTH_LIMIT);
    if (distance > MAX(1, strnlen(nearest->typed, LENGTH_LIMIT) / 3) ||
        (nearest->best && score >= nearest->score))
        return;
    nearest->best = candidate;
    nearest->score = score;
}
