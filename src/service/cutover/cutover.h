/* Ends a migration: waits for a quiet source, switches the target, stops the pipeline, says that
 * the application may move, and only then does what takes time.
 *
 * The switch sets a stage in the target's ledger, which keeps apply off it. Until the application
 * is told, a write on the source or a failure undoes the switch where that can be done; a run that
 * follows a kill does the same first, or else goes on from there. */
#pragma once

#include "service/cutover/cutover_record.h"

typedef struct {
    bool reverse, dry_run;
    bool trusting;  /* it goes on without what it may not read, or past writes that came too late */
    double quiet;   /* seconds without a write that make the source quiet */
    double timeout; /* for a quiet source and a target that has caught up; negative: the default */
    /* Called when the application may move, before the rest is done. */
    void (*announce)(const Home *home, const CutoverRecord *record, void *data);
    void *data;
} CutoverRequest;

/* Leaves in `record` what was done, or in a dry run what would be. If all was done before, it calls
 * nothing. */
bool cutover_run(Home *home, const CutoverRequest *request, CutoverRecord *record, Stop *stop,
                 GError **error);
