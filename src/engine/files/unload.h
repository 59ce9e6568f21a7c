/* Unloading: plain CSV files for other programs' loaders, with no manifest. */
#pragma once

#include "drivers/csv/writer.h"
#include "engine/job.h"

/* What a user has asked for. The lists are NULL-terminated, or NULL. */
typedef struct {
    char **schemas, **tables, **excluded_columns;
    const char *database; /* stands for the schema in an engine that has none */
    /* The files are for this pipeline's target: they get its tables, rows, columns and values. */
    const Plan *pipeline;
    const Driver *target_driver;
    CsvStyle style;
    bool header;
} Unload;

/* Gives a job that has no plan yet its routes. Returns the name, without .csv, that each is to be
 * written under: a table from Route to an interned string. */
GHashTable *unload_choose(const Unload *unload, Job *job, Connection *source, GError **error);
/* Writes those routes' files to the current folder, where they appear only once all are whole. It
 * takes over `leader`, which holds the snapshot. */
bool unload_tables(const Unload *unload, Job *job, GHashTable *names, Connection *leader,
                   GError **error);
/* Writes the result of a user's query to standard output. */
bool unload_query(const Unload *unload, Connection *source, const char *sql, GError **error);
