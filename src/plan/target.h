/* What a table is called on the target, and whether the target can hold those names. */
#pragma once

#include "plan/rule.h"

/* Sets the route's target names from a MAP's TARGET, or to the defaults if that is NULL. With
 * `keep_name`, a TARGET that spells out a table gives only its schema. */
void target_assign(Route *route, const Pattern *target, bool keep_name, const Naming *naming);
/* "schema.name", as a flag spells it. */
char *target_spell(const Route *route);

/* Fails if names clash, are too long, or are among those that lockstep keeps for itself. */
bool target_check_names(const GPtrArray *routes, const Naming *naming, GError **error);
