/* A group's control socket: the SEND commands that all groups have, and the way to its role's. */
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/endpoint.h"
#include "service/groups/runner.h"
#include "trail/trail.h"

enum {
    PATIENCE_SECONDS = 10 /* for a request, once its sender has connected */
};

void group_set_role_data(GroupRun *run, void *data)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&((Runner *)run)->sending);
    run->role_data = data;
}

char *getlag_reply(bool has_checkpoint, uint64_t lag)
{
    return has_checkpoint ? g_strdup_printf("Last record lag %" G_GUINT64_FORMAT " seconds.\n",
                                            lag / G_USEC_PER_SEC)
                          : g_strdup("No records yet processed.\n");
}

static bool reads_trail_files(const Runner *runner)
{
    const GroupRecord *record = runner->run.record;
    return record->input == INPUT_TRAIL && !text_is_url(record->path);
}

/* True if it reads a trail in which no transaction follows its checkpoint. */
static bool is_at_end(Runner *runner)
{
    group_notes_begin(&runner->run);
    Position position = {runner->status.csn, runner->status.file, runner->status.rba};
    bool placed = runner->has_checkpoint && reads_trail_files(runner);
    group_notes_end(&runner->run);
    g_autofree char *prefix = placed ? home_file(runner->run.home, runner->run.record->path) : NULL;
    return placed && trail_ends_at(prefix, position);
}

static void tell_status(Runner *runner, GString *reply)
{
    const char *work = is_at_end(runner) ? "At EOF" : "Processing data";
    group_notes_begin(&runner->run);
    const GroupStatus *status = &runner->status;
    g_string_append_printf(reply, "Current status: %s\n",
                           status->trouble
                               ?: status->state == GROUP_STARTING ? "Starting"
                                                                  : work);
    if (runner->has_checkpoint && runner->run.record->input != INPUT_LOG)
        g_string_append_printf(reply,
                               "Sequence #: %" G_GUINT64_FORMAT "\nRBA: %" G_GUINT64_FORMAT "\n",
                               status->file, status->rba);
    if (runner->has_checkpoint)
        g_string_append_printf(reply, "CSN: %" G_GUINT64_FORMAT "\n", status->csn);
    group_notes_end(&runner->run);
}

static bool ask_role(Runner *runner, const char *const *words, GString *reply, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&runner->sending);
    const GroupRecord *record = runner->run.record;
    if (runner->role->send && !runner->run.role_data)
        return error_set(error, ERROR_FAILED, "%s %s is starting or stopping; try again",
                         group_kind_name(record), record->name);
    if (runner->role->send && runner->role->send(&runner->run, words, reply, error))
        return true;
    if (*error)
        return false;
    error_set(error, ERROR_FAILED, "%s %s has no command %s", group_kind_name(record), record->name,
              words[0]);
    return error_hint(error, "HELP SEND lists the commands");
}

static bool answer(Runner *runner, const char *const *words, GString *reply, GError **error)
{
    g_autofree char *command = g_ascii_strup(words[0], -1);
    if (g_str_equal(command, "SAVE"))
        return notes_save(runner, STORE_LAZY, error);
    if (g_str_equal(command, "RESET")) {
        notes_reset(runner);
        return notes_save(runner, STORE_LAZY, error);
    }
    if (g_str_equal(command, "GETLAG")) {
        group_notes_begin(&runner->run);
        g_autofree char *text = getlag_reply(runner->has_checkpoint, runner->status.lag);
        group_notes_end(&runner->run);
        g_string_append(reply, text);
        g_string_append(reply, is_at_end(runner) ? "At EOF, no more records to process.\n" : "");
    } else if (g_str_equal(command, "LOGEND") && reads_trail_files(runner)) {
        g_string_append(reply, is_at_end(runner) ? "YES\n" : "NO\n");
    } else if (g_str_equal(command, "STATUS")) {
        tell_status(runner, reply);
    } else if (g_str_equal(command, "REPORT")) {
        report_statistics(runner);
        g_string_append(reply, "Request processed.\n");
    } else if (g_str_equal(command, "STOP") || g_str_equal(command, "FORCESTOP")) {
        stop_trigger(runner->run.stop);
        g_string_append(reply, "Request processed.\n");
    } else {
        return ask_role(runner, words, reply, error);
    }
    return true;
}

static void serve_one(Runner *runner, int channel)
{
    g_autoptr(json_t) request = channel_await(channel, PATIENCE_SECONDS * 1000, runner->ending);
    json_t *list = json_object_get(request, "send");
    if (!json_array_size(list))
        return;
    g_autofree const char **words = g_new0(const char *, json_array_size(list) + 1);
    for (size_t i = 0; i < json_array_size(list); i++)
        words[i] = json_string_value(json_array_get(list, i)) ?: "";
    g_autoptr(GString) reply = g_string_new(NULL);
    g_autoptr(GError) error = NULL;
    answer(runner, words, reply, &error);
    g_autofree char *text = log_printable(reply->str);
    channel_reply(channel, json_pack("{ss}", "reply", text), error);
}

void runner_serve(Runner *runner, int listener)
{
    bool ready;
    while (stop_poll(runner->ending, listener, POLLIN, -1, &ready, NULL)) {
        int channel = ready ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (channel < 0)
            continue;
        serve_one(runner, channel);
        close(channel);
    }
}
