/* information_schema is in utf8mb3. It shows other characters as question marks, garbles binary
 * defaults, and on MySQL all but ASCII in expressions. What may have suffered is read again here.
 */
#include <mysqld_error.h>

#include "drivers/mysql/catalog/catalog.h"
#include "drivers/mysql/sql_text.h"

#define LABELS MY_OWN_PREFIX "labels"

enum {
    TABLES_PER_QUERY = 100
};

static bool read_definitions(MyConnection *my, const GString *sql, GPtrArray *texts, GError **error)
{
    int status = mysql_real_query(my->handle, sql->str, sql->len) != 0;
    for (; status == 0; status = mysql_next_result(my->handle)) {
        if (!mysql_field_count(my->handle))
            continue;
        g_autoptr(MYSQL_RES) result = mysql_store_result(my->handle);
        MYSQL_ROW row = result ? mysql_fetch_row(result) : NULL;
        if (!row)
            return my_fail(my, error);
        g_ptr_array_add(texts, g_strdup(row[1]));
    }
    return status < 0 || my_fail(my, error);
}

bool my_show_create_tables(MyConnection *my, Table *const *tables, unsigned count, GPtrArray *texts,
                           GError **error)
{
    for (unsigned first = 0; first < count; first += TABLES_PER_QUERY) {
        g_autoptr(GString) sql = g_string_new("SET character_set_results = binary;");
        for (unsigned i = first; i < MIN(first + TABLES_PER_QUERY, count); i++)
            g_string_append_printf(sql, " SHOW CREATE TABLE %s;", my_quote_name(tables[i]->name));
        g_string_append(sql, " SET character_set_results = utf8mb4");
        if (read_definitions(my, sql, texts, error))
            continue;
        my_run(my, NULL, "SET character_set_results = utf8mb4");
        return error_context(error, "cannot read the definition of table %s",
                             tables[MIN(texts->len, count - 1)]->name);
    }
    return true;
}

bool my_labels_are_doubtful(const Column *column)
{
    return column->labels && strchr(column->type, '?') && column->charset &&
           text_matches("^(utf8mb4|utf16|utf32|gb18030)", column->charset, 0);
}

/* Numbers stored in a column of the same type come back as its labels. */
static MYSQL_RES *select_labels(MyConnection *my, const Table *table, const Column *column,
                                unsigned count, GError **error)
{
    const char *name = my_quote_name(column->name), *from = my_quote_name(table->name);
    bool set = column->kind != KIND_ENUM;
    if (my->mariadb)
        return my_select(
            my, error,
            "SET STATEMENT max_recursive_iterations = %u FOR WITH RECURSIVE r (n, v) AS"
            " (SELECT 0, t.%s FROM (SELECT 1) o LEFT JOIN %s t ON FALSE UNION ALL"
            " SELECT n + 1, %s FROM r WHERE n < %u) SELECT v FROM r WHERE n ORDER BY n",
            count + 1, name, from, set ? "1 << n" : "n + 1", count);
    g_autoptr(GString) numbers = g_string_new(NULL);
    for (unsigned i = 0; i < count; i++)
        g_string_append_printf(numbers, "%s(%" G_GUINT64_FORMAT ")", i ? "," : "",
                               set ? (uint64_t)1 << i : i + 1);
    g_autoptr(MyConnection) beside = my_connect_beside(my, error);
    return beside ? my_select(beside, error,
                              "CREATE TEMPORARY TABLE " LABELS " (n int AUTO_INCREMENT PRIMARY KEY)"
                              " SELECT %s AS v FROM %s LIMIT 0;"
                              " INSERT INTO " LABELS " (v) VALUES %s; SELECT v FROM " LABELS
                              " ORDER BY n",
                              name, from, numbers->str)
                  : NULL;
}

/* An account that may not do this keeps the labels as they are: see my_check_readable. */
static bool read_labels(MyConnection *my, const Table *table, Column *column, GError **error)
{
    unsigned count = g_strv_length((char **)column->labels);
    g_autoptr(GError) cause = NULL;
    g_autoptr(MYSQL_RES) result = select_labels(my, table, column, count, &cause);
    if (!result)
        return MY_ERROR_IN(cause, ER_DBACCESS_DENIED_ERROR, ER_TABLEACCESS_DENIED_ERROR,
                           ER_COLUMNACCESS_DENIED_ERROR) ||
               error_pass(error, &cause) ||
               error_context(error, "cannot read the labels of %s.%s", table->name, column->name);
    g_autoptr(GPtrArray) labels = g_ptr_array_new();
    g_autoptr(GString) type = g_string_new(column->native.base);
    for (MYSQL_ROW row; (row = mysql_fetch_row(result)) && row[0];) {
        g_string_append_c(type, labels->len ? ',' : '(');
        my_append_literal(type, row[0], strlen(row[0]));
        g_ptr_array_add(labels, row[0]);
    }
    if (labels->len != count)
        return error_set(error, ERROR_FAILED, "cannot read the labels of %s.%s", table->name,
                         column->name);
    g_ptr_array_add(labels, NULL);
    column->labels = intern_list((const char *const *)labels->pdata, count);
    column->type = intern(g_string_append_c(type, ')')->str);
    return true;
}

