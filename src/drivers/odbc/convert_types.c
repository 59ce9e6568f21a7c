/* Types for a new table: those that the ODBC driver lists, where lockstep knows no better. What has
 * no type that holds all its values becomes text. */
#include "drivers/odbc/product.h"
#include "model/convert.h"

enum {
    MICROSECOND_DIGITS = 6,
    UUID_LENGTH = 36,
    TIME_LENGTH = 80, /* of any time or interval */
    DECIMAL_MARKS = 3,
};

#define TYPES(...) ((const int[]){__VA_ARGS__, 0})

/* The driver's first type, among those wanted, that holds `size` digits, characters or bytes. */
static const TypeInfo *find(const OdbcDriver *driver, const int *wanted, int64_t size)
{
    for (; *wanted; wanted++) {
        for (unsigned i = 0; i < driver->types->len; i++) {
            const TypeInfo *type = &g_array_index(driver->types, TypeInfo, i);
            if (type->type == *wanted && (!size || type->size >= size))
                return type;
        }
    }
    return NULL;
}

static const char *find_name(const OdbcDriver *driver, const int *wanted)
{
    const TypeInfo *type = find(driver, wanted, 0);
    return type ? type->name : NULL;
}

static const char *decimal_type(const OdbcDriver *driver, int size, int scale)
{
    const TypeInfo *type = find(driver, TYPES(SQL_DECIMAL, SQL_NUMERIC), MAX(size, scale));
    return type && size && scale >= 0 && scale <= type->scale && type->numbers == 2
               ? spell("%s(%d,%d)", type->name, MAX(size, scale), scale)
               : NULL;
}

static const char *integer_type(const OdbcDriver *driver, int bytes)
{
    const int *wanted = TYPES(SQL_SMALLINT, SQL_INTEGER, SQL_BIGINT);
    return find_name(driver, wanted + (bytes > 2) + (bytes > 4)) ?: decimal_type(driver, 19, 0);
}

static const char *time_type(const OdbcDriver *driver, int wanted, int scale)
{
    const TypeInfo *type = find(driver, TYPES(wanted), 0);
    scale = scale < 0 ? MICROSECOND_DIGITS : scale;
    if (!type || type->scale < scale)
        return NULL;
    return type->numbers ? spell("%s(%d)", type->name, scale) : type->name;
}

/* NULL for a column that becomes a string. */
static const char *scalar_type(const OdbcDriver *driver, const Column *source)
{
    const char *known = driver->product->choose ? driver->product->choose(source) : NULL;
    if (known)
        return *known ? known : NULL;
    switch (source->kind) {
    case KIND_BOOLEAN:
        return integer_type(driver, 2); /* BIT is a string of bits in some databases */
    case KIND_INTEGER:
        return integer_type(driver, (source->size ?: NUMBER_SIZE) + source->is_unsigned);
    case KIND_FLOAT:
        return find_name(driver, TYPES(SQL_REAL, SQL_DOUBLE, SQL_FLOAT) + (source->size != 4));
    case KIND_DECIMAL:
        return decimal_type(driver, source->size, source->scale);
    case KIND_DATE:
        return find_name(driver, TYPES(SQL_TYPE_DATE));
    case KIND_TIME:
        return time_type(driver, SQL_TYPE_TIME, source->scale);
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
        return time_type(driver, SQL_TYPE_TIMESTAMP, source->scale);
    case KIND_UUID:
        return find_name(driver, TYPES(SQL_GUID));
    default:
        return NULL;
    }
}

/* 0: any. */
static int string_size(const Column *source)
{
    switch (source->kind) {
    case KIND_UUID:
        return UUID_LENGTH;
    case KIND_DATE ... KIND_INTERVAL:
        return TIME_LENGTH;
    case KIND_DECIMAL:
        return source->size && source->scale >= 0 ? MAX(source->size, source->scale) + DECIMAL_MARKS
                                                  : 0;
    case KIND_TEXT:
    case KIND_BYTES:
        return source->labels ? 0 : source->size;
    default:
        return 0;
    }
}

