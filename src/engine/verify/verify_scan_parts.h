/* What opening a scanner and running its passes share. */
#pragma once

#include "engine/verify/verify_scan.h"

typedef struct {
    unsigned comparison;
    const Table *table;
    Chunk chunk;
    uint64_t bytes;
    const Adapter *adapter;
    const Table *shape; /* of the rows that are hashed */
} Task;

typedef struct {
    RowSink sink;
    Scanner *scanner;
    Side side;
    Stop *stop;             /* triggered alone when it is in the way */
    Connection *connection; /* NULL once it has been lost */
    uint64_t reading;       /* its session while it has a task, under the lock */
    const Task *task;
    GError *visit_failure;
    GString *encoded;
    GArray *digests, *bad;
    Arena arena;
    GThread *thread;
} Worker;

typedef struct {
    const Endpoint *endpoint;
    const Driver *driver;
    GArray *tasks; /* largest first; NULL before the first pass */
    unsigned next_task;
    GPtrArray *workers;  /* the first took the snapshot */
    Connection *lookout; /* for who is waiting */
} Database;

struct Scanner {
    const GPtrArray *comparisons;
    Buckets *buckets;
    Database sides[SIDE_COUNT];
    unsigned jobs;
    Stop *stop;
    bool source_only;
    /* Not every engine can store the sign of a zero, so it counts only within one engine. */
    bool unsigned_zero;

    const ScanPass *pass;
    void *context;
    GMutex lock; /* over visits, failures and `working` */
    GCond finished;
    unsigned working;
    GError *failure;
};

static inline const char *side_name(Side side)
{
    return side == SIDE_SOURCE ? "source" : "target";
}

/* A Worker's sink. */
bool scanner_take_rows(RowSink *sink, const Value *rows, size_t count, size_t bytes,
                       GError **error);
/* The Task of each chunk of that side's tables. */
GArray *scanner_list_tasks(const Scanner *scanner, Side side);
