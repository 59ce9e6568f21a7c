#include "plan/row_filter.h"

static bool counts(const Rule *rule, unsigned ignored)
{
    return rule->kind == RULE_FILTER && (!ignored || rule->source->turn < ignored);
}

void filters_in_force(const GPtrArray *rules, unsigned ignored, GPtrArray *filters)
{
    unsigned first = 0;
    for (unsigned i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];
        if (counts(rule, ignored) && rule->replaces)
            first = MAX(first, rule->source->turn);
    }
    for (unsigned i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];
        if (counts(rule, ignored) && rule->source->turn >= first)
            g_ptr_array_add(filters, (Rule *)rule);
    }
}

void group_list_filters(const Group *group, const Table *table, GPtrArray *rules)
{
    for (unsigned i = 0; i < group->rules->len; i++) {
        Rule *rule = group->rules->pdata[i];
        if (rule->kind == RULE_FILTER && pattern_matches_table(rule->source, table))
            g_ptr_array_add(rules, rule);
    }
}

const char *conditions_join(const GPtrArray *conditions)
{
    if (!conditions->len)
        return NULL;
    g_autoptr(GPtrArray) list = strings_new();
    strings_extend(list, conditions);
    strings_sort(list);
    char **sorted = (char **)list->pdata;
    if (g_str_equal(sorted[0], sorted[list->len - 1]))
        return intern(sorted[0]);
    g_autoptr(GString) text = g_string_new(NULL);
    for (unsigned i = 0; i < list->len; i++)
        if (!i || !g_str_equal(sorted[i], sorted[i - 1]))
            g_string_append_printf(text, "%s(%s)", i ? " AND " : "", sorted[i]);
    return intern(text->str);
}

/* A log may leave out a long value that an update did not touch. */
static bool may_be_absent(const Column *column)
{
    ValueKind kind = column->kind;
    return (kind >= KIND_BYTES && kind <= KIND_DECIMAL) || kind == KIND_JSON || kind == KIND_NATIVE;
}

/* The stored columns that are selected, then the others that the formula reads. */
static void describe_needs(Table *selected, const Table *whole, const Formula *formula)
{
    g_autofree unsigned *columns = g_new(unsigned, whole->column_count + 1);
    unsigned count = 0;
    for (int hidden = 0; hidden <= 1; hidden++) {
        for (unsigned i = 0; i < whole->column_count; i++) {
            const Column *column = &whole->columns[i];
            bool excluded = table_find_column(selected, column->name) < 0;
            bool read = formula && formula_reads(formula, i);
            if (column->generated || excluded != hidden || (excluded && !read))
                continue;
            columns[count++] = i;
            selected->needs_old_rows |= may_be_absent(column) || (read && !table_is_key(whole, i));
        }
    }
    selected->logged = table_project(whole, columns, count);
    selected->logged->needs_old_rows = selected->needs_old_rows;
}

bool route_set_filter(Route *route, const GPtrArray *filters, bool strict, GError **error)
{
    g_autoptr(GPtrArray) conditions = g_ptr_array_new();
    for (unsigned i = 0; i < filters->len; i++) {
        const Rule *rule = filters->pdata[i];
        g_ptr_array_add(conditions, (char *)rule->condition);
        g_autoptr(Formula) alone =
            strict ? formula_new_condition(rule->condition, route->whole, error) : NULL;
        if (strict && !alone) {
            if (error)
                (*error)->code = ERROR_FAILED;
            return error_context(error, "%s", rule->source->origin);
        }
    }
    if (!conditions->len)
        return true;
    g_autoptr(Table) shared = route->selected;
    route->selected = table_copy(shared);
    route->selected->filter = conditions_join(conditions);
    g_autoptr(Formula) formula = formula_new_condition(route->selected->filter, route->whole, NULL);
    describe_needs(route->selected, route->whole, formula);
    /* Against the whole table, a later attempt fails for the true reason. */
    if (!formula) {
        table_unref(route->selected->logged);
        route->selected->logged = table_ref(route->whole);
    }
    return true;
}

Formula *table_filter(const Table *table, GError **error)
{
    g_autoptr(GError) cause = NULL;
    Formula *formula = formula_new_condition(table->filter, table->logged, &cause);
    if (formula)
        return formula;
    g_autofree char *name = name_spell(table->schema, table->name), *word = g_shell_quote(name);
    error_set(error, ERROR_FAILED, "%s", cause->message);
    error_context(error, "the filter of table %s does not fit it", table->label);
    error_hint(error,
               "change its ROWFILTER in the home's dirprm/extract.prm and run `lockstep sync`, "
               "which loads the table again; or run `lockstep remove-table %s`",
               word);
    return NULL;
}

const char **revision_new_names(const Revision *revision)
{
    const char **names = g_new0(const char *, revision->before->column_count + 1);
    for (unsigned i = 0; i < revision->after->column_count; i++)
        if (revision->origins[i].position >= 0)
            names[revision->origins[i].position] = revision->after->columns[i].name;
    return names;
}
