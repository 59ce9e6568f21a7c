#include "engine/publish/bulletin.h"

#include <jansson.h>

/* No topic has this name. */
#define POSITION_KEY "(position)"
#define POSITION_FORM "{si ss ss sI sI sI sI}"
#define POSTING_FORM "{si si sI sI sb sI}"

enum {
    FORMAT_VERSION = 1,
    /* All is said again this often, in case the topic is not compacted and forgets. */
    REFRESH_SECONDS = 3600,
    REFRESH_COMMITS = 5000,
    READ_SECONDS = 60,
};

static const char *topic_of(const Bulletin *bulletin)
{
    return bulletin->broker->ops->name(bulletin->broker, "lockstep", "ledger");
}

static bool take_position(Bulletin *bulletin, json_t *json)
{
    int version = 0;
    const char *owner, *source;
    json_int_t csn, file, rba, done;
    if (json_unpack(json, POSITION_FORM, "version", &version, "pipeline", &owner, "source", &source,
                    "csn", &csn, "file", &file, "rba", &rba, "done", &done) ||
        version != FORMAT_VERSION)
        return false;
    bulletin->owner = intern(owner);
    bulletin->source = intern(source);
    bulletin->position = (Position){csn, file, rba};
    bulletin->done = done;
    return true;
}

static bool take_posting(Bulletin *bulletin, const char *topic, json_t *json)
{
    int number, edition, loaded;
    json_int_t style, cut, rows;
    if (json_unpack(json, POSTING_FORM, "number", &number, "edition", &edition, "key_style", &style,
                    "cut", &cut, "loaded", &loaded, "rows", &rows))
        return false;
    *bulletin_posting(bulletin, topic) =
        (Posting){number, edition, style, cut, loaded, .rows = rows};
    return true;
}

static bool take_message(Bulletin *bulletin, const TopicMessage *message)
{
    g_autofree char *key = g_strndup(message->key.data ?: "", message->key.size);
    bool position = g_str_equal(key, POSITION_KEY);
    if (message->value.state != VALUE_SET) {
        bulletin->owner = position ? NULL : bulletin->owner;
        g_hash_table_remove(bulletin->postings, intern(key));
        return true;
    }
    json_t *json = json_loadb(message->value.data, message->value.size, 0, NULL);
    bool ok = position ? take_position(bulletin, json) : take_posting(bulletin, intern(key), json);
    json_decref(json);
    return ok;
}

static bool read_all(Bulletin *bulletin, GError **error)
{
    Broker *broker = bulletin->broker;
    const char *topic = topic_of(bulletin);
    bool used;
    Extent extent;
    bulletin->owner = NULL;
    g_hash_table_remove_all(bulletin->postings);
    if (!broker->ops->inspect(broker, topic, &used, &extent, error) ||
        (used && !broker->ops->seek(broker, topic, extent.oldest, error)))
        return false;
    gint64 heard_at = g_get_monotonic_time();
    for (int64_t offset = 0; used && offset != RECEIVED_END;) {
        TopicMessage message;
        if (!broker->ops->receive(broker, 100, &message, &offset, error))
            return false;
        if (offset >= 0 && !take_message(bulletin, &message)) {
            error_set(error, ERROR_FAILED,
                      "topic %s has a message that this lockstep did not write", topic);
            return error_hint(error, "use the lockstep that did, or another prefix");
        }
        heard_at = offset >= 0 ? g_get_monotonic_time() : heard_at;
        if (g_get_monotonic_time() - heard_at > READ_SECONDS * G_TIME_SPAN_SECOND)
            return error_set(error, ERROR_RETRY, "cannot read topic %s: no answer", topic);
    }
    if (!bulletin->owner) {
        bulletin->position = (Position){0};
        bulletin->done = 0;
    }
    return !used || broker->ops->seek(broker, NULL, 0, error);
}

Bulletin *bulletin_open(const Endpoint *endpoint, const char *const *own, Stop *stop,
                        GError **error)
{
    g_autoptr(Bulletin) bulletin = g_new0(Bulletin, 1);
    bulletin->postings = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return (bulletin->broker = broker_open(endpoint, own, stop, error)) && read_all(bulletin, error)
               ? g_steal_pointer(&bulletin)
               : NULL;
}

