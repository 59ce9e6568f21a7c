/* Checks each event, keeps count of the place in the log, and hands the rest to the groups. */
#include "drivers/mysql/binlog/decoder.h"

#include <zlib.h>

#include "drivers/mysql/binlog/compression.h"
#include "drivers/mysql/binlog/group.h"
#include "drivers/mysql/binlog/rows.h"

enum {
    FLAG_THREAD_SPECIFIC = 0x04,
    FLAG_ARTIFICIAL = 0x20, /* the sender made it up: it is in no file */
    FLAG_IGNORABLE = 0x80,
    CHECKSUM_SIZE = 4,
};

typedef struct {
    uint32_t time, server, size, end;
    BinlogEventType type;
    unsigned flags;
} Header;

struct BinlogDecoder {
    BinlogPlace start, place;
    bool seeking;   /* the server is passing over transactions by their GTIDs */
    bool described; /* the format event of the place's file has come */
    bool checksums;
    Groups *groups;
    Payload *payload;
    bool unpacking;
};

BinlogDecoder *binlog_decoder_new(BinlogSchema *schema, const BinlogPlace *start, bool by_gtid,
                                  Csn after, const char *spool_folder)
{
    BinlogDecoder *decoder = g_new(BinlogDecoder, 1);
    *decoder = (BinlogDecoder){
        .start = *start, .place = *start, .seeking = by_gtid, .payload = payload_new()};
    decoder->start.gtids = NULL;
    decoder->place.gtids = g_array_copy(start->gtids);
    decoder->groups = groups_new(schema, &decoder->place, after, spool_folder);
    return decoder;
}

void binlog_decoder_free(BinlogDecoder *decoder)
{
    if (!decoder)
        return;
    groups_free(decoder->groups);
    payload_free(decoder->payload);
    binlog_place_clear(&decoder->place);
    g_free(decoder);
}

void binlog_decoder_observe(BinlogDecoder *decoder, BinlogObserver *observer)
{
    groups_observe(decoder->groups, observer);
}

Csn binlog_decoder_reached(const BinlogDecoder *decoder)
{
    return binlog_place_csn(&decoder->place);
}

static Header read_header(Cursor *event)
{
    Header header;
    header.time = cursor_le(event, 4);
    header.type = cursor_le(event, 1);
    header.server = cursor_le(event, 4);
    header.size = cursor_le(event, 4);
    header.end = cursor_le(event, 4);
    header.flags = cursor_le(event, 2);
    return header;
}

bool binlog_read_rotate(Cursor body, BinlogPlace *place, GError **error)
{
    place->offset = cursor_le(&body, 8);
    g_autofree char *name = g_utf8_make_valid(body.next, (gssize)cursor_left(&body));
    return binlog_file_number(name, &place->file, error) &&
           binlog_check_offset(place->offset, error);
}

static bool take_rotate(BinlogDecoder *decoder, Cursor body, GError **error)
{
    uint32_t previous = decoder->place.file;
    if (!binlog_read_rotate(body, &decoder->place, error))
        return false;
    if (decoder->described && decoder->place.file < previous)
        return error_set(error, ERROR_GAP, "the source's binlog was reset");
    decoder->described = false;
    if (groups_inside(decoder->groups))
        groups_break_off(decoder->groups);
    return true;
}

/* It ends in the kind of checksum, and room for one. */
static bool take_format(BinlogDecoder *decoder, const Header *header, Cursor body, GError **error)
{
    if (cursor_left(&body) <= CHECKSUM_SIZE || groups_inside(decoder->groups))
        return binlog_fail_malformed("a format description", error);
    decoder->checksums = body.end[-1 - CHECKSUM_SIZE] == 1;
    decoder->described = true;
    decoder->place.created = header->time;
    if (decoder->place.offset == BINLOG_FIRST_OFFSET)
        decoder->place.offset = MAX(header->end, BINLOG_FIRST_OFFSET);
    return decoder->place.file != decoder->start.file || header->time == decoder->start.created ||
           error_set(error, ERROR_GAP, "the source's binlog was reset");
}

/* A header has only the low 32 bits of the event's end, or from MariaDB 11.4 none at all. Some
 * events are not sent, so sizes alone would not do either. */
static bool advance(BinlogDecoder *decoder, const Header *header, GError **error)
{
    uint64_t *offset = &decoder->place.offset;
    *offset += header->size;
    if (header->end)
        *offset += (uint32_t)(header->end - *offset);
    return binlog_check_offset(*offset, error);
}

static bool take_gtid(BinlogDecoder *decoder, const Header *header, Cursor body, GError **error)
{
    GtidEvent gtid;
    BinlogPlace *place = &decoder->place;
    if (!gtid_event_read(header->type, header->server, body, &gtid) || !decoder->described ||
        groups_inside(decoder->groups))
        return binlog_fail_malformed("the start of a transaction", error);
    /* The server may have passed over more than a header can tell. */
    if (decoder->seeking && place->file == decoder->start.file &&
        decoder->start.offset > UINT32_MAX)
        while (place->offset - header->size < decoder->start.offset)
            place->offset += 1ULL << 32;
    decoder->seeking = false;
    gtid.time = gtid.time ?: (int64_t)header->time * G_USEC_PER_SEC;
    groups_begin(decoder->groups, &gtid, place->offset - header->size);
    return true;
}

