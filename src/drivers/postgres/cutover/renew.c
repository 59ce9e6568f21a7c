/* Brings up to date what the pipeline does not follow, and the source has changed since it was
 * copied: routines, views, sequences, and the ties between sequences and columns. */
#include "drivers/postgres/cutover/cutover.h"

#include "model/sql_token.h"

/* Past the qualified name that `sql` starts with. */
static const char *name_end(const char *sql)
{
    return sql_token(sql_find(sql, ".")).end;
}

static const char *name_at(const char *sql)
{
    const char *start = sql_token(sql).start;
    return spell("%.*s", (int)(name_end(sql) - start), start);
}

static const char *column_literal(Token column)
{
    g_autofree char *name = token_unquote(column);
    return pg_literal(name);
}

/* What the target refuses is listed as not carried. */
static Chore *add_block(Handover *handover, const Step *step, const char *statements)
{
    g_autofree char *sql = pg_do_block(
        "DECLARE old text; BEGIN BEGIN %s END; EXCEPTION WHEN syntax_error_or_access_rule_violation"
        " OR data_exception OR dependent_objects_still_exist OR invalid_schema_name"
        " OR feature_not_supported THEN"
        " " PG_WARN_NOT_CARRIED " END",
        statements, pg_literal(spell("the source's changes to %s", step->label)));
    return handover_add(handover, WHEN_SWITCH, step->label, sql);
}

/* pg_dump leaves out the defaults. */
static const char *renew_sequence(const char *sql)
{
    return spell("CREATE SEQUENCE IF NOT EXISTS %s; ALTER SEQUENCE%.*s%s%s;", name_at(sql),
                 (int)(sql_statement_end(sql) - 1 - sql), sql,
                 sql_find(sql, "AS") ? "" : " AS bigint",
                 sql_find(sql, "CYCLE") ? "" : " NO CYCLE");
}

/* The column may have been a serial one. */
static const char *renew_identity(const Step *step)
{
    Token column = sql_token(sql_find(step->sql, "ALTER COLUMN"));
    g_autofree char *name = token_text(column);
    const char *alter = spell("ALTER TABLE %s ALTER %s", pg_quote_target(step->route), name);
    return spell("%s DROP IDENTITY IF EXISTS; %s DROP DEFAULT;"
                 " old := pg_get_serial_sequence(%s, %s);"
                 " IF old IS NOT NULL THEN EXECUTE 'DROP SEQUENCE ' || old; END IF; %s",
                 alter, alter, pg_literal(pg_quote_target(step->route)), column_literal(column),
                 step->sql);
}

static const char *renew_view(const Step *step, const char *what)
{
    const char *drop = spell("DROP%.*s;", (int)(name_end(what) - what), what);
    if (!sql_skip(what, "VIEW"))
        return spell("%s %s", drop, step->sql);
    return spell("CREATE OR REPLACE%s EXCEPTION WHEN invalid_table_definition THEN %s CREATE%s",
                 what, drop, what);
}

static const char *renewal(const Step *step)
{
    const char *sql = step->sql;
    const char *what = (sql_skip(sql, "SET") ? sql_find : sql_skip)(sql, "CREATE");
    if (!what && step->route && sql_find(sql, "AS IDENTITY"))
        return renew_identity(step);
    if (!what)
        return sql_find(sql, "ENABLE ROW LEVEL SECURITY") || sql_find(sql, "OWNED BY") ? sql : NULL;
    what = sql_skip(what, "OR REPLACE") ?: sql_skip(what, "UNLOGGED") ?: what;
    if (sql_skip(what, "FUNCTION") || sql_skip(what, "PROCEDURE"))
        return spell("CREATE OR REPLACE%s", what);
    if (sql_skip(what, "SEQUENCE"))
        return renew_sequence(sql_skip(what, "SEQUENCE"));
    return sql_skip(sql_skip(what, "MATERIALIZED") ?: what, "VIEW") ? renew_view(step, what) : NULL;
}

