/* An engine without PostgreSQL's partitions gets a table for each under a view, which the
 * application cannot write. A cutover makes one ordinary table of them, with the parent's name,
 * keys and counter. */
#pragma once

#include "engine/job.h"

/* The job's tables as the target will have them after that: an array of Route that owns them. The
 * job's routes must have their `create` and `existing`. What stays a view is listed. */
GPtrArray *merge_routes(const Job *job, GPtrArray *not_carried);
/* Adds the chores that lead to the handover's routes. `latest` has the source's counters. */
bool merge_plan(const Job *job, Connection *target, const Catalog *latest, Handover *handover,
                GError **error);
