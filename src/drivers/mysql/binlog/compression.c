/* Buffers grow with what really comes out, not with what a header promises. */
#include "drivers/mysql/binlog/compression.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum {
    STEP_SIZE = 1 << 20,
    /* MariaDB's first byte */
    LENGTH_SIZE_MASK = 7,
    WITHOUT_WRAPPER = 8,
    METHOD_ZLIB = 8,
    /* The numbered fields before a payload */
    PAYLOAD_END = 0,
    PAYLOAD_METHOD = 2,
    METHOD_ZSTD = 0,
};

bool binlog_inflate(Cursor packed, GString *out)
{
    unsigned header = cursor_be(&packed, 1);
    uint64_t size = cursor_be(&packed, header & LENGTH_SIZE_MASK);
    z_stream stream = {.next_in = (const Bytef *)packed.next, .avail_in = cursor_left(&packed)};
    if (header >> 4 != METHOD_ZLIB || size > UINT32_MAX ||
        inflateInit2(&stream, header & WITHOUT_WRAPPER ? -MAX_WBITS : MAX_WBITS) != Z_OK)
        return false;
    int status = Z_OK;
    while (status == Z_OK && stream.total_out <= size) {
        stream.avail_out = MIN(size + 1 - stream.total_out, STEP_SIZE);
        stream.next_out = (Bytef *)bytes_extend(out, stream.avail_out);
        status = inflate(&stream, Z_NO_FLUSH);
        out->len -= stream.avail_out;
    }
    bool complete = status == Z_STREAM_END && stream.total_out == size;
    inflateEnd(&stream);
    return complete;
}

struct Payload {
    ZSTD_DCtx *context;
    ZSTD_inBuffer input;
    bool compressed;
    GString *event;
};

Payload *payload_new(void)
{
    Payload *payload = g_new0(Payload, 1);
    payload->event = g_string_new(NULL);
    return payload;
}

void payload_free(Payload *payload)
{
    ZSTD_freeDCtx(payload->context);
    g_string_free(payload->event, TRUE);
    g_free(payload);
}

static bool fail_malformed(GError **error)
{
    return binlog_fail_malformed("a compressed transaction", error);
}

bool payload_start(Payload *payload, Cursor body, GError **error)
{
    payload->compressed = false;
    for (uint64_t field; (field = cursor_packed(&body)) != PAYLOAD_END;) {
        Cursor value = cursor_part(&body, cursor_packed(&body));
        if (field == PAYLOAD_METHOD)
            payload->compressed = cursor_packed(&value) == METHOD_ZSTD;
    }
    payload->input = (ZSTD_inBuffer){body.next, cursor_left(&body), 0};
    payload->context = payload->context ?: ZSTD_createDCtx();
    if (body.overrun || !payload->context)
        return fail_malformed(error);
    ZSTD_DCtx_reset(payload->context, ZSTD_reset_session_only);
    return true;
}

/* Lengthens the event to `size`. False if the payload ends first, or is malformed. */
static bool unpack(Payload *payload, size_t size)
{
    ZSTD_inBuffer *input = &payload->input;
    while (payload->event->len < size) {
        size_t step = MIN(size - payload->event->len, STEP_SIZE), read = input->pos;
        ZSTD_outBuffer output = {bytes_extend(payload->event, step), step, 0};
        if (!payload->compressed) {
            output.pos = MIN(step, input->size - read);
            memcpy(output.dst, (const char *)input->src + read, output.pos);
            input->pos += output.pos;
        } else if (ZSTD_isError(ZSTD_decompressStream(payload->context, &output, input))) {
            return false;
        }
        payload->event->len -= step - output.pos;
        if (!output.pos && input->pos == read)
            return false;
    }
    return true;
}

bool payload_next(Payload *payload, Cursor *event, GError **error)
{
    GString *buffer = g_string_truncate(payload->event, 0);
    bool complete = unpack(payload, BINLOG_HEADER_SIZE) &&
                    unpack(payload, load_le(buffer->str + BINLOG_SIZE_AT, 4));
    *event = cursor_over(buffer->str, buffer->len);
    return complete || !buffer->len || fail_malformed(error);
}
