/* Deleting rows of a keyless table. InnoDB's rows have no address, and one statement cannot take a
 * given number of twins of each of many rows. So one scan counts the twins, and a second deletes
 * them all; the few that should have stayed are inserted again. Rows are compared by a signature,
 * which both the server and lockstep can make of them. */
#include "drivers/mysql/target/target.h"

enum {
    SMALLEST_SET = 5,     /* below this, each row's own scan can stop early */
    SCAN_BYTES = 8 << 20, /* of rows sought in one scan */
    SPARE_LIMIT = 1000,   /* with more twins than this to keep, a scan for some of them is short */
};

typedef struct {
    const Value *row;
    uint64_t wanted, found;
} Twins;

static bool delete_twins(MyTarget *target, const Layout *layout, const Value *row, uint64_t count,
                         GError **error)
{
    if (!my_send_values(target, layout, row, NULL, error))
        return false;
    GString *sql = my_statement_begin(target);
    g_string_append_printf(sql, "DELETE FROM %s WHERE ", layout->name);
    my_append_twin_match(target, layout, row);
    g_string_append_printf(sql, " LIMIT %" G_GUINT64_FORMAT, count);
    return my_statement_end(target, layout, COUNT_TOUCHED, count, error) &&
           my_release_values(target, layout, error);
}

static char *field_expression(const Field *field)
{
    static const char *const forms[] = {
        [FORM_NUMBER] = "%s + 0",
        [FORM_BITS] = "%s + 0",
        /* Outside JSON, MySQL prints only 22 characters. */
        [FORM_FLOAT] = "NULLIF(CAST(JSON_ARRAY(%s * 1e0) AS CHAR), '[null]')",
        [FORM_BYTES] = "CAST(%s AS BINARY)",
        [FORM_TEXT] = "CAST(CONVERT(%s USING utf8mb4) AS BINARY)",
        [FORM_OTHER] = "CAST(%s AS CHAR)",
    };
    g_autofree char *plain = g_strdup_printf(forms[field->form], field->name);
    return g_strdup_printf(field->large ? "SHA2(%s, 256)" : "CONCAT(%s)", plain);
}

/* For each column "-" for NULL, or a length, a colon and the text. */
static void append_signature_expression(GString *sql, const Layout *layout)
{
    g_string_append(sql, "CAST(CONCAT(''");
    for (unsigned i = 0; i < layout->count; i++) {
        const Field *field = &layout->fields[i];
        g_autofree char *text = field_expression(field);
        g_autofree char *length =
            field->large ? g_strdup("64") : g_strdup_printf("LENGTH(%s)", text);
        g_string_append_printf(sql, ", IFNULL(CONCAT(%s, ':', %s), '-')", length, text);
    }
    g_string_append(sql, ") AS BINARY)");
}

/* The server prints all the digits of a column's scale. */
static size_t missing_digits(const Field *field, Value text, bool *has_point)
{
    bool scaled = my_type_is(field->column, "decimal") ||
                  (field->form == FORM_OTHER && strstr(field->column->native.base, "time"));
    const char *point = scaled ? memchr(text.data, '.', text.size) : NULL;
    ptrdiff_t digits = point ? text.data + text.size - point - 1 : 0;
    *has_point = point != NULL;
    return scaled ? MAX(field->column->scale - digits, 0) : 0;
}

static void append_field_signature(GString *out, const Field *field, Value text)
{
    if (field->large) {
        g_autofree char *hash =
            g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)text.data, text.size);
        g_string_append_printf(out, "64:%s", hash);
        return;
    }
    bool has_point;
    size_t zeros = missing_digits(field, text, &has_point), point = zeros && !has_point;
    g_string_append_printf(out, "%zu:", text.size + point + zeros);
    bytes_put(out, text.data, text.size);
    bytes_put(out, ".", point);
    memset(bytes_extend(out, zeros), '0', zeros);
}

/* Only the server knows how it prints a float. Returns the set's, in order. */
static GStrv print_floats(MyTarget *target, const Layout *layout, ChangeSet set, GError **error)
{
    g_autoptr(GString) list = g_string_new(NULL);
    for (size_t row = 0; row < set.count; row++) {
        for (unsigned i = 0; i < layout->count; i++) {
            Value value = set.changes[row]->before[i];
            if (layout->fields[i].form != FORM_FLOAT || value.state != VALUE_SET)
                continue;
            my_append_value(g_string_append(list, ",JSON_ARRAY("), &layout->fields[i], value);
            g_string_append(list, "*1e0)");
        }
    }
    if (!list->len)
        return g_new0(char *, 1);
    g_autoptr(MYSQL_RES) result =
        my_select(target->my, error, "SELECT CONCAT_WS(' '%s) f", list->str);
    return result ? g_strsplit(mysql_fetch_row(result)[0] ?: "", " ", -1) : NULL;
}

/* From a GBytes signature to its Twins. */
static GHashTable *group_rows(const Layout *layout, ChangeSet set, char *const *floats)
{
    GHashTable *groups =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, g_free);
    g_autoptr(GString) signature = g_string_new(NULL), scratch = g_string_new(NULL);
    for (size_t at = 0; at < set.count; at++) {
        const Value *row = set.changes[at]->before;
        g_string_truncate(signature, 0);
        for (unsigned i = 0; i < layout->count; i++) {
            const Field *field = &layout->fields[i];
            if (row[i].state != VALUE_SET) {
                g_string_append_c(signature, '-');
            } else if (field->form == FORM_FLOAT && *floats) {
                append_field_signature(signature, field, value_of_text(*floats));
                floats++;
            } else {
                append_field_signature(signature, field, my_field_text(field, row[i], scratch));
            }
        }
        g_autoptr(GBytes) key = g_bytes_new(signature->str, signature->len);
        Twins *twins = g_hash_table_lookup(groups, key);
        if (!twins)
            g_hash_table_insert(groups, g_bytes_ref(key), twins = g_new0(Twins, 1));
        twins->row = row;
        twins->wanted++;
    }
    return groups;
}