/* A wide type is the one that is sure to hold all of Unicode. */
static const char *string_type(const OdbcDriver *driver, bool bytes, int size)
{
    const Product *product = driver->product;
    if (product->long_text && size && size <= product->string_limit)
        return spell("%s(%d)", bytes ? product->bytes : product->text, size);
    if (product->long_text)
        return bytes ? product->long_bytes : product->long_text;
    const TypeInfo *type =
        size ? find(driver, bytes ? TYPES(SQL_VARBINARY) : TYPES(SQL_WVARCHAR, SQL_VARCHAR), size)
             : NULL;
    if (type && type->numbers)
        return spell("%s(%d)", type->name, size);
    return find_name(driver, bytes ? TYPES(SQL_LONGVARBINARY, SQL_VARBINARY)
                                   : TYPES(SQL_WLONGVARCHAR, SQL_LONGVARCHAR))
               ?: bytes ? "BLOB"
                        : "CLOB";
}

/* The strings of a key share what it may hold. `sizes` is -1 for other columns. */
static void fit_key(const Product *product, const Table *table, const GPtrArray *names, int *sizes,
                    bool *keyed)
{
    int total = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (unsigned i = 0; i < names->len; i++) {
            int column = table_find_column(table, names->pdata[i]);
            if (column < 0 || sizes[column] < 0)
                continue;
            int size = MIN(sizes[column] ?: G_MAXINT, product->key_characters + 1);
            keyed[column] = true;
            if (!pass)
                total += size;
            else if (total > product->key_characters)
                sizes[column] = MIN(size, product->key_characters / (int)names->len);
        }
    }
}

static void fit_keys(const Product *product, const Table *table, int *sizes, bool *keyed)
{
    g_autoptr(GPtrArray) key = convert_primary_key(table, NULL);
    fit_key(product, table, key, sizes, keyed);
    for (unsigned i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        if (index->unique && index->plain)
            fit_key(product, table, index->columns, sizes, keyed);
    }
    for (unsigned i = 0; i < table->foreign_keys->len; i++)
        fit_key(product, table, ((ForeignKey *)table->foreign_keys->pdata[i])->columns, sizes,
                keyed);
}

/* The widest strings lose their sizes until the row fits. */
static void fit_row(int limit, unsigned count, int *sizes, const bool *keyed)
{
    for (;;) {
        int64_t total = 0;
        int *widest = NULL;
        for (unsigned i = 0; i < count; i++) {
            total += MAX(sizes[i], 0);
            if (!keyed[i] && sizes[i] > (widest ? *widest : 0))
                widest = &sizes[i];
        }
        if (total <= limit || !widest)
            return;
        *widest = 0;
    }
}

void odbc_choose_types(const OdbcDriver *driver, const Table *table, const char **types)
{
    const Product *product = driver->product;
    unsigned count = table->column_count;
    g_autofree int *sizes = g_new0(int, count + 1);
    g_autofree bool *keyed = g_new0(bool, count + 1);
    for (unsigned i = 0; i < count; i++) {
        types[i] = scalar_type(driver, &table->columns[i]);
        sizes[i] = types[i] ? -1 : string_size(&table->columns[i]);
    }
    if (product->key_characters)
        fit_keys(product, table, sizes, keyed);
    if (product->row_characters)
        fit_row(product->row_characters, count, sizes, keyed);
    for (unsigned i = 0; i < count; i++)
        types[i] = types[i] ?: string_type(driver, table->columns[i].kind == KIND_BYTES, sizes[i]);
}

/* A type that neither lockstep nor the driver knows may still be one of the database's. */
bool odbc_describe_new(const OdbcDriver *driver, Column *column)
{
    static const char other[] = "\\b(not|null|default|primary|unique|check|references|constraint|"
                                "generated|as)\\b|^$";
    TypeName name = type_name_parse(column->type, SYNTAX_POSTGRES);
    int type = 0;
    for (unsigned i = driver->types->len; i-- > 0;)
        if (!g_ascii_strcasecmp(g_array_index(driver->types, TypeInfo, i).name, name.words))
            type = g_array_index(driver->types, TypeInfo, i).type;
    if (driver->product->dialect.types)
        odbc_describe(&driver->product->dialect, column);
    else
        odbc_describe_standard(type, column);
    return text_matches("^(\\(max\\)|(\\[\\])*)$", name.rest.start, G_REGEX_CASELESS) &&
           !text_matches(other, name.words, G_REGEX_RAW);
}
