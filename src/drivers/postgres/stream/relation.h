/* What pgoutput's Relation message says of a table, and how that fits the table's route. */
#pragma once

#include "model/route.h"

typedef struct {
    const char *name; /* interned */
    uint32_t type;
    int32_t modifier;
    bool identity;
    int column; /* in the relation's `table`, or -1 */
} Field;

typedef struct {
    const Route *route; /* NULL: passed over */
    const Table *table; /* what its rows come under; NULL until it is bound */
    Csn bound_until;    /* a later change needs it bound again */
    bool has_labels;    /* `table` has an enum */
    unsigned field_count;
    Field fields[]; /* in the order of their attribute numbers */
} Relation;

/* Reads the message from after the table's OID. Free it with g_free. */
Relation *relation_read(Cursor *message, const Route *route);
/* Places the fields for a change at `csn`. Returns why they cannot be, or NULL. A definition that
 * it has to make goes into `tables`, an array that owns them. */
const char *relation_bind(Relation *relation, Csn csn, GPtrArray *tables);

/* Whether a stored value reads the same as either of these base types. */
bool pg_prints_alike(uint32_t type, uint32_t other);
