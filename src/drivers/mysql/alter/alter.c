/* Changes one column of a table that lockstep has made. MODIFY takes the whole definition again. */
#include "drivers/mysql/alter/alter.h"

#include "drivers/mysql/schema/convert.h"

enum {
    COMMENT_LIMIT = 1024
};

static const char *fraction(const Column *column)
{
    static const char *const digits[] = {"", "(1)", "(2)", "(3)", "(4)", "(5)", "(6)"};
    return digits[CLAMP(column->scale, 0, 6)];
}

void my_append_constant(GString *sql, const Column *column, const char *text)
{
    if (column->kind == KIND_BYTES)
        g_string_append_printf(sql, "x'%s'", text + 2);
    else if (column->kind < KIND_BYTES || column->kind == KIND_DECIMAL)
        g_string_append(sql, text);
    else
        my_append_literal(sql, text, strlen(text));
}

/* A column without a length takes a default only as an expression. */
static void append_constant(GString *sql, const Column *column)
{
    bool bracketed = !column->size && (column->kind == KIND_TEXT || column->kind == KIND_BYTES ||
                                       column->kind == KIND_JSON);
    g_string_append(sql, bracketed ? " DEFAULT (" : " DEFAULT ");
    my_append_constant(sql, column, column->default_text);
    g_string_append(sql, bracketed ? ")" : "");
}

static void append_default(GString *sql, const Column *column, const char *value)
{
    bool is_timestamp = column->kind == KIND_TIMESTAMP || column->kind == KIND_INSTANT;
    if (value)
        g_string_append_printf(sql, " DEFAULT %s", value);
    else if (column->default_kind == DEFAULT_SEQUENCE)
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

void my_append_definition(GString *sql, const Column *column, const char *value)
{
    g_string_append_printf(sql, "%s %s", my_quote_name(column->name), column->type);
    if (column->collation && (column->kind == KIND_TEXT || column->kind == KIND_ENUM) &&
        !text_matches("\\b(collate|charset|character\\s+set)\\b[^']*$", column->type,
                      G_REGEX_CASELESS))
        g_string_append_printf(sql, " COLLATE %s", my_quote_name(column->collation));
    g_string_append(sql, column->not_null ? " NOT NULL" : " NULL");
    if (column->srid && !column->target_type) /* MariaDB passes over this */
        g_string_append_printf(sql, " /*!80003 SRID %s */", column->srid);
    append_default(sql, column, value);
    if (column->invisible)
        g_string_append(sql, " INVISIBLE");
    if (column->comment && my_fits_catalog(column->comment) &&
        strlen(column->comment) <= COMMENT_LIMIT) {
        g_string_append(sql, " COMMENT ");
        my_append_literal(sql, column->comment, strlen(column->comment));
    }
}

void my_alter_column(GString *sql, const Route *route, const Column *old, const Column *new)
{
    Column column = *new;
    column.type = new->target_type ?: old->type;
    g_string_append_printf(sql, "ALTER TABLE %s MODIFY ", my_quote_name(route->target_name));
    my_append_definition(sql, &column, NULL);
    g_string_append(sql, ";\n");
}
