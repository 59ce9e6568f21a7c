/* A job is a plan that has met its databases: the routes, and what all stages share. */
#pragma once

#include "drivers/driver.h"
#include "model/progress.h"
#include "plan/plan.h"

typedef enum {
    ON_SCHEMA_CHANGE_UNSAID, /* as the pipeline was last told */
    ON_SCHEMA_CHANGE_FOLLOW,
    ON_SCHEMA_CHANGE_STOP,
    ON_SCHEMA_CHANGE_ONCE, /* follow what has changed so far, and stop at the next */
} OnSchemaChange;

/* How a pipeline's rows reach the target. */
typedef enum {
    VIA_UNSAID, /* by link, unless the pipeline has a load through files under way */
    VIA_LINK,
    VIA_EXPORT, /* into files, and no further */
    VIA_IMPORT, /* out of files */
    VIA_SHARED, /* both, in one run */
} LoadVia;

typedef struct {
    unsigned jobs;
    uint64_t max_rate;   /* bytes a second while loading; 0: no limit */
    uint64_t chunk_size; /* the smallest part that a table is split into; 0: the default */
    IfExists if_exists;
    OnSchemaChange on_schema_change;
    bool without_schema, without_data;
    bool recovers;             /* the tables of a new baseline all come late */
    bool parks_triggers;       /* the target's will be gone before anything is applied */
    bool fires_triggers;       /* the target is written as by any client */
    bool ordered;              /* apply row by row, never folding */
    uint64_t group_operations; /* apply commits once it has this many changes; 0: any */
    Csn scn;                   /* read the source as of this; 0: now */
    bool one_by_one;           /* a pipeline's first load takes a snapshot for each table */
    bool keeps_old_rows;       /* the source is to log whole old rows, for an export as of an SCN */
    bool trusts_rows;          /* preflight lets the target's tables hold rows */
    bool without_target;       /* preflight does not look at it */
    bool captures_only;        /* it has no target at all, and its plan is never edited */
    LoadVia load_via;
    bool awaits_files; /* of an export step, and has not been told where they are */
    const char *dump_dir;
    /* Set by whoever starts the job. */
    const char *trail, *export_record; /* a pipeline's, in its home */
    const struct Export *import;       /* of `import`, whose `pipeline` is only for the ledger */
} JobOptions;

typedef struct Past Past; /* in past.h */

typedef struct Job {
    /* Borrowed, and set by whoever starts the job. */
    const Endpoint *source, *target;
    const Plan *plan;
    const char *pipeline;     /* NULL for a single copy */
    const char *discard_path; /* where coerced values are written */
    JobOptions options;
    Stop *stop;

    Progress *progress;
    /* Followed, by the table's id. A pipeline that resumes fills this first. */
    GHashTable *baseline;
    Csn known_at; /* of a pipeline: a barrier at which the source had the catalog below */
    GMutex lock;  /* guards `baseline`, `baseline_changed` and `not_carried` */
    bool baseline_changed;
    GHashTable *not_carried; /* a set of descriptions */

    struct Job *root;       /* of a fork */
    Plan *own_plan;         /* `plan`, if the job owns it */
    atomic_uint generation; /* raised when a pipeline's routes are revised */
    atomic_bool paused;     /* asks apply_run to return at the next commit */

    /* From job_resolve. */
    const Driver *source_driver, *target_driver;
    Catalog *catalog;
    Catalog *excluded; /* of a pipeline: the tables that its plan excluded at `known_at` */
    GPtrArray *routes;
    /* From preflight. */
    char *source_identity, *target_identity;
    /* After a failover: the identity of the server that is the source now (interned), and its
     * epoch. */
    const char *source_successor;
    Csn source_epoch;
    bool bypasses_triggers;
    Catalog *target_catalog;
    GPtrArray *replacing; /* as in Report */

    struct Delivery *delivery; /* borrowed: a Replicat's, which makes its routes as it goes */
    struct Job *historian; /* owned: a pipeline on the same source, whose trail may hold its past */
    Past *past;            /* owned: what is undone in the rows of the snapshot being read */
} Job;

/* True if changes will follow its load. */
static inline bool job_is_pipeline(const Job *job)
{
    return job->pipeline && !job->options.import;
}

Job *job_new(const Endpoint *source, const Endpoint *target, const Plan *plan, Stop *stop);
/* For a resolved job: another with its own copies of the routes, unbound, and of the baseline. It
 * shares the catalog and the progress, and must be freed first. */
Job *job_fork(const Job *job);
/* The same without routes, catalog or baseline. */
Job *job_fork_bare(const Job *job);
/* Gives each route the `create` and `existing` of the one with its number in `from`. */
void job_inherit_targets(Job *job, const Job *from);
/* True for a fork of routes that have been revised since. */
bool job_is_superseded(const Job *job);
void job_free(Job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, job_free)

/* Reads the source's catalog and makes the routes. With a baseline, they are just its tables, and
 * ERROR_SCHEMA says that one has changed; without, it takes one. */
bool job_resolve(Job *job, Connection *source, const Driver *target_driver, GError **error);
/* The source's, with its counters if the job may have to convert them. */
Catalog *job_read_catalog(const Job *job, Connection *source, GError **error);
/* The routes that the job's plan gives that catalog. `strict` is as in Naming. */
GPtrArray *job_plan_routes(const Job *job, const Catalog *catalog, bool strict, GError **error);
Naming job_naming(const Job *job, bool strict);
/* Takes the catalog, and makes the routes of the baseline's tables. */
bool job_take_catalog(Job *job, Catalog *catalog, GError **error);
/* Makes the progress show exactly the job's tables. */
void job_list_tables(Job *job);
/* Reads the target's catalog, and sets each route's `existing`. */
bool job_find_targets(Job *job, Connection *target, GError **error);
/* Sets each route's `target`, once all of them exist. */
bool job_bind_targets(Job *job, Connection *target, GError **error);
/* Gives the columns of `target` the kinds in which those of `source` are written to them. */
void job_choose_kinds(const Driver *driver, const Table *source, Table *target);
/* The table that `existing` is for rows of `source`, or NULL if it lacks a column. */
Table *job_match_columns(const Job *job, const Table *source, const Table *existing,
                         GError **error);
/* The column of the target's table with that name, or -1. */
int job_find_column(const Job *job, const Table *existing, const char *name);

static inline const char *job_source_server(const Job *job)
{
    return job->source_successor ?: job->source_identity;
}

/* Opens the source, which must still be the database that the job began with. */
Connection *job_open_source(const Job *job, Stop *stop, GError **error);
/* The same for the target, which must also bypass triggers if it did. */
Connection *job_open_target(const Job *job, Stop *stop, GError **error);

/* Adds to the list of what the target lacks, from any thread. */
void job_note_not_carried(Job *job, const GPtrArray *descriptions);
