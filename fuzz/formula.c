/* The input is a filter's condition. One that is accepted is evaluated on a few rows, and must
 * still be accepted, and mean the same, once its columns are renamed. */
#include "plan/formula.h"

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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    g_autoptr(Table) table = make_table('a'), other = make_table('A');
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
        for (unsigned i = 0; i < COLUMN_COUNT; i++) {
            row[i] = value_of(samples[i + 1], strlen(samples[i + 1]));
            if (i + 1 <= KIND_FLOAT)
                value_cast(KIND_TEXT, 0, &table->columns[i], &arena, &row[i]);
            if (round && (i + round) % 3)
                row[i] = (i + round) % 3 == 1 ? NULL_VALUE : ABSENT_VALUE;
        }
        Value result = formula_evaluate(formula, row, &arena).value;
        g_assert(value_equal(result, formula_evaluate(twin, row, &arena).value));
        g_autoptr(GString) shown = g_string_new(NULL);
        if (result.state == VALUE_SET)
            value_append_text(shown, formula_kind(formula), result);
    }
    return 0;
}
