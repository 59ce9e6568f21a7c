/* Compares every value of every row of two databases at rest, in bounded memory. Values are equal
 * when their canonical bytes are, except that between two engines -0.0 equals 0. */
#pragma once

#include "engine/adapt.h"

typedef enum {
    DIFFERENCE_MISSING, /* on the source only */
    DIFFERENCE_EXTRA,   /* on the target only */
    DIFFERENCE_DIFFERENT,
} DifferenceKind;

typedef struct {
    char *name;
    char *source, *target; /* as value_append_literal writes them */
} ColumnDifference;

typedef struct {
    DifferenceKind kind;
    char *key;          /* as table_append_key writes it */
    GPtrArray *columns; /* ColumnDifference: those that differ, in a different row */
} Sample;

/* One table to compare, and the result. */
typedef struct {
    /* The same columns in the same order, with the same key. `target` is NULL if the
     * target has no such table: then every row is missing. */
    Table *source, *target;
    Adapter *adapter; /* owned; for the source's rows. NULL if they are compared as they are */

    uint64_t source_rows, target_rows, missing, extra, different;
    GPtrArray *samples; /* Sample: a few of each kind */
} Comparison;

/* Takes its own references. */
Comparison *comparison_new(const Table *source, const Table *target);
void comparison_free(Comparison *comparison);
/* False if the target has no such table, even for an empty source. */
bool comparison_equal(const Comparison *comparison);

/* Told, from any thread, of each stretch of rows read from the source on the first pass. */
typedef void (*VerifyProgress)(void *context, unsigned comparison, size_t rows, size_t bytes);

/* Fills in an array of Comparison, reading each database under one snapshot with up to `jobs`
 * connections. `progress` may be NULL. */
bool verify_run(const Endpoint *source, const Endpoint *target, GPtrArray *comparisons,
                unsigned jobs, VerifyProgress progress, void *context, Stop *stop, GError **error);
