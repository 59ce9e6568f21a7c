/* Replication slots and positions in the WAL. A transaction's CSN is the start of its commit
 * record plus one, so that an LSN between records, such as a slot's consistent point, is itself the
 * CSN of all that lies before it. The restart token is an LSN, and the epoch is the timeline. */
#include "drivers/postgres/source/source.h"

#include "base/log.h"

Lsn pg_parse_lsn(const char *text)
{
    char *slash;
    Lsn high = g_ascii_strtoull(text, &slash, 16);
    return *slash ? high << 32 | g_ascii_strtoull(slash + 1, NULL, 16) : 0;
}

LogPosition pg_log_position(Arena *arena, Csn csn, uint32_t timeline, Lsn restart)
{
    char *token = arena_alloc(arena, sizeof restart);
    store_be(token, restart, sizeof restart);
    return (LogPosition){csn, timeline, value_of(token, sizeof restart)};
}

Lsn pg_restart_lsn(const LogPosition *position)
{
    return position->token.size == sizeof(Lsn) ? load_be(position->token.data, sizeof(Lsn)) : 0;
}

static bool mention_old_transactions(PgConnection *pg, GError **error)
{
    g_autoptr(PGresult) result = pg_query(
        pg,
        "SELECT string_agg(who, ', ') FROM (SELECT 'process ' || pid FROM pg_stat_activity"
        " WHERE backend_xid IS NOT NULL AND coalesce(xact_start < now() - interval '5s', false)"
        " UNION ALL SELECT 'prepared transaction ' || gid FROM pg_prepared_xacts) old(who)",
        NULL, error);
    if (result && !PQgetisnull(result, 0, 0))
        log_info("waiting for open transactions on the source to end: %s",
                 PQgetvalue(result, 0, 0));
    return result != NULL;
}

char *pg_slot_statement(const PgConnection *pg, const char *name, bool temporary)
{
    return g_strdup_printf("CREATE_REPLICATION_SLOT %s %s", pg_quote_name(name),
                           temporary ? "TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT"
                           : pg->version >= PG_FAILOVER_VERSION
                               ? "LOGICAL pgoutput (SNAPSHOT 'nothing', FAILOVER true)"
                               : "LOGICAL pgoutput NOEXPORT_SNAPSHOT");
}

bool pg_slot_create(PgConnection *replication, const char *name, Lsn *consistent, char **snapshot,
                    GError **error)
{
    if (!mention_old_transactions(replication, error))
        return false;
    g_autofree char *sql = pg_slot_statement(replication, name, snapshot != NULL);
    g_autoptr(GError) cause = NULL;
    g_autoptr(PGresult) result = pg_query(replication, sql, NULL, &cause);
    if (!result) {
        if (snapshot && pg_error_is(cause, "53400")) /* other snapshots may have the free slots */
            cause->code = ERROR_RETRY;
        error_context(&cause, "cannot create the replication slot %s", name);
        return error_pass(error, &cause);
    }
    *consistent = pg_parse_lsn(PQgetvalue(result, 0, 1));
    if (snapshot)
        *snapshot = g_strdup(PQgetvalue(result, 0, 2));
    return true;
}

/* Amid a failover, the address may lead to a server that is yet to be promoted. */
static bool require_primary(const PgConnection *pg, GError **error)
{
    if (!pg_is_standby(pg->handle))
        return true;
    error_set(error, ERROR_RETRY, "the source is a standby");
    return error_hint(error,
                      "promote it, or give the primary to `lockstep sync NEW-SOURCE TARGET`");
}

enum {
    SLOT_CONFIRMED,
    SLOT_WAL_END,  /* durable */
    SLOT_RETAINED, /* bytes */
    SLOT_WOULD_BE_STANDBY,
    SLOT_LOST,
    SLOT_RESTART,
    SLOT_TEMPORARY,
    SLOT_FAILOVER, /* NULL before the version that has it */
};

/* ERROR_GAP if the slot is gone. */
static PGresult *read_slot(PgConnection *pg, const char *name, GError **error)
{
    if (!require_primary(pg, error))
        return NULL;
    g_autofree char *literal = pg_quote_literal(name);
    g_autofree char *sql = g_strdup_printf(
        "SELECT confirmed_flush_lsn, pg_current_wal_flush_lsn(),"
        " pg_current_wal_lsn() - restart_lsn, " PG_WOULD_BE_STANDBY
        ", wal_status = 'lost', restart_lsn, temporary, %s"
        " FROM pg_replication_slots WHERE slot_name = %s AND database = current_database()",
        pg->version >= PG_FAILOVER_VERSION ? "failover" : "NULL", literal);
    g_autoptr(PGresult) result = pg_query(pg, sql, NULL, error);
    if (!result)
        return NULL;
    if (PQntuples(result) == 0)
        error_set(error, ERROR_GAP,
                  "the replication slot %s is gone from the source: it was dropped, or did not "
                  "survive a failover (which takes PostgreSQL 17 or later, with "
                  "sync_replication_slots on the standby)",
                  name);
    else if (pg_bool(result, 0, SLOT_LOST))
        error_set(error, ERROR_GAP,
                  "the source removed WAL that the replication slot %s still needed "
                  "(see max_slot_wal_keep_size%s)",
                  name, pg->version >= 180000 ? " and idle_replication_slot_timeout" : "");
    else
        return g_steal_pointer(&result);
    return NULL;
}

