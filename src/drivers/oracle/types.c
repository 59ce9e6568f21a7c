#include "drivers/oracle/types.h"

#include "drivers/oracle/parts.h"

enum {
    BYTES_A_CHARACTER = 4,
    RAW_LIMIT = 2000,
    ROWID_LIMIT = 4000,
    KEY_LIMIT = 6000, /* bytes in an index entry, with 8 kB blocks and room for lengths */
};

#define OR_MORE "( \\.\\.\\.)?" /* for what is not two plain numbers */
#define PRINTED(function) .read = "TO_CHAR(@)", .write = function "(?)"
#define STRING (TRAIT_NOT_EMPTY | TRAIT_NUL)
#define LOB (TRAIT_LONG | STRING)
#define LOB_MATCH .match = "DBMS_LOB.COMPARE(@, ?) = 0"

const OdbcType oracle_types[] = {
    {"(number|float|integer)" OR_MORE, KIND_DECIMAL, .read = "TO_CHAR(@, 'TM9')",
     .write = "TO_NUMBER(?)"},
    {"binary_float", KIND_FLOAT, 4, TRAIT_SPECIALS, PRINTED("TO_BINARY_FLOAT")},
    {"binary_double", KIND_FLOAT, 8, TRAIT_SPECIALS, PRINTED("TO_BINARY_DOUBLE")},
    /* UTF-16 would be bound as national text: Oracle then converts the column to compare it, and
     * so cannot use its index. */
    {"char" OR_MORE, KIND_TEXT, 1, .traits = STRING | TRAIT_PADS | TRAIT_NARROW},
    {"nchar", KIND_TEXT, 1, .traits = STRING | TRAIT_PADS},
    {"varchar2" OR_MORE, KIND_TEXT, .traits = STRING | TRAIT_NARROW},
    {"nvarchar2", KIND_TEXT, .traits = STRING},
    {"raw", KIND_BYTES, .traits = TRAIT_NOT_EMPTY},
    {"clob|long", KIND_TEXT, .traits = LOB | TRAIT_NARROW, LOB_MATCH},
    {"nclob", KIND_TEXT, .traits = LOB, LOB_MATCH},
    {"blob|long raw", KIND_BYTES, .traits = LOB, LOB_MATCH},
    {"xmltype", KIND_TEXT, .traits = LOB, "XMLSERIALIZE(CONTENT @ AS CLOB NO INDENT)",
     "XMLTYPE(?)"},
    {"json", KIND_JSON, .traits = LOB, "JSON_SERIALIZE(@ RETURNING CLOB)", "JSON(?)"},
    {"date", KIND_TIMESTAMP, PRINTED("TO_DATE")},
    {"timestamp", KIND_TIMESTAMP, PRINTED("TO_TIMESTAMP")},
    {"timestamp with time zone", KIND_INSTANT, PRINTED("TO_TIMESTAMP_TZ")},
    {"timestamp with local time zone", KIND_INSTANT, PRINTED("TO_TIMESTAMP_TZ")},
    {"interval year to month", KIND_INTERVAL, PRINTED("TO_YMINTERVAL")},
    {"interval day to second" OR_MORE, KIND_INTERVAL, PRINTED("TO_DSINTERVAL")},
    {"u?rowid", KIND_TEXT, ROWID_LIMIT, .traits = TRAIT_NOT_EMPTY},
    {"boolean", KIND_BOOLEAN, .read = "TO_CHAR(TO_NUMBER(@))", "TO_BOOLEAN(TO_NUMBER(?))"},
    {0},
};

/* A type as the dictionary spells it, with its two numbers. */
static const struct {
    const char *pattern;
    OracleFamily family;
} families[] = {
    {"NUMBER(?:\\((\\d+)(?:, ?(-?\\d+))?\\))?|FLOAT(?:\\(\\d+\\))?|INTEGER", ORACLE_NUMBER},
    {"BINARY_(?:FLOAT|DOUBLE)", ORACLE_BINARY_FLOAT},
    {"N?(?:CHAR|VARCHAR2)\\((\\d+)(?: CHAR| BYTE)?\\)", ORACLE_VARCHAR},
    {"RAW\\((\\d+)\\)", ORACLE_RAW},
    {"N?CLOB|BLOB|LONG(?: RAW)?|XMLTYPE|JSON", ORACLE_LOB},
    {"DATE", ORACLE_DATE},
    {"TIMESTAMP()(?:\\((\\d)\\))?", ORACLE_TIMESTAMP},
    {"TIMESTAMP()(?:\\((\\d)\\))? WITH TIME ZONE", ORACLE_TIMESTAMP_ZONED},
    {"TIMESTAMP()(?:\\((\\d)\\))? WITH LOCAL TIME ZONE", ORACLE_TIMESTAMP_LOCAL},
    {"INTERVAL YEAR(?:\\((\\d)\\))? TO MONTH", ORACLE_YEARS},
    {"INTERVAL DAY(?:\\((\\d)\\))? TO SECOND(?:\\((\\d)\\))?", ORACLE_DAYS},
    {"U?ROWID|BOOLEAN", ORACLE_OTHER},
};

/* Sets the numbers that the type has. False if it is none of those. */
static bool find_family(const char *type, OracleFamily *family, int numbers[2])
{
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++) {
        const GRegex *regex =
            regex_of(spell("^(?:%s)\\z", families[i].pattern), G_REGEX_CASELESS | G_REGEX_RAW);
        g_autoptr(GMatchInfo) match = NULL;
        if (!g_regex_match(regex, type, 0, &match))
            continue;
        for (int n = 0; n < 2; n++) {
            g_autofree char *digits = g_match_info_fetch(match, n + 1);
            if (digits && *digits)
                numbers[n] = (int)CLAMP(g_ascii_strtoll(digits, NULL, 10), -G_MAXINT16, G_MAXINT16);
        }
        *family = families[i].family;
        return true;
    }
    return false;
}

