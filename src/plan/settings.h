/* What a parameter file says beside its statements about tables. Nothing changes once the file is
 * read. Strings are interned, and NULL where the file is silent. Durations are in microseconds, and
 * moments in microseconds since 1970 UTC. A number is 0 where the file is silent, unless a default
 * is given here. An `origin` is "FILE, line N". */
#pragma once

#include "plan/conduct.h"
#include "plan/pattern.h"

enum {
    DEFAULT_MANAGER_PORT = 7809
};

typedef enum {
    FILE_EXTRACT,
    FILE_REPLICAT,
    FILE_MANAGER,
    FILE_GLOBALS,
    FILE_DEFGEN,
} FileKind;

/* service/login.h finds the database that this means. */
typedef struct {
    const char *database;        /* SOURCEDB, TARGETDB, or DATABASE in GLOBALS */
    const char *user, *password; /* USERID and PASSWORD */
    const char *alias, *domain;  /* USERIDALIAS */
    const char *host;            /* DBOPTIONS HOST */
    int64_t port;                /* DBOPTIONS CONNECTIONPORT */
} Login;

/* SETENV, or with a NULL value GETENV, which prints the variable in the report. */
typedef struct {
    const char *name, *value;
} Variable;

/* AT hh:mm [ON day], in local time. */
typedef struct {
    int hour, minute;
    int weekday; /* 1 is Monday and 7 Sunday; 0: every day */
} Schedule;

/* The first moment after `now` of any in an array of Schedule, or INT64_MAX if it is empty. */
int64_t schedules_next(const GArray *schedules, int64_t now);

typedef struct {
    const char *path;  /* NULL: dirrpt/GROUP.dsc */
    bool purges;       /* it is emptied at each start */
    bool disabled;     /* NODISCARDFILE */
    int64_t bytes;     /* its limit; default 50 MiB */
    bool rolls_over;   /* a bare DISCARDROLLOVER: at each start */
    GArray *rollovers; /* Schedule */
} DiscardSettings;

typedef struct {
    int64_t count_records, count_interval; /* REPORTCOUNT EVERY: one or the other */
    bool count_shows_rate;
    GArray *statistics; /* Schedule: REPORT */
    GArray *rollovers;  /* Schedule: REPORTROLLOVER */
    bool resets;        /* STATOPTIONS RESETREPORTSTATS: a rollover starts the counts again */
} ReportSettings;

/* RMTHOST */
typedef struct {
    const char *host;
    int64_t port;    /* default 7809 */
    int64_t timeout; /* TIMEOUT */
    bool compresses; /* COMPRESS */
} RemoteHost;

typedef enum {
    OUTPUT_TRAIL,        /* EXTTRAIL */
    OUTPUT_REMOTE_TRAIL, /* RMTTRAIL */
    OUTPUT_FILE,         /* EXTFILE */
    OUTPUT_REMOTE_FILE,  /* RMTFILE */
    OUTPUT_TASK,         /* RMTTASK */
} OutputKind;

typedef struct {
    OutputKind kind;
    const char *name;  /* the path as written, or the task's group */
    RemoteHost remote; /* the RMTHOST before it, for the remote kinds */
    int64_t megabytes;
    bool purges; /* files only */
    const char *origin;
} Output;

/* SQLEXEC outside a TABLE or MAP. With neither of these it runs once, at the start. */
typedef struct {
    const char *sql;
    int64_t interval; /* EVERY */
    bool on_exit;
    const char *origin;
} TimedSql;

typedef enum {
    DDL_ALL,
    DDL_MAPPED,
    DDL_UNMAPPED,
    DDL_OTHER,
} DdlScope;

/* INCLUDE or EXCLUDE with its tests, which must all pass. An EXCLUDE that matches wins. */
typedef struct {
    bool excludes;
    DdlScope scope;
    const char *operation, *object_type; /* OPTYPE and OBJTYPE, in capitals */
    const Pattern *object;               /* OBJNAME */
} DdlClause;

/* DDLERROR */
typedef struct {
    ErrorRule rule;  /* ACTION_ABEND, ACTION_IGNORE or ACTION_DISCARD, after `retries` */
    GArray *clauses; /* DdlClause; empty: all DDL */
} DdlErrorRule;

typedef struct {
    bool given;      /* the file has DDL */
    GArray *clauses; /* DdlClause; empty for a bare DDL */
    GArray *errors;  /* DdlErrorRule, in the file's order */
    bool reports;    /* DDLOPTIONS REPORT */
} DdlSettings;

