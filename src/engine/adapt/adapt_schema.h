/* What --column-type and --on-bad-value mean for the target's columns. */
#pragma once

#include "engine/ledger/ledger.h"

/* The column that lockstep would make for that one of the route's `selected`. */
bool adapt_plan_column(const Job *job, const Route *route, unsigned column, Column *planned,
                       GError **error);
/* The column that its values will go to, whether that exists or not, with the kind in which they
 * will. False for one that preflight finds fault with. */
bool adapt_foresee_column(const Job *job, const Route *route, unsigned column, Column *target);
/* True if the two hold the same values, as far as their descriptions tell. */
bool adapt_same_type(const Column *a, const Column *b);
/* Converts the default that `new` has from `old` to its own kind. False if it does not survive. */
bool adapt_default(const Column *old, Column *new);
/* Clears `not_null` in the route's `selected` where a rule may put NULL. */
void adapt_allow_nulls(const Job *job, Route *route);

/* Makes a script of the source's own DDL follow the user's choices. Unless it is only `printed`,
 * some of that is left to adapt_targets. */
bool adapt_script(const Job *job, Script *script, bool printed, GError **error);
/* Alters tables that lockstep has made, and has bound, where they lack what the user has chosen
 * since. Those that the ledger does not have as loaded must be empty. */
bool adapt_targets(Job *job, Connection *target, const Ledger *ledger, GError **error);
