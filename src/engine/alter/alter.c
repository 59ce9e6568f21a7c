/* The first half of a schema change. Each stage looks at the target and the ledger for what is left
 * to do, and commits that with the ledger's record of it. */
#include "engine/alter/alter_parts.h"

/* The entries of tables that are no longer routes. */
static GPtrArray *list_orphans(const Session *session)
{
    const GPtrArray *routes = session->job->routes;
    g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < routes->len; i++)
        g_hash_table_add(numbers, GUINT_TO_POINTER(((const Route *)routes->pdata[i])->number));
    GPtrArray *orphans = g_ptr_array_new();
    GHashTableIter next;
    g_hash_table_iter_init(&next, session->ledger->followed);
    for (gpointer number, entry; g_hash_table_iter_next(&next, &number, &entry);)
        if (!g_hash_table_contains(numbers, number))
            g_ptr_array_add(orphans, entry);
    return orphans;
}

/* What lockstep made under a late table's name may be a view over partitions. */
static bool may_meet_view(const Session *session, const Route *route)
{
    const Job *job = session->job;
    const LedgerTable *entry =
        route->late && route->source && job->source_driver != job->target_driver
            ? ledger_named(session->ledger, route->target_schema, route->target_name)
            : NULL;
    return entry && entry->created && g_str_equal(entry->pipeline, job->pipeline);
}

static bool find_work(const Session *session, bool *found, GError **error)
{
    const Job *job = session->job;
    g_autoptr(GPtrArray) orphans = list_orphans(session), journal = rows_new();
    if (job->target_driver->ddl_commits &&
        !ledger_journal_read(session->target, job->pipeline, journal, error))
        return false;
    *found = orphans->len || journal->len;
    for (unsigned i = 0; !*found && i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        const LedgerTable *entry = ledger_numbered(session->ledger, route->number);
        g_autoptr(Revision) pending =
            entry ? revisions_join(route, revised_until(route, entry)) : NULL;
        *found = pending || is_misnamed(route, entry) || may_meet_view(session, route);
    }
    return true;
}

/* Has alter_finish look at the table again, and at those that refer to it. */
static bool unsettle(const Session *session, const Subject *subject, GError **error)
{
    return !subject || !subject->entry ||
           ledger_record_settled(session->target, subject->entry, UNSETTLED, error);
}

/* Rows that refer to a partition's would hold it, though the source has let go of them by now. */
static void plan_detach(const Session *session, const Table *table, const Table *parent,
                        GArray *alterations)
{
    for (const Table *above = parent; table->partition && above;
         above = above->parents->len ? above->parents->pdata[0] : NULL)
        plan_unreferring(session, above, NULL, alterations);
    alterations_add(alterations, ALTER_DETACH, table, .parent = parent,
                    .said = spell("detached from %s", parent->label));
}

static bool unsettle_ancestors(const Session *session, const Table *table, GError **error)
{
    for (unsigned i = 0; i < table->parents->len; i++) {
        const Table *parent = table->parents->pdata[i];
        if (!unsettle(session, g_hash_table_lookup(session->by_table, parent), error) ||
            !unsettle_ancestors(session, parent, error))
            return false;
    }
    return true;
}

static void plan_letting_go(const Session *session, const LedgerTable *entry, const Table *table,
                            GArray *alterations)
{
    bool attached = false;
    for (unsigned i = 0; i < table->parents->len; i++) {
        if (g_hash_table_contains(session->by_table, table->parents->pdata[i]))
            plan_detach(session, table, table->parents->pdata[i], alterations);
        else
            attached = table->partition;
    }
    plan_unreferring(session, table, NULL, alterations);
    for (unsigned i = 0; entry->created && !attached && i < table->foreign_keys->len; i++)
        plan_drop_foreign_key(table, table->foreign_keys->pdata[i], alterations);
}

