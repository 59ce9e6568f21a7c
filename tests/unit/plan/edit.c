/* Edits of a plan, each checked by where the tables go once the files have been saved and read. */
#include "plan/edit.h"

#include "fixture.h"

#define LIST(...) ((char *[]){__VA_ARGS__, NULL})

static const Naming running = {"public", "public", .target_name_limit = 63};

/* `tables` is "name: id a, other: id b". */
static Catalog *catalog_of(const char *tables)
{
    Catalog *catalog = catalog_new();
    g_auto(GStrv) parts = g_strsplit(tables, ", ", -1);
    for (char **part = parts; *part; part++) {
        g_auto(GStrv) halves = g_strsplit(*part, ": ", 2);
        Table *table = add_table(catalog, "public", halves[0], halves[1] ?: "id");
        for (unsigned i = 0; i < table->column_count; i++)
            table->columns[i].kind = KIND_INTEGER;
    }
    return catalog;
}

static void assert_routes_of(const Plan *plan, const char *tables, const char *expected)
{
    g_autoptr(Catalog) catalog = catalog_of(tables);
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) routes = plan_resolve(plan, catalog, &running, &error);
    g_assert_no_error(error);
    g_autoptr(GString) found = g_string_new(NULL);
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        g_string_append_printf(found, "%s%s", i ? ", " : "", route->whole->name);
        if (route_renames(route))
            g_string_append_printf(found, ">%s.%s", route->target_schema, route->target_name);
        for (unsigned j = 1; j < route->selected->column_count; j++) {
            const Column *column = &route->selected->columns[j];
            g_string_append_printf(found, " %s%s%s%s", column->name, column->target_type ? ":" : "",
                                   column->target_type ?: "", column->rule ? "!" : "");
        }
        if (route->selected->filter)
            g_string_append_printf(found, " [%s]", route->selected->filter);
    }
    g_assert_cmpstr(found->str, ==, expected);
}

static void assert_routes(Plan *plan, const char *tables, const char *expected)
{
    g_autofree char *extract = g_build_filename(home, "dirprm/ext.prm", NULL);
    g_autofree char *replicat = g_build_filename(home, "dirprm/rep.prm", NULL);
    g_autoptr(GError) error = NULL;
    g_assert_true(!plan->extract->amended || group_save(plan->extract, extract, &error));
    g_assert_true(!plan->replicat->amended || group_save(plan->replicat, replicat, &error));
    g_autoptr(Plan) read = plan_read(extract, replicat, &error);
    g_assert_no_error(error);
    g_autoptr(Plan) copy = plan_copy(read);
    assert_routes_of(plan, tables, expected);
    assert_routes_of(read, tables, expected);
    assert_routes_of(copy, tables, expected);
}

static Plan *plan_of(Selection selection)
{
    g_autoptr(Plan) plan = plan_from_selection(&selection, NULL);
    return through_files(plan);
}

static bool is_amended(const Plan *plan)
{
    return plan->extract->amended || plan->replicat->amended;
}

static void test_add_and_remove(void)
{
    const char *tables = "a: id x, tmp_1: id x y, tmp_2";
    g_autoptr(Catalog) catalog = catalog_of(tables);
    g_autoptr(Plan) plan = plan_of((Selection){.excluded_tables = LIST("tmp_*")});
    g_autoptr(Plan) first = plan_copy(plan);
    Selection more = {.tables = LIST("tmp_1"),
                      .excluded_columns = LIST("tmp_1.x"),
                      .renames = LIST("tmp_1=kept"),
                      .column_types = LIST("tmp_1.y=text"),
                      .filters = LIST("tmp_1: x = 1")};
    for (int round = 0; round < 2; round++) {
        g_assert_true(plan_add_tables(plan, &more, catalog, &running, NULL));
        assert_routes(plan, tables, "a x, tmp_1>public.kept y:text [x = 1]");
        g_assert_true(plan_add_tables(plan, &more, catalog, &running, NULL));
        g_assert_false(is_amended(plan));
        g_assert_true(plan_remove_tables(plan, LIST("tmp_?"), catalog, &running, NULL));
        assert_routes(plan, tables, "a x");
        g_assert_true(plan_remove_tables(plan, LIST("tmp_?"), catalog, &running, NULL));
        g_assert_false(is_amended(plan));
    }
    g_assert_true(plan_same_selection(plan, first));

    g_autoptr(GError) typo = NULL, other = NULL, unknown = NULL, last = NULL;
    plan_add_tables(plan, &(Selection){.tables = LIST("tmp_3")}, catalog, &running, &typo);
    assert_error(typo, ERROR_FAILED, "*tmp_3*");
    more = (Selection){.tables = LIST("tmp_1"), .excluded_columns = LIST("*.x")};
    plan_add_tables(plan, &more, catalog, &running, &other);
    assert_error(other, ERROR_FAILED, "*also change public.a*");
    g_autoptr(GError) second = NULL;
    more = (Selection){.tables = LIST("tmp_1"), .filters = LIST("tmp_1: x = 2")};
    plan_add_tables(plan, &more, catalog, &running, &second);
    assert_error(second, ERROR_FAILED, "the plan has another filter for public.tmp_1*");
    plan_remove_tables(plan, LIST("b"), catalog, &running, &unknown);
    assert_error(unknown, ERROR_FAILED, "remove-table b*");
    plan_remove_tables(plan, LIST("a"), catalog, &running, &last);
    assert_error(last, ERROR_FAILED, "*leaves no table*");
    g_assert_false(is_amended(plan));
}

