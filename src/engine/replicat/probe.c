#include "engine/replicat/probe.h"

static bool is_plain(const char *name)
{
    return !name ||
           text_matches("^[A-Za-z_][A-Za-z0-9_]*$", name, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY);
}

bool probe_suits(const Table *table)
{
    const Column *key = table->key_count == 1 ? &table->columns[table->key[0]] : NULL;
    return key && key->kind == KIND_INTEGER && is_plain(key->name) && is_plain(table->name) &&
           is_plain(table->schema);
}

static const char *key_text(GString *text, const Change *insert)
{
    Value key = insert->after[insert->table->key[0]];
    if (key.state != VALUE_SET || key.size != sizeof(int64_t))
        return "NULL";
    value_append_text(g_string_truncate(text, 0), KIND_INTEGER, key);
    return text->str;
}

bool probe_inserts(Connection *target, const Change *inserts, size_t count, bool *present,
                   GError **error)
{
    const Table *table = inserts->table;
    const char *key = table->columns[table->key[0]].name;
    g_autoptr(GString) sql = g_string_new(NULL), text = g_string_new(NULL);
    g_string_printf(sql, "SELECT t.%s FROM %s%s%s t WHERE t.%s IN (", key, table->schema ?: "",
                    table->schema ? "." : "", table->name, key);
    for (size_t i = 0; i < count; i++)
        g_string_append_printf(sql, "%s%c", key_text(text, &inserts[i]), i + 1 < count ? ',' : ')');
    g_autoptr(GPtrArray) rows = rows_new();
    if (!target->driver->sql->query(target, sql->str, NULL, rows, error))
        return false;
    g_autoptr(GHashTable) found = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < rows->len; i++)
        g_hash_table_add(found, ((char **)rows->pdata[i])[0]);
    for (size_t i = 0; i < count; i++)
        present[i] = g_hash_table_contains(found, key_text(text, &inserts[i]));
    return true;
}
