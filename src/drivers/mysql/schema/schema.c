/* Copies a schema between two servers of one kind, by SHOW CREATE. */
#include "drivers/mysql/schema/schema.h"

#include "drivers/mysql/sql_text.h"

static bool introduces_object(const char *word)
{
    return word && text_matches("^(from|(straight_)?join|into|update|table|(next|last|set)val)$",
                                word, G_REGEX_CASELESS);
}

/* Where a table has the database's name, "name.x" may also be one of its columns. */
static bool is_qualifier(const Extraction *extraction, const char *dot, const char *previous_word)
{
    g_autofree char *object = *dot == '.' ? my_token_name(dot + 1) : NULL;
    if (!object || !g_hash_table_contains(extraction->objects, object))
        return false;
    char next = *my_token_end(dot + 1);
    return !g_hash_table_contains(extraction->objects, extraction->my->database) || next == '.' ||
           next == '(' || introduces_object(previous_word);
}

char *my_localize(const Extraction *extraction, const char *sql)
{
    GString *out = g_string_new(NULL);
    g_autofree char *previous_word = NULL;
    for (const char *at = sql, *end; *at; at = end) {
        end = my_token_end(at);
        char *name = my_token_name(at);
        if (g_strcmp0(name, extraction->my->database) == 0 && (at == sql || at[-1] != '.') &&
            is_qualifier(extraction, end, previous_word))
            end++;
        else
            g_string_append_len(out, at, end - at);
        if (name) {
            g_free(previous_word);
            previous_word = name;
        }
    }
    return g_string_free(out, FALSE);
}

const char *my_excluded_column_in(const Route *route, const char *sql)
{
    const Table *whole = route->whole;
    for (unsigned i = 0;
         route->selected->column_count < whole->column_count && i < whole->column_count; i++)
        if (table_find_column(route->selected, whole->columns[i].name) < 0 &&
            my_mentions(sql, whole->columns[i].name))
            return whole->columns[i].name;
    return NULL;
}

static bool extract_sequence(const Extraction *extraction, const char *name, bool position_only,
                             GError **error)
{
    MyConnection *my = extraction->my;
    const char *quoted = my_quote_name(name);
    g_autoptr(MYSQL_RES) definition = my_select(my, error, "SHOW CREATE SEQUENCE %s", quoted);
    g_autoptr(MYSQL_RES) position =
        definition
            ? my_select(my, error, "SELECT next_not_cached_value, cycle_count FROM %s", quoted)
            : NULL;
    if (!position)
        return false;
    MYSQL_ROW row = mysql_fetch_row(position);
    g_autofree char *label = g_strconcat("sequence ", name, NULL);
    g_autofree char *create = g_strconcat(mysql_fetch_row(definition)[1], ";", NULL);
    g_autofree char *move = g_strdup_printf("DO SETVAL(%s, %s, 0, %s);", quoted, row[0], row[1]);
    if (!position_only)
        script_add(extraction->script, PHASE_TABLES, NULL, label, create);
    script_add(extraction->script, PHASE_SEQUENCES, NULL, label, move);
    return true;
}

static void extract_counter(const Extraction *extraction, const Route *route, const char *next)
{
    g_autofree char *label =
        g_strconcat("the auto-increment counter of ", route->target_name, NULL);
    g_autofree char *sql = g_strdup_printf("ALTER TABLE %s AUTO_INCREMENT = %s;",
                                           my_quote_name(route->target_name), next);
    script_add(extraction->script, PHASE_SEQUENCES, NULL, label, sql);
}

