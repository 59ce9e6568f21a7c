/* What a user says of a CSV file, where the file itself leaves a doubt. Zeroed, it says nothing. */
#pragma once

#include <stdbool.h>

typedef enum {
    MARK_POINT = 1,
    MARK_COMMA,
} DecimalMark;

typedef enum {
    ORDER_DAY_FIRST = 1,
    ORDER_MONTH_FIRST,
} DateOrder;

typedef enum {
    ROWS_SKIP = 1,
    ROWS_KEEP,
} RowChoice;

typedef struct {
    const char *null_as, *encoding;
    char delimiter;
    bool header, no_header;
    unsigned skip_lines;
    char **skipped_columns; /* names, or numbers from 1; NULL-terminated or NULL */
    DecimalMark decimal_mark;
    DateOrder date_order;
    RowChoice empty_rows, total_rows;
} CsvOptions;
