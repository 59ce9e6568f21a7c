/* The Extract of a load: the loader's workers read one snapshot, and each row goes through the
 * TABLE statements to the couriers of their outputs. */
#include "engine/load/snapshot.h"
#include "engine/load/transfer.h"
#include "engine/past/past.h"
#include "engine/revise/watch.h"
#include "plan/mapping/clauses.h"
#include "plan/mapping/mapper.h"
#include "plan/unmatched.h"
#include "service/groups/extract/extractor.h"
#include "service/groups/load/parts.h"

/* One TABLE statement for one table. */
typedef struct {
    const Mapping *mapping;
    Courier *courier;
    unsigned index; /* in its cargo */
    Counter *counter;
} Consignment;

/* What becomes of one route's rows. */
typedef struct {
    GArray *consignments;
    _Atomic uint64_t rows;
    atomic_bool begun;
} Shipment;

typedef struct {
    Outlet outlet;
    GroupRun *run;
    Stop *stop;
    Job *job;
    Mapper *mapper;
    Courier *couriers; /* for each output */
    unsigned courier_count;
    GHashTable *shipments; /* by route */
    int64_t time;
} Sender;

/* One part of a table on its way. */
typedef struct {
    RowSink sink;
    Sender *sender;
    const Route *route;
    Shipment *shipment;
    Lane **lanes; /* for each courier, or NULL */
    Arena arena;
} Part;

static Cargo *cargo_of(const Consignment *consignment)
{
    return &g_array_index(consignment->courier->cargo, Cargo, consignment->index);
}

static Consignment *consignment_at(const Shipment *shipment, unsigned index)
{
    return &g_array_index(shipment->consignments, Consignment, index);
}

static Lane **lane_for(const Part *part, const Consignment *consignment)
{
    return &part->lanes[consignment->courier - part->sender->couriers];
}

static void note_rows(const Part *part, size_t count)
{
    uint64_t before = atomic_fetch_add(&part->shipment->rows, count);
    group_note_record(part->sender->run, part->route->whole->label, before + count);
}

static bool send_mapped(Part *part, const Consignment *consignment, const Value *values,
                        size_t count, GError **error)
{
    const Mapping *mapping = consignment->mapping;
    Lane *lane = *lane_for(part, consignment);
    Facts facts = {.csn = cargo_of(consignment)->cut, .time = part->sender->time};
    Event event = {.kind = EVENT_CHANGE, .change.table = mapping->mapped};
    Tally tally = {0};
    arena_reset(&part->arena);
    for (size_t i = 0; i < count; i++, values += mapping->source->column_count) {
        event.change.after = values;
        facts.number = facts.output = part->shipment->rows + i + 1;
        if (!mapping->identity && !mapping_apply_loaded(mapping, &event.change.after, &event.tokens,
                                                        &facts, &part->arena, error))
            return false;
        if (event.change.after &&
            !consignment->courier->ops->add(lane, consignment->index, &event, error))
            return false;
        tally.changes[CHANGE_INSERT] += event.change.after != NULL;
    }
    group_count(part->sender->run, consignment->counter, &tally);
    return true;
}

static bool send_rows(RowSink *sink, const Value *values, size_t count, G_GNUC_UNUSED size_t bytes,
                      GError **error)
{
    Part *part = (Part *)sink;
    for (unsigned i = 0; i < part->shipment->consignments->len; i++)
        if (!send_mapped(part, consignment_at(part->shipment, i), values, count, error))
            return false;
    note_rows(part, count);
    return true;
}

static bool send_native(RowSink *sink, const char *data, size_t count, size_t bytes, GError **error)
{
    Part *part = (Part *)sink;
    const Consignment *only = consignment_at(part->shipment, 0);
    if (!only->courier->ops->add_native(*lane_for(part, only), only->index, data, count, bytes,
                                        error))
        return false;
    group_count(part->sender->run, only->counter, &(Tally){.changes[CHANGE_INSERT] = count});
    note_rows(part, count);
    return true;
}

