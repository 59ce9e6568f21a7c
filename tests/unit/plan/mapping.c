/* What TABLE and MAP statements make of changes. */
#include "fixture.h"
#include "plan/mapping/mapper.h"
#include "rows.h"

static Catalog *sources, *targets;

static void append_change(GString *out, const Change *change, Value tokens)
{
    const Table *table = change->table;
    g_string_append_printf(out, "%s%s(", out->len ? "; " : "", table->label);
    for (unsigned i = 0; i < table->column_count; i++)
        g_string_append_printf(out, "%s%s%s", i ? " " : "", table->columns[i].name,
                               table_is_key(table, i) ? "*" : "");
    g_string_append_printf(out, ") %c", (change->cascade ? "iudt" : "IUDT")[change->kind]);
    const Value *rows[] = {change->before, change->after == change->before ? NULL : change->after};
    for (unsigned side = 0; side < 2; side++) {
        for (unsigned i = 0; rows[side] && i < table->column_count; i++) {
            g_string_append(out, i ? "|" : side && rows[0] ? ">" : " ");
            append_value(out, table->columns[i].kind, rows[side][i]);
        }
    }
    for (UserToken token; tokens_next(&tokens, &token);) {
        g_string_append_printf(out, " %s=", token.name);
        append_value(out, KIND_TEXT, token.text);
    }
}

static Group *read_group(const char *statements, GError **error)
{
    bool extract = strstr(statements, "TABLE ");
    g_autofree char *text = g_strconcat(extract ? "EXTRACT e\n" : "REPLICAT r\n", statements, NULL);
    g_autofree char *path = write_bytes("g.prm", text, -1);
    return group_read(path, extract ? GROUP_EXTRACT : GROUP_REPLICAT, error);
}

static const Table *source_named(const char *name)
{
    for (unsigned i = 0;; i++)
        if (g_str_equal(((const Table *)sources->tables->pdata[i])->label, name))
            return sources->tables->pdata[i];
}

/* With "!" before it, the change goes to the exception maps. */
static char *map(const char *statements, const char *table, const char *text)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Group) group = read_group(statements, &error);
    if (!group)
        return g_strdup(error->message);
    MapperOptions options = {group->kind == GROUP_REPLICAT ? targets : NULL, "t",
                             .by_position = strstr(statements, "OVERRIDE")};
    g_autoptr(Mapper) mapper = mapper_new(group, &options);
    const GPtrArray *mappings = mapper_bind(mapper, source_named(table), &error);
    if (!mappings)
        return g_strdup(error->message);
    Change change = change_of(source_named(table), text + (*text == '!'));
    Facts facts = some_facts();
    facts.tokens = ABSENT_VALUE;
    GString *out = g_string_new(NULL);
    for (unsigned i = 0; i < mappings->len; i++) {
        static const char *const verdicts[] = {"", "ignored", "untested: ", "raised: ", "failed: "};
        const Mapping *mapping = mappings->pdata[i];
        Mapped mapped;
        mapping_apply(*text == '!' ? mapping->exception : mapping, &change, &facts, &arena,
                      &mapped);
        for (unsigned j = 0; j < mapped.count; j++)
            append_change(out, &mapped.changes[j], mapped.tokens);
        if (!mapped.count)
            g_string_append_printf(out, "%s%s%s", out->len ? "; " : "", verdicts[mapped.verdict],
                                   mapped.reason ?: "");
    }
    return g_string_free(out, FALSE);
}

#define A_TO "MAP s.a, TARGET t."

