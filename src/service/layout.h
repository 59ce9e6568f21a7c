/* A pipeline's layout: the definitions of its tables, and their revisions, as one JSON text. */
#pragma once

#include "engine/job.h"

char *layout_format(const Job *job);
/* Sets the job's catalog, and the revisions in its baseline. */
bool layout_parse(const char *text, Job *job, GError **error);
