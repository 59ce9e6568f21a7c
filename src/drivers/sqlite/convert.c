/* Tables in SQLite's dialect. SQLite cannot add a primary or foreign key to a table later, so those
 * go into CREATE TABLE. */
#include "model/convert.h"

#include "drivers/sqlite/parts.h"
#include "drivers/sqlite/values.h"

enum {
    COMPOUND_LIMIT = 500 /* terms in one UNION ALL */
};

static void choose_types(const Table *table, const char **types)
{
    for (unsigned i = 0; i < table->column_count; i++)
        types[i] = sqlite_type_name(table->columns[i].kind);
}

/* Any words are a type, up to one that starts a constraint. */
static bool is_type(const char *text)
{
    TypeName type = type_name_parse(text, SYNTAX_SQLITE);
    g_auto(GStrv) words = g_strsplit(type.words, " ", -1);
    for (char **word = words; *word; word++)
        if (sqlite3_keyword_check(*word, (int)strlen(*word)))
            return false;
    return *words && type.rest.kind == LEXEME_END;
}

static bool describe(Column *column)
{
    sqlite_describe_type(column, false);
    return is_type(column->type);
}

static const char *now(const DraftColumn *column, bool in_utc G_GNUC_UNUSED)
{
    static const char *const sql[KIND_NATIVE + 1] = {[KIND_TEXT] = "CURRENT_TIMESTAMP",
                                                     [KIND_DATE] = "CURRENT_DATE",
                                                     [KIND_TIME] = "CURRENT_TIME",
                                                     [KIND_TIMESTAMP] = "CURRENT_TIMESTAMP",
                                                     [KIND_INSTANT] = "CURRENT_TIMESTAMP"};
    return sql[column->source->kind];
}

/* A column from another file keeps its declared type, if that gives it the same affinity here. */
static const char *declared_type(const Conversion *conversion, const DraftColumn *column)
{
    const Column *source = column->source;
    if (conversion->source != SYNTAX_SQLITE || source->target_type)
        return column->target.type;
    return is_type(source->type) && sqlite_affinity(source->type) == source->native.id
               ? source->type
               : sqlite_affinity_name(source->native.id);
}

static bool is_rowid(const Draft *draft, const DraftColumn *column, const char *type)
{
    return draft->key->len == 1 && g_str_equal(*draft->key->pdata, column->source->name) &&
           !g_ascii_strcasecmp(type, "INTEGER");
}

static bool can_count(const Draft *draft, const DraftColumn *column)
{
    return is_rowid(draft, column, column->target.type);
}

/* SQLite keeps a table's statement as it was written, comments and all. */
static const char *comment_sql(const char *comment)
{
    if (!comment)
        return "";
    g_autoptr(GString) text = g_string_new(comment);
    g_string_replace(text, "*/", "* /", 0);
    return spell(" /* %s */", text->str);
}

/* Says whether it is the rowid. */
static bool append_column(Conversion *conversion, GString *sql, const Draft *draft,
                          const DraftColumn *column)
{
    const Column *source = column->source;
    const char *type = declared_type(conversion, column);
    bool rowid = is_rowid(draft, column, type), foreign = conversion->source != SYNTAX_SQLITE;
    size_t start = g_string_append(sql, "\n    ")->len;
    sqlite_append(sql, "\"%w\" %s%s%s%s", source->name, type, rowid ? " PRIMARY KEY" : "",
                  rowid && column->counter && (foreign || source->next_value) ? " AUTOINCREMENT"
                                                                              : "",
                  column->target.not_null ? " NOT NULL" : "");
    if (!foreign && source->collation)
        sqlite_append(sql, " COLLATE \"%w\"", source->collation);
    if (column->expression)
        sqlite_append(sql, " GENERATED ALWAYS AS (%s) STORED", column->expression);
    else if (column->value && !rowid)
        sqlite_append(sql, " DEFAULT %s", column->value);
    else if (column->value) /* a rowid ignores its default */
        leave_out(conversion, "default of %s.%s", draft->table->label, source->name);
    g_string_append(sql, comment_sql(source->comment));
    convert_add_column(conversion, draft, column, sql->str + start)->column.type = type;
    return rowid;
}

