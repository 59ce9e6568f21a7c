/* The past. A table as of an earlier SCN is a fresh snapshot, with the changes between the two
 * undone. They are read from the source's log, which is not consumed, and from the trail of the
 * job's `historian` where the log cannot serve. Whatever is not proved exact is refused, before
 * the first row is read. */
#pragma once

#include "engine/job.h"

/* For a resolved job with `options.scn`: opens a snapshot of its routes for `options.jobs` readers,
 * and sets its `past`. A transfer under that snapshot then gives the rows as of that SCN. A route's
 * `source` may be any projection of its table. With no `options.scn`, each route that has an
 * `as_of` is read as of that. */
Connection *past_open(Job *job, Stop *stop, GError **error);
/* The SCN of a pipeline's route's SQLPREDICATE, which concerns its first load alone; or 0. */
static inline Csn past_asked(const Route *route)
{
    return route->source && !route->edition ? route->as_of : 0;
}
/* For a pipeline: gathers for those of the routes that ask. Apply has the changes after `reach`. */
bool past_gather_asked(Job *job, const GPtrArray *routes, Csn reach, Csn cut, Stop *stop,
                       GError **error);
/* For a single load under a snapshot with that cut: gathers for those of its routes that ask. */
bool past_gather_once(Job *job, Csn cut, Stop *stop, GError **error);
void past_free(Past *past);

/* Here `past` may be NULL, and the route need not be one of its. */

/* The SCN as of which the route is read, or 0. */
Csn past_scn(const Past *past, const Route *route);
/* True if some of its rows have changed since. */
bool past_touches(const Past *past, const Route *route);
/* As filter_read of the route's `source`, from any thread. The last of its `chunk_count` calls also
 * gives the rows that have been changed or deleted since. */
bool past_read(Past *past, Connection *connection, const Route *route, Chunk chunk,
               unsigned chunk_count, RowSink *sink, GError **error);
