/* Publishes the trail's changes in order, each under the columns that its table had then. The
 * broker's transactions hold whole source transactions, unless one takes long: then the position
 * also says how many of its changes are done. */
#include "engine/apply/upgrade.h"
#include "engine/publish/committed.h"
#include "engine/publish/publish_parts.h"

enum {
    BATCH_MICROSECONDS = 250000,
    PIECE_MICROSECONDS = 2000000,
    IDLE_SAVE_MICROSECONDS = 10000000,
    CHANGES_PER_LOOK = 256, /* at the clock */
    WAIT_MS = 100,
};

/* Where the rows of one of the trail's definitions go, up to some CSN. */
typedef struct {
    const Table *definition;
    Csn until;
    Flow *flow;
    bool takes;
    Envelope *own; /* if the definition is not the route's */
} Binding;

typedef struct {
    Scribe scribe;
    Publisher *publisher;
    ChangeReader *trail;
    Csn goal;
    bool brief;
    bool rear;            /* it takes the flows that are behind, and no others */
    Position *saved;      /* how far its flows are committed */
    GHashTable *bindings; /* by definition */
    const Binding *binding;

    Position reached; /* the last boundary that was read */
    Csn counted;      /* the progress has the counts up to here */
    int64_t time;     /* of the last commit */
    Event begin;      /* of the open transaction; otherwise its kind is EVENT_NONE */
    bool begun;       /* the scribe knows it */
    uint64_t read;    /* of its changes */
    uint64_t done;    /* those that an earlier run has published */
    gint64 sent_at;   /* the first message that is not committed, or 0 */
    gint64 saved_at;
    bool awaited; /* a barrier has been passed */
} Follower;

static bool deliver(Scribe *scribe, const TopicMessage *message, GError **error)
{
    Follower *follower = (Follower *)scribe;
    follower->sent_at = follower->sent_at ?: g_get_monotonic_time();
    return publisher_send(follower->publisher, follower->binding->flow, message, error);
}

static void binding_free(gpointer binding)
{
    envelope_free(((Binding *)binding)->own);
    g_free(binding);
}

/* Columns that are still there are written as they are now, so that keys stay the same. */
static Envelope *describe_earlier(const Publisher *publisher, const Binding *binding,
                                  const Upgrade *upgrade)
{
    const Table *now = binding->flow->route->source;
    g_autoptr(Table) table = table_stored(binding->definition);
    for (unsigned i = 0; i < now->column_count; i++) {
        int origin = upgrade_origin(upgrade, i);
        if (origin < 0)
            continue;
        table->columns[origin] = now->columns[i];
        table->columns[origin].name = binding->definition->columns[origin].name;
    }
    return envelope_new(&publisher->provenance, table, binding->flow->name);
}

static bool carries(const Follower *follower, const Flow *flow)
{
    return flow->posting && flow_is_behind(flow) == follower->rear;
}

static const Binding *bind_definition(Follower *follower, const Table *definition, Csn csn,
                                      GError **error)
{
    Binding *binding = g_hash_table_lookup(follower->bindings, definition);
    if (binding && csn <= binding->until)
        return binding;
    binding = g_memdup2(&(Binding){definition, .until = CSN_NEVER}, sizeof *binding);
    g_hash_table_insert(follower->bindings, (Table *)definition, binding);
    FOR_EACH_FLOW (flow, follower->publisher) {
        if (!upgrade_concerns(flow->route, definition, csn, &binding->until) || binding->takes)
            continue;
        binding->flow = flow;
        binding->takes = carries(follower, flow) && csn > flow->posting->cut;
        if (carries(follower, flow) && !binding->takes)
            binding->until = MIN(binding->until, flow->posting->cut);
    }
    Upgrade *upgrade = NULL;
    Csn published = follower->saved->csn;
    if (!binding->takes)
        return binding;
    if (upgrade_new(binding->flow->route, definition, csn, &upgrade)) {
        binding->own = upgrade ? describe_earlier(follower->publisher, binding, upgrade) : NULL;
        upgrade_free(upgrade);
        return binding;
    }
    *binding = (Binding){definition, MIN(binding->until, published), .flow = binding->flow};
    if (csn <= published) /* it is read only to be counted */
        return binding;
    binding->flow->route->progress->stale = true;
    error_set(error, ERROR_SCHEMA,
              "the trail has changes to %s under a definition that cannot be traced",
              binding->flow->route->whole->label);
    return NULL;
}

