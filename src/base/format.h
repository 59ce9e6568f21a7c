/* Whatever users store carries the version of its format, so that an older lockstep can refuse it.
 * CONTRIBUTING.md says what a new version takes. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Fails if `found` is later than `known`. `what` names the file or the tables. */
bool format_check(const char *what, uint64_t found, unsigned known, GError **error);
