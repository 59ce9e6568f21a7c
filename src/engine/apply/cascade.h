/* Foreign-key actions that a source's log omits. Its reader supplies the first level as changes.
 * Which rows those reach, and so what cascades further, only the target knows. */
#pragma once

#include "engine/ledger/ledger.h"

typedef struct Cascades Cascades;

/* The job's routes must be bound. */
Cascades *cascades_new(const Job *job);
void cascades_free(Cascades *cascades);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cascades, cascades_free)

/* Adds a foreign key of `child`, by the names of the routes' `source` columns. It borrows all
 * three, and may be called while another thread applies. */
void cascades_add(Cascades *cascades, const ForeignKey *key, const Route *parent,
                  const Route *child);
/* Sets the `dependents` of the routes' tables, for Replicats, which see only the trail. */
void cascades_note_dependents(const Job *job);

/* As the target's `apply`, following each cascade to its end. */
bool cascades_apply(const Cascades *cascades, Connection *target, const ChangeSet *sets,
                    size_t count, CommitMode mode, size_t *failed, GError **error);

/* A deeper level is derived from rows of the level above, so both tables must have one cut. Marks
 * as not loaded, in memory, each table that is tied in this way to one that is not. */
void cascades_unload_tied(const Job *job, Ledger *ledger);
/* The routes that have rows, as an array of arrays, with those that are so tied together. */
GPtrArray *cascades_group(const Job *job);
/* For the same reason, marks as late each route that is tied to a late one. */
void cascades_spread_lateness(Job *job);
