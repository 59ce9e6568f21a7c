/* Reads just enough of a statement to find the tables that it changes. What it cannot parse is
 * harmless unless it names a watched table. */
#include "drivers/mysql/binlog_query.h"

#include "drivers/mysql/binlog_lexer.h"

typedef struct {
    SqlLexer *lexer;
    const BinlogSchema *schema;
    bool at_home; /* the default database is the replicated one */
    Query *query;
} Parser;

typedef struct {
    char *text;
    bool ours, qualified;
} Name;

static void name_clear(Name *name)
{
    g_free(name->text);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Name, name_clear)

static bool accept(Parser *parser, const char *choices)
{
    return sql_lexer_accept(parser->lexer, choices);
}

static void skip_all(Parser *parser, const char *choices)
{
    while (accept(parser, choices))
        ;
}

static char *take_text(Parser *parser)
{
    char *text = g_strdup(parser->lexer->text->str);
    sql_lexer_advance(parser->lexer);
    return text;
}

static bool is_home(const Parser *parser, const char *database)
{
    return binlog_schema_is_database(parser->schema, database) ||
           (!g_utf8_validate(database, -1, NULL) && !g_str_is_ascii(parser->schema->database));
}

/* "name" or "database.name". It takes one token if that is no name. */
static Name take_name(Parser *parser)
{
    bool dotted = accept(parser, ".");
    Name name = {.ours = parser->at_home && sql_lexer_at_name(parser->lexer)};
    name.text = take_text(parser);
    if (dotted || !accept(parser, "."))
        return name;
    g_autofree char *database = name.text;
    return (Name){take_text(parser), is_home(parser, database), true};
}

/* A statement is in its client's character set. A name that is not UTF-8 may be any table whose
 * name is not ASCII, and is `unsure`. */
static const Watched *take_table(Parser *parser, bool *unsure)
{
    const BinlogSchema *schema = parser->schema;
    g_auto(Name) name = take_name(parser);
    *unsure = !g_utf8_validate(name.text, -1, NULL);
    gpointer found = name.ours ? binlog_schema_find(schema, name.text) : NULL;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, schema->tables);
    for (gpointer key, table;
         name.ours && *unsure && g_hash_table_iter_next(&iterator, &key, &table);)
        if (!g_str_is_ascii(key))
            found = table;
    const Watched *watched = found;
    return watched && (watched->table || !schema->logs_cascades) ? watched : NULL;
}

static const Watched *take_watched(Parser *parser)
{
    bool unsure;
    return take_table(parser, &unsure);
}

static QueryKind redefines(Parser *parser, const Watched *table)
{
    parser->query->table = table;
    return table ? QUERY_REDEFINE : QUERY_HARMLESS;
}

static QueryKind any_mention(Parser *parser)
{
    const Watched *table = NULL;
    while (!table && parser->lexer->kind)
        table = take_watched(parser);
    return redefines(parser, table);
}

/* "a, b" or "a TO b, c TO d" */
static QueryKind any_listed(Parser *parser)
{
    const Watched *table = NULL;
    do {
        skip_all(parser, "IF EXISTS");
        table = take_watched(parser);
        while (parser->lexer->kind && !sql_lexer_is(parser->lexer, ", TO"))
            sql_lexer_advance(parser->lexer);
    } while (!table && accept(parser, ", TO"));
    return redefines(parser, table);
}

static QueryKind classify_database(Parser *parser)
{
    skip_all(parser, "IF EXISTS");
    return is_home(parser, parser->lexer->text->str) ? QUERY_REDEFINE : QUERY_HARMLESS;
}

static QueryKind classify_truncate(Parser *parser)
{
    accept(parser, "TABLE");
    bool unsure;
    const Watched *watched = parser->query->table = take_table(parser, &unsure);
    return !watched || !watched->table ? QUERY_HARMLESS : unsure ? QUERY_REDEFINE : QUERY_TRUNCATE;
}

/* Through a trigger, a view or a foreign key, a write to any table of the database may change a
 * replicated one, and so may any of its functions. */
static QueryKind classify_write(Parser *parser)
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
        g_auto(Name) name = take_name(parser);
        bool called = name.qualified && !starts_table && sql_lexer_is(lexer, "(");
        if (name.ours && ((written && starts_table) || called)) {
            parser->query->name = g_steal_pointer(&name.text);
            return QUERY_WRITE;
        }
        written &= !single;
        starts_table = false;
    }
    return QUERY_HARMLESS;
}

/* Judges a clause of ALTER TABLE by its first words. A change of key is left to the fingerprints.
 */
static bool clause_starts_harmlessly(Parser *parser, const Watched *table)
{
    SqlLexer *lexer = parser->lexer;
    static const char kinds[] = "INDEX KEY UNIQUE FULLTEXT SPATIAL CHECK FOREIGN PARTITION";
    if (accept(parser, "ADD")) {
        if (accept(parser, "CONSTRAINT") && !sql_lexer_is(lexer, kinds) &&
            !sql_lexer_is(lexer, "PRIMARY"))
            sql_lexer_advance(lexer);
        return sql_lexer_is(lexer, kinds);
    }
    if (accept(parser, "DROP"))
        return sql_lexer_is(lexer, "INDEX KEY CHECK") ||
               (!table->is_child && sql_lexer_is(lexer, "FOREIGN CONSTRAINT"));
    if (accept(parser, "RENAME ALTER"))
        return sql_lexer_is(lexer, "INDEX KEY CHECK CONSTRAINT");
    return !lexer->kind ||
           sql_lexer_is(lexer,
                        "ALGORITHM LOCK FORCE COMMENT AUTO_INCREMENT ENABLE DISABLE ENGINE "
                        "ROW_FORMAT KEY_BLOCK_SIZE COMPRESSION ENCRYPTION STATS_PERSISTENT "
                        "STATS_AUTO_RECALC STATS_SAMPLE_PAGES PARTITION REMOVE ANALYZE CHECK "
                        "OPTIMIZE REBUILD COALESCE REORGANIZE");
}

