/* Carries what a plan says over to the new names of a table and its columns. Each step compares
 * what is said of the old name and of the new, and adds the difference, so it can be repeated. */
#include "plan/amend.h"
#include "plan/edit.h"
#include "plan/row_filter.h"

static bool is_taken(const Group *group, const Table *table)
{
    return group_find_rule(group, table) && !group_find_exclusion(group, table);
}

static bool spells_out_target(const Rule *map)
{
    return map && !map->target->name.wild;
}

static bool same_target(const Rule *a, const Rule *b)
{
    return g_strcmp0(a->target->schema.glob, b->target->schema.glob) == 0 &&
           strcmp(a->target->name.glob, b->target->name.glob) == 0;
}

/* The MAP that the table would have, but for those that give it a name of its own. */
static const Rule *find_general_map(const Group *group, const Table *table)
{
    g_autoptr(GPtrArray) rules = g_ptr_array_new();
    for (unsigned i = 0; i < group->rules->len; i++)
        if (!spells_out_target(group->rules->pdata[i]))
            g_ptr_array_add(rules, group->rules->pdata[i]);
    return group_find_rule(&(Group){.rules = rules}, table);
}

static void follow_map(Group *group, const Table *before, const Table *after)
{
    if (!is_taken(group, before))
        return;
    const Rule *old = group_find_rule(group, before), *now = group_find_rule(group, after);
    if (spells_out_target(old)) {
        /* Another table may come to have the old name, and the two must not share a target. */
        group_amend_map(group, after, old);
        group_amend_map(group, before, find_general_map(group, before));
    } else if (!is_taken(group, after) ||
               (!spells_out_target(now) && !rule_is_default_map(old) && !same_target(old, now))) {
        group_amend_map(group, after, old);
    }
}

static void follow_selection(Group *group, const Table *before, const Table *after)
{
    const Pattern *exclusion = group_find_exclusion(group, before);
    if (is_taken(group, before) && !is_taken(group, after))
        group_amend_table(group, RULE_TABLE, after, NULL);
    else if (exclusion && name_is_literal(&exclusion->name) && !group_find_exclusion(group, after))
        g_ptr_array_add(group->exclusions,
                        group_amend(group, pattern_new_exact(after->schema, after->name)));
}

static bool descends_from(const Table *table, const Table *ancestor)
{
    for (unsigned i = 0; i < table->parents->len; i++)
        if (descends_from(table->parents->pdata[i], ancestor))
            return true;
    return table->id == ancestor->id;
}

/* Appends the ancestors of `table` that `after` lacks. What they hid of it must stay hidden. */
static void list_lost_ancestors(const Table *table, const Table *after, GPtrArray *lost)
{
    for (unsigned i = 0; i < table->parents->len; i++) {
        Table *parent = table->parents->pdata[i];
        if (!descends_from(after, parent))
            g_ptr_array_add(lost, parent);
        list_lost_ancestors(parent, after, lost);
    }
}

/* Appends the patterns of the columns that are excluded from the table by its own name. */
static void list_excluded(const Group *group, const Table *table, GPtrArray *patterns)
{
    for (unsigned i = 0; i < group->rules->len; i++) {
        const Rule *rule = group->rules->pdata[i];
        if (rule->excluded_columns->len && pattern_matches_table(rule->source, table))
            g_ptr_array_extend(patterns, rule->excluded_columns, NULL, NULL);
    }
}

static gboolean covers(gconstpointer outer, gconstpointer inner)
{
    return pattern_covers(outer, inner);
}

static void follow_excluded_columns(Group *group, const Revision *revision, const GPtrArray *lost)
{
    g_autoptr(GPtrArray) old = g_ptr_array_new(), now = g_ptr_array_new();
    list_excluded(group, revision->before, old);
    list_excluded(group, revision->after, now);
    for (unsigned i = 0; i < lost->len; i++)
        list_excluded(group, lost->pdata[i], old);
    g_autoptr(GPtrArray) missing = patterns_new();
    for (unsigned i = 0; i < old->len; i++)
        if (!g_ptr_array_find_with_equal_func(now, old->pdata[i], covers, NULL))
            g_ptr_array_add(missing, pattern_copy(old->pdata[i]));
    g_ptr_array_extend(now, missing, NULL, NULL);
    for (unsigned i = 0; i < revision->after->column_count; i++) {
        int origin = revision->origins[i].position;
        const char *name = revision->after->columns[i].name;
        if (origin >= 0 && patterns_match_column(old, revision->before->columns[origin].name) &&
            !patterns_match_column(now, name))
            g_ptr_array_add(missing, pattern_new_exact(NULL, name));
    }
    if (missing->len)
        g_ptr_array_extend_and_steal(
            group_amend_table(group, RULE_COLUMNS, revision->after, NULL)->excluded_columns,
            g_steal_pointer(&missing));
}

