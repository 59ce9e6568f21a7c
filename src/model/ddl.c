#include "model/ddl.h"

#include "model/table_json.h"

enum {
    FIELD_OPERATION,
    FIELD_SUMMARY,
    FIELD_DEFINITION,
    FIELD_COUNT,
    ANCESTOR_LIMIT = 64,
};

static const char *const operations[] = {"CREATE", "ALTER", "FINISH"};

void ddl_clear(Ddl *ddl)
{
    g_clear_pointer(&ddl->revision, revision_unref);
}

static const Table *ddl_table(void)
{
    static const char *const names[] = {"operation", "summary", "definition"};
    static Table *shared;
    if (g_once_init_enter(&shared)) {
        Table *table = table_new("lockstep", "ddl", FIELD_COUNT);
        for (unsigned i = 0; i < FIELD_COUNT; i++)
            table->columns[i] =
                (Column){intern(names[i]), KIND_TEXT, .scale = -1, .type = intern("text")};
        g_once_init_leave(&shared, table);
    }
    return shared;
}

bool is_ddl_table(const Table *table)
{
    const Table *own = ddl_table();
    return table->name == own->name && table->schema == own->schema;
}

static Value text_value(const char *text, Arena *arena)
{
    return value_copy(arena, value_of_text(text));
}

Change ddl_write(const Ddl *ddl, Arena *arena)
{
    g_autoptr(json_t) json = revision_to_json(ddl->revision);
    json_t *ancestors = json_array();
    for (const Table *above = ddl->revision->after; (above = table_partitioned_parent(above));)
        json_array_append_new(
            ancestors, json_pack("[o?o]", text_to_json(above->schema), text_to_json(above->name)));
    json_object_del(json, "interims");
    json_object_set_new(json, "ancestors", ancestors);
    json_object_set_new(json, "parts", json_integer(ddl->parts));
    g_autofree char *summary = ddl_describe(ddl);
    char *definition = json_dumps(json, JSON_COMPACT);
    Value *row = arena_new(arena, Value, FIELD_COUNT);
    row[FIELD_OPERATION] = text_value(operations[ddl->kind], arena);
    row[FIELD_SUMMARY] = text_value(summary ?: "", arena);
    row[FIELD_DEFINITION] = text_value(definition, arena);
    free(definition);
    return (Change){ddl_table(), .after = row, .kind = CHANGE_INSERT};
}

static void take_ancestors(Table *table, const json_t *ancestors)
{
    size_t count = MIN(json_array_size(ancestors), ANCESTOR_LIMIT);
    g_ptr_array_set_size(table->parents, 0);
    table->partition = count;
    for (size_t i = 0; i < count; i++) {
        const json_t *names = json_array_get(ancestors, i);
        Table *above = table_new(text_from_json(json_array_get(names, 0)),
                                 text_from_json(json_array_get(names, 1)) ?: "", 0);
        above->partitioned = true;
        above->partition = i + 1 < count;
        g_ptr_array_add(table->parents, above);
        table = above;
    }
}

bool ddl_read(const Change *change, Ddl *ddl, GError **error)
{
    const Value *row = table_same_layout(change->table, ddl_table()) ? change->after : NULL;
    g_autoptr(json_t) json =
        row && row[FIELD_DEFINITION].state == VALUE_SET
            ? json_loadb(row[FIELD_DEFINITION].data, row[FIELD_DEFINITION].size, 0, NULL)
            : NULL;
    for (DdlKind kind = 0; json && kind <= DDL_FINISH; kind++) {
        if (!value_equal(row[FIELD_OPERATION], value_of_text(operations[kind])))
            continue;
        *ddl = (Ddl){kind, json_integer_value(json_object_get(json, "parts")) & PART_ALL,
                     revision_from_json(json, error)};
        if (!ddl->revision)
            return error_context(error, "in a schema change of the trail");
        take_ancestors(ddl->revision->before, json_object_get(json, "ancestors"));
        take_ancestors(ddl->revision->after, json_object_get(json, "ancestors"));
        return true;
    }
    error_set(error, ERROR_FAILED, "the trail has a schema change that cannot be read");
    return error_hint(error, "use the version of lockstep that wrote it");
}

/* Index, Check and ForeignKey all start with their name. */
static const char *name_at(const GPtrArray *list, unsigned i)
{
    return *(const char *const *)list->pdata[i];
}

