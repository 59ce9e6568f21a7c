/* Reads a lockstep slot's changes through a temporary copy of it.
 *
 * The stream does not show that a table was published all the while, nor that its definition stayed
 * as it is. With no pipeline to vouch for that, the catalog's rows must be older than a horizon: a
 * transaction number below which all had ended by the slot's position. The slot's catalog_xmin is
 * one. But a new slot inherits that from the server's oldest, so a message at its start gives a
 * closer one, along with the partitions there were, since dropping one leaves no row behind. */
#include "drivers/postgres/source/source.h"

#define START_PREFIX "lockstep-start"
#define FAMILY                                                                                     \
    "c.oid || '=' || encode(substr(sha256(textsend(ARRAY(SELECT inhrelid FROM pg_inherits"         \
    " WHERE inhparent = c.oid ORDER BY 1)::text)), 1, 8), 'hex') || ' '"

char *pg_describe_start(PgConnection *pg, const char *pipeline, GError **error)
{
    g_autoptr(PGresult) result =
        pg_query(pg,
                 "SELECT concat($1::text, ' ', pg_snapshot_xmax(pg_current_snapshot())::xid, ' ',"
                 " (SELECT string_agg(" FAMILY ", '') FROM pg_class c WHERE relkind = 'p'))",
                 PG_PARAMETERS(pipeline), error);
    return result ? g_strdup(PQgetvalue(result, 0, 0)) : NULL;
}

bool pg_mark_start(PgConnection *pg, const char *description, GError **error)
{
    g_autoptr(PGresult) result =
        pg_query(pg,
                 "SELECT pg_logical_emit_message(true, '" START_PREFIX "', $1::text),"
                 " set_config('synchronous_commit', 'local', true)",
                 PG_PARAMETERS(description), error);
    return result != NULL;
}

/* The copy's catalog_xmin, and what follows the pipeline's name in the message, if the copy still
 * has that ahead of it. */
static PGresult *read_horizons(PgConnection *replication, const char *copy, const char *pipeline,
                               GError **error)
{
    enum {
        CONTENT_AT = 1 + 1 + 1 + 8 + sizeof START_PREFIX + 4,
        SEARCHED_BYTES = 16 << 20,
    };
    g_autofree char *slot = pg_quote_literal(copy), *name = pg_quote_literal(pipeline);
    g_autofree char *sql = g_strdup_printf(
        "SELECT catalog_xmin, (SELECT encode(substr(data, %d + length(%s)), 'escape')"
        " FROM pg_logical_slot_peek_binary_changes(slot_name, confirmed_flush_lsn + %d, NULL,"
        "  'proto_version', '1', 'publication_names', %s, 'messages', 'true')"
        " WHERE get_byte(data, 0) = ascii('M') AND position(textsend('" START_PREFIX
        "') IN data) = 11"
        "  AND position(textsend(%s || ' ') IN data) = %d LIMIT 1)"
        " FROM pg_replication_slots WHERE slot_name = %s",
        CONTENT_AT, name, SEARCHED_BYTES, name, name, CONTENT_AT, slot);
    return pg_query(replication, sql, NULL, error);
}

/* A row's xmin stays when it is frozen, so one from before a wraparound may seem recent. */
#define RECENT(row) "age(" row ".xmin) BETWEEN 0 AND (SELECT age FROM horizon)"

// clang-format off
static const char obstacle_sql[] =
    "WITH RECURSIVE " PG_TYPE_PARTS("attrelid = ANY ($2::oid[])") ","
    " horizon(age) AS (SELECT least(age($3::xid), age(nullif(split_part($4, ' ', 2), '')::xid))),"
    " altered(type) AS (SELECT root FROM parts JOIN pg_type t ON t.oid = part"
    "  WHERE EXISTS (SELECT FROM pg_enum e WHERE enumtypid = part AND " RECENT("e") ")"
    "  OR EXISTS (SELECT FROM pg_attribute a WHERE attrelid = typrelid AND " RECENT("a") "))"
    "SELECT * FROM (SELECT c.oid::regclass, CASE"
    " WHEN EXISTS (SELECT FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0"
    "   AND (" RECENT("a") " OR atttypid IN (SELECT type FROM altered)))"
    "  OR EXISTS (SELECT FROM pg_type t WHERE t.oid = reltype AND " RECENT("t") ")"
    "  OR relispartition AND EXISTS (SELECT FROM pg_inherits i WHERE inhrelid = c.oid"
    "   AND " RECENT("i") ")"
    "  THEN 'may have been created, renamed or altered since'"
    " WHEN relkind = 'p' THEN CASE WHEN strpos($4, ' ' || " FAMILY ") = 0"
    "  THEN 'may have gained or lost partitions since' END"
    " WHEN NOT EXISTS (SELECT FROM pg_publication p JOIN pg_publication_rel r ON prpubid = p.oid"
    "  WHERE pubname = $1 AND prrelid = c.oid AND NOT " RECENT("p") " AND NOT " RECENT("r")
    "  AND pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot"
    "  AND NOT jsonb_strip_nulls(to_jsonb(r)) ?| '{prqual,prattrs}')"
    "  THEN 'was not published for lockstep all the while' END"
    " FROM pg_class c WHERE c.oid = ANY ($2::oid[])) found(name, reason)"
    " WHERE reason IS NOT NULL ORDER BY name::text LIMIT 1";