void oracle_type_numbers(const Column *column, int numbers[2])
{
    numbers[0] = (int16_t)(column->native.declared_id >> 16);
    numbers[1] = (int16_t)(column->native.declared_id & 0xff00) / 0x100;
}

static void describe_number(Column *column, int digits, int scale)
{
    column->scale = digits ? MAX(scale, 0) : -1;
    column->size = !digits ? ORACLE_DIGITS : scale < 0 ? digits - scale : MAX(digits, scale);
    if (column->scale || column->size > 18)
        return;
    column->kind = KIND_INTEGER;
    column->size = column->size <= 4 ? 2 : column->size <= 9 ? 4 : 8;
    column->scale = -1;
}

void oracle_amend_column(Column *column)
{
    OracleFamily family = ORACLE_OTHER;
    int numbers[2] = {g_ascii_strcasecmp(column->type, "INTEGER") ? 0 : 38, G_MININT};
    find_family(column->type, &family, numbers);
    if (numbers[1] == G_MININT)
        numbers[1] = family > ORACLE_DATE && family != ORACLE_YEARS ? 6 : 0;
    if (family == ORACLE_NUMBER)
        describe_number(column, numbers[0], numbers[1]);
    else if (family >= ORACLE_DATE)
        column->scale = numbers[1];
    else if (family == ORACLE_VARCHAR || family == ORACLE_RAW)
        column->size = numbers[0];
    /* Oracle keeps longer strings as LOBs. */
    if (numbers[0] > (family == ORACLE_RAW ? RAW_LIMIT : ORACLE_VARCHAR_LIMIT))
        family = ORACLE_LOB;
    column->native.declared_id = (uint32_t)numbers[0] << 16 | (uint8_t)numbers[1] << 8 | family;
    column->native.equals = intern(ORACLE_MARK);
}

bool oracle_describe(Column *column)
{
    OracleFamily family;
    return find_family(column->type, &family, (int[2]){0}) &&
           odbc_describe(&oracle_dialect, column);
}

/* The bytes that the column may take in the indexes and foreign keys that have it, or 0. */
static int key_share(const Table *table, unsigned column)
{
    const char *name = table->columns[column].name;
    unsigned most = table->key_count && table_is_key(table, column) ? table->key_count : 0;
    for (unsigned i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        if (index->plain && g_ptr_array_find(index->columns, name, NULL))
            most = MAX(most, index->columns->len);
    }
    for (unsigned i = 0; i < table->foreign_keys->len; i++) {
        const ForeignKey *key = table->foreign_keys->pdata[i];
        if (g_ptr_array_find(key->columns, name, NULL))
            most = MAX(most, key->columns->len);
    }
    return most ? MIN(KEY_LIMIT / (int)most, ORACLE_VARCHAR_LIMIT) : 0;
}

/* A LOB cannot be in an index, so there a longer value does not fit. */
static const char *text_type(const Column *source, int share)
{
    int size = source->kind == KIND_TEXT && !source->labels ? source->size : 0;
    for (const char *const *label = source->labels; source->kind == KIND_ENUM && label && *label;
         label++)
        size = MAX(size, (int)g_utf8_strlen(*label, -1));
    if (size && size <= (share ?: ORACLE_VARCHAR_LIMIT) / BYTES_A_CHARACTER)
        return spell("VARCHAR2(%d CHAR)", size);
    return share ? spell("VARCHAR2(%d BYTE)", share) : "CLOB";
}

static const char *choose_type(const Column *source, int share)
{
    static const int digits[] = {19, 3, 5, 8, 10, 13, 15, 17, 19}; /* by bytes */
    int fraction = source->scale < 0 ? 6 : source->scale;
    if (oracle_is_own(source))
        return source->type;
    switch (source->kind) {
    case KIND_BOOLEAN:
        return "NUMBER(1,0)";
    case KIND_INTEGER:
        return spell("NUMBER(%d,0)", digits[CLAMP(source->size, 0, 8)]);
    case KIND_FLOAT:
        return source->size == 4 ? "BINARY_FLOAT" : "BINARY_DOUBLE";
    case KIND_BYTES:
        if (share)
            return spell("RAW(%d)", MIN(source->size ?: RAW_LIMIT, MIN(share, RAW_LIMIT)));
        return source->size && source->size <= RAW_LIMIT ? spell("RAW(%d)", source->size) : "BLOB";
    case KIND_DECIMAL:
        if (source->size > 38 && source->scale >= 0)
            return spell("VARCHAR2(%d BYTE)", MIN(source->size + 3, ORACLE_VARCHAR_LIMIT));
        return source->size && source->scale >= 0
                   ? spell("NUMBER(%d,%d)", source->size, source->scale)
                   : "NUMBER";
    case KIND_DATE:
        return "DATE";
    case KIND_TIMESTAMP:
        return spell("TIMESTAMP(%d)", fraction);
    case KIND_INSTANT: /* a key cannot have a zone of its own */
        return spell("TIMESTAMP(%d) WITH %sTIME ZONE", fraction, share ? "LOCAL " : "");
    case KIND_TIME:
        return "VARCHAR2(20 BYTE)";
    case KIND_INTERVAL: /* neither of Oracle's has both months and days */
        return "VARCHAR2(80 BYTE)";
    case KIND_UUID:
        return "VARCHAR2(36 BYTE)";
    default:
        return text_type(source, share);
    }
}

void oracle_choose_types(const Table *table, const char **types)
{
    for (unsigned i = 0; i < table->column_count; i++)
        types[i] = choose_type(&table->columns[i], key_share(table, i));
}
