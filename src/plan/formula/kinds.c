/* How kinds of value meet in a formula: which go together, their order, and casts. */
#include <math.h>
#include <time.h>

#include "model/cast.h"
#include "model/decimal_math.h"
#include "model/moment.h"
#include "plan/formula/term.h"

enum {
    DATE_LENGTH = 10
};

const char *kind_description(ValueKind kind)
{
    static const char *const descriptions[] = {"NULL",
                                               "a boolean",
                                               "an integer",
                                               "a float",
                                               "bytes",
                                               "text",
                                               "a number",
                                               "a date",
                                               "a time",
                                               "a timestamp",
                                               "a timestamp with a time zone",
                                               "an interval",
                                               "a UUID",
                                               "JSON",
                                               "an enum",
                                               "of a type of its engine's own"};
    return descriptions[kind];
}

/* Older parameter files have a colon between the date and the time. */
static Value with_space_before_time(Value text, Arena *arena)
{
    if (text.size > DATE_LENGTH && text.data[DATE_LENGTH] == ':') {
        text = value_copy(arena, text);
        ((char *)text.data)[DATE_LENGTH] = ' ';
    }
    return text;
}

/* Unlike a value on its way to a target, a number here may be rounded to a float, and may lose the
 * zeros that it begins with. */
static const char *convert(ValueKind from, ValueKind to, Arena *arena, Value *value)
{
    if (from == KIND_INTEGER && to == KIND_FLOAT) {
        *value = value_of_float(arena, (double)value_integer(*value));
        return NULL;
    }
    if (from == KIND_TEXT && to == KIND_INTEGER)
        return convert(from, KIND_DECIMAL, arena, value) ?: convert(KIND_DECIMAL, to, arena, value);
    if (from == KIND_TEXT && kind_is_moment(to))
        *value = with_space_before_time(*value, arena);
    const char *fault = value_cast(from, 0, &(Column){.kind = to}, arena, value);
    bool tolerable =
        to == KIND_FLOAT || to == KIND_DECIMAL || (to == KIND_DATE && kind_is_moment(from));
    return tolerable && value->state == VALUE_SET ? NULL : fault;
}

static Outcome apply_cast(const Term *term, const Value *arguments, Arena *arena)
{
    Value value = arguments[0];
    ValueKind from = term->arguments[0]->kind;
    return convert(from == KIND_BYTES ? KIND_TEXT : from, term->kind, arena, &value)
               ? outcome_invalid("a value cannot be converted")
               : outcome_of(value);
}

static const char *moment_fault(Value text, ValueKind kind)
{
    Moment moment;
    if (!moment_parse(text, &moment))
        return NULL;
    if (moment.zoned && kind != KIND_INSTANT)
        return "it has a time zone, and what it meets has none";
    bool zero = !moment.year && !moment.month && !moment.day; /* MySQL's */
    return zero || moment_mend(&moment) ? NULL : "there is no such date";
}

static Term *enclose(Formula *formula, Term **place, const Operation *operation, ValueKind kind)
{
    Term *term = term_new(formula, operation, place, 1);
    term->start = (*place)->start;
    term->kind = kind;
    term->local = (*place)->local;
    term->calculated = (*place)->calculated;
    return *place = term;
}

static Outcome apply_local_time(const Term *term, const Value *arguments, Arena *arena)
{
    Moment moment;
    if (!moment_parse(with_space_before_time(arguments[0], arena), &moment) || moment.zoned ||
        moment.infinite || moment.year < 1 || !moment_mend(&moment))
        return apply_cast(term, arguments, arena);
    int second = (int)(moment.time / G_USEC_PER_SEC);
    struct tm parts = {.tm_year = moment.year - 1900,
                       .tm_mon = moment.month - 1,
                       .tm_mday = moment.day,
                       .tm_hour = second / 3600,
                       .tm_min = second / 60 % 60,
                       .tm_sec = second % 60,
                       .tm_isdst = -1};
    gmtime_r(&(time_t){mktime(&parts)}, &parts);
    return outcome_of(
        moment_format(moment_of_parts(&parts, moment.time % G_USEC_PER_SEC), KIND_INSTANT, arena));
}

