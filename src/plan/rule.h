/* What a group is made of. Its `rules` are Rule, and its `exclusions` are Pattern. */
#pragma once

#include "plan/pattern.h"
#include "plan/plan.h"
#include "plan/settings.h"

typedef enum {
    RULE_TABLE,
    RULE_COLUMNS, /* COLUMNEXCLUDE: leaves columns out, but selects no table */
    RULE_MAP,
    RULE_FILTER, /* ROWFILTER: selects no table either */
} RuleKind;

typedef struct {
    RuleKind kind;
    Pattern *source;
    Pattern *target;             /* NULL in a TABLE without TARGET */
    GPtrArray *excluded_columns; /* Pattern */
    /* ROWFILTER only, and interned. With `replaces`, the filters before it no longer hold; that is
     * a mark of the definition whose renaming it follows. */
    const char *condition, *replaces;
    Csn as_of; /* TABLE only: from its SQLPREDICATE, or 0 */
    Conduct conduct;
    struct Clauses *clauses; /* never NULL */
    unsigned output; /* TABLE only: its place in the settings' `outputs`, if they have any */
} Rule;

static inline bool pattern_matches_table(const Pattern *pattern, const Table *table)
{
    return pattern_matches(pattern, table->schema, table->name);
}

Group *group_new(GroupKind kind);
void group_free(Group *group);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Group, group_free)

/* These take the patterns. */
Rule *rule_new(RuleKind kind, Pattern *source, Pattern *target);
void rule_free(Rule *rule);
Rule *group_add_rule(Group *group, RuleKind kind, Pattern *source, Pattern *target);

Rule *group_copy_rule(Group *group, const Rule *rule);

/* `MAP *.*, TARGET *.*;`, which yields to every other MAP. */
bool rule_is_default_map(const Rule *rule);

/* Of the MAP statements that match a table, those of the highest rank count. */
unsigned rule_map_rank(const Rule *map, bool has_default_map);
bool group_has_default_map(const Group *group);

/* As plan_resolve, but any target names pass. */
GPtrArray *plan_match(const Plan *plan, const Catalog *catalog, const Naming *naming,
                      GError **error);

/* Reads one parameter file. The error has every fault of the file, each with its line. */
Group *group_read(const char *path, GroupKind kind, GError **error);
/* The same for the TABLE statements and settings of a DEFGEN file. */
Group *group_read_defgen(const char *path, GError **error);
/* The same, but it refuses all that the pipeline of `sync` does not honour. */
Group *group_read_for_sync(const char *path, GroupKind kind, GError **error);
