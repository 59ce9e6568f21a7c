/* Applies change sets. A small transaction checks its own row counts in SQL and commits in the same
 * round trip; a large one has them checked here, and pays one more round trip to commit.
 *
 * Updates of whole rows are upserts, the server's cheapest form, and its count of duplicates shows
 * whether each found its row. Other updates pick each row's values from lists, which costs about as
 * much as a join with a temporary table and needs no right to make one. */
#include "drivers/mysql/target/target.h"

enum {
    GUARDED_LIMIT = 100, /* changes */
    LIST_ROWS = 500,     /* in a statement that finds a row's place in its lists by bisection */
    SEARCH_ROWS = 32,    /* in one that tries each key in turn */
    CONDITION_COST = 160,
    SMALLEST_BOUND = 200, /* rows; more when the server is far away */
};

/* INTERVAL() may compare as doubles. */
#define EXACT_IN_DOUBLE (INT64_C(1) << 53)

/* ON UPDATE CURRENT_TIMESTAMP acts on every column that the statement does not assign. */
static bool must_assign(const Field *field)
{
    return field->column->updates_to_now;
}

static GString *begin_assignment(MyTarget *target, const Field *field, unsigned *count)
{
    GString *sql = g_string_append(target->open->sql, (*count)++ ? ", " : " SET ");
    return g_string_append(g_string_append(sql, field->name), " = ");
}

/* With nothing to change, the statement still counts its rows. */
static void end_assignments(MyTarget *target, const Layout *layout, unsigned count)
{
    if (!count)
        g_string_append(begin_assignment(target, layout->fields, &count), layout->fields->name);
    g_string_append(target->open->sql, " WHERE ");
}

static void append_assignments(MyTarget *target, const Layout *layout, const Change *change)
{
    unsigned count = 0;
    for (unsigned i = 0; i < layout->count; i++) {
        const Field *field = &layout->fields[i];
        Value value = change->after[i];
        bool kept =
            value.state == VALUE_ABSENT || (field->key && value_equal(change->before[i], value));
        if (kept && !must_assign(field))
            continue;
        GString *sql = begin_assignment(target, field, &count);
        if (kept)
            g_string_append(sql, field->name);
        else
            my_append_stored(target, layout, i, value);
    }
    end_assignments(target, layout, count);
}

static bool send_change(MyTarget *target, const Layout *layout, const Change *change,
                        GError **error)
{
    bool twins = !change->cascade && !row_has_key(layout->table, change->before);
    if (!my_send_values(target, layout, twins ? change->before : NULL, change->after, error))
        return false;
    GString *sql = my_statement_begin(target);
    if (change->kind == CHANGE_UPDATE) {
        g_string_append(g_string_append(sql, "UPDATE "), layout->name);
        append_assignments(target, layout, change);
    } else {
        g_string_append_printf(sql, "DELETE FROM %s WHERE ", layout->name);
    }
    if (twins) {
        my_append_twin_match(target, layout, change->before);
        g_string_append(sql, " LIMIT 1");
    } else {
        my_append_match(sql, layout, change->before, change->cascade);
    }
    return my_statement_end(target, layout, change->cascade ? COUNT_NONE : COUNT_TOUCHED, 1,
                            error) &&
           my_release_values(target, layout, error);
}

/* True if the first `count` changes have rising integer keys. */
static bool can_bisect(const Layout *layout, ChangeSet set, size_t count)
{
    unsigned key = layout->table->key[0];
    const Field *field = &layout->fields[key];
    if (layout->table->key_count != 1 || field->column->kind != KIND_INTEGER ||
        field->form != FORM_NUMBER)
        return false;
    int64_t last = -EXACT_IN_DOUBLE;
    for (size_t i = 0; i < count; i++) {
        Value value = set.changes[i]->before[key];
        if (value.state != VALUE_SET || value_integer(value) <= last)
            return false;
        last = value_integer(value);
    }
    return last < EXACT_IN_DOUBLE;
}

