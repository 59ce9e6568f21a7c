/* The driver of odbc: endpoints. It connects once to learn what the database is, since a dialect
 * has attributes of its own for the connection string. */
#include "base/attributes.h"
#include "drivers/odbc/product.h"
#include "model/convert.h"

#define STANDARD_KEY "LockstepDialect"

enum {
    NAMES_SHOWN = 10
};

static const Product standard = {
    "standard",
    .dialect = {.wide = true, .own_syntax = {"decimal(19)", "varchar(2000)", .basic = true}},
    .key_characters = 250,
};
static const Product *const products[] = {&odbc_postgres, &odbc_mysql, &odbc_sqlite};

static GMutex lock;
static GHashTable *products_by_url, *drivers_by_name;

static gpointer recall(GHashTable **table, const char *key)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    return *table ? g_hash_table_lookup(*table, key) : NULL;
}

/* Returns what is kept under the key, which is `value` unless another thread came first. */
static gpointer remember(GHashTable **table, const char *key, gconstpointer value)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    *table = *table ?: g_hash_table_new(g_str_hash, g_str_equal);
    if (!g_hash_table_contains(*table, key))
        g_hash_table_insert(*table, (char *)intern(key), (gpointer)value);
    return g_hash_table_lookup(*table, key);
}

static const Driver *keep_driver(const char *key, OdbcDriver made)
{
    OdbcDriver *driver = g_memdup2(&made, sizeof made);
    g_autofree char *schema = g_uri_escape_string(made.driver.default_schema ?: "", NULL, FALSE);
    driver->driver.dialect = spell("odbc/%s/%zu/%d/%s", made.product->name, made.driver.name_limit,
                                   made.driver.folds_names, schema);
    driver->driver.single_writer = !made.product->many_writers;
    OdbcDriver *kept = remember(&drivers_by_name, key, driver);
    if (kept != driver) {
        g_array_unref(driver->types);
        g_free(driver);
    }
    return &kept->driver;
}

/* Its types are only a guess, which is enough to plan by. */
const Driver *odbc_driver_named(const char *text)
{
    g_autofree char *dialect = g_strndup(text, strcspn(text, ":"));
    g_auto(GStrv) parts = g_strsplit(dialect, "/", -1);
    OdbcDriver made = {odbc_driver, &standard, "ODBC",
                       .types = g_array_new(FALSE, FALSE, sizeof(TypeInfo))};
    made.driver.ddl_commits = true;
    if (g_strv_length(parts) == 5) {
        g_autofree char *schema = g_uri_unescape_string(parts[4], NULL);
        for (size_t i = 0; i < G_N_ELEMENTS(products); i++)
            if (g_str_equal(products[i]->name, parts[1]))
                made.product = products[i];
        made.driver.name_limit = g_ascii_strtoull(parts[2], NULL, 10);
        made.driver.folds_names = *parts[3] == '1';
        made.driver.default_schema = *parts[4] ? intern(schema) : NULL;
    }
    return keep_driver(dialect, made);
}

static const Driver *driver_of(OdbcConnection *odbc, const Product *product, GError **error)
{
    const char *key =
        spell("%d %s %s %s %s", odbc->mode == OPEN_READ, product->name,
              odbc_info(odbc, SQL_DRIVER_NAME), odbc->base.version, odbc->schema ?: "");
    const Driver *known = recall(&drivers_by_name, key);
    if (known)
        return known;
    OdbcDriver made = {odbc_driver, product, odbc_info(odbc, SQL_DBMS_NAME), odbc->quote,
                       odbc_standard_types(odbc, error)};
    Driver *driver = &made.driver;
    driver->default_schema = odbc->schema;
    driver->name_limit =
        product->pattern ? product->name_limit : odbc_info_short(odbc, SQL_MAX_TABLE_NAME_LEN);
    driver->folds_names =
        product->pattern ? product->folds_names
                         : odbc_info_short(odbc, SQL_QUOTED_IDENTIFIER_CASE) != SQL_IC_SENSITIVE;
    driver->ddl_commits = odbc_info_short(odbc, SQL_TXN_CAPABLE) != SQL_TC_ALL;
    return made.types ? keep_driver(key, made) : NULL;
}

static const Product *find_product(const Endpoint *endpoint, const char *attributes, Stop *stop,
                                   GError **error)
{
    static const OdbcDialect bare = {0};
    const Product *product = recall(&products_by_url, endpoint->url);
    if (product)
        return product;
    g_autoptr(Connection) probe =
        (Connection *)odbc_open(attributes, endpoint->password, &bare, OPEN_READ, stop, error);
    if (!probe)
        return NULL;
    probe->driver = &odbc_driver;
    const char *name = odbc_info(odbc_connection(probe), SQL_DBMS_NAME);
    product = &standard;
    for (size_t i = 0; i < G_N_ELEMENTS(products); i++)
        if (text_matches(products[i]->pattern, name, G_REGEX_RAW))
            product = products[i];
    return remember(&products_by_url, endpoint->url, product);
}

static Connection *connect_to(const Endpoint *endpoint, OpenMode mode, Stop *stop, GError **error)
{
    g_autoptr(GArray) given = attributes_parse(endpoint_path(endpoint));
    const Attribute *forced = attributes_find(given, STANDARD_KEY);
    if (forced && g_ascii_strcasecmp(forced->value, "standard") != 0) {
        error_set(error, ERROR_USAGE, STANDARD_KEY " can only be standard");
        return NULL;
    }
    g_autoptr(GString) attributes = g_string_new(NULL);
    for (unsigned i = 0; i < given->len; i++)
        if (&g_array_index(given, Attribute, i) != forced)
            g_string_append_printf(attributes, "%s;", g_array_index(given, Attribute, i).written);
    const Product *product =
        forced ? &standard : find_product(endpoint, attributes->str, stop, error);
    OdbcConnection *odbc = product ? odbc_open(attributes->str, endpoint->password,
                                               &product->dialect, mode, stop, error)
                                   : NULL;
    if (!odbc)
        return NULL;
    g_autoptr(Connection) connection = &odbc->base;
    const Driver *driver = driver_of(odbc, product, error);
    connection->driver = driver ?: &odbc_driver;
    g_autofree char *identity = connection->identity;
    connection->identity = g_strconcat(connection->driver->dialect, ":", identity, NULL);
    return driver ? g_steal_pointer(&connection) : NULL;
}

