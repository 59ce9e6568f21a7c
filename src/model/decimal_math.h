/* Exact arithmetic on decimals. Time grows with the square of their length, so callers limit it. */
#pragma once

#include "model/decimal.h"

int decimal_compare(Decimal a, Decimal b);
Decimal decimal_negate(Decimal a);
/* These keep the scale as SQL does: the larger of the two, and for a product their sum. */
Decimal decimal_add(Decimal a, Decimal b, Arena *arena);
Decimal decimal_multiply(Decimal a, Decimal b, Arena *arena);
/* Cut off after `scale` digits. `b` is not zero. */
Decimal decimal_divide(Decimal a, Decimal b, int scale, Arena *arena);
