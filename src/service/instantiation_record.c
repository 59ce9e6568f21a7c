#include "base/file.h"
#include "base/format.h"
#include "model/table_json.h"
#include "model/text_json.h"
#include "service/instantiation.h"

enum {
    RECORD_FORMAT = 1
};

void instantiation_clear(Instantiation *record)
{
    g_clear_pointer(&record->cuts, g_array_unref);
    g_clear_pointer(&record->built, g_ptr_array_unref);
    g_clear_pointer(&record->ddl, g_free);
}

static json_t *optional_json(const char *text)
{
    return text ? text_to_json(text) : json_null();
}

bool instantiation_write(const Home *home, const Instantiation *record, GError **error)
{
    json_t *tables = json_array();
    for (unsigned i = 0; record->cuts && i < record->cuts->len; i++) {
        const TableCut *table = &g_array_index(record->cuts, TableCut, i);
        json_array_append_new(
            tables, json_pack("{si si so so so sI sb sb}", "number", table->number, "edition",
                              table->edition, "label", optional_json(table->label), "schema",
                              optional_json(table->schema), "name", text_to_json(table->name),
                              "scn", (json_int_t)table->cut, "created", table->created, "had_rows",
                              table->had_rows));
    }
    json_t *root = json_pack(
        "{si ss ss si so so so}", "format", RECORD_FORMAT, "start_point",
        start_point_names[record->approach.start], "instantiation",
        method_names[record->approach.method], "stage", record->stage, "tables", tables, "ddl",
        optional_json(record->ddl), "built",
        record->built ? texts_to_json((const char *const *)record->built->pdata, record->built->len)
                      : json_array());
    g_autofree char *text = json_dumps(root, JSON_INDENT(1));
    json_decref(root);
    g_autofree char *path = home_file(home, HOME_INSTANTIATION);
    return file_replace(path, text, error);
}

static unsigned find_name(const char *const *names, const json_t *name)
{
    for (unsigned i = 1; names[i]; i++)
        if (g_strcmp0(names[i], json_string_value(name)) == 0)
            return i;
    return 0;
}

static bool parse_table(json_t *item, TableCut *table)
{
    json_t *label, *schema, *name;
    int number, edition, created, had_rows;
    json_int_t cut;
    if (json_unpack(item, "{si si so so so sI sb sb}", "number", &number, "edition", &edition,
                    "label", &label, "schema", &schema, "name", &name, "scn", &cut, "created",
                    &created, "had_rows", &had_rows) != 0)
        return false;
    *table = (TableCut){
        number,  edition, text_from_json(label), text_from_json(schema), text_from_json(name), cut,
        created, had_rows};
    return table->name != NULL;
}

static bool parse_record(const json_t *root, Instantiation *record)
{
    const json_t *tables = json_object_get(root, "tables");
    record->approach =
        (Approach){find_name(start_point_names, json_object_get(root, "start_point")),
                   find_name(method_names, json_object_get(root, "instantiation"))};
    record->stage = json_integer_value(json_object_get(root, "stage"));
    record->ddl = bytes_from_json(json_object_get(root, "ddl"), &(size_t){0});
    const json_t *built = json_object_get(root, "built");
    record->built = strings_new();
    for (size_t i = 0; i < json_array_size(built); i++)
        strings_add(record->built, "%s", json_string_value(json_array_get(built, i)) ?: "");
    record->cuts = g_array_new(FALSE, TRUE, sizeof(TableCut));
    g_array_set_size(record->cuts, json_array_size(tables));
    for (unsigned i = 0; i < record->cuts->len; i++)
        if (!parse_table(json_array_get(tables, i), &g_array_index(record->cuts, TableCut, i)))
            return false;
    return record->approach.start && record->approach.method &&
           record->stage <= INSTANTIATION_STARTED;
}

bool instantiation_read(const Home *home, Instantiation *record, GError **error)
{
    g_autofree char *path = home_file(home, HOME_INSTANTIATION);
    if (!home_has_pipeline(home) || !g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    g_autoptr(json_t) root = json_load_file(path, 0, NULL);
    json_int_t format = json_integer_value(json_object_get(root, "format"));
    if (!format_check(path, format, RECORD_FORMAT, error))
        return false;
    if (format && parse_record(root, record))
        return true;
    error_set(error, ERROR_FAILED, "%s is damaged", path);
    return error_hint(error,
                      "restore it, or run `lockstep teardown` and set the pipeline up again");
}
