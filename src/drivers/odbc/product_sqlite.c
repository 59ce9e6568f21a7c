/* SQLite, where a column holds values of any kind. Its ODBC driver gives them all as text, with
 * floats rounded and text cut off at a NUL, so each is read with a letter for what it is. */
#include "drivers/odbc/product.h"
#include "model/cast.h"
#include "model/decimal.h"
#include "model/misfit.h"

#define TAGGED                                                                                     \
    "CASE typeof(@) WHEN 'integer' THEN 'i' || @ WHEN 'real' THEN 'r' || printf('%!.20e', @)"      \
    " WHEN 'blob' THEN 'b' || hex(@)"                                                              \
    " WHEN 'text' THEN CASE WHEN instr(@, char(0)) THEN 'h' || hex(@) ELSE 't' || @ END END"
#define SAME "@ = ? COLLATE BINARY"

enum {
    INTEGER_DIGITS = 19
};

/* In the order of https://sqlite.org/datatype3.html, section 3.1. */
static const OdbcType types[] = {
    {".*int.*", KIND_INTEGER, 8, .read = TAGGED},
    {".*(char|clob|text).*|", KIND_TEXT, 0, TRAIT_NUL, TAGGED, .match = SAME},
    {".*(blob|binary).*|bytea", KIND_BYTES, .read = TAGGED},
    {".*(real|floa|doub).*", KIND_FLOAT, 8, TRAIT_DOUBLE | TRAIT_INFINITIES, .read = TAGGED},
    {"bool.*", KIND_BOOLEAN, .read = TAGGED},
    {"(dec|num).*", KIND_DECIMAL, 0, TRAIT_DOUBLE | TRAIT_NUMERIC, .read = TAGGED},
    {"(datetime|timestamp).*", KIND_TIMESTAMP, .read = TAGGED},
    {"date", KIND_DATE, .read = TAGGED},
    {"time", KIND_TIME, .read = TAGGED},
    {".*", KIND_TEXT, 0, TRAIT_NUL | TRAIT_NUMERIC, TAGGED, .match = SAME},
    {0},
};

/* The numbers in a type bind nothing. */
static void describe(Column *column)
{
    column->may_misfit = true;
    column->is_unsigned = false;
    if (column->kind == KIND_TEXT || column->kind == KIND_BYTES)
        column->size = 0;
    else if (column->kind == KIND_DECIMAL && column->size)
        column->size = MAX(column->size, INTEGER_DIGITS + column->scale);
    else if (column->kind == KIND_TIME || column->kind == KIND_TIMESTAMP)
        column->scale = 6;
}

/* Whether a stored value stands for one of the column's kind, as which it is then left. */
static bool conform(const Column *column, ValueKind kind, Arena *arena, Value *value)
{
    Value cast = *value;
    bool number = kind < KIND_BYTES, fits = false;
    if (column->kind == KIND_FLOAT && kind == KIND_TEXT)
        fits = value_equal(cast, value_of("NaN", 3)) && !value_cast(kind, 0, column, arena, &cast);
    else if (column->kind > KIND_DECIMAL && kind == KIND_TEXT)
        fits = !value_cast(kind, 0, column, arena, &cast) && value_equal(cast, *value);
    else if (column->kind != KIND_BYTES && column->kind != KIND_TEXT && number)
        fits = !value_cast(kind, 0, column, arena, &cast);
    Decimal digits;
    if (fits && column->kind == KIND_DECIMAL && (fits = decimal_parse(cast, arena, &digits))) {
        digits.scale = MAX(MAX(digits.count - digits.point, column->scale), 0);
        cast = decimal_format(digits, arena);
    }
    *value = fits ? cast : *value;
    return fits;
}

static const char *decode(const Column *column, Arena *arena, Value *value)
{
    if (!value->size)
        return "it is empty";
    char tag = *value->data;
    Value text = value_of(value->data + 1, value->size - 1);
    ValueKind kind = tag == 'i'   ? KIND_INTEGER
                     : tag == 'r' ? KIND_FLOAT
                     : tag == 'b' ? KIND_BYTES
                                  : KIND_TEXT;
    *value = tag == 'i'   ? value_of_integer(arena, g_ascii_strtoll(text.data, NULL, 10))
             : tag == 'r' ? value_of_float(arena, g_ascii_strtod(text.data, NULL))
                          : text;
    if ((tag == 'b' || tag == 'h') && !value_decode_hex(arena, value))
        return "it is not hexadecimal";
    if (kind != column->kind && !conform(column, kind, arena, value))
        *value = misfit_wrap(arena, kind, *value);
    return NULL;
}

