/* Durable files. When one of these returns true, its effect survives a power cut. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Creates the folder and its parents, for the owner alone: a home holds users' rows. */
bool file_make_folder(const char *path, GError **error);
/* Makes the creation, renaming or removal of the file at `path` durable. */
bool file_sync_parent(const char *path, GError **error);
/* Replaces the file at once: a reader sees the old text or the new. Owner-only. */
bool file_replace(const char *path, const char *text, GError **error);
/* Removes what kills during file_replace have left in the folder. */
void file_remove_drafts(const char *folder);

/* Not durable until the caller syncs `fd`. `path` is for the message. */
bool file_write_all(int fd, const void *data, size_t size, const char *path, GError **error);

/* Fails if the file ends before `size` bytes. `path` is for the message. */
bool file_read_at(int fd, void *data, size_t size, uint64_t offset, const char *path,
                  GError **error);

/* $TMPDIR, or else /var/tmp: /tmp may be in memory. */
const char *scratch_folder(void);
/* A file without a name, which goes with its descriptor. -1 on failure. */
int file_open_scratch(const char *folder, GError **error);