void bulletin_free(Bulletin *bulletin)
{
    broker_close(bulletin->broker);
    g_hash_table_unref(bulletin->postings);
    g_free(bulletin);
}

bool bulletin_check_owner(const Bulletin *bulletin, const char *owner, GError **error)
{
    if (!bulletin->owner || bulletin->owner == intern(owner))
        return true;
    error_set(error, ERROR_FAILED, "another pipeline (%s) already writes the topics of %s",
              bulletin->owner, bulletin->broker->prefix);
    return error_hint(error, "choose another prefix, or run `lockstep teardown` in that pipeline's "
                             "home; if that is lost, run `lockstep teardown SOURCE TARGET`");
}

bool bulletin_take_over(Bulletin *bulletin, const char *owner, GError **error)
{
    Broker *broker = bulletin->broker;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    if (owner)
        g_ptr_array_add(names, (char *)topic_of(bulletin));
    return bulletin_check_owner(bulletin, owner, error) &&
           broker->ops->create(broker, names, TOPIC_LATEST, error) &&
           broker->ops->take_over(broker, error) && read_all(bulletin, error) &&
           bulletin_check_owner(bulletin, owner, error);
}

Posting *bulletin_posting(Bulletin *bulletin, const char *topic)
{
    Posting *posting = g_hash_table_lookup(bulletin->postings, topic);
    if (!posting)
        g_hash_table_insert(bulletin->postings, (char *)topic, posting = g_new0(Posting, 1));
    return posting;
}

/* Takes the JSON. With NULL, it withdraws what was said. */
static bool post(const Bulletin *bulletin, const char *key, json_t *json, GError **error)
{
    Broker *broker = bulletin->broker;
    g_autofree char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;
    json_decref(json);
    TopicMessage message = {value_of_text(key), value_of_text(text), .first = true};
    Topic *topic = broker->ops->topic(broker, topic_of(bulletin), error);
    return topic && broker->ops->send(broker, topic, &message, error);
}

static bool post_all(Bulletin *bulletin, GError **error)
{
    gint64 now = g_get_monotonic_time();
    bool all = !bulletin->refreshed_at || ++bulletin->commits >= REFRESH_COMMITS ||
               now - bulletin->refreshed_at >= REFRESH_SECONDS * G_TIME_SPAN_SECOND;
    if (all) {
        bulletin->refreshed_at = now;
        bulletin->commits = 0;
    }
    GHashTableIter each;
    g_hash_table_iter_init(&each, bulletin->postings);
    for (gpointer topic, data; g_hash_table_iter_next(&each, &topic, &data);) {
        Posting *posting = data;
        if ((all || posting->unsaved) &&
            !post(bulletin, topic,
                  json_pack(POSTING_FORM, "number", posting->number, "edition", posting->edition,
                            "key_style", (json_int_t)posting->key_style, "cut",
                            (json_int_t)posting->cut, "loaded", posting->loaded, "rows",
                            (json_int_t)posting->rows),
                  error))
            return false;
        posting->unsaved = false;
    }
    const Position *at = &bulletin->position;
    g_autofree char *source = g_utf8_make_valid(bulletin->source, -1);
    return post(bulletin, POSITION_KEY,
                json_pack(POSITION_FORM, "version", FORMAT_VERSION, "pipeline", bulletin->owner,
                          "source", source, "csn", (json_int_t)at->csn, "file",
                          (json_int_t)at->file, "rba", (json_int_t)at->rba, "done",
                          (json_int_t)bulletin->done),
                error);
}

bool bulletin_commit(Bulletin *bulletin, GError **error)
{
    Broker *broker = bulletin->broker;
    return broker->ops->flush(broker, error) && (!bulletin->owner || post_all(bulletin, error)) &&
           broker->ops->commit(broker, error);
}

bool bulletin_withdraw(Bulletin *bulletin, GError **error)
{
    if (!bulletin_take_over(bulletin, bulletin->owner, error))
        return false;
    g_autoptr(GList) topics = g_hash_table_get_keys(bulletin->postings);
    for (const GList *item = topics; item; item = item->next)
        if (!post(bulletin, item->data, NULL, error))
            return false;
    bulletin->owner = NULL;
    return post(bulletin, POSITION_KEY, NULL, error) && bulletin_commit(bulletin, error);
}