static void append_key_list(GString *sql, const Layout *layout, ChangeSet set)
{
    unsigned key = layout->table->key[0];
    for (size_t i = 0; i < set.count; i++) {
        bytes_put(sql, ",", i != 0);
        my_append_value(sql, &layout->fields[key], set.changes[i]->before[key]);
    }
}

static void append_keys_match(GString *sql, const Layout *layout, ChangeSet set)
{
    if (layout->table->key_count == 1) {
        g_string_append_printf(sql, "%s IN (", layout->fields[layout->table->key[0]].name);
        append_key_list(sql, layout, set);
        g_string_append_c(sql, ')');
        return;
    }
    for (size_t i = 0; i < set.count; i++)
        my_append_match(g_string_append(sql, i ? " OR " : ""), layout, set.changes[i]->before,
                        false);
}

/* An expression for a row's place in the set, from 1. */
static void append_place(GString *sql, const Layout *layout, ChangeSet set)
{
    if (can_bisect(layout, set, set.count)) {
        g_string_append_printf(sql, "INTERVAL(%s,", layout->fields[layout->table->key[0]].name);
        append_key_list(sql, layout, set);
        g_string_append_c(sql, ')');
        return;
    }
    g_string_append(sql, "CASE");
    for (size_t i = 0; i < set.count; i++) {
        my_append_match(g_string_append(sql, " WHEN "), layout, set.changes[i]->before, false);
        g_string_append_printf(sql, " THEN %zu", i + 1);
    }
    g_string_append(sql, " END");
}

static void append_listed_assignments(MyTarget *target, const Layout *layout, ChangeSet set)
{
    g_autoptr(GString) place = g_string_new(NULL);
    append_place(place, layout, set);
    unsigned count = 0;
    for (unsigned i = 0; i < layout->count; i++) {
        const Field *field = &layout->fields[i];
        if (field->key || set.changes[0]->after[i].state == VALUE_ABSENT) {
            if (must_assign(field))
                g_string_append(begin_assignment(target, field, &count), field->name);
            continue;
        }
        GString *sql = begin_assignment(target, field, &count);
        g_string_append(sql, field->form == FORM_BITS ? "CAST(ELT(" : "ELT(");
        bytes_put(sql, place->str, place->len);
        for (size_t row = 0; row < set.count; row++) {
            bytes_put(sql, ",", 1);
            my_append_stored(target, layout, i, set.changes[row]->after[i]);
        }
        g_string_append(sql, field->form == FORM_BITS ? ") AS DECIMAL(65))" : ")");
    }
    end_assignments(target, layout, count);
}

static bool send_slice(MyTarget *target, const Layout *layout, ChangeSet set, GError **error)
{
    GString *sql = my_statement_begin(target);
    if (set.changes[0]->kind == CHANGE_UPDATE) {
        g_string_append(g_string_append(sql, "UPDATE "), layout->name);
        append_listed_assignments(target, layout, set);
    } else {
        g_string_append_printf(sql, "DELETE FROM %s WHERE ", layout->name);
    }
    append_keys_match(sql, layout, set);
    return my_statement_end(target, layout, COUNT_TOUCHED, set.count, error);
}

/* How many of the changes go into the next statement, which repeats their keys for each column. */
static size_t slice_length(const MyTarget *target, const Layout *layout, ChangeSet set)
{
    const Table *table = layout->table;
    if (!table->key_count)
        return 1;
    bool updates = set.changes[0]->kind == CHANGE_UPDATE;
    size_t limit = MIN(set.count, LIST_ROWS);
    bool listed = updates ? can_bisect(layout, set, limit) : table->key_count == 1;
    limit = listed ? limit : MIN(limit, SEARCH_ROWS);
    size_t count = 0;
    for (size_t cost = 0; count < limit; count++) {
        const Change *change = set.changes[count];
        cost += my_row_cost(layout, change->after);
        for (unsigned i = 0; i < table->key_count; i++)
            cost +=
                (2 * (size_t)change->before[table->key[i]].size + (listed ? 8 : CONDITION_COST)) *
                (updates ? layout->count : 1);
        if (cost > my_statement_budget(target))
            break;
    }
    return MAX(count, 1);
}

