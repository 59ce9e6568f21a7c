/* The dictionary. ODBC's catalog reader runs the first four queries; then the names are folded, and
 * what only Oracle has is added. A partitioned table is one table, as it is to LogMiner. */
#include "drivers/oracle/names.h"
#include "drivers/oracle/parts.h"
#include "drivers/oracle/types.h"
#include "model/convert.h"

#define FLAG(condition) "CASE WHEN " condition " THEN '1' ELSE '0' END"

// clang-format off
const char oracle_tables_sql[] =
    "SELECT t.OWNER, t.TABLE_NAME, CASE WHEN t.TEMPORARY = 'Y' THEN 'temporary table'"
    "  WHEN EXISTS (SELECT 1 FROM ALL_EXTERNAL_TABLES e WHERE e.OWNER = t.OWNER"
    "   AND e.TABLE_NAME = t.TABLE_NAME) THEN 'external table'"
    "  WHEN EXISTS (SELECT 1 FROM ALL_MVIEWS m WHERE m.OWNER = t.OWNER"
    "   AND m.CONTAINER_NAME = t.TABLE_NAME) THEN 'materialized view'"
    "  WHEN SUBSTR(t.TABLE_NAME, 1, 6) IN ('MLOG$_', 'RUPD$_') THEN 'materialized view log' END,"
    " TO_CHAR(t.NUM_ROWS), TO_CHAR(t.NUM_ROWS * t.AVG_ROW_LEN), '0', "
    FLAG("EXISTS (SELECT 1 FROM ALL_TRIGGERS g WHERE g.TABLE_OWNER = t.OWNER"
         " AND g.TABLE_NAME = t.TABLE_NAME AND g.STATUS = 'ENABLED')")
    " FROM ALL_TABLES t WHERE t.DROPPED = 'NO' AND t.NESTED = 'NO' AND t.SECONDARY = 'N'"
    " AND NVL(t.IOT_TYPE, 'IOT') = 'IOT' AND " ORACLE_USERS_OWN("t.OWNER")
    " UNION ALL"
    " SELECT OWNER, OBJECT_NAME, LOWER(OBJECT_TYPE), NULL, NULL, '0', '0' FROM ALL_OBJECTS"
    " WHERE OBJECT_TYPE IN ('VIEW', 'SEQUENCE', 'TRIGGER', 'FUNCTION', 'PROCEDURE', 'PACKAGE',"
    " 'TYPE', 'SYNONYM') AND GENERATED = 'N' AND " ORACLE_USERS_OWN("OWNER")
    " ORDER BY 1, 2";

const char oracle_columns_sql[] =
    "SELECT OWNER, TABLE_NAME, COLUMN_NAME, DATA_TYPE || CASE"
    " WHEN DATA_TYPE = 'NUMBER' AND DATA_SCALE IS NOT NULL"
    "  THEN '(' || NVL(DATA_PRECISION, 38) || ',' || DATA_SCALE || ')'"
    " WHEN DATA_TYPE = 'FLOAT' THEN '(' || DATA_PRECISION || ')'"
    " WHEN DATA_TYPE IN ('CHAR', 'VARCHAR2')"
    "  THEN '(' || CHAR_LENGTH || CASE CHAR_USED WHEN 'C' THEN ' CHAR)' ELSE ' BYTE)' END"
    " WHEN DATA_TYPE IN ('NCHAR', 'NVARCHAR2') THEN '(' || CHAR_LENGTH || ')'"
    " WHEN DATA_TYPE = 'RAW' THEN '(' || DATA_LENGTH || ')' ELSE '' END, "
    FLAG("NULLABLE = 'N'") ", DATA_DEFAULT, " FLAG("IDENTITY_COLUMN = 'YES'") ", '0'"
    " FROM ALL_TAB_COLS WHERE USER_GENERATED = 'YES' AND " ORACLE_USERS_OWN("OWNER")
    " ORDER BY OWNER, TABLE_NAME, COLUMN_ID, INTERNAL_COLUMN_ID";

