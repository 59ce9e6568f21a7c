/* Preflight on a source. Nothing here changes anything. */
#include "drivers/postgres/source/source.h"

/* One slot and sender carry the stream; another pair gives each snapshot its cut. */
enum {
    SLOTS_NEEDED = 2,
    NAMES_SHOWN = 10
};

static const char server_sql[] =
    "SELECT current_setting('wal_level'), pg_is_in_recovery(), " PG_WOULD_BE_STANDBY ","
    " current_setting('max_replication_slots'), (SELECT count(*) FROM pg_replication_slots),"
    " current_setting('max_wal_senders'), (SELECT count(*) FROM pg_stat_replication),"
    " has_database_privilege(current_database(), 'CREATE'), quote_ident(current_database()),"
    " quote_ident(current_user), current_setting('max_slot_wal_keep_size'),"
    " nullif(current_setting('idle_replication_slot_timeout', true), '0'),"
    " EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1)";

enum {
    SERVER_WAL_LEVEL,
    SERVER_IN_RECOVERY,
    SERVER_WOULD_BE_STANDBY,
    SERVER_SLOTS, /* the limit; the next has how many are in use */
    SERVER_SENDERS = SERVER_SLOTS + 2,
    SERVER_MAY_CREATE = SERVER_SENDERS + 2,
    SERVER_DATABASE,
    SERVER_ROLE,
    SERVER_WAL_LIMIT,
    SERVER_IDLE_LIMIT,
    SERVER_HAS_SLOT,
};

static void check_free(Report *report, const PGresult *result, int field, const char *setting)
{
    int64_t limit = pg_integer(result, 0, field), used = pg_integer(result, 0, field + 1);
    if (limit - used < SLOTS_NEEDED)
        problem_fix(report_problem(report,
                                   "the source's %s is %d with %d in use, and lockstep needs %d",
                                   setting, (int)limit, (int)used, SLOTS_NEEDED),
                    "ALTER SYSTEM SET %s = %d; then restart the server", setting,
                    (int)used + SLOTS_NEEDED + 8);
}

static bool note_failover(PgConnection *pg, Report *report, GError **error)
{
    g_autoptr(PGresult) result = pg_query(
        pg,
        "SELECT current_setting('synchronized_standby_slots', true) <> '',"
        " EXISTS (SELECT FROM pg_replication_slots WHERE slot_type = 'physical') OR EXISTS ("
        "  SELECT FROM pg_stat_replication WHERE pid NOT IN (SELECT active_pid"
        "  FROM pg_replication_slots WHERE active))",
        NULL, error);
    if (!result || !pg_bool(result, 0, 1))
        return result != NULL;
    if (pg->version < PG_FAILOVER_VERSION)
        strings_add(report->notes,
                    "before PostgreSQL 17 a standby cannot take over lockstep's slot: after a "
                    "failover, `lockstep sync --recover` must load again");
    else
        strings_add(
            report->notes,
            "for the pipeline to survive a failover, the standby needs sync_replication_slots, "
            "hot_standby_feedback, primary_slot_name and a dbname in primary_conninfo%s",
            pg_bool(result, 0, 0)
                ? ""
                : "; and the source must name the standby's slot in synchronized_standby_slots");
    return true;
}

