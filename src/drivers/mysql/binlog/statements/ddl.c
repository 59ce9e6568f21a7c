/* Reads just enough of a statement to follow tables and columns through it. */
#include "drivers/mysql/binlog/statements/ddl.h"

#define CONSTRAINTS "INDEX KEY UNIQUE FULLTEXT SPATIAL CHECK FOREIGN PRIMARY CONSTRAINT"

static bool accept(DdlParser *parser, const char *choices)
{
    return sql_lexer_accept(parser->lexer, choices);
}

static const char *take(DdlParser *parser)
{
    return sql_lexer_take(parser->lexer, parser->arena);
}

/* IF EXISTS or IF NOT EXISTS */
static bool take_condition(DdlParser *parser)
{
    if (!accept(parser, "IF"))
        return false;
    accept(parser, "NOT");
    return accept(parser, "EXISTS");
}

static void skip_wait(DdlParser *parser)
{
    if (accept(parser, "WAIT"))
        sql_lexer_advance(parser->lexer);
    accept(parser, "NOWAIT");
}

const char *ddl_take_table(DdlParser *parser, bool *qualified)
{
    bool dotted = accept(parser, "."), ours = parser->at_home && sql_lexer_at_name(parser->lexer);
    const char *name = take(parser);
    *qualified = !dotted && accept(parser, ".");
    if (*qualified) {
        ours = parser->is_home(parser->context, name);
        name = take(parser);
    }
    return ours ? name : NULL;
}

static const char *take_table(DdlParser *parser)
{
    bool qualified;
    return ddl_take_table(parser, &qualified);
}

static void add(DdlParser *parser, DdlEdit edit)
{
    if (edit.table)
        g_array_append_val(parser->edits, edit);
}

static void add_rows(DdlParser *parser, const char *table, const char *how)
{
    add(parser, (DdlEdit){DDL_ROWS, table, .name = how});
}

static void take_column(DdlParser *parser, DdlEdit edit)
{
    if (ddl_take_column(parser->lexer, parser->arena, &edit))
        add(parser, (DdlEdit){DDL_ADD_CASCADE, .table = edit.table});
    add(parser, edit);
}

static void take_addition(DdlParser *parser, DdlEdit edit, bool is_column)
{
    SqlLexer *lexer = parser->lexer;
    if (is_column || !sql_lexer_is(lexer, CONSTRAINTS)) {
        edit.name = edit.new_name = take(parser);
        if (sql_lexer_is(lexer, "VERSIONING")) {
            add(parser, (DdlEdit){DDL_UNKNOWN, .table = edit.table});
        } else if (!sql_lexer_is(lexer, "FOR IF INDEX KEY (")) { /* PERIOD or VECTOR */
            take_column(parser, edit);
            return;
        }
    }
    bool acts = ddl_skip_clause(lexer, lexer->depth);
    add(parser, (DdlEdit){acts ? DDL_ADD_CASCADE : DDL_OTHER, .table = edit.table});
}

static void take_add(DdlParser *parser, const char *table)
{
    bool is_column = accept(parser, "COLUMN");
    DdlEdit edit = {DDL_ADD_COLUMN, table, .optional = take_condition(parser)};
    if (!accept(parser, "(")) {
        take_addition(parser, edit, is_column);
        return;
    }
    do
        take_addition(parser, edit, false);
    while (accept(parser, ","));
}

static void take_drop(DdlParser *parser, const char *table)
{
    DdlEdit edit = {DDL_DROP_INDEX, .table = table};
    if (accept(parser, "PRIMARY")) {
        edit.name = "PRIMARY";
        add(parser, edit);
        return;
    }
    if (accept(parser, "FOREIGN") || sql_lexer_is(parser->lexer, "CHECK CONSTRAINT"))
        edit.kind = DDL_DROP_CONSTRAINT;
    if (!accept(parser, "INDEX KEY CHECK CONSTRAINT")) {
        accept(parser, "COLUMN");
        edit.kind = DDL_DROP_COLUMN;
    }
    edit.optional = take_condition(parser);
    edit.name = take(parser);
    if (sql_lexer_is(parser->lexer, "VERSIONING FOR IF"))
        edit.kind = DDL_UNKNOWN;
    add(parser, edit);
}

static void take_change(DdlParser *parser, const char *table, bool renames)
{
    accept(parser, "COLUMN");
    DdlEdit edit = {DDL_CHANGE_COLUMN, table, .optional = take_condition(parser)};
    edit.name = take(parser);
    edit.new_name = renames ? take(parser) : edit.name;
    take_column(parser, edit);
}

