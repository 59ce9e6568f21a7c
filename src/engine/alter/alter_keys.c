/* Tells which of a target table's indexes and constraints stand for the source's, and plans to drop
 * those that the source has lost. Any other is the user's, and stays. */
#include "engine/alter/alter_parts.h"

enum {
    CUT_NAME = 54, /* a name of this length may have lost its end */
    CUT_STEM = 40, /* and still has this much of its start */
};

/* Whether lockstep may have made `name` of `wanted`, by putting a renamed table's name first or a
 * number last, or by cutting it short. */
static bool is_named_after(const char *name, const Table *source, const char *wanted)
{
    size_t stem = strlen(source->name), size = strlen(name);
    if (g_str_equal(name, wanted) || (size >= CUT_NAME && strlen(wanted) >= CUT_STEM &&
                                      strstr(name, spell("%.*s", CUT_STEM, wanted))))
        return true;
    if (g_str_has_prefix(wanted, source->name) && wanted[stem] == '_')
        wanted += stem + 1;
    g_autofree char *escaped = g_regex_escape_string(wanted, -1);
    g_autofree char *pattern = g_strdup_printf("(^|_)%s(_lookup)?(_\\d+)?$", escaped);
    return g_regex_match_simple(pattern, name, G_REGEX_RAW, 0);
}

/* Index, Check and ForeignKey all start with their name. */
static gconstpointer find_named(const GPtrArray *things, const char *name)
{
    for (unsigned i = 0; i < things->len; i++)
        if (g_str_equal(*(const char *const *)things->pdata[i], name))
            return things->pdata[i];
    return NULL;
}

static bool has_name(const GPtrArray *names, const char *name)
{
    for (unsigned i = 0; i < names->len; i++)
        if (g_ascii_strcasecmp(names->pdata[i], name) == 0)
            return true;
    return false;
}

static bool same_names(const GPtrArray *a, const GPtrArray *b)
{
    for (unsigned i = 0; i < a->len; i++)
        if (!has_name(b, a->pdata[i]))
            return false;
    return a->len == b->len;
}

static bool stands_for(const Index *made, const Table *source, const Index *index)
{
    if (made->primary && index->primary)
        return true;
    if (made->name != index->name && find_named(source->indexes, made->name))
        return false;
    return (!made->columns->len || same_names(made->columns, index->columns)) &&
           is_named_after(made->name, source, index->name);
}

/* A unique index may have become the primary key, or have a name that an engine made up. */
const Index *find_index(const Table *table, const Table *source, const Index *index)
{
    const Index *found = NULL, *twin = NULL;
    for (unsigned i = 0; i < table->indexes->len; i++) {
        const Index *made = table->indexes->pdata[i];
        if (stands_for(made, source, index) && (!found || made->name == index->name))
            found = made;
        if (made->unique && index->unique && made->plain && index->plain &&
            same_names(made->columns, index->columns) && !find_named(source->indexes, made->name))
            twin = made;
    }
    return found ?: twin;
}

const Check *find_check(const Table *table, const Table *source, const Check *check)
{
    const Check *found = find_named(table->checks, check->name);
    for (unsigned i = 0; !found && i < table->checks->len; i++) {
        const Check *made = table->checks->pdata[i];
        if (!find_named(source->checks, made->name) &&
            (made->text == check->text || is_named_after(made->name, source, check->name)))
            found = made;
    }
    return found;
}

const Check *find_labels_check(const Session *session, const Table *table, const Table *source,
                               const char *column)
{
    for (unsigned i = 0; i < table->checks->len; i++) {
        const Check *made = table->checks->pdata[i];
        if (!find_named(source->checks, made->name) &&
            (strstr(made->name, "_enum") || strlen(made->name) >= CUT_NAME) &&
            sql_mentions(made->text, syntax_of(session->target->driver->dialect), column))
            return made;
    }
    return NULL;
}

const ForeignKey *find_foreign_key(const Table *table, const ForeignKey *key, const Table *parent)
{
    const ForeignKey *found = NULL;
    for (unsigned i = 0; i < table->foreign_keys->len; i++) {
        const ForeignKey *made = table->foreign_keys->pdata[i];
        if (same_names(made->columns, key->columns) &&
            (!parent || foreign_key_refers_to(made, parent)) &&
            (!found || strstr(made->name, key->name)))
            found = made;
    }
    return found;
}

