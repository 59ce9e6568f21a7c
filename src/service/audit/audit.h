/* `verify` from start to end: compares a pipeline or two databases, and mends what differs. */
#pragma once

#include "engine/job.h"
#include "engine/verify/verify.h"
#include "service/home.h"

typedef struct {
    const Endpoint *source, *target; /* both NULL: the home's pipeline */
    Home *home;
    const Selection *selection; /* of a pipeline, it narrows its own */
    unsigned jobs;
    double timeout; /* for a pipeline to reach each cut; negative: none */
    bool repair;
    Stop *stop;
    /* Told of a job whose tables are about to be read, and with NULL when they have been. */
    void (*show)(void *context, Job *job);
    void *context;
} AuditRequest;

typedef enum {
    STEP_COMPARE,
    STEP_MEND,
    STEP_DONE,
} AuditStep;

typedef struct {
    Comparison *found; /* before any repair */
    bool equal;        /* in the end */
    bool behind;       /* what was found includes changes that the pipeline had yet to apply */
    uint64_t mended[DIFFERENCE_KINDS];
    char *obstacle; /* why it could not be mended, or NULL */

    /* The audit's own. */
    unsigned number; /* of its route */
    AuditStep next;
    unsigned setbacks, looks, mendings;
    GHashTable *suspects; /* the values for a Lookup, or NULL */
} AuditedTable;

typedef struct {
    GPtrArray *tables; /* AuditedTable */
    bool stopped;      /* in the end, the pipeline is not running */
    char *refusal;     /* of a transaction by the target, if that was met */
} Audit;

Audit *audit_run(const AuditRequest *request, GError **error);
void audit_free(Audit *audit);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Audit, audit_free)
