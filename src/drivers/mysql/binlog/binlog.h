/* The binlog's vocabulary: event and column types, and its little-endian fields. The files in and
 * below this folder decode events and never talk to a server; those in source/ do. */
#pragma once

#include "model/change.h"

/* Every event starts with: time 4, type 1, server 4, size 4, end offset 4, flags 2. */
enum {
    BINLOG_HEADER_SIZE = 19,
    BINLOG_TYPE_AT = 4,
    BINLOG_SIZE_AT = 9,
    BINLOG_FIRST_OFFSET = 4,
};

typedef enum {
    BINLOG_QUERY = 2,
    BINLOG_STOP = 3,
    BINLOG_ROTATE = 4,
    BINLOG_INTVAR = 5,
    BINLOG_APPEND_BLOCK = 9,
    BINLOG_DELETE_FILE = 11,
    BINLOG_RAND = 13,
    BINLOG_USER_VAR = 14,
    BINLOG_FORMAT = 15,
    BINLOG_XID = 16,
    BINLOG_BEGIN_LOAD = 17,
    BINLOG_EXECUTE_LOAD = 18,
    BINLOG_TABLE_MAP = 19,
    BINLOG_WRITE_ROWS_V1 = 23, /* each kind of WRITE is followed by its UPDATE and DELETE */
    BINLOG_INCIDENT = 26,
    BINLOG_HEARTBEAT = 27,
    BINLOG_ROWS_QUERY = 29,
    BINLOG_WRITE_ROWS = 30,
    BINLOG_GTID = 33,
    BINLOG_ANONYMOUS_GTID = 34,
    BINLOG_PREVIOUS_GTIDS = 35,
    BINLOG_TRANSACTION_CONTEXT = 36,
    BINLOG_VIEW_CHANGE = 37,
    BINLOG_XA_PREPARE = 38,
    BINLOG_PARTIAL_UPDATE_ROWS = 39,
    BINLOG_PAYLOAD = 40,
    BINLOG_HEARTBEAT_V2 = 41,
    BINLOG_TAGGED_GTID = 42,
    /* MariaDB's own */
    BINLOG_ANNOTATE_ROWS = 160,
    BINLOG_CHECKPOINT = 161,
    BINLOG_MARIADB_GTID = 162,
    BINLOG_GTID_LIST = 163,
    BINLOG_START_ENCRYPTION = 164,
    BINLOG_COMPRESSED_QUERY = 165,
    BINLOG_COMPRESSED_WRITE_ROWS_V1 = 166,
    BINLOG_COMPRESSED_WRITE_ROWS = 169,
} BinlogEventType;

typedef enum {
    FIELD_TINY = 1,
    FIELD_SHORT = 2,
    FIELD_LONG = 3,
    FIELD_FLOAT = 4,
    FIELD_DOUBLE = 5,
    FIELD_OLD_TIMESTAMP = 7,
    FIELD_LONGLONG = 8,
    FIELD_INT24 = 9,
    FIELD_DATE = 10,
    FIELD_OLD_TIME = 11,
    FIELD_OLD_DATETIME = 12,
    FIELD_YEAR = 13,
    FIELD_VARCHAR = 15,
    FIELD_BIT = 16,
    FIELD_TIMESTAMP = 17,
    FIELD_DATETIME = 18,
    FIELD_TIME = 19,
    FIELD_COMPRESSED_BLOB = 140,
    FIELD_COMPRESSED_VARCHAR = 141,
    FIELD_VECTOR = 242,
    FIELD_JSON = 245,
    FIELD_DECIMAL = 246,
    FIELD_ENUM = 247,
    FIELD_SET = 248,
    FIELD_BLOB = 252,
    FIELD_STRING = 254,
    FIELD_GEOMETRY = 255,
} BinlogFieldType;

static inline uint64_t load_le(const void *from, size_t width)
{
    const uint8_t *bytes = from;
    uint64_t number = 0;
    while (width--)
        number = number << 8 | bytes[width];
    return number;
}

static inline void bytes_put_le(GString *buffer, uint64_t number, size_t width)
{
    number = GUINT64_TO_LE(number);
    bytes_put(buffer, &number, width);
}

static inline uint64_t cursor_le(Cursor *cursor, size_t width)
{
    const char *data = cursor_take(cursor, width);
    return data ? load_le(data, width) : 0;
}

static inline size_t cursor_left(const Cursor *cursor)
{
    return cursor->end - cursor->next;
}

/* The protocol's length-encoded integer. */
static inline uint64_t cursor_packed(Cursor *cursor)
{
    uint64_t first = cursor_le(cursor, 1);
    return first < 252 ? first : cursor_le(cursor, first == 252 ? 2 : first == 253 ? 3 : 8);
}

/* The next `size` bytes, as a cursor of their own. On overrun it is empty, and overrun too. */
static inline Cursor cursor_part(Cursor *cursor, size_t size)
{
    const char *data = cursor_take(cursor, size);
    return data ? cursor_over(data, size) : *cursor;
}

static inline bool bit_is_set(const char *bitmap, size_t bit)
{
    return (uint8_t)bitmap[bit / 8] >> bit % 8 & 1;
}

static inline bool binlog_fail_malformed(const char *what, GError **error)
{
    return error_set(error, ERROR_FAILED, "the source sent %s that lockstep does not understand",
                     what);
}
