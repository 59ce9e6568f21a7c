/* Which revisions can be replayed. The log may still hold rows from before one, so the altered
 * table must take those too, and its own rows must come out as a load would write them. */
#include "engine/adapt/adapt.h"
#include "engine/adapt/adapt_schema.h"
#include "engine/alter/alter_parts.h"

static bool keeps_labels(const Column *old, const Column *now)
{
    /* A SET lists its members in their order. */
    for (unsigned i = 0; old->labels && old->labels[i]; i++)
        if (!now->labels || !(old->kind == KIND_ENUM ? g_strv_contains(now->labels, old->labels[i])
                                                     : !g_strcmp0(now->labels[i], old->labels[i])))
            return false;
    return !old->labels == !now->labels || old->kind == KIND_ENUM;
}

/* MySQL's strings without a length have one after all. */
static int string_rank(const Column *column)
{
    const char *base = column->charset || !column->native.id ? column->native.base ?: "" : "";
    return g_str_has_prefix(base, "tiny")                           ? 0
           : g_str_equal(base, "text") || g_str_equal(base, "blob") ? 1
           : g_str_has_prefix(base, "medium")                       ? 2
                                                                    : 3;
}

static bool string_widens(const Column *old, const Column *now)
{
    static const int bytes[] = {255, 65535, 16777215, G_MAXINT};
    if (old->padded != now->padded || (old->padded && old->size != now->size) ||
        (old->charset && now->charset && old->charset != now->charset) || !keeps_labels(old, now))
        return false;
    if (now->size)
        return old->size && now->size >= old->size;
    return old->size ? bytes[string_rank(now)] / 4 >= old->size
                     : string_rank(now) >= string_rank(old);
}

bool type_widens(const Column *old, const Column *now)
{
    if (old->kind != now->kind || (now->is_unsigned && !old->is_unsigned))
        return false;
    bool same_base = g_strcmp0(old->native.base, now->native.base) == 0;
    bool as_fine = now->scale < 0 || (old->scale >= 0 && now->scale >= old->scale);
    switch (old->kind) {
    case KIND_INTEGER:
        return now->size > old->size ||
               (now->size == old->size && same_base && old->is_unsigned == now->is_unsigned &&
                now->native.modifier >= old->native.modifier);
    case KIND_FLOAT:
        return adapt_same_type(old, now) || (now->size > old->size && !strchr(now->type, ','));
    case KIND_BYTES:
    case KIND_TEXT:
        return string_widens(old, now);
    case KIND_DECIMAL:
        return !now->size ||
               (old->size && as_fine && now->size - now->scale >= old->size - old->scale);
    case KIND_TIME:
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
        return as_fine;
    case KIND_ENUM:
        return old->native.id == now->native.id && keeps_labels(old, now);
    default:
        return adapt_same_type(old, now) || (same_base && old->scale >= 0 && as_fine) ||
               (old->native.id && old->native.id == now->native.id &&
                now->native.modifier == (now->native.modifier < 0 ? -1 : old->native.modifier));
    }
}

/* A type keeps its number when it is renamed. */
bool type_differs(const Column *old, const Column *now)
{
    bool same = old->native.declared_id ? old->native.declared_id == now->native.declared_id &&
                                              old->native.modifier == now->native.modifier
                                        : g_str_equal(old->type, now->type);
    return !same || old->collation != now->collation || old->labels != now->labels;
}

static const char *type_obstacle(const Job *job, const Route *old, unsigned from,
                                 const Route *route, unsigned to)
{
    const Column *a = &old->selected->columns[from], *b = &route->selected->columns[to];
    Column was, is;
    if (!adapt_plan_column(job, old, from, &was, NULL) ||
        !adapt_plan_column(job, route, to, &is, NULL))
        return "the target cannot have one of its columns";
    if (!type_differs(a, b))
        return !route->create || g_str_equal(was.type, is.type) || type_widens(&was, &is)
                   ? NULL
                   : "a column needs another type on the target";
    if (!type_widens(a, b) || !(g_str_equal(was.type, is.type) || type_widens(&was, &is)))
        return "a column's new type does not hold all that the old one did";
    if (b->compares_loosely && a->collation != b->collation)
        return "a column's collation has changed";
    bool rescales = a->kind == KIND_DECIMAL && b->scale >= 0 && a->scale != b->scale;
    if (rescales && (is.kind != KIND_DECIMAL || is.scale < 0 || job->target_driver->holds_misfits ||
                     !route->selected->key_count || table_is_key(route->selected, to)))
        return "a decimal column's scale has changed";
    was.kind = adapter_kind(job->target_driver, a, &was);
    if (b->rule != RULE_STOP && !g_str_equal(was.type, is.type) &&
        adapter_may_refuse(job->source_driver, job->target_driver, a, &was))
        return "a column whose values may have been coerced has another type";
    return NULL;
}

