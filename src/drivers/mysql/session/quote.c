/* Quoting, for sessions in utf8mb4 whose sql_mode leaves backslash escapes on. */
#include "drivers/mysql/session/connection.h"

const char *my_quote_name(const char *name)
{
    g_autofree char *quoted = text_enclosed(name, '`');
    return intern(quoted);
}

void my_append_literal(GString *sql, const char *data, size_t size)
{
    static const char escapes[256] = {
        ['\0'] = '0', ['\n'] = 'n', ['\r'] = 'r', ['\032'] = 'Z', ['\\'] = '\\', ['\''] = '\''};
    char *to = bytes_extend(sql, 2 * size + 2);
    *to++ = '\'';
    for (size_t i = 0; i < size; i++) {
        char escape = escapes[(uint8_t)data[i]];
        if (G_UNLIKELY(escape)) {
            *to++ = escape == '\'' ? '\'' : '\\';
            *to++ = escape;
        } else {
            *to++ = data[i];
        }
    }
    *to++ = '\'';
    g_string_truncate(sql, to - sql->str);
}

char *my_quote_literal(const char *text)
{
    GString *sql = g_string_new(NULL);
    my_append_literal(sql, text, strlen(text));
    return g_string_free(sql, FALSE);
}

void my_append_tables(GString *sql, const GPtrArray *tables, const char *suffix)
{
    for (unsigned i = 0; i < tables->len; i++)
        g_string_append_printf(sql, "%s%s%s", i ? ", " : "",
                               my_quote_name(((const Table *)tables->pdata[i])->name), suffix);
}

void my_append_columns(GString *sql, const Table *table)
{
    for (unsigned i = 0; i < table->column_count; i++)
        g_string_append_printf(sql, "%s%s", i ? ", " : "", my_quote_name(table->columns[i].name));
}
