/* The catalog of a database that has no dialect, from ODBC's own functions. The numbers are those
 * of their results' columns, counted from 0. */
#include "drivers/odbc/parts.h"
#include "model/convert.h"

#define ROW(...) g_strdupv((char **)ODBC_PARAMETERS(__VA_ARGS__))
#define NAME(text) (SQLCHAR *)(text), (text) ? SQL_NTS : 0

/* Some drivers give a result fewer columns than ODBC 3 has. */
static GPtrArray *collect_result(OdbcConnection *odbc, SQLHSTMT statement, SQLRETURN code,
                                 unsigned width, GError **error)
{
    if (!SQL_SUCCEEDED(code)) {
        odbc_fail(odbc, SQL_HANDLE_STMT, statement, error);
        return NULL;
    }
    g_autoptr(GPtrArray) rows = odbc_collect(odbc, statement, error);
    SQLFreeStmt(statement, SQL_CLOSE);
    if (!rows || !rows->len || g_strv_length(rows->pdata[0]) >= width)
        return g_steal_pointer(&rows);
    error_set(error, ERROR_FAILED, "the ODBC driver's catalog is not that of ODBC 3");
    return NULL;
}

#define collect(odbc, statement, call, width, error)                                               \
    collect_result(odbc, statement, ODBC_WATCHED(odbc, statement, call), width, error)

/* A pattern that finds the name, and perhaps others. Drivers differ in how they take escapes. */
static char *pattern_for(const OdbcConnection *odbc, const char *name)
{
    const char *escape = odbc_info(odbc, SQL_SEARCH_PATTERN_ESCAPE);
    return name ? g_strdelimit(g_strdup(name), escape, '_') : NULL;
}

static int64_t number(const char *text)
{
    return g_ascii_strtoll(text, NULL, 10);
}

static const char *flag(bool set)
{
    return set ? "1" : "0";
}

/* Without one, some drivers list the tables of every database. */
static const char *catalog_of(const OdbcConnection *odbc)
{
    return *odbc->base.database && odbc_info_mask(odbc, SQL_CATALOG_USAGE) ? odbc->base.database
                                                                           : NULL;
}

GPtrArray *odbc_standard_tables(OdbcConnection *odbc, GError **error)
{
    static const char *const system[] = {"sys", "information_schema", "INFORMATION_SCHEMA", NULL};
    const char *catalog = catalog_of(odbc), *schemas = odbc->schema ? "%" : NULL;
    g_auto(SQLHSTMT) statement = odbc_statement_new(odbc, error);
    g_autoptr(GPtrArray) found =
        statement ? collect(odbc, statement,
                            SQLTables(statement, NAME(catalog), NAME(schemas), (SQLCHAR *)"%",
                                      SQL_NTS, (SQLCHAR *)"TABLE,VIEW", SQL_NTS),
                            4, error)
                  : NULL;
    GPtrArray *rows = found ? rows_new() : NULL;
    for (unsigned i = 0; found && i < found->len; i++) {
        char **row = found->pdata[i];
        if (!g_strv_contains(system, row[1]) && (!catalog || !*row[0] || !strcmp(row[0], catalog)))
            g_ptr_array_add(rows, ROW(odbc->schema ? row[1] : "", row[2],
                                      strstr(row[3], "VIEW") ? "view" : "", "0", "0", "0", "0"));
    }
    return rows;
}

/* A driver may take a name for a pattern, and find other tables too. */
static bool concerns(const Table *table, char **schema_and_name)
{
    return g_str_equal(schema_and_name[1], table->name) &&
           (!table->schema || g_str_equal(schema_and_name[0], table->schema));
}

static const char *spell_type(char **row)
{
    Column column = {.type = row[5]};
    odbc_describe_standard((int)number(row[4]), &column);
    bool is_string = column.kind == KIND_TEXT || column.kind == KIND_BYTES;
    if (strchr(row[5], '('))
        return row[5];
    if (column.kind == KIND_DECIMAL && number(row[6]) > 0 && *row[8] && number(row[8]) >= 0)
        return spell("%s(%s,%s)", row[5], row[6], row[8]);
    if (is_string && number(row[6]) > 0 && !(column.native.modifier & TRAIT_LONG))
        return spell("%s(%s)", row[5], row[6]);
    if (column.kind == KIND_TIME || column.kind == KIND_TIMESTAMP)
        return spell("%s(%s)", row[5], *row[8] ? row[8] : "0");
    return row[5];
}

static bool add_columns(OdbcConnection *odbc, SQLHSTMT statement, const Table *table,
                        GPtrArray *columns, GError **error)
{
    const char *catalog = catalog_of(odbc);
    g_autofree char *schema = pattern_for(odbc, table->schema),
                    *name = pattern_for(odbc, table->name);
    g_autoptr(GPtrArray) found = collect(
        odbc, statement,
        SQLColumns(statement, NAME(catalog), NAME(schema), NAME(name), (SQLCHAR *)"%", SQL_NTS), 13,
        error);
    for (unsigned i = 0; found && i < found->len; i++) {
        char **row = found->pdata[i];
        if (concerns(table, row + 1))
            g_ptr_array_add(columns, ROW(table->schema ?: "", table->name, row[3], spell_type(row),
                                         flag(*row[10] == '0'), row[12],
                                         flag(strstr(row[5], " identity")), "0", row[4]));
    }
    return found != NULL;
}

static bool offers(const OdbcConnection *odbc, SQLUSMALLINT function)
{
    SQLUSMALLINT offered = SQL_FALSE;
    SQLGetFunctions(odbc->handle, function, &offered);
    return offered;
}

