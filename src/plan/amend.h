/* What the edits of a plan share: looking up what a group says of one table, and adding to it. */
#pragma once

#include "plan/choice.h"

/* These two go by the table's own name, whatever is said of its parents. */
/* The TABLE or MAP statement that counts, or NULL. */
const Rule *group_find_rule(const Group *group, const Table *table);
/* The exclusion that holds, or NULL. */
const Pattern *group_find_exclusion(const Group *group, const Table *table);

/* Makes the statement that `pattern` begins the group's last THEN statement. Returns `pattern`. */
Pattern *group_amend(Group *group, Pattern *pattern);
/* THEN and a statement about this very table. `target` is copied, and may be NULL. */
Rule *group_amend_table(Group *group, RuleKind kind, const Table *table, const Pattern *target);
/* THEN MAP, to where `map` sends tables, or if that is NULL to the table's own name. */
void group_amend_map(Group *group, const Table *table, const Rule *map);
