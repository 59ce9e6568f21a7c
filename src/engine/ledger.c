#include "engine/ledger.h"

#include <xxhash.h>

#include "base/format.h"

#define LEDGER_FORMAT 1

static const char *const definitions[][2] = {
    {"pipelines", "pipeline varchar(63) PRIMARY KEY, format bigint NOT NULL, source text NOT NULL,"
                  " loaded bigint NOT NULL, csn bigint NOT NULL, trail_file bigint NOT NULL,"
                  " trail_rba bigint NOT NULL"},
    {"tables", "table_schema varchar(255) NOT NULL, table_name varchar(255) NOT NULL,"
               " pipeline varchar(63) NOT NULL, number bigint NOT NULL, created bigint NOT NULL,"
               " retired bigint NOT NULL DEFAULT 0, revised bigint NOT NULL DEFAULT 0, cut bigint,"
               " rows_loaded bigint, edition bigint NOT NULL DEFAULT 0,"
               " settled bigint NOT NULL DEFAULT 0, adopted bigint NOT NULL DEFAULT 0,"
               " PRIMARY KEY (table_schema, table_name)"},
    {"steps", "pipeline varchar(63) NOT NULL, step varchar(32) NOT NULL"},
};

bool ledger_query(Connection *target, const char *sql, const char *const *parameters,
                  GPtrArray *rows, GError **error)
{
    g_autoptr(GString) text = g_string_new(sql);
    g_string_replace(text, "@", target->driver->sql->own_prefix, 0);
    return target->driver->sql->query(target, text->str, parameters, rows, error) ||
           error_context(error, "in lockstep's tables on the target");
}

/* Unsigned numbers are stored with the same bits in signed columns. */
static uint64_t parse_number(const char *text)
{
    return (uint64_t)g_ascii_strtoll(text, NULL, 10);
}

/* All pipelines on a target share the tables, so one of a later format speaks for them all. */
static bool ledger_exists(Connection *target, bool *exists, GError **error)
{
    g_autoptr(GPtrArray) rows = rows_new();
    return target->driver->sql->has_own_table(target, "pipelines", exists, error) &&
           (!*exists ||
            (ledger_query(target, "SELECT max(format) FROM @pipelines", NULL, rows, error) &&
             format_check("lockstep's checkpoint table on the target",
                          parse_number(*(char **)rows->pdata[0]), LEDGER_FORMAT, error)));
}

static char *format_number(uint64_t number)
{
    return g_strdup_printf("%" G_GINT64_FORMAT, (int64_t)number);
}

/* A table that is made again has steps of its own. */
static char *step_key(const Step *step)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(step->sql, step->makes_table ? 0 : strlen(step->sql),
                                               XXH3_64bits(step->label, strlen(step->label)) +
                                                   (step->route ? step->route->edition : 0));
    return g_strdup_printf("%016" G_GINT64_MODIFIER "x%016" G_GINT64_MODIFIER "x", hash.high64,
                           hash.low64);
}

static char *label_key(const char *label)
{
    return step_key(&(Step){.label = (char *)label, .sql = "made"});
}

bool ledger_read_steps(Connection *target, const char *pipeline, Ledger *ledger, GError **error)
{
    g_autoptr(GPtrArray) steps = rows_new();
    if (!ledger_query(target, "SELECT step FROM @steps WHERE pipeline = $1", PARAMETERS(pipeline),
                      steps, error))
        return false;
    for (unsigned i = 0; i < steps->len; i++)
        g_hash_table_add(ledger->steps, g_strdup(*(char **)steps->pdata[i]));
    return true;
}

static char *built_key(unsigned number, unsigned edition)
{
    return g_strdup_printf("built %u %u", number, edition);
}

