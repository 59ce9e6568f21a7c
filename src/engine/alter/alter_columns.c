/* Plans what a revision does to a table's columns. Only what the source changed is changed, so a
 * column keeps whatever else the user has done to it on the target. */
#include "engine/adapt/adapt_schema.h"
#include "engine/alter/alter_parts.h"

Revision *revisions_join(const Route *route, Csn since)
{
    g_autoptr(GPtrArray) all = revisions_new();
    if (route->late && route->create)
        return NULL;
    revisions_append(all, route->late ? route->voided : NULL, since + 1);
    revisions_append(all, route->revisions, since + 1);
    if (!all->len)
        return NULL;
    const Revision *oldest = all->pdata[0], *newest = all->pdata[all->len - 1];
    Revision *joined = revision_new(oldest->before, newest->after, oldest->from, newest->until);
    for (unsigned i = 0; i < newest->after->column_count; i++) {
        Origin origin = {(int)i, NULL_VALUE};
        for (unsigned j = all->len; j-- > 0 && origin.position >= 0;)
            origin = ((const Revision *)all->pdata[j])->origins[origin.position];
        joined->origins[i] = (Origin){origin.position, route->late ? NULL_VALUE : origin.fill};
    }
    return joined;
}

int revision_follow(const Revision *revision, const char *name)
{
    int from = table_find_column(revision->before, name);
    return from < 0 ? -1 : revision_successor(revision, from);
}

bool revision_keeps_names(const Revision *revision, const GPtrArray *before, const GPtrArray *after)
{
    for (unsigned i = 0; before->len == after->len && i < before->len; i++) {
        int to = revision_follow(revision, before->pdata[i]);
        if (to < 0 || !g_str_equal(revision->after->columns[to].name, after->pdata[i]))
            return false;
    }
    return before->len == after->len;
}

static const Column *column_named(const Table *table, const char *name)
{
    int position = table_find_column(table, name);
    return position < 0 ? NULL : &table->columns[position];
}

/* What the column with that old name has become, if that is selected. */
static const Column *successor(const Subject *subject, const char *name)
{
    int to = revision_follow(subject->revision, name);
    return to < 0
               ? NULL
               : column_named(subject->route->selected, subject->revision->after->columns[to].name);
}

bool column_changes_type(const Subject *subject, const char *name)
{
    const Column *old = column_named(subject->revision->before, name);
    const Column *now = successor(subject, name);
    return now && type_differs(old, now) && !(old->enum_name && now->enum_name);
}

bool keeps_expression(const Session *session, const Subject *subject, const char *old,
                      const char *now)
{
    Lexeme a = lexeme_first(old ?: "", session->syntax),
           b = lexeme_first(now ?: "", session->syntax);
    for (; a.kind != LEXEME_END && b.kind != LEXEME_END; a = lexeme_next(a), b = lexeme_next(b)) {
        const char *name = lexeme_text(a), *wanted = name;
        if ((a.kind == LEXEME_WORD || a.kind == LEXEME_NAME) &&
            column_named(subject->revision->before, name)) {
            const Column *column = successor(subject, name);
            if (!column || column_changes_type(subject, name) ||
                (column->name != name && session->ops->rigid && !session->native))
                return false;
            wanted = column->name;
        }
        if (wanted != lexeme_text(b))
            return false;
    }
    return a.kind == b.kind;
}

bool column_goes(const Session *session, const Subject *subject, const char *name)
{
    const Column *old = column_named(subject->revision->before, name);
    const Column *now = successor(subject, name);
    return !now ||
           (old->generated && subject->route->create &&
            (type_differs(old, now) ||
             !keeps_expression(session, subject, old->generated_text, now->generated_text)));
}

typedef struct {
    Session *session;
    const Subject *subject;
    GArray *alterations;
} Planner;

static const Column *on_target(const Planner *planner, const char *name)
{
    const Table *table = planner->subject->table;
    int position = job_find_column(planner->session->job, table, name);
    return position < 0 ? NULL : &table->columns[position];
}

