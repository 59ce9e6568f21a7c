/* A group's process. The runner holds the group's lock, reads its parameters, writes its report and
 * its lines of the event log, saves its status and statistics, and serves its control socket. The
 * work itself is one function, the group's Role. What that logs goes into the report. */
#pragma once

#include "base/log.h"
#include "plan/formula/facts.h"
#include "plan/rule.h"
#include "service/channel.h"
#include "service/groups/registry.h"

/* What START may add. They hold for one run. */
typedef struct {
    Csn after; /* AFTERCSN n, or ATCSN n + 1; 0: not said */
    bool skips_transaction;
} StartOptions;

/* Where a group stands. */
typedef struct {
    Position read; /* a log's has only the CSN */
    int64_t time;  /* the source's clock there, or 0 */
    int64_t lag;   /* microseconds */
    uint32_t needed_file;
} Checkpoint;

typedef struct GroupRun {
    const Home *home; /* also the working directory */
    const GroupRecord *record;
    const Group *parameters;
    const Endpoint *database; /* NULL if neither they nor GLOBALS name one */
    const GArray *trails;     /* TrailRecord: those that it writes */
    const GroupStatus *last;  /* as the run before left it */
    StartOptions start;
    Stop *stop;
    Surroundings surroundings; /* an Extract's, for its TABLE statements */
    _Atomic Csn forwarded;     /* how far pump_forward has brought every output */
    void *role_data;           /* for `send`; set and cleared through group_set_role_data */
} GroupRun;

typedef struct {
    const char *title; /* for the report's banner */
    /* Works until it is done or the Stop is triggered. False, unless with ERROR_STOPPED, abends. */
    bool (*run)(GroupRun *run, GError **error);
    /* Answers a SEND that the runner does not know, on another thread and only while `role_data` is
     * set. Returns false without an error if it does not know it either. May be NULL. */
    bool (*send)(GroupRun *run, const char *const *words, GString *reply, GError **error);
    /* Takes back what the stopped group has on its database and in the home. May be NULL. */
    bool (*remove)(const Home *home, const GroupRecord *group, Stop *stop, GError **error);
} Role;

/* For roles, from any thread. The runner saves what they note about once a second, and at the end.
 */

/* Its start-up checks have passed, so it is GROUP_RUNNING. */
void group_note_running(GroupRun *run);
void group_note_checkpoint(GroupRun *run, const Checkpoint *checkpoint);
/* The same for a trail's reader, whose `lag` is that of its last record. An Extract writes a record
 * each second, so when none has come for longer, the lag is that record's age. */
void group_note_trail_checkpoint(GroupRun *run, Checkpoint checkpoint);
void group_note_lag(GroupRun *run, int64_t lag);
void group_note_retained(GroupRun *run, uint64_t bytes);
void group_note_written(GroupRun *run, const char *trail, Position position);
/* What holds it up, or with NULL that nothing does. */
void group_note_trouble(GroupRun *run, const GError *trouble);
/* A task's place. */
void group_note_record(GroupRun *run, const char *table, uint64_t record);
/* The counter for those names (as in TableStatistics), which lasts as long as the run. */
typedef struct Counter Counter;
Counter *group_counter(GroupRun *run, const char *source, const char *target, const char *output);
/* Adds to it. It takes a lock, so call it for a batch. */
void group_count(GroupRun *run, Counter *counter, const Tally *tally);
/* What is noted between these two is saved together or not at all. Do not save between them. */
void group_notes_begin(GroupRun *run);
void group_notes_end(GroupRun *run);
/* Saves all that now, durably. */
bool group_save_status(GroupRun *run, GError **error);
/* Waits for a `send` that is under way. */
void group_set_role_data(GroupRun *run, void *data);
/* Adds plain lines to the report. */
void group_report(GroupRun *run, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Adds that the statement has met that table, if it has a wildcard, and the table's key. */
void group_report_table(GroupRun *run, const Rule *rule, const Table *table);
/* The trail that was added to the group for that output, or NULL. */
const TrailRecord *group_find_trail(const GroupRun *run, const Output *output, GError **error);
/* Fails unless the group has a database. */
bool group_require_database(const GroupRun *run, GError **error);
/* Reads a table's dotted name as a parameter file spells it. */
Pattern *group_parse_pattern(const char *text, GError **error);

/* Runs the group in this process. Fails only if it cannot begin: an abend is in `ended`, and has
 * been logged. */
bool group_run(Home *home, const char *name, const StartOptions *start, Stop *stop,
               GroupState *ended, GError **error);

/* A group's parameter file, read, and the database that it means. */
typedef struct {
    Group *parameters;
    Endpoint *database; /* or NULL */
    GArray *displaced;  /* Variable: what its SETENV has replaced until it is freed, or NULL */
} GroupSetup;

GroupSetup *group_setup_read(const Home *home, const GroupRecord *group, GError **error);
void group_setup_free(GroupSetup *setup);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GroupSetup, group_setup_free)

/* For the console and Manager. */

/* Set in the environment of a process of process_detach. */
#define DETACHED_VARIABLE "LOCKSTEP_DETACHED"
/* Runs `lockstep WORDS...` on the home in a session of its own, and waits until that closes or
 * replaces its standard error. Anything that it wrote there is the error. */
bool process_detach(const Home *home, const char *const *words, GError **error);
/* Starts a detached process for the group, and returns once that holds its lock. */
bool group_start(const Home *home, const GroupRecord *group, const StartOptions *start,
                 GError **error);
/* These return once its process has ended. Killing leaves it GROUP_ABENDED. */
bool group_stop(const Home *home, const GroupRecord *group, const Stop *stop, GError **error);
bool group_kill(const Home *home, const GroupRecord *group, GError **error);
bool group_is_running(const Home *home, const GroupRecord *group);
/* A SEND, such as GETLAG, STATUS or REPORT, whose reply it returns. ERROR_RETRY if the group is not
 * running. SAVE makes it save its status and statistics, and RESET begins PERIOD_LATEST again. */
char *group_send(const Home *home, const GroupRecord *group, const char *const *words,
                 const Stop *stop, GError **error);
/* Takes back what a stopped group has on its database, and deletes it. */
bool group_delete(Home *home, const GroupRecord *group, Stop *stop, GError **error);

char *group_parameter_path(const Home *home, const char *name);
/* That, unless the group was added with PARAMS. */
char *group_parameter_file(const Home *home, const GroupRecord *group);
char *group_report_path(const Home *home, const char *name);

/* Ages the old reports of that name, begins this process's, and sends the log there. Messages from
 * `event_level` up go to the event log too. */
bool report_open(const Home *home, const char *name, LogLevel event_level, GError **error);
/* Ages it in its turn, and begins another. */
bool report_roll_over(GError **error);
void report_write(const char *text);
/* In a detached process, whatever a library or a crash prints goes there too. */
void report_take_standard_error(void);
void report_close(void);

/* YYYY-MM-DD HH:MM:SS, for microseconds since 1970. */
typedef struct {
    char text[32];
} LocalTime;
LocalTime local_time(int64_t time);
/* A line of a report or the event log, dated now. */
char *event_line(LogLevel level, const char *text);

#define HOME_EVENT_LOG "ggserr.log"
/* Appends one line to the event log. `who` is a group, "MGR" or "GGSCI". */
void event_log_write(const Home *home, LogLevel level, const char *who, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
