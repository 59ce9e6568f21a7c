#include "service/cutover/cutover_record.h"

#include "base/file.h"
#include "base/format.h"
#include "model/text_json.h"
#include "service/channel.h"

enum {
    RECORD_FORMAT = 1
};

static json_t *texts_json(char *const *texts, unsigned count)
{
    json_t *array = json_array();
    for (unsigned i = 0; i < count; i++)
        json_array_append_new(array, text_shown_in_json(texts[i]));
    return array;
}

static json_t *flag_json(char **values)
{
    return texts_json(values, values ? g_strv_length(values) : 0);
}

/* The switch's own chores are never run from here, and are kept only to be listed. */
static json_t *chores_json(const Handover *handover)
{
    json_t *array = json_array();
    for (When when = 0; when < WHEN_COUNT; when++) {
        for (unsigned i = 0; i < handover->chores[when]->len; i++) {
            const Chore *chore = &g_array_index(handover->chores[when], Chore, i);
            if (when != WHEN_SWITCH || chore->action)
                json_array_append_new(
                    array,
                    json_pack("[ii ooooo]", when, chore->phase, text_shown_in_json(chore->label),
                              text_shown_in_json(when == WHEN_SWITCH ? "" : chore->sql),
                              text_shown_in_json(chore->action), text_shown_in_json(chore->manual),
                              text_shown_in_json(chore->table)));
        }
    }
    return array;
}

#define FIELDS "{si si sb sb sb so so s[IiI] sI so so so s[ooo]}"

bool cutover_record_save(const Home *home, const CutoverRecord *record, GError **error)
{
    const Handover *handover = record->handover;
    const Position *position = &record->since.position;
    const Selection *back = &record->way_back;
    g_autoptr(json_t) document = json_pack(
        FIELDS, "format", RECORD_FORMAT, "state", record->state, "returns", record->returns,
        "reverse", record->reverse, "final", handover->final, "time",
        text_shown_in_json(record->time), "trail", text_shown_in_json(record->trail), "position",
        (json_int_t)position->csn, position->file, (json_int_t)position->rba, "counters",
        (json_int_t)record->since.counters, "chores", chores_json(handover), "not_carried",
        texts_json((char **)handover->not_carried->pdata, handover->not_carried->len), "statements",
        texts_json((char **)handover->statements->pdata, handover->statements->len), "way_back",
        flag_json(back->excluded_tables), flag_json(back->excluded_columns),
        flag_json(back->renames));
    g_autofree char *text = json_dumps(document, JSON_COMPACT);
    g_autofree char *path = home_file(home, HOME_CUTOVER);
    return file_replace(path, text, error);
}

static GPtrArray *read_texts(const json_t *array, GPtrArray *strings)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        strings_add(strings, "%s", json_string_value(json_array_get(array, i)) ?: "");
    return strings;
}

static char **read_flag(const json_t *array)
{
    GPtrArray *values = read_texts(array, strings_new());
    g_ptr_array_add(values, NULL);
    return (char **)g_ptr_array_free(values, FALSE);
}

static bool read_chores(const json_t *array, Handover *handover)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        int when, phase;
        const char *label, *sql;
        json_t *action, *manual, *table;
        if (json_unpack(json_array_get(array, i), "[ii ssooo]", &when, &phase, &label, &sql,
                        &action, &manual, &table) != 0 ||
            when < 0 || when >= WHEN_COUNT)
            return false;
        Chore *chore = handover_add(handover, when, label, sql);
        chore->phase = phase;
        chore->action = intern(json_string_value(action));
        chore->manual = intern(json_string_value(manual));
        chore->table = intern(json_string_value(table));
    }
    return true;
}

static bool read_document(json_t *document, CutoverRecord *record)
{
    int format, state, returns, reverse, final, file;
    json_int_t csn, rba, counters;
    json_t *time, *trail, *chores, *not_carried, *statements, *tables, *columns, *renames;
    if (json_unpack(document, FIELDS, "format", &format, "state", &state, "returns", &returns,
                    "reverse", &reverse, "final", &final, "time", &time, "trail", &trail,
                    "position", &csn, &file, &rba, "counters", &counters, "chores", &chores,
                    "not_carried", &not_carried, "statements", &statements, "way_back", &tables,
                    &columns, &renames) != 0 ||
        format != RECORD_FORMAT || state < 0 || state > CUTOVER_DONE)
        return false;
    record->state = state;
    record->returns = returns;
    record->reverse = reverse;
    record->time = intern(json_string_value(time));
    record->trail = intern(json_string_value(trail));
    record->since = (Stillness){{csn, file, rba}, counters};
    record->way_back = (Selection){.excluded_tables = read_flag(tables),
                                   .excluded_columns = read_flag(columns),
                                   .renames = read_flag(renames)};
    record->handover->final = final;
    read_texts(not_carried, record->handover->not_carried);
    read_texts(statements, record->handover->statements);
    return read_chores(chores, record->handover);
}

bool cutover_record_read(const Home *home, CutoverRecord *record, GError **error)
{
    *record = (CutoverRecord){.handover = handover_new()};
    g_autofree char *path = home_file(home, HOME_CUTOVER);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    g_autoptr(json_t) document = json_load_file(path, 0, NULL);
    if (!format_check(path, json_integer_value(json_object_get(document, "format")), RECORD_FORMAT,
                      error))
        return false;
    if (document && read_document(document, record))
        return true;
    error_set(error, ERROR_FAILED, "cannot read %s", path);
    return error_hint(error,
                      "run lockstep as the home's owner, or restore the file if it is damaged");
}

void cutover_record_clear(CutoverRecord *record)
{
    g_clear_pointer(&record->handover, handover_free);
    selection_clear(&record->way_back);
}

bool cutover_allows_pipeline(const Home *home, GError **error)
{
    g_auto(CutoverRecord) record = {0};
    if (!cutover_record_read(home, &record, error))
        return false;
    if (record.state < CUTOVER_MOVED)
        return true;
    error_set(
        error, ERROR_FAILED,
        "the pipeline in %s was cut over at %s, and its target belongs to the application now",
        home->path, record.time);
    return error_hint(error, record.state == CUTOVER_DONE
                                 ? "`lockstep teardown` removes what is left of it; for another "
                                   "pipeline, use another --home"
                                 : "run `lockstep cutover` again to finish that");
}
