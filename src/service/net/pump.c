#include "service/net/pump.h"

#include "service/groups/begin.h"
#include "service/groups/extract/extractor.h"
#include "service/net/feed.h"
#include "service/net/peer.h"
#include "trail/record.h"

enum {
    MEGABYTE = 1024 * 1024,
};

#define FEED(pump, i) (&g_array_index((pump)->feeds, Feed, i))

/* The checkpoint of the feed that is furthest behind; NULL until all have one. */
static const Checkpoint *hindmost(const Pump *pump)
{
    const Checkpoint *last = NULL;
    for (unsigned i = 0; i < pump->feeds->len; i++) {
        const Position *read = &FEED(pump, i)->checkpoint.read;
        if (!FEED(pump, i)->has_checkpoint)
            return NULL;
        if (!last || address_before((Address){read->file, read->rba},
                                    (Address){last->read.file, last->read.rba}))
            last = &FEED(pump, i)->checkpoint;
    }
    return last;
}

void pump_note(Pump *pump)
{
    const GError *trouble = NULL;
    for (unsigned i = 0; i < pump->feeds->len; i++)
        trouble = trouble ?: FEED(pump, i)->trouble;
    if (trouble || pump->troubled) /* otherwise it may be the Extract's own */
        group_note_trouble(pump->run, trouble);
    pump->troubled = trouble != NULL;
    const Checkpoint *checkpoint = hindmost(pump);
    if (checkpoint && pump->forwards)
        pump->run->forwarded = checkpoint->read.csn;
    /* While one is held up, the checkpoint's age shows for how long. */
    if (checkpoint && !trouble && !pump->forwards)
        group_note_trail_checkpoint(pump->run, *checkpoint);
}

bool pump_purge(Pump *pump, GError **error)
{
    if (!pump->forwards)
        return true;
    group_notes_begin(pump->run);
    const Checkpoint *checkpoint = hindmost(pump);
    uint32_t file =
        checkpoint && checkpoint->needed_file > pump->purged ? checkpoint->needed_file : 0;
    pump->purged = file ?: pump->purged;
    group_notes_end(pump->run);
    /* The write checkpoints are what tells a lost trail from a new one. */
    return !file || (group_save_status(pump->run, error) && trail_purge(pump->prefix, file, error));
}

/* Says each cause once, however often it is tried again. */
static bool bear_with(Feed *feed, Backoff *backoff, GError **error)
{
    if (!error_is(*error, ERROR_STOPPED))
        error_context(error, "cannot write the trail %s", feed->output->name);
    if (!error_is(*error, ERROR_RETRY) && !error_is(*error, ERROR_NO_SPACE))
        return false;
    Pump *pump = feed->pump;
    group_notes_begin(pump->run);
    if (!feed->trouble || !g_str_equal(feed->trouble->message, (*error)->message))
        log_warning("%s\nit is tried again until it works", (*error)->message);
    g_clear_error(&feed->trouble);
    feed->trouble = g_steal_pointer(error);
    pump_note(pump);
    group_notes_end(pump->run);
    return backoff_pause(backoff, pump->stop, error);
}

static gpointer run_feed(gpointer data)
{
    Feed *feed = data;
    Backoff backoff = {0};
    while (!feed_carry(feed, &feed->failure) && bear_with(feed, &backoff, &feed->failure))
        ;
    if (feed->failure)
        stop_trigger(feed->pump->stop);
    return NULL;
}

static bool add_feed(Pump *pump, const Output *output, GError **error)
{
    const GroupRun *run = pump->run;
    const char *name = run->record->name;
    bool local = output->kind == OUTPUT_TRAIL;
    if (!local && output->kind != OUTPUT_REMOTE_TRAIL)
        return error_set(error, ERROR_FAILED, "%s: %s can write only an EXTTRAIL or an RMTTRAIL",
                         output->origin, name);
    const TrailRecord *trail = group_find_trail(run, output, error);
    if (!trail)
        return false;
    g_autofree char *input = home_real_path(run->home, pump->prefix);
    g_autofree char *own = home_real_path(run->home, output->name);
    if (local && g_str_equal(input, own))
        return error_set(error, ERROR_FAILED, "%s: %s cannot write the trail that it reads",
                         output->origin, name);
    /* The registry has one record for a path, so it could not tell which host has had what. */
    for (unsigned i = 0; i < pump->feeds->len; i++) {
        if (group_find_trail(run, FEED(pump, i)->output, NULL) != trail)
            continue;
        error_set(error, ERROR_FAILED, "%s: the trail %s is named twice", output->origin,
                  output->name);
        return error_hint(error, "give each output a name of its own, even on another host");
    }
    Feed feed = {
        .pump = pump,
        .number = (int)pump->feeds->len,
        .output = output,
        .claim = {.path = output->name,
                  .pump = name,
                  .pipeline = run->record->pipeline,
                  .file_size = ((uint64_t)output->megabytes ?: trail->megabytes) * MEGABYTE,
                  .rollovers = run->record->rollovers,
                  .may_start = !trail->written_at},
        .written = {.file = trail->file, .rba = trail->rba},
        .counted = CSN_NEVER,
    };
    g_array_append_val(pump->feeds, feed);
    return true;
}

