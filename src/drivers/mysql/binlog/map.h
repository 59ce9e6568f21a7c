/* A table map says how the columns of the rows that follow are stored. By default it has neither
 * their names nor their signs, so those come from the catalog, which it must agree with. */
#pragma once

#include "drivers/mysql/binlog/schema.h"
#include "drivers/mysql/binlog/values/value.h"

enum {
    TABLE_ID_SIZE = 6
};

typedef struct {
    uint64_t id;
    GBytes *body;
    const Watched *table; /* NULL: passed over */
    bool agrees;          /* with the catalog; otherwise it has no fields */
    unsigned field_count, json_count;
    Field *fields;
} TableMap;

/* Reads up to the table's name. NULL if it is in another database. */
const char *table_map_name(const BinlogSchema *schema, Cursor *body);
TableMap *table_map_read(const BinlogSchema *schema, Cursor body, GError **error);
void table_map_free(TableMap *map);
/* For a map that does not agree. Returns false. */
bool table_map_fail(const BinlogSchema *schema, const TableMap *map, GError **error);