static bool close_part(RowSink *sink, bool whole, GError **error)
{
    g_autofree Part *part = (Part *)sink;
    for (unsigned i = 0; whole && i < part->sender->courier_count; i++)
        whole = !part->lanes[i] || part->sender->couriers[i].ops->close(part->lanes[i], error);
    arena_clear(&part->arena);
    g_free(part->lanes);
    return whole;
}

static RowSink *open_part(Outlet *outlet, const Route *route, GError **error)
{
    Sender *sender = (Sender *)outlet;
    Shipment *shipment = g_hash_table_lookup(sender->shipments, route);
    bool native = shipment->consignments->len == 1 && cargo_of(consignment_at(shipment, 0))->native;
    Part *part = g_new(Part, 1);
    *part = (Part){{send_rows, native ? send_native : NULL},
                   sender,
                   route,
                   shipment,
                   .lanes = g_new0(Lane *, sender->courier_count)};
    if (!atomic_exchange(&shipment->begun, true))
        group_report(sender->run, "Processing table %s\n\n", route->whole->label);
    for (unsigned i = 0; i < shipment->consignments->len; i++) {
        Courier *courier = consignment_at(shipment, i)->courier;
        Lane **lane = lane_for(part, consignment_at(shipment, i));
        if (!*lane && !(*lane = courier->ops->open(courier, error))) {
            close_part(&part->sink, false, NULL);
            return NULL;
        }
    }
    return &part->sink;
}

/* The plan only selects tables: the clauses are the mapper's. */
static bool make_plan(Job *job, const Group *parameters, const Connection *source, GError **error)
{
    if (!(job->plan = job->own_plan = plan_from_selection(&(Selection){0}, error)))
        return false;
    Group *group = job->own_plan->extract;
    g_ptr_array_set_size(group->rules, 0);
    for (unsigned i = 0; i < parameters->rules->len; i++) {
        const Rule *rule = parameters->rules->pdata[i];
        if (rule->kind == RULE_TABLE)
            group_add_rule(group, RULE_TABLE, extract_localise(rule->source, source), NULL)->as_of =
                rule->as_of;
    }
    for (unsigned i = 0; i < parameters->exclusions->len; i++)
        g_ptr_array_add(group->exclusions,
                        extract_localise(parameters->exclusions->pdata[i], source));
    return true;
}

static bool check_names(const Sender *sender, GHashTable *used, GError **error)
{
    const Catalog *catalog = sender->job->catalog;
    const GPtrArray *rules = sender->run->parameters->rules;
    for (unsigned i = 0, planned = 0; i < rules->len; i++) {
        if (((const Rule *)rules->pdata[i])->kind != RULE_TABLE)
            continue;
        const Rule *rule = sender->job->plan->extract->rules->pdata[planned++];
        bool found = g_hash_table_contains(used, rules->pdata[i]);
        for (unsigned j = 0; !found && j < catalog->tables->len; j++) {
            const Table *table = catalog->tables->pdata[j];
            found = pattern_matches(rule->source, table->schema, table->name);
        }
        if (!found)
            return fail_on_unmatched_table(rule->source, catalog, error);
    }
    return g_hash_table_size(used) ||
           error_set(error, ERROR_FAILED, "the TABLE statements leave no table to load");
}

static void shipment_free(gpointer data)
{
    g_array_unref(((Shipment *)data)->consignments);
    g_free(data);
}

/* For each partitioned table that is no partition itself, how many hold its rows. */
static GHashTable *count_partitions(const Catalog *catalog)
{
    GHashTable *counts = tables_by_name_new();
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        const Table *table = catalog->tables->pdata[i];
        Table *root = (Table *)table_partition_root(table);
        if (table->partition && !table->partitioned)
            g_hash_table_insert(
                counts, root,
                GUINT_TO_POINTER(GPOINTER_TO_UINT(g_hash_table_lookup(counts, root)) + 1));
    }
    return counts;
}

/* A statement that lists its columns is taken at its word. */
static const char *const *list_generated(const Table *table, const Clauses *clauses)
{
    g_autofree const char **names = g_new0(const char *, table->column_count + 1);
    unsigned count = 0;
    for (unsigned i = 0; i < table->column_count; i++)
        if (table->columns[i].generated)
            names[count++] = table->columns[i].name;
    return count && !clauses->has_colmap && !clauses->kept_columns->len ? intern_list(names, count)
                                                                        : NULL;
}

