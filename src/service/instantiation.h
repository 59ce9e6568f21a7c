/* Instantiation: how a pipeline's target gets its first rows, and where changes start, when that is
 * chosen with `lockstep setup`. docs/setup.md says what each choice means. The home keeps a record
 * of it, and every run of the pipeline heeds that. */
#pragma once

#include "engine/load/cuts.h"
#include "service/pipeline.h"

typedef enum {
    START_UNSAID,
    START_ONE_BY_ONE,
    START_SINGLE_SCN,
    START_DDL_ONLY,
    START_RESETLOGS,
    START_NO_LOCK,
} StartPoint;

typedef enum {
    METHOD_UNSAID,
    METHOD_DDL_FILE,
    METHOD_DDL_RUN,
    METHOD_LOAD,
    METHOD_NONE,
} Method;

/* By value, from 1; NULL-terminated. */
extern const char *const start_point_names[], *const method_names[];

typedef struct {
    StartPoint start;
    Method method;
} Approach;

/* Fail with ERROR_USAGE and the reason, if it has no meaning for these engines. */
bool approach_check_start(StartPoint start, const Driver *source, const Driver *target,
                          GError **error);
bool approach_check(Approach approach, const Driver *source, const Driver *target, GError **error);
Method approach_default_method(StartPoint start, const Driver *source);
/* The source must be prepared in a step of its own. */
bool approach_has_first_step(Approach approach, const Driver *source);
/* Someone else brings the rows. */
bool approach_is_manual(Approach approach);
/* Sets what preflight and the source must know of it. */
void approach_tune(Approach approach, const Driver *source, bool source_only, JobOptions *options);

typedef enum {
    INSTANTIATION_PLANNED,
    INSTANTIATION_CUT,     /* the cuts are taken, or for ddl-only, the DDL is made */
    INSTANTIATION_STARTED, /* the pipeline is like any other */
} InstantiationStage;

typedef struct {
    Approach approach; /* zero if the home has no record */
    InstantiationStage stage;
    GArray *cuts;     /* TableCut, or NULL */
    GPtrArray *built; /* from ledger_list_built, or NULL */
    char *ddl;        /* of ddl_file, or NULL */
} Instantiation;

void instantiation_clear(Instantiation *record);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Instantiation, instantiation_clear)
bool instantiation_read(const Home *home, Instantiation *record, GError **error);
bool instantiation_write(const Home *home, const Instantiation *record, GError **error);

/* Opens the pipeline for the record's approach, changing neither database, and stores the record.
 */
Pipeline *instantiation_open(Home *home, SyncRequest *request, const Instantiation *record,
                             bool source_only, Stop *stop, GError **error);
/* Makes the source keep its changes, unless it does. */
bool instantiation_prepare(Pipeline *pipeline, GError **error);
/* For all but `load`: takes the cuts, makes the DDL, and stores the record with them. */
bool instantiation_cut(Pipeline *pipeline, Instantiation *record, GError **error);

/* For a pipeline that is being opened. Gives its job the options that the record calls for. */
bool instantiation_tune(const Pipeline *pipeline, GError **error);
/* Before its preflight: takes over the tables that were loaded by hand, or says what is to do. */
bool instantiation_start(const Pipeline *pipeline, GError **error);
/* After that has passed. */
bool instantiation_note_started(const Pipeline *pipeline, GError **error);
