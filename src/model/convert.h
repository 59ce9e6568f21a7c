/* Schema conversion between engines. One walk decides what is carried and under which names, and
 * drafts each table; a Dialect chooses the types and turns drafts into statements. Every string
 * here is interned, and those called SQL are in the target's dialect, quoted as it needs. */
#pragma once

#include "base/error.h"
#include "model/report.h"
#include "model/script.h"
#include "model/sql_token.h"

typedef struct Dialect Dialect;

typedef struct {
    const Dialect *dialect;
    Syntax source;
    const void *target; /* the driver's connection, or NULL */
    Script *script;
    GHashTable *drafts; /* by the source table's label */
    GHashTable *names;  /* taken so far */
} Conversion;

typedef struct {
    const Column *source;
    Column target;          /* `type` is SQL */
    bool carried;           /* false for a generated column whose expression is not */
    bool counter;           /* it takes its default from a counter */
    const char *value;      /* SQL for its default, or NULL */
    const char *expression; /* SQL that generates it, or NULL */
} DraftColumn;

typedef struct {
    const char *name;
    const Index *source;
    bool unique;
    Phase phase;
} DraftIndex;

typedef struct {
    const char *name;
    const char *sql; /* CONSTRAINT name ... */
} DraftConstraint;

typedef struct {
    const Route *route;
    const Table *table;            /* the route's `selected` */
    const char *name;              /* SQL */
    DraftColumn *columns;          /* one for each of the table's */
    GPtrArray *key;                /* the names of the primary key's columns */
    GArray *indexes;               /* DraftIndex, without the primary key */
    GArray *checks, *foreign_keys; /* DraftConstraint */
} Draft;

struct Dialect {
    Syntax syntax;
    const char *title;
    size_t name_limit;          /* bytes; 0: none */
    bool constraints_per_table; /* their names need differ only within a table */
    bool defers;                /* foreign keys can wait for the commit */
    const char *(*quote_name)(const char *name);
    const char *(*quote_text)(const char *text);
    const char *bytes_format; /* a literal, from hex digits */
    const char *random_uuid;

    /* Sets the type that holds all values of each column, as SQL. */
    void (*choose_types)(const Table *table, const char **types);
    /* Fills in kind, size and the like from `column->type`. False if that is not just a type. */
    bool (*describe)(Column *column);
    /* Why that column cannot have its name, or NULL. May be NULL. */
    const char *(*refuses_name)(const Table *table, unsigned column);

    /* SQL for the present date or time in that column, or NULL. */
    const char *(*now)(const DraftColumn *column, bool in_utc);
    bool (*can_count)(const Draft *draft, const DraftColumn *column);
    /* Whether a check or a generated column may read the column. May be NULL. */
    bool (*can_read)(const Draft *draft, const DraftColumn *column, bool to_generate);
    /* Whether a foreign key can join the two columns. May be NULL. */
    bool (*can_refer)(const ForeignKey *key, const DraftColumn *child, const DraftColumn *parent);
    /* Widens the type of either so that it can, and says whether it did. May be NULL. */
    bool (*match_types)(DraftColumn *child, DraftColumn *parent);

    void (*add_table)(Conversion *conversion, const Draft *draft);
    /* Adds the step that moves the column's counter up to `next`, or past the rows if that is 0. */
    void (*add_counter)(Conversion *conversion, const Draft *draft, const Column *column,
                        int64_t next);
    /* Joins a partitioned table's partitions. NULL in a dialect that never gets one. */
    const char *view_format; /* from the name and the query */
    unsigned union_limit;    /* terms in one UNION ALL; 0: any number */
};

/* SchemaOps.convert and SchemaOps.map_column. Counters are read from `catalog`, which may be newer
 * than the routes. */
Script *convert_schema(const Dialect *dialect, const Catalog *catalog, const GPtrArray *routes,
                       const void *target, GError **error);
bool convert_map_column(const Dialect *dialect, const Route *route, unsigned column, Column *target,
                        GError **error);

/* The rest is for dialects, and for the parts of the walk. */

#define leave_out(conversion, ...) strings_add((conversion)->script->not_carried, __VA_ARGS__)
/* Adds a step of the draft's table, labelled "`what` `name`". */
Step *convert_add_step(Conversion *conversion, Phase phase, const Draft *draft, const char *what,
                       const char *name, const char *sql);
/* Adds the piece for a column, whose definition is `clause`. */
Piece *convert_add_column(Conversion *conversion, const Draft *draft, const DraftColumn *column,
                          const char *clause);
/* Adds the piece for an index, unless that must wait for the cutover. */
void convert_add_index(Conversion *conversion, const Draft *draft, const DraftIndex *index,
                       const char *clause, const Step *step);
/* A name like `wanted` that nothing has yet in the draft's schema, or in its table alone. */
const char *convert_claim(Conversion *conversion, const Draft *draft, bool in_table,
                          const char *wanted);
const char *convert_claim_constraint(Conversion *conversion, const Draft *draft, const char *name);
/* SQL: ("a", "b" DESC). `descending` may be NULL. */
const char *convert_names(const Dialect *dialect, const GPtrArray *names, const GArray *descending);
/* SQL: ('a', 'b') */
const char *convert_labels(const Dialect *dialect, const char *const *labels);
/* NULL unless the target gets that column. */
DraftColumn *draft_column(const Draft *draft, const char *name);
/* Appends each of an array of DraftConstraint after `separator`. */
void draft_append_constraints(GString *sql, const GArray *constraints, const char *separator);

/* convert_column.c */
bool convert_map_columns(const Dialect *dialect, const Table *table, Column *targets,
                         GError **error);
/* Decides the draft's counters, defaults, generated columns and checks. */
void convert_draft_values(Conversion *conversion, Draft *draft);

/* A type as people write it: "timestamp(3) with time zone", "int unsigned". */
typedef struct {
    const char *words; /* in lower case, with one space between */
    int numbers[2];
    unsigned count;
    Lexeme rest;
} TypeName;
TypeName type_name_parse(const char *text, Syntax syntax);

/* convert_keys.c */
/* The names of the primary key's columns. A table that lacks one gets the key by which its rows
 * are followed. Sets *source, if given, to the index that this stands for, if any. */
GPtrArray *convert_primary_key(const Table *table, const Index **source);
void convert_draft_indexes(Conversion *conversion, Draft *draft);
/* True if it changed the type of a column at either end of one of the draft's foreign keys. */
bool convert_match_types(const Conversion *conversion, const Draft *draft);
void convert_draft_foreign_keys(Conversion *conversion, Draft *draft);

/* convert_expression.c. These give SQL that means what the source's text does, or else NULL. */
const char *convert_condition(const Conversion *conversion, const Draft *draft, const char *text);
/* The value of a generated column, or a default. */
const char *convert_value(const Conversion *conversion, const Draft *draft,
                          const DraftColumn *column, const char *text);
/* True for a date, a time or a timestamp, in canonical form, that every engine has. */
bool is_ordinary_time(ValueKind kind, const char *text);
