/* What the parts of the catalog reader share. */
#pragma once

#include "drivers/mysql/connection.h"

/* These fill in `tables`, a map from names to Table. */
bool my_catalog_read_columns(MyConnection *my, GHashTable *tables, GError **error);
bool my_catalog_read_constraints(MyConnection *my, GHashTable *tables, GError **error);

/* An expression from information_schema as SQL, interned. MySQL escapes it once too often. */
const char *my_catalog_expression(const MyConnection *my, const char *text);
