#include "engine/files/import.h"

#include "base/log.h"
#include "engine/baseline.h"
#include "engine/preflight.h"
#include "plan/pattern.h"

void import_adjust_selection(const Export *export, Selection *selection)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    if (selection->excluded_tables)
        g_strv_builder_addv(names, (const char **)selection->excluded_tables);
    for (unsigned i = 0; i < export->tables->len; i++) {
        const ExportTable *entry = export->tables->pdata[i];
        g_autofree char *name = name_spell(entry->table->schema, entry->table->name);
        if (!entry->stored && !entry->table->partitioned)
            g_strv_builder_add(names, name);
    }
    g_strfreev(selection->excluded_tables);
    selection->excluded_tables = g_strv_builder_end(names);
}

/* What the names of all imports of these rows to these tables begin with. */
static char *name_stem(const Job *job, const Connection *source, const Export *export)
{
    g_autoptr(GString) facts = g_string_new(export->id);
    g_string_append_printf(facts, " %d %d %d", job->options.without_schema,
                           job->options.without_data,
                           job->source_driver == job->target_driver &&
                               source->driver->schema->can_extract(source, job->routes));
    g_autofree char *kin = g_compute_checksum_for_string(G_CHECKSUM_SHA256, facts->str, -1);
    for (unsigned i = 0; i < job->routes->len; i++)
        g_string_append_printf(facts, "\n%s\n%" G_GUINT64_FORMAT,
                               ((Route *)job->routes->pdata[i])->whole->label,
                               baseline_mapping(job->routes->pdata[i]));
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, facts->str, -1);
    return g_strdup_printf(LEDGER_IMPORT "%.*s%.16s_", IMPORT_EXPORT_DIGITS, kin, hash);
}

/* False once a table that it has loaded is gone, emptied or another's. */
static bool is_intact(const Job *job, Connection *target, const Ledger *ledger, bool *intact,
                      GError **error)
{
    *intact = true;
    for (unsigned i = 0; *intact && i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        const LedgerTable *entry = ledger_numbered(ledger, route->number);
        if (!route->source)
            continue;
        *intact = entry && (route->existing || !entry->loaded);
        if (*intact && entry->loaded && entry->rows &&
            !target->driver->catalog->holds_rows(target, route->existing, intact, error))
            return false;
    }
    return true;
}

/* Names the job: after an earlier import that it can go on with, whose ledger it gets, or anew. */
static bool find_earlier(Job *job, const Export *export, Ledger **earlier, GError **error)
{
    g_autoptr(Connection) source = job_open_source(job, job->stop, error);
    g_autoptr(Connection) target =
        source ? connection_open(job->target, OPEN_INSPECT, job->stop, error) : NULL;
    g_autoptr(GPtrArray) names = strings_new();
    if (!target || !job_resolve(job, source, target->driver, error) ||
        !job_find_targets(job, target, error) ||
        !ledger_list(target, export->identity, names, error))
        return false;
    g_clear_pointer(&job->baseline, g_hash_table_unref);
    g_autofree char *stem = name_stem(job, source, export);
    job->pipeline = spell("%s%08x", stem, g_random_int());
    for (unsigned i = 0; !*earlier && i < names->len; i++) {
        if (!g_str_has_prefix(names->pdata[i], stem))
            continue;
        g_autoptr(Ledger) ledger = ledger_read(target, names->pdata[i], error);
        bool intact;
        if (!ledger || !is_intact(job, target, ledger, &intact, error))
            return false;
        if (intact && (!ledger->loaded || job->options.if_exists == IF_EXISTS_FAIL)) {
            job->pipeline = intern(names->pdata[i]);
            *earlier = g_steal_pointer(&ledger);
        }
    }
    return true;
}

bool import_preflight(Job *job, const Export *export, Report *report, bool *done, GError **error)
{
    job->options.import = export;
    g_autoptr(Ledger) earlier = NULL;
    if (!find_earlier(job, export, &earlier, error))
        return false;
    *done = earlier && earlier->loaded;
    if (!*done && !preflight_run(job, report, error))
        return false;
    g_autoptr(Connection) target = connection_open(job->target, OPEN_INSPECT, job->stop, error);
    g_autoptr(Ledger) ledger = target ? ledger_read(target, job->pipeline, error) : NULL;
    g_autoptr(GHashTable) kept =
        ledger ? import_find_adoptable(job, target, ledger, NULL, error) : NULL;
    if (!kept)
        return false;
    unsigned finished = 0;
    for (unsigned i = 0; !report->problems->len && i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        const LedgerTable *entry =
            g_hash_table_contains(kept, route)
                ? ledger_named(ledger, route->target_schema, route->target_name)
                : ledger_numbered(ledger, route->number);
        finished += entry && entry->loaded;
        if (route->source && !job->options.without_data && !(entry && entry->loaded) &&
            !export_check_files(export, export_find(export, route->whole), job->stop, error))
            return false;
    }
    if (finished && !*done)
        log_info("resuming: skipping %u table%s imported earlier", finished,
                 finished == 1 ? "" : "s");
    return true;
}
