/* Shows a job's progress on standard error: bars on a terminal, plain lines anywhere else. */
#pragma once

#include "engine/job.h"

typedef struct Display Display;

/* The job must have been resolved. `verb` says what is done to its tables: "loading". */
Display *display_start(Job *job, const char *verb);
void display_stop(Display *display);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Display, display_stop)

/* The closing summary, on standard output, of a job that is no longer running. */
void display_summary(const Job *job);
