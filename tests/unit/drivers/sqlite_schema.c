/* Converting a schema, reading the catalog, and preflight. */
#include "sqlite_fixture.h"

static Index *add_index(Table *table, const char *name, bool unique, const char *const *columns)
{
    Index *index = table_add_index(table, name);
    index->unique = unique;
    index->plain = true;
    for (; *columns; columns++) {
        gboolean descending = **columns == '-';
        g_ptr_array_add(index->columns, (char *)intern(*columns + descending));
        g_array_append_val(index->descending, descending);
    }
    return index;
}

static void add_foreign_key(Table *table, const char *name, const char *column, const char *parent)
{
    ForeignKey *key = table_add_foreign_key(table, name);
    g_ptr_array_add(key->columns, (char *)column);
    g_ptr_array_add(key->parent_columns, "id");
    key->parent_name = parent;
    key->on_update = "NO ACTION";
    key->on_delete = "CASCADE";
}

static void set_default(Column *column, DefaultKind kind, const char *text)
{
    column->default_kind = kind;
    column->default_text = text;
}

static GPtrArray *route_all(const Fixture *f)
{
    GPtrArray *routes = routes_new();
    for (unsigned i = 0; i < f->tables->len; i++) {
        Route *route = route_new(f->tables->pdata[i]);
        route->selected = table_ref(route->whole);
        route->target_name = route->whole->name;
        route->structure_only = route->whole->partitioned;
        g_ptr_array_add(routes, route);
    }
    return routes;
}

/* Runs the steps of these phases, and returns what is not carried. */
static char *build(Fixture *f, Phase first, Phase last)
{
    g_autoptr(GPtrArray) routes = route_all(f);
    g_autoptr(Catalog) catalog = catalog_new();
    strings_add(catalog->other_objects, "view v");
    g_autoptr(Script) script = f->driver->schema->convert(catalog, routes, NULL, &f->error);
    assert_ok(f->driver->sql->begin(f->connection, &f->error));
    for (unsigned i = 0; i < script->steps->len; i++) {
        const Step *step = script->steps->pdata[i];
        if (step->phase >= first && step->phase <= last)
            assert_ok(
                f->driver->schema->run(f->connection, &step, 1, script->not_carried, &f->error));
    }
    assert_ok(f->driver->sql->commit(f->connection, COMMIT_LAZY, &f->error));
    g_ptr_array_add(script->not_carried, NULL);
    return g_strjoinv("; ", (char **)script->not_carried->pdata);
}

TEST(columns_keys_and_defaults)
{
    start_with(f, "");
    Table *p = define(f, "p", 1,
                      STRINGS("i:id", "b:b", "f:f", "x:x", "n:n", "t:it's", "d:d", "u:u", "i:g"));
    add_index(p, "p_pkey", true, STRINGS("id"))->primary = true;
    const char *const constants[] = {NULL, "true", "-Infinity", "\\x00ff", "1.50", "it's"};
    for (size_t i = 1; i < G_N_ELEMENTS(constants); i++)
        set_default(&p->columns[i], DEFAULT_CONSTANT, constants[i]);
    set_default(&p->columns[0], DEFAULT_SEQUENCE, NULL);
    set_default(&p->columns[6], DEFAULT_NOW, NULL);
    set_default(&p->columns[7], DEFAULT_OTHER, "gen_random_uuid()");
    p->columns[8].generated = true;
    add_index(p, "on_generated", false, STRINGS("g"));
    add_index(p, "on_expression", false, STRINGS("n"))->plain = false;
    table_add_check(p, "positive", "");
    Table *c = define(f, "c\"", 2, STRINGS("t:a", "i:p"));
    add_foreign_key(c, "kept", "p", "p");
    add_foreign_key(c, "orphan", "p", "elsewhere");

    g_autofree char *left = build(f, PHASE_TABLES, PHASE_INDEXES);
    g_assert_cmpstr(left, ==,
                    "generated column p.g; check positive on p; index on_generated on p; "
                    "index on_expression on p; foreign key orphan on c\"; view v");
    assert_query("SELECT name, type, \"notnull\", pk FROM pragma_table_info('p')",
                 "id|INTEGER|1|1;b|INTEGER|0|0;f|REAL|0|0;x|BLOB|0|0;n|TEXT|0|0;it's|TEXT|0|0;"
                 "d|TEXT|0|0;u|TEXT|0|0");
    assert_query("INSERT INTO p DEFAULT VALUES;"
                 "SELECT id, b, f, quote(x), n, \"it's\", d = date(d), length(u) FROM p",
                 "1|1|-Inf|X'00FF'|1.50|it's|1|36");
    assert_query("SELECT name, pk FROM pragma_table_info('c\"')", "a|1;p|2");
    assert_query(
        "SELECT \"table\", \"from\", \"to\", on_delete FROM pragma_foreign_key_list('c\"')",
        "p|p|id|CASCADE");
}

