#include "engine/replicat/outlet.h"

#include "base/log.h"
#include "model/cast.h"
#include "plan/choice.h"
#include "plan/definitions.h"

enum {
    /* What was read of the target serves for this long, or ten times as long as the reading took.
     */
    FRESH_MICROSECONDS = 1000000,
    FRESH_FACTOR = 10,
};

typedef struct {
    Pattern *tables;
    bool handles;
} Switch;

struct Outlets {
    Job *job;
    const Group *parameters;
    Connection *inspector;
    Catalog *definitions; /* SOURCEDEFS with OVERRIDE */
    Mapper *mapper;
    GHashTable *bound; /* an array of Outlet, by definition */
    GPtrArray *kept;   /* Table: the definitions that the mapper has seen */
    GHashTable *cuts;
    GHashTable *outdated; /* a Csn, by definition: its targets' loads hold all up to that */

    Catalog *catalog;
    Ledger *ledger;
    bool all_fit; /* the check has passed every table that a MAP may lead to */
    gint64 fresh_until;

    GPtrArray *all; /* Outlet; this and `switches` grow under the progress's lock */
    GArray *switches;
};

static void outlet_free(gpointer data)
{
    Outlet *outlet = data;
    adapter_free(outlet->adapter);
    g_hash_table_unref(outlet->narrowed);
    g_mutex_clear(&outlet->lock);
    g_free(outlet);
}

static void switch_clear(gpointer data)
{
    pattern_free(((Switch *)data)->tables);
}

Connection *outlets_inspector(Outlets *outlets, GError **error)
{
    const Job *job = outlets->job;
    if (!outlets->inspector)
        outlets->inspector = connection_open(job->target, OPEN_INSPECT, job->stop, error);
    return outlets->inspector;
}

void outlets_drop_inspector(Outlets *outlets)
{
    g_clear_pointer(&outlets->inspector, connection_close);
}

/* A part of a name that the engine lacks matches anything. */
static bool part_matches(const Name *name, const char *text)
{
    g_auto(Subject) subject = subject_of(text);
    return !text || name_matches(name, &subject);
}

/* A bare * in a target stands for the source's name. */
static bool part_may_be(const Name *source, const Name *target, const char *text)
{
    return part_matches(target->glob && name_is_any(target) ? source : target, text);
}

bool outlets_may_feed(const Outlets *outlets, const char *schema, const char *name)
{
    const Group *group = outlets->parameters;
    bool excluded = false;
    for (unsigned i = 0; i < group->exclusions->len; i++)
        excluded |= part_matches(&((const Pattern *)group->exclusions->pdata[i])->name, name);
    for (unsigned i = 0; i < group->rules->len; i++) {
        const Rule *rule = group->rules->pdata[i];
        if (rule->kind == RULE_MAP && !(excluded && name_is_any(&rule->target->name)) &&
            part_may_be(&rule->source->name, &rule->target->name, name) &&
            (name_is_any(&rule->target->schema) || part_matches(&rule->target->schema, schema)))
            return true;
    }
    return false;
}

static Report *check_tables(Outlets *outlets, const GPtrArray *tables, GError **error)
{
    g_autoptr(GPtrArray) routes = routes_new();
    for (unsigned i = 0; i < tables->len; i++) {
        Route *route = route_in_place(tables->pdata[i]);
        route->source = table_stored(route->whole);
        route->existing = table_ref(route->whole);
        g_ptr_array_add(routes, route);
    }
    const Job *job = outlets->job;
    Intent intent = {.routes = routes,
                     .pipeline = job->pipeline,
                     .with_data = true,
                     .catalog = outlets->catalog,
                     .fires_triggers = job->options.fires_triggers};
    g_autoptr(Report) report = report_new();
    Connection *target = outlets_inspector(outlets, error);
    return target && target->driver->target->check(target, &intent, report, error)
               ? g_steal_pointer(&report)
               : NULL;
}

