#include "engine/replicat/course.h"

#include "engine/apply/apply.h"
#include "model/ddl.h"
#include "model/onsets.h"

enum {
    LOOK_MICROSECONDS = 3000000 /* between two looks for new cuts */
};

GPtrArray *course_list_news(const Course *course, GHashTable *cuts)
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
    g_autoptr(GPtrArray) news = cuts ? course_list_news(course, cuts) : NULL;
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

bool course_apply(Course *course, Csn goal, GError **error)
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

Course course_new(Follower *follower)
{
    GArray *records = g_array_new(FALSE, FALSE, sizeof(Ddl));
    g_array_set_clear_func(records, (GDestroyNotify)ddl_clear);
    return (Course){{.next = course_next, .wait = course_wait, .rewind = course_rewind},
                    .follower = follower,
                    .records = records};
}

void course_clear(Course *course)
{
    g_array_unref(course->records);
    g_clear_pointer(&course->bookmark, bookmark_free);
}
