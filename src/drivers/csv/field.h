/* Reads a field as people and spreadsheets write it, for a column of a known kind. */
#pragma once

#include "drivers/csv/options.h"
#include "model/table.h"

/* Why a field is no value. Both are static strings; zeroed, there is no fault. */
typedef struct {
    const char *cause, *hint;
} CsvFault;

/* What a point in a number says of the file. */
typedef enum {
    POINT_NONE,
    POINT_DOUBTFUL, /* 1.234 */
    POINT_DECIMAL,
} PointUse;

/* True if every text is a value of the column's kind, spaces and all. */
static inline bool csv_takes_any_text(const Column *column)
{
    return column->kind == KIND_TEXT || column->kind == KIND_BYTES;
}

/* Without the spaces, tabs and no-break spaces around it. */
Value csv_trim(Value text);
/* Makes *value, which is valid UTF-8, a value of the column's kind. The column's own limits are
 * left to its driver. */
CsvFault csv_field_read(const CsvOptions *options, const Column *column, Arena *arena,
                        Value *value);
PointUse csv_point_use(Value number);
