/* Macros: MACRO #name [PARAMS (#a, #b)] BEGIN body END; and calls such as #name(x, y). A body may
 * be any fragment, so substitution works on text, ahead of the lexer. */
#pragma once

#include "plan/parameters/input.h"

typedef struct {
    GHashTable *by_name;
    char mark; /* '#', or what MACROCHAR said */
} Macros;

void macros_init(Macros *macros);
void macros_clear(Macros *macros);

/* Reads a definition, from just after the word MACRO. */
bool macros_define(Macros *macros, Input *input, GError **error);
/* True if `at` is the mark followed by a name; and, for the second, that of a defined macro. */
bool macros_look_like_call(const Macros *macros, const char *at);
bool macros_is_call(const Macros *macros, const char *at);
/* Replaces the call that the input is at by the macro's body. */
bool macros_expand(const Macros *macros, Input *input, GError **error);
