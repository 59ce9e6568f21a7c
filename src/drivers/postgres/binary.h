/* Rows in COPY's binary format, which spares the server the parsing and the escaping. */
#pragma once

#include "model/table.h"

/* A signature, flags, and the length of an extension. */
#define PG_COPY_HEADER_SIZE 19

/* Appends a set value with its length. False, with `out` in any state, for a value that is rare or
 * out of range: the server is to judge that one as text. */
typedef bool (*PgEncoder)(GString *out, Value value);

/* NULL if the column's type has none. */
PgEncoder pg_binary_encoder(const Column *column);

/* True if pg_binary_decode knows all the table's types. */
bool pg_binary_can_decode(const Table *table);
/* Reads one row, whose values point into the cursor's bytes or the arena. */
bool pg_binary_decode(const Table *table, Cursor *cursor, Arena *arena, Value *row);