static bool read_target_once(Outlets *outlets, GError **error)
{
    Connection *target = outlets_inspector(outlets, error);
    Catalog *catalog = target ? connection_read_definitions(target, error) : NULL;
    if (!catalog)
        return false;
    if (outlets->mapper)
        mapper_use_catalog(outlets->mapper, catalog);
    catalog_free(outlets->catalog);
    outlets->catalog = catalog;
    outlets->all_fit = false;
    g_autoptr(GPtrArray) fed = g_ptr_array_new();
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        Table *table = catalog->tables->pdata[i];
        if (outlets_may_feed(outlets, table->schema, table->name))
            g_ptr_array_add(fed, table);
    }
    g_autoptr(Report) report = check_tables(outlets, fed, error);
    Ledger *ledger = report ? ledger_read(target, NULL, error) : NULL;
    if (!ledger)
        return false;
    outlets->all_fit = !report->problems->len;
    ledger_free(outlets->ledger);
    outlets->ledger = ledger;
    return true;
}

/* A connection that was kept may have been cut meanwhile. */
static bool read_target(Outlets *outlets, GError **error)
{
    gint64 start = g_get_monotonic_time();
    bool ok = outlets->inspector && read_target_once(outlets, NULL);
    if (!ok) {
        outlets_drop_inspector(outlets);
        ok = read_target_once(outlets, error);
    }
    if (!ok)
        outlets_drop_inspector(outlets);
    gint64 now = g_get_monotonic_time();
    outlets->fresh_until = now + MAX(FRESH_MICROSECONDS, FRESH_FACTOR * (now - start));
    return ok;
}

Outlets *outlets_open(Job *job, const Group *parameters, GError **error)
{
    const Settings *settings = parameters->settings;
    g_autoptr(Outlets) outlets = g_new(Outlets, 1);
    *outlets = (Outlets){
        .job = job,
        .parameters = parameters,
        .bound = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
        .outdated = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)table_unref, g_free),
        .kept = tables_new(),
        .all = g_ptr_array_new_with_free_func(outlet_free),
        .switches = g_array_new(FALSE, FALSE, sizeof(Switch)),
    };
    g_array_set_clear_func(outlets->switches, switch_clear);
    job->routes = routes_new();
    job->options.fires_triggers = job->options.ordered = settings->fires_triggers;
    bool overrides = settings->overrides_definitions;
    if ((overrides && settings->definitions &&
         !(outlets->definitions = definitions_read(settings->definitions, error))) ||
        !read_target(outlets, error))
        return NULL;
    const Connection *target = outlets->inspector;
    job->target_driver = target->driver;
    job->target_identity = g_strdup(target->identity);
    job->bypasses_triggers = target->bypasses_triggers && !settings->fires_triggers;
    MapperOptions options = {
        .catalog = outlets->catalog,
        .default_schema = target->driver->default_schema,
        .by_position = overrides && settings->assumes_target_definitions,
        .surroundings = {parameters->name, target->database, intern(target->version)},
    };
    outlets->mapper = mapper_new(parameters, &options);
    return g_steal_pointer(&outlets);
}

void outlets_free(Outlets *outlets)
{
    connection_close(outlets->inspector);
    g_ptr_array_unref(outlets->all);
    g_array_unref(outlets->switches);
    g_hash_table_unref(outlets->bound);
    g_hash_table_unref(outlets->outdated);
    g_clear_pointer(&outlets->mapper, mapper_free);
    g_ptr_array_unref(outlets->kept);
    g_clear_pointer(&outlets->cuts, g_hash_table_unref);
    catalog_free(outlets->definitions);
    catalog_free(outlets->catalog);
    ledger_free(outlets->ledger);
    g_free(outlets);
}

static bool check_target(Outlets *outlets, Table *table, GError **error)
{
    if (!loaded_table_is_free(outlets->ledger, table, error))
        return false;
    if (outlets->all_fit && outlets_may_feed(outlets, table->schema, table->name))
        return true;
    g_autoptr(GPtrArray) one = g_ptr_array_new();
    g_ptr_array_add(one, table);
    g_autoptr(Report) report = check_tables(outlets, one, error);
    if (!report || !report->problems->len)
        return report != NULL;
    const Problem *problem = report->problems->pdata[0];
    error_set(error, ERROR_FAILED, "%s", problem->text);
    error_hint(error, "%s", problem->fix);
    return strstr(problem->text, "would fire") &&
           error_hint(error, "or say DBOPTIONS NOSUPPRESSTRIGGERS, to let them act");
}

