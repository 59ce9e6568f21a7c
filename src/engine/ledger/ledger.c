/* The ledger as a whole, and each pipeline's row in it. */
#include "engine/ledger/ledger_parts.h"

static char *format_number(uint64_t number)
{
    return g_strdup_printf("%" G_GINT64_FORMAT, (int64_t)number);
}

Ledger *ledger_new(void)
{
    Ledger *ledger = g_new0(Ledger, 1);
    ledger->tables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    ledger->followed = g_hash_table_new(NULL, NULL);
    ledger->steps = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return ledger;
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
    if (ledger_number(row[0]) >= LEDGER_SWITCHING) {
        error_set(error, ERROR_FAILED, "a cutover has switched the target, or has begun to");
        return error_hint(error, "run `lockstep cutover` again to finish it");
    }
    ledger->loaded = ledger_number(row[0]);
    ledger->position =
        (Position){ledger_number(row[1]), ledger_number(row[2]), ledger_number(row[3])};
    return ledger->loaded || ledger_read_steps(target, pipeline, ledger, error);
}

Ledger *ledger_read(Connection *target, const char *pipeline, GError **error)
{
    g_autoptr(Ledger) ledger = ledger_new();
    bool exists;
    if (!ledger_exists(target, &exists, error) ||
        (exists && pipeline && !read_pipeline(target, pipeline, ledger, error)) ||
        (exists && !ledger_read_tables(target, pipeline, ledger, error)))
        return NULL;
    return g_steal_pointer(&ledger);
}

bool ledger_read_stage(Connection *target, const char *pipeline, LedgerStage *stage, GError **error)
{
    g_autoptr(GPtrArray) rows = rows_new();
    bool exists;
    if (!ledger_exists(target, &exists, error) ||
        (exists && !ledger_query(target, "SELECT loaded FROM @pipelines WHERE pipeline = $1",
                                 PARAMETERS(pipeline), rows, error)))
        return false;
    *stage = rows->len ? (LedgerStage)ledger_number(*(char **)rows->pdata[0]) : LEDGER_ABSENT;
    return true;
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

bool ledger_claim(Connection *target, const Job *job, Position start, GError **error)
{
    return ledger_create(target, error) &&
           ledger_start(target, job->pipeline, job_source_server(job), start, error) &&
           ledger_claim_tables(target, job, error);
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
