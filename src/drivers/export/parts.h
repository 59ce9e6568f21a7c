/* What the files of this folder offer each other. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

#include "drivers/export/export.h"
#include "model/text_json.h"

#define DAMAGE_HINT "copy the export again, or make a new one"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(XXH3_state_t, XXH3_freeState)

/* By ExportFormat; also the files' extensions. */
extern const char *const export_format_names[];

static inline const Export *export_of(const Connection *connection)
{
    return (const Export *)connection->endpoint;
}

/* Interned. */
const char *export_checksum(XXH128_hash_t hash);
/* For reading; only a regular file. */
FILE *export_open_file(const char *path, GError **error);

/* As in SnapshotOps. A chunk is a range of the table's files. */
unsigned export_split(Connection *connection, const Table *table, Chunk *chunks, unsigned count);
bool export_read_rows(Connection *connection, const Table *wanted, Chunk chunk, RowSink *sink,
                      GError **error);

/* Takes out of a script what cannot be made without the tables in `absent`, a set of interned
 * labels that it adds to. */
void export_prune_script(Script *script, const Driver *origin, GHashTable *absent);
