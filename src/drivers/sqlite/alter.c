/* Alterations of a table that is in use. What SQLite's ALTER TABLE cannot do is done to the text of
 * the table's definition, so that the rest stays as it was written, and the rows are then copied
 * into a table with that text. */
#include "drivers/sqlite/parts.h"
#include "drivers/sqlite/values.h"
#include "model/convert.h"

#define REBUILT SQLITE_OWN_PREFIX "rebuilt"

typedef struct {
    SqliteConnection *sqlite;
    const char *table;
    GPtrArray *not_carried;
    /* NULL until the definition is to be changed. */
    GPtrArray *items; /* its columns and constraints */
    const char *options;
    GPtrArray *dropped; /* the names of columns */
    bool changed;
} Rebuild;

static Lexeme first_of(const char *sql)
{
    return lexeme_first(sql, SYNTAX_SQLITE);
}

static Lexeme past(Lexeme at)
{
    return lexeme_next(lexeme_is(at, "(") ? lexeme_closing(at) : at);
}

static bool read_items(Rebuild *rebuild, GError **error)
{
    if (rebuild->items)
        return true;
    g_autoptr(GPtrArray) rows = sqlite_select(
        rebuild->sqlite, "SELECT sql FROM sqlite_schema WHERE type = 'table' AND name = $1",
        rebuild->table, error);
    if (!rows || !rows->len)
        return rows && error_set(error, ERROR_FAILED, "there is no table %s", rebuild->table);
    Lexeme at = first_of(*(char **)rows->pdata[0]);
    while (at.kind != LEXEME_END && !lexeme_is(at, "("))
        at = lexeme_next(at);
    rebuild->items = g_ptr_array_new();
    rebuild->dropped = g_ptr_array_new();
    while (lexeme_is(at, "(") || lexeme_is(at, ",")) {
        const char *start = at.end;
        at = lexeme_item_end(lexeme_next(at));
        g_autofree char *item = g_strstrip(g_strndup(start, at.start - start));
        g_ptr_array_add(rebuild->items,
                        (char *)spell("%s%s", item, strstr(item, "--") ? "\n" : ""));
    }
    rebuild->options = intern(at.end);
    return true;
}

static bool starts_constraint(Lexeme at)
{
    static const char *const words[] = {"CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN"};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (lexeme_is(at, words[i]))
            return true;
    return false;
}

static bool is_named(Lexeme at, const char *name)
{
    return g_ascii_strcasecmp(lexeme_text(at), name) == 0;
}

/* Whether the column is among those that a constraint, an index or an expression has in
 * parentheses. */
static bool uses_column(const char *sql, const char *column)
{
    for (Lexeme at = first_of(sql); at.kind != LEXEME_END && !lexeme_is(at, "REFERENCES");
         at = past(at)) {
        g_autofree char *list =
            lexeme_is(at, "(") ? g_strndup(at.start, past(at).start - at.start) : NULL;
        if (lexeme_is(at, "WHERE") ? sql_mentions(at.end, SYNTAX_SQLITE, column)
                                   : list && sql_mentions(list, SYNTAX_SQLITE, column))
            return true;
    }
    return false;
}

static void drop_items(Rebuild *rebuild, const Alteration *alteration)
{
    bool column = alteration->kind == ALTER_DROP_COLUMN;
    for (unsigned i = rebuild->items->len; i-- > 0;) {
        const char *item = rebuild->items->pdata[i];
        Lexeme at = first_of(item);
        bool named = column ? !starts_constraint(at) && is_named(at, alteration->name)
                            : lexeme_take(&at, "CONSTRAINT") && is_named(at, alteration->name);
        if (!named && !(column && starts_constraint(at) && uses_column(item, alteration->name)))
            continue;
        if (!named)
            strings_add(rebuild->not_carried, "%s of table %s", item, rebuild->table);
        g_ptr_array_remove_index(rebuild->items, i);
        rebuild->changed = true;
    }
    if (column)
        g_ptr_array_add(rebuild->dropped, (char *)alteration->name);
}

