/* The @functions that choose among values, and those that test or make a value's state. A test that
 * is NULL, missing or invalid makes the result so; a result that is not chosen is not computed. */
#include "plan/formula/term.h"

typedef enum {
    STATE_PRESENT,
    STATE_NULL,
    STATE_MISSING,
    STATE_INVALID,
} State;

static const char *const states[] = {"PRESENT", "NULL", "MISSING", "INVALID", NULL};

/* The default is the one argument that has no partner. */
static Outcome otherwise(const Term *term, unsigned index, const Scope *scope)
{
    return index < term->count ? term_argument(term, index, scope) : outcome_of(ABSENT_VALUE);
}

static Outcome evaluate_tests(const Term *term, const Scope *scope)
{
    unsigned i = 0;
    for (; i + 1 < term->count; i += 2) {
        Outcome test = term_argument(term, i, scope);
        if (!outcome_is_set(test))
            return test;
        if (outcome_is_true(test))
            return term_argument(term, i + 1, scope);
    }
    return otherwise(term, i, scope);
}

/* From `first` on the arguments are pairs, whose second is a result, and perhaps a default. */
static bool bind_results(Formula *formula, Term *term, unsigned first, GError **error)
{
    int fallback = (term->count - first) % 2 ? (int)term->count - 1 : -1;
    term->first_result = first + 1;
    for (unsigned i = 0; i < term->count; i++)
        term->calculated |= term_has_result(term, i) && term->arguments[i]->calculated;
    return term_unify_some(formula, term, (Subset){first + 1, 2, term->count, fallback, true},
                           &term->kind, error);
}

static bool bind_tests(Formula *formula, Term *term, GError **error)
{
    for (unsigned i = 0; i + 1 < term->count; i += 2) {
        const Term *test = term->arguments[i];
        if (test->kind > KIND_INTEGER && !term_make_truth(formula, &term->arguments[i], error))
            return false;
    }
    return bind_results(formula, term, 0, error);
}

static Outcome evaluate_case(const Term *term, const Scope *scope)
{
    Outcome tested = term_argument(term, 0, scope);
    if (!outcome_is_set(tested))
        return tested;
    unsigned i = 1;
    for (; i + 1 < term->count; i += 2) {
        Outcome key = term_argument(term, i, scope);
        if (key.value.state == VALUE_ABSENT)
            return key;
        if (outcome_is_set(key) &&
            !value_order(term->arguments[0]->kind, tested.value, key.value, scope->arena))
            return term_argument(term, i + 1, scope);
    }
    return otherwise(term, i, scope);
}

static bool bind_case(Formula *formula, Term *term, GError **error)
{
    ValueKind kind;
    return term_unify_some(formula, term, (Subset){1, 2, term->count - 1, 0, false}, &kind,
                           error) &&
           bind_results(formula, term, 1, error);
}

static State state_of(Outcome outcome)
{
    return outcome.fault                       ? STATE_INVALID
           : outcome_is_set(outcome)           ? STATE_PRESENT
           : outcome.value.state == VALUE_NULL ? STATE_NULL
                                               : STATE_MISSING;
}

static Outcome evaluate_state_test(const Term *term, const Scope *scope)
{
    return outcome_truth(term->choice & 1 << state_of(term_argument(term, 0, scope)));
}

static bool bind_state_test(Formula *formula, Term *term, GError **error)
{
    for (unsigned i = 1; i < term->count; i++) {
        int state = term_keyword(formula, term->arguments[i], states, error);
        if (state < 0)
            return false;
        term->choice |= 1 << state;
    }
    return true;
}

static Outcome evaluate_presence(const Term *term, const Scope *scope)
{
    return outcome_truth(state_of(term_argument(term, 0, scope)) != STATE_MISSING);
}

static Outcome evaluate_state(const Term *term, const Scope *scope G_GNUC_UNUSED)
{
    return term->choice == STATE_INVALID
               ? outcome_invalid("@COLSTAT made it invalid")
               : outcome_of(term->choice == STATE_NULL ? NULL_VALUE : ABSENT_VALUE);
}

static bool bind_state(Formula *formula, Term *term, GError **error)
{
    term->varies = true;
    term->choice = STATE_NULL + term_keyword(formula, term->arguments[0], states + 1, error);
    return term->choice >= STATE_NULL;
}

static Outcome evaluate_first(const Term *term, const Scope *scope)
{
    return term_argument(term, 0, scope);
}

/* `detail` is true for the old row. */
static Outcome evaluate_image(const Term *term, const Scope *scope)
{
    const Situation *situation = scope->situation;
    const Value *row = term->operation->detail ? situation->before : situation->after;
    return row ? term_argument(term, 0, &(Scope){row, scope->arena, situation})
               : outcome_of(ABSENT_VALUE);
}

static bool bind_same_kind(Formula *formula, Term *term, GError **error G_GNUC_UNUSED)
{
    term->kind = term->arguments[0]->kind;
    term->calculated = term->operation->evaluate == evaluate_first;
    formula->uses |= term->operation->detail ? USES_BEFORE : 0;
    return true;
}

const Operation choice_operations[] = {
    {"@IF", "xxx", 0, NULL, evaluate_tests, bind_tests, 0},
    {"@EVAL", "xx+", 0, NULL, evaluate_tests, bind_tests, 0},
    {"@CASE", "xxx+", 0, NULL, evaluate_case, bind_case, 0},
    {"@COLTEST", "xk+", KIND_BOOLEAN, NULL, evaluate_state_test, bind_state_test, 0},
    {"a test for presence", "x", KIND_BOOLEAN, NULL, evaluate_presence, NULL, 0},
    {"@COLSTAT", "k", 0, NULL, evaluate_state, bind_state, 0},
    {"@COMPUTE", "n", 0, NULL, evaluate_first, bind_same_kind, false},
    {"@BEFORE", "c", 0, NULL, evaluate_image, bind_same_kind, true},
    {"@AFTER", "c", 0, NULL, evaluate_image, bind_same_kind, false},
    {0},
};
