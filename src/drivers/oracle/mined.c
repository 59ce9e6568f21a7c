#include "drivers/oracle/mined.h"

#include "drivers/oracle/names.h"
#include "drivers/oracle/values.h"
#include "model/sql_token.h"

static GPtrArray *list_keys(const Route *route)
{
    GPtrArray *keys = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (unsigned i = 0; i < route->whole->indexes->len; i++) {
        const Index *index = route->whole->indexes->pdata[i];
        if (!index->unique || !index->plain || index->deferrable)
            continue;
        g_autoptr(GArray) key = g_array_new(FALSE, FALSE, sizeof(int));
        for (unsigned k = 0; k < index->columns->len; k++) {
            int place = table_find_column(route_logged(route), index->columns->pdata[k]);
            if (place >= 0)
                g_array_append_val(key, place);
        }
        if (key->len == index->columns->len)
            g_ptr_array_add(keys, g_steal_pointer(&key));
    }
    return keys;
}

MinedTable *mined_table_new(const Route *route, unsigned number)
{
    const Table *whole = route->whole;
    MinedTable *table = g_new(MinedTable, 1);
    *table = (MinedTable){route, number, g_new(const char *, whole->column_count),
                          g_new(int, whole->column_count), list_keys(route)};
    for (unsigned i = 0; i < whole->column_count; i++) {
        table->names[i] = oracle_stored_column(&whole->columns[i]);
        table->places[i] = table_find_column(route_logged(route), whole->columns[i].name);
    }
    return table;
}

void mined_table_free(MinedTable *table)
{
    g_free(table->names);
    g_free(table->places);
    g_ptr_array_unref(table->keys);
    g_free(table);
}

/* Fields come in the order of the columns, so the search goes on from the last one found. */
static int find_column(const MinedTable *table, Value name, unsigned *next)
{
    unsigned count = table->route->whole->column_count;
    for (unsigned tried = 0; tried < count; tried++) {
        unsigned at = (*next)++ % count;
        if (!strncmp(table->names[at], name.data, name.size) && !table->names[at][name.size])
            return (int)at;
    }
    return -1;
}

/* Oracle adds such columns for indexes on expressions, and for defaults that it has not written. */
static bool is_hidden(Value name)
{
    return name.size > 5 && !memcmp(name.data, "SYS_", 4) && name.data[name.size - 1] == '$';
}

static bool take_value(const RedoField *field, const Column *column, Arena *arena, Value *value,
                       GError **error)
{
    bool is_null =
        field->form == LITERAL_NULL || (field->form == LITERAL_TEXT && !field->text.size);
    *value = is_null ? NULL_VALUE : field->text;
    if (is_null)
        return true;
    if (field->form == LITERAL_HEX && column->kind != KIND_BYTES)
        return error_set(error, ERROR_SCHEMA, "column %s was logged with another type",
                         column->name);
    if (field->form == LITERAL_HEX ? value_decode_hex(arena, value)
                                   : field->form == LITERAL_TEXT && column->kind != KIND_BYTES &&
                                         oracle_value_parse(column, arena, value))
        return true;
    return error_set(error, ERROR_FAILED, "LogMiner gives no value of type %s for column %s",
                     column->type, column->name);
}

static bool fill_row(const MinedTable *table, const GArray *fields, Arena *arena, Value *row,
                     GError **error)
{
    const Column *columns = route_logged(table->route)->columns;
    for (unsigned i = 0, next = 0; i < fields->len; i++) {
        const RedoField *field = &g_array_index(fields, RedoField, i);
        int at = find_column(table, field->name, &next), place = at < 0 ? -1 : table->places[at];
        if (at < 0 && !is_hidden(field->name))
            return error_set(error, ERROR_SCHEMA, "it was logged with a column %.*s",
                             (int)field->name.size, field->name.data);
        if (place >= 0 && !take_value(field, &columns[place], arena, &row[place], error))
            return false;
    }
    return true;
}

static bool check_found(const Table *table, const Value *before, GError **error)
{
    for (unsigned i = 0; i < table->column_count; i++)
        if (before[i].state == VALUE_ABSENT && (table_is_key(table, i) || table->needs_old_rows))
            return error_set(error, ERROR_FAILED,
                             "a change was logged without the old value of column %s, so "
                             "supplemental logging was off",
                             table->columns[i].name);
    return true;
}

