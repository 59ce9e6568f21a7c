/* The Replicat that follows a trail. */
#pragma once

#include "engine/replicat/discards.h"
#include "service/groups/group.h"

extern const Role replicat_role;

/* As discards_open, for the group. */
Discards *replicat_open_discards(const GroupRun *run, Csn applied, GError **error);
/* Tells the runner what the routes' counts have gained over `reported`, a clearing array of Counts.
 * The caller holds the progress's lock. */
void replicat_report_counts(GroupRun *run, const GPtrArray *routes, GArray *reported);
