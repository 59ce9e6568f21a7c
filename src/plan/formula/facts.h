/* What expressions can ask about a change, beside its rows. */
#pragma once

#include "model/change.h"

/* What stays the same while a group runs. Strings are borrowed, and any may be NULL. */
typedef struct {
    const char *group;
    const char *database, *database_version;
} Surroundings;

/* Why a change went to an exception map. Strings are borrowed. */
typedef struct {
    const char *code; /* the database's, or RAISEERROR's */
    const char *message;
    bool in_mapping; /* the mapper refused it, and not the database */
} MapFailure;

/* Zeroed, it is a load's row. */
typedef struct {
    Csn csn;
    int64_t time; /* of the commit, in microseconds since 1970 */
    uint64_t transaction;
    Position place;  /* of the record in its trail */
    uint64_t number; /* of the change in its transaction, from 1 */
    uint64_t output; /* how many changes this run has read */
    Value tokens;    /* see model/tokens.h */
    const MapFailure *failure;
} Facts;

/* Call it with each event that is read, before its change is mapped. */
static inline void facts_note(Facts *facts, const Event *event)
{
    if (event->kind == EVENT_BEGIN) {
        facts->csn = event->log.csn;
        facts->time = event->time;
        facts->transaction = event->transaction;
        facts->number = 0;
    } else if (event->kind == EVENT_CHANGE) {
        facts->place = event->own;
        facts->tokens = event->tokens;
        facts->number++;
        facts->output++;
    }
}
