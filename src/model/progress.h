/* How far a job has come. Its threads write here; displays and the home's state read. */
#pragma once

#include <stdatomic.h>

#include "model/change.h"

typedef enum {
    TABLE_WAITING,
    TABLE_LOADING,
    TABLE_INDEXING,
    TABLE_EXPORTED, /* its rows are in files, and not on the target yet */
    TABLE_LOADED,
    TABLE_STREAMING,
} TableState;

const char *table_state_name(TableState state);

typedef struct {
    uint64_t changes[CHANGE_TRUNCATE + 1]; /* by ChangeKind */
    uint64_t discards;
    uint64_t collisions[CHANGE_TRUNCATE + 1], ignores, exceptions; /* a Replicat's only */
    uint64_t coerced; /* values, by a rule for those that the target cannot hold */
} Counts;

typedef struct {
    const char *_Atomic name; /* NULL for a route that carries no rows, or is no longer one */
    uint64_t expected_rows, expected_bytes;
    _Atomic TableState state;
    _Atomic uint64_t rows, bytes;     /* loaded */
    atomic_bool stale;                /* a stage has found that it must be loaded again */
    const char *_Atomic stale_reason; /* why, interned; or NULL */
    Counts counts;                    /* under the lock */
} TableProgress;

/* Who is held up by something that may pass. */
typedef enum {
    TROUBLE_CAPTURE,
    TROUBLE_TARGET,
    TROUBLE_WATCH,
    TROUBLE_LATE,
    TROUBLE_COUNT,
} Trouble;

typedef struct {
    GMutex lock;
    GCond hurry; /* signalled with `urgent` */

    /* The rest is under the lock. */
    GPtrArray *tables; /* TableProgress, at one less than its route's number; it only grows */
    bool urgent;       /* someone may be waiting for the news */
    bool taken_over;   /* the target's tables are the pipeline's */
    bool capturing;    /* this run has found that the source's log goes on from the trail */
    bool streaming;    /* the load is complete */
    bool in_step;      /* and no table is late, nor any schema change under way */
    Csn captured;
    Position counted; /* the counts include all up to here, and the target has it */
    Position flushed; /* the target has all up to here on disk */
    _Atomic uint32_t
        late_file;        /* one more than the oldest trail file that late tables need, or 0 */
    Csn settled;          /* the same or further, by stretches of log that changed nothing */
    int64_t applied_time; /* when the last applied transaction committed on the source */
    int64_t behind_since; /* the target may lack what committed after this time; 0: nothing */
    int64_t current_at;   /* `counted` has all that committed before this time, or 0 */
    uint64_t retained;    /* bytes of log that the source keeps for the pipeline */
    Csn refused_after;    /* one more than the target's position, if it refuses what comes next */
    char *troubles[TROUBLE_COUNT];
} Progress;

Progress *progress_new(void);
void progress_free(Progress *progress);
/* The entry for the route with that number, which is made if need be and never moves. */
TableProgress *progress_table(Progress *progress, unsigned number);
/* Records what is holding someone up, or with NULL that nothing is. */
void progress_set_trouble(Progress *progress, Trouble who, const GError *error);
/* Sets `urgent`. */
void progress_hurry(Progress *progress);
/* How much of the table is loaded, from 0 to 1. */
double table_progress_fraction(const TableProgress *table);

#define PROGRESS_LOCKED(progress)                                                                  \
    G_GNUC_UNUSED g_autoptr(GMutexLocker) progress_locker = g_mutex_locker_new(&(progress)->lock)
