/* A partial JSON update is a list of edits: an operation, a path as SQL writes it, and a binary
 * value unless the edit is a removal. */
#include "drivers/mysql/binlog/values/json.h"

typedef enum {
    EDIT_REPLACE,
    EDIT_INSERT,
    EDIT_REMOVE
} Edit;

/* A step of a path: .key, ."key", [3] or [last-1]. */
typedef struct {
    Value key; /* absent for an index */
    uint64_t index;
    bool from_end;
} Leg;

static bool accept(Cursor *path, const char *text)
{
    while (cursor_left(path) && *path->next == ' ')
        path->next++;
    size_t size = strlen(text);
    return cursor_left(path) >= size && !memcmp(path->next, text, size) && cursor_take(path, size);
}

/* The server escapes only quotes, backslashes and control characters. */
static char read_escape(Cursor *path)
{
    static const char letters[] = "btnfr", meanings[] = "\b\t\n\f\r";
    char letter = (char)cursor_le(path, 1);
    const char *known = strchr(letters, letter);
    if (letter != 'u')
        return (char)(known ? meanings[known - letters] : letter);
    const char *hex = cursor_take(path, 4);
    return (char)(hex ? g_ascii_xdigit_value(hex[2]) * 16 + g_ascii_xdigit_value(hex[3]) : 0);
}

/* A quoted key is unescaped into `keys`, which has room. */
static Value read_key(Cursor *path, char **keys)
{
    if (!accept(path, "\"")) {
        const char *start = path->next;
        while (cursor_left(path) && !strchr(".[ ", *path->next))
            path->next++;
        return value_of(start, path->next - start);
    }
    char *start = *keys;
    for (char byte; (byte = (char)cursor_le(path, 1)) != '"' && !path->overrun;)
        *(*keys)++ = (char)(byte == '\\' ? read_escape(path) : byte);
    return value_of(start, *keys - start);
}

static bool read_leg(Cursor *path, char **keys, Leg *leg)
{
    *leg = (Leg){0};
    if (accept(path, ".")) {
        leg->key = read_key(path, keys);
        return !path->overrun;
    }
    if (!accept(path, "["))
        return false;
    leg->from_end = accept(path, "last");
    accept(path, leg->from_end ? "-" : "");
    for (accept(path, ""); cursor_left(path) && g_ascii_isdigit(*path->next); path->next++)
        leg->index = leg->index * 10 + (*path->next - '0');
    return accept(path, "]");
}

/* Where the leg's member is, or would go. Keys are ordered by length, then by bytes. */
static unsigned locate(const GArray *members, const Leg *leg, bool *found)
{
    if (leg->key.state == VALUE_ABSENT) {
        *found = leg->index < members->len;
        if (!*found)
            return leg->from_end ? 0 : members->len;
        return leg->from_end ? members->len - 1 - leg->index : leg->index;
    }
    unsigned low = 0;
    for (unsigned high = members->len; low < high;) {
        unsigned middle = (low + high) / 2;
        Value key = g_array_index(members, JsonNode, middle).key;
        if (key.size != leg->key.size ? key.size < leg->key.size
                                      : memcmp(key.data, leg->key.data, key.size) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *found = low < members->len && value_equal(g_array_index(members, JsonNode, low).key, leg->key);
    return low;
}

static bool apply_edit(JsonNode *node, Edit edit, Cursor path, JsonNode value, char **keys)
{
    if (!accept(&path, "$"))
        return false;
    for (unsigned depth = 0; cursor_left(&path); depth++) {
        Leg leg;
        if (depth > JSON_DEPTH_LIMIT || !read_leg(&path, keys, &leg))
            return false;
        bool by_key = leg.key.state != VALUE_ABSENT, found;
        /* Whatever is not an array is its own first element. */
        if (!by_key && !leg.index && (json_is_object(node) || !json_is_container(node)))
            continue;
        if (!json_is_container(node) || by_key != json_is_object(node) || !json_open(node))
            return false;
        unsigned at = locate(node->members, &leg, &found);
        if (edit != EDIT_REPLACE && !cursor_left(&path)) {
            value.key = leg.key;
            if (found && (edit == EDIT_REMOVE || by_key))
                g_array_remove_index(node->members, at);
            if (edit == EDIT_INSERT)
                g_array_insert_val(node->members, at, value);
            return found || edit == EDIT_INSERT;
        }
        if (!found)
            return false;
        node = &g_array_index(node->members, JsonNode, at);
    }
    value.key = node->key;
    json_node_clear(node);
    *node = value;
    return edit == EDIT_REPLACE;
}

bool json_apply_diffs(JsonNode *root, Cursor diffs, Arena *arena)
{
    char *keys = arena_alloc(arena, cursor_left(&diffs));
    while (cursor_left(&diffs)) {
        Edit edit = cursor_le(&diffs, 1);
        Cursor path = cursor_part(&diffs, cursor_packed(&diffs));
        JsonNode value =
            json_root(cursor_part(&diffs, edit == EDIT_REMOVE ? 0 : cursor_packed(&diffs)));
        if (diffs.overrun || edit > EDIT_REMOVE || !apply_edit(root, edit, path, value, &keys))
            return false;
    }
    return true;
}
