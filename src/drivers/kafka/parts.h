/* Apache Kafka, through librdkafka. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "drivers/broker.h"

enum {
    SLICE_MS = 100, /* the longest wait between two looks at the Stop */
    ANSWER_MS = 10000,
};

typedef struct {
    Broker base;
    Stop *stop;
    GHashTable *properties; /* for librdkafka */
    rd_kafka_t *producer, *consumer;
    GHashTable *partitions; /* their number, for each topic that is known to be there */
    GHashTable *topics;     /* Topic, by name */
    bool has_controller;    /* without one, nobody can be asked for a topic */
    bool in_transaction;
    unsigned unpolled;

    /* From callbacks, which run on the calling thread. */
    char *complaint; /* the latest about a connection */
    bool refused;    /* that was about the login or TLS */
    bool all_down;
    GError *undelivered;

    rd_kafka_topic_t *reading;
    rd_kafka_message_t *received;
    int64_t end; /* of the topic, when reading began */
} Kafka;

static inline Kafka *kafka_of(Broker *broker)
{
    return (Kafka *)broker;
}

/* settings.c */
/* Sets the prefix, the properties and the engine's settings. */
bool kafka_read_settings(Kafka *kafka, const Endpoint *endpoint, const char *const *own,
                         GError **error);
rd_kafka_conf_t *kafka_configure(Kafka *kafka, rd_kafka_type_t type, GError **error);

/* kafka.c */
rd_kafka_t *kafka_new_client(Kafka *kafka, rd_kafka_type_t type, GError **error);
/* Says what could not be done and why, with the code and the hint that fit. */
bool kafka_fail(const Kafka *kafka, rd_kafka_resp_err_t code, GError **error, const char *format,
                ...) G_GNUC_PRINTF(4, 5);

/* topics.c */
const char *kafka_name(const Broker *broker, const char *schema, const char *table);
bool kafka_list_topics(Kafka *kafka, GError **error);
/* `edge` is RD_KAFKA_OFFSET_BEGINNING or RD_KAFKA_OFFSET_END. */
rd_kafka_resp_err_t kafka_find_edge(rd_kafka_t *client, const char *name, int partition,
                                    int64_t edge, int64_t *offset);
bool kafka_inspect(Broker *broker, const char *name, bool *used, Extent *extent, GError **error);
bool kafka_create(Broker *broker, const GPtrArray *names, TopicKind kind, GError **error);
/* 0 if it is not there. */
int kafka_partitions(const Kafka *kafka, const char *name);
/* Asks again, since partitions can be added at any time. */
bool kafka_count_partitions(Kafka *kafka, rd_kafka_topic_t *topic, int *count, GError **error);

/* producer.c */
void kafka_on_delivery(rd_kafka_t *client, const rd_kafka_message_t *message, void *data);
bool kafka_take_over(Broker *broker, GError **error);
Topic *kafka_topic(Broker *broker, const char *name, GError **error);
bool kafka_send(Broker *broker, Topic *topic, const TopicMessage *message, GError **error);
bool kafka_flush(Broker *broker, GError **error);
bool kafka_commit(Broker *broker, GError **error);
void kafka_close_producer(Kafka *kafka);

/* consumer.c */
bool kafka_seek(Broker *broker, const char *name, int64_t offset, GError **error);
bool kafka_receive(Broker *broker, int milliseconds, TopicMessage *message, int64_t *offset,
                   GError **error);
void kafka_close_consumer(Kafka *kafka);
