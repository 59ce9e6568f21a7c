#include "engine/replicat/follow.h"

#include "base/log.h"
#include "engine/apply/apply.h"
#include "engine/replicat/arrivals.h"
#include "engine/replicat/delivery_parts.h"
#include "model/ddl.h"
#include "model/onsets.h"
#include "trail/trail.h"

/* Before a cut's mark in the bookmark: the Replicat wrote to the table while it was being loaded.
 */
#define MIXED "mixed "
#define SPOILT "spoilt " /* and it has no key */

enum {
    LOOK_MICROSECONDS = 3000000 /* between two looks for new cuts */
};

/* The input, as apply sees it. */
typedef struct {
    ChangeReader base;
    Follower *follower;
    Bookmark *bookmark; /* its position is out of date */
    GHashTable *late;   /* the marks of the tables that are catching up, or NULL */
    Csn settled;        /* it had applied all up to here when it last found no new cut */
    gint64 next_look;
    unsigned unlooked; /* boundaries */

    Position boundary; /* the last one that was read */
    Csn halt;          /* the one at which apply has been told to pause, for `due` or `at_end` */
    bool at_end;       /* END has been read */

    /* A transaction that begins with schema changes is first read to its end, since it may be
     * abandoned. Apply then pauses before it, and the changes are made. */
    GArray *records;   /* Ddl */
    Csn due, reshaped; /* that transaction once it is whole, and the last that has been seen to */
} Course;

char *follow_late_name(const char *pipeline)
{
    return g_strconcat(pipeline, "_late", NULL);
}

void follow_end(Follower *follower)
{
    follower->ending = true;
    follower->job->paused = true;
}

/* The cuts of mapped tables that the bookmark has not taken account of. */
static GPtrArray *list_news(const Course *course, GHashTable *cuts)
{
    GPtrArray *news = g_ptr_array_new();
    g_autoptr(GList) all = g_hash_table_get_values(cuts);
    for (GList *item = all; item; item = item->next) {
        LoadedCut *cut = item->data;
        if (!g_hash_table_contains(course->bookmark->cuts, cut->mark) &&
            outlets_may_feed(course->follower->outlets, cut->schema, cut->name))
            g_ptr_array_add(news, cut);
    }
    return news;
}

static void look_for_cuts(Course *course)
{
    Follower *follower = course->follower;
    gint64 start = g_get_monotonic_time();
    if (start < course->next_look || follower->catching_up)
        return;
    g_mutex_lock(&follower->job->progress->lock);
    Csn applied = follower->job->progress->counted.csn;
    g_mutex_unlock(&follower->job->progress->lock);
    Connection *target = outlets_inspector(follower->outlets, NULL);
    g_autoptr(GHashTable) cuts =
        target ? loaded_cuts_read(target, follower->job->source_identity, NULL) : NULL;
    g_autoptr(GPtrArray) news = cuts ? list_news(course, cuts) : NULL;
    if (!cuts)
        outlets_drop_inspector(follower->outlets);
    else if (news->len)
        follower->job->paused = true;
    else
        course->settled = applied;
    course->next_look = g_get_monotonic_time() + LOOK_MICROSECONDS;
}

static bool check_onsets(const Course *course, const Event *boundary, GError **error)
{
    if (!course->late && boundary->log.csn < course->bookmark->position.csn)
        return true;
    Value tokens = boundary->tokens;
    for (Csn since;;) {
        g_autoptr(Table) table = onset_next(&tokens, &since);
        if (!table)
            return true;
        if (since > course->bookmark->after &&
            !outlets_check_onset(course->follower->outlets, table, since, course->late, error))
            return false;
    }
}

static void halt(Course *course)
{
    course->halt = course->boundary.csn;
    course->follower->job->paused = true;
}

/* follow_end may come at any moment, so `ending` is read last. */
static void go_on(Course *course)
{
    course->due = course->halt = 0;
    course->at_end = false;
    course->follower->job->paused = false;
    if (course->follower->ending)
        course->follower->job->paused = true;
}

/* Apply reads ahead of the target. If it goes back, as after a refusal, it must come to the halt
 * again before it pauses. */
