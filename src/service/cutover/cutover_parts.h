/* What the two halves of a cutover share. */
#pragma once

#include "engine/cutover/switch.h"
#include "service/cutover/cutover.h"
#include "service/hold.h"

typedef struct {
    Home *home;
    const CutoverRequest *request;
    CutoverRecord *record;
    Stop *stop;
} Cutover;

/* cutover_switch.c. The first two end with the pipeline stopped and the home locked. */
/* Waits for a quiet source and makes the switch. */
bool cutover_switch(const Cutover *cutover, GError **error);
/* Goes on from a switch that a killed run has made. */
bool cutover_resume(const Cutover *cutover, GError **error);
/* Undoes what an attempt has done to the target, or sets `switched` if it is too late for that. */
bool cutover_retract(const Cutover *cutover, Stop *stop, bool *switched, GError **error);
bool cutover_rehearse(const Cutover *cutover, GError **error);

/* cutover.c: a job for the home's pipeline that is not resolved. */
Job *cutover_job(const Cutover *cutover, GError **error);
