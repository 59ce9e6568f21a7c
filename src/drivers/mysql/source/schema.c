/* Asks the server for what the decoder must know beyond the catalog. */
#include "drivers/mysql/source/source.h"

BinlogSchema *source_schema_new(MyConnection *my, const Catalog *catalog, const GPtrArray *routes,
                                GError **error)
{
    const char *folds = source_variable(my, "lower_case_table_names", error);
    const char *native = folds ? source_variable(my, "innodb_native_foreign_keys", error) : NULL;
    if (!native)
        return NULL;
    BinlogSchema *schema = binlog_schema_new(my->database, my_number(folds), catalog, routes);
    schema->mariadb = my->mariadb;
    schema->logs_cascades = strcmp(native, "0") == 0;
    return schema;
}

/* The codes that may be characters, in terms of the table `byte`. */
static const char *const code_lists[] = {
    [ENCODING_SINGLE] = "",
    [ENCODING_DOUBLE] = "",
    [ENCODING_EUC_JP] = " UNION ALL SELECT 0x8f0000 + a.n * 256 + b.n FROM byte a, byte b"
                        " WHERE a.n > 160 AND b.n > 160",
    [ENCODING_GB18030] =
        " UNION ALL SELECT (a.n DIV 10 + 129) * 16777216 + (a.n % 10 + 48) * 65536 + b.n * 256 + "
        "c.n"
        " FROM byte a, byte b, byte c WHERE a.n < 32 AND b.n > 128 AND c.n BETWEEN 48 AND 57",
};

/* A code that is no character converts to NULL, to '?' or to several characters. */
static bool load_table(MyConnection *my, const char *name, Encoding encoding, Charset *charset,
                       GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(
        my, error,
        "WITH RECURSIVE byte(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM byte WHERE n < 255),"
        " code(n) AS (SELECT n FROM byte%s%s)"
        " SELECT n, HEX(CONVERT(CHAR(n USING %s) USING utf32)) FROM code"
        " WHERE LENGTH(CHAR(n USING %s)) = LENGTH(CHAR(n))",
        encoding == ENCODING_SINGLE
            ? ""
            : " UNION ALL SELECT a.n * 256 + b.n FROM byte a, byte b WHERE a.n > 128 AND b.n >= 64",
        code_lists[encoding], name, name);
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));) {
        uint32_t code = my_number(row[0]);
        bool one = row[1] && strlen(row[1]) == 2 * sizeof(gunichar);
        gunichar character = one ? g_ascii_strtoull(row[1], NULL, 16) : 0;
        if (one || code <= UINT8_MAX)
            charset_define(charset, code, character == '?' && code != '?' ? 0 : character);
    }
    return result != NULL;
}

static bool load_charset(MyConnection *my, BinlogSchema *schema, const Table *table,
                         const Column *column, GError **error)
{
    const char *name = column->charset;
    Encoding encoding;
    if (!name || strcmp(name, "binary") == 0 || g_hash_table_contains(schema->charsets, name))
        return true;
    if (!charset_encoding(name, &encoding))
        return error_set(
            error, ERROR_FAILED,
            "column %s of table %s has the character set %s, which lockstep does not know",
            column->name, table->label, name);
    Charset *charset = charset_new(encoding);
    g_hash_table_insert(schema->charsets, (gpointer)name, charset);
    return encoding < ENCODING_SINGLE || load_table(my, name, encoding, charset, error);
}

/* A column whose character set is unknown was left out. */
static bool load_past_charsets(MyConnection *my, BinlogSchema *schema, const Table *table,
                               GError **error)
{
    Encoding encoding;
    for (const Column *column = table->columns; column->name; column++)
        if (column->charset && charset_encoding(column->charset, &encoding) &&
            !load_charset(my, schema, table, column, error))
            return false;
    return true;
}

bool source_load_charsets(MyConnection *my, BinlogSchema *schema, GError **error)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, schema->tables);
    for (gpointer value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const Watched *watched = value;
        for (unsigned i = 0; i < watched->whole->column_count; i++)
            if (watched->slots[i] >= 0 &&
                !load_charset(my, schema, watched->whole, &watched->whole->columns[i], error))
                return false;
    }
    for (unsigned i = 0; i < schema->routes->len; i++) {
        const Route *route = schema->routes->pdata[i];
        for (unsigned k = 0; k < route->revisions->len; k++)
            if (!load_past_charsets(my, schema, ((Revision *)route->revisions->pdata[k])->before,
                                    error))
                return false;
    }
    return true;
}

static bool scan_column(MyConnection *my, const Watched *table, const char *column, char *spelt,
                        GError **error)
{
    g_autoptr(MYSQL_RES) result = my_select(
        my, error,
        "SELECT BIT_OR((v REGEXP '[a-z]') * %d | (v REGEXP '[A-Z]') * %d | (v REGEXP '[^ -~]') * %d"
        " | (v LIKE '%% ') * %d | %d)"
        " FROM (SELECT CONVERT(%s USING utf8mb4) COLLATE utf8mb4_bin v FROM %s) t",
        SPELT_LOWER, SPELT_UPPER, SPELT_UNUSUAL, SPELT_PADDED, SPELT_AT_ALL, my_quote_name(column),
        my_quote_name(table->whole->name));
    if (result)
        *spelt = (char)(*spelt | my_number(mysql_fetch_row(result)[0]));
    return result != NULL;
}

bool source_scan_spellings(MyConnection *my, BinlogSchema *schema, GError **error)
{
    for (unsigned i = 0; i < schema->spellings->len; i++) {
        const Spelling *spelling = schema->spellings->pdata[i];
        const Link *link = spelling->link;
        char *spelt = &schema->spelt->str[spelling->index];
        if (!(*spelt & SPELT_UNKNOWN) || schema->logs_cascades)
            continue;
        *spelt = 0;
        if (!scan_column(my, link->child, link->key->columns->pdata[spelling->position], spelt,
                         error) ||
            (link->parent->table &&
             !scan_column(my, link->parent, link->key->parent_columns->pdata[spelling->position],
                          spelt, error)))
            return false;
    }
    return true;
}
