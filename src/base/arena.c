#include "base/arena.h"

#include "base/pages.h"

enum {
    BLOCK_SIZE = 256 * 1024
};

typedef struct ArenaBlock {
    struct ArenaBlock *next;
    size_t size;
    char data[];
} ArenaBlock;

void arena_grow(Arena *arena, size_t size)
{
    ArenaBlock *block = arena->spare;
    if (block && size <= BLOCK_SIZE) {
        arena->spare = block->next;
    } else {
        size = MAX(size, BLOCK_SIZE);
        block = g_malloc(sizeof *block + size);
        pages_enlarge(block);
        block->size = size;
    }
    block->next = arena->used;
    arena->used = block;
    arena->next = block->data;
    arena->left = block->size;
}

void arena_reset(Arena *arena)
{
    ArenaBlock *spare = arena->spare;
    for (ArenaBlock *block = arena->used, *next; block; block = next) {
        next = block->next;
        if (block->size == BLOCK_SIZE) {
            block->next = spare;
            spare = block;
        } else {
            g_free(block);
        }
    }
    *arena = (Arena){.spare = spare};
}

void arena_clear(Arena *arena)
{
    arena_reset(arena);
    for (ArenaBlock *block = arena->spare, *next; block; block = next) {
        next = block->next;
        g_free(block);
    }
    arena->spare = NULL;
}
