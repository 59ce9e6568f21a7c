#include "engine/load/load.h"

#include "base/log.h"
#include "engine/adapt/adapt_schema.h"
#include "engine/apply/apply.h"
#include "engine/apply/cascade.h"
#include "engine/files/import.h"
#include "engine/files/transport.h"
#include "engine/late/late.h"
#include "engine/load/adopt.h"
#include "engine/load/schema.h"
#include "engine/load/transfer.h"
#include "engine/past/past.h"
#include "engine/replicat/loaded_cuts.h"
#include "engine/revise/watch.h"

typedef struct {
    Job *job;
    Job *origin;             /* as the source knows it */
    ScriptMaker make_script; /* of staged tables */
    void *data;
    Stop *stop;
    Connection *target;
    Connection *leader; /* of a copy as of an SCN, until its tables are loaded */
    Ledger *ledger;
    Script *script;
    Export *files;           /* that a pipeline loads some of its tables from */
    GPtrArray *other_routes; /* all the job's, while it has just those that are not late */
} Load;

static void exchange_routes(Load *load)
{
    GPtrArray *routes = load->job->routes;
    load->job->routes = load->other_routes;
    load->other_routes = routes;
}

static void load_clear(Load *load)
{
    if (load->other_routes) {
        exchange_routes(load);
        g_ptr_array_unref(load->other_routes);
    }
    connection_close(load->target);
    connection_close(load->leader);
    g_clear_pointer(&load->job->past, past_free);
    ledger_free(load->ledger);
    g_clear_pointer(&load->script, script_free);
    export_free(load->files);
    g_clear_pointer(&load->stop, stop_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Load, load_clear)

/* A table that is late only for another's sake is about to miss changes, and must stay late. */
static bool hide_late_routes(Load *load, GError **error)
{
    Job *job = load->job;
    late_mark(job, load->ledger);
    load->other_routes = g_ptr_array_new();
    bool ok = true;
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        const LedgerTable *entry = ledger_numbered(load->ledger, route->number);
        if (!route->late)
            g_ptr_array_add(load->other_routes, route);
        else if (entry && entry->loaded && entry->edition == route->edition)
            ok = ok && ledger_forget_cut(load->target, job->pipeline, route->number, error);
    }
    exchange_routes(load);
    return ok;
}

static bool read_ledger(Load *load, GError **error)
{
    Job *job = load->job;
    ledger_free(load->ledger);
    if (!(load->ledger = ledger_read(load->target, job->pipeline, error)))
        return false;
    if (job_is_pipeline(job) && !load->make_script && !load->other_routes &&
        !hide_late_routes(load, error))
        return false;
    if (!job->options.import)
        cascades_unload_tied(job, load->ledger);
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        const LedgerTable *entry = ledger_numbered(load->ledger, route->number);
        TableProgress *table = route->progress;
        /* A table that has joined must stay known as such, or its next change would reload it.
         * That goes for a partitioned one too, which has no rows and so is never `loaded`. */
        if (!entry || !(entry->loaded || route->structure_only))
            table->state = TABLE_WAITING;
        else if (table->state != TABLE_STREAMING)
            table->state = entry->loaded ? TABLE_LOADED : TABLE_WAITING;
        table->rows = entry ? entry->rows : 0;
        table->bytes = entry && entry->loaded ? table->bytes : 0;
    }
    return true;
}

static bool load_open(Load *load, Job *job, Stop *stop, GError **error)
{
    load->job = job;
    load->origin = load->origin ?: job;
    load->stop = stop_new(stop);
    if (job->options.scn && !(load->leader = past_open(job, load->stop, error)))
        return false;
    if (!(load->target = job_open_target(job, load->stop, error)))
        return false;
    load->target->sees_staged = load->make_script;
    return read_ledger(load, error);
}

static bool needs_rows(const Load *load, const Route *route)
{
    const LedgerTable *entry = ledger_numbered(load->ledger, route->number);
    return route->source && !load->job->options.without_data && !(entry && entry->loaded);
}

