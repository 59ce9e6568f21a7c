/* MySQL's binary JSON. */
#pragma once

#include "drivers/mysql/binlog/binlog.h"

enum {
    JSON_DEPTH_LIMIT = 110 /* the server stops at 100 */
};

typedef enum {
    JSON_SMALL_OBJECT,
    JSON_LARGE_OBJECT,
    JSON_SMALL_ARRAY,
    JSON_LARGE_ARRAY,
    JSON_LITERAL,
    JSON_INT16,
    JSON_UINT16,
    JSON_INT32,
    JSON_UINT32,
    JSON_INT64,
    JSON_UINT64,
    JSON_DOUBLE,
    JSON_STRING,
    JSON_OPAQUE = 15,
} JsonType;

/* A value, which points into the stored bytes. An edit opens the containers on its path. */
typedef struct {
    Value key; /* if it is an object's member */
    JsonType type;
    Cursor stored;
    GArray *members; /* JsonNode, once opened */
} JsonNode;

static inline bool json_is_object(const JsonNode *node)
{
    return node->type <= JSON_LARGE_OBJECT;
}

static inline bool json_is_container(const JsonNode *node)
{
    return node->type <= JSON_LARGE_ARRAY;
}

/* These return false if the bytes are malformed. */
JsonNode json_root(Cursor document);
bool json_open(JsonNode *container);
void json_node_clear(JsonNode *node);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(JsonNode, json_node_clear)

/* Appends the value as the server prints it. `stored_size` is that of all the bytes that it was
 * made from, and bounds the work. */
bool json_print(const JsonNode *node, size_t stored_size, GString *out);
/* json_diff.c: applies the edits of a partial update. */
bool json_apply_diffs(JsonNode *root, Cursor diffs, Arena *arena);
