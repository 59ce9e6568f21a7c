/* The one snapshot of a job that cannot give a table up and read it later. */
#pragma once

#include "engine/job.h"

/* Opens it for `options.jobs` readers, with every table locked. `cut` may be NULL. */
Connection *snapshot_open(const Job *job, Stop *stop, Csn *cut, GError **error);