/* When in doubt, the rows count as the only ones left. */
static Retirement reason_to_retire(const Job *job, const LedgerTable *entry)
{
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        if (route->target_name == entry->name || route->whole->name == entry->name)
            return RETIRED_DROPPED;
    }
    for (unsigned i = 0; i < job->catalog->tables->len; i++) {
        const Table *table = job->catalog->tables->pdata[i];
        if (table->name == entry->name &&
            (!table->schema || !entry->schema || table->schema == entry->schema))
            return RETIRED_REMOVED;
    }
    return RETIRED_DROPPED;
}

static bool retire(Session *session, const LedgerTable *entry, GError **error)
{
    const Table *table = session_table(session, entry->schema, entry->name);
    g_autoptr(GArray) alterations = alterations_new();
    if (table)
        plan_letting_go(session, entry, table, alterations);
    bool ok = session_make(session, alterations, error) &&
              (!table || unsettle_ancestors(session, table, error));
    for (unsigned i = 0; ok && i < session->subjects->len; i++) {
        const Subject *view = session->subjects->pdata[i];
        ok = view->table || unsettle(session, view, error);
    }
    ok = ok && ledger_retire(session->target, entry, reason_to_retire(session->job, entry), error);
    if (session_commit(session, alterations, ok, error))
        return true;
    return error_context(error, "cannot let go of table %s on the target", entry->name);
}

static bool retire_orphans(Session *session, GError **error)
{
    g_autoptr(GPtrArray) orphans = list_orphans(session);
    for (unsigned i = 0; i < orphans->len; i++)
        if (!retire(session, orphans->pdata[i], error))
            return false;
    return !orphans->len || session_look(session, error);
}

static bool stays_attached(const Session *session, const Subject *subject, const Table *parent)
{
    const Subject *above = g_hash_table_lookup(session->by_table, parent);
    const Revision *revision = subject->revision;
    if (!above)
        return !subject->route->create;
    for (unsigned i = 0; i < revision->after->parents->len; i++)
        if (((const Table *)revision->after->parents->pdata[i])->id == above->route->whole->id)
            return revision->before->bound == revision->after->bound;
    return false;
}

/* A label cannot be used in the transaction that adds it, and a table that leaves its parent must
 * not get the parent's changes. */
static bool prepare_tables(Session *session, GError **error)
{
    bool altered = false;
    for (unsigned i = 0; i < session->subjects->len; i++) {
        const Subject *subject = session->subjects->pdata[i];
        const Table *table = subject->table;
        if (!subject->revision || !table)
            continue;
        g_autoptr(GArray) alterations = alterations_new();
        for (unsigned j = 0; j < table->parents->len; j++)
            if (!stays_attached(session, subject, table->parents->pdata[j]))
                plan_detach(session, table, table->parents->pdata[j], alterations);
        bool detaches = alterations->len;
        plan_labels(session, subject, alterations);
        altered |= alterations->len != 0;
        if (alterations->len &&
            !session_commit(session, alterations,
                            session_make(session, alterations, error) &&
                                (!detaches || unsettle_ancestors(session, table, error)),
                            error))
            return error_context(error, "cannot alter table %s on the target", table->label);
    }
    return !altered || session_look(session, error);
}

/* Partitions and heirs change with their parents, so they are altered in one transaction. */
static bool revise_family(Session *session, Subject *const *family, unsigned count, GError **error)
{
    g_autoptr(GArray) alterations = alterations_new();
    for (unsigned i = 0; i < count; i++)
        if (family[i]->revision && family[i]->table && family[i]->route->create)
            plan_loosening(session, family[i], alterations);
    for (unsigned i = 0; i < count; i++)
        if (family[i]->revision && family[i]->table &&
            (!plan_columns(session, family[i], alterations, error) ||
             !session_make_types(session, family[i], alterations, error)))
            return false;
    g_autofree LedgerTable *entries = g_new(LedgerTable, count);
    size_t known = 0;
    for (unsigned i = 0; i < count; i++) {
        if (!family[i]->revision || !family[i]->entry)
            continue;
        entries[known] = *family[i]->entry;
        entries[known++].revised = family[i]->revision->until;
    }
    bool ok = session_make(session, alterations, error) &&
              ledger_record_all_revised(session->target, entries, known, error);
    return session_commit(session, alterations, ok, error);
}

