/* Which tables and columns an unload takes. Unlike a plan, it may leave out a key column. */
#include "base/log.h"
#include "engine/adapt/adapt_schema.h"
#include "engine/files/unload.h"
#include "plan/pick.h"

enum {
    NAMES_SHOWN = 10
};

typedef struct {
    const Unload *unload;
    const Driver *driver;
    const Catalog *catalog;
    GHashTable *names;    /* Table to the name of its file */
    GHashTable *followed; /* Table to the pipeline's Route; NULL without a pipeline */
    GPtrArray *left_out;
} Chooser;

static bool matches(const Name *name, const char *text)
{
    g_auto(Subject) subject = subject_of(text);
    return name_matches(name, &subject);
}

static bool is_own_database(const Chooser *chooser, const Name *schema)
{
    return matches(schema, chooser->unload->database) || matches(schema, "public") ||
           matches(schema, "main");
}

/* The first `count` names, as a table. An engine without schemas may have its database named. */
static Pattern *table_pattern(const Chooser *chooser, const Name *names, unsigned count,
                              const char *origin)
{
    bool qualified =
        count == 2 && (chooser->driver->default_schema || !is_own_database(chooser, names));
    return pattern_new(qualified ? names : NULL, count ? &names[count - 1] : &(Name){.glob = "*"},
                       origin, SYNTAX_FLAG);
}

static GArray *parse(const char *text, unsigned most, const char *origin, GError **error)
{
    g_autoptr(GArray) names = names_parse(&text, 0, SYNTAX_FLAG, error);
    if (names && names->len <= most)
        return g_steal_pointer(&names);
    if (names)
        error_set(error, ERROR_USAGE, "a name that holds a dot goes in double quotes");
    error_context(error, "%s", origin);
    return NULL;
}

/* A partitioned table stands for its partitions. The first name that a table is given stays. */
static void choose(Chooser *chooser, const Table *table, const char *name)
{
    if (!table->partitioned && !g_hash_table_contains(chooser->names, table))
        g_hash_table_insert(chooser->names, (Table *)table, (char *)intern(name));
    for (unsigned i = 0; table->partitioned && i < chooser->catalog->tables->len; i++) {
        const Table *other = chooser->catalog->tables->pdata[i];
        if (!other->partitioned && is_partition_of(other, table))
            choose(chooser, other, other->label);
    }
}

static bool choose_schema(Chooser *chooser, const char *text, GError **error)
{
    g_autofree char *origin = g_strconcat("-s ", text, NULL);
    g_autoptr(GArray) names = parse(text, 1, origin, error);
    if (!names)
        return false;
    const Name *schema = &g_array_index(names, Name, 0);
    bool found = false;
    for (unsigned i = 0; i < chooser->catalog->tables->len; i++) {
        const Table *table = chooser->catalog->tables->pdata[i];
        if (table->partitioned ||
            !(table->schema ? matches(schema, table->schema) : is_own_database(chooser, schema)))
            continue;
        found = true;
        const char *real = table->schema ?: chooser->unload->database;
        bool as_given = !schema->exact && !schema->wild;
        g_autofree char *name = g_strconcat(as_given ? text : real, ".", table->name, NULL);
        if (!chooser->followed || g_hash_table_contains(chooser->followed, table))
            choose(chooser, table, name);
        else
            strings_add(chooser->left_out, "%s", table->label);
    }
    if (found)
        return true;
    error_set(error, ERROR_FAILED, "%s matches no table", origin);
    return !chooser->driver->default_schema &&
           error_hint(error, "here the schema is the database, %s", chooser->unload->database);
}

static bool choose_table(Chooser *chooser, const char *text, GError **error)
{
    g_autofree char *origin = g_strconcat("table ", text, NULL);
    g_autoptr(GArray) names = parse(text, 2, origin, error);
    if (!names)
        return false;
    g_autoptr(Pattern) pattern = table_pattern(chooser, (Name *)names->data, names->len, origin);
    bool wild = pattern->schema.wild || pattern->name.wild;
    bool found = false;
    for (unsigned i = 0; wild && i < chooser->catalog->tables->len; i++) {
        const Table *table = chooser->catalog->tables->pdata[i];
        if (pattern_matches(pattern, table->schema ?: "", table->name)) {
            choose(chooser, table, table->label);
            found = true;
        }
    }
    const Table *best =
        found ? NULL
              : pick_table(pattern, chooser->catalog, chooser->driver->default_schema, error);
    if (!best)
        return found;
    choose(chooser, best, !strchr(text, '"') ? text : names->len == 2 ? best->label : best->name);
    return true;
}

static bool names_table(const Pattern *pattern, const Table *table)
{
    return pattern_matches(pattern, table->schema ?: "", table->name) ||
           (table->partition && table->parents->len &&
            names_table(pattern, table->parents->pdata[0]));
}

static bool exclude_column(const Chooser *chooser, const GPtrArray *routes, const char *text,
                           GError **error)
{
    g_autofree char *origin = g_strconcat("-xc ", text, NULL);
    g_autoptr(GArray) names = parse(text, 3, origin, error);
    if (!names)
        return false;
    const Name *column = &g_array_index(names, Name, names->len - 1);
    g_autoptr(Pattern) tables =
        names->len > 1 ? table_pattern(chooser, (Name *)names->data, names->len - 1, origin)
                       : pattern_new_any();
    bool found = false;
    for (unsigned i = 0; i < routes->len; i++) {
        Route *route = routes->pdata[i];
        if (!route->source || !names_table(tables, route->whole))
            continue;
        for (unsigned j = 0; j < route->whole->column_count; j++)
            found |= matches(column, route->whole->columns[j].name);
        g_autoptr(Table) before = route->source;
        g_autofree unsigned *kept = g_new(unsigned, before->column_count + 1);
        unsigned count = 0;
        for (unsigned j = 0; j < before->column_count; j++)
            if (!matches(column, before->columns[j].name))
                kept[count++] = j;
        route->source = table_project(before, kept, count);
        if (!count)
            return error_set(error, ERROR_FAILED, "%s leaves no column of %s", origin,
                             before->label);
    }
    return found || error_set(error, ERROR_FAILED, "%s matches no column of the tables", origin);
}

