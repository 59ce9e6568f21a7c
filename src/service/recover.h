/* Recovery from a gap. The pipeline keeps its name, its plan and its target tables, and starts over
 * on the source as if it had never been prepared. All its tables then come late. */
#pragma once

#include "service/state.h"

/* Whether starting over would mend that failure of the home's pipeline. */
bool recover_is_due(const Home *home, const GError *failure, Stop *stop);
/* Records that the pipeline starts over on the home's source, which may be another server now. */
bool recover_begin(Home *home, State *state, Stop *stop, GError **error);

/* From then on, and until the pipeline is prepared, every run takes these two steps. */
/* Removes the old slot or log. */
bool recover_source(const Job *job, GError **error);
/* With the job resolved afresh: gives the ledger's tables its numbers, and voids their rows. */
bool recover_target(const Job *job, Stop *stop, GError **error);
