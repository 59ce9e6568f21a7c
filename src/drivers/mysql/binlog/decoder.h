/* Decodes the stream of events that a server sends to a replica. */
#pragma once

#include "drivers/mysql/binlog/place.h"
#include "drivers/mysql/binlog/statements/query.h"

typedef struct BinlogDecoder BinlogDecoder;

/* The stream starts at `start`, or where its GTIDs lead; changes up to `after` are passed over. It
 * borrows `schema` and `spool_folder`. */
BinlogDecoder *binlog_decoder_new(BinlogSchema *schema, const BinlogPlace *start, bool by_gtid,
                                  Csn after, const char *spool_folder);
void binlog_decoder_free(BinlogDecoder *decoder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BinlogDecoder, binlog_decoder_free)

/* Hears of the DDL and the written tables of the replicated database. */
typedef struct BinlogObserver BinlogObserver;
struct BinlogObserver {
    void (*ddl)(BinlogObserver *observer, Csn csn, const Query *query);
    void (*rows)(BinlogObserver *observer, const char *table);
};

/* From now on it gives no changes, and tells the observer of what it would not have passed over. */
void binlog_decoder_observe(BinlogDecoder *decoder, BinlogObserver *observer);
/* The CSN of all that it has been fed. */
Csn binlog_decoder_reached(const BinlogDecoder *decoder);

/* Takes an event, which it borrows until binlog_decoder_next gives EVENT_NONE. */
bool binlog_decoder_feed(BinlogDecoder *decoder, Cursor event, GError **error);
bool binlog_decoder_next(BinlogDecoder *decoder, Arena *arena, Event *event, GError **error);
/* When nothing more has arrived: gives EVENT_IDLE if there is news of the position. */
void binlog_decoder_idle(BinlogDecoder *decoder, Arena *arena, Event *event);

/* The file and offset that a rotate event leads to. */
bool binlog_read_rotate(Cursor body, BinlogPlace *place, GError **error);