static gint compare_places(gconstpointer a, gconstpointer b)
{
    return (int)(number((*(char **const *)a)[4]) - number((*(char **const *)b)[4]));
}

static bool add_primary_key(OdbcConnection *odbc, SQLHSTMT statement, const Table *table,
                            GPtrArray *indexes, GError **error)
{
    const char *catalog = catalog_of(odbc);
    g_autoptr(GPtrArray) found = collect(
        odbc, statement,
        SQLPrimaryKeys(statement, NAME(catalog), NAME(table->schema), NAME(table->name)), 6, error);
    if (found)
        g_ptr_array_sort(found, compare_places);
    for (unsigned i = 0; found && i < found->len; i++) {
        char **row = found->pdata[i];
        if (concerns(table, row + 1))
            g_ptr_array_add(indexes, ROW(table->schema ?: "", table->name,
                                         *row[5] ? row[5] : "PRIMARY", row[3], "1", "1", "1", "0"));
    }
    return found != NULL;
}

static bool add_indexes(OdbcConnection *odbc, SQLHSTMT statement, const Table *table,
                        GPtrArray *indexes, GError **error)
{
    const char *catalog = catalog_of(odbc);
    char **last = indexes->len ? indexes->pdata[indexes->len - 1] : NULL;
    const char *primary = last && concerns(table, last) ? last[AT_NAME] : "";
    g_autoptr(GPtrArray) found =
        collect(odbc, statement,
                SQLStatistics(statement, NAME(catalog), NAME(table->schema), NAME(table->name),
                              SQL_INDEX_ALL, SQL_QUICK),
                13, error);
    for (unsigned i = 0; found && i < found->len; i++) {
        char **row = found->pdata[i];
        if (concerns(table, row + 1) && *row[5] && !g_str_equal(row[5], primary))
            g_ptr_array_add(indexes,
                            ROW(table->schema ?: "", table->name, row[5], row[8], "0",
                                flag(*row[3] == '0'), flag(!*row[12]), flag(*row[9] == 'D')));
    }
    return found != NULL;
}

static const char *action(const char *rule)
{
    static const char *const names[] = {[SQL_CASCADE] = "CASCADE",
                                        [SQL_RESTRICT] = "RESTRICT",
                                        [SQL_SET_NULL] = "SET NULL",
                                        [SQL_NO_ACTION] = "NO ACTION",
                                        [SQL_SET_DEFAULT] = "SET DEFAULT"};
    return names[*rule && (uint64_t)number(rule) < G_N_ELEMENTS(names) ? number(rule)
                                                                       : SQL_NO_ACTION];
}

/* Two keys to one parent come interleaved. */
static gint compare_key_names(gconstpointer a, gconstpointer b)
{
    return strcmp((*(char **const *)a)[11], (*(char **const *)b)[11]);
}

static bool add_foreign_keys(OdbcConnection *odbc, SQLHSTMT statement, const Table *table,
                             GPtrArray *keys, GError **error)
{
    const char *catalog = catalog_of(odbc), *name = NULL;
    g_autoptr(GPtrArray) found =
        collect(odbc, statement,
                SQLForeignKeys(statement, NULL, 0, NULL, 0, NULL, 0, NAME(catalog),
                               NAME(table->schema), NAME(table->name)),
                12, error);
    if (found)
        g_ptr_array_sort(found, compare_key_names);
    for (unsigned i = 0; found && i < found->len; i++) {
        char **row = found->pdata[i];
        if (*row[11] || !name || number(row[8]) <= 1)
            name = *row[11] ? row[11] : spell("%s_fkey%u", table->name, i + 1);
        if (concerns(table, row + 5))
            g_ptr_array_add(keys, ROW(table->schema ?: "", table->name, name, row[7],
                                      table->schema ? row[1] : "", row[2], row[3], action(row[9]),
                                      action(row[10])));
    }
    return found != NULL;
}

bool odbc_standard_details(OdbcConnection *odbc, const Table *table, GPtrArray *columns,
                           GPtrArray *indexes, GPtrArray *keys, GError **error)
{
    g_auto(SQLHSTMT) statement = odbc_statement_new(odbc, error);
    return statement && add_columns(odbc, statement, table, columns, error) &&
           (!offers(odbc, SQL_API_SQLPRIMARYKEYS) ||
            add_primary_key(odbc, statement, table, indexes, error)) &&
           (!offers(odbc, SQL_API_SQLSTATISTICS) ||
            add_indexes(odbc, statement, table, indexes, error)) &&
           (!offers(odbc, SQL_API_SQLFOREIGNKEYS) ||
            add_foreign_keys(odbc, statement, table, keys, error));
}

GArray *odbc_standard_types(OdbcConnection *odbc, GError **error)
{
    g_auto(SQLHSTMT) statement = odbc_statement_new(odbc, error);
    g_autoptr(GPtrArray) found =
        statement ? collect(odbc, statement, SQLGetTypeInfo(statement, SQL_ALL_TYPES), 15, error)
                  : NULL;
    GArray *types = found ? g_array_new(FALSE, FALSE, sizeof(TypeInfo)) : NULL;
    for (unsigned i = 0; found && i < found->len; i++) {
        char **row = found->pdata[i];
        TypeInfo type = {intern(row[0]), (int)number(row[1]), number(row[2]),
                         strchr(row[5], ',') ? 2 : *row[5] != '\0', (int)number(row[14])};
        Column column = {.type = type.name};
        odbc_describe_standard(type.type, &column);
        /* Not money, nor a type that numbers its rows. */
        if (column.kind != KIND_NATIVE && *row[10] != '1' && !strstr(row[0], " identity"))
            g_array_append_val(types, type);
    }
    return types;
}