/* The last check of the baseline proves that the routes describe what the snapshot holds. */
static Connection *open_snapshot(Load *load, Position start, Csn *cut, GError **error)
{
    Job *job = load->job;
    g_autoptr(GPtrArray) routes = g_ptr_array_new(), tables = g_ptr_array_new();
    for (unsigned i = 0; i < job->routes->len; i++)
        if (needs_rows(load, job->routes->pdata[i]))
            g_ptr_array_add(routes, job->routes->pdata[i]);
    if (!transport_fetch(job, load->origin, routes, load->ledger, &load->files, load->stop, error))
        return NULL;
    for (unsigned i = 0; i < routes->len;) {
        Table *table = ((Route *)routes->pdata[i])->source;
        if (load->files && export_find(load->files, table)) {
            g_ptr_array_remove_index(routes, i);
        } else {
            g_ptr_array_add(tables, table);
            i++;
        }
    }
    g_autoptr(Connection) leader = job_open_source(load->origin, load->stop, error);
    if (leader)
        leader->readers = job->target_driver->single_writer ? 1 : job->options.jobs;
    if (!leader || !leader->driver->snapshot->begin(
                       leader, tables, job->pipeline && tables->len ? cut : NULL, error))
        return NULL;
    g_autoptr(Connection) now = job_open_source(load->origin, load->stop, error);
    Csn reach = load->ledger->claimed ? load->ledger->position.csn : start.csn;
    return now && watch_check(load->origin, now, error) &&
                   (!job_is_pipeline(job) || load->make_script ||
                    past_gather_asked(job, routes, reach, *cut, load->stop, error))
               ? g_steal_pointer(&leader)
               : NULL;
}

static bool drop_replaced(Load *load, const GPtrArray *tables, GError **error)
{
    const Driver *driver = load->job->target_driver;
    if (tables->len && !driver->schema->drop(load->target, tables, error))
        return false;
    for (unsigned i = 0; i < load->job->replacing->len; i++)
        if (!driver->sql->query(load->target, load->job->replacing->pdata[i], NULL, NULL, error))
            return error_context(error, "replacing the target's types");
    return true;
}

/* The first write to the target: claims its tables and gets rid of what the user said to. */
static bool take_over(Load *load, Position start, bool *resuming, GError **error)
{
    Job *job = load->job;
    const Driver *driver = job->target_driver;
    g_autoptr(GPtrArray) dropped = g_ptr_array_new(), emptied = g_ptr_array_new();
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        if (route->existing && route->create)
            g_ptr_array_add(dropped, route->existing);
        else if (route->existing && needs_rows(load, route) &&
                 job->options.if_exists == IF_EXISTS_TRUNCATE)
            g_ptr_array_add(emptied, route->existing);
    }
    return driver->sql->begin(load->target, error) &&
           (job->options.import
                ? import_claim(job, load->target, load->ledger, load->script, resuming, error)
                : ledger_forget_imported(load->target, load->ledger, job, error) &&
                      (!job->pipeline || ledger_claim(load->target, job, start, error))) &&
           drop_replaced(load, dropped, error) &&
           (!emptied->len || driver->target->clear(load->target, emptied, error)) &&
           driver->sql->commit(load->target, COMMIT_DURABLE, error) &&
           (!job->options.import || read_ledger(load, error));
}

/* Rows from an earlier snapshot are of no use without their cut. The cut is cleared with them, in
 * case a killed lockstep's last commit was still on its way when the ledger was read. */
static bool clear_routes(Load *load, Route *const *routes, unsigned count, GError **error)
{
    const Driver *driver = load->job->target_driver;
    g_autofree LedgerTable *entries = g_new(LedgerTable, count);
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (unsigned i = 0; i < count; i++) {
        entries[i] = (LedgerTable){load->job->pipeline, .number = routes[i]->number};
        if (!routes[i]->beside || routes[i]->create)
            g_ptr_array_add(tables, routes[i]->target);
    }
    return driver->sql->begin(load->target, error) &&
           ledger_forget_cuts(load->target, entries, count, error) &&
           (!tables->len || driver->target->clear(load->target, tables, error)) &&
           driver->sql->commit(load->target, COMMIT_LAZY, error);
}

static bool clear_unfinished(Load *load, GError **error)
{
    enum {
        TABLES_PER_TRANSACTION = 50
    };
    g_autoptr(GPtrArray) routes = g_ptr_array_new();
    for (unsigned i = 0; i < load->job->routes->len; i++)
        if (needs_rows(load, load->job->routes->pdata[i]))
            g_ptr_array_add(routes, load->job->routes->pdata[i]);
    for (unsigned first = 0; first < routes->len; first += TABLES_PER_TRANSACTION)
        if (!clear_routes(load, (Route *const *)routes->pdata + first,
                          MIN(TABLES_PER_TRANSACTION, routes->len - first), error))
            return false;
    return true;
}

static bool run_phase(Load *load, Phase phase, GError **error)
{
    return schema_run_phase(load->job, load->target, load->script, load->ledger, phase, error);
}