static bool course_rewind(ChangeReader *base, Position position, GError **error)
{
    Course *course = (Course *)base;
    if (position.csn < course->halt)
        go_on(course);
    course->boundary = position;
    if (!course->due)
        g_array_set_size(course->records, 0);
    return course->follower->input->rewind(course->follower->input, position, error);
}

static bool is_previewing(const Course *course)
{
    return course->records->len && !course->due;
}

static bool collect(Course *course, const Event *event, GError **error)
{
    const Bookmark *bookmark = course->bookmark;
    if (course->due || course->follower->catching_up ||
        event->log.csn <= MAX(course->reshaped, MAX(bookmark->position.csn, bookmark->after)))
        return true;
    Ddl ddl;
    return ddl_read(&event->change, &ddl, error) && g_array_append_val(course->records, ddl);
}

/* The next event that apply is to see. */
static bool read_event(Course *course, Arena *arena, Event *event, GError **error)
{
    ChangeReader *input = course->follower->input;
    g_auto(Arena) passed = {0};
    for (;; arena_reset(&passed)) {
        bool previews = is_previewing(course);
        if (!input->next(input, previews ? &passed : arena, event, error))
            return false;
        if (event->kind != EVENT_CHANGE)
            break;
        bool is_ddl = is_ddl_table(event->change.table);
        if (G_LIKELY(!is_ddl && !previews))
            return true;
        if (is_ddl && !collect(course, event, error))
            return false;
    }
    if (!is_previewing(course) || event->kind == EVENT_NONE)
        return true;
    if (event->kind == EVENT_COMMIT) {
        course->due = event->log.csn;
        halt(course);
    }
    *event = (Event){.kind = EVENT_ABANDON};
    if (course->due)
        return course_rewind(&course->base, course->boundary, error);
    g_array_set_size(course->records, 0);
    return true;
}

static bool course_next(ChangeReader *base, Arena *arena, Event *event, GError **error)
{
    Course *course = (Course *)base;
    Follower *follower = course->follower;
    if (!read_event(course, arena, event, error))
        return false;
    if (event->kind == EVENT_CHANGE || event->kind == EVENT_NONE || event->kind == EVENT_ABANDON)
        return true;
    atomic_store_explicit(&follower->waiting, false, memory_order_relaxed);
    if (follower->end && event->time > follower->end && !follower->catching_up && !course->at_end) {
        course->at_end = true;
        halt(course);
    }
    if (event_is_boundary(event))
        course->boundary = event->next;
    if (event_is_boundary(event) && ++course->unlooked % 256 == 0)
        look_for_cuts(course);
    return !event_is_boundary(event) || !event->tokens.size || check_onsets(course, event, error);
}

static bool course_wait(ChangeReader *base, int milliseconds, GError **error)
{
    Course *course = (Course *)base;
    course->follower->waiting = true;
    look_for_cuts(course);
    return course->follower->input->wait(course->follower->input, milliseconds, error);
}

static bool apply_until(Course *course, Csn goal, GError **error)
{
    Follower *follower = course->follower;
    go_on(course);
    course->next_look = g_get_monotonic_time() + LOOK_MICROSECONDS;
    bool ok = follower->ending ||
              apply_run(follower->job, &course->base, goal, follower->job->stop, error);
    if (course->at_end)
        follow_end(follower);
    return ok;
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
    bool ok = apply_until(course, course->bookmark->position.csn, error);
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
        g_autoptr(GPtrArray) behind = list_news(course, cuts);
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
    g_autoptr(GPtrArray) news = list_news(course, cuts);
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
    g_autoptr(GPtrArray) news = list_news(course, cuts);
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
    g_autoptr(GArray) records = g_array_new(FALSE, FALSE, sizeof(Ddl));
    g_array_set_clear_func(records, (GDestroyNotify)ddl_clear);
    Course course = {{.next = course_next, .wait = course_wait, .rewind = course_rewind},
                     .follower = follower,
                     .records = records};
    bool ok = take_cuts_patiently(&course, true, error);
    while (ok && !follower->ending)
        ok = apply_until(&course, CSN_NEVER, error) && take_cuts_patiently(&course, false, error);
    g_clear_pointer(&course.bookmark, bookmark_free);
    return ok;
}
