/* The initial load: the schema and every row, from an empty target to one that apply can follow. */
#pragma once

#include "engine/job.h"

/* One consistent copy, with the whole schema. */
bool load_copy(Job *job, GError **error);

/* For a pipeline's job without data: takes the target over, and makes its tables and indexes. */
bool load_schema(Job *job, GError **error);

/* A pipeline's load, or what is left of it. Capture must be running into `trail`, and apply will
 * begin at `start`. On success all tables stand at one position, and the routes are bound. After
 * ERROR_RETRY, call it again. It marks the late routes, and leaves them alone. */
bool load_pipeline(Job *job, ChangeReader *trail, Position start, Stop *stop, GError **error);

/* Gives the script for a snapshot. */
typedef Script *(*ScriptMaker)(Connection *leader, void *data, GError **error);
/* Makes and fills the tables of `side`, which the ledger has already, or what is left of that.
 * `job` is the pipeline that they are for. */
bool load_staged(Job *side, Job *job, ScriptMaker make, void *data, Stop *stop, GError **error);
