#include "drivers/export/dump.h"

#include <zstd.h>

#include "model/misfit.h"

#define SIGNATURE "LSDUMP\0\1"

enum {
    SIGNATURE_SIZE = 8,
    HEADER_SIZE = 8,
    LENGTH_LIMIT = 5, /* bytes of a value's length */
    BLOCK_BYTES = 256 * 1024,
    BLOCK_ROWS = 65536,
    BATCH_VALUES = 16384,
    INPUT_BYTES = 128 * 1024,
    /* Level 1 takes nearly twice the CPU time, though it can halve a file of digits. Entropy coding
     * at this level needs a parameter that Zstandard allows only with static linking. */
    LEVEL = -7,
    HASH_LOG = 12,
    MIN_MATCH = 7,
    WINDOW_LOG_LIMIT = 23,
};

struct DumpWriter {
    ZSTD_CCtx *context;
    GString *block; /* its header, still blank, and its values */
    uint32_t rows;
    bool begun;
};

DumpWriter *dump_writer_new(void)
{
    DumpWriter *writer = g_new0(DumpWriter, 1);
    writer->context = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(writer->context, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(writer->context, ZSTD_c_hashLog, HASH_LOG);
    ZSTD_CCtx_setParameter(writer->context, ZSTD_c_minMatch, MIN_MATCH);
    ZSTD_CCtx_setParameter(writer->context, ZSTD_c_checksumFlag, true);
    writer->block = g_string_set_size(g_string_new(NULL), HEADER_SIZE);
    return writer;
}

void dump_writer_free(DumpWriter *writer)
{
    ZSTD_freeCCtx(writer->context);
    g_string_free(writer->block, TRUE);
    g_free(writer);
}

static bool squeeze(DumpWriter *writer, const char *data, size_t size, ZSTD_EndDirective directive,
                    GString *out, GError **error)
{
    ZSTD_inBuffer input = {data, size, 0};
    size_t left;
    do {
        size_t room = ZSTD_CStreamOutSize();
        ZSTD_outBuffer output = {bytes_extend(out, room), room, 0};
        left = ZSTD_compressStream2(writer->context, &output, &input, directive);
        g_string_truncate(out, out->len - (room - output.pos));
        if (ZSTD_isError(left))
            return error_set(error, ERROR_FAILED, "cannot compress: %s", ZSTD_getErrorName(left));
    } while (input.pos < size || (directive == ZSTD_e_end && left));
    return true;
}

static bool end_block(DumpWriter *writer, GString *out, GError **error)
{
    GString *block = writer->block;
    size_t size = block->len;
    if (size > UINT32_MAX)
        return error_set(error, ERROR_FAILED, "a row is larger than 4 GB");
    store_be(block->str, writer->rows, 4);
    store_be(block->str + 4, size - HEADER_SIZE, 4);
    bool ok =
        (writer->begun ||
         squeeze(writer, SIGNATURE, SIGNATURE_SIZE, ZSTD_e_continue, out, error)) &&
        squeeze(writer, block->str, size, writer->rows ? ZSTD_e_continue : ZSTD_e_end, out, error);
    writer->begun = writer->rows != 0;
    writer->rows = 0;
    g_string_truncate(block, HEADER_SIZE);
    return ok;
}

static void put_row(GString *block, const Value *row, unsigned width)
{
    size_t room = 0;
    for (unsigned i = 0; i < width; i++)
        room += LENGTH_LIMIT + (size_t)row[i].size;
    char *to = bytes_extend(block, room);
    for (unsigned i = 0; i < width; i++) {
        uint64_t length = row[i].state == VALUE_SET ? row[i].size + 1ULL : 0;
        for (; length >= 0x80; length >>= 7)
            *to++ = (char)(length | 0x80);
        *to++ = (char)length;
        if (row[i].size)
            to = mempcpy(to, row[i].data, row[i].size);
    }
    block->len = to - block->str;
}

bool dump_append_rows(DumpWriter *writer, const Value *values, size_t count, unsigned width,
                      GString *out, GError **error)
{
    for (size_t i = 0; i < count; i++) {
        put_row(writer->block, values + i * width, width);
        if ((++writer->rows == BLOCK_ROWS || writer->block->len >= BLOCK_BYTES) &&
            !end_block(writer, out, error))
            return false;
    }
    return true;
}

bool dump_end(DumpWriter *writer, GString *out, GError **error)
{
    return (!writer->rows || end_block(writer, out, error)) && end_block(writer, out, error);
}

typedef struct {
    FILE *file;
    const char *name;
    ZSTD_DCtx *context;
    ZSTD_inBuffer input;
    bool frame_ended;
    char *data; /* what `take` got last */
    size_t capacity;
} Reader;

static void reader_clear(Reader *reader)
{
    ZSTD_freeDCtx(reader->context);
    g_free((void *)reader->input.src);
    g_free(reader->data);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reader, reader_clear)

static bool damaged(const Reader *reader, const char *cause, GError **error)
{
    return error_set(error, ERROR_FAILED, "%s is damaged: %s", reader->name, cause);
}

static bool advance(Reader *reader, ZSTD_outBuffer *output, GError **error)
{
    ZSTD_inBuffer *input = &reader->input;
    if (input->pos == input->size)
        *input =
            (ZSTD_inBuffer){input->src, fread((void *)input->src, 1, INPUT_BYTES, reader->file), 0};
    if (ferror(reader->file))
        return error_set_errno(error, "cannot read %s", reader->name);
    size_t before = output->pos;
    size_t left = ZSTD_decompressStream(reader->context, output, input);
    if (ZSTD_isError(left))
        return damaged(reader, ZSTD_getErrorName(left), error);
    reader->frame_ended = !left;
    return input->size || output->pos > before || damaged(reader, "it is cut short", error);
}

/* The buffer grows as bytes arrive, so a length alone claims no memory. */
static bool take(Reader *reader, size_t size, GError **error)
{
    for (ZSTD_outBuffer output = {0}; output.pos < size;) {
        if (output.pos == reader->capacity) {
            size_t capacity = MIN(size, 2 * reader->capacity);
            char *larger = g_try_realloc(reader->data, capacity);
            if (!larger)
                return error_set(error, ERROR_FAILED, "a row of %s does not fit in memory",
                                 reader->name);
            reader->data = larger;
            reader->capacity = capacity;
        }
        output = (ZSTD_outBuffer){reader->data, MIN(size, reader->capacity), output.pos};
        if (!advance(reader, &output, error))
            return false;
    }
    return true;
}

static bool get_value(Cursor *cursor, ValueKind kind, Value *value)
{
    uint64_t length = 0, byte = 0x80;
    for (unsigned i = 0; byte & 0x80; i++) {
        if (i == LENGTH_LIMIT || cursor->next == cursor->end)
            return false;
        byte = (uint8_t)*cursor->next++;
        length |= (byte & 0x7f) << (7 * i);
    }
    *value = length ? value_of(cursor_take(cursor, length - 1), length - 1) : NULL_VALUE;
    if (cursor->overrun || !length || kind >= KIND_BYTES || value->size == NUMBER_SIZE)
        return !cursor->overrun;
    Value content = *value;
    misfit_unwrap(&kind, &content);
    return content.size != value->size;
}

static bool read_block(Reader *reader, const Table *table, size_t rows, size_t size, Value *values,
                       RowSink *sink, GError **error)
{
    Cursor cursor = cursor_over(reader->data, size);
    for (size_t count; rows; rows -= count) {
        count = MIN(rows, BATCH_VALUES / (table->column_count + 1) + 1);
        const char *start = cursor.next;
        Value *value = values;
        for (size_t row = 0; row < count; row++)
            for (unsigned i = 0; i < table->column_count; i++)
                if (!get_value(&cursor, table->columns[i].kind, value++))
                    return damaged(reader, "a value does not fit its block or its column", error);
        if (!sink->rows(sink, values, count, cursor.next - start, error))
            return false;
    }
    return cursor.next == cursor.end || damaged(reader, "a block is longer than its rows", error);
}

static bool read_end(Reader *reader, GError **error)
{
    ZSTD_outBuffer more = {reader->data, 1, 0};
    while (!reader->frame_ended && !more.pos)
        if (!advance(reader, &more, error))
            return false;
    return (!more.pos && reader->input.pos == reader->input.size && getc(reader->file) == EOF) ||
           damaged(reader, "it goes on after its end", error);
}

bool dump_read(FILE *file, const char *name, const Table *table, RowSink *sink, GError **error)
{
    g_auto(Reader) reader = {file,
                             name,
                             ZSTD_createDCtx(),
                             .input.src = g_malloc(INPUT_BYTES),
                             .data = g_malloc(BLOCK_BYTES),
                             .capacity = BLOCK_BYTES};
    ZSTD_DCtx_setParameter(reader.context, ZSTD_d_windowLogMax, WINDOW_LOG_LIMIT);
    if (!take(&reader, SIGNATURE_SIZE, error))
        return false;
    if (memcmp(reader.data, SIGNATURE, SIGNATURE_SIZE) != 0)
        return damaged(&reader, "it does not begin as a dump", error);
    g_autofree Value *values = g_new(Value, BATCH_VALUES + table->column_count);
    while (take(&reader, HEADER_SIZE, error)) {
        size_t rows = load_be(reader.data, 4), size = load_be(reader.data + 4, 4);
        if (!rows && !size)
            return read_end(&reader, error);
        if (rows > BLOCK_ROWS)
            return damaged(&reader, "a block has too many rows", error);
        if (!take(&reader, size, error) ||
            !read_block(&reader, table, rows, size, values, sink, error))
            return false;
    }
    return false;
}