/* Past what may follow REFERENCES and its table. */
static Lexeme past_reference(Lexeme at)
{
    for (at = lexeme_is(at, "(") ? past(at) : at;;) {
        if (lexeme_take(&at, "ON DELETE") || lexeme_take(&at, "ON UPDATE"))
            at = lexeme_next(lexeme_is(at, "SET") || lexeme_is(at, "NO") ? lexeme_next(at) : at);
        else if (lexeme_take(&at, "MATCH") || lexeme_take(&at, "INITIALLY"))
            at = lexeme_next(at);
        else if (!lexeme_take(&at, "NOT DEFERRABLE") && !lexeme_take(&at, "DEFERRABLE"))
            return at;
    }
}

/* A foreign key may have no name, or be part of its column. Returns whether the item had it. */
static bool drop_reference(Rebuild *rebuild, unsigned index, const ForeignKey *key)
{
    const char *item = rebuild->items->pdata[index];
    Lexeme first = first_of(item), at = first;
    bool whole = starts_constraint(first);
    for (unsigned i = 0; i < key->columns->len; i++)
        if (!(whole ? uses_column(item, key->columns->pdata[i])
                    : is_named(first, key->columns->pdata[i])))
            return false;
    while (at.kind != LEXEME_END) {
        const char *start = at.start;
        if (lexeme_take(&at, "CONSTRAINT"))
            at = lexeme_next(at);
        if (!lexeme_take(&at, "REFERENCES") || !is_named(at, key->parent_name)) {
            at = past(at);
            continue;
        }
        if (whole)
            g_ptr_array_remove_index(rebuild->items, index);
        else
            rebuild->items->pdata[index] = (char *)spell("%.*s%s", (int)(start - item), item,
                                                         past_reference(lexeme_next(at)).start);
        return rebuild->changed = true;
    }
    return false;
}

static void drop_foreign_key(Rebuild *rebuild, const Alteration *alteration)
{
    unsigned count = rebuild->items->len;
    drop_items(rebuild, alteration);
    const GPtrArray *keys = alteration->table->foreign_keys;
    for (unsigned i = 0; count == rebuild->items->len && i < keys->len; i++) {
        const ForeignKey *key = keys->pdata[i];
        for (unsigned j = 0; key->name == alteration->name && j < count; j++)
            if (drop_reference(rebuild, j, key))
                return;
    }
}

/* NULL if it has no default. */
static const char *default_sql(const Column *column, const char *value)
{
    if (value || column->default_kind == DEFAULT_NONE || !column->default_text)
        return value;
    if (column->default_kind != DEFAULT_CONSTANT)
        return spell("(%s)", column->default_text);
    if (column->kind == KIND_BYTES)
        return spell("X'%s'", column->default_text + 2);
    if (column->kind == KIND_BOOLEAN)
        return g_str_equal(column->default_text, "true") ? "1" : "0";
    return kind_is_text(column->kind) ? sqlite_quote_text(column->default_text)
                                      : column->default_text;
}

/* The column's definition without NOT NULL or its default, as asked. */
static GString *strip_column(const char *item, bool not_null, bool value)
{
    GString *out = g_string_new(NULL);
    const char *done = item;
    for (Lexeme at = lexeme_next(first_of(item)); at.kind != LEXEME_END;) {
        Lexeme start = at;
        if (lexeme_take(&at, "SET DEFAULT"))
            continue;
        if (not_null && lexeme_take(&at, "NOT NULL")) {
            at = lexeme_take(&at, "ON CONFLICT") ? lexeme_next(at) : at;
        } else if (value && lexeme_take(&at, "DEFAULT")) {
            bool prefixed =
                lexeme_is(at, "-") || lexeme_is(at, "+") || (lexeme_is(at, "X") && *at.end == '\'');
            at = past(prefixed ? lexeme_next(at) : at);
        } else {
            at = past(at);
            continue;
        }
        g_string_append_len(out, done, start.start - done);
        done = at.start;
    }
    return g_string_append(out, done);
}

static void change_column(Rebuild *rebuild, const Alteration *alteration)
{
    const Column *column = &alteration->column;
    const char *value = alteration->redefaults ? default_sql(column, alteration->value) : NULL;
    bool nulls = column->not_null != alteration->old.not_null;
    for (unsigned i = 0; i < rebuild->items->len; i++) {
        const char *item = rebuild->items->pdata[i];
        if (starts_constraint(first_of(item)) || !is_named(first_of(item), column->name))
            continue;
        g_autoptr(GString) sql = strip_column(item, nulls, alteration->redefaults);
        rebuild->items->pdata[i] =
            (char *)spell("%s%s%s%s", sql->str, nulls && column->not_null ? " NOT NULL" : "",
                          value ? " DEFAULT " : "", value ?: "");
        rebuild->changed = true;
    }
}

