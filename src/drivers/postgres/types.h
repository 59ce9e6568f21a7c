/* PostgreSQL's types and their text, to and from the value model. */
#pragma once

#include "base/error.h"
#include "model/table.h"

enum {
    OID_BOOL = 16,
    OID_BYTEA = 17,
    OID_NAME = 19,
    OID_INT8 = 20,
    OID_INT2 = 21,
    OID_INT4 = 23,
    OID_TEXT = 25,
    OID_JSON = 114,
    OID_FLOAT4 = 700,
    OID_FLOAT8 = 701,
    OID_BPCHAR = 1042,
    OID_VARCHAR = 1043,
    OID_DATE = 1082,
    OID_TIME = 1083,
    OID_TIMESTAMP = 1114,
    OID_TIMESTAMPTZ = 1184,
    OID_INTERVAL = 1186,
    OID_NUMERIC = 1700,
    OID_UUID = 2950,
    OID_JSONB = 3802,
};

#define MICROSECOND_DIGITS 6
/* What the modifier of a text or numeric type is above its length or precision. */
#define VARIABLE_HEADER 4

/* Sets kind, size, scale and padding from `native.id` and the base type's modifier. */
void pg_type_describe(Column *column, int32_t modifier, bool is_enum);

/* The canonical value of the server's text, which it may point into. False if the text is not of
 * the column's kind. */
bool pg_value_parse(const Column *column, const char *text, size_t size, Arena *arena,
                    Value *value);

/* How a column's values travel as parameters: in binary as one of a few types, which SQL then
 * casts to the column's. */
typedef struct {
    uint32_t id;
    const char *name;
} PgWireType;

const PgWireType *pg_wire_type(const Column *column);
/* Appends a set value in its wire type's binary form, without a length. */
void pg_wire_append(GString *out, const PgWireType *type, Value value);

/* True if COPY's binary form of these columns means the same on every server. */
bool pg_binary_is_portable(const Table *table);
