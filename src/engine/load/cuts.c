#include "engine/load/cuts.h"

#include "engine/apply/cascade.h"
#include "engine/preflight.h"
#include "engine/preflight_columns.h"
#include "engine/revise/watch.h"

enum {
    NAMES_SHOWN = 10,
    WAIT_MS = 20,
};

static const char *label_of(const Table *table, const Connection *source)
{
    return spell("%s.%s", table->schema ?: source->database, table->name);
}

static GArray *list_tables(const Job *job, const Connection *source)
{
    GArray *cuts = g_array_new(FALSE, FALSE, sizeof(TableCut));
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        TableCut entry = {
            route->number,
            route->edition,
            route->source ? label_of(route->whole, source) : NULL,
            route->target_schema,
            route->target_name,
            .created = route->create && !job->options.trusts_rows,
        };
        g_array_append_val(cuts, entry);
    }
    return cuts;
}

static GHashTable *index_cuts(const GArray *cuts)
{
    GHashTable *by_number = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < cuts->len; i++) {
        TableCut *entry = &g_array_index(cuts, TableCut, i);
        g_hash_table_insert(by_number, GUINT_TO_POINTER(entry->number), entry);
    }
    return by_number;
}

static TableCut *find_cut(GHashTable *by_number, const Route *route)
{
    return g_hash_table_lookup(by_number, GUINT_TO_POINTER(route->number));
}

/* One whose rows are void has changed since the source was prepared. */
static bool takes_cut(const Route *route)
{
    return route->source && !route->edition;
}

/* `again` asks only about the tables that had rows a moment ago. */
static bool mark_tables(Connection *source, const GPtrArray *routes, GHashTable *by_number, Csn cut,
                        bool again, GError **error)
{
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        TableCut *entry = find_cut(by_number, route);
        if (!takes_cut(route))
            continue;
        entry->cut = cut;
        if (!route->source->filter && (!again || entry->had_rows) &&
            !source->driver->catalog->holds_rows(source, route->whole, &entry->had_rows, error))
            return false;
    }
    return true;
}

static bool cut_under_snapshot(const Job *job, const GPtrArray *routes, GHashTable *by_number,
                               GError **error)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (unsigned i = 0; i < routes->len; i++)
        if (takes_cut(routes->pdata[i]))
            g_ptr_array_add(tables, ((const Route *)routes->pdata[i])->source);
    if (!tables->len)
        return true;
    g_autoptr(Connection) reader = job_open_source(job, job->stop, error);
    Csn cut;
    if (reader)
        reader->readers = 1;
    return reader && reader->driver->snapshot->begin(reader, tables, &cut, error) &&
           mark_tables(reader, routes, by_number, cut, false, error);
}

GArray *cuts_take(Job *job, CutMode mode, GError **error)
{
    g_autoptr(Connection) source = job_open_source(job, job->stop, error);
    if (!source)
        return NULL;
    g_autoptr(GArray) cuts = list_tables(job, source);
    g_autoptr(GHashTable) by_number = index_cuts(cuts);
    bool ok = true;
    if (mode == CUT_EACH) {
        g_autoptr(GPtrArray) groups = cascades_group(job);
        for (unsigned i = 0; ok && i < groups->len; i++)
            ok = cut_under_snapshot(job, groups->pdata[i], by_number, error);
    } else if (mode == CUT_TOGETHER) {
        ok = cut_under_snapshot(job, job->routes, by_number, error);
    } else {
        Csn cut;
        ok = mark_tables(source, job->routes, by_number, 0, false, error) &&
             watch_barrier(source, job->known_at, &cut, error) &&
             mark_tables(source, job->routes, by_number, cut, true, error);
    }
    return ok && watch_check(job, source, error) ? g_steal_pointer(&cuts) : NULL;
}

GArray *cuts_at(Job *job, Csn cut, GError **error)
{
    g_autoptr(Connection) source = job_open_source(job, job->stop, error);
    GArray *cuts = source ? list_tables(job, source) : NULL;
    for (unsigned i = 0; cuts && i < cuts->len; i++)
        g_array_index(cuts, TableCut, i).cut = takes_cut(job->routes->pdata[i]) ? cut : 0;
    return cuts;
}

