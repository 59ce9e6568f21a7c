/* A layout is one JSON text. Its first list of tables, the catalog's, is written and read a table
 * at a time, since a tree of them all would take several times the memory that they do. */
#include "service/layout.h"

#include "engine/baseline.h"
#include "model/table_json.h"

#define TABLES "\"tables\":["

static void append_revisions(json_t *array, const Route *route, bool voided)
{
    const GPtrArray *revisions = voided ? route->voided : route->revisions;
    for (unsigned i = 0; i < revisions->len; i++)
        json_array_append_new(array, json_pack("{sI sb so}", "table", (json_int_t)route->whole->id,
                                               "voided", voided, "revision",
                                               revision_to_json(revisions->pdata[i])));
}

char *layout_format(const Job *job)
{
    g_autoptr(Catalog) routed = catalog_new();
    routed->dialect = job->catalog->dialect;
    json_t *revisions = json_array(), *reshaped = json_array();
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        append_revisions(revisions, route, true);
        append_revisions(revisions, route, false);
        const Followed *followed = baseline_find(job->baseline, route->whole->id);
        if (followed->reshaped_at)
            json_array_append_new(reshaped, json_pack("{sI sI}", "table", (json_int_t)followed->id,
                                                      "at", (json_int_t)followed->reshaped_at));
    }
    g_autoptr(json_t) json =
        json_pack("{so so* so so}", "catalog", catalog_to_json_bare(routed), "excluded",
                  job->excluded ? catalog_to_json(job->excluded) : NULL, "revisions", revisions,
                  "reshaped", reshaped);
    g_autofree char *frame = json_dumps(json, JSON_COMPACT);
    const char *gap = strstr(frame, TABLES) + strlen(TABLES);
    GString *text = g_string_new_len(frame, gap - frame);
    for (unsigned i = 0; i < job->routes->len; i++) {
        g_autoptr(json_t) table = table_to_json(((const Route *)job->routes->pdata[i])->whole);
        g_autofree char *part = json_dumps(table, JSON_COMPACT);
        g_string_append(g_string_append(text, i ? "," : ""), part);
    }
    return g_string_free(g_string_append(text, gap), FALSE);
}

static json_t *parse(const char *text, size_t flags, int *size, GError **error)
{
    json_error_t fault;
    json_t *json = json_loads(text, flags, &fault);
    if (!json)
        error_set(error, ERROR_FAILED, "the tables' definitions are damaged: %s", fault.text);
    *size = fault.position;
    return json;
}

/* Appends the catalog's tables to `tables`, and returns all the rest. */
static json_t *parse_apart(const char *text, GPtrArray *tables, GError **error)
{
    const char *list = strstr(text, TABLES), *at = list ? list + strlen(TABLES) : text;
    g_autoptr(GString) frame = g_string_new_len(text, at - text);
    int size;
    for (; list && *at != ']'; at += size + (at[size] == ',')) {
        g_autoptr(json_t) json = parse(at, JSON_DISABLE_EOF_CHECK, &size, error);
        Table *table = json ? table_from_json(json, error) : NULL;
        if (!table)
            return NULL;
        g_ptr_array_add(tables, table);
    }
    return parse(g_string_append(frame, at)->str, 0, &size, error);
}

bool layout_parse(const char *text, Job *job, GError **error)
{
    g_autoptr(GPtrArray) tables = tables_new();
    g_autoptr(json_t) json = parse_apart(text, tables, error);
    if (!json || !(job->catalog = catalog_from_json(json_object_get(json, "catalog"), error)) ||
        !(job->excluded = catalog_from_json(json_object_get(json, "excluded"), error)))
        return false;
    for (unsigned i = 0; i < tables->len; i++)
        g_ptr_array_add(job->catalog->tables, table_ref(tables->pdata[i]));
    catalog_link_parents(job->catalog);
    size_t index;
    const json_t *entry;
    json_array_foreach (json_object_get(json, "reshaped"), index, entry) {
        Followed *followed =
            baseline_find(job->baseline, json_integer_value(json_object_get(entry, "table")));
        if (followed)
            followed->reshaped_at = json_integer_value(json_object_get(entry, "at"));
    }
    json_array_foreach (json_object_get(json, "revisions"), index, entry) {
        Followed *followed =
            baseline_find(job->baseline, json_integer_value(json_object_get(entry, "table")));
        if (!followed)
            return error_set(error, ERROR_RETRY, "the pipeline's tables have just been revised");
        Revision *revision = revision_from_json(json_object_get(entry, "revision"), error);
        if (!revision)
            return false;
        bool voided = json_is_true(json_object_get(entry, "voided"));
        g_ptr_array_add(voided ? followed->voided : followed->revisions, revision);
    }
    return true;
}
