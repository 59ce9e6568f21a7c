#include "service/audit/audit_record.h"

#include "base/file.h"
#include "model/table_json.h"
#include "model/text_json.h"

enum {
    NAMES_KEPT = 20
};

typedef enum {
    RESULT_EQUAL,
    RESULT_MENDED,
    RESULT_BEHIND,
    RESULT_DIFFERENT,
} Result;

static Result result_of(const AuditedTable *table, bool repair)
{
    if (!table->equal)
        return table->behind && !repair ? RESULT_BEHIND : RESULT_DIFFERENT;
    return table->mendings && !comparison_equal(table->found) ? RESULT_MENDED : RESULT_EQUAL;
}

bool audit_record_save(const AuditRequest *request, const Audit *audit, GError **error)
{
    static const char *const results[] = {"equal", "mended", "behind", "different"};
    Result worst = RESULT_EQUAL;
    json_int_t rows = 0, differing_rows = 0, differing_tables = 0;
    json_t *names = json_array();
    for (unsigned i = 0; i < audit->tables->len; i++) {
        const AuditedTable *table = audit->tables->pdata[i];
        const Comparison *found = table->found;
        Result result = result_of(table, request->repair);
        worst = MAX(worst, result);
        rows += (json_int_t)found->source_rows;
        if (result != RESULT_DIFFERENT)
            continue;
        differing_rows += (json_int_t)(found->missing + found->extra + found->different);
        if (differing_tables++ < NAMES_KEPT)
            json_array_append_new(names, text_shown_in_json(found->source->label));
    }
    g_autoptr(json_t) record =
        json_pack("{sI ss sb si sI sI sI so}", "time",
                  (json_int_t)(g_get_real_time() / G_USEC_PER_SEC), "result", results[worst],
                  "partial", request->selection->tables || request->selection->excluded_tables,
                  "tables", (int)audit->tables->len, "rows", rows, "differing_tables",
                  differing_tables, "differing_rows", differing_rows, "names", names);
    g_autofree char *text = json_dumps(record, JSON_INDENT(2));
    g_autofree char *path = home_file(request->home, HOME_VERIFIED);
    return file_replace(path, text, error);
}

json_t *audit_record_read(const Home *home)
{
    g_autofree char *path = home_file(home, HOME_VERIFIED);
    return json_load_file(path, 0, NULL) ?: json_null();
}
