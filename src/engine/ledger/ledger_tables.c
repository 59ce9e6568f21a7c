/* The ledger's entries: which pipeline owns each target table, and how far that is loaded. */
#include "engine/ledger/ledger_parts.h"

static LedgerTable entry_of(char **row)
{
    return (LedgerTable){
        .schema = *row[0] ? intern(row[0]) : NULL,
        .name = intern(row[1]),
        .pipeline = intern(row[2]),
        .number = ledger_number(row[3]),
        .retired = ledger_number(row[4]),
        .revised = ledger_number(row[5]),
        .created = ledger_number(row[6]),
        .loaded = *row[7],
        .cut = ledger_number(row[7]),
        .rows = ledger_number(row[8]),
        .edition = ledger_number(row[9]),
        .settled = ledger_number(row[10]),
        .adopted = ledger_number(row[11]),
    };
}

bool ledger_read_tables(Connection *target, const char *pipeline, Ledger *ledger, GError **error)
{
    g_autofree char *sql = g_strdup_printf(
        "SELECT table_schema, table_name, pipeline, %s, retired, revised, created, cut,"
        " rows_loaded, edition, settled, adopted FROM @tables",
        number_column(target));
    g_autoptr(GPtrArray) rows = rows_new();
    if (!ledger_query(target, sql, NULL, rows, error))
        return false;
    for (unsigned i = 0; i < rows->len; i++) {
        char **row = rows->pdata[i];
        LedgerTable *table = g_new(LedgerTable, 1);
        *table = entry_of(row);
        bool own = g_strcmp0(table->pipeline, pipeline) == 0;
        if (!own && g_str_has_prefix(table->pipeline, LEDGER_IMPORT))
            table->retired = RETIRED_IMPORTED;
        g_hash_table_insert(ledger->tables, table_name_key(row[0], row[1], false), table);
        if (own && !table->retired)
            g_hash_table_insert(ledger->followed, GUINT_TO_POINTER(table->number), table);
    }
    return true;
}

const LedgerTable *ledger_named(const Ledger *ledger, const char *schema, const char *name)
{
    g_autofree char *key = table_name_key(schema, name, false);
    return g_hash_table_lookup(ledger->tables, key);
}

const LedgerTable *ledger_table(const Ledger *ledger, const Route *route)
{
    const LedgerTable *entry = ledger_named(ledger, route->target_schema, route->target_name);
    return entry && !entry->retired ? entry : NULL;
}

const LedgerTable *ledger_numbered(const Ledger *ledger, unsigned number)
{
    return g_hash_table_lookup(ledger->followed, GUINT_TO_POINTER(number));
}

static bool forget_retired(Connection *target, const char *schema, const char *name, GError **error)
{
    return ledger_query(target,
                        "DELETE FROM @tables WHERE table_schema = $1 AND table_name = $2"
                        " AND (retired <> 0 OR pipeline LIKE '" LEDGER_IMPORT "%')",
                        PARAMETERS(schema ?: "", name), NULL, error);
}

/* The primary key keeps a second pipeline off these tables, even one that is starting right now. A
 * table that lockstep neither makes nor fills is not claimed. */
bool ledger_claim_tables(Connection *target, const Job *job, GError **error)
{
    g_autoptr(Ledger) ledger = ledger_read(target, NULL, error);
    if (!ledger)
        return false;
    g_autoptr(GPtrArray) values = strings_new();
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        if (route->structure_only && !route->create)
            continue;
        if (ledger_named(ledger, route->target_schema, route->target_name) &&
            !forget_retired(target, route->target_schema, route->target_name, error))
            return false;
        strings_add(values, "%s", job->pipeline);
        strings_add(values, "%s", route->target_schema ?: "");
        strings_add(values, "%s", route->target_name);
        strings_add(values, "%u", route->number);
        strings_add(values, "%d", route->create);
    }
    g_autofree char *into = g_strdup_printf(
        "@tables (pipeline, table_schema, table_name, %s, created)", number_column(target));
    return ledger_insert(target, into, 5, values, error);
}

