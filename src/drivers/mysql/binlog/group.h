/* Turns the binlog's groups of events into transactions. A group is a transaction, one statement,
 * or either half of an XA transaction. */
#pragma once

#include "drivers/mysql/binlog/decoder.h"

typedef struct Groups Groups;

/* Changes up to `after` are passed over. It borrows the rest; the caller keeps the file and offset
 * of `place` at the end of the last event, and the groups keep its GTIDs. */
Groups *groups_new(BinlogSchema *schema, BinlogPlace *place, Csn after, const char *spool_folder);
void groups_free(Groups *groups);
void groups_observe(Groups *groups, BinlogObserver *observer);

bool groups_inside(const Groups *groups);
/* Starts a group whose first event is at `offset`. */
void groups_begin(Groups *groups, const GtidEvent *gtid, uint64_t offset);
/* Takes a later event, whose body it borrows until groups_next gives EVENT_NONE. `temporary` is as
 * in Query. */
bool groups_take(Groups *groups, BinlogEventType type, bool temporary, Cursor body, GError **error);
/* The file ended in the middle of a group: the server crashed, and rolled it back. */
void groups_break_off(Groups *groups);

bool groups_next(Groups *groups, Arena *arena, Event *event, GError **error);
/* Gives EVENT_IDLE if no group is open and the place has moved since the last boundary. */
void groups_idle(Groups *groups, Arena *arena, Event *event);