/* A cheap condition on one integer column spares most rows their signature, and may use an index.
 */
static void append_prefilter(GString *sql, const Layout *layout, GHashTable *groups)
{
    size_t start = sql->len;
    for (unsigned i = 0; i < layout->count; i++) {
        const Field *field = &layout->fields[i];
        if (field->form != FORM_NUMBER || field->column->kind != KIND_INTEGER)
            continue;
        g_string_append_printf(sql, "%s IN (", field->name);
        GHashTableIter each;
        g_hash_table_iter_init(&each, groups);
        bool nulls = false;
        for (Twins *twins; !nulls && g_hash_table_iter_next(&each, NULL, (gpointer *)&twins);) {
            nulls = twins->row[i].state != VALUE_SET;
            my_append_value(sql, field, twins->row[i]);
            g_string_append_c(sql, ',');
        }
        g_string_append(g_string_truncate(sql, sql->len - 1), ") AND ");
        if (!nulls)
            return;
        g_string_truncate(sql, start);
    }
}

static void append_groups_match(GString *sql, const Layout *layout, GHashTable *groups)
{
    g_string_append_printf(sql, " FROM %s WHERE ", layout->name);
    append_prefilter(sql, layout, groups);
    append_signature_expression(sql, layout);
    GHashTableIter each;
    g_hash_table_iter_init(&each, groups);
    const char *joint = " IN (_binary";
    for (GBytes *key; g_hash_table_iter_next(&each, (gpointer *)&key, NULL); joint = ",_binary")
        my_append_literal(g_string_append(sql, joint), g_bytes_get_data(key, NULL) ?: "",
                          g_bytes_get_size(key));
    g_string_append_c(sql, ')');
}

static bool count_twins(MyConnection *my, const Layout *layout, GHashTable *groups, GError **error)
{
    g_autoptr(GString) sql = g_string_new("SELECT ");
    append_signature_expression(sql, layout);
    append_groups_match(g_string_append(sql, " s"), layout, groups);
    g_string_append(sql, " FOR UPDATE");
    g_autoptr(MYSQL_RES) result =
        mysql_real_query(my->handle, sql->str, sql->len) ? NULL : mysql_use_result(my->handle);
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));) {
        g_autoptr(GBytes) key = g_bytes_new_static(row[0], mysql_fetch_lengths(result)[0]);
        Twins *twins = g_hash_table_lookup(groups, key);
        if (twins)
            twins->found++;
    }
    return (result && !mysql_errno(my->handle)) || my_fail(my, error);
}

/* Takes out of `groups` the rows that are better deleted on their own, and sums the rest. */
static bool delete_apart(MyTarget *target, const Layout *layout, GHashTable *groups,
                         uint64_t *total, GError **error)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, groups);
    for (Twins *twins; g_hash_table_iter_next(&each, NULL, (gpointer *)&twins);) {
        uint64_t spare_limit = layout->table->partial ? 0 : SPARE_LIMIT;
        if (twins->found >= twins->wanted && twins->found - twins->wanted <= spare_limit) {
            *total += twins->found;
            continue;
        }
        if (!delete_twins(target, layout, twins->row, twins->wanted, error))
            return false;
        g_hash_table_iter_remove(&each);
    }
    return true;
}

static bool delete_slice(MyTarget *target, const Layout *layout, ChangeSet set, GError **error)
{
    g_auto(GStrv) floats =
        my_flush(target, error) ? print_floats(target, layout, set, error) : NULL;
    if (!floats)
        return false;
    g_autoptr(GHashTable) groups = group_rows(layout, set, floats);
    uint64_t total = 0;
    if (!count_twins(target->my, layout, groups, error) ||
        !delete_apart(target, layout, groups, &total, error))
        return false;
    if (!total)
        return true;
    append_groups_match(g_string_append(my_statement_begin(target), "DELETE"), layout, groups);
    if (!my_statement_end(target, layout, COUNT_TOUCHED, total, error))
        return false;
    GHashTableIter each;
    g_hash_table_iter_init(&each, groups);
    for (Twins *twins; g_hash_table_iter_next(&each, NULL, (gpointer *)&twins);)
        for (uint64_t i = twins->wanted; i < twins->found; i++)
            if (!my_insert_row(target, layout, twins->row, error))
                return false;
    return my_insert_end(target, layout, error);
}

static size_t slice_length(const MyTarget *target, const Layout *layout, ChangeSet set)
{
    enum {
        HASH_COST = 68,
        FIELD_COST = 48 /* a float's digits, or a decimal's padding */
    };
    size_t count = 0, budget = MIN(SCAN_BYTES, target->my->max_packet / 2);
    for (size_t cost = 0; count < set.count && cost < budget; count++) {
        const Value *row = set.changes[count]->before;
        cost += FIELD_COST;
        for (unsigned i = 0; i < layout->count; i++)
            cost += layout->fields[i].large ? HASH_COST : 2 * (size_t)row[i].size + FIELD_COST;
    }
    return count;
}

bool my_delete_keyless(MyTarget *target, const Layout *layout, ChangeSet set, GError **error)
{
    while (set.count) {
        ChangeSet slice = {set.table, set.changes,
                           set.count < SMALLEST_SET ? 1 : slice_length(target, layout, set)};
        if (!(slice.count > 1 ? delete_slice(target, layout, slice, error)
                              : delete_twins(target, layout, set.changes[0]->before, 1, error)))
            return false;
        set.changes += slice.count;
        set.count -= slice.count;
    }
    return true;
}
