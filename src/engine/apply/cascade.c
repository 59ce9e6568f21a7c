#include "engine/apply/cascade.h"

enum {
    DEPTH_LIMIT = 100, /* MySQL stops at 15 */
    SETS_PER_CALL = 500,
};

/* A foreign key with an action, from a table that can itself be reached by a cascade. */
typedef struct {
    const ForeignKey *key;
    const Route *parent, *child;
} Edge;

struct Cascades {
    GMutex lock;
    GHashTable *by_parent; /* a target Table to a GPtrArray of Edge */
};

static bool key_acts(const ForeignKey *key)
{
    return action_may_be_omitted(key->on_delete) || action_may_be_omitted(key->on_update);
}

static bool has_columns(const Table *table, const GPtrArray *names)
{
    for (unsigned i = 0; i < names->len; i++)
        if (table_find_column(table, names->pdata[i]) < 0)
            return false;
    return true;
}

static GArray *list_edges(const Job *job)
{
    GArray *edges = g_array_new(FALSE, FALSE, sizeof(Edge));
    g_autoptr(GHashTable) reachable = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < job->routes->len && job->source_driver->omits_cascades; i++) {
        Route *route = job->routes->pdata[i];
        for (unsigned j = 0; route->source && j < route->whole->foreign_keys->len; j++)
            if (key_acts(route->whole->foreign_keys->pdata[j]))
                g_hash_table_insert(reachable, (char *)route->whole->name, route);
    }
    g_autoptr(GList) children = g_hash_table_get_values(reachable);
    for (GList *item = children; item; item = item->next) {
        const Route *child = item->data;
        for (unsigned j = 0; j < child->whole->foreign_keys->len; j++) {
            const ForeignKey *key = child->whole->foreign_keys->pdata[j];
            const Route *parent = g_hash_table_lookup(reachable, key->parent_name);
            if (parent && key_acts(key) && key->parent_schema == parent->whole->schema &&
                has_columns(parent->source, key->parent_columns) &&
                has_columns(child->source, key->columns))
                g_array_append_vals(edges, &(Edge){key, parent, child}, 1);
        }
    }
    return edges;
}

GPtrArray *cascades_group(const Job *job)
{
    GPtrArray *groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GArray) edges = list_edges(job);
    g_autoptr(GHashTable) placed = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *first = job->routes->pdata[i];
        if (!first->source || !g_hash_table_add(placed, first))
            continue;
        GPtrArray *group = g_ptr_array_new();
        g_ptr_array_add(groups, group);
        g_ptr_array_add(group, first);
        for (unsigned next = 0; next < group->len; next++) {
            for (unsigned j = 0; j < edges->len; j++) {
                const Edge *edge = &g_array_index(edges, Edge, j);
                const Route *member = group->pdata[next];
                const Route *other = edge->parent == member  ? edge->child
                                     : edge->child == member ? edge->parent
                                                             : NULL;
                if (other && g_hash_table_add(placed, (Route *)other))
                    g_ptr_array_add(group, (Route *)other);
            }
        }
    }
    return groups;
}

void cascades_unload_tied(const Job *job, Ledger *ledger)
{
    g_autoptr(GArray) edges = list_edges(job);
    for (bool again = true; again;) {
        again = false;
        for (unsigned i = 0; i < edges->len; i++) {
            const Edge *edge = &g_array_index(edges, Edge, i);
            LedgerTable *parent = (LedgerTable *)ledger_numbered(ledger, edge->parent->number);
            LedgerTable *child = (LedgerTable *)ledger_numbered(ledger, edge->child->number);
            if (parent && child && (parent->loaded || child->loaded) &&
                (parent->loaded != child->loaded || parent->cut != child->cut)) {
                parent->loaded = child->loaded = false;
                again = true;
            }
        }
    }
}

void cascades_spread_lateness(Job *job)
{
    g_autoptr(GArray) edges = list_edges(job);
    for (bool again = true; again;) {
        again = false;
        for (unsigned i = 0; i < edges->len; i++) {
            const Edge *edge = &g_array_index(edges, Edge, i);
            if (edge->parent->late != edge->child->late)
                again = ((Route *)edge->parent)->late = ((Route *)edge->child)->late = true;
        }
    }
}

static Table *find_dependent(GPtrArray *dependents, const Table *source)
{
    for (unsigned i = 0; i < dependents->len; i++)
        if (((Table *)dependents->pdata[i])->name == source->name)
            return dependents->pdata[i];
    Table *copy = table_new(source->schema, source->name, source->column_count);
    memcpy(copy->columns, source->columns, source->column_count * sizeof *copy->columns);
    memcpy(copy->key, source->key, source->key_count * sizeof *copy->key);
    copy->key_count = source->key_count;
    g_ptr_array_add(dependents, copy);
    return copy;
}

