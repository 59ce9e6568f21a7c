#include "engine/adapt/adapt_schema.h"

#include "engine/adapt/adapt.h"
#include "model/cast.h"

bool adapt_plan_column(const Job *job, const Route *route, unsigned column, Column *planned,
                       GError **error)
{
    const SchemaOps *ops = job->target_driver->schema;
    *planned = route->selected->columns[column];
    return (job->source_driver == job->target_driver && !planned->target_type) ||
           ops->map_column(job->target_driver, route, column, planned, error);
}

bool adapt_foresee_column(const Job *job, const Route *route, unsigned column, Column *target)
{
    const Column *source = &route->selected->columns[column];
    int position = route->create || !route->existing
                       ? -1
                       : job_find_column(job, route->existing, source->name);
    if (position >= 0)
        *target = route->existing->columns[position];
    else if (!route->create || !adapt_plan_column(job, route, column, target, NULL))
        return false;
    target->not_null &= position >= 0 || source->not_null;
    target->kind = adapter_kind(job->target_driver, source, target);
    return true;
}

bool adapt_same_type(const Column *a, const Column *b)
{
    if (g_ascii_strcasecmp(a->type, b->type) == 0)
        return true;
    if (a->kind == KIND_FLOAT && (strchr(a->type, ',') || strchr(b->type, ',')))
        return false; /* DOUBLE(9,2) rounds */
    if ((a->kind == KIND_INTERVAL || a->kind == KIND_NATIVE) && a->scale < 0 &&
        g_strcmp0(strchr(a->type, '('), strchr(b->type, '(')) != 0)
        return false; /* only the name shows their precision */
    return a->kind == b->kind && a->size == b->size && a->padded == b->padded &&
           a->is_unsigned == b->is_unsigned && MAX(a->scale, 0) == MAX(b->scale, 0) &&
           g_strcmp0(a->native.base, b->native.base) == 0;
}

static bool must_have_a_value(const Table *table, unsigned column)
{
    for (unsigned i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        if (index->primary && g_ptr_array_find(index->columns, table->columns[column].name, NULL))
            return true;
    }
    return table_is_key(table, column) || table->columns[column].default_kind == DEFAULT_SEQUENCE;
}

void adapt_allow_nulls(const Job *job, Route *route)
{
    for (unsigned i = 0; i < route->selected->column_count; i++) {
        Column *column = &route->selected->columns[i], planned;
        if (column->rule != RULE_NULL || !column->not_null ||
            must_have_a_value(route->selected, i) ||
            !adapt_plan_column(job, route, i, &planned, NULL))
            continue;
        planned.kind = adapter_kind(job->target_driver, column, &planned);
        if (adapter_may_refuse(job->source_driver, job->target_driver, column, &planned))
            column->not_null = false;
    }
}

bool adapt_default(const Column *old, Column *new)
{
    if (old->default_kind == DEFAULT_NONE || old->kind == new->kind)
        return true;
    if (old->default_kind == DEFAULT_SEQUENCE)
        return new->kind == KIND_INTEGER || new->kind == KIND_DECIMAL;
    if (old->default_kind != DEFAULT_CONSTANT)
        return kind_is_temporal(old->kind) && kind_is_temporal(new->kind);
    g_auto(Arena) arena = {0};
    Value value = value_of_text(old->default_text);
    if (old->kind == KIND_BYTES || value_cast(KIND_TEXT, 0, old, &arena, &value) ||
        value_cast(old->kind, old->size, new, &arena, &value))
        return false;
    g_autoptr(GString) text = g_string_new(NULL);
    value_append_text(text, new->kind, value);
    new->default_text = intern(text->str);
    return true;
}

static bool inherits(const Table *table, const char *column)
{
    for (unsigned i = 0; i < table->parents->len; i++)
        if (table_find_column(table->parents->pdata[i], column) >= 0)
            return true;
    return false;
}

/* Appends the statements that make `made`, the route's table on the target, follow the choices. An
 * inherited column follows its parent's. */
