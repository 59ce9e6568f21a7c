/* The dump format: one Zstandard frame, which holds a signature and then blocks of rows.
 *
 *   block   rows (u32), size (u32), then `size` bytes of values; no rows and no bytes: the end
 *   value   LEB128 of 0 for NULL, or of its length plus one; then its canonical bytes
 *
 * Numbers are big-endian. docs/export.md has the rest. */
#pragma once

#include <stdio.h>

#include "model/sink.h"
#include "model/table.h"

typedef struct DumpWriter DumpWriter;

DumpWriter *dump_writer_new(void);
void dump_writer_free(DumpWriter *writer);
/* These append to `out` what is ready for the file. */
bool dump_append_rows(DumpWriter *writer, const Value *values, size_t count, unsigned width,
                      GString *out, GError **error);
/* The next rows begin another file. */
bool dump_end(DumpWriter *writer, GString *out, GError **error);

/* Gives the sink the file's rows. `name` is for messages. */
bool dump_read(FILE *file, const char *name, const Table *table, RowSink *sink, GError **error);
