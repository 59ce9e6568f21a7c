#include "engine/load/schema.h"

#include "engine/adapt/adapt_schema.h"

/* Few round trips, yet few enough locks for the server's lock table. */
enum {
    STEPS_PER_TRANSACTION = 100
};

static Script *mark_tables(Script *script)
{
    g_autoptr(GHashTable) made = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; script && i < script->steps->len; i++) {
        Step *step = script->steps->pdata[i];
        step->makes_table = step->phase == PHASE_TABLES && step->route &&
                            g_str_has_prefix(step->label, "table ") &&
                            g_hash_table_add(made, (Route *)step->route);
    }
    return script;
}

/* The job's catalog has the counters as they were when it was read, so it is read again. */
static Script *convert_counters(const Job *job, Connection *source, const Connection *target,
                                GError **error)
{
    g_autoptr(Catalog) latest = source->driver->catalog->read(source, error);
    if (!latest)
        return NULL;
    latest->dialect = job->catalog->dialect;
    Script *script = job->target_driver->schema->convert(latest, job->routes, target, error);
    if (!script)
        return NULL;
    for (unsigned i = script->steps->len; i-- > 0;)
        if (((Step *)script->steps->pdata[i])->phase != PHASE_SEQUENCES)
            g_ptr_array_remove_index(script->steps, i);
    g_ptr_array_set_size(script->not_carried, 0);
    return script;
}

Script *schema_script(const Job *job, Connection *source, const Connection *target,
                      bool sequences_only, GError **error)
{
    const SchemaOps *ops = job->target_driver->schema, *own = source->driver->schema;
    if (job->source_driver == job->target_driver && own->extract &&
        (!own->can_extract || own->can_extract(source, job->routes)) &&
        (sequences_only || !target || !ops->takes_extract || ops->takes_extract(source, target))) {
        g_autoptr(Script) script =
            mark_tables(own->extract(source, job->catalog, job->routes, sequences_only, error));
        return script && adapt_script(job, script, !target, error) ? g_steal_pointer(&script)
                                                                   : NULL;
    }
    if (sequences_only)
        return ops->convert ? convert_counters(job, source, target, error) : script_new();
    if (ops->convert)
        return mark_tables(ops->convert(job->catalog, job->routes, target, error));
    error_set(error, ERROR_FAILED, "a %s schema cannot be converted to %s",
              job->source_driver->dialect, job->target_driver->dialect);
    return NULL;
}

GPtrArray *schema_pending(const Script *script, const Ledger *ledger, Phase phase)
{
    GPtrArray *steps = g_ptr_array_new();
    for (unsigned i = 0; i < script->steps->len; i++) {
        Step *step = script->steps->pdata[i];
        if (step->phase == phase && (!step->route || step->route->create) &&
            !(ledger && (ledger_has_step(ledger, step) || ledger_has_built(ledger, step))))
            g_ptr_array_add(steps, step);
    }
    return steps;
}

static void append_statement(GString *text, const char *sql)
{
    g_autofree char *stripped = g_strstrip(g_strdup(sql));
    if (*stripped)
        g_string_append_printf(text, "%s%s\n", stripped,
                               g_str_has_suffix(stripped, ";") ? "" : ";");
}

char *schema_format(const Driver *dialect, const Script *script, Phase last, bool pending)
{
    GString *text = g_string_new(NULL);
    append_statement(text, dialect->schema->preamble ?: "");
    for (Phase phase = PHASE_TABLES; phase <= last; phase++) {
        for (unsigned i = 0; phase != PHASE_SEQUENCES && i < script->steps->len; i++) {
            const Step *step = script->steps->pdata[i];
            if (step->phase != phase || (pending && step->route && !step->route->create))
                continue;
            g_string_append_c(text, '\n');
            append_statement(text, step->sql);
            for (unsigned j = 0; j < step->extras->len; j++)
                append_statement(text, step->extras->pdata[j]);
        }
    }
    return g_string_free(text, FALSE);
}

bool schema_run_steps(Job *job, Connection *target, const GPtrArray *steps, GError **error)
{
    const Driver *driver = target->driver;
    for (unsigned first = 0; first < steps->len; first += STEPS_PER_TRANSACTION) {
        const Step *const *some = (const Step *const *)steps->pdata + first;
        size_t count = MIN(STEPS_PER_TRANSACTION, steps->len - first);
        bool recorded = job->pipeline && some[0]->phase != PHASE_SEQUENCES;
        g_autoptr(GPtrArray) not_carried = strings_new();
        if (!driver->sql->begin(target, error) ||
            !driver->schema->run(target, some, count, not_carried, error) ||
            (recorded && !ledger_record_steps(target, job->pipeline, some, count, error)) ||
            !driver->sql->commit(
                target, some[0]->phase == PHASE_SEQUENCES ? COMMIT_DURABLE : COMMIT_LAZY, error))
            return false;
        job_note_not_carried(job, not_carried);
    }
    return true;
}

bool schema_run_phase(Job *job, Connection *target, const Script *script, const Ledger *ledger,
                      Phase phase, GError **error)
{
    g_autoptr(GPtrArray) steps = schema_pending(script, ledger, phase);
    return schema_run_steps(job, target, steps, error);
}

bool schema_update_sequences(Job *job, Connection *source, GError **error)
{
    g_autoptr(Script) script = schema_script(job, source, NULL, true, error);
    if (!script || !script->steps->len)
        return script != NULL;
    g_autoptr(Connection) target = job_open_target(job, source->stop, error);
    return target && schema_run_phase(job, target, script, NULL, PHASE_SEQUENCES, error);
}
