/* What became of a column's values. The catalog has its last type and the stored definition its
 * first, so only those in between are taken from the DDL. */
#include "drivers/mysql/binlog/trace/draft.h"
#include "drivers/mysql/binlog/values/value.h"
#include "drivers/mysql/types.h"

enum {
    DECIMAL_DIGITS = 10, /* unless it says otherwise */
    WIDEST_CHARACTER = 4,
};

Version version_of(const ColumnSpec *spec, uint64_t sql_mode)
{
    if (!spec)
        return (Version){.converts = true, .sql_mode = sql_mode};
    const char *base = my_type_base(spec->base);
    g_autofree char *type = g_strdup_printf("%s(%d,%d)%s", base, spec->length, spec->scale,
                                            spec->is_unsigned ? " unsigned" : "");
    Column column = {.type = intern(type),
                     .native.base = base,
                     .not_null = spec->not_null,
                     .generated = spec->generated};
    bool decimal = my_type_is(&column, "decimal");
    unsigned length = spec->length >= 0 ? spec->length : decimal ? DECIMAL_DIGITS : 1;
    my_type_describe(&column, length, length, decimal ? spec->scale : spec->length);
    uint64_t hash = value_hash(value_of_text(type), 0);
    if (column.labels && spec->labels) {
        column.labels = intern_list(spec->labels, g_strv_length((char **)spec->labels));
        hash ^= (uintptr_t)column.labels;
    }
    /* With a number, these stand for other types, or round. */
    if (spec->length >= 0 && (column.kind == KIND_FLOAT || !column.size) && column.scale < 0)
        column.native.base = NULL;
    return (Version){column, hash,         spec->charset, sql_mode,
                     false,  spec->serial, spec->given,   intern(spec->literal)};
}

static const Version *version_at(const Lineage *lineage, unsigned number)
{
    return &g_array_index(lineage->versions, Version, number - 1);
}

Column lineage_column(const Draft *draft, const Lineage *lineage, unsigned versions)
{
    const Column unknown = {.type = intern(""), .kind = KIND_NATIVE};
    if (!versions)
        return draft->trace->before->columns[lineage->origin];
    if (lineage->final < 0)
        return unknown;
    Column final = draft->after->columns[lineage->final];
    if (versions == lineage->versions->len)
        return final;
    while (versions && !final.charset && version_at(lineage, versions)->converts)
        versions--;
    if (!versions)
        return draft->trace->before->columns[lineage->origin];
    const Version *version = version_at(lineage, versions),
                  *last = version_at(lineage, lineage->versions->len);
    if (final.charset && (draft->recoded || version->charset != last->charset))
        return unknown;
    Column column = version->type == last->type ? final : version->column;
    column.not_null =
        version->column.not_null || (final.not_null && !last->converts && !last->column.not_null);
    column.generated = version->column.generated;
    column.charset = final.charset;
    column.collation = final.collation;
    return column;
}

static bool integer_widens(const Column *from, const Column *to)
{
    if (my_type_is(from, "bit") || my_type_is(to, "bit") || my_type_is(from, "year") ||
        my_type_is(to, "year"))
        return from->native.base == to->native.base && to->native.modifier >= from->native.modifier;
    if (from->kind == KIND_DECIMAL)
        return to->scale >= from->scale && to->size - to->scale >= from->size - from->scale &&
               (from->is_unsigned || !to->is_unsigned) &&
               (my_type_is(to, "decimal") || my_type_is(from, "bigint"));
    return from->is_unsigned == to->is_unsigned ? to->size >= from->size
                                                : from->is_unsigned && to->size > from->size;
}

/* A set prints its members in the order of its labels. */
static bool keeps_labels(const Column *from, const Column *to)
{
    if (!from->labels || !to->labels)
        return false;
    const char *const *rest = to->labels;
    for (const char *const *label = from->labels; from->labels != to->labels && *label; label++) {
        rest = from->kind == KIND_ENUM && g_strcmp0(*rest, *label) != 0 ? to->labels : rest;
        while (*rest && strcmp(*rest, *label) != 0)
            rest++;
        if (!*rest++)
            return false;
    }
    return true;
}

