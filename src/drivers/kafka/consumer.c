/* Reads one partition, in no consumer group: the reader keeps its own position. */
#include "drivers/kafka/parts.h"

static void stop_reading(Kafka *kafka)
{
    g_clear_pointer(&kafka->received, rd_kafka_message_destroy);
    if (kafka->reading)
        rd_kafka_consume_stop(kafka->reading, 0);
    g_clear_pointer(&kafka->reading, rd_kafka_topic_destroy);
}

bool kafka_seek(Broker *broker, const char *name, int64_t offset, GError **error)
{
    Kafka *kafka = kafka_of(broker);
    if (!kafka->consumer && !(kafka->consumer = kafka_new_client(kafka, RD_KAFKA_CONSUMER, error)))
        return false;
    stop_reading(kafka);
    if (!name)
        return true;
    rd_kafka_topic_t *topic = rd_kafka_topic_new(kafka->consumer, name, NULL);
    const struct rd_kafka_metadata *metadata;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(kafka->consumer, false, topic, &metadata, ANSWER_MS);
    if (!code)
        rd_kafka_metadata_destroy(metadata);
    code = code ?: kafka_find_edge(kafka->consumer, name, 0, RD_KAFKA_OFFSET_END, &kafka->end);
    if (code || rd_kafka_consume_start(topic, 0, offset)) {
        code = code ?: rd_kafka_last_error();
        rd_kafka_topic_destroy(topic);
        return kafka_fail(kafka, code, error, "cannot read topic %s", name);
    }
    kafka->reading = topic;
    return true;
}

static Value value_in(const void *data, size_t size)
{
    return data ? value_of(data, size) : NULL_VALUE;
}

bool kafka_receive(Broker *broker, int milliseconds, TopicMessage *message, int64_t *offset,
                   GError **error)
{
    Kafka *kafka = kafka_of(broker);
    const char *name = rd_kafka_topic_name(kafka->reading);
    g_clear_pointer(&kafka->received, rd_kafka_message_destroy);
    kafka->all_down = false;
    const rd_kafka_message_t *got = kafka->received =
        rd_kafka_consume(kafka->reading, 0, MIN(milliseconds, SLICE_MS));
    /* A replica that lags, as with client.rack, ends before its leader does. */
    *offset = got && !got->err                   ? got->offset
              : got && got->offset >= kafka->end ? RECEIVED_END
                                                 : RECEIVED_NOTHING;
    if (!got) {
        rd_kafka_poll(kafka->consumer, 0);
        if (kafka->all_down)
            return kafka_fail(kafka, RD_KAFKA_RESP_ERR__TRANSPORT, error, "cannot read topic %s",
                              name);
        rd_kafka_poll(kafka->producer, 0); /* or its events would pile up */
    } else if (got->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET ||
               got->err == RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE) {
        return error_set(error, ERROR_GAP, "topic %s no longer has the messages that come next",
                         name);
    } else if (got->err && got->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        return kafka_fail(kafka, got->err, error, "cannot read topic %s", name);
    } else {
        *message = (TopicMessage){value_in(got->key, got->key_len),
                                  .value = value_in(got->payload, got->len)};
    }
    return stop_check(kafka->stop, error);
}

void kafka_close_consumer(Kafka *kafka)
{
    stop_reading(kafka);
    g_clear_pointer(&kafka->consumer, rd_kafka_destroy);
}
