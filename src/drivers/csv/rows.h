/* Turns the records of anyone's CSV file into rows. It guesses nothing: where a field has two
 * readings, it fails with the line and the flag that settles it. */
#pragma once

#include "drivers/csv/layout.h"
#include "model/fit.h"
#include "model/sink.h"

/* Gives the sink all rows of the layout's table, and counts them. `checks` has an entry, or NULL,
 * for each column. Some doubts are settled only by the end of the file, so after a failure the sink
 * must forget what it has taken. */
bool csv_rows_read(const CsvLayout *layout, const CsvOptions *options, const ValueCheck *checks,
                   RowSink *sink, uint64_t *count, GError **error);