static void test_handwritten_files_are_kept(void)
{
    const char *extract = "-- mine\r\nEXTRACT e\r\n-- was sqlite:a\r\nSOURCEDB sqlite:a -- old\r\n"
                          "MACRO #t PARAMS (#n) BEGIN TABLE #n; END;\r\n#t(a) -- no newline";
    g_autoptr(Plan) plan = read_texts(extract, "REPLICAT r\nMAP a, TARGET b;\nMAPEXCLUDE c*", NULL);
    g_autoptr(Catalog) catalog = catalog_of("a, c, c2");
    g_free(plan->extract->database);
    plan->extract->database = g_strdup("sqlite:new one");
    g_assert_true(
        plan_add_tables(plan, &(Selection){.tables = LIST("c")}, catalog, &running, NULL));
    assert_routes(plan, "a, c, c2", "a>public.b, c");
    g_autofree char *path = g_build_filename(home, "dirprm/ext.prm", NULL), *text = NULL;
    g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
    g_assert_cmpstr(
        text, ==,
        "-- mine\r\nEXTRACT e\r\n-- was sqlite:a\r\nSOURCEDB 'sqlite:new one' -- old\r\n"
        "MACRO #t PARAMS (#n) BEGIN TABLE #n; END;\r\n#t(a) -- no newline\r\n\r\n"
        "THEN TABLE *.c;\r\n");
}

/* Columns keep their places. */
static void follow(Plan *plan, const char *tables)
{
    g_autoptr(Catalog) both = catalog_of(tables);
    g_autoptr(Revision) revision =
        revision_new(both->tables->pdata[0], both->tables->pdata[1], 0, 0);
    for (unsigned i = 0; i < revision->after->column_count; i++)
        revision->origins[i].position = i < revision->before->column_count ? (int)i : -1;
    plan_follow_revision(plan, revision);
}

static void test_renames(void)
{
    const struct {
        Selection selection;
        const char *revision, *tables, *expected;
    } cases[] = {
        {{.tables = LIST("a")}, "a, b*", "b*, bc", "b*"},
        {{.excluded_tables = LIST("tmp_*")}, "a, tmp_a", "a, tmp_a, tmp_b", "a, tmp_a"},
        {{.excluded_tables = LIST("a")}, "a, b", "b, c", "c"},
        {{.renames = LIST("a=x")}, "a, b", "a, b", "a, b>public.x"},
        {{.renames = LIST("a=x", "public.*=s.*")}, "a, b", "a, b", "a>s.a, b>public.x"},
        {{.excluded_columns = LIST("*.ssn")},
         "a: id ssn n, a: id tax n",
         "a: id tax n, b: id tax",
         "a n, b tax"},
        {{.excluded_columns = LIST("a.s*")}, "a: id s n, b: id t n", "b: id t n s2", "b n"},
        {{.column_types = LIST("a.x=text"), .value_rules = LIST("a.y=null")},
         "a: id x y, b: id p q",
         "b: id p q",
         "b p:text q!"},
        {{.filters = LIST("*: X > '1'")},
         "a: id x, a: id y\"",
         "a: id y\", b: id x",
         "a y\" [\"y\"\"\" > '1'], b x [X > '1']"},
        {{.filters = LIST("a: x > 1", "a: y < 2")},
         "a: id x y, b: id x z",
         "b: id x z",
         "b x z [(\"z\" < 2) AND (x > 1)]"},
        {{.filters = LIST("a: x < y")},
         "a: id x y, a: id y x",
         "a: id y x",
         "a y x [\"y\" < \"x\"]"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Plan) plan = plan_of(cases[i].selection);
        follow(plan, cases[i].revision);
        assert_routes(plan, cases[i].tables, cases[i].expected);
        follow(plan, cases[i].revision);
        g_assert_false(is_amended(plan));
    }
    g_autoptr(Plan) plan = plan_of((Selection){.renames = LIST("a=x")});
    follow(plan, "a, b");
    follow(plan, "b, a");
    assert_routes(plan, "a, b", "a>public.x, b");

    g_autoptr(Plan) typed = plan_of((Selection){.column_types = LIST("a.x=text", "a.y=int")});
    follow(typed, "a: id x y, a: id y x");
    assert_routes(typed, "a: id y x", "a y:text x:int");

    g_autoptr(Plan) filtered = plan_of((Selection){.filters = LIST("*: x > 1")});
    for (int round = 0; round < 2; round++) {
        follow(filtered, "a: id x, a: id y");
        follow(filtered, "a: id y, a: id x");
    }
    assert_routes(filtered, "a: id x", "a x [\"x\" > 1]");
    follow(filtered, "a: id x, a: id z");
    follow(filtered, "a: id z, b: id z");
    assert_routes(filtered, "b: id z", "b z [\"z\" > 1]");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/edit/add-and-remove", test_add_and_remove);
    g_test_add_func("/edit/handwritten", test_handwritten_files_are_kept);
    g_test_add_func("/edit/renames", test_renames);
    return run_tests_in_home();
}
