/* One thread applies. The role's own passes its progress on to the runner, and turns a STOP into a
 * last commit, so that the checkpoint which INFO then shows is the target's. */
#include "service/groups/replicat.h"

#include "engine/replicat/follow.h"
#include "service/groups/begin.h"
#include "trail/trail.h"

enum {
    TICK_MS = 50,
    GRACE_MICROSECONDS = 5000000, /* for the last commit; after that it is rolled back */
    LAST_LOOK_SECONDS = 3,
};

typedef struct {
    GroupRun *run;
    Follower follower;
    char *trail;
    Discards *discards;
    GError *failure;
    Stop *done;

    GArray *reported; /* Counts, by route */
    Checkpoint checkpoint;
} Replicat;

static void replicat_clear(Replicat *replicat)
{
    Job *job = replicat->follower.job;
    if (job->delivery)
        delivery_free(job->delivery);
    g_clear_pointer(&replicat->discards, discards_free);
    g_clear_pointer(&replicat->follower.outlets, outlets_free);
    g_clear_pointer(&replicat->follower.input, change_reader_free);
    job_free(job);
    g_free(replicat->trail);
    g_array_unref(replicat->reported);
    stop_free(replicat->done);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Replicat, replicat_clear)

/* Sets the follower's input, and the job's source. */
static bool open_input(Replicat *replicat, GError **error)
{
    const GroupRun *run = replicat->run;
    Follower *follower = &replicat->follower;
    const char *path = run->record->path;
    replicat->trail =
        text_is_url(path) ? g_strdup(path) : g_canonicalize_filename(path, run->home->path);
    follower->trail = text_is_url(path) ? NULL : replicat->trail;
    const char *source = trail_await_source(replicat->trail, run->stop, error);
    if (!source)
        return false;
    follower->job->source_identity = g_strdup(source);
    follower->job->source_driver = driver_for_identity(source);
    return (follower->input = trail_open_named(replicat->trail, follower->job->stop, error));
}

static bool find_beginning(const Replicat *replicat, Bookmark *bookmark, GError **error)
{
    const GroupRun *run = replicat->run;
    GroupRecord record = *run->record;
    if (record.begin == BEGIN_FIRST && run->parameters->settings->begin) {
        record.begin = BEGIN_TIME;
        record.begin_time = run->parameters->settings->begin;
    } else if (record.begin == BEGIN_FIRST && run->start.after) {
        record.begin = BEGIN_CSN;
        record.begin_csn = run->start.after + 1;
    }
    bookmark->source = intern(replicat->follower.job->source_identity);
    bookmark->placed = record.placed;
    return group_begin_position(&record, replicat->trail, run->stop, &bookmark->position,
                                &bookmark->after, error);
}

static bool refuse_bookmark(const Replicat *replicat, const char *problem, GError **error)
{
    const char *name = replicat->run->record->name;
    error_set(error, ERROR_GAP, "%s", problem);
    return error_hint(error,
                      "check the database and the trail; to begin anew, load the tables and ALTER "
                      "REPLICAT %s with EXTSEQNO and EXTRBA, or BEGIN",
                      name);
}

static Bookmark *read_bookmark(const Job *job, Stop *stop, GError **error)
{
    g_autoptr(Connection) target = job_open_target(job, stop, error);
    return target ? bookmark_read(target, job->pipeline, error) : NULL;
}

static bool write_bookmark(const Replicat *replicat, const Bookmark *bookmark, GError **error)
{
    const Job *job = replicat->follower.job;
    g_autoptr(Connection) target = job_open_target(job, replicat->run->stop, error);
    return target && (replicat->follower.placed
                          ? bookmark_place(target, job->pipeline, bookmark, error)
                          : bookmark_amend(target, job->pipeline, bookmark, NULL, error));
}

/* AFTERCSN is stored, so that a restart cannot bring back what it left out. */
static Bookmark *take_bookmark(Replicat *replicat, bool resumes, GError **error)
{
    const GroupRun *run = replicat->run;
    const Job *job = replicat->follower.job;
    g_autoptr(Bookmark) bookmark = read_bookmark(job, run->stop, error);
    if (!bookmark)
        return NULL;
    bool placed = !bookmark->exists || bookmark->placed != run->record->placed;
    replicat->follower.placed = placed;
    if (placed && resumes)
        refuse_bookmark(replicat, "the target no longer has this Replicat's checkpoint", error);
    else if (!placed && g_strcmp0(bookmark->source, job->source_identity) != 0)
        refuse_bookmark(replicat, "the trail now comes from another source database", error);
    if (*error || (placed && !find_beginning(replicat, bookmark, error)))
        return NULL;
    int64_t reached = resumes ? (int64_t)run->last->time : 0;
    if (reached && reached + G_USEC_PER_SEC < run->parameters->settings->begin) {
        error_set(error, ERROR_FAILED, "BEGIN in the parameters lies after the checkpoint");
        error_hint(error, "take it out; ALTER REPLICAT with BEGIN moves the checkpoint");
        return NULL;
    }
    if (run->start.after && run->start.after < bookmark->position.csn)
        log_warning("the Replicat stands at CSN %" G_GUINT64_FORMAT
                    " already, and does not go back to %" G_GUINT64_FORMAT,
                    bookmark->position.csn, run->start.after);
    bookmark->after = run->start.after ?: bookmark->after;
    return (!placed && !run->start.after) || write_bookmark(replicat, bookmark, error)
               ? g_steal_pointer(&bookmark)
               : NULL;
}

