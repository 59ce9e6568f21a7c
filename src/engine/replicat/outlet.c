#include "base/log.h"
#include "engine/replicat/outlet_parts.h"
#include "model/cast.h"
#include "plan/choice.h"
#include "plan/definitions.h"

typedef struct {
    Pattern *tables;
    bool handles;
} Switch;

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
        !outlets_refresh(outlets, error))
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
    return outlets_check_target(outlets, mapping->existing, error) &&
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

static bool table_matches(const Pattern *pattern, const Table *table)
{
    return name_part_matches(&pattern->schema, table->schema) &&
           name_part_matches(&pattern->name, table->name);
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
    outlets_find_cut(outlets, outlet);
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
    bool fresh = g_get_monotonic_time() > outlets->fresh_until && outlets_refresh(outlets, NULL);
    const GPtrArray *mappings = bind_mappings(outlets, definition, fresh ? error : NULL);
    if (mappings || fresh)
        return mappings;
    return outlets_refresh(outlets, error) ? bind_mappings(outlets, definition, error) : NULL;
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

GArray *outlets_aim(const Outlets *outlets, const Table *table, GError **error)
{
    return mapper_aim(outlets->mapper, table, error);
}

bool outlets_forget(Outlets *outlets, GError **error)
{
    g_hash_table_remove_all(outlets->bound);
    return outlets_refresh(outlets, error);
}

const Group *outlets_parameters(const Outlets *outlets)
{
    return outlets->parameters;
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
