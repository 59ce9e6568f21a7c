#include "plan/amend.h"

static bool matches(const Pattern *pattern, const Subject *schema, const Subject *name)
{
    return name_matches(&pattern->name, name) && name_matches(&pattern->schema, schema);
}

const Rule *group_find_rule(const Group *group, const Table *table)
{
    bool has_default_map = group_has_default_map(group);
    g_auto(Subject) schema = subject_of(table->schema), name = subject_of(table->name);
    const Rule *best = NULL;
    for (unsigned i = 0; i < group->rules->len; i++) {
        const Rule *rule = group->rules->pdata[i];
        if ((rule->kind == RULE_TABLE || rule->kind == RULE_MAP) &&
            matches(rule->source, &schema, &name) &&
            (!best || rule_map_rank(rule, has_default_map) > rule_map_rank(best, has_default_map)))
            best = rule;
    }
    return best;
}

const Pattern *group_find_exclusion(const Group *group, const Table *table)
{
    g_auto(Subject) schema = subject_of(table->schema), name = subject_of(table->name);
    for (unsigned i = group->exclusions->len; i--;) {
        const Pattern *exclusion = group->exclusions->pdata[i];
        if (!matches(exclusion, &schema, &name))
            continue;
        const Rule *rule = group_find_rule(group, table);
        if (!rule || exclusion->turn >= rule->source->turn)
            return exclusion;
    }
    return NULL;
}

Pattern *group_amend(Group *group, Pattern *pattern)
{
    group->amended = true;
    pattern->saved = false;
    pattern->turn = ++group->turns;
    return pattern;
}

Rule *group_amend_table(Group *group, RuleKind kind, const Table *table, const Pattern *target)
{
    Pattern *source = group_amend(group, pattern_new_exact(table->schema, table->name));
    return group_add_rule(group, kind, source, target ? pattern_copy(target) : NULL);
}

void group_amend_map(Group *group, const Table *table, const Rule *map)
{
    g_autoptr(Pattern) same = pattern_new_any();
    group_amend_table(group, RULE_MAP, table, map ? map->target : same);
}
