/* Alterations of a table that is in use. Each statement either comes out the same when it is run
 * twice, or fails in a way that shows it has run. */
#include <mysqld_error.h>

#include "drivers/mysql/alter/alter.h"
#include "drivers/mysql/schema/convert.h"
#include "drivers/mysql/sql_text.h"

enum {
    MYSQL_NO_SUCH_CONSTRAINT = 3940,
    NAME_STEM = 56, /* characters that leave room for a number */
};

/* A statement goes on after its process is killed, and its session keeps the lock till then. */
static bool enter(Connection *target, const char *pipeline, GError **error)
{
    MyConnection *my = my_of(target);
    g_autofree char *name = my_quote_literal(pipeline);
    g_autoptr(MYSQL_RES) result =
        my_select(my, error, "SELECT GET_LOCK(CONCAT(%s, ' alters'), " MY_LOCK_SECONDS ")", name);
    if (result && !my_number(mysql_fetch_row(result)[0]))
        return error_set(error, ERROR_RETRY,
                         "an earlier ALTER TABLE is still running on the target");
    return result && my_run(my, error, "SET lock_wait_timeout = " MY_LOCK_SECONDS);
}

static bool leave(Connection *target, const char *pipeline, GError **error)
{
    g_autofree char *name = my_quote_literal(pipeline);
    return my_run(my_of(target), error,
                  "SET lock_wait_timeout = DEFAULT; DO RELEASE_LOCK(CONCAT(%s, ' alters'))", name);
}

static bool run(Connection *target, const char *statement, bool again, GError **error)
{
    g_autoptr(GError) cause = NULL;
    return my_run_ddl(my_of(target), statement, &cause) ||
           MY_ERROR_IN(cause, ER_CANT_DROP_FIELD_OR_KEY, MYSQL_NO_SUCH_CONSTRAINT) ||
           (again && MY_ERROR_IN(cause, ER_BAD_FIELD_ERROR, ER_DUP_FIELDNAME, ER_NO_SUCH_TABLE,
                                 ER_TABLE_EXISTS_ERROR, ER_KEY_DOES_NOT_EXISTS)) ||
           error_pass(error, &cause);
}

static void append_place(GString *sql, const Alteration *alteration)
{
    if (alteration->placed && alteration->after)
        g_string_append_printf(sql, " AFTER %s", my_quote_name(alteration->after));
    else if (alteration->placed)
        g_string_append(sql, " FIRST");
}

static char *fill_text(const Alteration *alteration)
{
    if (alteration->fill.state != VALUE_SET)
        return NULL;
    GString *text = g_string_new(NULL);
    value_append_text(text, alteration->column.kind, alteration->fill);
    return g_string_free(text, FALSE);
}

/* The table's columns may have other names by now, and those that follow the clock must not. */
static void add_fill(const Alteration *all, size_t position, GPtrArray *statements)
{
    const Alteration *alteration = &all[position];
    const Table *table = alteration->table;
    g_autofree char *text = fill_text(alteration);
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "UPDATE %s SET %s = %s", my_quote_name(table->name),
                    my_quote_name(alteration->name), text ? "" : "NULL");
    if (text)
        my_append_constant(sql, &alteration->column, text);
    g_autoptr(GPtrArray) clocks = g_ptr_array_new();
    for (unsigned i = 0; i < table->column_count; i++)
        if (table->columns[i].updates_to_now)
            g_ptr_array_add(clocks, (char *)table->columns[i].name);
    for (const Alteration *earlier = all; earlier < alteration; earlier++) {
        bool defines = earlier->kind == ALTER_ADD_COLUMN || earlier->kind == ALTER_CHANGE_COLUMN;
        bool was = (defines || earlier->kind == ALTER_DROP_COLUMN ||
                    earlier->kind == ALTER_RENAME_COLUMN) &&
                   g_ptr_array_remove(clocks, (char *)earlier->name);
        if (defines ? earlier->column.updates_to_now : was && earlier->new_name)
            g_ptr_array_add(clocks, (char *)(earlier->new_name ?: earlier->name));
    }
    for (unsigned i = 0; i < clocks->len; i++)
        if (clocks->pdata[i] != alteration->name)
            g_string_append_printf(sql, ", %s = %s", my_quote_name(clocks->pdata[i]),
                                   my_quote_name(clocks->pdata[i]));
    strings_add(statements, "%s", sql->str);
}

