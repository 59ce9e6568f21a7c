/* The expressions of TABLE and MAP statements, and their @functions. */
#include "plan/formula/formula.h"
#include "rows.h"

static char *evaluate(const char *text, const Column *target)
{
    g_autoptr(Catalog) catalog = catalog_new();
    const Table *table =
        define(catalog, "s", "e", "id:i* n:i price:n s ts:m at:z d:d b:b nul gone x# ymd:i");
    Change change = change_of(
        table, "U 1|6|?|old|?|?|?|?|?|?|?|?>1|7|12.50|Crème brûlée|2024-02-29 23:59:58.75|"
               "2024-02-29 22:29:00|2024-03-10|AB|~|?|hash|50102");
    Facts facts = some_facts();
    g_autoptr(GError) error = NULL;
    g_autoptr(Formula) formula = formula_new_expression(
        text, table, &(Expectation){.target = target, .surroundings.group = "REP1"}, &error);
    if (!formula)
        return g_strdup(error->message);
    Outcome outcome = formula_evaluate_in(
        formula, change.after, &(Situation){&change, change.before, change.after, &facts}, &arena);
    GString *out = g_string_new(outcome.fault ? "invalid" : NULL);
    if (outcome_lacked(outcome))
        g_string_printf(out, "lacks %s", outcome_lacked(outcome));
    else if (!outcome.fault)
        append_value(out, formula_kind(formula), outcome.value);
    return g_string_free(out, FALSE);
}

