/* Adds tables to a plan and removes them. */
#include "plan/edit.h"

#include "plan/amend.h"
#include "plan/row_filter.h"
#include "plan/unmatched.h"

/* Gives each plan the other's statements. */
static void plan_swap(Plan *a, Plan *b)
{
    Group extract = *a->extract, replicat = *a->replicat;
    *a->extract = *b->extract;
    *a->replicat = *b->replicat;
    *b->extract = extract;
    *b->replicat = replicat;
}

static Naming with_strictness(const Naming *naming, bool strict)
{
    Naming copy = *naming;
    copy.strict = strict;
    return copy;
}

/* Table to Route, for those whose rows are copied. Borrows the routes, which may be NULL. */
static GHashTable *index_routes(const GPtrArray *routes)
{
    GHashTable *index = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; routes && i < routes->len; i++) {
        Route *route = routes->pdata[i];
        if (!route->structure_only || route->whole->partitioned)
            g_hash_table_insert(index, route->whole, route);
    }
    return index;
}

static bool same_route(const Route *a, const Route *b)
{
    if (!a || !b || a->target_schema != b->target_schema || a->target_name != b->target_name ||
        a->selected->filter != b->selected->filter || !table_same_layout(a->selected, b->selected))
        return false;
    for (unsigned i = 0; i < a->selected->column_count; i++) {
        const Column *first = &a->selected->columns[i], *second = &b->selected->columns[i];
        if (first->target_type != second->target_type || first->rule != second->rule)
            return false;
    }
    return true;
}

static void add_statements(Plan *plan, Plan *given, const GPtrArray *wanted)
{
    Group *extract = plan->extract, *replicat = plan->replicat;
    for (unsigned i = 0; i < given->extract->rules->len; i++)
        group_amend(extract, group_copy_rule(extract, given->extract->rules->pdata[i])->source);
    for (unsigned i = 0; i < given->extract->exclusions->len; i++)
        g_ptr_array_add(extract->exclusions,
                        group_amend(extract, pattern_copy(given->extract->exclusions->pdata[i])));
    /* The last MAP wins, so the closest goes last. Rank 0 is the default map. */
    for (unsigned rank = 1; rank <= 4; rank++)
        for (unsigned i = 0; i < given->replicat->rules->len; i++)
            if (rule_map_rank(given->replicat->rules->pdata[i], true) == rank)
                group_amend(replicat,
                            group_copy_rule(replicat, given->replicat->rules->pdata[i])->source);
    for (unsigned i = 0; i < wanted->len; i++) {
        const Route *route = wanted->pdata[i];
        const Table *table = route->whole;
        if (!group_find_rule(given->extract, table))
            continue;
        const Rule *map = group_find_rule(replicat, table);
        if (!map || group_find_exclusion(replicat, table))
            group_amend_map(replicat, table, map);
    }
    plan_take_choices(plan, given);
}

/* True if a pattern may come to match tables that the plan would not take. */
static bool has_new_wildcard(const Group *group, const Group *given)
{
    for (unsigned i = 0; i < given->rules->len; i++) {
        const Pattern *pattern = ((const Rule *)given->rules->pdata[i])->source;
        bool covered =
            !pattern->name.wild || ((const Rule *)given->rules->pdata[i])->kind != RULE_TABLE;
        for (unsigned j = 0; !covered && j < group->rules->len; j++) {
            const Rule *rule = group->rules->pdata[j];
            covered = rule->kind == RULE_TABLE && pattern_covers(rule->source, pattern);
        }
        if (!covered)
            return true;
    }
    return false;
}

