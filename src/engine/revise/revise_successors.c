/* A followed table's successor is the table that has its name now, so that a swap is a reload.
 * Failing that, it is the table that it has become under another name. */
#include "engine/revise/newcomers.h"
#include "engine/revise/revise_parts.h"
#include "plan/edit.h"

static bool trace_tables(Reviser *reviser, GError **error)
{
    const Job *job = reviser->job;
    for (unsigned i = 0; i < job->catalog->tables->len; i++) {
        const Table *table = job->catalog->tables->pdata[i];
        const Followed *followed = baseline_find(job->baseline, table->id);
        if (!followed)
            continue;
        Trace trace = {table, followed->fingerprint, followed->revisions,
                       .valid_from = followed->valid_from};
        g_array_append_val(reviser->traces, trace);
        g_array_append_vals(reviser->formers, &(Former){.followed = followed}, 1);
    }
    Present present = {reviser->catalog, reviser->fingerprints, reviser->barrier, job->known_at,
                       reviser->request->captured};
    return job->source_driver->source->trace(reviser->source, job->pipeline, &present,
                                             (Trace *)reviser->traces->data, reviser->traces->len,
                                             error);
}

static void keep_out_renamed(Reviser *reviser, GHashTable *by_name)
{
    Plan *plan = reviser->revised->job->own_plan;
    for (unsigned i = 0; i < reviser->catalog->tables->len; i++) {
        const Table *table = reviser->catalog->tables->pdata[i];
        const Table *old = g_hash_table_contains(reviser->by_successor, table)
                               ? NULL
                               : newcomers_once_excluded(reviser->job, table, by_name);
        if (!old || newcomers_kept_out(plan, table))
            continue;
        plan_exclude(plan, table);
        strings_add(reviser->revised->news,
                    "table %s stays excluded, as it was %s%s; `lockstep add-table` would add it",
                    table->label, old->label == table->label ? "as a partition" : "under the name ",
                    old->label == table->label ? "" : old->label);
    }
}

static bool find_successors(Reviser *reviser, GError **error)
{
    const Job *job = reviser->job;
    if (!(reviser->old_routes = job_plan_routes(job, job->catalog, false, error)))
        return false;
    g_autoptr(GHashTable) routes = g_hash_table_new(NULL, NULL), by_name = tables_by_name_new();
    for (unsigned i = 0; i < reviser->old_routes->len; i++) {
        Route *route = reviser->old_routes->pdata[i];
        g_hash_table_insert(routes, route->whole, route);
    }
    for (unsigned i = 0; i < reviser->catalog->tables->len; i++)
        g_hash_table_add(by_name, reviser->catalog->tables->pdata[i]);

    for (int by_identity = 0; by_identity <= 1; by_identity++) {
        for (unsigned i = 0; i < reviser->formers->len; i++) {
            Former *former = &g_array_index(reviser->formers, Former, i);
            const Trace *trace = former->trace = &g_array_index(reviser->traces, Trace, i);
            former->route = g_hash_table_lookup(routes, trace->before);
            const Table *name = !by_identity      ? trace->before
                                : trace->revision ? trace->revision->after
                                                  : NULL;
            Table *table = name ? g_hash_table_lookup(by_name, name) : NULL;
            if (!former->successor && table &&
                !g_hash_table_contains(reviser->by_successor, table)) {
                former->successor = table;
                g_hash_table_insert(reviser->by_successor, table, former);
            }
        }
    }
    if (!job->options.captures_only)
        keep_out_renamed(reviser, by_name);
    return true;
}

bool former_is_same_table(const Former *former)
{
    const Revision *revision = former->trace->revision;
    const Table *traced = revision ? revision->after : former->trace->before;
    return former->successor && traced && traced->id == former->successor->id;
}

static void follow_revisions(const Reviser *reviser)
{
    Plan *plan = reviser->revised->job->own_plan;
    for (unsigned i = 0; i < reviser->formers->len; i++) {
        const Former *former = &g_array_index(reviser->formers, Former, i);
        const Revision *revision = former->trace->revision;
        if (!former->route || !revision || !revision->after)
            continue;
        /* A table that has made way for another may come to be followed under its new name. */
        if (!former_is_same_table(former))
            plan_keep_hidden(plan, revision);
        else
            plan_follow_revision(plan, revision);
    }
}

static bool edit_plan(Reviser *reviser, GError **error)
{
    follow_revisions(reviser);
    Plan *plan = reviser->revised->job->own_plan;
    Naming naming = job_naming(reviser->job, false);
    const Edit *edit = reviser->request->edit;
    if (!edit)
        return true;
    g_autoptr(Plan) patterns =
        plan_from_selection(&(Selection){.tables = edit->selection.tables}, error);
    Naming plain = {naming.source_default_schema, naming.source_default_schema, .strict = true};
    g_autoptr(GPtrArray) routes =
        patterns ? plan_resolve(patterns, reviser->catalog, &plain, error) : NULL;
    if (!routes)
        return false;
    bool followed = false;
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (!route->structure_only || route->whole->partitioned)
            g_hash_table_add(reviser->named, route->whole);
        followed |=
            !route->structure_only && g_hash_table_contains(reviser->by_successor, route->whole);
    }
    if (edit->kind == EDIT_RELOAD && !followed && reviser->request->follows) {
        error_set(error, ERROR_FAILED, "the pipeline follows none of these tables");
        return error_hint(error, "`lockstep add-table` adds them");
    }
    return edit->kind == EDIT_ADD
               ? plan_add_tables(plan, &edit->selection, reviser->catalog, &naming, error)
               : edit->kind != EDIT_REMOVE || plan_remove_tables(plan, edit->selection.tables,
                                                                 reviser->catalog, &naming, error);
}

bool revise_find_successors(Reviser *reviser, GError **error)
{
    return trace_tables(reviser, error) && find_successors(reviser, error) &&
           (reviser->job->options.captures_only || edit_plan(reviser, error));
}
