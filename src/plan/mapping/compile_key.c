/* The key that finds a mapped row: KEYCOLS; or else the target's key; or else the source's. */
#include "plan/mapping/program.h"

static int find_copy(const Mapping *mapping, int origin)
{
    for (unsigned i = 0; origin >= 0 && i < mapping->mapped->column_count; i++)
        if (mapping->origins[i] == origin)
            return (int)i;
    return -1;
}

/* KEYCOLS names the target's columns, or the source's where those are copied. */
static bool take_named_key(Mapping *mapping, const ColumnIndex *sources, const ColumnIndex *targets,
                           GError **error)
{
    const GPtrArray *patterns = mapping->rule->clauses->key_columns;
    Table *mapped = mapping->mapped;
    g_autoptr(ColumnIndex) index = column_index_new(mapped);
    for (unsigned i = 0; i < patterns->len; i++) {
        const Name *name = &((const Pattern *)patterns->pdata[i])->name;
        g_autofree char *text = name_expand(name, "*");
        int position = column_index_find(index, text, name->exact);
        if (position < 0)
            position = find_copy(mapping, column_index_find(sources, text, name->exact));
        if (position < 0 && column_index_require(targets, "KEYCOLS", text, name->exact, error) < 0)
            return false;
        if (position < 0)
            return error_set(error, ERROR_FAILED,
                             "KEYCOLS: %s is not among the columns that are written", text);
        if (!table_is_key(mapped, position))
            mapped->key[mapped->key_count++] = position;
    }
    return true;
}

bool mapping_choose_key(Mapping *mapping, const ColumnIndex *sources, const ColumnIndex *targets,
                        GError **error)
{
    const Table *source = mapping->source;
    Table *mapped = mapping->mapped, *target = mapping->target;
    if (!take_named_key(mapping, sources, targets, error))
        return false;
    if (!mapped->key_count && target)
        memcpy(mapped->key, target->key,
               (mapped->key_count = target->key_count) * sizeof(unsigned));
    bool borrowed = !mapped->key_count && !(target && mapping->inserts_only);
    for (unsigned i = 0; borrowed && i < source->key_count; i++) {
        int position = find_copy(mapping, (int)source->key[i]);
        if (position < 0 && !target)
            position = table_find_column(mapped, source->columns[source->key[i]].name);
        if (!(borrowed = position >= 0 && !table_is_key(mapped, position)))
            mapped->key_count = 0;
        else
            mapped->key[mapped->key_count++] = position;
    }
    if (target)
        memcpy(target->key, mapped->key,
               (target->key_count = mapped->key_count) * sizeof(unsigned));
    if (target && mapping->inserts_only)
        target->appends = !target->key_count;
    else if (target && (borrowed || !mapped->key_count))
        mapping->notice =
            mapped->key_count
                ? "the target has no key that is mapped, so the source's key finds a row"
                : "there is no key, so all columns find a row; KEYCOLS can name one";
    return true;
}
