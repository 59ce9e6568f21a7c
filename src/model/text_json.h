/* Any text as JSON. A name that is not UTF-8, as SQLite allows, goes as {"base64": ...}. So do
 * values. */
#pragma once

#include <glib.h>
#include <jansson.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

json_t *bytes_to_json(const char *data, size_t size);
json_t *text_to_json(const char *text);
json_t *texts_to_json(const char *const *texts, size_t count);

/* NUL-terminated; NULL if `json` is neither form. */
char *bytes_from_json(const json_t *json, size_t *size);
/* The same, interned. */
const char *text_from_json(const json_t *json);

/* For people and their tools: a string, with invalid UTF-8 replaced, or null. */
json_t *text_shown_in_json(const char *text);