// clang-format on

static bool prove_unchanged(PgConnection *pg, PgConnection *replication, const char *copy,
                            const char *pipeline, const GPtrArray *routes, GError **error)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (route->source || route->whole->partitioned)
            g_ptr_array_add(tables, route->whole);
    }
    g_autofree char *ids = pg_table_ids(tables);
    g_autoptr(PGresult) horizons = read_horizons(replication, copy, pipeline, error);
    g_autoptr(PGresult) obstacle =
        horizons ? pg_query(pg, obstacle_sql,
                            PG_PARAMETERS(pipeline, ids, PQgetvalue(horizons, 0, 0),
                                          PQgetvalue(horizons, 0, 1)),
                            error)
                 : NULL;
    if (!obstacle || !PQntuples(obstacle))
        return obstacle != NULL;
    error_set(error, ERROR_FAILED, "table %s %s", PQgetvalue(obstacle, 0, 0),
              PQgetvalue(obstacle, 0, 1));
    return error_hint(error, "take a later SCN, or leave the table out; or give the pipeline's "
                             "--home, which knows more closely when it changed");
}

/* Until a pipeline has gone on after a failover, an SCN may lie in WAL that this server never got.
 */
static bool check_history(PgConnection *replication, const char *copy, SlotState *state,
                          GError **error)
{
    Lsn fork;
    if (!pg_identify_system(replication, state, error) ||
        !pg_slot_verify(replication, copy, state->timeline, state->end, state, error) ||
        !pg_timeline_end(replication, state->timeline, 0, &fork, error))
        return false;
    if (fork < state->confirmed)
        return true;
    error_set(error, ERROR_FAILED, "the source has had a failover or a restore since");
    return error_hint(error, "let `lockstep sync` go on from this server first");
}

static ChangeReader *open_copy(PgConnection *pg, const char *pipeline, bool vouched,
                               const GPtrArray *routes, const LogPosition *from, GError **error)
{
    g_autoptr(PgConnection) replication = pg_connect_replication(pg, error);
    g_autofree char *copy = g_strdup_printf("lockstep_past_%08x", g_random_int());
    g_autofree char *original = pg_quote_literal(pipeline);
    if (!replication)
        return NULL;
    if (!pg_run(replication, error, "SELECT pg_copy_logical_replication_slot(%s, '%s', true)",
                original, copy)) {
        error_context(error, "cannot make a temporary copy of the replication slot %s", pipeline);
        return NULL;
    }
    SlotState state = {0};
    if (!check_history(replication, copy, &state, error) ||
        (!vouched && !prove_unchanged(pg, replication, copy, pipeline, routes, error)))
        return NULL;
    g_auto(Arena) arena = {0};
    LogPosition start =
        vouched ? *from : pg_log_position(&arena, from->csn, state.timeline, from->csn);
    return pg_stream_over(g_steal_pointer(&replication), intern(copy), intern(pipeline), routes,
                          &start, pg->base.known_at, error);
}

ChangeReader *pg_open_briefly(Connection *connection, const char *pipeline, const GPtrArray *routes,
                              const LogPosition *from, GError **error)
{
    PgConnection *pg = pg_of(connection);
    g_autoptr(ChangeReader) reader = open_copy(pg, pipeline, true, routes, from, error);
    g_autoptr(PGresult) dropped =
        reader ? pg_query(pg, "SELECT pg_drop_replication_slot($1)", PG_PARAMETERS(pipeline), error)
               : NULL;
    return dropped ? g_steal_pointer(&reader) : NULL;
}

ChangeReader *pg_look_back(Connection *connection, const char *pipeline, const GPtrArray *routes,
                           const LogPosition *from, GError **error)
{
    PgConnection *pg = pg_of(connection);
    if (pipeline)
        return open_copy(pg, pipeline, true, routes, from, error);
    g_autoptr(PGresult) slots =
        pg_query(pg,
                 "SELECT slot_name, confirmed_flush_lsn - '0/0' FROM pg_replication_slots"
                 " JOIN pg_publication ON pubname = slot_name WHERE slot_name ~ " PG_OWN_NAME
                 " AND database = current_database() AND wal_status <> 'lost'"
                 " AND confirmed_flush_lsn IS NOT NULL ORDER BY 2 DESC",
                 NULL, error);
    if (!slots)
        return NULL;
    g_autoptr(GError) cause = NULL;
    for (int row = 0; row < PQntuples(slots); row++) {
        if ((Csn)pg_integer(slots, row, 1) > from->csn)
            continue;
        g_clear_error(&cause);
        ChangeReader *reader =
            open_copy(pg, PQgetvalue(slots, row, 0), false, routes, from, &cause);
        if (reader)
            return reader;
    }
    if (cause) {
        error_pass(error, &cause);
    } else if (PQntuples(slots)) {
        error_set(error, ERROR_GAP, "the source has its changes only from SCN %s on",
                  PQgetvalue(slots, PQntuples(slots) - 1, 1));
        error_hint(
            error,
            "give the pipeline's --home, whose trail may reach further; or take a later SCN");
    } else {
        error_set(error, ERROR_GAP,
                  "PostgreSQL keeps past changes only for a pipeline, and this database has none");
        error_hint(error, "prepare one with `lockstep setup` or `lockstep sync`, give its tables "
                          "REPLICA IDENTITY FULL, and take an SCN from then on");
    }
    return NULL;
}