void plan_drop_foreign_key(const Table *table, const ForeignKey *key, GArray *alterations)
{
    for (unsigned i = 0; i < alterations->len; i++) {
        const Alteration *other = alteration_at(alterations, i);
        if (other->kind == ALTER_DROP_FOREIGN_KEY && other->table == table &&
            other->name == key->name)
            return;
    }
    alterations_add(alterations, ALTER_DROP_FOREIGN_KEY, table, key->name,
                    .said = spell("dropped foreign key %s", key->name));
}

/* A partition has its parent's foreign keys, and loses them with it. */
static bool is_inherited(const Table *table, const ForeignKey *key)
{
    const Table *parent = table_partitioned_parent(table);
    return parent && find_foreign_key(parent, key, NULL);
}

void plan_unreferring(const Session *session, const Table *parent, const char *column,
                      GArray *alterations)
{
    for (unsigned i = 0; i < session->subjects->len; i++) {
        const Subject *child = session->subjects->pdata[i];
        for (unsigned j = 0; child->table && child->entry && child->entry->created &&
                             j < child->table->foreign_keys->len;
             j++) {
            const ForeignKey *key = child->table->foreign_keys->pdata[j];
            if (foreign_key_refers_to(key, parent) &&
                (!column || has_name(key->parent_columns, column)) &&
                !is_inherited(child->table, key))
                plan_drop_foreign_key(child->table, key, alterations);
        }
    }
}

/* Drops the foreign keys at either end of a column. alter_finish brings them back. */
static void free_column(const Session *session, const Subject *subject, const char *column,
                        GArray *alterations)
{
    const GPtrArray *keys = subject->table->foreign_keys;
    for (unsigned i = 0; i < keys->len; i++)
        if (has_name(((const ForeignKey *)keys->pdata[i])->columns, column))
            plan_drop_foreign_key(subject->table, keys->pdata[i], alterations);
    plan_unreferring(session, subject->table, column, alterations);
}

static bool keeps_foreign_key(const Session *session, const Subject *subject, const ForeignKey *old,
                              const ForeignKey *made)
{
    const ForeignKey *now = find_named(subject->revision->after->foreign_keys, old->name);
    const Subject *parent =
        now ? session_subject(session, now->parent_schema, now->parent_name) : NULL;
    return parent && parent->table && foreign_key_refers_to(made, parent->table) &&
           revision_keeps_names(subject->revision, old->columns, now->columns) &&
           (parent->revision || same_names(made->parent_columns, now->parent_columns)) &&
           old->on_update == now->on_update && old->on_delete == now->on_delete &&
           old->deferred == now->deferred && old->sets_some == now->sets_some;
}

static void loosen_foreign_keys(const Session *session, const Subject *subject, GArray *alterations)
{
    const Table *before = subject->revision->before;
    for (unsigned i = 0; i < before->foreign_keys->len; i++) {
        const ForeignKey *old = before->foreign_keys->pdata[i];
        const ForeignKey *made = find_foreign_key(subject->table, old, NULL);
        if (made && !keeps_foreign_key(session, subject, old, made) &&
            !is_inherited(subject->table, made))
            plan_drop_foreign_key(subject->table, made, alterations);
    }
    for (unsigned i = 0; session->ops->rigid && i < before->column_count; i++) {
        const char *name = before->columns[i].name;
        if (column_goes(session, subject, name) || column_changes_type(subject, name))
            free_column(session, subject, name, alterations);
    }
}

static bool is_touched(const Session *session, const Subject *subject, const char *name)
{
    const Revision *revision = subject->revision;
    return column_goes(session, subject, name) || column_changes_type(subject, name) ||
           revision->after->columns[revision_follow(revision, name)].name != name;
}

/* MariaDB names a column's own check after it. */
static bool keeps_check(const Session *session, const Subject *subject, const Check *old)
{
    const Table *after = subject->revision->after;
    int column = session->native ? revision_follow(subject->revision, old->name) : -1;
    const Check *now = find_named(after->checks, old->name);
    if (!now && column >= 0 && session->ops->rigid)
        now = find_named(after->checks, after->columns[column].name);
    return now && (!now->unenforced || old->unenforced) &&
           keeps_expression(session, subject, old->text, now->text);
}

static void drop_check(const Subject *subject, const Check *made, GArray *alterations)
{
    if (made)
        alterations_add(alterations, ALTER_DROP_CHECK, subject->table, made->name,
                        .said = spell("dropped check %s", made->name));
}

