/* When each foreign key acted, and how it knew its parent then. A key is known at either end of the
 * trace. Between the first and the last statement that may have changed it, it is not, and there
 * its parent must not have been written. */
#include "drivers/mysql/binlog/trace/draft.h"

static const char UNFOLLOWED[] =
    "a foreign key changed, and lockstep cannot tell what it did meanwhile";

/* The statements that did something: how many, the first and the last. */
typedef struct {
    unsigned count;
    Csn first, last;
} Times;

static void times_add(Times *times, Csn csn)
{
    times->first = times->count++ ? MIN(times->first, csn) : csn;
    times->last = MAX(times->last, csn);
}

static bool names_parent_column(const ForeignKey *key, const char *name)
{
    for (unsigned i = 0; key && i < key->parent_columns->len; i++)
        if (column_names_equal(key->parent_columns->pdata[i], name))
            return true;
    return false;
}

static bool refers_to_first(const ForeignKey *key)
{
    return !key ||
           (key->parent_positions->len == 1 && !g_array_index(key->parent_positions, int, 0));
}

/* Whether an edit of the parent may rename or move it or a referenced column. */
static bool disturbs(const DdlEdit *edit, const KeySpan *span)
{
    bool shifts = !refers_to_first(span->was) || !refers_to_first(span->is);
    switch (edit->kind) {
    case DDL_ADD_COLUMN:
        return edit->after && (shifts || !*edit->after);
    case DDL_DROP_COLUMN:
        return shifts || names_parent_column(span->was, edit->name);
    case DDL_CHANGE_COLUMN:
        return edit->after ||
               (edit->name != edit->new_name && (names_parent_column(span->was, edit->name) ||
                                                 names_parent_column(span->is, edit->new_name)));
    default:
        return edit->kind == DDL_MOVE || edit->kind == DDL_UNKNOWN;
    }
}

static bool is_written(const Draft *draft, Csn from, Csn until)
{
    for (unsigned i = 0; draft && i < draft->writes->len; i++)
        if (g_array_index(draft->writes, Csn, i) >= from &&
            g_array_index(draft->writes, Csn, i) < until)
            return true;
    return false;
}

static bool same_parent(const ForeignKey *a, const ForeignKey *b)
{
    bool same =
        a->parent_name == b->parent_name && a->parent_positions->len == b->parent_positions->len;
    for (unsigned i = 0; same && i < a->parent_positions->len; i++)
        same = g_array_index(a->parent_positions, int, i) ==
               g_array_index(b->parent_positions, int, i);
    return same;
}

static bool has_action(const Table *table)
{
    for (unsigned i = 0; table && i < table->foreign_keys->len; i++)
        if (foreign_key_acts(table->foreign_keys->pdata[i]))
            return true;
    return false;
}

/* Each definition that changes on their way to the target may have been logged under, then NULL. */
static const Table *past_definition(const Trace *trace, unsigned number)
{
    unsigned count = trace && trace->revisions ? trace->revisions->len : 0;
    return number < count             ? ((const Revision *)trace->revisions->pdata[number])->before
           : trace && number == count ? trace->before
                                      : NULL;
}

/* The engine finds a cascade's deeper levels by the newest keys. */
static bool is_cascaded_to(const Tracer *tracer, const Draft *parent, const char *name)
{
    for (unsigned i = 0; parent && past_definition(parent->trace, i); i++)
        if (has_action(past_definition(parent->trace, i)))
            return true;
    return has_action(parent ? parent->after : tracer_find(tracer, tracer->catalog, name));
}

/* How the values of a new key were spelt before now cannot be looked up. */
static bool compares_loosely(const Table *table, const ForeignKey *key)
{
    for (unsigned i = 0; i < key->columns->len; i++) {
        int position = table_find_column(table, key->columns->pdata[i]);
        if (position >= 0 && table->columns[position].compares_loosely)
            return true;
    }
    return false;
}

/* `times` has the statements that dropped or added the key. */
static void add_span(const Tracer *tracer, Draft *draft, KeySpan span, Times times, GArray *spans)
{
    const char *name = (span.was ?: span.is)->parent_name;
    const Draft *parent = tracer_find(tracer, span.was ? tracer->first : tracer->current, name);
    Times own = times;
    for (unsigned i = 0; parent && i < parent->notes->len; i++) {
        const Note *note = &g_array_index(parent->notes, Note, i);
        if (disturbs(&note->edit, &span) && (span.is || note->csn < own.first) &&
            (span.was || note->csn > own.first))
            times_add(&times, note->csn);
    }
    span.until = times.count ? times.first : CSN_NEVER;
    span.from = times.count ? times.last : CSN_NEVER;
    g_array_append_val(spans, span);
    bool kept = span.was && span.is;
    if (is_written(parent, span.until, span.from) ||
        (kept ? !times.count && !same_parent(span.was, span.is)
              : is_cascaded_to(tracer, parent, name)) ||
        (!span.was && compares_loosely(draft->after, span.is)))
        draft_reload(draft, UNFOLLOWED);
}

