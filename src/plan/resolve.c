/* Resolves a plan against a catalog. It goes over the tables three times: to find the statements
 * that match each, to choose tables and their ancestors, and to give each chosen one a route.
 * Parents are dealt with before their heirs, wherever the catalog has them. */
#include "plan/choice.h"
#include "plan/matcher.h"
#include "plan/row_filter.h"
#include "plan/target.h"
#include "plan/unmatched.h"

/* What is known of one table. */
typedef struct {
    const Table *table;
    GPtrArray *rules, *maps; /* Rule: the Extract's and the Replicat's that match it */
    /* A partition has these from its parent too. */
    bool captured;
    /* For each kind of group: 0, or one more than the turn of the exclusion that holds. */
    unsigned excluded[2];
    const GPtrArray *inherited_maps; /* the nearest partitioned ancestor's, if it has none itself */
    bool settled, selected, needed;
    Route *route;
} Node;

typedef struct {
    const Plan *plan;
    const Catalog *catalog;
    const Naming *naming;
    GHashTable *nodes; /* Table to Node */
    GHashTable *used;  /* each Pattern that matched, to the first Table that it did */
    bool has_default_map;
} Resolver;

static void node_free(gpointer data)
{
    Node *node = data;
    g_ptr_array_unref(node->rules);
    g_ptr_array_unref(node->maps);
    g_clear_pointer(&node->route, route_free);
    g_free(node);
}

static Node *node_at(const Resolver *resolver, const GPtrArray *tables, unsigned index)
{
    return g_hash_table_lookup(resolver->nodes, tables->pdata[index]);
}

/* Returns the first table that the pattern matched. */
static const Table *mark_used(Resolver *resolver, const Pattern *pattern, const Table *table)
{
    const Table *first = g_hash_table_lookup(resolver->used, pattern);
    if (!first)
        g_hash_table_insert(resolver->used, (gpointer)pattern, (gpointer)table);
    return first ?: table;
}

static Matcher *match_rules(const Group *group)
{
    Matcher *matcher = matcher_new();
    for (unsigned i = 0; i < group->rules->len; i++) {
        const Rule *rule = group->rules->pdata[i];
        matcher_add(matcher, rule->source, rule);
    }
    return matcher;
}

static Matcher *match_exclusions(const Group *group)
{
    Matcher *matcher = matcher_new();
    for (unsigned i = 0; i < group->exclusions->len; i++)
        matcher_add(matcher, group->exclusions->pdata[i], group->exclusions->pdata[i]);
    return matcher;
}

static unsigned find_last_exclusion(Resolver *resolver, const Matcher *matcher, const Table *table,
                                    const Subject *schema, const Subject *name)
{
    g_autoptr(GPtrArray) found = matcher_find(matcher, schema, name);
    unsigned last = 0;
    for (unsigned i = 0; i < found->len; i++) {
        const Pattern *exclusion = found->pdata[i];
        mark_used(resolver, exclusion, table);
        last = MAX(last, exclusion->turn + 1);
    }
    return last;
}

static void match_tables(Resolver *resolver)
{
    g_autoptr(Matcher) rules = match_rules(resolver->plan->extract);
    g_autoptr(Matcher) maps = match_rules(resolver->plan->replicat);
    g_autoptr(Matcher) uncaptured = match_exclusions(resolver->plan->extract);
    g_autoptr(Matcher) unmapped = match_exclusions(resolver->plan->replicat);
    for (unsigned i = 0; i < resolver->catalog->tables->len; i++) {
        const Table *table = resolver->catalog->tables->pdata[i];
        g_auto(Subject) schema = subject_of(table->schema);
        g_auto(Subject) name = subject_of(table->name);
        Node *node = g_new(Node, 1);
        *node =
            (Node){.table = table,
                   .rules = matcher_find(rules, &schema, &name),
                   .maps = matcher_find(maps, &schema, &name),
                   .excluded = {find_last_exclusion(resolver, uncaptured, table, &schema, &name),
                                find_last_exclusion(resolver, unmapped, table, &schema, &name)}};
        g_hash_table_insert(resolver->nodes, (gpointer)table, node);
        for (unsigned j = 0; j < node->rules->len; j++) {
            const Rule *rule = node->rules->pdata[j];
            if (rule->kind != RULE_FILTER)
                mark_used(resolver, rule->source, table);
            node->captured |= rule->kind == RULE_TABLE;
        }
    }
}