/* A key's own index may have more columns, or not be unique, so the constraint stands for it. */
const char oracle_indexes_sql[] =
    "SELECT c.OWNER, c.TABLE_NAME, c.CONSTRAINT_NAME, k.COLUMN_NAME, "
    FLAG("c.CONSTRAINT_TYPE = 'P'") ", '1', '1', '0', k.POSITION"
    " FROM ALL_CONSTRAINTS c JOIN ALL_CONS_COLUMNS k ON k.OWNER = c.OWNER"
    " AND k.CONSTRAINT_NAME = c.CONSTRAINT_NAME WHERE c.CONSTRAINT_TYPE IN ('P', 'U')"
    " AND c.STATUS = 'ENABLED' AND c.VALIDATED = 'VALIDATED' AND " ORACLE_USERS_OWN("c.OWNER")
    " UNION ALL"
    " SELECT i.TABLE_OWNER, i.TABLE_NAME, i.INDEX_NAME, k.COLUMN_NAME, '0', "
    FLAG("i.UNIQUENESS = 'UNIQUE'") ", "
    FLAG("i.INDEX_TYPE IN ('NORMAL', 'NORMAL/REV', 'BITMAP')") ", '0', k.COLUMN_POSITION"
    " FROM ALL_INDEXES i JOIN ALL_IND_COLUMNS k ON k.INDEX_OWNER = i.OWNER"
    " AND k.INDEX_NAME = i.INDEX_NAME WHERE " ORACLE_USERS_OWN("i.TABLE_OWNER")
    " AND NOT EXISTS (SELECT 1 FROM ALL_CONSTRAINTS c WHERE c.OWNER = i.TABLE_OWNER"
    " AND c.TABLE_NAME = i.TABLE_NAME AND c.INDEX_NAME = i.INDEX_NAME"
    " AND c.VALIDATED = 'VALIDATED')"
    " ORDER BY 1, 2, 3, 9";

const char oracle_foreign_keys_sql[] =
    "SELECT c.OWNER, c.TABLE_NAME, c.CONSTRAINT_NAME, k.COLUMN_NAME, p.OWNER, p.TABLE_NAME,"
    " p.COLUMN_NAME, 'NO ACTION', c.DELETE_RULE FROM ALL_CONSTRAINTS c"
    " JOIN ALL_CONS_COLUMNS k ON k.OWNER = c.OWNER AND k.CONSTRAINT_NAME = c.CONSTRAINT_NAME"
    " JOIN ALL_CONS_COLUMNS p ON p.OWNER = c.R_OWNER AND p.CONSTRAINT_NAME = c.R_CONSTRAINT_NAME"
    " AND p.POSITION = k.POSITION WHERE c.CONSTRAINT_TYPE = 'R' AND c.STATUS = 'ENABLED'"
    " AND " ORACLE_USERS_OWN("c.OWNER") " ORDER BY 1, 2, 3, k.POSITION";

