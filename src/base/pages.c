#include "base/pages.h"

#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ALWAYS_MAPPED_SIZE = 32 * 1024 * 1024
};

void pages_enlarge(void *block)
{
    size_t size = malloc_usable_size(block);
    if (size < ALWAYS_MAPPED_SIZE)
        return;
    /* Advice on a part would split the mapping, which realloc could then no longer move. */
    size_t header = (uintptr_t)block % (size_t)getpagesize();
    madvise((char *)block - header, header + size, MADV_HUGEPAGE);
}
