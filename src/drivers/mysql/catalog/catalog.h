/* What the parts of the catalog reader share. */
#pragma once

#include "drivers/mysql/session/connection.h"

/* As my_select, for information_schema. MariaDB leaves out a table that it cannot open just now,
 * and only warns; this gives ERROR_RETRY instead. */
MYSQL_RES *my_catalog_select(MyConnection *my, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* These fill in `tables`, a map from names to Table. */
bool my_catalog_read_columns(MyConnection *my, GHashTable *tables, GError **error);
bool my_catalog_read_constraints(MyConnection *my, GHashTable *tables, GError **error);
/* Reads again what information_schema may have garbled. */
bool my_catalog_make_exact(MyConnection *my, Table *table, GError **error);
/* True if a label's question mark may stand for another character. */
bool my_labels_are_doubtful(const Column *column);
/* Appends each to `texts`, with the bytes as the server has them, which need not be UTF-8. */
bool my_show_create_tables(MyConnection *my, Table *const *tables, unsigned count, GPtrArray *texts,
                           GError **error);

/* From the SQL after DEFAULT. */
void my_catalog_set_default(Column *column, const char *text);
/* An expression from information_schema as SQL, interned. MySQL escapes it once too often. */
const char *my_catalog_expression(const MyConnection *my, const char *text);
