/* Compiles one statement for one source table: which column goes where, the key, and the formulas.
 * Columns are first placed in slots, which are the target's columns or, for an Extract, the
 * source's followed by those that COLMAP adds. The slots that are filled become the mapped table.
 */
#include "model/cast.h"
#include "plan/choice.h"
#include "plan/mapping/program.h"

enum {
    SHOWN_COLUMNS = 8
};

typedef struct {
    const Column *target; /* NULL in an Extract */
    const char *name;
    int origin; /* -1: none */
    Formula *formula;
    bool assigned;
} Slot;

typedef struct {
    const Commission *job;
    const Clauses *clauses;
    Mapping *mapping;
    GArray *slots;
    ColumnIndex *sources, *targets;
} Compiler;

static void compiler_clear(Compiler *compiler)
{
    for (unsigned i = 0; i < compiler->slots->len; i++)
        formula_free(g_array_index(compiler->slots, Slot, i).formula);
    g_array_unref(compiler->slots);
    column_index_free(compiler->sources);
    column_index_free(compiler->targets);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Compiler, compiler_clear)

void mapping_free(Mapping *mapping)
{
    Program *program = mapping->program;
    for (unsigned i = 0; program->formulas && i < mapping->mapped->column_count; i++)
        formula_free(program->formulas[i]);
    g_free(program->formulas);
    g_ptr_array_unref(program->tests);
    g_ptr_array_unref(program->tokens);
    g_array_unref(program->computed);
    formula_free(program->predicate);
    g_free(program);
    g_clear_pointer(&mapping->exception, mapping_free);
    table_unref((Table *)mapping->source);
    table_unref(mapping->mapped);
    table_unref(mapping->target);
    table_unref(mapping->existing);
    g_free(mapping->origins);
    g_free(mapping);
}

static Slot *slot_at(const Compiler *compiler, unsigned index)
{
    return &g_array_index(compiler->slots, Slot, index);
}

static Formula *compile_expression(const Compiler *compiler, const char *text, bool condition,
                                   const Column *target, GError **error)
{
    const Commission *job = compiler->job;
    Expectation expected = {condition, job->group->settings->old_quotes, target,
                            job->options->surroundings};
    Formula *formula = formula_new_expression(text, job->source, &expected, error);
    if (!formula) {
        if (error && *error)
            (*error)->code = ERROR_FAILED;
        return NULL;
    }
    compiler->mapping->ranges |= formula_uses(formula) & USES_RANGE;
    compiler->mapping->program->reads_before |= formula_uses(formula) & USES_BEFORE;
    return formula;
}

static bool check_named(const Compiler *compiler, const char *keyword, const GPtrArray *patterns,
                        GError **error)
{
    for (unsigned i = 0; i < patterns->len; i++) {
        const Name *name = &((const Pattern *)patterns->pdata[i])->name;
        g_autofree char *text = name_expand(name, "");
        if (!name->wild &&
            column_index_require(compiler->sources, keyword, text, name->exact, error) < 0)
            return false;
    }
    return true;
}

static bool place_kept_columns(Compiler *compiler, bool by_default, GError **error)
{
    const Commission *job = compiler->job;
    const GPtrArray *kept = compiler->clauses->kept_columns;
    for (unsigned i = 0; i < job->source->column_count; i++) {
        const Column *column = &job->source->columns[i];
        bool wanted = (!kept->len || patterns_match_column(kept, column->name)) &&
                      !patterns_match_column(job->excluded, column->name);
        if (!wanted && table_is_key(job->source, i) && !compiler->clauses->key_columns->len) {
            error_set(error, ERROR_FAILED, "cannot leave out %s: it is part of the key",
                      column->name);
            return error_hint(error, "keep it, or name another key with KEYCOLS");
        }
        Slot slot = {NULL, column->name,
                     .origin = wanted && by_default && !column->generated ? (int)i : -1};
        g_array_append_val(compiler->slots, slot);
    }
    /* A wildcard's tables need not all have the columns. */
    return job->rule->source->name.wild || job->options->selected ||
           (check_named(compiler, "COLS", kept, error) &&
            check_named(compiler, "COLSEXCEPT", job->rule->excluded_columns, error));
}

