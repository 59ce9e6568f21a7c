/* What the parts of the snapshot reader share. driver.h has the contracts. */
#pragma once

#include "drivers/mysql/parts.h"

/* Going back to it gives up the metadata locks of the tables read since, but not the snapshot. */
#define MY_SAVEPOINT "lockstep"
/* Begins each query that reads a table, so that it can be told in the list of processes. */
#define MY_READ_MARK "SELECT /* lockstep */ "

unsigned my_snapshot_split(Connection *connection, const Table *table, Chunk *chunks,
                           unsigned count);
bool my_snapshot_read(Connection *connection, const Table *table, Chunk chunk, RowSink *sink,
                      GError **error);
bool my_snapshot_hold(Connection *connection, const Table *table, bool *held, GError **error);
bool my_snapshot_release(Connection *connection, GError **error);
bool my_snapshot_blockers(Connection *connection, GArray *sessions, GError **error);

/* Appends the expression by which a column is read. */
void my_append_reading(GString *sql, const Column *column);

/* Gives the sink the rows of a result from mysql_use_result, and frees that. */
bool my_read_result(MyConnection *my, MYSQL_RES *result, const Table *table, RowSink *sink,
                    GError **error);

/* select.c */
bool my_snapshot_select(Connection *connection, const char *sql, Table **shape, RowSink *sink,
                        GError **error);

/* sum.c */
bool my_snapshot_sum(Connection *connection, const Table *table, Chunk chunk, BucketSum *sums,
                     GError **error);
/* Appends a condition: the row is in one of the wanted buckets. */
void my_append_wanted(GString *sql, const Table *table, const Buckets *buckets);
/* After a failure: ends a query that was given up. The server would notice only at its next row. */
void my_end_query(const MyConnection *my);

/* lock.c */
typedef struct MyLocks MyLocks;
/* Asks for read locks without waiting for them. `logged`: the binlog shows every change. */
MyLocks *my_locks_request(MyConnection *my, const GPtrArray *tables, bool logged, GError **error);
/* Takes note of the locks that have been granted, and says whether every table has one. */
bool my_locks_poll(MyLocks *locks, bool *all, GError **error);
/* MySQL: whether all that the binlog has for the tables before `end` was visible at the last poll.
 */
bool my_locks_cover(MyLocks *locks, Csn end, bool *covered, GError **error);
/* Fails unless the locks have lasted until now. */
bool my_locks_release(MyLocks *locks, GError **error);
void my_locks_free(MyLocks *locks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MyLocks, my_locks_free)
