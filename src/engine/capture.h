/* Capture: moves a source's committed changes into the trail. */
#pragma once

#include "engine/job.h"
#include "trail/trail.h"

/* Runs until the Stop is triggered or something needs a person. It reconnects after a lost
 * connection, and pauses while the trail's disk is full. The trail must exist. */
bool capture_run(Job *job, const char *trail, TrailLimits limits, Stop *stop, GError **error);
