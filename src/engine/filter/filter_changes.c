/* Filters changes on their way from the source's log to the trail. A change keeps the definition
 * that it was logged under, less the columns that were read only for the filter. */
#include "engine/apply/upgrade.h"
#include "engine/filter/filter.h"
#include "plan/row_filter.h"

typedef struct {
    const Route *route;
    Route logged; /* the same, with what the log gives for its `source` */
    Formula *formula;
    bool keys_only; /* the formula reads nothing else */
} Filtered;

/* How changes under one of the reader's definitions are dealt with, up to a CSN. */
typedef struct {
    const Filtered *filtered; /* NULL: they all pass */
    Csn until;
    Upgrade *upgrade;
    const Table *output; /* NULL: none passes, since the table is to be loaded again */
    unsigned *positions; /* of the output's columns in the definition; NULL if they come first */
} Binding;

struct ChangeFilter {
    GArray *filtered;
    GHashTable *bindings; /* by definition */
    GPtrArray *outputs;
};

static void binding_free(gpointer data)
{
    Binding *binding = data;
    upgrade_free(binding->upgrade);
    g_free(binding->positions);
    g_free(binding);
}

void change_filter_free(ChangeFilter *filter)
{
    for (unsigned i = 0; i < filter->filtered->len; i++)
        formula_free(g_array_index(filter->filtered, Filtered, i).formula);
    g_array_unref(filter->filtered);
    g_hash_table_unref(filter->bindings);
    g_ptr_array_unref(filter->outputs);
    g_free(filter);
}

ChangeFilter *change_filter_new(const Job *job, GError **error)
{
    g_autoptr(ChangeFilter) filter = g_new(ChangeFilter, 1);
    *filter = (ChangeFilter){g_array_new(FALSE, FALSE, sizeof(Filtered)),
                             g_hash_table_new_full(NULL, NULL, NULL, binding_free), tables_new()};
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        if (!route->source || !route->source->filter)
            continue;
        Filtered filtered = {route, *route, table_filter(route->source, error), true};
        if (!filtered.formula)
            return NULL;
        const Table *logged = filtered.logged.source = route_logged(route);
        for (unsigned j = 0; j < logged->column_count; j++)
            filtered.keys_only &= table_is_key(logged, j) || !formula_reads(filtered.formula, j);
        g_array_append_val(filter->filtered, filtered);
    }
    return g_steal_pointer(&filter);
}

static void choose_output(ChangeFilter *filter, Binding *binding, const Table *definition)
{
    const Filtered *filtered = binding->filtered;
    const Table *source = filtered->route->source, *logged = filtered->logged.source;
    binding->output = definition == logged ? source : definition;
    if (definition == logged || source->column_count == logged->column_count)
        return;
    binding->positions = g_new(unsigned, source->column_count + 1);
    unsigned count = 0;
    for (unsigned i = 0; i < source->column_count; i++) {
        int position = binding->upgrade ? upgrade_origin(binding->upgrade, i) : (int)i;
        if (position >= 0)
            binding->positions[count++] = position;
    }
    Table *output = table_project(definition, binding->positions, count);
    g_ptr_array_add(filter->outputs, output);
    binding->output = output;
}

static const Binding *find_binding(ChangeFilter *filter, const Table *definition, Csn csn,
                                   GError **error)
{
    Binding *binding = g_hash_table_lookup(filter->bindings, definition);
    if (binding && csn <= binding->until)
        return binding;
    binding = g_new(Binding, 1);
    *binding = (Binding){.until = CSN_NEVER};
    g_hash_table_insert(filter->bindings, (Table *)definition, binding);
    for (unsigned i = 0; i < filter->filtered->len; i++) {
        const Filtered *filtered = &g_array_index(filter->filtered, Filtered, i);
        if (upgrade_concerns(filtered->route, definition, csn, &binding->until))
            binding->filtered = filtered;
    }
    if (!binding->filtered)
        return binding;
    if (csn <= binding->filtered->route->valid_from) {
        binding->until = MIN(binding->until, binding->filtered->route->valid_from);
        return binding;
    }
    if (upgrade_new(&binding->filtered->logged, definition, csn, &binding->upgrade)) {
        choose_output(filter, binding, definition);
        return binding;
    }
    binding->filtered->route->progress->stale = true;
    error_set(error, ERROR_SCHEMA,
              "table %s has changes whose columns its filter cannot tell apart", definition->label);
    return NULL;
}

