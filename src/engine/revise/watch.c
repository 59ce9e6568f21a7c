#include "engine/revise/watch.h"

#include "engine/baseline.h"
#include "engine/revise/newcomers.h"

enum {
    SAMPLE_MS = 250,
    CATALOG_MS = 1000,
    CATALOG_SHARE = 100,       /* polls take a hundredth of the time, unless the server is slow */
    CATALOG_MS_PER_TABLE = 16, /* at most */
    SAMPLE_LIMIT = 4096,
};

static bool compare_all(Job *job, const SourceOps *ops, const GPtrArray *fingerprints,
                        GError **error)
{
    g_autoptr(GHashTable) current = fingerprints_index(fingerprints);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, job->baseline);
    for (gpointer id, value; g_hash_table_iter_next(&iterator, &id, &value);) {
        Followed *followed = value;
        const Fingerprint *now = g_hash_table_lookup(current, id);
        if (followed->valid_from == CSN_NEVER && now)
            continue; /* publishing it changes its fingerprint */
        const char *change = followed_change(followed, now, ops);
        if (change)
            return error_set(error, ERROR_SCHEMA, "table %s changed on the source: %s",
                             followed->label, change);
        if (strcmp(followed->fingerprint, now->text) != 0) {
            g_free(followed->fingerprint);
            followed->fingerprint = g_strdup(now->text);
            job->baseline_changed = true;
        }
    }
    return true;
}

/* Checks take turns, so that an older answer is never compared with a newer baseline. */
static bool check_catalog(Job *job, Connection *source, GPtrArray *fingerprints, GError **error)
{
    static GMutex one_at_a_time;
    g_autoptr(GMutexLocker) turn = g_mutex_locker_new(&one_at_a_time);
    const SourceOps *ops = source->driver->source;
    if (!ops->fingerprints(source, job->pipeline, fingerprints, error))
        return false;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&job->lock);
    return compare_all(job, ops, fingerprints, error);
}

bool watch_check(Job *job, Connection *source, GError **error)
{
    g_autoptr(GPtrArray) fingerprints = fingerprints_new();
    return !source->driver->source || check_catalog(job, source, fingerprints, error);
}

bool watch_check_all(Job *job, Connection *source, GHashTable *known, GError **error)
{
    g_autoptr(GPtrArray) fingerprints = fingerprints_new();
    return check_catalog(job, source, fingerprints, error) &&
           newcomers_check(job, source, fingerprints, known, error);
}

bool watch_barrier(Connection *source, Csn reached, Csn *barrier, GError **error)
{
    return source->driver->source->barrier(source, barrier, error) &&
           (*barrier >= reached ||
            error_set(error, ERROR_GAP,
                      "the source lacks changes that were already captured: its WAL or binlog was "
                      "reset, or restored from a backup"));
}

/* The log ended at `end` at this time, by lockstep's own clock. */
typedef struct {
    int64_t time;
    Csn end;
} Sample;

typedef struct {
    Job *job;
    GArray *samples;   /* that the target has not reached, oldest first */
    GHashTable *known; /* for newcomers_check */
    gint64 next_catalog_poll;
} Watch;

static void update_lag(Watch *watch, const LogStatus *status, int64_t asked_at)
{
    Progress *progress = watch->job->progress;
    GArray *samples = watch->samples;
    PROGRESS_LOCKED(progress);
    unsigned reached = 0;
    while (reached < samples->len &&
           g_array_index(samples, Sample, reached).end <= progress->counted.csn)
        reached++;
    if (status->end <= progress->counted.csn)
        progress->current_at = asked_at;
    else if (reached)
        progress->current_at = g_array_index(samples, Sample, reached - 1).time;
    g_array_remove_range(samples, 0, reached);
    /* Lag from before a restart or an outage lasts until the first sample after it is reached. */
    if (reached || status->end <= progress->counted.csn)
        progress->behind_since = 0;
    if (samples->len)
        progress->behind_since =
            MAX(progress->behind_since ?: g_array_index(samples, Sample, 0).time,
                progress->applied_time);
    progress->retained = status->retained;

    Sample sample = {asked_at, status->end};
    for (unsigned i = 1; samples->len >= SAMPLE_LIMIT && i < SAMPLE_LIMIT / 2; i++)
        g_array_index(samples, Sample, i) = g_array_index(samples, Sample, (size_t)2 * i);
    if (samples->len >= SAMPLE_LIMIT)
        g_array_set_size(samples, SAMPLE_LIMIT / 2);
    if (status->end > progress->counted.csn)
        g_array_append_val(samples, sample);
}

static bool poll_source(Watch *watch, Connection *source, GError **error)
{
    Job *job = watch->job;
    LogStatus status;
    int64_t asked_at = g_get_real_time();
    if (!source->driver->source->status(source, job->pipeline, &status, error))
        return false;
    update_lag(watch, &status, asked_at);
    gint64 start = g_get_monotonic_time();
    if (start < watch->next_catalog_poll)
        return true;
    if (!watch_check_all(job, source, watch->known, error))
        return false;
    gint64 pause = MIN((g_get_monotonic_time() - start) * CATALOG_SHARE,
                       1000LL * CATALOG_MS_PER_TABLE * g_hash_table_size(watch->known));
    watch->next_catalog_poll = start + MAX(1000LL * CATALOG_MS, pause);
    return true;
}

bool watch_run(Job *job, Stop *stop, GError **error)
{
    g_autoptr(GArray) samples = g_array_new(FALSE, FALSE, sizeof(Sample));
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    /* The catalog has just been read, and a large one is costly to read again. */
    gint64 first_poll = g_get_monotonic_time() + 1000LL * CATALOG_MS_PER_TABLE * job->routes->len;
    Watch watch = {job, samples, known, first_poll};
    g_autoptr(GError) cause = NULL;
    Backoff backoff = {0};
    do {
        g_autoptr(Connection) source = job_open_source(job, stop, &cause);
        if (source)
            progress_set_trouble(job->progress, TROUBLE_WATCH, NULL);
        while (source && stop_sleep(stop, SAMPLE_MS, &cause) && poll_source(&watch, source, &cause))
            ;
        if (error_is(cause, ERROR_RETRY)) {
            progress_set_trouble(job->progress, TROUBLE_WATCH, cause);
            PROGRESS_LOCKED(job->progress);
            job->progress->behind_since = job->progress->behind_since ?: g_get_real_time();
        }
    } while (backoff_retry(&backoff, stop, &cause));
    return error_pass(error, &cause);
}