/* CHAR drops trailing spaces, and BINARY adds zeros. */
static bool string_widens(const Column *from, const Column *to, uint64_t sql_mode, bool strict)
{
    if (my_type_is(to, "binary") ||
        (my_type_is(from, "char") && sql_mode & MODE_PAD_CHAR_TO_FULL_LENGTH))
        return from->native.base == to->native.base && from->size == to->size;
    if (my_type_is(to, "char") && !my_type_is(from, "char"))
        return false;
    if (!my_type_capacity(to))
        return !my_type_capacity(from) && to->size >= from->size;
    if (!my_type_capacity(from))
        return (uint64_t)from->size * (from->charset ? WIDEST_CHARACTER : 1) <=
               my_type_capacity(to);
    bool same_bytes = from->charset == to->charset || g_str_has_prefix(from->charset, "utf8");
    return my_type_capacity(to) > my_type_capacity(from) ||
           (my_type_capacity(to) == my_type_capacity(from) && (same_bytes || strict));
}

static bool is_string(const Column *column)
{
    return my_type_capacity(column) || g_str_has_suffix(column->native.base, "char") ||
           g_str_has_suffix(column->native.base, "binary");
}

/* Whether every value stays as it is. */
static bool widens(const Column *from, const Column *to, uint64_t sql_mode, bool strict)
{
    if (!from->native.base || !to->native.base || from->kind != to->kind ||
        (from->charset != to->charset &&
         (!from->charset || g_strcmp0(to->charset, "utf8mb4") != 0)))
        return false;
    if (from->labels || to->labels)
        return keeps_labels(from, to);
    if (from->kind == KIND_INTEGER || from->kind == KIND_DECIMAL)
        return integer_widens(from, to);
    if (is_string(from) && is_string(to))
        return string_widens(from, to, sql_mode, strict);
    if (from->kind == KIND_FLOAT)
        return from->type == to->type || strcmp(to->type, "double") == 0;
    return from->native.base == to->native.base && to->scale >= from->scale;
}

static const char *step_obstacle(const Draft *draft, const Column *from, const Column *to,
                                 uint64_t sql_mode)
{
    bool strict = sql_mode & MODE_STRICT_ALL_TABLES ||
                  (sql_mode & MODE_STRICT_TRANS_TABLES && draft->after->blocks);
    if (from->generated != to->generated)
        return "a column became a generated one, or ceased to be";
    if (!widens(from, to, sql_mode, strict))
        return from->labels && to->labels
                   ? "labels of an enum or a set were removed or renamed"
                   : "a column's type changed in a way that may change its values";
    if (to->not_null && !from->not_null && (!strict || to->kind == KIND_INSTANT))
        return "a column became NOT NULL in a way that replaces its NULLs";
    return NULL;
}

const char *lineage_obstacle(const Draft *draft, const Lineage *lineage)
{
    const Column *final = &draft->after->columns[lineage->final];
    Column from = lineage_column(draft, lineage, lineage->origin < 0);
    if (!lineage->versions->len)
        return from.type != final->type || from.charset != final->charset ||
                       from.generated != final->generated || (final->not_null && !from.not_null)
                   ? "a column changed in a way that the binlog does not show"
                   : NULL;
    bool serial = lineage->origin >= 0 && from.default_kind == DEFAULT_SEQUENCE;
    for (unsigned number = 1; number <= lineage->versions->len; number++) {
        const Version *version = version_at(lineage, number);
        Column to = lineage_column(draft, lineage, number);
        const char *obstacle = step_obstacle(draft, &from, &to, version->sql_mode);
        if (obstacle)
            return obstacle;
        if (version->serial && !serial)
            return "AUTO_INCREMENT has numbered its rows";
        if (lineage->origin < 0 && to.kind == KIND_DECIMAL && to.scale != from.scale)
            return "the scale of a new column changed";
        if (!version->converts && !to.not_null && table_is_key(draft->after, lineage->final))
            return "its key changed";
        serial = version->converts ? serial : version->serial;
        from = to;
    }
    return NULL;
}

