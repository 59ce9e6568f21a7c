/* PostgreSQL as the source of a pipeline. driver.h has the contracts. */
#pragma once

#include "drivers/postgres/parts.h"

/* check.c */
bool pg_check_source(Connection *connection, const Intent *intent, Report *report, GError **error);

/* publication.c */
/* The routes' tables whose changes are published: an array of borrowed Table. */
GPtrArray *pg_published_tables(const GPtrArray *routes);
/* Appends the statements that pg_prepare would run. */
bool pg_prepare_statements(PgConnection *pg, const char *pipeline, const GPtrArray *routes,
                           GPtrArray *statements, GError **error);
bool pg_prepare(Connection *connection, const char *pipeline, const GPtrArray *routes, Arena *arena,
                LogPosition *start, GError **error);
bool pg_publish(Connection *connection, const char *pipeline, const GPtrArray *routes,
                GError **error);
bool pg_protect(Connection *connection, const char *pipeline, GError **error);
bool pg_log_whole_rows(Connection *connection, const GPtrArray *routes, bool whole, GError **error);
bool pg_teardown(Connection *connection, const char *pipeline, bool dry_run, GPtrArray *actions,
                 GError **error);
bool pg_list_pipelines(Connection *connection, GPtrArray *pipelines, GError **error);

/* identity.c. Tables come as arrays of OIDs. */
/* The tables whose filters need whole old rows, as an array of OIDs. */
char *pg_filtered_ids(const GPtrArray *routes);
/* Appends to a GArray of uint32_t the tables that are REPLICA IDENTITY FULL only for some
 * pipeline's sake, and to `identities` the letter that pg_class.relreplident had for each. */
bool pg_borrowed_identities(PgConnection *pg, GArray *ids, GString *identities, GError **error);
/* These append statements. The first makes FULL those that need it, of `ids` and of the tables that
 * the publication has already. */
bool pg_borrow_identities(PgConnection *pg, const char *pipeline, const char *ids,
                          const char *filtered, GPtrArray *statements, GError **error);
/* Gives their identities back to all but the `kept` tables, as they leave the publication. */
bool pg_restore_identities(PgConnection *pg, const char *pipeline, const char *kept,
                           GPtrArray *statements, GError **error);
/* Gives them back to those whose keys will do by now. */
bool pg_spare_identities(PgConnection *pg, const char *pipeline, const char *filtered,
                         GPtrArray *statements, GError **error);
/* ERROR_SCHEMA if a published table has lost its key. Cheap enough to ask far more often than for
 * fingerprints. */
bool pg_check_identities(PgConnection *pg, const char *pipeline, GError **error);
bool pg_logs_whole_rows(Connection *connection, const Table *table, bool *whole, GError **error);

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
typedef struct {
    uint32_t number;
    Lsn end; /* CSN_NEVER for the present one */
} Timeline;
/* The timelines that led to the server's `current` one, and last that one. */
GArray *pg_read_history(PgConnection *replication, uint32_t current, GError **error);
/* Where the server left `timeline`, or with 0 the last that it left; 0 if it never was on it. */
bool pg_timeline_end(PgConnection *replication, uint32_t current, uint32_t timeline, Lsn *end,
                     GError **error);
bool pg_branch(Connection *connection, const LogPosition *from, Csn *branch, Csn *fork,
               GError **error);
bool pg_barrier(Connection *connection, Csn *csn, GError **error);
bool pg_log_status(Connection *connection, const char *pipeline, LogStatus *status, GError **error);
/* An SQL condition: the server would take lockstep for a synchronous standby. */
#define PG_WOULD_BE_STANDBY                                                                        \
    "current_setting('synchronous_standby_names') ~* '\\*|\\m" PG_APPLICATION_NAME "\\M'"
#define PG_STANDBY_FIX "name the real standbys in synchronous_standby_names instead of '*'"
#define PG_BARRIER_PREFIX "lockstep"

/* stream/stream.c */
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

/* fork.c */
bool pg_find_fork(Connection *source, Connection *copy, Arena *arena, LogPosition *position,
                  GError **error);

/* trace.c */
bool pg_trace(Connection *connection, const char *pipeline, const Present *present, Trace *traces,
              size_t count, GError **error);
