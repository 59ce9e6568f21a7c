#include "engine/replicat/landing.h"

#include "base/log.h"
#include "engine/apply/fold.h"
#include "engine/replicat/arrivals.h"
#include "engine/replicat/delivery_parts.h"
#include "plan/mapping/clauses.h"

enum {
    ANALYZE_ROWS = 1000
};

/* What the landing knows of a cargo. */
typedef struct {
    const GPtrArray *outlets;
    bool tolerant;
    _Atomic uint64_t rows; /* committed */
} Berth;

struct Landing {
    Job *job;
    Discards *discards;
    GArray *cargo;
    Outlets *outlets;
    Berth *berths;       /* for each cargo */
    GPtrArray *arrivals; /* Arrival */
    GHashTable *by_name; /* the same */
};

struct Dock {
    Landing *landing;
    Connection *target;
    Delivery *delivery;
    Batch batch;
    bool tolerant; /* some of the batch is */
    bool open;     /* a transaction is */

    GHashTable *brought; /* by the transaction: a count of rows for each Cargo */
    const Table *loading;
    RowSink *sink;
    const Table *checked; /* the definition of the last row, which suits `index` */
    uint64_t index, *rows;
};

const char *landing_bulk_form(const Driver *driver, const Table *table)
{
    if (!driver->native_bulk)
        return NULL;
    g_autoptr(GString) form = g_string_new(driver->dialect);
    for (unsigned i = 0; i < table->column_count; i++)
        g_string_append_printf(form, " %d %s", table->columns[i].native.portable,
                               table->columns[i].native.base ?: "");
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, form->str, -1);
    return intern(digest);
}

static bool is_tolerant(const Outlet *outlet)
{
    bool tolerant = outlet->handles_collisions;
    for (const ErrorRule *rule = outlet->mapping->rule->conduct.error_rules; rule;
         rule = rule->earlier)
        tolerant |= rule->action != ACTION_ABEND;
    return tolerant;
}

static void expect(Landing *landing, const Cargo *cargo, const Outlet *outlet)
{
    const Table *table = outlet->route->existing;
    Arrival *arrival = g_hash_table_lookup(landing->by_name, table);
    if (!arrival) {
        arrival = g_memdup2(&(Arrival){table, .partial = true, .tolerant = true}, sizeof *arrival);
        g_ptr_array_add(landing->arrivals, arrival);
        g_hash_table_insert(landing->by_name, (Table *)table, arrival);
    }
    bool partial = cargo->partial || outlet->mapping->filters;
    if (!partial && cargo->table->partition && !table->partition)
        partial = ++arrival->partitions != cargo->partitions;
    arrival->partial &= partial;
    arrival->tolerant &= is_tolerant(outlet);
}

/* Without a COLMAP, a column with a namesake on the source is expected to get its values. */
static bool check_generated(const Cargo *cargo, const Mapping *mapping, GError **error)
{
    const Table *table = mapping->existing;
    for (const char *const *name = cargo->generated; name && *name; name++) {
        for (unsigned i = 0; !mapping->rule->clauses->has_colmap && i < table->column_count; i++) {
            const Column *column = &table->columns[i];
            if (column->generated || g_ascii_strcasecmp(column->name, *name) != 0)
                continue;
            error_set(error, ERROR_FAILED,
                      "column %s.%s would get no values: it is generated on the source only",
                      table->label, column->name);
            return error_hint(error, "make it generated on the target too, compute it in a COLMAP, "
                                     "or leave it out with COLMAP (USEDEFAULTS)");
        }
    }
    return true;
}