static void place_paired_columns(Compiler *compiler, bool by_default)
{
    const Table *source = compiler->job->source, *existing = compiler->job->existing;
    bool by_position = compiler->job->options->by_position && !compiler->clauses->has_colmap;
    for (unsigned i = 0, next = 0; i < existing->column_count; i++) {
        const Column *column = &existing->columns[i];
        int origin = -1;
        if (by_position && !column->generated) {
            origin = next < source->column_count ? (int)next++ : -1;
        } else if (by_default && !column->generated) {
            origin = column_index_find(compiler->sources, column->name, false);
            if (origin >= 0 && (source->columns[origin].generated ||
                                column_index_find(compiler->targets, source->columns[origin].name,
                                                  false) != (int)i))
                origin = -1;
        }
        g_array_append_vals(compiler->slots, &(Slot){column, column->name, .origin = origin}, 1);
    }
}

static Slot *find_slot(Compiler *compiler, const Assignment *item, GError **error)
{
    bool adds = !compiler->job->existing;
    int index = column_index_require(compiler->targets, "COLMAP", item->name, item->quoted,
                                     adds ? NULL : error);
    if (index < 0 && !adds)
        return NULL;
    for (unsigned i = compiler->job->source->column_count; index < 0; i++) {
        if (i == compiler->slots->len)
            g_array_append_vals(compiler->slots, &(Slot){NULL, item->name, .origin = -1}, 1);
        index = slot_at(compiler, i)->name == item->name ? (int)i : -1;
    }
    Slot *slot = slot_at(compiler, index);
    if (!slot->assigned && !(slot->target && slot->target->generated))
        return slot;
    error_set(error, ERROR_FAILED, "COLMAP: %s is %s", slot->name,
              slot->assigned ? "given twice" : "computed by the target");
    return NULL;
}

static bool place_assignments(Compiler *compiler, GError **error)
{
    const GArray *items = compiler->clauses->assignments;
    for (unsigned i = 0; i < items->len; i++) {
        const Assignment *item = &g_array_index(items, Assignment, i);
        Slot *slot = find_slot(compiler, item, error);
        if (!slot)
            return false;
        slot->formula = compile_expression(compiler, item->expression, false, slot->target, error);
        if (!slot->formula)
            return error_context(error, "COLMAP %s", item->name);
        slot->assigned = true;
        if ((slot->origin = formula_column(slot->formula)) >= 0)
            g_clear_pointer(&slot->formula, formula_free);
    }
    return true;
}

/* Only a COLMAP may leave a source column behind. */
static bool check_all_placed(const Compiler *compiler, GError **error)
{
    const Table *source = compiler->job->source;
    if (!compiler->job->existing || compiler->clauses->has_colmap ||
        compiler->clauses->exceptions_only)
        return true;
    g_autofree bool *placed = g_new0(bool, source->column_count + 1);
    for (unsigned i = 0; i < compiler->slots->len; i++)
        placed[slot_at(compiler, i)->origin + 1] = true;
    g_autoptr(GPtrArray) left = g_ptr_array_new();
    for (unsigned i = 0; i < source->column_count; i++)
        if (!placed[i + 1] && !source->columns[i].generated)
            g_ptr_array_add(left, (char *)source->columns[i].name);
    if (!left->len)
        return true;
    g_autofree char *names = strings_summary(left, SHOWN_COLUMNS);
    error_set(error, ERROR_FAILED, "%s has no column that can take %s",
              compiler->job->existing->label, names);
    return error_hint(error, "add what it lacks, or write COLMAP (USEDEFAULTS) to leave that out");
}

