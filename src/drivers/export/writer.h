/* Writes an export. Its files are made in a hidden folder within its own, and move up only when all
 * are whole and synced, the manifest last. So an earlier export there lasts until then. */
#pragma once

#include "drivers/export/export.h"

typedef struct ExportWriter ExportWriter;

/* Makes the folder, locks it, and finishes or removes what an interrupted writer has left. */
ExportWriter *export_writer_new(const char *folder, GError **error);
/* Removes what was not committed. */
void export_writer_free(ExportWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ExportWriter, export_writer_free)

/* The export that the folder holds, which a commit replaces, or NULL. */
const Export *export_writer_earlier(const ExportWriter *writer);
/* Borrows the export, and names the files of those of its tables that have none yet. They take the
 * next rows of a sink once they hold `file_bytes` (0: never). Fails if a name is another file's. */
bool export_writer_begin(ExportWriter *writer, Export *export, uint64_t file_bytes, GError **error);
bool export_writer_commit(ExportWriter *writer, GError **error);

/* For rows of the export's table with that id. Several threads may each have one, for one table or
 * for many. */
RowSink *export_sink_new(ExportWriter *writer, const Table *table);
/* Frees it. With `whole` it first completes its files, and returns true if it could. */
bool export_sink_end(RowSink *sink, bool whole, GError **error);
