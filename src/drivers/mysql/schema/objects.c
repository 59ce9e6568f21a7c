/* Views and stored programs: routines, triggers and events. */
#include "drivers/mysql/schema/schema.h"
#include "drivers/mysql/sql_text.h"

typedef struct {
    char *sql, *collation;
    bool visited;
} View;

static void view_free(gpointer data)
{
    View *view = data;
    g_free(view->sql);
    g_free(view->collation);
    g_free(view);
}

/* NULL without an error if this account may not see it, which is then listed. */
static MYSQL_RES *show_create(const Extraction *extraction, const char *kind, const char *name,
                              GError **error)
{
    g_autoptr(GError) cause = NULL;
    MYSQL_RES *result =
        my_select(extraction->my, &cause, "SHOW CREATE %s %s", kind, my_quote_name(name));
    if (error_is(cause, ERROR_FAILED))
        strings_add(extraction->script->not_carried, "%s %s (%.*s)", kind, name,
                    (int)strcspn(cause->message, "\n"), cause->message);
    else if (cause)
        error_pass(error, &cause);
    return result;
}

static const char *field_named(MYSQL_RES *result, MYSQL_ROW row, const char *prefix)
{
    for (unsigned i = 0; i < mysql_num_fields(result); i++)
        if (g_str_has_prefix(mysql_fetch_field_direct(result, i)->name, prefix))
            return row[i];
    return NULL;
}

/* The names that stand where a table would, as an array of interned strings. */
static GPtrArray *tables_named(const char *sql)
{
    GPtrArray *names = g_ptr_array_new();
    static const char *const words[] = {"from",   "join",    "straight_join", "into",  "update",
                                        "insert", "replace", "ignore",        "table", "truncate",
                                        NULL};
    bool expected = false;
    for (const char *at = sql; *at; at = my_token_end(at)) {
        g_autofree char *name = my_token_name(at);
        g_autofree char *word = name && *at != '`' ? g_ascii_strdown(name, -1) : NULL;
        if (name && expected && *my_token_end(at) != '.')
            g_ptr_array_add(names, (char *)intern(name));
        if (name)
            expected = word && g_strv_contains(words, word);
    }
    return names;
}

/* Lists the object as not carried if the target lacks a table or column that it names. */
static bool can_carry(const Extraction *extraction, const char *label, const char *sql,
                      const Route *owner)
{
    g_autoptr(GPtrArray) names = tables_named(sql);
    const char *lacking = owner ? my_excluded_column_in(owner, sql) : NULL;
    for (unsigned i = 0; !lacking && i < names->len; i++) {
        const Route *route = g_hash_table_lookup(extraction->routes, names->pdata[i]);
        if (g_hash_table_contains(extraction->absent, names->pdata[i]))
            lacking = names->pdata[i];
        else if (route)
            lacking = my_excluded_column_in(route, sql);
    }
    if (lacking)
        strings_add(extraction->script->not_carried, "%s (it needs %s)", label, lacking);
    return !lacking;
}

/* Views come after the indexes, which they may name, and after the views that they read. */
static void add_view(const Extraction *extraction, GHashTable *views, const char *name)
{
    View *view = g_hash_table_lookup(views, name);
    if (!view || view->visited)
        return;
    view->visited = true;
    g_autoptr(GPtrArray) names = tables_named(view->sql);
    for (unsigned i = 0; i < names->len; i++)
        add_view(extraction, views, names->pdata[i]);
    g_autofree char *label = g_strconcat("view ", name, NULL);
    g_autofree char *sql = g_strdup_printf(
        "SET collation_connection = %s;\n%s;\n" MY_SCHEMA_SETTINGS, view->collation, view->sql);
    if (can_carry(extraction, label, view->sql, NULL))
        script_add(extraction->script, PHASE_FINISH, NULL, label, sql);
    else
        g_hash_table_add(extraction->absent, (char *)intern(name));
}

bool my_extract_views(const Extraction *extraction, GError **error)
{
    g_autoptr(MYSQL_RES) list =
        my_select(extraction->my, error,
                  "SELECT table_name FROM information_schema.tables"
                  " WHERE table_schema = DATABASE() AND table_type = 'VIEW' ORDER BY 1");
    if (!list)
        return false;
    g_autoptr(GHashTable) views = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, view_free);
    for (MYSQL_ROW name; (name = mysql_fetch_row(list));) {
        g_autoptr(GError) cause = NULL;
        g_autoptr(MYSQL_RES) result = show_create(extraction, "view", name[0], &cause);
        if (cause)
            return error_pass(error, &cause);
        if (!result) {
            g_hash_table_add(extraction->absent, (char *)intern(name[0]));
            continue;
        }
        MYSQL_ROW row = mysql_fetch_row(result);
        View view = {my_localize(extraction, row[1]), my_quote_literal(row[3]), false};
        g_hash_table_insert(views, name[0], g_memdup2(&view, sizeof view));
    }
    mysql_data_seek(list, 0);
    for (MYSQL_ROW name; (name = mysql_fetch_row(list));)
        add_view(extraction, views, name[0]);
    return true;
}

