/* Going on with a server that has taken the source's place. If its log has other positions, the
 * pipeline gives that server an epoch, which its driver adds to every CSN. The home stores the two
 * together, and job_open_source admits no other server, so all processes agree on each CSN. */
#pragma once

#include "service/pipeline.h"

/* Whether the failure may be down to another server at the source's address. */
bool failover_is_due(const Job *job, const GError *failure);
/* Nothing of the pipeline may be running. ERROR_GAP if that server cannot carry on. */
bool failover_run(Pipeline *pipeline, GError **error);

/* Before every revision: if the source's log has branched since `captured`, marks as stale the
 * tables that depend on what the new branch lacks. `epoch` is to be stored with that revision. */
bool failover_check_branch(Job *job, Connection *source, const LogPosition *captured, Csn *epoch,
                           GError **error);
