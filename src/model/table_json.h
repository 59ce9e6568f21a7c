/* Table definitions as JSON, whole: for homes and exports. Members that are zero are left out, so a
 * new member does not change the format. */
#pragma once

#include "model/revision.h"
#include "model/text_json.h"

/* Its parents come back as names without columns, unless it is part of a catalog. */
json_t *table_to_json(const Table *table);
Table *table_from_json(const json_t *json, GError **error);

json_t *catalog_to_json(const Catalog *catalog);
Catalog *catalog_from_json(const json_t *json, GError **error);
/* For tables that are written and read one at a time: the catalog with an empty list of "tables",
 * and what joins them to their parents once they are all back in it. */
json_t *catalog_to_json_bare(const Catalog *catalog);
void catalog_link_parents(Catalog *catalog);

/* Its `after` must be there. */
json_t *revision_to_json(const Revision *revision);
Revision *revision_from_json(const json_t *json, GError **error);