TEST(indexes_get_free_names)
{
    start_with(f, "CREATE TABLE old (a); CREATE INDEX \"ta\"\"ken\" ON old (a)");
    Table *t = define(f, "t", 0, STRINGS("i:a", "i:b"));
    add_index(t, "T", false, STRINGS("a", "-b"));
    add_index(t, "ta\"ken", true, STRINGS("b"));
    add_index(t, "sqlite_x", false, STRINGS("b"));
    Index *key = add_index(t, "late", true, STRINGS("a"));
    key->primary = key->deferrable = true;

    const char *list = "SELECT name, \"unique\" FROM pragma_index_list('t') ORDER BY 1";
    g_free(build(f, PHASE_TABLES, PHASE_INDEXES));
    assert_query(list, "T_2|0;index_sqlite_x|0;late_lookup|0;ta\"ken_2|1");
    assert_query("SELECT name, desc FROM pragma_index_xinfo('T_2') WHERE key", "a|0;b|1");
    assert_query("INSERT INTO t VALUES (1, 1), (1, 2); DELETE FROM t", "");
    g_free(build(f, PHASE_INDEXES, PHASE_CUTOVER));
    assert_query(list, "T_2|0;index_sqlite_x|0;late|1;late_lookup|0;ta\"ken_2|1");
}

static Table *add_partition(Fixture *f, const char *name, Table *parent)
{
    Table *table = define(f, name, 0, STRINGS("t:b", "i:a"));
    table->partition = true;
    g_ptr_array_add(table->parents, table_ref(parent));
    return table;
}

TEST(a_partitioned_table_becomes_a_view)
{
    start_with(f, "CREATE VIEW mine AS SELECT 1");
    Table *top = define(f, "top", 0, STRINGS("i:a", "t:b"));
    Table *middle = add_partition(f, "middle", top);
    top->partitioned = middle->partitioned = true;
    define(f, "bare", 0, STRINGS("i:a"))->partitioned = true;
    define(f, "mine", 0, STRINGS("i:a"))->partitioned = true;
    g_free(build(f, PHASE_TABLES, PHASE_TABLES));
    for (int i = 0; i < 501; i++) {
        g_autofree char *name = g_strdup_printf("p%d", i);
        add_partition(f, name, i ? top : middle);
    }
    g_autofree char *left = build(f, PHASE_TABLES, PHASE_TABLES);
    g_assert_cmpstr(left, ==, "view v; view mine, because an existing view has its name");
    assert_query("INSERT INTO p0 VALUES ('x', 0); INSERT INTO p500 VALUES ('y', 500);"
                 "SELECT * FROM top; SELECT * FROM middle; SELECT * FROM bare; SELECT * FROM mine",
                 "0|x;500|y;x|0;1");
}

