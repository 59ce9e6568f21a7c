/* Interned strings: equal ones share one address, and last as long as the process. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* NULL for NULL. */
const char *intern(const char *text);
/* The same for a NULL-terminated list of `count` strings. */
const char *const *intern_list(const char *const *texts, size_t count);

/* Formats an interned string. It is never freed, so make none for each row or transaction. */
const char *spell(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* For arrays of interned strings: the same ones, in the same order. */
bool interned_lists_equal(const GPtrArray *a, const GPtrArray *b);
