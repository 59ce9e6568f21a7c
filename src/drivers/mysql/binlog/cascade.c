/* The changes that foreign keys make and the binlog omits. */
#include "drivers/mysql/binlog/schema.h"

enum {
    SPELLING_ID_SIZE = 4
};

bool binlog_fail_with(const Problem *problem, GError **error)
{
    error_set(error, ERROR_FAILED, "%s", problem->text);
    return error_hint(error, "%s; then run `lockstep teardown` and start again", problem->fix);
}

bool binlog_fail_absent(const Watched *table, unsigned slot, const char *what, GError **error)
{
    unsigned column = 0;
    while (table->slots[column] != (int)slot)
        column++;
    error_set(error, ERROR_GAP, "the binlog lacks column %s of table %s in %s",
              table->whole->columns[column].name, table->whole->label, what);
    return error_hint(error,
                      "keep binlog_row_image = FULL in every session that writes this table");
}

static Spelt spelling_of(Value value)
{
    if (value.state != VALUE_SET)
        return 0;
    Spelt spelt = SPELT_AT_ALL;
    for (size_t i = 0; i < value.size; i++)
        spelt |= g_ascii_islower(value.data[i])   ? SPELT_LOWER
                 : g_ascii_isupper(value.data[i]) ? SPELT_UPPER
                 : g_ascii_isprint(value.data[i]) ? 0
                                                  : SPELT_UNUSUAL;
    return value.size && value.data[value.size - 1] == ' ' ? spelt | SPELT_PADDED : spelt;
}

/* The place of the Spelt that follows `id`, or 0. */
static unsigned find_spelling(Value spelt, const char *id)
{
    for (unsigned at = SPELLING_ID_SIZE; at < spelt.size; at += SPELLING_ID_SIZE + 1)
        if (memcmp(spelt.data + at - SPELLING_ID_SIZE, id, SPELLING_ID_SIZE) == 0)
            return at;
    return 0;
}

unsigned spelling_place(BinlogSchema *schema, const Link *link, unsigned position)
{
    const char *name = foreign_key_stem(link->key->name);
    char entry[SPELLING_ID_SIZE + 1] = {[SPELLING_ID_SIZE] = SPELT_UNKNOWN | SPELT_EVERY_WAY};
    store_be(entry,
             value_hash(value_of_text(name), (uint64_t)link->child->route->number << 8 | position),
             SPELLING_ID_SIZE);
    GString *spelt = schema->spelt;
    return find_spelling(value_of(spelt->str, spelt->len), entry)
               ?: g_string_append_len(spelt, entry, sizeof entry)->len - 1;
}

void spellings_restore(BinlogSchema *schema, Value saved)
{
    for (unsigned i = 0; i < schema->spellings->len; i++) {
        char *spelt = schema->spelt->str + ((const Spelling *)schema->spellings->pdata[i])->index;
        unsigned at = find_spelling(saved, spelt - SPELLING_ID_SIZE);
        if (at)
            *spelt = saved.data[at];
    }
}

static void observe(BinlogSchema *schema, const Spelling *spelling, Value value)
{
    ((uint8_t *)schema->spelt->str)[spelling->index] |= spelling_of(value);
}

bool spelling_is_safe(const BinlogSchema *schema, const Spelling *spelling)
{
    return (schema->spelt->str[spelling->index] & spelling->matters) <= SPELT_UPPER;
}

Problem *spelling_report(const Spelling *spelling, Report *report)
{
    const Link *link = spelling->link;
    const Column *column = &link->child->table->columns[link->child_slots[spelling->position]];
    Problem *problem = report_problem(
        report,
        "the binlog omits what foreign key %s does to table %s, and lockstep could miss rows: "
        "collation %s equates different texts, and %s or its parent has values that mix letter "
        "cases, go beyond ASCII or end in a space",
        link->key->name, link->child->whole->label, column->collation, column->name);
    problem_fix(problem,
                "give both columns a binary NO PAD collation (utf8mb4_0900_bin on MySQL, "
                "utf8mb4_nopad_bin on MariaDB), or leave out table %s",
                link->child->whole->label);
    return problem;
}

void spellings_observe(BinlogSchema *schema, const Watched *table, const Value *row)
{
    for (unsigned i = 0; i < table->spellings->len; i++) {
        const Spelling *spelling = table->spellings->pdata[i];
        const Link *link = spelling->link;
        if (link->parent == table)
            observe(schema, spelling, row[link->parent_slots[spelling->position]]);
        if (link->child == table)
            observe(schema, spelling, row[link->child_slots[spelling->position]]);
    }
}

/* New values travel down with the action, and never show in the log as the children's. */
static bool check_spellings(BinlogSchema *schema, const Link *link, Cause cause, const Value *after,
                            GError **error)
{
    const GPtrArray *spellings = link->spellings[cause];
    for (unsigned i = 0; i < spellings->len; i++) {
        const Spelling *spelling = spellings->pdata[i];
        if (!spelling_is_safe(schema, spelling)) {
            g_autoptr(Report) report = report_new();
            return binlog_fail_with(spelling_report(spelling, report), error);
        }
        for (unsigned k = 0; after && spelling->link != link && k < link->key->columns->len; k++)
            if (kind_is_text(link->child->table->columns[link->child_slots[k]].kind))
                observe(schema, spelling, after[link->parent_slots[k]]);
    }
    return true;
}

/* A row that is NULL in a referenced column has no children. */
static bool link_acts(const Link *link, const Value *before, const Value *after)
{
    bool changed = !after;
    for (unsigned i = 0; i < link->key->columns->len; i++) {
        unsigned slot = link->parent_slots[i];
        if (before[slot].state == VALUE_NULL)
            return false;
        changed = changed || !value_equal(before[slot], after[slot]);
    }
    return changed;
}

static Value *absent_row(const Table *table, Arena *arena)
{
    return memset(arena_new(arena, Value, table->column_count), 0,
                  table->column_count * sizeof(Value));
}

static Change child_change(const Link *link, Action action, const Value *before, const Value *after,
                           Arena *arena)
{
    const Table *table = link->child->table;
    Value *old = absent_row(table, arena);
    Value *new = after || action == ACTION_SET_NULL ? absent_row(table, arena) : NULL;
    for (unsigned i = 0; i < link->key->columns->len; i++) {
        unsigned from = link->parent_slots[i], to = link->child_slots[i];
        old[to] = value_copy(arena, before[from]);
        if (new)
            new[to] = action == ACTION_SET_NULL ? NULL_VALUE : value_copy(arena, after[from]);
    }
    return (Change){table, old, new, new ? CHANGE_UPDATE : CHANGE_DELETE, .cascade = true};
}

bool cascades_derive(BinlogSchema *schema, const Watched *parent, const Value *before,
                     const Value *after, Arena *arena, GArray *changes, GError **error)
{
    Cause cause = after ? ON_UPDATE : ON_DELETE;
    spellings_observe(schema, parent, before);
    for (unsigned i = 0; i < parent->links->len; i++) {
        const Link *link = parent->links->pdata[i];
        if (!link->actions[cause] || !link_acts(link, before, after))
            continue;
        for (unsigned k = 0; k < link->key->columns->len; k++)
            if (before[link->parent_slots[k]].state == VALUE_ABSENT)
                return binlog_fail_absent(parent, link->parent_slots[k], "a change that cascades",
                                          error);
        if (!check_spellings(schema, link, cause, after, error))
            return false;
        Change change = child_change(link, link->actions[cause], before, after, arena);
        g_array_append_val(changes, change);
    }
    return true;
}
