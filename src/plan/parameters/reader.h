/* What the functions that read one parameter share. Their messages repeat keywords and names but no
 * values, which may hold passwords. The caller adds the file and the lexer's line. */
#pragma once

#include "plan/parameters/lexer.h"
#include "plan/parameters/parameter.h"
#include "plan/rule.h"

struct Reader {
    Lexer *lexer;
    FileKind kind;
    bool for_sync; /* all that the pipeline of `sync` does not honour is refused */
    bool guesses;  /* it reads only as far as it takes to tell the kind of file */
    Group *group;
    Settings *settings;
    Conduct conduct;
    RemoteHost remote;
    unsigned output, variables;
    GPtrArray *faults;         /* GError */
    GHashTable *secrets;       /* the passwords that were read, to keep them out of the echo */
    GString *shown;            /* or out of this, unless it is NULL */
    unsigned kinds;            /* a bit for each FileKind that the file's first keywords allow */
    const char *containers[2]; /* those named so far, on the source and on the target */
    bool after_bad_login;      /* so this statement may be its password, on a line of its own */
    /* The first parameter that has changed `conduct` since the last TABLE or MAP. */
    const char *unused_keyword, *unused_origin;

    /* Of the statement. */
    const Parameter *parameter;
    const char *keyword;     /* of the parameter or option, in capitals */
    const char *statement;   /* the parameter's keyword, even within an option */
    const Parameter *option; /* the row of `keyword` */
    void *subject;           /* what that row's offset refers to */
    GArray *clauses;         /* where INCLUDE and EXCLUDE go */
    unsigned turn;           /* if THEN stands before it */
};

bool reader_hint_usage(const Reader *reader, GError **error);
/* Fails with "KEYWORD needs `what`", and the parameter's usage. */
bool reader_fail_on_missing(const Reader *reader, const char *what, GError **error);
/* Adds a notice about the current line. */
void reader_notice(Reader *reader, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* The next token without its quotes, interned. */
const char *reader_take_text(Reader *reader, const char *what, GError **error);
/* The same into *value, which the file must not have given before. */
bool reader_take_once(Reader *reader, const char *what, const char **value, GError **error);
bool reader_take_number(Reader *reader, int64_t least, int64_t most, int64_t *number,
                        GError **error);
/* Takes the next token if it is among the words, which spaces separate. Returns its place, or -1.
 */
int reader_accept_any(Reader *reader, const char *words);
/* Reads the rest of the statement as options of its parameter. */
bool reader_take_options(Reader *reader, GError **error);
/* "FILE, line N", interned. */
const char *reader_origin(const Reader *reader);
/* A table's pattern, or with `column` a column's. `label` is the keyword that it follows. */
Pattern *reader_take_pattern(Reader *reader, const char *label, bool column, GError **error);
/* Reads what follows the word REPERROR, and puts it at the head of *rules. */
bool reader_take_error_rule(Reader *reader, const ErrorRule **rules, GError **error);
