#include "trail/files.h"
#include "trail/scanner.h"
#include "trail/trail.h"

/* A file has its name only once its header is durable. */
static bool read_start(const char *prefix, uint32_t file, Arena *arena, Event *start,
                       GError **error)
{
    g_autoptr(GHashTable) definitions = scanner_definitions_new();
    g_autoptr(Scanner) scanner = trail_scanner_open(prefix, file, definitions, error);
    if (!scanner || !scanner_file_size(scanner, &scanner->limit, error) ||
        !scanner_next(scanner, arena, start, error))
        return false;
    start->log = scanner->header.log;
    start->log.token = value_copy(arena, start->log.token);
    start->next = (Position){start->log.csn, file, 0};
    return true;
}

bool trail_start(const char *prefix, uint32_t file, Position *start, GError **error)
{
    g_autoptr(GArray) files = trail_file_list(prefix, error);
    g_auto(Arena) arena = {0};
    Event header;
    if (!files || !read_start(prefix, MAX(file, files->len ? g_array_index(files, uint32_t, 0) : 0),
                              &arena, &header, error))
        return false;
    *start = header.next;
    return true;
}

bool trail_find(const char *prefix, Csn csn, Arena *arena, Event *start, GError **error)
{
    g_autoptr(GArray) files = trail_file_list(prefix, error);
    if (!files)
        return false;
    for (unsigned i = MAX(files->len, 1); i-- > 0;) {
        if (!read_start(prefix, files->len ? g_array_index(files, uint32_t, i) : 0, arena, start,
                        error))
            return false;
        if (start->log.csn <= csn)
            break;
    }
    return true;
}
