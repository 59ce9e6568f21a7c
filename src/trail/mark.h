/* PREFIX.mark: how far the trail is known to be durable. The writer raises it after each sync, in
 * memory that readers share and sleep on. It is not synced itself, so after a power cut it may be
 * too low or missing, but never too high. The writer's lock is on this file too. */
#pragma once

#include "trail/record.h"

typedef struct Mark Mark;

/* Creates and locks it. Fails if another writer has it. */
Mark *mark_open_for_writing(const char *prefix, GError **error);
/* Sets `mark` to NULL if there is none yet. */
bool mark_open_for_reading(const char *prefix, Mark **mark, GError **error);
void mark_free(Mark *mark);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Mark, mark_free)

/* `near` is the number of any recent file: the mark holds only the low bits of its own. Zeroed if
 * nothing is known, or `mark` is NULL. */
Address mark_get(const Mark *mark, uint32_t near);
/* Raises it and wakes the readers. */
void mark_raise(Mark *mark, Address durable);
/* Durably forgets an earlier trail of the same name. */
bool mark_reset(Mark *mark, GError **error);
/* Returns when the mark is past `seen`, the time is up, or for no reason. */
void mark_wait(const Mark *mark, Address seen, int milliseconds);
/* True once its file has been deleted. */
bool mark_removed(const Mark *mark);
