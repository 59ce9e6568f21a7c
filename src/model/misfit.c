#include "model/misfit.h"

/* Longer than a number, not UTF-8, and too odd to begin anyone's bytes. The kind follows it. */
static const char marker[] = "\xff\xfe\x9d\x00\xc1misfit\xf7\x83\x1b\xe6";

Value misfit_wrap(Arena *arena, ValueKind kind, Value value)
{
    size_t size = sizeof marker + 1 + value.size;
    char *data = memcpy(arena_alloc(arena, size), marker, sizeof marker);
    data[sizeof marker] = (char)kind;
    memcpy(data + sizeof marker + 1, value.data, value.size);
    return value_of(data, size);
}

void misfit_unwrap(ValueKind *kind, Value *value)
{
    if (value->size <= sizeof marker || memcmp(value->data, marker, sizeof marker) != 0)
        return;
    ValueKind own = (uint8_t)value->data[sizeof marker];
    Value content = value_of(value->data + sizeof marker + 1, value->size - sizeof marker - 1);
    if (own >= KIND_BYTES || content.size == NUMBER_SIZE) {
        *kind = own;
        *value = content;
    }
}
