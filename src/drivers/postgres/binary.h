/* Rows in COPY's binary format, which spares the server the parsing. */
#pragma once

#include "model/table.h"

/* Appends a set value with its length. False, with `out` in any state, for a value that is rare or
 * out of range: the server is to judge that one as text. */
typedef bool (*PgEncoder)(GString *out, Value value);

/* NULL if the column's type has none. */
PgEncoder pg_binary_encoder(const Column *column);