static void mark_needed(const Resolver *resolver, Node *node)
{
    if (node->needed)
        return;
    node->needed = true;
    for (unsigned i = 0; i < node->table->parents->len; i++)
        mark_needed(resolver, node_at(resolver, node->table->parents, i));
}

/* THEN TABLE and THEN MAP undo the exclusions before them. */
static void readmit(unsigned *excluded, const GPtrArray *rules)
{
    for (unsigned i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];
        if ((rule->kind == RULE_TABLE || rule->kind == RULE_MAP) && rule->source->turn >= *excluded)
            *excluded = 0;
    }
}

static void settle(const Resolver *resolver, Node *node)
{
    if (node->settled)
        return;
    node->settled = true;
    if (table_partitioned_parent(node->table)) {
        Node *parent = node_at(resolver, node->table->parents, 0);
        settle(resolver, parent);
        node->captured |= parent->captured;
        for (GroupKind kind = GROUP_EXTRACT; kind <= GROUP_REPLICAT; kind++)
            node->excluded[kind] = MAX(node->excluded[kind], parent->excluded[kind]);
        if (!node->maps->len)
            node->inherited_maps = parent->maps->len ? parent->maps : parent->inherited_maps;
    }
    readmit(&node->excluded[GROUP_EXTRACT], node->rules);
    readmit(&node->excluded[GROUP_REPLICAT], node->maps);
    node->selected = node->captured && !node->excluded[GROUP_EXTRACT] &&
                     !node->excluded[GROUP_REPLICAT] && (node->maps->len || node->inherited_maps);
    if (node->selected)
        mark_needed(resolver, node);
}

/* What a MAP spells out must be one table or one schema. */
static bool check_unambiguous(Resolver *resolver, const Pattern *source, const Table *table,
                              GError **error)
{
    const Table *first = mark_used(resolver, source, table);
    bool one_name = name_is_literal(&source->name);
    bool one_schema = source->schema.glob ? !source->schema.wild : one_name;
    if (!resolver->naming->strict || ((!one_name || first->name == table->name) &&
                                      (!one_schema || first->schema == table->schema)))
        return true;
    error_set(error, ERROR_FAILED, "%s is ambiguous: it matches both %s and %s", source->origin,
              first->label, table->label);
    return error_hint(error, "give the schema, and put a name in double quotes to make its case "
                             "count");
}

static bool fail_on_two_targets(const Route *route, const Rule *map, const Route *other,
                                const Rule *other_map, GError **error)
{
    g_autofree char *first = target_spell(route);
    g_autofree char *second = target_spell(other);
    error_set(error, ERROR_FAILED, "%s has two targets: %s (%s) and %s (%s)", route->whole->label,
              first, map->source->origin, second, other_map->source->origin);
    return error_hint(error, "a table can go to one target only: remove or narrow one of the two");
}

static bool choose_target(Resolver *resolver, Node *node, GError **error)
{
    const GPtrArray *maps = node->inherited_maps ?: node->maps;
    bool inherited = node->inherited_maps;
    unsigned best = 0;
    for (unsigned i = 0; i < maps->len; i++) {
        const Rule *map = maps->pdata[i];
        best = MAX(best, rule_map_rank(map, resolver->has_default_map));
        if (!inherited && !check_unambiguous(resolver, map->source, node->table, error))
            return false;
    }
    Route *route = node->route;
    const Rule *chosen = NULL;
    for (unsigned i = 0; i < maps->len; i++) {
        const Rule *map = maps->pdata[i];
        if (rule_map_rank(map, resolver->has_default_map) < best)
            continue;
        Route other = {.whole = route->whole};
        target_assign(chosen ? &other : route, map->target, inherited, resolver->naming);
        if (chosen && (other.target_schema != route->target_schema ||
                       other.target_name != route->target_name))
            return fail_on_two_targets(route, chosen, &other, map, error);
        chosen = map;
    }
    if (!chosen)
        target_assign(route, NULL, false, resolver->naming);
    return true;
}

/* The pattern that excludes the column from this very table, or NULL. */
static const Pattern *find_exclusion(Resolver *resolver, const Node *node, const char *column)
{
    const Pattern *found = NULL;
    g_auto(Subject) subject = {0};
    for (unsigned i = 0; i < node->rules->len; i++) {
        const GPtrArray *patterns = ((const Rule *)node->rules->pdata[i])->excluded_columns;
        for (unsigned j = 0; j < patterns->len; j++) {
            const Pattern *pattern = patterns->pdata[j];
            if (!subject.text)
                subject = subject_of(column);
            if (name_matches(&pattern->name, &subject)) {
                mark_used(resolver, pattern, node->table);
                found = pattern;
            }
        }
    }
    return found;
}