static void note_taken_over(Progress *progress)
{
    PROGRESS_LOCKED(progress);
    progress->taken_over = true;
}

static Connection *open_snapshot_of(Load *load, GPtrArray *routes, Position start, GError **error)
{
    GPtrArray *all = load->job->routes;
    load->job->routes = routes;
    Connection *leader = open_snapshot(load, start, &(Csn){0}, error);
    load->job->routes = all;
    return leader;
}

/* No snapshot lasts longer than one table's load. */
static bool load_one_by_one(Load *load, Position start, GError **error)
{
    Job *job = load->job;
    GPtrArray *all = job->routes;
    g_autoptr(GPtrArray) groups = cascades_group(job);
    bool ok = true;
    for (unsigned i = 0; ok && i < groups->len; i++) {
        Csn cut = 0;
        job->routes = groups->pdata[i];
        Connection *leader = open_snapshot(load, start, &cut, error);
        ok = leader &&
             transfer_run(job, leader, cut, NULL, load->script, load->ledger, load->stop, error);
    }
    job->routes = all;
    return ok;
}

static bool load_tables(Load *load, Position start, GError **error)
{
    Job *job = load->job;
    bool resuming = load->ledger->claimed;
    Csn cut = 0;
    bool in_turn =
        job->options.one_by_one && !load->make_script && job->options.load_via <= VIA_LINK;
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    if (in_turn && !(load->leader = open_snapshot_of(load, none, start, error)))
        return false;
    g_autoptr(Connection) leader =
        g_steal_pointer(&load->leader) ?: open_snapshot(load, start, &cut, error);
    if (!leader ||
        !(load->script = load->make_script ? load->make_script(leader, load->data, error)
                                           : schema_script(job, leader, load->target,
                                                           job->options.without_schema, error)))
        return false;
    job_note_not_carried(job, load->script->not_carried);
    if (!resuming && !take_over(load, start, &resuming, error))
        return false;
    note_taken_over(job->progress);
    if (!run_phase(load, PHASE_TABLES, error))
        return false;
    if (job->options.without_data)
        return job_find_targets(job, load->target, error) &&
               adapt_targets(job, load->target, load->ledger, error) &&
               run_phase(load, PHASE_INDEXES, error);
    if (in_turn)
        g_clear_pointer(&leader, connection_close);
    if (!job_bind_targets(job, load->target, error) ||
        (resuming && !clear_unfinished(load, error)) ||
        !adapt_targets(job, load->target, load->ledger, error))
        return false;
    return in_turn ? load_one_by_one(load, start, error)
                   : transfer_run(job, g_steal_pointer(&leader), cut,
                                  load->files ?: job->options.import, load->script, load->ledger,
                                  load->stop, error);
}

static bool commit_durably(Load *load, GError **error)
{
    const SqlOps *sql = load->target->driver->sql;
    const char *pipeline = load->job->pipeline;
    return sql->begin(load->target, error) &&
           (!pipeline || ledger_record_loaded(load->target, pipeline, error)) &&
           sql->commit(load->target, COMMIT_DURABLE, error);
}

/* The copy is good without them, so a role that may not make the ledger is only told. */
static bool record_cuts(Load *load, GError **error)
{
    const Job *job = load->job;
    const SqlOps *sql = job->target_driver->sql;
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (unsigned i = 0; i < job->routes->len; i++)
        if (((Route *)job->routes->pdata[i])->target)
            g_ptr_array_add(tables, ((Route *)job->routes->pdata[i])->target);
    g_autoptr(GError) cause = NULL;
    if (!loaded_cuts_begin(load->target, job->source_identity, tables, false, &cause)) {
        if (!error_is(cause, ERROR_FAILED))
            return error_pass(error, &cause);
        log_warning("no Replicat will know the copy's SCN: %s", cause->message);
        return true;
    }
    bool ok = sql->begin(load->target, error);
    for (unsigned i = 0; ok && i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        ok = !route->target || loaded_cut_record(load->target, route->target, job->options.scn,
                                                 route->progress->rows, error);
    }
    return ok && sql->commit(load->target, COMMIT_DURABLE, error);
}

bool load_copy(Job *job, GError **error)
{
    g_auto(Load) load = {0};
    if (!load_open(&load, job, job->stop, error) || !load_tables(&load, (Position){0}, error))
        return false;
    for (Phase phase = PHASE_FINISH; phase <= PHASE_REFRESH; phase++) {
        bool data = phase == PHASE_SEQUENCES || phase == PHASE_REFRESH;
        if (!(data && job->options.without_data) && !run_phase(&load, phase, error))
            return false;
    }
    return commit_durably(&load, error) &&
           (!job->options.scn || job->pipeline || record_cuts(&load, error));
}

