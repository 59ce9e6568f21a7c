/* The ledger's positions as a table, so that apply moves one like any other row. */
#include "engine/ledger/ledger.h"

enum {
    FIELD_PIPELINE,
    FIELD_CSN,
    FIELD_FILE,
    FIELD_RBA,
    FIELD_COUNT
};

Table *ledger_position_table(const Driver *driver)
{
    static const char *const names[] = {"pipeline", "csn", "trail_file", "trail_rba"};
    g_autofree char *label = g_strconcat(driver->sql->own_prefix, "pipelines", NULL);
    g_auto(GStrv) parts = g_strsplit(label, ".", 2);
    Table *table = table_new(parts[1] ? parts[0] : NULL, parts[1] ?: parts[0], FIELD_COUNT);
    for (unsigned i = 0; i < FIELD_COUNT; i++)
        table->columns[i] = (Column){
            .name = intern(names[i]),
            .kind = i == FIELD_PIPELINE ? KIND_TEXT : KIND_INTEGER,
            .type = i == FIELD_PIPELINE ? "varchar" : "bigint",
            .native = {.base = i == FIELD_PIPELINE ? "varchar" : "bigint", .equals = "="},
        };
    table->key[table->key_count++] = FIELD_PIPELINE;
    table->key[table->key_count++] = FIELD_CSN;
    return table;
}

static Value *position_row(const char *pipeline, Position position, Arena *arena)
{
    Value *row = arena_new(arena, Value, FIELD_COUNT);
    row[FIELD_PIPELINE] = value_of_text(pipeline);
    row[FIELD_CSN] = value_of_integer(arena, (int64_t)position.csn);
    row[FIELD_FILE] = value_of_integer(arena, position.file);
    row[FIELD_RBA] = value_of_integer(arena, (int64_t)position.rba);
    return row;
}

ChangeSet ledger_move(const Table *positions, const char *pipeline, Position from, Position to,
                      Arena *arena)
{
    Change *change = arena_new(arena, Change, 1);
    *change = (Change){positions, position_row(pipeline, from, arena),
                       position_row(pipeline, to, arena), CHANGE_UPDATE, false};
    return (ChangeSet){positions, arena_copy(arena, &change, sizeof(Change *)), 1};
}
