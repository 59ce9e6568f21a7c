/* The source is asked for whole old rows at once. The registry lists the tables for the home's
 * Extracts, each of which is then made to follow them. */
#include "service/groups/extract/trandata.h"

#include "engine/preflight.h"
#include "plan/unmatched.h"
#include "service/groups/extract/extractor.h"
#include "service/groups/registry_parts.h"

typedef struct {
    const Home *home;
    Registry *registry;
    Connection *source;
    Pattern *pattern;
    bool of_schema;
    GPtrArray *routes;
    GString *reply;
} Trandata;

bool trandata_patterns(const Home *home, const Connection *source, GPtrArray *patterns,
                       GError **error)
{
    g_autoptr(Registry) registry = registry_open(home, error);
    g_autoptr(GPtrArray) texts =
        registry ? registry_trandata(registry, source->identity, error) : NULL;
    for (unsigned i = 0; texts && i < texts->len; i++) {
        Pattern *pattern = group_parse_pattern(texts->pdata[i], error);
        if (!pattern)
            return false;
        g_ptr_array_add(patterns, pattern);
    }
    return texts != NULL;
}

static char *spell_pattern(const Pattern *pattern)
{
    GString *text = g_string_new(NULL);
    pattern_append(text, pattern);
    return g_string_free(text, FALSE);
}

static GPtrArray *match(const Trandata *trandata, const GPtrArray *patterns, const Catalog *catalog,
                        GError **error)
{
    g_autoptr(Plan) plan = plan_from_selection(&(Selection){0}, error);
    if (!plan)
        return NULL;
    g_ptr_array_set_size(plan->extract->rules, 0);
    for (unsigned i = 0; i < patterns->len; i++)
        group_add_rule(plan->extract, RULE_TABLE, pattern_copy(patterns->pdata[i]), NULL);
    const char *schema = trandata->source->driver->default_schema;
    GPtrArray *routes =
        plan_match(plan, catalog, &(Naming){schema, schema, .may_be_empty = true}, error);
    for (unsigned i = routes ? routes->len : 0; i-- > 0;) {
        Route *route = routes->pdata[i];
        if (route->structure_only) {
            g_ptr_array_remove_index(routes, i);
            continue;
        }
        route->selected->needs_old_rows = true;
        route->source = table_stored(route->selected);
    }
    return routes;
}

/* Writes the list without what the command names, or with it. */
static bool record(const Trandata *trandata, bool adds, GError **error)
{
    const char *identity = trandata->source->identity;
    g_autoptr(GPtrArray) named = strings_new();
    if (trandata->of_schema)
        g_ptr_array_add(named, spell_pattern(trandata->pattern));
    for (unsigned i = 0; (!trandata->of_schema || !adds) && i < trandata->routes->len; i++) {
        const Table *table = ((const Route *)trandata->routes->pdata[i])->whole;
        g_autoptr(Pattern) exact = pattern_new_exact(table->schema, table->name);
        g_ptr_array_add(named, spell_pattern(exact));
    }
    return registry_change_trandata(trandata->registry, identity, named, adds, error);
}

static bool tell_extract(const Trandata *trandata, const GroupRecord *group, GError **error)
{
    const Home *home = trandata->home;
    Stop *stop = trandata->source->stop;
    g_autoptr(Extractor) known = extractor_read(home, group->name, stop, error);
    if (!known || !extractor_is_prepared(known) ||
        !g_str_equal(job_source_server(known->pipeline.job), trandata->source->identity))
        return known != NULL;
    if (group_is_running(home, group)) {
        g_autofree char *reply =
            group_send(home, group, (const char *const[]){"TRANDATA", NULL}, stop, error);
        return reply != NULL;
    }
    g_autoptr(Extractor) extractor =
        extractor_open_stopped(home, group->name, trandata->source->endpoint, stop, error);
    return extractor && (extractor_settle(extractor, error) || extractor_explain(extractor, error));
}

static bool tell_extracts(const Trandata *trandata, GError **error)
{
    g_autoptr(GArray) groups = registry_groups(trandata->registry, error);
    for (unsigned i = 0; groups && i < groups->len; i++) {
        const GroupRecord *group = &g_array_index(groups, GroupRecord, i);
        g_autoptr(GError) cause = NULL;
        if (group->kind == GROUP_EXTRACT && group->input == INPUT_LOG && !group->of_sync &&
            !tell_extract(trandata, group, &cause))
            log_warning("EXTRACT %s will take this up only when it is next started: %s",
                        group->name, cause->message);
    }
    return groups != NULL;
}

