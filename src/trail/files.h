/* The names of a trail's files. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define TRAIL_MARK_SUFFIX ".mark"
/* A new file until its header is durable. */
#define TRAIL_NEW_SUFFIX ".new"
/* Holds a little disk space, to be given up when the writer needs it to get out of a full disk. */
#define TRAIL_SPARE_SUFFIX ".spare"
#define TRAIL_LAST_FILE 999999999

char *trail_file_path(const char *prefix, uint32_t file);
/* The files' numbers (uint32_t), rising. Empty if the folder is missing. */
GArray *trail_file_list(const char *prefix, GError **error);
/* True once the open file has been deleted. */
bool trail_file_removed(int fd);

static inline uint32_t trail_file_newest(const GArray *files)
{
    return g_array_index(files, uint32_t, files->len - 1);
}
