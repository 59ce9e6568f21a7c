#include "drivers/driver.h"
#include "drivers/kafka/parts.h"

/* librdkafka gives these codes also for a connection that breaks during a handshake. */
static bool is_refusal(int code, const char *reason)
{
    return (code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL) &&
           !text_matches("unexpected eof|transport (error|failure)|timed out|disconnected", reason,
                         G_REGEX_CASELESS | G_REGEX_RAW);
}

static void on_error(G_GNUC_UNUSED rd_kafka_t *client, int code, const char *reason, void *data)
{
    Kafka *kafka = data;
    kafka->all_down |= code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
    if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
        return;
    kafka->refused = is_refusal(code, reason);
    g_free(kafka->complaint);
    kafka->complaint = g_strdup(reason);
}

rd_kafka_t *kafka_new_client(Kafka *kafka, rd_kafka_type_t type, GError **error)
{
    rd_kafka_conf_t *conf = kafka_configure(kafka, type, error);
    if (!conf)
        return NULL;
    rd_kafka_conf_set_opaque(conf, kafka);
    rd_kafka_conf_set_error_cb(conf, on_error);
    if (type == RD_KAFKA_PRODUCER)
        rd_kafka_conf_set_dr_msg_cb(conf, kafka_on_delivery);
    char why[512];
    rd_kafka_t *client = rd_kafka_new(type, conf, why, sizeof why);
    if (!client) {
        rd_kafka_conf_destroy(conf);
        error_set(error, ERROR_FAILED, "%s", why);
    }
    return client;
}

/* NULL if the failure may pass. */
static const char *remedy_for(rd_kafka_resp_err_t code)
{
    switch (code) {
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
        return "allow Create, Write and Read on the topics that begin with the prefix, and Write "
               "on the transactional id PREFIX.lockstep";
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
        return "raise message.max.bytes in the URL, and max.message.bytes on the topic";
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
    case RD_KAFKA_RESP_ERR_INVALID_MSG:
        return "a table without a key needs a topic that is not compacted";
    case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
        return "set transaction.timeout.ms in the URL to the brokers' transaction.max.timeout.ms";
    case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT:
        return "lockstep needs Kafka 2.4 or later, with transactions";
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE:
        return "set another compression.codec in the URL";
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
    case RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR:
        return "create the topic yourself, or choose another name with --rename";
    default:
        return NULL;
    }
}

bool kafka_fail(const Kafka *kafka, rd_kafka_resp_err_t code, GError **error, const char *format,
                ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments); /* NOLINT */
    va_end(arguments);
    bool unreached = code == RD_KAFKA_RESP_ERR__TRANSPORT || code == RD_KAFKA_RESP_ERR__TIMED_OUT;
    const char *remedy = unreached && kafka->refused
                             ? "check the login, security.protocol and the ssl and sasl settings"
                             : remedy_for(code);
    error_set(error, remedy ? ERROR_FAILED : ERROR_RETRY, "%s: %s", what,
              unreached && kafka->complaint ? kafka->complaint : rd_kafka_err2str(code));
    return remedy && error_hint(error, "%s", remedy);
}

static void kafka_close(Broker *broker)
{
    Kafka *kafka = kafka_of(broker);
    kafka_close_consumer(kafka);
    kafka_close_producer(kafka);
    g_hash_table_unref(kafka->properties);
    g_hash_table_unref(kafka->partitions);
    g_hash_table_unref(broker->settings);
    g_clear_error(&kafka->undelivered);
    g_free(kafka->complaint);
    g_free(broker->identity);
    g_free(broker->prefix);
    g_free(kafka);
}

static Broker *kafka_connect(const Endpoint *endpoint, const char *const *own, Stop *stop,
                             GError **error)
{
    Kafka *kafka = g_new0(Kafka, 1);
    kafka->stop = stop;
    kafka->properties = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    kafka->base.settings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    kafka->partitions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!kafka_read_settings(kafka, endpoint, own, error) ||
        !(kafka->producer = kafka_new_client(kafka, RD_KAFKA_PRODUCER, error)) ||
        !kafka_list_topics(kafka, error)) {
        kafka_close(&kafka->base);
        return NULL;
    }
    char *cluster = rd_kafka_clusterid(kafka->producer, ANSWER_MS);
    kafka->base.identity = g_strconcat("kafka:", cluster ?: "", "/", kafka->base.prefix, NULL);
    rd_kafka_mem_free(kafka->producer, cluster);
    return &kafka->base;
}

static Connection *refuse(G_GNUC_UNUSED const Endpoint *endpoint, G_GNUC_UNUSED OpenMode mode,
                          G_GNUC_UNUSED Stop *stop, GError **error)
{
    error_set(error, ERROR_FAILED, "Kafka has no tables to read, compare, mend or switch over to");
    error_hint(error, "it can be the target of check, sync and copy; `lockstep reload TABLE` "
                      "publishes a table's rows again");
    return NULL;
}

/* Messages hold any column as it is. */
static bool map_column(const Driver *driver G_GNUC_UNUSED, const Route *route, unsigned column,
                       Column *target, G_GNUC_UNUSED GError **error)
{
    *target = route->selected->columns[column];
    return true;
}

static ValueCheck value_check(G_GNUC_UNUSED const Column *source,
                              G_GNUC_UNUSED const Column *target)
{
    return NULL;
}

const Driver kafka_driver = {
    .dialect = "kafka",
    .schemes = (const char *const[]){"kafka", NULL},
    .default_schema = "",
    .connect = refuse,
    .schema = &(const SchemaOps){.map_column = map_column},
    .target = &(const TargetOps){.value_check = value_check},
    .broker =
        &(const BrokerOps){
            .connect = kafka_connect,
            .close = kafka_close,
            .name = kafka_name,
            .inspect = kafka_inspect,
            .take_over = kafka_take_over,
            .create = kafka_create,
            .topic = kafka_topic,
            .send = kafka_send,
            .flush = kafka_flush,
            .commit = kafka_commit,
            .seek = kafka_seek,
            .receive = kafka_receive,
        },
};
