/* One output of a pump, over one connection. The trail that it writes says where to go on: all up
 * to the CSN of its durable end is passed over. The checkpoint, which follows the receipts, only
 * guards the input against purging, so it may be as old as it likes. */
#include "service/net/feed.h"

#include <inttypes.h>

#include "service/groups/accounts.h"
#include "service/net/omissions.h"
#include "trail/record.h"

enum {
    EVENTS_PER_CHECK = 1024,
    FLUSH_MICROSECONDS = 100000, /* through a backlog of which little is selected */
    RECEIPT_WAIT_MS = 5,
    IDLE_WAIT_MS = 250,
};

/* A parcel that awaits its receipt. */
typedef struct {
    uint64_t number;
    Checkpoint checkpoint;
    GArray *counts; /* from accounts_take */
} Sent;

typedef struct {
    Feed *feed;
    Carrier *carrier;
    Omissions *omissions;
    Csn held; /* the output needs nothing up to here */
    Csn transaction, reached;
    bool ended;

    /* A transaction's begin waits for its first selected change. One with none becomes an idle
     * position, and of those only the newest is sent. */
    Event begin, idle;
    Arena idle_arena;
    bool sending; /* the output has an open transaction */

    bool unsent;
    gint64 flushed_at;
    uint64_t parcels;
    Checkpoint appended; /* the last boundary that the carrier was given */
    GQueue sent;
    Accounts *accounts; /* each is the `user` of its mapping */
} Session;

static bool account_for(void *data, const Mapping *mapping, const Event *event,
                        const Mapped *mapped, GError **error)
{
    Session *session = data;
    const Feed *feed = session->feed;
    if (!mapping)
        return session->transaction <= session->held ||
               omissions_note(session->omissions, event->change.table, error);
    if (mapped->verdict >= MAPPED_UNTESTED) {
        mapped_fail(&event->change, mapping, mapped->reason, error);
        return error_context(error, "at CSN %" PRIu64, session->transaction);
    }
    if (session->transaction <= feed->counted)
        return true;
    if (!mapping->user)
        ((Mapping *)mapping)->user = accounts_add(
            session->accounts, group_counter(feed->pump->run, mapping->source->label,
                                             mapping->mapped->label, feed->output->name));
    Tally *tally = accounts_charge(session->accounts, mapping->user);
    tally->ignores += mapped->verdict == MAPPED_IGNORED;
    for (unsigned i = 0; mapped->verdict == MAPPED_CHANGES && i < mapped->count; i++)
        tally->changes[mapped->changes[i].kind]++;
    return true;
}

static void sent_free(gpointer data)
{
    g_array_unref(((Sent *)data)->counts);
    g_free(data);
}

static bool append(Session *session, const Event *event, GError **error)
{
    session->unsent = true;
    if (!event_is_boundary(event))
        return carrier_append(session->carrier, event, error);
    Checkpoint *appended = &session->appended;
    appended->read = event->next;
    appended->needed_file = event->next.file;
    appended->time = event->time ?: appended->time;
    session->idle.kind = EVENT_NONE;
    Event boundary = *event;
    boundary.tokens = omissions_tell(session->omissions, event->log.csn);
    return carrier_append(session->carrier, &boundary, error);
}

static bool append_idle(Session *session, GError **error)
{
    Event idle = session->idle;
    return !idle.kind || append(session, &idle, error);
}

static void hold_idle(Session *session, const Event *boundary)
{
    if (boundary->log.csn < session->held)
        return;
    arena_reset(&session->idle_arena);
    session->idle = (Event){
        .kind = EVENT_IDLE, .log = boundary->log, .time = boundary->time, .next = boundary->next};
    session->idle.log.token = value_copy(&session->idle_arena, boundary->log.token);
}

