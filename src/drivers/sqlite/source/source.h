/* SQLite as a source. SQLite keeps no log to read, so triggers write one: a table named after the
 * pipeline, whose rowids are the CSNs.
 *
 * Triggers do not run in the order of the changes: a foreign key's action, or another trigger, may
 * change a row again before ours hears of the first change. And REPLACE deletes rows without any
 * trigger. So the log holds not changes but facts, each read from the table and true when it was
 * written. The first fact on a row says how it stood before, and the reader makes a change of each
 * later one.
 *
 * A fact is a locator, which tells its row from all others, and then perhaps the row's values. It
 * takes as many rows of the log as that needs:
 *
 *   id INTEGER PRIMARY KEY, stamp (random), layout (its id), fact, v1, v2, ... */
#pragma once

#include "drivers/sqlite/parts.h"

/* What else a pipeline has on the source is named after it, with these. */
/* For each unique index, the row that a REPLACE may be deleting. Slot 0 notes LOG_FORMAT. */
#define SQLITE_SLOTS "_slots"
/* A row whose rowid goes from 2 to 1 if VACUUM renumbers rows. Its table is kept younger than those
 * that have triggers, so one that comes after it in sqlite_schema has been rebuilt. */
#define SQLITE_CANARY "_canary"
#define SQLITE_LOCK_FILE "%s-%s.lock" /* beside the database; the reader holds it */

#define LOG_FORMAT 1

/* The numbers are stored in logs. */
typedef enum {
    FACT_START = 0,   /* marks where a stream begins, or a snapshot's cut */
    FACT_BARRIER = 1, /* marks a barrier */
    FACT_MORE = 2,    /* continues the row before */
    FACT_PRESENT = 3, /* before a change: the row exists. Values only if its key is not enough. */
    FACT_VACANT = 4,  /* before a change: unless just said to exist, the row does not. Nor does
                         any with a rowid above the number that follows the locator. */
    FACT_WRITTEN = 5, /* after a change: the row has these values */
    FACT_GONE = 6,    /* after a change: the row does not exist */
    FACT_MOVED = 7,   /* the same, and it became the row that is written next */
    FACT_RENUMBERED = 8, /* rowids that are not a column have changed */
    /* The layout's triggers gave way to those of layout v1. v2 is twice the columns that they
     * logged, plus one if they did not know of some unique index. */
    FACT_REMADE = 9,
} Fact;

enum {
    LOG_FIRST_VALUE = 4, /* the index of v1 */
    LOG_WIDTH_LIMIT = 64,
    LOCATOR_LIMIT = LOG_WIDTH_LIMIT - 1,
};

/* A unique index, or the rowid. The strings are SQL. */
typedef struct {
    GPtrArray *terms;      /* columns or expressions */
    GPtrArray *new_values; /* what each will be in a trigger's NEW row */
    GPtrArray *collations;
    char *predicate; /* NULL unless it is partial */
} UniqueRule;

/* How one table appears in the log. Its locator is its key, followed by the rowid if there is no
 * key or that may hold NULL. */
typedef struct {
    int64_t id; /* differs whenever the order of a fact's values does */
    const Route *route;
    const Table *whole, *table;
    const char *alias; /* the table's name in triggers */
    const char *rowid; /* a name for it; NULL if there is none */
    bool key_is_rowid; /* INTEGER PRIMARY KEY */
    bool by_rowid;     /* the locator ends with the rowid, or NULL if the key is enough */
    unsigned locator_width;
    GPtrArray *key_collations; /* of the key's index */
    GPtrArray *new_columns;    /* for each column of `whole`: what it will be in NEW */
    GPtrArray *rules;          /* UniqueRule: through which REPLACE may delete another row */
} Layout;

/* layout.c: a Layout for each route that carries rows. */
GPtrArray *sqlite_layouts(SqliteConnection *sqlite, const GPtrArray *routes, GError **error);
int64_t sqlite_layout_id(const Layout *layout);

