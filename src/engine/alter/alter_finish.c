/* The second half of a schema change. Revisions may be gone by now, so it gives each table that is
 * not settled whatever the source's has and it lacks. What the target refuses is listed as not
 * carried: rows can be applied without it. */
#include "base/log.h"
#include "engine/alter/alter_parts.h"
#include "engine/load/schema.h"
#include "engine/revise/watch.h"

/* In order: a table is attached once it has its parent's checks and indexes. */
typedef enum {
    ROUND_COLUMNS,
    ROUND_NOT_NULL,
    ROUND_CHECKS,
    ROUND_INDEXES,
    ROUND_PARENTS,
    ROUND_PARENT_INDEXES,
    ROUND_FOREIGN_KEYS,
    ROUND_COUNT,
} Round;

/* Something that a table lacks. */
typedef struct {
    const Subject *subject;
    PieceKind kind;
    const char *name, *what;
    Alteration alteration; /* if its `table` is set, no piece is needed */
} Lack;

#define lacks_add(array, ...) g_array_append_vals(array, &(Lack){__VA_ARGS__}, 1)

/* The source's parents of the table, as far as the target's table has them too. */
static GPtrArray *attached_parents(const Session *session, const Subject *subject)
{
    GPtrArray *parents = g_ptr_array_new();
    for (unsigned i = 0; i < subject->table->parents->len; i++) {
        const Subject *parent =
            g_hash_table_lookup(session->by_table, subject->table->parents->pdata[i]);
        if (parent)
            g_ptr_array_add(parents, parent->route->whole);
    }
    return parents;
}

static void list_columns(const Session *session, const Subject *subject, Round round, GArray *lacks)
{
    const Table *table = subject->table, *selected = subject->route->selected;
    g_autoptr(GPtrArray) parents = attached_parents(session, subject);
    const char *previous = NULL;
    for (unsigned i = 0; i < selected->column_count; i++) {
        const Column *column = &selected->columns[i];
        int position = job_find_column(session->job, table, column->name);
        bool inherited = false;
        for (unsigned j = 0; j < parents->len; j++)
            inherited |= table_find_column(parents->pdata[j], column->name) >= 0;
        if (round == ROUND_COLUMNS && position < 0 && column->generated && !inherited)
            lacks_add(lacks, subject, PIECE_COLUMN, column->name,
                      spell("generated column %s", column->name),
                      {.placed = session->ops->orders_columns, .after = previous});
        if (position < 0)
            continue;
        Column old = table->columns[position], new = old;
        new.not_null = true;
        previous = old.name;
        if (round == ROUND_NOT_NULL && column->not_null && !old.not_null && !old.generated)
            lacks_add(lacks, subject, PIECE_COLUMN, old.name,
                      spell("NOT NULL of column %s", old.name),
                      {ALTER_CHANGE_COLUMN, table, old.name, .old = old, .column = new});
    }
}

static void list_checks(const Session *session, const Subject *subject, GArray *lacks)
{
    const Table *table = subject->table, *source = subject->route->selected;
    g_autoptr(GPtrArray) parents = attached_parents(session, subject);
    for (unsigned i = 0; i < source->checks->len; i++) {
        const Check *check = source->checks->pdata[i];
        bool had = find_check(table, source, check);
        for (unsigned j = 0; j < parents->len; j++)
            had |= find_check(parents->pdata[j], source, check) != NULL;
        if (!had)
            lacks_add(lacks, subject, PIECE_CHECK, check->name, spell("check %s", check->name),
                      {0});
    }
    for (unsigned i = 0; !session->native && i < source->column_count; i++) {
        const char *name = source->columns[i].name;
        if (session_piece(session, PIECE_LABELS, subject->route, name) &&
            !find_labels_check(session, table, source, name))
            lacks_add(lacks, subject, PIECE_LABELS, name, spell("the labels of column %s", name),
                      {0});
    }
}

static void list_indexes(const Subject *subject, GArray *lacks)
{
    const Table *source = subject->route->selected;
    for (unsigned i = 0; i < source->indexes->len; i++) {
        const Index *index = source->indexes->pdata[i];
        if (!find_index(subject->table, source, index))
            lacks_add(lacks, subject, PIECE_INDEX, index->name, spell("index %s", index->name),
                      {0});
    }
}

static void list_parents(const Session *session, const Subject *subject, GArray *lacks)
{
    const Table *whole = subject->route->whole;
    for (unsigned i = 0; session->native && i < whole->parents->len; i++) {
        const Subject *parent = g_hash_table_lookup(
            session->by_label, ((const Table *)whole->parents->pdata[i])->label);
        if (parent && parent->table && parent->table->partitioned == whole->partition &&
            (whole->partition || subject->route->create) &&
            !g_ptr_array_find(subject->table->parents, parent->table, NULL))
            lacks_add(lacks, subject, PIECE_LINK, NULL,
                      spell("its place under %s", parent->table->label),
                      {ALTER_ATTACH, subject->table, .parent = parent->table, .sql = whole->bound,
                       .said = spell("attached to %s", parent->table->label)});
    }
}

