#include "model/revision.h"

Revision *revision_new(const Table *before, const Table *after, Csn from, Csn until)
{
    Revision *revision = g_atomic_rc_box_new0(Revision);
    revision->before = table_ref(before);
    revision->after = after ? table_ref(after) : NULL;
    revision->from = from;
    revision->until = until;
    revision->interims = g_array_new(FALSE, FALSE, sizeof(Interim));
    revision->origins = g_new0(Origin, after ? after->column_count : 0);
    for (unsigned i = 0; after && i < after->column_count; i++)
        revision->origins[i] =
            (Origin){table_find_column(before, after->columns[i].name), NULL_VALUE};
    return revision;
}

int *revision_add_interim(Revision *revision, Csn from, Table *table)
{
    Interim interim = {from, table, arena_new(&revision->arena, int, table->column_count)};
    g_array_append_val(revision->interims, interim);
    return interim.positions;
}

Revision *revision_ref(const Revision *revision)
{
    return g_atomic_rc_box_acquire((Revision *)revision);
}

static void revision_clear(gpointer data)
{
    Revision *revision = data;
    table_unref(revision->before);
    table_unref(revision->after);
    g_free(revision->origins);
    for (unsigned i = 0; i < revision->interims->len; i++)
        table_unref(g_array_index(revision->interims, Interim, i).table);
    g_array_unref(revision->interims);
    arena_clear(&revision->arena);
}

void revision_unref(Revision *revision)
{
    if (revision)
        g_atomic_rc_box_release_full(revision, revision_clear);
}

int revision_successor(const Revision *revision, int64_t position)
{
    for (unsigned i = 0; position >= 0 && i < revision->after->column_count; i++)
        if (revision->origins[i].position == position)
            return (int)i;
    return -1;
}

GPtrArray *revisions_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)revision_unref);
}

void revisions_append(GPtrArray *to, const GPtrArray *from, Csn least)
{
    for (unsigned i = 0; from && i < from->len; i++)
        if (((const Revision *)from->pdata[i])->until >= least)
            g_ptr_array_add(to, revision_ref(from->pdata[i]));
}
