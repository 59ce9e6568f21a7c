/* A PostgreSQL table's fingerprint, which fingerprint.c reads and trace.c explains. */
#pragma once

#include "drivers/postgres/source/source.h"

/* One line each. Free text is hashed, so it holds no newline. Homes store fingerprints, so parts
 * are only ever added. */
typedef enum {
    PART_COLUMNS,
    PART_KEY,
    PART_TYPES,
    PART_FAMILY,
    PART_LOGGED,
    PART_PUBLISHED,
    PART_IDENTITY,
    PART_FILE,
    PART_STAMPS,
    PART_TOAST,
    PART_WIDTH,     /* how many columns it has ever had */
    PART_FULL,      /* its replica identity is FULL */
    PART_KEY_OWNER, /* the constraint or index */
    PART_TRIMMINGS, /* defaults, nullability, indexes, constraints, parents and bounds */
    PART_ATTRIBUTES,
    PART_COUNT,
} Part;

typedef struct {
    unsigned number;
    uint32_t version; /* the xmin of its pg_attribute row */
    uint32_t stamp;   /* changes whenever its type is altered */
    bool has_missing; /* rows from before it was added read a stored value */
    GStrv type_marks; /* one for each label and composite type within its type */
} Attribute;

typedef struct {
    GStrv parts;
    unsigned part_count;
    Attribute *attributes; /* as the table's columns */
    unsigned attribute_count;
} Print;

Print pg_print_parse(const char *text);
void pg_print_clear(Print *print);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Print, pg_print_clear)

/* False too if one of them lacks the part. */
bool pg_print_differs(const Print *old, const Print *new, Part part);
/* Whether ALTER TABLE may have written the rows anew. Only if pg_print_break finds nothing. */
bool pg_print_rewritten(const Print *old, const Print *new);
/* A difference that calls for loading the table again whatever its columns are, or NULL. */
const char *pg_print_break(const Print *old, const Print *new);

#define PG_REWRITTEN "it was rewritten and a column was altered, which may have changed its values"