static bool bind_cargo(Landing *landing, Cargo *cargo, Berth *berth, GError **error)
{
    if (!(berth->outlets = outlets_bind(landing->outlets, cargo->table, error)))
        return false;
    for (unsigned i = 0; i < berth->outlets->len; i++) {
        const Outlet *outlet = berth->outlets->pdata[i];
        if (!check_generated(cargo, outlet->mapping, error))
            return false;
        berth->tolerant |= is_tolerant(outlet);
        expect(landing, cargo, outlet);
    }
    if (!(cargo->wanted = berth->outlets->len))
        log_warning("no MAP takes table %s, so it is not loaded", cargo->table->label);
    const Outlet *only = berth->outlets->len == 1 ? berth->outlets->pdata[0] : NULL;
    cargo->native =
        only && only->mapping->identity && !only->adapter && !berth->tolerant && cargo->bulk &&
        cargo->bulk == landing_bulk_form(landing->job->target_driver, only->route->target);
    return true;
}

Landing *landing_open(Job *job, const Group *parameters, Discards *discards, GArray *cargo,
                      const char *loader, GError **error)
{
    g_autoptr(Landing) landing = g_new(Landing, 1);
    *landing = (Landing){job,
                         discards,
                         cargo,
                         outlets_open(job, parameters, error),
                         g_new0(Berth, cargo->len + 1),
                         g_ptr_array_new_with_free_func(g_free),
                         tables_by_name_new()};
    if (!landing->outlets)
        return NULL;
    for (unsigned i = 0; i < cargo->len; i++)
        if (!bind_cargo(landing, &g_array_index(cargo, Cargo, i), &landing->berths[i], error))
            return NULL;
    outlets_drop_inspector(landing->outlets);
    if (!landing->arrivals->len) {
        error_set(error, ERROR_FAILED, "no MAP takes any table of the load");
        error_hint(error, "begin each MAP with a table's name on the source");
        return NULL;
    }
    g_autoptr(Connection) target = job_open_target(job, job->stop, error);
    return target && arrivals_begin(target, job->source_identity, loader, landing->arrivals, error)
               ? g_steal_pointer(&landing)
               : NULL;
}

void landing_free(Landing *landing)
{
    g_hash_table_unref(landing->by_name);
    g_ptr_array_unref(landing->arrivals);
    g_free(landing->berths);
    g_clear_pointer(&landing->outlets, outlets_free);
    g_free(landing);
}

/* Triggers may make two tables wait for each other. */
bool landing_is_serial(const Landing *landing)
{
    return landing->job->target_driver->single_writer || landing->job->options.fires_triggers;
}