static void loosen_checks(const Session *session, const Subject *subject, GArray *alterations)
{
    const Revision *revision = subject->revision;
    const Table *before = revision->before;
    for (unsigned i = 0; i < before->checks->len; i++)
        if (!keeps_check(session, subject, before->checks->pdata[i]))
            drop_check(subject, find_check(subject->table, before, before->checks->pdata[i]),
                       alterations);
    for (unsigned i = 0; !session->native && i < before->column_count; i++) {
        const Column *old = &before->columns[i];
        if (old->kind == KIND_ENUM &&
            (is_touched(session, subject, old->name) ||
             revision->after->columns[revision_follow(revision, old->name)].labels != old->labels))
            drop_check(subject, find_labels_check(session, subject->table, before, old->name),
                       alterations);
    }
}

static bool same_index(const Session *session, const Subject *subject, const Index *old,
                       const Index *now)
{
    for (unsigned i = 0; i < old->columns->len; i++)
        if (column_goes(session, subject, old->columns->pdata[i]))
            return false;
    if (old->unique != now->unique || old->deferrable != now->deferrable ||
        old->plain != now->plain || old->primary != now->primary ||
        (session->native && old->traits != now->traits) ||
        !revision_keeps_names(subject->revision, old->columns, now->columns))
        return false;
    for (unsigned i = 0; i < MIN(old->descending->len, now->descending->len); i++)
        if (g_array_index(old->descending, gboolean, i) !=
            g_array_index(now->descending, gboolean, i))
            return false;
    return true;
}

/* What the index has become, under its own name or a new one, or NULL. */
static const Index *index_successor(const Session *session, const Subject *subject,
                                    const Index *old)
{
    const Revision *revision = subject->revision;
    const Index *now = find_named(revision->after->indexes, old->name);
    if (now)
        return same_index(session, subject, old, now) ? now : NULL;
    for (unsigned i = 0; i < revision->after->indexes->len; i++) {
        now = revision->after->indexes->pdata[i];
        if (!find_named(revision->before->indexes, now->name) &&
            same_index(session, subject, old, now))
            return now;
    }
    return NULL;
}

static bool name_is_free(const Session *session, const Subject *subject, const char *name,
                         const GArray *alterations)
{
    const GPtrArray *tables = session->job->target_catalog->tables;
    for (unsigned i = 0; i < tables->len; i++) {
        const Table *table = tables->pdata[i];
        if (table->schema == subject->table->schema &&
            (table->name == name || find_named(table->indexes, name)))
            return false;
    }
    for (unsigned i = 0; i < alterations->len; i++)
        if (alteration_at(alterations, i)->new_name == name)
            return false;
    return true;
}

/* One index of the source's may have become two. */
static void drop_index(const Session *session, const Subject *subject, const Index *old,
                       const Index *found, GArray *alterations)
{
    for (unsigned i = 0; i < subject->table->indexes->len; i++) {
        const Index *made = subject->table->indexes->pdata[i];
        if (made != found && !(old->unique && (made->unique || strstr(made->name, "_lookup")) &&
                               !made->primary && stands_for(made, subject->revision->before, old)))
            continue;
        if (session->ops->rigid && made->columns->len)
            free_column(session, subject, made->columns->pdata[0], alterations);
        else if (made->unique && made->columns->len)
            plan_unreferring(session, subject->table, made->columns->pdata[0], alterations);
        alterations_add(alterations, ALTER_DROP_INDEX, subject->table, made->name,
                        .said = spell("dropped index %s", made->name));
    }
}

static void loosen_indexes(const Session *session, const Subject *subject, GArray *alterations)
{
    const Table *before = subject->revision->before;
    for (unsigned i = 0; i < before->indexes->len; i++) {
        const Index *old = before->indexes->pdata[i],
                    *made = find_index(subject->table, before, old);
        const Index *now = made ? index_successor(session, subject, old) : NULL;
        if (!made || (now && (now->name == old->name || now->name == made->name)))
            continue;
        if (now && made->name == old->name && session->ops->renames_indexes &&
            name_is_free(session, subject, now->name, alterations))
            alterations_add(alterations, ALTER_RENAME_INDEX, subject->table, made->name,
                            .new_name = now->name,
                            .said = spell("renamed index %s to %s", made->name, now->name));
        else if (!made->primary)
            drop_index(session, subject, old, made, alterations);
    }
}

void plan_loosening(const Session *session, const Subject *subject, GArray *alterations)
{
    loosen_foreign_keys(session, subject, alterations);
    loosen_checks(session, subject, alterations);
    loosen_indexes(session, subject, alterations);
}
