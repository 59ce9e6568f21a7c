#include "engine/past/past_undo.h"

#include <unistd.h>

#include "base/file.h"
#include "engine/verify/verify_sort.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    BLOCK_BYTES = 256 << 10,
    BUFFERED_BYTES = 4 << 20, /* by all tables together */
    MARK_BITS = 1 << 26,
    SORTED_IN_MEMORY = 1 << 17,
    FIELD_HEADER = 5, /* a value's state and size */
};

/* Its row follows, unless it is an after image. */
typedef struct {
    Hash hash;
    uint64_t transaction; /* 0: a present row */
    uint64_t size : 63, after : 1;
} Record;

typedef struct {
    uint64_t offset, size;
} Block;

struct Undo {
    GPtrArray *tables;
    uint8_t *marks; /* a bit for each after image's hash */
    uint64_t transaction;
    GHashTable *abandoned;
    GString *scratch;

    GMutex lock; /* guards the rest, and the tables' `buffer` and `blocks` */
    size_t buffered;
    int fd;
    uint64_t file_size;
};

struct UndoTable {
    Undo *undo;
    const Table *table;
    unsigned number;
    GArray *blocks;
    GString *buffer; /* or NULL */
    bool finishing;  /* its records stay where they are */
};

static void drop_buffer(UndoTable *table)
{
    if (table->buffer)
        g_string_free(g_steal_pointer(&table->buffer), TRUE);
}

static void table_free(gpointer data)
{
    UndoTable *table = data;
    drop_buffer(table);
    g_array_unref(table->blocks);
    g_free(table);
}

Undo *undo_new(void)
{
    Undo *undo = g_new(Undo, 1);
    *undo = (Undo){.tables = g_ptr_array_new_with_free_func(table_free),
                   .marks = g_malloc0(MARK_BITS / 8),
                   .abandoned = g_hash_table_new(NULL, NULL),
                   .scratch = g_string_new(NULL),
                   .fd = -1};
    g_mutex_init(&undo->lock);
    return undo;
}

void undo_free(Undo *undo)
{
    g_ptr_array_unref(undo->tables);
    g_free(undo->marks);
    g_hash_table_unref(undo->abandoned);
    g_string_free(undo->scratch, TRUE);
    g_mutex_clear(&undo->lock);
    if (undo->fd >= 0)
        close(undo->fd);
    g_free(undo);
}

UndoTable *undo_add_table(Undo *undo, const Table *table)
{
    UndoTable added = {undo, table, undo->tables->len,
                       .blocks = g_array_new(FALSE, FALSE, sizeof(Block))};
    g_ptr_array_add(undo->tables, g_memdup2(&added, sizeof added));
    return undo->tables->pdata[added.number];
}

void undo_begin(Undo *undo)
{
    undo->transaction++;
}

void undo_abandon(Undo *undo)
{
    if (undo->transaction)
        g_hash_table_add(undo->abandoned, GSIZE_TO_POINTER(undo->transaction));
}

static bool spill(UndoTable *table, GError **error)
{
    Undo *undo = table->undo;
    if (!table->buffer || table->finishing)
        return true;
    Block block = {undo->file_size, table->buffer->len};
    if ((undo->fd < 0 && (undo->fd = file_open_scratch(scratch_folder(), error)) < 0) ||
        !file_write_all(undo->fd, table->buffer->str, block.size, scratch_folder(), error))
        return error_hint(error, "set TMPDIR to a folder with room for the changes to undo");
    g_array_append_val(table->blocks, block);
    undo->file_size += block.size;
    undo->buffered -= block.size;
    drop_buffer(table);
    return true;
}

static bool keep_records(UndoTable *table, const GString *records, GError **error)
{
    Undo *undo = table->undo;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&undo->lock);
    table->buffer = table->buffer ?: g_string_new(NULL);
    bytes_put(table->buffer, records->str, records->len);
    undo->buffered += records->len;
    if (undo->buffered < BUFFERED_BYTES)
        return table->buffer->len < BLOCK_BYTES || spill(table, error);
    for (unsigned i = 0; i < undo->tables->len; i++)
        if (!spill(undo->tables->pdata[i], error))
            return false;
    return true;
}

