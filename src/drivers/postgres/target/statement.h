/* The SQL that applies changes. Values are always parameters: one for each column that matters, as
 * a scalar for one row or as an array for a set. */
#pragma once

#include "drivers/postgres/parts.h"

/* What a statement does with a column. */
enum {
    USE_WRITE = 1,     /* inserts or sets its new value */
    USE_FIND = 2,      /* finds the row by its old value */
    USE_FIND_NULL = 4, /* the same, and a scalar's value is NULL or an array may hold NULL */
    USE_REQUIRE = 8,   /* an identity that cannot be set: its new value must be there already */
};

/* Everything that a statement's text depends on. The bytes of a Shape are its cache key. */
typedef struct {
    const Table *table;
    uint8_t kind; /* ChangeKind */
    bool many;    /* parameters are arrays */
    bool cascade;
    bool reinsert;   /* an update done as a delete and an insert, to change an identity column */
    bool self_check; /* it raises an error unless it touches `count` rows, its last parameter */
    uint8_t uses[];  /* for each column */
} Shape;

size_t shape_size(const Table *table);
/* Fills in a Shape of shape_size(set->table) bytes. */
void shape_describe(Shape *shape, const ChangeSet *set, bool self_check);
/* It has no key to go by, so its plan should be made for each execution's values. */
bool shape_matches_whole_rows(const Shape *shape);
/* Parameters come by column: its new value if written or required, then its old one if found by. */
char *shape_sql(const Shape *shape);
