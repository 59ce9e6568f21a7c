/* Between the source's reader and the trail. It leaves out what the Extract does not want, and puts
 * in a new table's rows, as one transaction at the cut of the snapshot that they come from. */
#include "engine/load/snapshot.h"
#include "engine/revise/watch.h"
#include "model/onsets.h"
#include "service/groups/extract/extractor.h"
#include "service/run/keeper.h"

enum {
    POLL_MS = 250
};

struct Tap {
    CaptureTap tap;
    RowSink sink;
    Extractor *extractor;
    GHashTable *passed_over; /* a set of tables' ids */
    Onsets *onsets;
    int64_t end; /* END, or 0 */

    /* The names of tables that the log has created or renamed, as far as it tells. Capture stops
     * at a new one, so that the trail stays behind the cut of that table's rows. */
    GHashTable *moved;
    unsigned moved_count;

    TrailWriter *writer;
    Event begin; /* of the open transaction, while the trail lacks it */
    bool skipping;
    Csn open; /* the transaction that is, or CSN_NEVER */
    Herald *herald;

    Job *seeds; /* a fork with the routes whose rows are coming */
    Connection *snapshot;
    Csn cut;
    bool seeded;
    const Table *seeding;
};

static bool put_change(Tap *tap, const Event *event, GError **error)
{
    Event begin = tap->begin;
    tap->begin.kind = EVENT_NONE;
    return (!begin.kind || trail_writer_append(tap->writer, &begin, error)) &&
           (!event || trail_writer_append(tap->writer, event, error));
}

static bool put_rows(RowSink *sink, const Value *values, size_t count, G_GNUC_UNUSED size_t bytes,
                     GError **error)
{
    Tap *tap = (Tap *)((char *)sink - offsetof(Tap, sink));
    Event event = {.kind = EVENT_CHANGE, .log.csn = tap->cut, .change.table = tap->seeding};
    for (size_t i = 0; i < count; i++) {
        event.change.after = values + i * tap->seeding->column_count;
        if (!put_change(tap, &event, error))
            return false;
    }
    return true;
}

static bool put_notices(Tap *tap, Csn csn, GError **error)
{
    for (Event event; herald_next(tap->herald, csn, &event);)
        if (!put_change(tap, &event, error))
            return false;
    return true;
}

/* Where the source has no transaction, they get one of their own. */
static bool put_notices_alone(Tap *tap, const Event *boundary, GError **error)
{
    tap->begin = (Event){.kind = EVENT_BEGIN, .log = boundary->log, .time = boundary->time};
    Event commit = {.kind = EVENT_COMMIT, .log = boundary->log, .time = boundary->time};
    return put_notices(tap, boundary->log.csn, error) &&
           (tap->begin.kind || trail_writer_append(tap->writer, &commit, error));
}

static bool put_tables(Tap *tap, GError **error)
{
    if (!put_notices(tap, tap->cut, error))
        return false;
    for (unsigned i = 0; i < tap->seeds->routes->len; i++) {
        Event event;
        if (herald_create(tap->herald, tap->seeds->routes->pdata[i], tap->cut, &event) &&
            !put_change(tap, &event, error))
            return false;
    }
    for (unsigned i = 0; i < tap->seeds->routes->len; i++) {
        tap->seeding = ((const Route *)tap->seeds->routes->pdata[i])->source;
        g_autoptr(GError) cause = NULL;
        if (tap->snapshot->driver->snapshot->read(tap->snapshot, tap->seeding, (Chunk){0},
                                                  &tap->sink, &cause))
            continue;
        if (error_is(cause, ERROR_RETRY)) /* it needs another snapshot */
            cause->code = ERROR_SCHEMA;
        error_context(&cause, "reading the rows of the new table %s", tap->seeding->label);
        return error_pass(error, &cause);
    }
    return true;
}

