/* Types for another engine's columns. A string's type depends on the whole table: keys need a
 * length, and the lengths of a row have limits that LONGTEXT and LONGBLOB are free of. */
#include "drivers/mysql/schema/convert.h"
#include "drivers/mysql/types.h"

enum {
    ROW_BYTES = 65535,
    POINTER_BYTES = 12,      /* what a LONGTEXT counts towards that */
    PAGE_POINTER_BYTES = 41, /* and what any string does that may leave its row's page */
    SHORT_STRING_BYTES = 255,
    DECIMAL_DIGITS = 65,
    DECIMAL_SCALE = 30,
    LABEL_CHARACTERS = 255,
    LABEL_BYTES = 60000, /* MariaDB keeps a table's definition in 64 kB */
    UUID_CHARACTERS = 36,
    INTERVAL_CHARACTERS = 80,
    UNBOUNDED = G_MAXINT / MY_CHARACTER_BYTES,
};

bool my_fits_catalog(const char *text)
{
    for (const char *at = text; *at; at++)
        if ((uint8_t)*at >= 0xf0)
            return false;
    return true;
}

static bool take_labels(Lexeme *at)
{
    for (bool first = true; lexeme_take(at, first ? "(" : ","); first = false) {
        if (at->kind != LEXEME_STRING)
            return false;
        *at = lexeme_next(*at);
        if (lexeme_take(at, ")"))
            return true;
    }
    return false;
}

static bool numbers_suit(const Column *column, const TypeName *type)
{
    if (column->kind == KIND_DECIMAL)
        return column->size <= DECIMAL_DIGITS && column->scale <= MIN(column->size, DECIMAL_SCALE);
    if (g_str_has_prefix(column->native.base, "var"))
        return type->count == 1 && column->size <= ROW_BYTES;
    return column->scale <= 6 && (type->count < 2 || column->kind == KIND_FLOAT);
}

/* The words that may follow a type's name and numbers. */
static bool take_attributes(Column *column, const char *words)
{
    g_auto(GStrv) parts =
        text_split("^(?: precision)?(?: (?:un)?signed)?(?: zerofill)?"
                   "(?: (?:character set|charset) (\\w+))?(?: collate (\\w+))?($)",
                   words, 0);
    if (*words && (g_strv_length(parts) < 3 || *parts[0]))
        return false;
    if (column->kind == KIND_TEXT || column->kind == KIND_ENUM) {
        column->charset = intern(*words && *parts[1] ? parts[1] : "utf8mb4");
        column->collation = *words && *parts[2] ? intern(parts[2]) : NULL;
        column->compares_loosely = my_collation_is_loose(column->collation);
    }
    return true;
}

bool my_describe_type(Column *column)
{
    const char *text = column->type;
    TypeName type = type_name_parse(text, SYNTAX_MYSQL);
    int size = (int)strcspn(type.words, " ");
    const char *attributes = type.words + size;
    const char *word = spell("%.*s", size, type.words);
    column->native.base = my_type_base(g_str_equal(word, "real") ? "double" : word);
    bool labelled = my_type_is(column, "enum") || my_type_is(column, "set");
    if (labelled) {
        if (*attributes || !take_labels(&type.rest))
            return false;
        type = type_name_parse(type.rest.start, SYNTAX_MYSQL);
        attributes = *type.words ? spell(" %s", type.words) : "";
    }
    bool decimal = my_type_is(column, "decimal");
    int length = type.count ? type.numbers[0] : decimal ? 10 : 1;
    column->type = labelled ? text : type.words;
    my_type_describe(column, labelled ? 0 : length, length, type.numbers[decimal]);
    column->type = text;
    return type.rest.kind == LEXEME_END && take_attributes(column, attributes) &&
           (column->kind != KIND_NATIVE || my_type_is(column, "inet4") ||
            my_type_is(column, "inet6")) &&
           numbers_suit(column, &type);
}

bool my_is_string(const Column *column)
{
    return column->kind == KIND_TEXT || column->kind == KIND_BYTES;
}

unsigned my_character_bytes(const Column *column)
{
    const char *charset = column->charset ?: "";
    if (column->kind == KIND_BYTES || g_str_has_prefix(charset, "latin") ||
        g_str_equal(charset, "ascii"))
        return 1;
    return g_str_equal(charset, "utf8mb3") ? 3 : MY_CHARACTER_BYTES;
}

