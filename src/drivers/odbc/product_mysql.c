/* MariaDB and MySQL. Their drivers turn zero dates into NULL, so the server makes the text. */
#include "drivers/odbc/product.h"
#include "model/convert.h"

#define PRINTED "CAST(@ AS CHAR)"
#define SAME_TEXT "CAST(CONVERT(@ USING utf8mb4) AS BINARY) = CAST(? AS BINARY)"
#define SIGN "( unsigned)?( zerofill)?"
#define WHOLE .read = "CAST(@ + 0 AS CHAR)", .write = "CAST(? AS SIGNED)"
/* As text, MySQL cuts the longest doubles down to 22 characters. */
#define FLOATING .traits = TRAIT_DOUBLE, .read = "@ + 0e0"

enum {
    DECIMAL_DIGITS = 65,
    DECIMAL_SCALE = 30,
    MICROSECOND_DIGITS = 6
};

static const OdbcType types[] = {
    {"(tinyint|bool|boolean)" SIGN, KIND_INTEGER, 1, WHOLE},
    {"(smallint|year)" SIGN, KIND_INTEGER, 2, WHOLE},
    {"mediumint" SIGN, KIND_INTEGER, 3, WHOLE},
    {"(int|integer)" SIGN, KIND_INTEGER, 4, WHOLE},
    {"bigint", KIND_INTEGER, 8, WHOLE},
    {"bigint" SIGN "|bit", KIND_DECIMAL, 20, 0, "CAST(@ + 0 AS CHAR)",
     .write = "CAST(? AS UNSIGNED)"},
    {"float" SIGN, KIND_FLOAT, 4, FLOATING},
    {"(double|double precision|real)" SIGN, KIND_FLOAT, 8, FLOATING},
    {"(decimal|numeric)" SIGN, KIND_DECIMAL, 0, 0, PRINTED, .write = "CAST(? AS DECIMAL(#))"},
    {"char", KIND_TEXT, 0, TRAIT_NUL | TRAIT_TRIMS, .match = SAME_TEXT},
    {"varchar", KIND_TEXT, 0, TRAIT_NUL, .match = SAME_TEXT},
    {"(tiny|medium|long)?text", KIND_TEXT, 0, TRAIT_NUL | TRAIT_LONG, .match = SAME_TEXT},
    {"binary", KIND_BYTES, .traits = TRAIT_PADS},
    {"varbinary", .kind = KIND_BYTES},
    {"(tiny|medium|long)?blob|geom.*|(multi)?(point|linestring|polygon)|vector", KIND_BYTES,
     .traits = TRAIT_LONG},
    {"date", KIND_DATE, .read = PRINTED},
    {"time", KIND_INTERVAL, 0, TRAIT_CLOCK | TRAIT_WHOLE_SECONDS, .read = PRINTED},
    {"datetime", KIND_TIMESTAMP, 0, TRAIT_WHOLE_SECONDS, .read = PRINTED},
    {"timestamp", KIND_INSTANT, 0, TRAIT_WHOLE_SECONDS, .read = PRINTED},
    {"uuid", KIND_UUID, .read = PRINTED},
    {".*", KIND_NATIVE, .read = PRINTED, .match = SAME_TEXT},
    {0},
};

static const char *choose(const Column *source)
{
    int digits = MAX(source->size, source->scale);
    int fraction = source->scale < 0 ? MICROSECOND_DIGITS : source->scale;
    switch (source->kind) {
    case KIND_BOOLEAN:
        return "tinyint(1)";
    case KIND_INTEGER:
        digits = (source->size ?: NUMBER_SIZE) + source->is_unsigned;
        return digits <= 2 ? "smallint" : digits <= 4 ? "int" : "bigint";
    case KIND_FLOAT:
        return source->size == 4 ? "float" : "double";
    case KIND_DECIMAL:
        return source->size && source->scale >= 0 && source->scale <= DECIMAL_SCALE &&
                       digits <= DECIMAL_DIGITS
                   ? spell("decimal(%d,%d)", digits, source->scale)
                   : "";
    case KIND_DATE:
        return "date";
    case KIND_TIME:
        return spell("time(%d)", fraction);
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
        return spell("datetime(%d)", fraction);
    default:
        return "";
    }
}

static ErrorCode classify(const OdbcConnection *odbc, ErrorCode code)
{
    switch (odbc->native) {
    case 1020: /* a row changed under the snapshot */
    case 1040: /* these three: too many connections */
    case 1203:
    case 1226:
    case 1053: /* shutting down */
    case 1205: /* a lock timed out */
    case 1290: /* these two: read-only, as during a failover */
    case 1836:
    case 1317: /* interrupted */
    case 1412: /* the table was altered under the snapshot */
    case 1927: /* killed */
    case 2002: /* the rest: no server */
    case 2003:
    case 2005:
    case 2006:
    case 2013:
    case 2055:
        return ERROR_RETRY;
    case 1265: /* not one of an enum's labels */
    case 1364: /* no default */
    case 1366: /* not in the character set */
    case 1526: /* no partition */
    case 1644: /* a trigger's signal */
    case 3819: /* a check */
        return ERROR_REJECTED;
    default:
        return code;
    }
}

