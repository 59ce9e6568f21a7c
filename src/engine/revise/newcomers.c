#include "engine/revise/newcomers.h"

#include "engine/baseline.h"
#include "plan/edit.h"

/* Of gh-ost and pt-online-schema-change, after the name of the table that they work on. */
static const char scratch_name[] = "^_+(.+?)_(\\d{14}_)?(gho|ghc|ghk|del|new|old)$";

GHashTable *newcomers_scratch(const Catalog *catalog)
{
    const GRegex *pattern = regex_of(scratch_name, G_REGEX_RAW);
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    GHashTable *scratch = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < catalog->tables->len; i++)
        g_hash_table_add(names, (char *)((const Table *)catalog->tables->pdata[i])->name);
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        Table *table = catalog->tables->pdata[i];
        g_autoptr(GMatchInfo) match = NULL;
        g_autofree char *base =
            g_regex_match(pattern, table->name, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
        if ((base && g_hash_table_contains(names, base)) || g_strcmp0(table->schema, "repack") == 0)
            g_hash_table_add(scratch, table);
    }
    return scratch;
}

static gpointer known_key(const Fingerprint *print)
{
    return GSIZE_TO_POINTER(value_hash(value_of_text(print->label), print->id));
}

bool newcomers_kept_out(const Plan *plan, const Table *table)
{
    const Table *parent = table_partitioned_parent(table);
    return plan_excludes(plan, table) || (parent && newcomers_kept_out(plan, parent));
}

/* An excluded table's partition must be on record before it is detached. */
static bool check_excluded(const Job *job, const Catalog *catalog, GError **error)
{
    g_autoptr(GHashTable) noted = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (unsigned i = 0; job->excluded && i < job->excluded->tables->len; i++)
        g_hash_table_add(noted, &((Table *)job->excluded->tables->pdata[i])->id);
    for (unsigned i = 0; job->excluded && i < catalog->tables->len; i++) {
        const Table *table = catalog->tables->pdata[i];
        if (table->partition && !g_hash_table_contains(noted, &table->id) &&
            newcomers_kept_out(job->plan, table))
            return error_set(error, ERROR_SCHEMA, "table %s is new on the source", table->label);
    }
    return true;
}

static bool check_catalog(const Job *job, Connection *source, GError **error)
{
    g_autoptr(Catalog) catalog = connection_read_definitions(source, error);
    if (!catalog)
        return false;
    catalog->dialect = source->driver->dialect;
    g_autoptr(GHashTable) scratch = newcomers_scratch(catalog);
    g_autoptr(GPtrArray) routes = job_plan_routes(job, catalog, false, NULL);
    if (!routes)
        return error_set(error, ERROR_SCHEMA, "the source's tables no longer fit the plan");
    for (unsigned i = 0; i < routes->len; i++) {
        const Table *table = ((const Route *)routes->pdata[i])->whole;
        if (!baseline_find(job->baseline, table->id) && !g_hash_table_contains(scratch, table))
            return error_set(error, ERROR_SCHEMA, "table %s is new on the source", table->label);
    }
    return check_excluded(job, catalog, error);
}

bool newcomers_check(const Job *job, Connection *source, const GPtrArray *fingerprints,
                     GHashTable *known, GError **error)
{
    bool strangers = false;
    for (unsigned i = 0; i < fingerprints->len; i++) {
        const Fingerprint *print = fingerprints->pdata[i];
        strangers |= !baseline_find(job->baseline, print->id) &&
                     !g_hash_table_contains(known, known_key(print));
    }
    if (strangers && !check_catalog(job, source, error))
        return false;
    g_hash_table_remove_all(known);
    for (unsigned i = 0; i < fingerprints->len; i++)
        g_hash_table_add(known, known_key(fingerprints->pdata[i]));
    return true;
}

void newcomers_note_excluded(Job *job)
{
    catalog_free(job->excluded);
    job->excluded = catalog_new();
    for (unsigned i = 0; i < job->catalog->tables->len; i++)
        if (newcomers_kept_out(job->plan, job->catalog->tables->pdata[i]))
            g_ptr_array_add(job->excluded->tables, table_ref(job->catalog->tables->pdata[i]));
}

const Table *newcomers_once_excluded(const Job *job, const Table *table, GHashTable *by_name)
{
    const Table *rotated = NULL; /* as by RENAME TABLE log TO log_old, log_new TO log */
    for (unsigned i = 0; job->excluded && i < job->excluded->tables->len; i++) {
        const Table *old = job->excluded->tables->pdata[i];
        if (old->id == table->id)
            return old->label != table->label || (old->partition && !table->partition) ? old : NULL;
        if (old->id != table_name_id(old->name) || !table_same_layout(old, table))
            continue;
        if (!g_hash_table_contains(by_name, old))
            return old;
        rotated = strstr(table->name, old->name) ? old : rotated;
    }
    return rotated;
}

bool newcomers_await_publishing(const Job *job)
{
    for (unsigned i = 0; i < job->routes->len; i++)
        if (((const Route *)job->routes->pdata[i])->valid_from == CSN_NEVER)
            return true;
    return false;
}

static GHashTable *read_waiting(const Job *job, Connection *source, GError **error)
{
    g_autoptr(GPtrArray) fingerprints = fingerprints_new();
    if (!source->driver->source->fingerprints(source, job->pipeline, fingerprints, error))
        return NULL;
    GHashTable *waiting = baseline_new();
    for (unsigned i = 0; i < fingerprints->len; i++) {
        const Fingerprint *print = fingerprints->pdata[i];
        const Followed *followed = baseline_find(job->baseline, print->id);
        if (followed && followed->valid_from == CSN_NEVER)
            baseline_add(waiting,
                         &(Followed){print->id, followed->label, .fingerprint = print->text});
    }
    return waiting;
}

static gboolean differs(gpointer id, gpointer followed, gpointer earlier)
{
    const Followed *before = g_hash_table_lookup(earlier, id);
    return !before || strcmp(before->fingerprint, ((const Followed *)followed)->fingerprint) != 0;
}

/* Only a call that finds nothing to do shows that no DDL has undone its work meanwhile. */
GHashTable *newcomers_publish(const Job *job, Connection *source, GError **error)
{
    const SourceOps *ops = source->driver->source;
    g_autoptr(GHashTable) before = NULL;
    while (ops->publish(source, job->pipeline, job->routes, error)) {
        g_autoptr(GHashTable) after = read_waiting(job, source, error);
        if (!after || !g_hash_table_size(after) ||
            (before && !g_hash_table_find(after, differs, before)))
            return g_steal_pointer(&after);
        g_clear_pointer(&before, g_hash_table_unref);
        before = g_steal_pointer(&after);
    }
    return NULL;
}
