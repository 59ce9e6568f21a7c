/* @DATE and @DATEDIFF, on the Gregorian calendar from year 1 to 9999. */
#include <time.h>

#include "model/cast.h"
#include "model/moment.h"
#include "plan/formula/term.h"

enum {
    SECOND = 1000000,
    JULIAN_OFFSET = 1721425, /* from GDate's count of days to the Julian day */
    LAST_DAY = 3652059,      /* 9999-12-31, by GDate's count */
    UNIX_DAY = 719163,
    CENTURY_PIVOT = 50,
    CODE_SIZE_LIMIT = 32, /* bytes that one code gives */
};

/* In the order in which they are tried. */
typedef enum {
    CODE_CDATE,
    CODE_CENTURY,
    CODE_YEAR,
    CODE_SHORT_YEAR,
    CODE_MONTH_NAME,
    CODE_MONTH,
    CODE_YEAR_DAY,
    CODE_DAY,
    CODE_WEEKDAY_0,
    CODE_WEEKDAY_1,
    CODE_WEEKDAY_NAME,
    CODE_HOUR,
    CODE_MINUTE,
    CODE_SECOND,
    CODE_JULIAN_DAY,
    CODE_JULIAN_UTC,
    CODE_JULIAN_LOCAL,
    CODE_JULIAN_TIME,
    CODE_FRACTION,
    CODE_LITERAL,
    CODE_END,
} Code;

/* A width of 0 is any. */
static const struct {
    const char *name;
    int width;
} codes[] = {{"CDATE", 0},  {"CC", 2},     {"YYYY", 4}, {"YY", 2},   {"MMM", 3},
             {"MM", 2},     {"DDD", 3},    {"DD", 2},   {"DOW0", 1}, {"DOW1", 1},
             {"DOWA", 3},   {"HH", 2},     {"MI", 2},   {"SS", 2},   {"JUL", 0},
             {"JTSGMT", 0}, {"JTSLCT", 0}, {"JTS", 0},  {"F", 1}};

static const char months[] = "JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC";

typedef struct {
    Code code;
    int width; /* or the literal's character */
} Piece;

/* What has been read. -1: nothing. */
typedef int64_t Fields[CODE_LITERAL];

static const Piece *compile(Formula *formula, const Term *format, GError **error)
{
    Piece *pieces = arena_new(&formula->arena, Piece, format->value.size + 1), *to = pieces;
    for (const char *at = format->value.data; *at; to++) {
        Code code = 0;
        while (code < CODE_LITERAL &&
               g_ascii_strncasecmp(at, codes[code].name, strlen(codes[code].name)) != 0)
            code++;
        if (code == CODE_LITERAL && g_ascii_isalnum(*at) && *at != 'T' && *at != 'Z') {
            formula_fail(formula, format->start, error,
                         "a format has CC, YY, YYYY, MM, MMM, DD, DDD, DOW0, DOW1, DOWA, HH, MI, "
                         "SS, FFFFFF, JUL, JTS, JTSGMT, JTSLCT, CDATE and punctuation");
            return NULL;
        }
        size_t size = code == CODE_LITERAL    ? 1
                      : code == CODE_FRACTION ? MIN(strspn(at, "Ff"), 9)
                                              : strlen(codes[code].name);
        *to = (Piece){code, code == CODE_LITERAL    ? (guchar)*at
                            : code == CODE_FRACTION ? (int)size
                                                    : codes[code].width};
        at += size;
    }
    *to = (Piece){CODE_END, 0};
    return pieces;
}

/* Microseconds from the start of GDate's day 0. False if there is no such date. */
static bool moment_count(const Moment *moment, int64_t *count)
{
    if (moment->infinite || moment->year < 1 || moment->year > 9999 || moment->month < 1 ||
        moment->month > 12 || moment->day < 1 || moment->day > 31 ||
        !g_date_valid_dmy(moment->day, moment->month, moment->year))
        return false;
    GDate date = {0};
    g_date_set_dmy(&date, moment->day, moment->month, moment->year);
    *count = g_date_get_julian(&date) * MICROSECONDS_A_DAY + moment->time;
    return true;
}

