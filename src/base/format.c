#include "base/format.h"

bool format_check(const char *what, uint64_t found, unsigned known, GError **error)
{
    if (found <= known)
        return true;
    error_set(error, ERROR_FAILED,
              "%s has format version %" G_GUINT64_FORMAT
              ", and this lockstep reads up to version %u",
              what, found, known);
    return error_hint(error, "use the newer lockstep that wrote it");
}