static Bookmark *await_bookmark(Replicat *replicat, bool resumes, GError **error)
{
    Backoff backoff = {0};
    Bookmark *bookmark;
    while (!(bookmark = take_bookmark(replicat, resumes, error))) {
        group_note_trouble(replicat->run, *error);
        if (!backoff_retry(&backoff, replicat->run->stop, error))
            break;
    }
    return bookmark;
}

Discards *replicat_open_discards(const GroupRun *run, Csn applied, GError **error)
{
    g_autofree char *name = g_ascii_strdown(run->record->name, -1);
    g_autofree char *path = g_strdup_printf("dirrpt/%s.dsc", name);
    return discards_open(&run->parameters->settings->discards, path, run->record->name, applied,
                         error);
}

static bool prepare(Replicat *replicat, GError **error)
{
    GroupRun *run = replicat->run;
    Follower *follower = &replicat->follower;
    Job *job = follower->job;
    const GroupStatus *last = run->last;
    if (!(follower->outlets = outlets_open(job, run->parameters, error)))
        return false;
    group_note_running(run);
    group_set_role_data(run, replicat);
    bool resumes = group_has_checkpoint(run->record, last);
    g_autoptr(Bookmark) bookmark =
        open_input(replicat, error) ? await_bookmark(replicat, resumes, error) : NULL;
    if (!bookmark || !(replicat->discards = replicat_open_discards(
                           run, follower->placed ? CSN_NEVER : bookmark->position.csn, error)))
        return false;
    delivery_new(job, follower->outlets, replicat->discards);
    if (run->start.skips_transaction)
        delivery_skip_next(job->delivery);

    /* The counts go on from where they were saved, and the position may not be flushed yet. */
    Progress *progress = job->progress;
    progress->counted = resumes ? (Position){last->csn, last->file, last->rba} : bookmark->position;
    progress->flushed.file = resumes ? last->needed_file : bookmark->position.file;
    progress->applied_time = resumes ? (int64_t)last->time : 0;
    replicat->checkpoint = (Checkpoint){.read = progress->counted,
                                        .time = progress->applied_time,
                                        .needed_file = progress->flushed.file};
    group_note_checkpoint(run, &replicat->checkpoint);
    log_info("reading %s from file %u, RBA %" G_GUINT64_FORMAT ", after CSN %" G_GUINT64_FORMAT,
             run->record->path, bookmark->position.file, bookmark->position.rba,
             MAX(bookmark->position.csn, bookmark->after));
    return group_save_status(run, error);
}

static void report_counts(GroupRun *run, const Route *route, Counts *reported)
{
    const Counts *counts = &route->progress->counts;
    if (memcmp(counts, reported, sizeof *counts) == 0)
        return;
    Tally news = {.discards = counts->discards - reported->discards,
                  .ignores = counts->ignores - reported->ignores,
                  .exceptions = counts->exceptions - reported->exceptions};
    for (ChangeKind kind = 0; kind <= CHANGE_TRUNCATE; kind++) {
        news.changes[kind] = counts->changes[kind] - reported->changes[kind];
        news.collisions[kind] = counts->collisions[kind] - reported->collisions[kind];
    }
    group_count(run, group_counter(run, route->whole->label, route->existing->label, NULL), &news);
    *reported = *counts;
}

void replicat_report_counts(GroupRun *run, const GPtrArray *routes, GArray *reported)
{
    g_array_set_size(reported, routes->len);
    for (unsigned i = 0; i < routes->len; i++)
        report_counts(run, routes->pdata[i], &g_array_index(reported, Counts, i));
}

/* Lag is the age of the last record when it was applied, and grows while the next is held up. */
static void update_checkpoint(Replicat *replicat, const Progress *progress)
{
    Checkpoint *checkpoint = &replicat->checkpoint;
    bool moved = progress->counted.rba != checkpoint->read.rba ||
                 progress->counted.file != checkpoint->read.file;
    bool busy = !replicat->follower.waiting || progress->troubles[TROUBLE_TARGET];
    if (moved || busy)
        checkpoint->lag = progress->applied_time ? g_get_real_time() - progress->applied_time : 0;
    if (!replicat->follower.catching_up)
        checkpoint->read = progress->counted;
    checkpoint->time = progress->applied_time;
    checkpoint->needed_file = progress->flushed.file;
}

static void report(Replicat *replicat)
{
    GroupRun *run = replicat->run;
    const Job *job = replicat->follower.job;
    PROGRESS_LOCKED(job->progress);
    const char *held_up = job->progress->troubles[TROUBLE_TARGET];
    g_autoptr(GError) trouble =
        held_up ? g_error_new_literal(LOCKSTEP_ERROR, ERROR_RETRY, held_up) : NULL;
    update_checkpoint(replicat, job->progress);
    group_notes_begin(run);
    replicat_report_counts(run, job->routes, replicat->reported);
    group_note_trail_checkpoint(run, replicat->checkpoint);
    group_note_trouble(run, trouble);
    group_notes_end(run);
}

