/* What other processes of the home do to Manager. */
#include <unistd.h>

#include "base/lock.h"
#include "model/text_json.h"
#include "service/net/manager.h"

enum {
    POLL_MS = 10
};

static pid_t manager_process(const Home *home)
{
    g_autofree char *path = home_file(home, HOME_MANAGER_LOCK);
    pid_t holder = 0;
    return lock_is_held(path, &holder) ? holder : 0;
}

bool manager_is_running(const Home *home)
{
    return manager_process(home) != 0;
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
    g_autoptr(json_t) held = request;
    while (manager_is_running(home)) {
        g_autoptr(GError) cause = NULL;
        int channel = channel_connect(home, MANAGER_NAME, &cause);
        if (channel >= 0) {
            json_t *answer = channel_call(channel, g_steal_pointer(&held), stop, error);
            close(channel);
            return answer;
        }
        if (!(error_is(cause, ERROR_RETRY) ? stop_sleep(stop, POLL_MS, error)
                                           : error_pass(error, &cause)))
            return NULL;
    }
    error_set(error, ERROR_RETRY, "Manager is not currently running");
    error_hint(error, "START MGR");
    return NULL;
}

bool manager_stop(const Home *home, const Stop *stop, GError **error)
{
    pid_t process = manager_process(home);
    g_autoptr(json_t) answer = ask(home, json_pack("{sb}", "stop", true), stop, error);
    while (answer && process && manager_process(home) == process)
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
