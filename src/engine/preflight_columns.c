#include "engine/preflight_columns.h"

#include "engine/adapt/adapt_schema.h"
#include "model/cast.h"

void report_error(Report *report, const GError *error)
{
    g_auto(GStrv) parts = g_strsplit(error->message, "\nhint: ", 2);
    problem_fix(report_problem(report, "%s", parts[0]), "%s", parts[1] ?: "correct --column-type");
}

void preflight_new_columns(const Job *job, Report *report, const Route *route)
{
    for (unsigned i = 0; i < route->selected->column_count; i++) {
        const Column *from = &route->selected->columns[i];
        g_autoptr(GError) error = NULL;
        Column planned;
        if (!adapt_plan_column(job, route, i, &planned, &error))
            report_error(report, error);
        else if (from->target_type && !cast_exists(from->kind, planned.kind))
            problem_fix(report_problem(report, "column %s.%s (%s) cannot be converted to %s",
                                       route->whole->label, from->name, from->type, planned.type),
                        "give --column-type another type; text holds any value");
    }
}

void preflight_new_types(const Job *job, Report *report, const Route *route)
{
    for (unsigned i = 0; route->existing && i < route->selected->column_count; i++) {
        const Column *from = &route->selected->columns[i];
        int position = from->target_type ? job_find_column(job, route->existing, from->name) : -1;
        Column planned;
        if (position >= 0 && adapt_plan_column(job, route, i, &planned, NULL) &&
            !adapt_same_type(&planned, &route->existing->columns[position]))
            problem_fix(
                report_problem(report,
                               "column %s.%s is %s on the target, and it is too late to make it %s",
                               route->existing->label, from->name,
                               route->existing->columns[position].type, from->target_type),
                "alter it there yourself and run this again, or run `lockstep teardown` and start "
                "again with --if-exists replace");
    }
}

/* NULL if the column, which exists, can take the source's. The adapter checks each value, so this
 * only keeps it from rewriting them unasked. */
static const char *column_fault(const Job *job, const Route *route, unsigned column,
                                const Column *to)
{
    const Column *from = &route->selected->columns[column];
    const char *fault = job->target_driver->target->accepts(from, to);
    bool lossless = cast_is_lossless(from, to) &&
                    (from->kind != to->kind || !job->target_driver->holds_misfits);
    if (!from->target_type && (!fault || lossless))
        return NULL;
    /* The rows that it holds vouch for the type. */
    if (job->options.if_exists == IF_EXISTS_ADOPT && cast_exists(from->kind, to->kind))
        return NULL;
    Column planned;
    bool as_planned = (from->target_type || job->source_driver != job->target_driver) &&
                      adapt_plan_column(job, route, column, &planned, NULL) &&
                      adapt_same_type(&planned, to);
    if (as_planned && cast_exists(from->kind, to->kind))
        return NULL;
    return from->target_type && !as_planned ? "--column-type asks for another type" : fault;
}

void preflight_existing_columns(const Job *job, Report *report, const Route *route)
{
    const Table *selected = route->selected, *existing = route->existing;
    g_autofree bool *fed = g_new0(bool, existing->column_count + 1);
    for (unsigned i = 0; i < selected->column_count; i++) {
        const Column *from = &selected->columns[i];
        int position = job_find_column(job, existing, from->name);
        const Column *to = position < 0 ? NULL : &existing->columns[position];
        const char *fault = !to ? (from->generated ? NULL : "the target has no such column")
                            : from->generated != to->generated ? "it is generated on one side only"
                            : from->generated                  ? NULL
                                                               : column_fault(job, route, i, to);
        if (to)
            fed[position] = true;
        if (fault)
            problem_fix(report_problem(report, "column %s.%s (%s) cannot go to %s%s%s: %s",
                                       selected->label, from->name, from->type, existing->label,
                                       to ? " as " : "", to ? to->type : "", fault),
                        "alter the target's table, leave the column out with --exclude-column, "
                        "use --if-exists replace%s",
                        to ? ", or name the target's type in --column-type to have each value "
                             "converted or reported"
                           : "");
    }
    for (unsigned i = 0; i < existing->column_count; i++) {
        const Column *column = &existing->columns[i];
        if (!fed[i] && column->not_null && !column->generated && !column->default_kind)
            problem_fix(report_problem(report,
                                       "column %s.%s on the target is NOT NULL, has no default and "
                                       "gets no value from the source",
                                       existing->label, column->name),
                        "give it a default, or drop it");
    }
}

static ValueKind target_kind(const Job *job, const Route *route, const char *name)
{
    int column = table_find_column(route->selected, name);
    Column target;
    return column >= 0 && adapt_foresee_column(job, route, column, &target) ? target.kind : 0;
}

/* A cascade finds the children by the values that their parents have on the target. */
static void check_cascade(const Job *job, Report *report, const Route *child, const Route *parent,
                          const ForeignKey *key)
{
    for (unsigned i = 0; i < MIN(key->columns->len, key->parent_columns->len); i++) {
        const char *name = key->columns->pdata[i], *parent_name = key->parent_columns->pdata[i];
        ValueKind own = target_kind(job, child, name);
        ValueKind parents = target_kind(job, parent, parent_name);
        if (own && parents && own != parents)
            problem_fix(report_problem(report,
                                       "%s.%s cascades from %s.%s, but on the target they would be "
                                       "of different kinds",
                                       child->whole->label, name, parent->whole->label,
                                       parent_name),
                        "give both the same type with --column-type");
    }
}

void preflight_cascades(const Job *job, Report *report)
{
    const GPtrArray *routes = job->routes;
    g_autoptr(GHashTable) by_name = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < routes->len; i++)
        g_hash_table_insert(by_name, (char *)((Route *)routes->pdata[i])->whole->name,
                            routes->pdata[i]);
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *child = routes->pdata[i];
        for (unsigned j = 0; j < child->whole->foreign_keys->len; j++) {
            const ForeignKey *key = child->whole->foreign_keys->pdata[j];
            const Route *parent = g_hash_table_lookup(by_name, key->parent_name);
            if (parent && key->parent_schema == parent->whole->schema &&
                (action_may_be_omitted(key->on_delete) || action_may_be_omitted(key->on_update)))
                check_cascade(job, report, child, parent, key);
        }
    }
}
