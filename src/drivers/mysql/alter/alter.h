/* What the files of this folder offer each other, and the driver. */
#pragma once

#include "drivers/mysql/session/connection.h"

extern const AlterOps my_alter_ops;

/* Appends a column's definition. `value` is SQL for a default in place of its own, or NULL. */
void my_append_definition(GString *sql, const Column *column, const char *value);
/* Appends text as value_append_text writes it, as a literal for that column. */
void my_append_constant(GString *sql, const Column *column, const char *text);

/* Adds the ranges and lists that the source's table has gained. */
bool my_widen_table(Connection *source, Connection *target, const Route *route, GError **error);
