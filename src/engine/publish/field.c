#include "engine/publish/encoding.h"

#include <math.h>

#include "model/misfit.h"

#define UNAVAILABLE "__debezium_unavailable_value"

void put_integer(GString *out, int64_t number)
{
    char data[NUMBER_SIZE];
    store_be(data, (uint64_t)number ^ (1ULL << 63), NUMBER_SIZE);
    value_append_text(out, KIND_INTEGER, value_of(data, NUMBER_SIZE));
}

bool put_text(GString *out, G_GNUC_UNUSED const JsonField *field, Value value)
{
    static const char escapes[] = {
        ['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    const char *run = value.size ? value.data : "", *end = run + value.size;
    uint8_t seen = 0;
    put_literal(out, "\"");
    for (const char *at = run; at < end; at++) {
        uint8_t byte = *at;
        seen |= byte;
        if (G_LIKELY(byte >= ' ' && byte != '"' && byte != '\\'))
            continue;
        bytes_put(out, run, at - run);
        if (escapes[byte])
            bytes_put(out, (char[]){'\\', escapes[byte]}, 2);
        else
            g_string_append_printf(out, "\\u%04X", byte);
        run = at + 1;
    }
    bytes_put(out, run, end - run);
    put_literal(out, "\"");
    return seen < 0x80 || value_is_utf8(value);
}

void put_quoted(GString *out, const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    put_text(out, NULL, value_of_text(valid));
}

static bool put_bytes(GString *out, G_GNUC_UNUSED const JsonField *field, Value value)
{
    g_autofree char *text = g_base64_encode((const guchar *)value.data, value.size);
    put_literal(out, "\"");
    g_string_append(out, text);
    put_literal(out, "\"");
    return true;
}

/* Numbers. */

static bool put_whole(GString *out, const JsonField *field, Value value)
{
    value_append_text(out, field->column->kind, value);
    return true;
}

/* JSON has no numbers for NaN and the infinities, so Debezium's converter quotes them. */
static bool put_numeral(GString *out, G_GNUC_UNUSED const JsonField *field, Value text)
{
    if (!text.size || !g_ascii_isdigit(text.data[text.size - 1]))
        return put_text(out, NULL, text);
    bytes_put(out, text.data, text.size);
    return true;
}

static bool put_float(GString *out, const JsonField *field, Value value)
{
    static const char *const formats[] = {"%.6g", "%.7g", "%.8g", "%.9g"};
    double number = value_float(value);
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    for (size_t i = 0; field->column->size == 4 && isfinite(number) && i < G_N_ELEMENTS(formats);
         i++) {
        g_ascii_formatd(text, sizeof text, formats[i], number);
        if ((float)g_ascii_strtod(text, NULL) == number)
            return put_numeral(out, NULL, value_of_text(text));
    }
    bytes_put(out, "\"", !isfinite(number));
    value_append_text(out, KIND_FLOAT, value);
    bytes_put(out, "\"", !isfinite(number));
    return true;
}

static int scale_of(Value decimal)
{
    const char *point = memchr(decimal.data, '.', decimal.size);
    return point ? (int)(decimal.data + decimal.size - point - 1) : 0;
}

/* The number times ten to the power of `scale`, in two's complement, as Java's BigInteger has it.
 */
static bool put_unscaled(GString *out, Value decimal, int scale)
{
    int padding = scale - scale_of(decimal);
    if (padding < 0 || !decimal.size || !g_ascii_isdigit(decimal.data[decimal.size - 1]))
        return false;
    bool negative = *decimal.data == '-';
    size_t digits = decimal.size + (size_t)padding, count = digits / 9 + 2, used = 0;
    g_autofree uint32_t *limbs = g_new0(uint32_t, count); /* the highest first */
    for (size_t at = negative; at < digits;) {
        uint64_t carry = 0, factor = 1;
        for (; at < digits && factor < 1000000000; at++) {
            char digit = (char)(at < decimal.size ? decimal.data[at] : '0');
            carry = digit == '.' ? carry : carry * 10 + (digit - '0');
            factor *= digit == '.' ? 1 : 10;
        }
        for (size_t i = count, last = count - ++used; i-- > last; carry >>= 32)
            limbs[i] = (uint32_t)(carry += limbs[i] * factor);
    }
    uint64_t carry = negative;
    for (size_t i = count; i-- > 0; carry >>= 32)
        store_be(&limbs[i], carry += negative ? ~limbs[i] : limbs[i], sizeof *limbs);
    const int8_t *first = (int8_t *)limbs, *end = (int8_t *)(limbs + count);
    while (first + 1 < end && first[0] == (first[1] < 0 ? -1 : 0))
        first++;
    return put_bytes(out, NULL, value_of(first, end - first));
}

static bool put_fixed(GString *out, const JsonField *field, Value value)
{
    return put_unscaled(out, value, field->column->scale);
}

static bool put_variable(GString *out, G_GNUC_UNUSED const JsonField *field, Value value)
{
    g_string_append_printf(out, "{\"scale\":%d,\"value\":", scale_of(value));
    return put_unscaled(out, value, scale_of(value)) && g_string_append_c(out, '}');
}

/* Arrays of one dimension, from their text: {1,NULL,"a \"b\""}. */

static bool put_flag(GString *out, G_GNUC_UNUSED const JsonField *field, Value text)
{
    return g_string_append(out, text.size && *text.data == 't' ? "true" : "false");
}

static bool put_array(GString *out, const JsonField *field, Value value)
{
    if (value.size < 2 || *value.data != '{' || value.data[1] == '{')
        return false;
    g_autoptr(GString) item = g_string_new(NULL);
    put_literal(out, "[");
    for (const char *at = value.data + 1, *end = value.data + value.size - 1; at < end;) {
        bool quoted = *at == '"';
        g_string_truncate(item, 0);
        for (at += quoted; at < end && *at != (quoted ? '"' : ','); at++) {
            at += *at == '\\';
            g_string_append_c(item, *at);
        }
        if (!quoted && g_str_equal(item->str, "NULL"))
            put_literal(out, "null");
        else if (!field->element->put(out, field, value_of(item->str, item->len)))
            return false;
        at += quoted + 1;
        bytes_put(out, ",", at < end);
    }
    put_literal(out, "]");
    return true;
}

#define DATA "io.debezium.data."

static const Encoding as_text = {"string", NULL, put_text}, as_bytes = {"bytes", NULL, put_bytes},
                      as_double = {"double", NULL, put_numeral},
                      as_array = {"array", NULL, put_array},
                      as_fixed = {"bytes", "org.apache.kafka.connect.data.Decimal", put_fixed},
                      as_variable = {"struct", DATA "VariableScaleDecimal", put_variable};

static const Encoding *element_encoding(const char *type)
{
    static const struct {
        const char *type;
        Encoding encoding;
    } known[] = {
        {"smallint[]", {"int16", NULL, put_numeral}},
        {"integer[]", {"int32", NULL, put_numeral}},
        {"bigint[]", {"int64", NULL, put_numeral}},
        {"real[]", {"float", NULL, put_numeral}},
        {"double precision[]", {"double", NULL, put_numeral}},
        {"boolean[]", {"boolean", NULL, put_flag}},
    };
    for (size_t i = 0; type && i < G_N_ELEMENTS(known); i++)
        if (g_str_equal(type, known[i].type))
            return &known[i].encoding;
    /* Boxes are set apart by semicolons. */
    return type && g_str_has_suffix(type, "[]") && !g_str_equal(type, "box[]") ? &as_text : NULL;
}

static const Encoding *integer_encoding(const Column *column)
{
    int size = column->size ? column->size + column->is_unsigned : 8;
    return size <= 2   ? ENCODING("int16", NULL, put_whole)
           : size <= 4 ? ENCODING("int32", NULL, put_whole)
                       : ENCODING("int64", NULL, put_whole);
}

static const Encoding *choose_encoding(const Column *column, const Notation *notation)
{
    switch (column->kind) {
    case KIND_BOOLEAN:
        return ENCODING("boolean", NULL, put_whole);
    case KIND_INTEGER:
        return integer_encoding(column);
    case KIND_FLOAT:
        return column->size == 4 ? ENCODING("float", NULL, put_float)
                                 : ENCODING("double", NULL, put_float);
    case KIND_BYTES:
        return &as_bytes;
    case KIND_DECIMAL:
        return notation->decimals == DECIMALS_STRING   ? &as_text
               : notation->decimals == DECIMALS_DOUBLE ? &as_double
               : column->scale >= 0                    ? &as_fixed
                                                       : &as_variable;
    case KIND_DATE ... KIND_INTERVAL:
        return temporal_encoding(column, notation);
    case KIND_UUID:
        return ENCODING("string", DATA "Uuid", put_text);
    case KIND_JSON:
        return ENCODING("string", DATA "Json", put_text);
    case KIND_ENUM:
        return ENCODING("string", DATA "Enum", put_text);
    default:
        return &as_text;
    }
}

JsonField field_for(const Column *column, const Notation *notation)
{
    const Encoding *element = column->kind == KIND_NATIVE ? element_encoding(column->type) : NULL;
    return (JsonField){column, element ? &as_array : choose_encoding(column, notation), element};
}

void field_put_schema(GString *out, const JsonField *field)
{
    const Encoding *encoding = field->encoding;
    g_string_append_printf(out, "\"type\":\"%s\"", encoding->type);
    if (field->element)
        g_string_append_printf(out, ",\"items\":{\"type\":\"%s\",\"optional\":true}",
                               field->element->type);
    if (encoding == &as_variable)
        put_literal(out, ",\"fields\":[{\"type\":\"int32\",\"optional\":false,\"field\":\"scale\"},"
                         "{\"type\":\"bytes\",\"optional\":false,\"field\":\"value\"}]");
    if (encoding->name)
        g_string_append_printf(out, ",\"name\":\"%s\",\"version\":1", encoding->name);
    if (encoding == &as_fixed)
        g_string_append_printf(
            out, ",\"parameters\":{\"scale\":\"%d\",\"connect.decimal.precision\":\"%d\"}",
            field->column->scale, field->column->size);
}

static bool put_unavailable(GString *out, const JsonField *field)
{
    Value placeholder = value_of(UNAVAILABLE, sizeof UNAVAILABLE - 1);
    if (field->encoding == &as_bytes)
        return put_bytes(out, NULL, placeholder);
    bytes_put(out, "[", field->element != NULL);
    put_text(out, NULL, placeholder);
    bytes_put(out, "]", field->element != NULL);
    return g_str_equal((field->element ?: field->encoding)->type, "string");
}

bool field_put(GString *out, const JsonField *field, Value value)
{
    if (value.state == VALUE_ABSENT)
        return put_unavailable(out, field);
    if (value.state == VALUE_NULL) {
        put_literal(out, "null");
        return true;
    }
    size_t start = out->len;
    ValueKind kind = field->column->kind;
    Value own = value;
    misfit_unwrap(&kind, &own);
    if (G_LIKELY(own.size == value.size && field->encoding->put(out, field, value)))
        return true;
    out->len = start;
    if (kind < KIND_BYTES) {
        JsonField stray = {.column = &(Column){.kind = kind}};
        (kind == KIND_FLOAT ? put_float : put_whole)(out, &stray, own);
    } else {
        (kind == KIND_BYTES || !value_is_utf8(own) ? put_bytes : put_text)(out, NULL, own);
    }
    return false;
}
