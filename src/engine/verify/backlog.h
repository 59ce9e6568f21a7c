/* What a pipeline that is not running has yet to apply. Looking consumes nothing. */
#pragma once

#include "engine/ledger/ledger.h"

/* Removes from `labels`, a set of interned labels of source tables, each that the source has
 * changed since the ledger's position. If that cannot be told, and soon, it removes them all. */
void backlog_keep_current(const Job *job, const Ledger *ledger, const char *trail,
                          GHashTable *labels);
