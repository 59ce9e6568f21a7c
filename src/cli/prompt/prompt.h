/* The loop of an interactive tool. A terminal gets line editing, history and completion, and Ctrl-C
 * ends one command. Piped lines are echoed after the prompt, so that the output reads the same.
 * HELP, HISTORY, !, OBEY and EXIT are built in, unless the tool's table has its own. */
#pragma once

#include <stdio.h>

#include "base/stop.h"
#include "cli/prompt/words.h"

#define STARS "********"

typedef struct Prompt Prompt;

typedef struct {
    const char *spelling;  /* see words.h; the longest phrase that matches wins */
    const char *arguments; /* for HELP. Tab completes its capital words, and a "file" */
    const char *help;      /* its first line stands in the list of commands */
    /* `words` follow the command's own. ERROR_USAGE gets the usage line as its hint. */
    bool (*run)(Prompt *prompt, Words *words, GError **error);
    int variant; /* for commands that share a function */
} PromptCommand;

/* The tool sets the first group of fields, and zeroes the rest. */
struct Prompt {
    const PromptCommand *commands; /* ends with a zeroed one */
    void *tool;
    char *(*label)(const Prompt *prompt);
    /* The next five may be NULL. */
    /* A copy of the line that may be shown and kept: one with STARS for its passwords. */
    char *(*conceal)(const char *line);
    /* Sees each line, and that copy, before it runs. It may shorten the line. */
    void (*prepare)(Prompt *prompt, char *line, const char *shown);
    /* For Tab: adds owned strings that could stand for a small word of a command's `arguments`. */
    void (*offer)(const Prompt *prompt, const char *placeholder, GPtrArray *candidates);
    /* For HELP: the keywords of parameter files, and the text for one or else NULL. */
    const char *const *parameters;
    char *(*describe)(const char *parameter);
    bool semicolons; /* they separate commands on a line */
    Stop *stop;      /* during a command: also triggered by Ctrl-C */

    const PromptCommand *command; /* the one that is running */
    GPtrArray *history;           /* the latest lines before this one */
    unsigned number;              /* of this line, from 1 */
    FILE *log;                    /* if the tool sets it, it gets a copy of the dialogue */
    unsigned secret_at; /* the tool sets it: unless that line is a command, it may be a password */
    unsigned failures, depth;
    bool done;
};

/* Until EXIT or the end of the input. Unless that is a terminal, it fails if any command did. */
bool prompt_run(Prompt *prompt, GError **error);
/* Whether the line begins with a command. */
bool prompt_knows(const Prompt *prompt, const char *line);

/* Writes to standard output and the log, with control characters escaped. */
void prompt_print(Prompt *prompt, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Prints and counts a failure after which the command goes on. */
void prompt_report(Prompt *prompt, const GError *error);
