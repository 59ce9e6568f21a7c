/* Copies tables under one snapshot with parallel workers: largest first, large ones in chunks, and
 * each table's indexes while the others still copy. */
#pragma once

#include "engine/ledger.h"

/* Copies the routes that the ledger does not show as loaded, recording `cut` for each, and runs the
 * script's pending PHASE_INDEXES steps. It takes over `leader`, which holds the snapshot, and
 * closes it as soon as the last row is read. `stop` must be the leader's, and is triggered by the
 * first failure. A pipeline's table that gets in the application's way is given up, and ERROR_RETRY
 * says so once the others are done. */
bool transfer_run(Job *job, Connection *leader, Csn cut, const Script *script, const Ledger *ledger,
                  Stop *stop, GError **error);