/* Finds where a new output begins, and whether the operator has moved the pump there. */
static bool find_origin(Pump *pump, bool resumes, Arena *arena, GError **error)
{
    const GroupRun *run = pump->run;
    GroupRecord record = *run->record;
    bool moved = !resumes && record.begin != BEGIN_FIRST;
    if (run->start.after || resumes) {
        record.begin = BEGIN_CSN;
        record.begin_csn = (run->start.after ?: run->last->csn) + 1;
        moved = run->start.after;
    } else if (!moved && run->parameters->settings->begin) {
        record.begin = BEGIN_TIME;
        record.begin_time = run->parameters->settings->begin;
        moved = true;
    }
    Position position = {0};
    Csn after = 0;
    if (pump->forwards) /* where it begins is the Extract's affair */
        moved = run->last->placed != record.placed;
    else if (!group_begin_position(&record, pump->prefix, pump->stop, &position, &after, error))
        return false;
    g_autoptr(ChangeReader) reader = trail_reader_open(pump->prefix, pump->stop, error);
    if (!reader || !seek_boundary(reader, pump->prefix, MAX(position.csn, after), true, arena,
                                  &pump->origin, error))
        return false;
    pump->floor = moved ? pump->origin.log.csn : 0;
    return true;
}

static bool prepare(Pump *pump, Arena *arena, GError **error)
{
    GroupRun *run = pump->run;
    const GArray *outputs = run->parameters->settings->outputs;
    if (!outputs->len) {
        error_set(error, ERROR_FAILED, "the parameters of %s name no trail", run->record->name);
        return error_hint(error, "add RMTHOST and RMTTRAIL, or EXTTRAIL");
    }
    bool begins = false;
    for (unsigned i = 0; i < outputs->len; i++) {
        if (!add_feed(pump, &g_array_index(outputs, Output, i), error))
            return false;
        begins |= FEED(pump, i)->claim.may_start;
    }
    if (!pump->forwards)
        group_note_running(run);
    bool resumes = !pump->forwards && group_has_checkpoint(run->record, run->last);
    if (resumes && !intake_has_files(pump->prefix))
        return error_set(error, ERROR_GAP, "the trail %s has no files any more", pump->prefix);
    if (!(pump->source = trail_await_source(pump->prefix, pump->stop, error)) ||
        ((begins || !resumes || run->start.after) && !find_origin(pump, resumes, arena, error)))
        return false;
    for (unsigned i = 0; i < outputs->len; i++) {
        FEED(pump, i)->claim.source = pump->source;
        FEED(pump, i)->claim.start = pump->origin.log;
    }
    /* The statistics were saved with the checkpoint, which with several is only the hindmost's. */
    if (resumes && outputs->len == 1)
        FEED(pump, 0)->counted = run->last->csn;
    return true;
}

static bool pump_run(Pump *pump, Stop *stop, GError **error)
{
    g_autoptr(Stop) own = pump->stop = stop_new(stop);
    g_autoptr(GArray) feeds = pump->feeds = g_array_new(FALSE, FALSE, sizeof(Feed));
    g_auto(Arena) arena = {0};
    if (!prepare(pump, &arena, error))
        return false;
    for (unsigned i = 0; i < feeds->len; i++)
        FEED(pump, i)->thread = g_thread_new("feed", run_feed, FEED(pump, i));
    for (unsigned i = 0; i < feeds->len; i++)
        g_thread_join(FEED(pump, i)->thread);
    g_autoptr(GError) failure = NULL;
    for (unsigned i = 0; i < feeds->len; i++) {
        g_autoptr(GError) cause = FEED(pump, i)->failure;
        g_clear_error(&FEED(pump, i)->trouble);
        if (cause && (!failure || error_is(failure, ERROR_STOPPED))) {
            g_clear_error(&failure);
            failure = g_steal_pointer(&cause);
        }
    }
    return !failure || error_pass(error, &failure);
}

bool pump_forward(GroupRun *run, const char *prefix, const _Atomic Csn *until, Stop *stop,
                  GError **error)
{
    return pump_run(&(Pump){.run = run, .prefix = prefix, .forwards = true, .until = until}, stop,
                    error);
}

static bool run_pump(GroupRun *run, GError **error)
{
    if (run->start.skips_transaction)
        return error_set(error, ERROR_FAILED,
                         "SKIPTRANSACTION is for a Replicat; a pump takes "
                         "AFTERCSN");
    if (text_is_url(run->record->path))
        return error_set(error, ERROR_FAILED, "only a Replicat can read a trail in Kafka");
    const Settings *settings = run->parameters->settings;
    g_autofree char *prefix = home_file(run->home, run->record->path);
    Pump pump = {.run = run,
                 .prefix = prefix,
                 .end = settings->ends_at_start ? g_get_real_time() : settings->end,
                 .ends_at_eof = settings->ends_at_start};
    return pump_run(&pump, run->stop, error);
}

const Role pump_role = {.title = "pump", .run = run_pump, .remove = extractor_remove};
