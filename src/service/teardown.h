/* Removes what lockstep added to a source and a target. Users' data stays. */
#pragma once

#include "service/home.h"

#include "drivers/driver.h"

/* These append what they did to `actions`, or with `dry_run` what they would do. */

/* The home's pipeline, and then its files. The home must be locked and its plan read. If one
 * database fails, the other is still done, and the home stays for another try. */
bool teardown_home(Home *home, bool dry_run, GPtrArray *actions, Stop *stop, GError **error);
bool teardown_source(Connection *source, const char *pipeline, bool dry_run, GPtrArray *actions,
                     GError **error);
/* Every pipeline of `source` that is not running, there and on `target`, which may be NULL. */
bool teardown_leftovers(const Endpoint *source, const Endpoint *target, bool dry_run,
                        GPtrArray *actions, Stop *stop, GError **error);