static void consign(Sender *sender, const Route *route, Shipment *shipment, const Mapping *mapping,
                    size_t partitions)
{
    Courier *courier = &sender->couriers[mapping->rule->output];
    Consignment consignment = {mapping, courier, courier->cargo->len,
                               group_counter(sender->run, route->whole->label,
                                             mapping->mapped->label, courier->output->name)};
    Cargo cargo = {mapping->mapped,
                   mapping->filters || mapping->rule->clauses->predicate,
                   mapping->identity ? landing_bulk_form(sender->job->source_driver, route->source)
                                     : NULL,
                   .partitions = partitions,
                   .generated = list_generated(route->whole, mapping->rule->clauses),
                   .wanted = true};
    g_array_append_val(shipment->consignments, consignment);
    g_array_append_val(courier->cargo, cargo);
    group_report_table(sender->run, mapping->rule, mapping->mapped);
}

static bool bind_routes(Sender *sender, GError **error)
{
    const GPtrArray *routes = sender->job->routes;
    g_autoptr(GHashTable) used = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) partitions = count_partitions(sender->job->catalog);
    for (unsigned i = 0; i < routes->len; i++) {
        Route *route = routes->pdata[i];
        if (!route->source)
            continue;
        const GPtrArray *mappings = mapper_bind(sender->mapper, route->source, error);
        if (!mappings)
            return false;
        Shipment *shipment = g_new0(Shipment, 1);
        shipment->consignments = g_array_new(FALSE, FALSE, sizeof(Consignment));
        g_hash_table_insert(sender->shipments, route, shipment);
        for (unsigned j = 0; j < mappings->len; j++) {
            consign(sender, route, shipment, mappings->pdata[j],
                    GPOINTER_TO_UINT(
                        g_hash_table_lookup(partitions, table_partition_root(route->whole))));
            g_hash_table_add(used, (Rule *)((const Mapping *)mappings->pdata[j])->rule);
        }
    }
    return check_names(sender, used, error);
}

static bool resolve(Sender *sender, GError **error)
{
    GroupRun *run = sender->run;
    Job *job = sender->job;
    g_autoptr(Connection) source = job_open_source(job, sender->stop, error);
    if (!source || !make_plan(job, run->parameters, source, error) ||
        !job_resolve(job, source, source->origin, error))
        return false;
    job->source_identity = g_strdup(source->identity);
    Surroundings surroundings = {run->record->name, source->database, intern(source->version)};
    sender->mapper = mapper_new(run->parameters, &(MapperOptions){.surroundings = surroundings});
    return bind_routes(sender, error) && extract_find_historian(job, run->home, error);
}

/* After a failover, a trail still bears the identity of the server that it began with. */
static bool connect_couriers(Sender *sender, GError **error)
{
    Job *job = sender->job;
    for (unsigned i = 0; i < sender->courier_count; i++) {
        Courier *courier = &sender->couriers[i];
        courier->source = (job->historian ?: job)->source_identity;
        if (courier->cargo->len && !courier->ops->connect(courier, error))
            return false;
        job->options.jobs = courier->serial ? 1 : job->options.jobs;
    }
    return true;
}

/* Where an Extract of the home reads the source's log, only the driver's word that there is no cut
 * is a reason to go without. */
static Connection *open_snapshot(const Sender *sender, Csn *cut, GError **error)
{
    Job *job = sender->job;
    g_autoptr(GError) cause = NULL;
    g_autoptr(Connection) leader = snapshot_open(job, sender->stop, cut, &cause);
    bool as_of = false;
    for (unsigned i = 0; i < job->routes->len; i++)
        as_of |= past_asked(job->routes->pdata[i]) != 0;
    if (error_is(cause, ERROR_FAILED) && !as_of &&
        (!job->historian || job->source_driver->snapshot->gives_cuts)) {
        log_info("the source gives no CSN: %.*s", (int)strcspn(cause->message, "\n"),
                 cause->message);
        g_clear_error(&cause);
        *cut = 0;
        leader = snapshot_open(job, sender->stop, NULL, &cause);
    }
    g_autoptr(Connection) now = leader ? job_open_source(job, sender->stop, &cause) : NULL;
    if (now && watch_check(job, now, &cause) && past_gather_once(job, *cut, sender->stop, &cause))
        return g_steal_pointer(&leader);
    error_pass(error, &cause);
    return NULL;
}

