/* A running pipeline's side of the control socket. */
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "service/channel.h"
#include "service/edit_request.h"
#include "service/run/run.h"

enum {
    LINES_LIMIT = 100
};

static void client_free(gpointer data)
{
    Client *client = data;
    close(client->channel);
    selection_clear(&client->edit.selection);
    g_free(client);
}

static void watch_descriptor(const Run *run, int descriptor)
{
    epoll_ctl(run->events, EPOLL_CTL_ADD, descriptor,
              &(struct epoll_event){EPOLLIN, {.fd = descriptor}});
}

bool run_listen(Run *run, GError **error)
{
    run->clients = g_ptr_array_new_with_free_func(client_free);
    run->listener = channel_listen(run->pipeline->home, CHANNEL_PIPELINE, error);
    if (run->listener >= 0)
        watch_descriptor(run, run->listener);
    return run->listener >= 0;
}

void run_hang_up(Run *run)
{
    channel_unlink(run->pipeline->home, CHANNEL_PIPELINE);
    if (run->listener >= 0)
        close(run->listener);
    g_ptr_array_unref(run->clients);
}

Client *run_wanting(const Run *run, Want want)
{
    for (unsigned i = 0; i < run->clients->len; i++)
        if (((Client *)run->clients->pdata[i])->want == want)
            return run->clients->pdata[i];
    return NULL;
}

void client_answer(Client *client, const GPtrArray *lines, const GError *failure)
{
    json_t *texts = json_array();
    for (unsigned i = 0; lines && i < MIN(lines->len, LINES_LIMIT); i++) {
        g_autofree char *text = g_utf8_make_valid(lines->pdata[i], -1);
        json_array_append_new(texts, json_string(text));
    }
    if (lines && lines->len > LINES_LIMIT)
        json_array_append_new(texts, json_sprintf("and %u more", lines->len - LINES_LIMIT));
    client->want = WANT_NOTHING;
    channel_reply(client->channel, json_pack("{so}", "lines", texts), failure);
}

static void release(Run *run, const Client *client)
{
    if (run->holder != client)
        return;
    run->holder = NULL;
    run->refused = false;
}

static void take_request(Run *run, Client *client, const json_t *request)
{
    const char *ask = json_string_value(json_object_get(request, "ask")) ?: "";
    if (g_str_equal(ask, "check") || g_str_equal(ask, "hold")) {
        client->want = g_str_equal(ask, "hold") ? WANT_HOLD : WANT_CHECK;
        release(run, client);
        run->must_check = true;
    } else if (g_str_equal(ask, "edit")) {
        client->want = WANT_EDIT;
        edit_from_request(request, &client->edit);
    } else if (g_str_equal(ask, "advance") && run->holder == client) {
        client->want = WANT_ADVANCE;
        client->goal = json_integer_value(json_object_get(request, "csn"));
        run->refused = false;
    } else if (g_str_equal(ask, "stop")) {
        run->pipeline->handed_over = true;
        run_end(run, NULL);
    } else {
        g_autoptr(GError) error = NULL;
        error_set(&error, ERROR_FAILED, "the running lockstep cannot do \"%s\"", ask);
        client_answer(client, NULL, error);
    }
}

void run_serve(Run *run, int descriptor)
{
    int accepted = descriptor == run->listener ? accept4(descriptor, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (accepted >= 0) {
        g_ptr_array_add(run->clients, g_memdup2(&(Client){.channel = accepted}, sizeof(Client)));
        watch_descriptor(run, accepted);
        return;
    }
    for (unsigned i = 0; i < run->clients->len; i++) {
        Client *client = run->clients->pdata[i];
        if (client->channel != descriptor)
            continue;
        g_autoptr(json_t) request = channel_receive(descriptor, NULL, NULL);
        if (request) {
            take_request(run, client, request);
        } else {
            release(run, client);
            epoll_ctl(run->events, EPOLL_CTL_DEL, descriptor, NULL);
            g_ptr_array_remove_index(run->clients, i);
        }
    }
}
