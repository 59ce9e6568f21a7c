/* A pipeline's load by way of files. The home keeps a copy of the last manifest, since the files
 * may have been moved away when the next tables are exported. */
#pragma once

#include "drivers/export/export.h"
#include "engine/ledger/ledger.h"

/* Adds the problems that the job's dump folder has for a target that is not loaded yet. */
void transport_check(const Job *job, bool prepared, Report *report);

/* The export step, for a fork: exports the tables that neither the target has, as far as the
 * progress tells, nor an earlier export. */
bool transport_export(Job *job, Stop *stop, GError **error);

/* Before `job` loads `routes` for the pipeline `origin`: sets `files` to an export of those that
 * come from files, which it has checked, or leaves it NULL. It makes that export first if the
 * folder is shared. */
bool transport_fetch(Job *job, Job *origin, const GPtrArray *routes, const Ledger *ledger,
                     Export **files, Stop *stop, GError **error);

/* Where late tables must begin in the trail, at `applied` or before: an export's cut lies behind
 * the pipeline. */
Position transport_late_start(const Job *job, Position applied);