static bool take_event(Session *session, const Event *event, GError **error)
{
    if (event->kind == EVENT_CHANGE) {
        if (session->transaction <= session->held)
            return true;
        if (!session->sending &&
            !(append_idle(session, error) && append(session, &session->begin, error)))
            return false;
        session->sending = true;
        return append(session, event, error);
    }
    int64_t end = session->feed->pump->end;
    if (end && !session->transaction && event->time >= end)
        return session->ended = true;
    if (event->kind == EVENT_BEGIN) {
        session->begin = *event;
        session->transaction = event->log.csn;
        return true;
    }
    if (event->tokens.size && !omissions_hear(session->omissions, event->tokens, error))
        return false;
    bool sent = session->sending;
    accounts_end_transaction(session->accounts, event->kind == EVENT_COMMIT);
    session->sending = false;
    session->transaction = 0;
    if (event->kind != EVENT_ABANDON)
        session->reached = event->log.csn;
    if (sent || (event->kind == EVENT_BARRIER && event->log.csn >= session->held))
        return append(session, event, error);
    if (event->kind != EVENT_ABANDON)
        hold_idle(session, event);
    return true;
}

static bool flush(Session *session, GError **error)
{
    session->flushed_at = g_get_monotonic_time();
    if (!append_idle(session, error))
        return false;
    if (!session->unsent)
        return true;
    Sent *sent = g_new(Sent, 1);
    *sent = (Sent){++session->parcels, session->appended, accounts_take(session->accounts)};
    g_queue_push_tail(&session->sent, sent);
    session->unsent = false;
    return carrier_flush(session->carrier, error);
}

static void take_receipt(Session *session, const Receipt *receipt)
{
    Feed *feed = session->feed;
    GroupRun *run = feed->pump->run;
    group_notes_begin(run);
    bool news = false;
    for (Sent *sent;
         (sent = g_queue_peek_head(&session->sent)) && sent->number <= receipt->parcels;) {
        accounts_count(run, sent->counts);
        feed->checkpoint = sent->checkpoint;
        feed->checkpoint.lag =
            sent->checkpoint.time ? g_get_real_time() - sent->checkpoint.time : 0;
        feed->counted = MAX(feed->counted, sent->checkpoint.read.csn);
        news = feed->has_checkpoint = true;
        sent_free(g_queue_pop_head(&session->sent));
    }
    if (news) {
        group_note_written(run, feed->output->name, feed->written = receipt->end);
        if (feed->trouble)
            log_info("the trail %s is being written again", feed->output->name);
        g_clear_error(&feed->trouble);
    }
    if (news || !session->sent.length)
        pump_note(feed->pump);
    group_notes_end(run);
}

static bool check_not_ahead(const Session *session, GError **error)
{
    if (session->reached >= session->held)
        return true;
    error_set(error, ERROR_GAP,
              "it has reached CSN %" PRIu64 ", but %s, from which it was written, ends at %" PRIu64,
              session->held, session->feed->pump->prefix, session->reached);
    return error_hint(error, "that was restored or replaced; if the source was not, start again "
                             "once its Extract has caught up");
}

/* Reads until it is time to flush. `drained`: there is no more for now. */
static bool fill(Session *session, ChangeReader *reader, Arena *arena, bool *drained,
                 GError **error)
{
    for (unsigned count = 1; !(*drained = session->ended) && !carrier_is_full(session->carrier);
         count++) {
        Event event;
        arena_reset(arena);
        if (!reader->next(reader, arena, &event, error) ||
            (event.kind && !take_event(session, &event, error)))
            return false;
        if ((*drained = !event.kind && !reader->behind))
            return check_not_ahead(session, error);
        if ((!event.kind || count % EVENTS_PER_CHECK == 0) &&
            g_get_monotonic_time() - session->flushed_at >= FLUSH_MICROSECONDS)
            break;
    }
    return true;
}

