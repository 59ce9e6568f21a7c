/* Undoes changes. A table's old rows are, as a multiset, its present ones, plus every before image,
 * less every after image. So neither keys nor the order of changes matter, and a row that the log
 * does not account for shows as a count below zero.
 *
 * Images are kept in a temporary file once they outgrow a buffer. A present row that may equal an
 * after image is put with them; the others pass straight through. */
#pragma once

#include "base/stop.h"
#include "model/sink.h"
#include "model/table.h"

typedef struct Undo Undo;
typedef struct UndoTable UndoTable;

Undo *undo_new(void);
void undo_free(Undo *undo);
/* `undo` owns the result, and borrows the table. */
UndoTable *undo_add_table(Undo *undo, const Table *table);

/* These come first, from one thread. An image belongs to the transaction that was last begun. */
void undo_begin(Undo *undo);
void undo_abandon(Undo *undo);
bool undo_add_image(UndoTable *table, const Value *row, bool after, GError **error);

/* Takes present rows, on any thread, and gives `output` those that are old for certain. */
typedef struct {
    RowSink sink;
    RowSink *output;
    UndoTable *table;
    GString *aside;
    Arena arena;
} UndoSink;

void undo_sink_init(UndoSink *sink, UndoTable *table, RowSink *output);
void undo_sink_clear(UndoSink *sink);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(UndoSink, undo_sink_clear)

/* Once all present rows have been taken: gives `output` the rest of the old ones. */
bool undo_finish(UndoTable *table, RowSink *output, const Stop *stop, GError **error);
