/* An adapter turns rows of a source table into rows as its target holds them: it converts between
 * kinds, finds the values that the target cannot hold, and follows the user's rules for those.
 * Load, apply, verify and `check --data` all go through it, and so agree. */
#pragma once

#include "drivers/driver.h"

typedef struct Adapter Adapter;

/* A value that the target cannot hold. */
typedef struct {
    const Value *row; /* the source's */
    unsigned column;
    const char *reason; /* a static string */
    Value nearest;      /* NULL_VALUE if there is none */
    Value stored;       /* what the rule makes of it; absent if it must stop the job */
} BadValue;

static inline bool bad_value_stops(const BadValue *bad)
{
    return bad->stored.state == VALUE_ABSENT;
}

/* The kind in which values of `source` are written to `target`, a column from a catalog. */
ValueKind adapter_kind(const Driver *to, const Column *source, const Column *target);
/* True if `target`, which has that kind, may be unable to hold some value of `source`. */
bool adapter_may_refuse(const Driver *from, const Driver *to, const Column *source,
                        const Column *target);

/* For two tables with the same columns in the same order. NULL if rows need no adapting. It never
 * changes, so threads may share it. */
Adapter *adapter_new(const Driver *from, const Driver *to, const Table *source,
                     const Table *target);
void adapter_free(Adapter *adapter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Adapter, adapter_free)

/* Returns `count` rows in the target's form, which may borrow from `rows`, and appends to a GArray
 * of BadValue. A value that must stop the job comes out unlike any that the target holds. */
Value *adapter_rows(const Adapter *adapter, const Value *rows, size_t count, Arena *arena,
                    GArray *bad);
/* Adapts a change in place, leaving in `bad` just the values that stop it or that it writes anew.
 * Returns true if it has a key that rows with other keys on the source may share on the target. */
bool adapter_change(const Adapter *adapter, Change *change, Arena *arena, GArray *bad);

/* Appends "public.t (id = 5): born '0000-00-00' became NULL: there is no such date\n". */
void adapter_describe(const Adapter *adapter, const BadValue *bad, GString *out);
/* Appends "id = 5: '0000-00-00': there is no such date". */
void adapter_describe_sample(const Adapter *adapter, const BadValue *bad, GString *out);
/* The flags that would deal with the value. `loaded`: it is too late to choose another type. */
char *adapter_advice(const Adapter *adapter, const BadValue *bad, bool loaded);
/* Fails with ERROR_REJECTED if one of the values stops the job. */
bool adapter_passes(const Adapter *adapter, const GArray *bad, bool loaded, GError **error);
