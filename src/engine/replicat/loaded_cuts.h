/* The cuts of tables that were loaded outside a pipeline: by `import`, by `copy --scn` or by a
 * direct load. Replicats obey them. They are all kept in the ledger as an import's are, so whatever
 * overwrites a table forgets its cut. */
#pragma once

#include "engine/ledger/ledger.h"

typedef struct {
    const char *schema, *name; /* interned */
    /* The table has every change up to `low`. If it was loaded in parts, at different moments, it
     * may have those up to `high`. */
    Csn low, high;
    char mark[24]; /* differs for each load */
    bool mixed;    /* a Replicat wrote to it meanwhile, so no change may be left out */
} LoadedCut;

/* Call it outside a transaction, before rows of the source with that identity are loaded into an
 * array of Table. A table that is empty loses its cut; with `partial`, which says that other loads
 * may bring the rest of its rows, only if it had rows. Fails for a table of a pipeline. */
bool loaded_cuts_begin(Connection *target, const char *source, const GPtrArray *tables,
                       bool partial, GError **error);
/* Within the transaction that completes the table's load. */
bool loaded_cut_record(Connection *target, const Table *table, Csn cut, uint64_t rows,
                       GError **error);

/* The cuts from that source, by table_name_key. */
GHashTable *loaded_cuts_read(Connection *target, const char *source, GError **error);
/* Fails if a pipeline follows the table. */
bool loaded_table_is_free(const Ledger *ledger, const Table *table, GError **error);
