/* Compares every value of every row of two snapshots, in bounded memory. Values are equal
 * when their canonical bytes are, except that between two engines -0.0 equals 0. */
#pragma once

#include "engine/adapt/adapt.h"
#include "model/progress.h"

typedef enum {
    DIFFERENCE_MISSING, /* on the source only */
    DIFFERENCE_EXTRA,   /* on the target only */
    DIFFERENCE_DIFFERENT,
    DIFFERENCE_KINDS,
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
    Adapter *adapter;     /* owned; for the source's rows. NULL if they are compared as they are */
    const Lookup *lookup; /* borrowed: only its rows are compared. NULL for all */
    TableProgress *progress; /* borrowed: counts the source's rows. May be NULL */

    /* Why the rest is void. ERROR_RETRY if the table was rewritten or wanted by someone's DDL. */
    GError *failure;
    uint64_t source_rows, target_rows, missing, extra, different;
    GPtrArray *samples; /* Sample: a few of each kind */
} Comparison;

/* Takes its own references. */
Comparison *comparison_new(const Table *source, const Table *target);
void comparison_free(Comparison *comparison);
/* False if the target has no such table, even for an empty source. */
bool comparison_equal(const Comparison *comparison);

/* An array that owns its comparisons. */
GPtrArray *comparisons_new(void);

typedef struct Scanner Scanner;
typedef struct RowTaker RowTaker;

/* Fills in the scanner's comparisons, once. A table that cannot be read fails alone. With `taker`,
 * that is given each differing row. */
bool verify_run(Scanner *scanner, RowTaker *taker, bool with_samples, GError **error);
