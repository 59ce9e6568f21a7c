/* The registry: a home's groups and trails as the console defined them, and what each group last
 * said of itself. Any process of the home may read and write it. Group names are in upper case.
 * Numbers are all 64 bits wide, as they are stored, and times are microseconds since 1970. */
#pragma once

#include "model/progress.h"
#include "service/home.h"

typedef enum {
    INPUT_LOG,    /* Extract: TRANLOG */
    INPUT_TRAIL,  /* a pump's EXTTRAILSOURCE, or a Replicat's EXTTRAIL */
    INPUT_TABLES, /* Extract: SOURCEISTABLE */
    INPUT_TASK,   /* Replicat: SPECIALRUN */
    INPUT_FILE,   /* Replicat: EXTFILE */
} GroupInput;

typedef enum {
    BEGIN_FIRST, /* of its trail */
    BEGIN_TIME,  /* BEGIN NOW is the time of the command */
    BEGIN_CSN,
    BEGIN_PLACE, /* EXTSEQNO and EXTRBA */
} BeginKind;

typedef struct {
    char *name;
    uint64_t kind;                  /* GroupKind */
    uint64_t input;                 /* GroupInput */
    char *path;                     /* of its trail or file as it was typed, or NULL */
    char *parameters, *description; /* PARAMS and DESC, or NULL */
    char *pipeline;                 /* its name on its database: "lockstep_" and hex digits */
    uint64_t added_at;

    /* Where it begins. ALTER raises `placed`, and a group whose checkpoint was made under a lower
     * one begins here again. */
    uint64_t begin; /* BeginKind */
    uint64_t begin_time, begin_csn, begin_file, begin_rba;
    uint64_t placed;
    uint64_t rollovers; /* raised by ETROLLOVER */

    bool of_sync; /* it is one of the two groups of `sync`, which have no row */
} GroupRecord;

/* SOURCEISTABLE or SPECIALRUN. */
bool group_is_task(const GroupRecord *group);
const char *group_kind_name(const GroupRecord *group); /* "EXTRACT" or "REPLICAT" */

typedef struct {
    char *path;    /* as it was typed */
    char *extract; /* that writes it */
    uint64_t remote, megabytes;
    uint64_t file, rba, written_at; /* its write checkpoint */
} TrailRecord;

typedef enum {
    GROUP_STOPPED,
    GROUP_STARTING,
    GROUP_RUNNING,
    GROUP_ABENDED,
} GroupState;

const char *group_state_name(GroupState state);

typedef struct {
    char *name;
    uint64_t state; /* GroupState; one that died without a word reads as GROUP_ABENDED */
    uint64_t pid;
    uint64_t started_at; /* 0: never */
    char *error;         /* why it abended, or NULL */
    char *trouble;       /* what holds it up, or NULL */

    uint64_t placed;               /* the GroupRecord's, when the checkpoint was made */
    uint64_t checkpoint_at;        /* 0: it has none */
    uint64_t csn, file, rba, time; /* its read checkpoint; `time` is by the source's clock */
    uint64_t start_csn, start_file, start_rba, start_time; /* the same when it was last started */
    uint64_t lag;                                          /* microseconds, at that checkpoint */
    uint64_t needed_file; /* the oldest file of its trail that it may read again */
    uint64_t retained;    /* bytes of log that an Extract's source keeps for it */

    char *table; /* a task's latest, or NULL */
    uint64_t record;
} GroupStatus;

typedef enum {
    PERIOD_TOTAL,
    PERIOD_DAILY,
    PERIOD_HOURLY,
    PERIOD_LATEST, /* since it started, or since STATS ..., RESET */
    PERIOD_COUNT,
} Period;

typedef struct {
    uint64_t changes[CHANGE_TRUNCATE + 1];    /* by ChangeKind */
    uint64_t collisions[CHANGE_TRUNCATE + 1]; /* settled by HANDLECOLLISIONS */
    uint64_t discards, ignores, exceptions;
} Tally;

void tally_add(Tally *sum, const Tally *tally);
/* Inserts, updates, deletes and truncates. */
uint64_t tally_operations(const Tally *tally);

/* What a group has done with one source table for one destination. */
typedef struct {
    char *source;
    char *target;                 /* a table */
    char *output;                 /* an Extract's trail, file or task; NULL for a Replicat */
    uint64_t since[PERIOD_COUNT]; /* 0: it is not counted, as `sync` has only PERIOD_TOTAL */
    Tally tallies[PERIOD_COUNT];
} TableStatistics;

typedef struct Registry Registry;

/* A home without one reads as empty, and gets one when something is written. */
Registry *registry_open(const Home *home, GError **error);
void registry_close(Registry *registry);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Registry, registry_close)

/* The arrays that these return own their records' texts. */

/* GroupRecord: Extracts and then Replicats, by name, with those of `sync`. */
GArray *registry_groups(Registry *registry, GError **error);
/* `name` may be in any case. Fails, offering the nearest name, if there is no such group. */
bool registry_find(Registry *registry, const char *name, GroupRecord *group, GError **error);
void group_record_clear(GroupRecord *group);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GroupRecord, group_record_clear)
/* Checks that the name is legal and free, and fills in `pipeline` and `added_at`. */
bool registry_add(Registry *registry, GroupRecord *group, GError **error);
/* Fails while the group runs. */
bool registry_alter(Registry *registry, const GroupRecord *group, GError **error);

/* TrailRecord: those of that Extract, or with NULL all. */
GArray *registry_trails(Registry *registry, const char *extract, GError **error);
/* Adds the trail or replaces it. Fails if it is local and another Extract writes it. */
bool registry_put_trail(Registry *registry, const TrailRecord *trail, GError **error);
/* Takes one that registry_trails gave: a local and a remote trail may have one path. */
bool registry_delete_trail(Registry *registry, const TrailRecord *trail, GError **error);
/* True if both mean one place. */
bool trail_paths_equal(const Home *home, const char *a, const char *b);

/* A group that has never run is GROUP_STOPPED, with zeros. */
bool registry_status(Registry *registry, const GroupRecord *group, GroupStatus *status,
                     GError **error);
/* Starting or running. */
bool group_status_is_alive(const GroupStatus *status);
/* False if it has made none, or has been moved since. */
bool group_has_checkpoint(const GroupRecord *group, const GroupStatus *status);
/* Its lag by now: a group that makes no checkpoints falls behind by the time since its last. */
int64_t group_status_lag(const GroupStatus *status);
void group_status_clear(GroupStatus *status);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GroupStatus, group_status_clear)

/* TableStatistics as last saved, with the periods that have ended since then begun anew. */
GArray *registry_statistics(Registry *registry, const GroupRecord *group, GError **error);
