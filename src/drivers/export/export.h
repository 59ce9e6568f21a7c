/* An export is a folder: files of rows, and a manifest that describes them. docs/export.md
 * specifies both. */
#pragma once

#include "drivers/driver.h"
#include "model/table_json.h"

#define EXPORT_MANIFEST "manifest.json"

typedef enum {
    FORMAT_DUMP,
    FORMAT_CSV,
} ExportFormat;

/* Strings here are interned. */
typedef struct {
    const char *name; /* within the folder */
    uint64_t rows, bytes;
    const char *checksum;
} ExportFile;

typedef struct {
    Table *table;     /* as it was selected */
    Table *stored;    /* the columns that its files have; NULL if only its definition was wanted */
    Csn cut;          /* 0 if the source gave none */
    unsigned edition; /* of its route, in a pipeline */
    GArray *files;    /* ExportFile */
} ExportTable;

typedef struct Export {
    Endpoint endpoint; /* opens it as a source */
    const char *folder;
    const char *id;
    const char *pipeline; /* that made it, or NULL */
    ExportFormat format;
    const Driver *origin;
    const char *identity, *version; /* as in the source's Connection */
    GPtrArray *tables;              /* ExportTable */
    GHashTable *by_id;
    /* What the source said of its schema: see export_describe_schema. */
    json_t *schema;
} Export;

/* manifest.c */
Export *export_new(const char *folder, ExportFormat format, const Connection *source);
void export_free(Export *export);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Export, export_free)
/* Without files yet. */
ExportTable *export_add_table(Export *export, const Table *table, bool with_rows, Csn cut);
/* By the table's id; NULL if it is not there. */
ExportTable *export_find(const Export *export, const Table *table);
uint64_t export_table_rows(const ExportTable *table);
/* The latest of its tables' cuts. */
Csn export_cut(const Export *export);

/* Reads the folder's manifest. */
Export *export_open(const char *folder, GError **error);
/* The same for a manifest that lies elsewhere. */
Export *export_read_manifest(const char *path, const char *folder, GError **error);
bool export_write_manifest(const Export *export, const char *path, GError **error);

/* rows.c */
/* Fails unless the table's files are as the manifest says. */
bool export_check_files(const Export *export, const ExportTable *table, Stop *stop, GError **error);
/* True if the folder has files of those names. */
bool export_has_files(const Export *export, const ExportTable *table);

/* source.c */
/* Keeps what an import will ask the source. `routes` lead to the export's tables; with NULL, it
 * keeps no statements. `source` holds the snapshot. */
bool export_describe_schema(Export *export, Connection *source, const Catalog *catalog,
                            const GPtrArray *routes, GError **error);
