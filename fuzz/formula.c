/* The input is a filter's condition. One that is accepted is evaluated on a few rows, and must
 * still be accepted, and mean the same, once its columns are renamed. The input is also
 * tried as a clause's expression, whose result must be of the kind that it claims. */
#include "plan/formula/formula.h"

#include "fuzz.h"
#include "model/cast.h"

static const char *const samples[] = {
    [KIND_BOOLEAN] = "true",
    [KIND_INTEGER] = "-9223372036854775808",
    [KIND_FLOAT] = "0.1",
    [KIND_BYTES] = "\xff",
    [KIND_TEXT] = "Crème \xc3",
    [KIND_DECIMAL] = "-12.50",
    [KIND_DATE] = "0044-03-15 BC",
    [KIND_TIME] = "24:00:00",
    [KIND_TIMESTAMP] = "infinity",
    [KIND_INSTANT] = "2024-02-29 23:59:59.25",
    [KIND_INTERVAL] = "1 day",
    [KIND_UUID] = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
    [KIND_JSON] = "{}",
    [KIND_ENUM] = "",
    [KIND_NATIVE] = "(1,2)",
};

enum {
    COLUMN_COUNT = KIND_NATIVE
};

/* A column of each kind, named by consecutive letters. */
static Table *make_table(char first)
{
    Table *table = table_new(NULL, "t", COLUMN_COUNT);
    for (unsigned i = 0; i < COLUMN_COUNT; i++)
        table->columns[i] = (Column){.name = intern((char[]){(char)(first + i), 0}), .kind = i + 1};
    return table;
}

/* In later rounds some columns are NULL, and some absent. */
static void fill_row(const Table *table, unsigned round, Arena *arena, Value *row)
{
    for (unsigned i = 0; i < COLUMN_COUNT; i++) {
        row[i] = value_of(samples[i + 1], strlen(samples[i + 1]));
        if (i + 1 <= KIND_FLOAT)
            value_cast(KIND_TEXT, 0, &table->columns[i], arena, &row[i]);
        if (round && (i + round) % 3)
            row[i] = (i + round) % 3 == 1 ? NULL_VALUE : ABSENT_VALUE;
    }
}

static void check_result(const Formula *formula, Value result)
{
    ValueKind kind = formula_kind(formula);
    g_autoptr(GString) shown = g_string_new(NULL);
    if (result.state != VALUE_SET)
        return;
    g_assert(kind && (kind > KIND_FLOAT || result.size == NUMBER_SIZE));
    value_append_text(shown, kind, result);
}

static void try_expression(const char *text, const Table *table, size_t choice)
{
    Expectation expected = {choice % 5 == 0,
                            choice % 7 == 0,
                            choice % 2 ? &table->columns[choice % COLUMN_COUNT] : NULL,
                            {0}};
    g_autoptr(GError) error = NULL;
    formula_free(formula_new_expression(text, NULL, &expected, NULL));
    g_autoptr(Formula) formula = formula_new_expression(text, table, &expected, &error);
    g_assert(!formula == (error != NULL));
    g_auto(Arena) arena = {0};
    for (unsigned round = 0; formula && round < 4; round++) {
        Value before[COLUMN_COUNT], after[COLUMN_COUNT];
        fill_row(table, round + 1, &arena, before);
        fill_row(table, round, &arena, after);
        Change change = {table, before, after, CHANGE_UPDATE, false};
        Situation situation = {&change, round % 2 ? before : NULL, after, &(Facts){.time = 1}};
        check_result(formula, formula_evaluate_in(formula, after, &situation, &arena).value);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    g_autoptr(Table) table = make_table('a'), other = make_table('A');
    try_expression(text, table, size);
    g_autoptr(GError) error = NULL;
    g_autoptr(Formula) formula = formula_new(text, table, &error);
    g_assert(!formula == (error != NULL));
    if (!formula)
        return 0;
    const char *names[COLUMN_COUNT];
    for (unsigned i = 0; i < COLUMN_COUNT; i++)
        names[i] = other->columns[i].name;
    g_autofree char *renamed = formula_rename(text, table, names);
    g_autoptr(Formula) twin = formula_new(renamed, other, NULL);
    g_assert(twin);

    g_auto(Arena) arena = {0};
    for (unsigned round = 0; round < 4; round++) {
        Value row[COLUMN_COUNT];
        fill_row(table, round, &arena, row);
        Value result = formula_evaluate(formula, row, &arena).value;
        g_assert(value_equal(result, formula_evaluate(twin, row, &arena).value));
        check_result(formula, result);
    }
    return 0;
}
