/* Places in the binlog. A CSN is the server's epoch plus 22 bits of file number and 37 of offset. A
 * transaction's CSN is that of its first event plus one, so a place between transactions is itself
 * the CSN of all that lies before it. */
#pragma once

#include "drivers/mysql/binlog/gtid.h"

enum {
    BINLOG_FILE_BITS = 22,
    BINLOG_OFFSET_BITS = 37
};

typedef struct {
    uint32_t file;
    uint64_t offset;
    uint32_t created; /* when the file was begun, which tells it from another with its number */
    uint64_t server;  /* a hash of the server's identity */
    GArray *gtids;    /* of all that lies before; empty if the server gives none */
    Csn epoch;        /* the connection's; it is not saved */
} BinlogPlace;

void binlog_place_clear(BinlogPlace *place);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BinlogPlace, binlog_place_clear)

/* Without the epoch. */
static inline Csn binlog_csn(uint32_t file, uint64_t offset)
{
    return (Csn)file << BINLOG_OFFSET_BITS | offset;
}

static inline Csn binlog_place_csn(const BinlogPlace *place)
{
    return place->epoch + binlog_csn(place->file, place->offset);
}

/* 12 for "binlog.000012". */
bool binlog_file_number(const char *name, uint32_t *file, GError **error);
bool binlog_check_offset(uint64_t offset, GError **error);

/* A restart token is the pipeline's spellings (schema.h), then the place to read from:
 *
 *   count:2 spellings  file:4 offset:5 created:4 server:8  { uuid:16 tag NUL first:8 last:8 }... */
void binlog_place_save(const BinlogPlace *place, GString *out);
Value binlog_token(const GString *spellings, const GString *saved_place, Arena *arena);
bool binlog_token_read(Value token, Value *spellings, BinlogPlace *place, GError **error);