/* Appends the choices that the columns need under their new names. */
static void list_choices(const Group *group, const Revision *revision, bool types,
                         GPtrArray *choices)
{
    const Table *before = revision->before, *after = revision->after;
    for (unsigned i = 0; i < after->column_count; i++) {
        int origin = revision->origins[i].position;
        const char *name = after->columns[i].name;
        const Choice *old =
            origin < 0 ? NULL
                       : group_find_choice(group, before, before->columns[origin].name, types);
        const Choice *now = old ? group_find_choice(group, after, name, types) : NULL;
        if (!old || (now && now->type == old->type && now->rule == old->rule))
            continue;
        Choice choice = {pattern_new_exact(after->schema, after->name),
                         pattern_new_exact(NULL, name), old->type, old->rule};
        g_ptr_array_add(choices, g_memdup2(&choice, sizeof choice));
    }
}

/* All are looked up before any is made, since columns may have traded names. */
static void follow_choices(Group *group, const Revision *revision)
{
    g_autoptr(GPtrArray) choices = g_ptr_array_new();
    list_choices(group, revision, true, choices);
    list_choices(group, revision, false, choices);
    for (unsigned i = 0; i < choices->len; i++)
        group->amended |= group_put_choice(group, choices->pdata[i]);
}

static const char *mark_of(const Table *table)
{
    uint64_t hash = table_name_id(table->label);
    for (unsigned i = 0; i < table->column_count; i++)
        hash = value_hash(value_of_text(table->columns[i].name), hash);
    for (unsigned i = 0; i < table->parents->len; i++)
        hash = hash * 31 + table_name_id(mark_of(table->parents->pdata[i]));
    return spell("%08x", (unsigned)hash);
}

/* The turn of the table's last replacing filter, if that has this mark. */
static unsigned find_marked(const GPtrArray *rules, const char *mark)
{
    for (unsigned i = rules->len; i--;) {
        const Rule *rule = rules->pdata[i];
        if (rule->replaces)
            return rule->replaces == mark ? rule->source->turn : 0;
    }
    return 0;
}

static const char *join_filters(const GPtrArray *rules)
{
    g_autoptr(GPtrArray) filters = g_ptr_array_new();
    filters_in_force(rules, 0, filters);
    for (unsigned i = 0; i < filters->len; i++)
        filters->pdata[i] = (char *)((const Rule *)filters->pdata[i])->condition;
    return conditions_join(filters);
}

/* Swapping two names twice would undo it. So the statement is marked with the old definition, and
 * a second attempt starts from the statements before it. */
static void follow_filters(Group *group, const Revision *revision, const GPtrArray *lost)
{
    const Table *before = revision->before, *after = revision->after;
    g_autoptr(GPtrArray) of_before = g_ptr_array_new(), of_after = g_ptr_array_new();
    group_list_filters(group, before, of_before);
    group_list_filters(group, after, of_after);
    const char *mark = mark_of(before);
    unsigned ignored = find_marked(of_after, mark);
    g_autoptr(GPtrArray) old = g_ptr_array_new(), now = g_ptr_array_new();
    filters_in_force(of_before, ignored, old);
    filters_in_force(of_after, ignored, now);
    for (unsigned i = 0; i < lost->len; i++) {
        g_autoptr(GPtrArray) inherited = g_ptr_array_new();
        group_list_filters(group, lost->pdata[i], inherited);
        filters_in_force(inherited, 0, old);
    }

    g_autofree const char **names = revision_new_names(revision);
    g_autoptr(GPtrArray) conditions = g_ptr_array_new_with_free_func(g_free);
    for (unsigned i = 0; i < old->len; i++)
        g_ptr_array_add(conditions,
                        formula_rename(((const Rule *)old->pdata[i])->condition, before, names));
    /* What was said of this very table under the new name, when it last had that, is out of date.
     */
    for (unsigned i = 0; i < now->len; i++) {
        const Rule *rule = now->pdata[i];
        if (!g_ptr_array_find(of_before, rule, NULL) && (!rule->replaces || !old->len))
            g_ptr_array_add(conditions, g_strdup(rule->condition));
    }
    const char *wanted = conditions_join(conditions);
    if (wanted && wanted != join_filters(of_after)) {
        Rule *rule = group_amend_table(group, RULE_FILTER, after, NULL);
        rule->condition = wanted;
        rule->replaces = mark;
    }
}

void plan_keep_hidden(Plan *plan, const Revision *revision)
{
    g_autoptr(GPtrArray) lost = g_ptr_array_new();
    list_lost_ancestors(revision->before, revision->after, lost);
    follow_excluded_columns(plan->extract, revision, lost);
    follow_filters(plan->extract, revision, lost);
}

void plan_follow_revision(Plan *plan, const Revision *revision)
{
    const Table *before = revision->before, *after = revision->after;
    if (!after)
        return;
    if (!table_same_name(before, after)) {
        follow_selection(plan->extract, before, after);
        follow_map(plan->replicat, before, after);
    }
    plan_keep_hidden(plan, revision);
    follow_choices(plan->replicat, revision);
}
