/* What the catalog must read from SQL text, because no pragma tells it. */
#include "drivers/sqlite/parts.h"
#include "drivers/sqlite/values.h"
#include "model/convert.h"

enum {
    INTEGER_DIGITS = 19,
    SCALE_LIMIT = 30,
    MICROSECOND_DIGITS = 6
};

/* A declared type promises nothing, so this is only what the values most likely are. */
static ValueKind likely_kind(const char *type, Affinity affinity)
{
    static const struct {
        const char *pattern;
        ValueKind kind;
    } names[] = {
        {"%BLOB%", KIND_BYTES},        {"%BINARY%", KIND_BYTES},       {"BYTEA", KIND_BYTES},
        {"BOOL%", KIND_BOOLEAN},       {"DEC%", KIND_DECIMAL},         {"NUM%", KIND_DECIMAL},
        {"DATETIME%", KIND_TIMESTAMP}, {"TIMESTAMP%", KIND_TIMESTAMP}, {"DATE", KIND_DATE},
        {"TIME", KIND_TIME},           {"TIME(%", KIND_TIME},
    };
    if (affinity == AFFINITY_INTEGER || affinity == AFFINITY_REAL)
        return affinity == AFFINITY_REAL ? KIND_FLOAT : KIND_INTEGER;
    for (size_t i = 0; affinity != AFFINITY_TEXT && i < G_N_ELEMENTS(names); i++)
        if (!sqlite3_strlike(names[i].pattern, type, 0))
            return names[i].kind;
    return KIND_TEXT;
}

void sqlite_describe_type(Column *column, bool strict)
{
    bool any = strict && !g_ascii_strcasecmp(column->type, "ANY");
    Affinity affinity = any ? AFFINITY_NONE : sqlite_affinity(column->type);
    ValueKind kind = column->kind = likely_kind(column->type, affinity);
    column->native.id = affinity;
    column->may_misfit = any || !strict;
    column->size = kind == KIND_INTEGER || kind == KIND_FLOAT ? NUMBER_SIZE : 0;
    column->scale = kind == KIND_TIME || kind == KIND_TIMESTAMP ? MICROSECOND_DIGITS : -1;
    TypeName type = type_name_parse(column->type, SYNTAX_SQLITE);
    if (kind == KIND_DECIMAL && type.count && type.numbers[1] <= SCALE_LIMIT) {
        column->scale = type.numbers[1];
        column->size = MAX(type.numbers[0], INTEGER_DIGITS + column->scale);
    }
}

static bool says(Lexeme at, const char *phrase)
{
    return lexeme_take(&at, phrase) && at.kind == LEXEME_END;
}

static bool is_now(ValueKind kind, Lexeme at)
{
    if (kind == KIND_DATE)
        return says(at, "CURRENT_DATE") || says(at, "date('now')");
    if (kind == KIND_TIME)
        return says(at, "CURRENT_TIME") || says(at, "time('now')");
    return (kind == KIND_TIMESTAMP || kind == KIND_TEXT) &&
           (says(at, "CURRENT_TIMESTAMP") || says(at, "datetime('now')"));
}

/* NULL unless it is a constant of the column's kind. */
static const char *constant_of(const Column *column, Lexeme at)
{
    bool numeric = column->kind < KIND_BYTES || column->kind == KIND_DECIMAL;
    bool yes = says(at, "true") || says(at, "1"), no = says(at, "false") || says(at, "0");
    if (numeric && (yes || no))
        return column->kind == KIND_BOOLEAN ? (yes ? "true" : "false") : yes ? "1" : "0";
    if (column->kind == KIND_BOOLEAN)
        return NULL;
    bool bytes = column->kind == KIND_BYTES && lexeme_take(&at, "X");
    bool negative = numeric && lexeme_take(&at, "-");
    if (lexeme_next(at).kind != LEXEME_END)
        return NULL;
    if (at.kind == LEXEME_NUMBER && numeric)
        return spell("%s%s", negative ? "-" : "", lexeme_text(at));
    if ((at.kind != LEXEME_STRING && at.kind != LEXEME_NAME) || negative ||
        bytes != (column->kind == KIND_BYTES))
        return NULL;
    return spell("%s%s", bytes ? "\\x" : "", lexeme_text(at));
}

