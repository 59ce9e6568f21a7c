#include "model/cast.h"

#include "model/fit.h"

static Value text_of(const char *text)
{
    return value_of(text, strlen(text));
}

static void test_text_converts(void)
{
    static const struct {
        const char *text;
        ValueKind kind;
        bool exact;
        const char *result;
    } cases[] = {
        {"-0.00", KIND_DECIMAL, true, "0.00"},
        {".5e-2", KIND_DECIMAL, true, "0.005"},
        {"1e", KIND_DECIMAL, false, NULL},
        {"", KIND_INTEGER, false, NULL},
        {"9223372036854775808", KIND_INTEGER, false, "9223372036854775807"},
        {"-0.5", KIND_INTEGER, false, "-1"},
        {"0.049", KIND_INTEGER, false, "0"},
        {"9007199254740993", KIND_FLOAT, false, "9007199254740992"},
        {"1e-400", KIND_FLOAT, false, "0"},
        {"0001-01-01T00:30+01", KIND_INSTANT, true, "0001-12-31 23:30:00 BC"},
        {"2023-12-31 24:00:00", KIND_TIMESTAMP, true, "2024-01-01 00:00:00"},
        {"2024-01-01 00:00:00.1234567", KIND_TIMESTAMP, false, "2024-01-01 00:00:00.123456"},
        {"2024-01-01 10:00", KIND_DATE, false, "2024-01-01"},
        {"01/02/2024", KIND_DATE, false, NULL},
        {"-0:00:00.250", KIND_INTERVAL, true, "-00:00:00.25"},
        {"[1,]", KIND_JSON, false, NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(Arena) arena = {0};
        g_autoptr(GString) result = g_string_new(NULL);
        Value value = text_of(cases[i].text);
        const char *loss =
            value_cast(KIND_TEXT, 0, &(Column){.kind = cases[i].kind}, &arena, &value);
        if (value.state == VALUE_SET)
            value_append_text(result, cases[i].kind, value);
        g_assert_cmpstr(value.state == VALUE_SET ? result->str : NULL, ==, cases[i].result);
        g_assert_cmpint(loss == NULL, ==, cases[i].exact);
    }
}

static const char *convert(const Column *column, Arena *arena, Value *value)
{
    static const Moment limits[] = {{.year = 1, 1, 1}, {.year = 9999, 12, 31}};
    const char *loss = value_cast(KIND_TEXT, 0, column, arena, value);
    if (value->state != VALUE_SET)
        return loss;
    ValueKind kind = column->kind;
    const char *limit = kind == KIND_DECIMAL    ? fit_decimal(column, arena, value)
                        : kind == KIND_INSTANT  ? fit_moment(column, limits, false, arena, value)
                        : kind == KIND_INTERVAL ? fit_span(column, MICROSECONDS_A_DAY, arena, value)
                        : kind == KIND_JSON     ? fit_json(JSON_DOUBLES, arena, value)
                        : kind == KIND_TEXT     ? fit_utf8(false, arena, value)
                                                : NULL;
    return loss ?: limit;
}

/* Whatever comes out of damaged text must itself fit, and stay as it is. */
static void test_results_fit(void)
{
    static const char *const seeds[] = {
        "-99.995e1", "2024-02-29T23:59:59.999+01:00", "1 year -2 mons 3 days -04:05:06.78",
        "{\"a\": [1e3, \"\\ud83d\\ude00\"], \"\": {}}", "a0eebc999c0b4ef8bb6d6bb9bd380a11"};
    static const char noise[] = "0019-+.e: \"\\u[]{},\xc3\xff";
    static const ValueKind kinds[] = {KIND_DECIMAL, KIND_INSTANT, KIND_INTERVAL,
                                      KIND_JSON,    KIND_TEXT,    KIND_UUID};
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    for (unsigned round = 0; round < 50000; round++) {
        const char *seed = seeds[round % G_N_ELEMENTS(seeds)];
        int size = (int)strlen(seed) - (round % 3 ? 0 : g_rand_int_range(chance, 0, 9));
        g_autofree char *text = g_memdup2(seed, size);
        for (unsigned i = round % 4; i > 0; i--)
            text[g_rand_int_range(chance, 0, size)] =
                noise[g_rand_int_range(chance, 0, sizeof noise)];
        g_auto(Arena) arena = {0};
        for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
            Column column = {.kind = kinds[i], .size = 5, .scale = 2};
            Value first = value_of(text, size);
            convert(&column, &arena, &first);
            Value second = first;
            if (first.state == VALUE_SET)
                g_assert_cmpstr(convert(&column, &arena, &second), ==, NULL);
            g_assert_true(value_equal(first, second));
        }
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/cast/text_converts", test_text_converts);
    g_test_add_func("/cast/results_fit", test_results_fit);
    return g_test_run();
}