/* The furthest ancestor whose column by that name is the table's too: the old one, or with `added`
 * the one that it is about to get. NULL if there is none. */
static const Subject *giver(const Session *session, const Subject *subject, const char *name,
                            bool added)
{
    for (unsigned i = 0; i < subject->table->parents->len; i++) {
        const Subject *parent =
            g_hash_table_lookup(session->by_table, subject->table->parents->pdata[i]);
        const Revision *revision = parent ? parent->revision : NULL;
        int to = revision ? table_find_column(revision->after, name) : -1;
        if (parent && (added ? to >= 0 && revision->origins[to].position < 0
                             : table_find_column(parent->table, name) >= 0))
            return giver(session, parent, name, added) ?: parent;
    }
    return NULL;
}

static bool inherits(const Planner *planner, const char *name)
{
    return giver(planner->session, planner->subject, name, false) != NULL;
}

/* A table that the user made may have a column of its own by the name of an excluded one. */
static bool was_selected(const Planner *planner, const char *name)
{
    const Subject *subject = planner->subject;
    const Job *job = planner->session->job;
    if (subject->route->create)
        return true;
    g_autoptr(Catalog) catalog = catalog_new();
    g_ptr_array_add(catalog->tables, table_ref(subject->revision->before));
    Naming naming = {.source_default_schema = job->source_driver->default_schema};
    g_autoptr(GPtrArray) routes = plan_resolve(job->plan, catalog, &naming, NULL);
    return !routes || routes->len != 1 ||
           column_named(((const Route *)routes->pdata[0])->selected, name);
}

static void plan_drops(const Planner *planner, bool generated)
{
    const Subject *subject = planner->subject;
    const Table *before = subject->revision->before;
    for (unsigned i = 0; i < before->column_count; i++) {
        const char *name = before->columns[i].name;
        const Column *column = on_target(planner, name);
        if (column && column->generated == generated &&
            column_goes(planner->session, subject, name) && was_selected(planner, name) &&
            !(subject->table->partition && inherits(planner, name)))
            alterations_add(planner->alterations, ALTER_DROP_COLUMN, subject->table, column->name,
                            .said = spell("dropped column %s", name));
    }
}

static bool is_taken(const Table *table, const char *name)
{
    for (unsigned i = 0; i < table->column_count; i++)
        if (g_ascii_strcasecmp(table->columns[i].name, name) == 0)
            return true;
    return false;
}

/* A column whose new name another still has goes by way of a third. */
static void plan_renames(const Planner *planner)
{
    const Subject *subject = planner->subject;
    const Table *before = subject->revision->before;
    g_autoptr(GArray) second = alterations_new();
    for (unsigned i = 0; i < before->column_count; i++) {
        const char *name = before->columns[i].name;
        const Column *column = on_target(planner, name), *now = successor(subject, name);
        if (!column || column_goes(planner->session, subject, name) || now->name == name ||
            inherits(planner, name))
            continue;
        const char *from = column->name;
        if (is_taken(subject->table, now->name)) {
            from = spell("lockstep_renaming_%u_%u", subject->route->number, i);
            alterations_add(planner->alterations, ALTER_RENAME_COLUMN, subject->table, column->name,
                            .new_name = from);
        }
        alterations_add(second, ALTER_RENAME_COLUMN, subject->table, from, .new_name = now->name,
                        .said = spell("renamed column %s to %s", name, now->name));
    }
    g_array_append_vals(planner->alterations, second->data, second->len);
}

