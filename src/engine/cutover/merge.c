#include "engine/cutover/merge.h"

#include "model/convert.h"

static Route *copy_route(const Route *route)
{
    Route *copy = route_new(route->whole);
    copy->selected = table_ref(route->selected);
    copy->existing = route->existing ? table_ref(route->existing) : NULL;
    copy->target_schema = route->target_schema;
    copy->target_name = route->target_name;
    copy->structure_only = route->structure_only;
    copy->create = route->create;
    return copy;
}

/* Gives the route a `selected` that it may change, though not the lists in that. */
static Table *own_selected(Route *route)
{
    g_autoptr(Table) shared = route->selected;
    return route->selected = table_copy(shared);
}

/* Replaces a list with one that borrows its entries from the route's `whole`. */
static GPtrArray *empty_list(GPtrArray **list)
{
    g_ptr_array_unref(*list);
    return *list = g_ptr_array_new();
}

static bool is_referred_to(const Job *job, const Table *table)
{
    for (unsigned i = 0; i < job->routes->len; i++) {
        const GPtrArray *keys = ((const Route *)job->routes->pdata[i])->whole->foreign_keys;
        for (unsigned j = 0; j < keys->len; j++)
            if (foreign_key_refers_to(keys->pdata[j], table))
                return true;
    }
    return false;
}

/* Why the partitions must stay as they are, or NULL. */
static const char *obstacle(const Job *job, const Route *root)
{
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *part = job->routes->pdata[i];
        if (part->structure_only || !is_partition_of(part->whole, root->whole))
            continue;
        if (!part->create)
            return spell("lockstep did not make %s", part->target_name);
        if (is_referred_to(job, part->whole))
            return spell("a foreign key refers to its partition %s", part->whole->label);
    }
    return root->create && !root->existing ? NULL : "lockstep did not make it";
}

/* Of the two kinds of route for a partitioned table, only a merged one carries rows. */
static bool is_merged(const Route *route)
{
    return route->whole->partitioned && !route->structure_only;
}

static const Route *merged_into(const GPtrArray *merged, const Route *part)
{
    for (unsigned i = 0; i < merged->len; i++)
        if (is_partition_of(part->whole, ((const Route *)merged->pdata[i])->whole))
            return merged->pdata[i];
    return NULL;
}

GPtrArray *merge_routes(const Job *job, GPtrArray *not_carried)
{
    GPtrArray *routes = routes_new();
    g_autoptr(GPtrArray) merged = g_ptr_array_new();
    for (unsigned i = 0; job->target_driver->cutover->quote_name && i < job->routes->len; i++) {
        const Route *root = job->routes->pdata[i];
        if (!root->structure_only || !root->whole->partitioned || root->whole->partition ||
            !root->selected->column_count)
            continue;
        const char *why = obstacle(job, root);
        if (why) {
            strings_add(not_carried, "writes under the name %s: %s", root->target_name, why);
            continue;
        }
        Route *whole = copy_route(root);
        whole->structure_only = false;
        g_ptr_array_add(merged, whole);
        g_ptr_array_add(routes, whole);
    }
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        if (route->existing && !merged_into(merged, route))
            g_ptr_array_add(routes, copy_route(route));
    }
    return routes;
}

/* A partitioned table's key must include the partition's columns, so a counter is rarely all of it.
 * It can be, where the rows bear that out; the old key stays as a unique index. */
static bool key_by_counter(Connection *target, Route *route, Index *spare, Handover *handover,
                           GError **error)
{
    const CutoverOps *ops = target->driver->cutover;
    const Table *table = route->selected;
    const Index *primary;
    g_autoptr(GPtrArray) key = convert_primary_key(table, &primary);
    int counter = -1;
    for (unsigned i = 0; i < table->column_count && counter < 0; i++)
        if (table->columns[i].default_kind == DEFAULT_SEQUENCE && table->columns[i].not_null &&
            table->columns[i].kind == KIND_INTEGER)
            counter = (int)i;
    if (counter < 0 || (key->len == 1 && *key->pdata == table->columns[counter].name))
        return true;
    g_autoptr(GPtrArray) twins = rows_new();
    const char *name = table->columns[counter].name;
    if (!target->driver->sql->query(
            target,
            spell("SELECT 1 FROM %s GROUP BY %s HAVING count(*) > 1 LIMIT 1",
                  ops->quote_name(route->target_name), ops->quote_name(name)),
            NULL, twins, error))
        return false;
    if (twins->len)
        return true;
    Table *own = own_selected(route);
    own->key_count = 1;
    own->key[0] = counter;
    empty_list(&own->indexes);
    for (unsigned i = 0; i < route->whole->indexes->len; i++) {
        Index *index = route->whole->indexes->pdata[i];
        if (index->primary) {
            *spare = *index;
            spare->primary = false;
        }
        g_ptr_array_add(own->indexes, index->primary ? spare : index);
    }
    strings_add(handover->not_carried, "rows of %s that share their %s, which is its key now",
                route->target_name, name);
    return true;
}

/* The others are converted too, for their names and as ends of foreign keys, but they keep only the
 * keys that refer to a merged table. */