static void add_dependents(const GArray *edges, const char *parent, GPtrArray *dependents)
{
    for (unsigned i = 0; i < edges->len; i++) {
        const Edge *edge = &g_array_index(edges, Edge, i);
        if (edge->key->parent_name != parent)
            continue;
        ForeignKey *key =
            table_add_foreign_key(find_dependent(dependents, edge->child->source), NULL);
        key->parent_name = parent;
        key->on_update = edge->key->on_update;
        key->on_delete = edge->key->on_delete;
        g_ptr_array_extend(key->columns, edge->key->columns, NULL, NULL);
        g_ptr_array_extend(key->parent_columns, edge->key->parent_columns, NULL, NULL);
    }
}

/* In the order of the routes, so that a table has the same definition in every run. */
static int compare_edges(gconstpointer a, gconstpointer b)
{
    return (int)((const Edge *)a)->child->number - (int)((const Edge *)b)->child->number;
}

void cascades_note_dependents(const Job *job)
{
    g_autoptr(GArray) edges = list_edges(job);
    g_array_sort(edges, compare_edges);
    for (unsigned i = 0; i < edges->len; i++) {
        Table *table = g_array_index(edges, Edge, i).parent->source;
        if (table->dependents)
            continue;
        table->dependents = tables_new();
        add_dependents(edges, table->name, table->dependents);
        for (unsigned next = 0; next < table->dependents->len; next++) {
            const char *name = ((Table *)table->dependents->pdata[next])->name;
            if (name != table->name)
                add_dependents(edges, name, table->dependents);
        }
        if (table->logged && !table->logged->dependents)
            table->logged->dependents = g_ptr_array_ref(table->dependents);
    }
}

void cascades_add(Cascades *cascades, const ForeignKey *key, const Route *parent,
                  const Route *child)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cascades->lock);
    GPtrArray *edges = g_hash_table_lookup(cascades->by_parent, parent->target);
    if (!edges)
        g_hash_table_insert(cascades->by_parent, parent->target,
                            edges = g_ptr_array_new_with_free_func(g_free));
    g_ptr_array_add(edges, g_memdup2(&(Edge){key, parent, child}, sizeof(Edge)));
}

Cascades *cascades_new(const Job *job)
{
    Cascades *cascades = g_new(Cascades, 1);
    g_mutex_init(&cascades->lock);
    cascades->by_parent =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GArray) edges = list_edges(job);
    for (unsigned i = 0; i < edges->len; i++) {
        const Edge *edge = &g_array_index(edges, Edge, i);
        if (!edge->parent->late)
            cascades_add(cascades, edge->key, edge->parent, edge->child);
    }
    return cascades;
}

void cascades_free(Cascades *cascades)
{
    g_hash_table_unref(cascades->by_parent);
    g_mutex_clear(&cascades->lock);
    g_free(cascades);
}

static unsigned parent_column(const Edge *edge, unsigned i)
{
    return table_find_column(edge->parent->source, edge->key->parent_columns->pdata[i]);
}

static const char *action_for(const Edge *edge, const Change *change)
{
    return change->kind == CHANGE_DELETE ? edge->key->on_delete : edge->key->on_update;
}

static bool edge_fires(const Edge *edge, const Change *change)
{
    bool touched = change->kind == CHANGE_DELETE;
    for (unsigned i = 0; !touched && i < edge->key->columns->len; i++)
        touched = change->after[parent_column(edge, i)].state != VALUE_ABSENT;
    return touched && action_may_be_omitted(action_for(edge, change));
}

/* The edges that a change follows, and for each the referenced values of the rows that it reaches:
 * the size and the bytes of each. */
typedef struct {
    RowSink sink;
    const Change *change;
    GPtrArray *edges, *keys;
} Reach;

static void free_keys(gpointer keys)
{
    g_string_free(keys, TRUE);
}

static bool note_rows(RowSink *sink, const Value *values, size_t count, size_t bytes G_GNUC_UNUSED,
                      GError **error G_GNUC_UNUSED)
{
    Reach *reach = (Reach *)sink;
    for (unsigned e = 0; e < reach->edges->len; e++) {
        const Edge *edge = reach->edges->pdata[e];
        unsigned width = edge->key->columns->len, *columns = g_newa(unsigned, width);
        for (unsigned i = 0; i < width; i++)
            columns[i] = parent_column(edge, i);
        for (size_t row = 0; row < count; row++) {
            const Value *old = values + row * reach->change->table->column_count;
            const Value *new = reach->change->after;
            bool referable = true, changes = !new;
            for (unsigned i = 0; i < width; i++) {
                referable &= old[columns[i]].state == VALUE_SET;
                changes |= new &&new[columns[i]].state != VALUE_ABSENT &&
                           !value_equal(old[columns[i]], new[columns[i]]);
            }
            for (unsigned i = 0; referable && changes && i < width; i++) {
                bytes_put_be(reach->keys->pdata[e], old[columns[i]].size, 4);
                bytes_put(reach->keys->pdata[e], old[columns[i]].data, old[columns[i]].size);
            }
        }
    }
    return true;
}