/* Lists the tables whose topics would miss what a cascade into this one does. */
static void list_cascaded(const Follower *follower, Flow *flow, Csn csn, GString *names)
{
    flow->visited = csn;
    if (carries(follower, flow) && csn > flow->posting->cut)
        g_string_append_printf(names, " %s", flow->route->whole->label);
    FOR_EACH_FLOW (child, follower->publisher) {
        const GPtrArray *keys = child->route->whole->foreign_keys;
        for (unsigned i = 0; child->visited != csn && i < keys->len; i++) {
            const ForeignKey *key = keys->pdata[i];
            if (key->parent_name == flow->route->whole->name &&
                (action_changes_rows(key->on_update) || action_changes_rows(key->on_delete)))
                list_cascaded(follower, child, csn, names);
        }
    }
}

static bool check_cascade(const Follower *follower, Csn csn, GError **error)
{
    Flow *flow = follower->binding->flow;
    g_autoptr(GString) names = g_string_new(NULL);
    if (flow && flow->visited != csn && csn > follower->saved->csn)
        list_cascaded(follower, flow, csn, names);
    if (!names->len)
        return true;
    error_set(error, ERROR_FAILED,
              "at CSN %" G_GUINT64_FORMAT " a foreign key may have changed rows of %s, and the "
              "source's log does not say which",
              csn, flow->route->whole->label);
    return error_hint(error, "run `lockstep reload%s`, and then `lockstep sync`", names->str);
}

static bool take_change(Follower *follower, const Change *change, GError **error)
{
    Csn csn = follower->begin.log.csn;
    const Binding *binding = follower->binding;
    if ((!binding || binding->definition != change->table || csn > binding->until) &&
        !(binding = follower->binding = bind_definition(follower, change->table, csn, error)))
        return false;
    uint64_t place = follower->read++;
    if (change->cascade || !binding->takes)
        return !change->cascade || check_cascade(follower, csn, error);
    Flow *flow = binding->flow;
    bool loaded = flow->posting->loaded;
    flow->changes[change->kind] += loaded && csn > follower->counted;
    if (csn <= follower->saved->csn || place < follower->done ||
        !(loaded || change->table->key_count))
        return true;
    if (!follower->begun)
        scribe_begin(&follower->scribe, &follower->begin, false);
    follower->begun = true;
    follower->scribe.only_removes = !loaded;
    follower->scribe.place = (int64_t)place;
    return scribe_write(&follower->scribe, binding->own ?: flow->envelope, change, error);
}

/* Between transactions, with nothing uncommitted. */
static void report_progress(Follower *follower)
{
    Progress *progress = follower->publisher->job->progress;
    g_mutex_lock(&progress->lock);
    FOR_EACH_FLOW (flow, follower->publisher) {
        for (ChangeKind kind = 0; kind <= CHANGE_TRUNCATE; kind++)
            flow->route->progress->counts.changes[kind] += flow->changes[kind];
        memset(flow->changes, 0, sizeof flow->changes);
    }
    if (position_is_before(progress->counted, follower->reached))
        progress->counted = follower->reached;
    progress->applied_time = MAX(progress->applied_time, follower->time);
    progress->flushed = follower->publisher->bulletin->position;
    progress->settled = MAX(progress->flushed.csn, follower->reached.csn);
    g_mutex_unlock(&progress->lock);
    if (follower->awaited)
        progress_hurry(progress);
    follower->awaited = false;
}

/* A position that no message has moved is saved only now and then. */
static bool settle(Follower *follower, bool ending, GError **error)
{
    Bulletin *bulletin = follower->publisher->bulletin;
    gint64 now = g_get_monotonic_time();
    bool moved = position_is_before(*follower->saved, follower->reached);
    if (follower->sent_at || (moved && (ending || follower->saved->file != follower->reached.file ||
                                        now - follower->saved_at >= IDLE_SAVE_MICROSECONDS))) {
        *follower->saved = follower->reached;
        if (!follower->rear)
            bulletin->done = follower->begin.kind ? follower->read : follower->done;
        if (!bulletin_commit(bulletin, error))
            return false;
        follower->sent_at = 0;
        follower->saved_at = now;
    }
    if (!follower->begin.kind && !follower->rear)
        report_progress(follower);
    return true;
}

static bool is_due(const Follower *follower, gint64 microseconds)
{
    return g_get_monotonic_time() - (follower->sent_at ?: follower->saved_at) >= microseconds;
}

