/* The evaluator, on one row that has a column of each kind. */
#include "plan/formula/formula.h"

#include "fixture.h"
#include "model/cast.h"
#include "model/misfit.h"

static Table *table;
static Value row[32];
static Arena arena;

static Column *add_column(const char *name, ValueKind kind, const char *text)
{
    Column *column = &table->columns[table->column_count];
    *column = (Column){.name = intern(name), .kind = kind};
    Value *value = &row[table->column_count++];
    *value = text ? value_of(text, strlen(text)) : NULL_VALUE;
    if (text && kind <= KIND_FLOAT)
        value_cast(KIND_TEXT, 0, column, &arena, value);
    return column;
}

static void make_row(void)
{
    static const char *const labels[] = {"new", "done", NULL};
    table = table_new("public", "t", G_N_ELEMENTS(row));
    table->column_count = 0;
    add_column("n", KIND_INTEGER, "7");
    add_column("big", KIND_INTEGER, "9223372036854775807");
    add_column("price", KIND_DECIMAL, "12.50");
    add_column("odd", KIND_DECIMAL, "NaN");
    add_column("f", KIND_FLOAT, "0.1");
    add_column("ok", KIND_BOOLEAN, "true");
    add_column("s", KIND_TEXT, "Crème 5%");
    add_column("code", KIND_TEXT, "ab  ")->padded = true;
    add_column("state", KIND_ENUM, "new")->labels = labels;
    add_column("d", KIND_DATE, "2024-02-29");
    add_column("old", KIND_DATE, "0044-03-15 BC");
    add_column("ts", KIND_TIMESTAMP, "2024-02-29 12:00:00.5");
    add_column("at", KIND_INSTANT, "2024-02-29 23:30:00");
    add_column("t", KIND_TIME, "09:00:00");
    add_column("u", KIND_UUID, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11");
    add_column("b", KIND_BYTES, "AB");
    add_column("j", KIND_JSON, "{}");
    add_column("Twin", KIND_INTEGER, "1");
    add_column("TWIN", KIND_INTEGER, "2");
    add_column("a \"b", KIND_INTEGER, "3");
    add_column("made", KIND_INTEGER, "3")->generated = true;
    add_column("nothing", KIND_INTEGER, NULL);
    add_column("gone", KIND_INTEGER, NULL);
    row[table->column_count - 1] = ABSENT_VALUE;
    add_column("junk", KIND_INTEGER, NULL)->may_misfit = true;
    row[table->column_count - 1] = misfit_wrap(&arena, KIND_TEXT, value_of("abc", 3));
    add_column("loose", KIND_BYTES, NULL)->may_misfit = true;
    row[table->column_count - 1] = misfit_wrap(&arena, KIND_INTEGER, row[0]);
    add_column("iso", KIND_TIMESTAMP, NULL)->may_misfit = true;
    row[table->column_count - 1] = misfit_wrap(&arena, KIND_TEXT, value_of("2024-01-02T03:04", 16));
}

static void assert_result(const char *text, const char *expected)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Formula) formula = formula_new(text, table, &error);
    if (!formula)
        g_error("%.100s: %s", text, error->message);
    Outcome outcome = formula_evaluate(formula, row, &arena);
    g_autoptr(GString) found = g_string_new(outcome.fault                         ? "invalid"
                                            : outcome.value.state == VALUE_ABSENT ? "absent"
                                            : outcome.value.state == VALUE_NULL   ? "null"
                                                                                  : "");
    if (outcome.value.state == VALUE_SET)
        value_append_text(found, formula_kind(formula), outcome.value);
    if (!g_str_equal(found->str, expected))
        g_error("%.100s gave %s, not %s", text, found->str, expected);
}

