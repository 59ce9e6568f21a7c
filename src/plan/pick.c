#include "plan/pick.h"

#include "plan/unmatched.h"

static int rank(const Pattern *pattern, const Table *table, const char *default_schema)
{
    return 2 * !g_strcmp0(table->schema, pattern->schema.glob ?: default_schema) +
           !strcmp(table->name, pattern->name.glob);
}

const Table *pick_table(const Pattern *pattern, const Catalog *catalog, const char *default_schema,
                        GError **error)
{
    const Table *best = NULL, *rival = NULL;
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        const Table *table = catalog->tables->pdata[i];
        if (!pattern_matches(pattern, table->schema ?: "", table->name))
            continue;
        int lead =
            best ? rank(pattern, table, default_schema) - rank(pattern, best, default_schema) : 1;
        rival = lead > 0 ? NULL : lead == 0 ? table : rival;
        best = lead > 0 ? table : best;
    }
    if (!best)
        fail_on_unmatched_table(pattern, catalog, error);
    if (!rival)
        return best;
    error_set(error, ERROR_FAILED, "%s is ambiguous: it matches both %s and %s", pattern->origin,
              best->label, rival->label);
    error_hint(error, "give the schema, and put a name in double quotes to make its case count");
    return NULL;
}
