/* What a filter cannot do, and what the user should know of it. Most of it is about the actions of
 * foreign keys that a log omits: capture sees the first level, and apply finds deeper ones from
 * the rows that the target has. */
#include "engine/filter/filter.h"
#include "plan/row_filter.h"

static bool reads(const Route *route, const Formula *formula, const char *name)
{
    int column = table_find_column(route->selected->logged, name);
    return column >= 0 && formula_reads(formula, column);
}

static bool is(const char *action, const char *wanted)
{
    return g_strcmp0(action, wanted) == 0;
}

/* True if an action of the table's own foreign keys can change one of these columns. */
static bool is_rewritten(const Table *table, const GPtrArray *columns)
{
    for (unsigned i = 0; i < table->foreign_keys->len; i++) {
        const ForeignKey *key = table->foreign_keys->pdata[i];
        for (unsigned j = 0; j < columns->len; j++)
            if ((action_may_be_omitted(key->on_update) || is(key->on_delete, "SET NULL")) &&
                g_ptr_array_find(key->columns, columns->pdata[j], NULL))
                return true;
    }
    return false;
}

static bool is_deleted_from(const Table *table)
{
    for (unsigned i = 0; i < table->foreign_keys->len; i++)
        if (is(((const ForeignKey *)table->foreign_keys->pdata[i])->on_delete, "CASCADE"))
            return true;
    return false;
}

static bool is_second_level(const Job *job, const ForeignKey *key)
{
    for (unsigned i = 0; i < job->catalog->tables->len; i++)
        if (foreign_key_refers_to(key, job->catalog->tables->pdata[i]))
            return is_rewritten(job->catalog->tables->pdata[i], key->parent_columns);
    return false;
}

static void check_as_child(const Job *job, const Route *route, const Formula *formula,
                           const ForeignKey *key, Report *report)
{
    const char *label = route->whole->label;
    bool acts = action_may_be_omitted(key->on_delete) || action_may_be_omitted(key->on_update);
    for (unsigned i = 0; acts && i < key->columns->len; i++) {
        const char *name = key->columns->pdata[i];
        if (!reads(route, formula, name))
            continue;
        if (table_find_column(route->selected, name) < 0)
            problem_fix(report_problem(report,
                                       "the log omits what foreign key %s does to table %s, and "
                                       "lockstep cannot do it without the excluded column %s",
                                       key->name, label, name),
                        "keep the column");
        else if (is(key->on_delete, "SET NULL") || is(key->on_update, "SET NULL") ||
                 (action_may_be_omitted(key->on_update) && is_second_level(job, key)))
            problem_fix(report_problem(report,
                                       "foreign key %s can move rows of table %s across its filter "
                                       "by changing %s, and the log omits that",
                                       key->name, label, name),
                        "filter on another column, or take the action off the foreign key");
        else if (action_may_be_omitted(key->on_update))
            strings_add(report->notes,
                        "if ON UPDATE CASCADE of foreign key %s moves rows of %s across its "
                        "filter, the pipeline stops until the table is reloaded",
                        key->name, label);
    }
}

/* True if the parent of each child that passes its filter passes too: they have one filter, on
 * columns that the key ties together. */
static bool keeps_parents(const Route *child, const ForeignKey *key, const Route *parent,
                          const Formula *formula)
{
    const Table *logged = parent->selected->logged;
    for (unsigned i = 0; i < logged->column_count; i++) {
        const Column *column = &logged->columns[i];
        unsigned at;
        if (formula_reads(formula, i) &&
            (!g_ptr_array_find(key->parent_columns, column->name, &at) ||
             key->columns->pdata[at] != column->name || column->compares_loosely))
            return false;
    }
    return child->selected->filter == parent->selected->filter;
}

