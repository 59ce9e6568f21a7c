/* A load is one transaction on the broker if that has the patience, so a consumer of committed
 * messages sees none of a load that was killed. But a long one commits on its way, and other
 * consumers see all that was sent. So before a table's rows come again, its topic is told what has
 * gone since the first attempt: the deletes in between or, if those cannot say it, a truncation.
 *
 * A load beside tables that are streaming takes turns with their changes, which commit its rows
 * with them. Its own tables then catch up from the trail, and are void until they have. */
#include "engine/load/snapshot.h"
#include "engine/load/transfer.h"
#include "engine/past/past.h"
#include "engine/publish/publish_parts.h"
#include "engine/revise/watch.h"

enum {
    TURN_MS = 200
};

typedef struct {
    Outlet outlet;
    Publisher *publisher;
    GPtrArray *routes;
    GHashTable *flows; /* by route */
    Event snapshot;
    ChangeReader *trail; /* if other tables are streaming */
    Stop *sent;          /* is triggered after the last row */

    GMutex lock; /* for the broker, and what follows */
    gint64 committed_at;
    GError *failure;
} Load;

typedef struct {
    RowSink sink;
    Scribe scribe;
    Load *load;
    Flow *flow;
} Sink;

static void load_clear(Load *load)
{
    g_ptr_array_unref(load->routes);
    g_hash_table_unref(load->flows);
    g_clear_error(&load->failure);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Load, load_clear)

static Flow *flow_at(const Load *load, unsigned index)
{
    return g_hash_table_lookup(load->flows, load->routes->pdata[index]);
}

/* With the cuts of the tables whose rows have all been sent. */
static bool commit(Load *load, GError **error)
{
    for (unsigned i = 0; i < load->routes->len; i++) {
        const Flow *flow = flow_at(load, i);
        if (flow->route->progress->state != TABLE_EXPORTED)
            continue;
        flow->posting->rows = flow->route->progress->rows;
        flow->posting->loaded = flow->posting->unsaved = true;
    }
    if (!bulletin_commit(load->publisher->bulletin, error))
        return false;
    for (unsigned i = 0; i < load->routes->len; i++)
        if (flow_at(load, i)->posting->loaded)
            flow_at(load, i)->route->progress->state = TABLE_LOADED;
    load->committed_at = g_get_monotonic_time();
    return true;
}

/* The broker's first failure is every worker's. */
static bool share_failure(const Load *load, GError **error)
{
    if (load->failure)
        g_propagate_error(error, g_error_copy(load->failure));
    return !load->failure;
}

static bool deliver(Scribe *scribe, const TopicMessage *message, GError **error)
{
    Sink *sink = (Sink *)((char *)scribe - offsetof(Sink, scribe));
    Load *load = sink->load;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&load->lock);
    if (load->failure)
        return share_failure(load, error);
    if (publisher_send(load->publisher, sink->flow, message, error))
        return true;
    load->failure = error_is(*error, ERROR_REJECTED) ? NULL : g_error_copy(*error);
    return false;
}

static bool take_rows(RowSink *base, const Value *values, size_t count, G_GNUC_UNUSED size_t bytes,
                      GError **error)
{
    Sink *sink = (Sink *)base;
    Load *load = sink->load;
    Change change = {sink->flow->route->source, .kind = CHANGE_INSERT};
    scribe_begin(&sink->scribe, &load->snapshot, true);
    for (size_t i = 0; i < count; i++) {
        change.after = values + i * change.table->column_count;
        if (!scribe_write(&sink->scribe, sink->flow->envelope, &change, error))
            return false;
    }
    return true;
}

/* It has a thread, since the source may give no row for longer than the broker waits. */
static gpointer accompany(gpointer data)
{
    Load *load = data;
    Publisher *publisher = load->publisher;
    while (stop_sleep(load->sent, TURN_MS, NULL)) {
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&load->lock);
        if (!load->failure && load->trail)
            publisher_follow_briefly(publisher, load->trail, &load->failure);
        if (!load->failure &&
            g_get_monotonic_time() - load->committed_at > publisher->broker->patience / 3)
            commit(load, &load->failure);
    }
    return NULL;
}

static RowSink *open_sink(Outlet *outlet, const Route *route, G_GNUC_UNUSED GError **error)
{
    Load *load = (Load *)outlet;
    Sink sink = {
        {.rows = take_rows}, {.deliver = deliver}, load, g_hash_table_lookup(load->flows, route)};
    return g_memdup2(&sink, sizeof sink);
}

static bool close_sink(RowSink *sink, bool whole, G_GNUC_UNUSED GError **error)
{
    scribe_clear(&((Sink *)sink)->scribe);
    g_free(sink);
    return whole;
}

/* A table that the source does not log yet must wait for the next revision. */
static void plan_load(Load *load, Publisher *publisher)
{
    *load = (Load){{open_sink, close_sink, .splits = true},
                   publisher,
                   g_ptr_array_new(),
                   g_hash_table_new(NULL, NULL),
                   .snapshot = {.time = g_get_real_time()}};
    FOR_EACH_FLOW (flow, publisher) {
        Route *route = flow->route;
        if (flow->posting && flow->posting->loaded) {
            route->progress->rows = flow->posting->rows;
            route->progress->state = TABLE_STREAMING;
        } else if (route->valid_from != CSN_NEVER) {
            route->progress->state = TABLE_WAITING;
            g_ptr_array_add(load->routes, route);
            g_hash_table_insert(load->flows, route, flow);
        }
    }
}

