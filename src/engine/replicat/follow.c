#include "engine/replicat/follow.h"

#include "base/log.h"
#include "engine/replicat/arrivals.h"
#include "engine/replicat/course.h"
#include "engine/replicat/delivery_parts.h"
#include "trail/trail.h"

/* Before a cut's mark in the bookmark: the Replicat wrote to the table while it was being loaded.
 */
#define MIXED "mixed "
#define SPOILT "spoilt " /* and it has no key */

char *follow_late_name(const char *pipeline)
{
    return g_strconcat(pipeline, "_late", NULL);
}

void follow_end(Follower *follower)
{
    follower->ending = true;
    follower->job->paused = true;
}

static bool find_start(const Course *course, const LoadedCut *cut, Position *start, GError **error)
{
    const char *trail = course->follower->trail;
    g_auto(Arena) arena = {0};
    Csn from = MAX(cut->low, course->bookmark->after);
    Event header = {.next.csn = from}; /* a topic's reader finds that by itself */
    if (trail && !trail_find(trail, from, &arena, &header, error))
        return false;
    *start = header.next;
    if (start->csn <= from || !start->file)
        return true;
    error_set(error, ERROR_GAP,
              "table %s was loaded as of CSN %" G_GUINT64_FORMAT
              ", which this Replicat has passed, and the trail no longer reaches back to that",
              cut->name, cut->low);
    return error_hint(error, "load the table again");
}

static bool place_late(const Course *course, Connection *target, const char *name,
                       const GPtrArray *behind, Bookmark *late, GError **error)
{
    const LoadedCut *earliest = behind->pdata[0];
    for (unsigned i = 0; i < behind->len; i++) {
        const LoadedCut *cut = behind->pdata[i];
        log_info("table %s was loaded as of CSN %" G_GUINT64_FORMAT
                 ", which this Replicat has passed; it catches up first",
                 cut->name, cut->low);
        g_hash_table_add(late->cuts, g_strdup(cut->mark));
        earliest = cut->low < earliest->low ? cut : earliest;
    }
    late->source = course->bookmark->source;
    return find_start(course, earliest, &late->position, error) &&
           bookmark_place(target, name, late, error);
}

static bool apply_late(Course *course, const char *name, const Bookmark *late, GError **error)
{
    Follower *follower = course->follower;
    Job *job = follower->job;
    Progress *progress = job->progress;
    const char *pipeline = job->pipeline;
    g_mutex_lock(&progress->lock);
    Position counted = progress->counted;
    follower->catching_up = true;
    progress->counted = progress->flushed = late->position;
    g_mutex_unlock(&progress->lock);

    job->pipeline = name;
    delivery_confine(job->delivery, course->late = late->cuts);
    bool ok = course_apply(course, course->bookmark->position.csn, error);
    delivery_confine(job->delivery, course->late = NULL);
    job->pipeline = pipeline;

    PROGRESS_LOCKED(progress);
    progress->counted = counted;
    follower->catching_up = false;
    return ok;
}

/* Tables whose catching up was interrupted finish before others begin. */
static bool catch_up(Course *course, Connection *target, GHashTable *cuts, GError **error)
{
    Follower *follower = course->follower;
    Bookmark *bookmark = course->bookmark;
    g_autofree char *name = follow_late_name(follower->job->pipeline);
    while (!follower->ending) {
        g_autoptr(GPtrArray) behind = course_list_news(course, cuts);
        for (unsigned i = behind->len; i-- > 0;)
            if (MAX(((LoadedCut *)behind->pdata[i])->low, bookmark->after) >=
                bookmark->position.csn)
                g_ptr_array_remove_index_fast(behind, i);
        g_autoptr(Bookmark) late = bookmark_read(target, name, error);
        if (!late || (!late->exists && !behind->len))
            return late != NULL;
        if ((!late->exists && !place_late(course, target, name, behind, late, error)) ||
            !discards_seal(follower->job->delivery->discards, error) ||
            !apply_late(course, name, late, error))
            return false;
        if (follower->ending)
            break;
        g_autoptr(GList) marks = g_hash_table_get_keys(late->cuts);
        for (GList *mark = marks; mark; mark = mark->next)
            g_hash_table_add(bookmark->cuts, g_strdup(mark->data));
        if (!bookmark_amend(target, follower->job->pipeline, bookmark, name, error))
            return false;
    }
    return true;
}

static bool is_marked(const Course *course, const char *prefix, const LoadedCut *cut)
{
    g_autofree char *mark = g_strconcat(prefix, cut->mark, NULL);
    return g_hash_table_contains(course->bookmark->cuts, mark);
}

/* A load that ran beside the Replicat may have wiped out changes after its cut, or have had earlier
 * ones written over it. Applying all of them again mends both, but only by a key. */
