/* Types for another engine's columns, and the types that a user may name instead. */
#include "drivers/postgres/types.h"
#include "drivers/postgres/convert/convert.h"

enum {
    VARCHAR_LIMIT = 10485760,
    NUMERIC_DIGITS = 1000,
};

static bool labels_fit(const char *const *labels)
{
    for (; labels && *labels; labels++)
        if (strlen(*labels) > PG_NAME_LIMIT || !g_utf8_validate(*labels, -1, NULL))
            return false;
    return labels != NULL;
}

static const char *time_type(const char *name, int scale)
{
    return scale < 0 || scale >= MICROSECOND_DIGITS ? name : spell("%s(%d)", name, scale);
}

/* Never char(n), which would pad, nor jsonb, which would rewrite. */
static const char *choose_type(const Column *source)
{
    int bytes = (source->size ?: 8) + source->is_unsigned;
    switch (source->kind) {
    case KIND_BOOLEAN:
        return "boolean";
    case KIND_INTEGER:
        return bytes <= 2 ? "smallint" : bytes <= 4 ? "integer" : "bigint";
    case KIND_FLOAT:
        return source->size == 4 ? "real" : "double precision";
    case KIND_BYTES:
        return "bytea";
    case KIND_TEXT:
        return source->size && source->size <= VARCHAR_LIMIT && !source->labels
                   ? spell("varchar(%d)", source->size)
                   : "text";
    case KIND_DECIMAL:
        return source->size && source->size <= NUMERIC_DIGITS && source->scale >= 0
                   ? spell("numeric(%d,%d)", source->size, source->scale)
                   : "numeric";
    case KIND_DATE:
        return "date";
    case KIND_TIME:
        return time_type("time", source->scale);
    case KIND_TIMESTAMP:
        return time_type("timestamp", source->scale);
    case KIND_INSTANT:
        return time_type("timestamptz", source->scale);
    case KIND_INTERVAL:
        return "interval";
    case KIND_UUID:
        return "uuid";
    case KIND_JSON:
        return "json";
    case KIND_ENUM:
        return labels_fit(source->labels) ? PG_NEW_ENUM : "text";
    default:
        return "text";
    }
}

void pg_choose_types(const Table *table, const char **types)
{
    for (unsigned i = 0; i < table->column_count; i++)
        types[i] = choose_type(&table->columns[i]);
}

/* The first name is the one that a catalog gives. */
static const struct {
    const char *names;
    uint32_t id;
    unsigned numbers; /* how many it may have */
} built_in[] = {
    {"boolean,bool", OID_BOOL, 0},
    {"smallint,int2", OID_INT2, 0},
    {"integer,int,int4", OID_INT4, 0},
    {"bigint,int8", OID_INT8, 0},
    {"real,float4", OID_FLOAT4, 0},
    {"double precision,float8,float", OID_FLOAT8, 0},
    {"bytea", OID_BYTEA, 0},
    {"text", OID_TEXT, 0},
    {"character varying,varchar", OID_VARCHAR, 1},
    {"bpchar,character,char", OID_BPCHAR, 1},
    {"numeric,decimal", OID_NUMERIC, 2},
    {"date", OID_DATE, 0},
    {"time without time zone,time", OID_TIME, 1},
    {"timestamp without time zone,timestamp", OID_TIMESTAMP, 1},
    {"timestamp with time zone,timestamptz", OID_TIMESTAMPTZ, 1},
    {"interval", OID_INTERVAL, 1},
    {"uuid", OID_UUID, 0},
    {"json", OID_JSON, 0},
    {"jsonb", OID_JSONB, 0},
    {"bit,bit varying,varbit,time with time zone,timetz", 0, 1},
    {"box,cidr,circle,daterange,inet,int4range,int8range,jsonpath,line,lseg,macaddr,macaddr8,money,"
     "name,numrange,oid,path,pg_lsn,point,polygon,tsquery,tsrange,tstzrange,tsvector,xml",
     0, 0},
};

static bool is_name(Lexeme lexeme)
{
    return lexeme.kind == LEXEME_WORD || (lexeme.kind == LEXEME_NAME && *lexeme.start == '"');
}

static bool ends_type(Lexeme at)
{
    while (lexeme_take(&at, "[]"))
        ;
    return at.kind == LEXEME_END;
}

/* schema.name, perhaps with modifiers: public.geometry(Point, 4326). */
static bool is_own_type(const char *text)
{
    Lexeme at = lexeme_first(text, SYNTAX_POSTGRES), dot = lexeme_next(at);
    if (!is_name(at) || !lexeme_take(&dot, ".") || !is_name(dot))
        return false;
    at = lexeme_next(dot);
    if (!lexeme_take(&at, "("))
        return ends_type(at);
    do {
        if (at.kind != LEXEME_WORD && at.kind != LEXEME_NUMBER)
            return false;
        at = lexeme_next(at);
    } while (lexeme_take(&at, ","));
    return lexeme_take(&at, ")") && ends_type(at);
}

static int32_t modifier_of(uint32_t id, const TypeName *type)
{
    int first = type->numbers[0];
    if (!type->count)
        return id == OID_BPCHAR && *type->words == 'c' ? 1 + VARIABLE_HEADER : -1;
    if (id == OID_NUMERIC)
        return (first << 16 | type->numbers[1]) + VARIABLE_HEADER;
    return id == OID_VARCHAR || id == OID_BPCHAR ? first + VARIABLE_HEADER : first;
}

static bool numbers_suit(uint32_t id, const TypeName *type)
{
    int first = type->numbers[0];
    if (!type->count || !id)
        return true;
    if (id == OID_NUMERIC)
        return first && first <= NUMERIC_DIGITS && type->numbers[1] <= NUMERIC_DIGITS;
    return id == OID_VARCHAR || id == OID_BPCHAR ? first && first <= VARCHAR_LIMIT
                                                 : first <= MICROSECOND_DIGITS;
}

bool pg_describe_type(Column *column)
{
    TypeName type = type_name_parse(column->type, SYNTAX_POSTGRES);
    column->native.id = 0;
    column->native.base = intern(column->type);
    column->native.modifier = -1;
    for (size_t i = 0; i < G_N_ELEMENTS(built_in); i++) {
        g_auto(GStrv) names = g_strsplit(built_in[i].names, ",", -1);
        if (!g_strv_contains((const char *const *)names, type.words) || !ends_type(type.rest))
            continue;
        if (type.count > built_in[i].numbers || !numbers_suit(built_in[i].id, &type))
            return false;
        if (built_in[i].id && type.rest.kind == LEXEME_END) {
            column->native.id = column->native.declared_id = built_in[i].id;
            column->native.base = intern(names[0]);
            column->native.modifier = modifier_of(built_in[i].id, &type);
        }
        pg_type_describe(column, column->native.modifier, false);
        return true;
    }
    bool is_enum = g_str_equal(column->type, PG_NEW_ENUM);
    pg_type_describe(column, -1, is_enum);
    return is_enum || is_own_type(column->type);
}
