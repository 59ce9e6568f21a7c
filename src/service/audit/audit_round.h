/* A round of an audit: some tables, as both databases have them at one cut. */
#pragma once

#include "engine/ledger/ledger.h"
#include "engine/verify/verify_scan.h"
#include "service/audit/audit.h"
#include "service/hold.h"

/* What lasts from round to round. */
typedef struct {
    const AuditRequest *request;
    Audit *audit;
    Plan *given; /* from the flags */
    Stop *stop;
    Hold *hold;
    double patience; /* seconds for which apply may wait for the source's cut */
    bool listed;     /* the audit has its tables */
    bool rescuing;   /* the pipeline cannot go on until it is mended */
    unsigned rescues;
} Auditor;

typedef struct {
    Auditor *auditor;
    AuditStep step;
    Job *job;
    Connection *source, *target; /* outside the snapshots. To mend, the target is writable */
    Ledger *ledger;
    GHashTable *definitions[SIDE_COUNT]; /* from before the snapshots */

    /* In step with each other. */
    GPtrArray *comparisons, *routes, *tables;
    Lookup *lookups;

    Scanner *scanner;
    Csn cut;      /* 0 if no pipeline is held */
    bool refused; /* the target stands before the cut, at a transaction that it refuses */
} Round;

/* Takes the snapshots of the tables for which that step is next. A pipeline that is running, or is
 * to be mended, is left held at the cut. ERROR_RETRY if another try may succeed. */
Round *round_open(Auditor *auditor, AuditStep step, GError **error);
void round_free(Round *round);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Round, round_free)

/* Runs the comparisons. One whose table has changed its definition meanwhile gets a failure with
 * ERROR_RETRY, unless it is equal; any other failure is the round's. */
bool round_compare(Round *round, RowTaker *taker, GError **error);
