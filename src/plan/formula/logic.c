/* Comparisons and logic. An absent or invalid operand decides nothing: FALSE AND it is false, TRUE
 * OR it is true, and otherwise the result is as unknown as it is. */
#include "plan/formula/term.h"

/* `detail` is the truth that settles it. */
static Outcome evaluate_chain(const Term *term, const Scope *scope)
{
    bool settling = term->operation->detail;
    Outcome result = outcome_truth(!settling);
    for (unsigned i = 0; i < term->count; i++) {
        Outcome next = term_argument(term, i, scope);
        if (outcome_is_set(next) && outcome_is_true(next) == settling)
            return outcome_truth(settling);
        result = outcome_weaker(result, next);
    }
    return result;
}

static Outcome apply_not(const Term *term G_GNUC_UNUSED, const Value *arguments,
                         Arena *arena G_GNUC_UNUSED)
{
    return outcome_truth(!value_integer(arguments[0]));
}

static Outcome evaluate_is_null(const Term *term, const Scope *scope)
{
    const Term *tested = term->arguments[0];
    /* A column that holds a misfit is plainly not NULL. */
    if (tested->column && scope->row[tested->position].state == VALUE_SET)
        return outcome_truth(false);
    Outcome outcome = term_argument(term, 0, scope);
    return outcome.value.state == VALUE_ABSENT ? outcome : outcome_truth(!outcome_is_set(outcome));
}

static Outcome evaluate_is(const Term *term, const Scope *scope)
{
    Outcome outcome = term_argument(term, 0, scope);
    if (outcome.value.state == VALUE_ABSENT)
        return outcome;
    return outcome_truth(outcome_is_set(outcome) &&
                         outcome_is_true(outcome) == term->operation->detail);
}

static Outcome compare(const Term *term, Outcome a, Outcome b, int orders, Arena *arena)
{
    if (!outcome_is_set(a) || !outcome_is_set(b))
        return outcome_weaker(a, b);
    int order = value_order(term->arguments[0]->kind, a.value, b.value, arena);
    return outcome_truth(orders & (order < 0 ? ORDER_LESS : order ? ORDER_GREATER : ORDER_EQUAL));
}

static Outcome evaluate_comparison(const Term *term, const Scope *scope)
{
    return compare(term, term_argument(term, 0, scope), term_argument(term, 1, scope),
                   term->operation->detail, scope->arena);
}

static Outcome evaluate_same(const Term *term, const Scope *scope)
{
    Outcome a = term_argument(term, 0, scope), b = term_argument(term, 1, scope);
    Outcome equal = compare(term, a, b, ORDER_EQUAL, scope->arena);
    return equal.value.state == VALUE_NULL ? outcome_truth(a.value.state == b.value.state) : equal;
}

static Outcome evaluate_between(const Term *term, const Scope *scope)
{
    Outcome tested = term_argument(term, 0, scope);
    Outcome low = compare(term, tested, term_argument(term, 1, scope), ~ORDER_LESS, scope->arena);
    Outcome high =
        compare(term, tested, term_argument(term, 2, scope), ~ORDER_GREATER, scope->arena);
    return outcome_is_set(high) && !outcome_is_true(high) ? high
           : outcome_is_set(low) && !outcome_is_true(low) ? low
                                                          : outcome_weaker(low, high);
}

static int order_constants(const Term *a, Value b, Arena *arena)
{
    return a->value.state != VALUE_SET || b.state != VALUE_SET
               ? (int)a->value.state - (int)b.state
               : value_order(a->kind, a->value, b, arena);
}

static Outcome search_list(const Term *term, Value wanted, Arena *arena)
{
    for (unsigned low = 1, high = term->count; low < high;) {
        unsigned middle = low + (high - low) / 2;
        int order = order_constants(term->arguments[middle], wanted, arena);
        if (!order)
            return outcome_truth(true);
        *(order < 0 ? &low : &high) = middle + (order < 0);
    }
    return outcome_weaker(outcome_truth(false), outcome_of(term->arguments[1]->value));
}

static Outcome evaluate_in(const Term *term, const Scope *scope)
{
    Outcome tested = term_argument(term, 0, scope), result = outcome_truth(false);
    if (!outcome_is_set(tested))
        return tested;
    if (term->sorted)
        return search_list(term, tested.value, scope->arena);
    for (unsigned i = 1; i < term->count; i++) {
        Outcome equal =
            compare(term, tested, term_argument(term, i, scope), ORDER_EQUAL, scope->arena);
        if (outcome_is_true(equal))
            return equal;
        result = outcome_weaker(result, equal);
    }
    return result;
}

