/* Building tables beside the live ones on a target, and swapping them in. An `area` names one
 * pipeline's staged things, and begins with STAGE_PREFIX. */
#pragma once

#include "drivers/driver.h"

/* A staged table. */
typedef struct {
    const Route *route;        /* where it will go */
    const char *schema, *name; /* where it is; interned */
} Arrival;

/* A table that makes way. */
typedef struct {
    const Table *table;
    const Route *heir; /* what depends on it will depend on this one's table */
    const char *aside; /* the name under which it stays; NULL if it is dropped */
    const char *kept;  /* without `aside`: the name of a table in which its rows stay, or NULL */
} Departure;

typedef struct {
    const char *area;
    const GPtrArray *routes; /* all the pipeline's */
    GArray *arrivals, *departures;
    GPtrArray *steps; /* Step: to run once the tables have their names */
} Swap;

struct StageOps {
    /* A place that keeps the table's name makes the engine ask for a script that moves it there. */
    Arrival (*place)(const char *area, const Route *route);
    /* The step's statements for the staged table; NULL if they must wait for the swap. A step of no
     * table comes without `arrival`, and runs again at the swap. */
    char *(*redirect)(const Step *step, const Arrival *arrival);
    /* While apply is halted, before a table is staged whose column has come to have the type with
     * that id, on a source with the same driver. If the target's namesake is an older type, and
     * only the Tables in `own` use it, it gives up its name. May be NULL. */
    bool (*retire_type)(Connection *source, Connection *target, uint32_t id, const GPtrArray *own,
                        GError **error);
    /* Outside a transaction, before the table is made. `old` is the one that it will replace, or
     * NULL. May be NULL. */
    bool (*prepare)(Connection *target, const Arrival *arrival, const Table *old, GError **error);
    /* Deletes the rows within the open transaction, so that readers have them until it commits. */
    bool (*empty)(Connection *target, const Table *table, GError **error);
    /* Appends a name for each transaction that could read a table, as it was earlier, after a
     * swap. NULL if a snapshot includes the schema. */
    bool (*readers)(Connection *target, GPtrArray *names, GError **error);
    /* Within the open transaction; with `ddl_commits`, at once and atomically. It waits only
     * briefly for locks, and changes nothing if it gives ERROR_RETRY for want of one. */
    bool (*swap)(Connection *target, const Swap *swap, GPtrArray *not_carried, GError **error);
    /* Outside a transaction, before any staged table is dropped: does the slow rest of a swap, or
     * what is left of that. May be NULL. */
    bool (*settle)(Connection *target, const char *area, GPtrArray *not_carried, GError **error);
    /* Outside a transaction, once they are all gone: removes the area. May be NULL. */
    bool (*vacate)(Connection *target, const char *area, GError **error);
};
