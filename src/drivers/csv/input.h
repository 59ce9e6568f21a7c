/* A text file or a pipe as UTF-8, whose start can be looked at before it is read. A byte-order mark
 * gives its encoding. What is no character of that comes out as invalid UTF-8. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "model/value.h"

typedef struct CsvInput CsvInput;

/* "-" is standard input. `encoding` is for a file without a mark; NULL: UTF-8. */
CsvInput *csv_input_open(const char *path, const char *encoding, GError **error);
void csv_input_free(CsvInput *input);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CsvInput, csv_input_free)

/* The start of what is left, followed by a NUL. */
Value csv_input_head(const CsvInput *input);
/* Passes over a line of the head. False if that has none left. */
bool csv_input_skip_line(CsvInput *input);
/* All that is left. `input` owns it. */
FILE *csv_input_stream(CsvInput *input);