/* Columns come before constraints. */
static void add_item(Rebuild *rebuild, const char *item)
{
    unsigned place = rebuild->items->len;
    while (!starts_constraint(first_of(item)) && place &&
           starts_constraint(first_of(rebuild->items->pdata[place - 1])))
        place--;
    g_ptr_array_insert(rebuild->items, (gint)place, (char *)item);
    rebuild->changed = true;
}

/* A row is the type, the name and the definition of an index or a trigger. */
static bool make_again(const Rebuild *rebuild, char *const *row, GError **error)
{
    for (unsigned i = 0; g_str_equal(row[0], "index") && i < rebuild->dropped->len; i++) {
        if (uses_column(row[2], rebuild->dropped->pdata[i])) {
            strings_add(rebuild->not_carried, "index %s of table %s", row[1], rebuild->table);
            return true;
        }
    }
    return sqlite_execute(rebuild->sqlite, row[2], error);
}

static bool copy_rows(const Rebuild *rebuild, GError **error)
{
    static const char stored[] =
        "SELECT group_concat(printf('\"%w\"', name)) FROM pragma_table_info($1)";
    SqliteConnection *sqlite = rebuild->sqlite;
    g_autoptr(GString) sql = g_string_new("CREATE TABLE " REBUILT " (");
    for (unsigned i = 0; i < rebuild->items->len; i++)
        g_string_append_printf(sql, "%s\n    %s", i ? "," : "", (char *)rebuild->items->pdata[i]);
    g_string_append_printf(sql, "\n)%s", rebuild->options);
    bool counts = sql_mentions(sql->str, SYNTAX_SQLITE, "AUTOINCREMENT"), has_sequences = false;
    g_autoptr(GPtrArray) objects = sqlite_attachments(sqlite, rebuild->table, error);
    g_autoptr(GPtrArray) columns = objects && sqlite_execute(sqlite, sql->str, error)
                                       ? sqlite_select(sqlite, stored, REBUILT, error)
                                       : NULL;
    const char *names = columns ? *(char **)columns->pdata[0] : NULL;
    const char *table = rebuild->table;
    bool ok = names && (!counts || sqlite_has_sequences(sqlite, &has_sequences, error)) &&
              (!has_sequences ||
               sqlite_command(sqlite, error,
                              "UPDATE sqlite_sequence SET name = '" REBUILT "' WHERE name = %Q",
                              table)) &&
              sqlite_command(sqlite, error,
                             "INSERT OR ABORT INTO " REBUILT
                             " (%s) SELECT %s FROM \"%w\"; DROP TABLE \"%w\"",
                             names, names, table, table) &&
              sqlite_rename_alone(sqlite, REBUILT, table, error);
    for (unsigned i = 0; ok && i < objects->len; i++)
        ok = make_again(rebuild, objects->pdata[i], error);
    return ok;
}

/* Makes the table what its edited definition says if that is `wanted`, and forgets that. */
static bool flush(Rebuild *rebuild, bool wanted, GError **error)
{
    bool ok = !wanted || !rebuild->changed || copy_rows(rebuild, error);
    g_clear_pointer(&rebuild->items, g_ptr_array_unref);
    g_clear_pointer(&rebuild->dropped, g_ptr_array_unref);
    rebuild->changed = false;
    return wanted && ok;
}

static bool fill_rows(const Rebuild *rebuild, const Alteration *alteration, GError **error)
{
    g_autofree char *sql =
        sqlite_format("UPDATE OR ABORT \"%w\" SET \"%w\" = ?1", rebuild->table, alteration->name);
    g_autoptr(sqlite3_stmt) statement = sqlite_prepare(rebuild->sqlite, sql, error);
    return statement &&
           sqlite_bind(rebuild->sqlite, statement, 1, &alteration->column, alteration->fill,
                       error) &&
           (sqlite3_step(statement) == SQLITE_DONE || sqlite_fail(rebuild->sqlite, error));
}