GArray *pg_read_history(PgConnection *replication, uint32_t current, GError **error)
{
    g_autofree char *sql = g_strdup_printf("TIMELINE_HISTORY %u", current);
    g_autoptr(PGresult) result = NULL;
    if (current > 1 && !(result = pg_query(replication, sql, NULL, error)))
        return NULL;
    GArray *history = g_array_new(FALSE, FALSE, sizeof(Timeline));
    g_auto(GStrv) lines = g_strsplit(result ? PQgetvalue(result, 0, 1) : "", "\n", -1);
    for (char **line = lines, *rest; *line; line++) {
        Timeline timeline = {.number = g_ascii_strtoull(*line, &rest, 10)};
        timeline.end = pg_parse_lsn(rest);
        if (timeline.number)
            g_array_append_val(history, timeline);
    }
    return g_array_append_vals(history, &(Timeline){current, CSN_NEVER}, 1);
}

bool pg_timeline_end(PgConnection *replication, uint32_t current, uint32_t timeline, Lsn *end,
                     GError **error)
{
    g_autoptr(GArray) history = pg_read_history(replication, current, error);
    *end = 0;
    for (unsigned i = 0; history && i + 1 < history->len; i++)
        if (!timeline || g_array_index(history, Timeline, i).number == timeline)
            *end = g_array_index(history, Timeline, i).end;
    return history != NULL;
}

bool pg_identify_system(PgConnection *replication, SlotState *state, GError **error)
{
    g_autoptr(PGresult) system = pg_query(replication, "IDENTIFY_SYSTEM", NULL, error);
    if (system)
        *state = (SlotState){.timeline = pg_integer(system, 0, 1),
                             .end = pg_parse_lsn(PQgetvalue(system, 0, 2))};
    return system != NULL;
}

bool pg_branch(Connection *connection, const LogPosition *from, Csn *branch, Csn *fork,
               GError **error)
{
    g_autoptr(PgConnection) replication = pg_connect_replication(pg_of(connection), error);
    SlotState state;
    if (!replication || !require_primary(replication, error) ||
        !pg_identify_system(replication, &state, error))
        return false;
    *branch = state.timeline;
    *fork = CSN_NEVER;
    return state.timeline == from->epoch ||
           pg_timeline_end(replication, state.timeline, from->epoch, fork, error);
}

bool pg_slot_verify(PgConnection *replication, const char *name, uint32_t timeline, Lsn from,
                    SlotState *state, GError **error)
{
    if (!require_primary(replication, error) || !pg_identify_system(replication, state, error))
        return false;
    Lsn end = state->end;
    if (state->timeline != timeline &&
        !pg_timeline_end(replication, state->timeline, timeline, &end, error))
        return false;
    if (from > end)
        return error_set(error, ERROR_GAP,
                         "the source lacks changes that were already captured: after a failover or "
                         "a restore, its WAL has them only up to " LSN_FORMAT ", not " LSN_FORMAT,
                         LSN_ARGUMENTS(end), LSN_ARGUMENTS(from));

    g_autoptr(PGresult) slot = read_slot(replication, name, error);
    if (!slot)
        return false;
    /* The server would start at its own position without a word. */
    state->confirmed = pg_parse_lsn(PQgetvalue(slot, 0, SLOT_CONFIRMED));
    state->restart = pg_parse_lsn(PQgetvalue(slot, 0, SLOT_RESTART));
    state->temporary = pg_bool(slot, 0, SLOT_TEMPORARY);
    if (state->confirmed > from)
        return error_set(error, ERROR_GAP,
                         "the replication slot %s is at " LSN_FORMAT
                         ", past this home's " LSN_FORMAT
                         ": it was advanced, made anew or read by something else",
                         name, LSN_ARGUMENTS(state->confirmed), LSN_ARGUMENTS(from));
    /* It may date from before the server's upgrade. */
    return state->temporary || *PQgetvalue(slot, 0, SLOT_FAILOVER) != 'f' ||
           pg_run(replication, error, "ALTER_REPLICATION_SLOT %s (FAILOVER true)",
                  pg_quote_name(name));
}

bool pg_barrier(Connection *connection, Csn *csn, GError **error)
{
    if (!require_primary(pg_of(connection), error))
        return false;
    g_autoptr(PGresult) result =
        pg_query(pg_of(connection),
                 "SELECT pg_logical_emit_message(true, '" PG_BARRIER_PREFIX "', ''),"
                 " set_config('synchronous_commit', 'local', true)",
                 NULL, error);
    *csn = result ? pg_parse_lsn(PQgetvalue(result, 0, 0)) : 0;
    return result != NULL;
}

bool pg_log_status(Connection *connection, const char *pipeline, LogStatus *status, GError **error)
{
    g_autoptr(PGresult) slot = read_slot(pg_of(connection), pipeline, error);
    if (!slot)
        return false;
    *status = (LogStatus){pg_parse_lsn(PQgetvalue(slot, 0, SLOT_WAL_END)),
                          MAX(pg_integer(slot, 0, SLOT_RETAINED), 0)};
    if (!pg_bool(slot, 0, SLOT_WOULD_BE_STANDBY))
        return pg_check_identities(pg_of(connection), pipeline, error);
    error_set(error, ERROR_FAILED,
              "the source would take lockstep for a synchronous standby, and count commits as safe "
              "that no standby has");
    return error_hint(error, PG_STANDBY_FIX);
}