/* Unless apply can bypass them, they wait for the cutover. */
static void list_foreign_keys(const Session *session, const Subject *subject, GArray *lacks)
{
    const GPtrArray *keys = subject->route->selected->foreign_keys;
    g_autoptr(GPtrArray) parents = attached_parents(session, subject);
    for (unsigned i = 0; session->job->bypasses_triggers && i < keys->len; i++) {
        const ForeignKey *key = keys->pdata[i];
        const Subject *parent = session_subject(session, key->parent_schema, key->parent_name);
        if (parent && parent->table && !parent->route->late && !parent->route->selected->filter &&
            (subject->unsettled || parent->unsettled) &&
            !find_foreign_key(subject->table, key, parent->table) &&
            !(subject->table->partition && parents->len &&
              find_foreign_key(parents->pdata[0], key, NULL)))
            lacks_add(lacks, subject, PIECE_FOREIGN_KEY, key->name,
                      spell("foreign key %s", key->name), {0});
    }
}

static void list_lacks(const Session *session, const Subject *subject, Round round, GArray *lacks)
{
    if (!subject->table || !subject->entry || subject->route->late || subject->revision)
        return;
    if (round == ROUND_PARENTS && subject->unsettled)
        list_parents(session, subject, lacks);
    if (!subject->route->create || (!subject->unsettled && round != ROUND_FOREIGN_KEYS))
        return;
    if (round == ROUND_COLUMNS || round == ROUND_NOT_NULL)
        list_columns(session, subject, round, lacks);
    else if (round == ROUND_CHECKS)
        list_checks(session, subject, lacks);
    else if (round == (subject->table->partitioned ? ROUND_PARENT_INDEXES : ROUND_INDEXES))
        list_indexes(subject, lacks);
    else if (round == ROUND_FOREIGN_KEYS)
        list_foreign_keys(session, subject, lacks);
}

/* A family is looked at as a whole, and not while one of its members is late. */
static void spread_in_families(const Session *session)
{
    Subject *const *subjects = (Subject *const *)session->subjects->pdata;
    for (unsigned first = 0, end = 0; first < session->subjects->len; first = end) {
        bool unsettled = false, late = false;
        for (; end < session->subjects->len && subjects[end]->root == subjects[first]->root;
             end++) {
            unsettled |= subjects[end]->unsettled;
            late |= subjects[end]->route->late && subjects[end]->entry;
        }
        for (unsigned i = first; session->native && i < end; i++)
            subjects[i]->unsettled = unsettled && !late;
    }
}

/* Warns of each thing once in a run. */
static void note_lost(const Session *session, const char *description)
{
    Job *job = session->job->root ?: session->job;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&job->lock);
    if (g_hash_table_add(job->not_carried, g_strdup(description)))
        log_warning("not carried: %s", description);
}

static bool tells_of(const char *description, const Table *table)
{
    for (const char *at = description; (at = strstr(at, table->label)); at++)
        if (at > description && at[-1] == ' ' && strchr(" .,:", at[strlen(table->label)]))
            return true;
    return false;
}

/* The script is of the source as it is now, so that must be what the routes describe. */
static bool read_script(Session *session, GError **error)
{
    if (session->script)
        return true;
    if (!session_read_script(session, error))
        return false;
    if (session->native && !watch_check(session->job, session->source, error))
        return false;
    const GPtrArray *all = session->script->not_carried;
    for (unsigned i = 0; i < session->subjects->len; i++) {
        const Subject *subject = session->subjects->pdata[i];
        for (unsigned j = 0; subject->unsettled && j < all->len; j++)
            if (tells_of(all->pdata[j], subject->route->whole))
                note_lost(session, all->pdata[j]);
    }
    return true;
}

/* The ties between a family's indexes, which do nothing where they are made already. */
static void add_links(const Session *session, const Subject *root, GPtrArray *steps)
{
    for (unsigned i = 0; i < session->script->pieces->len; i++) {
        const Piece *piece = session->script->pieces->pdata[i];
        const Subject *subject = g_hash_table_lookup(session->by_label, piece->route->whole->label);
        if (piece->kind == PIECE_LINK && subject && subject->root == root && subject->table &&
            subject->table->partition)
            g_ptr_array_add(steps, (Step *)piece->step);
    }
}

