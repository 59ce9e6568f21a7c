/* Tables that come after a pipeline has begun: noticing them, and having the source log them. */
#pragma once

#include "engine/job.h"

/* The set of the catalog's Tables that an online schema-change tool is using for its own work. */
GHashTable *newcomers_scratch(const Catalog *catalog);

/* ERROR_SCHEMA if the plan now selects a table that the job lacks. `known` is a set of what was
 * considered last time, which spares reading the catalog; start it with g_hash_table_new. */
bool newcomers_check(const Job *job, Connection *source, const GPtrArray *fingerprints,
                     GHashTable *known, GError **error);

/* True if an exclusion names the table, or one that it is a partition of. */
bool newcomers_kept_out(const Plan *plan, const Table *table);
/* Sets the job's `excluded`, from its catalog. */
void newcomers_note_excluded(Job *job);
/* The excluded table that this one was before it was renamed or detached, or NULL. `by_name` has
 * all that there are now. Where ids are only names, a table is known again by its columns. */
const Table *newcomers_once_excluded(const Job *job, const Table *table, GHashTable *by_name);

bool newcomers_await_publishing(const Job *job);
/* Makes the source log exactly the routes' tables. Returns a baseline of those that awaited it, as
 * they stood when that was so. */
GHashTable *newcomers_publish(const Job *job, Connection *source, GError **error);
