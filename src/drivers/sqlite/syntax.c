/* Reads from the text of a definition what no pragma tells. */
#include "drivers/sqlite/parts.h"
#include "model/sql_token.h"

/* A "name" that names nothing is a string, which connections may be set to refuse in a trigger. */
static bool is_quoted_string(Lexeme lexeme, const Table *table)
{
    Lexeme next = lexeme_next(lexeme);
    if (*lexeme.start != '"' || lexeme_is(next, ".") || lexeme_is(next, "("))
        return false;
    const char *name = lexeme_text(lexeme);
    for (unsigned i = 0; i < table->column_count; i++)
        if (!g_ascii_strcasecmp(table->columns[i].name, name))
            return false;
    return g_ascii_strcasecmp(name, "rowid") != 0;
}

/* Copies tokens up to the end, or a comma or closing parenthesis that is not nested. */
static char *take_expression(Lexeme *at, const Table *table)
{
    GString *text = g_string_new("(");
    const char *last_end = at->start;
    for (int depth = 0; at->kind && (depth || !(lexeme_is(*at, ",") || lexeme_is(*at, ")")));
         *at = lexeme_next(*at)) {
        depth += lexeme_is(*at, "(") - lexeme_is(*at, ")");
        Lexeme next = lexeme_next(*at);
        if (!depth && (lexeme_is(*at, "ASC") || lexeme_is(*at, "DESC")) &&
            (lexeme_is(next, ",") || lexeme_is(next, ")")))
            continue;
        g_string_append(text, at->start == last_end ? "" : " ");
        if (is_quoted_string(*at, table))
            sqlite_append(text, "%Q", lexeme_text(*at));
        else
            g_string_append_len(text, at->start, at->end - at->start);
        last_end = at->end;
    }
    return g_string_free(g_string_append_c(text, ')'), FALSE);
}

char *sqlite_parse_index(const char *sql, const Table *table, GPtrArray *terms)
{
    Lexeme at = lexeme_first(sql, SYNTAX_SQLITE);
    while (at.kind && !lexeme_is(at, "("))
        at = lexeme_next(at);
    while (lexeme_take(&at, "(") || lexeme_take(&at, ","))
        g_ptr_array_add(terms, take_expression(&at, table));
    return lexeme_take(&at, ")") && lexeme_take(&at, "WHERE") ? take_expression(&at, table) : NULL;
}

bool sqlite_trigger_is_before(const char *sql)
{
    Lexeme at = lexeme_first(sql, SYNTAX_SQLITE);
    while (at.kind && !lexeme_is(at, "AFTER") && !lexeme_is(at, "ON"))
        at = lexeme_next(at);
    return lexeme_is(at, "ON");
}

ChangeKind sqlite_trigger_event(const char *sql)
{
    Lexeme at = lexeme_first(sql, SYNTAX_SQLITE);
    while (at.kind && !lexeme_is(at, "INSERT") && !lexeme_is(at, "UPDATE") &&
           !lexeme_is(at, "DELETE"))
        at = lexeme_next(at);
    return lexeme_is(at, "INSERT")   ? CHANGE_INSERT
           : lexeme_is(at, "UPDATE") ? CHANGE_UPDATE
                                     : CHANGE_DELETE;
}
