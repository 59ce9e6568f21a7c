/* The ledger's tables: making and dropping them, in SQL that every target takes. */
#include "base/format.h"
#include "engine/ledger/ledger_parts.h"

enum {
    PARAMETER_LIMIT = 990, /* in one statement */
    /* In place of a string's size. */
    INTEGER = 0,
    ANY_TEXT = -1,
};

#define REQUIRED "NOT NULL"
#define ZERO "DEFAULT 0 NOT NULL"

typedef struct {
    const char *name;
    int size;
    const char *constraint;
} OwnColumn;

typedef struct {
    const char *name, *key;
    OwnColumn columns[13];
} OwnTable;

static const OwnTable tables[] = {
    /* It is made only when it is needed, so that other pipelines need no right to it. */
    {"journal",
     "pipeline, place",
     {{"pipeline", 63, REQUIRED},
      {"place", INTEGER, REQUIRED},
      {"number", INTEGER, REQUIRED},
      {"statement", ANY_TEXT, REQUIRED}}},
    /* It stands for those that follow. */
    {"pipelines",
     "pipeline",
     {{"pipeline", 63, REQUIRED},
      {"format", INTEGER, REQUIRED},
      {"source", ANY_TEXT, REQUIRED},
      {"loaded", INTEGER, REQUIRED},
      {"csn", INTEGER, REQUIRED},
      {"trail_file", INTEGER, REQUIRED},
      {"trail_rba", INTEGER, REQUIRED}}},
    {"tables",
     "table_schema, table_name",
     {{"table_schema", 255, REQUIRED},
      {"table_name", 255, REQUIRED},
      {"pipeline", 63, REQUIRED},
      {"number", INTEGER, REQUIRED},
      {"created", INTEGER, REQUIRED},
      {"retired", INTEGER, ZERO},
      {"revised", INTEGER, ZERO},
      {"cut", INTEGER, ""},
      {"rows_loaded", INTEGER, ""},
      {"edition", INTEGER, ZERO},
      {"settled", INTEGER, ZERO},
      {"adopted", INTEGER, ZERO}}},
    {"steps", NULL, {{"pipeline", 63, REQUIRED}, {"step", 32, REQUIRED}}},
};
static const OwnTable *const journal = &tables[0];

bool ledger_query(Connection *target, const char *sql, const char *const *parameters,
                  GPtrArray *rows, GError **error)
{
    g_autoptr(GString) text = g_string_new(sql);
    g_string_replace(text, "@", target->driver->sql->own_prefix, 0);
    return target->driver->sql->query(target, text->str, parameters, rows, error) ||
           error_context(error, "in lockstep's tables on the target");
}

bool ledger_insert(Connection *target, const char *into, unsigned width, const GPtrArray *values,
                   GError **error)
{
    unsigned most = target->own_syntax.basic ? width : PARAMETER_LIMIT / width * width;
    for (unsigned done = 0; done < values->len; done += most) {
        const char *parameters[PARAMETER_LIMIT + 1] = {0};
        g_autoptr(GString) sql = g_string_new(NULL);
        g_string_printf(sql, "INSERT INTO %s VALUES ", into);
        for (unsigned i = 0; i < MIN(most, values->len - done); i++) {
            g_string_append_printf(sql, "%s$%u", !i ? "(" : i % width ? ", " : "), (", i + 1);
            parameters[i] = values->pdata[done + i];
        }
        if (!ledger_query(target, g_string_append_c(sql, ')')->str, parameters, NULL, error))
            return false;
    }
    return true;
}

/* All pipelines on a target share the tables, so one of a later format speaks for them all. */
bool ledger_exists(Connection *target, bool *exists, GError **error)
{
    g_autoptr(GPtrArray) rows = rows_new();
    return target->driver->sql->has_own_table(target, "pipelines", exists, error) &&
           (!*exists ||
            (ledger_query(target, "SELECT max(format) FROM @pipelines", NULL, rows, error) &&
             format_check("lockstep's checkpoint table on the target",
                          ledger_number(*(char **)rows->pdata[0]), LEDGER_FORMAT, error)));
}

static void append_column(GString *sql, const Connection *target, const OwnColumn *column)
{
    const OwnSyntax *syntax = &target->own_syntax;
    g_string_append_printf(
        sql, "%s ", g_str_equal(column->name, "number") ? number_column(target) : column->name);
    if (column->size == INTEGER)
        g_string_append(sql, syntax->bigint ?: "bigint");
    else if (column->size == ANY_TEXT)
        g_string_append(sql, syntax->text ?: "text");
    else
        g_string_append_printf(sql, syntax->varchar ?: "varchar(%d)", column->size);
    g_string_append_printf(sql, " %s", column->constraint);
}

static bool create_table(Connection *target, const OwnTable *table, GError **error)
{
    const OwnSyntax *syntax = &target->own_syntax;
    bool exists = false;
    if (syntax->basic && !target->driver->sql->has_own_table(target, table->name, &exists, error))
        return false;
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "CREATE TABLE %s@%s", syntax->basic ? "" : "IF NOT EXISTS ", table->name);
    for (const OwnColumn *column = table->columns; column->name; column++)
        append_column(g_string_append(sql, column == table->columns ? " (" : ", "), target, column);
    if (table->key)
        g_string_append_printf(sql, ", PRIMARY KEY (%s)", table->key);
    g_string_append_printf(sql, ") %s", syntax->options ?: "");
    return exists || ledger_query(target, sql->str, NULL, NULL, error);
}

bool ledger_create(Connection *target, GError **error)
{
    const SqlOps *sql = target->driver->sql;
    bool exists;
    if (!sql->has_own_table(target, "pipelines", &exists, error) ||
        (!exists && sql->create_own_space && !sql->create_own_space(target, error)))
        return false;
    /* Where DDL commits by itself, the table that stands for them all must come last. */
    for (size_t i = G_N_ELEMENTS(tables) - 1; !exists && &tables[i] != journal; i--)
        if (!create_table(target, &tables[i], error))
            return false;
    return true;
}

bool ledger_journal_create(Connection *target, GError **error)
{
    return create_table(target, journal, error);
}

static bool for_each_table(Connection *target, bool with_journal, const char *format,
                           const char *const *parameters, GError **error)
{
    for (size_t i = !with_journal; i < G_N_ELEMENTS(tables); i++) {
        g_autofree char *sql = g_strdup_printf(format, tables[i].name);
        if (!ledger_query(target, sql, parameters, NULL, error))
            return false;
    }
    return true;
}

bool ledger_remove(Connection *target, const char *pipeline, GError **error)
{
    const SqlOps *sql = target->driver->sql;
    g_autoptr(GPtrArray) others = rows_new();
    bool exists, has_journal;
    if (!ledger_exists(target, &exists, error))
        return false;
    if (!exists)
        return true;
    if (!sql->has_own_table(target, journal->name, &has_journal, error) ||
        !sql->begin(target, error) ||
        !for_each_table(target, has_journal, "DELETE FROM @%s WHERE pipeline = $1",
                        PARAMETERS(pipeline), error) ||
        !ledger_query(target, "SELECT pipeline FROM @pipelines", NULL, others, error))
        return false;
    if (!others->len && (!for_each_table(target, has_journal, "DROP TABLE @%s", NULL, error) ||
                         (sql->drop_own_space && !sql->drop_own_space(target, error))))
        return false;
    return sql->commit(target, COMMIT_DURABLE, error);
}
