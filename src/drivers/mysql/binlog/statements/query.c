/* Tells the kinds of statement apart. */
#include "drivers/mysql/binlog/statements/query.h"

static bool accept(DdlParser *parser, const char *choices)
{
    return sql_lexer_accept(parser->lexer, choices);
}

static void skip_all(DdlParser *parser, const char *choices)
{
    while (accept(parser, choices))
        ;
}

static bool is_home(const void *context, const char *database)
{
    const BinlogSchema *schema = context;
    return binlog_schema_is_database(schema, database) ||
           (!g_utf8_validate(database, -1, NULL) && !g_str_is_ascii(schema->database));
}

/* A temporary table may hide the one of its name. */
static QueryKind classify_truncate(DdlParser *parser, Query *query)
{
    accept(parser, "TABLE");
    bool qualified;
    DdlEdit edit = {DDL_ROWS, ddl_take_table(parser, &qualified),
                    .name = "a TRUNCATE may have been meant for it"};
    query->name = edit.table;
    if (!edit.table || (!query->temporary && !edit_is_vague(&edit)))
        return edit.table ? QUERY_TRUNCATE : QUERY_HARMLESS;
    g_array_append_val(query->edits, edit);
    return QUERY_DDL;
}

/* Through a trigger, a view or a foreign key, a write to any table of the database may change a
 * replicated one, and so may any of its functions. */
static QueryKind classify_write(DdlParser *parser, Query *query)
{
    SqlLexer *lexer = parser->lexer;
    bool single = sql_lexer_is(lexer, "INSERT REPLACE LOAD");
    const char *end = sql_lexer_is(lexer, "UPDATE") ? "SET" : "WHERE";
    if (accept(parser, "LOAD"))
        while (lexer->kind && !accept(parser, "INTO"))
            sql_lexer_advance(lexer);
    skip_all(parser, "INSERT REPLACE UPDATE DELETE SELECT DO LOW_PRIORITY HIGH_PRIORITY DELAYED "
                     "QUICK IGNORE INTO TABLE FROM");
    bool written = true, starts_table = true;
    while (lexer->kind) {
        if (accept(parser, ", ( FROM USING JOIN STRAIGHT_JOIN")) {
            starts_table = true;
            continue;
        }
        written &= lexer->depth > 0 || !sql_lexer_is(lexer, end);
        bool qualified;
        query->name = ddl_take_table(parser, &qualified);
        bool called = qualified && !starts_table && sql_lexer_is(lexer, "(");
        if (query->name && ((written && starts_table) || called))
            return QUERY_WRITE;
        written &= !single;
        starts_table = false;
    }
    return QUERY_HARMLESS;
}

static void set_name(Query *query, char *name)
{
    query->name = arena_copy(&query->arena, name, strlen(name) + 1);
    g_free(name);
}

static QueryKind take_savepoint(DdlParser *parser, Query *query, QueryKind kind)
{
    g_autofree char *name = g_utf8_make_valid(parser->lexer->text->str, -1);
    set_name(query, g_utf8_casefold(name, -1));
    return kind;
}

/* The servers write an XA transaction's name as X'6162',X'',1. */
static QueryKind classify_xa(DdlParser *parser, Query *query)
{
    const SqlLexer *lexer = parser->lexer;
    const char *name = lexer->rest.next, *end = lexer->rest.end;
    while (name < end && *name == ' ')
        name++;
    set_name(query, g_ascii_strdown(name, end - name));
    return sql_lexer_is(lexer, "START")      ? QUERY_XA_START
           : sql_lexer_is(lexer, "COMMIT")   ? QUERY_XA_COMMIT
           : sql_lexer_is(lexer, "ROLLBACK") ? QUERY_XA_ROLLBACK
                                             : QUERY_HARMLESS;
}

static QueryKind classify(DdlParser *parser, Query *query)
{
    SqlLexer *lexer = parser->lexer;
    if (accept(parser, "SET")) {
        if (!accept(parser, "STATEMENT"))
            return QUERY_HARMLESS;
        while (lexer->kind && !accept(parser, "FOR"))
            sql_lexer_advance(lexer);
    }
    if (accept(parser, "BEGIN"))
        return QUERY_BEGIN;
    if (accept(parser, "COMMIT"))
        return QUERY_COMMIT;
    if (accept(parser, "SAVEPOINT"))
        return take_savepoint(parser, query, QUERY_SAVEPOINT);
    if (accept(parser, "ROLLBACK"))
        return accept(parser, "TO") ? take_savepoint(parser, query, QUERY_ROLLBACK_TO)
                                    : QUERY_ROLLBACK;
    if (accept(parser, "XA"))
        return classify_xa(parser, query);
    if (accept(parser, "TRUNCATE"))
        return classify_truncate(parser, query);
    /* MariaDB's ANALYZE also runs a statement. */
    if (accept(parser, "ANALYZE")) {
        if (sql_lexer_is(lexer, "TABLE TABLES"))
            return QUERY_HARMLESS;
        skip_all(parser, "FORMAT = JSON");
    }
    if (sql_lexer_is(lexer, "INSERT REPLACE UPDATE DELETE LOAD SELECT DO WITH"))
        return classify_write(parser, query);
    ddl_parse(parser);
    return QUERY_DDL;
}

void query_classify(const BinlogSchema *schema, const char *database, Query *query)
{
    g_auto(SqlLexer) lexer = {0};
    sql_lexer_start(&lexer, query->sql, query->sql_mode);
    query->edits = g_array_new(FALSE, FALSE, sizeof(DdlEdit));
    DdlParser parser = {&lexer,        is_home,
                        schema,        binlog_schema_is_database(schema, database),
                        &query->arena, query->edits};
    query->kind = classify(&parser, query);
}
