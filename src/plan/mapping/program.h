/* What a statement compiles to, for one source table. */
#pragma once

#include "plan/formula/formula.h"
#include "plan/mapping/clauses.h"
#include "plan/mapping/mapper.h"

typedef struct Program {
    Formula **formulas; /* for each column of `mapped`; NULL where it has an origin */
    GPtrArray *tests;   /* Formula, for each of the clauses' */
    GPtrArray *tokens;  /* the same */
    Formula *predicate; /* for a load, or NULL */
    GArray *computed;   /* the positions of the columns that have a formula */

    unsigned ignored;  /* a bit for each ChangeKind */
    bool same_columns; /* rows come out as they are */
    bool follows_key; /* its key is copied from the source's, so what finds a row there does here */
    bool evaluates;   /* it has formulas of any sort */
    bool reads_before;  /* one of them has @BEFORE */
    bool shares_target; /* the source is one partition of what the target holds */
} Program;

/* What mapping_new works from. */
typedef struct {
    const Group *group;
    const MapperOptions *options;
    const Rule *rule;
    const Table *source;
    const Table *existing;     /* a Replicat's target */
    const char *schema, *name; /* an Extract's name for the table */
    const GPtrArray *excluded; /* Pattern: the columns that any statement leaves out */
    bool shares_target;
} Commission;

Mapping *mapping_new(const Commission *commission, GError **error);
void mapping_free(Mapping *mapping);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Mapping, mapping_free)

/* Finds columns by names as people type them. */
typedef struct ColumnIndex ColumnIndex;
ColumnIndex *column_index_new(const Table *table);
void column_index_free(ColumnIndex *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ColumnIndex, column_index_free)
/* The column of that very name or else, unless `exact`, the only one that differs in case; or -1.
 */
int column_index_find(const ColumnIndex *index, const char *name, bool exact);
/* The same, with an error that begins with `keyword`. */
int column_index_require(const ColumnIndex *index, const char *keyword, const char *name,
                         bool exact, GError **error);

/* Sets the key of `mapped` and `target`, once they have their columns. `targets` is of the table
 * that KEYCOLS names them in. */
bool mapping_choose_key(Mapping *mapping, const ColumnIndex *sources, const ColumnIndex *targets,
                        GError **error);
