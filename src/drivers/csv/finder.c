#include "drivers/csv/finder.h"

#include "drivers/csv/field.h"

enum {
    NAME_BYTES = 1024 /* a longer field names no column */
};

/* What "Order ID", order_id and orderId have in common. */
static char *loosen(const char *name)
{
    g_autofree char *valid = g_utf8_make_valid(name, -1);
    g_autofree char *normal = g_utf8_normalize(valid, -1, G_NORMALIZE_NFKC);
    char *key = g_utf8_casefold(normal, -1), *to = key;
    for (const char *at = key; *at; at++)
        if (!g_ascii_isspace(*at) && *at != '_' && *at != '-')
            *to++ = *at;
    *to = '\0';
    return key;
}

void csv_finder_init(CsvFinder *finder, const char *file, const Table *table,
                     const CsvOptions *options)
{
    *finder = (CsvFinder){file,
                          table,
                          options,
                          g_hash_table_new(g_str_hash, g_str_equal),
                          g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                          table_stored(table)};
    for (unsigned i = 0; i < finder->table->column_count; i++) {
        const char *name = finder->table->columns[i].name;
        char *key = loosen(name);
        g_hash_table_insert(finder->exact, (char *)name, GUINT_TO_POINTER(i + 1));
        g_hash_table_insert(
            finder->loose, key,
            GUINT_TO_POINTER(g_hash_table_contains(finder->loose, key) ? 0 : i + 1));
    }
}

void csv_finder_clear(CsvFinder *finder)
{
    g_hash_table_unref(finder->exact);
    g_hash_table_unref(finder->loose);
    table_unref(finder->stored);
}

int csv_find_column(const CsvFinder *finder, Value text)
{
    if (!text.size || text.size > NAME_BYTES)
        return -1;
    g_autofree char *name = g_strndup(text.data, text.size), *key = loosen(name);
    gpointer found = g_hash_table_lookup(finder->exact, name);
    found = found ?: g_hash_table_lookup(finder->exact, g_strstrip(name));
    return GPOINTER_TO_INT(found ?: *key ? g_hash_table_lookup(finder->loose, key) : NULL) - 1;
}

unsigned csv_count_names(const CsvFinder *finder, const CsvRecord *record)
{
    unsigned names = 0;
    for (size_t i = 0; i < record->count; i++)
        names += csv_find_column(finder, record->fields[i].text) >= 0;
    return names;
}

bool csv_names_field(const char *word, const CsvRecord *header, size_t field)
{
    g_autofree char *name =
        header ? g_strndup(header->fields[field].text.data, header->fields[field].text.size) : NULL;
    g_autofree char *key = name ? loosen(name) : NULL, *wanted = loosen(word);
    return !g_strcmp0(wanted, key) ||
           g_ascii_string_to_unsigned(word, 10, field + 1, field + 1, NULL, NULL);
}

bool csv_is_skipped(const CsvFinder *finder, const CsvRecord *header, size_t field)
{
    for (char **word = finder->options->skipped_columns; word && *word; word++)
        if (csv_names_field(*word, header, field))
            return true;
    return false;
}

const Table *csv_positional_table(const CsvFinder *finder, const CsvRecord *record)
{
    size_t given = 0, filled = 0;
    for (size_t i = 0; i < record->count; i++) {
        bool skipped = csv_is_skipped(finder, NULL, i);
        given += !skipped;
        filled = !skipped && csv_trim(record->fields[i].text).size ? given : filled;
    }
    const Table *table = filled > finder->stored->column_count ? finder->table : finder->stored;
    return filled <= table->column_count && given >= table->column_count ? table : NULL;
}
