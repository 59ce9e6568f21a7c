/* A file's schema for another SQLite file, in the words in which it was written.
 *
 * A renamed or altered table cannot keep its words, and is converted like another engine's. Each
 * statement is tried on an empty database first, to leave out what would not work on the target: a
 * view of a table that stays behind, or an index that needs a function of the application's. */
#include "drivers/sqlite/parts.h"

typedef struct {
    SqliteConnection trial;
    Script *script;
    GHashTable *kept; /* the lower-case name of each table that keeps its words, to its Route */
} Extraction;

static bool refers_to_changed(const Table *table, const GPtrArray *routes)
{
    for (unsigned i = 0; i < table->foreign_keys->len; i++) {
        const ForeignKey *key = table->foreign_keys->pdata[i];
        for (unsigned j = 0; j < routes->len; j++) {
            const Route *parent = routes->pdata[j];
            if (parent->whole->name == key->parent_name &&
                (parent->selected->filter || !g_str_equal(parent->target_name, key->parent_name)))
                return true;
        }
    }
    return false;
}

static bool keeps_words(const Route *route)
{
    if (route->structure_only || !g_str_equal(route->target_name, route->whole->name) ||
        route->selected->column_count != route->whole->column_count)
        return false;
    for (unsigned i = 0; i < route->whole->column_count; i++) {
        const Column *chosen = &route->selected->columns[i];
        if (chosen->target_type || chosen->not_null != route->whole->columns[i].not_null)
            return false;
    }
    return true;
}

static bool works(Extraction *extraction, const char *format, const char *name)
{
    return sqlite_command(&extraction->trial, NULL, format, name);
}

/* The text may end in a comment. */
static void add_step(Extraction *extraction, Phase phase, const Route *route, char *const *row)
{
    g_autofree char *label = g_strconcat(row[0], " ", row[1], NULL);
    g_autoptr(GString) sql = g_string_new(row[3]);
    if (!route)
        g_string_insert(sql, (gssize)(strlen("CREATE  ") + strlen(row[0])), "IF NOT EXISTS ");
    if (!sqlite3_complete(g_string_append_c(sql, ';')->str))
        g_string_insert_c(sql, (gssize)sql->len - 1, '\n');
    const Step *step = script_add(extraction->script, phase, route, label, sql->str);
    if (phase == PHASE_INDEXES)
        script_add_piece(extraction->script, PIECE_INDEX, route, row[1], NULL)->step = step;
}

/* A trigger is compiled only when something would fire it. */
static bool trigger_works(Extraction *extraction, const char *table, const char *definition)
{
    const char *sql =
        "SELECT group_concat(printf('\"%w\" = NULL', name)) FROM pragma_table_info($1)";
    g_autoptr(GPtrArray) rows = sqlite_select(&extraction->trial, sql, table, NULL);
    switch (sqlite_trigger_event(definition)) {
    case CHANGE_INSERT:
        return works(extraction, "EXPLAIN INSERT INTO \"%w\" DEFAULT VALUES", table);
    case CHANGE_DELETE:
        return works(extraction, "EXPLAIN DELETE FROM \"%w\"", table);
    default:
        return sqlite_command(&extraction->trial, NULL, "EXPLAIN UPDATE \"%w\" SET %s", table,
                              rows ? *(char **)rows->pdata[0] : "");
    }
}

/* A row is an object's type, name, table in lower case, and definition. */
static void add_object(Extraction *extraction, char *const *row)
{
    const Route *route = g_hash_table_lookup(extraction->kept, row[2]);
    bool is_index = g_str_equal(row[0], "index"), is_view = g_str_equal(row[0], "view");
    if (is_index && !route)
        return;
    /* Views were all made beforehand, since they may refer to later ones. */
    bool carried = is_view ? works(extraction, "EXPLAIN SELECT * FROM \"%w\"", row[1])
                           : sqlite_execute(&extraction->trial, row[3], NULL);
    if (carried && !is_view && !is_index && !(carried = trigger_works(extraction, row[2], row[3])))
        works(extraction, "DROP TRIGGER \"%w\"", row[1]);
    if (carried)
        add_step(extraction,
                 is_index  ? PHASE_INDEXES
                 : is_view ? PHASE_TABLES
                           : PHASE_TRIGGERS,
                 route, row);
    else
        strings_add(extraction->script->not_carried, "%s %s", row[0], row[1]);
}