static Outcome evaluate_coalesce(const Term *term, const Scope *scope)
{
    Outcome outcome = outcome_of(NULL_VALUE);
    for (unsigned i = 0; outcome.value.state == VALUE_NULL && i < term->count; i++)
        outcome = term_argument(term, i, scope);
    return outcome;
}

static Outcome evaluate_nullif(const Term *term, const Scope *scope)
{
    Outcome first = term_argument(term, 0, scope);
    Outcome equal = compare(term, first, term_argument(term, 1, scope), ORDER_EQUAL, scope->arena);
    return equal.value.state == VALUE_ABSENT ? equal
           : outcome_is_true(equal)          ? outcome_of(NULL_VALUE)
                                             : first;
}

/* The text of these kinds does not tell how their engine compares them. */
static bool bind_comparison(Formula *formula, Term *term, GError **error)
{
    int orders = term->operation->detail;
    bool ranks = !(orders & ORDER_LESS) != !(orders & ORDER_GREATER);
    for (unsigned i = 0; i < term->count; i++) {
        const Term *operand = term->arguments[i];
        ValueKind kind = operand->kind;
        if (kind == KIND_ENUM && ranks)
            return formula_fail(formula, operand->start, error,
                                "an enum has no order here; list its labels with IN");
        if (kind == KIND_JSON || kind == KIND_NATIVE || kind == KIND_INTERVAL)
            return formula_fail(formula, operand->start, error,
                                "this is %s, which lockstep cannot compare%s",
                                kind_description(kind),
                                kind == KIND_INTERVAL ? ""
                                : formula->loose      ? "; @STREQ compares its text"
                                                      : "; add ::text to compare its text");
    }
    ValueKind kind;
    bool bound = term_unify(formula, term, &kind, error);
    term->kind = term->kind ?: kind;
    return bound;
}

static gint by_value(gconstpointer a, gconstpointer b, gpointer arena)
{
    arena_reset(arena);
    return order_constants(*(Term *const *)a, (*(Term *const *)b)->value, arena);
}

static bool bind_in(Formula *formula, Term *term, GError **error)
{
    if (!bind_comparison(formula, term, error))
        return false;
    term->sorted = true;
    for (unsigned i = 1; i < term->count; i++)
        term->sorted &= term->arguments[i]->operation == &operation_constant;
    g_auto(Arena) scratch = {0};
    if (term->sorted)
        g_qsort_with_data(term->arguments + 1, (int)term->count - 1, sizeof(Term *), by_value,
                          &scratch);
    return true;
}

static bool bind_coalesce(Formula *formula, Term *term, GError **error)
{
    return term_unify(formula, term, &term->kind, error);
}

#define COMPARISON(name, orders)                                                                   \
    {                                                                                              \
        name, "xx", KIND_BOOLEAN, NULL, evaluate_comparison, bind_comparison, orders               \
    }

const Operation logic_operations[] = {
    {"AND", "b+", KIND_BOOLEAN, NULL, evaluate_chain, NULL, false},
    {"OR", "b+", KIND_BOOLEAN, NULL, evaluate_chain, NULL, true},
    {"NOT", "b", KIND_BOOLEAN, apply_not, NULL, NULL, 0},
    {"IS NULL", "x", KIND_BOOLEAN, NULL, evaluate_is_null, NULL, 0},
    {"IS TRUE", "b", KIND_BOOLEAN, NULL, evaluate_is, NULL, true},
    {"IS FALSE", "b", KIND_BOOLEAN, NULL, evaluate_is, NULL, false},
    COMPARISON("=", ORDER_EQUAL),
    COMPARISON("<>", ORDER_LESS | ORDER_GREATER),
    COMPARISON("<", ORDER_LESS),
    COMPARISON("<=", ORDER_LESS | ORDER_EQUAL),
    COMPARISON(">", ORDER_GREATER),
    COMPARISON(">=", ORDER_GREATER | ORDER_EQUAL),
    {"<=>", "xx", KIND_BOOLEAN, NULL, evaluate_same, bind_comparison, ORDER_EQUAL},
    {"BETWEEN", "xxx", KIND_BOOLEAN, NULL, evaluate_between, bind_comparison, ORDER_LESS},
    {"IN", "xx+", KIND_BOOLEAN, NULL, evaluate_in, bind_in, ORDER_EQUAL},
    {"@VALONEOF", "xx+", KIND_BOOLEAN, NULL, evaluate_in, bind_in, ORDER_EQUAL},
    {"coalesce", "x+", 0, NULL, evaluate_coalesce, bind_coalesce, 0},
    {"ifnull", "xx", 0, NULL, evaluate_coalesce, bind_coalesce, 0},
    {"nullif", "xx", 0, NULL, evaluate_nullif, bind_comparison, ORDER_EQUAL},
    {0},
};