/* All in one transaction, or one statement. */
static bool make(Session *session, const Lack *lacks, unsigned count, bool links, GError **error)
{
    Connection *target = session->target;
    g_autoptr(GArray) alterations = alterations_new();
    g_autoptr(GPtrArray) steps = g_ptr_array_new(), statements = strings_new();
    g_autoptr(GPtrArray) not_carried = strings_new();
    for (const Lack *lack = lacks; lack < lacks + count; lack++) {
        Alteration alteration = lack->alteration;
        const Piece *piece =
            alteration.table ? NULL
                             : session_piece(session, lack->kind, lack->subject->route, lack->name);
        if (piece && piece->step)
            g_ptr_array_add(steps, (Step *)piece->step);
        if (piece && piece->clause)
            alteration = (Alteration){ALTER_ADD, lack->subject->table, .sql = piece->clause,
                                      .placed = alteration.placed, .after = alteration.after};
        if (alteration.table)
            g_array_append_val(alterations, alteration);
    }
    if (links)
        add_links(session, lacks->subject->root, steps);
    bool ok = target->driver->sql->begin(target, error) &&
              (!steps->len || target->driver->schema->run(target, (const Step *const *)steps->pdata,
                                                          steps->len, not_carried, error)) &&
              session->ops->make(target, alteration_at(alterations, 0), alterations->len,
                                 statements, not_carried, error);
    for (unsigned i = 0; ok && i < statements->len; i++)
        ok = session->ops->run(target, statements->pdata[i], false, error);
    if (!ok) {
        target->driver->sql->rollback(target, NULL);
        return false;
    }
    if (!target->driver->sql->commit(target, COMMIT_DURABLE, error))
        return false;
    for (unsigned i = 0; i < not_carried->len; i++)
        note_lost(session, not_carried->pdata[i]);
    for (const Lack *lack = lacks; lack < lacks + count; lack++)
        log_info("%s: %s", lack->subject->table->label,
                 lack->alteration.said ?: spell("added %s", lack->what));
    return true;
}

/* Together if the target takes them all, and else one by one. */
static bool make_or_list(Session *session, const Lack *lacks, unsigned count, bool links,
                         GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (make(session, lacks, count, links, &cause))
        return true;
    if (!alter_was_refused(cause) || session->stand_in)
        return error_pass(error, &cause);
    if (session->native && !session->supplied)
        return session_supply(session, error) && make_or_list(session, lacks, count, links, error);
    for (unsigned i = 0; count > 1 && i < count; i++)
        if (!make_or_list(session, lacks + i, 1, links, error))
            return false;
    if (count > 1)
        return true;
    /* The rows may be from after a later change, which allows them. */
    g_autoptr(Connection) source = job_open_source(session->job, session->target->stop, error);
    if (!source || !watch_check(session->job, source, error))
        return false;
    note_lost(session, spell("%s on %s (%.*s)", lacks->what, lacks->subject->table->label,
                             (int)strcspn(cause->message, "\n"), cause->message));
    return true;
}

static bool run_round(Session *session, Round round, GError **error)
{
    g_autoptr(GArray) lacks = g_array_new(FALSE, FALSE, sizeof(Lack));
    for (unsigned i = 0; i < session->subjects->len; i++)
        list_lacks(session, session->subjects->pdata[i], round, lacks);
    for (unsigned i = lacks->len; i-- > 0;) {
        const Lack *lack = &g_array_index(lacks, Lack, i);
        if (lack->alteration.table)
            continue;
        if (!read_script(session, error))
            return false;
        if (session_piece(session, lack->kind, lack->subject->route, lack->name))
            continue;
        if (!lack->subject->unsettled) /* or else read_script has told of it */
            note_lost(session, spell("%s on %s", lack->what, lack->subject->route->whole->label));
        g_array_remove_index(lacks, i);
    }
    const Lack *all = (const Lack *)(void *)lacks->data;
    bool links = round == ROUND_PARENT_INDEXES;
    for (unsigned first = 0, end = 0; first < lacks->len; first = end) {
        while (end < lacks->len && (links ? all[end].subject->root == all[first].subject->root
                                          : all[end].subject == all[first].subject))
            end++;
        if (!make_or_list(session, all + first, end - first, links, error))
            return false;
    }
    if (lacks->len && !session_look(session, error))
        return false;
    spread_in_families(session);
    return true;
}

bool session_finish(Session *session, GError **error)
{
    if (!session->native && !read_script(session, error))
        return false;
    spread_in_families(session);
    for (Round round = 0; round < ROUND_COUNT; round++)
        if (!run_round(session, round, error))
            return false;
    return true;
}

bool alter_finish(Job *job, Stop *stop, GError **error)
{
    g_autoptr(Connection) target = job_open_target(job, stop, error);
    g_auto(Session) session = {0};
    if (!target || !session_open(&session, job, target, error))
        return false;
    bool found = false;
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        const LedgerTable *entry = ledger_numbered(session.ledger, route->number);
        found |= entry && !route->late && entry->settled != settled_mark(entry);
    }
    if (!found || !session.ops)
        return true;
    if (!session_enter(&session, error) || !session_finish(&session, error))
        return false;
    g_autofree LedgerTable *entries = g_new(LedgerTable, session.subjects->len);
    size_t count = 0;
    for (unsigned i = 0; i < session.subjects->len; i++) {
        const Subject *subject = session.subjects->pdata[i];
        if (!subject->unsettled || !subject->entry)
            continue;
        entries[count] = *subject->entry;
        entries[count++].settled = settled_mark(subject->entry);
    }
    return session_make_views(&session, error) && target->driver->sql->begin(target, error) &&
           ledger_record_all_settled(target, entries, count, error) &&
           target->driver->sql->commit(target, COMMIT_DURABLE, error);
}
