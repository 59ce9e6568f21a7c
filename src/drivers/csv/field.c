#include "drivers/csv/field.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "drivers/csv/exact.h"
#include "model/cast.h"
#include "model/decimal.h"
#include "model/moment.h"

#define NO_BREAK_SPACE "\xc2\xa0"
#define MINUS_SIGN "\xe2\x88\x92"
#define NULL_HINT "if that stands for NULL, give it to --null-as"

enum {
    DATE_BYTES = 64
};

static bool take(Value *text, const char *start)
{
    if (!csv_starts_with(*text, start))
        return false;
    *text = value_of(text->data + strlen(start), text->size - strlen(start));
    return true;
}

Value csv_trim(Value text)
{
    while (take(&text, " ") || take(&text, "\t") || take(&text, NO_BREAK_SPACE))
        ;
    for (;;) {
        const char *end = text.data + text.size;
        if (text.size && (end[-1] == ' ' || end[-1] == '\t'))
            text.size--;
        else if (text.size > 1 && memcmp(end - 2, NO_BREAK_SPACE, 2) == 0)
            text.size -= 2;
        else
            return text;
    }
}

static size_t count_digits(Value text)
{
    size_t count = 0;
    while (count < text.size && (unsigned)(text.data[count] - '0') < 10)
        count++;
    return count;
}

PointUse csv_point_use(Value number)
{
    if (!memchr(number.data, '.', number.size))
        return POINT_NONE;
    number = csv_trim(number);
    if (!take(&number, "-"))
        take(&number, "+");
    size_t whole = count_digits(number);
    bool thousands = whole && whole <= 3 && *number.data != '0' && number.size == whole + 4 &&
                     count_digits(value_of(number.data + whole + 1, 3)) == 3;
    return thousands ? POINT_DOUBTFUL : POINT_DECIMAL;
}

static bool take_separator(Value *text, DecimalMark mark)
{
    return take(text, mark == MARK_COMMA ? "." : ",") || take(text, " ") || take(text, "'") ||
           take(text, NO_BREAK_SPACE) || take(text, "\xe2\x80\xaf") || take(text, "\xe2\x80\x99");
}

/* Respells it with a point, and without separators between thousands. False if they are amiss. */
static bool respell_number(DecimalMark mark, Arena *arena, Value *value)
{
    Value rest = *value;
    char *text = arena_alloc(arena, rest.size), *to = text;
    if (take(&rest, "-") || take(&rest, MINUS_SIGN))
        *to++ = '-';
    else
        take(&rest, "+");
    for (bool first = true;; first = false) {
        size_t digits = count_digits(rest);
        bool may_go_on = !first || (digits && digits <= 3 && *rest.data != '0');
        if (!first && digits != 3)
            return false;
        to = mempcpy(to, rest.data, digits);
        rest = value_of(rest.data + digits, rest.size - digits);
        if (!may_go_on || !take_separator(&rest, mark))
            break;
    }
    if (take(&rest, mark == MARK_COMMA ? "," : "."))
        *to++ = '.';
    to = mempcpy(to, rest.data, rest.size);
    *value = value_of(text, to - text);
    return !memchr(rest.data, '.', rest.size);
}

static bool parse_number(DecimalMark mark, Value text, Arena *arena, Decimal *number)
{
    return (!mark || respell_number(mark, arena, &text)) && decimal_parse(text, arena, number);
}

static bool spells(Value text, const char *word)
{
    return text.size == strlen(word) && g_ascii_strncasecmp(text.data, word, text.size) == 0;
}

/* Engines without booleans keep them in integers. */
static CsvFault read_odd_number(const CsvOptions *options, const Column *column, Arena *arena,
                                Value *value)
{
    Decimal number;
    bool truth = spells(*value, "true");
    if (column->kind == KIND_INTEGER && (column->size == 1 || column->may_misfit) &&
        (truth || spells(*value, "false"))) {
        *value = value_of_integer(arena, truth);
        return (CsvFault){0};
    }
    if (!parse_number(MARK_POINT, *value, arena, &number) &&
        !parse_number(MARK_COMMA, *value, arena, &number))
        return (CsvFault){value_cast(KIND_TEXT, 0, column, arena, value), NULL_HINT};
    if (options->decimal_mark)
        return (CsvFault){"it does not have the decimal mark that --decimal-mark names", NULL};
    return (CsvFault){"it has a decimal comma, or a separator between thousands",
                      "add --decimal-mark comma for 1.234,5, or --decimal-mark point for 1,234.5"};
}

/* A float takes the nearest value, as it would from SQL. */
static CsvFault read_number(const CsvOptions *options, const Column *column, Arena *arena,
                            Value *value)
{
    Value text = *value, rest = text;
    if (take(&rest, MINUS_SIGN)) {
        char *copy = arena_copy(arena, rest.data - 1, rest.size + 1);
        *copy = '-';
        text = value_of(copy, rest.size + 1);
    }
    if (column->kind == KIND_INTEGER &&
        csv_value_read(&(Column){.kind = KIND_INTEGER}, text, arena, value) && *text.data != '\\')
        return (CsvFault){0};
    *value = text;
    Decimal number;
    if (!parse_number(options->decimal_mark, text, arena, &number))
        return read_odd_number(options, column, arena, value);
    if (column->kind == KIND_FLOAT) {
        if (options->decimal_mark ||
            !csv_value_read(&(Column){.kind = KIND_FLOAT, .size = column->size}, text, arena,
                            value))
            *value = value_of_float(arena, decimal_to_float(number, column->size == 4));
        double nearest = value_float(*value);
        bool lost = isinf(nearest) || (nearest == 0 && number.count);
        return (CsvFault){lost ? "it is out of the column's range" : NULL, NULL};
    }
    *value = decimal_format(number, arena);
    return (CsvFault){value_cast(KIND_DECIMAL, 0, column, arena, value), NULL};
}

