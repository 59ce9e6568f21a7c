/* PostgreSQL. psqlODBC rewrites dates, times, money and more, so the server turns those into text.
 */
#include "drivers/odbc/product.h"
#include "model/convert.h"

#define PRINTED "CASE WHEN num_nulls(@) = 0 THEN format('%s', @) END"
#define SAME                                                                                       \
    "num_nulls(@) = 0 AND format('%s', @) COLLATE \"C\" ="                                         \
    " format('%s', CASE WHEN false THEN @ ELSE ? END)"
#define USERS_RELATIONS                                                                            \
    " JOIN pg_namespace n ON n.oid = c.relnamespace"                                               \
    " AND n.nspname !~ '^(pg_.*|information_schema)$' AND NOT EXISTS (SELECT FROM pg_depend"       \
    " WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e') "
#define ACTION(column)                                                                             \
    "CASE " column " WHEN 'c' THEN 'CASCADE' WHEN 'r' THEN 'RESTRICT' WHEN 'n' THEN 'SET NULL'"    \
    " WHEN 'd' THEN 'SET DEFAULT' ELSE 'NO ACTION' END"

enum {
    VARCHAR_LIMIT = 10485760,
    NUMERIC_DIGITS = 1000
};

static const OdbcType types[] = {
    {"boolean|bool", KIND_BOOLEAN, .read = "@::int"},
    {"smallint|int2", KIND_INTEGER, .size = 2},
    {"integer|int4?", KIND_INTEGER, .size = 4},
    {"bigint|int8", KIND_INTEGER, .size = 8},
    {"real|float4", KIND_FLOAT, 4, TRAIT_SPECIALS, "@::text", .match = SAME},
    {"double precision|float8?", KIND_FLOAT, 8, TRAIT_SPECIALS, "@::text", .match = SAME},
    {"numeric|decimal", KIND_DECIMAL, 0, TRAIT_SPECIALS, "@::text", .match = SAME},
    {"text|character varying|varchar", KIND_TEXT, .match = SAME},
    {"character|char|bpchar", KIND_TEXT, 0, TRAIT_PADS, .match = SAME},
    {"bytea", .kind = KIND_BYTES},
    {"date", KIND_DATE, 0, TRAIT_SPECIALS, .read = "@::text"},
    {"time( without time zone)?", KIND_TIME, .read = "@::text"},
    {"timestamp( without time zone)?", KIND_TIMESTAMP, 0, TRAIT_SPECIALS, .read = "@::text"},
    {"timestamp with time zone|timestamptz", KIND_INSTANT, 0, TRAIT_SPECIALS,
     .read = "@::timestamp::text"},
    {"interval", KIND_INTERVAL, .read = "@::text", .match = SAME},
    {"uuid", KIND_UUID, .read = "@::text"},
    {"json", KIND_JSON, .read = "@::text", .match = SAME},
    {"jsonb", KIND_JSON, 0, TRAIT_PARSED, "@::text", .match = SAME},
    {".*", KIND_NATIVE, .read = PRINTED, .match = SAME},
    {0},
};

static const char *with_scale(const char *name, const Column *source)
{
    return source->scale < 0 ? name : spell("%s(%d)", name, source->scale);
}

static const char *choose(const Column *source)
{
    int bytes = (source->size ?: NUMBER_SIZE) + source->is_unsigned;
    switch (source->kind) {
    case KIND_BOOLEAN:
        return "boolean";
    case KIND_INTEGER:
        return bytes <= 2 ? "smallint" : bytes <= 4 ? "integer" : "bigint";
    case KIND_FLOAT:
        return source->size == 4 ? "real" : "double precision";
    case KIND_DATE:
        return "date";
    case KIND_BYTES:
        return "bytea";
    case KIND_DECIMAL:
        return source->size && source->size <= NUMERIC_DIGITS && source->scale >= 0
                   ? spell("numeric(%d,%d)", MAX(source->size, source->scale), source->scale)
                   : "numeric";
    case KIND_TIME:
        return with_scale("time", source);
    case KIND_TIMESTAMP:
        return with_scale("timestamp", source);
    case KIND_INSTANT:
        return with_scale("timestamptz", source);
    case KIND_INTERVAL:
        return "interval";
    case KIND_UUID:
        return "uuid";
    case KIND_JSON:
        return "json";
    default:
        return NULL;
    }
}