bool convert_fill(const Job *job, const Route *route, unsigned column, Column *target, Value *fill,
                  Arena *arena)
{
    g_autoptr(Table) from = table_project(route->selected, &column, 1);
    g_autoptr(Table) to = table_project(route->selected, &column, 1);
    target->kind = adapter_kind(job->target_driver, from->columns, target);
    if (job->target_driver->holds_misfits && !from->columns->target_type)
        target->scale = from->columns->scale;
    if (fill->state != VALUE_SET)
        return fill->state == VALUE_NULL;
    to->columns[0] = *target;
    g_autoptr(Adapter) adapter = adapter_new(job->source_driver, job->target_driver, from, to);
    g_autoptr(GArray) bad = g_array_new(FALSE, FALSE, sizeof(BadValue));
    if (adapter)
        *fill = *adapter_rows(adapter, fill, 1, arena, bad);
    return !bad->len && !(kind_is_text(target->kind) && fill->size &&
                          !g_utf8_validate_len(fill->data, fill->size, NULL));
}

static const char *column_obstacle(const Job *job, const Route *old, const Route *route,
                                   const Revision *revision, unsigned to)
{
    const Column *b = &route->selected->columns[to];
    const Origin *origin = &revision->origins[table_find_column(revision->after, b->name)];
    bool counts = b->default_kind == DEFAULT_SEQUENCE;
    if (origin->position < 0) {
        g_auto(Arena) arena = {0};
        Column planned;
        Value fill = origin->fill;
        if (!adapt_plan_column(job, route, to, &planned, NULL))
            return "the target cannot have one of its columns";
        if (!b->generated && !convert_fill(job, route, to, &planned, &fill, &arena))
            return "the target cannot hold a new column's value as it is";
        return counts && route->create ? "a column has become a counter" : NULL;
    }
    int from = table_find_column(old->selected, revision->before->columns[origin->position].name);
    if (from < 0)
        return "a column that was left out is now selected";
    const Column *a = &old->selected->columns[from];
    if (a->srid != b->srid && job->source_driver == job->target_driver)
        return "a column's SRID has changed";
    if (a->generated != b->generated)
        return "a column has begun or ceased to be generated";
    if (counts && route->create &&
        (a->default_kind != DEFAULT_SEQUENCE || a->identity_always != b->identity_always ||
         !a->default_text != !b->default_text))
        return "a column has become a counter";
    return b->generated ? NULL : type_obstacle(job, old, from, route, to);
}

static const Index *primary_index(const Table *table)
{
    for (unsigned i = 0; i < table->indexes->len; i++)
        if (((const Index *)table->indexes->pdata[i])->primary)
            return table->indexes->pdata[i];
    return NULL;
}

bool alter_keeps_key(const Revision *revision)
{
    const Table *a = revision->before, *b = revision->after;
    const Index *was = primary_index(a), *is = primary_index(b);
    if (a->key_count != b->key_count || !was != !is ||
        (was && (was->deferrable != is->deferrable ||
                 !revision_keeps_names(revision, was->columns, is->columns))))
        return false;
    for (unsigned i = 0; i < b->key_count; i++)
        if (revision->origins[b->key[i]].position != (int)a->key[i])
            return false;
    return true;
}

const char *alter_obstacle(const Job *job, const Route *old, const Route *route,
                           const Revision *revision)
{
    if (!alter_keeps_key(revision))
        return "its key has changed";
    const char *obstacle = NULL;
    for (unsigned i = 0; !obstacle && i < route->selected->column_count; i++)
        obstacle = column_obstacle(job, old, route, revision, i);
    return obstacle;
}