static void take_rename(DdlParser *parser, const char *table)
{
    DdlEdit edit = {DDL_OTHER, .table = table};
    if (accept(parser, "COLUMN")) {
        edit.kind = DDL_CHANGE_COLUMN;
        edit.optional = take_condition(parser);
        edit.name = take(parser);
        accept(parser, "TO");
        edit.new_name = take(parser);
    } else if (!accept(parser, "INDEX KEY")) {
        accept(parser, "TO AS =");
        edit.kind = DDL_MOVE;
        edit.new_name = take_table(parser);
    }
    add(parser, edit);
}

static void take_default(DdlParser *parser, const char *table)
{
    DdlEdit edit = {DDL_OTHER, .table = table};
    if (!accept(parser, "INDEX KEY CHECK CONSTRAINT")) {
        accept(parser, "COLUMN");
        edit.kind = DDL_DEFAULT;
        edit.optional = take_condition(parser);
        edit.name = take(parser);
    }
    add(parser, edit);
}

/* These end the statement. Rows that no list of a reorganized partition takes are dropped, and a
 * partition may be exchanged with another table, or made from one. */
static void take_partitions(DdlParser *parser, const char *table, bool loses)
{
    while (parser->lexer->kind) {
        if (accept(parser, "TABLE"))
            add_rows(parser, take_table(parser), "it was exchanged with a partition");
        else
            sql_lexer_advance(parser->lexer);
    }
    if (loses)
        add_rows(parser, table, "rows came or went with a partition or a tablespace");
}

/* A partition that is added or reorganized may take values that none took before. */
static void take_new_partitions(DdlParser *parser, const char *table, bool loses)
{
    add(parser, (DdlEdit){DDL_OTHER, .table = table});
    take_partitions(parser, table, loses);
}

static bool mentions(const SqlLexer *lexer, const char *word)
{
    g_auto(SqlLexer) ahead = {0};
    sql_lexer_start(&ahead, lexer->rest, lexer->sql_mode);
    while (ahead.kind && !sql_lexer_is(&ahead, word))
        sql_lexer_advance(&ahead);
    return ahead.kind;
}

/* Options need no commas between them. */
static void take_options(DdlParser *parser, const char *table)
{
    SqlLexer *lexer = parser->lexer;
    while (lexer->kind && !sql_lexer_is(lexer, ", ; PARTITION REMOVE")) {
        accept(parser, "DEFAULT");
        if (accept(parser, "FORCE")) {
            continue;
        } else if (accept(parser, "CHARACTER CHAR CHARSET COLLATE")) {
            accept(parser, "SET");
            add(parser, (DdlEdit){DDL_CHARSET, .table = table});
        } else if (accept(parser, "ENGINE")) {
            accept(parser, "=");
            if (g_ascii_strcasecmp(lexer->text->str, "InnoDB") != 0)
                add_rows(parser, table, "its storage engine changed");
        } else if (!accept(parser,
                           "ALGORITHM LOCK COMMENT AUTO_INCREMENT ENABLE DISABLE ROW_FORMAT "
                           "KEY_BLOCK_SIZE COMPRESSION ENCRYPTION ENCRYPTED PAGE_COMPRESSED "
                           "STATS_PERSISTENT STATS_AUTO_RECALC STATS_SAMPLE_PAGES CHECKSUM "
                           "MAX_ROWS MIN_ROWS AVG_ROW_LENGTH PACK_KEYS TABLESPACE WITHOUT")) {
            add(parser, (DdlEdit){DDL_UNKNOWN, .table = table});
            return;
        }
        accept(parser, "=");
        sql_lexer_advance(lexer);
    }
}

