/* What the files of the ledger give each other. */
#pragma once

#include "engine/ledger/ledger.h"

#define LEDGER_FORMAT 1

/* Unsigned numbers are stored with the same bits in signed columns. */
static inline uint64_t ledger_number(const char *text)
{
    return (uint64_t)g_ascii_strtoll(text, NULL, 10);
}

/* The column "number", as the target spells it. */
static inline const char *number_column(const Connection *target)
{
    return target->own_syntax.number ?: "number";
}

/* ledger_sql.c. It fails for a ledger of a later format. */
bool ledger_exists(Connection *target, bool *exists, GError **error);
/* `values` has `width` texts for each row. `into` is a table, perhaps with a list of columns. */
bool ledger_insert(Connection *target, const char *into, unsigned width, const GPtrArray *values,
                   GError **error);

/* ledger_tables.c */
bool ledger_read_tables(Connection *target, const char *pipeline, Ledger *ledger, GError **error);
bool ledger_claim_tables(Connection *target, const Job *job, GError **error);
