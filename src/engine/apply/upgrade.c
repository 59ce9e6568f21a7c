#include "engine/apply/upgrade.h"

struct Upgrade {
    const Table *from, *to;
    Origin origins[]; /* for each column of `to`, in `from` */
};

/* The first revision that is not complete at `csn`, or their count. */
static unsigned first_pending(const Route *route, Csn csn)
{
    unsigned index = 0;
    while (index < route->revisions->len &&
           ((const Revision *)route->revisions->pdata[index])->until < csn)
        index++;
    return index;
}

bool upgrade_concerns(const Route *route, const Table *definition, Csn csn, Csn *until)
{
    unsigned pending = first_pending(route, csn);
    if (pending == route->revisions->len)
        return table_same_name(route->whole, definition);
    const Revision *revision = route->revisions->pdata[pending];
    *until = MIN(*until, csn <= revision->from ? revision->from : revision->until);
    return table_same_name(revision->before, definition) ||
           table_same_name(revision->after, definition);
}

/* Where a column of the route stands in the `after` of the pending revision, unless it came later.
 */
static Origin trace_back(const Route *route, unsigned pending, const char *name)
{
    Origin origin = {table_find_column(route->whole, name), NULL_VALUE};
    for (unsigned i = route->revisions->len - 1; i > pending && origin.position >= 0; i--) {
        const Revision *revision = route->revisions->pdata[i];
        origin = revision->origins[origin.position];
    }
    return origin;
}

/* True if each name that the definition has stood for one column throughout the revision. */
static bool names_are_plain(const Revision *revision, const Table *definition)
{
    for (unsigned i = 0; i < definition->column_count; i++) {
        int before = table_find_column(revision->before, definition->columns[i].name);
        int after = table_find_column(revision->after, definition->columns[i].name);
        if ((before < 0 && after < 0) ||
            (before >= 0 && after >= 0 && revision->origins[after].position != before))
            return false;
    }
    return true;
}

/* Turns a position in the revision's `after` into one in the definition, or into a fill. */
static bool locate(const Revision *revision, const Table *definition, Csn csn, Origin *origin)
{
    const char *new_name = revision->after->columns[origin->position].name;
    Origin former = revision->origins[origin->position];
    int by_new = csn > revision->from ? table_find_column(definition, new_name) : -1;
    int by_old =
        former.position < 0
            ? -1
            : table_find_column(definition, revision->before->columns[former.position].name);
    *origin = (Origin){MAX(by_new, by_old), former.fill};
    return (origin->position >= 0 || former.position < 0) &&
           (by_new < 0 || by_old < 0 || by_new == by_old);
}

static bool keeps_key(const Upgrade *upgrade)
{
    const Table *from = upgrade->from, *to = upgrade->to;
    for (unsigned i = 0; i < to->key_count; i++)
        if (!table_is_key(from, upgrade->origins[to->key[i]].position))
            return false;
    return from->key_count == to->key_count;
}

bool upgrade_new(const Route *route, const Table *definition, Csn csn, Upgrade **upgrade)
{
    const Table *to = route->source;
    unsigned pending = first_pending(route, csn);
    *upgrade = NULL;
    if (pending == route->revisions->len)
        return table_same_layout(definition, to);
    const Revision *revision = route->revisions->pdata[pending];
    if (csn > revision->from && !names_are_plain(revision, definition))
        return false;

    g_autofree Upgrade *made = g_malloc(sizeof *made + to->column_count * sizeof *made->origins);
    *made = (Upgrade){definition, to};
    bool needed = definition->column_count != to->column_count;
    for (unsigned i = 0; i < to->column_count; i++) {
        Origin *origin = &made->origins[i];
        *origin = trace_back(route, pending, to->columns[i].name);
        if ((origin->position >= 0 && !locate(revision, definition, csn, origin)) ||
            (origin->position >= 0 &&
             definition->columns[origin->position].kind != to->columns[i].kind))
            return false;
        needed |= origin->position != (int)i;
    }
    if (!keeps_key(made))
        return false;
    *upgrade = needed ? g_steal_pointer(&made) : NULL;
    return true;
}

void upgrade_free(Upgrade *upgrade)
{
    g_free(upgrade);
}

int upgrade_origin(const Upgrade *upgrade, unsigned column)
{
    return upgrade->origins[column].position;
}

/* A row cannot have had any value but the fill in a column that did not exist yet. */
static const Value *upgrade_row(const Upgrade *upgrade, const Value *row, bool fills, Arena *arena)
{
    Value *upgraded = row ? arena_new(arena, Value, upgrade->to->column_count) : NULL;
    for (unsigned i = 0; row && i < upgrade->to->column_count; i++) {
        const Origin *origin = &upgrade->origins[i];
        upgraded[i] = origin->position >= 0 ? row[origin->position]
                      : fills               ? origin->fill
                                            : ABSENT_VALUE;
    }
    return upgraded;
}

static unsigned count_present(const Table *table, const Value *row)
{
    unsigned count = 0;
    for (unsigned i = 0; i < table->column_count; i++)
        count += row[i].state != VALUE_ABSENT;
    return count;
}

bool upgrade_change(const Upgrade *upgrade, Change *change, Arena *arena)
{
    const Value *before = change->before;
    bool one_row = before == change->after;
    change->table = upgrade->to;
    change->before = upgrade_row(upgrade, before, !change->cascade, arena);
    change->after =
        one_row ? change->before : upgrade_row(upgrade, change->after, !change->cascade, arena);
    return !change->cascade ||
           count_present(upgrade->from, before) == count_present(upgrade->to, change->before);
}