static Route *as_neighbour(const Route *route, const GPtrArray *merged)
{
    Route *copy = copy_route(route);
    copy->create = false;
    GPtrArray *kept = empty_list(&own_selected(copy)->foreign_keys);
    const GPtrArray *keys = route->whole->foreign_keys;
    for (unsigned i = 0; route->create && !merged_into(merged, route) && i < keys->len; i++)
        for (unsigned j = 0; j < merged->len; j++)
            if (foreign_key_refers_to(keys->pdata[i], ((const Route *)merged->pdata[j])->whole))
                g_ptr_array_add(kept, keys->pdata[i]);
    return copy;
}

static void add_rows(const Job *job, const Route *whole, Handover *handover)
{
    const char *(*quote)(const char *) = job->target_driver->cutover->quote_name;
    g_autoptr(GString) columns = g_string_new(NULL);
    for (const Column *column = whole->selected->columns; column->name; column++)
        if (!column->generated)
            g_string_append_printf(columns, "%s%s", columns->len ? ", " : "", quote(column->name));
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *part = job->routes->pdata[i];
        if (!is_partition_of(part->whole, whole->whole))
            continue;
        const char *name = quote(part->target_name);
        if (!part->structure_only)
            handover_add(handover, WHEN_SWITCH, spell("the rows of %s", whole->target_name),
                         spell("INSERT INTO %s (%s) SELECT %s FROM %s;", quote(whole->target_name),
                               columns->str, columns->str, name));
        handover_add(handover, WHEN_SETTLE, spell("the removal of %s", part->target_name),
                     spell("DROP %s IF EXISTS %s;", part->structure_only ? "VIEW" : "TABLE", name));
    }
}

static void add_merge(const Job *job, const Script *script, const Route *whole, Handover *handover)
{
    const char *name = job->target_driver->cutover->quote_name(whole->target_name);
    const char *label = spell("table %s", whole->target_name);
    handover_add(handover, WHEN_SWITCH, label, spell("DROP VIEW IF EXISTS %s;", name))->action =
        spell("merge the partitions of %s into one table, in a time that grows with its rows",
              whole->target_name);
    if (job->target_driver->ddl_commits)
        handover_add(handover, WHEN_UNDO, label, spell("DROP TABLE IF EXISTS %s;", name));
    for (unsigned i = 0; job->target_driver->ddl_commits && i < handover->script->steps->len; i++) {
        const Step *view = handover->script->steps->pdata[i];
        if (view->route && view->route->whole == whole->whole)
            handover_add_step(handover, WHEN_UNDO, view, NULL);
    }
    for (unsigned i = 0; i < script->steps->len; i++) {
        const Step *step = script->steps->pdata[i];
        if (step->route == whole
                ? step->phase != PHASE_TRIGGERS
                : g_str_equal(step->label, spell("the counter of %s", whole->target_name)))
            handover_add_step(handover, WHEN_SWITCH, step, NULL);
        if (step->route == whole && step->phase == PHASE_TABLES)
            add_rows(job, whole, handover);
    }
    handover->final = true;
}

/* Foreign keys come once the partitions, which have the same names for them, are gone. */
static void add_foreign_keys(const Script *script, Handover *handover)
{
    for (unsigned i = 0; i < script->steps->len; i++) {
        const Step *step = script->steps->pdata[i];
        if (step->phase != PHASE_TRIGGERS)
            continue;
        handover_add_step(handover, WHEN_SETTLE, step, "create")->manual = intern(step->sql);
        const Table *table = step->route->selected;
        for (unsigned j = 0, at; j < table->foreign_keys->len; j++) {
            const ForeignKey *key = table->foreign_keys->pdata[j];
            if (g_ptr_array_find_with_equal_func(
                    handover->not_carried, spell("foreign key %s on %s", key->name, table->label),
                    g_str_equal, &at))
                g_ptr_array_remove_index(handover->not_carried, at);
        }
    }
}

bool merge_plan(const Job *job, Connection *target, const Catalog *latest, Handover *handover,
                GError **error)
{
    g_autoptr(GPtrArray) merged = g_ptr_array_new(), routes = routes_new();
    for (unsigned i = 0; i < handover->routes->len; i++)
        if (is_merged(handover->routes->pdata[i]))
            g_ptr_array_add(merged, handover->routes->pdata[i]);
    if (!merged->len)
        return true;
    for (unsigned i = 0; i < job->routes->len; i++)
        if (!((const Route *)job->routes->pdata[i])->structure_only)
            g_ptr_array_add(routes, as_neighbour(job->routes->pdata[i], merged));
    unsigned first = routes->len;
    g_autofree Index *spares = g_new0(Index, merged->len);
    for (unsigned i = 0; i < merged->len; i++) {
        g_ptr_array_add(routes, copy_route(merged->pdata[i]));
        if (target->driver->cutover->counts_only_keys &&
            !key_by_counter(target, routes->pdata[first + i], &spares[i], handover, error))
            return false;
    }
    g_autoptr(Script) script = target->driver->schema->convert(latest, routes, target, error);
    if (!script)
        return false;
    for (unsigned i = first; i < routes->len; i++)
        add_merge(job, script, routes->pdata[i], handover);
    add_foreign_keys(script, handover);
    strings_extend(handover->not_carried, script->not_carried);
    return true;
}
