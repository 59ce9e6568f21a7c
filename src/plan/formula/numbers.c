/* Arithmetic, and the numbers in a date. Dividing by zero gives NULL in SQL, and is invalid in a
 * clause. */
#include <math.h>

#include "model/decimal_math.h"
#include "model/moment.h"
#include "plan/formula/term.h"

enum {
    QUOTIENT_SCALE = 30
};

static Outcome compute_integers(int sign, int64_t a, int64_t b, Arena *arena)
{
    int64_t result = 0;
    bool overflows = false;
    if (sign == '+')
        overflows = __builtin_add_overflow(a, b, &result);
    else if (sign == '-')
        overflows = __builtin_sub_overflow(a, b, &result);
    else if (sign == '*' || (sign == '\\' && b == -1))
        overflows = __builtin_mul_overflow(a, b, &result);
    else if (!b)
        return outcome_of(NULL_VALUE);
    else if (b != -1)
        result = sign == '%' ? a % b : a / b;
    return overflows ? outcome_invalid("an integer result needs more than 64 bits; cast to numeric")
                     : outcome_of(value_of_integer(arena, result));
}

static Outcome compute_floats(int sign, double a, double b, Arena *arena)
{
    if (!b && !strchr("+-*", sign))
        return outcome_of(NULL_VALUE);
    return outcome_of(value_of_float(arena, sign == '+'   ? a + b
                                            : sign == '-' ? a - b
                                            : sign == '*' ? a * b
                                            : sign == '/' ? a / b
                                            : sign == '%' ? fmod(a, b)
                                                          : trunc(a / b)));
}

/* NaN and the infinities compute as floats do. */
static Outcome compute_specials(int sign, const Value *arguments, Arena *arena)
{
    double numbers[2];
    for (unsigned i = 0; i < 2; i++) {
        g_autofree char *text = g_strndup(arguments[i].data, arguments[i].size);
        numbers[i] = g_ascii_strtod(text, NULL);
    }
    Outcome outcome = compute_floats(sign, numbers[0], numbers[1], arena);
    if (outcome.value.state != VALUE_SET)
        return outcome;
    double number = value_float(outcome.value);
    if (isfinite(number))
        return outcome_of(sign == '%' ? arguments[0] : value_of("0", 1));
    const char *text = isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
    return outcome_of(value_of_text(text));
}

static Decimal compute_decimals(int sign, Decimal a, Decimal b, Arena *arena)
{
    if (sign == '+' || sign == '-')
        return decimal_add(a, sign == '+' ? b : decimal_negate(b), arena);
    if (sign == '*')
        return decimal_multiply(a, b, arena);
    Decimal quotient = decimal_divide(a, b, sign == '/' ? QUOTIENT_SCALE + 1 : 0, arena);
    if (sign == '%')
        return decimal_add(a, decimal_negate(decimal_multiply(quotient, b, arena)), arena);
    decimal_round(&quotient, QUOTIENT_SCALE, arena);
    quotient.scale = MAX(quotient.count - quotient.point, 0);
    return quotient;
}

/* `detail` is the sign, with a backslash for whole division. */
static Outcome apply_arithmetic(const Term *term, const Value *arguments, Arena *arena)
{
    int sign = term->operation->detail;
    Value a = arguments[0], b = arguments[1];
    if (term->kind == KIND_INTEGER)
        return compute_integers(sign, value_integer(a), value_integer(b), arena);
    if (term->kind == KIND_FLOAT)
        return compute_floats(sign, value_float(a), value_float(b), arena);
    Decimal first, second;
    if (MAX(a.size, b.size) > DIGIT_LIMIT)
        return outcome_invalid("a number in arithmetic has more than 1000 digits");
    if (!decimal_parse(a, arena, &first) || !decimal_parse(b, arena, &second))
        return compute_specials(sign, arguments, arena);
    if (!second.count && !strchr("+-*", sign))
        return outcome_of(NULL_VALUE);
    return outcome_of(decimal_format(compute_decimals(sign, first, second, arena), arena));
}

static bool bind_arithmetic(Formula *formula, Term *term, GError **error)
{
    if (!term_unify(formula, term, &term->kind, error))
        return false;
    term->kind = MAX(term->kind, KIND_INTEGER);
    term->calculated = true;
    return term->kind != KIND_INTEGER || term->operation->detail != '/' ||
           formula_fail(formula, term->start, error,
                        "engines disagree on / between integers; write div(a, b) to drop the "
                        "fraction, or a * 1.0 / b to keep it");
}

static Outcome apply_division(const Term *term, const Value *arguments, Arena *arena)
{
    Outcome outcome = apply_arithmetic(term, arguments, arena);
    return outcome.value.state == VALUE_NULL ? outcome_invalid("it divides by zero") : outcome;
}

/* A quotient keeps its fraction. */
static bool bind_division(Formula *formula, Term *term, GError **error)
{
    for (unsigned i = 0; i < term->count; i++)
        if (term->arguments[i]->kind <= KIND_INTEGER &&
            !term_convert(formula, &term->arguments[i], KIND_DECIMAL, error))
            return false;
    return bind_arithmetic(formula, term, error);
}

static Outcome apply_abs(const Term *term, const Value *arguments, Arena *arena)
{
    Value value = arguments[0];
    if (term->kind == KIND_FLOAT)
        return outcome_of(value_of_float(arena, fabs(value_float(value))));
    if (term->kind == KIND_INTEGER)
        return compute_integers(value_integer(value) < 0 ? '-' : '+', 0, value_integer(value),
                                arena);
    bool negative = value.size && *value.data == '-';
    return outcome_of(value_of(value.data + negative, value.size - negative));
}

static Outcome apply_date_part(const Term *term, const Value *arguments, Arena *arena)
{
    Moment moment;
    if (!moment_parse(arguments[0], &moment) || moment.infinite)
        return outcome_of(NULL_VALUE);
    int parts[] = {moment.year, moment.month, moment.day};
    return outcome_of(value_of_integer(arena, parts[term->operation->detail]));
}

#define ARITHMETIC(name, sign)                                                                     \
    {                                                                                              \
        name, "nn", 0, apply_arithmetic, NULL, bind_arithmetic, sign                               \
    }

const Operation number_operations[] = {
    ARITHMETIC("+", '+'),
    ARITHMETIC("-", '-'),
    ARITHMETIC("*", '*'),
    ARITHMETIC("/", '/'),
    ARITHMETIC("mod", '%'),
    ARITHMETIC("div", '\\'),
    {"a quotient", "nn", 0, apply_division, NULL, bind_division, '/'},
    {"a remainder", "nn", 0, apply_division, NULL, bind_arithmetic, '%'},
    {"abs", "n", 0, apply_abs, NULL, bind_arithmetic, 0},
    {"year", "m", KIND_INTEGER, apply_date_part, NULL, NULL, 0},
    {"month", "m", KIND_INTEGER, apply_date_part, NULL, NULL, 1},
    {"day", "m", KIND_INTEGER, apply_date_part, NULL, NULL, 2},
    {0},
};
