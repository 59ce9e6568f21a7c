/* Finds the columns of a table that a file's fields are for, by name or by position. */
#pragma once

#include "drivers/csv/options.h"
#include "drivers/csv/reader.h"
#include "model/table.h"

typedef struct {
    const char *name; /* the file's */
    const Table *table;
    const CsvOptions *options;
    GHashTable *exact, *loose; /* a name to its column's position plus one; 0 if two share it */
    Table *stored;
} CsvFinder;

/* It borrows its arguments. */
void csv_finder_init(CsvFinder *finder, const char *file, const Table *table,
                     const CsvOptions *options);
void csv_finder_clear(CsvFinder *finder);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CsvFinder, csv_finder_clear)

/* The table's column that the field names, or -1. */
int csv_find_column(const CsvFinder *finder, Value text);
unsigned csv_count_names(const CsvFinder *finder, const CsvRecord *record);
/* Whether a word of --exclude-column is the field's name or number. `header` may be NULL. */
bool csv_names_field(const char *word, const CsvRecord *header, size_t field);
bool csv_is_skipped(const CsvFinder *finder, const CsvRecord *header, size_t field);
/* The columns that a record without a header is for, by their number; NULL if that fits none. Empty
 * fields at its end need no column. */
const Table *csv_positional_table(const CsvFinder *finder, const CsvRecord *record);