/* Each row has a table, what the row is about, a name and a value. */
static const char details_sql[] =
    "SELECT t.OWNER, t.TABLE_NAME, 'table', TO_CHAR(o.OBJECT_ID),"
    " CASE WHEN t.IOT_TYPE IS NULL THEN TO_CHAR(t.BLOCKS) END FROM ALL_TABLES t JOIN ALL_OBJECTS o"
    " ON o.OWNER = t.OWNER AND o.OBJECT_NAME = t.TABLE_NAME AND o.OBJECT_TYPE = 'TABLE'"
    " WHERE " ORACLE_USERS_OWN("t.OWNER")
    " UNION ALL"
    " SELECT OWNER, TABLE_NAME, 'comment', NULL, COMMENTS FROM ALL_TAB_COMMENTS"
    " WHERE COMMENTS IS NOT NULL AND " ORACLE_USERS_OWN("OWNER")
    " UNION ALL"
    " SELECT OWNER, TABLE_NAME, 'comment', COLUMN_NAME, COMMENTS FROM ALL_COL_COMMENTS"
    " WHERE COMMENTS IS NOT NULL AND " ORACLE_USERS_OWN("OWNER")
    " UNION ALL"
    " SELECT OWNER, TABLE_NAME, 'virtual', COLUMN_NAME, NULL FROM ALL_TAB_COLS"
    " WHERE VIRTUAL_COLUMN = 'YES' AND DEFAULT_LENGTH IS NOT NULL AND " ORACLE_USERS_OWN("OWNER")
    " UNION ALL"
    " SELECT i.OWNER, i.TABLE_NAME, 'counter', i.COLUMN_NAME, TO_CHAR(s.LAST_NUMBER)"
    " FROM ALL_TAB_IDENTITY_COLS i JOIN ALL_SEQUENCES s ON s.SEQUENCE_OWNER = i.OWNER"
    " AND s.SEQUENCE_NAME = i.SEQUENCE_NAME"
    " UNION ALL"
    " SELECT c.OWNER, c.TABLE_NAME, CASE c.CONSTRAINT_TYPE WHEN 'R' THEN 'deferred' ELSE"
    " 'deferrable' END, c.CONSTRAINT_NAME, NULL FROM ALL_CONSTRAINTS c"
    " WHERE (c.CONSTRAINT_TYPE IN ('P', 'U') AND c.DEFERRABLE = 'DEFERRABLE'"
    " OR c.CONSTRAINT_TYPE = 'R' AND c.DEFERRED = 'DEFERRED') AND " ORACLE_USERS_OWN("c.OWNER")
    " UNION ALL"
    " SELECT OWNER, TABLE_NAME,"
    " CASE WHEN STATUS = 'ENABLED' AND VALIDATED = 'VALIDATED' THEN 'check' ELSE 'loose check' END,"
    " CONSTRAINT_NAME, SEARCH_CONDITION_VC FROM ALL_CONSTRAINTS WHERE CONSTRAINT_TYPE = 'C'"
    " AND NOT REGEXP_LIKE(SEARCH_CONDITION_VC, '^\"[^\"]+\" IS NOT NULL$')"
    " AND " ORACLE_USERS_OWN("OWNER")
    " ORDER BY 1, 2, 3, 4";
// clang-format on

/* Rows may share a deferrable key's value until the commit, so it cannot tell them apart. */
static void defer_index(Table *table, Index *index)
{
    index->deferrable = true;
    bool is_key = index->columns->len == table->key_count;
    for (unsigned i = 0; is_key && i < index->columns->len; i++)
        is_key = table_is_key(table, table_find_column(table, index->columns->pdata[i]));
    if (is_key)
        table->key_count = 0;
}

static void add_detail(Table *table, const char *what, const char *name, const char *value)
{
    int position = table_find_column(table, name);
    Column *column = position < 0 ? NULL : &table->columns[position];
    if (g_str_equal(what, "table")) {
        table->id = g_ascii_strtoull(name, NULL, 10);
        table->blocks = g_ascii_strtoull(value, NULL, 10);
    } else if (g_str_equal(what, "deferrable")) {
        for (unsigned i = 0; i < table->indexes->len; i++)
            if (g_str_equal(((Index *)table->indexes->pdata[i])->name, name))
                defer_index(table, table->indexes->pdata[i]);
    } else if (g_str_equal(what, "deferred")) {
        for (unsigned i = 0; i < table->foreign_keys->len; i++) {
            ForeignKey *key = table->foreign_keys->pdata[i];
            key->deferred |= g_str_equal(key->name, name);
        }
    } else if (g_str_has_suffix(what, "check")) {
        table_add_check(table, oracle_shown(name, NULL), value)->unenforced = *what == 'l';
    } else if (g_str_equal(what, "comment") && (column || !*name)) {
        *(column ? &column->comment : &table->comment) = intern(value);
    } else if (column && g_str_equal(what, "counter")) {
        column->next_value = g_ascii_strtoll(value, NULL, 10);
    } else if (column && g_str_equal(what, "virtual")) {
        column->generated = true;
        column->generated_text = g_steal_pointer(&column->default_text);
        column->default_kind = DEFAULT_NONE;
    }
}

