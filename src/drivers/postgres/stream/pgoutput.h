/* Decodes pgoutput's messages (protocol 1, text values) into events. It does no I/O. */
#pragma once

#include "drivers/postgres/source/source.h"

typedef struct PgOutput PgOutput;

/* Changes to tables without a route, and transactions up to `after`, are passed over. `known_at` is
 * as in Connection. */
PgOutput *pgoutput_new(const GPtrArray *routes, uint32_t timeline, Csn after, Csn known_at);
void pgoutput_free(PgOutput *decoder);

/* Decodes one message into at most one event. If the message holds another, `again` is set and the
 * same message must be given once more. */
bool pgoutput_decode(PgOutput *decoder, Cursor message, Arena *arena, Event *event, bool *again,
                     GError **error);
/* The server has sent all that commits before `end`. Gives EVENT_IDLE if that is news. */
void pgoutput_idle(PgOutput *decoder, Lsn end, int64_t server_time, Arena *arena, Event *event);

/* From the server's microseconds since 2000 to those since 1970. */
static inline int64_t pg_unix_time(uint64_t server_time)
{
    return (int64_t)(server_time + 946684800ULL * G_USEC_PER_SEC);
}