static bool append_changes(const Job *job, const Route *route, const Table *made, bool retype,
                           GString *sql, GPtrArray *not_carried, GError **error)
{
    for (unsigned i = 0; i < route->selected->column_count; i++) {
        const Column *chosen = &route->selected->columns[i];
        if (chosen->rule != RULE_NULL && !chosen->target_type)
            continue;
        int position = job_find_column(job, made, chosen->name);
        if (position < 0 || inherits(made, chosen->name))
            continue;
        if (chosen->generated && chosen->target_type && job->source_driver == job->target_driver)
            strings_add(not_carried, "the type chosen for generated column %s.%s",
                        route->whole->label, chosen->name);
        if (chosen->generated)
            continue;
        const Column *old = &made->columns[position];
        Column new = *old, planned = *old;
        if (retype && chosen->target_type && !adapt_plan_column(job, route, i, &planned, error))
            return false;
        /* Descriptions may miss a difference, and a table being made is cheap to alter. */
        if (made == route->whole ? g_ascii_strcasecmp(old->type, planned.type) != 0
                                 : !adapt_same_type(old, &planned)) {
            new.target_type = chosen->target_type;
            new.kind = planned.kind;
            new.size = planned.size;
            new.scale = planned.scale;
        }
        if (!adapt_default(old, &new)) {
            new.default_kind = DEFAULT_NONE;
            strings_add(not_carried, "the default of %s.%s, which has another type",
                        route->whole->label, chosen->name);
        }
        if (chosen->rule == RULE_NULL && !chosen->not_null)
            new.not_null &= must_have_a_value(made, position);
        if (new.target_type || new.not_null != old->not_null)
            job->target_driver->schema->alter_column(sql, route, old, &new);
    }
    return true;
}

static GHashTable *tables_with_heirs(const Job *job)
{
    GHashTable *parents = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < job->routes->len; i++) {
        const GPtrArray *own = ((const Route *)job->routes->pdata[i])->whole->parents;
        for (unsigned j = 0; j < own->len; j++)
            g_hash_table_add(parents, own->pdata[j]);
    }
    return parents;
}

/* A table is altered as soon as it is made, before a view can depend on it; but one with heirs only
 * once they all exist. */
bool adapt_script(const Job *job, Script *script, bool printed, GError **error)
{
    if (!job->target_driver->schema->alter_column || !job->plan->replicat->choices->len)
        return true;
    g_autoptr(GHashTable) parents = tables_with_heirs(job);
    for (unsigned i = 0; i < script->steps->len; i++) {
        Step *step = script->steps->pdata[i];
        const Route *route = step->route;
        bool late = route && g_hash_table_contains(parents, route->whole);
        if (!step->makes_table || (late && !printed))
            continue;
        g_autoptr(GString) sql = g_string_new(late ? "" : step->sql);
        if (sql->len && sql->str[sql->len - 1] != '\n')
            g_string_append_c(sql, '\n');
        if (!append_changes(job, route, route->whole, true, sql, script->not_carried, error))
            return false;
        if (late && sql->len) {
            script_add(script, PHASE_TABLES, route, "the columns' types", sql->str);
        } else if (!late) {
            g_free(step->sql);
            step->sql = g_strdup(sql->str);
        }
    }
    return true;
}

bool adapt_targets(Job *job, Connection *target, const Ledger *ledger, GError **error)
{
    const Driver *driver = job->target_driver;
    if (!driver->schema->alter_column || !job->plan->replicat->choices->len)
        return true;
    g_autoptr(GHashTable) parents = tables_with_heirs(job);
    bool altered = false;
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        const LedgerTable *entry = ledger_table(ledger, route);
        if (!route->create || !route->existing)
            continue;
        bool retype = !ledger->loaded && !(entry && entry->loaded) &&
                      (ledger->claimed || g_hash_table_contains(parents, route->whole));
        g_autoptr(GString) sql = g_string_new(NULL);
        g_autoptr(GPtrArray) not_carried = strings_new();
        g_autoptr(Script) script = script_new();
        if (!append_changes(job, route, route->existing, retype, sql, not_carried, error))
            return false;
        if (!sql->len)
            continue;
        g_autofree char *label = g_strconcat("the columns of ", route->existing->label, NULL);
        const Step *step = script_add(script, PHASE_TABLES, route, label, sql->str);
        if (!driver->sql->begin(target, error) ||
            !driver->schema->run(target, &step, 1, not_carried, error) ||
            !driver->sql->commit(target, COMMIT_DURABLE, error))
            return false;
        job_note_not_carried(job, not_carried);
        altered = true;
    }
    return !altered || job_bind_targets(job, target, error);
}
