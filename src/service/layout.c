#include "service/layout.h"

#include "engine/baseline.h"
#include "model/table_json.h"

char *layout_format(const Job *job)
{
    g_autoptr(Catalog) routed = catalog_new();
    routed->dialect = job->catalog->dialect;
    json_t *revisions = json_array();
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        g_ptr_array_add(routed->tables, table_ref(route->whole));
        for (unsigned j = 0; j < route->revisions->len; j++)
            json_array_append_new(
                revisions, json_pack("{sI so}", "table", (json_int_t)route->whole->id, "revision",
                                     revision_to_json(route->revisions->pdata[j])));
    }
    g_autoptr(json_t) json =
        json_pack("{so so}", "catalog", catalog_to_json(routed), "revisions", revisions);
    return json_dumps(json, JSON_COMPACT);
}

bool layout_parse(const char *text, Job *job, GError **error)
{
    json_error_t fault;
    g_autoptr(json_t) json = json_loads(text, 0, &fault);
    if (!json)
        return error_set(error, ERROR_FAILED, "the tables' definitions are damaged: %s",
                         fault.text);
    if (!(job->catalog = catalog_from_json(json_object_get(json, "catalog"), error)))
        return false;
    size_t index;
    const json_t *entry;
    json_array_foreach (json_object_get(json, "revisions"), index, entry) {
        Followed *followed =
            baseline_find(job->baseline, json_integer_value(json_object_get(entry, "table")));
        if (!followed)
            return error_set(error, ERROR_RETRY, "the pipeline's tables have just been revised");
        Revision *revision = revision_from_json(json_object_get(entry, "revision"), error);
        if (!revision)
            return false;
        g_ptr_array_add(followed->revisions, revision);
    }
    return true;
}