Dock *dock_open(Landing *landing, GError **error)
{
    Job *job = landing->job;
    Connection *target = job_open_target(job, job->stop, error);
    if (!target)
        return NULL;
    PROGRESS_LOCKED(job->progress);
    Dock dock = {landing, target, delivery_new(job, landing->outlets, landing->discards),
                 .brought = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    batch_init(&dock.batch);
    return g_memdup2(&dock, sizeof dock);
}

void dock_close(Dock *dock)
{
    connection_close(dock->target);
    batch_clear(&dock->batch);
    g_hash_table_unref(dock->brought);
    PROGRESS_LOCKED(dock->landing->job->progress);
    delivery_free(dock->delivery);
    g_free(dock);
}

/* The cargo that rows come from now. `table` is their definition, or NULL for native ones. */
static const Cargo *turn_to(Dock *dock, uint64_t index, const Table *table, GError **error)
{
    const GArray *all = dock->landing->cargo;
    const Cargo *cargo = index < all->len ? &g_array_index(all, Cargo, index) : NULL;
    if (G_LIKELY(dock->rows && index == dock->index && table == dock->checked))
        return cargo;
    if (!cargo || !(table ? table_same_layout(table, cargo->table) : cargo->native)) {
        error_set(error, ERROR_FAILED, "the load has rows of a table that it did not announce");
        return NULL;
    }
    if (!(dock->rows = g_hash_table_lookup(dock->brought, cargo)))
        g_hash_table_insert(dock->brought, (Cargo *)cargo, dock->rows = g_new0(uint64_t, 1));
    dock->index = index;
    dock->checked = table;
    dock->open = dock->open || dock->target->driver->sql->begin(dock->target, error);
    return dock->open ? cargo : NULL;
}

bool dock_add(Dock *dock, uint64_t index, const Event *event, GError **error)
{
    if (event->kind != EVENT_CHANGE || event->change.kind != CHANGE_INSERT || event->change.cascade)
        return error_set(error, ERROR_FAILED, "the load has a record that is not an insert");
    const Cargo *cargo = turn_to(dock, index, event->change.table, error);
    if (!cargo)
        return false;
    Facts *facts = &dock->delivery->facts;
    facts_note(facts, event);
    facts->csn = cargo->cut ?: 1;
    facts->time = facts->time ?: g_get_real_time();
    dock->tolerant |= dock->landing->berths[index].tolerant;
    ++*dock->rows;
    Change change = {cargo->table, .after = event->change.after};
    return delivery_add(dock->delivery, &dock->batch, &change, (BatchBounds){0}, error);
}

static bool blame(const Table *table, GError **error)
{
    if (error_is(*error, ERROR_REJECTED))
        error_hint(error, "HANDLECOLLISIONS and REPERROR say what becomes of such a row");
    return error_context(error, "loading %s", table->label);
}

static bool end_bulk(Dock *dock, GError **error)
{
    const Table *table = g_steal_pointer(&dock->loading);
    return !table || dock->target->driver->target->load_end(dock->target, error) ||
           blame(table, error);
}

static bool begin_bulk(Dock *dock, const Table *table, bool native, GError **error)
{
    if (table == dock->loading && native == (dock->sink->native != NULL))
        return true;
    if (!end_bulk(dock, error))
        return false;
    dock->sink =
        dock->target->driver->target->load_begin(dock->target, table, false, native, error);
    dock->loading = dock->sink ? table : NULL;
    return dock->sink || blame(table, error);
}

/* Loads the rows for the table of the first change, and takes them out of the batch. */
static bool load_first_table(Dock *dock, GError **error)
{
    GArray *changes = dock->batch.changes;
    Change *all = (Change *)changes->data;
    const Table *table = all->table;
    size_t width = table->column_count, count = 0, kept = 0, bytes = 0;
    g_autofree Value *rows = g_new(Value, changes->len * width + 1);
    for (unsigned i = 0; i < changes->len; i++) {
        if (all[i].table == table)
            memcpy(rows + count++ * width, all[i].after, width * sizeof *rows);
        else
            all[kept++] = all[i];
    }
    g_array_set_size(changes, kept);
    for (size_t i = 0; i < count * width; i++)
        bytes += rows[i].size + 1;
    return begin_bulk(dock, table, false, error) &&
           (dock->sink->rows(dock->sink, rows, count, bytes, error) || blame(table, error));
}

static bool apply_batch(Dock *dock, GError **error)
{
    Batch *batch = &dock->batch;
    const Change *changes = (const Change *)batch->changes->data;
    size_t count = batch->changes->len, failed;
    bool ordered = batch->ordered || dock->landing->job->options.ordered;
    fold_changes(changes, count, (FoldRules){ordered, .wary = true}, &batch->arena, batch->sets);
    batch->single = true;
    return end_bulk(dock, error) &&
           (delivery_send(dock->delivery, dock->target, batch, COMMIT_NOT, true, &failed, error) ||
            blame(changes->table, error));
}

static void count_batch(Dock *dock)
{
    Job *job = dock->landing->job;
    PROGRESS_LOCKED(job->progress);
    tallies_count(dock->batch.tallies, job->routes);
    batch_reset(&dock->batch);
}

bool dock_flush(Dock *dock, GError **error)
{
    Batch *batch = &dock->batch;
    bool applies = dock->tolerant && batch->changes->len;
    bool ok = applies ? apply_batch(dock, error)
                      : discards_write(dock->landing->discards, batch->notes->str,
                                       batch->notes->len, error);
    while (ok && !applies && batch->changes->len)
        ok = load_first_table(dock, error);
    if (ok)
        count_batch(dock);
    dock->tolerant = false;
    return ok;
}

bool dock_add_native(Dock *dock, uint64_t index, const char *data, size_t count, size_t bytes,
                     GError **error)
{
    if (!turn_to(dock, index, NULL, error))
        return false;
    const Outlet *outlet = dock->landing->berths[index].outlets->pdata[0];
    if (!begin_bulk(dock, outlet->route->target, true, error))
        return false;
    if (!dock->sink->native(dock->sink, data, count, bytes, error))
        return blame(outlet->route->target, error);
    *dock->rows += count;
    batch_count(&dock->batch, (Tally){outlet->index, CHANGE_INSERT, FATE_APPLIED, count, 0});
    count_batch(dock);
    return true;
}

static Berth *berth_of(const Landing *landing, const Cargo *cargo)
{
    return &landing->berths[cargo - (const Cargo *)landing->cargo->data];
}

static bool record_cargo(const Dock *dock, const Cargo *cargo, uint64_t rows, GError **error)
{
    Berth *berth = berth_of(dock->landing, cargo);
    berth->rows += rows;
    for (unsigned i = 0; i < berth->outlets->len; i++) {
        const Outlet *outlet = berth->outlets->pdata[i];
        if (!arrival_record(dock->target,
                            g_hash_table_lookup(dock->landing->by_name, outlet->route->existing),
                            cargo->cut, rows, error))
            return false;
    }
    return true;
}

bool dock_commit(Dock *dock, GError **error)
{
    if (!dock->open)
        return true;
    if (!dock_flush(dock, error) || !end_bulk(dock, error))
        return false;
    GHashTableIter iterator;
    gpointer cargo, rows;
    for (g_hash_table_iter_init(&iterator, dock->brought);
         g_hash_table_iter_next(&iterator, &cargo, &rows); g_hash_table_iter_remove(&iterator))
        if (*(uint64_t *)rows && !record_cargo(dock, cargo, *(uint64_t *)rows, error))
            return false;
    dock->rows = NULL;
    dock->open = false;
    return dock->target->driver->sql->commit(dock->target, COMMIT_LAZY, error);
}

static bool analyze(const Dock *dock, const Berth *berth, GError **error)
{
    for (unsigned i = 0; berth->rows >= ANALYZE_ROWS && i < berth->outlets->len; i++) {
        const Outlet *outlet = berth->outlets->pdata[i];
        if (!dock->target->driver->target->analyze(dock->target, outlet->route->target, error))
            return false;
    }
    return true;
}

static void warn_of_sequences(const GPtrArray *arrivals)
{
    g_autoptr(GPtrArray) names = strings_new();
    for (unsigned i = 0; i < arrivals->len; i++) {
        const Table *table = ((const Arrival *)arrivals->pdata[i])->table;
        for (unsigned j = 0; j < table->column_count; j++)
            if (table->columns[j].default_kind == DEFAULT_SEQUENCE)
                strings_add(names, "%s.%s", table->label, table->columns[j].name);
    }
    g_autofree char *list = strings_summary(names, names->len);
    if (names->len)
        log_warning("neither a load nor a Replicat sets sequences; before applications insert on "
                    "the target, move these past the source's: %s",
                    list);
}

bool landing_finish(Dock *dock, GError **error)
{
    const Landing *landing = dock->landing;
    const SqlOps *sql = dock->target->driver->sql;
    bool ok = true;
    for (unsigned i = 0; ok && i < landing->cargo->len; i++)
        ok = analyze(dock, &landing->berths[i], error);
    ok = ok && sql->begin(dock->target, error);
    for (unsigned i = 0; ok && i < landing->cargo->len; i++)
        ok = landing->berths[i].rows ||
             record_cargo(dock, &g_array_index(landing->cargo, Cargo, i), 0, error);
    for (unsigned i = 0; ok && i < landing->arrivals->len; i++)
        ok = arrival_finish(dock->target, landing->arrivals->pdata[i], error);
    if (!ok || !sql->commit(dock->target, COMMIT_DURABLE, error))
        return false;
    warn_of_sequences(landing->arrivals);
    return true;
}

bool landing_forget(Connection *target, const char *loader, GError **error)
{
    return arrivals_forget(target, loader, error);
}
