/* What other processes of the home do to Manager. */
#include "model/text_json.h"
#include "service/net/manager.h"

enum {
    POLL_MS = 10
};

bool manager_is_running(const Home *home)
{
    return channel_process(home, MANAGER_NAME) != 0;
}

bool manager_start(const Home *home, const Stop *stop, GError **error)
{
    ManagerInfo info;
    return process_detach(home, (const char *[]){"manager", NULL}, error) &&
           manager_info(home, &info, stop, error);
}

/* Takes `request`. It waits while Manager starts. */
static json_t *ask(const Home *home, json_t *request, const Stop *stop, GError **error)
{
    g_autoptr(GError) cause = NULL;
    json_t *answer = channel_ask(home, MANAGER_NAME, request, stop, &cause);
    if (error_is(cause, ERROR_RETRY) && !manager_is_running(home)) {
        error_set(error, ERROR_RETRY, "Manager is not currently running");
        error_hint(error, "START MGR");
    } else if (cause) {
        error_pass(error, &cause);
    }
    return answer;
}

bool manager_stop(const Home *home, const Stop *stop, GError **error)
{
    pid_t process = channel_process(home, MANAGER_NAME);
    g_autoptr(json_t) answer = ask(home, json_pack("{sb}", "stop", true), stop, error);
    while (answer && process && channel_process(home, MANAGER_NAME) == process)
        if (!stop_sleep(stop, POLL_MS, error))
            return false;
    return answer != NULL;
}

bool manager_info(const Home *home, ManagerInfo *info, const Stop *stop, GError **error)
{
    g_autoptr(json_t) answer = ask(home, json_object(), stop, error);
    info->port = json_integer_value(json_object_get(answer, "port"));
    info->pid = json_integer_value(json_object_get(answer, "pid"));
    return answer != NULL;
}

bool manager_start_group(const Home *home, const char *name, const StartOptions *start,
                         const Stop *stop, GError **error)
{
    StartOptions options = start ? *start : (StartOptions){0};
    g_autoptr(json_t) answer =
        ask(home,
            json_pack("{so sI sb}", "start", text_shown_in_json(name), "after",
                      (json_int_t)options.after, "skips", options.skips_transaction),
            stop, error);
    return answer != NULL;
}

char *manager_send(const Home *home, const char *word, const Stop *stop, GError **error)
{
    g_autoptr(json_t) answer =
        ask(home, json_pack("{so}", "send", text_shown_in_json(word)), stop, error);
    return answer ? g_strdup(json_string_value(json_object_get(answer, "reply")) ?: "") : NULL;
}
