#include "model/change.h"

bool row_has_key(const Table *table, const Value *row)
{
    for (unsigned i = 0; i < table->key_count; i++)
        if (row[table->key[i]].state == VALUE_NULL)
            return false;
    return table->key_count > 0;
}

Value *row_copy(const Table *table, const Value *row, Arena *arena)
{
    Value *copy = row ? arena_new(arena, Value, table->column_count) : NULL;
    for (unsigned i = 0; row && i < table->column_count; i++)
        copy[i] = value_copy(arena, row[i]);
    return copy;
}

bool change_moves_key(const Change *change)
{
    if (change->kind != CHANGE_UPDATE || change->before == change->after)
        return false;
    for (unsigned i = 0; i < change->table->key_count; i++) {
        unsigned column = change->table->key[i];
        if (change->after[column].state != VALUE_ABSENT &&
            !value_equal(change->before[column], change->after[column]))
            return true;
    }
    return false;
}

const char *change_kind_name(ChangeKind kind)
{
    static const char *const names[] = {"insert", "update", "delete", "truncate"};
    return names[kind];
}