static Column describe_slot(const Compiler *compiler, const Slot *slot)
{
    static const char *const types[] = {
        "",     "boolean",   "bigint",      "double precision", "bytea", "text", "numeric", "date",
        "time", "timestamp", "timestamptz", "interval",         "uuid",  "json", "text",    "text"};
    const Commission *job = compiler->job;
    Column column = {.scale = -1};
    if (slot->formula) {
        column.kind = formula_kind(slot->formula) ?: slot->target ? slot->target->kind : KIND_TEXT;
        column.type = intern(types[column.kind]);
        column.size = column.kind == KIND_INTEGER || column.kind == KIND_FLOAT ? NUMBER_SIZE : 0;
    } else {
        column = job->source->columns[slot->origin];
    }
    const Choice *choice =
        group_find_choice(job->group, job->source, column.name ?: slot->name, false);
    column.rule = choice ? choice->rule : column.rule;
    column.name = slot->name;
    return column;
}

/* An Extract's table keeps all else that is known of the source. */
static Table *make_shape(const Commission *job, unsigned count)
{
    const Table *source = job->source, *existing = job->existing;
    Table *shape = existing ? table_new(existing->schema, existing->name, count)
                            : table_new(job->schema, job->name, count);
    if (existing)
        return shape;
    shape->dependents = source->dependents ? g_ptr_array_ref(source->dependents) : NULL;
    shape->partition = source->partition && !job->shares_target;
    for (unsigned i = 0; shape->partition && i < source->parents->len; i++)
        g_ptr_array_add(shape->parents, table_ref(source->parents->pdata[i]));
    return shape;
}

static bool fill_mapping(Compiler *compiler, GError **error)
{
    const Commission *job = compiler->job;
    Mapping *mapping = compiler->mapping;
    Program *program = mapping->program;
    g_autofree unsigned *filled = g_new(unsigned, compiler->slots->len + 1);
    unsigned count = 0;
    for (unsigned i = 0; i < compiler->slots->len; i++)
        if (slot_at(compiler, i)->formula || slot_at(compiler, i)->origin >= 0)
            filled[count++] = i;
    if (!count && job->source->column_count)
        return error_set(error, ERROR_FAILED, "it leaves no column to write");

    mapping->mapped = make_shape(job, count);
    mapping->target = job->existing ? table_project(job->existing, filled, count) : NULL;
    mapping->origins = g_new0(int, count + 1);
    program->formulas = g_new0(Formula *, count + 1);
    program->same_columns = count == job->source->column_count;
    for (unsigned i = 0; i < count; i++) {
        Slot *slot = slot_at(compiler, filled[i]);
        const Column *column = &mapping->mapped->columns[i];
        mapping->mapped->columns[i] = describe_slot(compiler, slot);
        mapping->origins[i] = slot->origin;
        program->same_columns &= slot->origin == (int)i;
        if ((program->formulas[i] = g_steal_pointer(&slot->formula)))
            g_array_append_val(program->computed, i);
        if (slot->target && !cast_exists(column->kind, slot->target->kind)) {
            error_set(error, ERROR_FAILED, "%s.%s is %s, and cannot take %s", job->existing->label,
                      slot->name, slot->target->type, column->type);
            return error_hint(error, "convert the value in a COLMAP");
        }
    }
    return true;
}

static bool compile_conditions(Compiler *compiler, GError **error)
{
    const Clauses *clauses = compiler->clauses;
    Program *program = compiler->mapping->program;
    for (unsigned i = 0; i < clauses->tests->len; i++) {
        const RowTest *test = &g_array_index(clauses->tests, RowTest, i);
        Formula *formula = compile_expression(compiler, test->expression, true, NULL, error);
        if (!formula)
            return error_context(error, "%s", test->keyword);
        g_ptr_array_add(program->tests, formula);
    }
    for (unsigned i = 0; i < clauses->tokens->len; i++) {
        const Assignment *item = &g_array_index(clauses->tokens, Assignment, i);
        Formula *formula = compile_expression(compiler, item->expression, false, NULL, error);
        if (!formula)
            return error_context(error, "TOKENS %s", item->name);
        g_ptr_array_add(program->tokens, formula);
    }
    return !clauses->predicate ||
           (program->predicate =
                formula_new_condition(clauses->predicate, compiler->job->source, error)) ||
           error_context(error, "SQLPREDICATE");
}

static bool reads_beyond_key(const Formula *formula, const Table *source)
{
    for (unsigned i = 0; i < source->column_count; i++)
        if (formula_reads(formula, i) && !table_is_key(source, i))
            return true;
    return false;
}