static void check_settings(const PGresult *server, Report *report)
{
    const char *level = PQgetvalue(server, 0, SERVER_WAL_LEVEL);
    const char *role = PQgetvalue(server, 0, SERVER_ROLE);
    if (!g_str_equal(level, "logical"))
        problem_fix(report_problem(report, "the source's wal_level is %s, not logical", level),
                    "ALTER SYSTEM SET wal_level = logical; then restart the server (on a managed "
                    "service, turn on logical replication in its settings)");
    if (pg_bool(server, 0, SERVER_IN_RECOVERY))
        problem_fix(report_problem(report, "the source is a standby"),
                    "connect to its primary, or use `lockstep copy`");
    if (pg_bool(server, 0, SERVER_WOULD_BE_STANDBY))
        problem_fix(report_problem(report, "the source's synchronous_standby_names would make "
                                           "lockstep a synchronous standby"),
                    PG_STANDBY_FIX);
    /* A pipeline that has its slot is among those in use, and waits for a second if it must. */
    if (!pg_bool(server, 0, SERVER_HAS_SLOT)) {
        check_free(report, server, SERVER_SLOTS, "max_replication_slots");
        check_free(report, server, SERVER_SENDERS, "max_wal_senders");
    }
    if (!pg_bool(server, 0, SERVER_MAY_CREATE))
        problem_fix(
            report_problem(report, "role %s may not create a publication on the source", role),
            "GRANT CREATE ON DATABASE %s TO %s;", PQgetvalue(server, 0, SERVER_DATABASE), role);
}

static void note_risks(const PGresult *server, Report *report)
{
    const char *limit = PQgetvalue(server, 0, SERVER_WAL_LIMIT);
    strings_add(report->notes,
                "a published table cannot be made unlogged; and if it loses its primary key while "
                "the pipeline is stopped, its updates fail until `sync` or `teardown` runs");
    if (g_str_equal(limit, "-1"))
        strings_add(report->notes, "while the pipeline is stopped the source keeps all WAL for it, "
                                   "until `lockstep teardown`");
    else
        strings_add(report->notes,
                    "if the pipeline falls %s of WAL behind (max_slot_wal_keep_size),"
                    " it must load again",
                    limit);
    if (!PQgetisnull(server, 0, SERVER_IDLE_LIMIT))
        strings_add(report->notes,
                    "if the pipeline is stopped for %s (idle_replication_slot_timeout),"
                    " it must load again",
                    PQgetvalue(server, 0, SERVER_IDLE_LIMIT));
}

static bool check_server(PgConnection *pg, const char *pipeline, Report *report, GError **error)
{
    g_autoptr(PGresult) server = pg_query(pg, server_sql, PG_PARAMETERS(pipeline), error);
    if (!server)
        return false;
    check_settings(server, report);
    note_risks(server, report);

    /* Managed services grant replication in their own ways, so just try. */
    const char *role = PQgetvalue(server, 0, SERVER_ROLE);
    g_autoptr(GError) cause = NULL;
    g_autoptr(PgConnection) replication = pg_connect_replication(pg, &cause);
    if (error_is(cause, ERROR_STOPPED) ||
        (error_is(cause, ERROR_RETRY) && pg_bool(server, 0, SERVER_HAS_SLOT)))
        return error_pass(error, &cause);
    if (!replication)
        problem_fix(
            report_problem(report, "%.*s", (int)strcspn(cause->message, "\n"), cause->message),
            "ALTER ROLE %s REPLICATION; (on Amazon RDS, GRANT rds_replication TO %s;)", role, role);
    return note_failover(pg, report, error);
}

/* For each table: its name, the role, its schema, then a field for each entry of table_checks. */
// clang-format off
static const char tables_sql[] =
    "SELECT c.oid::regclass, quote_ident(current_user), c.relnamespace::regnamespace,"
    " NOT has_schema_privilege(c.relnamespace, 'USAGE'), NOT has_table_privilege(c.oid, 'SELECT'),"
    " row_security_active(c.oid), f.followed AND NOT pg_has_role(c.relowner, 'USAGE'),"
    " f.followed AND (c.relreplident = 'f' OR f.widened) AND EXISTS ("
    "  SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v' AND NOT attisdropped),"
    " f.widened AND c.oid IN (SELECT prrelid FROM pg_publication_rel r JOIN pg_publication p"
    "  ON p.oid = prpubid WHERE (pubupdate OR pubdelete) AND to_jsonb(r) ->> 'prattrs' IS NOT NULL"
    "  UNION SELECT relid FROM pg_publication p, pg_get_publication_tables(pubname::text)"
    "  WHERE (pubupdate OR pubdelete) AND to_jsonb(p) ->> 'pubgencols' = 'n' AND relid IN ("
    "   SELECT attrelid FROM pg_attribute WHERE attgenerated = 's' AND NOT attisdropped)),"
    " f.widened FROM pg_class c, LATERAL (SELECT c.oid = ANY ($2::oid[]),"
    "  c.oid = ANY ($2::oid[]) AND " PG_WANTS_FULL_IDENTITY("$3") ") f(followed, widened)"
    " WHERE c.oid = ANY ($1::oid[]) ORDER BY 1";
