/* A lane does one task at a time on a thread, and says so on a descriptor when that has ended. */
#pragma once

#include "engine/job.h"

typedef struct Lane Lane;
typedef bool (*LaneTask)(Lane *lane, GError **error);

struct Lane {
    /* Set once. */
    void *context;
    Stop *parent;
    int wake;        /* an eventfd */
    Trouble trouble; /* under which a failure that may pass is shown */

    /* The thread's while it runs. */
    Job *job;
    Csn csn;
    void *kept; /* what one task leaves for the next; it may use `stop` */
    GDestroyNotify free_kept;

    LaneTask task; /* the running one, or NULL */
    Stop *stop;
    GThread *thread;
    atomic_bool ended;
    GError *failure;
    Backoff backoff;
    bool holds_others; /* then the pause after ERROR_RETRY comes before the next task */
    bool owes_pause;
};

void lane_start(Lane *lane, LaneTask task);
/* If the task has ended: returns it, and sets `failure` if it failed. A failure with ERROR_RETRY
 * comes only after a pause. */
LaneTask lane_reap(Lane *lane, GError **failure);
/* Stops the task, if there is one, waits for that, and frees what is kept. */
void lane_cancel(Lane *lane);
/* The same, and then replaces the job, which the lane owns, with a fork of this one. */
void lane_give_fork(Lane *lane, const Job *job);
