/* A target that lockstep cannot alter. The pipeline stops at a change to a table's columns, and
 * goes on once the user has made the same change there. */
#include "base/log.h"
#include "engine/alter/alter_parts.h"

#define START_AGAIN "run `lockstep teardown`, and start again with --if-exists replace"

/* The target's columns show a change only if no name has passed from one column to another. */
static bool check_column(const Session *session, const Route *route, const Revision *revision,
                         const char *name, GError **error)
{
    const Job *job = session->job;
    int from = revision->origins[table_find_column(revision->after, name)].position;
    const char *former = from < 0 ? NULL : revision->before->columns[from].name;
    if (former == name)
        return true;
    bool passed = table_find_column(revision->before, name) >= 0;
    if (!passed && job_find_column(job, route->existing, name) >= 0 &&
        !(former && job_find_column(job, route->existing, former) >= 0))
        return true;
    error_set(error, ERROR_FAILED,
              "column %s.%s was %s on the source, and lockstep cannot alter %s",
              route->whole->label, name,
              passed   ? "replaced"
              : former ? spell("renamed from %s", former)
                       : "added",
              session->target->version);
    return error_hint(error, passed ? START_AGAIN
                                    : "make the same change there, with the same default, and "
                                      "run `lockstep sync` again");
}

bool alter_by_hand(const Session *session, const Route *route, const LedgerTable *entry,
                   GError **error)
{
    if (is_misnamed(route, entry)) {
        error_set(error, ERROR_FAILED, "table %s has a new name, and lockstep cannot alter %s",
                  route->whole->label, session->target->version);
        return error_hint(error, START_AGAIN);
    }
    g_autoptr(Revision) revision = revisions_join(route, revised_until(route, entry));
    if (!revision)
        return true;
    for (unsigned i = 0; route->source && route->existing && i < route->source->column_count; i++)
        if (!check_column(session, route, revision, route->source->columns[i].name, error))
            return false;
    log_warning("the definition of %s has changed on the source; lockstep has not altered it in %s",
                route->whole->label, session->target->version);
    return ledger_record_revised(session->target, entry, revision->until, error);
}
