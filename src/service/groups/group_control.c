/* What other processes do to a group. */
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "service/groups/runner.h"

enum {
    POLL_MS = 10
};

static void leave_session(G_GNUC_UNUSED gpointer data)
{
    setsid();
}

/* If the program's file has been replaced, the new one is run. */
static char *program_path(GError **error)
{
    char *path = g_file_read_link("/proc/self/exe", error);
    if (path && g_str_has_suffix(path, " (deleted)"))
        *strrchr(path, ' ') = '\0';
    return path;
}

bool process_detach(const Home *home, const char *const *words, GError **error)
{
    g_autofree char *program = program_path(error);
    if (!program)
        return false;
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, program, "lockstep", "--home", home->path, NULL);
    g_strv_builder_addv(builder, (const char **)words);
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), DETACHED_VARIABLE, "1", TRUE);
    int complaints;
    if (!g_spawn_async_with_pipes(home->path, arguments, environment,
                                  G_SPAWN_FILE_AND_ARGV_ZERO | G_SPAWN_STDOUT_TO_DEV_NULL,
                                  leave_session, NULL, NULL, NULL, NULL, &complaints, error))
        return false;
    g_autoptr(GString) said = g_string_new(NULL);
    char buffer[1024];
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(complaints, buffer, sizeof buffer))) > 0;)
        g_string_append_len(said, buffer, size);
    close(complaints);
    const char *prefix = log_level_prefix(LOG_LEVEL_ERROR), *cause = strstr(said->str, prefix);
    return !said->len || error_set(error, ERROR_FAILED, "%s",
                                   g_strchomp(cause ? (char *)cause + strlen(prefix) : said->str));
}

bool group_is_running(const Home *home, const GroupRecord *group)
{
    return group_process(home, group) != 0;
}

bool group_start(const Home *home, const GroupRecord *group, const StartOptions *start,
                 GError **error)
{
    if (group_is_running(home, group))
        return error_set(error, ERROR_FAILED, "%s %s is already running", group_kind_name(group),
                         group->name);
    g_autofree char *after = g_strdup_printf("%" G_GUINT64_FORMAT, start ? start->after : 0);
    const char *words[6] = {"run", group->name};
    unsigned count = 2;
    if (start && start->after) {
        words[count++] = "AFTERCSN";
        words[count++] = after;
    }
    if (start && start->skips_transaction)
        words[count] = "SKIPTRANSACTION";
    return process_detach(home, words, error);
}

static bool fail_not_running(const GroupRecord *group, GError **error)
{
    return error_set(error, ERROR_RETRY, "%s %s is not currently running", group_kind_name(group),
                     group->name);
}

static bool end_process(const Home *home, const GroupRecord *group, int signal, const Stop *stop,
                        GError **error)
{
    pid_t process = group_process(home, group);
    if (!process)
        return fail_not_running(group, error);
    if (kill(process, signal) != 0 && errno != ESRCH)
        return error_set_errno(error, "cannot signal process %d of %s", process, group->name);
    while (group_process(home, group) == process)
        if (!stop_sleep(stop, POLL_MS, error))
            return false;
    return true;
}

bool group_stop(const Home *home, const GroupRecord *group, const Stop *stop, GError **error)
{
    return end_process(home, group, SIGTERM, stop, error);
}

bool group_kill(const Home *home, const GroupRecord *group, GError **error)
{
    if (!end_process(home, group, SIGKILL, NULL, error))
        return false;
    event_log_write(home, LOG_LEVEL_WARNING, group->name, "%s %s was killed",
                    group_kind_name(group), group->name);
    return true;
}

static char *send_to_sync(const Home *home, const GroupRecord *group, const char *command,
                          GError **error)
{
    g_auto(GroupStatus) status = {0};
    if (!sync_group_status(home, group, &status, error))
        return NULL;
    if (g_ascii_strcasecmp(command, "SAVE") == 0)
        return g_strdup("");
    if (g_ascii_strcasecmp(command, "GETLAG") == 0)
        return getlag_reply(true, status.lag);
    if (g_ascii_strcasecmp(command, "STATUS") == 0)
        return g_strdup_printf("Current status: %s\nCSN: %" G_GUINT64_FORMAT "\n",
                               status.trouble ?: "Processing data", status.csn);
    error_set(error, ERROR_FAILED, "the groups of `lockstep sync` take only GETLAG and STATUS");
    error_hint(error, "`lockstep wait` returns once the target has caught up");
    return NULL;
}

char *group_send(const Home *home, const GroupRecord *group, const char *const *words,
                 const Stop *stop, GError **error)
{
    if (group->of_sync && group_is_running(home, group))
        return send_to_sync(home, group, words[0], error);
    json_t *list = json_array();
    for (; *words; words++) {
        g_autofree char *word = g_utf8_make_valid(*words, -1);
        json_array_append_new(list, json_string(word));
    }
    g_autoptr(GError) cause = NULL;
    g_autoptr(json_t) answer =
        channel_ask(home, group->name, json_pack("{so}", "send", list), stop, &cause);
    if (error_is(cause, ERROR_RETRY) && !group_is_running(home, group))
        fail_not_running(group, error);
    else if (cause)
        error_pass(error, &cause);
    return answer ? g_strdup(json_string_value(json_object_get(answer, "reply")) ?: "") : NULL;
}

bool group_delete(Home *home, const GroupRecord *group, Stop *stop, GError **error)
{
    g_autoptr(Registry) registry = registry_open(home, error);
    int lock = registry ? registry_hold(registry, group, error) : -1;
    if (lock < 0)
        return false;
    const Role *role = role_of(group);
    bool ok = (!role || !role->remove || role->remove(home, group, stop, error)) &&
              registry_erase(registry, group, error);
    close(lock);
    return ok;
}
