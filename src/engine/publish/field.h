/* A column's values as Debezium writes them in JSON, and its Kafka Connect schema. */
#pragma once

#include "engine/publish/notation.h"
#include "model/table.h"

typedef struct Encoding Encoding;

typedef struct {
    const Column *column;
    const Encoding *encoding, *element; /* the second of an array */
} JsonField;

JsonField field_for(const Column *column, const Notation *notation);
/* Appends the members of its schema that give its type. */
void field_put_schema(GString *out, const JsonField *field);
/* Appends any value. One that its type has no form for comes as text, and an absent one as
 * Debezium's placeholder; false if that does not agree with the field's schema. */
bool field_put(GString *out, const JsonField *field, Value value);

/* Appends a JSON string. */
void put_quoted(GString *out, const char *text);
void put_integer(GString *out, int64_t number);
#define put_literal(out, text) bytes_put(out, text, sizeof(text) - 1)
