/* Topics: their names, which of them there are, and making more. */
#include "base/intern.h"
#include "drivers/kafka/parts.h"

enum {
    NAME_LIMIT = 249,
    HASH_SIZE = 13, /* with its hyphen */
    FIRST_ATTEMPT_MS = 200,
};

/* Kafka takes dots and underscores for the same, so "a_b.c" and "a.b_c" cannot both be there;
 * preflight finds those. A name that had to be changed ends in a hash of the true one. */
const char *kafka_name(const Broker *broker, const char *schema, const char *table)
{
    static const char legal[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-";
    g_autofree char *first = g_strcanon(g_strdup(schema), legal, '_');
    g_autofree char *second = g_strcanon(g_strdup(table), legal, '_');
    g_autoptr(GString) name = g_string_new(NULL);
    g_string_printf(name, "%s.%s.%s", broker->prefix, first, second);
    if (name->len > NAME_LIMIT || !g_str_equal(first, schema) || !g_str_equal(second, table)) {
        uint64_t hash = value_hash(value_of_text(table), value_hash(value_of_text(schema), 0));
        g_string_append_printf(g_string_truncate(name, NAME_LIMIT - HASH_SIZE), "-%012llx",
                               (unsigned long long)hash >> 16);
    }
    return intern(name->str);
}

int kafka_partitions(const Kafka *kafka, const char *name)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(kafka->partitions, name));
}

/* Of all topics, or of one, which the broker may create on being asked. Sets `missing` to why that
 * is not there. */
static bool read_metadata(Kafka *kafka, rd_kafka_topic_t *only, rd_kafka_resp_err_t *missing,
                          GError **error)
{
    const struct rd_kafka_metadata *metadata;
    kafka->all_down = false;
    for (int wait = FIRST_ATTEMPT_MS;; wait *= 2) {
        rd_kafka_resp_err_t code = rd_kafka_metadata(kafka->producer, !only, only, &metadata, wait);
        if (!code)
            break;
        rd_kafka_poll(kafka->producer, 0);
        if (!stop_check(kafka->stop, error))
            return false;
        if (kafka->refused || (kafka->all_down && wait > FIRST_ATTEMPT_MS) || wait > ANSWER_MS / 2)
            return kafka_fail(kafka, code, error, "no broker answers");
    }
    for (int i = 0; i < metadata->topic_cnt; i++) {
        const struct rd_kafka_metadata_topic *topic = &metadata->topics[i];
        *missing = topic->err;
        if (topic->partition_cnt && g_str_has_prefix(topic->topic, kafka->base.prefix))
            g_hash_table_insert(kafka->partitions, g_strdup(topic->topic),
                                GINT_TO_POINTER(topic->partition_cnt));
    }
    int32_t controller = rd_kafka_controllerid(kafka->producer, 0);
    for (int i = 0; i < metadata->broker_cnt; i++)
        kafka->has_controller |= metadata->brokers[i].id == controller;
    rd_kafka_metadata_destroy(metadata);
    return true;
}

bool kafka_list_topics(Kafka *kafka, GError **error)
{
    return read_metadata(kafka, NULL, &(rd_kafka_resp_err_t){0}, error);
}

bool kafka_count_partitions(Kafka *kafka, rd_kafka_topic_t *topic, int *count, GError **error)
{
    bool ok = read_metadata(kafka, topic, &(rd_kafka_resp_err_t){0}, error);
    *count = kafka_partitions(kafka, rd_kafka_topic_name(topic));
    return ok;
}

/* Not rd_kafka_query_watermark_offsets: before 2.3, that outstays its timeout while the leader is
 * down. Kafka takes the two ends as times. */
rd_kafka_resp_err_t kafka_find_edge(rd_kafka_t *client, const char *name, int partition,
                                    int64_t edge, int64_t *offset)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, name, partition)->offset = edge;
    rd_kafka_resp_err_t code =
        rd_kafka_offsets_for_times(client, list, ANSWER_MS) ?: list->elems[0].err;
    *offset = list->elems[0].offset;
    rd_kafka_topic_partition_list_destroy(list);
    return code ?: *offset < 0 ? RD_KAFKA_RESP_ERR__TIMED_OUT : RD_KAFKA_RESP_ERR_NO_ERROR;
}

