/* The export step: a run that captures and exports, and never meets the target. */
#include "engine/files/transport.h"
#include "engine/revise/newcomers.h"
#include "engine/revise/watch.h"
#include "service/run/run.h"

enum {
    POLL_MS = 5
};

/* 0 until capture has found that the log goes on from the trail. */
static Csn captured(Progress *progress)
{
    PROGRESS_LOCKED(progress);
    return progress->capturing ? MAX(progress->captured, 1) : 0;
}

static bool await_capture(const Lane *lane, Csn goal, GError **error)
{
    while (captured(lane->job->progress) < goal)
        if (!stop_sleep(lane->stop, POLL_MS, error))
            return false;
    return true;
}

bool task_export(Lane *lane, GError **error)
{
    Job *job = lane->job;
    if (!transport_export(job, lane->stop, error))
        return false;
    if (!((const Run *)lane->context)->pipeline->request->until_caught_up)
        return true;
    Csn goal;
    g_autoptr(Connection) source =
        await_capture(lane, 1, error) ? job_open_source(job, lane->stop, error) : NULL;
    return source && watch_barrier(source, captured(job->progress), &goal, error) &&
           await_capture(lane, goal, error);
}

void run_tend_export(Run *run)
{
    for (Client *client; (client = run_wanting(run, WANT_HOLD));) {
        g_autoptr(GError) error = NULL;
        error_set(&error, ERROR_FAILED, "the pipeline is exporting, and applies nothing");
        error_hint(&error, "stop it, and run `lockstep sync --load-via import`");
        client_answer(client, NULL, error);
    }
    Lane *lane = &run->lanes[LANE_TARGET];
    if (lane->task || run->suspects[LANE_TARGET] || run->must_check || run->must_publish ||
        newcomers_await_publishing(run->job))
        return;
    if (!run->pipeline->exported || job_is_superseded(lane->job)) {
        run->pipeline->exported = false;
        lane_give_fork(lane, run->job);
        lane_start(lane, task_export);
    } else if (run->pipeline->request->until_caught_up) {
        run_end(run, NULL);
    }
}
