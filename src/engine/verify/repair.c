#include "engine/verify/repair.h"

#include <unistd.h>

#include "base/file.h"
#include "engine/adapt/adapt_log.h"
#include "engine/apply/fold.h"
#include "engine/verify/repair_lookup.h"

enum {
    BUFFER_BYTES = 256 * 1024,
    BATCH_BYTES = 8 << 20,
    BYTES_PER_CHANGE = 96,
};

/* In the order in which they are written, which frees unique values before they are used again. */
typedef enum {
    LIST_STRAYS, /* extra rows whose key others have too */
    LIST_EXTRA,
    LIST_DIFFERENT,
    LIST_MISSING,
    LIST_COUNT,
} List;

/* A record in the file: the link to the one before it in its list, then each value's size and
 * bytes. */
typedef struct {
    uint64_t offset, size; /* 0 for no record */
} Link;

typedef struct {
    Link last[LIST_COUNT];
    uint64_t counts[DIFFERENCE_KINDS];
    Table *keyless; /* the target, with rows found by all their values */
    LoadLog coerced;
    GError *refusal; /* of a value that the target cannot hold */
    bool careful;    /* the target has refused its updates in bulk */
} Mending;

struct Repair {
    RowTaker taker;
    const Job *job;
    const GPtrArray *comparisons;
    Mending *tables;
    int fd;
    GString *buffer;
    uint64_t written;
};

static bool flush(Repair *repair, GError **error)
{
    GString *buffer = repair->buffer;
    if (buffer->len &&
        ((repair->fd < 0 && (repair->fd = file_open_scratch(scratch_folder(), error)) < 0) ||
         !file_write_all(repair->fd, buffer->str, buffer->len, scratch_folder(), error)))
        return error_hint(error, "set TMPDIR to a folder with room for the differing rows");
    repair->written += buffer->len;
    g_string_truncate(buffer, 0);
    return true;
}

static bool store(Repair *repair, Link *last, const Value *row, unsigned width, GError **error)
{
    GString *buffer = repair->buffer;
    size_t start = buffer->len;
    bytes_put(buffer, last, sizeof *last);
    for (unsigned i = 0; i < width; i++) {
        bytes_put_be(buffer, row[i].state == VALUE_SET ? row[i].size : UINT32_MAX, 4);
        if (row[i].size)
            bytes_put(buffer, row[i].data, row[i].size);
    }
    *last = (Link){repair->written + start, buffer->len - start};
    return buffer->len < BUFFER_BYTES || flush(repair, error);
}

/* Reads the row that `link` points to, and moves that on. */
static const Value *retrieve(const Repair *repair, Link *link, unsigned width, Arena *arena,
                             GError **error)
{
    char *record = arena_alloc(arena, link->size);
    if (!file_read_at(repair->fd, record, link->size, link->offset, scratch_folder(), error))
        return NULL;
    Cursor cursor = cursor_over(record + sizeof *link, link->size - sizeof *link);
    memcpy(link, record, sizeof *link);
    Value *row = arena_new(arena, Value, width);
    for (unsigned i = 0; i < width; i++) {
        uint32_t size = cursor_be(&cursor, 4);
        row[i] = size == UINT32_MAX ? NULL_VALUE : value_of(cursor_take(&cursor, size), size);
    }
    return row;
}

static bool note_bad_values(Repair *repair, const ScanBatch *batch, size_t row, GError **error)
{
    const Comparison *comparison = repair->comparisons->pdata[batch->comparison];
    Mending *table = &repair->tables[batch->comparison];
    g_auto(Arena) arena = {0};
    g_autoptr(GArray) bad = g_array_new(FALSE, FALSE, sizeof(BadValue));
    adapter_rows(comparison->adapter, batch->unadapted + row * comparison->source->column_count, 1,
                 &arena, bad);
    return !bad->len || table->refusal ||
           !adapter_passes(comparison->adapter, bad, true, &table->refusal) ||
           load_log_add(&table->coerced, repair->job, comparison->adapter, bad, error);
}

static bool wants(RowTaker *taker, unsigned comparison)
{
    return !((Repair *)taker)->tables[comparison].refusal;
}

static bool take(RowTaker *taker, const ScanBatch *batch, size_t index, DifferenceKind kind,
                 bool shared, GError **error)
{
    Repair *repair = (Repair *)taker;
    const Comparison *comparison = repair->comparisons->pdata[batch->comparison];
    const Table *target = comparison->target;
    const Value *row = batch->values + index * target->column_count;
    bool updates = kind == DIFFERENCE_DIFFERENT && row_has_key(target, row);
    if ((updates && batch->side == SIDE_TARGET) ||
        (comparison->lookup && !lookup_covers(comparison->lookup, target, row)))
        return true;
    List list = updates                      ? LIST_DIFFERENT
                : batch->side == SIDE_SOURCE ? LIST_MISSING
                : shared                     ? LIST_STRAYS
                                             : LIST_EXTRA;
    Mending *table = &repair->tables[batch->comparison];
    table->counts[updates                ? DIFFERENCE_DIFFERENT
                  : list == LIST_MISSING ? DIFFERENCE_MISSING
                                         : DIFFERENCE_EXTRA]++;
    return (!batch->bad->len || note_bad_values(repair, batch, index, error)) &&
           store(repair, &table->last[list], row, target->column_count, error);
}

