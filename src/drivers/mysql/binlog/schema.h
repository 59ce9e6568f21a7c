/* What the decoder knows of the source's tables: those that are replicated, and those whose
 * foreign keys' actions can reach one. It moves through the routes' revisions along with the log.
 *
 * The source matches a child to its parent by collation, and the target by bytes. The two agree
 * while the values of both columns are plain ASCII in one letter case, with no trailing space. A
 * spelling records which sorts of characters such a pair of columns has held, so that a cascade
 * can stop rather than miss a child. */
#pragma once

#include "drivers/mysql/binlog/values/charset.h"
#include "model/report.h"
#include "model/route.h"

typedef enum {
    SPELT_LOWER = 1,
    SPELT_UPPER = 2,
    SPELT_UNUSUAL = 4, /* a character that is not printable ASCII */
    SPELT_PADDED = 8,
    SPELT_AT_ALL = 16,
    SPELT_EVERY_WAY = 31,
    SPELT_UNKNOWN = 32, /* the columns have not been looked at */
} Spelt;

typedef enum {
    ACTION_NONE,
    ACTION_CASCADE,
    ACTION_SET_NULL
} Action;

/* What happens to a parent's row. */
typedef enum {
    ON_DELETE,
    ON_UPDATE,
    CAUSE_COUNT
} Cause;

typedef struct {
    const Route *route; /* NULL if it is not replicated */
    const Table *whole; /* unless there is a `table`, only the columns with slots are sure */
    const Table *table; /* what its changes come under, or NULL if they are passed over */
    /* A decoded row has the columns of `table`, and then those that only cascades need. */
    int *slots; /* for each column of `whole`, or -1 */
    unsigned slot_count;
    GPtrArray *links;     /* Link, of which it is the parent */
    GPtrArray *spellings; /* Spelling, of which it is the parent or the child */
} Watched;

typedef struct {
    Watched *parent, *child;
    const ForeignKey *key;
    Action actions[CAUSE_COUNT];
    unsigned *parent_slots, *child_slots; /* set if the child is replicated */
    GPtrArray *spellings[CAUSE_COUNT];    /* those that the action relies on, at every level */
} Link;

typedef struct {
    const Link *link;
    unsigned position; /* in the link's columns */
    unsigned index;    /* in the schema's `spelt` */
    Spelt matters;
} Spelling;

typedef struct {
    const char *database;
    bool folds_names; /* the server takes names that differ in case for one */
    bool mariadb;
    bool logs_cascades;   /* at present; each event says so for itself */
    bool passes_indexes;  /* DDL that leaves columns and rows as they are does not stop it */
    GHashTable *moved;    /* as in Connection, or NULL */
    GHashTable *tables;   /* Watched, by name */
    GHashTable *charsets; /* Charset, by name; the caller adds those of the columns with slots */
    GPtrArray *links, *spellings;
    GString *spelt; /* for each spelling, four bytes that stand for its columns and a Spelt */
    Report *faults; /* cascades that cannot be followed */
    const Watched *faulty; /* a table that one of those would change */

    const Catalog *catalog;
    const GPtrArray *routes;
    Csn known_at;            /* the routes account for the DDL up to here */
    Csn at;                  /* where the decoder is */
    Csn from, until;         /* `tables` holds for the changes past the first, up to the second */
    GHashTable *projections; /* each Watched's `table` by its `whole`, unless it is a route's own */
    GPtrArray *stand_ins;    /* Table, for parents that the catalog does not have as they were */
} BinlogSchema;

/* It borrows `catalog` and `routes`, and stands at the present. */
BinlogSchema *binlog_schema_new(const char *database, bool folds_names, const Catalog *catalog,
                                const GPtrArray *routes);
void binlog_schema_free(BinlogSchema *schema);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BinlogSchema, binlog_schema_free)

/* Takes the definitions that held for a change with that CSN. True if they are others. */
bool binlog_schema_seek(BinlogSchema *schema, Csn csn);
/* For rows that tracing will not explain: has the table loaded again, or a parent's children. */
void binlog_schema_give_up(const BinlogSchema *schema, const Watched *table);

/* A name in the form by which tables are looked up. */
char *binlog_schema_key(const BinlogSchema *schema, const char *name);
bool binlog_schema_is_database(const BinlogSchema *schema, const char *name);
/* A table of its database, or NULL if its changes do not matter. */
Watched *binlog_schema_find(const BinlogSchema *schema, const char *name);

/* links.c. Links the tables, and drops those that do not matter. */
void binlog_schema_link(BinlogSchema *schema);
bool foreign_key_acts(const ForeignKey *key);
/* A key that the server named is renamed along with its table. This is the part that stays. */
const char *foreign_key_stem(const char *name);
/* Column names never depend on case. */
bool column_names_equal(const char *a, const char *b);
void link_free(Link *link);

/* cascade.c */
/* The spelling's place in `spelt`, which is added as unknown if need be. */
unsigned spelling_place(BinlogSchema *schema, const Link *link, unsigned position);
/* Takes from a saved `spelt` what the tables need now, and forgets the rest. */
void spellings_restore(BinlogSchema *schema, Value saved);
bool spelling_is_safe(const BinlogSchema *schema, const Spelling *spelling);
/* Describes the risk, and what removes it. */
Problem *spelling_report(const Spelling *spelling, Report *report);
/* Takes note of a row that the table now holds. */
void spellings_observe(BinlogSchema *schema, const Watched *table, const Value *row);
/* Appends to `changes` what the parent's change does to its replicated children, with the rows in
 * `arena`. `after` is NULL for a delete. */
bool cascades_derive(BinlogSchema *schema, const Watched *parent, const Value *before,
                     const Value *after, Arena *arena, GArray *changes, GError **error);
/* Sets the error from a problem, and returns false. */
bool binlog_fail_with(const Problem *problem, GError **error);
/* The same for a row image that lacks a column. */
bool binlog_fail_absent(const Watched *table, unsigned slot, const char *what, GError **error);
