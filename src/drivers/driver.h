/* What the engine needs from a database. A driver is a few constant function tables and some
 * capability flags; a table that is NULL means that the engine cannot play that part.
 *
 * One thread uses a connection at a time. Every call that waits also watches the connection's
 * Stop. After ERROR_RETRY or ERROR_STOPPED a connection is good only for closing, which rolls back
 * what was open. `routes` is always an array of Route. */
#pragma once

#include "base/endpoint.h"
#include "base/stop.h"
#include "model/alteration.h"
#include "model/change.h"
#include "model/fit.h"
#include "model/handover.h"
#include "model/report.h"
#include "model/script.h"
#include "model/sink.h"

/* How the names of what is staged on a target begin. */
#define STAGE_PREFIX "lockstep_late_"

typedef struct Driver Driver;
typedef struct StageOps StageOps;   /* in stage.h */
typedef struct BrokerOps BrokerOps; /* in broker.h */

typedef enum {
    OPEN_READ,    /* a source, or either side of a comparison */
    OPEN_INSPECT, /* a target in preflight: changes nothing, and a missing file reads as empty */
    OPEN_WRITE,   /* a target, created if it is a file; bypasses triggers if it has the right */
    OPEN_CLIENT,  /* writes as any client: triggers act, and each commit and `clear` is whole */
} OpenMode;

/* Where a database departs from the SQL that is used on lockstep's own tables. Any may be zero. */
typedef struct {
    const char *bigint, *text; /* its names for those types */
    const char *varchar;       /* likewise, as a format of the size */
    const char *number;        /* the column of that name, where the word is reserved */
    const char *options;       /* end a CREATE TABLE */
    bool basic;                /* it may lack IF NOT EXISTS, and VALUES with several rows */
    bool keeps_savepoints;     /* it has no RELEASE SAVEPOINT, nor needs it */
} OwnSyntax;

/* The start of each driver's own connection structure. */
typedef struct {
    const Driver *driver;
    const Driver *origin;     /* of its tables' engine: `driver`, unless it reads an export */
    const Endpoint *endpoint; /* borrowed */
    Stop *stop;               /* borrowed */
    char *identity;         /* the same for this database across restarts and changes of address */
    char *instance;         /* the same for two open connections only if they reach one database */
    char *version;          /* "PostgreSQL 15.4" */
    const char *database;   /* what people put for a schema, in an engine without them */
    uint64_t session;       /* the server's number for this connection, if it has `blockers` */
    bool bypasses_triggers; /* targets: its writes fire no trigger, rule or foreign key */
    OwnSyntax own_syntax;
    /* How many connections may read its snapshot, itself included. The engine sets it before
     * `begin`, which lowers it if no more can be made to agree. */
    unsigned readers;
    /* It will `hold` one table at a time: `begin` need lock none, and each `hold` ends the last. */
    bool yields;
    bool spares_counters; /* for connection_read_definitions */
    bool sees_staged;     /* set by the engine: its catalog lists staged tables too */
    /* Set by the engine after connecting, if the connection serves a pipeline. */
    const char *pipeline;
    /* What a source that `succeeds` another adds to every CSN, or the last `branch` that was met.
     */
    Csn epoch;
    const char *spool; /* capture: a folder for transactions that have not committed yet */
    /* Capture: the barrier of the last `trace`. An unexplained change up to here will stay so, and
     * sets `stale` in its route's progress. */
    Csn known_at;
    /* For `look_back`: the reader notes here, by its interned name, each table that its log drops,
     * creates or renames, and whether it was there before the first of those. */
    GHashTable *moved;
} Connection;

