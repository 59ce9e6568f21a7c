/* The drivers of this build. */
#include "drivers/driver.h"

#include "drivers/broker.h"

extern const Driver postgres_driver, mysql_driver, sqlite_driver, odbc_driver, oracle_driver,
    kafka_driver, export_driver;

static const Driver *const drivers[] = {
#ifdef LOCKSTEP_POSTGRES
    &postgres_driver,
#endif
#ifdef LOCKSTEP_MYSQL
    &mysql_driver,
#endif
    &sqlite_driver,
#ifdef LOCKSTEP_ODBC
    &odbc_driver,     &oracle_driver,
#endif
#ifdef LOCKSTEP_KAFKA
    &kafka_driver,
#endif
};

static const Driver *unsupported(const char *name, GError **error)
{
    g_autoptr(GPtrArray) dialects = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(drivers); i++)
        g_ptr_array_add(dialects, (char *)drivers[i]->dialect);
    g_autofree char *known = strings_summary(dialects, dialects->len);
    error_set(error, ERROR_USAGE, "lockstep has no driver for \"%s\"", name);
    error_hint(error, "use one of: %s", known);
    return NULL;
}

const Driver *driver_for_endpoint(const Endpoint *endpoint, GError **error)
{
    const Driver *driver = driver_for_dialect(endpoint->scheme, error);
    return driver && driver->for_login ? driver->for_login(endpoint) : driver;
}

const Driver *driver_for_database(const Endpoint *endpoint, const char *identity, GError **error)
{
    const Driver *driver = driver_for_endpoint(endpoint, error);
    return driver && driver->variant && !driver->for_login && identity ? driver->variant(identity)
                                                                       : driver;
}

const Driver *driver_for_dialect(const char *dialect, GError **error)
{
    g_autofree char *scheme = g_strndup(dialect, strcspn(dialect, "/"));
    bool varies = strcmp(scheme, dialect) != 0;
    for (size_t i = 0; i < G_N_ELEMENTS(drivers); i++)
        if (g_strv_contains(drivers[i]->schemes, scheme) && (!varies || drivers[i]->variant))
            return varies ? drivers[i]->variant(dialect) : drivers[i];
    return unsupported(dialect, error);
}

/* An identity begins with its engine's name and a mark. Only MySQL's begins with its server's id.
 */
const Driver *driver_for_identity(const char *identity)
{
    g_autofree char *word = g_strndup(identity, strcspn(identity, "/:"));
    return driver_for_dialect(strchr(word, '-') ? "mysql" : word, NULL);
}

Connection *connection_open(const Endpoint *endpoint, OpenMode mode, Stop *stop, GError **error)
{
    const Driver *driver = endpoint->scheme ? driver_for_endpoint(endpoint, error) : &export_driver;
    Connection *connection = driver ? driver->connect(endpoint, mode, stop, error) : NULL;
    if (!connection) {
        error_context(error, "cannot open %s", endpoint->url);
        return NULL;
    }
    connection->driver = connection->driver ?: driver;
    connection->origin = connection->origin ?: connection->driver;
    connection->endpoint = endpoint;
    connection->stop = stop;
    return connection;
}

void connection_close(Connection *connection)
{
    if (!connection)
        return;
    g_free(connection->identity);
    g_free(connection->instance);
    g_free(connection->version);
    connection->driver->close(connection);
}

Catalog *connection_read_definitions(Connection *connection, GError **error)
{
    connection->spares_counters = true;
    Catalog *catalog = connection->driver->catalog->read(connection, error);
    connection->spares_counters = false;
    return catalog;
}

Broker *broker_open(const Endpoint *endpoint, const char *const *own, Stop *stop, GError **error)
{
    const Driver *driver = driver_for_endpoint(endpoint, error);
    if (driver && !driver->broker)
        error_set(error, ERROR_USAGE, "it is a database, and has no topics");
    Broker *broker =
        driver && driver->broker ? driver->broker->connect(endpoint, own, stop, error) : NULL;
    if (broker)
        broker->ops = driver->broker;
    else
        error_context(error, "cannot open %s", endpoint->url);
    return broker;
}

void broker_close(Broker *broker)
{
    if (broker)
        broker->ops->close(broker);
}

void lookup_append(GString *sql, const Lookup *lookup, const Table *table,
                   char *(*quote)(const char *text))
{
    bool integer = table->columns[lookup->column].kind == KIND_INTEGER;
    g_autoptr(GList) values = g_hash_table_get_keys(lookup->values);
    for (const GList *item = values; item; item = item->next) {
        g_autofree char *literal = (integer ? g_strdup : quote)(item->data);
        g_string_append_printf(sql, "%s%s", item->prev ? "," : " IN (", literal);
    }
    g_string_append_c(sql, ')');
}

GPtrArray *rows_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
}

void fingerprint_free(Fingerprint *fingerprint)
{
    if (!fingerprint)
        return;
    g_free(fingerprint->label);
    g_free(fingerprint->text);
    g_free(fingerprint);
}

GPtrArray *fingerprints_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)fingerprint_free);
}
