/* Questions, answered a line each on standard input. At a terminal a wrong answer is asked for
 * again; from a pipe or a file it is an error, as is one that is missing. */
#pragma once

#include "base/stop.h"

/* Returns false, with the reason, to refuse the answer. */
typedef bool (*AnswerCheck)(const char *answer, void *data, GError **error);

/* The line, or for an empty one `fallback`, which may be NULL. */
char *question_ask(const char *question, const char *fallback, Stop *stop, GError **error);
/* The line as it is, unseen. */
char *question_ask_secret(const char *question, Stop *stop, GError **error);
/* Ends the question's line, with a piped answer as it may be shown. */
void question_echo(const char *answer);
/* At a terminal: shows and clears the error, and returns true. */
bool question_retries(const char *question, GError **error);

/* Asks until `check` takes the answer. */
bool question_checked(const char *question, const char *fallback, AnswerCheck check, void *data,
                      Stop *stop, GError **error);
/* The position of the answer, in any letter case, among NULL-terminated `words`. */
bool question_find_word(const char *answer, const char *const *words, unsigned *position,
                        GError **error);
bool question_yes_no(const char *question, bool *yes, Stop *stop, GError **error);
