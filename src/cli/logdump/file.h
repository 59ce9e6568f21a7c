/* One trail file, read at any record and in both directions, past damage and while it grows.
 *
 * Records have no links back, and a change carries neither its CSN nor its table's name. So the
 * file is read through once, noting its tables, its damage, and a Spot every so often. */
#pragma once

#include "base/stop.h"
#include "trail/scanner.h"

typedef struct {
    uint64_t rba; /* of its begin, or of the damage that hid that; 0: there is none */
    Csn csn;      /* 0 if damage hides it */
    int64_t time;
    uint64_t number;
    bool abandoned;
} Transaction;

/* Where a record starts, with what the records before it have told. */
typedef struct {
    uint64_t rba;
    uint64_t place; /* the RBA of the last header, commit, idle or barrier record */
    Transaction transaction;
    bool fresh; /* the transaction has begun, and has had no change */
} Spot;

/* The types that are not a RecordType. */
enum {
    ITEM_END = 0,
    ITEM_DAMAGE = 1
};

/* A record. It is valid until the next call on the file. */
typedef struct {
    int type;
    Spot at;
    uint64_t end;
    Cursor payload;
    const char *flaw;        /* ITEM_DAMAGE */
    Transaction transaction; /* that it is part of */
    bool first, last;        /* change of that */
    Event event;             /* `time` is set in all */
    /* Of a definition or a change. NULL in a change that cannot be decoded. */
    const Table *table;
    Header header;
} Item;

static inline bool item_is_change(const Item *item)
{
    return item->type == RECORD_INSERT || item->type == RECORD_UPDATE ||
           item->type == RECORD_DELETE || item->type == RECORD_TRUNCATE;
}

typedef struct {
    char *path;
    Spot end;           /* after the last whole record or damage */
    uint64_t unwritten; /* bytes after that, of a record that is being written */
    bool finished;      /* a later file has been started */
    Value source;       /* empty if the header is damaged */

    Scanner *scanner;
    GPtrArray *tables; /* by id */
    GArray *landmarks; /* Spot, rising */
    GArray *damage;    /* rising */
    GArray *abandoned; /* Transaction.rba, rising */
    GArray *block;     /* the Spot of each record from one landmark to the next */
    uint64_t block_end;
    Arena arena;
} LogTrail;

/* Splits a name that ends in nine digits, or else six. Returns how many, or 0. */
unsigned logtrail_name_number(const char *path, uint32_t *number);
/* The name of the file after this one, or NULL if it has no number. */
char *logtrail_name_next(const char *path);

LogTrail *logtrail_open(const char *path, const Stop *stop, GError **error);
void logtrail_close(LogTrail *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LogTrail, logtrail_close)
/* Takes in what has been written since. */
bool logtrail_refresh(LogTrail *file, const Stop *stop, GError **error);

/* Finds the first record at or after `rba`, or the end. */
bool logtrail_seek(LogTrail *file, uint64_t rba, Spot *spot, GError **error);
/* Reads the record at the spot, and moves past it. */
bool logtrail_read(LogTrail *file, Spot *spot, Item *item, GError **error);
/* Moves to the record before, and reads it. ITEM_END at the start. */
bool logtrail_read_back(LogTrail *file, Spot *spot, Item *item, GError **error);
/* Copies the bytes between the item's start and its payload, and says how many. */
size_t logtrail_head(const LogTrail *file, const Item *item, char head[RECORD_HEAD_LIMIT]);

/* Sets the error for an ITEM_DAMAGE. */
bool logtrail_damaged(const LogTrail *file, const Item *item, GError **error);
