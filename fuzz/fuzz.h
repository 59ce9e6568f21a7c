/* What the programs here share. Each NAME.c becomes fuzz_NAME. */
#pragma once

#include "model/change.h"

/* libFuzzer calls this with each input. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Checks that a change has the rows of its kind, and reads each value as its column's kind. */
static inline void fuzz_use_change(const Change *change)
{
    bool update = change->kind == CHANGE_UPDATE;
    g_assert(!change->before == !(update || change->kind == CHANGE_DELETE));
    g_assert(!change->after == !(update || change->kind == CHANGE_INSERT));
    g_autoptr(GString) text = g_string_new(NULL);
    const Value *rows[] = {change->before, change->after};
    for (size_t row = 0; row < G_N_ELEMENTS(rows); row++) {
        for (unsigned i = 0; rows[row] && i < change->table->column_count; i++) {
            Value value = rows[row][i];
            ValueKind kind = change->table->columns[i].kind;
            if (value.state != VALUE_SET)
                continue;
            g_assert(kind >= KIND_BYTES || value.size >= NUMBER_SIZE);
            value_append_text(text, kind, value);
        }
    }
}
