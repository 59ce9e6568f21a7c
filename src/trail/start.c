#include "trail/files.h"
#include "trail/scanner.h"
#include "trail/trail.h"

/* A file has its name only once its header is durable. */
bool trail_start(const char *prefix, uint32_t file, Position *start, GError **error)
{
    g_autoptr(GArray) files = trail_file_list(prefix, error);
    if (!files)
        return false;
    file = MAX(file, files->len ? g_array_index(files, uint32_t, 0) : 0);
    g_autoptr(GHashTable) definitions = scanner_definitions_new();
    g_autoptr(Scanner) scanner = trail_scanner_open(prefix, file, definitions, error);
    g_auto(Arena) arena = {0};
    Event header;
    if (!scanner || !scanner_file_size(scanner, &scanner->limit, error) ||
        !scanner_next(scanner, &arena, &header, error))
        return false;
    *start = (Position){scanner->header.log.csn, file, 0};
    return true;
}
