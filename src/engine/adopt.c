#include "engine/adopt.h"

#include "engine/ledger.h"

bool adopt_tables(const Job *job, Connection *target, Position start, Csn cut, GError **error)
{
    const SqlOps *sql = target->driver->sql;
    if (!sql->begin(target, error) || !ledger_claim(target, job, start, error))
        return false;
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        if (route->source &&
            !ledger_record_cut(target, job->pipeline, route->number, cut, 0, error))
            return false;
    }
    return ledger_record_loaded(target, job->pipeline, error) &&
           sql->commit(target, COMMIT_DURABLE, error);
}