/* The columns as lockstep makes them on the pipeline's target, which need not be reachable. */
static Table *foresee_target(const Job *job, Route *route)
{
    Table *target = table_stored(route->source);
    route->create = true;
    for (unsigned i = 0; i < target->column_count; i++) {
        Column *column = &target->columns[i], planned;
        if (!adapt_foresee_column(job, route, table_find_column(route->selected, column->name),
                                  &planned))
            continue;
        planned.name = column->name;
        planned.may_misfit = column->may_misfit && job->target_driver->holds_misfits;
        *column = planned;
    }
    return target;
}

static bool choose_all(Chooser *chooser, GError **error)
{
    for (char **schema = chooser->unload->schemas; schema && *schema; schema++)
        if (!choose_schema(chooser, *schema, error))
            return false;
    for (char **table = chooser->unload->tables; table && *table; table++)
        if (!choose_table(chooser, *table, error))
            return false;
    g_autofree char *left_out = strings_summary(chooser->left_out, NAMES_SHOWN);
    if (chooser->left_out->len)
        log_info("note: left out, as the pipeline leaves them out: %s", left_out);
    return g_hash_table_size(chooser->names) ||
           error_set(error, ERROR_FAILED, "there is no table to export");
}

static bool resolve(const Chooser *chooser, Job *job, Connection *source, GError **error)
{
    g_autoptr(GStrvBuilder) tables = g_strv_builder_new();
    g_autoptr(GList) chosen = g_hash_table_get_keys(chooser->names);
    g_autoptr(GHashTable) spelt = g_hash_table_new(NULL, NULL);
    bool whole_schemas =
        chooser->unload->schemas && *chooser->unload->schemas && !chooser->left_out->len;
    for (GList *at = chosen; at; at = at->next) {
        const Table *table = at->data;
        /* A whole schema's pattern also selects the tables that it had at an SCN. */
        g_autofree char *schema = table->schema ? name_spell(NULL, table->schema) : NULL;
        g_autofree char *name = !whole_schemas
                                    ? name_spell(table->schema, table->name)
                                    : g_strconcat(schema ?: "*", schema ? ".*" : "", NULL);
        if (g_hash_table_add(spelt, (char *)intern(name)))
            g_strv_builder_add(tables, name);
    }
    g_auto(Selection) selection = {.tables = g_strv_builder_end(tables)};
    job->plan = job->own_plan = plan_from_selection(&selection, error);
    return job->plan && job_resolve(job, source, source->driver, error);
}

/* A table that was changed between the two readings of the catalog fails when it is read. */
static GHashTable *shape_routes(const Chooser *chooser, Job *job, GError **error)
{
    g_autoptr(GHashTable) names = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        const char *name = g_hash_table_lookup(chooser->names, route->whole);
        const Route *followed =
            chooser->followed ? g_hash_table_lookup(chooser->followed, route->whole) : NULL;
        g_clear_pointer(&route->source, table_unref);
        route->structure_only = !name;
        if (!name)
            continue;
        if (followed) {
            table_unref(route->selected);
            route->selected = table_ref(followed->selected);
        }
        route->source = table_stored(route->selected);
        g_hash_table_insert(names, route, (char *)name);
    }
    for (char **column = chooser->unload->excluded_columns; column && *column; column++)
        if (!exclude_column(chooser, job->routes, *column, error))
            return NULL;
    job->target_driver = chooser->followed ? chooser->unload->target_driver : job->source_driver;
    for (unsigned i = 0; chooser->followed && i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        route->target = route->source ? foresee_target(job, route) : NULL;
    }
    job_list_tables(job);
    return g_steal_pointer(&names);
}

GHashTable *unload_choose(const Unload *unload, Job *job, Connection *source, GError **error)
{
    g_autoptr(Catalog) catalog = source->driver->catalog->read(source, error);
    if (!catalog)
        return NULL;
    catalog->dialect = source->driver->dialect;
    Job pipeline = {.plan = unload->pipeline,
                    .source_driver = source->driver,
                    .target_driver = unload->target_driver};
    g_autoptr(GPtrArray) routes =
        unload->pipeline ? job_plan_routes(&pipeline, catalog, false, error) : routes_new();
    if (!routes)
        return NULL;
    g_autoptr(GHashTable) names = tables_by_name_new(), followed = tables_by_name_new();
    for (unsigned i = 0; i < routes->len; i++)
        if (((Route *)routes->pdata[i])->source)
            g_hash_table_insert(followed, ((Route *)routes->pdata[i])->whole, routes->pdata[i]);
    g_autoptr(GPtrArray) left_out = strings_new();
    Chooser chooser = {unload,  source->driver, catalog, names, unload->pipeline ? followed : NULL,
                       left_out};
    return choose_all(&chooser, error) && resolve(&chooser, job, source, error)
               ? shape_routes(&chooser, job, error)
               : NULL;
}