/* The clock itself is asked for UTC, which is exact also in the hour that comes twice. */
static bool make_local_instant(Formula *formula, Term **place, GError **error)
{
    static const Operation local_time = {"a local time", "x", .apply = apply_local_time};
    Term *term = *place;
    for (unsigned i = 0; i < term->count; i++)
        if (term_has_result(term, i) &&
            !term_convert(formula, &term->arguments[i], KIND_INSTANT, error))
            return false;
    if (!term->clock && !term->first_result)
        term = enclose(formula, place, &local_time, KIND_INSTANT);
    term->kind = KIND_INSTANT;
    term->local = false;
    return true;
}

bool term_convert(Formula *formula, Term **place, ValueKind kind, GError **error)
{
    static const Operation conversion = {"a conversion", "x", .apply = apply_cast};
    Term *term = *place;
    if (term->local && kind == KIND_INSTANT)
        return make_local_instant(formula, place, error);
    if (term->operation == &operation_constant && term->value.state == VALUE_SET) {
        const char *fault =
            term->untyped && kind_is_moment(kind) ? moment_fault(term->value, kind) : NULL;
        if (fault || (fault = convert(term->kind, kind, &formula->arena, &term->value)))
            return formula_fail(formula, term->start, error, "this must be %s, but %s",
                                kind_description(kind), fault);
    } else if (term->kind != kind && term->operation != &operation_constant) {
        enclose(formula, place, &conversion, kind);
    }
    (*place)->kind = kind;
    (*place)->untyped = false;
    return true;
}

static Outcome apply_truth(const Term *term G_GNUC_UNUSED, const Value *arguments, Arena *arena)
{
    return outcome_truth(value_order(KIND_DECIMAL, arguments[0], value_of("0", 1), arena));
}

static Outcome apply_fit_moment(const Term *term, const Value *arguments, Arena *arena)
{
    Moment moment;
    if (!moment_parse(arguments[0], &moment))
        return outcome_of(arguments[0]);
    time_truncate(&moment.time, term->choice);
    return outcome_of(moment_format(moment, term->kind, arena));
}

bool term_make_truth(Formula *formula, Term **term, GError **error)
{
    static const Operation truth = {"a condition", "n", .apply = apply_truth};
    return term_convert(formula, term, KIND_DECIMAL, error) &&
           enclose(formula, term, &truth, KIND_BOOLEAN);
}

bool term_fit_moment(Formula *formula, Term **term, const Column *column, GError **error)
{
    static const Operation fitting = {"a date", "x", .apply = apply_fit_moment};
    if (((*term)->kind == KIND_TEXT || (*term)->local) &&
        !term_convert(formula, term, MAX(column->kind, KIND_TIMESTAMP), error))
        return false;
    enclose(formula, term, &fitting, column->kind)->choice = column->scale;
    return true;
}

/* The result keeps its kind. One that is out of the column's range is left to be refused there. */
static Outcome apply_fit_number(const Term *term, const Value *arguments, Arena *arena)
{
    const Column *column = term->compiled;
    Value value = arguments[0];
    Decimal number;
    if (convert(term->kind, KIND_DECIMAL, arena, &value) || !decimal_parse(value, arena, &number))
        return outcome_of(arguments[0]);
    bool single = column->kind == KIND_FLOAT && column->size == 4;
    if (column->kind != KIND_FLOAT)
        decimal_round(&number, column->kind == KIND_INTEGER ? 0 : column->scale, arena);
    if (column->kind != KIND_FLOAT && term->kind == KIND_DECIMAL)
        return outcome_of(decimal_format(number, arena));
    double nearest = decimal_to_float(number, single);
    return outcome_of(isinf(nearest) ? arguments[0]
                      : term->kind == KIND_FLOAT
                          ? value_of_float(arena, nearest)
                          : decimal_format(decimal_of_float(nearest, single, arena), arena));
}

void term_fit_number(Formula *formula, Term **place, const Column *column)
{
    static const Operation rounding = {"a number", "x", .apply = apply_fit_number};
    Term *term = *place;
    if (term->kind <= KIND_INTEGER || !kind_is_number(term->kind) || column->kind == KIND_BOOLEAN ||
        (column->kind == KIND_DECIMAL && column->scale < 0))
        return;
    for (unsigned i = 0; i < term->count; i++)
        if (term_has_result(term, i))
            term_fit_number(formula, &term->arguments[i], column);
    if (term->calculated && !term->first_result)
        enclose(formula, place, &rounding, term->kind)->compiled =
            arena_copy(&formula->arena, column, sizeof *column);
}

