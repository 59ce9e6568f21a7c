/* Writes rows as CSV: commas, and quotes only where they are needed. A value that spells the NULL
 * marker is quoted, and so stays a value. */
#pragma once

#include "base/error.h"
#include "model/table.h"

typedef enum {
    CSV_STANDARD, /* RFC 4180; bytes as \x00ff, instants with +00 */
    CSV_POSTGRES, /* for COPY ... (FORMAT csv) */
    /* For LOAD DATA ... FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '"' in a UTC session:
     * backslash escapes, bytes as they are, booleans as 0 and 1. MySQL, unlike MariaDB, takes bytes
     * that are not UTF-8 only with CHARACTER SET binary. */
    CSV_MYSQL,
} CsvDialect;

/* Zeroed, it is standard CSV. */
typedef struct {
    CsvDialect dialect;
    const char *null_as; /* NULL: an empty field, or \N for MySQL */
    bool crlf;
    bool tags_misfits; /* writes them as \integer:5, so that csv_value_read gets them back */
} CsvStyle;

/* Fails with ERROR_USAGE if the NULL marker could not be read back. */
bool csv_style_check(const CsvStyle *style, GError **error);

void csv_append_header(GString *out, const CsvStyle *style, const Table *table);
/* `count` rows, as a RowSink gets them. */
void csv_append_rows(GString *out, const CsvStyle *style, const Table *table, const Value *values,
                     size_t count);
