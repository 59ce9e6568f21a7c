/* What the commands share: their flags, their arguments and their exit status. */
#pragma once

#include "cli/output.h"
#include "drivers/csv/options.h"
#include "drivers/export/export.h"
#include "service/instantiation.h"

#define DEFAULT_DDL_FILE "APPLY.sql"

enum {
    JOBS_LIMIT = 256
};

typedef enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_FINDING = 3, /* differences, or a pipeline that is not running */
} ExitStatus;

typedef enum {
    FLAG_HOME = 1 << 0,
    FLAG_SELECTION = 1 << 1,
    FLAG_JOBS = 1 << 2,
    FLAG_LOAD = 1 << 3,
    FLAG_IF_EXISTS = 1 << 4,
    FLAG_FOLLOW = 1 << 5,
    FLAG_PARTS = 1 << 6,
    FLAG_TIMEOUT = 1 << 7,
    FLAG_JSON = 1 << 8,
    FLAG_WATCH = 1 << 9,
    FLAG_YES = 1 << 10,
    FLAG_DIALECT = 1 << 11,
    FLAG_DATA = 1 << 12,
    FLAG_REPAIR = 1 << 13,
    FLAG_FORMAT = 1 << 14,
    FLAG_TRANSPORT = 1 << 15,
    FLAG_CUTOVER = 1 << 16,
    FLAG_SCN = 1 << 17,
    FLAG_CSV = 1 << 18,
    FLAG_INSTANTIATE = 1 << 19,
    FLAG_TAIL = 1 << 20,
    FLAG_LISTEN = 1 << 21,
} FlagGroup;

typedef struct {
    const char *host; /* interned; NULL: loopback */
    unsigned port;
} ListenAddress;

/* A parsed command line. */
typedef struct {
    const char *home, *dialect;
    Selection selection;
    JobOptions options;
    ExportFormat format;
    Approach approach;
    const char *trail, *ddl_file;
    CsvOptions csv;
    ListenAddress listen;
    LogFormat log_format;
    unsigned given; /* the FlagGroups of its flags */
    uint64_t trail_file_size;
    double timeout, quiet_for; /* negative: none */
    bool source_only, follow;
    bool until_caught_up, recover, data, json, reverse, dry_run, repair, watch, yes, help, version;

    Endpoint *source, *target; /* NULL unless given */
    const char *path;          /* the argument that stands in the place of one of them */
    char **words;              /* the arguments of a command with ANY_WORDS; NULL-terminated */
    Stop *stop;                /* triggered by SIGINT and SIGTERM */
} Invocation;

/* What a flag means to one command. Without `help` it is not listed: the command refuses it. */
typedef struct {
    const char *flag, *help;
} FlagHelp;

typedef struct {
    const char *name;
    const char *arguments; /* for the usage line */
    unsigned endpoints;    /* a bit for each number of them that it takes */
    unsigned path_at;      /* which of them, from 1, is a file or a folder instead; 0: none */
    unsigned flags;        /* FlagGroup */
    bool own_options; /* it reads them from `words`, which begin with its name, and has its help */
    const char *summary, *description, *example;
    const FlagHelp *flag_help; /* NULL, or ends with a zeroed one */
    /* It returns EXIT_FAILED with the error set, or once it has logged why. */
    ExitStatus (*run)(const Invocation *invocation, GError **error);
} Command;

#define TAKES(count) (1U << (count))
#define ANY_WORDS 0 /* the command reads its arguments itself */

extern const Command check_command, sync_command, copy_command, wait_command, status_command,
    verify_command, add_table_command, reload_command, remove_table_command, skip_command,
    cutover_command, teardown_command, ddl_command, export_command, import_command, setup_command,
    instantiate_command, tail_command, csv_exp_command, console_command, run_command,
    manager_command, check_params_command, logdump_command, defgen_command;

/* Reads the flags, wherever they stand, and returns the other words: the command and its
 * arguments. `used` gets the flags, for flags_check. */
GPtrArray *flags_parse(int argc, char **argv, Invocation *invocation, GPtrArray *used,
                       GError **error);
/* Fails unless the command takes all the flags in `used`. */
bool flags_check(const Command *command, const GPtrArray *used, GError **error);
void flags_print(const Command *command);
/* " --home DIR" if that was given, or else "": for the commands that a message offers. */
char *flags_home(const Invocation *invocation);