static bool follow(Session *session, ChangeReader *reader, GError **error)
{
    Pump *pump = session->feed->pump;
    g_auto(Arena) arena = {0};
    for (;;) {
        bool drained;
        Receipt receipt;
        if (!fill(session, reader, &arena, &drained, error) || !stop_check(pump->stop, error) ||
            !flush(session, error) || !carrier_receipt(session->carrier, &receipt, error))
            return false;
        take_receipt(session, &receipt);
        if (!omissions_confirm(session->omissions, receipt.end.csn, error) ||
            !pump_purge(pump, error))
            return false;
        if (!drained)
            continue;
        bool arrived = pump->until && session->reached >= *pump->until;
        if ((session->ended || pump->ends_at_eof || arrived) && !session->sent.length)
            return true;
        int wait = session->sent.length ? RECEIPT_WAIT_MS : IDLE_WAIT_MS;
        if (!(session->ended ? stop_sleep(pump->stop, wait, error)
                             : reader->wait(reader, wait, error)))
            return false;
    }
}

/* Moves the reader to where the output, which ends at `end`, goes on. */
static bool place(Session *session, ChangeReader *reader, Position end, GError **error)
{
    Feed *feed = session->feed;
    const Pump *pump = feed->pump;
    const char *name = feed->output->name;
    session->held = MAX(end.csn, pump->floor);
    feed->counted = MAX(feed->counted == CSN_NEVER ? end.csn : feed->counted, pump->floor);
    g_auto(Arena) arena = {0};
    Event boundary;
    if (!seek_boundary(reader, pump->prefix, MIN(feed->counted, session->held), false, &arena,
                       &boundary, error))
        return false;
    if (boundary.log.csn > session->held) {
        error_set(error, ERROR_GAP,
                  "it ends at CSN %" PRIu64 ", but %s now begins after %" PRIu64
                  ", so the changes between are gone",
                  end.csn, pump->prefix, boundary.log.csn);
        return error_hint(error,
                          "restore the missing files; or load the target again, and move the "
                          "pump on with ALTER EXTRACT %s, EXTSEQNO %u",
                          feed->claim.pump, boundary.next.file);
    }
    if (address_before((Address){end.file, end.rba},
                       (Address){feed->written.file, feed->written.rba}))
        log_warning("the trail %s has lost its end, and is filled again after CSN %" PRIu64, name,
                    end.csn);
    if (end.csn < pump->floor)
        log_warning("the trail %s ends at CSN %" PRIu64
                    "; as asked, what follows up to CSN %" PRIu64 " is left out",
                    name, end.csn, pump->floor);
    else if (pump->floor && end.csn > pump->floor && !feed->has_checkpoint)
        log_warning("the trail %s holds all up to CSN %" PRIu64 " already, and goes on from there",
                    name, end.csn);
    session->reached = boundary.log.csn;
    session->flushed_at = g_get_monotonic_time();
    hold_idle(session, &boundary);
    return true;
}

static bool carry(Session *session, Position end, GError **error)
{
    Feed *feed = session->feed;
    const Pump *pump = feed->pump;
    MapperOptions options = {.surroundings = pump->run->surroundings};
    options.surroundings.group = feed->claim.pump;
    g_autoptr(Mapper) mapper = mapper_new(pump->run->parameters, &options);
    g_autoptr(ChangeReader) reader = trail_reader_open(pump->prefix, pump->stop, error);
    if (!reader || !place(session, reader, end, error))
        return false;
    g_autoptr(Omissions) omissions = session->omissions =
        omissions_open(feed, mapper, session->held, error);
    if (!omissions)
        return false;
    reader = mapped_reader_new(reader, mapper, feed->number, account_for, session);
    return follow(session, reader, error);
}

bool feed_carry(Feed *feed, GError **error)
{
    Pump *pump = feed->pump;
    Position end;
    g_autoptr(Carrier) carrier =
        carrier_open(pump->run->home, feed->output, &feed->claim, pump->stop, &end, error);
    if (!carrier)
        return false;
    feed->claim.may_start = false;
    g_autoptr(Accounts) accounts = accounts_new();
    Session session = {.feed = feed, .carrier = carrier, .accounts = accounts};
    bool ok = carry(&session, end, error);
    if (ok || !error_is(*error, ERROR_RETRY)) {
        Receipt receipt;
        carrier_finish(carrier, &receipt);
        take_receipt(&session, &receipt);
    }
    g_queue_clear_full(&session.sent, sent_free);
    arena_clear(&session.idle_arena);
    return ok;
}