static bool begin_table(Load *load, Flow *flow, GError **error)
{
    Broker *broker = load->publisher->broker;
    const Route *route = flow->route;
    bool used = false;
    if (!(flow->posting && route->source->key_count) &&
        !broker->ops->inspect(broker, flow->name, &used, NULL, error))
        return false;
    flow->posting = bulletin_posting(load->publisher->bulletin, flow->name);
    if (load->trail) {
        *flow->posting = (Posting){.unsaved = true};
        flow->posting = &flow->aside;
    }
    *flow->posting = (Posting){route->number, route->edition, envelope_key_style(flow->envelope),
                               load->snapshot.log.csn, .unsaved = true};
    Sink *sink = (Sink *)open_sink(&load->outlet, route, NULL);
    scribe_begin(&sink->scribe, &load->snapshot, true);
    Change truncation = {route->source, .kind = CHANGE_TRUNCATE};
    return close_sink(&sink->sink,
                      !used || scribe_write(&sink->scribe, flow->envelope, &truncation, error),
                      NULL);
}

static bool create_topics(const Load *load, GError **error)
{
    Broker *broker = load->publisher->broker;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (unsigned i = 0; i < load->routes->len; i++)
        g_ptr_array_add(names, (char *)flow_at(load, i)->name);
    return broker->ops->create(broker, names, TOPIC_SPREAD, error);
}

/* Takes the leader. */
static bool send_tables(Load *load, Connection *leader, GError **error)
{
    g_autoptr(Connection) taken = leader;
    for (unsigned i = 0; i < load->routes->len; i++)
        if (!begin_table(load, flow_at(load, i), error))
            return false;
    if (!commit(load, error))
        return false;
    g_autoptr(Stop) sent = load->sent = stop_new(NULL);
    GThread *companion = g_thread_new("companion", accompany, load);
    g_autoptr(GError) cause = NULL;
    transfer_out(load->publisher->job, load->routes, g_steal_pointer(&taken), &load->outlet,
                 &cause);
    stop_trigger(sent);
    g_thread_join(companion);
    return share_failure(load, error) && (cause ? error_pass(error, &cause) : commit(load, error));
}

/* Takes the leader. */
static bool send_beside(Load *load, Connection *leader, ChangeReader *trail, GError **error)
{
    Publisher *publisher = load->publisher;
    Position from = publisher->bulletin->position;
    publisher->job->progress->late_file = from.file + 1;
    load->trail = trail;
    if (!send_tables(load, leader, error) || !publisher_catch_up(publisher, trail, from, error))
        return false;
    for (unsigned i = 0; i < load->routes->len; i++) {
        Flow *flow = flow_at(load, i);
        *(flow->posting = bulletin_posting(publisher->bulletin, flow->name)) = flow->aside;
    }
    return commit(load, error) && publisher_follow_briefly(publisher, trail, error);
}

bool publisher_load(Publisher *publisher, ChangeReader *trail, Csn *reached, GError **error)
{
    Job *job = publisher->job;
    g_auto(Load) load;
    plan_load(&load, publisher);
    *reached = publisher->bulletin->position.csn;
    if (!load.routes->len)
        return true;
    if (!create_topics(&load, error))
        return false;
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    bool interrupted = false, streaming = false;
    FOR_EACH_FLOW (flow, publisher)
        streaming |= flow->posting && flow->posting->loaded;
    for (unsigned i = 0; i < load.routes->len; i++) {
        g_ptr_array_add(tables, flow_at(&load, i)->route->source);
        interrupted |= flow_at(&load, i)->posting != NULL;
    }
    g_autoptr(Stop) stop = stop_new(publisher->stop);
    g_autoptr(Connection) leader = job_open_source(job, stop, error);
    if (!leader)
        return false;
    leader->readers = job->options.jobs;
    Csn *cut = &load.snapshot.log.csn;
    g_autoptr(Connection) now = leader->driver->snapshot->begin(leader, tables, cut, error)
                                    ? job_open_source(job, stop, error)
                                    : NULL;
    if (!now || !watch_check(job, now, error) ||
        (interrupted && (!now->driver->source->barrier(now, &(Csn){0}, error) ||
                         !publisher_follow(publisher, trail, *cut, error))))
        return false;
    g_clear_pointer(&now, connection_close);
    return streaming && !interrupted ? send_beside(&load, g_steal_pointer(&leader), trail, error)
                                     : send_tables(&load, g_steal_pointer(&leader), error);
}

bool publish_copy(Job *job, GError **error)
{
    g_autoptr(Publisher) publisher = publisher_open(job, job->stop, error);
    if (!publisher)
        return false;
    g_auto(Load) load;
    plan_load(&load, publisher);
    load.snapshot.log.csn = job->options.scn;
    g_autoptr(Stop) stop = stop_new(job->stop);
    g_autoptr(Connection) leader =
        job->options.scn ? past_open(job, stop, error) : snapshot_open(job, stop, NULL, error);
    g_autoptr(Connection) now = leader ? job_open_source(job, stop, error) : NULL;
    return now && watch_check(job, now, error) && create_topics(&load, error) &&
           send_tables(&load, g_steal_pointer(&leader), error);
}
