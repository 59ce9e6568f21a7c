/* A pipeline: a load, then capture and apply on threads of this process, out of one home. */
#pragma once

#include "engine/revise/revise.h"
#include "service/state.h"
#include "trail/trail.h"

typedef struct {
    const Endpoint *source, *target; /* both NULL: the home's */
    const Selection *selection;
    JobOptions options;
    TrailLimits trail_limits;
    bool until_caught_up;
    bool recovers;      /* it starts over on the source: see recover.h */
    bool awaits_hold;   /* it applies no more than it must until someone has held it */
    bool only_prepares; /* it ends once the source keeps its log and, with IF_EXISTS_ADOPT, the
                           tables are adopted */
    bool instantiates;  /* it is opened for that, and the home's record of it does not count */
} SyncRequest;

typedef struct {
    Home *home;
    const SyncRequest *request;
    State *state; /* NULL until the pipeline exists */
    Job *job;
    bool checked;     /* it has been in step with the source's schema in this run */
    bool exported;    /* the export step has written all that was due */
    bool handed_over; /* a cutover has stopped it */
    /* For one that only captures: judges a revision and may amend it, before it is adopted. */
    bool (*review)(void *reviewer, Revised *revised, GError **error);
    void *reviewer;
} Pipeline;

/* A fresh name for a pipeline's slot, publication and records. */
const char *pipeline_new_name(void);

/* Locks the home and passes preflight. A new pipeline's home is written only then. */
Pipeline *pipeline_open(Home *home, const SyncRequest *request, Stop *stop, GError **error);
/* Returns true once caught up, if asked to, or when the Stop is triggered. */
bool pipeline_run(Pipeline *pipeline, GError **error);
void pipeline_free(Pipeline *pipeline);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pipeline, pipeline_free)

/* Brings the pipeline's tables and files in line with the source, the plan and `edit`, which may be
 * NULL, and appends what changed to `news`. Nothing may be capturing, watching or keeping. */
bool pipeline_revise(Pipeline *pipeline, Connection *source, const Edit *edit,
                     GHashTable *published, GPtrArray *news, GError **error);
/* The same for a pipeline that is not running. */
bool pipeline_edit(Home *home, const Edit *edit, GPtrArray *news, Stop *stop, GError **error);
/* Starts the job again from nothing, for a pipeline that has not been prepared. */
bool pipeline_pass_preflight(Pipeline *pipeline, bool patient, GError **error);

/* The trail's writer, while nothing is capturing. */
TrailWriter *pipeline_open_trail(const Pipeline *pipeline, GError **error);
/* Removes the trail, and durably begins another there. */
bool pipeline_restart_trail(const Pipeline *pipeline, const LogPosition *start, GError **error);

/* Adds the next step to an error that stops a pipeline. */
void pipeline_explain(GError **error);
/* Records in the home that the pipeline has failed, or with NULL that it has stopped. */
void pipeline_record_end(Pipeline *pipeline, const GError *failure);
