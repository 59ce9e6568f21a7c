#include "engine/replicat/bookmark.h"

#define PLACED "placed "
#define AFTER "after "

enum {
    ATTEMPTS = 4,
    CLASH_MS = 100
};

typedef struct {
    const char *pipeline, *spent;
    const Bookmark *bookmark;
} Writing;

void bookmark_free(Bookmark *bookmark)
{
    g_hash_table_unref(bookmark->cuts);
    g_free(bookmark);
}

Bookmark *bookmark_read(Connection *target, const char *pipeline, GError **error)
{
    g_autoptr(Ledger) ledger = ledger_read(target, pipeline, error);
    if (!ledger)
        return NULL;
    g_autoptr(Bookmark) bookmark = g_new(Bookmark, 1);
    *bookmark = (Bookmark){ledger->claimed, .position = ledger->position,
                           .cuts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    g_autoptr(GPtrArray) rows = rows_new();
    if (ledger->claimed && !ledger_query(target,
                                         "SELECT source, step FROM @pipelines p JOIN @steps s"
                                         " ON s.pipeline = p.pipeline WHERE p.pipeline = $1",
                                         PARAMETERS(pipeline), rows, error))
        return NULL;
    for (unsigned i = 0; i < rows->len; i++) {
        char **row = rows->pdata[i];
        bookmark->source = intern(row[0]);
        if (g_str_has_prefix(row[1], PLACED))
            bookmark->placed = g_ascii_strtoull(row[1] + strlen(PLACED), NULL, 10);
        else if (g_str_has_prefix(row[1], AFTER))
            bookmark->after = g_ascii_strtoull(row[1] + strlen(AFTER), NULL, 10);
        else
            g_hash_table_add(bookmark->cuts, g_strdup(row[1]));
    }
    return g_steal_pointer(&bookmark);
}

static bool transact_once(Connection *target, bool (*write)(Connection *, void *, GError **),
                          void *data, GError **error)
{
    const SqlOps *sql = target->driver->sql;
    return sql->begin(target, error) && ledger_create(target, error) &&
           sql->commit(target, write ? COMMIT_LAZY : COMMIT_DURABLE, error) &&
           (!write || (sql->begin(target, error) && write(target, data, error) &&
                       sql->commit(target, COMMIT_DURABLE, error)));
}

bool ledger_transact(Connection *target, bool (*write)(Connection *, void *, GError **), void *data,
                     GError **error)
{
    for (int attempt = 1;; attempt++) {
        g_autoptr(GError) cause = NULL;
        if (transact_once(target, write, data, &cause))
            return true;
        bool usable = !error_is(cause, ERROR_RETRY) && !error_is(cause, ERROR_STOPPED) &&
                      target->driver->sql->rollback(target, NULL);
        if (!usable || attempt == ATTEMPTS)
            return error_pass(error, &cause);
        if (!stop_sleep(target->stop, g_random_int_range(1, attempt * CLASH_MS), error))
            return false;
    }
}

static bool forget(Connection *target, const char *table, const char *pipeline, GError **error)
{
    g_autofree char *sql = g_strdup_printf("DELETE FROM @%s WHERE pipeline = $1", table);
    return ledger_query(target, sql, PARAMETERS(pipeline), NULL, error);
}

static bool write_marks(Connection *target, void *data, GError **error)
{
    const Writing *writing = data;
    g_autoptr(GPtrArray) marks = strings_new();
    strings_add(marks, PLACED "%" G_GUINT64_FORMAT, writing->bookmark->placed);
    strings_add(marks, AFTER "%" G_GUINT64_FORMAT, writing->bookmark->after);
    g_autoptr(GList) cuts = g_hash_table_get_keys(writing->bookmark->cuts);
    for (GList *cut = cuts; cut; cut = cut->next)
        g_ptr_array_add(marks, g_strdup(cut->data));
    return forget(target, "steps", writing->pipeline, error) &&
           ledger_record_built(target, writing->pipeline, marks, error) &&
           (!writing->spent || (forget(target, "steps", writing->spent, error) &&
                                forget(target, "pipelines", writing->spent, error)));
}

static bool write_all(Connection *target, void *data, GError **error)
{
    const Writing *writing = data;
    return forget(target, "pipelines", writing->pipeline, error) &&
           ledger_start(target, writing->pipeline, writing->bookmark->source,
                        writing->bookmark->position, error) &&
           ledger_record_loaded(target, writing->pipeline, error) &&
           write_marks(target, data, error) &&
           ledger_query(target,
                        "DELETE FROM @steps WHERE pipeline = $1 AND step LIKE '" LEDGER_REPLAYED
                        "%'",
                        PARAMETERS(writing->pipeline), NULL, error);
}

bool bookmark_place(Connection *target, const char *pipeline, const Bookmark *bookmark,
                    GError **error)
{
    return ledger_transact(target, write_all, &(Writing){pipeline, NULL, bookmark}, error);
}

bool bookmark_amend(Connection *target, const char *pipeline, const Bookmark *bookmark,
                    const char *spent, GError **error)
{
    return ledger_transact(target, write_marks, &(Writing){pipeline, spent, bookmark}, error);
}
