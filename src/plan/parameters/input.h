/* The text of a parameter file, with included files and macro bodies spliced in as they are met.
 * All limits of size and nesting are kept here. */
#pragma once

#include "base/error.h"

enum {
    INPUT_SIZE_LIMIT = 8 << 20, /* bytes, of all files and expansions together */
    INPUT_DEPTH_LIMIT = 32,
    INPUT_FILE_LIMIT = 1000,
};

typedef struct Input Input;

Input *input_open(const char *path, GError **error);
void input_free(Input *input);

/* These two put more text before what is still unread. */
bool input_include(Input *input, const char *path, GError **error);
/* `effort` is the size of the text that this one was made from, and counts if it is larger. */
bool input_insert(Input *input, const char *text, size_t effort, GError **error);
/* False if that many more bytes would pass the limit. */
bool input_check_room(Input *input, size_t size, GError **error);
/* True once a limit has been reached. */
bool input_is_spent(const Input *input);
/* From now on what is read of the files is appended to `echo`, unless that is NULL. */
void input_set_echo(Input *input, GString *echo);
/* All that has been inserted, a line or more each. */
const char *input_expansions(const Input *input);

/* The unread text of the innermost file or insertion. Lines end in \n alone. "" at the end of a
 * file, which only input_leave_file passes. */
const char *input_peek(Input *input);
/* Marks the text before `to`, a place in what input_peek gave, as read. */
void input_advance(Input *input, const char *to);
/* Returns to the file that included this one. False if there is none. */
bool input_leave_file(Input *input);

/* Where reading has got to; within a macro, its call. The path is valid until input_free. */
const char *input_path(const Input *input);
unsigned input_line(const Input *input);

/* Scanning that the lexer and macros share. */

/* Past spaces and a comment, but not past the end of the line. */
const char *skip_blanks(const char *at);
/* Past the closing quote of the text that opens at `at`, or NULL if its line has none. */
const char *skip_quoted(const char *at);
/* Past one character, or a backslash and the character that it escapes. */
const char *skip_character(const char *at);
