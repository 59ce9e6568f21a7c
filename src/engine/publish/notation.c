#include "engine/publish/notation.h"

enum {
    SCHEMAS,
    DECIMALS,
    TIMES,
    INTERVALS,
    SKIPPED,
    SETTING_COUNT
};

const char *const notation_settings[SETTING_COUNT + 1] = {
    [SCHEMAS] = "schemas.enable",     [DECIMALS] = "decimal.handling.mode",
    [TIMES] = "time.precision.mode",  [INTERVALS] = "interval.handling.mode",
    [SKIPPED] = "skipped.operations",
};

static const char *const choices[SETTING_COUNT][4] = {
    [SCHEMAS] = {"false", "true"},       [DECIMALS] = {"string", "precise", "double"},
    [TIMES] = {"adaptive", "isostring"}, [INTERVALS] = {"string", "numeric"},
    [SKIPPED] = {"none", "t"},
};

bool notation_parse(GHashTable *settings, Notation *notation, GError **error)
{
    unsigned chosen[SETTING_COUNT] = {0};
    for (unsigned i = 0; i < SETTING_COUNT; i++) {
        const char *given = settings ? g_hash_table_lookup(settings, notation_settings[i]) : NULL;
        while (given && choices[i][chosen[i]] && !g_str_equal(given, choices[i][chosen[i]]))
            chosen[i]++;
        if (!choices[i][chosen[i]]) {
            g_autofree char *known = g_strjoinv(", ", (char **)choices[i]);
            return error_set(error, ERROR_USAGE, "%s must be one of: %s", notation_settings[i],
                             known);
        }
        /* With schemas the defaults are Debezium's. Without, they are the forms that need none. */
        if (!given && (i == DECIMALS || i == INTERVALS))
            chosen[i] = chosen[SCHEMAS];
    }
    *notation = (Notation){chosen[SCHEMAS], chosen[DECIMALS], chosen[TIMES], !chosen[INTERVALS],
                           chosen[SKIPPED]};
    return true;
}
