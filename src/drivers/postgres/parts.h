/* What the files of the PostgreSQL driver offer each other. driver.h has the contracts. */
#pragma once

#include "drivers/postgres/connection.h"

/* catalog.c */
Catalog *pg_catalog_read(Connection *connection, GError **error);
bool pg_holds_rows(Connection *connection, const Table *table, bool *holds, GError **error);

/* catalog_counters.c: sets the columns' `next_value`, within a transaction. `tables` is by OID. */
bool pg_read_counters(PgConnection *pg, const char *ids, GHashTable *tables, GError **error);

/* convert*.c */
Script *pg_convert(const Catalog *catalog, const GPtrArray *routes, const Connection *target,
                   GError **error);
bool pg_map_column(const Driver *driver, const Route *route, unsigned column, Column *target,
                   GError **error);

/* An SQL condition on an object of that catalog. */
#define PG_NOT_IN_EXTENSION(catalog, id)                                                           \
    "NOT EXISTS (SELECT FROM pg_depend e WHERE e.classid = '" catalog "'::regclass "               \
    "AND e.objid = " id " AND e.deptype = 'e')"
/* An SQL condition on that pg_attribute. From 18, old rows may break a NOT NULL. */
#define PG_NEVER_NULL(a)                                                                           \
    "(" a ".attnotnull AND (" a ".attrelid, " a ".attnum) NOT IN (SELECT conrelid, conkey[1]"      \
    " FROM pg_constraint WHERE contype = 'n' AND NOT convalidated AND conrelid <> 0))"
/* A recursive query "parts" of every user's type that is part of the type of a column a. */
#define PG_TYPE_PARTS(condition)                                                                   \
    "parts(root, part) AS (SELECT atttypid, atttypid FROM pg_attribute a"                          \
    " WHERE atttypid >= 16384 AND " condition " UNION SELECT root, inside FROM parts, pg_type t,"  \
    " unnest(ARRAY[t.typelem, t.typbasetype] || ARRAY(SELECT atttypid FROM pg_attribute"           \
    "  WHERE attrelid = t.typrelid UNION ALL SELECT CASE t.oid WHEN rngtypid THEN rngsubtype"      \
    "  ELSE rngtypid END FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid))) inside"          \
    " WHERE t.oid = part AND inside >= 16384)"
/* What decides the values of pg_type t, as text that compares between databases. */
#define PG_TYPE_DEFINITION                                                                         \
    "concat((SELECT E'enum\\n' || string_agg(to_json(enumlabel)::text, E'\\n' ORDER BY"            \
    " enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),"                                       \
    " format_type(nullif(t.typbasetype, 0), t.typtypmod),"                                         \
    " (SELECT rngsubtype::regtype FROM pg_range WHERE rngtypid = t.oid),"                          \
    " (SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ','"          \
    "  ORDER BY attnum) FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0"              \
    "  AND NOT attisdropped))"

/* namesakes.c */
bool pg_schema_facts(Connection *source, const GPtrArray *routes, GPtrArray *rows, GError **error);
bool pg_check_namesakes(PgConnection *target, const Intent *intent, Report *report, GError **error);

/* dependents.c */
bool pg_dependents(Connection *connection, const GPtrArray *tables, GPtrArray *descriptions,
                   GError **error);

/* schema_*.c */
extern const SchemaOps pg_schema_ops;
/* Adds the problems that would keep `extract` from working on this source. */
bool pg_schema_check(PgConnection *source, const Intent *intent, Report *report, GError **error);

/* snapshot.c */
extern const SnapshotOps pg_snapshot_ops;
/* Gives the sink the rows of a COPY TO STDOUT that has begun. */
bool pg_read_copy(PgConnection *pg, const Table *table, bool binary, RowSink *sink, GError **error);

/* select.c */
bool pg_select(Connection *connection, const char *sql, Table **shape, RowSink *sink,
               GError **error);

/* row_hash.c: appends a bigint expression. */
void pg_append_row_hash(GString *sql, const PgConnection *pg, const Table *table, uint32_t seed);

/* find.c */
bool pg_find(Connection *connection, const Table *table, const Value *match, RowSink *sink,
             GError **error);

/* check_source.c, check_target.c */
bool pg_check_source(Connection *connection, const Intent *intent, Report *report, GError **error);
bool pg_check_target(Connection *connection, const Intent *intent, Report *report, GError **error);
/* In these texts, %1, %2 and %3 stand for a result's first fields: table, role and schema. */
typedef struct {
    const char *problem, *fix;
} PgTableCheck;
/* After those three fields, a result has one for each check, true where it finds its problem. */
void pg_report_table_checks(const PGresult *result, const PgTableCheck *checks, size_t count,
                            Report *report);
