/* Changes, their order, and the one interface through which they are read, from a source's log or
 * from a trail. */
#pragma once

#include "base/error.h"
#include "model/table.h"

/* A source transaction's commit sequence number. It rises in commit order, and 0 is before all. */
typedef uint64_t Csn;
#define CSN_NEVER UINT64_MAX

typedef enum {
    CHANGE_INSERT,
    CHANGE_UPDATE,
    CHANGE_DELETE,
    CHANGE_TRUNCATE,
} ChangeKind;

/* A row is an array with a Value for each column of the table. */
typedef struct {
    const Table *table;
    /* UPDATE and DELETE: finds the row. It has at least the key, or every column of a keyless
     * table. An update that keeps its key and logs no old values has `before == after`. */
    const Value *before;
    /* INSERT: every column. UPDATE: the new values; absent columns keep theirs. */
    const Value *after;
    ChangeKind kind;
    /* A foreign key's action that the log omits. It concerns every row, or none, that equals the
     * columns present in `before`. */
    bool cascade;
} Change;

/* False if the table is keyless, or the row's key holds a NULL, as SQLite allows. Such a row may
 * have twins, and is found by all its columns. */
bool row_has_key(const Table *table, const Value *row);
/* With copies of its values. NULL for NULL. */
Value *row_copy(const Table *table, const Value *row, Arena *arena);
/* True if an update gives its row another key. */
bool change_moves_key(const Change *change);
const char *change_kind_name(ChangeKind kind);

/* A place between two transactions in a trail. */
typedef struct {
    Csn csn; /* everything up to this CSN lies before it */
    uint32_t file;
    uint64_t rba; /* 0: the start of the file */
} Position;

static inline bool position_is_before(Position a, Position b)
{
    return a.file != b.file ? a.file < b.file : a.rba < b.rba;
}

/* A place between two transactions in a source's log. */
typedef struct {
    Csn csn;
    uint32_t epoch; /* raised when the server or its log numbering changes */
    Value token;    /* the engine's own restart position */
} LogPosition;

typedef enum {
    EVENT_NONE, /* nothing more has arrived yet */
    EVENT_BEGIN,
    EVENT_CHANGE,
    EVENT_COMMIT,
    EVENT_ABANDON, /* forget the open transaction: it will come again from its beginning */
    EVENT_IDLE,    /* between transactions: there is nothing else up to this position */
    EVENT_BARRIER, /* the same, and someone is waiting for the target to get here */
} EventKind;

typedef struct {
    EventKind kind;
    /* BEGIN, CHANGE: `log.csn` is the transaction's. COMMIT, IDLE, BARRIER: all of it is set. */
    LogPosition log;
    int64_t time;         /* except in CHANGE: the source's clock, in microseconds since 1970 */
    uint64_t transaction; /* BEGIN: the source's own number for it */
    Change change;        /* CHANGE */
    Value tokens;         /* CHANGE: see tokens.h. A trail's boundary: see onsets.h */
    Position own;         /* CHANGE from a trail: where its record is */
    Position next;        /* COMMIT, IDLE, BARRIER from a trail: the place after this event */
} Event;

static inline bool event_is_boundary(const Event *event)
{
    return event->kind == EVENT_COMMIT || event->kind == EVENT_IDLE || event->kind == EVENT_BARRIER;
}

/* One thread uses a reader. Tables in its events stay valid, each definition at one address, until
 * it is freed. */
typedef struct ChangeReader ChangeReader;
struct ChangeReader {
    /* Never waits. The event's rows and token are allocated in `arena`. */
    bool (*next)(ChangeReader *reader, Arena *arena, Event *event, GError **error);
    /* After EVENT_NONE: returns when more may have arrived, or the time is up. A log may take
     * longer, once all that it gave has been confirmed. */
    bool (*wait)(ChangeReader *reader, int milliseconds, GError **error);
    /* Trails only: goes back or forward to a position that an event gave, or to a zeroed one for
     * the very start. ERROR_GAP if that is no longer there. */
    bool (*rewind)(ChangeReader *reader, Position position, GError **error);
    /* Logs only: says that everything up to `position` is durable elsewhere. Call it at least once
     * a second, reading or not, to keep the source from hanging up. */
    bool (*confirm)(ChangeReader *reader, const LogPosition *position, GError **error);
    void (*free)(ChangeReader *reader);
    /* Logs only: it is working through a backlog, so throughput counts for more than delay. */
    bool behind;
};

static inline void change_reader_free(ChangeReader *reader)
{
    reader->free(reader);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChangeReader, change_reader_free)