/* The fill is the column's first default, which touches no row, if the catalog can hold it. */
static void add_column(const Alteration *all, size_t position, GPtrArray *statements)
{
    const Alteration *alteration = &all[position];
    const char *table = my_quote_name(alteration->table->name);
    g_autofree char *text = fill_text(alteration);
    Column first = alteration->column;
    bool as_default = text && g_str_is_ascii(text) &&
                      (first.size || !(my_is_string(&first) || first.kind == KIND_JSON));
    first.default_kind = as_default ? DEFAULT_CONSTANT : DEFAULT_NONE;
    first.default_text = text;
    first.updates_to_now = false;
    g_autoptr(GString) added = g_string_new(NULL), final = g_string_new(NULL);
    my_append_definition(added, &first, NULL);
    my_append_definition(final, &alteration->column, alteration->value);
    bool same = g_string_equal(added, final);
    append_place(added, alteration);
    strings_add(statements, "ALTER TABLE %s ADD %s", table, added->str);
    if (text && !as_default)
        add_fill(all, position, statements);
    if (!same)
        strings_add(statements, "ALTER TABLE %s MODIFY %s", table, final->str);
}

/* Constraints share their names with all the database's, though MariaDB's checks do not. */
static bool append_clause(MyConnection *my, GString *sql, const char *clause, GError **error)
{
    const char *rest = g_str_has_prefix(clause, "CONSTRAINT `") ? strchr(clause, '`') : NULL;
    const char *wanted = rest ? my_take_name(&rest) : NULL, *name = wanted;
    if (!wanted || (my->mariadb && g_str_has_prefix(rest, " CHECK"))) {
        g_string_append(sql, clause);
        return true;
    }
    g_autofree char *stem = g_utf8_substring(wanted, 0, MIN(g_utf8_strlen(wanted, -1), NAME_STEM));
    for (unsigned n = 2;; name = spell("%s_%u", stem, n++)) {
        g_autofree char *literal = my_quote_literal(name);
        g_autoptr(MYSQL_RES) taken = my_select(my, error,
                                               "SELECT 1 FROM information_schema.table_constraints "
                                               "WHERE constraint_schema = DATABASE()"
                                               " AND constraint_type IN ('FOREIGN KEY', 'CHECK') "
                                               "AND LOWER(constraint_name) = LOWER(%s)",
                                               literal);
        if (!taken)
            return false;
        if (!mysql_num_rows(taken) &&
            !strstr(sql->str, spell("CONSTRAINT %s", my_quote_name(name)))) {
            g_string_append_printf(sql, "CONSTRAINT %s%s", my_quote_name(name), rest);
            return true;
        }
    }
}

/* Changes and additions that follow each other share a statement, as each may copy the table. */
static bool append_action(MyConnection *my, GString *sql, const Alteration *alteration,
                          GError **error)
{
    static const char *const verbs[ALTER_ADD] = {[ALTER_DROP_FOREIGN_KEY] = "DROP FOREIGN KEY",
                                                 [ALTER_DROP_CHECK] = "DROP CONSTRAINT",
                                                 [ALTER_DROP_INDEX] = "DROP INDEX",
                                                 [ALTER_RENAME_INDEX] = "RENAME INDEX",
                                                 [ALTER_DROP_COLUMN] = "DROP COLUMN",
                                                 [ALTER_RENAME_COLUMN] = "RENAME COLUMN"};
    if (alteration->kind == ALTER_CHANGE_COLUMN) {
        my_append_definition(g_string_append(sql, "MODIFY "), &alteration->column,
                             alteration->value);
    } else if (alteration->kind == ALTER_ADD) {
        if (!append_clause(my, g_string_append(sql, "ADD "), alteration->sql, error))
            return false;
    } else if (alteration->kind == ALTER_RENAME_TABLE) {
        g_string_append_printf(sql, "RENAME TO %s", my_quote_name(alteration->new_name));
    } else {
        g_string_append_printf(sql, "%s %s", verbs[alteration->kind],
                               my_quote_name(alteration->name));
        if (alteration->new_name)
            g_string_append_printf(sql, " TO %s", my_quote_name(alteration->new_name));
    }
    append_place(sql, alteration);
    return true;
}

