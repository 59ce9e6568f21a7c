/* What both ends of a load do, and which groups are loads. */
#include "model/text_json.h"
#include "service/groups/load/parts.h"

json_t *manifest_write(const GArray *cargo, const char *source)
{
    json_t *tables = json_array();
    for (unsigned i = 0; i < cargo->len; i++) {
        const Cargo *item = &g_array_index(cargo, Cargo, i);
        const char *const *names = item->generated;
        json_array_append_new(
            tables,
            json_pack("{sI sb ss* sI so*}", "cut", (json_int_t)item->cut, "partial", item->partial,
                      "bulk", item->bulk, "partitions", (json_int_t)item->partitions, "generated",
                      names ? texts_to_json(names, g_strv_length((char **)names)) : NULL));
    }
    return json_pack("{siss*so}", "load", LOAD_FORMAT, "source", source, "tables", tables);
}

static const char *const *read_names(const json_t *array)
{
    size_t count = json_array_size(array);
    g_autofree const char **names = g_new0(const char *, count + 1);
    for (size_t i = 0; i < count; i++)
        names[i] = text_from_json(json_array_get(array, i)) ?: intern("");
    return count ? intern_list(names, count) : NULL;
}

bool manifest_read(const json_t *manifest, GArray *cargo)
{
    const json_t *tables = json_object_get(manifest, "tables");
    if (json_integer_value(json_object_get(manifest, "load")) != LOAD_FORMAT ||
        json_array_size(tables) != cargo->len)
        return false;
    for (unsigned i = 0; i < cargo->len; i++) {
        const json_t *entry = json_array_get(tables, i);
        Cargo *item = &g_array_index(cargo, Cargo, i);
        item->cut = json_integer_value(json_object_get(entry, "cut"));
        item->partial = json_is_true(json_object_get(entry, "partial"));
        item->bulk = intern(json_string_value(json_object_get(entry, "bulk")));
        item->partitions = json_integer_value(json_object_get(entry, "partitions"));
        item->generated = read_names(json_object_get(entry, "generated"));
    }
    return true;
}

bool load_expect(Wire *wire, char type, Message *message, GError **error)
{
    return wire_receive(wire, -1, message, error) &&
           (message->type == type ||
            error_set(error, ERROR_FAILED, "%s sent a message out of turn", wire_peer(wire)));
}

void load_ask_cause(Wire *control, int milliseconds, GError **failure)
{
    g_autoptr(GError) said = NULL;
    Message message;
    wire_set_stop(control, NULL);
    if (!error_is(*failure, ERROR_RETRY) || !strstr((*failure)->message, "lost the connection") ||
        wire_receive(control, milliseconds, &message, &said))
        return;
    if (strstr(said->message, " says: ")) {
        g_clear_error(failure);
        error_pass(failure, &said);
    }
}

void load_explain_stop(const GroupRun *run, GError **failure)
{
    if (!error_is(*failure, ERROR_STOPPED))
        return;
    g_clear_error(failure);
    error_set(failure, ERROR_FAILED, "%s %s was stopped before its load was complete",
              group_kind_name(run->record), run->record->name);
}

void load_report_cuts(const GArray *cargo)
{
    g_autoptr(GHashTable) told = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (unsigned i = 0; i < cargo->len; i++) {
        Cargo *item = &g_array_index(cargo, Cargo, i);
        if (!g_hash_table_add(told, &item->cut))
            continue;
        if (item->cut)
            log_info("the load has tables as of CSN %" G_GUINT64_FORMAT, item->cut);
        else
            log_warning("the load has no CSN; if the source is being written, the Replicat that "
                        "follows it needs HANDLECOLLISIONS until it has passed the load's end");
    }
}

static bool check_outputs(const GroupRun *run, bool load, GError **error)
{
    const GArray *outputs = run->parameters->settings->outputs;
    for (unsigned i = 0; i < outputs->len; i++) {
        const Output *output = &g_array_index(outputs, Output, i);
        if (load == (output->kind != OUTPUT_TRAIL && output->kind != OUTPUT_REMOTE_TRAIL))
            continue;
        error_set(error, ERROR_FAILED, "%s: %s", output->origin,
                  load ? "a load writes no trail" : "only a load has a file or a task");
        return error_hint(error, "%s",
                          load ? "use RMTTASK, EXTFILE or RMTFILE"
                               : "use EXTTRAIL or RMTTRAIL, or add the Extract with SOURCEISTABLE");
    }
    return !load || outputs->len || run->record->kind == GROUP_REPLICAT ||
           error_set(error, ERROR_FAILED, "a load needs RMTTASK, EXTFILE or RMTFILE");
}

bool load_check_parameters(const GroupRun *run, GError **error)
{
    const GroupRecord *record = run->record;
    const Settings *settings = run->parameters->settings;
    bool load = group_is_task(record) || record->input == INPUT_FILE;
    const char *word = settings->source_is_table ? "SOURCEISTABLE"
                       : settings->special_run   ? "SPECIALRUN"
                       : settings->input_file    ? "EXTFILE"
                                                 : NULL;
    if (word && !load) {
        error_set(error, ERROR_FAILED, "the parameters say %s, but %s was not added as a load",
                  word, record->name);
        return error_hint(error, "take that out, or DELETE the group and ADD it with %s", word);
    }
    if (load &&
        (settings->begin || settings->end || run->start.after || run->start.skips_transaction ||
         (record->kind == GROUP_REPLICAT && run->parameters->trail))) {
        error_set(error, ERROR_FAILED,
                  "a load takes all its rows, so it has no trail, no time to "
                  "BEGIN or END at, and no START options");
        return error_hint(error, "to load tables as they were, use SQLPREDICATE 'AS OF SCN n'");
    }
    return check_outputs(run, load, error);
}

bool load_adopt(const Home *home, const char *name, GError **error)
{
    g_autoptr(Registry) registry = registry_open(home, error);
    g_auto(GroupRecord) record = {0};
    g_autofree char *path = group_parameter_path(home, name);
    if (!registry || registry_find(registry, name, &record, NULL) ||
        !g_file_test(path, G_FILE_TEST_EXISTS))
        return registry != NULL;
    g_autoptr(GPtrArray) faults = g_ptr_array_new_with_free_func((GDestroyNotify)g_error_free);
    FileKind kind;
    g_autoptr(Settings) settings = settings_check(path, false, &kind, faults);
    if (!settings || (!settings->source_is_table && !settings->special_run))
        return true;
    record = (GroupRecord){.name = g_ascii_strup(name, -1),
                           .kind = settings->special_run ? GROUP_REPLICAT : GROUP_EXTRACT,
                           .input = settings->special_run ? INPUT_TASK : INPUT_TABLES};
    return registry_add(registry, &record, error);
}
