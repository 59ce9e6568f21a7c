/* What an old table has that its successor lacks. */
#include "base/log.h"
#include "engine/late/late_parts.h"

static const Table *staged_table(const Late *late, const Route *route)
{
    Arrival place = late->target->driver->stage->place(late->area, route);
    return late_find_table(late->job, place.schema, place.name);
}

/* Whether the source has dropped or renamed a column of that name. */
static bool left_the_source(const Job *job, const Route *route, const char *name)
{
    for (unsigned i = 0; i < route->voided->len; i++)
        if (job_find_column(job, ((Revision *)route->voided->pdata[i])->before, name) >= 0)
            return job_find_column(job, route->whole, name) < 0;
    return false;
}

const char *late_own_column(const Late *late, const Table *old, const Route *route)
{
    const Table *new = staged_table(late, route) ?: route->selected;
    for (unsigned i = 0; !old->partitioned && i < old->column_count; i++) {
        const Column *column = &old->columns[i];
        if (!column->generated && job_find_column(late->job, new, column->name) < 0 &&
            !left_the_source(late->job, route, column->name))
            return column->name;
    }
    return NULL;
}

static bool has_foreign_key(const Table *table, const void *columns)
{
    for (unsigned i = 0; i < table->foreign_keys->len; i++)
        if (interned_lists_equal(((const ForeignKey *)table->foreign_keys->pdata[i])->columns,
                                 columns))
            return true;
    return false;
}

/* A foreign key may bring an index of its own. */
static bool has_index(const Table *table, const void *columns)
{
    for (unsigned i = 0; i < table->indexes->len; i++)
        if (interned_lists_equal(((const Index *)table->indexes->pdata[i])->columns, columns))
            return true;
    return has_foreign_key(table, columns);
}

/* Some engines name a check after its table. */
static bool has_check(const Table *table, const void *wanted)
{
    for (unsigned i = 0; i < table->checks->len; i++) {
        const Check *check = table->checks->pdata[i], *other = wanted;
        if ((check->name && check->name == other->name) || !g_strcmp0(check->text, other->text))
            return true;
    }
    return false;
}

static bool has_column(const Table *table, const void *name)
{
    return table_find_column(table, name) >= 0;
}

/* `known` has the tables whose parts are no loss, or no news. */
static void tell_if_lost(const Table *table, const GPtrArray *known, const char *kind,
                         const char *name, bool (*has)(const Table *, const void *),
                         const void *part)
{
    for (unsigned i = 0; i < known->len; i++)
        if (has(known->pdata[i], part))
            return;
    log_warning("%s %s went with the target's old table %s: the source has none like it", kind,
                name ?: "without a name", table->label);
}

void late_tell_losses(const Late *late, const Departure *old)
{
    const Route *heir = old->heir;
    if (old->aside) {
        log_warning("the source has a new table %s; the rows of the earlier one are now in %s on "
                    "the target",
                    heir->whole->label, old->aside);
        return;
    }
    const Table *table = old->table, *staged = staged_table(late, heir);
    if (old->kept)
        log_warning("the target's old table %s had columns of its own, such as %s; its rows are "
                    "kept in %s, which you can drop when you no longer need them",
                    table->label, late_own_column(late, table, heir), old->kept);
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    g_ptr_array_add(known, heir->whole);
    if (staged)
        g_ptr_array_add(known, (Table *)staged);
    for (unsigned i = 0; i < heir->voided->len; i++)
        g_ptr_array_add(known, ((Revision *)heir->voided->pdata[i])->before);
    for (const Column *column = table->columns; column < table->columns + table->column_count;
         column++)
        if (!old->kept || column->generated)
            tell_if_lost(table, known, "column", column->name, has_column, column->name);
    for (unsigned i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        tell_if_lost(table, known, "index", index->name, has_index, index->columns);
    }
    for (unsigned i = 0; i < table->checks->len; i++) {
        const Check *check = table->checks->pdata[i];
        tell_if_lost(table, known, "check", check->name, has_check, check);
    }
    for (unsigned i = 0; i < table->foreign_keys->len; i++) {
        const ForeignKey *key = table->foreign_keys->pdata[i];
        tell_if_lost(table, known, "foreign key", key->name, has_foreign_key, key->columns);
    }
}
