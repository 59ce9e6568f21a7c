/* A group's discard file. An entry is written before its transaction commits, and taken out again
 * if that does not happen, so each stands once. Only writing may be done by several threads. */
#pragma once

#include "plan/formula/facts.h"
#include "plan/settings.h"

typedef struct Discards Discards;

/* Borrows the settings. `path` is for a file that they do not name. What the group's last run wrote
 * about transactions after `applied` is taken out. */
Discards *discards_open(const DiscardSettings *settings, const char *path, const char *group,
                        Csn applied, GError **error);
void discards_free(Discards *discards);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Discards, discards_free)

/* Appends an entry to a text. `change` may be NULL. */
void discards_describe(GString *entries, const Facts *facts, const char *what, const char *reason,
                       const Change *change);
/* Writes entries, durably. Fails if the file would pass its limit. */
bool discards_write(Discards *discards, const char *entries, size_t size, GError **error);
/* Keeps the entries so far from being taken out. */
bool discards_seal(Discards *discards, GError **error);
/* Takes out this run's entries about transactions after `applied`. */
bool discards_rewind(Discards *discards, Csn applied, GError **error);