/* What preflight is asked about. */
typedef struct {
    GPtrArray *routes;
    const char *pipeline; /* its name on both databases: "lockstep_" and hex digits; NULL: a copy */
    bool with_schema, with_data;
    bool native_schema;     /* the target has the same driver */
    const Catalog *catalog; /* the source's */
    Connection *source;
    bool first;           /* the target has not been taken over yet */
    bool replaces;        /* its tables will be dropped and created */
    bool clears;          /* target tables that exist may be emptied or dropped */
    bool parks_triggers;  /* as in JobOptions */
    bool fires_triggers;  /* likewise */
    bool needs_every_row; /* the target cannot work out what a foreign key does */
} Intent;

typedef enum {
    COMMIT_NOT,     /* the transaction stays open */
    COMMIT_LAZY,    /* visible at once, but a crash may lose it along with all that follows it */
    COMMIT_DURABLE, /* on disk, with everything committed before it */
} CommitMode;

/* Plain SQL, for lockstep's own tables. */
typedef struct {
    /* One statement with text parameters $1, $2, ... from a NULL-terminated array, or NULL for
     * none. Appends each result row to `rows`, if given, as a GStrv with "" for NULL. */
    bool (*query)(Connection *connection, const char *sql, const char *const *parameters,
                  GPtrArray *rows, GError **error);
    bool (*begin)(Connection *connection, GError **error);
    bool (*commit)(Connection *connection, CommitMode mode, GError **error);
    /* Does nothing if no transaction is open. */
    bool (*rollback)(Connection *connection, GError **error);

    /* lockstep's own table "x" is spelt `own_prefix` + "x", in SQL and as a Table's label. */
    const char *own_prefix;
    bool (*has_own_table)(Connection *connection, const char *name, bool *has, GError **error);
    /* Within a transaction: make and remove whatever those tables and apply need. May be NULL. */
    bool (*create_own_space)(Connection *connection, GError **error);
    bool (*drop_own_space)(Connection *connection, GError **error);
} SqlOps;

typedef struct {
    Catalog *(*read)(Connection *connection, GError **error);
    bool (*holds_rows)(Connection *connection, const Table *table, bool *holds, GError **error);
    /* Appends descriptions of what else dropping `tables` (an array of Table) would drop. */
    bool (*dependents)(Connection *connection, const GPtrArray *tables, GPtrArray *descriptions,
                       GError **error);
} CatalogOps;

/* Rows, sorted into buckets by a hash that their server computes. */
typedef struct {
    unsigned count; /* a power of two, and at least 8 */
    uint32_t seed;
    uint8_t *wanted; /* a bit for each, lowest first */
} Buckets;

typedef struct {
    uint64_t rows, sum; /* of their hashes, modulo 2^64 */
} BucketSum;

/* The rows that have one of some values in a column. A loose collation may add others. */
typedef struct {
    unsigned column;    /* an integer, a text or a UUID */
    GHashTable *values; /* a set of their texts, in ASCII */
} Lookup;

#define NOT_A_QUERY "the SQL must be one query that only reads, such as a SELECT"

/* A part of a table. Its bounds mean something only to the driver that split it. */
typedef struct {
    uint64_t start, end;   /* all zero: the whole table */
    const char *condition; /* interned */
    /* The engine may narrow a `read`: to the wanted buckets, or a whole table's to a lookup. */
    const Buckets *buckets;
    const Lookup *lookup;
    Csn as_of; /* with `flashes_back`: read as of this instead of the snapshot's cut; or 0 */
} Chunk;

