/* Turns changes, under whatever definition the log or the trail has them, into images of the rows
 * that are being read. */
#include "engine/filter.h"
#include "engine/past_parts.h"

enum {
    WAIT_MS = 20,
    EVENTS_PER_CHECK = 256,
};

#define KEEP_WHOLE_ROWS                                                                            \
    "have the source log whole rows from now on (ALTER TABLE ... REPLICA IDENTITY FULL on "        \
    "PostgreSQL, binlog_row_image = FULL in every MySQL session), and take a later SCN"

bool past_refuse(const Table *table, const char *reason, GError **error)
{
    error_set(error, ERROR_FAILED, "table %s %s", table->label, reason);
    return error_hint(error, "take a later SCN, or leave the table out");
}

static bool action_writes(const char *action)
{
    return g_strcmp0(action, "CASCADE") == 0 || g_str_has_prefix(action ?: "", "SET ");
}

static bool cascades_to(const Job *job, const ForeignKey *key)
{
    return job->source_driver->omits_cascades &&
           (action_writes(key->on_delete) || action_writes(key->on_update));
}

static bool is_needed(const Job *job, const Table *whole, unsigned index, const Route *route)
{
    const Column *column = &whole->columns[index];
    bool needed = table_is_key(whole, index) ||
                  (job->source_driver->omits_cascades && column->referenced) ||
                  (route && (table_find_column(route->source, column->name) >= 0 ||
                             table_find_column(route_logged(route), column->name) >= 0));
    for (unsigned i = 0; i < whole->foreign_keys->len; i++) {
        const ForeignKey *key = whole->foreign_keys->pdata[i];
        needed |= cascades_to(job, key) && g_ptr_array_find(key->columns, column->name, NULL);
    }
    return needed && !column->generated;
}

/* `route` is NULL for a parent whose rows are not wanted. */
static Route *watch_table(const Job *job, const Table *whole, const Route *route)
{
    g_autofree unsigned *columns = g_new(unsigned, whole->column_count + 1);
    unsigned count = 0;
    for (unsigned i = 0; i < whole->column_count; i++)
        if (is_needed(job, whole, i, route))
            columns[count++] = i;
    Route *watched = route_in_place(whole);
    watched->source = table_project(whole, columns, count);
    return watched;
}

static bool has_cascades(const Job *job, const Table *table)
{
    for (unsigned i = 0; i < table->foreign_keys->len; i++)
        if (cascades_to(job, table->foreign_keys->pdata[i]))
            return true;
    return false;
}

GPtrArray *past_watch(const Job *job, const GPtrArray *routes)
{
    GPtrArray *watched = routes_new();
    g_autoptr(GHashTable) others = tables_by_name_new();
    for (unsigned i = 0; i < job->catalog->tables->len; i++)
        g_hash_table_add(others, job->catalog->tables->pdata[i]);
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        g_ptr_array_add(watched, route->source ? watch_table(job, route->whole, route)
                                               : route_in_place(route->whole));
        g_hash_table_remove(others, route->whole);
    }
    /* A reader gives only the first level of a cascade. */
    for (unsigned i = 0; i < watched->len; i++) {
        const GPtrArray *keys = ((const Route *)watched->pdata[i])->whole->foreign_keys;
        for (unsigned j = 0; j < keys->len; j++) {
            const ForeignKey *key = keys->pdata[j];
            const Table *parent = g_hash_table_lookup(
                others, &(Table){.schema = key->parent_schema, .name = key->parent_name});
            if (parent && cascades_to(job, key) && has_cascades(job, parent) &&
                g_hash_table_remove(others, parent))
                g_ptr_array_add(watched, watch_table(job, parent, NULL));
        }
    }
    return watched;
}

/* How the rows under one of a reader's definitions are taken. */
typedef struct {
    PastTable *table; /* NULL if they are not wanted */
    bool watched;
    bool keys_only; /* nothing else is read */
    /* Where the definition has each column of the route's `source`, and of what its filter is
     * about. The second is NULL if there is nothing to filter. */
    int *wanted, *judged;
} Binding;

static void binding_free(gpointer data)
{
    Binding *binding = data;
    g_free(binding->wanted);
    g_free(binding->judged);
    g_free(binding);
}

/* With a formula, only the columns that it reads must be there; the others get -1. */
static bool place_columns(Binding *binding, const Table *table, const Formula *formula,
                          const Table *definition, int **places, GError **error)
{
    *places = g_new(int, table->column_count + 1);
    for (unsigned i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        (*places)[i] = -1;
        if (formula && !formula_reads(formula, i))
            continue;
        int place = (*places)[i] = table_find_column(definition, column->name);
        if (place < 0 || definition->columns[place].kind != column->kind) {
            error_set(error, ERROR_FAILED, "table %s has changed since, and its column %s is %s",
                      table->label, column->name,
                      column->generated ? "generated" : "not in the trail");
            return error_hint(error, "leave the column out, or take a later SCN");
        }
        binding->keys_only &= table_is_key(definition, place);
    }
    return true;
}

