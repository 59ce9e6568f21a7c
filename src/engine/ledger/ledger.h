/* lockstep's own tables on a target: each pipeline's position, the tables that it owns with their
 * cuts, and the schema steps that it has run. They change in the same transactions as the data. */
#pragma once

#include "engine/job.h"

/* Why a table that lockstep made is no longer followed. */
typedef enum {
    RETIRED_NOT,
    RETIRED_REMOVED,  /* the source has it still, so it may be replaced when it comes back */
    RETIRED_DROPPED,  /* its rows may be the only ones left */
    RETIRED_IMPORTED, /* `import` has filled it, and claims nothing; never stored */
} Retirement;

/* How the name that an import has in place of a pipeline's begins. */
#define LEDGER_IMPORT "import_"

/* How the steps begin that mark what a Replicat has replayed of a schema change. */
#define LEDGER_REPLAYED "ddl "

/* What the ledger says of one target table. */
typedef struct {
    const char *pipeline;      /* interned */
    const char *schema, *name; /* interned; it differs from the route's while a rename is pending */
    unsigned number;           /* its route's */
    unsigned edition;          /* the route's, when its rows were loaded */
    Retirement retired;
    Csn revised; /* the `until` of the last revision that was made on it */
    Csn settled; /* what alter.h notes once the table has all its indexes and constraints */
    bool created;
    bool adopted; /* its rows were there first, and did not come from the source */
    bool loaded;
    Csn cut; /* once loaded */
    uint64_t rows;
} LedgerTable;

typedef struct {
    bool claimed;         /* the target knows this pipeline */
    bool loaded;          /* its load and its schema are complete */
    Position position;    /* of apply */
    GHashTable *tables;   /* of every pipeline */
    GHashTable *followed; /* LedgerTable by number: this pipeline's that are not retired */
    GHashTable *steps;
} Ledger;

/* How far a pipeline has come, as the target stores it. */
typedef enum {
    LEDGER_ABSENT = -1,
    LEDGER_LOADING,
    LEDGER_FOLLOWING,
    LEDGER_SWITCHING, /* a cutover has begun to change the target */
    LEDGER_SWITCHED,
} LedgerStage;

bool ledger_read_stage(Connection *target, const char *pipeline, LedgerStage *stage,
                       GError **error);

/* Works on a target without a ledger too, and with a NULL pipeline. It fails from LEDGER_SWITCHING
 * on, which keeps every part of the pipeline off that target. */
Ledger *ledger_read(Connection *target, const char *pipeline, GError **error);
/* An empty one. */
Ledger *ledger_new(void);
void ledger_free(Ledger *ledger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ledger, ledger_free)

/* NULL if no pipeline follows a table with the name of the route's target. */
const LedgerTable *ledger_table(const Ledger *ledger, const Route *route);
/* The same by name, and it may be retired. */
const LedgerTable *ledger_named(const Ledger *ledger, const char *schema, const char *name);
/* The table that this pipeline follows under that number, whatever its name, or NULL. */
const LedgerTable *ledger_numbered(const Ledger *ledger, unsigned number);
/* Once the load is complete, the next two need this first. */
bool ledger_read_steps(Connection *target, const char *pipeline, Ledger *ledger, GError **error);
bool ledger_has_step(const Ledger *ledger, const Step *step);
/* Whether a step with that label has given a table something after its indexes. */
bool ledger_has_label(const Ledger *ledger, const char *label);
/* For a script that is run up to its indexes long before the rest: the keys to record. What it made
 * then counts as built, whatever a later script says of it, and the cutover sees what has changed.
 */
GPtrArray *ledger_list_built(const Script *script);
bool ledger_has_built(const Ledger *ledger, const Step *step);

#define PARAMETERS(...) ((const char *const[]){__VA_ARGS__, NULL})
/* As the driver's `query`. In `sql`, "@" stands for the prefix of lockstep's own tables. */
bool ledger_query(Connection *target, const char *sql, const char *const *parameters,
                  GPtrArray *rows, GError **error);

/* These write within the open transaction. */
/* Makes the ledger unless it is there. */
bool ledger_create(Connection *target, GError **error);
bool ledger_claim(Connection *target, const Job *job, Position start, GError **error);
bool ledger_record_source(Connection *target, const char *pipeline, const char *source,
                          GError **error);
