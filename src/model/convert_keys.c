/* Which keys, indexes and foreign keys a converted table gets. */
#include "model/convert.h"

static bool stores_all(const Table *table, const GPtrArray *names)
{
    for (unsigned i = 0; i < names->len; i++) {
        int position = table_find_column(table, names->pdata[i]);
        if (position < 0 || table->columns[position].generated)
            return false;
    }
    return names->len > 0;
}

static bool carries_all(const Draft *draft, const GPtrArray *names)
{
    for (unsigned i = 0; i < names->len; i++)
        if (!draft_column(draft, names->pdata[i]))
            return false;
    return names->len > 0;
}

static bool same_names(const GPtrArray *a, const GPtrArray *b)
{
    for (unsigned i = 0; i < a->len; i++)
        if (!strings_contain(b, a->pdata[i]))
            return false;
    return a->len == b->len;
}

static const Index *find_unique(const Table *table, const GPtrArray *names)
{
    for (unsigned i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        if (index->unique && !index->deferrable && index->plain &&
            same_names(index->columns, names))
            return index;
    }
    return NULL;
}

GPtrArray *convert_primary_key(const Table *table, const Index **source)
{
    for (unsigned i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        if (index->primary && !index->deferrable && index->plain &&
            stores_all(table, index->columns)) {
            if (source)
                *source = index;
            return g_ptr_array_ref(index->columns);
        }
    }
    GPtrArray *names = g_ptr_array_new();
    for (unsigned i = 0; i < table->key_count; i++)
        g_ptr_array_add(names, (char *)table->columns[table->key[i]].name);
    if (!stores_all(table, names))
        g_ptr_array_set_size(names, 0);
    if (source)
        *source = names->len ? find_unique(table, names) : NULL;
    return names;
}

/* The names that engines make up mean nothing elsewhere, or are reserved there. */
static const char *index_name(const Conversion *conversion, const Draft *draft, const Index *index)
{
    const char *table = draft->route->target_name;
    if (!g_ascii_strcasecmp(index->name, "PRIMARY"))
        return spell("%s_pkey", table);
    if (g_str_has_prefix(index->name, "sqlite_autoindex_"))
        return spell("%s_%s_key", table, (const char *)index->columns->pdata[0]);
    bool reserved = conversion->dialect->syntax == SYNTAX_SQLITE &&
                    (!g_ascii_strncasecmp(index->name, "sqlite_", strlen("sqlite_")) ||
                     !g_ascii_strncasecmp(index->name, "lockstep_", strlen("lockstep_")));
    return reserved ? spell("index_%s", index->name) : index->name;
}

static void add_index(Conversion *conversion, Draft *draft, const Index *index, bool unique,
                      Phase phase)
{
    const char *wanted = spell("%s%s", index_name(conversion, draft, index),
                               index->unique && !unique ? "_lookup" : "");
    DraftIndex entry = {convert_claim(conversion, draft, false, wanted), index, unique, phase};
    g_array_append_val(draft->indexes, entry);
}

void convert_draft_indexes(Conversion *conversion, Draft *draft)
{
    const Index *primary;
    g_ptr_array_unref(convert_primary_key(draft->table, &primary));
    for (unsigned i = 0; i < draft->table->indexes->len; i++) {
        const Index *index = draft->table->indexes->pdata[i];
        if (index->unique && index->plain && index->prefixed)
            leave_out(conversion, "the prefix of unique index %s on %s: whole values are compared",
                      index->name, draft->table->label);
        if (index == primary)
            continue;
        if (!index->plain || !carries_all(draft, index->columns)) {
            leave_out(conversion, "index %s on %s", index->name, draft->table->label);
            continue;
        }
        /* Replaying changes to a deferrable constraint passes through duplicates. */
        add_index(conversion, draft, index, index->unique && !index->deferrable, PHASE_INDEXES);
        if (index->unique && index->deferrable)
            add_index(conversion, draft, index, true, PHASE_CUTOVER);
    }
}

/* NULL unless the target gets both ends of the key. */
static const Draft *find_parent(const Conversion *conversion, const Draft *draft,
                                const ForeignKey *key)
{
    const Draft *parent = g_hash_table_lookup(
        conversion->drafts, key->parent_schema
                                ? spell("%s.%s", key->parent_schema, key->parent_name)
                                : key->parent_name);
    return parent && key->columns->len == key->parent_columns->len &&
                   stores_all(draft->table, key->columns) &&
                   stores_all(parent->table, key->parent_columns)
               ? parent
               : NULL;
}

bool convert_match_types(const Conversion *conversion, const Draft *draft)
{
    const Dialect *dialect = conversion->dialect;
    bool changed = false;
    for (unsigned i = 0; dialect->match_types && i < draft->table->foreign_keys->len; i++) {
        const ForeignKey *key = draft->table->foreign_keys->pdata[i];
        const Draft *parent = find_parent(conversion, draft, key);
        for (unsigned j = 0; parent && j < key->columns->len; j++)
            changed |= dialect->match_types(draft_column(draft, key->columns->pdata[j]),
                                            draft_column(parent, key->parent_columns->pdata[j]));
    }
    return changed;
}

/* Whether values that were equal become different texts, as 'a' does in char(2) and char(3), or 1
 * in numeric(5,1) and numeric(5,2). */