bool pg_add_renewal(Handover *handover, const Step *step)
{
    const char *statements = step->changed ? renewal(step) : NULL;
    if (statements)
        add_block(handover, step, statements)->action =
            sql_find(step->sql, "OWNED BY") ? NULL : spell("bring %s up to date", step->label);
    return statements != NULL;
}

void pg_add_sequence_renames(Handover *handover)
{
    for (unsigned i = 0; i < handover->script->steps->len; i++) {
        const Step *step = handover->script->steps->pdata[i];
        const char *name = sql_skip(step->sql, "ALTER SEQUENCE");
        const char *owner = name ? sql_find(name, "OWNED BY") : NULL;
        if (!step->changed || !owner || !step->route || !step->route->create)
            continue;
        g_autofree char *bare = token_text(sql_token(sql_find(name, ".")));
        add_block(handover, step,
                  spell("old := pg_get_serial_sequence(%s, %s);"
                        " IF old IS NOT NULL AND to_regclass(%s) IS NULL THEN"
                        " EXECUTE 'ALTER SEQUENCE ' || old || ' RENAME TO ' || %s; END IF;",
                        pg_literal(pg_quote_target(step->route)),
                        column_literal(sql_token(sql_find(name_end(owner), "."))),
                        pg_literal(name_at(name)), pg_literal(bare)));
    }
}

/* The table is locked only if its default draws on another sequence than the expression does. */
static void add_default(Handover *handover, const Step *step, Token column, Lexeme expression)
{
    Lexeme end = expression;
    while (end.kind != LEXEME_END && !lexeme_is(end, "NOT") && !lexeme_is(end, "CONSTRAINT") &&
           !lexeme_is(end, ";"))
        end = lexeme_next(lexeme_is(end, "(") ? lexeme_closing(end) : end);
    g_autofree char *text = g_strndup(expression.start, end.start - expression.start);
    const char *call = sql_find(text, "nextval (");
    if (!call || sql_token(call).kind != TOKEN_STRING)
        return;
    g_autofree char *sequence = token_text(sql_token(call)), *name = token_text(column);
    add_block(
        handover, step,
        spell("IF (SELECT bool_and(refobjid IS DISTINCT FROM to_regclass(%s)) FROM pg_attribute"
              " JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)"
              " JOIN pg_depend ON (classid, objid) = (d.tableoid, d.oid)"
              " JOIN pg_sequence ON seqrelid = refobjid"
              " WHERE attrelid = to_regclass(%s) AND attname = %s)"
              " THEN ALTER TABLE ONLY %s ALTER %s SET DEFAULT %s; END IF;",
              sequence, pg_literal(pg_quote_target(step->route)), column_literal(column),
              pg_quote_target(step->route), name, text));
}

static void add_table_defaults(Handover *handover, const Step *step)
{
    const char *list = sql_find(step->sql, "(");
    for (Lexeme at = lexeme_first(list ?: "", SYNTAX_POSTGRES); at.kind != LEXEME_END;) {
        Lexeme end = lexeme_item_end(at);
        g_autofree char *clause = g_strndup(at.start, end.start - at.start);
        const char *expression = sql_find(clause, "DEFAULT");
        if (expression)
            add_default(handover, step, sql_token(clause),
                        lexeme_first(expression, SYNTAX_POSTGRES));
        if (!lexeme_take(&end, ","))
            break;
        at = end;
    }
}

void pg_add_counter_defaults(Handover *handover)
{
    for (unsigned i = 0; handover->same_engine && i < handover->script->steps->len; i++) {
        const Step *step = handover->script->steps->pdata[i];
        if (step->phase != PHASE_TABLES || !step->route || !step->route->create)
            continue;
        const char *expression = sql_find(step->sql, "SET DEFAULT");
        if (step->makes_table)
            add_table_defaults(handover, step);
        else if (expression && step->changed)
            add_default(handover, step, sql_token(sql_find(step->sql, "ALTER COLUMN")),
                        lexeme_first(expression, SYNTAX_POSTGRES));
    }
}
