/* What the late_*.c files offer each other. */
#pragma once

#include "drivers/stage.h"
#include "engine/late/late.h"

struct Late {
    Job *job;
    ChangeReader *trail;
    Stop *stop;
    Connection *target;
    const char *area; /* the name of the staged things, and of their position in the ledger */
    Ledger *ledger;   /* the pipeline's */
    Script *script;   /* for all the pipeline's tables, under their final names */
    Script *counters; /* for the late ones */
    Job *side;        /* the late routes alone, leading to the staged tables */
};

/* The routes that are marked late, as an array that borrows them. */
GPtrArray *late_routes(const Job *job);

/* late_check.c */
/* Sets `existing` and `create` in the routes, and fails unless preflight passes. */
bool late_decide(Job *job, Connection *target, const Ledger *ledger, GError **error);
/* The ledger's entry, perhaps a retired one, for what has the route's name on the target. */
const LedgerTable *late_occupant(const Ledger *ledger, const Route *route);
/* In the job's catalog of the target, or NULL. */
const Table *late_find_table(const Job *job, const char *schema, const char *name);
/* The table that lockstep has made for the route, under whatever name, or NULL. */
const Table *late_predecessor(const Job *job, const Ledger *ledger, const Route *route);

/* late_stage.c */
const char *late_area(const char *pipeline);
/* Whether the route gets a table in the area. */
bool late_is_staged(const Job *job, const Route *route);
/* Keeps what is still of use from an earlier attempt, decides the routes and makes the side job. */
bool late_open_stage(Late *late, Position start, GError **error);
/* Makes and fills the staged tables, and sets the scripts. */
bool late_fill_stage(Late *late, GError **error);

/* late_losses.c */
/* The first column of `old` whose values the route's load does not bring back, or NULL. */
const char *late_own_column(const Late *late, const Table *old, const Route *route);
/* Logs where the table's rows have gone, and which of its parts. */
void late_tell_losses(const Late *late, const Departure *old);

/* late_swap.c */
bool late_swap(Late *late, Csn position, GError **error);
