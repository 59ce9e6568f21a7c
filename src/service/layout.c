#include "service/layout.h"

#include "engine/baseline.h"
#include "model/table_json.h"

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
        g_ptr_array_add(routed->tables, table_ref(route->whole));
        append_revisions(revisions, route, true);
        append_revisions(revisions, route, false);
        const Followed *followed = baseline_find(job->baseline, route->whole->id);
        if (followed->reshaped_at)
            json_array_append_new(reshaped, json_pack("{sI sI}", "table", (json_int_t)followed->id,
                                                      "at", (json_int_t)followed->reshaped_at));
    }
    g_autoptr(json_t) json =
        json_pack("{so so* so so}", "catalog", catalog_to_json(routed), "excluded",
                  job->excluded ? catalog_to_json(job->excluded) : NULL, "revisions", revisions,
                  "reshaped", reshaped);
    return json_dumps(json, JSON_COMPACT);
}

bool layout_parse(const char *text, Job *job, GError **error)
{
    json_error_t fault;
    g_autoptr(json_t) json = json_loads(text, 0, &fault);
    if (!json)
        return error_set(error, ERROR_FAILED, "the tables' definitions are damaged: %s",
                         fault.text);
    if (!(job->catalog = catalog_from_json(json_object_get(json, "catalog"), error)) ||
        !(job->excluded = catalog_from_json(json_object_get(json, "excluded"), error)))
        return false;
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