static void take_clause(DdlParser *parser, const char *table)
{
    SqlLexer *lexer = parser->lexer;
    if (accept(parser, "ADD")) {
        if (sql_lexer_is(lexer, "PARTITION"))
            take_new_partitions(parser, table, false);
        else
            take_add(parser, table);
    } else if (accept(parser, "DROP")) {
        if (sql_lexer_is(lexer, "PARTITION"))
            take_partitions(parser, table, true);
        else
            take_drop(parser, table);
    } else if (accept(parser, "CHANGE")) {
        take_change(parser, table, true);
    } else if (accept(parser, "MODIFY")) {
        take_change(parser, table, false);
    } else if (accept(parser, "RENAME")) {
        take_rename(parser, table);
    } else if (accept(parser, "ALTER")) {
        take_default(parser, table);
    } else if (accept(parser, "CONVERT")) {
        if (sql_lexer_is(lexer, "TO"))
            add(parser, (DdlEdit){DDL_CONVERT, .table = table});
        else
            take_partitions(parser, table, true);
    } else if (accept(parser, "TRUNCATE EXCHANGE DISCARD IMPORT REPAIR")) {
        take_partitions(parser, table, true);
    } else if (accept(parser, "REORGANIZE")) {
        take_new_partitions(parser, table, mentions(lexer, "IN"));
    } else if (accept(parser, "ANALYZE CHECK OPTIMIZE REBUILD COALESCE ORDER")) {
        take_partitions(parser, table, false);
    } else {
        take_options(parser, table);
    }
}

static bool repartitions(const SqlLexer *lexer)
{
    g_auto(SqlLexer) ahead = {0};
    sql_lexer_start(&ahead, lexer->rest, lexer->sql_mode);
    for (bool lead = sql_lexer_is(lexer, "PARTITION REMOVE"); ahead.kind;
         sql_lexer_advance(&ahead)) {
        if (lead && sql_lexer_is(&ahead, "BY PARTITIONING"))
            return true;
        lead = sql_lexer_is(&ahead, "PARTITION REMOVE");
    }
    return false;
}

static void parse_alter(DdlParser *parser)
{
    accept(parser, "ONLINE");
    bool ignores = accept(parser, "IGNORE");
    if (!accept(parser, "TABLE"))
        return;
    take_condition(parser);
    const char *table = take_table(parser);
    skip_wait(parser);
    if (ignores)
        add_rows(parser, table, "ALTER IGNORE may have dropped or changed rows");
    if (repartitions(parser->lexer))
        add_rows(parser, table, "it was partitioned in another way");
    do {
        take_clause(parser, table);
        ddl_skip_clause(parser->lexer, 0);
    } while (accept(parser, ","));
}

static void take_database(DdlParser *parser)
{
    take_condition(parser);
    if (parser->is_home(parser->context, take(parser)))
        g_array_append_vals(parser->edits, &(DdlEdit){.kind = DDL_MOVE}, 1);
}

static void take_index(DdlParser *parser, DdlKind kind)
{
    take_condition(parser);
    const char *name = take(parser);
    while (parser->lexer->kind && !accept(parser, "ON"))
        sql_lexer_advance(parser->lexer);
    add(parser, (DdlEdit){kind, take_table(parser), .name = name});
}

/* A table that is created cannot be the one that had its name. */
static void parse_create(DdlParser *parser)
{
    bool replaces = accept(parser, "OR") && accept(parser, "REPLACE");
    accept(parser, "UNIQUE FULLTEXT SPATIAL VECTOR");
    if (accept(parser, "INDEX"))
        take_index(parser, replaces ? DDL_DROP_INDEX : DDL_OTHER);
    else if (replaces && accept(parser, "DATABASE SCHEMA"))
        take_database(parser);
    else if (accept(parser, "TABLE SEQUENCE") && !take_condition(parser))
        add(parser, (DdlEdit){DDL_MOVE, .table = take_table(parser), .creates = !replaces});
}

/* "a, b" or "a TO b, c TO d" */
static void parse_drop_or_rename(DdlParser *parser)
{
    if (accept(parser, "DATABASE SCHEMA")) {
        take_database(parser);
    } else if (accept(parser, "INDEX")) {
        take_index(parser, DDL_DROP_INDEX);
    } else if (accept(parser, "TABLE TABLES")) {
        take_condition(parser);
        do {
            DdlEdit edit = {DDL_MOVE, .table = take_table(parser)};
            skip_wait(parser);
            edit.new_name = accept(parser, "TO") ? take_table(parser) : NULL;
            add(parser, edit);
        } while (accept(parser, ","));
    }
}

void ddl_parse(DdlParser *parser)
{
    if (accept(parser, "ALTER"))
        parse_alter(parser);
    else if (accept(parser, "CREATE"))
        parse_create(parser);
    else if (accept(parser, "DROP RENAME"))
        parse_drop_or_rename(parser);
    else if (!accept(parser, "OPTIMIZE FLUSH GRANT REVOKE RELEASE"))
        while (parser->lexer->kind)
            add(parser, (DdlEdit){DDL_UNKNOWN, .table = take_table(parser)});
}