static bool spelt_apart(const DraftColumn *child, const DraftColumn *parent)
{
    const Column *a = child->source, *b = parent->source;
    if (a->kind == KIND_TEXT && !child->target.padded && !parent->target.padded)
        return (a->padded ? a->size : 0) != (b->padded ? b->size : 0);
    return b->kind == KIND_DECIMAL && parent->target.kind == KIND_TEXT &&
           MAX(a->scale, 0) != MAX(b->scale, 0);
}

/* Why the target cannot have the key, or NULL. */
static const char *foreign_key_fault(const Conversion *conversion, const Draft *draft,
                                     const ForeignKey *key, const Draft *parent)
{
    const Dialect *dialect = conversion->dialect;
    if (parent->route->selected->filter)
        return "a filter leaves out rows of its parent";
    for (unsigned i = 0; conversion->source == SYNTAX_POSTGRES && i < key->columns->len; i++)
        if (spelt_apart(draft_column(draft, key->columns->pdata[i]),
                        draft_column(parent, key->parent_columns->pdata[i])))
            return "its ends would differ in trailing spaces or zeros";
    if (!same_names(parent->key, key->parent_columns) &&
        !find_unique(parent->table, key->parent_columns))
        return "its parent columns are not unique";
    const Table *existing = parent->route->create ? NULL : parent->route->existing;
    for (unsigned i = 0; dialect->can_refer && i < key->columns->len; i++) {
        DraftColumn to = *draft_column(parent, key->parent_columns->pdata[i]);
        int position = existing ? table_find_column(existing, to.target.name) : -1;
        if (position >= 0)
            to.target = existing->columns[position];
        if (!dialect->can_refer(key, draft_column(draft, key->columns->pdata[i]), &to))
            return spell("%s does not allow it between those types, or with that action",
                         dialect->title);
    }
    return NULL;
}

/* MySQL refuses SET NULL for a column that cannot be NULL, and only PostgreSQL can set some of a
 * key's columns. Without its action, the key refuses the parent's change. */
static const char *action_sql(Conversion *conversion, const Draft *draft, const ForeignKey *key,
                              bool on_delete)
{
    static const char *const known[] = {"CASCADE", "RESTRICT", "SET NULL", "SET DEFAULT", NULL};
    const char *event = on_delete ? "DELETE" : "UPDATE";
    const char *action = on_delete ? key->on_delete : key->on_update;
    if (!action || !g_strv_contains(known, action))
        return "";
    const char *fault = on_delete && key->sets_some ? "it sets only some of the columns" : NULL;
    if (conversion->dialect->syntax == SYNTAX_ORACLE && g_str_equal(action, "RESTRICT"))
        return "";
    if (conversion->dialect->syntax == SYNTAX_ORACLE &&
        (!on_delete || g_str_equal(action, "SET DEFAULT")))
        fault = "Oracle has no such action";
    for (unsigned i = 0; !fault && i < key->columns->len; i++)
        if (conversion->dialect->syntax == SYNTAX_MYSQL && g_str_equal(action, "SET NULL") &&
            draft_column(draft, key->columns->pdata[i])->target.not_null)
            fault = spell("%s is NOT NULL", (const char *)key->columns->pdata[i]);
    if (!fault)
        return spell(" ON %s %s", event, action);
    leave_out(conversion, "ON %s %s of foreign key %s on %s: %s", event, action, key->name,
              draft->table->label, fault);
    return "";
}

/* MySQL wants the columns in the order of the parent's index, and the others do not mind. */
static const char *columns_sql(const Dialect *dialect, const ForeignKey *key, const Draft *parent)
{
    const GPtrArray *order = same_names(parent->key, key->parent_columns)
                                 ? parent->key
                                 : find_unique(parent->table, key->parent_columns)->columns;
    g_autoptr(GPtrArray) columns = g_ptr_array_new();
    for (unsigned i = 0, position = 0; i < order->len; i++) {
        g_ptr_array_find_with_equal_func(key->parent_columns, order->pdata[i], g_str_equal,
                                         &position);
        g_ptr_array_add(columns, key->columns->pdata[position]);
    }
    return spell("%s REFERENCES %s %s", convert_names(dialect, columns, NULL), parent->name,
                 convert_names(dialect, order, NULL));
}

void convert_draft_foreign_keys(Conversion *conversion, Draft *draft)
{
    const Dialect *dialect = conversion->dialect;
    for (unsigned i = 0; i < draft->table->foreign_keys->len; i++) {
        const ForeignKey *key = draft->table->foreign_keys->pdata[i];
        const Draft *parent = find_parent(conversion, draft, key);
        const char *fault = parent ? foreign_key_fault(conversion, draft, key, parent) : NULL;
        if (!parent || fault) {
            leave_out(conversion, "foreign key %s on %s%s%s", key->name, draft->table->label,
                      fault ? ": " : "", fault ?: "");
            continue;
        }
        if (key->deferred && !dialect->defers)
            leave_out(conversion, "the deferring of foreign key %s on %s", key->name,
                      draft->table->label);
        const char *name = convert_claim_constraint(conversion, draft, key->name);
        DraftConstraint entry = {
            name,
            spell("CONSTRAINT %s FOREIGN KEY %s%s%s%s", dialect->quote_name(name),
                  columns_sql(dialect, key, parent), action_sql(conversion, draft, key, false),
                  action_sql(conversion, draft, key, true),
                  key->deferred && dialect->defers ? " DEFERRABLE INITIALLY DEFERRED" : "")};
        g_array_append_val(draft->foreign_keys, entry);
        script_add_piece(conversion->script, PIECE_FOREIGN_KEY, draft->route, key->name, entry.sql);
    }
}
