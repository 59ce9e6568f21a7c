/* The target's own types, which its columns need before they can change. */
#include "drivers/stage.h"
#include "engine/alter/alter_parts.h"
#include "engine/load/schema.h"

bool session_make_types(Session *session, const Subject *subject, const GArray *alterations,
                        GError **error)
{
    g_autoptr(GPtrArray) steps = g_ptr_array_new();
    for (unsigned i = 0; !session->native && i < alterations->len; i++) {
        const Alteration *alteration = alteration_at(alterations, i);
        const Piece *piece =
            alteration->kind == ALTER_ADD_COLUMN && alteration->table == subject->table
                ? session_piece(session, PIECE_COLUMN, subject->route, alteration->name)
                : NULL;
        if (piece && piece->step)
            g_ptr_array_add(steps, (Step *)piece->step);
    }
    return schema_run_steps(session->job, session->target, steps, error);
}

/* The target's tables that lockstep made and follows. */
static GPtrArray *list_own(const Job *job)
{
    GPtrArray *own = g_ptr_array_new();
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        if (route->create && route->existing)
            g_ptr_array_add(own, route->existing);
    }
    return own;
}

/* Adds the types that the columns of a late table have changed to. */
static void add_new_types(const Route *route, GHashTable *ids)
{
    for (unsigned i = 0; route->late && route->create && i < route->voided->len; i++) {
        const Revision *revision = route->voided->pdata[i];
        for (unsigned j = 0; j < revision->after->column_count; j++) {
            const Column *column = &revision->after->columns[j];
            int from = revision->origins[j].position;
            if (from < 0)
                from = table_find_column(revision->before, column->name);
            if (from >= 0 &&
                revision->before->columns[from].native.declared_id != column->native.declared_id)
                g_hash_table_add(ids, GUINT_TO_POINTER(column->native.declared_id));
        }
    }
}

/* Apply's statements name types, so this cannot wait until the table is staged. */
bool retire_types(Job *job, Connection *target, GError **error)
{
    const StageOps *ops = job->target_driver->stage;
    if (job->source_driver != job->target_driver || !ops || !ops->retire_type)
        return true;
    g_autoptr(GHashTable) ids = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < job->routes->len; i++)
        add_new_types(job->routes->pdata[i], ids);
    if (!g_hash_table_size(ids))
        return true;
    g_autoptr(Connection) source = job_open_source(job, target->stop, error);
    if (!source || !job_find_targets(job, target, error))
        return false;
    g_autoptr(GPtrArray) own = list_own(job);
    g_autoptr(GList) list = g_hash_table_get_keys(ids);
    for (const GList *id = list; id; id = id->next)
        if (!ops->retire_type(source, target, GPOINTER_TO_UINT(id->data), own, error))
            return false;
    return job_find_targets(job, target, error);
}

bool alter_types(const Job *job, Connection *target, GError **error)
{
    const AlterOps *ops = job->target_driver->alter;
    g_autoptr(GPtrArray) own = list_own(job);
    bool creates = false;
    for (unsigned i = 0; i < job->routes->len; i++)
        creates |= ((const Route *)job->routes->pdata[i])->create;
    if (!creates || job->source_driver != job->target_driver || !ops || !ops->widen_types)
        return true;
    g_autoptr(Connection) source = job_open_source(job, target->stop, error);
    return source && ops->widen_types(source, target, own, error);
}