/* Gives a pipeline another source, and puts it at the start of a new trail. */
bool ledger_restart(Connection *target, const char *pipeline, const char *source, GError **error);
/* A position without tables, in a ledger that is there. */
bool ledger_start(Connection *target, const char *pipeline, const char *source, Position start,
                  GError **error);
bool ledger_record_cut(Connection *target, const char *pipeline, unsigned number, Csn cut,
                       uint64_t rows, GError **error);
/* For many entries of one pipeline, found by their numbers: `cut` and `rows`, or one mark. */
bool ledger_record_cuts(Connection *target, const LedgerTable *entries, size_t count,
                        GError **error);
bool ledger_forget_cuts(Connection *target, const LedgerTable *entries, size_t count,
                        GError **error);
bool ledger_record_all_revised(Connection *target, const LedgerTable *entries, size_t count,
                               GError **error);
bool ledger_record_all_settled(Connection *target, const LedgerTable *entries, size_t count,
                               GError **error);
bool ledger_record_adopted(Connection *target, const char *pipeline, unsigned number,
                           GError **error);
bool ledger_forget_cut(Connection *target, const char *pipeline, unsigned number, GError **error);
/* Writes an entry whole, in place of a retired one with its name. */
bool ledger_enter(Connection *target, const LedgerTable *entry, GError **error);
/* No other entry may have the new name, not even a retired one. */
bool ledger_rename(Connection *target, const LedgerTable *entry, const char *schema,
                   const char *name, GError **error);
bool ledger_record_revised(Connection *target, const LedgerTable *entry, Csn until, GError **error);
bool ledger_record_settled(Connection *target, const LedgerTable *entry, Csn mark, GError **error);
/* A table that lockstep did not make is released instead. */
bool ledger_retire(Connection *target, const LedgerTable *entry, Retirement why, GError **error);
/* Forgets what imports have recorded of the job's target tables, which it is about to overwrite. */
bool ledger_forget_imported(Connection *target, const Ledger *ledger, const Job *job,
                            GError **error);
/* Forgets the imports that have no table left. */
bool ledger_drop_spent_imports(Connection *target, GError **error);
/* Forgets the table. */
bool ledger_release(Connection *target, const LedgerTable *entry, GError **error);
bool ledger_record_steps(Connection *target, const char *pipeline, const Step *const *steps,
                         size_t count, GError **error);
/* Takes the script's steps out of `from`, another's ledger, and records the rest for the pipeline.
 */
bool ledger_carry_steps(Connection *target, const char *pipeline, Ledger *from,
                        const Script *script, GError **error);
bool ledger_record_built(Connection *target, const char *pipeline, const GPtrArray *keys,
                         GError **error);
bool ledger_record_stage(Connection *target, const char *pipeline, LedgerStage stage,
                         GError **error);
bool ledger_record_loaded(Connection *target, const char *pipeline, GError **error);

/* The journal holds statements that commit by themselves, from the transaction that decides on them
 * until they have run. Each is about the table with that number. Creating it commits. */
bool ledger_journal_create(Connection *target, GError **error);
bool ledger_journal_add(Connection *target, const char *pipeline, unsigned place, unsigned number,
                        const char *statement, GError **error);
/* Appends rows of place, number and statement, in order. */
bool ledger_journal_read(Connection *target, const char *pipeline, GPtrArray *rows, GError **error);
bool ledger_journal_remove(Connection *target, const char *pipeline, const char *place,
                           GError **error);

/* Appends the names of the pipelines that come from the source with that identity. */
bool ledger_list(Connection *target, const char *source, GPtrArray *pipelines, GError **error);
/* Removes the pipeline, and with the last one the ledger, in a transaction of its own. */
bool ledger_remove(Connection *target, const char *pipeline, GError **error);

/* The table of positions, as apply sees it. Its key includes the CSN, so an update made by
 * ledger_move finds no row if another applier has been there. */
Table *ledger_position_table(const Driver *driver);
ChangeSet ledger_move(const Table *positions, const char *pipeline, Position from, Position to,
                      Arena *arena);