static void test_functions(void)
{
    static const char *const cases[][2] = {
        {"@COMPUTE (n * price + 1)", "88.50"},
        {"n / 2", "3.5"},
        {"n \\ 4", "3"},
        {"-n - 1", "-8"},
        {"n / (id - 1)", "invalid"},
        {"n \\ (id - 1)", "invalid"},
        {"s + 1", "invalid"},
        {"nul + 1", "~"},
        {"gone + nul", "lacks gone"},
        {"x#", "hash"},
        {"\"S\"", "S"},
        {"\"s\"", "Crème brûlée"},
        {"nul = @NULL AND s <> @NULL AND nul = @PRESENT AND gone = @ABSENT", "true"},
        {"gone = @PRESENT AND gone > 5", "false"},
        {"gone = @NULL", "lacks gone"},
        {"@IF (n > 6, 'big', 'small')", "big"},
        {"@IF (price - 12.5, 1, 2.5)", "2.5"},
        {"@IF (n, n, gone)", "7"},
        {"@IF (nul = 'a', 1, 2)", "~"},
        {"@IF (n > 6, '007', 5)", "007"},
        {"@CASE (n, 6, 'six', 7, 'seven', 'other')", "seven"},
        {"@CASE (s, 'a', 1, 0)", "0"},
        {"@CASE (s, 'a', 1)", "?"},
        {"@EVAL (n < 5, 'low', n < 10, 'middle', 'high')", "middle"},
        {"@EVAL (n < 5, 'low')", "?"},
        {"@COLTEST (nul, PRESENT)", "false"},
        {"@COLTEST (nul, MISSING, NULL)", "true"},
        {"@COLTEST (gone, missing)", "true"},
        {"@COLTEST (@NUMSTR (s), INVALID)", "true"},
        {"@IF (@COLTEST (gone, PRESENT), gone, @COLSTAT (MISSING))", "?"},
        {"@COLSTAT (NULL)", "~"},
        {"@STRCAT ('a', @COLSTAT (INVALID))", "invalid"},
        {"@VALONEOF (n, 1, 7, 9)", "true"},
        {"@VALONEOF (s, 'a', 'b')", "false"},
        {"@AFTER (n) - @BEFORE (n)", "1"},
        {"before.s", "old"},
        {"@BEFORE (price)", "lacks price"},

        {"@STRCAT (s, '-', n, '-', price)", "Crème brûlée-7-12.50"},
        {"@STRCAT (s, nul)", "~"},
        {"@STRNCAT (s, 3, 'xyz', 2)", "Crèxy"},
        {"@STREQ (s, 'Crème brûlée')", "true"},
        {"@STREXT (s, 3, 9)", "ème brû"},
        {"@STREXT (s, 11, 40)", "ée"},
        {"@STREXT (s, 3, 2)", ""},
        {"@STRLEN (s)", "12"},
        {"@STRUP (s)", "CRÈME BRÛLÉE"},
        {"@STRCAT (@STRTRIM (' a '), @STRLTRIM (' b '), @STRRTRIM (' c '), '.')", "ab  c."},
        {"@STRCMP ('a', 'b') * 10 + @STRCMP ('b', 'a')", "-9"},
        {"@STRNCMP (s, 'Crèche', 3)", "0"},
        {"@STRFIND (s, 'e')", "5"},
        {"@STRFIND (s, 'e', 6)", "12"},
        {"@STRFIND (s, 'z')", "0"},
        {"@STRSUB ('123ABC123', '123', 'xx', 'AB', '')", "xxCxx"},
        {"@NUMSTR (' 007.50 ') + 1", "8.50"},
        {"@STRNUM (n, LEFT, 3)", "7"},
        {"@STRNUM (n, LEFTSPACE, 3)", "7  "},
        {"@STRNUM (price, RIGHT, 6)", " 12.50"},
        {"@STRNUM (-n, RIGHTZERO, 4)", "-007"},
        {"@STRNUM (price, RIGHT, 4)", "invalid"},
        {"@BINTOHEX (b)", "4142"},
        {"@HEXTOBIN ('00fF')", "\\x00ff"},
        {"@HEXTOBIN (s)", "invalid"},

        {"@DATE ('DD/MMM/YY DOWA DOW0 DOW1 DDD CC', 'YYYY-MM-DD', d)", "10/MAR/24 SUN 0 1 070 20"},
        {"@DATE ('YYYY-MM-DD:HH:MI:SS.FFF', 'YYYY-MM-DD HH:MI:SS.FFFFFF', ts)",
         "2024-02-29:23:59:58.750"},
        {"@DATE ('YYYY-MM-DD', 'YYMMDD', ymd)", "2005-01-02"},
        {"@DATE ('YYYY-MM-DD HH:MI', 'YY', 99, 'MMM', 'dec', 'DD', n, 'HHMI', '0930')",
         "1999-12-07 09:30"},
        {"@DATE ('MMDD', 'YYYYDDD', 2024366)", "1231"},
        {"@DATE ('JUL', 'YYYY-MM-DD', '2000-01-01')", "2451545"},
        {"@DATE ('YYYY-MM-DD', 'JUL', 2440588)", "1970-01-01"},
        {"@DATE ('JTS', 'YYYY-MM-DD HH:MI:SS', '1970-01-01 00:00:01.9')", "210866760001000000"},
        {"@DATE ('YYYY-MM-DD HH', 'JTSGMT', 210866760000000000)", "1970-01-01 02"},
        {"@DATE ('JTSGMT', 'YYYY-MM-DD HH', '1970-01-01 02')", "210866760000000000"},
        {"@DATE ('CDATE', 'YYYYMMDD', '19700102')", "86400"},
        {"@DATE ('YYYY', 'YYYYMMDD', 20230222 + n)", "invalid"},
        {"@DATE ('YYYY', 'YYYYMMDD', s)", "invalid"},
        {"@DATEDIFF ('DD', ts, d)", "10"},
        {"@DATEDIFF ('SS', ts, '2024-03-01:00:00:08')", "10"},
        {"@DATEDIFF ('SS', at, @GETENV ('GGHEADER', 'COMMITTIMESTAMP'))", "60"},
        {"@DATENOW () > '2024-01-01'", "true"},

        {"@GETENV ('GGHEADER', 'COMMITTIMESTAMP')", "2024-03-01 00:30:00.25"},
        {"@GETENV (\"GGHEADER\", \"OPTYPE\")", "SQL COMPUPDATE"},
        {"@getenv ('ggheader', 'tablename')", "s.e"},
        {"@GETENV ('GGHEADER', 'BEFOREAFTERINDICATOR')", "AFTER"},
        {"@GETENV ('TRANSACTION', 'CSN') * 10 + @GETENV ('TRANSACTION', 'XID')", "427"},
        {"@GETENV ('RECORD', 'FILESEQNO') + @GETENV ('RECORD', 'FILERBA')", "1203"},
        {"@GETENV ('GGFILEHEADER', 'FILESEQNO')", "3"},
        {"@GETENV ('GGHEADER', 'LOGRBA') * 10 + @GETENV ('GGHEADER', 'LOGPOSITION')", "422"},
        {"@DATEDIFF ('SS', at, @TOKEN ('ts'))", "60"},
        {"@GETENV ('GGENVIRONMENT', 'GROUPNAME')", "REP1"},
        {"@GETENV ('OSVARIABLE', 'TZ')", "EET-2"},
        {"@GETENV ('LASTERR', 'DBERRNUM') = 23505", "true"},
        {"@STRCAT (@GETENV ('LASTERR', 'ERRTYPE'), @GETENV ('LASTERR', 'DBERRMSG'))",
         "DBduplicate key"},
        {"@GETENV ('LAG') > 1000000 AND @GETENV ('RECSOUTPUT') = 9", "true"},
        {"@TOKEN ('tkn-csn') > 5", "true"},
        {"@TOKEN ('none')", "~"},
        {"@TOKEN ('TKN')", "?"},
        {"@RANGE (1, 3) + @RANGE (2, 3, id) + @RANGE (3, 3)", "1"},
        {"@RANGE (1, 1, gone)", "lacks gone"},

        {"@STRCT (s)", "...@STRCT is not supported\nhint: did you mean @STRCAT?"},
        {"@IF (n, 1)", "...@IF has too few arguments"},
        {"@STRSUB (s, 'a', 'b', 'c')", "...@STRSUB has too few arguments"},
        {"@BEFORE (n + 1)", "...@BEFORE needs a column"},
        {"@COLTEST (n, THERE)", "...expected one of PRESENT, NULL, MISSING, INVALID"},
        {"@GETENV ('RECORD', 'ROWID')",
         "...RECORD ROWID is not supported\nhint: ...the key's columns"},
        {"@GETENV ('TRANSACTION', 'USERNAME')", "...not supported\nhint: ...who made a change..."},
        {"@GETENV ('DELTASTATS', 'TABLE', 's.e', 'DML')", "...hint: ...the console's STATS..."},
        {"@GETENV ('GGFILEHEADER', 'URI')", "...hint: GGFILEHEADER has FILESEQNO"},
        {"@GETVAL (x.y)", "...SQLEXEC look-ups are not supported"},
        {"@RANGE (4, 3)", "...@RANGE begins with which range..."},
        {"@DATE ('YYYY-QQ', 'YYYY', n)", "...a format has CC..."},
        {"upper (s)", "...the name of a function begins with @"},
        {"prize", "...s.e has no column prize\nhint: did you mean price?"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *found = evaluate(cases[i][0], NULL);
        expect(cases[i][0], found, cases[i][1]);
    }
}

static void test_results_suit_their_columns(void)
{
    static const char commit[] = "@GETENV ('GGHEADER', 'COMMITTIMESTAMP')";
    static const struct {
        const char *text;
        Column target;
        const char *expected;
    } cases[] = {
        {commit, {.kind = KIND_INSTANT, .scale = 6}, "2024-02-29 22:30:00.25"},
        {commit, {.kind = KIND_TIMESTAMP, .scale = 1}, "2024-03-01 00:30:00.2"},
        {commit, {.kind = KIND_DATE}, "2024-03-01"},
        {"@IF (n, @GETENV ('TRANSACTION', 'TIMESTAMP'), @COLSTAT (NULL))",
         {.kind = KIND_INSTANT, .scale = 0},
         "2024-02-29 22:30:00"},
        {"@TOKEN ('ts')", {.kind = KIND_INSTANT, .scale = 6}, "2024-02-29 22:30:00.25"},
        {"@TOKEN ('ts')", {.kind = KIND_TIMESTAMP, .scale = 6}, "2024-03-01 00:30:00.25"},
        {"@TOKEN ('at')", {.kind = KIND_INSTANT}, "2024-02-29 22:29:00"},
        {"@TOKEN ('tkn-csn')", {.kind = KIND_INSTANT}, "invalid"},
        {"@DATE ('YYYY-MM-DD', 'YYYY-MM-DD', @GETENV ('RECORD', 'TIMESTAMP'))",
         {.kind = KIND_INSTANT},
         "2024-02-29 22:00:00"},
        {"@DATE ('YYYY-MM-DD:HH:MI:SS', 'JTSGMT', 210866760000000000)",
         {.kind = KIND_INSTANT},
         "1970-01-01 00:00:00"},
        {"@CASE (@TOKEN ('tkn-csn'), '41', ts, @DATENOW ())",
         {.kind = KIND_INSTANT},
         "2024-02-29 23:59:58"},
        {"@IF (@GETENV ('RECORD', 'TIMESTAMP') > ts, at, @DATENOW ())",
         {.kind = KIND_INSTANT},
         "2024-02-29 22:29:00"},
        {"10 / 3", {.kind = KIND_DECIMAL, .scale = 2}, "3.33"},
        {"-n / 8", {.kind = KIND_DECIMAL, .scale = 2}, "-0.88"},
        {"n / 8", {.kind = KIND_DECIMAL, .scale = -1}, "0.875"},
        {"@COMPUTE (price)", {.kind = KIND_INTEGER}, "13"},
        {"@IF (n, n / 2, price)", {.kind = KIND_INTEGER}, "4"},
        {"@IF (n, price, n / 2)", {.kind = KIND_INTEGER}, "12.50"},
        {"n / 3", {.kind = KIND_FLOAT, .size = 8}, "2.3333333333333335"},
        {"n / 3", {.kind = KIND_FLOAT, .size = 4}, "2.3333333"},
        {"@STRCAT (d, ':10:00:00')", {.kind = KIND_TIMESTAMP}, "2024-03-10 10:00:00"},
        {"@STRUP (s)", {.kind = KIND_DATE}, "invalid"},
        {"@STRNUM (n, RIGHTZERO)", {.kind = KIND_TEXT, .size = 3}, "007"},
        {"@DATE ('MM', 'YYYY-MM-DD', d)", {.kind = KIND_INTEGER}, "3"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *found = evaluate(cases[i].text, &cases[i].target);
        expect(cases[i].text, found, cases[i].expected);
    }
}

static void test_limits(void)
{
    static const char *const cases[][4] = {
        {"@STRUP (", "s", ")", "...nests more than 200 deep"},
        {"(", "n", ")", "...nests more than 200 deep"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) text = g_string_new(cases[i][1]);
        for (int depth = 0; depth < 5000; depth++)
            g_string_append(g_string_prepend(text, cases[i][0]), cases[i][2]);
        g_autofree char *found = evaluate(text->str, NULL);
        expect(text->str, found, cases[i][3]);
    }
    g_autofree char *many = g_strnfill(5000, 'a');
    g_autofree char *growing = g_strdup_printf("@STRSUB ('%s', 'a', '%s')", many, many);
    g_autofree char *found = evaluate(growing, NULL);
    expect("growth", found, "...would add more than 16 MiB");
}

int main(int argc, char **argv)
{
    g_setenv("TZ", "EET-2", TRUE);
    tzset();
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/expressions/functions", test_functions);
    g_test_add_func("/expressions/results-suit-their-columns", test_results_suit_their_columns);
    g_test_add_func("/expressions/limits", test_limits);
    return g_test_run();
}