static bool hint_reload(const Table *table, const char *first, GError **error)
{
    g_autofree char *name = name_spell(table->schema, table->name), *word = g_shell_quote(name);
    return error_hint(error, "%srun `lockstep reload %s`", first, word);
}

static bool fail_on_partial(const Table *logged, const Value *row, GError **error)
{
    filter_fail_on_row(logged, row, "the log holds only part of the row", error);
    return hint_reload(logged,
                       "keep whole rows in the source's log (REPLICA IDENTITY FULL on PostgreSQL, "
                       "binlog_row_image = FULL in every MySQL session), and ",
                       error);
}

static bool judge(const Filtered *filtered, const Value *row, Arena *arena, bool *passes,
                  GError **error)
{
    const Table *logged = filtered->logged.source;
    Outcome verdict =
        row ? formula_evaluate(filtered->formula, row, arena) : (Outcome){NULL_VALUE, NULL};
    *passes = outcome_is_true(verdict);
    if (verdict.fault)
        return filter_fail_on_row(logged, row, verdict.fault, error) ||
               hint_reload(logged, "mend the row on the source, and ", error);
    return verdict.value.state != VALUE_ABSENT || fail_on_partial(logged, row, error);
}

/* A cascade finds only rows that the target has, so it can pass unless it may move some across. */
static bool check_cascade(const Filtered *filtered, const Change *change, Arena *arena,
                          GError **error)
{
    const Table *logged = filtered->logged.source;
    bool touches = false;
    for (unsigned i = 0; change->after && i < logged->column_count; i++)
        touches |= change->after[i].state != VALUE_ABSENT && formula_reads(filtered->formula, i);
    if (!touches)
        return true;
    Outcome before = formula_evaluate(filtered->formula, change->before, arena);
    Outcome after = formula_evaluate(filtered->formula, change->after, arena);
    if (before.value.state != VALUE_ABSENT && after.value.state != VALUE_ABSENT &&
        outcome_is_true(before) == outcome_is_true(after))
        return true;
    error_set(error, ERROR_FAILED,
              "a foreign key's action may have moved rows of table %s across its filter, and the "
              "log does not have them",
              logged->label);
    return hint_reload(logged, "", error);
}

/* Takes from `change` each row that is outside the filter. `seen` is the same change in the layout
 * that the formula reads. */
static bool cross(const Filtered *filtered, const Change *seen, Change *change, Arena *arena,
                  GError **error)
{
    const Table *logged = filtered->logged.source;
    bool was_in, is_in;
    if (seen->before == seen->after && !filtered->keys_only)
        return fail_on_partial(logged, seen->after, error);
    if (!judge(filtered, seen->before, arena, &was_in, error) ||
        !judge(filtered, seen->after, arena, &is_in, error))
        return false;
    for (unsigned i = 0; is_in && !was_in && i < filtered->route->source->column_count; i++)
        if (seen->after[i].state == VALUE_ABSENT)
            return fail_on_partial(logged, seen->before ?: seen->after, error);
    change->before = was_in ? change->before : NULL;
    change->after = is_in ? change->after : NULL;
    change->kind = !was_in ? CHANGE_INSERT : is_in ? CHANGE_UPDATE : CHANGE_DELETE;
    change->table = was_in || is_in ? change->table : NULL;
    return true;
}

static const Value *narrow(const Binding *binding, const Value *row, Arena *arena)
{
    if (!row || !binding->positions)
        return row;
    Value *narrowed = arena_new(arena, Value, binding->output->column_count);
    for (unsigned i = 0; i < binding->output->column_count; i++)
        narrowed[i] = row[binding->positions[i]];
    return narrowed;
}

bool change_filter_apply(ChangeFilter *filter, Change *change, Csn csn, Arena *arena,
                         GError **error)
{
    if (!filter->filtered->len)
        return true;
    const Binding *binding = find_binding(filter, change->table, csn, error);
    if (!binding || !binding->filtered)
        return binding;
    if (!binding->output) {
        change->table = NULL;
        return true;
    }
    Change seen = *change;
    if (binding->upgrade)
        upgrade_change(binding->upgrade, &seen, arena);
    if (change->kind != CHANGE_TRUNCATE &&
        !(change->cascade ? check_cascade(binding->filtered, &seen, arena, error)
                          : cross(binding->filtered, &seen, change, arena, error)))
        return false;
    if (!change->table)
        return true;
    bool one_row = change->before == change->after;
    change->table = binding->output;
    change->before = narrow(binding, change->before, arena);
    change->after = one_row ? change->before : narrow(binding, change->after, arena);
    return true;
}
