/* Reads the trail into batches. A batch is either whole transactions or one piece of a transaction
 * that is too large for a batch. */
#pragma once

#include "engine/ledger.h"

/* A run of changes of one kind to one route's table, to be counted once they are applied. */
typedef struct {
    unsigned route;
    ChangeKind kind;
    uint64_t count;
    uint64_t coerced; /* values in them */
} Tally;

typedef struct {
    Arena arena;
    GArray *changes; /* Change, on the target's tables, in the source's order */
    GArray *tallies; /* Tally */
    GArray *sets;    /* ChangeSet; the applier's to fill */

    bool whole; /* it ends between transactions, at `end` */
    Position end;
    Csn last_csn;  /* of the last transaction that it has anything of */
    int64_t time;  /* when the last transaction committed on the source; 0 if there is none */
    bool barrier;  /* someone is waiting for it */
    bool closed;   /* nothing can be added */
    bool abandons; /* the pieces before it are void */
    bool reaches_goal;
    bool ordered; /* two source rows may share a key on the target, which folding would hide */
} Batch;

void batch_init(Batch *batch);
void batch_reset(Batch *batch);
void batch_clear(Batch *batch);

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
