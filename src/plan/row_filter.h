/* Which rows of a table are wanted: the conditions of its ROWFILTER statements and its parents'. */
#pragma once

#include "plan/formula/formula.h"
#include "plan/rule.h"

/* Appends those of `rules`, which all match one table, that are filters and still hold. Filters
 * from the turn `ignored` on count for nothing, unless that is 0. */
void filters_in_force(const GPtrArray *rules, unsigned ignored, GPtrArray *filters);
/* Appends the group's filters that match the table by its own name, in force or not. */
void group_list_filters(const Group *group, const Table *table, GPtrArray *rules);
/* One condition that holds where all in an array of strings do, whatever their order. Interned, and
 * NULL if there are none. */
const char *conditions_join(const GPtrArray *conditions);

/* Gives the route's `selected` the filters in an array of Rule. One that does not fit the table is
 * an error with `strict`, and otherwise wherever it is used. */
bool route_set_filter(Route *route, const GPtrArray *filters, bool strict, GError **error);
/* The filter of a table that has one, for rows of `table->logged`. */
Formula *table_filter(const Table *table, GError **error);
/* For formula_rename: a new array with each old column's new name, or NULL if it was dropped. */
const char **revision_new_names(const Revision *revision);