static bool is_doubtful(const char *text)
{
    return text && (strchr(text, '?') || !g_str_is_ascii(text));
}

static bool default_is_doubtful(const Column *column)
{
    return column->default_text &&
           (column->kind == KIND_BYTES || is_doubtful(column->default_text));
}

static bool table_is_doubtful(const Table *table)
{
    bool doubtful = false;
    for (unsigned i = 0; i < table->column_count; i++)
        doubtful |= default_is_doubtful(&table->columns[i]) ||
                    is_doubtful(table->columns[i].generated_text);
    for (unsigned i = 0; i < table->checks->len; i++)
        doubtful |= is_doubtful(((const Check *)table->checks->pdata[i])->text);
    return doubtful;
}

/* The expression after `words`, without its parentheses; `otherwise` if there is none. */
static const char *expression_after(const char *item, const char *words, const char *otherwise)
{
    const char *start = item ? my_find_words(item, words) : NULL;
    if (!start)
        return otherwise;
    start += strlen(words);
    bool enclosed = *start == '(';
    const char *end = my_find_words(start + enclosed, enclosed ? ")" : " ") ?: strchr(start, '\0');
    g_autofree char *text = g_strndup(start + enclosed, end - start - enclosed);
    return intern(text);
}

/* MariaDB garbles a constant in SHOW CREATE too. DEFAULT() has it, given a row: a derived table
 * has one even if the table is empty, and inherits the default. */
static bool read_constant(MyConnection *my, const Table *table, Column *column, GError **error)
{
    if (!my->mariadb || column->default_kind != DEFAULT_CONSTANT ||
        !strchr(column->default_text, '?'))
        return true;
    g_autoptr(MYSQL_RES) result =
        my_select(my, error,
                  "SELECT DEFAULT(d.v) FROM (SELECT t.%s v FROM (SELECT 1) o LEFT JOIN %s t ON "
                  "FALSE LIMIT 1) d",
                  my_quote_name(column->name), my_quote_name(table->name));
    MYSQL_ROW row = result ? mysql_fetch_row(result) : NULL;
    if (row && row[0])
        column->default_text = intern(row[0]);
    return result != NULL;
}

static bool read_definition(MyConnection *my, Table *table, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(GPtrArray) texts = strings_new();
    if (!my_show_create_tables(my, &table, 1, texts, &cause))
        return error_is(cause, ERROR_FAILED) || error_pass(error, &cause);
    g_auto(MyDefinition) definition = {0};
    my_definition_parse(&definition, texts->pdata[0]);
    for (unsigned i = 0; i < table->column_count; i++) {
        Column *column = &table->columns[i];
        const char *item = my_definition_find(&definition, "", my_quote_name(column->name));
        if (is_doubtful(column->generated_text))
            column->generated_text = expression_after(item, " AS ", column->generated_text);
        const char *text =
            default_is_doubtful(column) ? expression_after(item, " DEFAULT ", NULL) : NULL;
        if (text)
            my_catalog_set_default(column, text);
        if (text && !read_constant(my, table, column, &cause) && !error_is(cause, ERROR_FAILED))
            return error_pass(error, &cause);
        g_clear_error(&cause);
    }
    /* MariaDB names a column's own check after the column. */
    for (unsigned i = 0; i < table->checks->len; i++) {
        Check *check = table->checks->pdata[i];
        const char *name = my_quote_name(check->name);
        const char *item = my_definition_find(&definition, "CONSTRAINT ", name)
                               ?: my_definition_find(&definition, "", name);
        check->text = expression_after(item, " CHECK ", check->text);
    }
    return true;
}

bool my_catalog_make_exact(MyConnection *my, Table *table, GError **error)
{
    for (unsigned i = 0; i < table->column_count; i++)
        if (my_labels_are_doubtful(&table->columns[i]) &&
            !read_labels(my, table, &table->columns[i], error))
            return false;
    return !table_is_doubtful(table) || read_definition(my, table, error);
}