/* triggers.c */
/* What the pipeline's own tables have so far; zeroed if there are none. */
typedef struct {
    unsigned width, locator_width, last_slot;
    bool renumbered; /* the canary says so */
} LogRoom;
/* Appends the statements that make the layouts' triggers, and room for them in the log. */
void sqlite_capture_statements(const char *pipeline, const GPtrArray *layouts, const LogRoom *room,
                               GPtrArray *statements);
/* Of the text of a BEFORE INSERT trigger: whether it writes facts of that layout; whether no column
 * that it logs has been dropped; and whether it looks into all the layout's unique indexes, though
 * it may be `outdated` in some harmless way. */
bool sqlite_trigger_writes(const char *trigger, int64_t layout);
bool sqlite_trigger_keeps_places(const char *trigger, const Table *whole);
bool sqlite_trigger_covers(const char *trigger, const Layout *layout, bool *outdated);
enum {
    TRIGGERS_A_TABLE = 6
};

/* log.c */
/* ERROR_GAP if the file has been replaced, or has no log for the pipeline. It also fails for a log
 * of a later format. */
bool sqlite_log_require(SqliteConnection *sqlite, const char *pipeline, GError **error);
/* The same, and makes the connection writable. */
bool sqlite_log_take(SqliteConnection *sqlite, const char *pipeline, GError **error);
/* Within a write transaction: adds a FACT_START or FACT_BARRIER. */
bool sqlite_log_mark(SqliteConnection *sqlite, const char *pipeline, Fact fact, Csn *csn,
                     int64_t *stamp, GError **error);
/* Begins the connection's read transaction exactly at a new mark. */
bool sqlite_log_cut(SqliteConnection *sqlite, Csn *cut, GError **error);
/* Deletes some rows below `end`, briefly. `done` stays false if there are more, or it was busy. */
bool sqlite_log_prune(SqliteConnection *sqlite, const char *pipeline, Csn end, bool *done,
                      GError **error);
/* Returns a descriptor that holds the pipeline's lock file, or -1; ERROR_RETRY if it is held. */
int sqlite_log_lock(const SqliteConnection *sqlite, const char *pipeline, GError **error);
bool sqlite_barrier(Connection *connection, Csn *csn, GError **error);
bool sqlite_status(Connection *connection, const char *pipeline, LogStatus *status, GError **error);

/* The token is the row's stamp, which tells it from one with its id in a restored file. */
static inline LogPosition sqlite_log_position(Arena *arena, Csn csn, int64_t stamp)
{
    return (LogPosition){.csn = csn, .token = value_of_integer(arena, stamp)};
}

/* batch.c: within a write transaction, which must not be committed after a failure. */
bool sqlite_execute_all(SqliteConnection *sqlite, const GPtrArray *statements, GError **error);

/* setup.c */
bool sqlite_check_source(Connection *connection, const Intent *intent, Report *report,
                         GError **error);
bool sqlite_prepare_source(Connection *connection, const char *pipeline, const GPtrArray *routes,
                           Arena *arena, LogPosition *start, GError **error);
/* Within a write transaction: runs `removal`, then gives the layouts their triggers. */
bool sqlite_install(SqliteConnection *sqlite, const char *pipeline, const GPtrArray *layouts,
                    const LogRoom *room, const GPtrArray *removal, GError **error);
bool sqlite_teardown(Connection *connection, const char *pipeline, bool dry_run, GPtrArray *actions,
                     GError **error);
bool sqlite_protect(Connection *connection, const char *pipeline, GError **error);
bool sqlite_list(Connection *connection, GPtrArray *pipelines, GError **error);

/* fingerprint.c */
bool sqlite_fingerprints(Connection *connection, const char *pipeline, GPtrArray *fingerprints,
                         GError **error);
