/* lockstep's own tables on a target: each pipeline's position, the tables that it owns with their
 * cuts, and the schema steps that it has run. They change in the same transactions as the data. */
#pragma once

#include "engine/job.h"

/* What the ledger says of one target table. */
typedef struct {
    const char *pipeline; /* interned */
    bool created;
    bool loaded;
    Csn cut; /* once loaded */
    uint64_t rows;
} LedgerTable;

typedef struct {
    bool claimed;       /* the target knows this pipeline */
    bool loaded;        /* its load and its schema are complete */
    Position position;  /* of apply */
    GHashTable *tables; /* of every pipeline */
    GHashTable *steps;
} Ledger;

/* Works on a target without a ledger too, and with a NULL pipeline. */
Ledger *ledger_read(Connection *target, const char *pipeline, GError **error);
void ledger_free(Ledger *ledger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ledger, ledger_free)

/* NULL if no pipeline owns the route's target table. */
const LedgerTable *ledger_table(const Ledger *ledger, const Route *route);
bool ledger_has_step(const Ledger *ledger, const Step *step);

/* These write within the open transaction. */
bool ledger_claim(Connection *target, const Job *job, Position start, GError **error);
bool ledger_record_cut(Connection *target, const Route *route, Csn cut, uint64_t rows,
                       GError **error);
bool ledger_forget_cut(Connection *target, const Route *route, GError **error);
bool ledger_record_steps(Connection *target, const char *pipeline, const Step *const *steps,
                         size_t count, GError **error);
bool ledger_record_loaded(Connection *target, const char *pipeline, GError **error);

/* Appends the names of the pipelines that come from the source with that identity. */
bool ledger_list(Connection *target, const char *source, GPtrArray *pipelines, GError **error);
/* Removes the pipeline, and with the last one the ledger, in a transaction of its own. */
bool ledger_remove(Connection *target, const char *pipeline, GError **error);

/* The table of positions, as apply sees it. Its key includes the CSN, so an update made by
 * ledger_move finds no row if another applier has been there. */
Table *ledger_position_table(const Driver *driver);
ChangeSet ledger_move(const Table *positions, const char *pipeline, Position from, Position to,
                      Arena *arena);
