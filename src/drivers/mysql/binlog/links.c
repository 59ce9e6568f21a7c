/* Works out once where each foreign key's action leads, and whether lockstep can follow it. The
 * decoder gives the first level; the engine finds the deeper ones on the target, which must
 * therefore have every table and column on the way. */
#include "drivers/mysql/binlog/schema.h"
#include "drivers/mysql/types.h"

void link_free(Link *link)
{
    g_free(link->parent_slots);
    g_free(link->child_slots);
    g_ptr_array_unref(link->spellings[ON_DELETE]);
    g_ptr_array_unref(link->spellings[ON_UPDATE]);
    g_free(link);
}

static Action parse_action(const char *text)
{
    return g_strcmp0(text, "CASCADE") == 0    ? ACTION_CASCADE
           : g_strcmp0(text, "SET NULL") == 0 ? ACTION_SET_NULL
                                              : ACTION_NONE;
}

bool foreign_key_acts(const ForeignKey *key)
{
    return parse_action(key->on_delete) || parse_action(key->on_update);
}

const char *foreign_key_stem(const char *name)
{
    return strstr(name, "_ibfk_") ?: name;
}

bool column_names_equal(const char *a, const char *b)
{
    if (g_str_is_ascii(a) || !g_utf8_validate(a, -1, NULL) || !g_utf8_validate(b, -1, NULL))
        return g_ascii_strcasecmp(a, b) == 0;
    g_autofree char *lower_a = g_utf8_strdown(a, -1), *lower_b = g_utf8_strdown(b, -1);
    return strcmp(lower_a, lower_b) == 0;
}

/* A foreign key keeps names as they were typed. */
static int find_column(const Table *table, const char *name)
{
    for (unsigned i = 0; i < table->column_count; i++)
        if (column_names_equal(table->columns[i].name, name))
            return (int)i;
    return -1;
}

/* Where the table's changes have that column, or -1. */
static int find_slot(const Watched *watched, const char *name)
{
    int column = watched->table ? find_column(watched->whole, name) : -1;
    return column >= 0 && watched->slots[column] < (int)watched->table->column_count
               ? watched->slots[column]
               : -1;
}

static bool replicates(const Watched *watched, const GPtrArray *names)
{
    for (unsigned i = 0; i < names->len; i++)
        if (find_slot(watched, names->pdata[i]) < 0)
            return false;
    return true;
}

static bool share_column(const GPtrArray *a, const GPtrArray *b)
{
    for (unsigned i = 0; i < a->len * b->len; i++)
        if (g_ascii_strcasecmp(a->pdata[i / b->len], b->pdata[i % b->len]) == 0)
            return true;
    return false;
}

static void add_fault(BinlogSchema *schema, const Link *link, const char *why, const char *fix)
{
    g_autofree char *text =
        g_strdup_printf("the binlog omits what foreign key %s does to table %s, and %s",
                        link->key->name, link->child->whole->label, why);
    for (unsigned i = 0; i < schema->faults->problems->len; i++)
        if (strcmp(((Problem *)schema->faults->problems->pdata[i])->text, text) == 0)
            return;
    if (!schema->faults->problems->len)
        schema->faulty = link->child;
    problem_fix(report_problem(schema->faults, "%s", text), "%s", fix);
}

/* Which characters can make the column's collation equate different values. */
static Spelt what_matters(const Column *column)
{
    /* These equate no two printable ASCII characters but for their case. */
    static const char *const regular[] = {"_general_", "_unicode_",  "_swedish_",
                                          "_0900_a",   "_uca1400_a", "_uca1400_nopad_a"};
    const char *collation = column->collation;
    if (column->kind != KIND_TEXT || !collation || column->labels)
        return 0;
    if (g_str_has_suffix(collation, "_bin"))
        return my_collation_is_loose(collation) ? SPELT_PADDED : 0;
    for (size_t i = 0; i < G_N_ELEMENTS(regular); i++)
        if (g_str_has_prefix(collation + strcspn(collation, "_"), regular[i]))
            return SPELT_EVERY_WAY & ~SPELT_AT_ALL;
    return SPELT_EVERY_WAY;
}

static void add_spelling(BinlogSchema *schema, Link *link, unsigned position, Spelt matters)
{
    Spelling *spelling = g_new(Spelling, 1);
    *spelling = (Spelling){link, position, spelling_place(schema, link, position), matters};
    g_ptr_array_add(schema->spellings, spelling);
    g_ptr_array_add(link->child->spellings, spelling);
    if (link->parent != link->child)
        g_ptr_array_add(link->parent->spellings, spelling);
}

