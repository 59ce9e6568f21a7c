/* Interned strings: equal ones share one address, and last as long as the process. */
#pragma once

#include <glib.h>

/* NULL for NULL. */
const char *intern(const char *text);
/* The same for a NULL-terminated list of `count` strings. */
const char *const *intern_list(const char *const *texts, size_t count);