/* A parent that has the column and keeps it, or with `!keeps` one that has it and drops it. */
static const Table *find_parent(const Resolver *resolver, const Node *node, const char *column,
                                bool keeps)
{
    for (unsigned i = 0; i < node->table->parents->len; i++) {
        const Route *parent = node_at(resolver, node->table->parents, i)->route;
        if (!keeps && parent->selected->column_count == parent->whole->column_count)
            continue;
        if (table_find_column(parent->whole, column) >= 0 &&
            (table_find_column(parent->selected, column) >= 0) == keeps)
            return parent->whole;
    }
    return NULL;
}

/* The highest ancestor that has the column and keeps it, or NULL. */
static const Table *find_keeper(const Resolver *resolver, const Node *node, const char *column)
{
    const Table *keeper = NULL;
    for (const Table *parent; (parent = find_parent(resolver, node, column, true)); keeper = parent)
        node = g_hash_table_lookup(resolver->nodes, parent);
    return keeper;
}

static bool check_excludable(const Resolver *resolver, const Node *node, unsigned column,
                             GError **error)
{
    const Table *table = node->table;
    const char *name = table->columns[column].name;
    if (table_is_key(table, column)) {
        error_set(error, ERROR_FAILED, "cannot exclude %s from %s: it is part of the key", name,
                  table->label);
        return error_hint(error, "updates and deletes find their rows by the key; keep the "
                                 "column, or exclude the table");
    }
    const Table *parent =
        resolver->naming->target_default_schema ? find_keeper(resolver, node, name) : NULL;
    if (!parent)
        return true;
    error_set(error, ERROR_FAILED, "cannot exclude %s from %s alone: it inherits it from %s", name,
              table->label, parent->label);
    g_autofree char *owner = name_spell(parent->schema, parent->name);
    g_autofree char *spelling = name_spell(NULL, name);
    return error_hint(error, "name the parent: %s.%s", owner, spelling);
}

static bool choose_columns(Resolver *resolver, Node *node, GError **error)
{
    const Table *table = node->table;
    g_autofree unsigned *kept = g_new(unsigned, table->column_count + 1);
    unsigned count = 0, stored = 0;
    for (unsigned i = 0; i < table->column_count; i++) {
        const Pattern *exclusion = find_exclusion(resolver, node, table->columns[i].name);
        if (!exclusion && !find_parent(resolver, node, table->columns[i].name, false)) {
            kept[count++] = i;
            stored += !table->columns[i].generated;
        } else if (!check_excludable(resolver, node, i, error)) {
            return exclusion && error_context(error, "%s", exclusion->origin);
        }
    }
    if (count < table->column_count && !stored && node->selected) {
        error_set(error, ERROR_FAILED, "every %scolumn of %s is excluded", count ? "stored " : "",
                  table->label);
        return error_hint(error, "keep a column, or exclude the table");
    }
    node->route->selected =
        count == table->column_count ? table_ref(table) : table_project(table, kept, count);
    return true;
}

static void gather_filters(Resolver *resolver, const Node *node, GPtrArray *filters)
{
    filters_in_force(node->rules, 0, filters);
    for (unsigned i = 0; i < node->table->parents->len; i++)
        gather_filters(resolver, node_at(resolver, node->table->parents, i), filters);
}

/* A filter counts as used only if its table is selected. */
static bool choose_rows(Resolver *resolver, Node *node, GError **error)
{
    g_autoptr(GPtrArray) filters = g_ptr_array_new();
    gather_filters(resolver, node, filters);
    for (unsigned i = 0; i < filters->len; i++)
        mark_used(resolver, ((const Rule *)filters->pdata[i])->source, node->table);
    return route_set_filter(node->route, filters, resolver->naming->strict, error);
}

/* A partition without a statement of its own takes its parent's. */
static bool choose_moment(const Resolver *resolver, const Node *node, GError **error)
{
    Route *route = node->route;
    for (unsigned i = 0; i < node->rules->len; i++) {
        const Rule *rule = node->rules->pdata[i];
        if (rule->as_of && route->as_of && rule->as_of != route->as_of) {
            error_set(error, ERROR_FAILED, "%s gives table %s a second SCN", rule->source->origin,
                      node->table->label);
            return error_hint(error, "keep one SQLPREDICATE for it");
        }
        route->as_of = rule->as_of ?: route->as_of;
        route->as_of_named |= rule->as_of && name_is_literal(&rule->source->name);
    }
    if (!route->as_of && table_partitioned_parent(node->table))
        route->as_of = node_at(resolver, node->table->parents, 0)->route->as_of;
    return true;
}

