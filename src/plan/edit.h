/* Changes to the plan of a pipeline that exists. An edit only adds statements, marked THEN where
 * order counts, so what the user wrote stays as it is. Each sets `amended` on the groups that it
 * changes, does nothing if it is repeated, and leaves the plan as it was if it fails. */
#pragma once

#include "plan/plan.h"

/* Selects the tables in `selection->tables`, even if they were excluded, with all else that the
 * selection says. Fails if a pattern matches nothing, or if another table would be changed. */
bool plan_add_tables(Plan *plan, const Selection *selection, const Catalog *catalog,
                     const Naming *naming, GError **error);
/* Fails if a pattern matches no table of the catalog, or if no table would be left. */
bool plan_remove_tables(Plan *plan, char **patterns, const Catalog *catalog, const Naming *naming,
                        GError **error);
/* Makes all that the plan says of a table and its columns hold under their new names. A target
 * name that was spelt out stays with the table, and is no longer kept for its old name. A filter
 * whose column was dropped stays as it is, and fails when it is used. */
void plan_follow_revision(Plan *plan, const Revision *revision);
/* Only the part of that which excludes columns and rows, for a table that is still there. */
void plan_keep_hidden(Plan *plan, const Revision *revision);

/* True if an exclusion names the table, as against the selection's merely passing it by. */
bool plan_excludes(const Plan *plan, const Table *table);
void plan_exclude(Plan *plan, const Table *table);