/* Returns the number of its mark. */
static size_t append_record(GString *out, const UndoTable *table, const Value *row, Record record)
{
    size_t start = out->len + sizeof record, size = 0;
    for (unsigned i = 0; i < table->table->column_count; i++)
        size += FIELD_HEADER + row[i].size;
    char *to = bytes_extend(out, sizeof record + size) + sizeof record;
    for (unsigned i = 0; i < table->table->column_count; i++) {
        store_be(to, (uint64_t)row[i].state << 32 | row[i].size, FIELD_HEADER);
        to = mempcpy(to + FIELD_HEADER, row[i].size ? row[i].data : "", row[i].size);
    }
    XXH128_hash_t hash = XXH3_128bits(out->str + start, size);
    record.hash = (Hash){hash.high64, hash.low64};
    record.size = record.after ? 0 : size;
    memcpy(out->str + start - sizeof record, &record, sizeof record);
    out->len = start + record.size;
    return (hash.low64 + table->number) % MARK_BITS;
}

bool undo_add_image(UndoTable *table, const Value *row, bool after, GError **error)
{
    Undo *undo = table->undo;
    size_t mark = append_record(g_string_truncate(undo->scratch, 0), table, row,
                                (Record){.transaction = undo->transaction, .after = after});
    undo->marks[mark / 8] |= after << mark % 8;
    return keep_records(table, undo->scratch, error);
}

static bool take_present(RowSink *base, const Value *values, size_t count, size_t bytes,
                         GError **error)
{
    UndoSink *sink = (UndoSink *)base;
    unsigned width = sink->table->table->column_count;
    arena_reset(&sink->arena);
    g_string_truncate(sink->aside, 0);
    Value *passed = arena_new(&sink->arena, Value, count * width);
    size_t passed_count = 0;
    for (size_t i = 0; i < count; i++) {
        size_t start = sink->aside->len;
        size_t mark = append_record(sink->aside, sink->table, values + i * width, (Record){0});
        if (sink->table->undo->marks[mark / 8] >> mark % 8 & 1)
            continue;
        sink->aside->len = start;
        memcpy(passed + passed_count++ * width, values + i * width, width * sizeof *values);
    }
    return (!sink->aside->len || keep_records(sink->table, sink->aside, error)) &&
           sink->output->rows(sink->output, passed, passed_count, bytes, error);
}

void undo_sink_init(UndoSink *sink, UndoTable *table, RowSink *output)
{
    *sink = (UndoSink){{take_present, NULL}, output, table, g_string_new(NULL), {0}};
}

void undo_sink_clear(UndoSink *sink)
{
    g_string_free(sink->aside, TRUE);
    arena_clear(&sink->arena);
}

/* Three passes in sequence: the records' hashes are sorted, which brings equal rows together; the
 * numbers of the records that remain are sorted; and those records are read in their order. */
typedef struct {
    UndoTable *table;
    RowSink *output;
    const Stop *stop;

    unsigned next_block;
    GString *block;
    Cursor rest;     /* of the block, or last of the table's buffer */
    uint64_t number; /* of `record`, from 1; 0 after the last */
    Record record;
    const char *row;

    Hash hash;       /* of the rows being counted */
    int64_t count;   /* how many of them there were */
    uint64_t sample; /* a record that holds one */
    Sorter *remaining;

    GArray *batch; /* Value */
    size_t batch_rows;
    Arena arena;
} Finisher;

static bool read_block(Finisher *finisher, GError **error)
{
    const UndoTable *table = finisher->table;
    unsigned index = finisher->next_block++;
    if (index == table->blocks->len && table->buffer)
        finisher->rest = cursor_over(table->buffer->str, table->buffer->len);
    if (index >= table->blocks->len)
        return true;
    Block block = g_array_index(table->blocks, Block, index);
    g_string_set_size(finisher->block, block.size);
    finisher->rest = cursor_over(finisher->block->str, block.size);
    return file_read_at(table->undo->fd, finisher->block->str, block.size, block.offset,
                        scratch_folder(), error) &&
           stop_check(finisher->stop, error);
}

