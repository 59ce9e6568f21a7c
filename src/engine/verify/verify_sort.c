#include "engine/verify/verify_sort.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

struct Sorter {
    Suspect *buffer;
    size_t capacity, count;
    int fd;           /* -1 until the buffer first overflows */
    uint64_t spilled; /* every run in the file but the last has `capacity` suspects */
};

/* A sorted run, read through a window of the buffer. */
typedef struct {
    Suspect *window;
    const Suspect *next, *end;
    uint64_t position, limit; /* of what is still in the file, in suspects */
} Run;

Sorter *sorter_new(size_t capacity)
{
    Sorter *sorter = g_new(Sorter, 1);
    *sorter = (Sorter){.buffer = g_new(Suspect, capacity), .capacity = capacity, .fd = -1};
    return sorter;
}

void sorter_free(Sorter *sorter)
{
    if (sorter->fd >= 0)
        close(sorter->fd);
    g_free(sorter->buffer);
    g_free(sorter);
}

static int compare(const void *first, const void *second)
{
    const Suspect *a = first, *b = second;
    if (a->comparison != b->comparison)
        return a->comparison < b->comparison ? -1 : 1;
    if (a->key.high != b->key.high)
        return a->key.high < b->key.high ? -1 : 1;
    if (a->key.low != b->key.low)
        return a->key.low < b->key.low ? -1 : 1;
    return (a->row > b->row) - (a->row < b->row);
}

static bool spill(Sorter *sorter, GError **error)
{
    qsort(sorter->buffer, sorter->count, sizeof(Suspect), compare);
    if ((sorter->fd < 0 && (sorter->fd = file_open_scratch(scratch_folder(), error)) < 0) ||
        !file_write_all(sorter->fd, sorter->buffer, sorter->count * sizeof(Suspect),
                        scratch_folder(), error))
        return error_hint(error, "set TMPDIR to a folder with room to sort the differing rows");
    sorter->spilled += sorter->count;
    sorter->count = 0;
    return true;
}

bool sorter_add(Sorter *sorter, const Suspect *suspect, GError **error)
{
    if (sorter->count == sorter->capacity && !spill(sorter, error))
        return false;
    sorter->buffer[sorter->count++] = *suspect;
    return true;
}

static bool refill(const Sorter *sorter, Run *run, size_t window, GError **error)
{
    size_t count = MIN(window, run->limit - run->position), size = count * sizeof(Suspect);
    if (!file_read_at(sorter->fd, run->window, size, run->position * sizeof(Suspect),
                      scratch_folder(), error))
        return false;
    run->position += count;
    run->next = run->window;
    run->end = run->window + count;
    return true;
}

/* Restores a heap, with the least suspect on top, below a run that may be out of place. */
static void sift_down(Run *heap, size_t count, size_t parent)
{
    for (size_t child; (child = 2 * parent + 1) < count; parent = child) {
        if (child + 1 < count && compare(heap[child + 1].next, heap[child].next) < 0)
            child++;
        if (compare(heap[parent].next, heap[child].next) <= 0)
            return;
        Run moved = heap[parent];
        heap[parent] = heap[child];
        heap[child] = moved;
    }
}

bool sorter_drain(Sorter *sorter, SuspectTaker take, void *context, const Stop *stop,
                  GError **error)
{
    if (sorter->fd < 0) {
        qsort(sorter->buffer, sorter->count, sizeof(Suspect), compare);
        for (size_t i = 0; i < sorter->count; i++)
            if (!take(context, &sorter->buffer[i], error))
                return false;
        return true;
    }
    if (!spill(sorter, error))
        return false;
    size_t count = (sorter->spilled + sorter->capacity - 1) / sorter->capacity;
    size_t window = sorter->capacity / count + 1;
    sorter->buffer = g_renew(Suspect, sorter->buffer, count * window);
    g_autofree Run *heap = g_new(Run, count);
    for (size_t i = count; i-- > 0;) {
        heap[i] = (Run){.window = sorter->buffer + i * window,
                        .position = i * sorter->capacity,
                        .limit = MIN((i + 1) * sorter->capacity, sorter->spilled)};
        if (!refill(sorter, &heap[i], window, error))
            return false;
        sift_down(heap, count, i);
    }
    while (count) {
        if (!take(context, heap->next++, error))
            return false;
        if (heap->next == heap->end && heap->position == heap->limit)
            *heap = heap[--count];
        else if (heap->next == heap->end &&
                 !(stop_check(stop, error) && refill(sorter, heap, window, error)))
            return false;
        sift_down(heap, count, 0);
    }
    return true;
}