/* `next` is the first event at or past the cut. */
static bool seed(Tap *tap, const Event *next, GError **error)
{
    tap->seeded = true;
    if (tap->cut <= (Csn)tap->extractor->record.skip_to)
        return true;
    tap->begin = (Event){.kind = EVENT_BEGIN, .log = next->log, .time = next->time};
    if (next->kind == EVENT_BEGIN && next->log.csn == tap->cut)
        return put_change(tap, NULL, error) && put_tables(tap, error);

    if (!trail_writer_sync(tap->writer, error))
        return false;
    g_auto(Arena) arena = {0};
    Event commit = {.kind = EVENT_COMMIT, .time = next->time};
    commit.log = next->log.csn == tap->cut ? next->log : *trail_writer_durable(tap->writer);
    commit.log.token = value_copy(&arena, commit.log.token);
    commit.log.csn = tap->begin.log.csn = tap->cut;
    if (!put_tables(tap, error))
        return false;
    if (tap->begin.kind)
        return true;
    commit.tokens = onsets_take(tap->onsets, tap->cut);
    return trail_writer_append(tap->writer, &commit, error);
}

/* Before each event that lies between transactions, or begins one. */
static bool pass_between(Tap *tap, const Event *event, GError **error)
{
    if (g_hash_table_size(tap->moved) > tap->moved_count &&
        event->log.csn > tap->extractor->pipeline.job->known_at) {
        tap->extractor->revised = true;
        return error_set(error, ERROR_SCHEMA, "a table was created, renamed or dropped");
    }
    if (event->log.csn >= tap->extractor->pipeline.job->known_at)
        g_hash_table_remove_all(tap->moved);
    tap->moved_count = g_hash_table_size(tap->moved);
    if (tap->end && event->kind == EVENT_BEGIN && event->time > tap->end)
        return error_set(error, ERROR_STOPPED, "its END has come");
    if (tap->snapshot && trail_writer_durable(tap->writer)->csn >= tap->cut)
        g_clear_pointer(&tap->snapshot, connection_close);
    return true;
}

/* Once one transaction is taken all later ones are, whatever the source's clock does. */
static bool decide(Tap *tap, const Event *begin, GError **error)
{
    ExtractRecord *record = &tap->extractor->record;
    /* MariaDB's times are whole seconds. */
    int64_t time = begin->time % G_USEC_PER_SEC ? begin->time : begin->time + G_USEC_PER_SEC - 1;
    tap->skipping = begin->log.csn <= (Csn)record->skip_to || time < record->skip_before;
    if (tap->skipping || !record->skip_before)
        return true;
    record->skip_before = 0;
    record->skip_to = (json_int_t)begin->log.csn - 1;
    return extractor_save_record(tap->extractor, error);
}

static bool take_change(Tap *tap, Event *event, GError **error)
{
    const uint64_t *id = &event->change.table->id;
    if (tap->skipping ||
        (g_hash_table_size(tap->passed_over) && g_hash_table_contains(tap->passed_over, id))) {
        event->kind = EVENT_NONE;
        return true;
    }
    return herald_upgrade(tap->herald, event, error) && put_change(tap, NULL, error);
}

/* Capture may drop an idle position for a later one, so one with onsets is written here. */
static bool tell_onsets(Tap *tap, Event *boundary, GError **error)
{
    Event told = *boundary;
    told.tokens = onsets_take(tap->onsets, told.log.csn);
    if (told.kind == EVENT_IDLE)
        return !told.tokens.size || trail_writer_append(tap->writer, &told, error);
    *boundary = told;
    return true;
}

static bool take(CaptureTap *base, Event *event, GError **error)
{
    Tap *tap = (Tap *)base;
    if (event->kind == EVENT_CHANGE)
        return take_change(tap, event, error);
    if (event->kind == EVENT_ABANDON) {
        herald_rewind(tap->herald, tap->open - 1);
        return true;
    }
    if (event->kind != EVENT_BEGIN) {
        Progress *progress = tap->extractor->pipeline.job->progress;
        PROGRESS_LOCKED(progress);
        progress->applied_time = event->time;
    }
    if (event->kind == EVENT_COMMIT) {
        tap->open = CSN_NEVER;
        event->kind = tap->begin.kind ? EVENT_IDLE : EVENT_COMMIT;
        return tell_onsets(tap, event, error);
    }
    bool seeds = !tap->seeded && event->log.csn >= tap->cut;
    if (!pass_between(tap, event, error) || (seeds && !seed(tap, event, error)))
        return false;
    if (event->kind != EVENT_BEGIN)
        return put_notices_alone(tap, event, error) && tell_onsets(tap, event, error);
    tap->open = event->log.csn;
    if (!seeds || event->log.csn > tap->cut || tap->cut <= (Csn)tap->extractor->record.skip_to)
        tap->begin = *event;
    event->kind = EVENT_NONE;
    return decide(tap, event, error) && put_notices(tap, tap->open, error);
}