/* What fails within one engine may only lack a new type or function. */
static bool revise_or_give_up(Session *session, Subject *const *family, unsigned count,
                              GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (revise_family(session, family, count, &cause))
        return true;
    if (alter_was_refused(cause) && session->native && !session->supplied &&
        !session->target->driver->ddl_commits)
        return session_supply(session, error) && revise_or_give_up(session, family, count, error);
    if (!alter_was_refused(cause) || session->halted)
        return error_pass(error, &cause);
    for (unsigned i = 0; i < count; i++)
        if (family[i]->revision && !session_give_up(session, family[i]->route, cause, error))
            return false;
    return true;
}

static bool revise_tables(Session *session, GError **error)
{
    Subject *const *subjects = (Subject *const *)session->subjects->pdata;
    for (unsigned first = 0, end = 0; first < session->subjects->len; first = end) {
        bool pending = false, stale = false;
        for (; end < session->subjects->len && subjects[end]->root == subjects[first]->root;
             end++) {
            pending |= subjects[end]->revision != NULL;
            stale |= subjects[end]->revision && subjects[end]->route->progress->stale;
        }
        session->stale |= stale;
        if (pending && !stale &&
            ((!session->native && !session_read_script(session, error)) ||
             !revise_or_give_up(session, subjects + first, end - first, error)))
            return false;
    }
    return true;
}

/* A partition is left without its new columns if its parent is late. */
static bool check_columns(Session *session, GError **error)
{
    for (unsigned i = 0; i < session->subjects->len; i++) {
        const Subject *subject = session->subjects->pdata[i];
        const Route *route = subject->route;
        g_autoptr(GError) cause = NULL;
        if (!subject->unsettled || !subject->table || !route->source || route->progress->stale)
            continue;
        g_autoptr(Table) bound =
            job_match_columns(session->job, route->source, subject->table, &cause);
        if (!bound && !session_give_up(session, route, cause, error))
            return false;
    }
    return true;
}

static bool make_room(Session *session, GError **error)
{
    for (unsigned i = 0; i < session->job->routes->len; i++) {
        const Route *route = session->job->routes->pdata[i];
        const Subject *subject = g_hash_table_lookup(session->by_label, route->whole->label);
        if (session->native && session->ops->widen_table && route->create && subject &&
            subject->revision && subject->table &&
            !session->ops->widen_table(session->source, session->target, route, error))
            return false;
        if (route->existing || !may_meet_view(session, route))
            continue;
        g_autoptr(GArray) alterations = alterations_new();
        alterations_add(alterations, ALTER_DROP_VIEW, NULL, .name = route->target_name);
        if (!session_commit(session, alterations, session_make(session, alterations, error), error))
            return false;
    }
    return true;
}

static bool leave_to_user(const Session *session, GError **error)
{
    Job *job = session->job;
    g_autoptr(GPtrArray) orphans = list_orphans(session);
    bool ok = job_find_targets(job, session->target, error);
    for (unsigned i = 0; ok && i < orphans->len; i++)
        ok = ledger_retire(session->target, orphans->pdata[i],
                           reason_to_retire(job, orphans->pdata[i]), error);
    for (unsigned i = 0; ok && i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        const LedgerTable *entry = ledger_numbered(session->ledger, route->number);
        ok = !entry || route->late || alter_by_hand(session, route, entry, error);
    }
    return ok;
}

bool alter_begin(Job *job, Connection *target, GError **error)
{
    g_auto(Session) session = {0};
    bool found;
    if (!retire_types(job, target, error) || !session_open(&session, job, target, error) ||
        !find_work(&session, &found, error))
        return false;
    if (!found)
        return true;
    if (!session.ops)
        return leave_to_user(&session, error);
    if (!session_enter(&session, error) || !retire_orphans(&session, error) ||
        !rename_tables(&session, error) || !alter_types(job, target, error) ||
        !make_room(&session, error) || !prepare_tables(&session, error) ||
        !revise_tables(&session, error) || !session_look(&session, error) ||
        !check_columns(&session, error) || !session_make_views(&session, error))
        return false;
    return !session.stale || error_set(error, ERROR_SCHEMA, "a table must be loaded again");
}
