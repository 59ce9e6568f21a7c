/* The registry's tables, as they are stored, and the way to them. */
#pragma once

#include "service/groups/registry_parts.h"

#define REGISTRY_FORMAT 2

/* One period of one TableStatistics. */
typedef struct {
    char *name;
    uint64_t number, period;
    char *source, *target, *output;
    uint64_t since;
    Tally tally;
} TallyRecord;

typedef struct {
    char *id; /* the other two together */
    char *source, *pattern;
} TrandataRecord;

extern const StoreTable groups_table, trails_table, statuses_table, tallies_table, trandata_table;

struct Registry {
    const Home *home;
    Store *store; /* NULL while there is no file */
};

/* The rows whose `column` is `value`, or with NULL all. */
GArray *registry_read(Registry *registry, const StoreTable *table, GDestroyNotify clear,
                      const char *column, const char *value, GError **error);
/* As store_begin. It makes the file if there is none. */
bool registry_begin(Registry *registry, StoreAccess access, GError **error);
bool group_check_not_of_sync(const GroupRecord *group, GError **error);
/* Within a transaction: the write checkpoints of an Extract's trails. */
bool registry_save_trails(Registry *registry, const char *name, const GArray *trails,
                          GError **error);
