#include "model/table_json.h"

typedef enum {
    AS_TEXT,
    AS_FLAG,
    AS_INT32,
    AS_INT64,
    AS_LABELS, /* a NULL-terminated list */
    AS_NAMES,  /* a GPtrArray */
    AS_INTS,   /* a GArray */
} Form;

typedef struct {
    const char *key;
    size_t offset;
    Form form;
} Member;

/* clang-format off */
#define MEMBER(Type, name, form) {#name, offsetof(Type, name), form}
/* clang-format on */

static const Member column_members[] = {
    MEMBER(Column, name, AS_TEXT),
    MEMBER(Column, type, AS_TEXT),
    MEMBER(Column, kind, AS_INT32),
    MEMBER(Column, size, AS_INT32),
    MEMBER(Column, scale, AS_INT32),
    MEMBER(Column, padded, AS_FLAG),
    MEMBER(Column, not_null, AS_FLAG),
    MEMBER(Column, generated, AS_FLAG),
    MEMBER(Column, identity_always, AS_FLAG),
    MEMBER(Column, default_kind, AS_INT32),
    MEMBER(Column, default_text, AS_TEXT),
    MEMBER(Column, is_unsigned, AS_FLAG),
    MEMBER(Column, compares_loosely, AS_FLAG),
    MEMBER(Column, updates_to_now, AS_FLAG),
    MEMBER(Column, may_misfit, AS_FLAG),
    MEMBER(Column, referenced, AS_FLAG),
    MEMBER(Column, invisible, AS_FLAG),
    MEMBER(Column, verbatim, AS_FLAG),
    MEMBER(Column, srid, AS_TEXT),
    MEMBER(Column, charset, AS_TEXT),
    MEMBER(Column, collation, AS_TEXT),
    MEMBER(Column, labels, AS_LABELS),
    MEMBER(Column, enum_name, AS_TEXT),
    MEMBER(Column, generated_text, AS_TEXT),
    MEMBER(Column, next_value, AS_INT64),
    MEMBER(Column, comment, AS_TEXT),
    MEMBER(Column, native.declared_id, AS_INT32),
    MEMBER(Column, native.modifier, AS_INT32),
    MEMBER(Column, native.id, AS_INT32),
    MEMBER(Column, native.base, AS_TEXT),
    MEMBER(Column, native.equals, AS_TEXT),
    MEMBER(Column, native.portable, AS_FLAG),
    {0},
};

static const Member index_members[] = {
    MEMBER(Index, name, AS_TEXT),
    MEMBER(Index, columns, AS_NAMES),
    MEMBER(Index, primary, AS_FLAG),
    MEMBER(Index, unique, AS_FLAG),
    MEMBER(Index, deferrable, AS_FLAG),
    MEMBER(Index, plain, AS_FLAG),
    MEMBER(Index, prefixed, AS_FLAG),
    MEMBER(Index, traits, AS_TEXT),
    {0},
};

static const Member foreign_key_members[] = {
    MEMBER(ForeignKey, name, AS_TEXT),
    MEMBER(ForeignKey, columns, AS_NAMES),
    MEMBER(ForeignKey, parent_columns, AS_NAMES),
    MEMBER(ForeignKey, parent_positions, AS_INTS),
    MEMBER(ForeignKey, parent_schema, AS_TEXT),
    MEMBER(ForeignKey, parent_name, AS_TEXT),
    MEMBER(ForeignKey, on_update, AS_TEXT),
    MEMBER(ForeignKey, on_delete, AS_TEXT),
    MEMBER(ForeignKey, deferred, AS_FLAG),
    MEMBER(ForeignKey, sets_some, AS_FLAG),
    {0},
};

static const Member check_members[] = {
    MEMBER(Check, name, AS_TEXT),
    MEMBER(Check, text, AS_TEXT),
    MEMBER(Check, unenforced, AS_FLAG),
    {0},
};

static const Member name_members[] = {
    MEMBER(Table, schema, AS_TEXT),
    MEMBER(Table, name, AS_TEXT),
    MEMBER(Table, id, AS_INT64),
    {0},
};

