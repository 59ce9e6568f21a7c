/* Finds how a CSV file is laid out, by what it has in common with the table that it is for. */
#pragma once

#include "drivers/csv/input.h"
#include "drivers/csv/options.h"
#include "drivers/csv/reader.h"
#include "model/table.h"

enum {
    SLOT_SKIPPED = -1,
    SLOT_EMPTY = -2, /* it has no name, and must have no value */
};

typedef struct {
    CsvReader *reader;
    char delimiter;
    bool header;     /* `first` is one */
    bool padded;     /* spaces after a delimiter are no part of a field */
    CsvRecord first; /* the first that is not blank */
    Table *table;    /* the columns that the file has, in its order */
    int *slots;      /* for each field: its column there, or a SLOT_ */
    size_t width;
} CsvLayout;

/* Reads the first record. `name` is borrowed. */
bool csv_layout_find(CsvLayout *layout, CsvInput *input, const char *name, const Table *table,
                     const CsvOptions *options, GError **error);
void csv_layout_clear(CsvLayout *layout);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CsvLayout, csv_layout_clear)

/* True if no field has more than spaces, outside quotes or between them. */
bool csv_record_is_empty(const CsvRecord *record);
/* Fails, with its line, unless the field is UTF-8. */
bool csv_check_encoding(const CsvReader *reader, const CsvRecord *record, size_t field,
                        GError **error);