/* Pairs the columns of a link whose child is replicated. */
static void bind_columns(BinlogSchema *schema, Link *link)
{
    const ForeignKey *key = link->key;
    Watched *parent = link->parent;
    if (!replicates(link->child, key->columns)) {
        add_fault(schema, link, "its columns are generated or left out",
                  "replicate those columns, or leave the table out with --exclude-table");
        return;
    }
    link->parent_slots = g_new0(unsigned, key->columns->len);
    link->child_slots = g_new0(unsigned, key->columns->len);
    for (unsigned i = 0; i < key->columns->len; i++) {
        int from = find_column(parent->whole, key->parent_columns->pdata[i]);
        link->child_slots[i] = find_slot(link->child, key->columns->pdata[i]);
        const Column *to = &link->child->table->columns[link->child_slots[i]];
        const Column *column = from < 0 ? NULL : &parent->whole->columns[from];
        if (!column || column->kind != to->kind || column->labels != to->labels ||
            (to->kind != KIND_TEXT && to->kind > KIND_FLOAT && column->scale != to->scale)) {
            add_fault(schema, link, "its columns differ in type from the parent's",
                      "give them one type, or leave the table out with --exclude-table");
            continue;
        }
        if (parent->slots[from] < 0)
            parent->slots[from] = (int)parent->slot_count++;
        link->parent_slots[i] = parent->slots[from];
        if (what_matters(to))
            add_spelling(schema, link, i, what_matters(to));
    }
}

typedef struct {
    BinlogSchema *schema;
    GHashTable *seen; /* the addresses of links' `actions` */
    GPtrArray *spellings;
    bool reaches; /* a replicated table */
} Walk;

static void walk_action(Walk *walk, const Link *link, Cause cause)
{
    if (!link->actions[cause] || !g_hash_table_add(walk->seen, (gpointer)&link->actions[cause]))
        return;
    const Watched *child = link->child;
    walk->reaches |= child->table != NULL;
    for (unsigned i = 0; i < child->spellings->len; i++)
        if (((Spelling *)child->spellings->pdata[i])->link == link)
            g_ptr_array_add(walk->spellings, child->spellings->pdata[i]);

    Cause effect =
        cause == ON_DELETE && link->actions[cause] == ACTION_CASCADE ? ON_DELETE : ON_UPDATE;
    for (unsigned i = 0; i < child->links->len; i++) {
        const Link *next = child->links->pdata[i];
        if (!next->actions[effect] ||
            (effect == ON_UPDATE && !share_column(link->key->columns, next->key->parent_columns)))
            continue;
        if (next->child->table && !replicates(child, next->key->parent_columns)) {
            g_autofree char *why = g_strdup_printf(
                "a cascade gets there through table %s, which is not replicated with those columns",
                child->whole->label);
            add_fault(walk->schema, next, why, "replicate both tables, or leave both out");
        }
        walk_action(walk, next, effect);
    }
}

/* True if the link leads to a replicated table. */
static bool walk_link(BinlogSchema *schema, Link *link)
{
    Walk walk = {.schema = schema};
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++) {
        walk.seen = g_hash_table_new(NULL, NULL);
        walk.spellings = link->spellings[cause];
        walk_action(&walk, link, cause);
        g_hash_table_unref(walk.seen);
    }
    return walk.reaches;
}

static void add_link(BinlogSchema *schema, Watched *child, const ForeignKey *key)
{
    Link link = {.child = child, .key = key};
    link.actions[ON_DELETE] = parse_action(key->on_delete);
    link.actions[ON_UPDATE] = parse_action(key->on_update);
    if (!link.actions[ON_DELETE] && !link.actions[ON_UPDATE])
        return;
    link.parent = key->parent_schema ? NULL : binlog_schema_find(schema, key->parent_name);
    link.spellings[ON_DELETE] = g_ptr_array_new();
    link.spellings[ON_UPDATE] = g_ptr_array_new();
    Link *added = g_memdup2(&link, sizeof link);
    g_ptr_array_add(schema->links, added);
    if (link.parent)
        g_ptr_array_add(link.parent->links, added);
    if (link.parent && child->table)
        bind_columns(schema, added);
}

static gboolean is_idle(G_GNUC_UNUSED gpointer name, gpointer value, G_GNUC_UNUSED gpointer unused)
{
    const Watched *watched = value;
    return !watched->route && !watched->links->len;
}

static int by_name(gconstpointer a, gconstpointer b)
{
    return strcmp(((const Watched *)a)->whole->name, ((const Watched *)b)->whole->name);
}

void binlog_schema_link(BinlogSchema *schema)
{
    g_autoptr(GList) tables = g_list_sort(g_hash_table_get_values(schema->tables), by_name);
    for (GList *item = tables; item; item = item->next) {
        Watched *child = item->data;
        for (unsigned k = 0; k < child->whole->foreign_keys->len; k++)
            add_link(schema, child, child->whole->foreign_keys->pdata[k]);
    }
    for (unsigned i = 0; i < schema->links->len; i++) {
        Link *link = schema->links->pdata[i];
        if (walk_link(schema, link) && !link->parent)
            add_fault(schema, link, "its parent is in another database or hidden from this user",
                      "grant SELECT on a parent in this database; otherwise make the key RESTRICT, "
                      "or leave out the tables that it changes");
    }
    /* A link to a child that is not replicated is now either harmless or a fault. */
    for (unsigned i = schema->links->len; i-- > 0;) {
        Link *link = schema->links->pdata[i];
        if (link->child_slots)
            continue;
        if (link->parent)
            g_ptr_array_remove(link->parent->links, link);
        g_ptr_array_remove_index(schema->links, i);
    }
    g_hash_table_foreach_remove(schema->tables, is_idle, NULL);
}