static void test_truths(void)
{
    static const char *const truths[] = {
        "N = 7 and n == '7' and n < '7.5' and n <> 8 and n != -7 and n <= 7.0 and n >= 7e0",
        "true OR false AND false",
        "NOT n = 8",
        "2 + 3 * 4 - -1 = 15",
        "n = 7 IS TRUE",
        "big > 9223372036854775806.5 AND big < 9223372036854775808",
        "price = 12.5 AND price < 12.500000000000000000000000000000000001 AND 0.1 + 0.2 = 0.3",
        "odd > 1e900 AND odd = 'NaN' AND odd + 1 = odd AND price < 'Infinity'",
        "f = 0.1 AND f < 1 AND f * 3 <> 0.3 AND f < 'NaN'",
        "ok AND ok = 1 AND ok = 't' AND n",
        "s > 'Crz' AND s < 'a' AND s <> 'crème 5%' AND s <> 'Crème 5% '",
        "code = 'ab' AND code IN ('ab ') AND length(code) = 2",
        "s LIKE 'Cr_me%' AND s LIKE '%5\\%' AND s LIKE '%!%' ESCAPE '!' AND s NOT LIKE 'cr%'",
        "s ILIKE 'CRÈME%' AND '' LIKE '%' AND 'a' NOT LIKE '' AND 'aab' LIKE '%ab'",
        "state = 'new' AND state NOT IN ('done') AND state LIKE 'n%'",
        "d = '2024-02-29' AND d < '2024-02-29 00:00:01' AND d < ts AND ts::date = d",
        "old < '0001-01-01' AND old > '0045-01-01 BC' AND d < '10000-01-01' AND d < 'infinity'",
        "ts > TIMESTAMP '2024-02-29T12:00' AND ts = '2024-02-29 12:00:00.500'",
        "at = '2024-03-01 00:30+01' AND date(at) = DATE '2024-02-29'",
        "iso > '2024-01-02'",
        "t BETWEEN '08:59' AND '09:00' AND n NOT BETWEEN 8 AND nothing",
        "u = 'A0EEBC999C0B4EF8BB6D6BB9BD380A11'",
        "b = x'4142' AND j::text = '{}'",
        "\"Twin\" = 1 AND `TWIN` = 2 AND \"a \"\"b\" = 3",
        "n IN (9, NULL, 7.0, -1) AND n IN (big, n) AND n NOT IN (1, 2)",
        "nothing IS NULL AND n IS DISTINCT FROM nothing AND nothing <=> NULL",
        "(nothing > 1) IS NOT FALSE AND junk IS NOT NULL",
        "gone = 1 OR junk = 1 OR nothing = 1 OR n = 7",
        "NOT (gone = 1 AND junk = 1 AND n = 8)",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(truths); i++)
        assert_result(truths[i], "true");
}

static void test_values(void)
{
    static const char *const cases[][2] = {
        {"nothing = nothing", "null"},
        {"NOT nothing > 1", "null"},
        {"n NOT IN (1, NULL)", "null"},
        {"n IN (1, nothing)", "null"},
        {"ok AND NULL", "null"},
        {"n BETWEEN 1 AND NULL", "null"},
        {"n % 0", "null"},
        {"price / 0", "null"},
        {"nullif(n, 7)", "null"},
        {"-NULL", "null"},
        {"gone IS NULL", "absent"},
        {"gone > 1 OR NULL", "absent"},
        {"coalesce(gone, 1)", "absent"},
        {"junk > 1 AND gone > 1", "invalid"},
        {"big + 1", "invalid"},
        {"s::date", "invalid"},
        {"loose::int + 1", "8"},
        {"substr('2024-07-01', 6, 2)::int", "7"},
        {"'-007'::integer", "-7"},
        {"('0' || n::text || '.5')::int", "invalid"},
        {"big::numeric + 1", "9223372036854775808"},
        {"-n % 4", "-3"},
        {"div(-n, 2)", "-3"},
        {"price * -0.10", "-1.2500"},
        {"price - 100", "-87.50"},
        {"price % 0.3", "0.20"},
        {"2 / 3.0", "0.666666666666666666666666666667"},
        {"price / 0.05", "250"},
        {"abs(-price)", "12.50"},
        {"coalesce(nothing, price)", "12.50"},
        {"upper(s) || '!'", "CRÈME 5%!"},
        {"substr(s, 3, 2)", "èm"},
        {"right(s, 99)", "Crème 5%"},
        {"left(trim(' it''s '), 3)", "it'"},
        {"length(s)", "8"},
        {"EXTRACT(YEAR FROM old)", "-44"},
        {"month(ts) * 100 + day(at)", "229"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_result(cases[i][0], cases[i][1]);
}

/* Decimal arithmetic must agree with the machine's on whole numbers, scaled down by 100. */
static void test_decimals(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 2000; i++) {
        gint64 a = g_rand_int_range(random, -999999, 999999) / g_rand_int_range(random, 1, 999);
        gint64 b = g_rand_int_range(random, -9999, 9999) / g_rand_int_range(random, 1, 99) ?: 1;
        g_autofree char *text = g_strdup_printf(
            "%1$lde-2 + %2$lde-2 = %3$lde-2 AND %1$lde-2 * %2$lde-2 = %4$lde-4 AND "
            "div(%1$lde-2, %2$lde-2) = %5$ld AND %1$lde-2 %% %2$lde-2 = %6$lde-2 AND "
            "(%1$lde-2 < %2$lde-2) = %7$d",
            a, b, a + b, a * b, a / b, a % b, a < b);
        assert_result(text, "true");
    }
}

static void assert_refused(const char *text, const char *expected)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(formula_new_condition(text, table, &error));
    assert_error(error, ERROR_USAGE, expected);
}

