/* The decoder stops at the DDL that it reads. Fingerprints show what is still ahead of it, and DDL
 * that was run with sql_log_bin off.
 *
 * A fingerprint is the sum of the hashes of a table's rows in information_schema. */
#include <inttypes.h>

#include "drivers/mysql/catalog/catalog.h"
#include "drivers/mysql/source/source.h"

typedef enum {
    PART_COLUMNS,
    PART_INDEXES,
    PART_REFERENCES,
    PART_ACTIONS,
    PART_COUNT,
} Part;

static const char *const queries[PART_COUNT] = {
    "SELECT table_name, table_name, column_name, ordinal_position, column_type, collation_name,"
    " is_nullable, generation_expression, column_default, extra"
    " FROM information_schema.columns WHERE table_schema = DATABASE()",
    "SELECT table_name, index_name, seq_in_index, column_name, non_unique, collation, sub_part,"
    " index_type FROM information_schema.statistics WHERE table_schema = DATABASE()",
    "SELECT table_name, referenced_table_name, referenced_column_name, constraint_name,"
    " column_name, ordinal_position FROM information_schema.key_column_usage"
    " WHERE table_schema = DATABASE() AND referenced_table_name IS NOT NULL",
    "SELECT table_name, constraint_name, update_rule, delete_rule"
    " FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()",
};

/* A foreign key counts with its parent's column's position, by which cascades are decoded. */
static void add_row(Part part, MYSQL_ROW row, unsigned count, GHashTable *sums,
                    GHashTable *positions)
{
    uint64_t *sum = g_hash_table_lookup(sums, row[0]), hash = part;
    if (!sum)
        g_hash_table_insert(sums, g_strdup(row[0]), sum = g_new0(uint64_t, 1));
    for (unsigned i = 1; i < count; i++)
        hash = value_hash(row[i] ? value_of_text(row[i]) : NULL_VALUE, hash);
    if (part == PART_COLUMNS || part == PART_REFERENCES) {
        g_autofree char *column = g_ascii_strdown(row[2] ?: "", -1);
        gpointer key = GSIZE_TO_POINTER(value_hash(value_of_text(column), table_name_id(row[1])));
        if (part == PART_COLUMNS)
            g_hash_table_insert(positions, key, GSIZE_TO_POINTER(my_number(row[3])));
        else
            hash *= 1 + 2 * GPOINTER_TO_SIZE(g_hash_table_lookup(positions, key));
    }
    *sum += hash;
}

bool source_fingerprints(Connection *connection, G_GNUC_UNUSED const char *pipeline,
                         GPtrArray *fingerprints, GError **error)
{
    MyConnection *my = my_of(connection);
    g_autoptr(GHashTable) sums = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GHashTable) positions = g_hash_table_new(NULL, NULL);
    for (Part part = 0; part < PART_COUNT; part++) {
        g_autoptr(MYSQL_RES) result = my_catalog_select(my, error, "%s", queries[part]);
        if (!result)
            return false;
        if (part == PART_REFERENCES && !mysql_num_rows(result))
            break;
        for (MYSQL_ROW row; (row = mysql_fetch_row(result));)
            add_row(part, row, mysql_num_fields(result), sums, positions);
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, sums);
    for (gpointer name, sum; g_hash_table_iter_next(&iterator, &name, &sum);) {
        Fingerprint fingerprint = {table_name_id(name), g_strdup(name),
                                   g_strdup_printf("%016" PRIx64, *(uint64_t *)sum)};
        g_ptr_array_add(fingerprints, g_memdup2(&fingerprint, sizeof fingerprint));
    }
    return true;
}

const char *source_fingerprint_compare(const char *before, const char *after)
{
    return strcmp(before, after) != 0 ? "its columns, indexes or foreign keys changed" : NULL;
}