static bool list_has(const GPtrArray *list, const char *name)
{
    for (unsigned i = 0; i < list->len; i++)
        if (name_at(list, i) == name)
            return true;
    return false;
}

void list_narrow(GPtrArray **list, const GPtrArray *others, const GPtrArray *among)
{
    GPtrArray *kept = g_ptr_array_new();
    for (unsigned i = 0; i < (*list)->len; i++)
        if (!list_has(others, name_at(*list, i)) && (!among || list_has(among, name_at(*list, i))))
            g_ptr_array_add(kept, (*list)->pdata[i]);
    g_ptr_array_unref(*list);
    *list = kept;
}

static void say_names(GPtrArray *said, const char *what, const GPtrArray *list,
                      const GPtrArray *others)
{
    for (unsigned i = 0; i < list->len; i++)
        if (!others || !list_has(others, name_at(list, i)))
            strings_add(said, "%s %s", what, name_at(list, i) ?: "without a name");
}

static void say_alterations(GPtrArray *said, const Revision *revision)
{
    const Table *before = revision->before, *after = revision->after;
    if (before->label != after->label)
        strings_add(said, "renamed from %s", before->label);
    for (unsigned i = 0; i < before->column_count; i++)
        if (revision_successor(revision, i) < 0)
            strings_add(said, "dropped column %s", before->columns[i].name);
    for (unsigned i = 0; i < after->column_count; i++) {
        int from = revision->origins[i].position;
        const Column *now = &after->columns[i], *old = from < 0 ? now : &before->columns[from];
        if (from < 0)
            strings_add(said, "added column %s", now->name);
        if (old->name != now->name)
            strings_add(said, "renamed column %s to %s", old->name, now->name);
        if (old->type != now->type || old->labels != now->labels ||
            old->default_text != now->default_text || old->not_null > now->not_null)
            strings_add(said, "changed column %s", now->name);
    }
    say_names(said, "dropped or renamed index", before->indexes, after->indexes);
    say_names(said, "dropped check", before->checks, after->checks);
    say_names(said, "dropped foreign key", before->foreign_keys, after->foreign_keys);
}

static void say_gains(GPtrArray *said, const Table *table)
{
    for (unsigned i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        if (column->not_null || column->generated || column->labels)
            strings_add(said, "%s column %s",
                        column->generated  ? "generated"
                        : column->not_null ? "NOT NULL of"
                                           : "the labels of",
                        column->name);
    }
    say_names(said, "index", table->indexes, NULL);
    say_names(said, "check", table->checks, NULL);
    say_names(said, "foreign key", table->foreign_keys, NULL);
}

char *ddl_describe(const Ddl *ddl)
{
    g_autoptr(GPtrArray) said = strings_new();
    if (ddl->kind == DDL_CREATE)
        strings_add(said, "created");
    else if (ddl->kind == DDL_ALTER)
        say_alterations(said, ddl->revision);
    else
        say_gains(said, ddl->revision->after);
    g_autofree char *summary = strings_summary(said, said->len);
    return said->len ? g_strdup_printf("table %s: %s%s", ddl->revision->after->label,
                                       ddl->kind == DDL_FINISH ? "added " : "", summary)
                     : NULL;
}

/* Sets each column's new position, or -1. */
static Table *reshape(const Table *table, const char *const *names, int *places)
{
    g_autofree unsigned *kept = g_new(unsigned, table->column_count + 1);
    unsigned count = 0;
    for (unsigned i = 0; i < table->column_count; i++)
        if ((places[i] = names[i] ? (int)count : -1) >= 0)
            kept[count++] = i;
    Table *copy = table_project(table, kept, count);
    for (unsigned i = 0; i < count; i++)
        copy->columns[i].name = names[kept[i]];
    return copy;
}

Revision *revision_reshape(const Revision *revision, const char *const *before,
                           const char *const *after)
{
    g_autofree int *from = g_new(int, revision->before->column_count + 1);
    g_autofree int *to = g_new(int, revision->after->column_count + 1);
    g_autoptr(Table) old = reshape(revision->before, before, from);
    g_autoptr(Table) now = reshape(revision->after, after, to);
    Revision *copy = revision_new(old, now, revision->from, revision->until);
    for (unsigned i = 0; i < revision->after->column_count; i++) {
        Origin origin = revision->origins[i];
        if (after[i])
            copy->origins[to[i]] = (Origin){origin.position < 0 ? -1 : from[origin.position],
                                            value_copy(&copy->arena, origin.fill)};
    }
    return copy;
}