static const Member table_members[] = {
    MEMBER(Table, bound, AS_TEXT),           MEMBER(Table, comment, AS_TEXT),
    MEMBER(Table, bytes, AS_INT64),          MEMBER(Table, rows, AS_INT64),
    MEMBER(Table, blocks, AS_INT64),         MEMBER(Table, partitioned, AS_FLAG),
    MEMBER(Table, partition, AS_FLAG),       MEMBER(Table, unlogged, AS_FLAG),
    MEMBER(Table, partial, AS_FLAG),         MEMBER(Table, verbatim, AS_FLAG),
    MEMBER(Table, verbatim_schema, AS_FLAG), {0},
};

static json_t *ints_to_json(const int *numbers, size_t count)
{
    json_t *array = count ? json_array() : NULL;
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_integer(numbers[i]));
    return array;
}

static json_t *member_to_json(const void *field, Form form)
{
    const void *pointer = form == AS_TEXT || form >= AS_LABELS ? *(void *const *)field : NULL;
    const GPtrArray *names = pointer;
    const GArray *numbers = pointer;
    switch (form) {
    case AS_TEXT:
        return pointer ? text_to_json(pointer) : NULL;
    case AS_FLAG:
        return *(const bool *)field ? json_true() : NULL;
    case AS_INT32:
        return *(const int32_t *)field ? json_integer(*(const int32_t *)field) : NULL;
    case AS_INT64:
        return *(const int64_t *)field ? json_integer(*(const int64_t *)field) : NULL;
    case AS_LABELS:
        return pointer ? texts_to_json(pointer, g_strv_length((char **)pointer)) : NULL;
    case AS_INTS:
        return ints_to_json((const int *)numbers->data, numbers->len);
    default:
        return texts_to_json((const char *const *)names->pdata, names->len);
    }
}

static json_t *put_members(json_t *object, const Member *members, const void *record)
{
    for (const Member *member = members; member->key; member++) {
        json_t *json = member_to_json((const char *)record + member->offset, member->form);
        if (json)
            json_object_set_new(object, member->key, json);
    }
    return object;
}

static void get_texts(const json_t *array, GPtrArray *texts)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        g_ptr_array_add(texts, (char *)(text_from_json(json_array_get(array, i)) ?: intern("")));
}

static void get_members(const json_t *object, const Member *members, void *record)
{
    for (const Member *member = members; member->key; member++) {
        const json_t *json = json_object_get(object, member->key);
        void *field = (char *)record + member->offset;
        if (member->form == AS_TEXT) {
            *(const char **)field = text_from_json(json);
        } else if (member->form == AS_FLAG) {
            *(bool *)field = json_is_true(json);
        } else if (member->form == AS_INT32) {
            *(int32_t *)field = (int32_t)json_integer_value(json);
        } else if (member->form == AS_INT64) {
            *(int64_t *)field = json_integer_value(json);
        } else if (member->form == AS_NAMES) {
            get_texts(json, *(GPtrArray **)field);
        } else if (member->form == AS_INTS) {
            for (size_t i = 0; i < json_array_size(json); i++)
                g_array_append_vals(*(GArray **)field,
                                    &(int){(int)json_integer_value(json_array_get(json, i))}, 1);
        } else if (json) {
            g_autoptr(GPtrArray) labels = g_ptr_array_new();
            get_texts(json, labels);
            g_ptr_array_add(labels, NULL);
            *(const char *const **)field =
                intern_list((const char *const *)labels->pdata, labels->len - 1);
        }
    }
}

/* Appends to the object's array under `key`, which it makes when first needed. */
static json_t *append_to(json_t *object, const char *key, json_t *element)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    json_array_append_new(json_object_get(object, key), element);
    return element;
}

static void put_list(json_t *object, const char *key, const Member *members, const GPtrArray *list)
{
    for (unsigned i = 0; i < list->len; i++)
        put_members(append_to(object, key, json_object()), members, list->pdata[i]);
}

