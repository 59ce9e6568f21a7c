/* Errors. A function that can fail returns bool or a pointer and takes a GError **. The code says
 * what the caller can do about it; the message says what happened and where; a hint says what the
 * user should do next. Callers add context, and only the top of a command prints. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define LOCKSTEP_ERROR (lockstep_error_quark())
GQuark lockstep_error_quark(void);

typedef enum {
    ERROR_FAILED,   /* needs a person */
    ERROR_USAGE,    /* the command line is wrong */
    ERROR_RETRY,    /* may pass by itself: a lost connection, a lock timeout, a deadlock */
    ERROR_REJECTED, /* the target refused a row, or did not find one */
    ERROR_NO_SPACE, /* a local disk is full */
    ERROR_GAP,      /* changes are gone for good: a lost slot, a purged trail, another server */
    ERROR_SCHEMA,   /* a replicated table's definition changed */
    ERROR_STOPPED,  /* a Stop was triggered */
} ErrorCode;

/* These all return false, so that `return error_set(...)` reads as one step. No name or value in
 * their arguments can pass for a hint; but a format of just "%s" passes a whole message on, with
 * its hints. */
bool error_set(GError **error, ErrorCode code, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* For a text that has no hint, whatever it holds. */
bool error_set_text(GError **error, ErrorCode code, const char *text);
/* Appends ": " and errno's text. A full disk becomes ERROR_NO_SPACE, with a hint. */
bool error_set_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Adds a "hint:" line to an error that is already set. */
bool error_hint(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Puts the text and ": " before an error that is already set. */
bool error_context(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Moves *from into *error. */
bool error_pass(GError **error, GError **from);

bool error_is(const GError *error, ErrorCode code);
