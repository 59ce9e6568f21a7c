/* Decides for each table whether it keeps its rows on the target. */
#include "engine/alter/alter.h"
#include "engine/filter/filter.h"
#include "engine/revise/newcomers.h"
#include "engine/revise/revise_parts.h"
#include "engine/revise/watch.h"

static void trace_clear(gpointer trace)
{
    revision_unref(((Trace *)trace)->revision);
}

static void reviser_clear(Reviser *reviser)
{
    GPtrArray *arrays[] = {reviser->fingerprints, reviser->old_routes, reviser->unasked};
    GHashTable *tables[] = {reviser->prints, reviser->by_successor, reviser->named,
                            reviser->baseline};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_clear_pointer(&arrays[i], g_ptr_array_unref);
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        g_clear_pointer(&tables[i], g_hash_table_unref);
    g_array_unref(reviser->traces);
    g_array_unref(reviser->formers);
    catalog_free(reviser->catalog);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reviser, reviser_clear)

void revised_clear(Revised *revised)
{
    g_clear_pointer(&revised->job, job_free);
    g_clear_pointer(&revised->voided, g_hash_table_unref);
    g_clear_pointer(&revised->news, g_ptr_array_unref);
    g_clear_pointer(&revised->dropped, g_ptr_array_unref);
}

static bool fail_moving(GError **error)
{
    return error_set(error, ERROR_RETRY, "the source's schema is still changing");
}

static bool read_source(Reviser *reviser, GError **error)
{
    Connection *source = reviser->source;
    const SourceOps *ops = source->driver->source;
    if (!ops->fingerprints(source, reviser->job->pipeline, reviser->fingerprints, error) ||
        !(reviser->catalog = job_read_catalog(reviser->job, source, error)))
        return false;
    reviser->catalog->dialect = source->driver->dialect;
    reviser->prints = fingerprints_index(reviser->fingerprints);
    return watch_barrier(source, reviser->request->captured->csn, &reviser->barrier, error);
}

static bool edit_names(const Reviser *reviser, const Table *table, EditKind kind)
{
    return g_hash_table_contains(reviser->named, table) && reviser->request->edit->kind == kind;
}

static void tell(Reviser *reviser, const Table *table, const char *what, const char *why)
{
    strings_add(reviser->revised->news, "table %s %s%s%s", table->label, what, why ? ": " : "",
                why ?: "");
    if (!g_hash_table_contains(reviser->named, table))
        g_ptr_array_add(reviser->unasked, (Table *)table);
}

static bool changes_kinds(const Revision *revision, const Route *route)
{
    for (unsigned i = 0; i < revision->after->column_count; i++) {
        const Column *column = &revision->after->columns[i];
        int origin = revision->origins[i].position;
        if (origin >= 0 && revision->before->columns[origin].kind != column->kind &&
            table_find_column(route->selected, column->name) >= 0)
            return true;
    }
    return false;
}

/* NULL if the table keeps its rows on the target. */
static const char *why_reload(const Reviser *reviser, const Former *former, const Route *route)
{
    const Followed *followed = former->followed;
    const Revision *revision = former->trace->revision;
    const TableProgress *progress = progress_table(reviser->job->progress, followed->number);
    if (!former_is_same_table(former))
        return "another table has taken its place on the source";
    if (former->trace->reload)
        return former->trace->reload;
    if (progress->stale)
        return progress->stale_reason ?: "it has changes under a definition that cannot be traced";
    if (reviser->job->options.captures_only)
        return !revision                        ? NULL
               : !alter_keeps_key(revision)     ? "its key has changed"
               : changes_kinds(revision, route) ? "a column has a type of another kind"
                                                : NULL;
    if (!former->route || baseline_mapping(former->route) != followed->mapping ||
        former->route->structure_only != route->structure_only ||
        (!revision && baseline_mapping(route) != followed->mapping))
        return "it is mapped in another way now";
    if (!revision)
        return NULL;
    if (!filter_survives(former->route, route, revision))
        return "its filter reads other columns now";
    if (progress->state != TABLE_STREAMING)
        return "it changed on the source before its load was complete";
    return changes_kinds(revision, route)
               ? "a column has a type of another kind"
               : alter_obstacle(reviser->job, former->route, route, revision);
}