/* A second filter would narrow the first, where the user most likely means to replace it. */
static bool check_filters(const Group *group, const Group *given, const GPtrArray *wanted,
                          GError **error)
{
    for (unsigned i = 0; i < wanted->len; i++) {
        const Table *table = ((const Route *)wanted->pdata[i])->whole;
        g_autoptr(GPtrArray) old = g_ptr_array_new(), added = g_ptr_array_new();
        group_list_filters(group, table, old);
        group_list_filters(given, table, added);
        for (unsigned j = 0; added->len && j < old->len; j++) {
            const Rule *rule = old->pdata[j];
            bool repeated = rule->source->name.wild || rule->replaces;
            for (unsigned k = 0; k < added->len; k++)
                repeated |= rule->condition == ((const Rule *)added->pdata[k])->condition;
            if (!repeated) {
                error_set(error, ERROR_FAILED, "the plan has another filter for %s (%s)",
                          table->label, rule->source->origin);
                return error_hint(error, "change its ROWFILTER in the parameter file instead");
            }
        }
    }
    return true;
}

bool plan_add_tables(Plan *plan, const Selection *selection, const Catalog *catalog,
                     const Naming *naming, GError **error)
{
    Naming strict = with_strictness(naming, true), lenient = with_strictness(naming, false);
    g_autoptr(Plan) given = plan_from_selection(selection, error);
    g_autoptr(GPtrArray) wanted = given ? plan_match(given, catalog, &strict, error) : NULL;
    if (!wanted || !check_filters(plan->extract, given->extract, wanted, error))
        return false;
    g_autoptr(Plan) edited = plan_copy(plan);
    add_statements(edited, given, wanted);
    /* The edit may be what mends a plan that no longer resolves. */
    g_autoptr(GPtrArray) before = plan_match(plan, catalog, &lenient, NULL);
    g_autoptr(GPtrArray) after = plan_resolve(edited, catalog, &lenient, error);
    if (!after)
        return false;

    g_autoptr(GHashTable) named = index_routes(wanted), now = index_routes(after);
    g_autoptr(GHashTable) then = index_routes(before);
    bool changed = g_hash_table_size(then) != g_hash_table_size(now);
    for (unsigned i = 0; before && i < before->len; i++) {
        const Route *old = before->pdata[i];
        if (!g_hash_table_contains(then, old->whole) ||
            same_route(old, g_hash_table_lookup(now, old->whole)))
            continue;
        changed = true;
        if (!g_hash_table_contains(named, old->whole)) {
            error_set(error, ERROR_FAILED,
                      "these flags would also change %s, which is in the pipeline already",
                      old->whole->label);
            return error_hint(error, "let each flag name only the tables that you are adding");
        }
    }
    if (changed || has_new_wildcard(plan->extract, given->extract))
        plan_swap(plan, edited);
    return true;
}

bool plan_remove_tables(Plan *plan, char **patterns, const Catalog *catalog, const Naming *naming,
                        GError **error)
{
    Naming lenient = with_strictness(naming, false);
    g_autoptr(Plan) given = plan_from_selection(&(Selection){.excluded_tables = patterns}, error);
    if (!given)
        return false;
    g_autoptr(Plan) edited = plan_copy(plan);
    for (unsigned i = 0; i < given->extract->exclusions->len; i++) {
        Pattern *pattern = given->extract->exclusions->pdata[i];
        g_free(pattern->origin);
        pattern->origin = g_strconcat("remove-table ", patterns[i], NULL);
        bool matches = false, is_news = false;
        for (unsigned j = 0; !is_news && j < catalog->tables->len; j++) {
            const Table *table = catalog->tables->pdata[j];
            if (pattern_matches_table(pattern, table)) {
                matches = true;
                is_news = !group_find_exclusion(plan->extract, table);
            }
        }
        if (!matches)
            return fail_on_unmatched_table(pattern, catalog, error);
        if (is_news)
            g_ptr_array_add(edited->extract->exclusions,
                            group_amend(edited->extract, pattern_copy(pattern)));
    }
    g_autoptr(GPtrArray) routes = plan_match(edited, catalog, &lenient, error);
    if (routes)
        plan_swap(plan, edited);
    return routes;
}

bool plan_excludes(const Plan *plan, const Table *table)
{
    return group_find_exclusion(plan->extract, table) ||
           group_find_exclusion(plan->replicat, table);
}

void plan_exclude(Plan *plan, const Table *table)
{
    if (!plan_excludes(plan, table))
        g_ptr_array_add(plan->extract->exclusions,
                        group_amend(plan->extract, pattern_new_exact(table->schema, table->name)));
}
