/* Row filters at work. Whatever reads a source table in bulk, and capture, decide by one formula,
 * so rows outside a filter reach neither the trail nor the target. */
#pragma once

#include "engine/job.h"

/* As the snapshot's `read`, for any projection of a route's `selected`: gives the sink only the
 * rows that pass the table's filter, if it has one. */
bool filter_read(Connection *connection, const Table *table, Chunk chunk, RowSink *sink,
                 GError **error);
/* Fails because the filter says neither yes nor no of a row of `logged`. */
bool filter_fail_on_row(const Table *logged, const Value *row, const char *reason, GError **error);

/* The filters of a job's routes, for one thread. */
typedef struct ChangeFilter ChangeFilter;

ChangeFilter *change_filter_new(const Job *job, GError **error);
void change_filter_free(ChangeFilter *filter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChangeFilter, change_filter_free)
/* Turns a change from the source's reader into what it means for the rows inside the filter, or
 * sets its `table` to NULL if it means nothing. New definitions last as long as `filter`. */
bool change_filter_apply(ChangeFilter *filter, Change *change, Csn csn, Arena *arena,
                         GError **error);

/* Adds the problems and notes that the routes' filters bring. */
void filters_check(const Job *job, Report *report);
/* Fails if a filter no longer fits its table, or cannot be followed. */
bool filters_require(const Job *job, GError **error);
/* True if a table's routes before and after a revision choose the same rows: their filters differ
 * only in the names of columns, none of which was dropped. */
bool filter_survives(const Route *before, const Route *after, const Revision *revision);