static int month_number(const char *name)
{
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    for (int i = 0; strlen(name) >= 3 && i < (int)G_N_ELEMENTS(months); i++)
        if (g_ascii_strncasecmp(name, months[i], strlen(name)) == 0)
            return i + 1;
    return 0;
}

/* Appends 21:05 for 9:05 PM, and any other text as it is. */
static void append_clock(GString *out, const char *clock)
{
    char *rest;
    long hours = strtol(clock, &rest, 10);
    size_t size = strlen(rest);
    bool late = size > 2 && !g_ascii_strcasecmp(rest + size - 2, "pm");
    bool halves = late || (size > 2 && !g_ascii_strcasecmp(rest + size - 2, "am"));
    if (!g_ascii_isdigit(*clock) || (halves && hours > 12)) {
        g_string_append(out, clock);
        return;
    }
    size -= !halves ? 0 : rest[size - 3] == ' ' ? 3 : 2;
    g_string_append_printf(out, "%02ld%.*s", halves ? hours % 12 + (late ? 12 : 0) : hours,
                           (int)size, rest);
}

/* Respells 2024/1/31, 31 Jan 2024, Jan 31, 2024 and, in the user's order, 31.01.2024. */
static CsvFault respell_date(DateOrder order, const char *text, GString *out)
{
    char parts[3][10];
    int end = 0;
    if (sscanf(text, "%9[0-9A-Za-z]%*[-/. ]%9[0-9A-Za-z]%*[-/., ]%4[0-9]%n", parts[0], parts[1],
               parts[2], &end) != 3 ||
        (text[end] && text[end] != ' ' && text[end] != 'T'))
        return (CsvFault){0};
    int numbers[3];
    for (int i = 0; i < 3; i++)
        numbers[i] = parts[i][strspn(parts[i], G_CSET_DIGITS)] ? month_number(parts[i])
                                                               : (int)strtol(parts[i], NULL, 10);
    bool named_first = g_ascii_isalpha(*parts[0]), named_second = g_ascii_isalpha(*parts[1]);
    bool year_first = !named_first && strlen(parts[0]) == 4;
    if (!year_first && strlen(parts[2]) != 4)
        return (CsvFault){"its year does not have four digits", "save dates as 2024-02-29"};
    if (!year_first && !named_first && !named_second && !order)
        return (CsvFault){"files differ in whether the day or the month comes first",
                          "add --date-order dmy or --date-order mdy"};
    int month = year_first || named_second || (!named_first && order == ORDER_DAY_FIRST);
    g_string_printf(out, "%04d-%02d-%02d", numbers[year_first ? 0 : 2], numbers[month],
                    numbers[year_first ? 2 : !month]);
    if (text[end])
        append_clock(g_string_append_c(out, ' '), text + end + 1);
    return (CsvFault){0};
}

static CsvFault read_time(const CsvOptions *options, const Column *column, Arena *arena,
                          Value *value)
{
    Value text = *value;
    const char *cause = value_cast(KIND_TEXT, 0, column, arena, value);
    if (value->state == VALUE_SET || text.size > DATE_BYTES || memchr(text.data, 0, text.size))
        return (CsvFault){cause, NULL};
    g_autofree char *copy = g_strndup(text.data, text.size);
    g_autoptr(GString) spelt = g_string_new(NULL);
    CsvFault fault = {0};
    if (column->kind == KIND_TIME || column->kind == KIND_INTERVAL)
        append_clock(spelt, copy);
    else
        fault = respell_date(options->date_order, copy, spelt);
    *value = value_of(spelt->str, spelt->len);
    return fault.cause ? fault : (CsvFault){value_cast(KIND_TEXT, 0, column, arena, value), NULL};
}

/* SQLite's driver has no check of its own for dates. */
static CsvFault read_date(const CsvOptions *options, const Column *column, Arena *arena,
                          Value *value)
{
    CsvFault fault = read_time(options, column, arena, value);
    Moment moment;
    if (!fault.cause && column->may_misfit && moment_parse(*value, &moment) &&
        !moment_mend(&moment))
        fault.cause = "there is no such date";
    return fault;
}

static CsvFault read_bytes(Arena *arena, Value *value)
{
    Value rest = *value;
    bool ok = take(&rest, "\\x")
                  ? csv_value_read(&(Column){.kind = KIND_BYTES}, *value, arena, value)
                  : !take(&rest, "0x");
    return (CsvFault){ok ? NULL : "bytes are written as \\x00ff", NULL};
}

CsvFault csv_field_read(const CsvOptions *options, const Column *column, Arena *arena, Value *value)
{
    switch (column->kind) {
    case KIND_BYTES:
        return read_bytes(arena, value);
    case KIND_INTEGER:
    case KIND_FLOAT:
    case KIND_DECIMAL:
        return read_number(options, column, arena, value);
    case KIND_DATE:
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
        return read_date(options, column, arena, value);
    case KIND_TIME:
    case KIND_INTERVAL:
        return read_time(options, column, arena, value);
    case KIND_BOOLEAN:
        return (CsvFault){
            value_cast(KIND_TEXT, 0, column, arena, value) ? "it is neither true nor false" : NULL,
            NULL_HINT};
    default:
        return (CsvFault){value_cast(KIND_TEXT, 0, column, arena, value), NULL};
    }
}