/* An index, or a foreign key. */
static bool exists_already(const OdbcConnection *odbc)
{
    return odbc->native == 1061 || odbc->native == 1826;
}

static bool is_duplicate(const OdbcConnection *odbc)
{
    return odbc->native == 1062;
}

static const char tables_sql[] =
    "SELECT '', t.table_name, IF(table_type LIKE '%VIEW' OR table_type = 'SEQUENCE',"
    " lower(table_type), ''), table_rows, data_length, transactions <> 'YES', g.name IS NOT NULL"
    " FROM information_schema.tables t LEFT JOIN information_schema.engines USING (engine)"
    " LEFT JOIN (SELECT DISTINCT CAST(event_object_table AS BINARY) name FROM"
    " information_schema.triggers WHERE event_object_schema = DATABASE()) g"
    " ON g.name = CAST(t.table_name AS BINARY) WHERE table_schema = DATABASE()";

/* Only MariaDB shows a default as SQL. */
static const char columns_sql[] =
    "SELECT '', table_name, column_name, column_type, is_nullable = 'NO',"
    " IF(version() LIKE '%MariaDB%' OR extra LIKE 'DEFAULT_GENERATED%', column_default,"
    " concat('''', replace(column_default, '''', ''''''), '''')), extra LIKE '%auto_increment%',"
    " collation_name NOT REGEXP 'nopad_bin|0900_bin' FROM information_schema.columns"
    " WHERE table_schema = DATABASE() ORDER BY ordinal_position";

static const char indexes_sql[] =
    "SELECT '', table_name, index_name, column_name, index_name = 'PRIMARY', NOT non_unique,"
    " index_type = 'BTREE' AND sub_part IS NULL, collation = 'D' FROM information_schema.statistics"
    " WHERE table_schema = DATABASE() ORDER BY index_name, seq_in_index";

static const char foreign_keys_sql[] =
    "SELECT '', k.table_name, k.constraint_name, column_name, IF(referenced_table_schema ="
    " DATABASE(), '', referenced_table_schema), k.referenced_table_name, referenced_column_name,"
    " update_rule, delete_rule FROM information_schema.key_column_usage k"
    " JOIN information_schema.referential_constraints r ON r.constraint_schema = DATABASE()"
    " AND r.constraint_name = k.constraint_name AND r.table_name = k.table_name"
    " WHERE k.table_schema = DATABASE() AND k.referenced_table_name IS NOT NULL"
    " ORDER BY k.constraint_name, ordinal_position";

/* As the native driver has the instance, so that one database is known as such under either. */
static const char identity_sql[] =
    "SELECT id, concat_ws(':', @@hostname, @@port, @@datadir, began, id), '' FROM (SELECT"
    " /*!80000 '' began, concat(@@server_uuid, */ /*M! (SELECT unix_timestamp() - variable_value"
    " FROM information_schema.global_status WHERE variable_name = 'UPTIME') began,"
    " concat(@@server_id, '-', crc32(@@datadir), */ '/', DATABASE()) id) d WHERE id IS NOT NULL";

const Product odbc_mysql = {
    .name = "mysql",
    .pattern = "^(MariaDB|MySQL)$",
    .dialect =
        {
            /* The option makes an update count the rows that it finds, changed or not. */
            .attributes = "CHARSET=utf8mb4;OPTION=2;AUTO_RECONNECT=0",
            .session = (const char *const[]){"SET time_zone = '+00:00', sql_mode ="
                                             " 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,"
                                             "NO_BACKSLASH_ESCAPES,NO_ENGINE_SUBSTITUTION',"
                                             " sql_select_limit = 18446744073709551615,"
                                             " sql_safe_updates = 0, max_sort_length = 4096,"
                                             " net_write_timeout = 86400",
                                             NULL},
            .bypass = "SET foreign_key_checks = 0",
            .identity_sql = identity_sql,
            .classify = classify,
            .exists_already = exists_already,
            .is_duplicate = is_duplicate,
            .tables_sql = tables_sql,
            .columns_sql = columns_sql,
            .indexes_sql = indexes_sql,
            .foreign_keys_sql = foreign_keys_sql,
            .types = types,
            .snapshot = (const char *const[]){"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
                                              "START TRANSACTION WITH CONSISTENT SNAPSHOT", NULL},
            .holds_results = true,
            .list_rows = 128,
            .keeps_bindings = true,
            .one_row = "%1$s LIMIT 1",
            .drop = "DROP TABLE IF EXISTS @",
            .own_syntax.options = "ENGINE = InnoDB CHARACTER SET utf8mb4"
                                  " /*M! COLLATE utf8mb4_nopad_bin */"
                                  " /*!80000 COLLATE utf8mb4_0900_bin */",
        },
    .name_limit = 64,
    .many_writers = true,
    .choose = choose,
    .text = "varchar",
    .bytes = "varbinary",
    .long_text = "longtext",
    .long_bytes = "longblob",
    .string_limit = 16000,
    .key_characters = 750,
    .row_characters = 15000,
};