/* On MariaDB a column's own check goes only when the column is defined again without it. */
static void drop_own_check(const MyConnection *my, const Alteration *alteration,
                           GPtrArray *statements)
{
    const Table *table = alteration->table;
    int position = my->mariadb ? table_find_column(table, alteration->name) : -1;
    if (position < 0 || table->columns[position].generated)
        return;
    g_autoptr(GString) sql = g_string_new(NULL);
    my_append_definition(sql, &table->columns[position], NULL);
    strings_add(statements, "ALTER TABLE %s MODIFY %s", my_quote_name(table->name), sql->str);
}

static bool shares_statement(const Alteration *alteration)
{
    return alteration->kind == alteration[-1].kind &&
           (alteration->kind == ALTER_CHANGE_COLUMN || alteration->kind == ALTER_ADD);
}

/* A copy in which no column names the table's own collation, as MySQL would show that for good. */
static Alteration *omit_collations(MyConnection *my, const Alteration *given, size_t count,
                                   GError **error)
{
    g_autofree char *name = my_quote_literal(given->table ? given->table->name : "");
    g_autoptr(MYSQL_RES) result = my_select(my, error,
                                            "SELECT table_collation FROM information_schema.tables"
                                            " WHERE table_schema = DATABASE() AND table_name = %s",
                                            name);
    if (!result)
        return NULL;
    const char *usual = mysql_num_rows(result) ? mysql_fetch_row(result)[0] : NULL;
    Alteration *copy = g_memdup2(given, count * sizeof *given);
    for (size_t i = 0; i < count; i++)
        if (g_strcmp0(copy[i].column.collation, usual) == 0)
            copy[i].column.collation = NULL;
    return copy;
}

static bool make(Connection *target, const Alteration *given, size_t count, GPtrArray *statements,
                 GPtrArray *not_carried G_GNUC_UNUSED, GError **error)
{
    g_autofree Alteration *alterations =
        count ? omit_collations(my_of(target), given, count, error) : NULL;
    if (!alterations)
        return !count;
    for (size_t i = 0; i < count; i++) {
        const Alteration *alteration = &alterations[i];
        if (alteration->kind == ALTER_DROP_CHECK)
            drop_own_check(my_of(target), alteration, statements);
        if (alteration->kind == ALTER_DROP_VIEW) {
            strings_add(statements, "DROP VIEW IF EXISTS %s", my_quote_name(alteration->name));
        } else if (alteration->kind == ALTER_ADD_COLUMN) {
            add_column(alterations, i, statements);
        } else if (alteration->kind == ALTER_FILL) {
            add_fill(alterations, i, statements);
        } else {
            g_autoptr(GString) sql = g_string_new(NULL);
            g_string_printf(sql, "ALTER TABLE %s ", my_quote_name(alteration->table->name));
            bool ok = append_action(my_of(target), sql, alteration, error);
            while (ok && i + 1 < count && shares_statement(&alterations[i + 1]))
                ok = append_action(my_of(target), g_string_append(sql, ", "), &alterations[++i],
                                   error);
            if (!ok)
                return false;
            strings_add(statements, "%s", sql->str);
        }
    }
    return true;
}

const AlterOps my_alter_ops = {
    .rigid = true,
    .orders_columns = true,
    .renames_indexes = true,
    .enter = enter,
    .leave = leave,
    .make = make,
    .run = run,
    .widen_table = my_widen_table,
};