static void test_statements(void)
{
    static const char *const cases[][4] = {
        /* Which statements fire, and their targets. */
        {"MAP S.*, TARGET T.*;", "s.a", "I 1|x|5", "t.a(id* name n) I 1|x|5"},
        {"MAP pdb.s.?, TARGET pdb.t.copy_*;", "s.a", "I 1|x|5", "t.COPY_A(N ID* Name) I 5|1|x"},
        {"MAP a, TARGET a;", "s.a", "D 1|?|?", "t.a(id* name n) D 1|?|?"},
        {"MAP db.a, TARGET t.a;", "a", "I 1|x|5", "t.a(id* name n) I 1|x|5"},
        {"MAP other.a, TARGET t.a;", "s.a", "I 1|x|5", ""},
        {"MAP s.\"A\", TARGET t.a;", "s.a", "I 1|x|5", ""},
        {A_TO "a;\nMAPEXCLUDE s.a*", "s.a", "I 1|x|5", ""},
        {A_TO "a; " A_TO "copy_a;", "s.a", "D 1|?|?",
         "t.a(id* name n) D 1|?|?; t.COPY_A(N ID* Name) D ?|1|?"},
        {"MAP s.*, TARGET t.*; " A_TO "a, WHERE (n = 0);", "s.a", "I 1|x|5", "ignored"},
        {"MAP s.*, TARGET t.*; MAP s.a*, TARGET t.*, WHERE (n = 0);", "s.a", "I 1|x|5", "ignored"},
        {"MAP s.*a, TARGET t.*, WHERE (n = 0); MAP s.a*, TARGET t.*;", "s.a", "I 1|x|5", "ignored"},
        {"MAP *.*, TARGET *.*; MAP a, TARGET copy_a;", "a", "D 1|?|?",
         "t.a(id* name n) D 1|?|?; t.COPY_A(N ID* Name) D ?|1|?"},
        {A_TO "a; " A_TO "a;", "s.a", "I 1|x|5", "...to the same table as...ALLOWDUPTARGETMAP..."},
        {"ALLOWDUPTARGETMAP\n" A_TO "a, WHERE (n = 0); " A_TO "a;", "s.a", "I 1|x|5",
         "ignored; t.a(id* name n) I 1|x|5"},
        {A_TO "\"copy_a\";", "s.a", "I 1|x|5",
         "...line 2: MAP s.a: the target has no table t.copy_a\nhint: did you mean t.COPY_A?..."},
        {"MAP s.whole, TARGET t.a;", "s.part", "I 1|x|5", "t.a(id* name n) I 1|x|5"},
        {"MAP s.whole, TARGET t.whole;", "s.part", "I 1|x|5", "t.part(id* name n) I 1|x|5"},
        {"GETTRUNCATES\nMAP s.whole, TARGET t.a;", "s.part", "T",
         "failed: s.part is one partition..."},

        /* Columns and keys. */
        {A_TO "other;", "s.a", "I 1|x|5", "...t.other has no column that can take id, name, n..."},
        {"ASSUMETARGETDEFS OVERRIDE\n" A_TO "other;", "s.a", "I 1|x|5",
         "t.other(k* label total) I 1|x|5"},
        {A_TO "other, COLMAP (k = id + 100 label = @STRUP (name)\ntotal=n*2);", "s.a",
         "U 1|x|5>2|y|6", "t.other(k* label total) U 101|?|?>102|Y|12"},
        {A_TO "other, COLMAP (k = id, total = n);", "s.a", "U 1|x|5", "t.other(k* total) U 1|5"},
        {A_TO "a, COLMAP (USEDEFAULTS, name = @STRUP (name));", "s.a", "U 1|?|5",
         "t.a(id* name n) U 1|?|5"},
        {A_TO "a, COLMAP (USEDEFAULTS, name = @STRCAT (name, n));", "s.a", "U 1|?|5",
         "failed: name needs the source's name, which the record lacks; ADD TRANDATA..."},
        {A_TO "a, COLMAP (USEDEFAULTS, name = @STRCAT (name, n));", "s.a", "U 1|x|4>1|?|5",
         "t.a(id* name n) U 1|?|4>1|x5|5"},
        {A_TO "a, COLMAP (USEDEFAULTS, n = n - @BEFORE (n));", "s.a", "U 1|x|5",
         "failed: n needs the source's n..."},
        {A_TO "a, COLMAP (USEDEFAULTS, n = @BEFORE (n));", "s.a", "I 1|x|5",
         "t.a(id* name n) I 1|x|?"},
        {A_TO "a, COLMAP (USEDEFAULTS, n = @NUMSTR (name));", "s.a", "I 1|x|5",
         "failed: the value for n is invalid: the text is not a number"},
        {A_TO "a, KEYCOLS (name);", "s.a", "U 1|x|5>1|y|5", "t.a(id name* n) U 1|x|5>1|y|5"},
        {A_TO "a, KEYCOLS (name);", "s.a", "U 1|x|5",
         "failed: the row is found by name, and the record lacks the old value of name..."},
        {A_TO "a, KEYCOLS (name);", "s.a", "D 1|?|?", "failed: the row is found by name..."},
        {A_TO "a, KEYCOLS (name);", "s.a", "D 1|~|?", "failed: the row is found by n,..."},
        {A_TO "a, KEYCOLS (nmae);", "s.a", "T", "...KEYCOLS: t.a has no column nmae\nhint: did..."},
        {A_TO "log, COLMAP (USEDEFAULTS);", "s.a", "D 1|?|?", "t.log(id* name) D 1|?"},
        {A_TO "log, COLMAP (name = name);", "s.a", "D 1|x|5", "t.log(name) D x"},
        {A_TO "a, COLMAP (id = id, ID = n);", "s.a", "T", "...COLMAP: id is given twice"},
        {"ALLOWNOOPUPDATES\n" A_TO "a;", "s.a", "U 1|?|?", "ignored"},

        /* Filters. */
        {A_TO "a, WHERE (n > 4 AND name <> 'y');", "s.a", "I 1|x|5", "t.a(id* name n) I 1|x|5"},
        {A_TO "a, WHERE (n > 4);", "s.a", "I 1|x|~", "ignored"},
        {A_TO "a, WHERE (n > 4);", "s.a", "D 1|?|?",
         "untested: WHERE needs n, which the record..."},
        {A_TO "a, WHERE (n = @PRESENT AND n > 4);", "s.a", "D 1|?|?", "ignored"},
        {A_TO "a, FILTER (ON INSERT, ON UPDATE, n \\ 2);", "s.a", "D 1|?|?",
         "t.a(id* name n) D 1|?|?"},
        {A_TO "a, FILTER (IGNORE DELETE, n \\ 2);", "s.a", "U 1|x|4", "ignored"},
        {A_TO "a, FILTER (n > 9, RAISEERROR 21000);", "s.a", "I 1|x|5",
         "raised: FILTER raised error 21000"},
        {A_TO "a, FILTER (1 / (n - 5));", "s.a", "I 1|x|5",
         "failed: FILTER is invalid: it divides..."},
        {A_TO "a, WHERE (name = 'y');", "s.a", "d ?|?|5", "t.a(id* name n) d ?|?|5"},
        {A_TO "log, COLMAP (USEDEFAULTS);", "s.a", "d ?|?|5", "failed: the log lacks the rows..."},

        /* Operations. */
        {"IGNOREDELETES\n" A_TO "a;\nGETDELETES\n" A_TO "copy_a;", "s.a", "D 1|?|?",
         "ignored; t.COPY_A(N ID* Name) D ?|1|?"},
        {A_TO "a;", "s.a", "T", "...do not say whether t.a is to be emptied too..."},
        {"IGNOREDELETES\n" A_TO "a;", "s.a", "T", "ignored"},
        {"TABLE s.a;", "s.a", "T", "s.a(id* name n) T"},
        {"IGNORETRUNCATES\n" A_TO "a;\nGETTRUNCATES\n" A_TO "copy_a;", "s.a", "T",
         "ignored; t.COPY_A(N ID* Name) T"},
        {"INSERTUPDATES\n" A_TO "a;", "s.a", "U 1|x|4>1|?|5", "t.a(id* name n) I 1|x|5"},
        {"INSERTDELETES\n" A_TO "a;", "s.a", "D 1|?|?", "failed: name needs the source's name..."},
        {"UPDATEDELETES\n" A_TO "a, COLMAP (id = id, name = @GETENV ('GGHEADER', 'OPTYPE'));",
         "s.a", "D 1|?|?", "t.a(id* name) U 1|?>1|DELETE"},
        {"UPDATEDELETES\n" A_TO "a;", "s.a", "D 1|x|5", "t.a(id* name n) U 1|x|5"},
        {"GETUPDATEBEFORES\n" A_TO "log, INSERTALLRECORDS, COLMAP (USEDEFAULTS, op = @STRCAT ("
         "@GETENV ('GGHEADER', 'OPTYPE'), ' ', @GETENV ('GGHEADER', 'BEFOREAFTERINDICATOR')));",
         "s.a", "U 1|x|5>2|y|5",
         "t.log(id name op) I 1|x|PK UPDATE BEFORE; t.log(id name op) I 2|y|PK UPDATE AFTER"},
        {"GETTRUNCATES\n" A_TO "a, INSERTALLRECORDS;", "s.a", "T", "ignored"},
        {A_TO "a; " A_TO "log, EXCEPTIONSONLY, INSERTALLRECORDS;", "s.a", "!D 1|?|?",
         "t.log(id name) I 1|?"},
        {"MAP s.*, TARGET t.*, MAPEXCEPTION (TARGET t.log, INSERTALLRECORDS, COLMAP (op = "
         "@GETENV ('LASTERR', 'DBERRNUM'))), HANDLECOLLISIONS, REPERROR (DEFAULT, EXCEPTION);",
         "s.a", "!I 1|x|5", "t.log(op) I 23505"},

        /* An Extract's. */
        {"TABLE s.a, COLS (id, n);", "s.a", "I 1|x|5", "s.a(id* n) I 1|5"},
        {"TABLE s.*, COLSEXCEPT (na*); TABLE s.a, KEYCOLS (n);", "s.a", "I 1|x|5",
         "s.a(id n*) I 1|5"},
        {"TABLE s.a, COLS (name);", "s.a", "T", "...cannot leave out id: it is part of the key..."},
        {"TABLE s.*; TABLE s.whole, WHERE (n = 0);", "s.part", "I 1|x|5", "ignored"},
        {"TABLE s.a, TARGET u.b_*, COLMAP (USEDEFAULTS, twice = n * 2, name = 'hidden');", "s.a",
         "U 1|x|4>1|y|5", "u.b_a(id* name n twice) U 1|hidden|4|8>1|hidden|5|10"},
        {"TABLE s.a, TOKENS (TKN-CSN = @GETENV ('TRANSACTION', 'CSN'), big=n>4 gone = name);",
         "s.a", "U 1|?|5", "s.a(id* name n) U 1|?|5 TKN-CSN=42 big=1"},
        {"PASSTHRU\nTABLE s.a;", "s.a", "T", "s.a(id* name n) T"},

        /* What is refused when the file is read. */
        {A_TO "a, SQLEXEC (ID x);", "s.a", "T", "...line 2: SQLEXEC is not supported in MAP..."},
        {A_TO "a, COLMPA (a = b);", "s.a", "T",
         "...COLMPA is not supported...did you mean COLMAP?"},
        {A_TO "a, COLS (a);", "s.a", "T", "...it belongs in an Extract's TABLE"},
        {A_TO "a, COLMAP (a = b +);", "s.a", "T",
         "...COLMAP a: at the end of the expression: exp..."},
        {A_TO "a, COLMAP (a, b = c);", "s.a", "T", "...expected NAME = EXPRESSION at: a, b = c"},
        {A_TO "a, FILTER (ON DELETE);", "s.a", "T", "...FILTER needs a condition"},
        {A_TO "a, WHERE ((n = 1);", "s.a", "T", "...the bracket after WHERE is not closed"},
        {"PASSTHRU\nTABLE s.a, WHERE (n = 1);", "s.a", "T", "...PASSTHRU would pass over this..."},
        {"TABLE s.a, SQLPREDICATE 'ORDER BY n';", "s.a", "T", "...SQLPREDICATE takes only..."},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *found = map(cases[i][0], cases[i][1], cases[i][2]);
        expect(cases[i][0], found, cases[i][3]);
    }
}