/* Gives each cargo its cut, and returns the routes that somebody wants. */
static GPtrArray *list_wanted(const Sender *sender, Csn cut)
{
    const Job *job = sender->job;
    GPtrArray *wanted = g_ptr_array_new();
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        Shipment *shipment = g_hash_table_lookup(sender->shipments, route);
        for (unsigned j = shipment ? shipment->consignments->len : 0; j-- > 0;) {
            Cargo *cargo = cargo_of(consignment_at(shipment, j));
            cargo->cut = past_scn(job->past, route) ?: cut;
            if (cargo->wanted)
                continue;
            log_warning("no MAP of REPLICAT %s takes table %s, so it is not loaded",
                        consignment_at(shipment, j)->courier->output->name, cargo->table->label);
            g_array_remove_index(shipment->consignments, j);
        }
        if (shipment && shipment->consignments->len)
            g_ptr_array_add(wanted, route);
    }
    return wanted;
}

static bool send_tables(Sender *sender, GError **error)
{
    Csn cut = 0;
    if (!resolve(sender, error) || !connect_couriers(sender, error))
        return false;
    group_note_running(sender->run);
    g_autoptr(Connection) leader = open_snapshot(sender, &cut, error);
    g_autoptr(GPtrArray) routes = leader ? list_wanted(sender, cut) : NULL;
    bool ok = leader != NULL;
    sender->time = g_get_real_time();
    for (unsigned i = 0; ok && i < sender->courier_count; i++) {
        Courier *courier = &sender->couriers[i];
        load_report_cuts(courier->cargo);
        ok = !courier->own || courier->ops->begin(courier, error);
    }
    ok = ok && transfer_out(sender->job, routes, g_steal_pointer(&leader), &sender->outlet, error);
    for (unsigned i = 0; ok && i < sender->courier_count; i++)
        ok = !sender->couriers[i].own ||
             sender->couriers[i].ops->finish(&sender->couriers[i], error);
    return ok;
}

static bool run_extract(GroupRun *run, GError **error)
{
    if (!group_require_database(run, error))
        return false;
    const GArray *outputs = run->parameters->settings->outputs;
    g_autoptr(Stop) stop = stop_new(run->stop);
    g_autoptr(Job) job = job_new(run->database, NULL, NULL, stop);
    g_autoptr(GHashTable) shipments = g_hash_table_new_full(NULL, NULL, NULL, shipment_free);
    g_autofree Courier *couriers = g_new(Courier, outputs->len);
    job->options.captures_only = true;
    job->options.jobs = MIN(g_get_num_processors(), STREAMS_LIMIT);
    for (unsigned i = 0; i < outputs->len; i++) {
        const Output *output = &g_array_index(outputs, Output, i);
        couriers[i] =
            (Courier){output->kind == OUTPUT_TASK ? &task_courier : &file_courier, run, output,
                      .stop = stop, .cargo = g_array_new(FALSE, FALSE, sizeof(Cargo))};
    }
    Sender sender = {{open_part, close_part, .splits = true, .loads = true},
                     run,
                     stop,
                     job,
                     .couriers = couriers,
                     .courier_count = outputs->len,
                     .shipments = shipments};
    g_autoptr(GError) failure = NULL;
    if (!send_tables(&sender, &failure))
        load_explain_stop(run, &failure);
    for (unsigned i = 0; i < outputs->len; i++) {
        if (couriers[i].own)
            couriers[i].ops->end(&couriers[i], &failure);
        g_array_unref(couriers[i].cargo);
    }
    mapper_free(sender.mapper);
    return !failure || error_pass(error, &failure);
}

const Role load_extract_role = {.title = "Extract, initial load", .run = run_extract};