/* AUTOSTART and AUTORESTART */
typedef struct {
    bool extracts, replicats;
    const char *groups;  /* in capitals, with * and ? */
    int64_t retries;     /* default 2 */
    int64_t wait, reset; /* default 2 and 120 minutes */
} StartRule;

/* PURGEOLDEXTRACTS. A time to keep beats a number of files. */
typedef struct {
    const char *trails;    /* as written: a prefix or a folder, perhaps with * */
    bool uses_checkpoints; /* default true */
    int64_t keep_time;
    int64_t keep_files; /* default 1 */
    int64_t interval;   /* FREQUENCYMINUTES; 0: `check_interval` */
} PurgeRule;

/* ACCESSRULE. The first that matches decides. */
typedef struct {
    const char *program, *address; /* with * and ?; default "*" */
    int64_t priority;              /* PRI: the array is sorted by it, and then as in the file */
    bool allows;
    const char *origin;
} AccessRule;

typedef struct {
    int64_t port;                   /* default 7809 */
    const char *host;               /* PORT's ADDRESS, to listen on; NULL: all */
    int64_t http_port;              /* HTTPPORT */
    const char *http_host;          /* its ADDRESS */
    GArray *starts;                 /* StartRule: AUTOSTART */
    GArray *restarts;               /* StartRule: AUTORESTART */
    GArray *purges;                 /* PurgeRule */
    GArray *access;                 /* AccessRule */
    int64_t check_interval;         /* CHECKMINUTES or CHECKSECONDS; default 10 minutes */
    int64_t lag_interval;           /* LAGREPORT...; 0: `check_interval` */
    int64_t lag_info, lag_critical; /* the thresholds; -1 where the file is silent */
} ManagerSettings;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): a process has one or two */
typedef struct Settings {
    /* For the report. */
    GString *echo;      /* the file with those that it includes, and its passwords starred */
    GPtrArray *notices; /* strings, each beginning with its origin */

    Login login;
    GArray *variables; /* Variable */
    bool checks_only;  /* CHECKPARAMS: the process ends once it has read the file */
    DiscardSettings discards;
    ReportSettings reports;
    DdlSettings ddl;
    GArray *timed_sql;               /* TimedSql */
    int64_t begin, end;              /* BEGIN and END with a time */
    bool ends_at_start;              /* END RUNTIME */
    bool special_run;                /* SPECIALRUN */
    const char *definitions;         /* SOURCEDEFS, or in a DEFGEN file DEFSFILE */
    bool assumes_target_definitions; /* ASSUMETARGETDEFS */
    bool overrides_definitions;      /* OVERRIDE after either */

    /* Extract */
    GArray *outputs;      /* Output; a TABLE's `output` is an index */
    bool source_is_table; /* SOURCEISTABLE */

    /* Replicat. Its EXTTRAIL is the group's `trail`. */
    const char *input_file;   /* EXTFILE */
    int64_t group_operations; /* GROUPTRANSOPS */
    bool fires_triggers;      /* DBOPTIONS NOSUPPRESSTRIGGERS */

    /* DEFGEN: what becomes of a DEFSFILE that exists. With neither, that is an error. */
    bool purges_definitions, appends_definitions;

    ManagerSettings manager;

    /* GLOBALS, whose DATABASE is in `login` */
    bool old_quotes; /* NOUSEANSISQLQUOTES: "text" in an expression is always a literal */

    GPtrArray *patterns, *blocks; /* what the pointers above, and those of Conduct, lead to */
} Settings;

/* With the defaults. They are counted references. */
Settings *settings_new(void);
Settings *settings_share(Settings *settings);
void settings_free(Settings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Settings, settings_free)

/* Obeys SETENV. Returns each of `variables`, in an array, as it was just before its turn. */
GArray *settings_set_variables(const Settings *settings);
/* Takes such an array, and undoes all that. */
void variables_restore(GArray *former);

/* Reads Manager's file or GLOBALS. A GLOBALS that does not exist gives the defaults. The error has
 * every fault of the file, each with its line. */
Settings *settings_read(const char *path, FileKind kind, GError **error);

/* Reads a file of any kind, which its name or its keywords tell, and sets *kind. `faults` gets a
 * GError for each. The settings are good for their notices alone. */
Settings *settings_check(const char *path, bool for_sync, FileKind *kind, GPtrArray *faults);
/* Stars the passwords in `text`, which is what the file holds. It may have faults. */
void settings_conceal(const char *path, GString *text);