/* After a failover, nothing else may tell how far the server has passed over what was captured. */
static void take_heartbeat(BinlogDecoder *decoder, const Header *header)
{
    BinlogPlace *place = &decoder->place;
    if (place->epoch && decoder->described && !groups_inside(decoder->groups) &&
        header->type == BINLOG_HEARTBEAT)
        place->offset = MAX(place->offset, header->end);
}

/* An event that may be inside a compressed transaction. */
static bool take_content(BinlogDecoder *decoder, const Header *header, Cursor body, GError **error)
{
    switch (header->type) {
    case BINLOG_TABLE_MAP:
    case BINLOG_XID:
    case BINLOG_XA_PREPARE:
    case BINLOG_QUERY:
    case BINLOG_COMPRESSED_QUERY:
    case BINLOG_EXECUTE_LOAD:
        return groups_take(decoder->groups, header->type, header->flags & FLAG_THREAD_SPECIFIC,
                           body, error);
    case BINLOG_INCIDENT:
        return error_set(error, ERROR_GAP,
                         "the source reports that changes are missing from its binlog");
    case BINLOG_STOP:
    case BINLOG_INTVAR:
    case BINLOG_RAND:
    case BINLOG_USER_VAR:
    case BINLOG_BEGIN_LOAD:
    case BINLOG_APPEND_BLOCK:
    case BINLOG_DELETE_FILE:
    case BINLOG_ROWS_QUERY:
    case BINLOG_PREVIOUS_GTIDS:
    case BINLOG_TRANSACTION_CONTEXT:
    case BINLOG_VIEW_CHANGE:
    case BINLOG_ANNOTATE_ROWS:
    case BINLOG_CHECKPOINT:
    case BINLOG_GTID_LIST:
    case BINLOG_START_ENCRYPTION:
        return true;
    default:
        if (binlog_is_rows_event(header->type))
            return groups_take(decoder->groups, header->type, header->flags & FLAG_THREAD_SPECIFIC,
                               body, error);
        if (header->flags & FLAG_IGNORABLE)
            return true;
        error_set(error, ERROR_FAILED,
                  "the source's binlog has an event of type %u, which lockstep does not know",
                  header->type);
        return error_hint(error, "use a release of lockstep that supports this server's version");
    }
}

bool binlog_decoder_feed(BinlogDecoder *decoder, Cursor event, GError **error)
{
    Cursor body = event;
    Header header = read_header(&body);
    if (header.type == BINLOG_FORMAT)
        return take_format(decoder, &header, body, error);
    if (header.type == BINLOG_HEARTBEAT || header.type == BINLOG_HEARTBEAT_V2) {
        take_heartbeat(decoder, &header);
        return true;
    }
    size_t trailer = decoder->checksums ? CHECKSUM_SIZE : 0;
    if (body.overrun || header.size != cursor_left(&event) || cursor_left(&body) < trailer)
        return binlog_fail_malformed("an event", error);
    body.end -= trailer;
    if (header.type == BINLOG_ROTATE)
        return take_rotate(decoder, body, error);
    if (header.flags & FLAG_ARTIFICIAL)
        return take_content(decoder, &header, body, error);
    if (trailer &&
        load_le(body.end, trailer) != crc32_z(0, (const Bytef *)event.next, body.end - event.next))
        return error_set(error, ERROR_FAILED,
                         "the source's binlog is damaged: a checksum fails in file number %u after "
                         "offset %" G_GUINT64_FORMAT,
                         decoder->place.file, decoder->place.offset);
    if (!advance(decoder, &header, error))
        return false;
    switch (header.type) {
    case BINLOG_GTID:
    case BINLOG_ANONYMOUS_GTID:
    case BINLOG_TAGGED_GTID:
    case BINLOG_MARIADB_GTID:
        return take_gtid(decoder, &header, body, error);
    case BINLOG_PAYLOAD:
        return decoder->unpacking = payload_start(decoder->payload, body, error);
    default:
        return take_content(decoder, &header, body, error);
    }
}

bool binlog_decoder_next(BinlogDecoder *decoder, Arena *arena, Event *event, GError **error)
{
    while (groups_next(decoder->groups, arena, event, error)) {
        if (event->kind || !decoder->unpacking)
            return true;
        Cursor inner;
        if (!payload_next(decoder->payload, &inner, error))
            return false;
        decoder->unpacking = cursor_left(&inner);
        Header header = read_header(&inner);
        if (decoder->unpacking && !take_content(decoder, &header, inner, error))
            return false;
    }
    return false;
}

void binlog_decoder_idle(BinlogDecoder *decoder, Arena *arena, Event *event)
{
    if (decoder->described)
        groups_idle(decoder->groups, arena, event);
}
