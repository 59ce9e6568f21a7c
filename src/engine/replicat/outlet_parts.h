/* What the files of the outlets share. */
#pragma once

#include "engine/replicat/outlet.h"

struct Outlets {
    Job *job;
    const Group *parameters;
    Connection *inspector;
    Catalog *definitions; /* SOURCEDEFS with OVERRIDE */
    Mapper *mapper;
    GHashTable *bound; /* an array of Outlet, by definition */
    GPtrArray *kept;   /* Table: the definitions that the mapper has seen */
    GHashTable *cuts;
    GHashTable *outdated; /* a Csn, by definition: its targets' loads hold all up to that */

    Catalog *catalog;
    Ledger *ledger;
    bool all_fit; /* the check has passed every table that a MAP may lead to */
    gint64 fresh_until;

    GPtrArray *all; /* Outlet; this and `switches` grow under the progress's lock */
    GArray *switches;
};

/* outlet_target.c */
/* A part of a name that the engine lacks matches anything. */
bool name_part_matches(const Name *name, const char *text);
/* Fails if the target's table is a pipeline's, or unfit to be written. */
bool outlets_check_target(Outlets *outlets, Table *table, GError **error);

/* outlet_cuts.c: sets the outlet's `cut`. */
void outlets_find_cut(const Outlets *outlets, Outlet *outlet);