GArray *cuts_read(Job *job, GError **error)
{
    g_autoptr(Connection) target = job_open_target(job, job->stop, error);
    g_autoptr(Ledger) ledger = target ? ledger_read(target, job->pipeline, error) : NULL;
    GArray *cuts = ledger ? cuts_at(job, 0, error) : NULL;
    for (unsigned i = 0; cuts && i < cuts->len; i++) {
        TableCut *table = &g_array_index(cuts, TableCut, i);
        const LedgerTable *entry = ledger_numbered(ledger, table->number);
        table->cut = entry && entry->loaded ? entry->cut : 0;
    }
    return cuts;
}

bool cuts_date_routes(Job *job, const Connection *source, const GArray *cuts, bool *dated,
                      GError **error)
{
    g_autoptr(GHashTable) by_label = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < cuts->len; i++) {
        TableCut *entry = &g_array_index(cuts, TableCut, i);
        if (entry->label && entry->cut)
            g_hash_table_insert(by_label, (char *)entry->label, entry);
    }
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        const TableCut *entry = g_hash_table_lookup(by_label, label_of(route->whole, source));
        if (!entry || !route->source)
            continue;
        if (job->options.scn && job->options.scn != entry->cut) {
            error_set(error, ERROR_FAILED,
                      "table %s was instantiated at SCN %" G_GUINT64_FORMAT
                      ", and the pipeline cannot go on from its rows as of another",
                      entry->label, entry->cut);
            return error_hint(error, "leave out --scn to get each table as of its own; or add "
                                     "--for standard if the files are not for the target");
        }
        route->as_of = entry->cut;
        *dated = true;
    }
    return true;
}

/* The routes describe the tables as they are now, so the log before must have no DDL for them. */
static bool check_stretch(const Job *job, Connection *source, const LogPosition *from,
                          GError **error)
{
    g_autofree char *folder = g_path_get_dirname(job->options.trail);
    source->spool = intern(folder);
    source->known_at = from->csn;
    g_autoptr(GError) cause = NULL;
    g_autoptr(ChangeReader) log =
        source->driver->source->open(source, job->pipeline, job->routes, from, &cause);
    g_auto(Arena) arena = {0};
    for (Csn reached = from->csn; log && reached < job->known_at; arena_reset(&arena)) {
        Event event;
        if (!stop_check(job->stop, &cause) || !log->next(log, &arena, &event, &cause) ||
            (event.kind == EVENT_NONE && !log->wait(log, WAIT_MS, &cause)))
            break;
        reached = event_is_boundary(&event) ? event.log.csn : reached;
    }
    if (error_is(cause, ERROR_SCHEMA)) {
        cause->code = ERROR_FAILED;
        error_context(&cause, "the source's schema has changed since the target left it");
        error_hint(&cause, "let the target replicate past that change, or leave the table out");
    }
    return !cause || error_pass(error, &cause);
}

bool cuts_find_fork(Job *job, Arena *arena, LogPosition *position, GError **error)
{
    g_autoptr(Connection) source = job_open_source(job, job->stop, error);
    g_autoptr(Connection) target =
        source ? connection_open(job->target, OPEN_READ, job->stop, error) : NULL;
    return target && source->driver->source->find_fork(source, target, arena, position, error) &&
           (!position->token.size || check_stretch(job, source, position, error));
}

typedef struct {
    Job *job;
    Connection *target;
    Report *report;
    GPtrArray *missing, *empty;
} Inspection;

/* Sets `adopted` if the table is to keep its rows. An unlogged one may have come without any. */
static bool inspect_table(const Inspection *inspection, const Route *route, const TableCut *entry,
                          bool filled, bool *adopted, GError **error)
{
    *adopted = false;
    if (!entry || !entry->cut || entry->edition != route->edition || !route->source)
        return true;
    if (!route->existing) {
        strings_add(inspection->missing, "%s", route->target_name);
        return true;
    }
    preflight_existing_columns(inspection->job, inspection->report, route);
    Connection *target = inspection->target;
    bool holds;
    if (!target->driver->catalog->holds_rows(target, route->existing, &holds, error))
        return false;
    *adopted = filled && (holds || !route->whole->unlogged);
    if (*adopted && entry->had_rows && !holds)
        strings_add(inspection->empty, "%s (SCN %" G_GUINT64_FORMAT ")", route->existing->label,
                    entry->cut);
    return true;
}