static bool matches(const char *pattern, const char *text)
{
    return text_matches(pattern, text, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY);
}

static char *decimal_text(const Column *column, const char *text)
{
    if (!matches("^(?!-[0.]*$)-?(0|[1-9]\\d*)(\\.\\d+)?$", text))
        return NULL;
    const char *point = strchr(text, '.');
    int missing = column->scale - (point ? (int)strlen(point + 1) : 0);
    g_autofree char *zeros = g_strnfill(MAX(missing, 0), '0');
    return missing < 0 ? NULL : g_strconcat(text, point || !missing ? "" : ".", zeros, NULL);
}

/* What the server prints for a column that was given this, if that is plain to see. */
static char *stored_text(const Column *column, Given given, const char *text)
{
    bool plain = given == GIVEN_STRING && g_str_is_ascii(text);
    switch (column->kind) {
    case KIND_INTEGER:
        plain = matches("^-?\\d+$", text) && !my_type_is(column, "year") &&
                !(plain && my_type_is(column, "bit"));
        break;
    case KIND_DECIMAL:
        return my_type_is(column, "bit") ? NULL : decimal_text(column, text);
    case KIND_FLOAT:
        plain = matches("^(?!-[0.]*$)-?\\d+(\\.\\d+)?$", text) && !matches("\\(\\d", column->type);
        break;
    case KIND_DATE:
        plain = matches("^\\d{4}-\\d\\d-\\d\\d$", text);
        break;
    case KIND_TIMESTAMP:
        plain = matches("^\\d{4}-\\d\\d-\\d\\d \\d\\d:\\d\\d:\\d\\d(\\.\\d+)?$", text) &&
                (int)strlen(strchr(text, '.') ?: ".") - 1 <= column->scale;
        break;
    case KIND_INTERVAL:
        plain = matches("^\\d\\d:\\d\\d:\\d\\d$", text);
        break;
    default:
        plain &= column->labels ? g_strv_contains(column->labels, text) ||
                                      (!*text && column->kind == KIND_TEXT)
                                : is_string(column) && !my_type_is(column, "binary") &&
                                      !g_str_has_suffix(text, " ");
    }
    return plain ? g_strdup(text) : NULL;
}

/* What NOT NULL without a default gives. Zero dates are left to a load, which has rules for them.
 */
static char *implicit_text(const Column *column)
{
    if (column->kind == KIND_ENUM)
        return g_strdup(column->labels[0]);
    if (column->kind == KIND_INTEGER)
        return g_strdup("0");
    bool number = column->kind == KIND_DECIMAL || column->kind == KIND_FLOAT;
    return stored_text(column, GIVEN_STRING,
                       number                          ? "0"
                       : column->kind == KIND_INTERVAL ? "00:00:00"
                                                       : "");
}

/* The catalog has the default that the rows got, unless it was changed afterwards. */
Value lineage_fill(const Draft *draft, const Lineage *lineage, Arena *arena)
{
    const Version *version = version_at(lineage, 1);
    Column column = lineage_column(draft, lineage, 1);
    bool unchanged = lineage->edits == 1;
    if (column.generated)
        return NULL_VALUE;
    if (!column.native.base || (unchanged && column.default_kind > DEFAULT_CONSTANT))
        return ABSENT_VALUE;
    Value known = unchanged ? field_default(&column, arena) : ABSENT_VALUE;
    if (known.state != VALUE_ABSENT)
        return value_copy(arena, known);
    if (version->given == GIVEN_OTHER || version->sql_mode & MODE_EMPTY_STRING_IS_NULL ||
        (column.kind == KIND_INSTANT && !unchanged))
        return ABSENT_VALUE;
    if (!version->given && !column.not_null)
        return NULL_VALUE;
    g_autofree char *text = version->given ? stored_text(&column, version->given, version->literal)
                                           : implicit_text(&column);
    if (text && column.kind == KIND_FLOAT && column.size == sizeof(float))
        return value_of_float(arena, (float)g_ascii_strtod(text, NULL));
    return text ? my_value_parse(&column, text, strlen(text), arena) : ABSENT_VALUE;
}