/* Under these types SQLite rewrites nothing. */
static const char *choose(const Column *source)
{
    ValueKind kind = source->kind;
    return kind_is_text(kind)   ? "TEXT"
           : kind == KIND_BYTES ? "BLOB"
           : kind == KIND_FLOAT ? "REAL"
                                : "INTEGER";
}

/* The driver has one SQLSTATE for all of SQLite's codes. */
static ErrorCode classify(const OdbcConnection *odbc, ErrorCode code)
{
    switch (odbc->native & 0xff) {
    case 5: /* BUSY */
    case 6: /* LOCKED */
        return ERROR_RETRY;
    case 18: /* TOOBIG */
    case 19: /* CONSTRAINT */
    case 20: /* MISMATCH */
        return ERROR_REJECTED;
    default:
        return code;
    }
}

static bool is_duplicate(const OdbcConnection *odbc)
{
    return strstr(odbc->message, "UNIQUE constraint failed") != NULL;
}

#define OF_TABLES " WHERE t.schema = 'main' AND t.type = 'table' "

static const char tables_sql[] =
    "SELECT '', name, CASE type WHEN 'table' THEN '' WHEN 'view' THEN type ELSE 'virtual table'"
    " END, 0, 0, 0, name COLLATE NOCASE IN (SELECT tbl_name FROM sqlite_master WHERE type ="
    " 'trigger') FROM pragma_table_list WHERE schema = 'main' AND type <> 'shadow'"
    " AND substr(name, 1, 7) <> 'sqlite_'";

static const char columns_sql[] =
    "SELECT '', t.name, c.name, c.type, c.\"notnull\", c.dflt_value, 0, 0"
    " FROM pragma_table_list t, pragma_table_xinfo(t.name) c" OF_TABLES "ORDER BY t.name, c.cid";

/* A key that is the rowid has no index. */
static const char indexes_sql[] =
    "SELECT '', t.name, 'PRIMARY', c.name, 1, 1, 1, 0, c.pk"
    " FROM pragma_table_list t, pragma_table_info(t.name) c" OF_TABLES "AND c.pk"
    " UNION ALL SELECT '', t.name, i.name, c.name, 0, i.\"unique\", NOT i.partial, c.\"desc\","
    " c.seqno FROM pragma_table_list t, pragma_index_list(t.name) i,"
    " pragma_index_xinfo(i.name) c" OF_TABLES "AND c.key AND i.origin <> 'pk' ORDER BY 2, 3, 9";

static const char foreign_keys_sql[] =
    "SELECT '', t.name, t.name || '_fkey' || (k.id + 1), k.\"from\", '', k.\"table\","
    " coalesce(k.\"to\", (SELECT name FROM pragma_table_info(k.\"table\") WHERE pk = k.seq + 1)),"
    " k.on_update, k.on_delete FROM pragma_table_list t,"
    " pragma_foreign_key_list(t.name) k" OF_TABLES "ORDER BY t.name, k.id, k.seq";

const Product odbc_sqlite = {
    .name = "sqlite",
    .pattern = "^SQLite$",
    .dialect =
        {
            .attributes = "StepAPI=1;NoTXN=0;SyncPragma=FULL;Timeout=10000;OEMCP=0",
            .bypass = "PRAGMA foreign_keys = OFF",
            .identity_sql = "SELECT 'sqlite:' || file, 'sqlite:' || file, ''"
                            " FROM pragma_database_list WHERE name = 'main' AND file <> ''",
            .classify = classify,
            .is_duplicate = is_duplicate,
            .tables_sql = tables_sql,
            .columns_sql = columns_sql,
            .indexes_sql = indexes_sql,
            .foreign_keys_sql = foreign_keys_sql,
            .types = types,
            .describe = describe,
            .snapshot = (const char *const[]){"SELECT count(*) FROM sqlite_master", NULL},
            .loose_widths = true,
            .decode = decode,
            .conflict_clause = "OR ABORT",
            .list_rows = 32,
            .counts_singly = true, /* its arrays also lose the lengths of blobs */
            .one_row = "_rowid_ = (SELECT _rowid_ FROM %2$s WHERE %1$s LIMIT 1)",
            .drop = "DROP TABLE IF EXISTS @",
        },
    .folds_names = true,
    .choose = choose,
    .inline_keys = true,
};
