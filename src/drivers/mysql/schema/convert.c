/* Another engine's tables in MySQL's dialect. InnoDB keeps rows in their primary key, so that is in
 * CREATE TABLE; the other indexes are built together afterwards, in one pass over the table. */
#include "drivers/mysql/schema/convert.h"

#include "drivers/mysql/types.h"

enum {
    NAME_LIMIT = 64,
    INDEX_LIMIT = 64,
    PREFIX_BYTES = 764,
    COLUMN_COMMENT_LIMIT = 1024,
    TABLE_COMMENT_LIMIT = 2048,
};

static const char *quote_text(const char *text)
{
    g_autofree char *literal = my_quote_literal(text);
    return intern(literal);
}

/* Without a server to ask, each flavour finds its own words in comments that the other skips. */
static const char *by_flavour(const Conversion *conversion, const char *mariadb, const char *mysql)
{
    const MyConnection *my = conversion->target;
    return !my ? spell("/*M! %s */ /*!80013 %s */", mariadb, mysql) : my->mariadb ? mariadb : mysql;
}

static const char *refuses_name(const Table *table, unsigned column)
{
    const char *name = table->columns[column].name;
    if (!*name || g_ascii_isspace(name[strlen(name) - 1]) || !my_fits_catalog(name))
        return "MySQL allows no name that is empty, ends in a space or has a character past U+FFFF";
    g_autofree char *folded = g_utf8_strdown(name, -1);
    for (unsigned i = 0; i < column; i++) {
        const char *other = table->columns[i].name;
        g_autofree char *wide = g_str_is_ascii(other) ? NULL : g_utf8_strdown(other, -1);
        if (!g_ascii_strcasecmp(wide ?: other, folded))
            return spell("it also has %s, and the target ignores case", other);
    }
    return NULL;
}

static const char *now(const DraftColumn *column, bool in_utc)
{
    int scale = column->target.scale;
    switch (column->target.kind) {
    case KIND_DATE:
        return in_utc ? "(utc_date())" : "(curdate())";
    case KIND_INTERVAL:
        return spell(in_utc ? "(utc_time(%d))" : "(curtime(%d))", scale);
    case KIND_TIMESTAMP:
        return spell(in_utc ? "(utc_timestamp(%d))" : "CURRENT_TIMESTAMP(%d)", scale);
    case KIND_INSTANT:
        return spell("CURRENT_TIMESTAMP(%d)", scale);
    default:
        return column->source->kind == KIND_TEXT && in_utc ? "(utc_timestamp())" : NULL;
    }
}

/* A table has at most one, and it would turn NULL into a number. */
static bool can_count(const Draft *draft, const DraftColumn *column)
{
    for (const DraftColumn *other = draft->columns; other < column; other++)
        if (other->counter)
            return false;
    return column->target.not_null &&
           (column->target.kind == KIND_INTEGER || my_type_is(&column->target, "bigint"));
}

/* InnoDB changes a foreign key's columns without telling the server, which would have to compute
 * the expression again. */
static bool can_read(const Draft *draft, const DraftColumn *column, bool to_generate)
{
    for (unsigned i = 0; i < draft->table->foreign_keys->len; i++) {
        const ForeignKey *key = draft->table->foreign_keys->pdata[i];
        bool deletes = !g_strcmp0(key->on_delete, "CASCADE");
        if (g_ptr_array_find(key->columns, column->source->name, NULL) &&
            (action_changes_rows(key->on_update) ||
             (action_changes_rows(key->on_delete) && (to_generate || !deletes))))
            return false;
    }
    return !column->counter;
}

static bool can_refer(const ForeignKey *key, const DraftColumn *child, const DraftColumn *parent)
{
    const Column *a = &child->target, *b = &parent->target;
    const char *const actions[] = {key->on_update ?: "", key->on_delete ?: "", NULL};
    if (g_strv_contains(actions, "SET DEFAULT") || a->kind != b->kind || a->charset != b->charset ||
        (a->collation != b->collation && (a->collation || b->compares_loosely)) ||
        key->columns->len > MY_KEY_COLUMNS || MAX(my_key_width(a), my_key_width(b)) > MY_KEY_BYTES)
        return false;
    return my_is_string(a) || (a->size == b->size && a->scale == b->scale &&
                               a->is_unsigned == b->is_unsigned && a->labels == b->labels);
}

static bool widen(DraftColumn *narrow, const DraftColumn *wide)
{
    Column *a = &narrow->target;
    const Column *b = &wide->target;
    bool wider = a->kind == KIND_TIMESTAMP || a->kind == KIND_INTERVAL
                     ? b->scale > a->scale
                     : b->size > a->size && b->scale == a->scale && !b->is_unsigned;
    if (narrow->source->target_type || a->kind != b->kind || my_is_string(a) || !wider)
        return false;
    a->type = b->type;
    return my_describe_type(a);
}

static bool match_types(DraftColumn *child, DraftColumn *parent)
{
    return widen(child, parent) || widen(parent, child);
}

