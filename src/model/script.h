/* The statements that build a target's schema, sorted by when they may run. */
#pragma once

#include "model/route.h"

typedef enum {
    PHASE_TABLES,    /* before the load, in order: types, functions, bare tables, views */
    PHASE_INDEXES,   /* once the step's table is loaded; in order within a table */
    PHASE_FINISH,    /* once all tables are loaded and at one position, in order */
    PHASE_TRIGGERS,  /* then, if apply can bypass them: foreign keys, triggers, rules */
    PHASE_SEQUENCES, /* moves sequences up to the source's; part of the data, not of the schema */
    PHASE_CUTOVER,   /* only when nothing more will be applied: it would disturb apply */
    PHASE_REFRESH,   /* fills materialized views; part of the data, after cutover */
} Phase;

typedef struct {
    Phase phase;
    const Route *route; /* the table that it is part of, or NULL */
    char *label;        /* "index public.film_title", for people */
    char *sql;          /* statements that end in semicolons; may be empty */
    /* Owners, grants and comments, to run after `sql`. One that fails for want of a role or a
     * right is listed as not carried. */
    GPtrArray *extras;
    /* Set by the engine for the step that creates its route's table. It counts as the same step
     * whatever types and rules the user has chosen since it ran. */
    bool makes_table;
    /* Set by a cutover: it did not run like this, so an object with its name may be outdated. */
    bool changed;
} Step;

typedef enum {
    PIECE_COLUMN,
    PIECE_LABELS, /* the check that holds a column to an enum's labels */
    PIECE_CHECK,
    PIECE_INDEX,
    PIECE_LINK, /* ties a partition's index to its parent's */
    PIECE_FOREIGN_KEY,
} PieceKind;

/* How to give a table that exists one part of what the steps make. Strings are interned. */
typedef struct {
    PieceKind kind;
    const Route *route;
    const char *name;   /* on the source */
    const char *clause; /* its SQL within a table's definition, or NULL */
    const Step *step;   /* makes it, or else what the clause needs; may be NULL */
    Column column;      /* a converted column; its `type` is SQL */
    const char *value;  /* SQL for that column's default, or NULL */
} Piece;

typedef struct {
    GPtrArray *steps;       /* Step */
    GPtrArray *pieces;      /* Piece */
    GPtrArray *not_carried; /* descriptions of what the target will lack */
} Script;

Script *script_new(void);
void script_free(Script *script);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Script, script_free)

/* Copies `label` and `sql`. */
Step *script_add(Script *script, Phase phase, const Route *route, const char *label,
                 const char *sql);
Piece *script_add_piece(Script *script, PieceKind kind, const Route *route, const char *name,
                        const char *clause);

/* By phase, keeping the order within each. */
void script_sort(Script *script);