/* Unless told, a target that keeps deleted rows keeps truncated ones. */
static bool ignores_truncates(const Mapping *mapping)
{
    const Conduct *conduct = &mapping->rule->conduct;
    bool keeps = conduct->ignores_deletes || conduct->inserts_deletes || conduct->updates_deletes;
    return conduct->ignores_truncates || mapping->inserts_only ||
           (keeps && !conduct->gets_truncates);
}

static void sum_up(Mapping *mapping)
{
    Program *program = mapping->program;
    const Conduct *conduct = &mapping->rule->conduct;
    const Table *source = mapping->source, *mapped = mapping->mapped;
    if (!conduct->passes_through)
        program->ignored = conduct->ignores_inserts << CHANGE_INSERT |
                           conduct->ignores_updates << CHANGE_UPDATE |
                           conduct->ignores_deletes << CHANGE_DELETE |
                           ignores_truncates(mapping) << CHANGE_TRUNCATE;
    program->evaluates = program->computed->len || program->tests->len || program->tokens->len;
    mapping->filters = program->tests->len;
    mapping->identity = program->same_columns && !program->evaluates && !program->predicate &&
                        !(program->ignored & 1 << CHANGE_INSERT);

    bool old = !mapped->key_count || program->reads_before || mapping->rule->clauses->fetches ||
               mapping->inserts_only || conduct->inserts_updates || conduct->inserts_deletes;
    program->follows_key = mapped->key_count;
    for (unsigned i = 0; i < mapped->key_count; i++) {
        const Formula *formula = program->formulas[mapped->key[i]];
        bool copied = !formula && table_is_key(source, mapping->origins[mapped->key[i]]);
        program->follows_key &= copied;
        old |= formula ? reads_beyond_key(formula, source) : !copied;
    }
    for (unsigned i = 0; i < program->tests->len; i++)
        old |= reads_beyond_key(program->tests->pdata[i], source);
    for (unsigned i = 0; i < program->tokens->len; i++)
        old |= reads_beyond_key(program->tokens->pdata[i], source);
    mapping->needs_old_rows = old;
}

static Mapping *start_mapping(const Commission *job)
{
    Program program = {.tests = g_ptr_array_new_with_free_func((GDestroyNotify)formula_free),
                       .tokens = g_ptr_array_new_with_free_func((GDestroyNotify)formula_free),
                       .computed = g_array_new(FALSE, FALSE, sizeof(unsigned)),
                       .shares_target = job->shares_target};
    Mapping mapping = {job->rule, table_ref(job->source),
                       .existing = job->existing ? table_ref(job->existing) : NULL,
                       .inserts_only = job->rule->conduct.inserts_all_records,
                       .program = g_memdup2(&program, sizeof program)};
    return g_memdup2(&mapping, sizeof mapping);
}

Mapping *mapping_new(const Commission *job, GError **error)
{
    g_autoptr(Mapping) mapping = start_mapping(job);
    const Clauses *clauses = job->rule->clauses;
    g_auto(Compiler) compiler = {job,
                                 clauses,
                                 mapping,
                                 g_array_new(FALSE, FALSE, sizeof(Slot)),
                                 column_index_new(job->source),
                                 column_index_new(job->existing ?: job->source)};
    bool by_default = !clauses->has_colmap || clauses->uses_defaults;
    if (job->existing)
        place_paired_columns(&compiler, by_default);
    if ((!job->existing && !place_kept_columns(&compiler, by_default, error)) ||
        !place_assignments(&compiler, error) || !check_all_placed(&compiler, error) ||
        !fill_mapping(&compiler, error) ||
        !mapping_choose_key(mapping, compiler.sources, compiler.targets, error) ||
        !compile_conditions(&compiler, error))
        return NULL;
    sum_up(mapping);
    if (!job->existing && mapping->program->same_columns &&
        mapping->mapped->label == job->source->label &&
        table_same_layout(mapping->mapped, job->source)) {
        table_unref(mapping->mapped);
        mapping->mapped = table_ref(job->source);
    }
    return g_steal_pointer(&mapping);
}
