/* What a home remembers of its cutover: enough to finish or undo one that was killed. */
#pragma once

#include "engine/cutover/quiet.h"
#include "service/home.h"

#define HOME_CUTOVER "dirchk/cutover.json"
#define HOME_REVERSE "reverse" /* the way back's home, until it takes this one's place */

typedef enum {
    CUTOVER_NONE,
    CUTOVER_PLANNED,  /* the target's ledger says how far it came, if anywhere */
    CUTOVER_MOVED,    /* the application may have been told to move */
    CUTOVER_CLEARING, /* the home is losing the old pipeline's files */
    CUTOVER_TURNING,  /* and is getting those of the way back */
    CUTOVER_DONE,
} CutoverState;

/* Strings are interned. */
typedef struct {
    CutoverState state;
    bool returns;      /* the home's pipeline is the way back from an earlier cutover */
    bool reverse;      /* this cutover leaves one */
    const char *time;  /* of the last move, in ISO 8601; NULL before the first */
    const char *trail; /* the old pipeline's */
    Stillness since;
    Handover *handover; /* without what it borrows */
    Selection way_back;
} CutoverRecord;

/* A home without one has CUTOVER_NONE. */
bool cutover_record_read(const Home *home, CutoverRecord *record, GError **error);
bool cutover_record_save(const Home *home, const CutoverRecord *record, GError **error);
void cutover_record_clear(CutoverRecord *record);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CutoverRecord, cutover_record_clear)

/* Fails, and says why, if a cutover has ended the home's pipeline. */
bool cutover_allows_pipeline(const Home *home, GError **error);
