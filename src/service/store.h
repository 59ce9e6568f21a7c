/* A store is a SQLite file of the home whose rows are read into, and written from, C structures. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* A column, and the member that holds it: a uint64_t, or a char * that the record owns. */
typedef struct {
    const char *column;
    size_t offset;
    bool text;
} Field;

/* clang-format off */
#define NUMBER_FIELD(Record, member) {#member, offsetof(Record, member), false}
#define TEXT_FIELD(Record, member) {#member, offsetof(Record, member), true}
/* clang-format on */

typedef struct {
    const char *name;
    const Field *fields; /* ended by a zeroed one */
    size_t record_size;
    const char *key; /* its columns; NULL if rows go by their numbers */
} StoreTable;

typedef struct Store Store;

/* Makes the file with its NULL-terminated `tables`, in `draft` first. `fill` may be NULL. It
 * appears whole or not at all, and leaves one that has appeared meanwhile as it is. */
bool store_create(const char *path, const char *draft, int format, const StoreTable *const *tables,
                  bool (*fill)(Store *store, void *context, GError **error), void *context,
                  GError **error);
Store *store_open(const char *path, int format, GError **error);
void store_close(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_close)

typedef enum {
    STORE_READ,
    STORE_LAZY,
    STORE_DURABLE,
} StoreAccess;

bool store_begin(Store *store, StoreAccess access, GError **error);
/* Commits if `ok`, and otherwise rolls back. Returns whether it committed. */
bool store_end(Store *store, bool ok, GError **error);

/* An array for the table's records, which frees their texts through `clear`. */
GArray *store_records_new(const StoreTable *table, GDestroyNotify clear);
void store_clear_record(const StoreTable *table, void *record);

/* `column`, unless it is NULL, must equal `value`. Rows come in the order of their keys. */
bool store_read(Store *store, const StoreTable *table, const char *column, const char *value,
                GArray *records, GError **error);
/* Reads the first such row over `record`. Without `found`, there must be one. */
bool store_read_one(Store *store, const StoreTable *table, const char *column, const char *value,
                    void *record, bool *found, GError **error);
/* Replaces the row with the record's key, or in a table without one, the row with that number. */
bool store_write(Store *store, const StoreTable *table, unsigned row, const void *record,
                 GError **error);
bool store_delete(Store *store, const StoreTable *table, const char *column, const char *value,
                  GError **error);

/* Frees *field and sets it to a copy of `text`; returns whether that changed it. */
bool state_set_text(char **field, const char *text);
