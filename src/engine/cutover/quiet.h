/* Whether a source is being written, as told by its trail, its counters and its open transactions.
 * Capture must be running, and apply held. */
#pragma once

#include "engine/job.h"

/* The source as it stood when the target had all of it. */
typedef struct {
    Position position;
    uint64_t counters; /* a hash of its sequences and auto-increment counters */
} Stillness;

typedef struct {
    Job *job;
    Connection *source;
    ChangeReader *trail;
    bool trusting; /* it goes on where it may not see open transactions */
} Listener;

/* The steps that would set the counters of a copy in the same engine, whatever the target is. */
Script *quiet_read_counters(const Job *job, Connection *source, GError **error);

/* For a target that has just reached a barrier. */
bool quiet_begin(const Listener *listener, Connection *target, Stillness *since, GError **error);
/* Listens for that long, or until the first write. Then `noise` is NULL if nothing has happened on
 * the source since, and otherwise a phrase that says what has, which the caller frees. ERROR_SCHEMA
 * if a table has changed. */
bool quiet_listen(const Listener *listener, const Stillness *since, double seconds, char **noise,
                  GError **error);
/* Only the part of that which looks for open transactions. */
bool quiet_find_writer(const Listener *listener, char **noise, GError **error);
