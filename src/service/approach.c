/* Which start points and instantiation choices go together, and on which engines. */
#include "service/instantiation.h"

const char *const start_point_names[] = {"",          "one-by-one", "single-scn", "ddl-only",
                                         "resetlogs", "no-lock",    NULL};
const char *const method_names[] = {"", "ddl_file", "ddl_run", "load", "none", NULL};

bool approach_check_start(StartPoint start, const Driver *source, const Driver *target,
                          GError **error)
{
    const char *reason = NULL;
    if (start == START_RESETLOGS && source != target)
        reason = "a standby or a restored backup has its source's engine, and this target has "
                 "another";
    else if (start == START_RESETLOGS && !source->source->find_fork)
        reason = "this source has no log that shows where a copy of it was made";
    else if (start == START_NO_LOCK && source->single_writer)
        reason = "this source takes its one write lock for every cut";
    if (!reason)
        return true;
    error_set(error, ERROR_USAGE, "%s is not possible here: %s", start_point_names[start], reason);
    return error_hint(error, "choose single-scn");
}

bool approach_check(Approach approach, const Driver *source, const Driver *target, GError **error)
{
    if (!approach_check_start(approach.start, source, target, error))
        return false;
    bool ddl = approach.method == METHOD_DDL_FILE || approach.method == METHOD_DDL_RUN;
    const char *reason = NULL;
    if (approach.start == START_DDL_ONLY)
        reason = ddl ? NULL : "ddl-only makes the DDL and nothing else";
    else if (approach.start == START_RESETLOGS)
        reason =
            approach.method == METHOD_NONE ? NULL : "the target has its tables and rows already";
    else if (ddl && !source->source->look_back)
        reason = "this source cannot be exported as of an SCN, for a load by hand";
    else if (approach.start == START_NO_LOCK && approach.method == METHOD_LOAD &&
             !source->source->publish)
        reason = "on this source, a load's snapshot may need LOCK TABLES";
    if (!reason)
        return true;
    error_set(error, ERROR_USAGE, "%s is not possible with %s: %s", method_names[approach.method],
              start_point_names[approach.start], reason);
    return error_hint(error, "choose %s",
                      method_names[approach_default_method(approach.start, source)]);
}

Method approach_default_method(StartPoint start, const Driver *source)
{
    return start == START_RESETLOGS                               ? METHOD_NONE
           : start == START_DDL_ONLY || source->source->look_back ? METHOD_DDL_FILE
                                                                  : METHOD_LOAD;
}

/* A source that has nothing to publish keeps its log unasked. */
bool approach_has_first_step(Approach approach, const Driver *source)
{
    return approach.start == START_NO_LOCK ||
           (approach.start == START_RESETLOGS && source->source->publish);
}

bool approach_is_manual(Approach approach)
{
    return approach.method && approach.method != METHOD_LOAD && approach.start != START_DDL_ONLY;
}

void approach_tune(Approach approach, const Driver *source, bool source_only, JobOptions *options)
{
    options->keeps_old_rows = approach_is_manual(approach) && approach.start != START_RESETLOGS &&
                              source->source->look_back;
    options->trusts_rows = approach.method == METHOD_NONE;
    options->one_by_one = approach.start == START_ONE_BY_ONE;
    /* The target may be a standby yet, or not be there at all. */
    options->without_target = source_only && approach.start == START_RESETLOGS;
}
