/* Makes a target that has all the source's rows ready for the application. */
#pragma once

#include "engine/ledger/ledger.h"

/* A handover, with what it borrows. */
typedef struct {
    Handover *handover;
    Script *script;
    GPtrArray *routes; /* as the target will have them */
    GArray *grants;
} SwitchPlan;

void switch_plan_clear(SwitchPlan *plan);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SwitchPlan, switch_plan_clear)

/* Sets the routes' `create` and `existing`. Fails unless all are loaded. */
bool switch_inspect(Job *job, Connection *target, GError **error);
/* Only reads. `returns` is as in Handover; `trusting` goes on without sequences that it may not
 * read. */
bool switch_plan(SwitchPlan *plan, const Job *job, Connection *source, Connection *target,
                 bool returns, bool trusting, GError **error);
/* Adds the chores for the rights that accounts lack on the target as the connection sees it now. */
bool switch_plan_grants(const SwitchPlan *plan, Handover *handover, Connection *target,
                        GError **error);

/* A connection to the job's target, for the calls below. */
Connection *switch_open(const Job *job, Stop *stop, GError **error);
/* Begins a transaction, fences the pipeline off and does WHEN_SWITCH. */
bool switch_begin(Connection *target, const char *pipeline, Handover *handover, GError **error);
bool switch_commit(Connection *target, const char *pipeline, GError **error);
/* Gives the target back to the pipeline. */
bool switch_undo(Connection *target, const char *pipeline, Handover *handover, GError **error);
/* Does chores within the open transaction. */
bool switch_run(Connection *target, Handover *handover, When when, GError **error);
/* Does each chore in a transaction of its own, and connects again if need be. One that the target
 * refuses loses its `action`, and is listed as not carried. */
bool switch_run_each(const Job *job, Handover *handover, When when, GError **error);