static void test_refusals(void)
{
    static const char *const cases[][2] = {
        {"", "at the end of the condition: expected a column or a value"},
        {"s = 'è' AND d > now()", "at character 17 (now()): *same answer*"},
        {"d > CURRENT_DATE", "*same answer*"},
        {"n IN (SELECT 1)", "*subquery"},
        {"n = 1; DROP TABLE t", "at character 6 *expected AND, OR*"},
        {"n = 1) OR (true", "*closes nothing"},
        {"(n = 1", "*expected )"},
        {"n = 1 -- why", "*comment"},
        {"s = 'a", "*not closed"},
        {"1 < n < 9", "*do not chain*"},
        {"md5(s) = ''", "*no such function*"},
        {"lower(s, s) = ''", "*too many arguments"},
        {"s::inet IS NULL", "*a cast is to*"},
        {"price::integer = 1", "*does not cast*"},
        {"prize > 1", "*public.t has no column prize*did you mean price?"},
        {"s = \"eu\"", "*single quotes"},
        {"twin = 1", "*several such columns*"},
        {"t.n = 1", "*without its table"},
        {"made = 1", "*generated column*"},
        {"s = 5", "*this is an integer, and what it meets is text"},
        {"n = 'x'", "*not a number"},
        {"d = '2023-02-29'", "*no such date"},
        {"d > '01/02/2024'", "*not a date in the form*"},
        {"d > 20240101", "*meets is a date"},
        {"ts > '2024-01-01 00:00Z'", "*has a time zone*"},
        {"d + 1 > d", "*needs a number*"},
        {"state = 'neu'", "*no such label"},
        {"state > 'new'", "*no order*"},
        {"j = '{}'", "*cannot compare*"},
        {"b = 'AB'", "*x'00ff'"},
        {"n / 2 = 3", "*engines disagree*"},
        {"substr(s, 0) = ''", "*from 1 up"},
        {"s", "*a filter needs a condition, and this is text"},
        {"n = 0x1f", "*not a number"},
        {"n < 1e9999", "*too long"},
        {"s = '\xff'", "*UTF-8*"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

static char *repeat(const char *start, const char *part, unsigned count, const char *end)
{
    GString *text = g_string_new(start);
    while (count--)
        g_string_append(text, part);
    return g_string_free(g_string_append(text, end), FALSE);
}

static void test_limits(void)
{
    static const char *const nesting[] = {"(", "NOT ", "- ", "n + ", "abs("};
    for (size_t i = 0; i < G_N_ELEMENTS(nesting); i++) {
        g_autofree char *deep = repeat("", nesting[i], 100000, "n");
        assert_refused(deep, "*nests more than 200 deep");
    }
    g_autofree char *list = repeat("n IN (", "1, ", 50000, "7)");
    g_autofree char *chain = repeat("", "n = 1 OR ", 5000, "n = 7");
    g_autofree char *stars = repeat("'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa' LIKE '", "%a", 20, "b'");
    g_autofree char *huge = repeat("n IN (", "1, ", 400000, "7)");
    assert_result(list, "true");
    assert_result(chain, "true");
    assert_result(stars, "false");
    assert_refused(huge, "*at most 1 MiB");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    make_row();
    g_test_add_func("/formula/truths", test_truths);
    g_test_add_func("/formula/values", test_values);
    g_test_add_func("/formula/decimals", test_decimals);
    g_test_add_func("/formula/refusals", test_refusals);
    g_test_add_func("/formula/limits", test_limits);
    return g_test_run();
}