/* By number, so that it may follow a rename of the same entry. */
G_GNUC_PRINTF(5, 6)
static bool update_entry(Connection *target, const char *pipeline, unsigned number, GError **error,
                         const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *changes = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *sql =
        g_strdup_printf("UPDATE @tables SET %s WHERE pipeline = $1 AND %s = %u AND retired = 0",
                        changes, number_column(target), number);
    return ledger_query(target, sql, PARAMETERS(pipeline), NULL, error);
}

bool ledger_record_cut(Connection *target, const char *pipeline, unsigned number, Csn cut,
                       uint64_t rows, GError **error)
{
    return update_entry(target, pipeline, number, error,
                        "cut = %" G_GINT64_FORMAT ", rows_loaded = %" G_GINT64_FORMAT, (int64_t)cut,
                        (int64_t)rows);
}

/* A column, and where a LedgerTable has its 64 bits. */
typedef struct {
    const char *column;
    size_t offset; /* or TO_NULL */
} Setting;
#define TO_NULL SIZE_MAX

static void append_setting(GString *sql, const Connection *target, const Setting *setting,
                           const LedgerTable *entries, size_t count)
{
    g_string_append_printf(sql, "%s = ", setting->column);
    if (setting->offset == TO_NULL) {
        g_string_append(sql, "NULL");
        return;
    }
    g_string_append_printf(sql, "CASE %s", number_column(target));
    for (size_t i = 0; i < count; i++)
        g_string_append_printf(sql, " WHEN %u THEN %" G_GINT64_FORMAT, entries[i].number,
                               G_STRUCT_MEMBER(int64_t, &entries[i], setting->offset));
    g_string_append(sql, " END");
}

/* No index leads to a number, so each statement reads all the entries. */
static bool update_entries(Connection *target, const LedgerTable *entries, size_t count,
                           const Setting *settings, GError **error)
{
    enum {
        ENTRIES_PER_STATEMENT = 100
    };
    for (size_t first = 0; first < count; first += ENTRIES_PER_STATEMENT) {
        size_t end = MIN(first + ENTRIES_PER_STATEMENT, count);
        g_autoptr(GString) sql = g_string_new("UPDATE @tables SET");
        for (const Setting *setting = settings; setting->column; setting++)
            append_setting(g_string_append(sql, setting > settings ? ", " : " "), target, setting,
                           entries + first, end - first);
        g_string_append_printf(sql, " WHERE pipeline = $1 AND retired = 0 AND %s IN",
                               number_column(target));
        for (size_t i = first; i < end; i++)
            g_string_append_printf(sql, "%s%u", i > first ? ", " : " (", entries[i].number);
        if (!ledger_query(target, g_string_append_c(sql, ')')->str, PARAMETERS(entries->pipeline),
                          NULL, error))
            return false;
    }
    return true;
}

bool ledger_record_cuts(Connection *target, const LedgerTable *entries, size_t count,
                        GError **error)
{
    static const Setting settings[] = {
        {"cut", offsetof(LedgerTable, cut)}, {"rows_loaded", offsetof(LedgerTable, rows)}, {0}};
    return update_entries(target, entries, count, settings, error);
}

bool ledger_forget_cuts(Connection *target, const LedgerTable *entries, size_t count,
                        GError **error)
{
    static const Setting settings[] = {{"cut", TO_NULL}, {"rows_loaded", TO_NULL}, {0}};
    return update_entries(target, entries, count, settings, error);
}

bool ledger_record_all_revised(Connection *target, const LedgerTable *entries, size_t count,
                               GError **error)
{
    static const Setting settings[] = {{"revised", offsetof(LedgerTable, revised)}, {0}};
    return update_entries(target, entries, count, settings, error);
}

