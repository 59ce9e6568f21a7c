/* Events of a transaction that may yet be undone. A small spool stays in memory, and a large one
 * goes to a file with no name: after a restart it is filled again from the binlog. */
#pragma once

#include "drivers/mysql/binlog/binlog.h"

typedef struct Spool Spool;

/* It borrows `folder`. */
Spool *spool_new(const char *folder);
void spool_free(Spool *spool);

bool spool_append(Spool *spool, BinlogEventType type, Cursor body, GError **error);
void spool_mark(Spool *spool, const char *savepoint);
/* Forgets what came after the savepoint. False if there is none of that name. */
bool spool_roll_back(Spool *spool, const char *savepoint);

/* Reads the events back, once all are in. `body` lasts until the next call, and `type` is 0 when
 * there are no more. */
bool spool_next(Spool *spool, BinlogEventType *type, Cursor *body, GError **error);
