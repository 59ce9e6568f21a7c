#include "model/change.h"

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