static void test_loads(void)
{
    static const char *const cases[][2] = {
        {A_TO "a;", "identity"},
        {"TABLE s.a, KEYCOLS (n);", "identity"},
        {"TABLE s.a, COLS (id), SQLPREDICATE \"AS OF SCN 5 WHERE name LIKE 'y%'\";",
         "s.a(id*) I 2"},
        {A_TO "other, COLMAP (k = id, total = n * 10);",
         "t.other(k* total) I 1|50; t.other(k* total) I 2|60"},
        {A_TO "a, FILTER (RAISEERROR 1, n = 5);",
         "...cannot map the insert of s.a (id = 2): FILTER..."},
    };
    const Table *source = source_named("s.a");
    Value rows[6];
    memcpy(rows, row_of(source, "1|x|5"), sizeof rows / 2);
    memcpy(rows + 3, row_of(source, "2|y|6"), sizeof rows / 2);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(Group) group = read_group(cases[i][0], &error);
        g_assert_no_error(error);
        g_autoptr(Mapper) mapper =
            mapper_new(group, &(MapperOptions){group->kind == GROUP_REPLICAT ? targets : NULL,
                                               .default_schema = "t"});
        const Mapping *mapping = mapper_bind(mapper, source, NULL)->pdata[0];
        g_autoptr(GString) out = g_string_new(NULL);
        g_auto(Arena) scratch = {0};
        for (size_t j = 0; !error && j < 2; j++) {
            const Value *row = rows + 3 * j;
            if (mapping_apply_loaded(mapping, &row, &(Value){0}, &(Facts){0}, &scratch, &error) &&
                row)
                append_change(out, &(Change){mapping->mapped, .after = row}, ABSENT_VALUE);
        }
        expect(cases[i][0],
               mapping->identity ? "identity"
               : error           ? error->message
                                 : out->str,
               cases[i][1]);
    }
}