const char *sqlite_compare_fingerprints(const char *before, const char *after);
/* Why the table's triggers cannot be trusted, or NULL. */
const char *sqlite_fingerprint_lapse(const char *text);
/* The id of the name under which table `name` got its triggers; 0 if it has none. */
uint64_t sqlite_fingerprint_tag(const char *text, const char *name);
/* The texts of an array of Fingerprint, by their labels. */
GHashTable *sqlite_fingerprint_texts(const GPtrArray *fingerprints);

/* trace.c */
bool sqlite_trace(Connection *connection, const char *pipeline, const Present *present,
                  Trace *traces, size_t count, GError **error);
/* What rows from before the column was added read as; absent if its default is no constant. */
bool sqlite_read_fill(SqliteConnection *sqlite, const Table *table, const Column *column,
                      Arena *arena, Value *fill, GError **error);

/* publish.c */
bool sqlite_publish(Connection *connection, const char *pipeline, const GPtrArray *routes,
                    GError **error);
/* The same on a writable connection. It gives the layouts and fingerprints that held at its end. */
bool sqlite_remake(SqliteConnection *sqlite, const char *pipeline, const GPtrArray *routes,
                   GPtrArray **layouts, GPtrArray **fingerprints, GError **error);
/* These set ERROR_SCHEMA. The second has the table loaded again. */
bool sqlite_fail_changed(const Route *route, const char *reason, GError **error);
bool sqlite_fail_stale(const Route *route, const char *reason, GError **error);

/* history.c */
typedef struct History History;
/* A stretch of the log in which one set of triggers wrote a table's facts. */
typedef struct Era {
    int64_t id; /* of their layout */
    Csn end;
    const Layout *layout;  /* the present one */
    unsigned index;        /* of that among the layouts */
    unsigned column_count; /* the facts hold only the first columns, */
    const Value *fills;    /* and these, by position, stand for the rest */
    const struct Era *next;
} Era;
/* ERROR_SCHEMA if the facts after `from` may lack some change to a table. */
History *sqlite_history_new(SqliteConnection *sqlite, const char *pipeline,
                            const GPtrArray *layouts, GPtrArray *fingerprints, Csn from,
                            GError **error);
void sqlite_history_free(History *history);
/* For the fact with that id. NULL if its table is no longer followed, or is to be loaded again. */
const Era *sqlite_history_find(const History *history, int64_t layout, Csn fact);
/* Within a read transaction: ERROR_SCHEMA if a table has changed since the fingerprints. */
bool sqlite_history_check(History *history, GError **error);

/* decoder.c. It borrows its arguments. */
typedef struct Decoder Decoder;
Decoder *sqlite_decoder_new(SqliteConnection *sqlite, const char *pipeline,
                            const GPtrArray *layouts, const History *history, GError **error);
void sqlite_decoder_free(Decoder *decoder);
/* Within a read transaction, which lasts until the stretch has no `more`. */
bool sqlite_decoder_begin(Decoder *decoder, Csn after, Csn end, GError **error);
/* `change` is valid until the next call. It may be NULL although there is `more`. */
bool sqlite_decoder_next(Decoder *decoder, const Change **change, bool *more, GError **error);

/* reader.c */
ChangeReader *sqlite_open_reader(Connection *connection, const char *pipeline,
                                 const GPtrArray *routes, const LogPosition *from, GError **error);

/* rows.c: what the facts of one transaction have said of each row so far. It spills to a
 * temporary file. */
typedef struct RowMemory RowMemory;
RowMemory *sqlite_memory_new(GError **error);
void sqlite_memory_free(RowMemory *memory);
bool sqlite_memory_forget(RowMemory *memory, GError **error);
/* Sets *row to the remembered row of `table`, or to NULL if it is absent or unknown. */
bool sqlite_memory_get(RowMemory *memory, const GString *locator, const Table *table, Arena *arena,
                       Value **row, GError **error);
/* Keeps as much of `row` (NULL: it is absent) as is needed to find it on a target. Without
 * `replace`, only if nothing is known yet. */
bool sqlite_memory_put(RowMemory *memory, const GString *locator, const Table *table,
                       const Value *row, bool replace, GError **error);