static void add_table(Conversion *conversion, const Draft *draft)
{
    const Dialect *dialect = conversion->dialect;
    bool has_rowid_key = false;
    g_autoptr(GString) sql = g_string_new(NULL);
    for (const DraftColumn *column = draft->columns; column->source; column++) {
        if (column->carried) {
            g_string_append(sql, sql->len ? "," : "");
            has_rowid_key |= append_column(conversion, sql, draft, column);
        }
    }
    if (draft->key->len && !has_rowid_key)
        sqlite_append(sql, ",\n    PRIMARY KEY %s", convert_names(dialect, draft->key, NULL));
    draft_append_constraints(sql, draft->checks, ",\n    ");
    draft_append_constraints(sql, draft->foreign_keys, ",\n    ");
    convert_add_step(conversion, PHASE_TABLES, draft, "table", draft->route->target_name,
                     spell("CREATE TABLE %s (%s%s\n);", draft->name,
                           comment_sql(draft->table->comment), sql->str));
    for (unsigned i = 0; i < draft->indexes->len; i++) {
        const DraftIndex *index = &g_array_index(draft->indexes, DraftIndex, i);
        const Step *step = convert_add_step(
            conversion, index->phase, draft, "index", index->name,
            spell("CREATE %sINDEX %s ON %s %s;", index->unique ? "UNIQUE " : "",
                  sqlite_quote_name(index->name), draft->name,
                  convert_names(dialect, index->source->columns, index->source->descending)));
        convert_add_index(conversion, draft, index, NULL, step);
    }
}

/* Only AUTOINCREMENT has a counter to set. Any rowid goes on from the largest. */
static void add_counter(Conversion *conversion, const Draft *draft, const Column *column,
                        int64_t next)
{
    const Table *existing = draft->route->create ? NULL : draft->route->existing;
    if (next <= 1 || (existing && !column->next_value))
        return;
    const char *name = sqlite_quote_text(existing ? existing->name : draft->route->target_name);
    convert_add_step(
        conversion, PHASE_SEQUENCES, draft, "the counter of", draft->route->target_name,
        spell("INSERT INTO sqlite_sequence SELECT %s, 0 WHERE NOT EXISTS"
              " (SELECT 1 FROM sqlite_sequence WHERE name = %s);\n"
              "UPDATE sqlite_sequence SET seq = max(seq, %" G_GINT64_FORMAT ") WHERE name = %s;",
              name, name, next - 1, name));
}

static const Dialect dialect = {
    .syntax = SYNTAX_SQLITE,
    .title = "SQLite",
    .constraints_per_table = true,
    .defers = true,
    .quote_name = sqlite_quote_name,
    .quote_text = sqlite_quote_text,
    .bytes_format = "X'%s'",
    .random_uuid = "(lower(hex(randomblob(4)) || '-' || hex(randomblob(2)) || '-4' ||"
                   " substr(hex(randomblob(2)), 2) || '-' || substr('89ab', 1 + (random() & 3), 1)"
                   " || substr(hex(randomblob(2)), 2) || '-' || hex(randomblob(6))))",
    .choose_types = choose_types,
    .describe = describe,
    .now = now,
    .can_count = can_count,
    .add_table = add_table,
    .add_counter = add_counter,
    .view_format = "CREATE VIEW %s AS " SQLITE_VIEW_MARK "%s;",
    .union_limit = COMPOUND_LIMIT,
};

Script *sqlite_convert(const Catalog *catalog, const GPtrArray *routes, const Connection *target,
                       GError **error)
{
    return convert_schema(&dialect, catalog, routes, target, error);
}

bool sqlite_map_column(const Driver *driver G_GNUC_UNUSED, const Route *route, unsigned column,
                       Column *target, GError **error)
{
    return convert_map_column(&dialect, route, column, target, error);
}