unsigned my_key_width(const Column *column)
{
    if (my_type_is(column, "set"))
        return 8;
    if (my_is_string(column))
        return (column->size ?: UNBOUNDED) * my_character_bytes(column);
    if (column->kind == KIND_DECIMAL)
        return column->size / 2 + 2;
    if (column->kind == KIND_INTEGER || column->kind == KIND_FLOAT)
        return column->size;
    return column->kind == KIND_JSON ? UNBOUNDED : column->kind == KIND_UUID ? 16 : 8;
}

unsigned my_key_share(const Column *const *columns, unsigned count)
{
    for (unsigned share = MY_KEY_BYTES;; share -= MY_CHARACTER_BYTES) {
        size_t total = 0;
        for (unsigned i = 0; i < count; i++)
            total += MIN(my_key_width(columns[i]), my_is_string(columns[i]) ? share : G_MAXUINT);
        if (total <= MY_KEY_BYTES || share == MY_CHARACTER_BYTES)
            return share;
    }
}

unsigned my_page_width(const Column *column)
{
    unsigned width = my_key_width(column);
    return width > SHORT_STRING_BYTES ? PAGE_POINTER_BYTES : width + 1;
}

static unsigned row_width(const Column *column)
{
    return !column->size && my_key_width(column) >= UNBOUNDED ? POINTER_BYTES
                                                              : my_key_width(column) + 2;
}

/* MySQL trims a label's trailing spaces. */
static const char *enum_type(const Column *source, size_t *budget)
{
    g_autoptr(GString) type = g_string_new("enum(");
    for (const char *const *label = source->labels; label && *label; label++) {
        if (g_str_has_suffix(*label, " ") || !my_fits_catalog(*label) ||
            g_utf8_strlen(*label, -1) > LABEL_CHARACTERS)
            return NULL;
        g_string_append(type, label == source->labels ? "" : ",");
        my_append_literal(type, *label, strlen(*label));
    }
    if (!source->labels || !*source->labels || type->len > *budget)
        return NULL;
    *budget -= type->len;
    return spell("%s)", type->str);
}

/* NULL for a column that becomes a string. JSON does: MySQL would rewrite its numbers. */
static const char *fixed_type(const Column *source, size_t *label_budget)
{
    int bytes = (source->size ?: 8) + source->is_unsigned;
    int digits = MAX(source->size, source->scale),
        fraction = source->scale < 0 ? 6 : MIN(source->scale, 6);
    switch (source->kind) {
    case KIND_BOOLEAN:
        return "tinyint(1)";
    case KIND_INTEGER:
        return bytes <= 2 ? "smallint" : bytes <= 4 ? "int" : "bigint";
    case KIND_FLOAT:
        return source->size == 4 ? "float" : "double";
    case KIND_DECIMAL:
        if (source->size && source->scale < 0 && !source->may_misfit) /* Oracle's plain NUMBER */
            return spell("decimal(%d,%d)", DECIMAL_DIGITS, DECIMAL_SCALE);
        return source->size && source->scale >= 0 && source->scale <= DECIMAL_SCALE &&
                       digits <= DECIMAL_DIGITS
                   ? spell("decimal(%d,%d)", digits, source->scale)
                   : NULL;
    case KIND_DATE:
        return "date";
    case KIND_TIME:
        return spell("time(%d)", fraction);
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
        return spell("datetime(%d)", fraction);
    case KIND_ENUM:
        return enum_type(source, label_budget);
    default:
        return NULL;
    }
}

/* Between MySQL and MariaDB a column keeps its type and its collation, if both have them. */
static const char *own_type(const Column *source)
{
    if (!source->native.base || source->native.id || source->kind == KIND_UUID ||
        source->kind == KIND_NATIVE || my_type_is(source, "vector"))
        return NULL;
    const char *collation = source->collation;
    const char *comment = source->labels ? NULL : strchr(source->type, '/');
    const char *type =
        comment ? spell("%.*s", (int)(comment - source->type), source->type) : source->type;
    if (!collation)
        return type;
    if (!text_matches("0900|uca1400|nopad|thai_520|tolower|gb18030", collation, 0))
        return spell("%s CHARACTER SET %s COLLATE %s", type, source->charset, collation);
    return source->labels || (!source->size && g_str_equal(source->charset, "utf8mb4")) ? type
                                                                                        : NULL;
}

