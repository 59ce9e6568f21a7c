/* What both halves of a schema change need: a view of the target, and a way to alter it.
 *
 * Alterations commit with the ledger's record of them. Where DDL commits by itself, their
 * statements go into the ledger's journal in that transaction instead, and each is taken out once
 * it has run. So only the first that is left can have run already. */
#include "base/log.h"
#include "engine/alter/alter_parts.h"
#include "engine/load/schema.h"

GArray *alterations_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(Alteration));
}

static void subject_free(gpointer data)
{
    Subject *subject = data;
    revision_unref(subject->revision);
    g_free(subject);
}

bool session_open(Session *session, Job *job, Connection *target, GError **error)
{
    *session = (Session){
        .job = job,
        .target = target,
        .ops = target->driver->alter,
        .syntax = syntax_of(job->source_driver->dialect),
        .subjects = g_ptr_array_new_with_free_func(subject_free),
        .by_label = g_hash_table_new(g_str_hash, g_str_equal),
        .by_table = g_hash_table_new(NULL, NULL),
        .tables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .pieces = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .ledger = ledger_read(target, job->pipeline, error),
    };
    return session->ledger != NULL;
}

void session_clear(Session *session)
{
    if (!session->job)
        return;
    if (session->entered && session->ops->leave)
        session->ops->leave(session->target, session->job->pipeline, NULL);
    ledger_free(session->ledger);
    g_ptr_array_unref(session->subjects);
    g_hash_table_unref(session->by_label);
    g_hash_table_unref(session->by_table);
    g_hash_table_unref(session->tables);
    g_hash_table_unref(session->pieces);
    connection_close(session->source);
    g_clear_pointer(&session->script, script_free);
}

const Table *session_table(const Session *session, const char *schema, const char *name)
{
    g_autofree char *key = table_name_key(schema, name, session->target->driver->folds_names);
    return g_hash_table_lookup(session->tables, key);
}

Subject *session_subject(const Session *session, const char *schema, const char *name)
{
    return g_hash_table_lookup(session->by_label, schema ? spell("%s.%s", schema, name) : name);
}

static unsigned depth_of(const Table *table)
{
    unsigned depth = 0;
    for (unsigned i = 0; i < table->parents->len; i++) {
        unsigned above = depth_of(table->parents->pdata[i]);
        depth = MAX(depth, above + 1);
    }
    return depth;
}

static void add_subject(Session *session, Route *route)
{
    const LedgerTable *entry = session->stand_in ?: ledger_numbered(session->ledger, route->number);
    if (!entry && !route->structure_only)
        return;
    Subject *subject = g_new(Subject, 1);
    *subject = (Subject){route, entry, .depth = depth_of(route->whole), .root = subject};
    subject->table = entry ? session_table(session, entry->schema, entry->name)
                           : session_table(session, route->target_schema, route->target_name);
    if (!entry && !subject->table) {
        g_free(subject);
        return;
    }
    if (entry) {
        subject->revision = revisions_join(route, revised_until(route, entry));
        subject->unsettled = !route->late && entry->settled != settled_mark(entry);
    }
    g_ptr_array_add(session->subjects, subject);
    g_hash_table_insert(session->by_label, (char *)route->whole->label, subject);
    if (subject->table)
        g_hash_table_insert(session->by_table, (Table *)subject->table, subject);
}

/* Heirs of several parents make one family of them all. */
static Subject *root_of(Subject *subject)
{
    while (subject->root != subject)
        subject = subject->root;
    return subject;
}

static int compare_subjects(gconstpointer first, gconstpointer second)
{
    const Subject *a = *(Subject *const *)first, *b = *(Subject *const *)second;
    return a->root != b->root ? (int)a->root->route->number - (int)b->root->route->number
                              : (int)a->depth - (int)b->depth;
}

/* A parent that the ledger does not know is as far behind as its partitions. */
static void sort_families(Session *session)
{
    GPtrArray *subjects = session->subjects;
    for (unsigned i = 0; i < subjects->len; i++) {
        Subject *subject = subjects->pdata[i];
        const GPtrArray *parents = subject->route->whole->parents;
        for (unsigned j = 0; j < parents->len; j++) {
            Subject *parent =
                g_hash_table_lookup(session->by_label, ((Table *)parents->pdata[j])->label);
            if (parent)
                root_of(subject)->root = root_of(parent);
        }
    }
    for (unsigned i = 0; i < subjects->len; i++)
        ((Subject *)subjects->pdata[i])->root = root_of(subjects->pdata[i]);
    g_ptr_array_sort(subjects, compare_subjects);
    for (unsigned i = 0; i < subjects->len; i++) {
        const Subject *subject = subjects->pdata[i];
        for (const Table *table = subject->table;
             subject->revision && table && table->parents->len;) {
            table = table->parents->pdata[0];
            Subject *parent = g_hash_table_lookup(session->by_table, table);
            if (parent && !parent->entry && !parent->revision)
                parent->revision =
                    revisions_join(parent->route, revised_until(subject->route, subject->entry));
        }
    }
}

