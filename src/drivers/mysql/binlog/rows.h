/* Table maps, and the changes in rows events. */
#pragma once

#include "drivers/mysql/binlog/schema.h"

typedef struct BinlogRows BinlogRows;

BinlogRows *rows_decoder_new(BinlogSchema *schema);
void rows_decoder_free(BinlogRows *rows);
/* Between transactions: lets it forget table maps. */
void rows_rest(BinlogRows *rows);
/* Moves the schema to a transaction. */
void rows_seek(BinlogRows *rows, Csn csn);

bool binlog_is_rows_event(BinlogEventType type);
/* Both say whether the event concerns a table that matters. The second borrows `body`. */
bool rows_take_map(BinlogRows *rows, Cursor body, bool *matters, GError **error);
bool rows_start(BinlogRows *rows, BinlogEventType type, Cursor body, bool *matters, GError **error);
/* The started event's next change. `change->table` is NULL when there are no more. */
bool rows_next(BinlogRows *rows, Arena *arena, Change *change, GError **error);