typedef struct {
    ChangeReader reader;
    int given;
} Script;

/* A transaction of 3,000 inserts, with each number for both id and n. */
static bool play(ChangeReader *reader, Arena *rows, Event *event, GError **error G_GNUC_UNUSED)
{
    int number = ((Script *)reader)->given++;
    Value *row = arena_new(rows, Value, 3);
    row[0] = row[2] = value_of_integer(rows, number);
    row[1] = NULL_VALUE;
    *event = (Event){!number          ? EVENT_BEGIN
                     : number <= 3000 ? EVENT_CHANGE
                                      : EVENT_COMMIT,
                     .log.csn = 8, .change = {source_named("s.a"), .after = row}};
    return true;
}

static void test_reader(void)
{
    g_autoptr(Group) group = read_group(
        "TABLE s.a, WHERE (n > 2998), COLS (id);\n"
        "TABLE s.a, TARGET s.b, WHERE (n = 2999), TOKENS (c = @GETENV ('TRANSACTION', 'CSN'));",
        NULL);
    g_autoptr(Mapper) mapper = mapper_new(group, &(MapperOptions){0});
    Script *script = g_new0(Script, 1);
    script->reader = (ChangeReader){play, .free = (void (*)(ChangeReader *))g_free};
    g_autoptr(ChangeReader) reader = mapped_reader_new(&script->reader, mapper, -1, NULL, NULL);
    g_autoptr(GString) out = g_string_new(NULL);
    unsigned pauses = 0;
    for (Event event = {0}; event.kind != EVENT_COMMIT;) {
        g_auto(Arena) own = {0};
        g_assert_true(reader->next(reader, &own, &event, NULL));
        if (event.kind == EVENT_CHANGE)
            append_change(out, &event.change, event.tokens);
        pauses += !event.kind && reader->wait(reader, 1000, NULL);
    }
    g_assert_cmpstr(out->str, ==,
                    "s.a(id*) I 2999; s.b(id* name n) I 2999|~|2999 c=8; s.a(id*) I 3000");
    g_assert_cmpuint(pauses, >, 0);
}

static void define_tables(void)
{
    static const char columns[] = "id:i* name n:i";
    sources = catalog_new();
    targets = catalog_new();
    define(sources, "s", "a", columns);
    define(sources, NULL, "a", columns);
    define(targets, "t", "a", columns);
    define(targets, "t", "COPY_A", "N:i ID:i* Name");
    define(targets, "t", "log", "id:i name op");
    Column *total = &define(targets, "t", "other", "k:i* label total:i")->columns[2];
    total->default_kind = DEFAULT_CONSTANT;
    total->default_text = "-1";
    for (int side = 0; side < 2; side++) {
        Table *part = define(side ? targets : sources, side ? "t" : "s", "part", columns);
        part->partition = true;
        g_ptr_array_add(part->parents, table_ref(define(side ? targets : sources, part->schema,
                                                        "whole", columns)));
    }
}

int main(int argc, char **argv)
{
    g_setenv("TZ", "EET-2", TRUE);
    tzset();
    g_test_init(&argc, &argv, NULL);
    define_tables();
    g_test_add_func("/mapping/statements", test_statements);
    g_test_add_func("/mapping/loads", test_loads);
    g_test_add_func("/mapping/reader", test_reader);
    return run_tests_in_home();
}