bool ledger_record_all_settled(Connection *target, const LedgerTable *entries, size_t count,
                               GError **error)
{
    static const Setting settings[] = {{"settled", offsetof(LedgerTable, settled)}, {0}};
    return update_entries(target, entries, count, settings, error);
}

bool ledger_record_adopted(Connection *target, const char *pipeline, unsigned number,
                           GError **error)
{
    return update_entry(target, pipeline, number, error, "adopted = 1");
}

bool ledger_forget_cut(Connection *target, const char *pipeline, unsigned number, GError **error)
{
    return update_entry(target, pipeline, number, error, "cut = NULL, rows_loaded = NULL");
}

bool ledger_enter(Connection *target, const LedgerTable *entry, GError **error)
{
    g_autofree char *cut = entry->loaded ? g_strdup_printf("%" G_GINT64_FORMAT, (int64_t)entry->cut)
                                         : g_strdup("NULL");
    g_autofree char *sql = g_strdup_printf(
        "INSERT INTO @tables (table_schema, table_name, pipeline, %s, created, retired,"
        " revised, cut, rows_loaded, edition, adopted)"
        " VALUES ($1, $2, $3, %u, %d, %d, %" G_GINT64_FORMAT ", %s, %" G_GINT64_FORMAT ", %u, %d)",
        number_column(target), entry->number, entry->created, (int)entry->retired,
        (int64_t)entry->revised, cut, (int64_t)entry->rows, entry->edition, entry->adopted);
    return forget_retired(target, entry->schema, entry->name, error) &&
           ledger_query(target, sql, PARAMETERS(entry->schema ?: "", entry->name, entry->pipeline),
                        NULL, error);
}

bool ledger_rename(Connection *target, const LedgerTable *entry, const char *schema,
                   const char *name, GError **error)
{
    return ledger_query(target,
                        "UPDATE @tables SET table_schema = $1, table_name = $2"
                        " WHERE table_schema = $3 AND table_name = $4",
                        PARAMETERS(schema ?: "", name, entry->schema ?: "", entry->name), NULL,
                        error);
}

bool ledger_record_revised(Connection *target, const LedgerTable *entry, Csn until, GError **error)
{
    return update_entry(target, entry->pipeline, entry->number, error,
                        "revised = %" G_GINT64_FORMAT, (int64_t)until);
}

bool ledger_record_settled(Connection *target, const LedgerTable *entry, Csn mark, GError **error)
{
    return update_entry(target, entry->pipeline, entry->number, error,
                        "settled = %" G_GINT64_FORMAT, (int64_t)mark);
}

bool ledger_retire(Connection *target, const LedgerTable *entry, Retirement why, GError **error)
{
    return entry->created ? update_entry(target, entry->pipeline, entry->number, error,
                                         "retired = %d", (int)why)
                          : ledger_release(target, entry, error);
}

bool ledger_release(Connection *target, const LedgerTable *entry, GError **error)
{
    return ledger_query(target, "DELETE FROM @tables WHERE table_schema = $1 AND table_name = $2",
                        PARAMETERS(entry->schema ?: "", entry->name), NULL, error);
}

bool ledger_drop_spent_imports(Connection *target, GError **error)
{
#define SPENT                                                                                      \
    " WHERE pipeline LIKE '" LEDGER_IMPORT "%' AND pipeline NOT IN (SELECT pipeline FROM @tables)"
    return ledger_query(target, "DELETE FROM @steps" SPENT, NULL, NULL, error) &&
           ledger_query(target, "DELETE FROM @pipelines" SPENT, NULL, NULL, error);
}

bool ledger_forget_imported(Connection *target, const Ledger *ledger, const Job *job,
                            GError **error)
{
    bool any = false;
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        const LedgerTable *entry = ledger_named(ledger, route->target_schema, route->target_name);
        if (!entry || entry->retired != RETIRED_IMPORTED || !(route->source || route->create))
            continue;
        if (!ledger_release(target, entry, error))
            return false;
        any = true;
    }
    return !any || ledger_drop_spent_imports(target, error);
}