/* Appends a LedgerTable for each table. A renamed one is still under its old name. */
static bool inspect_target(Job *job, const GArray *cuts, bool filled, GArray *entries,
                           GError **error)
{
    g_autoptr(Connection) source = job_open_source(job, job->stop, error);
    g_autoptr(Connection) target =
        source ? connection_open(job->target, OPEN_INSPECT, job->stop, error) : NULL;
    if (!target || !preflight_check_pair(job, source, target, error) ||
        !job_resolve(job, source, target->driver, error) || !job_find_targets(job, target, error))
        return false;
    g_autoptr(GHashTable) by_number = index_cuts(cuts);
    g_autoptr(Report) report = report_new();
    g_autoptr(GPtrArray) missing = strings_new(), empty = strings_new();
    Inspection inspection = {job, target, report, missing, empty};
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        const TableCut *table = find_cut(by_number, route);
        bool adopted;
        if (!inspect_table(&inspection, route, table, filled, &adopted, error))
            return false;
        if (!table || (!table->label && !table->created))
            continue;
        LedgerTable entry = {job->pipeline,     table->schema,    table->name,
                             table->number,     table->edition,   .created = table->created,
                             .loaded = adopted, .cut = table->cut};
        g_array_append_val(entries, entry);
    }
    g_autofree char *missing_names = strings_summary(missing, NAMES_SHOWN);
    g_autofree char *empty_names = strings_summary(empty, NAMES_SHOWN);
    if (missing->len)
        problem_fix(report_problem(report, "the target lacks these tables: %s", missing_names),
                    "create them, with APPLY.sql if you have that, and load them; or have lockstep "
                    "do both for all tables, with --if-exists replace");
    if (empty->len)
        problem_fix(report_problem(report,
                                   "these tables are empty on the target, and had rows on the "
                                   "source: %s",
                                   empty_names),
                    "load each as of its SCN; or have lockstep load some, with `lockstep reload "
                    "TABLE`, or all, with --if-exists truncate");
    return preflight_passed(report, error);
}

static bool enter_table(const Job *job, Connection *target, const Ledger *ledger,
                        const LedgerTable *entry, GError **error)
{
    const LedgerTable *rival = ledger_named(ledger, entry->schema, entry->name);
    if (rival && !rival->retired && rival->pipeline != intern(job->pipeline)) {
        error_set(error, ERROR_FAILED, "another pipeline (%s) already writes table %s",
                  rival->pipeline, entry->name);
        return error_hint(error, "run `lockstep teardown` for one of the two");
    }
    const LedgerTable *earlier = ledger_numbered(ledger, entry->number);
    return (!earlier || ledger_release(target, earlier, error)) &&
           ledger_enter(target, entry, error);
}

bool cuts_adopt(Job *job, const GArray *cuts, const GPtrArray *built, bool filled, GError **error)
{
    g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(LedgerTable));
    if (!inspect_target(job, cuts, filled, entries, error))
        return false;
    g_autoptr(Connection) target = job_open_target(job, job->stop, error);
    g_autoptr(Ledger) ledger = target ? ledger_read(target, job->pipeline, error) : NULL;
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    Job bare = {.pipeline = job->pipeline, .source_identity = job->source_identity, .routes = none};
    bool ok = ledger && target->driver->sql->begin(target, error) &&
              (ledger->claimed || ledger_claim(target, &bare, (Position){0}, error));
    for (unsigned i = 0; ok && i < entries->len; i++)
        ok = enter_table(job, target, ledger, &g_array_index(entries, LedgerTable, i), error);
    return ok && ledger_record_built(target, job->pipeline, built, error) &&
           target->driver->sql->commit(target, COMMIT_DURABLE, error);
}