/* Julian time counts from noon. */
static const int64_t julian_start = JULIAN_OFFSET * MICROSECONDS_A_DAY - MICROSECONDS_A_DAY / 2;
static const int64_t unix_start = UNIX_DAY * MICROSECONDS_A_DAY;

static bool split(int64_t count, Fields fields)
{
    int64_t days = count / MICROSECONDS_A_DAY, time = count % MICROSECONDS_A_DAY;
    if (days < 1 || days > LAST_DAY)
        return false;
    GDate date = {0};
    g_date_set_julian(&date, days);
    int year = g_date_get_year(&date);
    fields[CODE_YEAR] = year;
    fields[CODE_CENTURY] = year / 100;
    fields[CODE_SHORT_YEAR] = year % 100;
    fields[CODE_MONTH] = fields[CODE_MONTH_NAME] = g_date_get_month(&date);
    fields[CODE_DAY] = g_date_get_day(&date);
    fields[CODE_YEAR_DAY] = g_date_get_day_of_year(&date);
    fields[CODE_WEEKDAY_0] = fields[CODE_WEEKDAY_NAME] = days % 7;
    fields[CODE_WEEKDAY_1] = days % 7 + 1;
    fields[CODE_HOUR] = time / SECOND / 3600;
    fields[CODE_MINUTE] = time / SECOND / 60 % 60;
    fields[CODE_SECOND] = time / SECOND % 60;
    fields[CODE_FRACTION] = time % SECOND;
    fields[CODE_JULIAN_DAY] = days + JULIAN_OFFSET;
    fields[CODE_JULIAN_UTC] = fields[CODE_JULIAN_LOCAL] = fields[CODE_JULIAN_TIME] =
        count + julian_start;
    fields[CODE_CDATE] = count / SECOND - unix_start / SECOND;
    return true;
}

static bool join(const Fields fields, int64_t *count)
{
    for (Code code = CODE_JULIAN_UTC; code <= CODE_JULIAN_TIME; code++)
        if (fields[code] >= 0)
            return (*count = fields[code] - julian_start) > 0;
    if (fields[CODE_CDATE] >= 0)
        return !__builtin_mul_overflow(fields[CODE_CDATE], SECOND, count) &&
               !__builtin_add_overflow(*count, unix_start, count);
    int64_t hour = MAX(fields[CODE_HOUR], 0), minute = MAX(fields[CODE_MINUTE], 0);
    int64_t second = MAX(fields[CODE_SECOND], 0), year = fields[CODE_SHORT_YEAR];
    if (hour > 23 || minute > 59 || second > 59)
        return false;
    int64_t time = ((hour * 60 + minute) * 60 + second) * SECOND + MAX(fields[CODE_FRACTION], 0);
    if (fields[CODE_JULIAN_DAY] >= 0) {
        *count =
            MIN(fields[CODE_JULIAN_DAY] - JULIAN_OFFSET, LAST_DAY + 1) * MICROSECONDS_A_DAY + time;
        return true;
    }
    int64_t century =
        fields[CODE_CENTURY] >= 0 ? fields[CODE_CENTURY] : 19 + (year < CENTURY_PIVOT);
    year = fields[CODE_YEAR] >= 0 ? fields[CODE_YEAR] : year >= 0 ? century * 100 + year : 1970;
    int64_t month = MAX(fields[CODE_MONTH], fields[CODE_MONTH_NAME]), day = fields[CODE_DAY];
    int64_t year_day = month < 0 ? fields[CODE_YEAR_DAY] : -1;
    Moment moment = {(int)year, month < 0 ? 1 : (int)month, day < 0 ? 1 : (int)day, .time = time};
    if (!moment_count(&moment, count) || !year_day || year_day > 365 + g_date_is_leap_year(year))
        return false;
    *count += MAX(year_day - 1, 0) * MICROSECONDS_A_DAY;
    return true;
}