static bool check_mapping(Outlets *outlets, const Mapping *mapping, GError **error)
{
    for (unsigned i = 0; i < mapping->mapped->column_count; i++) {
        const Column *from = &mapping->mapped->columns[i], *to = &mapping->target->columns[i];
        if (!cast_exists(from->kind, to->kind) && !outlets->job->target_driver->holds_misfits) {
            error_set(error, ERROR_FAILED, "column %s.%s (%s) cannot take what %s gives it (%s)",
                      mapping->existing->label, to->name, to->type, mapping->source->label,
                      from->type ?: "an expression");
            return error_hint(error, "alter it on the target, or convert the value in a COLMAP");
        }
    }
    return check_target(outlets, mapping->existing, error) &&
           (!mapping->exception || check_mapping(outlets, mapping->exception, error));
}

/* Supplies what a trail does not say of a column. The user has chosen the target's type, so each
 * value is converted to that, or refused. */
static void complete_column(const Outlets *outlets, const Mapping *mapping, unsigned position,
                            Column *from)
{
    const Job *job = outlets->job;
    const Column *to = &mapping->target->columns[position];
    int origin = mapping->origins[position];
    const Choice *choice =
        group_find_choice(outlets->parameters, mapping->source,
                          origin < 0 ? from->name : mapping->source->columns[origin].name, false);
    from->rule = choice ? choice->rule : RULE_STOP;
    if (origin >= 0 && job->source_driver == job->target_driver && from->kind == to->kind &&
        g_strcmp0(from->type, to->type) == 0) {
        from->native = to->native;
        from->labels = to->labels;
        from->charset = to->charset;
    } else if (job->target_driver->holds_misfits && job->target_driver->target->accepts(from, to)) {
        from->target_type = to->type;
    }
}

static const LoadedCut *cut_of(const Outlets *outlets, const char *schema, const char *name)
{
    g_autofree char *key = table_name_key(schema, name, outlets->job->target_driver->folds_names);
    return outlets->cuts ? g_hash_table_lookup(outlets->cuts, key) : NULL;
}

Csn outlets_cut(const Outlets *outlets, const Table *table)
{
    const LoadedCut *cut = cut_of(outlets, table->schema, table->name);
    return cut ? cut->low : 0;
}

static void find_cut(const Outlets *outlets, Outlet *outlet)
{
    const Table *table = outlet->route->existing;
    const LoadedCut *cut = cut_of(outlets, table->schema, table->name);
    outlet->cut = cut ? *cut : (LoadedCut){0};
}

static bool table_matches(const Pattern *pattern, const Table *table)
{
    return part_matches(&pattern->schema, table->schema) &&
           part_matches(&pattern->name, table->name);
}

static bool obey_switch(Outlet *outlet, const Switch *order)
{
    bool matches = table_matches(order->tables, outlet->route->whole) ||
                   table_matches(order->tables, outlet->route->existing);
    if (matches)
        outlet->handles_collisions = order->handles;
    return matches;
}

static Route *make_route(const Outlets *outlets, const Mapping *mapping)
{
    Route *route = route_new(mapping->source);
    route->source = table_copy(mapping->mapped);
    route->target = table_copy(mapping->target);
    route->existing = table_ref(mapping->existing);
    for (unsigned i = 0; i < route->source->column_count; i++)
        complete_column(outlets, mapping, i, &route->source->columns[i]);
    job_choose_kinds(outlets->job->target_driver, route->source, route->target);
    return route;
}

static Outlet *add_outlet(Outlets *outlets, const Mapping *mapping)
{
    Job *job = outlets->job;
    Outlet *outlet = g_new0(Outlet, 1);
    Route *route = outlet->route = make_route(outlets, mapping);
    outlet->mapping = mapping;
    outlet->adapter =
        adapter_new(job->target_driver, job->target_driver, route->source, route->target);
    outlet->exception = mapping->exception ? add_outlet(outlets, mapping->exception) : NULL;
    outlet->handles_collisions = mapping->rule->conduct.handles_collisions;
    outlet->narrowed = g_hash_table_new_full(
        g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, (GDestroyNotify)table_unref);
    g_mutex_init(&outlet->lock);
    find_cut(outlets, outlet);
    outlet->index = job->routes->len;
    route->number = outlet->index + 1;
    route->progress = progress_table(job->progress, route->number);

    PROGRESS_LOCKED(job->progress);
    for (unsigned i = 0; i < outlets->switches->len; i++)
        obey_switch(outlet, &g_array_index(outlets->switches, Switch, i));
    g_ptr_array_add(job->routes, route);
    g_ptr_array_add(outlets->all, outlet);
    return outlet;
}

