/* A home: the folder with a pipeline's parameter files, secrets, trail, state and reports. */
#pragma once

#include "base/endpoint.h"
#include "plan/plan.h"

#define HOME_LOCK "dirchk/lock"
#define HOME_REGISTRY "dirchk/groups.db"
#define HOME_STATE "dirchk/state.db"
#define HOME_STATE_DRAFT HOME_STATE ".new"   /* there while a new home is being written */
#define HOME_EXPORTED "dirchk/exported.json" /* the last manifest that the pipeline wrote */
#define HOME_INSTANTIATION "dirchk/instantiation.json"
#define HOME_VERIFIED "dirchk/verified.json"
#define HOME_DISCARDS "dirrpt/replicat.dsc"
#define HOME_DEFAULT_TRAIL "dirdat/lt"

typedef struct {
    char *path; /* absolute */
    int lock;   /* a descriptor, or -1 */
    bool made_folder;

    /* From home_read_plan or home_write_plan. */
    Plan *plan;
    Endpoint *source, *target;
    char *trail; /* its absolute prefix */
} Home;

/* `path` may be NULL, for $LOCKSTEP_HOME or the default. Touches nothing. */
Home *home_new(const char *path);
void home_free(Home *home);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Home, home_free)

char *home_file(const Home *home, const char *name);
bool home_has_pipeline(const Home *home);
/* The same, with an error that says what to do. */
bool home_require_pipeline(const Home *home, GError **error);
/* Whether that is one of the two parameter files of some home's pipeline. */
bool home_file_is_of_sync(const char *path);
/* Whether the console has ever added a group to it. */
bool home_has_groups(const Home *home);

/* Fails if root is about to write in another user's home, who could not open those files. */
bool home_require_owner(const Home *home, GError **error);
/* Creates the folders and keeps other commands from changing the pipeline, until home_free. */
bool home_lock(Home *home, GError **error);
/* True if some other process holds the lock. */
bool home_is_locked(const Home *home);

/* Starts a new pipeline's home, unless that would overwrite someone's files. */
bool home_begin(const Home *home, GError **error);
bool home_read_plan(Home *home, GError **error);
/* Stores the home's `plan`, `source` and `target`, rewriting only what has changed. */
bool home_write_plan(Home *home, GError **error);
/* Removes the pipeline's files, and the folders that are then empty. Discards stay, and so does
 * all that the console added. */
bool home_remove(Home *home, GError **error);
/* Removes what home_lock made, if no pipeline came of it. */
void home_abandon(Home *home);
