/* Patterns of names, as the command line and parameter files spell them. */
#pragma once

#include "base/error.h"

/* One part of a dotted name. Zeroed if it was left out, and then it matches everything. */
typedef struct {
    char *glob; /* * and ? are wild; a backslash comes before a literal *, ? or backslash */
    char *key;  /* `glob`, folded unless it is exact: what is compared */
    bool exact; /* it was quoted, so case counts */
    bool wild;
} Name;

/* A table, or with `name` alone a column. */
typedef struct {
    Name schema, name;
    char *origin;   /* for messages: "--table custmer" or "ext.prm, line 4: TABLE custmer" */
    bool from_flag; /* the user typed it on the command line */
    /* Of the statement that this pattern begins. */
    bool saved;    /* it is in its parameter file */
    unsigned turn; /* 0, or its place among the group's THEN statements */
} Pattern;

/* The two differ inside quotes: a flag takes all as it is, a file has wildcards and escapes. */
typedef enum {
    SYNTAX_FLAG,
    SYNTAX_FILE,
} NameSyntax;

/* A real name, ready to be matched many times. */
typedef struct {
    const char *text; /* borrowed; "" for the schema of an engine that has none */
    char *folded;
} Subject;

Subject subject_of(const char *text);
void subject_clear(Subject *subject);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Subject, subject_clear)

/* Reads dotted names into an array of Name, up to the end or an unquoted `stop` (0: none), where
 * it leaves *text. Errors are ERROR_USAGE for a flag. */
GArray *names_parse(const char **text, char stop, NameSyntax syntax, GError **error);

bool name_matches(const Name *name, const Subject *subject);
bool name_is_literal(const Name *name);
/* True for `*` and for a part that was left out. */
bool name_is_any(const Name *name);
/* True if the name has this character as a wildcard. */
bool name_has_wildcard(const Name *name, char wildcard);
/* The name without its escapes, and with `source` in the place of each `*`. */
char *name_expand(const Name *name, const char *source);
/* A real table's or column's name as a flag spells it, for hints. `schema` may be NULL. */
char *name_spell(const char *schema, const char *name);

/* Copies the names. `schema` may be NULL. */
Pattern *pattern_new(const Name *schema, const Name *name, const char *origin, NameSyntax syntax);
Pattern *pattern_copy(const Pattern *pattern);
/* Matches just this real name. `schema` may be NULL. */
Pattern *pattern_new_exact(const char *schema, const char *name);
/* `*.*` */
Pattern *pattern_new_any(void);
void pattern_free(Pattern *pattern);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pattern, pattern_free)
/* An array that owns its patterns. */
GPtrArray *patterns_new(void);

/* Of a real table, or with a NULL `schema` a column. */
bool pattern_matches(const Pattern *pattern, const char *schema, const char *name);
/* Whether any in an array of column patterns does. */
bool patterns_match_column(const GPtrArray *patterns, const char *column);
/* True if the two differ only in spelling. */
bool pattern_equal(const Pattern *a, const Pattern *b);
bool pattern_is_any(const Pattern *pattern);
/* True if `outer` is sure to match every table that `inner` does, in any database. */
bool pattern_covers(const Pattern *outer, const Pattern *inner);
/* Text that two patterns share when they differ only in spelling. */
char *pattern_key(const Pattern *pattern);
/* Appends it as a parameter file spells it. */
void pattern_append(GString *out, const Pattern *pattern);
