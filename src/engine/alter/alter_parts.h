/* What the alter_*.c files offer each other. alter.c and alter_finish.c are the two halves. They
 * have alterations planned by alter_names.c, alter_columns.c and alter_keys.c, and made by
 * alter_session.c. */
#pragma once

#include "engine/alter/alter.h"
#include "engine/ledger/ledger.h"
#include "model/sql_token.h"

/* A table that lockstep has on the target, or the view that stands for a partitioned one. */
typedef struct Subject {
    Route *route;
    const LedgerTable *entry; /* NULL for a parent that the user made */
    const Table *table;       /* from the target's catalog; NULL for a view */
    Revision *revision;       /* all that is still to be made on it, as one; or NULL */
    unsigned depth;           /* how many ancestors it has */
    struct Subject *root;     /* the furthest of them, or itself */
    bool unsettled;
} Subject;

typedef struct {
    Job *job;
    Connection *target;
    const AlterOps *ops;
    Syntax syntax; /* the source's */
    Ledger *ledger;
    const LedgerTable
        *stand_in;        /* for the one table of a Replicat's session, which has no source */
    GPtrArray *subjects;  /* family by family, parents first */
    GHashTable *by_label; /* Subject by the source table's */
    GHashTable *by_table; /* Subject by its `table` */
    GHashTable *tables;   /* the target's, by name */
    Connection *source;   /* open only if it has the target's driver */
    bool native;          /* the target takes the source's own DDL */
    Script *script;
    GHashTable *pieces;
    bool supplied, entered;
    bool stale;  /* a table has been found to need loading again */
    bool halted; /* the error needs a person: loading again would not help */
} Session;

/* alter_session.c */
void session_clear(Session *session);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Session, session_clear)
/* Reads just the ledger. */
bool session_open(Session *session, Job *job, Connection *target, GError **error);
/* Comes before any alteration. It finishes what the journal holds, and then does session_look. */
bool session_enter(Session *session, GError **error);
/* Reads the ledger and the target's catalog again, and makes new subjects. */
bool session_look(Session *session, GError **error);
const Table *session_table(const Session *session, const char *schema, const char *name);
Subject *session_subject(const Session *session, const char *schema, const char *name);
bool session_read_script(Session *session, GError **error);
const Piece *session_piece(const Session *session, PieceKind kind, const Route *route,
                           const char *name);
/* Creates the types, functions and sequences that the target lacks, if that has not been tried. */
bool session_supply(Session *session, GError **error);
/* Makes the views over partitions anew. */
bool session_make_views(Session *session, GError **error);

/* Opens a transaction and makes the alterations in it, or enters them in the journal. The caller
 * adds what the ledger must say, and passes the outcome to session_commit. */
bool session_make(Session *session, const GArray *alterations, GError **error);
bool session_commit(Session *session, const GArray *alterations, bool ok, GError **error);
/* True for an error that trying again would not mend. */
bool alter_was_refused(const GError *error);
/* Has the table loaded again. Fails with `cause` for one that the user made. */
bool session_give_up(Session *session, const Route *route, const GError *cause, GError **error);

GArray *alterations_new(void);
#define alterations_add(array, ...) g_array_append_vals(array, &(Alteration){__VA_ARGS__}, 1)
#define alteration_at(array, i) (&g_array_index(array, Alteration, i))
/* What a table's `settled` is once alter_finish has seen to it, and what it never is. */
#define settled_mark(entry) ((entry)->revised + (entry)->edition)
/* The revisions up to here have been made on the table. */
#define revised_until(route, entry) MAX((entry)->revised, (route)->late ? (entry)->cut : 0)
#define UNSETTLED CSN_NEVER

/* alter_names.c */

/* Whether the table has yet to get its route's name. `entry` may be NULL. */
bool is_misnamed(const Route *route, const LedgerTable *entry);
bool rename_tables(Session *session, GError **error);

/* alter_types.c */

/* Moves aside the target's types that a late table's columns need under another definition. */
bool retire_types(Job *job, Connection *target, GError **error);
/* Makes the enum types that converted columns become. */
bool session_make_types(Session *session, const Subject *subject, const GArray *alterations,
                        GError **error);

/* alter_finish.c: gives the unsettled tables what they lack. */
bool session_finish(Session *session, GError **error);
/* replay.c: forgets the step whose statement, with that number in the journal, was refused. */
bool replay_take_back(const Session *session, unsigned number, GError **error);

/* alter_by_hand.c, for a driver without AlterOps. Records the route's revisions as made if the
 * target's table can take its rows, and otherwise says what the user must do. */
bool alter_by_hand(const Session *session, const Route *route, const LedgerTable *entry,
                   GError **error);

/* alter_obstacle.c. The types are of one engine. */
bool type_differs(const Column *old, const Column *now);
/* True if `now` holds every value of `old`, unchanged. */
bool type_widens(const Column *old, const Column *now);
/* Gives `target` the kind in which that column of the route's `selected` is written to it, and
 * converts the value. False if it cannot be held as it is. */
bool convert_fill(const Job *job, const Route *route, unsigned column, Column *target, Value *fill,
                  Arena *arena);

/* alter_columns.c */
/* The position in `after` of the column that `before` has by that name, or -1. */
int revision_follow(const Revision *revision, const char *name);
/* Whether the columns that `before` lists are those that `after` does. */
bool revision_keeps_names(const Revision *revision, const GPtrArray *before,
                          const GPtrArray *after);
/* Whether the target's column with that old name is dropped, if only to be made again. */
bool column_goes(const Session *session, const Subject *subject, const char *name);
/* Whether the target can keep an expression, as renames there make it the new one. */
bool keeps_expression(const Session *session, const Subject *subject, const char *old,
                      const char *now);
/* Whether a column stays, with another type. */
bool column_changes_type(const Subject *subject, const char *name);
/* ERROR_FAILED if the table is not what its revision starts from. */
bool plan_columns(Session *session, const Subject *subject, GArray *alterations, GError **error);
void plan_labels(const Session *session, const Subject *subject, GArray *alterations);

/* alter_keys.c */
/* What the target's table has for an index, a check or a foreign key of `source`, or NULL. */
const Index *find_index(const Table *table, const Table *source, const Index *index);
const Check *find_check(const Table *table, const Table *source, const Check *check);
const Check *find_labels_check(const Session *session, const Table *table, const Table *source,
                               const char *column);
const ForeignKey *find_foreign_key(const Table *table, const ForeignKey *key, const Table *parent);
/* Drops what the source no longer enforces, and what stands in the way of the columns' changes. */
void plan_loosening(const Session *session, const Subject *subject, GArray *alterations);
/* Drops the foreign keys to a table from those that lockstep made: all, or those to `column`. */
void plan_unreferring(const Session *session, const Table *parent, const char *column,
                      GArray *alterations);
void plan_drop_foreign_key(const Table *table, const ForeignKey *key, GArray *alterations);