static void announce(const Outlet *outlet)
{
    const Table *target = outlet->route->target;
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "mapping %s to %s", outlet->route->whole->label, target->label);
    for (unsigned i = 0; i < target->key_count; i++)
        g_string_append_printf(text, "%s%s", i ? ", " : ", with the key ",
                               target->columns[target->key[i]].name);
    if (outlet->cut.low)
        g_string_append_printf(text, ", after its load as of CSN %" G_GUINT64_FORMAT,
                               outlet->cut.low);
    log_info("%s", text->str);
    if (outlet->mapping->notice)
        log_warning("%s: %s", outlet->mapping->target->label, outlet->mapping->notice);
    if (outlet->handles_collisions && !target->key_count && !outlet->mapping->inserts_only)
        log_warning("HANDLECOLLISIONS cannot tell whether %s has a row already, since it has no "
                    "key; name one with KEYCOLS",
                    target->label);
}

/* The mapper keeps what it makes for an address, so each attempt has a copy of its own. */
static const GPtrArray *bind_mappings(Outlets *outlets, const Table *definition, GError **error)
{
    Table *source = outlets->definitions
                        ? definitions_override(outlets->definitions, definition, error)
                        : table_copy(definition);
    if (!source)
        return NULL;
    g_ptr_array_add(outlets->kept, source);
    const GPtrArray *mappings = mapper_bind(outlets->mapper, source, error);
    for (unsigned i = 0; mappings && i < mappings->len; i++)
        if (!check_mapping(outlets, mappings->pdata[i], error))
            return NULL;
    return mappings;
}

/* Apply's own open transaction may keep the catalog from being read, and then the old one serves
 * as long as it can. */
static const GPtrArray *bind_freshly(Outlets *outlets, const Table *definition, GError **error)
{
    bool fresh = g_get_monotonic_time() > outlets->fresh_until && read_target(outlets, NULL);
    const GPtrArray *mappings = bind_mappings(outlets, definition, fresh ? error : NULL);
    if (mappings || fresh)
        return mappings;
    return read_target(outlets, error) ? bind_mappings(outlets, definition, error) : NULL;
}

bool outlets_concern(const Outlets *outlets, const Table *table)
{
    return mapper_concerns(outlets->mapper, table->schema, table->name) ||
           (table->partition && table->parents->len &&
            outlets_concern(outlets, table->parents->pdata[0]));
}

const GPtrArray *outlets_bind(Outlets *outlets, const Table *definition, GError **error)
{
    GPtrArray *bound = g_hash_table_lookup(outlets->bound, definition);
    if (bound)
        return bound;
    const GPtrArray *mappings = NULL;
    if (outlets_concern(outlets, definition) &&
        !(mappings = bind_freshly(outlets, definition, error)))
        return NULL;
    g_ptr_array_add(outlets->kept, table_ref(definition));
    g_hash_table_insert(outlets->bound, (Table *)definition, bound = g_ptr_array_new());
    for (unsigned i = 0; mappings && i < mappings->len; i++) {
        g_ptr_array_add(bound, add_outlet(outlets, mappings->pdata[i]));
        announce(bound->pdata[i]);
    }
    return bound;
}

void outlets_note_outdated(Outlets *outlets, const Table *definition)
{
    g_autoptr(GArray) aims = mapper_aims(outlets->mapper, definition);
    Csn until = aims->len ? CSN_NEVER : 0;
    for (unsigned i = 0; i < aims->len; i++) {
        const Table *table = g_array_index(aims, Aim, i).existing;
        const LoadedCut *cut = table ? cut_of(outlets, table->schema, table->name) : NULL;
        until = cut && !cut->mixed ? MIN(until, cut->low) : 0;
    }
    g_hash_table_insert(outlets->outdated, table_ref(definition), g_memdup2(&until, sizeof until));
}

bool outlets_outdate(const Outlets *outlets, const Table *definition, Csn csn)
{
    const Csn *until = g_hash_table_lookup(outlets->outdated, definition);
    return until && csn <= *until;
}