static bool clause_is_harmless(Parser *parser, const Watched *table)
{
    SqlLexer *lexer = parser->lexer;
    if (!clause_starts_harmlessly(parser, table))
        return false;
    while (lexer->kind && (lexer->depth > 0 || !accept(parser, ","))) {
        if (sql_lexer_is(lexer, "CASCADE SET VERSIONING") && !lexer->depth)
            return false;
        if (!accept(parser, "ENGINE")) {
            sql_lexer_advance(lexer);
            continue;
        }
        accept(parser, "=");
        if (g_ascii_strcasecmp(lexer->text->str, "InnoDB") != 0)
            return false;
    }
    return true;
}

static QueryKind classify_alter(Parser *parser)
{
    accept(parser, "ONLINE");
    bool drops_duplicates = accept(parser, "IGNORE");
    if (!accept(parser, "TABLE"))
        return QUERY_HARMLESS;
    skip_all(parser, "IF EXISTS");
    const Watched *table = take_watched(parser);
    if (accept(parser, "WAIT"))
        sql_lexer_advance(parser->lexer);
    accept(parser, "NOWAIT");
    while (table && parser->lexer->kind)
        if (drops_duplicates || !clause_is_harmless(parser, table))
            return redefines(parser, table);
    /* Another table's partition may be exchanged with a watched table, or made from one. */
    while (parser->lexer->kind && !accept(parser, "TABLE"))
        sql_lexer_advance(parser->lexer);
    return redefines(parser, take_watched(parser));
}

static QueryKind classify_create(Parser *parser)
{
    bool replaces = accept(parser, "OR") && accept(parser, "REPLACE");
    if (replaces && accept(parser, "DATABASE SCHEMA"))
        return classify_database(parser);
    /* Behind a temporary table of its name, a TRUNCATE would not be the replicated table's. */
    bool hides = accept(parser, "TEMPORARY");
    if (!accept(parser, "TABLE") || (accept(parser, "IF") && !hides))
        return QUERY_HARMLESS;
    skip_all(parser, "NOT EXISTS");
    return redefines(parser, take_watched(parser));
}

static QueryKind take_savepoint(Parser *parser, QueryKind kind)
{
    g_autofree char *name = g_utf8_make_valid(parser->lexer->text->str, -1);
    parser->query->name = g_utf8_casefold(name, -1);
    return kind;
}

/* The servers write an XA transaction's name as X'6162',X'',1. */
static QueryKind classify_xa(Parser *parser)
{
    const SqlLexer *lexer = parser->lexer;
    const char *name = lexer->rest.next, *end = lexer->rest.end;
    while (name < end && *name == ' ')
        name++;
    parser->query->name = g_ascii_strdown(name, end - name);
    return sql_lexer_is(lexer, "START")      ? QUERY_XA_START
           : sql_lexer_is(lexer, "COMMIT")   ? QUERY_XA_COMMIT
           : sql_lexer_is(lexer, "ROLLBACK") ? QUERY_XA_ROLLBACK
                                             : QUERY_HARMLESS;
}

static QueryKind classify(Parser *parser)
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
        return take_savepoint(parser, QUERY_SAVEPOINT);
    if (accept(parser, "ROLLBACK"))
        return accept(parser, "TO") ? take_savepoint(parser, QUERY_ROLLBACK_TO) : QUERY_ROLLBACK;
    if (accept(parser, "XA"))
        return classify_xa(parser);
    if (accept(parser, "TRUNCATE"))
        return classify_truncate(parser);
    if (accept(parser, "ALTER"))
        return classify_alter(parser);
    if (accept(parser, "CREATE"))
        return classify_create(parser);
    if (accept(parser, "DROP RENAME")) {
        if (accept(parser, "DATABASE SCHEMA"))
            return classify_database(parser);
        return accept(parser, "TABLE TABLES") ? any_listed(parser) : QUERY_HARMLESS;
    }
    /* MariaDB's ANALYZE also runs a statement. */
    if (accept(parser, "ANALYZE")) {
        if (sql_lexer_is(lexer, "TABLE TABLES"))
            return QUERY_HARMLESS;
        skip_all(parser, "FORMAT = JSON");
    }
    if (sql_lexer_is(lexer, "INSERT REPLACE UPDATE DELETE LOAD SELECT DO WITH"))
        return classify_write(parser);
    return sql_lexer_is(lexer, "OPTIMIZE FLUSH GRANT REVOKE RELEASE") ? QUERY_HARMLESS
                                                                      : any_mention(parser);
}

void query_classify(const BinlogSchema *schema, const char *database, Cursor sql, uint64_t sql_mode,
                    Query *query)
{
    g_auto(SqlLexer) lexer = {0};
    sql_lexer_start(&lexer, sql, sql_mode);
    Parser parser = {&lexer, schema, binlog_schema_is_database(schema, database), query};
    query->kind = classify(&parser);
}