/* Only casts that every engine agrees on. */
static bool bind_cast(Formula *formula, Term *term, GError **error)
{
    const Term *argument = term->arguments[0];
    ValueKind from = argument->kind, to = term->kind;
    if (argument->untyped || !from)
        return term_convert(formula, term->arguments, to, error);
    bool spelt_alike = from == KIND_INTEGER || from == KIND_DATE || from >= KIND_UUID;
    /* A SQLite column without a type reads as bytes. */
    bool spells = from == KIND_TEXT ||
                  (from == KIND_BYTES && argument->column && argument->column->may_misfit);
    return from == to || spells || (to == KIND_TEXT && spelt_alike) ||
           (from <= KIND_INTEGER && (to == KIND_INTEGER || to == KIND_DECIMAL)) ||
           (kind_is_moment(from) && kind_is_moment(to)) ||
           formula_fail(formula, argument->start, error,
                        "this is %s, which lockstep does not cast to %s", kind_description(from),
                        term->operation->name);
}

#define CAST(name, kind)                                                                           \
    {                                                                                              \
        name, "x", kind, apply_cast, .bind = bind_cast                                             \
    }

const Operation *find_cast(const char *type)
{
    static const Operation casts[] = {
        CAST("text", KIND_TEXT),           CAST("varchar", KIND_TEXT),
        CAST("integer", KIND_INTEGER),     CAST("int", KIND_INTEGER),
        CAST("bigint", KIND_INTEGER),      CAST("numeric", KIND_DECIMAL),
        CAST("decimal", KIND_DECIMAL),     CAST("boolean", KIND_BOOLEAN),
        CAST("date", KIND_DATE),           CAST("time", KIND_TIME),
        CAST("timestamp", KIND_TIMESTAMP), CAST("timestamptz", KIND_INSTANT),
        CAST("uuid", KIND_UUID),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(casts); i++)
        if (g_str_equal(casts[i].name, type))
            return &casts[i];
    return NULL;
}

/* 0 if they do not go together. */
static ValueKind common_kind(ValueKind a, ValueKind b)
{
    if (a == b)
        return a;
    if (kind_is_number(a) && kind_is_number(b))
        return a == KIND_FLOAT || b == KIND_FLOAT ? KIND_FLOAT : MAX(a, b);
    if (kind_is_moment(a) && kind_is_moment(b))
        return MAX(a, b);
    return MIN(a, b) == KIND_TEXT && MAX(a, b) == KIND_ENUM ? KIND_TEXT : 0;
}

/* A date meets '2024-01-01 12:00' as a timestamp, and an integer meets '1.5' as a decimal. */
static ValueKind widen_for(ValueKind kind, Value text, Arena *arena)
{
    if ((kind != KIND_DATE && kind != KIND_INTEGER) || !convert(KIND_TEXT, kind, arena, &text))
        return kind;
    return kind == KIND_DATE ? KIND_TIMESTAMP : KIND_DECIMAL;
}

static bool fit_literal(const Formula *formula, Term *literal, const Column *column, GError **error)
{
    if (column->padded && column->kind == KIND_TEXT)
        literal->value = value_without_padding(literal->value);
    if (column->kind == KIND_BYTES && !formula->loose)
        return formula_fail(formula, literal->start, error, "%s holds bytes; write them as x'00ff'",
                            column->name);
    return formula->loose || column->kind != KIND_ENUM || !column->labels || !literal->value.size ||
           g_strv_contains(column->labels, literal->value.data) ||
           formula_fail(formula, literal->start, error, "the enum %s has no such label",
                        column->name);
}

/* In a clause, text is read as whatever it meets. */
static bool loosen(Formula *formula, Term *term, GError **error)
{
    ValueKind other = 0;
    for (unsigned i = 0; i < term->count; i++)
        if (term->arguments[i]->kind != KIND_TEXT && term->arguments[i]->kind != KIND_ENUM)
            other = MAX(other, term->arguments[i]->kind);
    other = kind_is_number(other) && other != KIND_BOOLEAN ? KIND_DECIMAL
            : other == KIND_DATE                           ? KIND_TIMESTAMP
                                                           : other;
    for (unsigned i = 0; other && i < term->count; i++)
        if (term->arguments[i]->kind == KIND_TEXT && !term->arguments[i]->untyped &&
            !term_convert(formula, &term->arguments[i], other, error))
            return false;
    return true;
}

