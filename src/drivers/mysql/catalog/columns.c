/* Columns and their defaults. */
#include "drivers/mysql/catalog/catalog.h"
#include "drivers/mysql/sql_text.h"
#include "drivers/mysql/types.h"

static const char COLUMNS[] =
    "SELECT table_name, column_name, LOWER(data_type), column_type, is_nullable = 'NO',"
    " character_maximum_length, numeric_precision, COALESCE(numeric_scale, datetime_precision),"
    " character_set_name, collation_name, column_default, LOWER(extra), generation_expression,"
    " column_comment, %s FROM information_schema.columns WHERE table_schema = DATABASE()"
    " ORDER BY CAST(table_name AS BINARY), ordinal_position";

enum {
    TABLE,
    NAME,
    BASE,
    TYPE,
    NOT_NULL,
    LENGTH,
    PRECISION,
    SCALE,
    CHARSET,
    COLLATION,
    DEFAULT,
    EXTRA,
    GENERATION,
    COMMENT,
    SRID,
};

const char *my_catalog_expression(const MyConnection *my, const char *text)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    for (; *text; text++) {
        text += !my->mariadb && *text == '\\' && (text[1] == '\\' || text[1] == '\'');
        g_string_append_c(sql, *text);
    }
    return intern(sql->str);
}

static void set_constant(Column *column, const char *text, size_t size)
{
    g_auto(Arena) arena = {0};
    g_autoptr(GString) out = g_string_new(NULL);
    if (my_type_is(column, "bit") && g_str_has_prefix(text, "b'"))
        g_string_printf(out, "%" G_GUINT64_FORMAT, g_ascii_strtoull(text + 2, NULL, 2));
    else if (column->kind == KIND_FLOAT)
        g_string_append(out, text);
    else
        value_append_text(out, column->kind, my_value_parse(column, text, size, &arena));
    column->default_kind = DEFAULT_CONSTANT;
    column->default_text = intern(out->str);
}

static bool set_hex_constant(Column *column, const char *text)
{
    if ((column->kind != KIND_BYTES && g_strcmp0(column->charset, "utf8mb4") != 0) ||
        !text_matches("^(0x|x')[0-9a-f]*'?$", text, G_REGEX_CASELESS | G_REGEX_RAW))
        return false;
    g_autoptr(GString) bytes = my_unhex(text + 2);
    set_constant(column, bytes->str, bytes->len);
    return true;
}

static bool is_now(const Column *column, const char *text)
{
    return (column->kind == KIND_DATE || column->kind == KIND_TIMESTAMP ||
            column->kind == KIND_INSTANT) &&
           text_matches("^(current_timestamp|now|curdate)(\\(\\d?\\))?$", text, G_REGEX_CASELESS);
}

void my_catalog_set_default(Column *column, const char *text)
{
    if (set_hex_constant(column, text) || strcmp(text, "NULL") == 0)
        return;
    const char *string = *text == '_' ? my_token_end(text) : text; /* after a character set */
    if (*string == '\'' && !*my_token_end(string)) {
        g_autoptr(GString) constant = my_unquote(&string);
        set_constant(column, constant->str, constant->len);
    } else if (column->kind != KIND_BYTES &&
               text_matches("^(-?[\\d.]+(e[-+]?\\d+)?|b'[01]+')$", text, G_REGEX_RAW)) {
        set_constant(column, text, strlen(text));
    } else {
        column->default_kind = is_now(column, text) ? DEFAULT_NOW : DEFAULT_OTHER;
        column->default_text = intern(text);
    }
}

/* MariaDB gives every default as SQL. MySQL gives a constant bare, and marks an expression. */
static void describe_default(const MyConnection *my, Column *column, const char *text, size_t size,
                             const char *extra)
{
    if (strstr(extra, "auto_increment"))
        column->default_kind = DEFAULT_SEQUENCE;
    else if (text && (my->mariadb || strstr(extra, "default_generated")))
        my_catalog_set_default(column, my_catalog_expression(my, text));
    else if (text && (column->kind != KIND_BYTES || !set_hex_constant(column, text)))
        set_constant(column, text, size);
}

static Column describe_column(const MyConnection *my, MYSQL_ROW row, const unsigned long *sizes)
{
    const char *extra = row[EXTRA] ?: "";
    Column column = {
        .name = intern(row[NAME]),
        .type = intern(row[TYPE]),
        .native.base = intern(row[BASE]),
        .not_null = my_number(row[NOT_NULL]),
        .charset = intern(row[CHARSET]),
        .collation = intern(row[COLLATION]),
        .compares_loosely = my_collation_is_loose(row[COLLATION]),
        .generated = sizes[GENERATION] != 0,
        .generated_text = sizes[GENERATION] ? my_catalog_expression(my, row[GENERATION]) : NULL,
        .updates_to_now = strstr(extra, "on update ") != NULL,
        .invisible = strstr(extra, "invisible") != NULL,
        .srid = intern(row[SRID]),
        .comment = sizes[COMMENT] ? intern(row[COMMENT]) : NULL,
    };
    my_type_describe(&column, my_number(row[LENGTH]), my_number(row[PRECISION]),
                     row[SCALE] ? (int)my_number(row[SCALE]) : -1);
    describe_default(my, &column, row[DEFAULT], sizes[DEFAULT], extra);
    return column;
}

static void add_table(GHashTable *tables, const char *name, GArray *columns)
{
    if (!columns->len)
        return;
    Table *table = table_new(NULL, name, columns->len);
    memcpy(table->columns, columns->data, columns->len * sizeof(Column));
    g_hash_table_insert(tables, (char *)table->name, table);
    g_array_set_size(columns, 0);
}

bool my_catalog_read_columns(MyConnection *my, GHashTable *tables, GError **error)
{
    g_autoptr(MYSQL_RES) result =
        my_catalog_select(my, error, COLUMNS, my->mariadb ? "NULL" : "srs_id");
    if (!result)
        return false;
    g_autoptr(GArray) columns = g_array_new(FALSE, FALSE, sizeof(Column));
    const char *name = "";
    for (MYSQL_ROW row; (row = mysql_fetch_row(result));) {
        if (strcmp(name, row[TABLE]) != 0)
            add_table(tables, name, columns);
        name = row[TABLE];
        if (!row[BASE] || !row[TYPE])
            continue; /* of a broken view */
        Column column = describe_column(my, row, mysql_fetch_lengths(result));
        g_array_append_val(columns, column);
    }
    add_table(tables, name, columns);
    return true;
}