const char *pg_accepts(const Column *source, const Column *target);

/* publication.c */
/* An SQL literal: the pattern of a pipeline's publication and slot. */
#define PG_OWN_NAME "'^lockstep_[0-9a-f]+$'"
/* Appends to a GArray of uint32_t the tables that are REPLICA IDENTITY FULL only for some
 * pipeline's sake, and to `identities` the letter that pg_class.relreplident had for each. */
bool pg_borrowed_identities(PgConnection *pg, GArray *ids, GString *identities, GError **error);
/* The routes' tables whose changes are published: an array of borrowed Table. */
GPtrArray *pg_published_tables(const GPtrArray *routes);
/* Appends the statements that pg_prepare would run. */
bool pg_prepare_statements(PgConnection *pg, const char *pipeline, const GPtrArray *routes,
                           GPtrArray *statements, GError **error);
bool pg_prepare(Connection *connection, const char *pipeline, const GPtrArray *routes, Arena *arena,
                LogPosition *start, GError **error);
bool pg_publish(Connection *connection, const char *pipeline, const GPtrArray *routes,
                GError **error);
/* ERROR_SCHEMA if a published table has lost its key. Cheap enough to ask far more often than for
 * fingerprints. */
bool pg_check_identities(PgConnection *pg, const char *pipeline, GError **error);
bool pg_protect(Connection *connection, const char *pipeline, GError **error);
bool pg_log_whole_rows(Connection *connection, const GPtrArray *routes, bool whole, GError **error);
bool pg_logs_whole_rows(Connection *connection, const Table *table, bool *whole, GError **error);
bool pg_teardown(Connection *connection, const char *pipeline, bool dry_run, GPtrArray *actions,
                 GError **error);
bool pg_list_pipelines(Connection *connection, GPtrArray *pipelines, GError **error);

/* slot.c */
typedef uint64_t Lsn;
#define LSN_FORMAT "%X/%X"
#define LSN_ARGUMENTS(lsn) (unsigned)((lsn) >> 32), (unsigned)(lsn)
LogPosition pg_log_position(Arena *arena, Csn csn, uint32_t timeline, Lsn restart);
Lsn pg_parse_lsn(const char *text);
Lsn pg_restart_lsn(const LogPosition *position);
/* From this version, standbys can keep a copy of a slot. */
#define PG_FAILOVER_VERSION 170000
char *pg_slot_statement(const PgConnection *pg, const char *name, bool temporary);
/* Creates a slot over a replication session. It is temporary, and exports its snapshot, if
 * `snapshot` is given. */
bool pg_slot_create(PgConnection *replication, const char *name, Lsn *consistent, char **snapshot,
                    GError **error);
typedef struct {
    uint32_t timeline; /* the server's */
    Lsn end;           /* of its durable WAL */
    Lsn restart, confirmed;
    bool temporary;
} SlotState;
/* Over a replication session: fills in `timeline` and `end`. */
bool pg_identify_system(PgConnection *replication, SlotState *state, GError **error);
/* Fills in all, and proves that the slot can continue from that position without a gap. */
bool pg_slot_verify(PgConnection *replication, const char *name, uint32_t timeline, Lsn from,
                    SlotState *state, GError **error);
/* Where the server's present timeline, `current`, began; 0 for the first. */
bool pg_last_fork(PgConnection *replication, uint32_t current, Lsn *fork, GError **error);
bool pg_branch(Connection *connection, const LogPosition *from, Csn *branch, Csn *fork,
               GError **error);
bool pg_barrier(Connection *connection, Csn *csn, GError **error);
bool pg_log_status(Connection *connection, const char *pipeline, LogStatus *status, GError **error);
/* An SQL condition: the server would take lockstep for a synchronous standby. */
#define PG_WOULD_BE_STANDBY                                                                        \
    "current_setting('synchronous_standby_names') ~* '\\*|\\m" PG_APPLICATION_NAME "\\M'"
#define PG_STANDBY_FIX "name the real standbys in synchronous_standby_names instead of '*'"
#define PG_BARRIER_PREFIX "lockstep"

/* stream.c */
ChangeReader *pg_stream_open(Connection *connection, const char *pipeline, const GPtrArray *routes,
                             const LogPosition *from, GError **error);
/* The same for any slot, over a replication session that it takes. It borrows the names. */
ChangeReader *pg_stream_over(PgConnection *replication, const char *slot, const char *publication,
                             const GPtrArray *routes, const LogPosition *from, Csn known_at,
                             GError **error);