static Binding *bind(const Stretch *stretch, GHashTable *bindings, const Table *definition,
                     bool from_trail, GError **error)
{
    Binding *binding = g_new(Binding, 1);
    PastTable *table = g_hash_table_lookup(stretch->tables, definition->label);
    *binding = (Binding){table, .watched = table != NULL, .keys_only = true};
    g_hash_table_insert(bindings, (Table *)definition, binding);
    for (unsigned i = 0; !binding->watched && i < stretch->watched->len; i++)
        binding->watched = ((Route *)stretch->watched->pdata[i])->whole->label == definition->label;
    if (!table)
        return binding;
    const Table *source = table->route->source;
    return place_columns(binding, source, NULL, definition, &binding->wanted, error) &&
                   (!table->filter || (from_trail && table->prefiltered) ||
                    place_columns(binding, source->logged, table->filter, definition,
                                  &binding->judged, error))
               ? binding
               : NULL;
}

static bool fail_partial(const Table *table, GError **error)
{
    error_set(error, ERROR_FAILED,
              "rows of table %s have changed since, and the log lacks their old values",
              table->label);
    return error_hint(error, KEEP_WHOLE_ROWS);
}

static Value *pick(const Table *table, const int *places, const Value *row, Arena *arena,
                   GError **error)
{
    Value *picked = arena_new(arena, Value, table->column_count);
    for (unsigned i = 0; i < table->column_count; i++) {
        picked[i] = places[i] < 0 ? NULL_VALUE : row[places[i]];
        if (picked[i].state == VALUE_ABSENT) {
            fail_partial(table, error);
            return NULL;
        }
    }
    return picked;
}

static bool take_image(const Stretch *stretch, const Binding *binding, const Value *row, bool after,
                       Arena *arena, GError **error)
{
    PastTable *table = binding->table;
    const Table *source = table->route->source;
    if (binding->judged) {
        const Value *judged = pick(source->logged, binding->judged, row, arena, error);
        if (!judged)
            return false;
        Outcome verdict = formula_evaluate(table->filter, judged, arena);
        if (verdict.fault)
            return filter_fail_on_row(source->logged, judged, verdict.fault, error);
        if (!outcome_is_true(verdict))
            return true;
    }
    const Value *image = pick(source, binding->wanted, row, arena, error);
    table->undo = table->undo ?: undo_add_table(stretch->undo, source);
    return image && undo_add_image(table->undo, image, after, error);
}

static bool take_change(const Stretch *stretch, const Binding *binding, const Change *change,
                        Arena *arena, GError **error)
{
    if (change->cascade && binding->watched)
        return past_refuse(change->table,
                           "may have been changed since by a foreign key's cascade, whose rows the "
                           "log omits",
                           error);
    if (!binding->table)
        return true;
    if (change->kind == CHANGE_TRUNCATE)
        return past_refuse(change->table, "was emptied since by TRUNCATE, which logs no rows",
                           error);
    if (change->before == change->after)
        return binding->keys_only || fail_partial(change->table, error);
    return (!change->before || take_image(stretch, binding, change->before, false, arena, error)) &&
           (!change->after || take_image(stretch, binding, change->after, true, arena, error));
}

bool past_take_changes(const Stretch *stretch, ChangeReader *reader, Event *reached, Arena *token,
                       GError **error)
{
    g_autoptr(GHashTable) bindings = g_hash_table_new_full(NULL, NULL, NULL, binding_free);
    g_auto(Arena) arena = {0};
    bool from_trail = reader->rewind, open = false;
    for (unsigned count = 0; reached->log.csn < stretch->cut; count++) {
        Event event;
        arena_reset(&arena);
        if ((count % EVENTS_PER_CHECK == 0 && !stop_check(stretch->stop, error)) ||
            !reader->next(reader, &arena, &event, error))
            return false;
        if (open && (event.kind == EVENT_ABANDON || (from_trail && !event.kind)))
            undo_abandon(stretch->undo);
        open &= event.kind == EVENT_CHANGE || event.kind == EVENT_NONE;
        if (event.kind == EVENT_NONE && from_trail)
            break;
        if (event.kind == EVENT_NONE) {
            if ((reached->kind && !reader->confirm(reader, &reached->log, error)) ||
                !reader->wait(reader, WAIT_MS, error))
                return false;
        } else if (event.kind == EVENT_BEGIN && event.log.csn > stretch->cut) {
            reached->log.csn = stretch->cut;
        } else if (event.kind == EVENT_BEGIN) {
            undo_begin(stretch->undo);
            open = true;
        } else if (event.kind == EVENT_CHANGE && event.log.csn > stretch->scn) {
            const Table *definition = event.change.table;
            const Binding *binding = g_hash_table_lookup(bindings, definition)
                                         ?: bind(stretch, bindings, definition, from_trail, error);
            if (!binding || !take_change(stretch, binding, &event.change, &arena, error))
                return false;
        } else if (event_is_boundary(&event)) {
            arena_reset(token);
            *reached = event;
            reached->log.token = value_copy(token, event.log.token);
        }
    }
    return true;
}
