/* From flags to parameter files, and back. */
#include "fixture.h"

static void test_files_from_flags(void)
{
#define ALL "TABLE *.*;\n"
#define SAME "MAP *.*, TARGET *.*;\n"
    static const struct {
        const char *flags, *extract, *replicat;
    } cases[] = {
        {"", ALL, SAME},
        {"--table a --table s.B* --table A", "TABLE *.a;\nTABLE s.B*;\n", SAME},
        {"--table 'order items' --table my-table", "TABLE *.order\\ items;\nTABLE *.my-table;\n",
         SAME},
        {"--table ' s . t '", "TABLE s.t;\n", SAME},
        {"--table '\"a.b\".\"C*\"\"\n\"'", "TABLE \"a.b\".\"C\\*\"\"\\x0a\";\n", SAME},
        {"--table 'a--b;' --table '#c#$'", "TABLE *.a\\--b\\;;\nTABLE *.\\#c#$;\n", SAME},
        {"--exclude-table 'tmp_*'", "TABLEEXCLUDE *.tmp_*\n" ALL, SAME},
        {"--exclude-column public.customer.ssn --exclude-column public.customer.pin",
         ALL "TABLE public.customer, COLSEXCEPT (ssn, pin);\n", SAME},
        {"--table s.t --exclude-column s.t.c", "TABLE s.t, COLSEXCEPT (c);\n", SAME},
        {"--table 's.*' --exclude-column t.c", "TABLE s.*;\nCOLUMNEXCLUDE *.t (c);\n", SAME},
        {"--rename a=B --rename 's.*=o.*'", ALL,
         "MAP a, TARGET \"B\";\nMAP s.*, TARGET o.*;\n" SAME},
        {"--rename '\"a=b\"=\"c=d\"'", ALL, "MAP \"a=b\", TARGET \"c=d\";\n" SAME},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Plan) plan = plan_from_flags(cases[i].flags, NULL);
        g_autofree char *extract = group_format(plan->extract);
        g_autofree char *replicat = group_format(plan->replicat);
        g_assert_cmpstr(extract, ==, cases[i].extract);
        g_assert_cmpstr(replicat, ==, cases[i].replicat);
        plan_free(through_files(plan));
    }
}

