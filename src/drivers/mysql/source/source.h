/* What the files of this folder offer each other. driver.h has the contracts. */
#pragma once

#include "drivers/mysql/binlog/place.h"
#include "drivers/mysql/binlog/schema.h"
#include "drivers/mysql/parts.h"
#include "drivers/mysql/source/dump.h"

/* source.c */
typedef struct {
    char *name;
    uint32_t number;
    uint64_t size;
} BinlogFile;

/* MySQL: a row for each source that it replicates. */
MYSQL_RES *source_replica_status(MyConnection *my, GError **error);
/* The files that the server has, oldest first; at least one. */
GArray *source_list_files(MyConnection *my, GError **error);
/* The value of a global variable, interned; "" if the server has none of that name. */
const char *source_variable(MyConnection *my, const char *name, GError **error);
/* Fills in the place's `server`, and its `gtids` with those that are committed, if it has them. */
bool source_describe(MyConnection *my, BinlogPlace *place, GError **error);

/* start.c */
bool source_prepare(Connection *connection, const char *pipeline, const GPtrArray *routes,
                    Arena *arena, LogPosition *start, GError **error);

/* schema.c */
BinlogSchema *source_schema_new(MyConnection *my, const Catalog *catalog, const GPtrArray *routes,
                                GError **error);
bool source_load_charsets(MyConnection *my, BinlogSchema *schema, GError **error);
/* Fills in what the schema's `spelt` lacks, from the rows that the tables hold now. */
bool source_scan_spellings(MyConnection *my, BinlogSchema *schema, GError **error);

/* check.c */
bool source_check(Connection *connection, const Intent *intent, Report *report, GError **error);

/* resume.c */
/* A dump that goes on from the place of the position with that CSN, or ERROR_GAP. It gives the
 * place its epoch, and moves it to this server if it was a predecessor's. */
Dump *source_open_dump(MyConnection *my, const char *pipeline, Csn after, BinlogPlace *place,
                       bool *by_gtid, GError **error);
bool source_succeeds(Connection *connection, const char *predecessor, const LogPosition *from,
                     GError **error);
/* ERROR_GAP unless the server, described in `now`, has logged all of the place's GTIDs. */
bool source_has_transactions(MyConnection *my, const BinlogPlace *now, const BinlogPlace *place,
                             GError **error);

/* fork.c */
bool source_find_fork(Connection *source, Connection *copy, Arena *arena, LogPosition *position,
                      GError **error);

/* stream.c */
ChangeReader *source_stream_open(Connection *connection, const char *pipeline,
                                 const GPtrArray *routes, const LogPosition *from, GError **error);
/* The same. Unless the caller `applies` the changes, spellings and indexes do not matter. */
ChangeReader *source_stream_start(Connection *connection, const char *pipeline,
                                  const GPtrArray *routes, const LogPosition *from, bool applies,
                                  GError **error);
/* The CSN that this process's reader of the pipeline has made durable, or 0. */
Csn source_stream_confirmed(const char *pipeline);

/* past.c */
bool source_go_back(Connection *connection, Csn csn, int64_t time, Arena *arena, LogPosition *start,
                    GError **error);
ChangeReader *source_look_back(Connection *connection, const char *pipeline,
                               const GPtrArray *routes, const LogPosition *from, GError **error);

/* trace.c */
bool source_trace(Connection *connection, const char *pipeline, const Present *present,
                  Trace *traces, size_t count, GError **error);

/* fingerprint.c */
bool source_fingerprints(Connection *connection, const char *pipeline, GPtrArray *fingerprints,
                         GError **error);
const char *source_fingerprint_compare(const char *before, const char *after);
