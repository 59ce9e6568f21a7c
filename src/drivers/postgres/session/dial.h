/* The calls in which libpq blocks. Only its blocking connect honours connect_timeout and goes on to
 * a URL's next host, so they run on a thread, which is left behind if a Stop finds it stuck. */
#pragma once

#include "drivers/postgres/session/connection.h"

/* Of several hosts it prefers a primary. With `beside`, the session is for replication, and with
 * that one's very server. One that `writes` rows bears a silent server for longer. */
PGconn *pg_dial(const Endpoint *endpoint, const PGconn *beside, bool writes, const Stop *stop,
                GError **error);
/* Asks the server to end the running query, once `stop` is triggered. */
void pg_cancel(PGconn *handle, const Stop *stop);