typedef struct {
    /* Starts a consistent read of `tables` (an array of Table), which lasts until the connection
     * is closed. With `cut`, it holds exactly the transactions up to the CSN stored there. */
    bool (*begin)(Connection *connection, const GPtrArray *tables, Csn *cut, GError **error);
    /* False if `begin` cannot be trusted with a cut outside a pipeline. May be NULL. */
    bool (*gives_cuts)(Connection *connection);
    /* Makes another connection read what `leader` reads. NULL if only one connection can. */
    bool (*join)(Connection *connection, const Connection *leader, GError **error);
    /* Fills in at most `count` chunks that hold each row once, and returns how many. May be NULL.
     */
    unsigned (*split)(Connection *connection, const Table *table, Chunk *chunks, unsigned count);
    /* Gives the sink the table's own rows (with its partitions', without its heirs'), as values
     * of the kinds in `table`. A stored value that is not of its kind, in a table that lockstep did
     * not fill, comes as bytes that equal no value of that kind. */
    bool (*read)(Connection *connection, const Table *table, Chunk chunk, RowSink *sink,
                 GError **error);
    /* Adds the chunk's rows to `sums`, one for each of its `buckets`, without fetching them. For
     * two tables whose columns have the same types and character sets, a bucket with equal sums has
     * equal rows. Equal rows may yet hash differently, as on unlike servers. May be NULL. */
    bool (*sum)(Connection *connection, const Table *table, Chunk chunk, BucketSum *sums,
                GError **error);

    /* Gives the sink the result of a user's query, in a read-only transaction of its own, on a
     * connection that serves nothing else afterwards. It sets `shape` before the first row. */
    bool (*select)(Connection *connection, const char *sql, Table **shape, RowSink *sink,
                   GError **error);

    /* A snapshot with a cut need not lock its tables for as long as it lasts, since a table can be
     * loaded under a later one. Then `hold` comes before each `read`, and sets `held` unless the
     * table has been rewritten since the cut or is locked; and `release` follows the last. May be
     * NULL. */
    bool (*hold)(Connection *connection, const Table *table, bool *held, GError **error);
    bool (*release)(Connection *connection, GError **error);
    /* On a connection without a snapshot: appends to a GArray of uint64_t the sessions for whose
     * locks another has waited for about a second. May be NULL. */
    bool (*blockers)(Connection *connection, GArray *sessions, GError **error);

    bool flashes_back; /* the database itself can read a table as of an earlier CSN */
} SnapshotOps;

/* A source's state of health. */
typedef struct {
    Csn end;           /* the log's durable end */
    uint64_t retained; /* bytes of log kept for the pipeline */
} LogStatus;

/* A table's definition and storage, as text that only its driver reads. */
typedef struct {
    uint64_t id;
    char *label;
    char *text;
} Fingerprint;

/* What has become of a followed table. */
typedef struct {
    /* Set by the engine: what the pipeline knows of it. */
    const Table *before;
    const char *fingerprint;
    const GPtrArray *revisions; /* Revision, traced earlier; the last ends in `before` */
    Csn valid_from;             /* as in Route */

    /* Set by the driver. NULL if nothing about the table has changed, indexes and defaults
     * included. Its `after` is the catalog's table that it has become, by identity and whatever its
     * name. */
    Revision *revision;
    /* Why altering the target would not give it the source's rows, as a static string, or NULL. */
    const char *reload;
} Trace;

/* The source as it is: the catalog and the fingerprints both held at `barrier`. */
typedef struct {
    const Catalog *catalog;
    const GPtrArray *fingerprints;
    Csn barrier;
    Csn known_at;                /* the `barrier` at which each trace's `before` held */
    const LogPosition *captured; /* the trail's end; no capture is running */
} Present;

