/* Loads anyone's CSV file into a table that exists, in one transaction, as any client would: its
 * triggers and constraints act, and lockstep records nothing. */
#pragma once

#include "drivers/csv/options.h"
#include "drivers/driver.h"

typedef struct {
    const char *path;     /* "-": standard input */
    const char *table;    /* as the user spells it; NULL: after the file */
    const char *database; /* stands for the schema in an engine that has none */
    IfExists if_exists;
    CsvOptions options;

    /* The result. */
    const char *label;
    uint64_t rows;
} CsvImport;

bool import_csv(CsvImport *import, const Endpoint *target, Stop *stop, GError **error);
