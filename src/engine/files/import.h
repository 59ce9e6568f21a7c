/* Imports: a copy whose source is an export. The target's ledger records it as it would a
 * pipeline's load, so that it can resume, and a pipeline can go on from its cuts. */
#pragma once

#include "drivers/export/export.h"
#include "engine/ledger/ledger.h"

/* An import's name goes on with so many digits that stand for its export. */
#define IMPORT_EXPORT_DIGITS 12

typedef struct ImportLock ImportLock;
/* Waits until no other import writes the job's target, and keeps others out. */
ImportLock *import_lock(const Job *job, GError **error);
void import_unlock(ImportLock *lock);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ImportLock, import_unlock)

/* Leaves out the tables that the export has only for their heirs' sake. */
void import_adjust_selection(const Export *export, Selection *selection);
/* For a job whose source is `export`: checks the files and the target, changing nothing. Unless it
 * sets `done`, since the target has all of it already, load_copy does the rest. */
bool import_preflight(Job *job, const Export *export, Report *report, bool *done, GError **error);

/* Within a transaction: claims an import's tables, and records which rows of the source they get.
 * Those that it goes on with keep their cuts and steps. Sets `resumes` if one is unfinished. */
bool import_claim(Job *job, Connection *target, const Ledger *ledger, const Script *script,
                  bool *resumes, GError **error);
/* The set of a pipeline's routes whose target tables an import has filled from the pipeline's
 * source, at cuts that its trail reaches. Those that it does not reach are a problem in `report`,
 * if that is given. For an import: those that other imports of its export have made or filled. */
GHashTable *import_find_adoptable(const Job *job, Connection *target, const Ledger *ledger,
                                  Report *report, GError **error);
/* Makes those tables the pipeline's, with their cuts, if there are any. Apply begins at `start`. */
bool import_adopt(Job *job, Connection *target, const Ledger *ledger, Position start, bool *adopted,
                  GError **error);