typedef struct {
    /* Whether the source can be read, and followed if the intent names a pipeline. */
    bool (*check)(Connection *connection, const Intent *intent, Report *report, GError **error);
    /* Makes the source keep the tables' changes for the pipeline, from the position that it
     * returns in `arena`. It finishes what an interrupted call began. Where it numbers the log
     * itself, that position is past the connection's `known_at`. */
    bool (*prepare)(Connection *connection, const char *pipeline, const GPtrArray *routes,
                    Arena *arena, LogPosition *start, GError **error);
    /* Makes the source keep the changes of exactly these routes' tables under their present
     * definitions, for a pipeline that is prepared, and mends whatever it added for them that has
     * been lost or edited. Each transaction that commits after it returns is logged whole. It takes
     * back what a table no longer needs, and does nothing where all is well. NULL if the log has
     * every table anyway. */
    bool (*publish)(Connection *connection, const char *pipeline, const GPtrArray *routes,
                    GError **error);
    /* Moves a position from `prepare` back to `csn`, or with 0 to one before `time`. NULL if the
     * source keeps no log from before then. */
    bool (*go_back)(Connection *connection, Csn csn, int64_t time, Arena *arena, LogPosition *start,
                    GError **error);
    /* Makes the source log whole old rows of the routes' tables, for no pipeline in particular, or
     * ceases to ask for that. Both are NULL if `check` or `publish` sees to it. */
    bool (*log_whole_rows)(Connection *connection, const GPtrArray *routes, bool whole,
                           GError **error);
    bool (*logs_whole_rows)(Connection *connection, const Table *table, bool *whole,
                            GError **error);
    /* Undoes `prepare`, appending what it did to `actions`; with `dry_run`, what it would do. */
    bool (*teardown)(Connection *connection, const char *pipeline, bool dry_run, GPtrArray *actions,
                     GError **error);
    /* Appends the names of the pipelines that have something on this source. */
    bool (*list)(Connection *connection, GPtrArray *pipelines, GError **error);

    /* Reads the changes after `from` to the routes' `source` tables; ERROR_GAP if some are gone.
     * The reader borrows the connection. A change that a route's revisions cover comes under a
     * definition of the reader's own, with the names that its columns had, and without those that
     * the route leaves out. ERROR_SCHEMA comes before a change that none of this explains. */
    ChangeReader *(*open)(Connection *connection, const char *pipeline, const GPtrArray *routes,
                          const LogPosition *from, GError **error);
    /* As `open`, once: the source keeps no more log for the pipeline when the reader's process
     * ends, however it does. May be NULL. */
    ChangeReader *(*open_briefly)(Connection *connection, const char *pipeline,
                                  const GPtrArray *routes, const LogPosition *from, GError **error);
    /* As `open`, but it consumes nothing, may run beside capture, and leaves nothing behind. With a
     * `pipeline`, `from` is a boundary of its trail, perhaps with a higher CSN, and the caller
     * vouches that the tables were logged under their present definitions. Without, `from` has only
     * a CSN, and the driver proves that or fails. NULL if the log lacks old rows. */
    ChangeReader *(*look_back)(Connection *connection, const char *pipeline,
                               const GPtrArray *routes, const LogPosition *from, GError **error);
    /* Whether this server can go on from `from`, the trail's end, in place of the one with that
     * identity; ERROR_GAP if not. It will then get an `epoch` of at least that CSN, and a position
     * up to its epoch is a predecessor's. NULL if a successor has its predecessor's identity. */
    bool (*succeeds)(Connection *connection, const char *predecessor, const LogPosition *from,
                     GError **error);
    /* Where a successor shares its predecessor's CSNs up to a point: sets `branch` to the log that
     * the server writes, and `fork` to the last CSN that it shares with `from`'s, or CSN_NEVER if
     * they are one. `open` gives ERROR_SCHEMA until `epoch` is that branch. May be NULL. */
    bool (*branch)(Connection *connection, const LogPosition *from, Csn *branch, Csn *fork,
                   GError **error);
    /* Where `copy`, a promoted standby or a restored backup, left this source's history. `position`
     * comes as `prepare` gave it. It keeps a token only if reading can and must begin there. NULL
     * if the engine has no such copies. */
    bool (*find_fork)(Connection *connection, Connection *copy, Arena *arena, LogPosition *position,
                      GError **error);
    /* A CSN past every commit so far. Readers will soon give a boundary at or after it: an
     * EVENT_BARRIER if the log can carry one, which is acted on sooner. */
    bool (*barrier)(Connection *connection, Csn *csn, GError **error);
    /* Fails if the pipeline has lost its log, or must stop for the application's sake. */
    bool (*status)(Connection *connection, const char *pipeline, LogStatus *status, GError **error);

    /* Appends a Fingerprint for every table of the database. */
    bool (*fingerprints)(Connection *connection, const char *pipeline, GPtrArray *fingerprints,
                         GError **error);
    /* NULL if the table needs no `trace`; otherwise what changed, as a static string. */
    const char *(*compare)(const char *before, const char *after);
    /* Fills in a Trace for every followed table. */
    bool (*trace)(Connection *connection, const char *pipeline, const Present *present,
                  Trace *traces, size_t count, GError **error);
    /* Mends what a schema change did to the application's ability to write published tables. */
    bool (*protect)(Connection *connection, const char *pipeline, GError **error);

    const char *while_stopped; /* a sentence on what a stopped pipeline means for the source */
} SourceOps;