bool kafka_inspect(Broker *broker, const char *name, bool *used, Extent *extent, GError **error)
{
    Kafka *kafka = kafka_of(broker);
    Extent found = {0};
    *used = false;
    if (extent && !kafka_partitions(kafka, name) && !kafka_list_topics(kafka, error))
        return false;
    for (int i = 0; !*used && i < kafka_partitions(kafka, name); i++) {
        Extent part = {0};
        rd_kafka_resp_err_t code =
            kafka_find_edge(kafka->producer, name, i, RD_KAFKA_OFFSET_END, &part.end);
        if (!code && extent && !i)
            code =
                kafka_find_edge(kafka->producer, name, i, RD_KAFKA_OFFSET_BEGINNING, &part.oldest);
        if (code)
            return kafka_fail(kafka, code, error, "cannot look at topic %s", name);
        found = i ? found : part;
        *used = part.end > 0;
    }
    if (extent)
        *extent = found;
    return stop_check(kafka->stop, error);
}

static rd_kafka_NewTopic_t *describe(const char *name, TopicKind kind)
{
    char why[256];
    rd_kafka_NewTopic_t *topic =
        rd_kafka_NewTopic_new(name, kind == TOPIC_SPREAD ? -1 : 1, -1, why, sizeof why);
    if (kind == TOPIC_LATEST) {
        rd_kafka_NewTopic_set_config(topic, "cleanup.policy", "compact");
        /* The newest segment is never compacted, and each start reads it. */
        rd_kafka_NewTopic_set_config(topic, "segment.bytes", "52428800");
    } else if (kind == TOPIC_SERIAL) {
        rd_kafka_NewTopic_set_config(topic, "cleanup.policy", "delete");
    }
    return topic;
}

/* A refusal is only noted: the broker may still create a topic on its first use. */
static bool ask_for(Kafka *kafka, const GPtrArray *wanted, rd_kafka_resp_err_t *refusal,
                    GError **error)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_new(kafka->producer);
    rd_kafka_CreateTopics(kafka->producer, (rd_kafka_NewTopic_t **)wanted->pdata, wanted->len, NULL,
                          queue);
    rd_kafka_event_t *event = NULL;
    while (!event && stop_check(kafka->stop, error))
        event = rd_kafka_queue_poll(queue, SLICE_MS);
    size_t count = 0;
    *refusal = event ? rd_kafka_event_error(event) : 0;
    const rd_kafka_topic_result_t **results =
        event && !*refusal
            ? rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(event), &count)
            : NULL;
    for (size_t i = 0; i < count; i++)
        if (rd_kafka_topic_result_error(results[i]) != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
            *refusal = *refusal ?: rd_kafka_topic_result_error(results[i]);
    bool answered = event != NULL;
    rd_kafka_event_destroy(event);
    rd_kafka_queue_destroy(queue);
    return answered;
}

static bool await_topic(Kafka *kafka, const char *name, rd_kafka_resp_err_t refusal, GError **error)
{
    rd_kafka_topic_t *topic = rd_kafka_topic_new(kafka->producer, name, NULL);
    rd_kafka_resp_err_t missing = 0;
    bool ok = true;
    for (int waited = 0; ok && !kafka_partitions(kafka, name); waited += SLICE_MS)
        ok = waited < ANSWER_MS
                 ? stop_sleep(kafka->stop, waited ? SLICE_MS : 0, error) &&
                       read_metadata(kafka, topic, &missing, error)
                 : kafka_fail(kafka, refusal ?: missing, error, "cannot create topic %s", name);
    rd_kafka_topic_destroy(topic);
    return ok || (error_is(*error, ERROR_RETRY) && error_hint(error, "you can create it yourself"));
}

bool kafka_create(Broker *broker, const GPtrArray *names, TopicKind kind, GError **error)
{
    Kafka *kafka = kafka_of(broker);
    g_autoptr(GPtrArray) wanted =
        g_ptr_array_new_with_free_func((GDestroyNotify)rd_kafka_NewTopic_destroy);
    for (unsigned i = 0; i < names->len; i++)
        if (!kafka_partitions(kafka, names->pdata[i]))
            g_ptr_array_add(wanted, describe(names->pdata[i], kind));
    rd_kafka_resp_err_t refusal = 0;
    if (!wanted->len)
        return true;
    if ((kafka->has_controller && !ask_for(kafka, wanted, &refusal, error)) ||
        !kafka_list_topics(kafka, error))
        return false;
    for (unsigned i = 0; i < names->len; i++)
        if (!kafka_partitions(kafka, names->pdata[i]) &&
            !await_topic(kafka, names->pdata[i], refusal, error))
            return false;
    return true;
}
