/* A formula computes a value from a row. It is written as in SQL, or as in a TABLE or MAP clause,
 * and means the same whatever the engine, since it works on canonical values and no database ever
 * sees it. */
#pragma once

#include "base/error.h"
#include "plan/formula/facts.h"

enum {
    FORMULA_SIZE_LIMIT = 1 << 20, /* bytes */
    FORMULA_DEPTH_LIMIT = 200,
};

typedef struct Formula Formula;

/* A result is a value or NULL; absent, if it depends on an absent column; or else invalid. */
typedef struct {
    Value value;
    const char *fault; /* why it is invalid, as a static string; then `value` is absent */
} Outcome;

/* The column for want of which a result is absent. NULL if it is not, or is so on purpose. */
static inline const char *outcome_lacked(Outcome outcome)
{
    return outcome.value.state == VALUE_ABSENT ? outcome.value.data : NULL;
}

/* Checks the syntax alone. Errors are ERROR_USAGE, and show the place. */
bool formula_check(const char *text, GError **error);
/* For rows of `table`. It never changes, so threads may share it. */
Formula *formula_new(const char *text, const Table *table, GError **error);
/* The same for one that must be true, false or NULL. */
Formula *formula_new_condition(const char *text, const Table *table, GError **error);
void formula_free(Formula *formula);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Formula, formula_free)

/* 0 if it is always NULL. */
ValueKind formula_kind(const Formula *formula);
bool formula_reads(const Formula *formula, unsigned column);
/* The result may borrow from the row, the formula and the arena. */
Outcome formula_evaluate(const Formula *formula, const Value *row, Arena *arena);

static inline bool outcome_is_true(Outcome outcome)
{
    return outcome.value.state == VALUE_SET && value_integer(outcome.value) != 0;
}

/* Expressions in clauses have @functions, and convert between kinds where SQL would refuse. */
typedef struct {
    bool condition;       /* the result is true unless it is zero */
    bool old_quotes;      /* "x" is text, even if there is such a column */
    const Column *target; /* where the result goes, or NULL */
    Surroundings surroundings;
} Expectation;

/* Without a table it checks all that does not depend on one, and cannot be evaluated. */
Formula *formula_new_expression(const char *text, const Table *table, const Expectation *expected,
                                GError **error);
/* The column that is all of it, or -1. */
int formula_column(const Formula *formula);

typedef enum {
    USES_FACTS = 1 << 0, /* its result may differ for the same row */
    USES_BEFORE = 1 << 1,
    USES_RANGE = 1 << 2,
} FormulaUse;
unsigned formula_uses(const Formula *formula);

/* The change that a row is part of. */
typedef struct {
    const Change *change;
    /* NULL where the change has none. What the log left out is absent. */
    const Value *before, *after;
    const Facts *facts;
} Situation;

Outcome formula_evaluate_in(const Formula *formula, const Value *row, const Situation *situation,
                            Arena *arena);

/* The text with `names[i]`, unless that is NULL, in the place of column i of `table`. */
char *formula_rename(const char *text, const Table *table, const char *const *names);
