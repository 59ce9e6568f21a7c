#include "service/edit_request.h"

#include "service/pipeline.h"

/* A Selection is nothing but lists of texts. */
typedef union {
    Selection selection;
    char **lists[sizeof(Selection) / sizeof(char **)];
} Lists;

static json_t *edit_to_request(const Edit *edit)
{
    Lists all = {edit->selection};
    json_t *lists = json_array();
    for (size_t i = 0; i < G_N_ELEMENTS(all.lists); i++) {
        json_t *list = json_array();
        for (char **text = all.lists[i]; text && *text; text++) {
            g_autofree char *escaped = g_strescape(*text, NULL);
            json_array_append_new(list, json_string(escaped));
        }
        json_array_append_new(lists, list);
    }
    return json_pack("{ss si si so}", "ask", "edit", "kind", edit->kind, "if_exists",
                     edit->if_exists, "selection", lists);
}

void edit_from_request(const json_t *request, Edit *edit)
{
    Lists all = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(all.lists); i++) {
        const json_t *list = json_array_get(json_object_get(request, "selection"), i);
        size_t count = json_array_size(list);
        all.lists[i] = count ? g_new0(char *, count + 1) : NULL;
        for (size_t j = 0; j < count; j++)
            all.lists[i][j] = g_strcompress(json_string_value(json_array_get(list, j)) ?: "");
    }
    selection_clear(&edit->selection);
    *edit = (Edit){json_integer_value(json_object_get(request, "kind")), all.selection,
                   json_integer_value(json_object_get(request, "if_exists"))};
}

static bool try_edit(Home *home, const Edit *edit, GPtrArray *news, bool *running, Stop *stop,
                     GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(json_t) answer =
        channel_ask(home, CHANNEL_PIPELINE, edit_to_request(edit), stop, &cause);
    size_t index;
    const json_t *line;
    json_array_foreach (json_object_get(answer, "lines"), index, line)
        strings_add(news, "%s", json_string_value(line));
    *running = answer || home_is_locked(home);
    if (*running || !error_is(cause, ERROR_RETRY))
        return answer || error_pass(error, &cause);
    g_autoptr(Home) own = home_new(home->path);
    return home_require_pipeline(own, error) && pipeline_edit(own, edit, news, stop, error);
}

bool edit_request(Home *home, const Edit *edit, GPtrArray *news, bool *running, Stop *stop,
                  GError **error)
{
    enum {
        ATTEMPTS = 6
    };
    g_autoptr(GError) cause = NULL;
    Backoff backoff = {0};
    for (int attempt = 1; !try_edit(home, edit, news, running, stop, &cause); attempt++) {
        if (attempt == ATTEMPTS || !backoff_retry(&backoff, stop, &cause)) {
            pipeline_explain(&cause);
            return error_pass(error, &cause);
        }
    }
    return true;
}
