/* The settings that say how messages are written. */
#pragma once

#include "base/error.h"

typedef enum {
    DECIMALS_STRING,
    DECIMALS_PRECISE,
    DECIMALS_DOUBLE,
} DecimalMode;

/* The choices that Debezium and its converter offer. */
typedef struct {
    bool schemas; /* each message carries its own, and no value may stray from it */
    DecimalMode decimals;
    bool iso_times, iso_intervals;
    bool skips_truncations;
} Notation;

/* The names of its settings; NULL-terminated. */
extern const char *const notation_settings[];
/* `settings` holds texts by name, and may be NULL. */
bool notation_parse(GHashTable *settings, Notation *notation, GError **error);
