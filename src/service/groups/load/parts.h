/* What the files of a load share.
 *
 * A direct load has one stream for control. On it the Extract sends the manifest, and a parcel with
 * a truncation of each table, for its definition. The Replicat answers with what it wants. The
 * Extract takes its snapshot, and sends the manifest again with the cuts. Rows go over further
 * streams, each of which ends with MESSAGE_END and its echo; and so does the first, at last.
 *
 * A load's file is a trail file. The token of its header is the manifest, all its tables are
 * defined in order, and one transaction holds the rows. */
#pragma once

#include "engine/replicat/landing.h"
#include "service/groups/load/load.h"
#include "service/net/parcel.h"
#include "service/net/wire.h"

#define LOAD_FORMAT 1 /* the version of a load's manifest */

enum {
    MESSAGE_ROWS = 'r',   /* the cargo's index in 4 bytes, and a parcel of inserts */
    MESSAGE_NATIVE = 'n', /* the same index, a count of rows in 4 bytes, and the engine's bytes */
    MESSAGE_COMMIT = 'c',
    MESSAGE_BYTES = 'b', /* of a remote file */
    MESSAGE_END = 'z',
    STREAMS_LIMIT = 4,
};

/* For an array of Cargo. */
json_t *manifest_write(const GArray *cargo, const char *source);
/* Fills in an array that has its tables. False if the two do not agree. */
bool manifest_read(const json_t *manifest, GArray *cargo);
/* Waits for a message, which must be of that type. */
bool load_expect(Wire *wire, char type, Message *message, GError **error);
/* A lost stream is only a sign: this replaces `failure` with what the peer says on `control`. */
void load_ask_cause(Wire *control, int milliseconds, GError **failure);
/* A load that is stopped has failed, so this replaces an ERROR_STOPPED. */
void load_explain_stop(const GroupRun *run, GError **failure);

/* Takes an Extract's rows to one output. Each lane serves one thread for one part of a table. */
typedef struct Courier Courier;
typedef struct Lane Lane;
typedef struct {
    /* Before the snapshot. It settles what is `wanted` and `native`, and `serial`. */
    bool (*connect)(Courier *courier, GError **error);
    /* Once the cuts are known. */
    bool (*begin)(Courier *courier, GError **error);
    Lane *(*open)(Courier *courier, GError **error);
    bool (*add)(Lane *lane, unsigned index, const Event *event, GError **error);
    bool (*add_native)(Lane *lane, unsigned index, const char *data, size_t count, size_t bytes,
                       GError **error);
    /* Not called after an error. */
    bool (*close)(Lane *lane, GError **error);
    bool (*finish)(Courier *courier, GError **error);
    /* Frees `own`. It tells the other side of a failure, or finds a truer cause for it there. */
    void (*end)(Courier *courier, GError **failure);
} CourierOps;

struct Courier {
    const CourierOps *ops;
    GroupRun *run;
    const Output *output;
    const char *source; /* its identity */
    Stop *stop;         /* for the lanes */
    GArray *cargo;
    bool serial; /* one lane at a time */
    void *own;
};

extern const CourierOps task_courier, file_courier;

/* A load's Replicat at work. */
typedef struct {
    GroupRun *run;
    Job *job; /* its Stop is triggered by the first failure */
    GArray *cargo;
    GHashTable *definitions; /* a set that owns the cargo's tables */
    Discards *discards;
    Landing *landing;
    GArray *reported;
} Receiver;

/* Adds a table to the cargo. */
void receiver_add_table(Receiver *receiver, const Table *table);
/* Once the cargo is complete. */
bool receiver_open(Receiver *receiver, const char *source, GError **error);
/* Passes the counts on to the runner, from any thread. */
void receiver_report(Receiver *receiver);
/* Says as of when the tables are, once that is known. */
void load_report_cuts(const GArray *cargo);

bool receive_streams(Receiver *receiver, GError **error);
/* Takes one of a stream's messages of rows, or its commit. */
bool receive_message(Dock *dock, Unpacker *unpacker, Arena *arena, const Message *message,
                     GError **error);
bool receive_file(Receiver *receiver, const char *path, GError **error);
