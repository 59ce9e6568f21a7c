/* The binlog has the DDL, but its rows are decoded with today's catalog. Fingerprints keep a
 * pipeline from resuming with another one, and show DDL that was run with sql_log_bin off.
 *
 * A fingerprint is a hash of the columns, and a hash of the key. */
#include <inttypes.h>
#include <mysqld_error.h>

#include "drivers/mysql/source.h"

enum {
    HASH_DIGITS = 16,
    MYSQL_CONCURRENT_DDL = 1684,
};

typedef struct {
    uint64_t columns, key;
} Hashes;

/* The server leaves out a table that it cannot open just now, and only warns. */
static bool check_complete(MyConnection *my, GError **error)
{
    if (!mysql_warning_count(my->handle))
        return true;
    g_autoptr(MYSQL_RES) result = my_select(my, error, "SHOW WARNINGS");
    for (MYSQL_ROW row; result && (row = mysql_fetch_row(result));)
        if (my_number(row[1]) == ER_LOCK_WAIT_TIMEOUT || my_number(row[1]) == MYSQL_CONCURRENT_DDL)
            return error_set(error, ERROR_RETRY, "cannot read the source's catalog: %s", row[2]);
    return result != NULL;
}

bool source_fingerprints(Connection *connection, G_GNUC_UNUSED const char *pipeline,
                         GPtrArray *fingerprints, GError **error)
{
    MyConnection *my = my_of(connection);
    g_autoptr(MYSQL_RES) result = my_select(
        my, error,
        "SELECT table_name, column_key = 'PRI', ordinal_position, column_name, column_type,"
        " collation_name, is_nullable, generation_expression"
        " FROM information_schema.columns WHERE table_schema = DATABASE()");
    if (!result || !check_complete(my, error))
        return false;
    g_autoptr(GHashTable) tables = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    for (MYSQL_ROW row; (row = mysql_fetch_row(result));) {
        Hashes *hashes = g_hash_table_lookup(tables, row[0]);
        if (!hashes)
            g_hash_table_insert(tables, row[0], hashes = g_new0(Hashes, 1));
        uint64_t hash = 0;
        for (unsigned i = 2; i < mysql_num_fields(result); i++)
            hash = value_hash(row[i] ? value_of(row[i], strlen(row[i])) : NULL_VALUE, hash);
        hashes->columns += hash;
        hashes->key += my_number(row[1]) ? hash : 0;
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, tables);
    for (gpointer name, value; g_hash_table_iter_next(&iterator, &name, &value);) {
        const Hashes *hashes = value;
        Fingerprint fingerprint = {
            table_name_id(name), g_strdup(name),
            g_strdup_printf("%016" PRIx64 " %016" PRIx64, hashes->columns, hashes->key)};
        g_ptr_array_add(fingerprints, g_memdup2(&fingerprint, sizeof fingerprint));
    }
    return true;
}

const char *source_fingerprint_compare(const char *before, const char *after)
{
    return strncmp(before, after, HASH_DIGITS) != 0 ? "its columns changed"
           : strcmp(before, after) != 0             ? "its key changed"
                                                    : NULL;
}
