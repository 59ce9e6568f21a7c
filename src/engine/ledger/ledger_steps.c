/* The schema steps that a pipeline has run, each under a key of 32 characters at most. */
#include <xxhash.h>

#include "engine/ledger/ledger_parts.h"

/* A table that is made again has steps of its own. */
static char *step_key(const Step *step)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(step->sql, step->makes_table ? 0 : strlen(step->sql),
                                               XXH3_64bits(step->label, strlen(step->label)) +
                                                   (step->route ? step->route->edition : 0));
    return g_strdup_printf("%016" G_GINT64_MODIFIER "x%016" G_GINT64_MODIFIER "x", hash.high64,
                           hash.low64);
}

static char *label_key(const char *label)
{
    return step_key(&(Step){.label = (char *)label, .sql = "made"});
}

static char *built_key(unsigned number, unsigned edition)
{
    return g_strdup_printf("built %u %u", number, edition);
}

static char *object_key(const Step *step)
{
    return step_key(&(Step){.label = step->label, .sql = "built"});
}

bool ledger_read_steps(Connection *target, const char *pipeline, Ledger *ledger, GError **error)
{
    g_autoptr(GPtrArray) steps = rows_new();
    if (!ledger_query(target, "SELECT step FROM @steps WHERE pipeline = $1", PARAMETERS(pipeline),
                      steps, error))
        return false;
    for (unsigned i = 0; i < steps->len; i++)
        g_hash_table_add(ledger->steps, g_strdup(*(char **)steps->pdata[i]));
    return true;
}

bool ledger_has_step(const Ledger *ledger, const Step *step)
{
    g_autofree char *key = step_key(step);
    return g_hash_table_contains(ledger->steps, key);
}

bool ledger_has_label(const Ledger *ledger, const char *label)
{
    g_autofree char *key = label_key(label);
    return g_hash_table_contains(ledger->steps, key);
}

bool ledger_has_built(const Ledger *ledger, const Step *step)
{
    const Route *route = step->route;
    g_autofree char *key = route ? built_key(route->number, route->edition) : object_key(step);
    return step->phase <= PHASE_INDEXES && g_hash_table_contains(ledger->steps, key);
}

GPtrArray *ledger_list_built(const Script *script)
{
    GPtrArray *keys = strings_new();
    for (unsigned i = 0; i < script->steps->len; i++) {
        const Step *step = script->steps->pdata[i];
        const Route *route = step->route;
        if (step->phase > PHASE_INDEXES || (route && !route->create))
            continue;
        g_ptr_array_add(keys, step_key(step));
        g_ptr_array_add(keys, route ? built_key(route->number, route->edition) : object_key(step));
    }
    return keys;
}

bool ledger_record_built(Connection *target, const char *pipeline, const GPtrArray *keys,
                         GError **error)
{
    g_autoptr(GPtrArray) values = g_ptr_array_new();
    for (unsigned i = 0; i < keys->len; i++) {
        g_ptr_array_add(values, (char *)pipeline);
        g_ptr_array_add(values, keys->pdata[i]);
    }
    return ledger_insert(target, "@steps", 2, values, error);
}

bool ledger_record_steps(Connection *target, const char *pipeline, const Step *const *steps,
                         size_t count, GError **error)
{
    g_autoptr(GPtrArray) keys = strings_new();
    for (size_t i = 0; i < count; i++) {
        g_ptr_array_add(keys, step_key(steps[i]));
        if (steps[i]->route && steps[i]->phase > PHASE_INDEXES)
            g_ptr_array_add(keys, label_key(steps[i]->label));
    }
    return ledger_record_built(target, pipeline, keys, error);
}

bool ledger_carry_steps(Connection *target, const char *pipeline, Ledger *from,
                        const Script *script, GError **error)
{
    for (unsigned i = 0; i < script->steps->len; i++) {
        const Step *step = script->steps->pdata[i];
        g_autofree char *key = step_key(step), *label = label_key(step->label);
        g_hash_table_remove(from->steps, key);
        g_hash_table_remove(from->steps, label);
    }
    g_autoptr(GPtrArray) rest = g_ptr_array_new();
    g_autoptr(GList) keys = g_hash_table_get_keys(from->steps);
    for (GList *key = keys; key; key = key->next)
        g_ptr_array_add(rest, key->data);
    return ledger_record_built(target, pipeline, rest, error);
}