static gpointer work(gpointer data)
{
    Replicat *replicat = data;
    follow_run(&replicat->follower, &replicat->failure);
    stop_trigger(replicat->done);
    return NULL;
}

static void supervise(Replicat *replicat)
{
    Job *job = replicat->follower.job;
    GThread *worker = g_thread_new("replicat", work, replicat);
    gint64 deadline = 0;
    while (stop_sleep(replicat->done, TICK_MS, NULL)) {
        report(replicat);
        if (!stop_triggered(replicat->run->stop))
            continue;
        follow_end(&replicat->follower);
        deadline = deadline ?: g_get_monotonic_time() + GRACE_MICROSECONDS;
        PROGRESS_LOCKED(job->progress);
        if (g_get_monotonic_time() > deadline || job->progress->troubles[TROUBLE_TARGET])
            stop_trigger(job->stop);
    }
    g_thread_join(worker);
    report(replicat);
}

/* After a failure, only the target knows what has been committed. */
static void look_last(Replicat *replicat)
{
    g_autoptr(Stop) stop = stop_new(NULL);
    StopTimer *timer = stop_timer_start(stop, LAST_LOOK_SECONDS);
    g_autoptr(Bookmark) bookmark = read_bookmark(replicat->follower.job, stop, NULL);
    stop_timer_cancel(timer);
    if (!bookmark || !bookmark->exists)
        return;
    replicat->checkpoint.read = bookmark->position;
    group_note_checkpoint(replicat->run, &replicat->checkpoint);
    if (error_is(replicat->failure, ERROR_REJECTED))
        discards_rewind(replicat->discards, bookmark->position.csn, NULL);
}

static bool run_replicat(GroupRun *run, GError **error)
{
    if (!group_require_database(run, error))
        return false;
    const Settings *settings = run->parameters->settings;
    g_autoptr(Stop) abort = stop_new(NULL);
    g_auto(Replicat) replicat = {
        .run = run,
        .follower = {.job = job_new(NULL, run->database, NULL, abort),
                     .end = settings->ends_at_start ? g_get_real_time() : settings->end},
        .done = stop_new(NULL),
        .reported = g_array_new(FALSE, TRUE, sizeof(Counts)),
    };
    replicat.follower.job->pipeline = run->record->pipeline;
    replicat.follower.job->options.group_operations = settings->group_operations;
    bool ok = prepare(&replicat, error);
    if (ok)
        supervise(&replicat);
    group_set_role_data(run, NULL);
    if (!replicat.failure)
        return ok;
    look_last(&replicat);
    if (error_is(replicat.failure, ERROR_REJECTED))
        error_hint(&replicat.failure,
                   "mend the target and start again, say what to do with REPERROR, or leave the "
                   "transaction out with START REPLICAT %s, SKIPTRANSACTION",
                   run->record->name);
    return error_pass(error, &replicat.failure);
}

static bool send_replicat(GroupRun *run, const char *const *words, GString *reply, GError **error)
{
    bool handles = g_ascii_strcasecmp(words[0], "HANDLECOLLISIONS") == 0;
    if (!handles && g_ascii_strcasecmp(words[0], "NOHANDLECOLLISIONS") != 0)
        return false;
    if (words[1] && words[2])
        return error_set(error, ERROR_USAGE, "%s takes one table or wildcard at most", words[0]);
    Pattern *tables = words[1] ? group_parse_pattern(words[1], error) : pattern_new_any();
    if (!tables)
        return false;
    const Replicat *replicat = run->role_data;
    unsigned count = outlets_handle_collisions(replicat->follower.outlets, tables, handles);
    g_autofree char *text = g_strdup_printf(
        "%sHANDLECOLLISIONS is set for %s until %s stops; it has met %u such table%s so far.",
        handles ? "" : "NO", words[1] ?: "every table", run->record->name, count,
        count == 1 ? "" : "s");
    log_info("%s", text);
    g_string_append_printf(reply, "%s\n", text);
    return true;
}

/* A group that has never had a checkpoint needs neither its parameters nor its target. */
static bool remove_replicat(const Home *home, const GroupRecord *group, Stop *stop, GError **error)
{
    g_autoptr(Registry) registry = registry_open(home, error);
    g_auto(GroupStatus) status = {0};
    if (!registry || !registry_status(registry, group, &status, error))
        return false;
    if (!status.checkpoint_at)
        return true;
    g_autoptr(GroupSetup) setup = group_setup_read(home, group, error);
    if (!setup || !setup->database)
        return setup != NULL;
    g_autoptr(Connection) target = connection_open(setup->database, OPEN_WRITE, stop, error);
    g_autofree char *late = follow_late_name(group->pipeline);
    return target && ledger_remove(target, late, error) &&
           ledger_remove(target, group->pipeline, error);
}

const Role replicat_role = {
    .title = "Replicat",
    .run = run_replicat,
    .send = send_replicat,
    .remove = remove_replicat,
};