#define FACT_FIELDS 8

typedef struct {
    /* The source's whole schema in its own dialect, for a target with the same driver, as of the
     * connection's snapshot. It holds steps for every route, whatever `create` says, and nothing of
     * the catalog's other tables. `sequences_only` spares all but PHASE_SEQUENCES. May be NULL. */
    Script *(*extract)(Connection *source, const Catalog *catalog, const GPtrArray *routes,
                       bool sequences_only, GError **error);
    /* False if these routes need `convert` whatever the target. May be NULL. */
    bool (*can_extract)(const Connection *source, const GPtrArray *routes);
    /* Appends to `rows` what a target with the source's driver must know of that schema for its
     * check, as GStrv of at most FACT_FIELDS. May be NULL. */
    bool (*facts)(Connection *source, const GPtrArray *routes, GPtrArray *rows, GError **error);
    /* False if that target needs `convert` although it has the source's driver. May be NULL. */
    bool (*takes_extract)(const Connection *source, const Connection *target);
    /* The `selected` tables of another engine's routes, in this dialect. `target` is NULL for
     * `ddl`. */
    Script *(*convert)(const Catalog *catalog, const GPtrArray *routes, const Connection *target,
                       GError **error);
    /* The column that `convert` would make of that one of the route's `selected`, as a catalog
     * would describe it. Fails if the user's `target_type` is no type of this dialect. */
    bool (*map_column)(const Driver *driver, const Route *route, unsigned column, Column *target,
                       GError **error);
    /* Appends statements that give a column of the route's target table the nullability and the
     * default of `new`, and its `target_type` if that is set. May be NULL. */
    void (*alter_column)(GString *sql, const Route *route, const Column *old, const Column *new);
    /* What a script must be run under, for `ddl` to print first. */
    const char *preamble;
    /* Runs steps within the open transaction. A step of no table whose object exists already is
     * passed over, extras and all. What it could not carry is appended to `not_carried`. */
    bool (*run)(Connection *target, const Step *const *steps, size_t count, GPtrArray *not_carried,
                GError **error);
    /* Drops an array of Table, with their dependents, within the open transaction. */
    bool (*drop)(Connection *target, const GPtrArray *tables, GError **error);
} SchemaOps;

/* Changes to the tables of a target that is in use. */
typedef struct {
    /* A foreign key, or an expression, must be dropped before a column or an index that it uses is
     * changed. */
    bool rigid;
    bool orders_columns, renames_indexes;

    /* Until `leave`, locks are waited for only briefly, and no other session alters for the
     * pipeline: not even one whose process was killed. These may be NULL. */
    bool (*enter)(Connection *target, const char *pipeline, GError **error);
    bool (*leave)(Connection *target, const char *pipeline, GError **error);
    /* Makes the alterations in order, within the open transaction. Dropping a constraint or an
     * index that is gone does nothing. With `ddl_commits` it only appends to `statements`, for
     * `run`. */
    bool (*make)(Connection *target, const Alteration *alterations, size_t count,
                 GPtrArray *statements, GPtrArray *not_carried, GError **error);
    /* With `again`, the statement may have run already, though no later one has. */
    bool (*run)(Connection *target, const char *statement, bool again, GError **error);
    /* Lets the target's types hold what their namesakes do on a source with the same driver. `own`
     * is an array of the Tables that lockstep made and follows; a type that only others use is left
     * alone. May be NULL. */
    bool (*widen_types)(Connection *source, Connection *target, const GPtrArray *own,
                        GError **error);
    /* Likewise, lets the route's table take the rows that the source's does. May be NULL. */
    bool (*widen_table)(Connection *source, Connection *target, const Route *route, GError **error);
} AlterOps;