/* Drops from `kept` the tables that this library cannot make. */
static void add_tables(Extraction *extraction, const GPtrArray *rows)
{
    for (unsigned i = 0; i < rows->len; i++) {
        char **row = rows->pdata[i];
        const Route *route = g_hash_table_lookup(extraction->kept, row[2]);
        if (g_str_has_prefix(row[3], "CREATE VIRTUAL "))
            strings_add(extraction->script->not_carried, "virtual table %s", row[1]);
        if (!route || !g_str_equal(row[0], "table"))
            continue;
        if (sqlite_execute(&extraction->trial, row[3], NULL) &&
            works(extraction, "EXPLAIN INSERT INTO \"%w\" DEFAULT VALUES", row[1])) {
            add_step(extraction, PHASE_TABLES, route, row);
        } else {
            works(extraction, "DROP TABLE IF EXISTS \"%w\"", row[1]);
            g_hash_table_remove(extraction->kept, row[2]);
        }
    }
}

static bool is_kept(const Extraction *extraction, const Route *route)
{
    g_autofree char *name = g_ascii_strdown(route->whole->name, -1);
    return g_hash_table_lookup(extraction->kept, name) == route;
}

/* What ALTER TABLE can have added to a table that keeps its words. */
static void add_own_pieces(Script *script, const Route *route)
{
    const Table *table = route->whole;
    g_autoptr(GString) sql = g_string_new(NULL);
    for (const Column *column = table->columns; column < table->columns + table->column_count;
         column++) {
        if (!column->generated_text)
            continue;
        sqlite_append(g_string_truncate(sql, 0), "\"%w\" %s AS (%s\n)", column->name, column->type,
                      column->generated_text);
        script_add_piece(script, PIECE_COLUMN, route, column->name, sql->str);
    }
    for (unsigned i = 0; i < table->checks->len; i++) {
        const Check *check = table->checks->pdata[i];
        sqlite_append(g_string_truncate(sql, 0), "CONSTRAINT \"%w\" CHECK (%s\n)", check->name,
                      check->text);
        script_add_piece(script, PIECE_CHECK, route, check->name, sql->str);
    }
}

/* Only a conversion of all routes knows where foreign keys lead. */
static void take_converted(Extraction *extraction, const Script *all)
{
    g_autoptr(GHashTable) copies = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < all->steps->len; i++) {
        Step *step = all->steps->pdata[i];
        if (!step->route || is_kept(extraction, step->route))
            continue;
        g_hash_table_insert(
            copies, step,
            script_add(extraction->script, step->phase, step->route, step->label, step->sql));
        sqlite_execute(&extraction->trial, step->sql, NULL);
    }
    for (unsigned i = 0; i < all->pieces->len; i++) {
        const Piece *piece = all->pieces->pdata[i];
        if (piece->kind == PIECE_FOREIGN_KEY || !is_kept(extraction, piece->route))
            script_add_piece(extraction->script, piece->kind, piece->route, piece->name,
                             piece->clause)
                ->step = g_hash_table_lookup(copies, piece->step);
    }
}

static bool add_converted(Extraction *extraction, const Catalog *catalog, const GPtrArray *routes,
                          GError **error)
{
    g_autoptr(GPtrArray) rest = g_ptr_array_new(), nothing = strings_new();
    for (unsigned i = 0; i < routes->len; i++)
        if (is_kept(extraction, routes->pdata[i]))
            add_own_pieces(extraction->script, routes->pdata[i]);
        else
            g_ptr_array_add(rest, routes->pdata[i]);
    Catalog tables_only = *catalog;
    tables_only.other_objects = nothing;
    g_autoptr(Script) all = sqlite_convert(&tables_only, routes, NULL, rest->len ? error : NULL);
    if (!all && !rest->len)
        return true;
    g_autoptr(Script) own = all ? sqlite_convert(&tables_only, rest, NULL, error) : NULL;
    if (!own)
        return false;
    take_converted(extraction, all);
    for (unsigned i = 0; i < own->not_carried->len; i++)
        if (strings_contain(all->not_carried, own->not_carried->pdata[i]))
            strings_add(extraction->script->not_carried, "%s", (char *)own->not_carried->pdata[i]);
    return true;
}