/* Sets the column and the default that a load would give that one of the route's `selected`. */
static bool plan_column(const Planner *planner, unsigned position, Alteration *wanted,
                        GError **error)
{
    const Route *route = planner->subject->route;
    const Column *source = &route->selected->columns[position];
    wanted->column = *source;
    if (planner->session->native) {
        Column planned;
        if (!adapt_plan_column(planner->session->job, route, position, &planned, error))
            return false;
        if (source->target_type) {
            wanted->column = planned;
            wanted->column.invisible = source->invisible;
            wanted->column.srid = NULL;
            wanted->column.default_kind = source->default_kind;
            wanted->column.default_text = source->default_text;
            if (!adapt_default(source, &wanted->column))
                wanted->column.default_kind = DEFAULT_NONE;
        }
        return true;
    }
    const Piece *piece = session_piece(planner->session, PIECE_COLUMN, route, source->name);
    if (!piece)
        return error_set(error, ERROR_FAILED, "it cannot have the column %s", source->name);
    wanted->column = piece->column;
    wanted->column.comment = source->comment;
    wanted->value = piece->value;
    return true;
}

/* A partitioned table has no rows, so it takes the fill of its first partition. */
static Value fill_of(const Session *session, const Subject *subject, const char *name)
{
    for (unsigned i = 0; subject->route->whole->partitioned && i < session->subjects->len; i++) {
        const Subject *other = session->subjects->pdata[i];
        if (other->revision && other->table && !other->route->whole->partitioned &&
            other->root == subject->root && column_named(other->revision->after, name) &&
            giver(session, other, name, true) == subject)
            return fill_of(session, other, name);
    }
    Origin origin = subject->revision->origins[table_find_column(subject->revision->after, name)];
    return origin.position < 0 ? origin.fill : NULL_VALUE;
}

static bool plan_addition(const Planner *planner, unsigned position, Alteration wanted,
                          GError **error)
{
    const Subject *subject = planner->subject;
    Session *session = planner->session;
    const char *name = wanted.name;
    const Subject *parent = giver(session, subject, name, true);
    const Column *own =
        column_named(subject->revision->before, name) ? NULL : on_target(planner, name);
    Value fill = wanted.fill = fill_of(session, subject, name);
    if (own)
        wanted.column = *own;
    if (!convert_fill(session->job, subject->route, position, &wanted.column, &wanted.fill,
                      &subject->revision->arena))
        return error_set(error, ERROR_FAILED, "column %s cannot hold its value", name);
    wanted.column.not_null = false;
    if (!parent && !own) {
        wanted.kind = ALTER_ADD_COLUMN;
        wanted.said = spell("added column %s", name);
        g_array_append_val(planner->alterations, wanted);
        return true;
    }
    wanted.kind = ALTER_FILL;
    if (!subject->route->whole->partitioned &&
        (own ? !subject->route->late : !value_equal(fill, fill_of(session, parent, name))))
        g_array_append_val(planner->alterations, wanted);
    if (!own)
        alterations_add(planner->alterations, ALTER_CHANGE_COLUMN, subject->table, name,
                        .old = wanted.column, .column = wanted.column, .redefaults = true);
    return true;
}

static bool default_differs(const Column *old, const Column *now)
{
    return old->default_kind != now->default_kind || old->updates_to_now != now->updates_to_now ||
           (old->default_kind != DEFAULT_SEQUENCE && old->default_text != now->default_text);
}

/* Sets `retypes`, unless the target's column holds the new values as it is. */
static bool plan_type(const Planner *planner, const Column *old, const Alteration *wanted,
                      Alteration *change, GError **error)
{
    const Column *has = &change->old, *planned = &wanted->column;
    const Session *session = planner->session;
    bool create = planner->subject->route->create;
    if (!type_differs(old, successor(planner->subject, old->name)) || has->enum_name ||
        inherits(planner, old->name) || session->target->driver->holds_misfits)
        return true;
    bool exact = create && session->native && !successor(planner->subject, old->name)->target_type;
    if (!exact && type_widens(planned, has))
        return true;
    if (!type_widens(has, planned))
        return !create ||
               error_set(error, ERROR_FAILED, "column %s is of type %s", has->name, has->type);
    Column *column = &change->column;
    column->type = planned->type;
    column->size = planned->size;
    column->scale = planned->scale;
    column->collation = exact ? planned->collation : has->collation;
    change->retypes = true;
    return true;
}