static bool mark_mixed(const Course *course, Connection *target, GHashTable *cuts, GError **error)
{
    const Follower *follower = course->follower;
    g_autoptr(GPtrArray) news = course_list_news(course, cuts);
    for (unsigned i = 0; i < news->len; i++) {
        const LoadedCut *cut = news->pdata[i];
        bool keyless;
        Csn fed = outlets_last_fed(follower->outlets, cut, &keyless);
        if (fed > (keyless ? MIN(cut->low, course->settled) : 0))
            g_hash_table_add(course->bookmark->cuts,
                             g_strconcat(keyless ? SPOILT : MIXED, cut->mark, NULL));
    }
    return !news->len ||
           (bookmark_amend(target, follower->job->pipeline, course->bookmark, NULL, error) &&
            outlets_refresh(follower->outlets, error));
}

static bool obey_marks(const Course *course, GHashTable *cuts, GError **error)
{
    Outlets *outlets = course->follower->outlets;
    g_autoptr(GList) all = g_hash_table_get_values(cuts);
    for (GList *item = all; item; item = item->next) {
        LoadedCut *cut = item->data;
        cut->mixed = is_marked(course, MIXED, cut);
        if (!is_marked(course, SPOILT, cut) || !outlets_may_feed(outlets, cut->schema, cut->name))
            continue;
        error_set(error, ERROR_GAP,
                  "table %s was loaded while this Replicat was writing to it, and without a key "
                  "nothing can tell which changes it lacks or has twice",
                  cut->name);
        return error_hint(error, "load it again, and only then start the Replicat");
    }
    outlets_use_cuts(outlets, g_hash_table_ref(cuts));
    return true;
}

static void warn_of_early_cuts(const Course *course, const GPtrArray *news)
{
    const Bookmark *bookmark = course->bookmark;
    for (unsigned i = 0; i < news->len; i++) {
        const LoadedCut *cut = news->pdata[i];
        if (cut->low < bookmark->position.csn)
            log_warning("table %s was loaded as of CSN %" G_GUINT64_FORMAT
                        ", and this Replicat begins after CSN %" G_GUINT64_FORMAT
                        ": if the table changed in between, load it again",
                        cut->name, cut->low, bookmark->position.csn);
    }
}

static bool take_cuts(Course *course, bool first, GError **error)
{
    Follower *follower = course->follower;
    Job *job = follower->job;
    g_autoptr(Connection) target = job_open_target(job, job->stop, error);
    g_autoptr(GHashTable) cuts = target && arrivals_await(target, follower->outlets, error)
                                     ? loaded_cuts_read(target, job->source_identity, error)
                                     : NULL;
    g_clear_pointer(&course->bookmark, bookmark_free);
    if (!cuts || !(course->bookmark = bookmark_read(target, job->pipeline, error)))
        return false;
    outlets_use_cuts(follower->outlets, g_hash_table_ref(cuts));
    delivery_begin_after(job->delivery, course->bookmark->after);
    bool vouched = first && follower->placed;
    if ((!first && !mark_mixed(course, target, cuts, error)) || !obey_marks(course, cuts, error) ||
        (!vouched && !catch_up(course, target, cuts, error)))
        return false;
    course->settled = course->bookmark->position.csn;
    g_autoptr(GPtrArray) news = course_list_news(course, cuts);
    if (vouched)
        warn_of_early_cuts(course, news);
    else if (!news->len || follower->ending)
        return true;
    for (unsigned i = 0; i < news->len; i++)
        g_hash_table_add(course->bookmark->cuts, g_strdup(((LoadedCut *)news->pdata[i])->mark));
    g_autofree char *late = follow_late_name(job->pipeline);
    return bookmark_amend(target, job->pipeline, course->bookmark, late, error);
}

/* Apply may have paused sooner, or the target may have lost its last commits. */
static bool reshape(Course *course, GError **error)
{
    Csn reached = course->bookmark->position.csn;
    if (!course->due || course->follower->ending || reached < course->halt ||
        reached >= course->due)
        return true;
    if (!delivery_reshape(course->follower->job->delivery, course->due, course->records, error))
        return false;
    course->reshaped = course->due;
    return true;
}

static bool take_cuts_patiently(Course *course, bool first, GError **error)
{
    Job *job = course->follower->job;
    g_autoptr(GError) cause = NULL;
    Backoff backoff = {0};
    do {
        if (take_cuts(course, first, &cause) && reshape(course, &cause))
            return true;
        if (error_is(cause, ERROR_RETRY))
            progress_set_trouble(job->progress, TROUBLE_TARGET, cause);
    } while (backoff_retry(&backoff, job->stop, &cause));
    return error_pass(error, &cause);
}

bool follow_run(Follower *follower, GError **error)
{
    g_auto(Course) course = course_new(follower);
    bool ok = take_cuts_patiently(&course, true, error);
    while (ok && !follower->ending)
        ok = course_apply(&course, CSN_NEVER, error) && take_cuts_patiently(&course, false, error);
    return ok;
}
