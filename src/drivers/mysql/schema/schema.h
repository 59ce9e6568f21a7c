/* What the parts of the native schema copier share. */
#pragma once

#include "drivers/mysql/parts.h"

/* A stored program's step is its settings, the program between these two lines, and then
 * MY_SCHEMA_SETTINGS: the form in which the mysql client takes it. */
#define MY_PROGRAM_SETTINGS "SET SESSION sql_mode = "
#define MY_PROGRAM_START "\nDELIMITER ;;\n"
#define MY_PROGRAM_END "\n;;\nDELIMITER ;\n"
/* The step for the database's default collation is this, the collation's name and a semicolon. */
#define MY_SET_COLLATION "ALTER DATABASE COLLATE = "
#define MY_SCHEMA_SETTINGS                                                                         \
    "SET sql_mode = '" MY_SQL_MODE "', collation_connection = utf8mb4_bin, time_zone = '+00:00';"

typedef struct {
    MyConnection *my;
    Script *script;
    GHashTable *objects; /* the names of the source's tables, views, sequences and routines */
    GHashTable *routes;  /* by the source table's name */
    GHashTable *absent;  /* the names of tables and views that the target lacks, or has renamed */
} Extraction;

bool my_extract_tables(const Extraction *extraction, const GPtrArray *routes, GError **error);
bool my_extract_views(const Extraction *extraction, GError **error);
bool my_extract_programs(const Extraction *extraction, GError **error);

/* The SQL of a step that makes this trigger again, on that table. */
char *my_trigger_step(MyConnection *my, const char *name, const char *table, GError **error);
/* Without the source database's name before its own objects, so that on the target it means the
 * target's. */
char *my_localize(const Extraction *extraction, const char *sql);
/* A column of the route that `sql` names although it is excluded, or NULL. */
const char *my_excluded_column_in(const Route *route, const char *sql);

Script *my_convert(const Catalog *catalog, const GPtrArray *routes, const Connection *target,
                   GError **error);
bool my_map_column(const Driver *driver, const Route *route, unsigned column, Column *target,
                   GError **error);
bool my_schema_run(Connection *target, const Step *const *steps, size_t count,
                   GPtrArray *not_carried, GError **error);
bool my_schema_drop(Connection *target, const GPtrArray *tables, GError **error);
bool my_schema_facts(Connection *source, const GPtrArray *routes, GPtrArray *rows, GError **error);
bool my_takes_extract(const Connection *source, const Connection *target);
