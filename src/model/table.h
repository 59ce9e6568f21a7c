/* Table definitions, in terms that every engine shares. */
#pragma once

#include "base/intern.h"
#include "base/strings.h"
#include "model/value.h"

typedef enum {
    DEFAULT_NONE,
    DEFAULT_CONSTANT, /* `default_text` is the value, as value_append_text writes it */
    DEFAULT_NOW,      /* the current date or time */
    DEFAULT_SEQUENCE, /* an identity, serial or auto-increment column */
    DEFAULT_OTHER,    /* `default_text` is an expression in the engine's own dialect */
} DefaultKind;

/* What becomes of a value that the target cannot hold. */
typedef enum {
    RULE_STOP,
    RULE_NULL,
    RULE_NEAREST, /* the closest value that it can hold */
} MisfitRule;

/* Strings in a Column are interned, so a Column is copied by assignment. */
typedef struct {
    const char *name;
    ValueKind kind;
    int size;    /* bytes of an integer or float, characters of text, digits of a decimal; 0: any */
    int scale;   /* digits after the point of a decimal or of a time's seconds; -1: any */
    bool padded; /* CHAR(n) */
    bool not_null;
    bool generated;       /* computed by the database: neither written nor logged */
    bool identity_always; /* an UPDATE may not name it */
    DefaultKind default_kind;
    const char *default_text;
    const char *type; /* as its own engine spells it */
    bool is_unsigned; /* an integer or decimal that is never negative */
    bool may_misfit;  /* its engine does not enforce its type: see misfit.h */

    /* From a catalog; not kept in trails. */
    bool compares_loosely; /* its collation takes different texts for equal */
    bool updates_to_now;   /* ON UPDATE CURRENT_TIMESTAMP */
    bool referenced;       /* by a foreign key */
    bool invisible;        /* SELECT * leaves it out */
    bool verbatim;         /* its engine folds names, and has this one in lower case even so */
    const char *srid;      /* the one reference system that a geometry may have, or NULL */
    const char *charset, *collation;
    const char *const *labels;  /* of an enum, in order; NULL-terminated */
    const char *enum_name;      /* in an engine where enums are types */
    const char *generated_text; /* the expression, in the engine's own dialect */
    int64_t next_value;         /* of DEFAULT_SEQUENCE; 0 if unknown */
    const char *comment;

    /* From the plan, in a route's `selected` and `source`. */
    const char *target_type; /* the user's choice, in the target's dialect, or NULL */
    MisfitRule rule;

    /* For the driver that read the column; not kept in trails. */
    struct {
        uint32_t declared_id; /* of the declared type */
        int32_t modifier;     /* the declared length or precision, in the engine's encoding */
        uint32_t id;          /* of the base type */
        const char *base;     /* the base type, without length or precision */
        const char *equals;   /* its equality operator */
        bool portable;        /* its binary form means the same on every server */
    } native;
} Column;

/* Strings are interned, and the lists are arrays of them. */
typedef struct {
    const char *name;
    GPtrArray *columns;
    GArray *descending; /* a gboolean for each column */
    bool primary, unique, deferrable;
    bool plain;         /* only columns: no expression, predicate or special method */
    bool prefixed;      /* it holds only the start of a column */
    const char *traits; /* differs if its engine defines it otherwise; no rename changes it */
} Index;

typedef struct {
    const char *name;
    GPtrArray *columns, *parent_columns;
    GArray *parent_positions; /* an int for each, if the engine's log names no columns */
    const char *parent_schema, *parent_name;
    const char *on_update, *on_delete; /* "NO ACTION", "CASCADE", ... */
    bool deferred;                     /* until the commit */
    bool sets_some;                    /* `on_delete` sets only some of the columns */
} ForeignKey;

typedef struct {
    const char *name;
    const char *text; /* the condition, in the engine's own dialect */
    bool unenforced;  /* rows may break it */
} Check;

