/* What preflight found. Checks add to a report instead of failing, so that the user sees every
 * problem at once. */
#pragma once

#include "base/strings.h"

typedef struct {
    char *text;
    char *fix; /* the statement, setting or flag that mends it */
} Problem;

typedef struct {
    GPtrArray *problems;   /* Problem: nothing may start */
    GPtrArray *notes;      /* strings: limits and harm that remain */
    GPtrArray *statements; /* strings: what would run on the source */
    GPtrArray
        *replacing; /* strings: what must run on the target once replaced tables are dropped */
} Report;

Report *report_new(void);
void report_free(Report *report);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Report, report_free)

/* Adds a problem; give it its fix with problem_fix. */
Problem *report_problem(Report *report, const char *format, ...) G_GNUC_PRINTF(2, 3);
void problem_fix(Problem *problem, const char *format, ...) G_GNUC_PRINTF(2, 3);
