/* Asks a pipeline, running or not, to add, reload or remove tables. */
#pragma once

#include "engine/revise/revise.h"
#include "service/channel.h"

/* Returns once the home holds the change, and appends what will happen to `news`. */
bool edit_request(Home *home, const Edit *edit, GPtrArray *news, bool *running, Stop *stop,
                  GError **error);
/* The running pipeline's side. */
void edit_from_request(const json_t *request, Edit *edit);