static void check_as_parent(const Job *job, const Route *route, const Formula *formula,
                            Report *report)
{
    const Table *table = route->whole;
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *child = job->routes->pdata[i];
        for (unsigned j = 0; j < child->whole->foreign_keys->len; j++) {
            const ForeignKey *key = child->whole->foreign_keys->pdata[j];
            if (foreign_key_refers_to(key, table) &&
                ((action_may_be_omitted(key->on_delete) && is_deleted_from(table)) ||
                 (action_may_be_omitted(key->on_update) &&
                  is_rewritten(table, key->parent_columns))) &&
                !keeps_parents(child, key, route, formula))
                problem_fix(report_problem(report,
                                           "the log omits cascades that pass through table %s to "
                                           "%s (foreign key %s), and lockstep cannot follow them "
                                           "through rows that the filter leaves out",
                                           table->label, child->whole->label, key->name),
                            "take the filter off %s, or leave out %s", table->label,
                            child->whole->label);
        }
    }
}

static void note_columns(const Route *route, const Formula *formula, Report *report)
{
    const Table *logged = route->selected->logged;
    for (unsigned i = 0; i < logged->column_count; i++)
        if (logged->columns[i].compares_loosely && formula_reads(formula, i))
            strings_add(report->notes,
                        "a filter compares %s.%s exactly, unlike its collation; lower() or ILIKE "
                        "ignores case",
                        logged->label, logged->columns[i].name);
}

static void note_target_keys(const Job *job, const Route *route, Report *report)
{
    for (unsigned i = 0; route->existing && !route->create && i < job->routes->len; i++) {
        const Route *child = job->routes->pdata[i];
        const Table *existing = child->create ? NULL : child->existing;
        for (unsigned j = 0; existing && j < existing->foreign_keys->len; j++) {
            const ForeignKey *key = existing->foreign_keys->pdata[j];
            if (foreign_key_refers_to(key, route->existing))
                strings_add(report->notes,
                            "foreign key %s on the target refers to %s, which gets only the rows "
                            "that pass its filter: rows of %s may lack their parents",
                            key->name, route->existing->label, existing->label);
        }
    }
}

static bool check_route(const Job *job, const Route *route, Report *report, GError **error)
{
    if (!route->source || !route->source->filter)
        return true;
    g_autoptr(Formula) formula = table_filter(route->source, error);
    if (!formula)
        return false;
    note_columns(route, formula, report);
    note_target_keys(job, route, report);
    if (!job_is_pipeline(job) || !job->source_driver->omits_cascades)
        return true;
    for (unsigned i = 0; i < route->whole->foreign_keys->len; i++)
        check_as_child(job, route, formula, route->whole->foreign_keys->pdata[i], report);
    check_as_parent(job, route, formula, report);
    return true;
}

/* A new plan's filters are known to fit. */
void filters_check(const Job *job, Report *report)
{
    for (unsigned i = 0; i < job->routes->len; i++)
        check_route(job, job->routes->pdata[i], report, NULL);
}

bool filters_require(const Job *job, GError **error)
{
    g_autoptr(Report) report = report_new();
    for (unsigned i = 0; i < job->routes->len; i++)
        if (!check_route(job, job->routes->pdata[i], report, error))
            return false;
    if (!report->problems->len)
        return true;
    const Problem *problem = report->problems->pdata[0];
    error_set(error, ERROR_FAILED, "%s", problem->text);
    return error_hint(error, "%s", problem->fix);
}

bool filter_survives(const Route *before, const Route *after, const Revision *revision)
{
    const Table *table = revision->before;
    const char *filter = before->selected->filter;
    g_autoptr(Formula) formula = filter ? formula_new_condition(filter, table, NULL) : NULL;
    if (!formula)
        return !filter && !after->selected->filter;
    g_autofree const char **names = revision_new_names(revision);
    for (unsigned i = 0; i < table->column_count; i++)
        if (!names[i] && formula_reads(formula, i))
            return false;
    g_autofree char *renamed = formula_rename(filter, table, names);
    return g_strcmp0(renamed, after->selected->filter) == 0;
}
