#include "plan/mapping/ddl.h"

#include "model/sql_token.h"
#include "plan/mapping/program.h"

/* The statements that each part of a record may stand for. */
static const struct {
    DdlKind kind;
    unsigned parts;
    const char *object_type, *operations[2];
} statements[] = {
    {DDL_CREATE, PART_ALL, "TABLE", {"CREATE"}},
    {DDL_ALTER, PART_TABLE, "TABLE", {"ALTER"}},
    {DDL_ALTER, PART_NAME, "TABLE", {"ALTER", "RENAME"}},
    {DDL_ALTER, PART_INDEXES, "INDEX", {"DROP", "ALTER"}},
    {DDL_FINISH, PART_TABLE, "TABLE", {"ALTER"}},
    {DDL_FINISH, PART_INDEXES, "INDEX", {"CREATE"}},
};

static unsigned match_clause(const DdlClause *clause, DdlKind kind, const char *schema,
                             const char *name)
{
    g_auto(Subject) owner = subject_of(schema), table = subject_of(name);
    if (clause->scope > DDL_MAPPED ||
        (clause->object && ((schema && !name_matches(&clause->object->schema, &owner)) ||
                            !name_matches(&clause->object->name, &table))))
        return 0;
    unsigned parts = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(statements); i++)
        if (statements[i].kind == kind &&
            (!clause->object_type || !strcmp(clause->object_type, statements[i].object_type)) &&
            (!clause->operation || !strcmp(clause->operation, statements[i].operations[0]) ||
             !g_strcmp0(clause->operation, statements[i].operations[1])))
            parts |= statements[i].parts;
    return parts;
}

unsigned ddl_choose(const GArray *clauses, DdlKind kind, const char *schema, const char *name)
{
    unsigned included = 0, excluded = 0;
    bool includes = false;
    for (unsigned i = 0; i < clauses->len; i++) {
        const DdlClause *clause = &g_array_index(clauses, DdlClause, i);
        *(clause->excludes ? &excluded : &included) |= match_clause(clause, kind, schema, name);
        includes |= !clause->excludes;
    }
    return (includes ? included : PART_ALL) & ~excluded;
}

bool ddl_rule_reads(const Rule *rule, const char *column)
{
    const Clauses *clauses = rule->clauses;
    bool reads = patterns_match_column(clauses->key_columns, column);
    for (unsigned i = 0; i < clauses->assignments->len; i++)
        reads |= sql_mentions(g_array_index(clauses->assignments, Assignment, i).expression,
                              SYNTAX_POSTGRES, column);
    for (unsigned i = 0; i < clauses->tests->len; i++)
        reads |= sql_mentions(g_array_index(clauses->tests, RowTest, i).expression, SYNTAX_POSTGRES,
                              column);
    return reads;
}

bool ddl_rule_assigns(const Rule *rule, const char *column)
{
    const GArray *assignments = rule->clauses->assignments;
    for (unsigned i = 0; i < assignments->len; i++)
        if (!g_ascii_strcasecmp(g_array_index(assignments, Assignment, i).name, column))
            return true;
    return false;
}

static bool keeps(const Aim *aim, const char *column)
{
    const Clauses *clauses = aim->rule->clauses;
    return (!clauses->has_colmap || clauses->uses_defaults) &&
           (!clauses->kept_columns->len || patterns_match_column(clauses->kept_columns, column)) &&
           !patterns_match_column(aim->excluded, column);
}

static bool fail_on_name(const Aim *aim, const char *what, const char *old, const char *now,
                         GError **error)
{
    error_set(error, ERROR_FAILED, "%s: %s %s has been renamed to %s, which would %s",
              aim->rule->source->origin, what, old, now,
              *what == 'c' ? "change whether it is left out" : "no longer be passed on");
    return error_hint(error, "give the parameters the new name, and start again");
}

/* A column that the parameters have just been told of is known there by its new name alone. */
static Revision *choose_columns(const Revision *revision, const Aim *aim, GError **error)
{
    const Table *before = revision->before, *after = revision->after;
    g_autofree const char **olds = g_new0(const char *, before->column_count + 1);
    g_autofree const char **news = g_new0(const char *, after->column_count + 1);
    for (unsigned i = 0; i < after->column_count; i++)
        news[i] = keeps(aim, after->columns[i].name) ? after->columns[i].name : NULL;
    for (unsigned i = 0; i < before->column_count; i++) {
        const char *name = before->columns[i].name;
        int to = revision_successor(revision, i);
        olds[i] = (to < 0 ? keeps(aim, name) : news[to] != NULL) ? name : NULL;
        if (to >= 0 && (news[to] ? patterns_match_column(aim->excluded, name)
                                 : patterns_match_column(aim->rule->clauses->kept_columns, name) &&
                                       !patterns_match_column(aim->rule->clauses->kept_columns,
                                                              after->columns[to].name))) {
            fail_on_name(aim, "column", name, after->columns[to].name, error);
            return NULL;
        }
    }
    return revision_reshape(revision, olds, news);
}

static void rename_table(Table *table, const Aim *aim)
{
    g_autoptr(Table) named = table_new(aim->schema, aim->name, 0);
    table->schema = named->schema;
    table->name = named->name;
    table->label = named->label;
    table->partition &= !aim->shared;
}

static void keep_output(GArray *aims, int output)
{
    for (unsigned i = aims->len; output >= 0 && i-- > 0;)
        if (g_array_index(aims, Aim, i).rule->output != (unsigned)output)
            g_array_remove_index(aims, i);
}

bool ddl_map(Mapper *mapper, int output, unsigned *turn, Arena *arena, Change *change,
             GError **error)
{
    g_auto(Ddl) ddl = {0};
    if (!ddl_read(change, &ddl, error))
        return false;
    const Table *before = ddl.revision->before, *after = ddl.revision->after;
    g_autoptr(GArray) olds = mapper_aim(mapper, before, error);
    g_autoptr(GArray) news = olds ? mapper_aim(mapper, after, error) : NULL;
    if (!news)
        return false;
    keep_output(olds, output);
    keep_output(news, output);
    change->table = NULL;
    if (!news->len)
        return !olds->len ||
               fail_on_name((Aim *)olds->data, "table", before->label, after->label, error);
    const Aim *aim = &g_array_index(news, Aim, *turn);
    *turn = (*turn + 1) % news->len;

    const GArray *clauses = mapper_group(mapper)->settings->ddl.clauses;
    g_auto(Ddl) mapped = {ddl.kind,
                          ddl.parts & ddl_choose(clauses, ddl.kind, after->schema, after->name),
                          choose_columns(ddl.revision, aim, error)};
    if (!mapped.revision)
        return false;
    /* No definition describes what a COLMAP makes, or a table with another key. */
    if (aim->rule->clauses->has_colmap || aim->rule->clauses->key_columns->len)
        mapped.parts &= ddl.kind == DDL_ALTER && !aim->rule->clauses->has_colmap ? PART_ALL : 0;
    const Aim *old = aims_find(olds, aim->rule) ?: olds->len == 1 ? (Aim *)olds->data : NULL;
    if (old || aim->name != after->name)
        rename_table(mapped.revision->before, old ?: aim);
    rename_table(mapped.revision->after, aim);
    *change = ddl_write(&mapped, arena);
    return true;
}
