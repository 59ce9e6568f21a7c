#include "engine/verify/backlog.h"

#include "trail/trail.h"

enum {
    PATIENCE_SECONDS = 10,
    WAIT_MS = 20,
};

typedef struct {
    GHashTable *labels;
    Csn applied;
    Stop *stop;
    LogPosition end; /* the last boundary that was read */
    Arena token;
} Backlog;

/* Reads until `goal`, or with 0 as far as there is anything. */
static bool read_changes(Backlog *backlog, ChangeReader *reader, Csn goal)
{
    g_auto(Arena) arena = {0};
    g_autoptr(GError) error = NULL;
    while (g_hash_table_size(backlog->labels) && (!goal || backlog->end.csn < goal)) {
        Event event;
        arena_reset(&arena);
        if (!stop_check(backlog->stop, NULL) || !reader->next(reader, &arena, &event, &error))
            return false;
        if (event.kind == EVENT_NONE && !goal)
            break;
        if (event.kind == EVENT_NONE && !reader->wait(reader, WAIT_MS, &error))
            return false;
        if (event.kind == EVENT_CHANGE && event.log.csn > backlog->applied) {
            /* It may reach further tables. */
            if (event.change.cascade)
                return false;
            g_hash_table_remove(backlog->labels, event.change.table->label);
        } else if (event_is_boundary(&event)) {
            arena_reset(&backlog->token);
            backlog->end = event.log;
            backlog->end.token = value_copy(&backlog->token, event.log.token);
        }
    }
    return true;
}

/* The file is read from its start, so as to meet a boundary from which the log goes on. */
static bool read_trail(Backlog *backlog, const char *prefix, uint32_t file)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(ChangeReader) trail = trail_reader_open(prefix, backlog->stop, &error);
    return trail && trail->rewind(trail, (Position){.file = file}, &error) &&
           read_changes(backlog, trail, 0);
}

static bool read_log(Backlog *backlog, const Job *job, const char *trail)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *folder = g_path_get_dirname(trail);
    g_autoptr(Connection) source = job_open_source(job, backlog->stop, &error);
    Csn goal;
    if (!source || !backlog->end.csn || !source->driver->source->barrier(source, &goal, &error))
        return false;
    source->spool = folder;
    source->known_at = job->known_at;
    g_autoptr(ChangeReader) log =
        source->driver->source->open(source, job->pipeline, job->routes, &backlog->end, &error);
    return log && read_changes(backlog, log, goal);
}

void backlog_keep_current(const Job *job, const Ledger *ledger, const char *trail,
                          GHashTable *labels)
{
    g_autoptr(Stop) stop = stop_new(job->stop);
    StopTimer *timer = stop_timer_start(stop, PATIENCE_SECONDS);
    Backlog backlog = {labels, ledger->position.csn, .stop = stop};
    if (!ledger->loaded || !read_trail(&backlog, trail, ledger->position.file) ||
        (g_hash_table_size(labels) && !read_log(&backlog, job, trail)))
        g_hash_table_remove_all(labels);
    stop_timer_cancel(timer);
    arena_clear(&backlog.token);
}