/* Changes of one kind to one table, which may be applied in any order. When there are several,
 * they have the same columns present, no two share a key, and none is a cascade, moves a key or
 * updates a keyless row. Unless it is a cascade or a truncation, each must touch exactly one row.
 */
typedef struct {
    const Table *table; /* the target's; it outlives the connection */
    const Change *const *changes;
    size_t count;
} ChangeSet;

/* The whole message of a change that found no row. */
#define NO_SUCH_ROW "the target has no such row"

/* Why the database refused something. */
typedef struct {
    char code[12];  /* its own number or SQLSTATE; empty if the error did not come from it */
    bool duplicate; /* of a primary or unique key */
} Diagnosis;

typedef struct {
    /* Whether the routes can be created, loaded and followed here. */
    bool (*check)(Connection *connection, const Intent *intent, Report *report, GError **error);
    /* NULL if an existing column holds every value of the source's, or refuses it with an error;
     * otherwise how it could change one silently, as a static string. */
    const char *(*accepts)(const Column *source, const Column *target);

    /* The check that values of `source` need once they have the kind of `target`, or NULL if that
     * holds them all as they are. `source->native` is zeroed unless it is this driver's. */
    ValueCheck (*value_check)(const Column *source, const Column *target);

    /* Empties an array of Table within the open transaction. With `ddl_commits` it may commit what
     * came before, and each table on its own, so record first that their rows are void. */
    bool (*clear)(Connection *connection, const GPtrArray *tables, GError **error);
    /* Loads rows within the open transaction: feed the sink, which the connection owns, then call
     * load_end. `whole` promises that lockstep made the table, that it is empty, and that this
     * transaction brings all its rows. `native` asks for a sink that takes the native format. */
    RowSink *(*load_begin)(Connection *connection, const Table *table, bool whole, bool native,
                           GError **error);
    bool (*load_end)(Connection *connection, GError **error);
    /* Gathers the planner's statistics. */
    bool (*analyze)(Connection *connection, const Table *table, GError **error);

    /* Applies the sets in order, beginning a transaction unless one is open, and commits only if
     * all went well. A refused or missing row gives ERROR_REJECTED, with the set's index in
     * `failed` (`count` if unknown), and the caller must roll back. */
    bool (*apply)(Connection *connection, const ChangeSet *sets, size_t count, CommitMode mode,
                  size_t *failed, GError **error);
    /* Within apply's open transaction: gives the sink the rows that equal the columns present in
     * `match`, as a cascade would find them. */
    bool (*find)(Connection *connection, const Table *table, const Value *match, RowSink *sink,
                 GError **error);
    /* For the error of the last `apply`. May be NULL. */
    Diagnosis (*diagnose)(const Connection *connection, const GError *error);
} TargetOps;

typedef struct {
    /* On the source. Sets `writer` to a phrase if a transaction that is still open has written one
     * of an array of Table. ERROR_FAILED if it has no right to know. */
    bool (*find_writer)(Connection *source, const GPtrArray *tables, char **writer, GError **error);
    /* Appends to a GArray of Grant, in order of account. NULL in an engine without accounts. */
    bool (*read_grants)(Connection *source, Handover *handover, GArray *grants, GError **error);
    /* Adds what would go on writing there once the application has left. May be NULL. */
    bool (*check_retired)(Connection *source, Report *report, GError **error);
    /* Adds WHEN_RETIRE and WHEN_RESTORE for the routes' triggers, if apply could not bypass them
     * there. May be NULL. */
    bool (*retire)(Connection *source, const Catalog *catalog, Handover *handover, GError **error);

    /* On the target. A statement that keeps chores from queueing long for a lock, or NULL. */
    const char *settings;
    /* Adds chores for the script's steps that it lacks, but for PHASE_SEQUENCES. */
    bool (*plan)(Connection *target, Handover *handover, GError **error);
    /* Adds chores that give accounts of the same names those rights, and statements for accounts
     * that are missing. NULL in an engine without accounts. */
    bool (*grant)(Connection *target, Handover *handover, const GArray *grants, GError **error);
    /* In an engine where `convert` makes a view of a partitioned table; otherwise NULL. */
    const char *(*quote_name)(const char *name);
    bool counts_only_keys; /* a counter must be the whole primary key */
} CutoverOps;

