/* The parameter files are written before the state. Their edits only add, so a kill in between
 * leaves files that still fit the state, and the same revision is found again. */
#include "base/log.h"
#include "engine/baseline.h"
#include "engine/late/late.h"
#include "engine/publish/publish.h"
#include "plan/edit.h"
#include "service/failover.h"
#include "service/pipeline.h"
#include "service/run/keeper.h"

static bool follows(const Pipeline *pipeline)
{
    OnSchemaChange choice = pipeline->request->options.on_schema_change;
    if (choice == ON_SCHEMA_CHANGE_ONCE)
        return !pipeline->checked;
    return (choice ?: pipeline->state->pipeline.on_schema_change) != ON_SCHEMA_CHANGE_STOP;
}

/* What a user asks for is refused before it can stop the pipeline. */
static bool check_late(const Revised *revised, GError **error)
{
    g_autoptr(Job) job = job_fork(revised->job);
    unsigned count = 0;
    for (unsigned i = 0; i < job->routes->len; i++) {
        Route *route = job->routes->pdata[i];
        count += route->late = g_hash_table_contains(revised->voided, route->whole);
    }
    bool meets_target = job->target_identity && job->options.load_via != VIA_EXPORT;
    return !count || !meets_target ||
           (job_publishes(job) ? publish_check_late : late_check)(job, error);
}

static bool write_plan(Home *home, Job *job, Plan *plan, GError **error)
{
    if (!job->own_plan)
        job->plan = job->own_plan = plan_copy(job->plan);
    plan_free(home->plan);
    home->plan = plan;
    bool written = home_write_plan(home, error);
    home->plan = plan_copy(plan);
    return written;
}

static void list_dropped(PipelineRecord *record, const Job *job, const GPtrArray *dropped)
{
    g_autoptr(GHashTable) followed = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < job->routes->len; i++)
        g_hash_table_add(followed, (char *)((const Route *)job->routes->pdata[i])->whole->label);
    g_auto(GStrv) earlier = g_strsplit(record->dropped ?: "", "\n", -1);
    g_autoptr(GString) text = g_string_new(NULL);
    for (char **name = earlier; *name; name++)
        if (!g_hash_table_contains(followed, *name))
            g_string_append_printf(text, "\n%s", *name);
    for (unsigned i = 0; i < dropped->len; i++)
        g_string_append_printf(text, "\n%s", (const char *)dropped->pdata[i]);
    state_set_text(&record->dropped, text->len ? text->str + 1 : NULL);
}

static bool adopt(Pipeline *pipeline, Revised *revised, Csn epoch, GError **error)
{
    Job *job = pipeline->job;
    PipelineRecord *record = &pipeline->state->pipeline;
    revise_adopt(job, revised);
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        if (route->valid_from == CSN_NEVER ||
            g_hash_table_contains(revised->voided, route->whole)) {
            route->progress->state = TABLE_WAITING;
            route->progress->stale = false;
            route->progress->stale_reason = NULL;
        }
    }
    g_mutex_lock(&job->progress->lock);
    job->progress->in_step = false;
    job->progress->refused_after = 0;
    g_mutex_unlock(&job->progress->lock);
    record->source_epoch = job->source_epoch = epoch;
    record->known_at = job->known_at;
    record->last_number = revised->last_number;
    record->unfinished = true;
    list_dropped(record, job, revised->dropped);
    state_set_layout(pipeline->state, job);
    return keeper_save(pipeline->state, job, true, error);
}

bool pipeline_revise(Pipeline *pipeline, Connection *source, const Edit *edit,
                     GHashTable *published, GPtrArray *news, GError **error)
{
    Job *job = pipeline->job;
    const PipelineRecord *record = &pipeline->state->pipeline;
    if (!source->driver->source->protect(source, job->pipeline, error))
        return false;
    g_autoptr(TrailWriter) trail = pipeline_open_trail(pipeline, error);
    Csn epoch;
    if (!trail || !failover_check_branch(job, source, trail_writer_durable(trail), &epoch, error))
        return false;
    ReviseRequest request = {
        .edit = edit,
        .captured = trail_writer_durable(trail),
        .follows = follows(pipeline),
        .passed = MIN(record->flushed_csn, record->counted_csn),
        .last_number = record->last_number,
        .published = published,
    };
    g_auto(Revised) revised = {0};
    if (!revise_run(job, source, &request, &revised, error) ||
        (edit && edit->kind != EDIT_REMOVE && !check_late(&revised, error)) ||
        !(pipeline->review ? pipeline->review(pipeline->reviewer, &revised, error)
                           : write_plan(pipeline->home, job, revised.job->own_plan, error)) ||
        !adopt(pipeline, &revised, epoch, error))
        return false;
    for (unsigned i = 0; i < revised.news->len; i++) {
        strings_add(news, "%s", (const char *)revised.news->pdata[i]);
        if (!edit || pipeline->checked)
            log_info("%s", (const char *)revised.news->pdata[i]);
    }
    return true;
}
