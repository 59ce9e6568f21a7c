/* A formula's tree. A parser builds it from operations; binding then gives each term its kind and
 * converts what is spelt out. A new operator or function is one more Operation. */
#pragma once

#include "plan/formula/formula.h"

typedef struct Term Term;

typedef struct {
    const Value *row;
    Arena *arena;
    const Situation *situation; /* NULL in SQL's syntax */
} Scope;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the tables read best in this order */
typedef struct {
    const char *name;
    /* What each argument must be: t text, i integer, n number, m date or timestamp, b condition,
     * x anything, k a keyword, c a column. Those after a ? are optional; + repeats the one before
     * it, and * the two before it. */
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
    bool varies;       /* it is no constant, even if its arguments are */
    bool clock;        /* it gives the local time, or UTC once its kind is made an instant */
    bool local;        /* it comes from the clock or a token, so a time without a zone is local */
    bool calculated;   /* it comes from arithmetic */
    unsigned first_result; /* of an operation that gives one of its arguments; otherwise 0 */
    int choice;            /* what its keywords came to */
    const void *compiled;
};

struct Formula {
    char *text;
    Table *table;
    Arena arena; /* holds the terms and their constants */
    Term *root;
    GPtrArray *columns; /* the terms that name one, in the text's order */
    bool loose;         /* it is a clause's expression */
    Expectation expected;
    unsigned uses;
};

enum {
    ORDER_LESS = 1,
    ORDER_EQUAL = 2,
    ORDER_GREATER = 4,
    FEW_ARGUMENTS = 3,
    CONSTANTS_SIZE_LIMIT = 64 << 20,
    DIGIT_LIMIT = 1000, /* of a decimal in arithmetic */
};

/* parser.c */
Formula *formula_parse(const char *text, bool loose, GError **error);
/* Fails with the reason and the text at that place. */
bool formula_fail(const Formula *formula, const char *place, GError **error, const char *format,
                  ...) G_GNUC_PRINTF(4, 5);

/* formula.c */
extern const Operation operation_constant, operation_column;
Term *term_new(Formula *formula, const Operation *operation, Term *const *arguments,
               unsigned count);
Outcome term_evaluate(const Term *term, const Scope *scope);
/* The letter of the signature for that argument. */
char operation_wants(const Operation *operation, unsigned index);
/* A bound term for a column of the formula's table. */
Term *term_new_column(Formula *formula, unsigned position);
/* The keyword's place in a NULL-terminated list. -1, with an error that lists them, if it has none.
 */
int term_keyword(const Formula *formula, const Term *term, const char *const *words,
                 GError **error);

static inline Outcome term_argument(const Term *term, unsigned index, const Scope *scope)
{
    return term_evaluate(term->arguments[index], scope);
}

/* Whether the term may give that argument: every second from `first_result`, and a default. */
static inline bool term_has_result(const Term *term, unsigned index)
{
    return term->first_result && index >= term->first_result &&
           ((index - term->first_result) % 2 == 0 || index + 1 == term->count);
}

/* kinds.c */
const char *kind_description(ValueKind kind);
/* Makes the term yield that kind, which the caller knows to be fitting. */
bool term_convert(Formula *formula, Term **term, ValueKind kind, GError **error);
/* Gives all the term's arguments one kind. Returns it in `kind`. */
bool term_unify(Formula *formula, Term *term, ValueKind *kind, GError **error);
/* The same for some of them: every `step`th from `first` on, and before `end`, and then `extra`
 * unless that is -1. `results` are not compared, and become text if nothing else will do. */
typedef struct {
    unsigned first, step, end;
    int extra;
    bool results;
} Subset;
bool term_unify_some(Formula *formula, Term *term, Subset subset, ValueKind *kind, GError **error);
/* Makes a number yield whether it is not zero. */
bool term_make_truth(Formula *formula, Term **term, GError **error);
/* Makes the term yield a date or timestamp with no more digits than the column has. */
bool term_fit_moment(Formula *formula, Term **term, const Column *column, GError **error);
/* Makes what the term calculates be rounded to a column of numbers. */
void term_fit_number(Formula *formula, Term **term, const Column *column);
/* Orders two set values. */
int value_order(ValueKind kind, Value a, Value b, Arena *arena);
/* CAST to a type with that name, or NULL. */
const Operation *find_cast(const char *type);

/* text.c */
/* The offset `count` characters after `offset`, or the end. */
size_t text_skip(Value text, size_t offset, int64_t count);
int64_t text_length(Value text);
Value text_slice(Value text, size_t start, size_t end);

/* Each list ends with a NULL name. The last four hold the @functions of functions_*.c. */
extern const Operation logic_operations[], number_operations[], text_operations[];
extern const Operation choice_operations[], string_operations[], date_operations[],
    fact_operations[];
/* SQL's functions have lower-case names, and operators have capitals or signs. */
const Operation *find_operation(const char *name);
/* The name of the @function that is nearest to this one, or NULL. */
const char *suggest_function(const char *name);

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
    if (a.value.state != VALUE_ABSENT || b.value.state != VALUE_ABSENT)
        return b.value.state < a.value.state ? b : a;
    return a.fault || (!b.fault && outcome_lacked(a)) ? a : b;
}

static inline bool outcome_is_set(Outcome outcome)
{
    return outcome.value.state == VALUE_SET;
}

static inline Outcome outcome_lacking(const Column *column)
{
    return outcome_of((Value){column->name, 0, VALUE_ABSENT});
}

static inline Value value_without_padding(Value text)
{
    while (text.size && text.data[text.size - 1] == ' ')
        text.size--;
    return text;
}