bool session_look(Session *session, GError **error)
{
    Job *job = session->job;
    g_hash_table_remove_all(session->by_label);
    g_hash_table_remove_all(session->by_table);
    g_hash_table_remove_all(session->tables);
    g_ptr_array_set_size(session->subjects, 0);
    ledger_free(session->ledger);
    if (!(session->ledger = ledger_read(session->target, job->pipeline, error)) ||
        !job_find_targets(job, session->target, error))
        return false;
    for (unsigned i = 0; i < job->target_catalog->tables->len; i++) {
        Table *table = job->target_catalog->tables->pdata[i];
        g_hash_table_insert(
            session->tables,
            table_name_key(table->schema, table->name, session->target->driver->folds_names),
            table);
    }
    for (unsigned i = 0; i < job->routes->len; i++)
        add_subject(session, job->routes->pdata[i]);
    sort_families(session);
    return true;
}

bool alter_was_refused(const GError *error)
{
    return error_is(error, ERROR_FAILED) || error_is(error, ERROR_REJECTED);
}

bool session_give_up(Session *session, const Route *route, const GError *cause, GError **error)
{
    if (!route->create) {
        session->halted = true;
        error_set(error, ERROR_FAILED, "%s", cause->message);
        error_context(error, "cannot alter table %s on the target", route->target_name);
        return error_hint(error, "make that change to the table yourself, and run lockstep again");
    }
    log_warning("%s will be loaded again, since it cannot be altered on the target: %.*s",
                route->whole->label, (int)strcspn(cause->message, "\n"), cause->message);
    route->progress->stale = session->stale = true;
    return true;
}

static const Route *find_route(const Job *job, unsigned number)
{
    for (unsigned i = 0; i < job->routes->len; i++)
        if (((const Route *)job->routes->pdata[i])->number == number)
            return job->routes->pdata[i];
    return NULL;
}

/* A table whose statement is refused loses its cut, and the rest of its statements. */
static bool run_journal(Session *session, bool again, GError **error)
{
    Connection *target = session->target;
    const char *pipeline = session->job->pipeline;
    g_autoptr(GPtrArray) rows = rows_new();
    if (!target->driver->ddl_commits)
        return true;
    if (!ledger_journal_read(target, pipeline, rows, error))
        return false;
    for (unsigned i = 0; i < rows->len; i++) {
        char **row = rows->pdata[i];
        const Route *route = find_route(session->job, g_ascii_strtoull(row[1], NULL, 10));
        g_autoptr(GError) cause = NULL;
        if (!(route && route->progress->stale) &&
            !session->ops->run(target, row[2], again && !i, &cause)) {
            if (!alter_was_refused(cause))
                return error_pass(error, &cause);
            if (session->stand_in)
                return replay_take_back(session, g_ascii_strtoull(row[1], NULL, 10), error) &&
                       error_pass(error, &cause);
            if (!route)
                log_warning("the target refused %s: %s", row[2], cause->message);
            else if (!session_give_up(session, route, cause, error))
                return false;
        }
        if (!target->driver->sql->begin(target, error) ||
            (route && route->progress->stale &&
             !ledger_forget_cut(target, pipeline, route->number, error)) ||
            !ledger_journal_remove(target, pipeline, row[0], error) ||
            !target->driver->sql->commit(target, COMMIT_DURABLE, error))
            return false;
    }
    return true;
}

bool session_enter(Session *session, GError **error)
{
    Job *job = session->job;
    const SchemaOps *schema = job->target_driver->schema;
    if (job->source_driver == job->target_driver && !session->stand_in) {
        if (!(session->source = job_open_source(job, session->target->stop, error)))
            return false;
        session->native =
            !schema->takes_extract || schema->takes_extract(session->source, session->target);
    }
    session->entered =
        !session->ops->enter || session->ops->enter(session->target, job->pipeline, error);
    return session->entered && run_journal(session, true, error) && session_look(session, error);
}

bool session_make(Session *session, const GArray *alterations, GError **error)
{
    Connection *target = session->target;
    g_autoptr(GPtrArray) not_carried = strings_new();
    if ((target->driver->ddl_commits && alterations->len &&
         !ledger_journal_create(target, error)) ||
        !target->driver->sql->begin(target, error))
        return false;
    for (unsigned first = 0, end = 0, place = 0; first < alterations->len; first = end) {
        const Table *table = alteration_at(alterations, first)->table;
        while (end < alterations->len && alteration_at(alterations, end)->table == table)
            end++;
        const Subject *subject = g_hash_table_lookup(session->by_table, table);
        g_autoptr(GPtrArray) statements = strings_new();
        if (!session->ops->make(target, alteration_at(alterations, first), end - first, statements,
                                not_carried, error))
            return false;
        for (unsigned i = 0; i < statements->len; i++)
            if (!ledger_journal_add(target, session->job->pipeline, place++,
                                    subject ? subject->route->number : 0, statements->pdata[i],
                                    error))
                return false;
    }
    for (unsigned i = 0; i < not_carried->len; i++)
        log_warning("the target has lost %s", (char *)not_carried->pdata[i]);
    job_note_not_carried(session->job, not_carried);
    return true;
}