static bool check(const Trandata *trandata, const Catalog *catalog, GError **error)
{
    Connection *source = trandata->source;
    g_autoptr(Report) report = report_new();
    Intent intent = {.routes = trandata->routes,
                     .pipeline = pipeline_new_name(),
                     .catalog = catalog,
                     .source = source};
    return source->driver->source->check(source, &intent, report, error) &&
           preflight_passed(report, error);
}

/* The labels of the tables that the registry lists, with a schema or by themselves. */
static GHashTable *find_listed(const Trandata *trandata, const Catalog *catalog, GError **error)
{
    g_autoptr(GPtrArray) patterns = patterns_new();
    g_autoptr(GPtrArray) routes =
        trandata_patterns(trandata->home, trandata->source, patterns, error)
            ? match(trandata, patterns, catalog, error)
            : NULL;
    GHashTable *listed = routes ? g_hash_table_new(NULL, NULL) : NULL;
    for (unsigned i = 0; routes && i < routes->len; i++)
        g_hash_table_add(listed, (char *)((const Route *)routes->pdata[i])->whole->label);
    return listed;
}

static bool add(const Trandata *trandata, const Catalog *catalog, GError **error)
{
    const SourceOps *ops = trandata->source->driver->source;
    return check(trandata, catalog, error) &&
           (!ops->log_whole_rows ||
            ops->log_whole_rows(trandata->source, trandata->routes, true, error)) &&
           record(trandata, true, error) && tell_extracts(trandata, error);
}

static bool delete (const Trandata *trandata, const Catalog *catalog, GError **error)
{
    const SourceOps *ops = trandata->source->driver->source;
    g_autoptr(GHashTable) listed =
        record(trandata, false, error) ? find_listed(trandata, catalog, error) : NULL;
    for (unsigned i = 0; listed && i < trandata->routes->len; i++) {
        const char *label = ((const Route *)trandata->routes->pdata[i])->whole->label;
        if (!g_hash_table_contains(listed, label))
            continue;
        error_set(error, ERROR_FAILED, "table %s has its schema's TRANDATA", label);
        return error_hint(error, "DELETE SCHEMATRANDATA removes that");
    }
    return listed &&
           (!ops->log_whole_rows ||
            ops->log_whole_rows(trandata->source, trandata->routes, false, error)) &&
           tell_extracts(trandata, error);
}

static bool describe(const Trandata *trandata, const Catalog *catalog, GError **error)
{
    const SourceOps *ops = trandata->source->driver->source;
    g_autoptr(GHashTable) listed = find_listed(trandata, catalog, error);
    for (unsigned i = 0; listed && i < trandata->routes->len; i++) {
        const Table *table = ((const Route *)trandata->routes->pdata[i])->whole;
        bool on = g_hash_table_contains(listed, table->label), whole = on;
        if (ops->logs_whole_rows && !ops->logs_whole_rows(trandata->source, table, &whole, error))
            return false;
        g_string_append_printf(trandata->reply,
                               "Logging of supplemental data is %s for table %s.%s\n",
                               on && whole ? "enabled" : "disabled", table->label,
                               !on && whole ? " The source logs its whole rows all the same." : "");
    }
    return listed != NULL;
}

bool trandata_run(const Home *home, const Endpoint *database, TrandataAction action,
                  const char *name, bool of_schema, GString *reply, Stop *stop, GError **error)
{
    g_autofree char *text = g_strconcat(name, of_schema ? ".*" : "", NULL);
    g_autoptr(Pattern) typed = group_parse_pattern(text, error);
    g_autoptr(Registry) registry = typed ? registry_open(home, error) : NULL;
    g_autoptr(Connection) source =
        registry ? connection_open(database, OPEN_READ, stop, error) : NULL;
    if (source && !source->driver->source)
        return error_set(error, ERROR_FAILED, "%s has no log that an Extract can read",
                         database->url);
    g_autoptr(Catalog) catalog = source ? connection_read_definitions(source, error) : NULL;
    if (!catalog)
        return false;
    catalog->dialect = source->driver->dialect;
    g_autoptr(GPtrArray) patterns = patterns_new();
    g_ptr_array_add(patterns, extract_localise(typed, source));
    Trandata trandata = {home, registry, source, patterns->pdata[0], of_schema, NULL, reply};
    g_autoptr(GPtrArray) routes = trandata.routes = match(&trandata, patterns, catalog, error);
    if (!routes)
        return false;
    if (!routes->len && !of_schema)
        return fail_on_unmatched_table(trandata.pattern, catalog, error);
    if (!routes->len)
        g_string_append_printf(reply, "Schema %s has no tables at present.\n", name);
    return (action != TRANDATA_ADD || add(&trandata, catalog, error)) &&
           (action != TRANDATA_DELETE || delete (&trandata, catalog, error)) &&
           describe(&trandata, catalog, error);
}