bool mined_table_change(const MinedTable *table, const Redo *redo, Arena *arena, Change *change,
                        GError **error)
{
    const Table *logged = route_logged(table->route);
    unsigned count = logged->column_count;
    Value *before = arena_new(arena, Value, 2 * (size_t)count), *after = before + count;
    bool inserts = redo->kind == CHANGE_INSERT;
    for (unsigned i = 0; i < count; i++)
        before[i] = inserts ? NULL_VALUE : ABSENT_VALUE;
    if (!fill_row(table, redo->old, arena, before, error) ||
        (!inserts && !check_found(logged, before, error)))
        return false;
    memcpy(after, before, count * sizeof *after);
    *change = (Change){.table = logged,
                       .before = inserts ? NULL : before,
                       .after = redo->kind == CHANGE_DELETE ? NULL : after,
                       .kind = redo->kind};
    return fill_row(table, redo->new, arena, after, error);
}

void mined_table_doubt_nulls(const MinedTable *table, const Redo *redo, Change *update)
{
    const Table *logged = update->table;
    Value *after = (Value *)update->after;
    if (!logged->key_count || logged->needs_old_rows)
        return;
    for (unsigned i = 0; i < logged->column_count; i++)
        if (after[i].state == VALUE_NULL && logged->columns[i].default_kind != DEFAULT_NONE)
            after[i] = ABSENT_VALUE;
    for (unsigned i = 0, next = 0; i < redo->new->len; i++) {
        int at = find_column(table, g_array_index(redo->new, RedoField, i).name, &next);
        if (at >= 0 && table->places[at] >= 0 && after[table->places[at]].state == VALUE_ABSENT)
            after[table->places[at]] = NULL_VALUE;
    }
}

static bool has_word(const char *sql, const char *word)
{
    for (Lexeme at = lexeme_first(sql, SYNTAX_ORACLE); at.kind != LEXEME_END; at = lexeme_next(at))
        if (lexeme_is(at, word))
            return true;
    return false;
}

/* What follows the table's name in an ALTER TABLE that is known to do no harm. */
static bool alters_nothing(Lexeme at)
{
    static const char *const phrases[] = {"ADD SUPPLEMENTAL",
                                          "DROP SUPPLEMENTAL LOG GROUP",
                                          "ADD PARTITION",
                                          "ADD CONSTRAINT",
                                          "ENABLE CONSTRAINT",
                                          "DISABLE CONSTRAINT",
                                          "DROP CONSTRAINT",
                                          "ENABLE ALL TRIGGERS",
                                          "DISABLE ALL TRIGGERS",
                                          "ENABLE ROW MOVEMENT",
                                          "LOGGING"};
    do
        at = lexeme_next(at);
    while (lexeme_take(&at, "."));
    for (size_t i = 0; i < G_N_ELEMENTS(phrases); i++)
        if (lexeme_take(&at, phrases[i]))
            return true;
    return false;
}

/* A change of keys or columns also shows in the table's fingerprint. */
DdlEffect mined_ddl_effect(const char *sql)
{
    Lexeme at = lexeme_first(sql, SYNTAX_ORACLE);
    bool truncates = lexeme_take(&at, "TRUNCATE TABLE");
    bool alters = !truncates && lexeme_take(&at, "ALTER TABLE");
    if ((alters && has_word(sql, "EXCHANGE")) ||
        ((truncates || (alters && has_word(sql, "TRUNCATE"))) && has_word(sql, "CASCADE")))
        return DDL_SPREADS;
    if (truncates)
        return DDL_TRUNCATES;
    if (alters)
        return alters_nothing(at) ? DDL_HARMLESS : DDL_ALTERS;
    return lexeme_take(&at, "DROP TABLE") || lexeme_is(at, "RENAME") || lexeme_is(at, "FLASHBACK")
               ? DDL_ALTERS
               : DDL_HARMLESS;
}

bool mined_ddl_reaches(const char *sql, const MinedTable *table)
{
    const Table *whole = table->route->whole;
    return sql_mentions(sql, SYNTAX_ORACLE, whole->name) ||
           (whole->foreign_keys->len && has_word(sql, "CASCADE"));
}