bool session_commit(Session *session, const GArray *alterations, bool ok, GError **error)
{
    const SqlOps *sql = session->target->driver->sql;
    if (!ok) {
        sql->rollback(session->target, NULL);
        return false;
    }
    if (!sql->commit(session->target, COMMIT_DURABLE, error) || !run_journal(session, false, error))
        return false;
    for (unsigned i = 0; i < alterations->len; i++) {
        const Alteration *alteration = alteration_at(alterations, i);
        const Subject *subject = g_hash_table_lookup(session->by_table, alteration->table);
        if (alteration->said && !(subject && subject->route->progress->stale))
            log_info("%s: %s", alteration->table->label, alteration->said);
    }
    return true;
}

static char *piece_key(PieceKind kind, const Route *route, const char *name)
{
    return g_strdup_printf("%d %u %s", kind, route->number, name);
}

bool session_read_script(Session *session, GError **error)
{
    if (session->script)
        return true;
    const Job *job = session->job;
    session->script = session->native
                          ? schema_script(job, session->source, session->target, false, error)
                          : job->target_driver->schema->convert(job->catalog, job->routes,
                                                                session->target, error);
    if (!session->script)
        return false;
    for (unsigned i = 0; i < session->script->pieces->len; i++) {
        Piece *piece = session->script->pieces->pdata[i];
        g_hash_table_insert(session->pieces, piece_key(piece->kind, piece->route, piece->name),
                            piece);
    }
    return true;
}

const Piece *session_piece(const Session *session, PieceKind kind, const Route *route,
                           const char *name)
{
    g_autofree char *key = piece_key(kind, route, name);
    return g_hash_table_lookup(session->pieces, key);
}

bool session_supply(Session *session, GError **error)
{
    static const char needed[] = "^(schema|extension|type|shell type|domain|collation|function|"
                                 "sequence|operator|text search) ";
    if (!session->native || session->supplied)
        return true;
    session->supplied = true;
    if (!session_read_script(session, error))
        return false;
    g_autoptr(GPtrArray) steps = schema_pending(session->script, NULL, PHASE_TABLES);
    for (unsigned i = steps->len; i-- > 0;) {
        const Step *step = steps->pdata[i];
        if (step->route || !g_regex_match_simple(needed, step->label, G_REGEX_RAW, 0))
            g_ptr_array_remove_index(steps, i);
    }
    return schema_run_steps(session->job, session->target, steps, error);
}

/* A late partition's live table may lack columns, which then read as NULL. */
static Route *route_as_it_stands(const Session *session, const Subject *subject)
{
    const Table *selected = subject->route->selected;
    g_autofree unsigned *present = g_new(unsigned, selected->column_count + 1);
    unsigned count = 0;
    for (unsigned i = 0; i < selected->column_count; i++)
        if (!subject->table ||
            job_find_column(session->job, subject->table, selected->columns[i].name) >= 0)
            present[count++] = i;
    Route *route = route_new(subject->route->whole);
    route->selected = table_project(selected, present, count);
    route->target_schema = subject->entry->schema;
    route->target_name = subject->entry->name;
    route->structure_only = subject->route->structure_only;
    route->create = subject->route->create;
    return route;
}

bool session_make_views(Session *session, GError **error)
{
    Job *job = session->job;
    g_autoptr(GPtrArray) routes = routes_new();
    for (unsigned i = 0; !session->native && i < session->subjects->len; i++) {
        const Subject *subject = session->subjects->pdata[i];
        const Route *route = subject->route;
        if (subject->entry &&
            (route->whole->partitioned ? !subject->table
                                       : subject->table && route->whole->partition))
            g_ptr_array_add(routes, route_as_it_stands(session, subject));
    }
    if (!routes->len)
        return true;
    g_autoptr(Script) script =
        job->target_driver->schema->convert(job->catalog, routes, session->target, error);
    if (!script)
        return false;
    g_autoptr(GPtrArray) steps = schema_pending(script, NULL, PHASE_TABLES);
    for (unsigned i = steps->len; i-- > 0;) {
        const Route *route = ((const Step *)steps->pdata[i])->route;
        if (!route || !route->structure_only)
            g_ptr_array_remove_index(steps, i);
    }
    return schema_run_steps(job, session->target, steps, error);
}
