/* The way back from a cutover: a pipeline from the new database to the old, which adopts the old
 * one's tables. It is prepared in a home within the home, and moves up when the cutover is done. */
#pragma once

#include "service/cutover/cutover_record.h"

/* Maps back `routes`, which are the inspected job's tables or what a cutover makes of them. Appends
 * to `not_carried` the columns that the old database lacks. */
bool reverse_select(const Job *job, const GPtrArray *routes, Selection *selection,
                    GPtrArray *not_carried, GError **error);
/* Preflight, with the tables as they are. */
bool reverse_check(const Job *job, Connection *old, GError **error);
/* From now on the new database keeps its changes. The old one gets only a ledger. */
bool reverse_prepare(const Home *home, const Selection *selection, Stop *stop, GError **error);
/* Undoes that, if it was done, and appends as teardown_home does. */
bool reverse_abandon(const Home *home, bool dry_run, GPtrArray *actions, Stop *stop,
                     GError **error);
/* Takes from the job's source the triggers that apply could not bypass. */
bool reverse_retire(const Job *job, Handover *handover, GError **error);
/* Gives them back, when the job is that of the way back and is torn down. */
bool reverse_restore(const Job *job, Handover *handover, bool dry_run, GPtrArray *actions,
                     GError **error);
/* From CUTOVER_CLEARING on: makes it the pipeline of the home, which is locked. */
bool reverse_turn(Home *home, CutoverRecord *record, GError **error);
