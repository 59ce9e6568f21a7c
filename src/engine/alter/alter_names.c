/* Gives the target's tables the names of their routes, whichever had those before. */
#include "engine/alter/alter_parts.h"

enum {
    SHORT_NAME = 44 /* leaves room for a suffix in every engine */
};

bool is_misnamed(const Route *route, const LedgerTable *entry)
{
    return !route->late && entry &&
           (g_strcmp0(entry->schema, route->target_schema) != 0 ||
            entry->name != route->target_name);
}

/* A view is only dropped: it is made again under its new name. */
static bool rename_table(Session *session, const LedgerTable *entry, const char *schema,
                         const char *name, GError **error)
{
    const Table *table = session_table(session, entry->schema, entry->name);
    g_autoptr(GArray) alterations = alterations_new();
    alterations_add(
        alterations, table ? ALTER_RENAME_TABLE : ALTER_DROP_VIEW, table, entry->name, schema, name,
        .said = table ? spell("renamed to %s%s%s", schema ?: "", schema ? "." : "", name) : NULL);
    bool ok = session_make(session, alterations, error) &&
              (entry->retired || table ||
               ledger_record_settled(session->target, entry, UNSETTLED, error)) &&
              ledger_rename(session->target, entry, schema, name, error);
    return session_commit(session, alterations, ok, error);
}

/* A table that is retired, or that is to be renamed itself, makes way under a name of its own. */
static bool rename_or_make_way(Session *session, const Subject *subject, GError **error)
{
    const Route *route = subject->route;
    const char *schema = route->target_schema, *name = route->target_name;
    const Table *other = session_table(session, schema, name);
    const LedgerTable *holder = ledger_named(session->ledger, schema, other ? other->name : name);
    if (!other && !holder)
        return rename_table(session, subject->entry, schema, name, error);
    const Subject *follower = other ? g_hash_table_lookup(session->by_table, other) : NULL;
    if (follower && follower->route->late)
        return error_set(error, ERROR_FAILED, "%s is being loaded again", other->label);
    if (!holder || !g_str_equal(holder->pipeline, session->job->pipeline)) {
        session->halted = true;
        error_set(error, ERROR_FAILED,
                  "%s is to be called %s on the target, where that name is taken",
                  route->whole->label, name);
        return error_hint(error, "rename or drop the target's other table, and run lockstep again");
    }
    const char *stem =
        holder->retired && strlen(name) <= SHORT_NAME ? name : session->job->pipeline;
    const char *aside =
        spell("%s_%s_%u", stem, holder->retired ? "dropped" : "renaming", holder->number);
    return rename_table(session, holder, schema, aside, error);
}

/* Tables whose names are free need no new look at the target in between, and go first. Failing
 * those, one table makes way. */
static bool rename_some(Session *session, bool contested, bool *any, GError **error)
{
    for (unsigned i = 0; i < session->subjects->len && !(contested && *any); i++) {
        const Subject *subject = session->subjects->pdata[i];
        const Route *route = subject->route;
        if (!is_misnamed(route, subject->entry) || route->progress->stale ||
            (!contested &&
             (session_table(session, route->target_schema, route->target_name) ||
              ledger_named(session->ledger, route->target_schema, route->target_name))))
            continue;
        *any = true;
        g_autoptr(GError) cause = NULL;
        if (rename_or_make_way(session, subject, &cause))
            continue;
        if (!alter_was_refused(cause) || session->halted)
            return error_pass(error, &cause);
        if (!session_give_up(session, route, cause, error))
            return false;
    }
    return true;
}

bool rename_tables(Session *session, GError **error)
{
    for (bool any = true; any;) {
        any = false;
        if (!rename_some(session, false, &any, error) || !rename_some(session, true, &any, error) ||
            (any && !session_look(session, error)))
            return false;
    }
    return true;
}
