/* What the files of this folder share: a table's history, as its DDL tells it. */
#pragma once

#include "drivers/mysql/binlog/trace/trace.h"

/* What a statement made of a column. */
typedef struct {
    Column column;          /* the type as it was written, without a character set */
    uint64_t type, charset; /* hashes of that, and of what was said about the latter */
    uint64_t sql_mode;
    bool converts; /* only its character set was changed, if it has one */
    bool serial;
    Given given;
    const char *literal;
} Version;

/* A column, through its renames. */
typedef struct {
    int origin, final; /* its positions at either end, or -1 */
    GArray *versions;
    unsigned edits; /* of its type or its default */
} Lineage;

typedef struct {
    Lineage *lineage;
    const char *name;
    unsigned versions, edits; /* how many it has had */
} Place;

/* The table after a statement. */
typedef struct {
    Csn csn;
    const char *name;
    GArray *places;
} State;

/* An edit that bears on foreign keys, without its table and spec. */
typedef struct {
    Csn csn;
    DdlEdit edit;
} Note;

/* Strings are interned. */
typedef struct {
    Trace *trace;       /* NULL if it is not followed; then it has only `notes` and `writes` */
    const char *name;   /* NULL once it is gone */
    const Table *after; /* found at the end */
    GArray *states;     /* the first is its `before` */
    GPtrArray *lineages;
    GArray *notes;
    GArray *writes; /* the Csn of each statement, of any table, that its rows came after */
    bool recoded;   /* its default character set changed */
    bool lost;      /* its columns cannot be followed */
    const char *reload;
} Draft;

struct Tracer {
    BinlogObserver observer;
    const BinlogSchema *schema;
    GPtrArray *drafts;
    GHashTable *first, *current; /* Draft, by the name that it began with, and has now */
    GHashTable *catalog;         /* Table, by name */
    Csn last;                    /* of the last statement */
    const char *last_table;
};

gpointer tracer_find(const Tracer *tracer, GHashTable *by_name, const char *name);
/* Only the first reason counts. */
void draft_reload(Draft *draft, const char *why);
void draft_lose(Draft *draft, const char *why);
/* The last one that began no later. */
const State *draft_state(const Draft *draft, Csn csn);

/* columns.c. `spec` is NULL for CONVERT TO. */
Version version_of(const ColumnSpec *spec, uint64_t sql_mode);
/* The column after that many of its versions. Its `native.base` is NULL if that is not known. */
Column lineage_column(const Draft *draft, const Lineage *lineage, unsigned versions);
/* For a column that is there at the end: why its values may have changed, or NULL. */
const char *lineage_obstacle(const Draft *draft, const Lineage *lineage);
/* What an added column was filled with; absent if only the server knows. */
Value lineage_fill(const Draft *draft, const Lineage *lineage, Arena *arena);

/* keys.c */
/* A foreign key that acts: as it was for the changes up to `until`, and as it is for those past
 * `from`. Either may be NULL. */
typedef struct {
    const ForeignKey *was, *is;
    Csn until, from;
} KeySpan;

/* Has the draft reloaded if a cascade could not be followed. */
GArray *draft_key_spans(const Tracer *tracer, Draft *draft);
/* Gives an interim the keys that held after `csn`. */
void draft_add_keys(const Draft *draft, const GArray *spans, Csn csn, Table *interim);