static const ForeignKey *find_counterpart(const Table *table, const ForeignKey *key)
{
    for (unsigned i = 0; i < table->foreign_keys->len; i++) {
        const ForeignKey *other = table->foreign_keys->pdata[i];
        if (column_names_equal(foreign_key_stem(key->name), foreign_key_stem(other->name)) &&
            key->on_delete == other->on_delete && key->on_update == other->on_update)
            return other;
    }
    return NULL;
}

/* When a key was first dropped, or with none each time that one was added. */
static Times find_times(const Draft *draft, const ForeignKey *key)
{
    Times times = {0};
    for (unsigned i = 0; i < draft->notes->len; i++) {
        const Note *note = &g_array_index(draft->notes, Note, i);
        if (key ? note->edit.kind == DDL_DROP_CONSTRAINT && !times.count &&
                      column_names_equal(foreign_key_stem(key->name),
                                         foreign_key_stem(note->edit.name))
                : note->edit.kind == DDL_ADD_CASCADE)
            times_add(&times, note->csn);
    }
    return times;
}

/* The target loses a column at once, and an earlier cascade could no longer find its rows. */
static bool drops_key_column(const Draft *draft, const Table *past)
{
    for (unsigned i = 0; i < past->foreign_keys->len; i++) {
        const ForeignKey *key = past->foreign_keys->pdata[i];
        for (unsigned k = 0; foreign_key_acts(key) && k < key->columns->len; k++) {
            int position = table_find_column(draft->trace->before, key->columns->pdata[k]);
            if (position >= 0 && ((const Lineage *)draft->lineages->pdata[position])->final < 0)
                return true;
        }
    }
    return false;
}

GArray *draft_key_spans(const Tracer *tracer, Draft *draft)
{
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(KeySpan));
    if (tracer->schema->logs_cascades)
        return spans;
    const GPtrArray *old = draft->trace->before->foreign_keys, *new = draft->after->foreign_keys;
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    for (unsigned i = 0; i < old->len; i++) {
        const ForeignKey *key = old->pdata[i];
        Times drops = find_times(draft, key);
        const ForeignKey *counterpart = drops.count ? NULL : find_counterpart(draft->after, key);
        if (!foreign_key_acts(key))
            continue;
        g_ptr_array_add(kept, (gpointer)counterpart);
        if (drops.count || counterpart)
            add_span(tracer, draft, (KeySpan){key, .is = counterpart}, drops, spans);
        else
            draft_reload(draft, UNFOLLOWED);
    }
    Times additions = find_times(draft, NULL);
    unsigned added = 0;
    for (unsigned i = 0; i < new->len; i++)
        if (foreign_key_acts(new->pdata[i]) && !g_ptr_array_find(kept, new->pdata[i], NULL) &&
            ++added <= additions.count)
            add_span(tracer, draft, (KeySpan){.is = new->pdata[i]}, additions, spans);
    bool lost = added != additions.count;
    for (unsigned i = 0; past_definition(draft->trace, i); i++)
        lost |= drops_key_column(draft, past_definition(draft->trace, i));
    if (lost)
        draft_reload(draft, UNFOLLOWED);
    return spans;
}

void draft_add_keys(const Draft *draft, const GArray *spans, Csn csn, Table *interim)
{
    const GArray *places = draft_state(draft, csn)->places;
    for (unsigned i = 0; i < spans->len; i++) {
        const KeySpan *span = &g_array_index(spans, KeySpan, i);
        bool early = csn < span->until;
        const ForeignKey *key = early ? span->was : csn >= span->from ? span->is : NULL;
        if (!key)
            continue;
        ForeignKey *copy = table_add_foreign_key(interim, key->name);
        copy->parent_schema = key->parent_schema;
        copy->parent_name = key->parent_name;
        copy->on_delete = key->on_delete;
        copy->on_update = key->on_update;
        g_ptr_array_extend(copy->parent_columns, key->parent_columns, NULL, NULL);
        g_array_append_vals(copy->parent_positions, key->parent_positions->data,
                            key->parent_positions->len);
        for (unsigned k = 0; k < key->columns->len; k++) {
            const char *name = key->columns->pdata[k];
            int position = table_find_column(early ? draft->trace->before : draft->after, name);
            for (const Place *place = (const Place *)places->data;
                 place < (const Place *)places->data + places->len; place++)
                if (position == (early ? place->lineage->origin : place->lineage->final))
                    name = place->name;
            g_ptr_array_add(copy->columns, (gpointer)name);
        }
    }
}
