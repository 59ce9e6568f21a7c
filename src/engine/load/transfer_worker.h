/* What a transfer's workers share, and what each does with a task. */
#pragma once

#include "engine/load/transfer.h"
#include "engine/load/transfer_tasks.h"

typedef struct {
    Job *job;
    Stop *stop;
    struct Worker *workers; /* the first has the leader for its source */
    unsigned worker_count;
    Csn cut;
    Connection *files;   /* reads the stored tables, for all workers */
    bool reads_snapshot; /* some table is not stored */
    Outlet *outlet;      /* takes the rows in place of a target */

    GMutex lock;
    GCond changed;
    GQueue tasks;
    unsigned working;
    const TableWork *given_up; /* one of them */
    unsigned copies_left;      /* queued or running */
    gint64 rate_clock;         /* when the bytes so far will have been paid for */
    GError *failure;
} Transfer;

typedef struct Worker {
    RowSink sink;    /* counts and throttles on the way to `output` */
    RowSink *output; /* NULL while it takes turns with apply */
    gint64 turn_began;
    TableWork *table; /* that it is working on; NULL if several */
    Arena arena;

    Transfer *transfer;
    Connection *source, *target;
    GThread *thread;
    Stop *stop;       /* its connections'; triggered alone when it blocks the application */
    uint64_t reading; /* its source's session while it copies, under the lock */
} Worker;

/* Appends to `finished` the tables whose last rows it has committed, even if it fails later. */
bool worker_copy(Worker *worker, const Task *task, GPtrArray *finished, GError **error);
bool worker_build_indexes(Worker *worker, const GPtrArray *tables, GError **error);
