/* What the parts of the snapshot reader share. driver.h has the contracts. */
#pragma once

#include "drivers/mysql/parts.h"

/* Going back to it gives up the metadata locks of the tables read since, but not the snapshot. */
#define MY_SAVEPOINT "lockstep"

unsigned my_snapshot_split(Connection *connection, const Table *table, Chunk *chunks,
                           unsigned count);
bool my_snapshot_read(Connection *connection, const Table *table, Chunk chunk, RowSink *sink,
                      GError **error);
bool my_snapshot_hold(Connection *connection, const Table *table, bool *held, GError **error);
bool my_snapshot_release(Connection *connection, GError **error);
bool my_snapshot_blockers(Connection *connection, GArray *sessions, GError **error);