static void test_wrong_flags(void)
{
    static const char *const cases[][2] = {
        {"--table ''", "--table '': a name is missing"},
        {"--table s.", "--table s.: a name is missing"},
        {"--table a.b.c", "--table a.b.c: *double quotes*"},
        {"--table '\"a'", "*not closed"},
        {"--table '\"a\"b'", "*follows a closing quote*"},
        {"--table \xff", "*not valid UTF-8"},
        {"--exclude-column ssn", "--exclude-column ssn: *TABLE.COLUMN*"},
        {"--exclude-column a.b.c.d", "*too many dots*"},
        {"--rename a", "--rename a: =TARGET is missing*"},
        {"--rename a=", "*a name is missing"},
        {"--rename 'a=\"\"'", "*is empty*"},
        {"--rename a=b=c", "*more than one =*"},
        {"--rename 's.*=t'", "*the same name*"},
        {"--rename 'old_*=new_*'", "*must be a whole name*"},
        {"--rename 'a=b?'", "*cannot have the wildcard*"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(plan_from_flags(cases[i][0], &error));
        assert_error(error, ERROR_USAGE, cases[i][1]);
    }
}

static void test_same_selection(void)
{
    static const struct {
        const char *a, *b;
        bool same;
    } cases[] = {
        {"", "--table '*'", true},
        {"--table a --table b", "--table '*.B' --table a --table a", true},
        {"--exclude-column t.a --exclude-column t.b", "--exclude-column t.b --exclude-column T.a",
         true},
        {"--rename a=b --rename c=d", "--rename C=d --rename 'a=\"b\"'", true},
        {"", "--table a", false},
        {"--table a", "--table '\"a\"'", false},
        {"--table 'a*'", "--table 'a\\*'", false},
        {"--table a", "--exclude-table a", false},
        {"--exclude-column t.a", "--exclude-column t.b", false},
        {"--rename a=b", "--rename a=B", false},
        {"--rename a=b", "--rename 'a=*.b'", false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Plan) a = plan_from_flags(cases[i].a, NULL);
        g_autoptr(Plan) b = plan_from_flags(cases[i].b, NULL);
        g_assert_cmpint(plan_same_selection(a, b), ==, cases[i].same);
        g_assert_cmpint(plan_same_selection(b, a), ==, cases[i].same);
    }
}

static char *hostile_name(GRand *random)
{
    static const char *const pieces[] = {
        "a",      "B",  "é", "Ж", "字", " ", "\t", "\n", "\r",   "\x01", "\u00a0", "\u2028",
        "\ufeff", ".",  ",", ";", "(",  ")", "{",  "\"", "'",    "*",    "?",      "\\",
        "\\x41",  "--", "-", "&", "#",  "$", "=",  "%s", "END;", "E'",   "TARGET", "/",
    };
    GString *name = g_string_new(NULL);
    for (int count = g_rand_int_range(random, 1, 5); count; count--)
        g_string_append(name, pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
    return g_string_free(name, FALSE);
}

/* In quotes, or bare with escapes. */
static char *spell_somehow(GRand *random, const char *name)
{
    bool quoted = g_rand_boolean(random);
    GString *out = g_string_new(quoted ? "\"" : "");
    for (; *name; name++) {
        if (!quoted && g_ascii_iscntrl(*name)) {
            g_string_append_printf(out, "\\x%02x", *name);
            continue;
        }
        if (quoted ? *name == '"' : *name == ' ' || g_ascii_ispunct(*name))
            g_string_append_c(out, quoted ? '"' : '\\');
        g_string_append_c(out, *name);
    }
    g_string_append(out, quoted ? "\"" : "");
    return g_string_free(out, FALSE);
}

static char **list_of(char *value)
{
    char **list = g_new0(char *, 2);
    list[0] = value;
    return list;
}

static void round_trip(GRand *random)
{
    enum {
        SCHEMA,
        TABLE,
        COLUMN,
        NEW_SCHEMA,
        NEW_TABLE,
        COUNT
    };
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) spellings = g_ptr_array_new_with_free_func(g_free);
    for (int i = 0; i < COUNT; i++) {
        g_ptr_array_add(names, hostile_name(random));
        g_ptr_array_add(spellings, spell_somehow(random, names->pdata[i]));
    }
    char **name = (char **)names->pdata, **typed = (char **)spellings->pdata;

    /* A star or a question mark that turned wild would catch the neighbours. */
    g_autoptr(Catalog) catalog = catalog_new();
    Table *table = add_table(catalog, name[SCHEMA], name[TABLE], "id secret x");
    table->columns[1].name = intern(name[COLUMN]);
    g_autofree char *neighbour = g_strdelimit(g_strdup(name[TABLE]), "*?\\", 'x');
    if (strcmp(neighbour, name[TABLE]) != 0)
        add_table(catalog, name[SCHEMA], neighbour, "id");
    add_table(catalog, "other", name[TABLE], "id");

    g_auto(Selection) selection = {
        .tables = list_of(g_strdup(typed[TABLE])),
        list_of(g_strconcat("other.", typed[TABLE], NULL)),
        list_of(g_strjoin(".", typed[SCHEMA], typed[TABLE], typed[COLUMN], NULL)),
        list_of(g_strdup_printf("%s.%s=%s.%s", typed[SCHEMA], typed[TABLE], typed[NEW_SCHEMA],
                                typed[NEW_TABLE])),
    };
    g_autoptr(GError) error = NULL;
    g_autoptr(Plan) plan = plan_from_selection(&selection, &error);
    g_assert_no_error(error);
    plan->extract->database = g_strconcat("sqlite:/", name[TABLE], NULL);
    plan->replicat->database =
        g_strconcat(name[COLUMN], g_rand_boolean(random) ? "\xff" : "", NULL);
    plan->replicat->alias = g_strdup(name[SCHEMA]);

    g_autoptr(Plan) copy = through_files(plan);
    g_assert_cmpstr(copy->extract->database, ==, plan->extract->database);
    g_assert_cmpstr(copy->replicat->database, ==, plan->replicat->database);
    g_assert_cmpstr(copy->replicat->alias, ==, name[SCHEMA]);
    g_autoptr(GPtrArray) routes = plan_resolve(copy, catalog, &to_postgres, &error);
    g_assert_no_error(error);
    g_assert_cmpuint(routes->len, ==, 1);
    const Route *route = routes->pdata[0];
    g_assert_true(route->whole == table);
    g_assert_true(route->target_schema == intern(name[NEW_SCHEMA]));
    g_assert_true(route->target_name == intern(name[NEW_TABLE]));
    g_assert_cmpuint(route->selected->column_count, ==, 2);
    g_assert_cmpstr(route->selected->columns[1].name, ==, "x");
}

static void test_hostile_names(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(20240229);
    for (int i = 0; i < 2000; i++)
        round_trip(random);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/selection/files-from-flags", test_files_from_flags);
    g_test_add_func("/selection/wrong-flags", test_wrong_flags);
    g_test_add_func("/selection/same", test_same_selection);
    g_test_add_func("/selection/hostile-names", test_hostile_names);
    return run_tests_in_home();
}