static ErrorCode classify(const OdbcConnection *odbc, ErrorCode code)
{
    /* The last is a server that takes no writes, as during a failover. */
    static const char *const passing[] = {"40P01", "53300", "55006", "55P03", "25006", NULL};
    if (g_str_has_prefix(odbc->state, "57") || g_strv_contains(passing, odbc->state))
        return ERROR_RETRY;
    return g_str_equal(odbc->state, "54000") || g_str_has_prefix(odbc->state, "P0") ? ERROR_REJECTED
                                                                                    : code;
}

/* psqlODBC makes a round trip for each element of an array. The first row, which finds none, gives
 * the others their types. */
static char *update_list(const OdbcConnection *odbc, const Table *table, const GPtrArray *columns,
                         unsigned set_count, size_t rows)
{
    GString *sql = g_string_new(NULL);
    g_autoptr(GString) first = g_string_new(NULL), row = g_string_new(NULL),
                       key = g_string_new(NULL);
    odbc_append_on(sql, odbc, "UPDATE ONLY @ t SET ", table);
    for (unsigned i = 0; i < columns->len; i++) {
        unsigned column = (const Column *)columns->pdata[i] - table->columns;
        GString *clause = i < set_count ? sql : key;
        odbc_append_column(clause, odbc,
                           !i               ? "@"
                           : i < set_count  ? ", @"
                           : i == set_count ? "t.@"
                                            : " AND t.@",
                           table, column);
        g_string_append_printf(clause, " = v.column%u", i + 1);
        odbc_append_on(first, odbc, i ? ", (NULL::@)" : "(NULL::@)", table);
        odbc_append_column(first, odbc, ".@", table, column);
        g_string_append(row, i ? ",?" : "?");
    }
    g_string_append_printf(sql, " FROM (VALUES (%s)", first->str);
    for (size_t i = 0; i < rows; i++)
        g_string_append_printf(sql, ",(%s)", row->str);
    g_string_append_printf(sql, ") v WHERE %s", key->str);
    return g_string_free(sql, FALSE);
}

/* Partitions are tables of their own here. */
static const char tables_sql[] =
    "SELECT nspname, relname, CASE relkind WHEN 'r' THEN '' WHEN 'p' THEN 'the partitioning of'"
    " WHEN 'f' THEN 'foreign table' ELSE 'view' END, reltuples::int8, relpages * 8192::int8, 0,"
    " EXISTS (SELECT FROM (SELECT tgenabled FROM pg_trigger WHERE tgrelid = c.oid AND NOT"
    " tgisinternal UNION SELECT ev_enabled FROM pg_rewrite WHERE ev_class = c.oid) t(mode)"
    " WHERE mode IN ('A', upper(left(current_setting('session_replication_role'), 1))))::int"
    " FROM pg_class c" USERS_RELATIONS "WHERE relkind IN ('r', 'p', 'f', 'v', 'm')";

static const char columns_sql[] =
    "WITH RECURSIVE d(id, base, modifier, depth) AS (SELECT oid, typbasetype, typtypmod, 0"
    " FROM pg_type WHERE typtype = 'd' UNION ALL SELECT id, typbasetype, greatest(modifier,"
    " typtypmod), depth + 1 FROM d JOIN pg_type ON oid = base AND typtype = 'd')"
    " SELECT nspname, relname, attname, coalesce((SELECT format_type(base, modifier) FROM d"
    " WHERE id = atttypid ORDER BY depth DESC LIMIT 1), format_type(atttypid, atttypmod)),"
    " attnotnull::int, CASE attgenerated WHEN '' THEN pg_get_expr(adbin, adrelid) END,"
    " (attidentity <> '' OR pg_get_expr(adbin, adrelid) LIKE 'nextval(%')::int,"
    " (SELECT (NOT collisdeterministic)::int FROM pg_collation WHERE oid = attcollation)"
    " FROM pg_class c" USERS_RELATIONS "JOIN pg_attribute ON attrelid = c.oid"
    " LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)"
    " WHERE relkind = 'r' AND attnum > 0 AND NOT attisdropped ORDER BY c.oid, attnum";