static bool next_record(Finisher *finisher, GError **error)
{
    if (finisher->rest.next == finisher->rest.end && !read_block(finisher, error))
        return false;
    const char *header = cursor_take(&finisher->rest, sizeof(Record));
    finisher->number = header ? finisher->number + 1 : 0;
    if (header) {
        memcpy(&finisher->record, header, sizeof(Record));
        finisher->row = cursor_take(&finisher->rest, finisher->record.size);
    }
    return true;
}

static bool end_count(Finisher *finisher, GError **error)
{
    if (finisher->count < 0)
        return error_set(error, ERROR_FAILED,
                         "table %s lacks a row that the log gave it: it was changed without being "
                         "logged, so its past is unknown",
                         finisher->table->table->label);
    for (; finisher->count; finisher->count--)
        if (!sorter_add(finisher->remaining, &(Suspect){.row = finisher->sample}, error))
            return false;
    return true;
}

static bool count_record(void *context, const Suspect *record, GError **error)
{
    Finisher *finisher = context;
    if (memcmp(&record->key, &finisher->hash, sizeof(Hash)) != 0 && !end_count(finisher, error))
        return false;
    finisher->hash = record->key;
    finisher->count += record->side == SIDE_SOURCE ? 1 : -1;
    if (record->side == SIDE_SOURCE)
        finisher->sample = record->row;
    return true;
}

static bool count_records(Finisher *finisher, GError **error)
{
    GHashTable *abandoned = finisher->table->undo->abandoned;
    g_autoptr(Sorter) sorter = sorter_new(SORTED_IN_MEMORY);
    while (next_record(finisher, error)) {
        const Record *record = &finisher->record;
        if (!finisher->number)
            return sorter_drain(sorter, count_record, finisher, finisher->stop, error) &&
                   end_count(finisher, error);
        Suspect entry = {0, record->after ? SIDE_TARGET : SIDE_SOURCE, record->hash,
                         finisher->number};
        if (!g_hash_table_contains(abandoned, GSIZE_TO_POINTER(record->transaction)) &&
            !sorter_add(sorter, &entry, error))
            break;
    }
    return false;
}

static bool give_batch(Finisher *finisher, GError **error)
{
    bool ok = !finisher->batch_rows ||
              finisher->output->rows(finisher->output, (const Value *)finisher->batch->data,
                                     finisher->batch_rows, finisher->arena.size, error);
    finisher->batch_rows = 0;
    g_array_set_size(finisher->batch, 0);
    arena_reset(&finisher->arena);
    return ok;
}

static bool give_record(void *context, const Suspect *wanted, GError **error)
{
    Finisher *finisher = context;
    while (finisher->number < wanted->row)
        if (!next_record(finisher, error))
            return false;
    const char *field = arena_copy(&finisher->arena, finisher->row, finisher->record.size);
    for (unsigned i = 0; i < finisher->table->table->column_count; i++) {
        Value value = {field + FIELD_HEADER, load_be(field + 1, 4), (uint8_t)*field};
        g_array_append_val(finisher->batch, value);
        field = value.data + value.size;
    }
    finisher->batch_rows++;
    return finisher->arena.size < BLOCK_BYTES || give_batch(finisher, error);
}

bool undo_finish(UndoTable *table, RowSink *output, const Stop *stop, GError **error)
{
    g_mutex_lock(&table->undo->lock);
    table->finishing = true;
    table->undo->buffered -= table->buffer ? table->buffer->len : 0;
    g_mutex_unlock(&table->undo->lock);
    g_autoptr(GString) block = g_string_new(NULL);
    g_autoptr(GArray) batch = g_array_sized_new(FALSE, FALSE, sizeof(Value), 1);
    g_autoptr(Sorter) remaining = sorter_new(SORTED_IN_MEMORY);
    Finisher finisher = {table,         output, stop, .block = block, .remaining = remaining,
                         .batch = batch};
    bool ok = count_records(&finisher, error);
    finisher.next_block = 0;
    ok = ok && sorter_drain(remaining, give_record, &finisher, stop, error) &&
         give_batch(&finisher, error);
    arena_clear(&finisher.arena);
    g_mutex_lock(&table->undo->lock);
    drop_buffer(table);
    g_mutex_unlock(&table->undo->lock);
    return ok;
}
