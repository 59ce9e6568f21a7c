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

/* Indents any line that would pass for a hint. */
static char *without_hints(const char *text)
{
    GString *plain = g_string_new(text);
    g_string_replace(plain, "\nhint: ", "\n hint: ", 0);
    return g_string_free(plain, FALSE);
}

bool error_set_text(GError **error, ErrorCode code, const char *text)
{
    g_autofree char *plain = without_hints(text);
    g_set_error_literal(error, LOCKSTEP_ERROR, (int)code, plain);
    return false;
}

bool error_set(GError **error, ErrorCode code, const char *format, ...)
{
    FORMAT_ARGUMENTS(text, format);
    if (!g_str_equal(format, "%s"))
        return error_set_text(error, code, text);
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
    g_autofree char *plain = without_hints(text);
    if (error && *error && !g_str_has_suffix((*error)->message, plain)) {
        g_autofree char *message = (*error)->message;
        (*error)->message = g_strconcat(message, "\nhint: ", plain, NULL);
    }
    return false;
}

bool error_context(GError **error, const char *format, ...)
{
    FORMAT_ARGUMENTS(text, format);
    g_autofree char *plain = without_hints(text);
    g_prefix_error(error, "%s: ", plain);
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
