/* Changes one column of a table that lockstep has made. MODIFY takes the whole definition again. */
#include "drivers/mysql/parts.h"

static const char *fraction(const Column *column)
{
    static const char *const digits[] = {"", "(1)", "(2)", "(3)", "(4)", "(5)", "(6)"};
    return digits[CLAMP(column->scale, 0, 6)];
}

/* A column without a length takes a default only as an expression. */
static void append_constant(GString *sql, const Column *column)
{
    const char *text = column->default_text;
    bool bracketed = !column->size && (column->kind == KIND_TEXT || column->kind == KIND_BYTES ||
                                       column->kind == KIND_JSON);
    g_string_append(sql, bracketed ? " DEFAULT (" : " DEFAULT ");
    if (column->kind == KIND_BYTES)
        g_string_append_printf(sql, "x'%s'", text + 2);
    else if (column->kind < KIND_BYTES)
        g_string_append(sql, text);
    else
        my_append_literal(sql, text, strlen(text));
    g_string_append(sql, bracketed ? ")" : "");
}

static void append_default(GString *sql, const Column *column)
{
    bool is_timestamp = column->kind == KIND_TIMESTAMP || column->kind == KIND_INSTANT;
    if (column->default_kind == DEFAULT_SEQUENCE)
        g_string_append(sql, " AUTO_INCREMENT");
    else if (column->default_kind == DEFAULT_CONSTANT)
        append_constant(sql, column);
    else if (column->default_kind == DEFAULT_NOW && is_timestamp)
        g_string_append_printf(sql, " DEFAULT CURRENT_TIMESTAMP%s", fraction(column));
    else if (column->default_kind != DEFAULT_NONE)
        g_string_append_printf(sql, " DEFAULT (%s)", column->default_text);
    if (column->updates_to_now && is_timestamp)
        g_string_append_printf(sql, " ON UPDATE CURRENT_TIMESTAMP%s", fraction(column));
}

void my_alter_column(GString *sql, const Route *route, const Column *old, const Column *new)
{
    const char *type = new->target_type ?: old->type;
    g_string_append_printf(sql, "ALTER TABLE %s MODIFY %s %s", my_quote_name(route->target_name),
                           my_quote_name(old->name), type);
    if (old->collation && (new->kind == KIND_TEXT || new->kind == KIND_ENUM) &&
        !g_regex_match_simple("\\b(collate|charset|character\\s+set)\\b", type, G_REGEX_CASELESS,
                              0))
        g_string_append_printf(sql, " COLLATE %s", my_quote_name(old->collation));
    g_string_append(sql, new->not_null ? " NOT NULL" : " NULL");
    append_default(sql, new);
    if (old->comment) {
        g_string_append(sql, " COMMENT ");
        my_append_literal(sql, old->comment, strlen(old->comment));
    }
    g_string_append(sql, ";\n");
}
