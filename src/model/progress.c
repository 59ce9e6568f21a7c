#include "model/progress.h"

const char *table_state_name(TableState state)
{
    static const char *const names[] = {"waiting",  "loading", "indexing",
                                        "exported", "loaded",  "streaming"};
    return names[state];
}

Progress *progress_new(void)
{
    Progress *progress = g_new0(Progress, 1);
    progress->tables = g_ptr_array_new_with_free_func(g_free);
    g_mutex_init(&progress->lock);
    g_cond_init(&progress->hurry);
    return progress;
}

void progress_free(Progress *progress)
{
    g_mutex_clear(&progress->lock);
    g_cond_clear(&progress->hurry);
    for (Trouble who = 0; who < TROUBLE_COUNT; who++)
        g_free(progress->troubles[who]);
    g_ptr_array_unref(progress->tables);
    g_free(progress);
}

TableProgress *progress_table(Progress *progress, unsigned number)
{
    PROGRESS_LOCKED(progress);
    while (progress->tables->len < number)
        g_ptr_array_add(progress->tables, g_new0(TableProgress, 1));
    return progress->tables->pdata[number - 1];
}

void progress_set_trouble(Progress *progress, Trouble who, const GError *error)
{
    PROGRESS_LOCKED(progress);
    g_free(progress->troubles[who]);
    progress->troubles[who] = error ? g_strdup(error->message) : NULL;
}

void progress_hurry(Progress *progress)
{
    PROGRESS_LOCKED(progress);
    progress->urgent = true;
    g_cond_broadcast(&progress->hurry);
}

double table_progress_fraction(const TableProgress *table)
{
    if (table->state >= TABLE_INDEXING)
        return 1;
    double done = table->expected_rows ? (double)table->rows / (double)table->expected_rows
                                       : (double)table->bytes / (double)(table->expected_bytes + 1);
    return table->expected_bytes ? MIN(done, 0.99) : 0;
}
