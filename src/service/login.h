/* The database that a login in Oracle's manner means: USER[/PASSWORD][@DATABASE], or / alone.
 * DATABASE is a name, HOST[:PORT]/NAME or a URL. */
#pragma once

#include "base/endpoint.h"

/* What `text` leaves out is as in `base`, or with NULL as PostgreSQL's defaults have it. `text` may
 * also be a URL. Errors never repeat it. */
Endpoint *login_resolve(const char *text, const Endpoint *base, GError **error);
/* The name of an endpoint's database, or "" if its URL has none. */
char *login_database(const Endpoint *endpoint);
