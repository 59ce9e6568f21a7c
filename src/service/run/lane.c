#include "service/run/lane.h"

#include <malloc.h>
#include <sys/eventfd.h>

static gpointer work(gpointer data)
{
    Lane *lane = data;
    Progress *progress = lane->job->progress;
    if (lane->owes_pause)
        stop_sleep(lane->stop, lane->backoff.milliseconds, NULL);
    lane->owes_pause = false;
    if (!lane->task(lane, &lane->failure) && error_is(lane->failure, ERROR_RETRY)) {
        g_autoptr(GError) cause = g_error_copy(lane->failure);
        progress_set_trouble(progress, lane->trouble, cause);
        g_autoptr(Stop) cut = stop_new(lane->stop);
        if ((lane->owes_pause = lane->holds_others))
            stop_trigger(cut);
        backoff_retry(&lane->backoff, cut, &cause);
    } else {
        progress_set_trouble(progress, lane->trouble, NULL);
    }
    /* Catalogs and scripts are many small blocks, which each thread's heap would keep for good. */
    malloc_trim(0);
    lane->ended = true;
    eventfd_write(lane->wake, 1);
    return NULL;
}

void lane_start(Lane *lane, LaneTask task)
{
    lane->task = task;
    lane->stop = lane->stop ?: stop_new(lane->parent);
    lane->ended = false;
    lane->thread = g_thread_new("lane", work, lane);
}

static LaneTask join(Lane *lane, GError **failure)
{
    LaneTask task = lane->task;
    g_thread_join(lane->thread);
    lane->task = NULL;
    if (lane->failure)
        error_pass(failure, &lane->failure);
    return task;
}

LaneTask lane_reap(Lane *lane, GError **failure)
{
    return lane->task && lane->ended ? join(lane, failure) : NULL;
}

void lane_cancel(Lane *lane)
{
    g_autoptr(GError) ignored = NULL;
    if (lane->task) {
        stop_trigger(lane->stop);
        progress_hurry(lane->job->progress);
        join(lane, &ignored);
    }
    if (lane->kept)
        lane->free_kept(g_steal_pointer(&lane->kept));
    g_clear_pointer(&lane->stop, stop_free);
}

void lane_give_fork(Lane *lane, const Job *job)
{
    lane_cancel(lane);
    g_clear_pointer(&lane->job, job_free);
    lane->job = job_fork(job);
}