static bool add_definitions(Extraction *extraction, SqliteConnection *source,
                            const Catalog *catalog, const GPtrArray *routes, GError **error)
{
    const char *sql =
        "SELECT type, name, lower(tbl_name), sql FROM sqlite_schema"
        " WHERE sql IS NOT NULL AND NOT (type = 'trigger' AND name GLOB '" SQLITE_OWN_PREFIX
        "*') ORDER BY type = 'trigger', rowid";
    g_autoptr(GPtrArray) rows = sqlite_select(source, sql, NULL, error);
    if (!rows)
        return false;
    add_tables(extraction, rows);
    if (!add_converted(extraction, catalog, routes, error))
        return false;
    for (unsigned i = 0; i < rows->len; i++)
        if (g_str_equal(*(char **)rows->pdata[i], "view"))
            sqlite_execute(&extraction->trial, ((char **)rows->pdata[i])[3], NULL);
    for (unsigned i = 0; i < rows->len; i++) {
        char **row = rows->pdata[i];
        if (!g_str_equal(row[0], "table") && !sqlite_name_is_reserved(row[1]))
            add_object(extraction, row);
    }
    return true;
}

/* Only a target that has an AUTOINCREMENT table has sqlite_sequence, so `run` looks first. */
static bool add_sequences(Script *script, SqliteConnection *source, const GPtrArray *routes,
                          GError **error)
{
    bool has;
    if (!sqlite_has_sequences(source, &has, error))
        return false;
    for (unsigned i = 0; has && i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        const char *query = "SELECT CAST(seq AS INTEGER) FROM sqlite_sequence WHERE name = $1";
        g_autoptr(GPtrArray) rows = sqlite_select(source, query, route->whole->name, error);
        if (!rows)
            return false;
        if (!rows->len || route->structure_only)
            continue;
        const char *name = route->target_name, *last = *(char **)rows->pdata[0];
        g_autoptr(GString) sql = g_string_new(NULL);
        sqlite_append(sql,
                      SQLITE_MOVE_SEQUENCE
                      " name = %Q AND seq < %s;\n"
                      "INSERT INTO sqlite_sequence SELECT %Q, %s WHERE NOT "
                      "EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = %Q);",
                      name, last, name, last, name);
        g_autofree char *label = g_strconcat("the sequence of ", name, NULL);
        script_add(script, PHASE_SEQUENCES, NULL, label, sql->str);
    }
    return true;
}

Script *sqlite_extract(Connection *source, const Catalog *catalog, const GPtrArray *routes,
                       bool sequences_only, GError **error)
{
    SqliteConnection *sqlite = sqlite_connection(source);
    g_autoptr(Script) script = script_new();
    g_autoptr(GHashTable) kept = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Extraction extraction = {.trial.path = sqlite->path, .script = script, .kept = kept};
    for (unsigned i = 0; i < routes->len; i++) {
        Route *route = routes->pdata[i];
        if (keeps_words(route) && !refers_to_changed(route->whole, routes))
            g_hash_table_insert(kept, g_ascii_strdown(route->whole->name, -1), route);
    }
    bool ok = sqlite3_open(":memory:", &extraction.trial.db) == SQLITE_OK ||
              sqlite_fail(&extraction.trial, error);
    ok = ok && (sequences_only || add_definitions(&extraction, sqlite, catalog, routes, error)) &&
         add_sequences(script, sqlite, routes, error);
    sqlite3_close(extraction.trial.db);
    script_sort(script);
    return ok ? g_steal_pointer(&script) : NULL;
}
