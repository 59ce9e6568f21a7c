/* A formula computes a value from a row. It is written as in SQL, and means the same whatever the
 * engine, since it works on canonical values and no database ever sees it. */
#pragma once

#include "base/error.h"
#include "model/table.h"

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

/* The text with `names[i]`, unless that is NULL, in the place of column i of `table`. */
char *formula_rename(const char *text, const Table *table, const char *const *names);