static const char *comment_sql(Conversion *conversion, const char *comment, glong limit,
                               const char *subject)
{
    if (comment && g_utf8_strlen(comment, -1) <= limit && my_fits_catalog(comment))
        return spell(" COMMENT %s", quote_text(comment));
    if (comment)
        leave_out(conversion, "the comment on %s", subject);
    return "";
}

static void append_column(Conversion *conversion, GString *sql, const Draft *draft,
                          const DraftColumn *column)
{
    const Column *target = &column->target;
    size_t start = g_string_append(sql, "\n    ")->len;
    g_string_append_printf(sql, "%s %s", my_quote_name(target->name), target->type);
    if (column->expression) /* which MariaDB does not let be NOT NULL */
        g_string_append_printf(sql, " GENERATED ALWAYS AS (%s) STORED", column->expression);
    else
        g_string_append(sql, target->not_null ? " NOT NULL" : " NULL");
    /* MySQL lets a long string have only an expression as its default. */
    bool enclosed = !target->size && my_key_width(target) > MY_KEY_BYTES;
    if (column->value)
        g_string_append_printf(sql,
                               enclosed && *column->value != '(' ? " DEFAULT (%s)" : " DEFAULT %s",
                               column->value);
    if (target->updates_to_now)
        g_string_append_printf(sql, " ON UPDATE CURRENT_TIMESTAMP(%d)", target->scale);
    g_string_append(sql, column->counter ? " AUTO_INCREMENT" : "");
    g_string_append(sql, comment_sql(conversion, column->source->comment, COLUMN_COMMENT_LIMIT,
                                     spell("%s.%s", draft->table->label, target->name)));
    Piece *piece = convert_add_column(conversion, draft, column, sql->str + start);
    if (column->value && enclosed && *column->value != '(')
        piece->value = spell("(%s)", column->value);
}

typedef enum {
    CUT_PREFIX,
    CUT_HASH
} Cut;

/* The columns of an index, with those that are too long for it cut down. NULL if that is not
 * enough. Sets *whole if none had to be. */
static const char *key_sql(const Draft *draft, const GPtrArray *names, const GArray *descending,
                           Cut cut, bool *whole)
{
    const Column *columns[MY_KEY_COLUMNS];
    if (names->len > MY_KEY_COLUMNS)
        return NULL;
    for (unsigned i = 0; i < names->len; i++) {
        columns[i] = &draft_column(draft, names->pdata[i])->target;
        if (columns[i]->kind == KIND_JSON || my_type_is_geometry(columns[i]))
            return NULL;
    }
    unsigned share = my_key_share(columns, names->len);
    g_autoptr(GString) sql = g_string_new(NULL);
    *whole = true;
    for (unsigned i = 0; i < names->len; i++) {
        const char *part = my_quote_name(columns[i]->name);
        if (my_is_string(columns[i]) && my_key_width(columns[i]) > share) {
            unsigned unit = my_character_bytes(columns[i]);
            part = cut == CUT_HASH ? spell("(unhex(sha2(%s, 256)))", part)
                                   : spell("%s(%u)", part, MIN(share, PREFIX_BYTES) / unit);
            *whole = false;
        }
        bool down = descending && g_array_index(descending, gboolean, i);
        g_string_append_printf(sql, "%s%s%s", i ? ", " : "", part, down ? " DESC" : "");
    }
    return spell("(%s)", sql->str);
}

/* A unique index on prefixes would refuse values that differ later. So a long one is unique by a
 * hash, and has a second index to find rows by. Returns how many it added. */
static unsigned append_index(Conversion *conversion, GString *sql, const Draft *draft,
                             const DraftIndex *index)
{
    const GPtrArray *names = index->source->columns;
    const char *name = my_quote_name(index->name);
    bool whole;
    const char *key = key_sql(draft, names, index->source->descending, CUT_PREFIX, &whole);
    if (!key)
        return 0;
    if (whole || !index->unique) {
        g_string_append_printf(sql, ",\n    ADD %sINDEX %s %s", index->unique ? "UNIQUE " : "",
                               name, key);
        return 1;
    }
    const char *hash = by_flavour(
        conversion, spell("%s USING HASH", convert_names(conversion->dialect, names, NULL)),
        key_sql(draft, names, NULL, CUT_HASH, &whole));
    const char *lookup = convert_claim(conversion, draft, false, spell("%s_lookup", index->name));
    g_string_append_printf(sql, ",\n    ADD UNIQUE INDEX %s %s,\n    ADD INDEX %s %s", name, hash,
                           my_quote_name(lookup), key);
    return 2;
}

/* A script for the client must do for itself what my_run_ddl does. */
static void add_statement(Conversion *conversion, Phase phase, const Draft *draft, const char *what,
                          const char *sql)
{
    size_t width = 0;
    for (const DraftColumn *column = draft->columns; column->source; column++)
        width += column->carried ? my_page_width(&column->target) : 0;
    if (width > MY_PAGE_BYTES && !conversion->target)
        sql = spell("SET SESSION innodb_strict_mode = OFF;\n%s", sql);
    convert_add_step(conversion, phase, draft, what, draft->route->target_name, sql);
}