/* The server keeps a trigger's text as it was typed: its table is the name after the first ON. */
static char *trigger_on_table(const char *sql, const char *table)
{
    const char *at = sql;
    while (*at && (my_token_end(at) != at + 2 || g_ascii_strncasecmp(at, "on", 2) != 0))
        at = my_token_end(at);
    at += *at ? 2 + strspn(at + 2, " \t\r\n") : 0;
    const char *end = my_token_end(at);
    g_autofree char *written = my_token_name(at);
    if (*end == '.')
        end = my_token_end(end + 1);
    else if (g_strcmp0(written, table) == 0)
        return g_strdup(sql);
    return g_strdup_printf("%.*s%s%s", (int)(at - sql), sql, my_quote_name(table), end);
}

/* The program, under the settings that the row of SHOW CREATE gives. */
static char *program_step(MYSQL_RES *result, MYSQL_ROW row, const char *program)
{
    g_autofree char *mode = my_quote_literal(field_named(result, row, "sql_mode"));
    g_autofree char *collation = my_quote_literal(field_named(result, row, "collation_connection"));
    g_autofree char *zone = my_quote_literal(field_named(result, row, "time_zone") ?: "+00:00");
    return g_strdup_printf(MY_PROGRAM_SETTINGS
                           "%s, collation_connection = %s, time_zone = %s;" MY_PROGRAM_START
                           "%s" MY_PROGRAM_END MY_SCHEMA_SETTINGS,
                           mode, collation, zone, program);
}

/* information_schema has the body too, but without its escapes. */
char *my_trigger_step(MyConnection *my, const char *name, const char *table, GError **error)
{
    g_autoptr(MYSQL_RES) result =
        my_select(my, error, "SHOW CREATE TRIGGER %s", my_quote_name(name));
    if (!result)
        return NULL;
    MYSQL_ROW row = mysql_fetch_row(result);
    g_autofree char *program = trigger_on_table(row[2], table);
    return program_step(result, row, program);
}

static void add_program(const Extraction *extraction, const char *kind, const char *name,
                        const Route *route, MYSQL_RES *result)
{
    MYSQL_ROW row = mysql_fetch_row(result);
    const char *text = route ? row[2] : field_named(result, row, "Create ");
    g_autofree char *label = g_strdup_printf("%s %s", kind, name);
    if (!text) {
        strings_add(extraction->script->not_carried, "%s (this account may not read it)", label);
        return;
    }
    g_autofree char *local = my_localize(extraction, text);
    g_autofree char *program =
        route ? trigger_on_table(local, route->target_name) : g_strdup(local);
    bool fires = route || strcmp(kind, "event") == 0;
    if (fires && !can_carry(extraction, label, program, route))
        return;
    g_autofree char *sql = program_step(result, row, program);
    script_add(extraction->script, fires ? PHASE_CUTOVER : PHASE_TABLES, route, label, sql);
}

bool my_extract_programs(const Extraction *extraction, GError **error)
{
    g_autoptr(MYSQL_RES) list = my_select(
        extraction->my, error,
        "SELECT LOWER(routine_type), routine_name, NULL, 0 FROM information_schema.routines"
        " WHERE routine_schema = DATABASE() UNION ALL"
        " SELECT 'trigger', trigger_name, event_object_table, action_order"
        " FROM information_schema.triggers WHERE event_object_schema = DATABASE() UNION ALL"
        " SELECT 'event', event_name, NULL, 0 FROM information_schema.events"
        " WHERE event_schema = DATABASE() ORDER BY 1, 4, 2");
    for (MYSQL_ROW row; list && (row = mysql_fetch_row(list));) {
        const Route *route = row[2] ? g_hash_table_lookup(extraction->routes, row[2]) : NULL;
        if (row[2] && !route)
            continue;
        g_autoptr(GError) cause = NULL;
        g_autoptr(MYSQL_RES) result = show_create(extraction, row[0], row[1], &cause);
        if (cause)
            return error_pass(error, &cause);
        if (result)
            add_program(extraction, row[0], row[1], route, result);
    }
    return list != NULL;
}