// clang-format on

static const PgTableCheck table_checks[] = {
    {"role %2 may not use schema %3 on the source", "GRANT USAGE ON SCHEMA %3 TO %2;"},
    {"role %2 may not read %1 on the source", "GRANT SELECT ON %1 TO %2;"},
    {"row-level security would hide rows of %1 from role %2", "ALTER ROLE %2 BYPASSRLS;"},
    {"role %2 does not own %1 on the source, and so cannot publish it",
     "make %2 a member of the table's owner, or ALTER TABLE %1 OWNER TO %2;"},
    {"%1 has a virtual generated column and needs REPLICA IDENTITY FULL: once it is published, "
     "the application's updates would fail",
     "give it a primary key, REPLICA IDENTITY DEFAULT, no filter and no load by hand, or leave it "
     "out with --exclude-table"},
    {"%1 needs REPLICA IDENTITY FULL, and another publication has only some of its columns: the "
     "application's updates would fail",
     "publish all its columns there, or leave it out with --exclude-table"},
};

static void note_full_identities(const PGresult *result, int field, Report *report)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (int row = 0; row < PQntuples(result); row++)
        if (pg_bool(result, row, field))
            g_ptr_array_add(names, PQgetvalue(result, row, 0));
    g_autofree char *list = strings_summary(names, NAMES_SHOWN);
    if (names->len)
        strings_add(
            report->notes,
            "set to REPLICA IDENTITY FULL while they lack a usable primary key, have a filter or "
            "await a load by hand (a brief exclusive lock, and more WAL for each update): %s",
            list);
}

bool pg_check_source(Connection *connection, const Intent *intent, Report *report, GError **error)
{
    PgConnection *pg = pg_of(connection);
    g_autoptr(GPtrArray) read = g_ptr_array_new();
    for (unsigned i = 0; i < intent->routes->len; i++) {
        const Route *route = intent->routes->pdata[i];
        if ((intent->with_data && !route->structure_only) ||
            (intent->with_schema && intent->native_schema))
            g_ptr_array_add(read, route->whole);
    }
    g_autoptr(GPtrArray) followed = pg_published_tables(intent->routes);
    g_autofree char *read_ids = pg_table_ids(read), *followed_ids = pg_table_ids(followed);
    g_autofree char *filtered_ids = pg_filtered_ids(intent->routes);
    if (g_strcmp0(PQparameterStatus(pg->handle, "server_encoding"), "SQL_ASCII") == 0)
        strings_add(
            report->notes,
            "the source's encoding is SQL_ASCII: text that is not UTF-8 will stop lockstep");
    if (intent->pipeline && !check_server(pg, intent->pipeline, report, error))
        return false;
    g_autoptr(PGresult) result = pg_query(
        pg, tables_sql,
        PG_PARAMETERS(read_ids, intent->pipeline ? followed_ids : "{}", filtered_ids), error);
    if (!result)
        return false;
    pg_report_table_checks(result, table_checks, G_N_ELEMENTS(table_checks), report);
    note_full_identities(result, PQnfields(result) - 1, report);
    return pg_schema_check(pg, intent, report, error) &&
           (!intent->pipeline ||
            pg_prepare_statements(pg, intent->pipeline, intent->routes, report->statements, error));
}
