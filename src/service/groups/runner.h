/* The inside of a group's process. There is one Runner in a process, and its GroupRun is what the
 * role sees of it. */
#pragma once

#include "service/groups/group.h"
#include "service/groups/registry_parts.h"

typedef struct {
    GroupRun run; /* first */
    GroupRecord record;
    GroupStatus last;
    const Role *role;
    Stop *ending; /* of the runner's own threads */

    GRecMutex notes; /* guards these */
    GroupStatus status;
    GArray *trails;     /* TrailRecord */
    GArray *statistics; /* TableStatistics */
    GHashTable *counters;
    uint64_t operations; /* in this run */
    _Atomic uint64_t reset_at;
    bool has_checkpoint; /* from this run */

    GMutex saving; /* guards these; taken before `notes` */
    Registry *registry;
    bool save_failed;

    GMutex sending; /* held during the role's `send` */
} Runner;

/* roles.c */
const Role *role_of(const GroupRecord *group);

/* runner_notes.c */
bool notes_open(Runner *runner, GError **error);
void notes_close(Runner *runner);
bool notes_save(Runner *runner, StoreAccess access, GError **error);
/* A copy of the statistics as they stand. */
GArray *notes_statistics(Runner *runner);
/* Begins PERIOD_LATEST again. */
void notes_reset(Runner *runner);

/* runner_report.c */
void report_banner(Runner *runner);
void report_statistics(Runner *runner);

/* runner_chores.c */
/* Puts the parameters and their notices in the report. */
void chores_announce(Runner *runner);
void chores_set_variables(Runner *runner);
/* The SQLEXEC statements for the start, or for the end. */
bool chores_execute(Runner *runner, bool on_exit, GError **error);
/* Those with EVERY, until `ending`. */
bool chores_repeat_sql(Runner *runner, GError **error);

typedef struct {
    int64_t statistics_at, rollover_at; /* when they are next due */
    int64_t counted_at;                 /* the last REPORTCOUNT */
    uint64_t counted;
} Timetable;

Timetable timetable_new(const Runner *runner);
/* Does what is due of REPORTCOUNT, REPORT and REPORTROLLOVER. */
void chores_keep_time(Runner *runner, Timetable *timetable);

/* runner_serve.c: answers SEND until `ending`. */
void runner_serve(Runner *runner, int listener);
char *getlag_reply(bool has_checkpoint, uint64_t lag);