static bool take_boundary(Follower *follower, const Event *event, GError **error)
{
    Position saved = *follower->saved;
    if (event->kind == EVENT_COMMIT) {
        follower->time = event->time;
        follower->done = event->log.csn > saved.csn ? 0 : follower->done;
    }
    follower->begin.kind = EVENT_NONE;
    follower->reached = event->next;
    follower->awaited |= event->kind == EVENT_BARRIER;
    bool due = follower->sent_at ? is_due(follower, BATCH_MICROSECONDS)
                                 : is_due(follower, IDLE_SAVE_MICROSECONDS) &&
                                       position_is_before(saved, event->next);
    return !(due || follower->awaited) || settle(follower, false, error);
}

static bool follow(Follower *follower, GError **error)
{
    Job *job = follower->publisher->job;
    for (;;) {
        Event event;
        bool between = !follower->begin.kind;
        if (between && (follower->reached.csn >= follower->goal || job->paused))
            return settle(follower, true, error);
        if (!follower->trail->next(follower->trail, NULL, &event, error))
            return false;
        /* What comes next may have been captured under definitions that this job does not know. */
        if (between && !follower->rear && job_is_superseded(job))
            return settle(follower, true, error) &&
                   (follower->brief ||
                    error_set(error, ERROR_SCHEMA, "the pipeline's tables have been revised"));
        if (event.kind == EVENT_BEGIN && event.log.csn > follower->goal)
            return settle(follower, true, error);
        bool ok = true;
        if (event.kind == EVENT_BEGIN) {
            follower->begin = event;
            follower->begun = false;
            follower->read = 0;
        } else if (event.kind == EVENT_CHANGE) {
            ok = take_change(follower, &event.change, error) &&
                 (follower->read % CHANGES_PER_LOOK || follower->read < follower->done ||
                  !follower->sent_at || !is_due(follower, PIECE_MICROSECONDS) ||
                  settle(follower, false, error));
        } else if (event.kind) {
            ok = take_boundary(follower, &event, error) &&
                 stop_check(follower->publisher->stop, error);
        } else {
            ok = settle(follower, false, error) &&
                 follower->trail->wait(follower->trail, WAIT_MS, error);
        }
        if (!ok)
            return false;
    }
}

/* Reading starts where the counts end if that is earlier, so that they come out exact. */
static bool run(Follower follower, Position counted, GError **error)
{
    Position saved = *follower.saved;
    g_autoptr(ChangeReader) reader = committed_reader_new(follower.trail, follower.publisher->stop);
    g_autoptr(GHashTable) bindings = g_hash_table_new_full(NULL, NULL, NULL, binding_free);
    bool recounts = position_is_before(counted, saved) && reader->rewind(reader, counted, NULL);
    if (!recounts && !reader->rewind(reader, saved, error))
        return error_context(
            error, "cannot continue from the target's position, CSN %" G_GUINT64_FORMAT, saved.csn);
    follower.scribe.deliver = deliver;
    follower.trail = reader;
    follower.bindings = bindings;
    follower.reached = recounts ? counted : saved;
    follower.counted = counted.csn;
    follower.saved_at = g_get_monotonic_time();
    bool ok = follow(&follower, error);
    scribe_clear(&follower.scribe);
    return ok;
}

static bool run_ahead(Publisher *publisher, ChangeReader *trail, Csn goal, bool brief,
                      GError **error)
{
    Bulletin *bulletin = publisher->bulletin;
    Progress *progress = publisher->job->progress;
    g_mutex_lock(&progress->lock);
    Position counted = progress->counted;
    goal = brief ? progress->captured : goal;
    g_mutex_unlock(&progress->lock);
    return run((Follower){.publisher = publisher,
                          .trail = trail,
                          .goal = goal,
                          .brief = brief,
                          .saved = &bulletin->position,
                          .done = bulletin->done},
               counted, error);
}

bool publisher_follow(Publisher *publisher, ChangeReader *trail, Csn goal, GError **error)
{
    return run_ahead(publisher, trail, goal, false, error);
}

bool publisher_follow_briefly(Publisher *publisher, ChangeReader *trail, GError **error)
{
    return run_ahead(publisher, trail, 0, true, error);
}

bool publisher_catch_up(Publisher *publisher, ChangeReader *trail, Position from, GError **error)
{
    FOR_EACH_FLOW (flow, publisher)
        flow->visited = 0;
    return run((Follower){.publisher = publisher,
                          .trail = trail,
                          .goal = publisher->bulletin->position.csn,
                          .rear = true,
                          .saved = &from},
               from, error);
}
