/* A Replicat's checkpoint: a row of the ledger without tables, whose position apply moves, and a
 * few marks beside it. */
#pragma once

#include "engine/ledger/ledger.h"

typedef struct {
    bool exists;
    const char *source; /* its identity, interned */
    Position position;
    uint64_t placed;  /* the caller's number for the command that last set the position */
    Csn after;        /* transactions up to here are passed over */
    GHashTable *cuts; /* a set: the marks of the loaded cuts that it has taken account of */
} Bookmark;

void bookmark_free(Bookmark *bookmark);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Bookmark, bookmark_free)

Bookmark *bookmark_read(Connection *target, const char *pipeline, GError **error);
/* Each of these is a durable transaction of its own. The first writes all of it. */
bool bookmark_place(Connection *target, const char *pipeline, const Bookmark *bookmark,
                    GError **error);
/* This leaves the position, which a killed process's last commit may yet move. It also forgets the
 * bookmark named `spent`, unless that is NULL. */
bool bookmark_amend(Connection *target, const char *pipeline, const Bookmark *bookmark,
                    const char *spent, GError **error);

/* Makes the ledger, and then calls `write`, unless it is NULL, in a durable transaction. Both are
 * repeated if they clash with another process that does the same. */
bool ledger_transact(Connection *target, bool (*write)(Connection *, void *, GError **), void *data,
                     GError **error);
