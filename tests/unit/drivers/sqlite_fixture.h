/* A SQLite file, written through the driver and inspected through a connection of the test's own.
 */
#pragma once

#include <glib/gstdio.h>
#include <sqlite3.h>

#include "drivers/driver.h"

typedef struct {
    char *folder, *path;
    Endpoint *endpoint;
    Stop *stop;
    Connection *connection;
    const Driver *driver;
    sqlite3 *db;
    Arena arena;
    GPtrArray *tables;
    GError *error;
} Fixture;

#define STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define TEST(name) static void name(Fixture *f, gconstpointer data G_GNUC_UNUSED)
#define ADD_TEST(name) g_test_add("/sqlite/" #name, Fixture, NULL, set_up, name, tear_down)

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        bool succeeded = (call);                                                                   \
        g_assert_no_error(f->error);                                                               \
        g_assert_true(succeeded);                                                                  \
    } while (0)

/* `pattern` is a glob. */
#define assert_fails(call, code, pattern)                                                          \
    do {                                                                                           \
        g_assert_false(call);                                                                      \
        g_assert_error(f->error, LOCKSTEP_ERROR, code);                                            \
        if (!g_pattern_match_simple(pattern, f->error->message))                                   \
            g_assert_cmpstr(f->error->message, ==, pattern);                                       \
        g_clear_error(&f->error);                                                                  \
    } while (0)

/* Rows are separated by ";" and columns by "|". */
#define assert_query(sql, expected)                                                                \
    do {                                                                                           \
        g_autofree char *actual = query(f, sql);                                                   \
        g_assert_cmpstr(actual, ==, expected);                                                     \
    } while (0)

static inline void set_up(Fixture *f, gconstpointer data G_GNUC_UNUSED)
{
    f->folder = g_dir_make_tmp("lockstep-sqlite-XXXXXX", NULL);
    f->path = g_build_filename(f->folder, "target.db", NULL);
    g_autofree char *url = g_strconcat("sqlite:", f->path, NULL);
    f->endpoint = endpoint_parse(url, NULL);
    f->driver = driver_for_endpoint(f->endpoint, NULL);
    f->stop = stop_new(NULL);
    f->tables = g_ptr_array_new_with_free_func((GDestroyNotify)table_unref);
}

static inline void tear_down(Fixture *f, gconstpointer data G_GNUC_UNUSED)
{
    sqlite3_close(f->db);
    connection_close(f->connection);
    (void)g_remove(f->path);
    g_assert_cmpint(g_rmdir(f->folder), ==, 0); /* nothing else is left behind */
    g_ptr_array_unref(f->tables);
    arena_clear(&f->arena);
    stop_free(f->stop);
    endpoint_free(f->endpoint);
    g_free(f->path);
    g_free(f->folder);
}

static inline bool open_as(Fixture *f, OpenMode mode)
{
    connection_close(f->connection);
    f->connection = connection_open(f->endpoint, mode, f->stop, &f->error);
    return f->connection != NULL;
}

static inline int gather(void *out, int count, char **values, char **names G_GNUC_UNUSED)
{
    for (int i = 0; i < count; i++)
        g_string_append_printf(out, "%s%c", values[i] ?: "NULL", i + 1 < count ? '|' : ';');
    return 0;
}

static inline char *query(Fixture *f, const char *sql)
{
    if (!f->db)
        sqlite3_open(f->path, &f->db);
    GString *out = g_string_new(NULL);
    if (sqlite3_exec(f->db, sql, gather, out, NULL) != SQLITE_OK)
        g_error("%s: %s", sql, sqlite3_errmsg(f->db));
    return g_string_free(g_string_truncate(out, out->len ? out->len - 1 : 0), FALSE);
}

/* Runs the statements, then connects the driver as a writer. */
static inline void start_with(Fixture *f, const char *sql)
{
    g_free(query(f, sql));
    assert_ok(open_as(f, OPEN_WRITE));
}

/* Each column is the letter of its kind, a colon and its name. The first `keys` are the key. */
static inline Table *define(Fixture *f, const char *name, unsigned keys, const char *const *columns)
{
    static const char letters[] = "?bifxtndTsSvuje";
    Table *table = table_new(NULL, name, g_strv_length((char **)columns));
    for (unsigned i = 0; columns[i]; i++) {
        table->columns[i] = (Column){.name = intern(columns[i] + 2),
                                     .kind = strchr(letters, columns[i][0]) - letters,
                                     .not_null = i < keys};
        table->key[i] = i;
    }
    table->key_count = keys;
    g_ptr_array_add(f->tables, table);
    return table;
}

/* Values are separated by "|". NULL is NULL, and "-" is absent. */
static inline Value *parse_row(Fixture *f, const Table *table, const char *text)
{
    g_auto(GStrv) fields = g_strsplit(text, "|", -1);
    Value *row = arena_new(&f->arena, Value, g_strv_length(fields));
    for (unsigned i = 0; fields[i]; i++) {
        ValueKind kind = table->columns[i % table->column_count].kind;
        if (g_str_equal(fields[i], "NULL") || g_str_equal(fields[i], "-"))
            row[i] = *fields[i] == '-' ? ABSENT_VALUE : NULL_VALUE;
        else if (kind == KIND_FLOAT)
            row[i] = value_of_float(&f->arena, g_ascii_strtod(fields[i], NULL));
        else if (kind < KIND_FLOAT)
            row[i] = value_of_integer(&f->arena, g_ascii_strtoll(fields[i], NULL, 10));
        else if (!*fields[i])
            row[i] = value_of(NULL, 0);
        else
            row[i] = value_copy(&f->arena, value_of(fields[i], strlen(fields[i])));
    }
    return row;
}
