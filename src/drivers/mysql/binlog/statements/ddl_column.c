/* A column's definition in ALTER TABLE. */
#include <stdlib.h>

#include "drivers/mysql/binlog/statements/ddl.h"

static bool clause_goes_on(const SqlLexer *lexer, int depth)
{
    return lexer->kind && lexer->depth >= depth &&
           (lexer->depth > depth || !sql_lexer_is(lexer, ","));
}

static bool take_action(SqlLexer *lexer)
{
    return sql_lexer_accept(lexer, "DELETE UPDATE") && sql_lexer_is(lexer, "CASCADE SET");
}

bool ddl_skip_clause(SqlLexer *lexer, int depth)
{
    bool acts = false;
    while (clause_goes_on(lexer, depth)) {
        if (sql_lexer_accept(lexer, "ON"))
            acts |= take_action(lexer);
        else
            sql_lexer_advance(lexer);
    }
    return acts;
}

static void take_arguments(SqlLexer *lexer, Arena *arena, ColumnSpec *spec)
{
    g_autoptr(GPtrArray) labels = g_ptr_array_new();
    for (int depth = lexer->depth; lexer->kind && lexer->depth >= depth;) {
        if (lexer->kind == TOKEN_STRING) {
            g_ptr_array_add(labels, g_strchomp(sql_lexer_take(lexer, arena)));
            continue;
        }
        if (lexer->kind == TOKEN_WORD)
            *(spec->length < 0 ? &spec->length : &spec->scale) =
                (int)MIN(strtoul(lexer->text->str, NULL, 10), UINT16_MAX);
        sql_lexer_advance(lexer);
    }
    g_ptr_array_add(labels, NULL);
    spec->labels = arena_copy(arena, labels->pdata, labels->len * sizeof(char *));
}

static void take_default(SqlLexer *lexer, Arena *arena, ColumnSpec *spec)
{
    if (sql_lexer_accept(lexer, "NULL"))
        return;
    g_autoptr(GString) text = g_string_new(sql_lexer_accept(lexer, "-") ? "-" : "");
    spec->given = GIVEN_NUMBER;
    if (lexer->kind == TOKEN_STRING && !text->len) {
        spec->given = strlen(lexer->text->str) == lexer->text->len ? GIVEN_STRING : GIVEN_OTHER;
        g_string_assign(text, sql_lexer_take(lexer, arena));
    } else if (sql_lexer_is(lexer, "TRUE FALSE")) {
        g_string_append(text, sql_lexer_is(lexer, "TRUE") ? "1" : "0");
        sql_lexer_advance(lexer);
    } else if (lexer->kind == TOKEN_WORD && g_ascii_isdigit(*lexer->text->str)) {
        g_string_append(text, sql_lexer_take(lexer, arena));
        if (sql_lexer_accept(lexer, "."))
            g_string_append_printf(text, ".%s", sql_lexer_take(lexer, arena));
    } else {
        spec->given = GIVEN_OTHER;
    }
    if (lexer->kind && lexer->kind != TOKEN_WORD && !sql_lexer_is(lexer, ", )"))
        spec->given = GIVEN_OTHER;
    spec->literal = arena_copy(arena, text->str, text->len + 1);
}

static void take_charset(SqlLexer *lexer, Arena *arena, ColumnSpec *spec)
{
    sql_lexer_accept(lexer, "SET");
    const char *name = sql_lexer_take(lexer, arena);
    spec->charset = value_hash(value_of_text(name), spec->charset);
}

bool ddl_take_column(SqlLexer *lexer, Arena *arena, DdlEdit *edit)
{
    int depth = lexer->depth;
    ColumnSpec *spec = arena_new(arena, ColumnSpec, 1);
    *spec = (ColumnSpec){.length = -1, .scale = -1, .serial = sql_lexer_is(lexer, "SERIAL")};
    edit->spec = spec;
    char *base = sql_lexer_take(lexer, arena);
    for (char *at = base; *at; at++)
        *at = g_ascii_tolower(*at);
    spec->base = sql_lexer_is(lexer, "VARYING BYTE") ? "" : base;
    sql_lexer_accept(lexer, "PRECISION");
    if (sql_lexer_accept(lexer, "("))
        take_arguments(lexer, arena, spec);

    bool acts = false, refers = false;
    while (clause_goes_on(lexer, depth)) {
        if (lexer->depth > depth) {
            sql_lexer_advance(lexer);
        } else if (sql_lexer_accept(lexer, "FIRST")) {
            edit->after = "";
        } else if (sql_lexer_accept(lexer, "AFTER")) {
            edit->after = sql_lexer_take(lexer, arena);
        } else if (sql_lexer_accept(lexer, "NOT")) {
            spec->not_null |= sql_lexer_accept(lexer, "NULL");
        } else if (sql_lexer_accept(lexer, "ON")) {
            acts |= take_action(lexer);
        } else if (sql_lexer_accept(lexer, "REFERENCES")) {
            refers = true;
            sql_lexer_advance(lexer);
        } else if (!refers && sql_lexer_accept(lexer, "DEFAULT")) {
            take_default(lexer, arena, spec);
        } else if (sql_lexer_accept(lexer, "CHARACTER CHAR CHARSET COLLATE") ||
                   sql_lexer_is(lexer, "ASCII UNICODE BYTE")) {
            take_charset(lexer, arena, spec);
        } else {
            spec->is_unsigned |= sql_lexer_is(lexer, "UNSIGNED ZEROFILL");
            spec->not_null |= sql_lexer_is(lexer, "PRIMARY");
            spec->generated |= sql_lexer_is(lexer, "AS");
            spec->serial |= sql_lexer_is(lexer, "AUTO_INCREMENT SERIAL");
            sql_lexer_advance(lexer);
        }
    }
    return acts;
}
