#include "base/error.h"

#include <errno.h>

#define FORMAT_ARGUMENTS(text, format)                                                             \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    g_autofree char *text = g_strdup_vprintf(format, arguments); /* NOLINT */                      \
    va_end(arguments)

GQuark lockstep_error_quark(void)
{
    return g_quark_from_static_string("lockstep");
}

bool error_set(GError **error, ErrorCode code, const char *format, ...)
{
    FORMAT_ARGUMENTS(text, format);
    g_set_error_literal(error, LOCKSTEP_ERROR, (int)code, text);
    return false;
}

bool error_set_errno(GError **error, const char *format, ...)
{
    int number = errno;
    FORMAT_ARGUMENTS(text, format);
    bool full = number == ENOSPC || number == EDQUOT;
    error_set(error, full ? ERROR_NO_SPACE : ERROR_FAILED, "%s: %s", text, g_strerror(number));
    return full && error_hint(error, "free some space on that disk");
}

bool error_hint(GError **error, const char *format, ...)
{
    FORMAT_ARGUMENTS(text, format);
    if (error && *error && !g_str_has_suffix((*error)->message, text)) {
        g_autofree char *message = (*error)->message;
        (*error)->message = g_strconcat(message, "\nhint: ", text, NULL);
    }
    return false;
}

bool error_context(GError **error, const char *format, ...)
{
    FORMAT_ARGUMENTS(text, format);
    g_prefix_error(error, "%s: ", text);
    return false;
}

bool error_pass(GError **error, GError **from)
{
    g_propagate_error(error, g_steal_pointer(from));
    return false;
}

bool error_is(const GError *error, ErrorCode code)
{
    return g_error_matches(error, LOCKSTEP_ERROR, (int)code);
}