static const char indexes_sql[] =
    "SELECT nspname, c.relname, i.relname, attname, indisprimary::int, indisunique::int,"
    " (indpred IS NULL AND indimmediate AND i.relam = 403)::int, indoption[place] & 1"
    " FROM pg_class c" USERS_RELATIONS "JOIN pg_index ON indrelid = c.oid AND indisvalid"
    " JOIN pg_class i ON i.oid = indexrelid CROSS JOIN generate_series(0, indnkeyatts - 1) place"
    " LEFT JOIN pg_attribute ON (attrelid, attnum) = (c.oid, indkey[place]) ORDER BY 1, 2, 3, "
    "place";

// clang-format off
static const char foreign_keys_sql[] =
    "SELECT n.nspname, c.relname, conname, a.attname, pn.nspname, p.relname, pa.attname, "
    ACTION("confupdtype") ", " ACTION("confdeltype") " FROM pg_class c" USERS_RELATIONS
    "JOIN pg_constraint k ON conrelid = c.oid AND contype = 'f' JOIN pg_class p"
    " ON p.oid = confrelid AND (conparentid = 0 OR NOT p.relispartition)"
    " JOIN pg_namespace pn ON pn.oid = p.relnamespace CROSS JOIN generate_subscripts(conkey, 1) i"
    " JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.oid, conkey[i])"
    " JOIN pg_attribute pa ON (pa.attrelid, pa.attnum) = (p.oid, confkey[i]) ORDER BY 1, 2, 3, i";
// clang-format on

/* With row_security off, a query that a policy would narrow fails. */
static const char settings[] =
    "SELECT set_config(name, value, false) FROM (VALUES ('DateStyle', 'ISO'), ('TimeZone', 'UTC'),"
    " ('IntervalStyle', 'postgres'), ('extra_float_digits', '3'), ('bytea_output', 'hex'),"
    " ('client_encoding', 'UTF8'), ('standard_conforming_strings', 'on'), ('array_nulls', 'on'),"
    " ('xmloption', 'content'), ('row_security', 'off'), ('statement_timeout', '0'),"
    " ('idle_in_transaction_session_timeout', '0'), ('client_min_messages', 'error'),"
    " ('default_transaction_isolation', 'read committed'), ('synchronous_commit',"
    " replace(current_setting('synchronous_commit'), 'off', 'local')), ('search_path',"
    " CASE WHEN current_schema IS NULL THEN 'public' ELSE current_setting('search_path') END))"
    " s(name, value)";

/* As the native driver has the instance, so that one database is known as such under either. */
static const char identity_sql[] =
    "SELECT id, id || '/' || pg_postmaster_start_time(), coalesce(current_schema, 'public')"
    " FROM (SELECT 'postgres/' || system_identifier || '/' || oid FROM pg_control_system(),"
    " pg_database WHERE datname = current_database()) d(id)";

const Product odbc_postgres = {
    .name = "postgres",
    .pattern = "^PostgreSQL$",
    .dialect =
        {
            .attributes = "UseDeclareFetch=1;Fetch=1000;LFConversion=0;Protocol=7.4-0;"
                          "UseServerSidePrepare=1;ByteaAsLongVarBinary=1;BoolsAsChar=0;"
                          "UpdatableCursors=0;Parse=0;CommLog=0",
            .session = (const char *const[]){settings, NULL},
            .bypass = "SET session_replication_role = replica",
            .identity_sql = identity_sql,
            .classify = classify,
            .tables_sql = tables_sql,
            .columns_sql = columns_sql,
            .indexes_sql = indexes_sql,
            .foreign_keys_sql = foreign_keys_sql,
            .types = types,
            .snapshot = (const char *const[]){"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ,"
                                              " READ ONLY",
                                              "SELECT 1", NULL},
            .lock = "LOCK TABLE ONLY @ IN ACCESS SHARE MODE",
            .only = "ONLY ",
            .insert_clause = "OVERRIDING SYSTEM VALUE",
            .list_rows = 128,
            .update_list = update_list,
            .keeps_bindings = true,
            .one_row = "ctid = (SELECT ctid FROM %2$s WHERE %1$s LIMIT 1)",
            .analyze = "ANALYZE @",
        },
    .name_limit = 63,
    .many_writers = true,
    .choose = choose,
    .text = "varchar",
    .long_text = "text",
    .string_limit = VARCHAR_LIMIT,
};