/* Rows that are older than a column read its default, so that must be their value. */
static bool add_column(Rebuild *rebuild, const Alteration *alteration, GError **error)
{
    const Column *column = &alteration->column;
    Column filled = {.kind = column->kind};
    if (alteration->fill.state == VALUE_SET) {
        g_autoptr(GString) text = g_string_new(NULL);
        value_append_text(text, column->kind, alteration->fill);
        filled.default_kind = DEFAULT_CONSTANT;
        filled.default_text = intern(text->str);
    }
    const char *value = default_sql(column, alteration->value);
    g_autoptr(GString) type = g_string_new(column->type);
    if (column->collation)
        sqlite_append(type, " COLLATE \"%w\"", column->collation);
    bool suits =
        value && column->kind != KIND_FLOAT && !g_strcmp0(value, default_sql(&filled, NULL));
    if (!sqlite_command(rebuild->sqlite, error, "ALTER TABLE \"%w\" ADD \"%w\" %s", rebuild->table,
                        column->name,
                        suits ? spell("%s DEFAULT %s", type->str, value) : type->str) ||
        (!suits && filled.default_kind && !fill_rows(rebuild, alteration, error)))
        return false;
    if (suits || !value)
        return true;
    Alteration change = *alteration;
    change.redefaults = true;
    if (!read_items(rebuild, error))
        return false;
    change_column(rebuild, &change);
    return true;
}

/* With a writable schema, a view that is broken does not stand in the way. `column` may be NULL. */
static bool rename_in_schema(const Rebuild *rebuild, const char *column, const char *name,
                             GError **error)
{
    sqlite_switch(rebuild->sqlite, SQLITE_DBCONFIG_WRITABLE_SCHEMA, true);
    bool ok = sqlite_command(rebuild->sqlite, error, "ALTER TABLE \"%w\" RENAME %s TO \"%w\"",
                             rebuild->table, column ? sqlite_quote_name(column) : "", name);
    sqlite_switch(rebuild->sqlite, SQLITE_DBCONFIG_WRITABLE_SCHEMA, false);
    return ok;
}

static bool make_one(Rebuild *rebuild, const Alteration *alteration, GError **error)
{
    switch (alteration->kind) {
    case ALTER_DROP_VIEW:
        return sqlite_command(rebuild->sqlite, error, "DROP VIEW IF EXISTS \"%w\"", rebuild->table);
    case ALTER_DROP_INDEX:
        return sqlite_command(rebuild->sqlite, error, "DROP INDEX IF EXISTS \"%w\"",
                              alteration->name);
    case ALTER_RENAME_TABLE:
        return rename_in_schema(rebuild, NULL, alteration->new_name, error);
    case ALTER_RENAME_COLUMN:
        return flush(rebuild, true, error) &&
               rename_in_schema(rebuild, alteration->name, alteration->new_name, error);
    case ALTER_ADD_COLUMN:
        return flush(rebuild, true, error) && add_column(rebuild, alteration, error);
    case ALTER_FILL:
        return flush(rebuild, true, error) && fill_rows(rebuild, alteration, error);
    default:
        break;
    }
    if (!read_items(rebuild, error))
        return false;
    if (alteration->kind == ALTER_CHANGE_COLUMN)
        change_column(rebuild, alteration);
    else if (alteration->kind == ALTER_ADD)
        add_item(rebuild, alteration->sql);
    else if (alteration->kind == ALTER_DROP_FOREIGN_KEY)
        drop_foreign_key(rebuild, alteration);
    else
        drop_items(rebuild, alteration);
    return true;
}

static bool make(Connection *target, const Alteration *alterations, size_t count,
                 GPtrArray *statements G_GNUC_UNUSED, GPtrArray *not_carried, GError **error)
{
    if (!count)
        return true;
    Rebuild rebuild = {sqlite_connection(target),
                       alterations->table ? alterations->table->name : alterations->name,
                       .not_carried = not_carried};
    g_hash_table_remove_all(rebuild.sqlite->writers);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = make_one(&rebuild, &alterations[i], error);
    return flush(&rebuild, ok, error);
}

const AlterOps sqlite_alter_ops = {.make = make};