/* From microseconds to `width` digits, or back. */
static int64_t rescale(int64_t fraction, int from, int to)
{
    for (; from < to; from++)
        fraction *= 10;
    for (; from > to; from--)
        fraction /= 10;
    return fraction;
}

static bool read_piece(Piece piece, const char **at, const char *end, Fields fields)
{
    if (piece.code == CODE_LITERAL)
        return *at == end || !g_ascii_isdigit(*(*at)++);
    if (piece.code == CODE_MONTH_NAME || piece.code == CODE_WEEKDAY_NAME) {
        if (end - *at < 3)
            return false;
        for (size_t i = 0; i < 12; i++)
            if (g_ascii_strncasecmp(*at, months + 3 * i, 3) == 0)
                fields[piece.code] = (int64_t)i + 1;
        *at += 3;
        return piece.code == CODE_WEEKDAY_NAME || fields[piece.code] > 0;
    }
    int64_t number = 0;
    int count = 0;
    for (; count < (piece.width ?: 18) && *at < end && g_ascii_isdigit(**at); count++)
        number = number * 10 + (*(*at)++ - '0');
    fields[piece.code] = piece.code == CODE_FRACTION ? rescale(number, count, 6) : number;
    bool of_clock =
        (piece.code >= CODE_HOUR && piece.code <= CODE_SECOND) || piece.code == CODE_FRACTION;
    return count || (of_clock && *at == end);
}

/* A number has lost the zeros that it began with. */
static Value spell_number(const Piece *pieces, ValueKind kind, Value value, Arena *arena)
{
    value_cast(kind, 0, &(Column){.kind = KIND_TEXT}, arena, &value);
    size_t width = 0;
    for (; pieces->code != CODE_END; pieces++)
        width += pieces->code == CODE_LITERAL ? 1 : pieces->width;
    if (value.size >= width)
        return value;
    char *text = arena_alloc(arena, width);
    for (size_t i = 0; i < width - value.size; i++)
        text[i] = '0';
    memcpy(text + width - value.size, value.data, value.size);
    return value_of(text, width);
}

/* A column that is a date already gives the fields that its format names. */
static bool read_source(const Piece *pieces, ValueKind kind, Value value, Arena *arena,
                        Fields fields)
{
    if (kind_is_moment(kind)) {
        Moment moment;
        int64_t count;
        Fields all;
        if (!moment_parse(value, &moment) || !moment_count(&moment, &count) || !split(count, all))
            return false;
        for (; pieces->code != CODE_END; pieces++)
            if (pieces->code != CODE_LITERAL)
                fields[pieces->code] = all[pieces->code];
        return true;
    }
    value = kind_is_number(kind) ? spell_number(pieces, kind, value, arena)
                                 : value_without_padding(value);
    if (!value.size)
        return false;
    const char *at = value.data, *end = at + value.size;
    Code last = CODE_END;
    for (; pieces->code != CODE_END; last = pieces++->code)
        if (!read_piece(*pieces, &at, end, fields))
            return false;
    /* Further digits of a second are cut. */
    if (last == CODE_FRACTION || (last == CODE_SECOND && at < end && *at++ == '.'))
        while (at < end && g_ascii_isdigit(*at))
            at++;
    return at == end;
}

static Value write_fields(const Piece *pieces, size_t most, const Fields fields, Arena *arena)
{
    char *text = arena_alloc(arena, most + CODE_SIZE_LIMIT), *to = text;
    for (; pieces->code != CODE_END; pieces++) {
        int64_t number = pieces->code == CODE_LITERAL ? 0 : fields[pieces->code];
        if (pieces->code == CODE_LITERAL)
            *to++ = (char)pieces->width;
        else if (pieces->code == CODE_MONTH_NAME)
            to = mempcpy(to, &months[3 * (number - 1)], 3);
        else if (pieces->code == CODE_WEEKDAY_NAME)
            to = mempcpy(to, &"SUNMONTUEWEDTHUFRISAT"[3 * number], 3);
        else
            to += g_snprintf(to, CODE_SIZE_LIMIT, "%0*" G_GINT64_FORMAT, pieces->width,
                             pieces->code == CODE_FRACTION ? rescale(number, 6, pieces->width)
                                                           : number);
    }
    return value_of(text, to - text);
}