static bool plan_change(const Planner *planner, const Column *old, const Alteration *wanted,
                        GError **error)
{
    const Column *now = successor(planner->subject, old->name);
    const Column *has = on_target(planner, old->name) ?: on_target(planner, now->name);
    if (!has)
        return error_set(error, ERROR_FAILED, "it has no column %s", old->name);
    Alteration change = {ALTER_CHANGE_COLUMN,   planner->subject->table, now->name,
                         .old = *has,           .column = *has,          .placed = wanted->placed,
                         .after = wanted->after};
    Column *column = &change.column;
    g_autoptr(GPtrArray) said = strings_new();
    column->name = now->name;
    if (!plan_type(planner, old, wanted, &change, error))
        return false;
    if (change.retypes)
        strings_add(said, "now of type %s", column->type);
    if (default_differs(old, now) && now->default_kind != DEFAULT_SEQUENCE) {
        column->default_kind = wanted->column.default_kind;
        column->default_text = wanted->column.default_text;
        column->updates_to_now = wanted->column.updates_to_now;
        change.value = wanted->value;
        change.redefaults = true;
        strings_add(said, change.value || column->default_kind ? "with a new default"
                                                               : "without a default");
    }
    if (has->not_null && old->not_null && !now->not_null && !wanted->column.not_null) {
        column->not_null = false;
        strings_add(said, "allowing NULL");
    }
    if (planner->session->native && planner->subject->route->create &&
        old->invisible != now->invisible) {
        column->invisible = now->invisible;
        strings_add(said, now->invisible ? "invisible" : "visible");
    }
    if (change.placed)
        strings_add(said, "in its new place");
    g_autofree char *summary = strings_summary(said, said->len);
    change.said = spell("changed column %s: %s", now->name, summary);
    if (said->len)
        g_array_append_val(planner->alterations, change);
    return true;
}

/* Generated columns are added later, since old rows could break their expressions. */
bool plan_columns(Session *session, const Subject *subject, GArray *alterations, GError **error)
{
    Planner planner = {session, subject, alterations};
    const Revision *revision = subject->revision;
    const Table *selected = subject->route->selected;
    plan_drops(&planner, true);
    plan_drops(&planner, false);
    plan_renames(&planner);
    bool ordered = session->ops->orders_columns && subject->route->create;
    const char *previous = NULL;
    int furthest = -1;
    for (unsigned i = 0; i < selected->column_count; i++) {
        const Column *now = &selected->columns[i];
        int from = revision->origins[table_find_column(revision->after, now->name)].position;
        const Column *old = from < 0 ? NULL : &revision->before->columns[from];
        Alteration wanted = {.table = subject->table,
                             .name = now->name,
                             .after = previous,
                             .placed = ordered && (!old || from < furthest)};
        if (!now->generated && (!plan_column(&planner, i, &wanted, error) ||
                                !(old ? plan_change(&planner, old, &wanted, error)
                                      : plan_addition(&planner, i, wanted, error))))
            return false;
        if (!now->generated ||
            (old && on_target(&planner, old->name) && !column_goes(session, subject, old->name)))
            previous = now->name;
        furthest = MAX(furthest, from);
    }
    return true;
}

void plan_labels(const Session *session, const Subject *subject, GArray *alterations)
{
    const Table *before = subject->revision->before;
    for (unsigned i = 0; i < before->column_count; i++) {
        const Column *old = &before->columns[i], *now = successor(subject, old->name);
        int position = job_find_column(session->job, subject->table, old->name);
        if (now && now->labels != old->labels && position >= 0 &&
            subject->table->columns[position].enum_name)
            alterations_add(alterations, ALTER_ADD_LABELS, subject->table, old->name,
                            .old = subject->table->columns[position], .column = *now,
                            .said = spell("added labels for column %s", now->name));
    }
}
