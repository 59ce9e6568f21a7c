/* Copies tables under one snapshot with parallel workers: largest first, large ones in chunks, and
 * each table's indexes while the others still copy. */
#pragma once

#include "drivers/export/writer.h"
#include "engine/ledger/ledger.h"

/* Copies the routes that the ledger does not show as loaded, recording `cut` for each, and runs the
 * script's pending PHASE_INDEXES steps. It takes over `leader`, which holds the snapshot, and
 * closes it as soon as the last row is read. `stop` must be the leader's, and is triggered by the
 * first failure. A pipeline's table that gets in the application's way is given up, and ERROR_RETRY
 * says so once the others are done. The tables of `files`, which may be NULL, come from there
 * instead, with their own cuts. */
bool transfer_run(Job *job, Connection *leader, Csn cut, const Export *files, const Script *script,
                  const Ledger *ledger, Stop *stop, GError **error);
/* The same into an export's files, for some of the job's routes. `splits`: a table may be read in
 * chunks, each into files of its own. */
bool transfer_export(Job *job, const GPtrArray *routes, Connection *leader, ExportWriter *writer,
                     bool splits, GError **error);

/* Where rows go in place of a target. Several threads may use it. */
typedef struct Outlet Outlet;
struct Outlet {
    RowSink *(*open)(Outlet *outlet, const Route *route, GError **error);
    /* Frees the sink. With `whole` it first completes its work, and returns true if it could. */
    bool (*close)(RowSink *sink, bool whole, GError **error);
    bool splits; /* a table may be read in chunks, each into a sink of its own */
    bool loads;  /* it leads to a database, and not to files */
    bool adapts; /* rows come as each route's `target` would hold them */
};
/* As transfer_export, into any outlet. */
bool transfer_out(Job *job, const GPtrArray *routes, Connection *leader, Outlet *outlet,
                  GError **error);
