#include "engine/late.h"

static bool is_late(const Route *route, const Ledger *ledger)
{
    const LedgerTable *entry = ledger_numbered(ledger, route->number);
    if (entry && entry->loaded)
        return entry->cut < route->valid_from;
    if (!route->structure_only)
        return ledger->loaded || route->valid_from;
    /* A parent may be another pipeline's. */
    return route->valid_from && (entry || !ledger_table(ledger, route));
}

unsigned late_mark(Job *job, const Ledger *ledger)
{
    unsigned count = 0;
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        route->late = is_late(route, ledger);
        count += route->late;
    }
    return count;
}