struct Driver {
    const char *dialect;        /* "postgres" */
    const char *const *schemes; /* NULL-terminated */
    const char *default_schema; /* NULL in an engine without schemas */
    size_t name_limit;          /* bytes; 0: none */
    bool counts_characters;     /* that limit is in characters instead */
    bool folds_names;           /* names that differ only in ASCII case are one name */
    bool schemas_are_users;     /* so another engine's default schema becomes the login's */
    bool single_writer;         /* only one connection can write at a time */
    bool omits_cascades;        /* its log may lack what foreign keys do: see Change.cascade */
    bool holds_misfits;         /* a column takes values of any kind */
    bool ddl_commits; /* a schema step commits by itself, so `run` must bear a repeated one */
    bool native_bulk; /* it has a bulk format that can pass through unparsed */

    /* Where these flags depend on the database, `connect` sets the connection's `driver` to a
     * variant, whose dialect is "SCHEME/...", and begins the identity with that and a colon. This
     * gives one that names tables alike, from either text, without connecting. May be NULL. */
    const Driver *(*variant)(const char *dialect);
    /* Where they depend only on the URL's user, this gives the variant instead. May be NULL. */
    const Driver *(*for_login)(const Endpoint *endpoint);
    /* Fills in all of Connection but the first three fields. */
    Connection *(*connect)(const Endpoint *endpoint, OpenMode mode, Stop *stop, GError **error);
    /* Frees the driver's part and the structure itself. */
    void (*close)(Connection *connection);

    const SqlOps *sql;
    const CatalogOps *catalog;
    const SnapshotOps *snapshot;
    const SchemaOps *schema;
    const AlterOps *alter;
    const SourceOps *source;
    const TargetOps *target;
    const CutoverOps *cutover;
    const StageOps *stage;
    const BrokerOps *broker; /* it takes messages, and its `connect` only refuses */
};

/* These fail with ERROR_USAGE if this build has no such driver. */
const Driver *driver_for_endpoint(const Endpoint *endpoint, GError **error);
const Driver *driver_for_dialect(const char *dialect, GError **error);
/* For a database that has been met before, and is not opened now. `identity` may be NULL. */
const Driver *driver_for_database(const Endpoint *endpoint, const char *identity, GError **error);
/* The driver of the database with that identity, or NULL if this build has none. */
const Driver *driver_for_identity(const char *identity);

/* An endpoint without a scheme is an Export's. */
Connection *connection_open(const Endpoint *endpoint, OpenMode mode, Stop *stop, GError **error);
void connection_close(Connection *connection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Connection, connection_close)
/* The catalog, for a caller who will not convert it to another engine. It lacks the counters'
 * `next_value` where those are costly to read, and the driver's own `convert` has no use for them.
 */
Catalog *connection_read_definitions(Connection *connection, GError **error);

/* For drivers: appends " IN (...)". `quote` makes a literal, which this frees. */
void lookup_append(GString *sql, const Lookup *lookup, const Table *table,
                   char *(*quote)(const char *text));

/* Arrays that own their elements. */
GPtrArray *rows_new(void);
GPtrArray *fingerprints_new(void);
void fingerprint_free(Fingerprint *fingerprint);