/* An upsert of one row reports no duplicates, so each statement must get at least two. */
static size_t upsert_length(const MyTarget *target, const Layout *layout, ChangeSet set)
{
    if (!layout->upsert || target->guarded || set.changes[0]->kind != CHANGE_UPDATE)
        return 0;
    size_t count = 0;
    for (size_t cost = strlen(layout->insert); count < set.count; count++) {
        const Value *row = set.changes[count]->after;
        bool plain = !my_has_error_value(layout, row);
        for (unsigned i = 0; i < layout->count; i++)
            plain &= row[i].state != VALUE_ABSENT;
        cost += my_row_cost(layout, row);
        if (!plain || cost >= my_statement_budget(target))
            break;
    }
    return count > 1 ? count : 0;
}

static bool insert_rows(MyTarget *target, const Layout *layout, ChangeSet set, GError **error)
{
    target->upserting = set.changes[0]->kind == CHANGE_UPDATE;
    /* Bulk execution saves about two microseconds a row, but takes a round trip of its own. */
    target->binding =
        set.count >= (size_t)MAX(SMALLEST_BOUND, target->my->round_trip) && my_can_bind(target->my);
    for (size_t i = 0; i < set.count; i++)
        if (!my_insert_row(target, layout, set.changes[i]->after, error))
            return false;
    bool ok = my_insert_end(target, layout, error);
    target->upserting = target->binding = false;
    return ok;
}

static bool send_set(MyTarget *target, ChangeSet set, GError **error)
{
    const Layout *layout = my_layout(target, set.table);
    ChangeKind kind = set.changes[0]->kind;
    if (kind == CHANGE_TRUNCATE) {
        g_string_append_printf(my_statement_begin(target), "DELETE FROM %s", layout->name);
        return my_statement_end(target, layout, COUNT_NONE, 0, error);
    }
    if (kind == CHANGE_INSERT)
        return insert_rows(target, layout, set, error);
    if (kind == CHANGE_DELETE && !set.table->key_count && set.count > 1)
        return my_delete_keyless(target, layout, set, error);
    if (kind == CHANGE_UPDATE && !layout->count)
        return true;
    for (size_t i = 0; kind == CHANGE_UPDATE && !set.changes[0]->cascade && i < set.count; i++)
        if (!my_check_nulls(layout, set.changes[i]->after, error))
            return my_abandon(target);
    while (set.count) {
        size_t upserts = upsert_length(target, layout, set);
        ChangeSet slice = {set.table, set.changes, upserts ?: slice_length(target, layout, set)};
        if (!(upserts           ? insert_rows(target, layout, slice, error)
              : slice.count > 1 ? send_slice(target, layout, slice, error)
                                : send_change(target, layout, set.changes[0], error)))
            return false;
        set.changes += slice.count;
        set.count -= slice.count;
    }
    return true;
}

static bool send_all(MyTarget *target, const ChangeSet *sets, size_t count, CommitMode mode,
                     GError **error)
{
    size_t changes = 0;
    for (size_t i = 0; i < count; i++)
        changes += sets[i].count;
    target->guarded = mode == COMMIT_LAZY && changes <= GUARDED_LIMIT && !target->careful;
    target->set = count;
    if (!my_in_transaction(target->my) && !my_statement(target, "BEGIN", error))
        return false;
    for (target->set = 0; target->set < count; target->set++)
        if (!send_set(target, sets[target->set], error))
            return false;
    if ((target->guarded && !my_statement(target, "COMMIT", error)) || !my_flush(target, error))
        return false;
    return target->guarded || mode == COMMIT_NOT || my_commit(&target->my->base, mode, error);
}

bool my_apply(Connection *connection, const ChangeSet *sets, size_t count, CommitMode mode,
              size_t *failed, GError **error)
{
    *failed = count;
    MyTarget *target = my_target_of(connection, error);
    if (!target)
        return false;
    target->failed_set = SIZE_MAX;
    target->loading = NULL;
    bool ok = send_all(target, sets, count, mode, error);
    *failed = MIN(target->failed_set, target->set);
    return ok;
}