static bool has_code(const Piece *pieces, Code code)
{
    while (pieces->code != CODE_END && pieces->code != code)
        pieces++;
    return pieces->code == code;
}

/* JTSGMT is the one code whose time is not the clock's as it stands: it is UTC, of a local time. */
static int64_t shift_zone(int64_t count, bool to_local)
{
    time_t seconds = (count - unix_start) / SECOND;
    struct tm parts;
    if (to_local)
        return localtime_r(&seconds, &parts) ? count + parts.tm_gmtoff * SECOND : -1;
    gmtime_r(&seconds, &parts);
    parts.tm_isdst = -1;
    return count + (mktime(&parts) - seconds) * SECOND;
}

static Outcome apply_date(const Term *term, const Value *arguments, Arena *arena)
{
    Fields fields;
    memset(fields, -1, sizeof fields);
    for (unsigned i = 1; i < term->count; i += 2)
        if (!read_source(term->arguments[i]->compiled, term->arguments[i + 1]->kind,
                         arguments[i + 1], arena, fields))
            return outcome_invalid("a value does not fit its format in @DATE");
    bool in_utc = fields[CODE_JULIAN_UTC] >= 0;
    int64_t count;
    if (!join(fields, &count) || !split(count, fields) ||
        (in_utc && !split(count = shift_zone(count, true), fields)))
        return outcome_invalid("@DATE was given a date that does not exist");
    const Piece *pieces = term->arguments[0]->compiled;
    if (has_code(pieces, CODE_JULIAN_UTC))
        fields[CODE_JULIAN_UTC] = shift_zone(count, false) + julian_start;
    if (term->kind == KIND_INTEGER)
        return outcome_of(value_of_integer(arena, fields[pieces->code]));
    /* No code gives more than seven times its own length. */
    return outcome_of(write_fields(pieces, (size_t)arguments[0].size * 7, fields, arena));
}

static bool bind_date(Formula *formula, Term *term, GError **error)
{
    for (unsigned i = 0; i < term->count; i += i ? 2 : 1) {
        if (!(term->arguments[i]->compiled = compile(formula, term->arguments[i], error)))
            return false;
        term->local |= i && has_code(term->arguments[i]->compiled, CODE_JULIAN_UTC);
    }
    const Piece *pieces = term->arguments[0]->compiled;
    const Column *target = formula->expected.target;
    /* One field is a number, unless the zeros before it would be missed. */
    bool lone = pieces->code < CODE_FRACTION && pieces[1].code == CODE_END &&
                pieces->code != CODE_MONTH_NAME && pieces->code != CODE_WEEKDAY_NAME;
    if (lone &&
        (!pieces->width || (formula->root == term && target && kind_is_number(target->kind))))
        term->kind = KIND_INTEGER;
    return true;
}

static Outcome apply_difference(const Term *term, const Value *arguments, Arena *arena)
{
    int64_t counts[2];
    for (unsigned i = 0; i < 2; i++) {
        Moment moment;
        if (!moment_parse(arguments[i + 1], &moment) || !moment_count(&moment, &counts[i]))
            return outcome_invalid("@DATEDIFF was given a date that does not exist");
    }
    int64_t unit = term->choice ? SECOND : MICROSECONDS_A_DAY;
    return outcome_of(value_of_integer(arena, counts[1] / unit - counts[0] / unit));
}

static bool bind_difference(Formula *formula, Term *term, GError **error)
{
    ValueKind kind;
    term->choice =
        term_keyword(formula, term->arguments[0], (const char *[]){"DD", "SS", NULL}, error);
    return term->choice >= 0 &&
           term_unify_some(formula, term, (Subset){1, 1, 3, -1, false}, &kind, error);
}

const Operation date_operations[] = {
    {"@DATE", "kkx*", KIND_TEXT, apply_date, NULL, bind_date, 0},
    {"@DATEDIFF", "kmm", KIND_INTEGER, apply_difference, NULL, bind_difference, 0},
    {0},
};