TEST(existing_columns_are_judged_by_affinity)
{
    start_with(f, "CREATE TABLE t (id INTEGER PRIMARY KEY, n NUMERIC(9,2), r DOUBLE, v VARCHAR(5),"
                  " u, p FLOATING POINT, g AS (1));"
                  "CREATE TABLE s (a ANY, b TEXT, PRIMARY KEY (b, a)) STRICT, WITHOUT ROWID;"
                  "CREATE TABLE lockstep_x (a); CREATE VIEW broken AS SELECT * FROM absent;"
                  "INSERT INTO t (id) VALUES (5), (7)");
    g_autoptr(Catalog) catalog = f->driver->catalog->read(f->connection, &f->error);
    g_assert_no_error(f->error);
    g_assert_cmpuint(catalog->tables->len, ==, 2);
    const Table *s = catalog->tables->pdata[0], *t = catalog->tables->pdata[1];
    g_assert_true(s->key_count == 2 && s->key[0] == 1 && s->key[1] == 0);
    g_assert_true(t->key_count == 1 && t->columns[6].generated && t->rows == 3);

    /* For each source column, whether id, n, r, v, u, p and s.a keep its values. */
    static const struct {
        Column source;
        const char *kept;
    } cases[] = {
        {{.kind = KIND_DECIMAL, .size = 9, .scale = 2, .not_null = true}, "nnnyyny"},
        {{.kind = KIND_DECIMAL, .size = 18, .not_null = true}, "yynyyyy"},
        {{.kind = KIND_INTEGER, .size = 8, .not_null = true}, "yynyyyy"},
        {{.kind = KIND_INTEGER, .size = 4}, "nyyyyyy"},
        {{.kind = KIND_FLOAT}, "nyynyyy"},
        {{.kind = KIND_JSON}, "nnnyyny"},
        {{.kind = KIND_DATE}, "nyyyyyy"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        char kept[8] = {0};
        for (size_t j = 0; j < 7; j++)
            kept[j] =
                f->driver->target->accepts(&cases[i].source, j < 6 ? &t->columns[j] : s->columns)
                    ? 'n'
                    : 'y';
        g_assert_cmpstr(kept, ==, cases[i].kept);
    }
}

static void assert_problems(Fixture *f, const char *const *patterns)
{
    g_autoptr(GPtrArray) routes = route_all(f);
    g_autoptr(Report) report = report_new();
    Intent intent = {.routes = routes, .pipeline = "lockstep_1", .with_schema = true};
    assert_ok(f->driver->target->check(f->connection, &intent, report, &f->error));
    g_assert_cmpuint(report->problems->len, ==, g_strv_length((char **)patterns));
    for (unsigned i = 0; patterns[i]; i++) {
        const Problem *problem = report->problems->pdata[i];
        g_assert_true(g_pattern_match_simple(patterns[i], problem->text));
        g_assert_nonnull(problem->fix);
    }
}

TEST(preflight_lists_what_cannot_be_made)
{
    start_with(f, "CREATE VIEW V AS SELECT 1");
    define(f, "fine", 0, STRINGS("i:rowid"));
    define(f, "empty", 0, (const char *const[]){NULL});
    define(f, "SQLite_t", 0, STRINGS("i:a"));
    define(f, "v", 0, STRINGS("i:a"));
    define(f, "hidden", 0, STRINGS("i:rowid", "i:_rowid_", "i:OID"));
    const char *columns[2002] = {NULL};
    for (size_t i = 0; i < 2001; i++)
        columns[i] = "i:c";
    define(f, "wide", 0, columns);
    assert_problems(f, STRINGS("empty has no columns*", "SQLite_t *reserved", "v *target's view*",
                               "hidden has no key*", "wide has 2001 columns*"));
}

TEST(preflight_reports_a_missing_folder)
{
    g_autofree char *url = g_strconcat("sqlite:", f->folder, "/absent/x.db", NULL);
    endpoint_free(f->endpoint);
    f->endpoint = endpoint_parse(url, NULL);
    assert_fails(open_as(f, OPEN_WRITE), ERROR_FAILED, "*hint: *folder*");
    assert_ok(open_as(f, OPEN_INSPECT));
    assert_problems(f, STRINGS("*/absent does not exist"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD_TEST(columns_keys_and_defaults);
    ADD_TEST(indexes_get_free_names);
    ADD_TEST(a_partitioned_table_becomes_a_view);
    ADD_TEST(existing_columns_are_judged_by_affinity);
    ADD_TEST(preflight_lists_what_cannot_be_made);
    ADD_TEST(preflight_reports_a_missing_folder);
    return g_test_run();
}
