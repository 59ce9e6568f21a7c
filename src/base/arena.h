/* A bump allocator. Rows live in an arena and are all freed at once. */
#pragma once

#include <glib.h>
#include <string.h>

/* A zeroed Arena is empty and ready. */
typedef struct {
    struct ArenaBlock *used, *spare;
    char *next;
    size_t left;
    size_t size; /* bytes handed out since the last reset */
} Arena;

void arena_grow(Arena *arena, size_t size);
/* Frees everything, keeping blocks of the ordinary size for reuse. */
void arena_reset(Arena *arena);
void arena_clear(Arena *arena);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Arena, arena_clear)

/* Uninitialised, aligned to 8 bytes, and never NULL. */
static inline void *arena_alloc(Arena *arena, size_t size)
{
    size = (size + 7) & ~(size_t)7;
    if (G_UNLIKELY(size >= arena->left))
        arena_grow(arena, size);
    void *memory = arena->next;
    arena->next += size;
    arena->left -= size;
    arena->size += size;
    return memory;
}

#define arena_new(arena, Type, count) ((Type *)arena_alloc(arena, sizeof(Type) * (count)))

static inline void *arena_copy(Arena *arena, const void *data, size_t size)
{
    return memcpy(arena_alloc(arena, size), data, size);
}
