/* A row's hash, as an SQL expression.
 *
 * Most types' own hashes will not do: they take 1.0 for 1.00, or fold 64 bits into 32. Those that
 * can be made exact are used, each with a seed of its own, since they are several times faster. The
 * other columns are hashed in a row's binary form, which has each value whole after its length.
 * The parts are XORed and then mixed, or values that two rows had traded would cancel in a sum. */
#include "drivers/postgres/parts.h"
#include "drivers/postgres/types.h"

enum {
    MOST_PARTS = 200 /* each makes the expression deeper */
};

/* Text is hashed as it is stored, which says what it is only if the encoding is known. */
static char *own_hash(const Column *column, bool in_utf8, int64_t seed)
{
    const char *name = pg_quote_name(column->name);
    uint32_t type = column->native.declared_id;
    if (type == OID_INT2 || type == OID_INT4)
        return g_strdup_printf("hashint4extended(%s, %" G_GINT64_FORMAT ")", name, seed);
    if (type == OID_INT8)
        return g_strdup_printf("hashint8extended(%s, hashint8extended(%s >> 32, %" G_GINT64_FORMAT
                               "))",
                               name, name, seed);
    if (in_utf8 && (type == OID_TEXT || type == OID_VARCHAR))
        return g_strdup_printf("hashtextextended(%s COLLATE \"C\", %" G_GINT64_FORMAT ")", name,
                               seed);
    if (in_utf8 && type == OID_BPCHAR)
        return g_strdup_printf("hashbpcharextended(%s COLLATE \"C\", %" G_GINT64_FORMAT
                               " # octet_length(%s))",
                               name, seed, name);
    return NULL;
}

static int64_t seed_of(uint32_t seed, unsigned part)
{
    return (int64_t)(value_hash(value_of(&part, sizeof part), seed) >> 1);
}

void pg_append_row_hash(GString *sql, const PgConnection *pg, const Table *table, uint32_t seed)
{
    bool in_utf8 = g_strcmp0(PQparameterStatus(pg->handle, "server_encoding"), "UTF8") == 0;
    g_autoptr(GString) others = g_string_new(NULL);
    g_string_append(sql, "hashint4extended(0, 0");
    for (unsigned i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        g_autofree char *hash = i < MOST_PARTS ? own_hash(column, in_utf8, seed_of(seed, i)) : NULL;
        /* The binary form has its type's OID, which for a user's type is the server's own. */
        bool binary = column->native.portable && column->native.id == column->native.declared_id;
        if (hash)
            g_string_append_printf(sql, " # coalesce(%s, 0)", hash);
        else
            g_string_append_printf(others, binary ? "%s%s" : "%sROW(%s)::text",
                                   others->len ? ", " : "", pg_quote_name(column->name));
    }
    if (others->len)
        g_string_append_printf(
            sql, " # hash_record_extended(ROW(record_send(ROW(%s))), %" G_GINT64_FORMAT ")",
            others->str, seed_of(seed, MOST_PARTS));
    g_string_append_c(sql, ')');
}
