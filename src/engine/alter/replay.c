/* The session gets a job with one route, and an entry that stands in for the ledger's. */
#include "engine/alter/replay.h"

#include "engine/alter/alter_parts.h"
#include "engine/load/schema.h"
#include "model/ddl.h"

typedef struct {
    Job *job;
    Route *route;
    LedgerTable entry;
    Session session;
} Scene;

static void scene_clear(Scene *scene)
{
    session_clear(&scene->session);
    g_clear_pointer(&scene->job, job_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scene, scene_clear)

/* It ends in the number that the journal has for the step's statements. */
static char *spell_mark(const Replay *replay)
{
    return g_strdup_printf(LEDGER_REPLAYED "%08x %016" G_GINT64_MODIFIER "x", (unsigned)replay->csn,
                           replay->step);
}

bool replay_is_marked(const Replay *replay)
{
    g_autofree char *mark = spell_mark(replay);
    return g_hash_table_contains(replay->marks, mark);
}

/* The marks of earlier transactions have served. */
static bool write_mark(const Replay *replay, GError **error)
{
    const char *pipeline = replay->job->pipeline;
    g_autofree char *mark = spell_mark(replay);
    g_autofree char *kin = g_strdup_printf(LEDGER_REPLAYED "%08x %%", (unsigned)replay->csn);
    return ledger_query(replay->target,
                        "DELETE FROM @steps WHERE pipeline = $1 AND step LIKE '" LEDGER_REPLAYED
                        "%' AND step NOT LIKE $2",
                        PARAMETERS(pipeline, kin), NULL, error) &&
           ledger_query(replay->target, "INSERT INTO @steps VALUES ($1, $2)",
                        PARAMETERS(pipeline, mark), NULL, error);
}

static bool note_mark(const Replay *replay)
{
    g_hash_table_add(replay->marks, spell_mark(replay));
    return true;
}

bool replay_mark(const Replay *replay, GError **error)
{
    const SqlOps *sql = replay->target->driver->sql;
    return sql->begin(replay->target, error) && write_mark(replay, error) &&
           sql->commit(replay->target, COMMIT_DURABLE, error) && note_mark(replay);
}

bool replay_take_back(const Session *session, unsigned number, GError **error)
{
    Connection *target = session->target;
    const char *pipeline = session->job->pipeline;
    g_autofree char *mark = g_strdup_printf(LEDGER_REPLAYED "%%%08x", number);
    return target->driver->sql->begin(target, error) &&
           ledger_query(target, "DELETE FROM @journal WHERE pipeline = $1", PARAMETERS(pipeline),
                        NULL, error) &&
           ledger_query(target, "DELETE FROM @steps WHERE pipeline = $1 AND step LIKE $2",
                        PARAMETERS(pipeline, mark), NULL, error) &&
           target->driver->sql->commit(target, COMMIT_DURABLE, error);
}

/* Within one engine a column keeps its type, which conversion would make a plainer one. */
static Route *make_route(const Replay *replay, Table *table)
{
    const Driver *driver = replay->job->target_driver;
    Route *route = route_new(table);
    route->selected = table_ref(table);
    route->target_schema = replay->schema;
    route->target_name = replay->name;
    route->number = (unsigned)replay->step;
    route->create = true;
    for (unsigned i = 0; replay->job->source_driver == driver && i < table->column_count; i++) {
        Column *column = &table->columns[i], planned;
        column->target_type = column->labels ? NULL : column->type;
        if (!driver->schema->map_column(driver, route, i, &planned, NULL))
            column->target_type = NULL;
    }
    route->source = table_stored(table);
    return route;
}

static bool set_scene(Scene *scene, const Replay *replay, GError **error)
{
    const Job *own = replay->job;
    Job *job = scene->job = job_new(NULL, own->target, NULL, own->stop);
    job->pipeline = own->pipeline;
    job->source_driver = own->source_driver;
    job->target_driver = own->target_driver;
    job->bypasses_triggers = own->bypasses_triggers;
    job->routes = routes_new();
    job->catalog = catalog_new();
    scene->entry = (LedgerTable){job->pipeline, replay->schema, replay->name, .created = true,
                                 .settled = UNSETTLED};
    if (replay->revision && (!job->source_driver || !job->target_driver->alter))
        return error_set(error, ERROR_FAILED, "lockstep cannot alter this target's tables");
    if (replay->revision) {
        job->catalog->dialect = job->source_driver->dialect;
        g_ptr_array_add(job->routes, scene->route = make_route(replay, replay->revision->after));
        scene->route->progress = progress_table(job->progress, 1);
    }
    job->source_driver = job->source_driver ?: job->target_driver;
    if (!session_open(&scene->session, job, replay->target, error))
        return false;
    scene->session.stand_in = &scene->entry;
    return !scene->session.ops || session_enter(&scene->session, error);
}

bool replay_resume(Replay *replay, GError **error)
{
    g_auto(Scene) scene = {0};
    g_autoptr(Ledger) ledger = ledger_new();
    if (!set_scene(&scene, replay, error) ||
        !ledger_read_steps(replay->target, replay->job->pipeline, ledger, error))
        return false;
    replay->marks = g_hash_table_ref(ledger->steps);
    return true;
}

static Subject *subject_in(const Scene *scene)
{
    return scene->session.subjects->pdata[0];
}

static bool require_table(const Scene *scene, GError **error)
{
    return subject_in(scene)->table ||
           error_set(error, ERROR_FAILED, "the target has no table %s", scene->entry.name);
}

static bool make_marked(Scene *scene, const Replay *replay, const GArray *alterations,
                        GError **error)
{
    Session *session = &scene->session;
    bool ok = session_make(session, alterations, error) && write_mark(replay, error);
    return session_commit(session, alterations, ok, error) && note_mark(replay);
}

bool replay_rename(const Replay *replay, const char *schema, const char *name, GError **error)
{
    g_auto(Scene) scene = {0};
    if (!set_scene(&scene, replay, error) || !require_table(&scene, error))
        return false;
    g_autoptr(GArray) alterations = alterations_new();
    alterations_add(alterations, ALTER_RENAME_TABLE, subject_in(&scene)->table, replay->name,
                    schema, name, .said = spell("renamed to %s", name));
    return make_marked(&scene, replay, alterations, error);
}

/* The order of the columns is the user's. One that is there already may hold others' values. */
static bool moderate(GArray *alterations, GError **error)
{
    for (unsigned i = alterations->len; i-- > 0;) {
        Alteration *alteration = alteration_at(alterations, i);
        alteration->placed = false;
        if (alteration->kind == ALTER_FILL && alteration->fill.state == VALUE_SET)
            return error_set(error, ERROR_FAILED,
                             "%s has a column %s already, and its rows may lack the value that "
                             "they got on the source",
                             alteration->table->label, alteration->name);
        if (alteration->kind == ALTER_FILL)
            g_array_remove_index(alterations, i);
    }
    return true;
}

/* Where DDL commits by itself, such a rename would fail halfway. */
static bool check_names_free(const Scene *scene, const Revision *revision, GError **error)
{
    const Table *table = subject_in(scene)->table;
    for (unsigned i = 0; i < revision->after->column_count; i++) {
        const char *name = revision->after->columns[i].name;
        int from = revision->origins[i].position, holder = job_find_column(scene->job, table, name);
        int own = from < 0
                      ? -1
                      : job_find_column(scene->job, table, revision->before->columns[from].name);
        if (own >= 0 && holder >= 0 && holder != own &&
            table_find_column(revision->before, table->columns[holder].name) < 0)
            return error_set(error, ERROR_FAILED, "%s has another column %s", table->label, name);
    }
    return true;
}

bool replay_alter(const Replay *replay, GError **error)
{
    g_auto(Scene) scene = {0};
    Session *session = &scene.session;
    Revision *revision = replay->revision;
    if (!set_scene(&scene, replay, error) || !require_table(&scene, error) ||
        !check_names_free(&scene, revision, error))
        return false;
    /* Without their parents at hand, those that stay would be taken for changed. */
    list_narrow(&revision->before->foreign_keys, revision->after->foreign_keys, NULL);
    Route *old = make_route(replay, revision->before);
    const char *obstacle = alter_obstacle(scene.job, old, scene.route, revision);
    route_free(old);
    if (obstacle)
        return error_set(error, ERROR_FAILED, "%s, so the table must be loaded again", obstacle);

    g_ptr_array_add(scene.route->revisions, revision_ref(revision));
    g_autoptr(GArray) labels = alterations_new(), alterations = alterations_new();
    subject_in(&scene)->revision = revision_ref(revision);
    plan_labels(session, subject_in(&scene), labels);
    if ((labels->len &&
         !(session_commit(session, labels, session_make(session, labels, error), error) &&
           session_look(session, error))) ||
        !session_read_script(session, error))
        return false;
    const Subject *subject = subject_in(&scene);
    plan_loosening(session, subject, alterations);
    return plan_columns(session, subject, alterations, error) && moderate(alterations, error) &&
           session_make_types(session, subject, alterations, error) &&
           make_marked(&scene, replay, alterations, error);
}

bool replay_create(const Replay *replay, GError **error)
{
    g_auto(Scene) scene = {0};
    Session *session = &scene.session;
    if (!set_scene(&scene, replay, error))
        return false;
    if (!subject_in(&scene)->table) {
        g_autoptr(Script) script = replay->target->driver->schema->convert(
            scene.job->catalog, scene.job->routes, replay->target, error);
        if (!script)
            return false;
        g_autoptr(GPtrArray) steps = schema_pending(script, NULL, PHASE_TABLES);
        g_ptr_array_extend_and_steal(steps, schema_pending(script, NULL, PHASE_INDEXES));
        if (!schema_run_steps(scene.job, replay->target, steps, error) ||
            !session_look(session, error))
            return false;
    }
    return require_table(&scene, error) && session_finish(session, error);
}

bool replay_finish(const Replay *replay, GError **error)
{
    g_auto(Scene) scene = {0};
    return set_scene(&scene, replay, error) && require_table(&scene, error) &&
           session_finish(&scene.session, error);
}