static int string_length(const Column *source)
{
    switch (source->kind) {
    case KIND_UUID:
        return UUID_CHARACTERS;
    case KIND_INTERVAL:
        return INTERVAL_CHARACTERS;
    case KIND_DECIMAL: /* with a sign, a zero and a point, or NaN */
        return source->size && source->scale >= 0 ? MAX(source->size, source->scale) + 3 : 0;
    case KIND_TEXT:
    case KIND_BYTES:
        return source->size <= ROW_BYTES / MY_CHARACTER_BYTES ? source->size : 0;
    default:
        return 0;
    }
}

/* A column of the target, whose `type` is NULL while it is a string of a length yet to be fixed. */
typedef struct {
    Column column;
    bool keyed, chosen; /* by the user */
} Slot;

static void fit_key(const Table *table, Slot *slots, const GPtrArray *names)
{
    g_autoptr(GPtrArray) columns = g_ptr_array_new();
    for (unsigned i = 0; i < names->len; i++) {
        int position = table_find_column(table, names->pdata[i]);
        if (position < 0)
            return;
        g_ptr_array_add(columns, &slots[position]);
    }
    unsigned share = my_key_share((const Column *const *)columns->pdata, columns->len);
    for (unsigned i = 0; i < columns->len; i++) {
        Slot *slot = columns->pdata[i];
        slot->keyed = true;
        Column *column = &slot->column;
        if (!slot->chosen && my_is_string(column) && my_key_width(column) > share) {
            *column = (Column){.kind = column->kind};
            column->size = (int)(share / my_character_bytes(column));
        }
    }
}

static void fit_keys(const Table *table, Slot *slots)
{
    g_autoptr(GPtrArray) key = convert_primary_key(table, NULL);
    fit_key(table, slots, key);
    for (unsigned i = 0; i < table->foreign_keys->len; i++)
        fit_key(table, slots, ((const ForeignKey *)table->foreign_keys->pdata[i])->columns);
    for (unsigned i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        bool referenced = index->unique && index->plain;
        for (unsigned j = 0; referenced && j < index->columns->len; j++) {
            int position = table_find_column(table, index->columns->pdata[j]);
            referenced = position >= 0 && table->columns[position].referenced;
        }
        if (referenced)
            fit_key(table, slots, index->columns);
    }
}

/* Takes the length off the widest strings, until the row fits or that no longer helps. Keys are
 * shortened instead, last, and only if `shortens`. */
static void fit_row(Slot *slots, unsigned count, unsigned (*width)(const Column *column),
                    size_t limit, bool shortens)
{
    const unsigned least = width(&(Column){.kind = KIND_TEXT});
    for (;;) {
        size_t total = count / 8 + 1;
        Slot *widest[2] = {NULL, NULL};
        for (Slot *slot = slots; slot < slots + count; slot++) {
            unsigned bytes = width(&slot->column);
            Slot **best = &widest[slot->keyed];
            total += bytes;
            if (!slot->column.type && bytes > least && (!*best || bytes >= width(&(*best)->column)))
                *best = slot;
        }
        if (total <= limit || (!widest[0] && !(shortens && widest[1])))
            return;
        if (widest[0])
            widest[0]->column.size = 0;
        else
            widest[1]->column.size /= 2;
    }
}

void my_choose_types(const Table *table, const char **types)
{
    g_autofree Slot *slots = g_new0(Slot, table->column_count + 1);
    size_t label_budget = LABEL_BYTES;
    for (unsigned i = 0; i < table->column_count; i++) {
        const Column *source = &table->columns[i];
        Column *column = &slots[i].column;
        slots[i].chosen = source->target_type != NULL;
        column->type = source->target_type ?: own_type(source) ?: fixed_type(source, &label_budget);
        if (column->type)
            my_describe_type(column);
        else
            *column = (Column){.kind = source->kind == KIND_BYTES ? KIND_BYTES : KIND_TEXT,
                               .size = string_length(source)};
    }
    fit_keys(table, slots);
    fit_row(slots, table->column_count, row_width, ROW_BYTES, true);
    fit_row(slots, table->column_count, my_page_width, MY_PAGE_BYTES, false);
    for (unsigned i = 0; i < table->column_count; i++) {
        const Column *column = &slots[i].column;
        bool text = column->kind == KIND_TEXT;
        bool uuid = table->columns[i].kind == KIND_UUID;
        types[i] = column->type   ? column->type
                   : column->size ? spell("%s(%d)",
                                          uuid   ? "char"
                                          : text ? "varchar"
                                                 : "varbinary",
                                          column->size)
                   : text         ? "longtext"
                                  : "longblob";
    }
}
