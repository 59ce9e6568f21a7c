/* Makes target tables equal to the source's snapshot. The differing rows wait in a temporary file
 * while the comparison runs, and are then written in batches, as apply would write them. Nothing
 * else may write to those tables from the target's snapshot until the commit. */
#pragma once

#include "engine/job.h"
#include "engine/verify/verify_fetch.h"

typedef struct Repair Repair;

/* For comparisons of stored columns, whose target tables exist. */
Repair *repair_new(const Job *job, const GPtrArray *comparisons);
/* Close the target's connection first. */
void repair_free(Repair *repair);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Repair, repair_free)

RowTaker *repair_taker(Repair *repair);
/* After verify_run: the rows that the repair of a table writes, by DifferenceKind. */
const uint64_t *repair_counts(const Repair *repair, unsigned comparison);
/* Writes `count` tables from `first` on, in one transaction, which it leaves open. After
 * ERROR_REJECTED it has rolled back. */
bool repair_write(Repair *repair, Connection *target, unsigned first, unsigned count,
                  GError **error);
