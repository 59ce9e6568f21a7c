/* What the console's commands share. Each file has the part of the table of commands that it runs.
 */
#pragma once

#include <inttypes.h>

#include "cli/prompt/prompt.h"
#include "drivers/driver.h"
#include "service/groups/group.h"

typedef struct {
    Prompt prompt;
    Home *home;
    Endpoint *database; /* from DBLOGIN, or NULL */
    char *login;        /* the same as user@database */
    char *editor;       /* from SET EDITOR, or NULL */
    unsigned answer_at; /* the line on which a script may answer a question that was not asked */
} Console;

/* Each ends with a zeroed one. */
extern const PromptCommand define_commands[], operate_commands[], info_commands[], stats_commands[],
    file_commands[], login_commands[], database_commands[], trandata_commands[];

/* options.c: what may follow a command, in any order. */

typedef enum {
    VALUE_NONE,
    VALUE_NUMBER,
    VALUE_OPTIONAL_NUMBER,
    VALUE_WORD,
    VALUE_NAME, /* with its quotes */
    VALUE_TIME, /* in `number`; or NOW, which also sets `text` */
    VALUE_LIST, /* in brackets; `text` is without them */
} OptionValue;

typedef struct {
    const char *spelling;
    OptionValue value;

    bool given;
    uint64_t number;
    const char *text; /* lives as long as the Words */
} Option;

/* Reads to the end of the line. `options` ends with a zeroed one. */
bool options_read(Words *words, Option *options, GError **error);
/* The same, with errors that repeat nothing that was typed. */
bool options_read_secret(Words *words, Option *options, GError **error);
/* Fails if more than one of those `count` is given. `chosen` is `count` if none is. */
bool options_choose(const Option *options, unsigned count, unsigned *chosen, GError **error);
/* A * or ? pattern, whatever the case. */
bool wildcard_matches(const char *pattern, const char *name);

/* choice.c: the groups that a command is about. */

#define GROUPS "[EXTRACT|REPLICAT|ER] group"

/* Start it zeroed. */
typedef struct {
    Registry *registry;
    GArray *all;
    GPtrArray *groups; /* GroupRecord */
    const char *name;  /* as it was typed */
    bool wildcard;
} Choice;

void choice_clear(Choice *choice);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Choice, choice_clear)
/* Takes a type word, if there is one, and a name or a pattern. */
bool choice_read(Choice *choice, Console *console, Words *words, GError **error);
/* Keeps of a wildcard's groups only the tasks, or only the others. */
void choice_keep_tasks(Choice *choice, bool tasks);

typedef bool (*GroupAction)(Console *console, const Choice *choice, const GroupRecord *group,
                            const void *data, GError **error);
/* A failure is reported, and does not keep it from the other groups. */
bool choice_each(const Choice *choice, Console *console, GroupAction action, const void *data,
                 GError **error);
/* False, having said so, unless the group runs. That is a failure if it was chosen by name. */
bool choice_is_running(const Choice *choice, Console *console, const GroupRecord *group);
/* group_send, which gives up on a group that does not answer. */
char *console_send(Console *console, const GroupRecord *group, const char *const *words,
                   GError **error);

/* login.c */

bool console_is_logged_in(const Console *console, GError **error);
/* Opens the database of DBLOGIN. */
Connection *console_connect(const Console *console, OpenMode mode, GError **error);

/* console.c */

/* Asks whether to go on, and fails unless the answer is yes. */
bool console_confirm(Console *console, const char *question, GError **error);
bool console_at_terminal(const Console *console);

typedef struct {
    char text[40];
} Clock;

Clock clock_exact(uint64_t time);        /* local_time with microseconds */
Clock clock_span(uint64_t microseconds); /* 1435:43:49 */
uint64_t clock_since(uint64_t time);

/* conceal.c */

/* Copies of parameters, or of a command, with STARS for its passwords. */
char *conceal_passwords(const char *line);
char *conceal_command(const char *line);
/* True if the command, right or mistyped, names a user whose password could follow on the next
 * line. */
bool command_lacks_password(const char *line);
