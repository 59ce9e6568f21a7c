/* Where a prompt's lines come from: a pipe or file, or a terminal with editing. */
#pragma once

#include "base/stop.h"

/* Sets `line`, without its ending, or to NULL at the end of the input. It reads nothing past the
 * line. It fails at once on a NUL, or past 1 MB. */
bool input_read_line(int fd, const Stop *stop, char **line, GError **error);

typedef struct Editor Editor;
/* Adds to `candidates` (owned strings) what could stand in the place of `word` after `before`. */
typedef void (*Completer)(void *context, const char *before, const char *word,
                          GPtrArray *candidates);

/* Takes over SIGINT until it is freed. There is one at a time. */
Editor *editor_new(Stop *parent, Completer complete, void *context);
void editor_free(Editor *editor);
/* A Stop that the next Ctrl-C triggers, as does the parent. It frees the one that it gave before.
 */
Stop *editor_new_stop(Editor *editor);
/* As input_read_line, on the terminal. Ctrl-C gives an empty line. */
bool editor_read_line(Editor *editor, const char *label, char **line, GError **error);
/* Adds a line to those that the arrow keys bring back. */
void editor_remember(Editor *editor, const char *line);