static bool read_pipeline(Connection *target, const char *pipeline, Ledger *ledger, GError **error)
{
    g_autoptr(GPtrArray) rows = rows_new();
    if (!ledger_query(target,
                      "SELECT loaded, csn, trail_file, trail_rba FROM @pipelines"
                      " WHERE pipeline = $1",
                      PARAMETERS(pipeline), rows, error))
        return false;
    ledger->claimed = rows->len != 0;
    if (!ledger->claimed)
        return true;
    char **row = rows->pdata[0];
    if (parse_number(row[0]) >= LEDGER_SWITCHING) {
        error_set(error, ERROR_FAILED, "a cutover has switched the target, or has begun to");
        return error_hint(error, "run `lockstep cutover` again to finish it");
    }
    ledger->loaded = parse_number(row[0]);
    ledger->position = (Position){parse_number(row[1]), parse_number(row[2]), parse_number(row[3])};
    return ledger->loaded || ledger_read_steps(target, pipeline, ledger, error);
}

bool ledger_read_stage(Connection *target, const char *pipeline, LedgerStage *stage, GError **error)
{
    g_autoptr(GPtrArray) rows = rows_new();
    bool exists;
    if (!ledger_exists(target, &exists, error) ||
        (exists && !ledger_query(target, "SELECT loaded FROM @pipelines WHERE pipeline = $1",
                                 PARAMETERS(pipeline), rows, error)))
        return false;
    *stage = rows->len ? (LedgerStage)parse_number(*(char **)rows->pdata[0]) : LEDGER_ABSENT;
    return true;
}

Ledger *ledger_new(void)
{
    Ledger *ledger = g_new0(Ledger, 1);
    ledger->tables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    ledger->followed = g_hash_table_new(NULL, NULL);
    ledger->steps = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return ledger;
}

Ledger *ledger_read(Connection *target, const char *pipeline, GError **error)
{
    g_autoptr(Ledger) ledger = ledger_new();
    bool exists;
    if (!ledger_exists(target, &exists, error))
        return NULL;
    g_autoptr(GPtrArray) rows = rows_new();
    if (exists &&
        ((pipeline && !read_pipeline(target, pipeline, ledger, error)) ||
         !ledger_query(
             target,
             "SELECT table_schema, table_name, pipeline, number, retired, revised, created, cut,"
             " rows_loaded, edition, settled, adopted FROM @tables",
             NULL, rows, error)))
        return NULL;
    for (unsigned i = 0; i < rows->len; i++) {
        char **row = rows->pdata[i];
        LedgerTable *table = g_new(LedgerTable, 1);
        *table = (LedgerTable){
            .schema = *row[0] ? intern(row[0]) : NULL,
            .name = intern(row[1]),
            .pipeline = intern(row[2]),
            .number = parse_number(row[3]),
            .retired = parse_number(row[4]),
            .revised = parse_number(row[5]),
            .created = parse_number(row[6]),
            .loaded = *row[7],
            .cut = parse_number(row[7]),
            .rows = parse_number(row[8]),
            .settled = parse_number(row[10]),
            .adopted = parse_number(row[11]),
            .edition = parse_number(row[9]),
        };
        if (g_str_has_prefix(table->pipeline, LEDGER_IMPORT) &&
            g_strcmp0(table->pipeline, pipeline) != 0)
            table->retired = RETIRED_IMPORTED;
        g_hash_table_insert(ledger->tables, table_name_key(row[0], row[1], false), table);
        if (!table->retired && g_strcmp0(table->pipeline, pipeline) == 0)
            g_hash_table_insert(ledger->followed, GUINT_TO_POINTER(table->number), table);
    }
    return g_steal_pointer(&ledger);
}

