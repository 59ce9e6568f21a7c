/* A formula's tree. A parser builds it from operations; binding then gives each term its kind and
 * converts what is spelt out. A new operator or function is one more Operation. */
#pragma once

#include "plan/formula.h"

typedef struct Term Term;

typedef struct {
    const Value *row;
    Arena *arena;
} Scope;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the tables read best in this order */
typedef struct {
    const char *name;
    /* What each argument must be: t text, i integer, n number, m date or timestamp, b condition,
     * x anything. Those after a ? are optional, and + repeats the one before it. */
    const char *signature;
    ValueKind kind; /* of the result; 0: `bind` sets it */
    /* Either: the result for arguments that are all set. Any other is passed on as the result. */
    Outcome (*apply)(const Term *term, const Value *arguments, Arena *arena);
    /* Or: evaluates the arguments that it needs. */
    Outcome (*evaluate)(const Term *term, const Scope *scope);
    /* Called once the arguments are bound. May be NULL. */
    bool (*bind)(Formula *formula, Term *term, GError **error);
    int detail; /* for the functions above, where operations share them */
} Operation;

struct Term {
    const Operation *operation;
    Term **arguments;
    unsigned count, height;
    const char *start, *end; /* in the formula's text */

    ValueKind kind;   /* 0 for NULL */
    bool untyped;     /* it is text in quotes, which takes the kind of what it meets */
    Value value;      /* of a constant */
    const char *name; /* of a column, as written */
    bool quoted;      /* that name */
    const Column *column;
    unsigned position; /* of that column */
    bool sorted;       /* IN: its list is of constants, in order, with any NULL first */
};

struct Formula {
    char *text;
    Table *table;
    Arena arena; /* holds the terms and their constants */
    Term *root;
    GPtrArray *columns; /* the terms that name one, in the text's order */
};

enum {
    ORDER_LESS = 1,
    ORDER_EQUAL = 2,
    ORDER_GREATER = 4,
    STRICT_ARGUMENT_LIMIT = 3,
    DIGIT_LIMIT = 1000, /* of a decimal in arithmetic */
};

/* formula_parse.c */
Formula *formula_parse(const char *text, GError **error);
/* Fails with the reason and the text at that place. */
bool formula_fail(const Formula *formula, const char *place, GError **error, const char *format,
                  ...) G_GNUC_PRINTF(4, 5);

/* formula.c */
extern const Operation operation_constant, operation_column;
Term *term_new(Formula *formula, const Operation *operation, Term *const *arguments,
               unsigned count);
Outcome term_evaluate(const Term *term, const Scope *scope);

/* formula_kinds.c */
const char *kind_description(ValueKind kind);
static inline bool kind_is_number(ValueKind kind)
{
    return (kind && kind <= KIND_FLOAT) || kind == KIND_DECIMAL;
}
static inline bool kind_is_moment(ValueKind kind)
{
    return kind == KIND_DATE || kind == KIND_TIMESTAMP || kind == KIND_INSTANT;
}
/* Makes the term yield that kind, which the caller knows to be fitting. */
bool term_convert(Formula *formula, Term **term, ValueKind kind, GError **error);
/* Gives all the term's arguments one kind. Returns it in `kind`. */
bool term_unify(Formula *formula, Term *term, ValueKind *kind, GError **error);
/* Orders two set values. */
int value_order(ValueKind kind, Value a, Value b, Arena *arena);
/* CAST to a type with that name, or NULL. */
const Operation *find_cast(const char *type);

/* formula_logic.c, formula_numbers.c and formula_text.c. Each list ends with a NULL name. */
extern const Operation logic_operations[], number_operations[], text_operations[];
/* Functions have lower-case names, and operators have capitals or signs. */
const Operation *find_operation(const char *name);

static inline Outcome outcome_of(Value value)
{
    return (Outcome){value, NULL};
}

static inline Outcome outcome_invalid(const char *fault)
{
    return (Outcome){ABSENT_VALUE, fault};
}

static inline Outcome outcome_truth(bool truth)
{
    return outcome_of(value_of(truth ? "\x80\0\0\0\0\0\0\1" : "\x80\0\0\0\0\0\0\0", NUMBER_SIZE));
}

/* Of two that are not both set, the one that a result built on them takes. */
static inline Outcome outcome_weaker(Outcome a, Outcome b)
{
    return b.value.state < a.value.state || (b.fault && !a.fault) ? b : a;
}

static inline Value value_without_padding(Value text)
{
    while (text.size && text.data[text.size - 1] == ' ')
        text.size--;
    return text;
}
