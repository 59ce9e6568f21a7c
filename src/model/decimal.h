/* Decimal numbers as text, with no limit on their digits. */
#pragma once

#include <stdbool.h>

#include "model/value.h"

/* The number is 0.DIGITS times ten to the power of `point`. */
typedef struct {
    bool negative;
    const char *digits; /* with no zero at either end; none for zero */
    int count, point;
    int scale; /* how many digits it was written with after the point */
} Decimal;

/* Takes the zeros off either end of `digits`. */
Decimal decimal_trimmed(Decimal number);
/* Reads -12.50, .5 or 1e-3. False for anything else, and for an exponent beyond any engine's. */
bool decimal_parse(Value text, Arena *arena, Decimal *decimal);
/* The shortest that reads back as this finite number. */
Decimal decimal_of_float(double number, bool single, Arena *arena);
/* The nearest float; infinite if there is none. */
double decimal_to_float(Decimal decimal, bool single);
bool decimal_equal(Decimal a, Decimal b);
/* Rounds half away from zero, and returns whether the number is still the same. */
bool decimal_round(Decimal *decimal, int scale, Arena *arena);
/* The canonical value, with `scale` digits after the point. */
Value decimal_format(Decimal decimal, Arena *arena);
