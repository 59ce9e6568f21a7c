#include "drivers/csv/exact.h"

#include <stdlib.h>

#include "model/misfit.h"

const char *const csv_tags[KIND_TEXT + 1] = {
    [KIND_BOOLEAN] = "\\boolean:", [KIND_INTEGER] = "\\integer:", [KIND_FLOAT] = "\\real:",
    [KIND_BYTES] = "\\blob:",      [KIND_TEXT] = "\\text:",
};

ValueKind csv_tagged_kind(Value text)
{
    for (ValueKind kind = KIND_BOOLEAN; csv_starts_with(text, "\\") && kind <= KIND_TEXT; kind++)
        if (csv_starts_with(text, csv_tags[kind]))
            return kind;
    return 0;
}

static bool read_integer(Value text, Arena *arena, Value *value)
{
    bool negative = csv_starts_with(text, "-"), digits = text.size > negative;
    uint64_t number = 0;
    for (size_t i = negative; i < text.size; i++) {
        digits &= g_ascii_isdigit(text.data[i]);
        number = number * 10 + (uint8_t)(text.data[i] - '0');
    }
    *value = value_of_integer(arena, (int64_t)(negative ? -number : number));
    return digits && text.size <= 19U + negative && number <= (uint64_t)INT64_MAX + negative;
}

static bool read_float(Value text, bool single, Arena *arena, Value *value)
{
    char copy[G_ASCII_DTOSTR_BUF_SIZE] = "", *end;
    if (!text.size || text.size >= sizeof copy)
        return false;
    memcpy(copy, text.data, text.size);
    *value = value_of_float(arena, single ? strtof(copy, &end) : strtod(copy, &end));
    return end == copy + text.size;
}

static Value without(Value text, const char *prefix)
{
    return value_of(text.data + strlen(prefix), text.size - strlen(prefix));
}

static bool read_as(ValueKind kind, bool single, Value text, Arena *arena, Value *value)
{
    *value = text;
    switch (kind) {
    case KIND_BOOLEAN:
        *value = value_of_integer(arena, value_equal(text, value_of_text("true")));
        return value_integer(*value) || value_equal(text, value_of_text("false"));
    case KIND_INTEGER:
        return read_integer(text, arena, value);
    case KIND_FLOAT:
        return read_float(text, single, arena, value);
    case KIND_BYTES:
        if (!csv_starts_with(text, "\\x"))
            return false;
        *value = without(text, "\\x");
        return value_decode_hex(arena, value);
    case KIND_INSTANT:
        if (csv_ends_with(text, CSV_ZONE CSV_ERA)) {
            char *copy = arena_copy(arena, text.data, text.size);
            size_t era = sizeof CSV_ERA - 1;
            memcpy(copy + text.size - strlen(CSV_ZONE CSV_ERA), text.data + text.size - era, era);
            *value = value_of(copy, text.size - strlen(CSV_ZONE));
        } else if (csv_ends_with(text, CSV_ZONE)) {
            value->size -= strlen(CSV_ZONE);
        }
        return true;
    default:
        return true;
    }
}

bool csv_value_read(const Column *column, Value text, Arena *arena, Value *value)
{
    ValueKind own = column->may_misfit || column->kind < KIND_BYTES ? csv_tagged_kind(text) : 0;
    if (own) {
        bool ok = read_as(own, false, without(text, csv_tags[own]), arena, value);
        *value = misfit_wrap(arena, own, *value);
        return ok;
    }
    if (column->may_misfit && csv_starts_with(text, CSV_PLAIN_TAG))
        text = without(text, CSV_PLAIN_TAG);
    return read_as(column->kind, column->size == 4 && !column->may_misfit, text, arena, value);
}