/* Reference-counted, and never changed once it is shared. Strings are interned. */
typedef struct Table {
    const char *schema; /* NULL in an engine without schemas */
    const char *name;
    const char *label; /* "schema.name", for people */
    Column *columns;
    unsigned column_count;
    /* The columns that identify a row. With none, the table is keyless: all of them do, and there
     * may be twins. */
    unsigned *key;
    unsigned key_count;

    /* From a catalog; not kept in trails. */
    GPtrArray *indexes;      /* Index */
    GPtrArray *foreign_keys; /* ForeignKey */
    GPtrArray *checks;       /* Check */
    GPtrArray *parents;      /* Table, each with a reference */
    const char *bound;       /* of a partition, in the engine's own dialect */
    const char *comment;
    uint64_t id;          /* the engine's own, or else table_name_id */
    uint64_t bytes, rows; /* estimates */
    uint64_t blocks;      /* of its main file, if it can be split by them */
    bool partitioned;     /* its rows live in its partitions */
    bool partition;
    bool unlogged;                  /* its changes never reach the log */
    bool verbatim, verbatim_schema; /* as in Column */
    bool partial; /* the real table has writable columns that this definition leaves out */
    bool appends; /* a keyless history: it gets only inserts, and even twins keep their order */

    /* From the plan, in a route's `selected` and its projections. */
    const char *filter; /* the condition that the wanted rows meet, or NULL */
    /* With a filter: the stored columns of `selected`, then the excluded ones that it reads. */
    struct Table *logged;
    /* Also in `logged`: the filter needs every column from before and after each change. */
    bool needs_old_rows;

    /* Of a table whose log omits cascades, and kept in trails; otherwise NULL. The followed tables
     * that a cascade reaches from this one, perhaps itself too: each a Table without dependents,
     * whose foreign keys lead back here. */
    GPtrArray *dependents;
} Table;

/* With `column_count` zeroed columns, and room for a key over all of them. */
Table *table_new(const char *schema, const char *name, unsigned column_count);
Table *table_ref(const Table *table);
void table_unref(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_unref)

/* These append an empty entry to the table. */
Index *table_add_index(Table *table, const char *name);
ForeignKey *table_add_foreign_key(Table *table, const char *name);
Check *table_add_check(Table *table, const char *name, const char *text);
uint64_t table_name_id(const char *name);
/* A text to look a table up by. `schema` may be NULL. */
char *table_name_key(const char *schema, const char *name, bool folds_names);

/* A copy with just the listed columns, in that order. It is keyless if it lacks a key column. It
 * shares the original's indexes, foreign keys, checks and parents. */
Table *table_project(const Table *table, const unsigned *columns, unsigned count);
/* A projection with every column, to be changed before it is shared. */
Table *table_copy(const Table *table);
/* A projection without the generated columns: what is loaded and logged. */
Table *table_stored(const Table *table);

/* The column's position, or -1. */
int table_find_column(const Table *table, const char *name);
bool table_is_key(const Table *table, unsigned column);
/* True if names, kinds and key agree, so that rows of one are rows of the other. */
bool table_same_layout(const Table *a, const Table *b);
/* Appends "id = 5, region = 'eu'": the row's key, or the start of a keyless row. */
void table_append_key(GString *out, const Table *table, const Value *row);

static inline bool table_same_name(const Table *a, const Table *b)
{
    return a->schema == b->schema && a->name == b->name;
}

/* The table that it is a partition of, or NULL. */
static inline Table *table_partitioned_parent(const Table *table)
{
    return table->partition && table->parents->len ? table->parents->pdata[0] : NULL;
}

/* The topmost of those, or else the table itself. */
const Table *table_partition_root(const Table *table);
/* At any depth, by name. */
bool is_partition_of(const Table *table, const Table *ancestor);

static inline bool foreign_key_refers_to(const ForeignKey *key, const Table *parent)
{
    return key->parent_schema == parent->schema && key->parent_name == parent->name;
}

/* For a foreign key's `on_update` or `on_delete`, which may be NULL. */
bool action_changes_rows(const char *action);
/* One that a source which `omits_cascades` carries out, and does not log. */
bool action_may_be_omitted(const char *action);

/* An array that owns its references. */
GPtrArray *tables_new(void);
/* By schema and name, as a catalog has them. */
void tables_sort(GPtrArray *tables);
/* A hash table whose keys are Tables, told apart by schema and name. */
GHashTable *tables_by_name_new(void);

/* What a database holds. */
typedef struct {
    const char *dialect;      /* of its driver */
    GPtrArray *tables;        /* Table, ordered by schema and name; none of lockstep's own */
    GPtrArray *unlogged_data; /* descriptions of data that no log carries: "large objects", ... */
    GPtrArray *other_objects; /* descriptions of what only its own engine can hold: "view v", ... */
} Catalog;

Catalog *catalog_new(void);
/* Another reference, for catalog_free. */
Catalog *catalog_ref(const Catalog *catalog);
/* Points foreign keys at their parents' names as those are spelt, which SQLite does not insist on,
 * and marks the columns that they refer to. */
void catalog_link(Catalog *catalog, bool folds_names);
void catalog_free(Catalog *catalog);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Catalog, catalog_free)
