/* What the outlets know of the target's tables. */
#include "engine/replicat/outlet_parts.h"

enum {
    /* What was read of the target serves for this long, or ten times as long as the reading took.
     */
    FRESH_MICROSECONDS = 1000000,
    FRESH_FACTOR = 10,
};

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

bool name_part_matches(const Name *name, const char *text)
{
    g_auto(Subject) subject = subject_of(text);
    return !text || name_matches(name, &subject);
}

/* A bare * in a target stands for the source's name. */
static bool part_may_be(const Name *source, const Name *target, const char *text)
{
    return name_part_matches(target->glob && name_is_any(target) ? source : target, text);
}

bool outlets_may_feed(const Outlets *outlets, const char *schema, const char *name)
{
    const Group *group = outlets->parameters;
    bool excluded = false;
    for (unsigned i = 0; i < group->exclusions->len; i++)
        excluded |= name_part_matches(&((const Pattern *)group->exclusions->pdata[i])->name, name);
    for (unsigned i = 0; i < group->rules->len; i++) {
        const Rule *rule = group->rules->pdata[i];
        if (rule->kind == RULE_MAP && !(excluded && name_is_any(&rule->target->name)) &&
            part_may_be(&rule->source->name, &rule->target->name, name) &&
            (name_is_any(&rule->target->schema) ||
             name_part_matches(&rule->target->schema, schema)))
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
bool outlets_refresh(Outlets *outlets, GError **error)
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

bool outlets_check_target(Outlets *outlets, Table *table, GError **error)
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

bool outlets_check_free(const Outlets *outlets, const Table *table, GError **error)
{
    return loaded_table_is_free(outlets->ledger, table, error);
}
