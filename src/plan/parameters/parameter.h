/* The table of parameters and their options. The reader, HELP and the manual all go by it. */
#pragma once

#include "plan/settings.h"

typedef enum {
    PARAMETER_HONOURED,
    PARAMETER_NOTICE, /* it is accepted, and has no effect */
    PARAMETER_REFUSED,
} Treatment;

typedef struct Reader Reader;
typedef struct Parameter Parameter;
typedef bool ParameterReader(Reader *reader, GError **error);

enum {
    IN_EXTRACT = 1 << FILE_EXTRACT,
    IN_REPLICAT = 1 << FILE_REPLICAT,
    IN_MANAGER = 1 << FILE_MANAGER,
    IN_GLOBALS = 1 << FILE_GLOBALS,
    IN_DEFGEN = 1 << FILE_DEFGEN,
    IN_GROUPS = IN_EXTRACT | IN_REPLICAT,
    IN_ANY = IN_GROUPS | IN_MANAGER | IN_GLOBALS | IN_DEFGEN,

    FOR_SYNC = 1 << 8,      /* the pipeline of `sync` honours it too */
    TO_SEMICOLON = 1 << 9,  /* it runs over any lines to a semicolon */
    TAKES_TURN = 1 << 10,   /* THEN may stand before it */
    READS_ITSELF = 1 << 11, /* `read` takes the text, and not tokens */
    IS_COMMENT = 1 << 12,
    ONLY_SYNC = 1 << 13, /* with FOR_SYNC: no other group does */
};

/* A parameter, or an option of one. A list of them ends with a zeroed one. */
struct Parameter {
    const char *keywords; /* separated by spaces */
    Treatment treatment;
    unsigned traits; /* an option is in all the files of its parameter */
    /* What follows the keyword. An option without effect passes over a token for each word here. */
    const char *usage;
    const char *text;      /* what it does; or why it has no effect; or what to do in its place */
    ParameterReader *read; /* may be NULL */
    size_t offset;         /* of what `read` sets */
    const Parameter *options;
};

extern const Parameter parameter_table[];

/* The row for a kind of file, or else any with the keyword, or NULL. `spelling` may be NULL. */
const Parameter *parameter_find(const char *keyword, FileKind kind, const char **spelling);
/* The place of the word, in any case, among those that spaces separate; or -1. */
int keyword_place(const char *keywords, const char *word);
/* The keyword of a list that is nearest to a mistyped word, interned, or NULL. With `traits` only
 * rows that have one of them count. */
const char *parameter_nearest(const Parameter *list, unsigned traits, const char *word);
const char *file_kind_name(FileKind kind);
/* "Extract, Replicat" */
char *parameter_files(const Parameter *parameter);

/* A copy of any text with `stars` for whatever looks like a password. */
char *parameters_star(const char *text, const char *stars);

/* What HELP says of a parameter and its options, or NULL if there is none of that name. */
char *parameter_help(const char *keyword);
/* The keywords of all parameters, sorted, for completion and "did you mean". */
const char *const *parameter_keywords(void);
