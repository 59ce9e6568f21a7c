/* Reads a slot's backlog through SQL, a window at a time. The server decodes about twice as fast
 * that way, since its replication sender makes a system call for every record and every message.
 *
 * But it stores a window in a temporary file before sending it, and decodes again from the slot's
 * restart point for each one. So windows are bounded, they grow, and once the part decoded
 * again outweighs what is left, one takes all the rest. */
#pragma once

#include "drivers/postgres/source/source.h"

/* Start it zeroed. */
typedef struct {
    uint64_t messages, bytes; /* of the last window */
    bool exhausted;
    bool temporary; /* the slot is */
} Window;

/* Starts a COPY of the next window, which begins at the slot's confirmed position, or leaves
 * `started` false if streaming would now be better. `options` is an SQL array of the plugin's. */
bool window_start(Window *window, PgConnection *pg, const char *slot, const SlotState *state,
                  const char *options, bool *started, GError **error);
/* Whether streaming can go on after this failure of that COPY, which starts before it decodes. */
bool window_gives_way(const Window *window, const GError *failure);
/* The plugin's message in one row of that COPY; an empty cursor for its trailer. */
Cursor window_message(Window *window, const char *row, size_t size);
/* Moves the slot up to a position that is durable elsewhere. */
bool window_confirm(PgConnection *pg, const char *slot, Lsn lsn, GError **error);