bool load_schema(Job *job, GError **error)
{
    g_auto(Load) load = {0};
    const SqlOps *sql = job->target_driver->sql;
    return load_open(&load, job, job->stop, error) && load_tables(&load, (Position){0}, error) &&
           sql->begin(load.target, error) &&
           ledger_record_stage(load.target, job->pipeline, LEDGER_LOADING, error) &&
           sql->commit(load.target, COMMIT_DURABLE, error);
}

bool load_staged(Job *side, Job *job, ScriptMaker make, void *data, Stop *stop, GError **error)
{
    g_auto(Load) load = {.origin = job, .make_script = make, .data = data};
    return load_open(&load, side, stop, error) && load_tables(&load, (Position){0}, error);
}

/* Tables that were loaded under different snapshots agree only from the latest cut on, and foreign
 * keys can be checked only then. */
static bool join_tables(Load *load, ChangeReader *trail, GError **error)
{
    Job *job = load->job;
    if (!read_ledger(load, error))
        return false;
    Csn earliest = CSN_NEVER, latest = 0;
    for (unsigned i = 0; i < job->routes->len; i++) {
        const LedgerTable *entry =
            ledger_numbered(load->ledger, ((Route *)job->routes->pdata[i])->number);
        if (entry && entry->loaded) {
            earliest = MIN(earliest, entry->cut);
            latest = MAX(latest, entry->cut);
        }
    }
    if (earliest >= latest)
        return true;
    log_info("bringing the tables that were loaded earlier up to date");
    g_autoptr(Connection) source = job_open_source(job, load->stop, error);
    Csn barrier;
    exchange_routes(load);
    bool ok = source && source->driver->source->barrier(source, &barrier, error) &&
              apply_run(job, trail, latest, load->stop, error);
    exchange_routes(load);
    return ok;
}

static void note_deferred(Load *load, Phase phase)
{
    g_autoptr(GPtrArray) steps = schema_pending(load->script, load->ledger, phase);
    g_autoptr(GPtrArray) labels = strings_new();
    for (unsigned i = 0; i < steps->len; i++)
        strings_add(labels,
                    phase == PHASE_REFRESH
                        ? "%s, until `lockstep cutover`"
                        : "%s, until `lockstep cutover` (it would disturb apply)",
                    ((const Step *)steps->pdata[i])->label);
    job_note_not_carried(load->job, labels);
}

/* Other tables are late afterwards, so all are marked again. */
static bool adopt_imported(Load *load, Position start, GError **error)
{
    bool adopted = false;
    if (load->ledger->claimed)
        return true;
    exchange_routes(load);
    bool ok = import_adopt(load->job, load->target, load->ledger, start, &adopted, error);
    if (!adopted) {
        exchange_routes(load);
        return ok;
    }
    g_clear_pointer(&load->other_routes, g_ptr_array_unref);
    return ok && read_ledger(load, error);
}

bool load_pipeline(Job *job, ChangeReader *trail, Position start, Stop *stop, GError **error)
{
    g_auto(Load) load = {0};
    if (!load_open(&load, job, stop, error) || !adopt_imported(&load, start, error))
        return false;
    progress_set_trouble(job->progress, TROUBLE_TARGET, NULL);
    if (!load.ledger->claimed && job->options.if_exists == IF_EXISTS_ADOPT &&
        (!adopt_tables(job, load.target, start, 0, error) || !read_ledger(&load, error)))
        return false;
    if (load.ledger->claimed)
        note_taken_over(job->progress);
    if (load.ledger->loaded)
        return job_bind_targets(job, load.target, error) &&
               adapt_targets(job, load.target, load.ledger, error);
    if (!load_tables(&load, start, error) || !join_tables(&load, trail, error) ||
        !run_phase(&load, PHASE_FINISH, error) ||
        (job->bypasses_triggers && !run_phase(&load, PHASE_TRIGGERS, error)) ||
        !run_phase(&load, PHASE_SEQUENCES, error))
        return false;
    if (!job->bypasses_triggers)
        note_deferred(&load, PHASE_TRIGGERS);
    note_deferred(&load, PHASE_CUTOVER);
    note_deferred(&load, PHASE_REFRESH);
    return commit_durably(&load, error);
}