bool outlets_refresh(Outlets *outlets, GError **error)
{
    return read_target(outlets, error);
}

GArray *outlets_aim(const Outlets *outlets, const Table *table, GError **error)
{
    return mapper_aim(outlets->mapper, table, error);
}

bool outlets_forget(Outlets *outlets, GError **error)
{
    g_hash_table_remove_all(outlets->bound);
    return read_target(outlets, error);
}

bool outlets_check_free(const Outlets *outlets, const Table *table, GError **error)
{
    return loaded_table_is_free(outlets->ledger, table, error);
}

const Group *outlets_parameters(const Outlets *outlets)
{
    return outlets->parameters;
}

void outlets_use_cuts(Outlets *outlets, GHashTable *cuts)
{
    g_clear_pointer(&outlets->cuts, g_hash_table_unref);
    outlets->cuts = cuts;
    g_hash_table_remove_all(outlets->outdated);
    for (unsigned i = 0; i < outlets->all->len; i++)
        find_cut(outlets, outlets->all->pdata[i]);
}

Csn outlets_last_fed(const Outlets *outlets, const LoadedCut *cut, bool *keyless)
{
    Csn last = 0;
    *keyless = false;
    for (unsigned i = 0; i < outlets->all->len; i++) {
        const Outlet *outlet = outlets->all->pdata[i];
        if (!g_str_equal(outlet->cut.mark, cut->mark))
            continue;
        last = MAX(last, outlet->last_csn);
        *keyless |= !outlet->route->target->key_count || outlet->mapping->inserts_only;
    }
    return last;
}

bool outlets_check_onset(Outlets *outlets, const Table *source, Csn since, GHashTable *marks,
                         GError **error)
{
    if (!outlets_concern(outlets, source))
        return true;
    g_autoptr(GArray) aims = mapper_aims(outlets->mapper, source);
    for (unsigned i = 0; i < aims->len; i++) {
        const Aim *aim = &g_array_index(aims, Aim, i);
        const LoadedCut *cut = cut_of(outlets, aim->schema, aim->name);
        if (!cut || cut->low >= since || (marks && !g_hash_table_contains(marks, cut->mark)))
            continue;
        g_autofree char *text = g_strdup_printf(
            "table %s was loaded as of CSN %" G_GUINT64_FORMAT
            ", but the trail has the changes to %s only after CSN %" G_GUINT64_FORMAT
            ", where its Extract or pump took it up",
            cut->name, cut->low, source->label, since);
        if (aim->rule->conduct.handles_collisions) {
            log_warning("%s; HANDLECOLLISIONS cannot bring back those in between", text);
            continue;
        }
        error_set(error, ERROR_GAP, "%s", text);
        return error_hint(error,
                          "load it again, for example by `lockstep copy` with --if-exists truncate "
                          "and --scn %" G_GUINT64_FORMAT " or later, and start the Replicat",
                          since);
    }
    return true;
}

unsigned outlets_handle_collisions(Outlets *outlets, Pattern *tables, bool handles)
{
    PROGRESS_LOCKED(outlets->job->progress);
    Switch order = {tables, handles};
    g_array_append_val(outlets->switches, order);
    unsigned count = 0;
    for (unsigned i = 0; i < outlets->all->len; i++)
        count += obey_switch(outlets->all->pdata[i], &order);
    return count;
}

const Table *outlet_narrow(Outlet *outlet, const Value **row, Arena *arena)
{
    const Table *target = outlet->route->target;
    unsigned count = 0;
    while (count < target->column_count && (*row)[count].state != VALUE_ABSENT)
        count++;
    if (count == target->column_count)
        return target;
    unsigned *columns = arena_new(arena, unsigned, target->column_count);
    Value *present = arena_new(arena, Value, target->column_count);
    count = 0;
    for (unsigned i = 0; i < target->column_count; i++) {
        columns[count] = i;
        present[count] = (*row)[i];
        count += present[count].state != VALUE_ABSENT;
    }
    *row = present;
    g_autoptr(GBytes) key = g_bytes_new(columns, count * sizeof *columns);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&outlet->lock);
    Table *table = g_hash_table_lookup(outlet->narrowed, key);
    if (!table)
        g_hash_table_insert(outlet->narrowed, g_steal_pointer(&key),
                            table = table_project(target, columns, count));
    return table;
}