void sqlite_describe_default(Column *column, const char *text)
{
    Lexeme first = lexeme_first(text, SYNTAX_SQLITE);
    if (first.kind == LEXEME_END || says(first, "NULL"))
        return;
    const char *constant = constant_of(column, first);
    column->default_kind = constant                      ? DEFAULT_CONSTANT
                           : is_now(column->kind, first) ? DEFAULT_NOW
                                                         : DEFAULT_OTHER;
    column->default_text = intern(constant ?: text);
}

typedef struct {
    Table *table;
    Lexeme at;
    Column *column;   /* whose definition this is, or NULL */
    const char *name; /* of the constraint to come, or NULL */
    unsigned foreign_keys;
} Definition;

/* Moves past a parenthesis, and returns what is in it. */
static const char *take_enclosed(Lexeme *at)
{
    Lexeme closing = lexeme_closing(*at);
    const char *start = lexeme_next(*at).start, *end = start;
    for (Lexeme inner = lexeme_next(*at); inner.start < closing.start; inner = lexeme_next(inner))
        end = inner.end;
    *at = lexeme_next(closing);
    return spell("%.*s", (int)(end - start), start);
}

static const char *take_name(Lexeme *at)
{
    const char *name = lexeme_text(*at);
    *at = lexeme_next(*at);
    return name;
}

static void read_clause(Definition *definition)
{
    Table *table = definition->table;
    Column *column = definition->column;
    Lexeme *at = &definition->at;
    const GPtrArray *keys = table->foreign_keys;
    if (lexeme_take(at, "CONSTRAINT")) {
        definition->name = take_name(at);
    } else if (lexeme_take(at, "CHECK")) {
        const char *name = g_steal_pointer(&definition->name)
                               ?: column ? spell("%s_%s_check", table->name, column->name)
                                         : spell("%s_check", table->name);
        table_add_check(table, name, take_enclosed(at));
    } else if (column && lexeme_take(at, "AS")) {
        column->generated_text = take_enclosed(at);
    } else if (column && lexeme_take(at, "COLLATE")) {
        column->collation = take_name(at);
        column->compares_loosely = g_ascii_strcasecmp(column->collation, "BINARY") != 0;
    } else if (definition->foreign_keys < keys->len && lexeme_take(at, "REFERENCES")) {
        ForeignKey *key = keys->pdata[definition->foreign_keys++];
        key->name = g_steal_pointer(&definition->name) ?: key->name;
    } else if (definition->foreign_keys && lexeme_take(at, "DEFERRABLE INITIALLY DEFERRED")) {
        ((ForeignKey *)keys->pdata[definition->foreign_keys - 1])->deferred = true;
    } else if (lexeme_take(at, "PRIMARY") || lexeme_take(at, "UNIQUE") ||
               lexeme_take(at, "NOT NULL") || lexeme_take(at, "NOT DEFERRABLE")) {
        definition->name = NULL;
    } else {
        *at = lexeme_next(lexeme_is(*at, "(") ? lexeme_closing(*at) : *at);
    }
}

bool sqlite_read_definition(Table *table, const char *sql)
{
    Definition definition = {table, .at = lexeme_first(sql, SYNTAX_SQLITE)};
    Lexeme *at = &definition.at;
    bool autoincrement = false;
    for (Lexeme word = *at; word.kind != LEXEME_END; word = lexeme_next(word))
        autoincrement |= lexeme_is(word, "AUTOINCREMENT");
    while (at->kind != LEXEME_END && !lexeme_is(*at, "("))
        *at = lexeme_next(*at);
    for (unsigned i = 0; lexeme_take(at, i ? "," : "("); i++) {
        definition.column = i < table->column_count ? &table->columns[i] : NULL;
        definition.name = NULL;
        while (at->kind != LEXEME_END && !lexeme_is(*at, ",") && !lexeme_is(*at, ")"))
            read_clause(&definition);
    }
    return autoincrement;
}