/* Also learns the names of the source's objects. */
static bool extract_numbering(const Extraction *extraction, bool positions_only, GError **error)
{
    g_autoptr(MYSQL_RES) result =
        my_select(extraction->my, error,
                  "SELECT table_name, table_type, auto_increment FROM information_schema.tables"
                  " WHERE table_schema = DATABASE() UNION ALL SELECT routine_name, '', NULL"
                  " FROM information_schema.routines WHERE routine_schema = DATABASE() ORDER BY 1");
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));) {
        g_hash_table_add(extraction->objects, (char *)intern(row[0]));
        const Route *route = g_hash_table_lookup(extraction->routes, row[0]);
        if (route && my_number(row[2]) > 1)
            extract_counter(extraction, route, row[2]);
        if (strcmp(row[1], "SEQUENCE") == 0 &&
            !extract_sequence(extraction, row[0], positions_only, error))
            return false;
    }
    return result != NULL;
}

/* Routines take the default collation for their parameters, so it comes first. */
static bool extract_collation(const Extraction *extraction, GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(extraction->my, error, "SELECT @@collation_database");
    if (!result)
        return false;
    const char *name = mysql_fetch_row(result)[0];
    g_autofree char *label = g_strconcat("the database's default collation ", name, NULL);
    g_autofree char *sql = g_strconcat(MY_SET_COLLATION, name, ";", NULL);
    script_add(extraction->script, PHASE_TABLES, NULL, label, sql);
    return true;
}

/* Accounts belong to the server. This one's own rights are what lockstep was given. */
static bool list_grants(const Extraction *extraction, GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(
        extraction->my, error,
        "SELECT grantee FROM (SELECT grantee FROM information_schema.schema_privileges"
        " WHERE DATABASE() LIKE table_schema UNION SELECT grantee"
        " FROM information_schema.table_privileges WHERE table_schema = DATABASE() UNION"
        " SELECT grantee FROM information_schema.column_privileges WHERE table_schema = DATABASE())"
        " g WHERE REPLACE(CAST(grantee AS BINARY), x'27', '') <> CAST(CURRENT_USER() AS BINARY)");
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));)
        strings_add(extraction->script->not_carried, "the grants to %s", row[0]);
    return result != NULL;
}

static Script *extract(Connection *source, const Catalog *catalog, const GPtrArray *routes,
                       bool sequences_only, GError **error)
{
    g_autoptr(Script) script = script_new();
    g_autoptr(GHashTable) objects = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) absent = g_hash_table_new(g_str_hash, g_str_equal);
    Extraction extraction = {my_of(source), script, objects, by_name, absent};
    for (unsigned i = 0; i < catalog->tables->len; i++)
        g_hash_table_add(absent, (char *)((const Table *)catalog->tables->pdata[i])->name);
    for (unsigned i = 0; i < routes->len; i++) {
        Route *route = routes->pdata[i];
        g_hash_table_insert(by_name, (char *)route->whole->name, route);
        if (strcmp(route->whole->name, route->target_name) == 0)
            g_hash_table_remove(absent, route->whole->name);
    }
    bool ok = (sequences_only ||
               (extract_collation(&extraction, error) && list_grants(&extraction, error))) &&
              extract_numbering(&extraction, sequences_only, error);
    if (ok && !sequences_only)
        ok = my_extract_tables(&extraction, routes, error) &&
             my_extract_programs(&extraction, error) && my_extract_views(&extraction, error);
    /* Reading a sequence took a lock that would last as long as the snapshot. */
    if (ok && my_of(source)->snapshot)
        ok = my_snapshot_ops.release(source, error);
    return ok ? g_steal_pointer(&script) : NULL;
}

/* The source may be an export. */
bool my_takes_extract(const Connection *source, const Connection *target)
{
    return (bool)g_str_has_prefix(source->version, "MariaDB") ==
           ((const MyConnection *)target)->mariadb;
}

const SchemaOps my_schema_ops = {
    .extract = extract,
    .facts = my_schema_facts,
    .takes_extract = my_takes_extract,
    .convert = my_convert,
    .map_column = my_map_column,
    .alter_column = my_alter_column,
    .preamble = "SET NAMES utf8mb4;\n" MY_SCHEMA_SETTINGS "\n"
                "SET foreign_key_checks = 0, explicit_defaults_for_timestamp = 1;",
    .run = my_schema_run,
    .drop = my_schema_drop,
};