Repair *repair_new(const Job *job, const GPtrArray *comparisons)
{
    Repair *repair = g_new(Repair, 1);
    *repair = (Repair){{wants, take}, job,
                       comparisons,   g_new0(Mending, comparisons->len),
                       .fd = -1,      .buffer = g_string_new(NULL)};
    for (unsigned i = 0; i < comparisons->len; i++)
        repair->tables[i].coerced.occasion = "a repair";
    return repair;
}

void repair_free(Repair *repair)
{
    for (unsigned i = 0; i < repair->comparisons->len; i++) {
        table_unref(repair->tables[i].keyless);
        load_log_clear(&repair->tables[i].coerced);
        g_clear_error(&repair->tables[i].refusal);
    }
    if (repair->fd >= 0)
        close(repair->fd);
    g_string_free(repair->buffer, TRUE);
    g_free(repair->tables);
    g_free(repair);
}

RowTaker *repair_taker(Repair *repair)
{
    return &repair->taker;
}

const uint64_t *repair_counts(const Repair *repair, unsigned comparison)
{
    return repair->tables[comparison].counts;
}

static bool write_list(const Repair *repair, Connection *target, const Table *table, Link link,
                       ChangeKind kind, bool singly, GError **error)
{
    g_auto(Arena) arena = {0};
    g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(Change));
    g_autoptr(GArray) sets = g_array_new(FALSE, FALSE, sizeof(ChangeSet));
    while (link.size) {
        arena_reset(&arena);
        g_array_set_size(changes, 0);
        while (link.size && arena.size + (size_t)changes->len * BYTES_PER_CHANGE < BATCH_BYTES) {
            const Value *row = retrieve(repair, &link, table->column_count, &arena, error);
            if (!row)
                return false;
            Change change = {table, kind == CHANGE_INSERT ? NULL : row,
                             kind == CHANGE_DELETE ? NULL : row, kind, false};
            g_array_append_val(changes, change);
        }
        fold_changes((const Change *)changes->data, changes->len, (FoldRules){.ordered = singly},
                     &arena, g_array_set_size(sets, 0));
        size_t failed;
        if (!target->driver->target->apply(target, (const ChangeSet *)sets->data, sets->len,
                                           COMMIT_NOT, &failed, error))
            return false;
    }
    return true;
}

/* A delete would lose columns of the target's own, and may cascade. */
static bool may_replace(const Connection *target, const Table *table)
{
    for (unsigned i = 0; !target->bypasses_triggers && i < table->column_count; i++)
        if (table->columns[i].referenced)
            return false;
    return !table->partial;
}

/* Rows that have traded unique values can be updated in no order, so they are written anew. */
static bool write_table(Repair *repair, Connection *target, unsigned index, GError **error)
{
    Mending *mending = &repair->tables[index];
    const Table *table = ((const Comparison *)repair->comparisons->pdata[index])->target;
    if (mending->last[LIST_STRAYS].size && !mending->keyless) {
        mending->keyless = table_copy(table);
        mending->keyless->key_count = 0;
    }
    bool replaces = mending->careful && may_replace(target, table);
    const Link *last = mending->last;
    return write_list(repair, target, mending->keyless, last[LIST_STRAYS], CHANGE_DELETE, false,
                      error) &&
           write_list(repair, target, table, last[LIST_EXTRA], CHANGE_DELETE, false, error) &&
           write_list(repair, target, table, last[LIST_DIFFERENT],
                      replaces ? CHANGE_DELETE : CHANGE_UPDATE, mending->careful && !replaces,
                      error) &&
           (!replaces ||
            write_list(repair, target, table, last[LIST_DIFFERENT], CHANGE_INSERT, false, error)) &&
           write_list(repair, target, table, last[LIST_MISSING], CHANGE_INSERT, false, error);
}

bool repair_write(Repair *repair, Connection *target, unsigned first, unsigned count,
                  GError **error)
{
    for (unsigned i = first; i < first + count; i++)
        if (repair->tables[i].refusal)
            return error_pass(error, &repair->tables[i].refusal);
    if (!flush(repair, error))
        return false;
    for (unsigned i = first; i < first + count;) {
        g_autoptr(GError) cause = NULL;
        if (write_table(repair, target, i, &cause)) {
            i++;
            continue;
        }
        bool rejected = error_is(cause, ERROR_REJECTED);
        if (rejected && !target->driver->sql->rollback(target, error))
            return false;
        Mending *table = &repair->tables[i];
        if (!rejected || table->careful || !table->counts[DIFFERENCE_DIFFERENT]) {
            error_context(&cause, "cannot mend %s",
                          ((const Comparison *)repair->comparisons->pdata[i])->source->label);
            return error_pass(error, &cause);
        }
        table->careful = true;
        i = first;
    }
    for (unsigned i = first; i < first + count; i++)
        if (!load_log_commit(&repair->tables[i].coerced, repair->job, error))
            return false;
    return true;
}
