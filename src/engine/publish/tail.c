#include "engine/publish/tail.h"

#include <errno.h>

#include "base/file.h"
#include "base/log.h"
#include "engine/filter/filter.h"
#include "engine/preflight.h"
#include "engine/publish/committed.h"
#include "engine/publish/envelope.h"
#include "engine/revise/watch.h"
#include "model/ddl.h"

enum {
    WAIT_MS = 200,
    EVENTS_PER_LOOK = 1024,
};

typedef struct {
    Scribe scribe;
    FILE *out;
    Stop *stop;
    Provenance provenance;
    ChangeFilter *filter; /* of a source */
    Csn after, goal;
    bool ends_with_trail;

    GHashTable *envelopes; /* by definition */
    bool has_warned;
    LogPosition passed;
    Arena token;
} Tail;

static bool fail_to_print(GError **error)
{
    return errno == EPIPE ? error_set(error, ERROR_STOPPED, "nobody reads the output")
                          : error_set_errno(error, "cannot write the output");
}

/* A tombstone says nothing that the delete before it has not. */
static bool print(Scribe *scribe, const TopicMessage *message, GError **error)
{
    FILE *out = ((Tail *)scribe)->out;
    return message->value.state != VALUE_SET ||
           (fwrite(message->value.data, message->value.size, 1, out) && putc('\n', out) != EOF) ||
           fail_to_print(error);
}

static bool take_change(Tail *tail, Event *event, Arena *arena, GError **error)
{
    Change *change = &event->change;
    if (is_ddl_table(change->table))
        return true;
    if (tail->filter && !change_filter_apply(tail->filter, change, event->log.csn, arena, error))
        return false;
    if (change->table && change->cascade && !tail->has_warned)
        log_warning(
            "a foreign key may have changed rows of %s; the source's log omits such changes, "
            "so they are not shown",
            change->table->label);
    tail->has_warned |= change->table && change->cascade;
    if (!change->table || change->cascade || event->log.csn <= tail->after)
        return true;
    Envelope *envelope = g_hash_table_lookup(tail->envelopes, change->table);
    if (!envelope)
        g_hash_table_insert(tail->envelopes, (Table *)change->table,
                            envelope = envelope_new(&tail->provenance, change->table, ""));
    return scribe_write(&tail->scribe, envelope, change, error);
}

static bool take_event(Tail *tail, Event *event, Arena *arena, GError **error)
{
    if (event->kind == EVENT_BEGIN) {
        scribe_begin(&tail->scribe, event, false);
        tail->scribe.place = -1;
    } else if (event_is_boundary(event)) {
        arena_reset(&tail->token);
        tail->passed = event->log;
        tail->passed.token = value_copy(&tail->token, event->log.token);
    }
    tail->scribe.place += event->kind == EVENT_CHANGE;
    return event->kind != EVENT_CHANGE || take_change(tail, event, arena, error);
}

static bool read_on(Tail *tail, ChangeReader *reader, GError **error)
{
    g_auto(Arena) arena = {0};
    for (unsigned count = 1; tail->passed.csn < tail->goal; count++) {
        Event event;
        arena_reset(&arena);
        if (!reader->next(reader, &arena, &event, error))
            return false;
        if (event.kind ? event.kind == EVENT_BEGIN && event.log.csn > tail->goal
                       : tail->ends_with_trail && !reader->behind)
            return true;
        if (!take_event(tail, &event, &arena, error))
            return false;
        if (event.kind && count % EVENTS_PER_LOOK)
            continue;
        if (!(fflush(tail->out) == 0 || fail_to_print(error)) || !stop_check(tail->stop, error) ||
            (reader->confirm && tail->passed.token.state &&
             !reader->confirm(reader, &tail->passed, error)) ||
            (!event.kind && !reader->wait(reader, WAIT_MS, error)))
            return false;
    }
    return true;
}

static bool run(Tail *tail, ChangeReader *reader, const Driver *driver, const Endpoint *source,
                GError **error)
{
    Notation notation;
    notation_parse(NULL, &notation, NULL);
    tail->provenance = provenance_of(driver, source, "lockstep", notation);
    tail->scribe.deliver = print;
    tail->envelopes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)envelope_free);
    g_autoptr(GError) cause = NULL;
    if (read_on(tail, reader, &cause) && fflush(tail->out) != 0)
        fail_to_print(&cause);
    g_hash_table_unref(tail->envelopes);
    scribe_clear(&tail->scribe);
    arena_clear(&tail->token);
    return !cause || error_is(cause, ERROR_STOPPED) || error_pass(error, &cause);
}

bool tail_trail(ChangeReader *trail, Position start, const char *identity, const Endpoint *source,
                bool follows, FILE *out, Stop *stop, GError **error)
{
    g_autoptr(ChangeReader) reader = committed_reader_new(trail, stop);
    Tail tail = {.out = out, .stop = stop, .goal = CSN_NEVER, .ends_with_trail = !follows};
    return reader->rewind(reader, start, error) &&
           run(&tail, reader, driver_for_identity(identity), source, error);
}

static ChangeReader *open_now(Job *job, Connection *source, Tail *tail, bool *prepared,
                              GError **error)
{
    const SourceOps *ops = source->driver->source;
    g_autoptr(Report) report = report_new();
    Intent intent = {.routes = job->routes,
                     .pipeline = job->pipeline,
                     .catalog = job->catalog,
                     .source = source};
    filters_check(job, report);
    if (!ops->check(source, &intent, report, error) || !preflight_passed(report, error))
        return NULL;
    *prepared = true;
    if (!ops->prepare(source, job->pipeline, job->routes, &tail->token, &tail->passed, error) ||
        !watch_check(job, source, error))
        return NULL;
    source->known_at = tail->passed.csn;
    return (ops->open_briefly ?: ops->open)(source, job->pipeline, job->routes, &tail->passed,
                                            error);
}

static ChangeReader *open_past(Job *job, Connection *source, Tail *tail, bool follows,
                               GError **error)
{
    const SourceOps *ops = source->driver->source;
    if (!ops->look_back) {
        error_set(error, ERROR_FAILED, "%s keeps no past changes", source->version);
        error_hint(error, "leave out --scn, and add --follow");
        return NULL;
    }
    source->known_at = tail->after = job->options.scn;
    return follows || ops->barrier(source, &tail->goal, error)
               ? ops->look_back(source, NULL, job->routes, &(LogPosition){.csn = tail->after},
                                error)
               : NULL;
}

bool tail_source(Job *job, bool follows, FILE *out, bool *prepared, GError **error)
{
    g_autoptr(Connection) source = job_open_source(job, job->stop, error);
    if (source && !source->driver->source)
        return error_set(error, ERROR_FAILED, "%s cannot be a source", source->version);
    if (!source || !job_resolve(job, source, source->driver, error))
        return false;
    source->spool = scratch_folder();
    g_autoptr(ChangeFilter) filter = change_filter_new(job, error);
    Tail tail = {.out = out, .stop = job->stop, .filter = filter, .goal = CSN_NEVER};
    g_autoptr(ChangeReader) reader = !filter ? NULL
                                     : job->options.scn
                                         ? open_past(job, source, &tail, follows, error)
                                         : open_now(job, source, &tail, prepared, error);
    if (!reader) {
        arena_clear(&tail.token);
        return false;
    }
    if (follows)
        log_info("following %s", job->source->url);
    return run(&tail, reader, source->driver, job->source, error) ||
           (error_is(*error, ERROR_SCHEMA) &&
            error_hint(error, "run it again; the trail of a pipeline follows schema changes"));
}