static bool unify_results(Formula *formula, Term *term, ValueKind *kind, GError **error)
{
    *kind = 0;
    for (unsigned i = 0; i < term->count; i++) {
        ValueKind own = term->arguments[i]->kind;
        if (own)
            *kind = common_kind(*kind ?: own, own)
                        ?: (*kind == KIND_BYTES || own == KIND_BYTES ? KIND_BYTES : KIND_TEXT);
    }
    for (unsigned i = 0; *kind && i < term->count; i++)
        if (!term_convert(formula, &term->arguments[i], *kind, error))
            return false;
    return true;
}

bool term_unify_some(Formula *formula, Term *term, Subset subset, ValueKind *kind, GError **error)
{
    Term some = {.arguments = arena_new(&formula->arena, Term *, term->count)};
    for (unsigned i = subset.first; i < subset.end; i += subset.step)
        some.arguments[some.count++] = term->arguments[i];
    if (subset.extra >= 0)
        some.arguments[some.count++] = term->arguments[subset.extra];
    if (!(subset.results ? unify_results : term_unify)(formula, &some, kind, error))
        return false;
    Term **unified = some.arguments;
    for (unsigned i = subset.first; i < subset.end; i += subset.step)
        term->arguments[i] = *unified++;
    if (subset.extra >= 0)
        term->arguments[subset.extra] = *unified;
    return true;
}

bool term_unify(Formula *formula, Term *term, ValueKind *kind, GError **error)
{
    if (formula->loose && !loosen(formula, term, error))
        return false;
    const Column *column = NULL;
    *kind = 0;
    for (unsigned i = 0; i < term->count; i++) {
        const Term *argument = term->arguments[i];
        if (argument->untyped || !argument->kind)
            continue;
        ValueKind common = common_kind(*kind ?: argument->kind, argument->kind);
        if (!common)
            return formula_fail(formula, argument->start, error,
                                "this is %s, and what it meets is %s",
                                kind_description(argument->kind), kind_description(*kind));
        *kind = common;
        column = column ?: argument->column;
    }
    for (unsigned i = 0; i < term->count; i++) {
        Term *argument = term->arguments[i];
        if (argument->untyped && column && !fit_literal(formula, argument, column, error))
            return false;
        if (argument->untyped)
            *kind = widen_for(*kind ?: KIND_TEXT, argument->value, &formula->arena);
    }
    for (unsigned i = 0; *kind && i < term->count; i++)
        if (!term_convert(formula, &term->arguments[i], *kind, error))
            return false;
    return true;
}

/* NaN equals itself and is above all else, as in PostgreSQL. */
static int order_floats(double a, double b)
{
    return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : (a > b) - (a < b);
}

static int rank_special(Value text)
{
    return !text.size || *text.data == 'N' ? 2 : *text.data == '-' ? -1 : 1;
}

static int order_decimals(Value a, Value b, Arena *arena)
{
    Decimal first, second;
    int first_rank = decimal_parse(a, arena, &first) ? 0 : rank_special(a);
    int second_rank = decimal_parse(b, arena, &second) ? 0 : rank_special(b);
    return first_rank || second_rank ? first_rank - second_rank : decimal_compare(first, second);
}

int value_order(ValueKind kind, Value a, Value b, Arena *arena)
{
    Moment moments[2];
    Span spans[2];
    if (kind == KIND_FLOAT)
        return order_floats(value_float(a), value_float(b));
    if (kind == KIND_DECIMAL)
        return order_decimals(a, b, arena);
    if (kind_is_moment(kind) && moment_parse(a, &moments[0]) && moment_parse(b, &moments[1]))
        return moment_compare(&moments[0], &moments[1]);
    if (kind == KIND_TIME && span_parse(a, &spans[0]) && span_parse(b, &spans[1]))
        return (spans[0].time > spans[1].time) - (spans[0].time < spans[1].time);
    int order = a.size && b.size ? memcmp(a.data, b.data, MIN(a.size, b.size)) : 0;
    return order ?: (a.size > b.size) - (a.size < b.size);
}