/* The table was published under the definition that it still has. */
static bool is_published(const Reviser *reviser, const Former *former, const Followed *now)
{
    GHashTable *published = reviser->request->published;
    const Followed *then = published ? baseline_find(published, now->id) : NULL;
    return then && strcmp(then->fingerprint, now->fingerprint) == 0 &&
           table_same_layout(former->trace->before, former->successor);
}

static void void_rows(const Reviser *reviser, const Route *route, Followed *followed,
                      const char *reason)
{
    g_hash_table_insert(reviser->revised->voided, route->whole, (char *)reason);
    followed->valid_from =
        reviser->job->source_driver->source->publish ? CSN_NEVER : reviser->barrier;
    followed->edition++;
    revisions_append(followed->voided, followed->revisions, 0);
    g_ptr_array_set_size(followed->revisions, 0);
}

/* Only where its columns come from still matters. A table that has taken another's place has them
 * by name. */
static void add_voided(const Reviser *reviser, const Former *former, Followed *followed)
{
    const Revision *traced = former->trace->revision;
    bool same = former_is_same_table(former);
    if (same && !traced)
        return;
    Revision *revision = revision_new(former->trace->before, former->successor,
                                      reviser->job->known_at, reviser->barrier);
    for (unsigned i = 0; same && i < revision->after->column_count; i++)
        revision->origins[i].position = traced->origins[i].position;
    g_ptr_array_add(followed->voided, revision);
}

static void carry_over(Reviser *reviser, Former *former, const Route *route, Followed *followed)
{
    const Followed *old = former->followed;
    former->kept = true;
    followed->valid_from = old->valid_from;
    followed->if_exists = old->if_exists;
    followed->edition = old->edition;
    followed->reshaped_at = followed_reshaped_at(old);
    revisions_append(followed->voided, old->voided, reviser->request->passed);
    if (old->valid_from == CSN_NEVER) {
        add_voided(reviser, former, followed);
        if (is_published(reviser, former, followed))
            followed->valid_from = reviser->barrier;
        return;
    }
    revisions_append(followed->revisions, old->revisions, reviser->request->passed);

    const char *reason = why_reload(reviser, former, route);
    if (reason || (edit_names(reviser, route->whole, EDIT_RELOAD) && !route->structure_only)) {
        void_rows(reviser, route, followed, reason);
        add_voided(reviser, former, followed);
        tell(reviser, route->whole, "will be loaded again", reason);
    } else if (former->trace->revision) {
        g_ptr_array_add(followed->revisions, revision_ref(former->trace->revision));
        tell(reviser, route->whole, "changed on the source", NULL);
    }
}

static bool follow_routes(Reviser *reviser, GError **error)
{
    Revised *revised = reviser->revised;
    g_autoptr(GPtrArray) routes = job_plan_routes(revised->job, reviser->catalog, false, error);
    g_autoptr(GHashTable) scratch = newcomers_scratch(reviser->catalog);
    for (unsigned i = 0; routes && i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        Former *former = g_hash_table_lookup(reviser->by_successor, route->whole);
        const Fingerprint *print = g_hash_table_lookup(reviser->prints, &route->whole->id);
        bool asked = edit_names(reviser, route->whole, EDIT_ADD);
        if (!former && !asked && g_hash_table_contains(scratch, route->whole))
            continue;
        if (!print)
            return fail_moving(error);
        if (!former && route->as_of_named) {
            error_set(error, ERROR_FAILED,
                      "table %s is new to the pipeline, so the trail does not reach back to the "
                      "SCN in its SQLPREDICATE",
                      route->whole->label);
            return error_hint(error, "take that out: the table is then loaded as it is now");
        }
        Followed *followed =
            baseline_add_route(reviser->baseline, route, print->text,
                               former ? former->followed->number : ++revised->last_number);
        if (former) {
            carry_over(reviser, former, route, followed);
        } else {
            void_rows(reviser, route, followed, NULL);
            tell(reviser, route->whole, asked ? "will be added" : "is new, and will be added",
                 NULL);
        }
        if (asked && (!former || reviser->request->edit->if_exists))
            followed->if_exists = reviser->request->edit->if_exists;
    }
    return routes != NULL;
}