void ledger_free(Ledger *ledger)
{
    if (!ledger)
        return;
    g_hash_table_unref(ledger->tables);
    g_hash_table_unref(ledger->followed);
    g_hash_table_unref(ledger->steps);
    g_free(ledger);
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

bool ledger_has_step(const Ledger *ledger, const Step *step)
{
    g_autofree char *key = step_key(step);
    return g_hash_table_contains(ledger->steps, key);
}

static char *object_key(const Step *step)
{
    return step_key(&(Step){.label = step->label, .sql = "built"});
}

bool ledger_has_built(const Ledger *ledger, const Step *step)
{
    const Route *route = step->route;
    g_autofree char *key = route ? built_key(route->number, route->edition) : object_key(step);
    return step->phase <= PHASE_INDEXES && g_hash_table_contains(ledger->steps, key);
}

GPtrArray *ledger_list_built(const Script *script)
{
    GPtrArray *keys = strings_new();
    for (unsigned i = 0; i < script->steps->len; i++) {
        const Step *step = script->steps->pdata[i];
        const Route *route = step->route;
        if (step->phase > PHASE_INDEXES || (route && !route->create))
            continue;
        g_ptr_array_add(keys, step_key(step));
        g_ptr_array_add(keys, route ? built_key(route->number, route->edition) : object_key(step));
    }
    return keys;
}

bool ledger_has_label(const Ledger *ledger, const char *label)
{
    g_autofree char *key = label_key(label);
    return g_hash_table_contains(ledger->steps, key);
}

bool ledger_create(Connection *target, GError **error)
{
    const SqlOps *sql = target->driver->sql;
    bool exists;
    if (!sql->has_own_table(target, "pipelines", &exists, error) ||
        (!exists && sql->create_own_space && !sql->create_own_space(target, error)))
        return false;
    /* Where DDL commits by itself, the table that stands for them all must come last. */
    for (size_t i = G_N_ELEMENTS(definitions); !exists && i-- > 0;) {
        g_autofree char *text = g_strdup_printf("CREATE TABLE IF NOT EXISTS @%s (%s)",
                                                definitions[i][0], definitions[i][1]);
        if (!ledger_query(target, text, NULL, NULL, error))
            return false;
    }
    return true;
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
static bool claim_tables(Connection *target, const Job *job, GError **error)
{
    enum {
        ROWS_PER_STATEMENT = 200
    };
    g_autoptr(Ledger) ledger = ledger_read(target, NULL, error);
    if (!ledger)
        return false;
    for (unsigned next = 0; next < job->routes->len;) {
        g_autoptr(GString) sql = g_string_new(
            "INSERT INTO @tables (pipeline, table_schema, table_name, number, created) VALUES");
        g_autoptr(GPtrArray) parameters = g_ptr_array_new();
        g_ptr_array_add(parameters, (char *)job->pipeline);
        for (; next < job->routes->len && parameters->len < 2 * ROWS_PER_STATEMENT; next++) {
            const Route *route = job->routes->pdata[next];
            if (route->structure_only && !route->create)
                continue;
            if (ledger_named(ledger, route->target_schema, route->target_name) &&
                !forget_retired(target, route->target_schema, route->target_name, error))
                return false;
            g_string_append_printf(sql, "%s ($1, $%u, $%u, %u, %d)", parameters->len > 1 ? "," : "",
                                   parameters->len + 1, parameters->len + 2, route->number,
                                   route->create);
            g_ptr_array_add(parameters, (char *)(route->target_schema ?: ""));
            g_ptr_array_add(parameters, (char *)route->target_name);
        }
        g_ptr_array_add(parameters, NULL);
        if (parameters->len > 2 &&
            !ledger_query(target, sql->str, (const char *const *)parameters->pdata, NULL, error))
            return false;
    }
    return true;
}

bool ledger_start(Connection *target, const char *pipeline, const char *source, Position start,
                  GError **error)
{
    g_autofree char *csn = format_number(start.csn), *file = format_number(start.file),
                    *rba = format_number(start.rba);
    return ledger_query(
        target,
        "INSERT INTO @pipelines VALUES ($1, " G_STRINGIFY(LEDGER_FORMAT) ", $2, 0, $3, $4, $5)",
        PARAMETERS(pipeline, source, csn, file, rba), NULL, error);
}

bool ledger_record_source(Connection *target, const char *pipeline, const char *source,
                          GError **error)
{
    return ledger_query(target, "UPDATE @pipelines SET source = $2 WHERE pipeline = $1",
                        PARAMETERS(pipeline, source), NULL, error);
}

bool ledger_restart(Connection *target, const char *pipeline, const char *source, GError **error)
{
    return ledger_query(target,
                        "UPDATE @pipelines SET source = $2, csn = 0, trail_file = 0, trail_rba = 0"
                        " WHERE pipeline = $1",
                        PARAMETERS(pipeline, source), NULL, error);
}

bool ledger_claim(Connection *target, const Job *job, Position start, GError **error)
{
    return ledger_create(target, error) &&
           ledger_start(target, job->pipeline, job_source_server(job), start, error) &&
           claim_tables(target, job, error);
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
        g_strdup_printf("UPDATE @tables SET %s WHERE pipeline = $1 AND number = %u AND retired = 0",
                        changes, number);
    return ledger_query(target, sql, PARAMETERS(pipeline), NULL, error);
}

bool ledger_record_cut(Connection *target, const char *pipeline, unsigned number, Csn cut,
                       uint64_t rows, GError **error)
{
    return update_entry(target, pipeline, number, error,
                        "cut = %" G_GINT64_FORMAT ", rows_loaded = %" G_GINT64_FORMAT, (int64_t)cut,
                        (int64_t)rows);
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
    g_autofree char *cut = entry->loaded ? format_number(entry->cut) : g_strdup("NULL");
    g_autofree char *sql = g_strdup_printf(
        "INSERT INTO @tables (table_schema, table_name, pipeline, number, created, retired,"
        " revised, cut, rows_loaded, edition, adopted)"
        " VALUES ($1, $2, $3, %u, %d, %d, %" G_GINT64_FORMAT ", %s, %" G_GINT64_FORMAT ", %u, %d)",
        entry->number, entry->created, (int)entry->retired, (int64_t)entry->revised, cut,
        (int64_t)entry->rows, entry->edition, entry->adopted);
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

bool ledger_record_steps(Connection *target, const char *pipeline, const Step *const *steps,
                         size_t count, GError **error)
{
    g_autoptr(GString) sql = g_string_new("INSERT INTO @steps VALUES");
    for (size_t i = 0; i < count; i++) {
        g_autofree char *key = step_key(steps[i]);
        g_string_append_printf(sql, "%s ($1, '%s')", i ? "," : "", key);
        g_autofree char *label = label_key(steps[i]->label);
        if (steps[i]->route && steps[i]->phase > PHASE_INDEXES)
            g_string_append_printf(sql, ", ($1, '%s')", label);
    }
    return ledger_query(target, sql->str, PARAMETERS(pipeline), NULL, error);
}

bool ledger_carry_steps(Connection *target, const char *pipeline, Ledger *from,
                        const Script *script, GError **error)
{
    for (unsigned i = 0; i < script->steps->len; i++) {
        const Step *step = script->steps->pdata[i];
        g_autofree char *key = step_key(step), *label = label_key(step->label);
        g_hash_table_remove(from->steps, key);
        g_hash_table_remove(from->steps, label);
    }
    g_autoptr(GList) keys = g_hash_table_get_keys(from->steps);
    for (GList *key = keys; key; key = key->next)
        if (!ledger_query(target, "INSERT INTO @steps VALUES ($1, $2)",
                          PARAMETERS(pipeline, key->data), NULL, error))
            return false;
    return true;
}

bool ledger_record_built(Connection *target, const char *pipeline, const GPtrArray *keys,
                         GError **error)
{
    for (unsigned i = 0; i < keys->len; i++)
        if (!ledger_query(target, "INSERT INTO @steps VALUES ($1, $2)",
                          PARAMETERS(pipeline, keys->pdata[i]), NULL, error))
            return false;
    return true;
}

bool ledger_record_stage(Connection *target, const char *pipeline, LedgerStage stage,
                         GError **error)
{
    g_autofree char *number = format_number(stage);
    return ledger_query(target, "UPDATE @pipelines SET loaded = $1 WHERE pipeline = $2",
                        PARAMETERS(number, pipeline), NULL, error);
}

bool ledger_record_loaded(Connection *target, const char *pipeline, GError **error)
{
    return ledger_record_stage(target, pipeline, LEDGER_FOLLOWING, error);
}

/* It is made only when it is needed, so that other pipelines need no right to it. */
bool ledger_journal_create(Connection *target, GError **error)
{
    return ledger_query(target,
                        "CREATE TABLE IF NOT EXISTS @journal (pipeline varchar(63) NOT NULL,"
                        " place bigint NOT NULL, number bigint NOT NULL, statement text NOT NULL,"
                        " PRIMARY KEY (pipeline, place))",
                        NULL, NULL, error);
}

bool ledger_journal_add(Connection *target, const char *pipeline, unsigned place, unsigned number,
                        const char *statement, GError **error)
{
    g_autofree char *sql =
        g_strdup_printf("INSERT INTO @journal VALUES ($1, %u, %u, $2)", place, number);
    return ledger_query(target, sql, PARAMETERS(pipeline, statement), NULL, error);
}

bool ledger_journal_read(Connection *target, const char *pipeline, GPtrArray *rows, GError **error)
{
    bool exists;
    return target->driver->sql->has_own_table(target, "journal", &exists, error) &&
           (!exists ||
            ledger_query(
                target,
                "SELECT place, number, statement FROM @journal WHERE pipeline = $1 ORDER BY 1",
                PARAMETERS(pipeline), rows, error));
}

bool ledger_journal_remove(Connection *target, const char *pipeline, const char *place,
                           GError **error)
{
    return ledger_query(target, "DELETE FROM @journal WHERE pipeline = $1 AND place = $2",
                        PARAMETERS(pipeline, place), NULL, error);
}

bool ledger_list(Connection *target, const char *source, GPtrArray *pipelines, GError **error)
{
    g_autoptr(GPtrArray) rows = rows_new();
    bool exists;
    if (!ledger_exists(target, &exists, error) ||
        (exists && !ledger_query(target, "SELECT pipeline FROM @pipelines WHERE source = $1",
                                 PARAMETERS(source), rows, error)))
        return false;
    for (unsigned i = 0; i < rows->len; i++)
        strings_add(pipelines, "%s", *(char **)rows->pdata[i]);
    return true;
}

static bool for_each_table(Connection *target, const char *format, const char *const *parameters,
                           GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(definitions); i++) {
        g_autofree char *text = g_strdup_printf(format, definitions[i][0]);
        if (!ledger_query(target, text, parameters, NULL, error))
            return false;
    }
    return true;
}

bool ledger_remove(Connection *target, const char *pipeline, GError **error)
{
    const SqlOps *sql = target->driver->sql;
    g_autoptr(GPtrArray) others = rows_new();
    bool exists;
    if (!ledger_exists(target, &exists, error))
        return false;
    if (!exists)
        return true;
    bool journal;
    if (!sql->has_own_table(target, "journal", &journal, error) || !sql->begin(target, error) ||
        (journal && !ledger_query(target, "DELETE FROM @journal WHERE pipeline = $1",
                                  PARAMETERS(pipeline), NULL, error)) ||
        !for_each_table(target, "DELETE FROM @%s WHERE pipeline = $1", PARAMETERS(pipeline),
                        error) ||
        !ledger_query(target, "SELECT pipeline FROM @pipelines", NULL, others, error))
        return false;
    if (!others->len &&
        ((journal && !ledger_query(target, "DROP TABLE @journal", NULL, NULL, error)) ||
         !for_each_table(target, "DROP TABLE @%s", NULL, error) ||
         (sql->drop_own_space && !sql->drop_own_space(target, error))))
        return false;
    return sql->commit(target, COMMIT_DURABLE, error);
}