/* past.c */
/* What pg_look_back needs to know: read before a slot is made, and logged after. */
char *pg_describe_start(PgConnection *pg, const char *pipeline, GError **error);
bool pg_mark_start(PgConnection *pg, const char *description, GError **error);
ChangeReader *pg_open_briefly(Connection *connection, const char *pipeline, const GPtrArray *routes,
                              const LogPosition *from, GError **error);
ChangeReader *pg_look_back(Connection *connection, const char *pipeline, const GPtrArray *routes,
                           const LogPosition *from, GError **error);

/* fingerprint.c */
bool pg_fingerprints(Connection *connection, const char *pipeline, GPtrArray *fingerprints,
                     GError **error);
const char *pg_fingerprint_compare(const char *before, const char *after);
/* SQL conditions on pg_class c and pg_index i: the index can identify rows in the stream, and the
 * order of preference among those that can. */
#define PG_USABLE_KEY                                                                              \
    "i.indisunique AND i.indimmediate AND i.indisvalid AND i.indpred IS NULL "                     \
    "AND i.indexprs IS NULL AND NOT EXISTS (SELECT FROM pg_attribute k "                           \
    "WHERE k.attrelid = i.indrelid AND k.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1]) "  \
    "AND (NOT " PG_NEVER_NULL(                                                                     \
        "k") " OR k.attgenerated <> '' OR k.attcollation <> i.indcollation["                       \
             "array_position(i.indkey::int2[], k.attnum)])) AND NOT i.indclass::oid[] && "         \
             "ARRAY(SELECT oid FROM pg_opclass WHERE NOT opcdefault)"
/* The identities that lockstep has replaced with FULL: see publication.c. */
#define PG_BORROWED                                                                                \
    "(SELECT p.pubname, m[1]::oid relid, m[2] letter, m[3]::oid index FROM pg_publication p,"      \
    " regexp_matches(obj_description(p.oid, 'pg_publication'),"                                    \
    " '(\\d{1,10})=([dni])(\\d{1,10})', 'g') m WHERE p.pubname ~ " PG_OWN_NAME ")"
/* A table keeps its key while its identity is borrowed. */
#define PG_KEY_ORDER                                                                               \
    "(i.indisreplident OR i.indexrelid IN (SELECT index FROM " PG_BORROWED " b JOIN pg_class t"    \
    " ON t.oid = relid AND t.relreplident = 'f')) DESC, i.indisprimary DESC, i.indnkeyatts,"       \
    " i.indkey::text"
/* An SQL condition on pg_class c: the stream would not say which row an update or delete means. */
#define PG_NEEDS_FULL_IDENTITY                                                                     \
    "(c.relreplident <> 'f' AND NOT EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid "      \
    "AND (c.relreplident = 'd' AND i.indisprimary OR c.relreplident = 'i' AND i.indisreplident) "  \
    "AND " PG_USABLE_KEY "))"

/* The same, or its filter needs that; `ids` is the parameter with pg_filtered_ids. */
#define PG_WANTS_FULL_IDENTITY(ids)                                                                \
    "(c.relreplident <> 'f' AND c.oid = ANY (" ids "::oid[]) OR " PG_NEEDS_FULL_IDENTITY ")"
/* The tables whose filters need whole old rows, as an array of OIDs. */
char *pg_filtered_ids(const GPtrArray *routes);

/* fork.c */
bool pg_find_fork(Connection *source, Connection *copy, Arena *arena, LogPosition *position,
                  GError **error);

/* trace.c */
bool pg_trace(Connection *connection, const char *pipeline, const Present *present, Trace *traces,
              size_t count, GError **error);

/* fit.c */
ValueCheck pg_value_check(const Column *source, const Column *target);

/* alter.c */
void pg_alter_column(GString *sql, const Route *route, const Column *old, const Column *new);

/* load.c */
RowSink *pg_load_begin(Connection *connection, const Table *table, bool whole, bool native,
                       GError **error);
bool pg_load_end(Connection *connection, GError **error);
void pg_loader_free(struct PgLoader *loader);
/* One statement that empties an array of Table. */
char *pg_clear_statement(const GPtrArray *tables);
bool pg_clear(Connection *connection, const GPtrArray *tables, GError **error);
bool pg_analyze(Connection *connection, const Table *table, GError **error);

/* apply.c */
bool pg_apply(Connection *connection, const ChangeSet *sets, size_t count, CommitMode mode,
              size_t *failed, GError **error);
void pg_applier_free(struct PgApplier *applier);
/* The function that fails a statement which touched the wrong number of rows. */
#define PG_ROW_COUNT_FUNCTION PG_OWN_SCHEMA ".wrong_row_count"
#define PG_ROW_COUNT_SQLSTATE "LK001"

/* stage*.c */
extern const StageOps pg_stage_ops;