static void begin_session(CaptureTap *base, Connection *source, TrailWriter *writer)
{
    Tap *tap = (Tap *)base;
    source->moved = tap->moved;
    tap->writer = writer;
    Csn durable = trail_writer_durable(writer)->csn;
    tap->seeded = durable >= tap->cut;
    herald_rewind(tap->herald, durable);

    /* A new table has an onset too: its rows would double those of an earlier load. */
    const GPtrArray *routes = tap->extractor->pipeline.job->routes;
    g_clear_pointer(&tap->onsets, onsets_free);
    tap->onsets = onsets_new();
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (route->source && route->if_exists != (IfExists)ROWS_PASSED_OVER &&
            route->valid_from >= durable && route->valid_from > (Csn)tap->extractor->record.skip_to)
            onsets_add(tap->onsets, route->source, route->valid_from);
    }
}

static bool take_snapshot(Tap *tap, GError **error)
{
    Extractor *extractor = tap->extractor;
    Job *job = extractor->pipeline.job;
    /* Their transaction needs a CSN that the trail has not passed. */
    while ((tap->snapshot = snapshot_open(tap->seeds, extractor->stop, &tap->cut, error)) &&
           tap->cut <= extractor->captured) {
        g_clear_pointer(&tap->snapshot, connection_close);
        if (!stop_sleep(extractor->stop, POLL_MS, error))
            return false;
    }
    g_autoptr(Connection) source =
        tap->snapshot ? job_open_source(job, extractor->stop, error) : NULL;
    if (!source || !watch_check(job, source, error))
        return false;
    for (unsigned i = 0; i < tap->seeds->routes->len; i++) {
        Route *route = tap->seeds->routes->pdata[i];
        Followed *followed = baseline_find(job->baseline, route->whole->id);
        route->valid_from = followed->valid_from = tap->cut;
        route->if_exists = followed->if_exists = (IfExists)ROWS_COMING;
    }
    return keeper_save(extractor->pipeline.state, job, true, error);
}

/* Where ids are only names, a table has had others. */
static void add_ids(GHashTable *set, const Route *route)
{
    g_hash_table_add(set, &route->whole->id);
    for (unsigned i = 0; i < route->revisions->len; i++)
        g_hash_table_add(set, &((const Revision *)route->revisions->pdata[i])->before->id);
}

Tap *tap_open(Extractor *extractor, GHashTable *moved, GError **error)
{
    Job *job = extractor->pipeline.job;
    g_autoptr(Tap) tap = g_new(Tap, 1);
    *tap = (Tap){
        .tap = {begin_session, take},
        .sink.rows = put_rows,
        .extractor = extractor,
        .passed_over = g_hash_table_new(g_int64_hash, g_int64_equal),
        .end = extractor->parameters->settings->end,
        .moved = moved,
        .moved_count = g_hash_table_size(moved),
        .seeds = job_fork_bare(job),
    };
    tap->seeds->routes = g_ptr_array_new();
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        if (route->if_exists == (IfExists)ROWS_PASSED_OVER)
            add_ids(tap->passed_over, route);
        if (route->if_exists == (IfExists)ROWS_DUE)
            g_ptr_array_add(tap->seeds->routes, route);
    }
    if (tap->seeds->routes->len && !take_snapshot(tap, error))
        return NULL;
    return (tap->herald = herald_open(extractor, error)) ? g_steal_pointer(&tap) : NULL;
}

CaptureTap *tap_for_capture(Tap *tap)
{
    return &tap->tap;
}

void tap_free(Tap *tap)
{
    g_clear_pointer(&tap->snapshot, connection_close);
    g_clear_pointer(&tap->herald, herald_free);
    job_free(tap->seeds);
    g_hash_table_unref(tap->passed_over);
    g_clear_pointer(&tap->onsets, onsets_free);
    g_free(tap);
}