json_t *table_to_json(const Table *table)
{
    json_t *json =
        put_members(put_members(json_object(), name_members, table), table_members, table);
    for (unsigned i = 0; i < table->column_count; i++)
        put_members(append_to(json, "columns", json_object()), column_members, &table->columns[i]);
    for (unsigned i = 0; i < table->key_count; i++)
        append_to(json, "key", json_integer(table->key[i]));
    for (unsigned i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        json_t *entry =
            put_members(append_to(json, "indexes", json_object()), index_members, index);
        for (unsigned j = 0; j < index->descending->len; j++)
            append_to(entry, "descending",
                      json_boolean(g_array_index(index->descending, gboolean, j)));
    }
    put_list(json, "foreign_keys", foreign_key_members, table->foreign_keys);
    put_list(json, "checks", check_members, table->checks);
    put_list(json, "parents", name_members, table->parents);
    return json;
}

#define FOR_EACH(element, object, key)                                                             \
    for (size_t element##_at = 0;                                                                  \
         ((element) = json_array_get(json_object_get(object, key), element##_at)); element##_at++)

static Table *named_table(const json_t *json, unsigned column_count)
{
    Table names = {0};
    get_members(json, name_members, &names);
    Table *table = table_new(names.schema, names.name ?: "", column_count);
    table->id = names.id;
    return table;
}

static bool get_constraints(const json_t *json, Table *table)
{
    const json_t *element;
    bool whole = true;
    FOR_EACH (element, json, "indexes") {
        Index *index = table_add_index(table, NULL);
        get_members(element, index_members, index);
        for (unsigned i = 0; i < index->columns->len; i++) {
            gboolean down = json_is_true(json_array_get(json_object_get(element, "descending"), i));
            g_array_append_val(index->descending, down);
        }
    }
    FOR_EACH (element, json, "foreign_keys") {
        ForeignKey *key = table_add_foreign_key(table, NULL);
        get_members(element, foreign_key_members, key);
        whole &= key->parent_name && key->on_update && key->on_delete;
    }
    FOR_EACH (element, json, "checks") {
        Check *check = table_add_check(table, NULL, NULL);
        get_members(element, check_members, check);
        whole &= check->text != NULL;
    }
    return whole;
}

Table *table_from_json(const json_t *json, GError **error)
{
    g_autoptr(Table) table = named_table(json, json_array_size(json_object_get(json, "columns")));
    get_members(json, table_members, table);
    bool whole = get_constraints(json, table) && json_object_get(json, "name");
    const json_t *element;
    Column *column = table->columns;
    FOR_EACH (element, json, "columns") {
        get_members(element, column_members, column);
        whole &= column->name && column->type && column->kind >= KIND_BOOLEAN &&
                 column->kind <= KIND_NATIVE && column->default_kind <= DEFAULT_OTHER;
        column++;
    }
    FOR_EACH (element, json, "key") {
        uint64_t position = json_integer_value(element);
        whole &= position < table->column_count && table->key_count < table->column_count;
        if (whole)
            table->key[table->key_count++] = position;
    }
    FOR_EACH (element, json, "parents")
        g_ptr_array_add(table->parents, named_table(element, 0));
    if (whole)
        return g_steal_pointer(&table);
    error_set(error, ERROR_FAILED, "the definition of table %s is damaged", table->label);
    return NULL;
}

json_t *catalog_to_json_bare(const Catalog *catalog)
{
    const GPtrArray *unlogged = catalog->unlogged_data, *others = catalog->other_objects;
    return json_pack("{ss* s[] so so}", "dialect", catalog->dialect, "tables", "unlogged_data",
                     texts_to_json((const char *const *)unlogged->pdata, unlogged->len),
                     "other_objects",
                     texts_to_json((const char *const *)others->pdata, others->len));
}

json_t *catalog_to_json(const Catalog *catalog)
{
    json_t *json = catalog_to_json_bare(catalog);
    for (unsigned i = 0; i < catalog->tables->len; i++)
        append_to(json, "tables", table_to_json(catalog->tables->pdata[i]));
    return json;
}

static bool descends_from(const Table *table, const Table *ancestor)
{
    for (unsigned i = 0; i < table->parents->len; i++)
        if (descends_from(table->parents->pdata[i], ancestor))
            return true;
    return table == ancestor;
}

void catalog_link_parents(Catalog *catalog)
{
    g_autoptr(GHashTable) by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        Table *table = catalog->tables->pdata[i];
        g_hash_table_insert(by_id, &table->id, table);
    }
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        const Table *table = catalog->tables->pdata[i];
        for (unsigned j = 0; j < table->parents->len; j++) {
            Table *named = table->parents->pdata[j];
            const Table *parent = g_hash_table_lookup(by_id, &named->id);
            if (parent && !descends_from(parent, table)) {
                table->parents->pdata[j] = table_ref(parent);
                table_unref(named);
            }
        }
    }
}

Catalog *catalog_from_json(const json_t *json, GError **error)
{
    g_autoptr(Catalog) catalog = catalog_new();
    catalog->dialect = text_from_json(json_object_get(json, "dialect"));
    const json_t *element;
    FOR_EACH (element, json, "tables") {
        Table *table = table_from_json(element, error);
        if (!table)
            return NULL;
        g_ptr_array_add(catalog->tables, table);
    }
    FOR_EACH (element, json, "unlogged_data")
        g_ptr_array_add(catalog->unlogged_data, g_strdup(text_from_json(element) ?: ""));
    FOR_EACH (element, json, "other_objects")
        g_ptr_array_add(catalog->other_objects, g_strdup(text_from_json(element) ?: ""));
    catalog_link_parents(catalog);
    return g_steal_pointer(&catalog);
}

/* An origin is a position, or else the fill. */
json_t *revision_to_json(const Revision *revision)
{
    json_t *json = json_pack("{so so sI sI}", "before", table_to_json(revision->before), "after",
                             table_to_json(revision->after), "from", (json_int_t)revision->from,
                             "until", (json_int_t)revision->until);
    for (unsigned i = 0; i < revision->after->column_count; i++) {
        const Origin *origin = &revision->origins[i];
        append_to(json, "origins",
                  origin->position >= 0 ? json_integer(origin->position)
                  : origin->fill.state == VALUE_SET
                      ? bytes_to_json(origin->fill.data, origin->fill.size)
                      : json_null());
    }
    for (unsigned i = 0; i < revision->interims->len; i++) {
        const Interim *interim = &g_array_index(revision->interims, Interim, i);
        append_to(json, "interims",
                  json_pack("{sI so so*}", "from", (json_int_t)interim->from, "table",
                            table_to_json(interim->table), "positions",
                            ints_to_json(interim->positions, interim->table->column_count)));
    }
    return json;
}

static bool get_interims(const json_t *json, Revision *revision, GError **error)
{
    const json_t *interim;
    FOR_EACH (interim, json, "interims") {
        Table *table = table_from_json(json_object_get(interim, "table"), error);
        if (!table)
            return false;
        int *positions = revision_add_interim(
            revision, json_integer_value(json_object_get(interim, "from")), table);
        for (unsigned i = 0; i < table->column_count; i++) {
            uint64_t position =
                json_integer_value(json_array_get(json_object_get(interim, "positions"), i));
            positions[i] = position < revision->after->column_count ? (int)position : -1;
        }
    }
    return true;
}

Revision *revision_from_json(const json_t *json, GError **error)
{
    g_autoptr(Table) before = table_from_json(json_object_get(json, "before"), error);
    g_autoptr(Table) after = before ? table_from_json(json_object_get(json, "after"), error) : NULL;
    if (!after)
        return NULL;
    g_autoptr(Revision) revision =
        revision_new(before, after, json_integer_value(json_object_get(json, "from")),
                     json_integer_value(json_object_get(json, "until")));
    for (unsigned i = 0; i < after->column_count; i++) {
        const json_t *origin = json_array_get(json_object_get(json, "origins"), i);
        uint64_t position =
            json_is_integer(origin) ? (uint64_t)json_integer_value(origin) : UINT64_MAX;
        size_t size;
        g_autofree char *fill = bytes_from_json(origin, &size);
        if (fill && size < NUMBER_SIZE && after->columns[i].kind < KIND_BYTES) {
            error_set(error, ERROR_FAILED, "the definition of table %s is damaged", after->label);
            return NULL;
        }
        revision->origins[i] =
            (Origin){position < before->column_count ? (int)position : -1,
                     fill ? value_copy(&revision->arena, value_of(fill, size)) : NULL_VALUE};
    }
    return get_interims(json, revision, error) ? g_steal_pointer(&revision) : NULL;
}
