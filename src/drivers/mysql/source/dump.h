/* A session on which the server sends its binlog. */
#pragma once

#include "drivers/mysql/binlog/place.h"
#include "drivers/mysql/session/connection.h"

typedef struct Dump Dump;

/* Starts at `offset` in `file`; with no `file`, after `gtids`. With no `pipeline` it is only a
 * probe, which the server ends by itself. */
Dump *dump_open(const MyConnection *beside, const char *pipeline, const char *file, uint32_t offset,
                const GArray *gtids, GError **error);
void dump_free(Dump *dump);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Dump, dump_free)

/* The `file` and `created` of where the server started. */
const BinlogPlace *dump_start(const Dump *dump);

/* Gives an event that lasts until the next call, or an empty cursor if none has arrived. */
bool dump_next(Dump *dump, Cursor *event, GError **error);
/* Waits until `bytes` have arrived or the time is up, and says whether any have. */
bool dump_wait(Dump *dump, size_t bytes, int milliseconds, bool *arrived, GError **error);
