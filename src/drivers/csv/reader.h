/* Splits a CSV file into records, holding only one at a time. It skips a UTF-8 byte-order mark, and
 * takes LF, CRLF or CR for a line's end. The fields' bytes come as they are. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "model/value.h"

typedef struct CsvReader CsvReader;

/* Zeroed, it is RFC 4180. */
typedef struct {
    char delimiter;        /* 0: a comma */
    bool bare_quotes;      /* a quote inside an unquoted field is text, not an error */
    bool spaced_quotes;    /* spaces around a field's quotes are passed over */
    uint64_t lines_before; /* that the file had before where it stands */
    size_t record_limit;   /* bytes; 0: 2 GiB */
    size_t buffer_size;    /* to begin with; 0: the default */
} CsvSyntax;

typedef struct {
    Value text; /* without its quotes */
    bool quoted;
} CsvField;

/* Valid until the next is read. A blank line is one empty field, unquoted. */
typedef struct {
    const CsvField *fields;
    size_t count;  /* 0 at the end of the file */
    uint64_t line; /* where it starts, from 1 */
} CsvRecord;

/* Borrows the file, and its name for messages. */
CsvReader *csv_reader_new(FILE *file, const char *name, CsvSyntax syntax);
void csv_reader_free(CsvReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CsvReader, csv_reader_free)

/* Errors begin "NAME, line N: ". */
bool csv_reader_next(CsvReader *reader, CsvRecord *record, GError **error);
/* Sets such an error about the last record. */
bool csv_reader_fail(const CsvReader *reader, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* The same about another line. */
bool csv_reader_fail_at(const CsvReader *reader, uint64_t line, GError **error, const char *cause);