static void add_alteration(Conversion *conversion, Phase phase, const Draft *draft,
                           const char *what, const GString *clauses)
{
    if (clauses->len) /* each has a comma before it */
        add_statement(conversion, phase, draft, what,
                      spell("ALTER TABLE %s%s;", draft->name, clauses->str + 1));
}

static void add_indexes(Conversion *conversion, const Draft *draft)
{
    g_autoptr(GString) early = g_string_new(NULL), late = g_string_new(NULL);
    /* The primary key, a counter and each foreign key may take one too. */
    unsigned count = 2 + draft->foreign_keys->len;
    for (unsigned i = 0; i < draft->indexes->len; i++) {
        const DraftIndex *index = &g_array_index(draft->indexes, DraftIndex, i);
        GString *sql = index->phase == PHASE_INDEXES ? early : late;
        size_t start = sql->len + strlen(",\n    ADD ");
        unsigned added = count + 2 <= INDEX_LIMIT ? append_index(conversion, sql, draft, index) : 0;
        if (added)
            convert_add_index(conversion, draft, index, sql->str + start, NULL);
        else
            leave_out(conversion, "index %s on %s", index->source->name, draft->table->label);
        count += added;
    }
    add_alteration(conversion, PHASE_INDEXES, draft, "the indexes of", early);
    add_alteration(conversion, PHASE_CUTOVER, draft, "the deferrable keys of", late);
}

static void add_table(Conversion *conversion, const Draft *draft)
{
    g_autoptr(GString) sql = g_string_new(NULL), keys = g_string_new(NULL);
    bool whole = true;
    const char *key = draft->key->len ? key_sql(draft, draft->key, NULL, CUT_PREFIX, &whole) : NULL;
    if (key)
        g_string_append_printf(keys, ",\n    %s %s", whole ? "PRIMARY KEY" : "INDEX", key);
    if (draft->key->len && !(key && whole))
        leave_out(conversion, "the primary key of %s, which is too long", draft->table->label);
    for (const DraftColumn *column = draft->columns; column->source; column++) {
        if (!column->carried)
            continue;
        g_string_append(sql, sql->len ? "," : "");
        append_column(conversion, sql, draft, column);
        const char *name = column->target.name;
        if (column->counter && !(key && g_str_equal(*draft->key->pdata, name)))
            g_string_append_printf(
                keys, ",\n    INDEX %s (%s)",
                my_quote_name(convert_claim(conversion, draft, false, spell("%s_counter", name))),
                my_quote_name(name));
    }
    draft_append_constraints(keys, draft->checks, ",\n    ");
    /* The usual collations would take 'a', 'A' and 'a ' for one key. */
    add_statement(
        conversion, PHASE_TABLES, draft, "table",
        spell(
            "CREATE TABLE %s (%s%s\n) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 %s%s;",
            draft->name, sql->str, keys->str,
            by_flavour(conversion, "COLLATE = utf8mb4_nopad_bin", "COLLATE = utf8mb4_0900_bin"),
            comment_sql(conversion, draft->table->comment, TABLE_COMMENT_LIMIT,
                        draft->table->label)));
    add_indexes(conversion, draft);

    g_string_truncate(sql, 0);
    draft_append_constraints(sql, draft->foreign_keys, ",\n    ADD ");
    add_alteration(conversion, PHASE_TRIGGERS, draft, "the foreign keys of", sql);
}

/* The server itself keeps a counter past the rows. */
static void add_counter(Conversion *conversion, const Draft *draft, const Column *column,
                        int64_t next)
{
    if (next > MAX(column->next_value, 1))
        add_statement(
            conversion, PHASE_SEQUENCES, draft, "the counter of",
            spell("ALTER TABLE %s AUTO_INCREMENT = %" G_GINT64_FORMAT ";", draft->name, next));
}

static const Dialect dialect = {
    .syntax = SYNTAX_MYSQL,
    .title = "MySQL",
    .name_limit = NAME_LIMIT,
    .quote_name = my_quote_name,
    .quote_text = quote_text,
    .bytes_format = "X'%s'",
    .random_uuid = "(uuid())",
    .choose_types = my_choose_types,
    .describe = my_describe_type,
    .refuses_name = refuses_name,
    .now = now,
    .can_count = can_count,
    .can_read = can_read,
    .can_refer = can_refer,
    .match_types = match_types,
    .add_table = add_table,
    .add_counter = add_counter,
    .view_format = "CREATE OR REPLACE SQL SECURITY INVOKER VIEW %s AS%s;",
};

Script *my_convert(const Catalog *catalog, const GPtrArray *routes, const Connection *target,
                   GError **error)
{
    return convert_schema(&dialect, catalog, routes, target, error);
}

bool my_map_column(const Driver *driver G_GNUC_UNUSED, const Route *route, unsigned column,
                   Column *target, GError **error)
{
    return convert_map_column(&dialect, route, column, target, error);
}
