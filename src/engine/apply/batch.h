/* Reads the trail into batches. A batch is either whole transactions or one piece of a transaction
 * that is too large for a batch. */
#pragma once

#include "engine/ledger/ledger.h"

/* What became of a change. Only a Replicat's are anything but applied. */
typedef enum {
    FATE_APPLIED,
    FATE_COLLIDED, /* and it is counted as applied too */
    FATE_DISCARDED,
    FATE_IGNORED,
    FATE_EXCEPTED,
    FATE_COUNT,
} Fate;

/* A run of changes of one kind to one route's table, to be counted once they are applied. */
typedef struct {
    unsigned route;
    ChangeKind kind : 8;
    Fate fate : 8;
    uint64_t count;
    uint64_t coerced; /* values in them */
} Tally;

typedef struct {
    Arena arena;
    GArray *changes; /* Change, on the target's tables, in the source's order */
    GArray *tallies; /* Tally */
    GArray *sets;    /* ChangeSet; the applier's to fill */
    GArray *bad;     /* BadValue, of the last change */

    /* A Replicat's: see delivery_parts.h. */
    GArray *provenances; /* for each change */
    GString *notes;      /* for the discard file */

    /* How much of the above belongs to whole transactions. */
    size_t whole_changes, whole_tallies, whole_notes;

    Position end;
    Csn last_csn;  /* of the last transaction that it has anything of */
    int64_t time;  /* when the last transaction committed on the source; 0 if there is none */
    bool whole;    /* it ends between transactions, at `end` */
    bool barrier;  /* someone is waiting for it */
    bool closed;   /* nothing can be added */
    bool abandons; /* the pieces before it are void */
    bool reaches_goal;
    bool single;   /* it was to hold one transaction at most */
    bool tolerant; /* a Replicat's parameters let a change fail without stopping it */
    bool ordered;  /* two source rows may share a key on the target, which folding would hide */
} Batch;

void batch_init(Batch *batch);
void batch_reset(Batch *batch);
void batch_clear(Batch *batch);
void batch_count(Batch *batch, Tally tally);
/* Adds an array of Tally to the routes' progress, whose lock the caller holds. */
void tallies_count(const GArray *tallies, const GPtrArray *routes);

typedef struct {
    Csn applied; /* changes up to here are on the target already */
    Csn counted; /* and those up to here have been counted */
    Csn goal;    /* nothing after this is read */
} BatchBounds;

typedef struct BatchReader BatchReader;

/* Reads from `start`. The ledger supplies each table's cut. */
BatchReader *batch_reader_new(const Job *job, const Ledger *ledger, ChangeReader *trail,
                              Position start, BatchBounds bounds, GError **error);
void batch_reader_free(BatchReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BatchReader, batch_reader_free)

/* Adds what the trail has now, or with `single` up to the end of one transaction. A value that
 * the target cannot hold ends the batch before its transaction, and the next call then fails with
 * ERROR_REJECTED. */
bool batch_fill(BatchReader *reader, Batch *batch, bool single, GError **error);
