/* What a cutover does to its target, sorted by when. */
#pragma once

#include "model/script.h"

/* A chore that runs outside the switch's transaction must bear being run again. */
typedef enum {
    /* In one transaction, which makes the switch. Where DDL commits by itself, each of these that
     * would disturb apply has its opposite in WHEN_UNDO. */
    WHEN_SWITCH,
    WHEN_UNDO,
    WHEN_SETTLE, /* between the switch and telling the application to move */
    WHEN_LOCK,   /* just before that, and then in the same transaction: */
    WHEN_REFRESH,
    WHEN_AFTER, /* the rest of what takes time, or writes rows by itself */
    /* For a way back, on the old database: what makes it fit for apply, and the opposite. */
    WHEN_RETIRE,
    WHEN_RESTORE,
    WHEN_RETURN, /* an earlier cutover's WHEN_RESTORE, for when the way back ends */
    WHEN_COUNT,
} When;

/* Strings are interned, and any but `label` and `sql` may be NULL. */
typedef struct {
    const char *label, *sql;
    const char *action; /* for people: "create trigger audit" */
    const char *manual; /* what an administrator should run if it fails */
    const char *table;  /* the target's name for the table that it is part of */
    Phase phase;        /* of its step */
    GPtrArray *extras;  /* as in Step; only in WHEN_SWITCH */
    bool surplus;       /* see handover_add_surplus */
} Chore;

/* Stands in statements for the account of an application that has had none. */
#define HANDOVER_UNKNOWN_ACCOUNT "YOUR_APPLICATION"

/* A right that an account has on the source, by whatever way. Strings are interned. */
typedef struct {
    const char *account;
    const char *host;      /* NULL in an engine whose accounts have none */
    const char *privilege; /* SELECT, INSERT, UPDATE, DELETE, OWNER, or one of that engine's own */
    const Route *route;    /* NULL: the whole database, or `object` */
    const char *column;    /* NULL: all */
    const char *object;    /* what has no route, as a GRANT of the source's engine names it */
} Grant;

typedef struct {
    /* Borrowed, for the drivers to read. */
    const Script *script; /* the source's whole schema as it is now, for the target */
    const GPtrArray *routes;
    bool same_engine;
    bool returns; /* the target is the database that the source was once cut over from */

    GArray *chores[WHEN_COUNT]; /* Chore */
    bool final;                 /* apply cannot go on after the switch, even if it is undone */
    GPtrArray *not_carried;
    GPtrArray *statements; /* for an administrator to run on the target */
} Handover;

Handover *handover_new(void);
void handover_free(Handover *handover);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Handover, handover_free)

/* The chore stays where it is until another is added beside it. */
Chore *handover_add(Handover *handover, When when, const char *label, const char *sql);
/* The step's statements without its extras. A `verb` lists it among the actions. */
Chore *handover_add_step(Handover *handover, When when, const Step *step, const char *verb);
Chore *handover_add_grant(Handover *handover, const char *account, const char *sql);
/* Drops what a table that lockstep made has, and the source's has not. That is left to the
 * administrator unless a step with this label made it. */
void handover_add_surplus(Handover *handover, const char *label, const char *sql);
void handover_copy(Handover *to, When into, const Handover *from, When when);
/* False for a step of a table that its owner made, and so will complete. */
bool handover_covers(const Handover *handover, const Step *step);