static void note_tables(Report *report, const GPtrArray *names, const char *text)
{
    g_autofree char *summary = strings_summary(names, NAMES_SHOWN);
    if (names->len)
        strings_add(report->notes, "%s: %s", text, summary);
}

static bool check_source(Connection *connection, const Intent *intent, Report *report,
                         GError **error)
{
    OdbcConnection *odbc = odbc_connection(connection);
    g_autoptr(GPtrArray) list = odbc_list_tables(odbc, error);
    if (!list)
        return false;
    if (intent->pipeline)
        problem_fix(report_problem(report, "the source's changes cannot be followed through ODBC"),
                    "use `lockstep copy`, or give the database's own URL if lockstep has one");
    g_autoptr(GPtrArray) unsafe = strings_new(), unpaged = strings_new();
    for (unsigned i = 0; intent->with_data && i < intent->routes->len; i++) {
        const Table *table = ((const Route *)intent->routes->pdata[i])->source;
        if (!table)
            continue;
        if (!table->column_count)
            problem_fix(report_problem(report, "the source shows no columns of %s", table->label),
                        "grant the right to read it, or leave it out with --exclude-table");
        g_autoptr(GArray) key = odbc_paging_key(table);
        if (odbc_table_flag(list, table, TABLE_UNSAFE))
            strings_add(unsafe, "%s", table->label);
        if (odbc->dialect->holds_results && !key)
            strings_add(unpaged, "%s", table->label);
    }
    note_tables(report, unsafe,
                "these tables have no transactions, so their copy is consistent only if nothing "
                "writes them");
    note_tables(report, unpaged,
                "the ODBC driver will hold each of these tables in memory, for want of a key");
    if (!odbc->dialect->types)
        strings_add(report->notes,
                    "lockstep knows %s only by what its driver says: values are copied as that "
                    "gives them, in a SERIALIZABLE transaction, which may hold up writers",
                    connection->version);
    return true;
}

static bool list_nothing(Connection *connection G_GNUC_UNUSED, GPtrArray *pipelines G_GNUC_UNUSED,
                         GError **error G_GNUC_UNUSED)
{
    return true;
}

static bool undo_nothing(Connection *connection G_GNUC_UNUSED, const char *pipeline G_GNUC_UNUSED,
                         bool dry_run G_GNUC_UNUSED, GPtrArray *actions G_GNUC_UNUSED,
                         GError **error G_GNUC_UNUSED)
{
    return true;
}

static bool no_log(GError **error)
{
    return error_set(error, ERROR_FAILED, "a database's log cannot be read through ODBC");
}

static bool refuse_barrier(Connection *connection G_GNUC_UNUSED, Csn *csn G_GNUC_UNUSED,
                           GError **error)
{
    return no_log(error);
}

static bool refuse_status(Connection *connection G_GNUC_UNUSED, const char *pipeline G_GNUC_UNUSED,
                          LogStatus *status G_GNUC_UNUSED, GError **error)
{
    return no_log(error);
}

static bool refuse_prepare(Connection *connection G_GNUC_UNUSED, const char *pipeline G_GNUC_UNUSED,
                           const GPtrArray *routes G_GNUC_UNUSED, Arena *arena G_GNUC_UNUSED,
                           LogPosition *start G_GNUC_UNUSED, GError **error)
{
    return no_log(error);
}

static bool gives_no_cuts(Connection *connection G_GNUC_UNUSED)
{
    return false;
}

/* Only a table's types say how to keep the ODBC driver from rewriting its values. */
static bool refuse_select(Connection *connection G_GNUC_UNUSED, const char *sql G_GNUC_UNUSED,
                          Table **shape G_GNUC_UNUSED, RowSink *sink G_GNUC_UNUSED, GError **error)
{
    error_set(error, ERROR_FAILED, "a query's result cannot be read exactly through ODBC");
    return error_hint(error, "put it into a table, and export that");
}

static const SourceOps source_ops = {
    .check = check_source,
    .prepare = refuse_prepare,
    .teardown = undo_nothing,
    .list = list_nothing,
    .barrier = refuse_barrier,
    .status = refuse_status,
    .fingerprints = odbc_fingerprints,
    .compare = odbc_compare_fingerprints,
    .while_stopped = "",
};

static const SnapshotOps snapshot_ops = {
    .begin = odbc_snapshot_begin,
    .gives_cuts = gives_no_cuts,
    .read = odbc_read,
    .select = refuse_select,
};

static const SchemaOps schema_ops = {
    .convert = odbc_convert,
    .map_column = odbc_map_column,
    .run = odbc_run,
    .drop = odbc_drop,
};

const Driver odbc_driver = {
    .dialect = "odbc",
    .schemes = (const char *const[]){"odbc", NULL},
    .variant = odbc_driver_named,
    .connect = connect_to,
    .close = odbc_close,
    .sql = &odbc_sql_ops,
    .catalog = &odbc_catalog_ops,
    .snapshot = &snapshot_ops,
    .schema = &schema_ops,
    .source = &source_ops,
    .target = &odbc_target_ops,
};
