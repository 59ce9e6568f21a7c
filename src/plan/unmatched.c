#include "plan/unmatched.h"

#include "plan/rule.h"
#include "plan/suggest.h"

enum {
    SHOWN_NAMES = 8
};

static bool matches_text(const Name *name, const char *text)
{
    g_auto(Subject) subject = subject_of(text);
    return name_matches(name, &subject);
}

static const Table *nearest_table(const Pattern *pattern, const Catalog *catalog)
{
    g_autofree char *name = name_expand(&pattern->name, "");
    g_autofree char *schema =
        name_is_any(&pattern->schema) ? NULL : name_expand(&pattern->schema, "");
    g_autofree char *dotted = g_strconcat(schema ?: "", ".", name, NULL);
    Nearest nearest = {.typed = name};
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        const Table *table = catalog->tables->pdata[i];
        if (schema && g_ascii_strcasecmp(dotted, table->name) == 0)
            return table; /* its name holds a dot, and was not quoted */
        unsigned schema_distance = schema ? edit_distance(schema, table->schema ?: "") : 0;
        nearest_offer(&nearest, matches_text(&pattern->name, table->name) ? name : table->name,
                      schema_distance, table);
    }
    return nearest.best;
}

static bool hint_names(const char *lead, const GPtrArray *names, GError **error)
{
    g_autofree char *summary = strings_summary(names, SHOWN_NAMES);
    return error_hint(error, "%s %s", lead, names->len ? summary : "none");
}

bool fail_on_unmatched_table(const Pattern *pattern, const Catalog *catalog, GError **error)
{
    g_autoptr(GPtrArray) names = strings_new();
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        const Table *table = catalog->tables->pdata[i];
        if (pattern_matches_table(pattern, table)) {
            error_set(error, ERROR_FAILED, "%s matches no selected table", pattern->origin);
            return error_hint(error, "%s is not selected: select it, or remove this", table->label);
        }
        g_ptr_array_add(names, name_spell(table->schema, table->name));
    }
    error_set(error, ERROR_FAILED, "%s matches no table", pattern->origin);
    if (pattern->from_flag && !pattern->name.exact && strchr(pattern->origin, ','))
        return error_hint(error, "repeat the flag for each table; a comma is part of a name");
    const Table *nearest = nearest_table(pattern, catalog);
    if (!nearest)
        return hint_names("the source has", names, error);
    g_autofree char *spelling = name_spell(nearest->schema, nearest->name);
    return error_hint(error, "did you mean %s?", spelling);
}

bool fail_on_unmatched_column(const Pattern *tables, const Pattern *column, const Catalog *catalog,
                              const GPtrArray *routes, GError **error)
{
    g_autofree char *typed = name_expand(&column->name, "");
    Nearest nearest = {.typed = typed};
    const Table *first = NULL, *owner = NULL;
    for (unsigned i = 0; i < routes->len; i++) {
        const Table *table = ((const Route *)routes->pdata[i])->whole;
        if (!pattern_matches_table(tables, table))
            continue;
        first = first ?: table;
        const void *before = nearest.best;
        for (unsigned j = 0; j < table->column_count; j++)
            nearest_offer(&nearest, table->columns[j].name, 0, table->columns[j].name);
        owner = nearest.best == before ? owner : table;
    }
    if (!first) {
        Pattern named = *tables;
        named.origin = column->origin;
        named.from_flag = column->from_flag;
        return fail_on_unmatched_table(&named, catalog, error);
    }
    error_set(error, ERROR_FAILED, "%s matches no column", column->origin);
    if (owner) {
        g_autofree char *table = name_spell(owner->schema, owner->name);
        g_autofree char *name = name_spell(NULL, nearest.best);
        return error_hint(error, "did you mean %s.%s?", table, name);
    }
    g_autoptr(GPtrArray) names = strings_new();
    for (unsigned i = 0; i < first->column_count; i++)
        g_ptr_array_add(names, name_spell(NULL, first->columns[i].name));
    g_autofree char *lead = g_strconcat(first->label, " has", NULL);
    return hint_names(lead, names, error);
}
