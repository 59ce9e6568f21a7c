/* Where a table's rows go when it is read in bulk: a database, a file or a checksum. */
#pragma once

#include "base/error.h"
#include "model/value.h"

typedef struct RowSink RowSink;
struct RowSink {
    /* `count` rows one after another, each with a value for every column, none absent. They are
     * valid only during the call. `bytes` is about their size. */
    bool (*rows)(RowSink *sink, const Value *values, size_t count, size_t bytes, GError **error);
    /* The same in the engine's own bulk format, unparsed. NULL unless reader and sink have one
     * driver and the same column types; a reader that can, prefers it. */
    bool (*native)(RowSink *sink, const char *data, size_t count, size_t bytes, GError **error);
};