static void fold_names(GPtrArray *names)
{
    for (unsigned i = 0; i < names->len; i++)
        names->pdata[i] = (char *)oracle_shown(names->pdata[i], NULL);
}

static void find_counter(Column *column)
{
    if (column->default_kind == DEFAULT_OTHER &&
        text_matches("\\.\"?NEXTVAL\"?\\s*$", column->default_text, G_REGEX_CASELESS))
        column->default_kind = DEFAULT_SEQUENCE;
}

static bool fold_table(Table *table, GError **error)
{
    table->schema = oracle_shown(table->schema, &table->verbatim_schema);
    table->name = oracle_shown(table->name, &table->verbatim);
    table->label = spell("%s.%s", table->schema, table->name);
    for (unsigned i = 0; i < table->column_count; i++) {
        Column *column = &table->columns[i];
        column->name = oracle_shown(column->name, &column->verbatim);
        find_counter(column);
    }
    for (unsigned i = 0; i < table->column_count; i++)
        if (table_find_column(table, table->columns[i].name) != (int)i)
            return error_set(error, ERROR_FAILED,
                             "table %s has a column %s both in capitals and in lower case",
                             table->label, table->columns[i].name);
    for (unsigned i = 0; i < table->indexes->len; i++) {
        Index *index = table->indexes->pdata[i];
        index->name = oracle_shown(index->name, NULL);
        fold_names(index->columns);
    }
    for (unsigned i = 0; i < table->foreign_keys->len; i++) {
        ForeignKey *key = table->foreign_keys->pdata[i];
        key->name = oracle_shown(key->name, NULL);
        key->parent_schema = oracle_shown(key->parent_schema, NULL);
        key->parent_name = oracle_shown(key->parent_name, NULL);
        fold_names(key->columns);
        fold_names(key->parent_columns);
    }
    for (unsigned i = 0; i < table->key_count; i++)
        if (table->columns[table->key[i]].generated)
            table->key_count = 0;
    return true;
}

static bool complete(Catalog *catalog, const GPtrArray *details, GError **error)
{
    g_autoptr(GHashTable) stored = tables_by_name_new();
    for (unsigned i = 0; i < catalog->tables->len; i++)
        g_hash_table_add(stored, catalog->tables->pdata[i]);
    for (unsigned i = 0; i < details->len; i++) {
        char **row = details->pdata[i];
        Table *table =
            g_hash_table_lookup(stored, &(Table){intern(row[0]), intern(row[1]),
                                                 .label = spell("%s.%s", row[0], row[1])});
        if (table)
            add_detail(table, row[2], row[3], row[4]);
    }
    for (unsigned i = 0; i < catalog->tables->len; i++)
        if (!fold_table(catalog->tables->pdata[i], error))
            return false;
    tables_sort(catalog->tables);
    for (unsigned i = 1; i < catalog->tables->len; i++)
        if (table_same_name(catalog->tables->pdata[i - 1], catalog->tables->pdata[i]))
            return error_set(error, ERROR_FAILED,
                             "there is a table %s both in capitals and in lower case",
                             ((Table *)catalog->tables->pdata[i])->label);
    return true;
}

Catalog *oracle_read_catalog(Connection *connection, GError **error)
{
    g_autoptr(Catalog) catalog = odbc_catalog_ops.read(connection, error);
    g_autoptr(GPtrArray) details =
        catalog ? odbc_select(odbc_connection(connection), details_sql, NULL, error) : NULL;
    return details && complete(catalog, details, error) ? g_steal_pointer(&catalog) : NULL;
}
