#include "service/run/keeper.h"

#include "base/log.h"
#include "engine/baseline.h"
#include "service/groups/readers.h"
#include "trail/trail.h"

enum {
    SAVE_MICROSECONDS = 200000,
    HEARTBEAT_MICROSECONDS = 10000000
};

void keeper_restore(const State *state, Job *job)
{
    const PipelineRecord *record = &state->pipeline;
    Progress *progress = job->progress;
    for (unsigned i = 0; i < state->tables->len; i++) {
        const TableRecord *table = &g_array_index(state->tables, TableRecord, i);
        TableProgress *restored = progress_table(progress, table->number);
        restored->counts = table->counts;
        restored->rows = table->rows_loaded;
        restored->state = table->state >= TABLE_LOADED ? table->state : TABLE_WAITING;
    }
    PROGRESS_LOCKED(progress);
    progress->late_file = record->late_file;
    progress->captured = record->captured;
    progress->settled = record->settled;
    progress->counted = (Position){record->counted_csn, record->counted_file, record->counted_rba};
    progress->flushed = (Position){record->flushed_csn, record->flushed_file, record->flushed_rba};
    progress->behind_since = (int64_t)(record->behind_since ?: record->saved_at);
}

void keeper_note(const Home *home, const GError *cause)
{
    bool waits = error_is(cause, ERROR_RETRY);
    g_autoptr(State) state = state_open(home, NULL);
    PipelineRecord *record = state ? &state->pipeline : NULL;
    /* A refused transaction remains the reason until it is mended or skipped. */
    if (!record || error_is(cause, ERROR_STOPPED) || error_is(cause, ERROR_USAGE) ||
        (!waits && record->refused_after))
        return;
    if (!waits || record->run_state == RUN_STREAMING)
        record->run_state = waits ? RUN_LOADING : RUN_FAILED;
    state_set_text(waits ? &record->warnings : &record->error, cause->message);
    record->troubled = 1U << TROUBLE_CAPTURE | 1U << TROUBLE_TARGET;
    record->behind_since = record->behind_since ?: record->saved_at;
    g_autoptr(GArray) no_tables = g_array_new(FALSE, FALSE, sizeof(unsigned));
    state_save(state, no_tables, NULL);
}

static bool update_table(TableRecord *record, const Job *job, const Route *route, bool fingerprints)
{
    const TableProgress *table = route->progress;
    TableRecord before = *record;
    record->has_rows = !route->structure_only;
    record->state = table->state;
    record->rows_loaded = table->rows;
    record->permille = (uint64_t)(table_progress_fraction(table) * 1000);
    record->expected_bytes = table->expected_bytes;
    record->counts = table->counts;
    bool changed = memcmp(&before, record, sizeof before) != 0;
    if (!fingerprints)
        return changed;
    const Followed *followed = baseline_find(job->baseline, route->whole->id);
    record->id = followed->id;
    record->mapping = followed->mapping;
    record->number = followed->number;
    record->valid_from = followed->valid_from;
    record->if_exists = followed->if_exists;
    record->edition = followed->edition;
    state_set_text(&record->name, followed->label);
    return state_set_text(&record->fingerprint, followed->fingerprint) || changed;
}

static bool update_pipeline(PipelineRecord *record, const Progress *progress)
{
    g_autoptr(GString) warnings = g_string_new(NULL);
    for (Trouble who = 0; who < TROUBLE_COUNT; who++)
        if (progress->troubles[who] && !strstr(warnings->str, progress->troubles[who]))
            g_string_append_printf(warnings, "%s%s", warnings->len ? "\n" : "",
                                   progress->troubles[who]);
    bool changed = state_set_text(&record->warnings, warnings->len ? warnings->str : NULL);
    PipelineRecord before = *record;
    record->troubled = 0;
    for (Trouble who = 0; who < TROUBLE_COUNT; who++)
        record->troubled |= progress->troubles[who] ? 1U << who : 0;
    if (record->run_state < RUN_STOPPED)
        record->run_state = progress->streaming ? RUN_STREAMING : RUN_LOADING;
    if (progress->taken_over)
        record->if_exists = IF_EXISTS_FAIL;
    record->loaded = progress->in_step && progress->capturing;
    if (record->loaded)
        record->load_via = VIA_UNSAID;
    record->unfinished &= !progress->in_step;
    record->late_file = progress->late_file;
    record->refused_after = progress->refused_after;
    record->captured = progress->captured;
    record->settled = progress->settled;
    record->retained = progress->retained;
    record->counted_csn = progress->counted.csn;
    record->counted_file = progress->counted.file;
    record->counted_rba = progress->counted.rba;
    record->flushed_csn = progress->flushed.csn;
    record->flushed_file = progress->flushed.file;
    record->flushed_rba = progress->flushed.rba;
    record->behind_since = progress->behind_since;
    return changed || memcmp(&before, record, sizeof before) != 0;
}

bool keeper_save(State *state, Job *job, bool all, GError **error)
{
    g_autoptr(GArray) changed = g_array_new(FALSE, FALSE, sizeof(unsigned));
    g_array_set_size(state->tables, job->routes->len);
    g_mutex_lock(&job->lock);
    g_mutex_lock(&job->progress->lock);
    bool news = update_pipeline(&state->pipeline, job->progress);
    for (unsigned i = 0; i < job->routes->len; i++)
        if (update_table(&g_array_index(state->tables, TableRecord, i), job, job->routes->pdata[i],
                         all || job->baseline_changed))
            g_array_append_val(changed, i);
    job->baseline_changed = false;
    g_mutex_unlock(&job->progress->lock);
    g_mutex_unlock(&job->lock);
    news |= changed->len ||
            g_get_real_time() - (int64_t)state->pipeline.saved_at >= HEARTBEAT_MICROSECONDS;
    return (!all && !news) || state_save(state, all ? NULL : changed, error);
}

bool keeper_purge(const State *state, const Home *home, uint64_t *purged, GError **error)
{
    uint64_t needed = state_needed_file(state);
    uint64_t by_others = needed > *purged ? readers_of_sync_need(home) : 0;
    needed = MIN(needed, by_others);
    if (needed > *purged && !trail_purge(home->trail, needed, error))
        return false;
    *purged = MAX(*purged, needed);
    return true;
}

void keeper_run(State *state, Job *job, const Home *home, Stop *stop)
{
    Progress *progress = job->progress;
    uint64_t purged = 0;
    bool failing = false;
    while (!stop_triggered(stop)) {
        g_mutex_lock(&progress->lock);
        if (!progress->urgent && !stop_triggered(stop))
            g_cond_wait_until(&progress->hurry, &progress->lock,
                              g_get_monotonic_time() + SAVE_MICROSECONDS);
        progress->urgent = false;
        g_mutex_unlock(&progress->lock);

        g_autoptr(GError) error = NULL;
        keeper_save(state, job, failing, &error);
        /* Purge even if the save failed: that may be for want of space. */
        keeper_purge(state, home, &purged, error ? NULL : &error);
        if (error && !failing)
            log_warning("%s", error->message);
        failing = error != NULL;
    }
}
