/* Exports: the transfer, with files for its target. */
#pragma once

#include "drivers/export/writer.h"
#include "engine/job.h"

/* As preflight_run, for the source alone. The job need have no target. */
bool export_preflight(Job *job, Report *report, GError **error);
/* One consistent export of the job's tables, with their schema. An export that the folder holds is
 * replaced only with IF_EXISTS_REPLACE. `cut` is 0 if the source gave none. */
bool export_run(Job *job, const char *folder, ExportFormat format, Csn *cut, GError **error);

/* The export, still without files, of some of the job's routes under the leader's snapshot.
 * `with_schema` keeps their statements in it. */
Export *export_plan(const Job *job, const GPtrArray *routes, Connection *leader, Csn cut,
                    const char *folder, ExportFormat format, bool with_schema, GError **error);
/* Writes those routes' files and commits. It takes over `leader`, as transfer_run does. */
bool export_write(Job *job, const GPtrArray *routes, Connection *leader, Export *export,
                  ExportWriter *writer, GError **error);
