#include "engine/load/adopt.h"

#include "engine/ledger/ledger.h"

bool adopt_tables(const Job *job, Connection *target, Position start, Csn cut, GError **error)
{
    const SqlOps *sql = target->driver->sql;
    if (!sql->begin(target, error) || !ledger_claim(target, job, start, error))
        return false;
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        if (route->source &&
            (!ledger_record_cut(target, job->pipeline, route->number, cut, 0, error) ||
             (!cut && !ledger_record_adopted(target, job->pipeline, route->number, error))))
            return false;
    }
    return ledger_record_loaded(target, job->pipeline, error) &&
           sql->commit(target, COMMIT_DURABLE, error);
}

bool adopt_now(Job *job, GError **error)
{
    g_autoptr(Connection) target = job_open_target(job, job->stop, error);
    LedgerStage stage;
    if (!target || !ledger_read_stage(target, job->pipeline, &stage, error) ||
        (stage == LEDGER_ABSENT && !adopt_tables(job, target, (Position){0}, 0, error)))
        return false;
    for (unsigned i = 0; i < job->routes->len; i++)
        ((Route *)job->routes->pdata[i])->progress->state = TABLE_STREAMING;
    PROGRESS_LOCKED(job->progress);
    job->progress->taken_over = true;
    return true;
}