static bool make_route(Resolver *resolver, Node *node, GError **error)
{
    if (node->route)
        return true;
    for (unsigned i = 0; i < node->table->parents->len; i++)
        if (!make_route(resolver, node_at(resolver, node->table->parents, i), error))
            return false;
    node->route = route_new(node->table);
    node->route->structure_only = !node->selected || node->table->partitioned;
    return choose_target(resolver, node, error) && choose_columns(resolver, node, error) &&
           choose_rows(resolver, node, error) && choose_moment(resolver, node, error);
}

static GPtrArray *make_routes(Resolver *resolver, GError **error)
{
    const GPtrArray *tables = resolver->catalog->tables;
    for (unsigned i = 0; i < tables->len; i++)
        settle(resolver, node_at(resolver, tables, i));
    for (unsigned i = 0; i < tables->len; i++) {
        Node *node = node_at(resolver, tables, i);
        if (node->needed && !make_route(resolver, node, error))
            return NULL;
    }
    GPtrArray *routes = routes_new();
    for (unsigned i = 0; i < tables->len; i++) {
        Node *node = node_at(resolver, tables, i);
        if (node->route)
            g_ptr_array_add(routes, g_steal_pointer(&node->route));
    }
    return routes;
}

/* The `*.*` of a default selection asks for nothing in particular, so it may match nothing. */
static bool is_default(const Pattern *pattern)
{
    return pattern_is_any(pattern) && !pattern->from_flag;
}

static bool check_used(const Resolver *resolver, const Pattern *pattern, GError **error)
{
    return g_hash_table_contains(resolver->used, pattern) || is_default(pattern) ||
           fail_on_unmatched_table(pattern, resolver->catalog, error);
}

static bool check_all_used(const Resolver *resolver, const Group *group, const GPtrArray *routes,
                           GError **error)
{
    for (unsigned i = 0; i < group->rules->len; i++) {
        const Rule *rule = group->rules->pdata[i];
        if (!check_used(resolver, rule->source, error))
            return false;
        for (unsigned j = 0; j < rule->excluded_columns->len; j++) {
            const Pattern *column = rule->excluded_columns->pdata[j];
            if (!g_hash_table_contains(resolver->used, column))
                return fail_on_unmatched_column(rule->source, column, resolver->catalog, routes,
                                                error);
        }
    }
    for (unsigned i = 0; i < group->exclusions->len; i++)
        if (!check_used(resolver, group->exclusions->pdata[i], error))
            return false;
    return true;
}

static bool takes_everything(const Group *group)
{
    for (unsigned i = 0; i < group->rules->len; i++)
        if (!is_default(((const Rule *)group->rules->pdata[i])->source))
            return false;
    return !group->exclusions->len;
}

static bool check_not_empty(const Plan *plan, const GPtrArray *routes, GError **error)
{
    if (routes->len || (takes_everything(plan->extract) && takes_everything(plan->replicat)))
        return true;
    error_set(error, ERROR_FAILED, "the selection leaves no table");
    return error_hint(error, "select more tables or exclude fewer; an exclusion wins");
}

GPtrArray *plan_match(const Plan *plan, const Catalog *catalog, const Naming *naming,
                      GError **error)
{
    g_autoptr(GHashTable) nodes = g_hash_table_new_full(NULL, NULL, NULL, node_free);
    g_autoptr(GHashTable) used = g_hash_table_new(NULL, NULL);
    Resolver resolver = {plan, catalog, naming, nodes, used, group_has_default_map(plan->replicat)};
    match_tables(&resolver);
    g_autoptr(GPtrArray) routes = make_routes(&resolver, error);
    if (!routes)
        return NULL;
    if (naming->strict && (!check_all_used(&resolver, plan->extract, routes, error) ||
                           !check_all_used(&resolver, plan->replicat, routes, error)))
        return NULL;
    if ((!naming->may_be_empty && !check_not_empty(plan, routes, error)) ||
        !choices_resolve(plan->replicat, catalog, routes, naming->strict, error))
        return NULL;
    return g_steal_pointer(&routes);
}

GPtrArray *plan_resolve(const Plan *plan, const Catalog *catalog, const Naming *naming,
                        GError **error)
{
    g_autoptr(GPtrArray) routes = plan_match(plan, catalog, naming, error);
    return routes && target_check_names(routes, naming, error) ? g_steal_pointer(&routes) : NULL;
}