static void tell_of_the_rest(Reviser *reviser)
{
    for (unsigned i = 0; i < reviser->formers->len; i++) {
        const Former *former = &g_array_index(reviser->formers, Former, i);
        if (former->kept)
            continue;
        if (!former->successor)
            strings_add(reviser->revised->dropped, "%s", former->followed->label);
        tell(reviser, former->successor ?: former->trace->before,
             former->successor ? "is no longer followed, and stays on the target as it is"
                               : "was dropped on the source, and is kept on the target",
             NULL);
    }
}

/* Proves that the catalog and the traces were not read amid a change. */
static bool check_again(Reviser *reviser, GError **error)
{
    g_autoptr(GError) cause = NULL;
    Job *job = reviser->revised->job;
    if (!watch_check(job, reviser->source, &cause))
        return error_is(cause, ERROR_SCHEMA) ? fail_moving(error) : error_pass(error, &cause);
    if (!g_hash_table_size(reviser->revised->voided))
        return true;
    /* That check passes over the tables that are yet to be published. */
    const SourceOps *ops = reviser->source->driver->source;
    g_autoptr(GPtrArray) prints = fingerprints_new();
    if (!ops->fingerprints(reviser->source, job->pipeline, prints, error))
        return false;
    for (unsigned i = 0; i < prints->len; i++) {
        const Fingerprint *now = prints->pdata[i];
        const Followed *followed = baseline_find(job->baseline, now->id);
        if (followed && followed_change(followed, now, ops))
            return fail_moving(error);
    }
    return true;
}

static bool fail_unasked(const Reviser *reviser, GError **error)
{
    g_autoptr(GString) text = g_string_new("the source's schema has changed, and the pipeline was "
                                           "told to stop at that. If it follows:");
    for (unsigned i = 0; i < reviser->revised->news->len; i++)
        g_string_append_printf(text, "\n  - %s", (const char *)reviser->revised->news->pdata[i]);
    error_set(error, ERROR_FAILED, "%s", text->str);
    return error_hint(error, "run `lockstep sync --on-schema-change once` to follow these changes, "
                             "or name all their tables to `lockstep reload` or `remove-table`");
}

bool revise_run(Job *job, Connection *source, const ReviseRequest *request, Revised *revised,
                GError **error)
{
    *revised = (Revised){job_fork_bare(job), strings_new(), strings_new(),
                         g_hash_table_new(NULL, NULL), request->last_number};
    g_auto(Reviser) reviser = {
        job,
        source,
        request,
        revised,
        .fingerprints = fingerprints_new(),
        .traces = g_array_new(FALSE, TRUE, sizeof(Trace)),
        .formers = g_array_new(FALSE, TRUE, sizeof(Former)),
        .by_successor = g_hash_table_new(NULL, NULL),
        .named = g_hash_table_new(NULL, NULL),
        .baseline = baseline_new(),
        .unasked = g_ptr_array_new(),
    };
    g_array_set_clear_func(reviser.traces, trace_clear);
    if (!read_source(&reviser, error) || !revise_find_successors(&reviser, error) ||
        !follow_routes(&reviser, error))
        return false;
    tell_of_the_rest(&reviser);
    if (!request->follows && reviser.unasked->len)
        return fail_unasked(&reviser, error);
    revised->job->baseline = g_steal_pointer(&reviser.baseline);
    revised->job->known_at = reviser.barrier;
    return check_again(&reviser, error) &&
           job_take_catalog(revised->job, catalog_ref(reviser.catalog), error) &&
           filters_require(revised->job, error);
}

#define EXCHANGE(a, b)                                                                             \
    do {                                                                                           \
        __typeof__(a) held = (a);                                                                  \
        (a) = (b);                                                                                 \
        (b) = held;                                                                                \
    } while (0)

void revise_adopt(Job *job, Revised *revised)
{
    Job *next = revised->job;
    job_inherit_targets(next, job);
    EXCHANGE(job->plan, next->plan);
    EXCHANGE(job->own_plan, next->own_plan);
    EXCHANGE(job->catalog, next->catalog);
    EXCHANGE(job->baseline, next->baseline);
    EXCHANGE(job->routes, next->routes);
    job->known_at = next->known_at;
    newcomers_note_excluded(job);
    job->generation++;
    job_list_tables(job);
}
