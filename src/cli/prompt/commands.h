/* What a prompt makes of its table of commands: finding one, HELP, and completion. */
#pragma once

#include "cli/prompt/prompt.h"

/* They follow the tool's own, and end with a zeroed one. */
extern const PromptCommand built_in_commands[];

char *command_usage(const PromptCommand *command);
/* Takes the command's words. NULL if they begin with none. */
const PromptCommand *commands_find(const Prompt *prompt, Words *words);
/* Sets the error for words that begin with no command, with the nearest one as its hint. */
bool commands_refuse(const Prompt *prompt, Words *words, GError **error);
bool commands_help(Prompt *prompt, Words *words, GError **error);
/* A Completer, whose context is the Prompt. */
void commands_complete(void *context, const char *before, const char *word, GPtrArray *candidates);
