/* Holding a pipeline's apply, from another command. While it is held the target stands at a commit
 * and nothing writes to it; capture goes on. The hold ends when it is freed or its process dies. */
#pragma once

#include "engine/job.h"
#include "service/home.h"

typedef struct Hold Hold;

/* Waits until the pipeline has no load or schema change under way, and holds it. If none is
 * running, it runs in this process, held from its start, until the hold is freed. */
Hold *hold_open(Home *home, Stop *stop, GError **error);
void hold_free(Hold *hold);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Hold, hold_free)

/* Lets apply run until the target durably has every transaction up to `csn` and none after. The
 * source's log must reach that far, as it does after a barrier.
 * - ERROR_REJECTED: the target refuses a transaction, and stands just before it. The hold goes on.
 * - ERROR_RETRY: a schema change or a late table has ended the hold. Open another. */
bool hold_advance(Hold *hold, Csn csn, GError **error);
/* Stops the pipeline without applying more, waits for that, and leaves the home locked. */
bool hold_stop_pipeline(Hold *hold, GError **error);

/* A job for the pipeline's tables as they are now, resolved, with its drivers and identities set
 * but its targets not yet bound. It borrows the home's endpoints. */
Job *hold_job(Hold *hold, GError **error);
