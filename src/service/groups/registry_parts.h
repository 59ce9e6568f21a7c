/* What the registry's files and the runner share. */
#pragma once

#include "service/groups/registry.h"
#include "service/store.h"

/* The first group of a home that `sync` made. Its lock and its report serve both. */
#define SYNC_EXTRACT "EXTRACT"
#define SYNC_REPLICAT "REPLICAT"

/* As lock_take, with an error that names the group. */
int group_take_lock(const Home *home, const GroupRecord *group, pid_t holder, GError **error);
/* The process that runs the group, or 0. */
pid_t group_process(const Home *home, const GroupRecord *group);

/* Writes in one transaction the status, the write checkpoints of `trails` (TrailRecord), and the
 * statistics (TableStatistics) at the indexes in `changed` (unsigned). */
bool registry_save(Registry *registry, const GroupStatus *status, const GArray *trails,
                   const GArray *statistics, const GArray *changed, StoreAccess access,
                   GError **error);

GArray *statistics_new(void);
/* Begins anew the periods that have ended. */
void statistics_age(TableStatistics *table, int64_t now);

/* registry_sync.c: the two groups of a home that `sync` made, as its state has them. */
void sync_group_fill(const Home *home, GroupKind kind, GroupRecord *group);
bool sync_group_trail(const Home *home, TrailRecord *trail, GError **error);
bool sync_group_status(const Home *home, const GroupRecord *group, GroupStatus *status,
                       GError **error);
bool sync_group_statistics(const Home *home, const GroupRecord *group, GArray *statistics,
                           GError **error);

/* Keeps a stopped group from starting until the descriptor is closed. -1 if it runs. */
int registry_hold(Registry *registry, const GroupRecord *group, GError **error);
/* Deletes a group that the caller holds, with its trails, status and statistics. */
bool registry_erase(Registry *registry, const GroupRecord *group, GError **error);
/* Fails unless a group may have that name, which is in upper case. */
bool group_check_name(const char *name, GError **error);

/* The patterns, as a parameter file spells them, that have TRANDATA on the source with that
 * identity. */
GPtrArray *registry_trandata(Registry *registry, const char *source, GError **error);
bool registry_change_trandata(Registry *registry, const char *source, const GPtrArray *patterns,
                              bool adds, GError **error);