/* What the parent's change does to the children of one of its rows. */
static const Change *derive(const Edge *edge, const Change *parent, Cursor *keys, Arena *arena)
{
    const Table *table = edge->child->target;
    bool nulls = strcmp(action_for(edge, parent), "SET NULL") == 0;
    Value *before = arena_new(arena, Value, 2 * (size_t)table->column_count);
    Value *after = before + table->column_count;
    for (unsigned i = 0; i < table->column_count; i++)
        before[i] = after[i] = ABSENT_VALUE;
    for (unsigned i = 0; i < edge->key->columns->len; i++) {
        int column = table_find_column(edge->child->source, edge->key->columns->pdata[i]);
        size_t size = cursor_be(keys, 4);
        before[column] = value_of(cursor_take(keys, size), size);
        after[column] =
            nulls || !parent->after ? NULL_VALUE : parent->after[parent_column(edge, i)];
    }
    bool deletes = parent->kind == CHANGE_DELETE && !nulls;
    Change change = {table, before, deletes ? NULL : after, deletes ? CHANGE_DELETE : CHANGE_UPDATE,
                     true};
    return arena_copy(arena, &change, sizeof change);
}

static bool apply_at(const Cascades *cascades, Connection *target, const ChangeSet *sets,
                     size_t count, CommitMode mode, unsigned depth, size_t *failed, GError **error);

static bool follow_edge(const Cascades *cascades, Connection *target, const Edge *edge,
                        const Change *parent, const GString *keys, unsigned depth, GError **error)
{
    g_auto(Arena) arena = {0};
    for (Cursor rest = cursor_over(keys->str, keys->len); rest.next < rest.end;
         arena_reset(&arena)) {
        ChangeSet *sets = arena_new(&arena, ChangeSet, SETS_PER_CALL);
        const Change **changes = arena_new(&arena, const Change *, SETS_PER_CALL);
        size_t count = 0, failed;
        for (; count < SETS_PER_CALL && rest.next < rest.end; count++) {
            changes[count] = derive(edge, parent, &rest, &arena);
            sets[count] = (ChangeSet){edge->child->target, &changes[count], 1};
        }
        if (!apply_at(cascades, target, sets, count, COMMIT_NOT, depth + 1, &failed, error))
            return false;
    }
    return true;
}

/* The rows change before their children do, so that a cycle comes to an end. */
static bool follow(const Cascades *cascades, Connection *target, const ChangeSet *set,
                   GPtrArray *edges, unsigned depth, GError **error)
{
    if (depth > DEPTH_LIMIT)
        return error_set(error, ERROR_REJECTED, "it cascades through more than %d levels",
                         DEPTH_LIMIT);
    const TargetOps *ops = target->driver->target;
    const Change *change = set->changes[0];
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(free_keys);
    for (unsigned i = 0; i < edges->len; i++)
        g_ptr_array_add(keys, g_string_new(NULL));
    Reach reach = {{note_rows, NULL}, change, edges, keys};
    size_t failed;
    bool ok = ops->find(target, set->table, change->before, &reach.sink, error) &&
              ops->apply(target, set, 1, COMMIT_NOT, &failed, error);
    for (unsigned i = 0; ok && i < edges->len; i++)
        ok = follow_edge(cascades, target, edges->pdata[i], change, keys->pdata[i], depth, error);
    return ok;
}

/* NULL if the set cascades no further. */
static GPtrArray *edges_fired(const Cascades *cascades, const ChangeSet *set)
{
    if (!set->changes[0]->cascade)
        return NULL;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new((GMutex *)&cascades->lock);
    const GPtrArray *edges = g_hash_table_lookup(cascades->by_parent, set->table);
    GPtrArray *fired = NULL;
    for (unsigned i = 0; edges && i < edges->len; i++)
        if (edge_fires(edges->pdata[i], set->changes[0]))
            g_ptr_array_add(fired = fired ?: g_ptr_array_new(), edges->pdata[i]);
    return fired;
}

static bool apply_at(const Cascades *cascades, Connection *target, const ChangeSet *sets,
                     size_t count, CommitMode mode, unsigned depth, size_t *failed, GError **error)
{
    const TargetOps *ops = target->driver->target;
    for (size_t first = 0, i = 0;; i++) {
        g_autoptr(GPtrArray) edges = i < count ? edges_fired(cascades, &sets[i]) : NULL;
        if (i < count && !edges)
            continue;
        /* The first call is made even with nothing, to open the transaction. */
        bool needed = i > first || (!first && !depth) || (!edges && mode != COMMIT_NOT);
        if (needed && !ops->apply(target, sets + first, i - first, edges ? COMMIT_NOT : mode,
                                  failed, error)) {
            *failed = *failed < i - first ? *failed + first : count;
            return false;
        }
        if (!edges)
            return true;
        *failed = i;
        if (!follow(cascades, target, &sets[i], edges, depth, error))
            return false;
        first = i + 1;
    }
}

bool cascades_apply(const Cascades *cascades, Connection *target, const ChangeSet *sets,
                    size_t count, CommitMode mode, size_t *failed, GError **error)
{
    return apply_at(cascades, target, sets, count, mode, 0, failed, error);
}
