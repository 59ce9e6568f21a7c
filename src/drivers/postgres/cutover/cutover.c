/* Decides from the target's catalog which of the source's schema it still lacks. */
#include "drivers/postgres/cutover/cutover.h"

/* A transaction keeps these locks to its end, prepared or not, and any role sees them. */
static const char WRITER[] =
    "SELECT format('%s has written %s', coalesce('the open transaction of process ' || pid,"
    " 'a prepared transaction'), relation::regclass) FROM pg_locks"
    " WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    " AND relation = ANY ($1::oid[]) AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')"
    " LIMIT 1";

static bool find_writer(Connection *source, const GPtrArray *tables, char **writer, GError **error)
{
    g_autofree char *ids = pg_table_ids(tables);
    g_autoptr(PGresult) found = pg_query(pg_of(source), WRITER, PG_PARAMETERS(ids), error);
    *writer = found && PQntuples(found) ? g_strdup(PQgetvalue(found, 0, 0)) : NULL;
    return found != NULL;
}

/* Each with the words that come before its name in the statement that makes it. */
static const char *const kinds[] = {"ADD CONSTRAINT", "TRIGGER", "CREATE RULE", "CREATE POLICY"};
static const char *const nouns[] = {NULL, "trigger", "rule", "policy"};
/* The last column is true for what can be dropped by itself. */
static const char ATTACHED[] =
    "SELECT kind, nspname, relname, name, own FROM"
    " (SELECT 0, conrelid, conname, false FROM pg_constraint"
    " UNION ALL SELECT 1, tgrelid, tgname, tgparentid = 0 FROM pg_trigger WHERE NOT tgisinternal"
    " UNION ALL SELECT 2, ev_class, rulename, true FROM pg_rewrite"
    " UNION ALL SELECT 3, polrelid, polname, true FROM pg_policy) a (kind, relation, name, own)"
    " JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace"
    " WHERE " PG_USER_SCHEMA;

typedef struct {
    Handover *handover;
    bool bypasses;
    GHashTable *attached, *wanted; /* sets of attachment_key: the target's, and the source's */
} Planner;

static const char *attachment_key(int64_t kind, const char *schema, const char *table,
                                  const char *name)
{
    return spell("%d %s %s", (int)kind, pg_quote_qualified(schema, table), name);
}

static const char *drop_attached(int64_t kind, const Route *route, const char *name)
{
    return spell("DROP %s %s ON %s;", nouns[kind], pg_quote_name(name), pg_quote_target(route));
}

/* Whether the step makes a constraint, trigger, rule or policy that its table lacks. One that is
 * outdated is dropped here, and so lacks too; apply has kept the constraints up to date. */
static bool is_lacking(const Planner *planner, const Step *step, const Route *route)
{
    for (size_t kind = 0; kind < G_N_ELEMENTS(kinds); kind++) {
        const char *rest = sql_find(step->sql, kinds[kind]);
        if (!rest || (kind == 1 && !sql_skip(step->sql, "CREATE")))
            continue;
        g_autofree char *name = token_unquote(sql_token(rest));
        const char *key =
            attachment_key((int64_t)kind, route->target_schema, route->target_name, name);
        g_hash_table_add(planner->wanted, (char *)key);
        if (!g_hash_table_contains(planner->attached, key))
            return true;
        if (!step->changed || !nouns[kind])
            return false;
        handover_add(planner->handover, WHEN_SWITCH, step->label,
                     drop_attached((int64_t)kind, route, name));
        return true;
    }
    return false;
}

static Chore *add_whole(Handover *handover, const Step *step, const char *verb)
{
    Chore *chore = handover_add_step(handover, WHEN_SWITCH, step, verb);
    strings_extend(chore->extras, step->extras);
    return chore;
}

/* `key` is from the constraint's name to its end. Another engine's may not suit its columns. */
static void add_unvalidated(const Planner *planner, const Step *step, const Route *route,
                            const char *key)
{
    const char *table = pg_quote_target(route);
    g_autofree char *name = token_text(sql_token(key));
    g_autofree char *label = pg_quote_literal(step->label);
    g_autofree char *sql =
        pg_do_block("BEGIN ALTER TABLE %s ADD CONSTRAINT%s NOT VALID;"
                    " EXCEPTION WHEN invalid_foreign_key OR datatype_mismatch THEN"
                    " " PG_WARN_NOT_CARRIED " END",
                    table, key, label);
    bool own = route == step->route;
    Chore *chore = own ? add_whole(planner->handover, step, "create")
                       : handover_add_step(planner->handover, WHEN_SWITCH, step, NULL);
    chore->sql = intern(sql);
    chore = handover_add(planner->handover, WHEN_AFTER, spell("the validation of %s", step->label),
                         spell("ALTER TABLE %s VALIDATE CONSTRAINT %s;", table, name));
    chore->action = own ? spell("validate %s", step->label) : NULL;
    chore->manual = chore->sql;
}

/* A partitioned table cannot have an unvalidated key, but takes over its partitions' valid ones. */
static void add_foreign_key(const Planner *planner, const Step *step)
{
    Handover *handover = planner->handover;
    const char *start = sql_find(step->sql, "ADD CONSTRAINT");
    g_autofree char *key = g_strndup(start, sql_statement_end(start) - 1 - start);
    if (sql_find(key, "NOT VALID") || sql_find(key, "NOT ENFORCED")) {
        add_whole(handover, step, "create");
        return;
    }
    for (unsigned i = 0; step->route->whole->partitioned && i < handover->routes->len; i++) {
        const Route *leaf = handover->routes->pdata[i];
        if (!leaf->structure_only && is_partition_of(leaf->whole, step->route->whole) &&
            is_lacking(planner, step, leaf))
            add_unvalidated(planner, step, leaf, key);
    }
    if (!step->route->whole->partitioned) {
        add_unvalidated(planner, step, step->route, key);
        return;
    }
    Chore *chore = handover_add_step(handover, WHEN_AFTER, step, "validate");
    chore->table = NULL;
    chore->manual = chore->sql;
}

/* Readers wait for the rows, where otherwise they would fail. Setting the owner takes the lock. */
static void add_refresh(Handover *handover, const Step *step)
{
    const char *start = sql_find(step->sql, "REFRESH MATERIALIZED VIEW");
    g_autofree char *name = g_strndup(start, sql_statement_end(start) - 1 - start);
    g_autofree char *literal = pg_quote_literal(g_strstrip(name));
    g_autofree char *label = pg_quote_literal(step->label);
    g_autofree char *lock = pg_do_block(
        "BEGIN EXECUTE format('ALTER MATERIALIZED VIEW %%s OWNER TO %%s', oid::regclass,"
        " relowner::regrole) FROM pg_class WHERE oid = %s::regclass; END",
        literal);
    g_autofree char *refresh = pg_do_block(
        "BEGIN %s EXCEPTION WHEN data_exception OR integrity_constraint_violation OR plpgsql_error"
        " THEN " PG_WARN_NOT_CARRIED " END",
        step->sql, label);
    handover_add(handover, WHEN_LOCK, step->label, lock);
    handover_add(handover, WHEN_REFRESH, step->label, refresh)->action =
        spell("refresh %s", step->label);
}

/* Roles may have been made, and rights given, since the load. */
static void add_rights(Handover *handover, const Step *step)
{
    Chore *chore = NULL;
    for (unsigned i = 0; i < step->extras->len; i++) {
        const char *sql = step->extras->pdata[i];
        if (sql_skip(sql, "COMMENT") || sql_skip(sql, "SECURITY LABEL"))
            continue;
        chore = chore ?: handover_add(handover, WHEN_SWITCH, step->label, "");
        strings_add(chore->extras, "%s", sql);
    }
}

static void add_surplus(const Planner *planner, const PGresult *found)
{
    Handover *handover = planner->handover;
    g_autoptr(GHashTable) made = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; handover->same_engine && i < handover->routes->len; i++) {
        Route *route = handover->routes->pdata[i];
        if (route->create)
            g_hash_table_insert(
                made, (char *)attachment_key(0, route->target_schema, route->target_name, ""),
                route);
    }
    for (int row = 0; row < PQntuples(found); row++) {
        int64_t kind = pg_integer(found, row, 0);
        const char *schema = PQgetvalue(found, row, 1), *table = PQgetvalue(found, row, 2),
                   *name = PQgetvalue(found, row, 3);
        const Route *route = g_hash_table_lookup(made, attachment_key(0, schema, table, ""));
        if (route && pg_bool(found, row, 4) &&
            !g_hash_table_contains(planner->wanted, attachment_key(kind, schema, table, name)))
            handover_add_surplus(
                handover,
                spell("%s %s.%s %s", nouns[kind], route->whole->schema, route->whole->name, name),
                drop_attached(kind, route, name));
    }
}

/* What belongs to no table is passed over by `run` if it exists. It keeps its owner and grants
 * unless lockstep made the `whole` schema. */
static void add_step(const Planner *planner, const Step *step, bool whole)
{
    Handover *handover = planner->handover;
    if (step->phase == PHASE_REFRESH) {
        add_refresh(handover, step);
    } else if (step->phase == PHASE_CUTOVER) {
        Chore *chore = add_whole(handover, step, "set up");
        if (handover->returns || sql_skip(step->sql, "ALTER PUBLICATION"))
            chore->table = NULL;
        handover->final = true;
    } else if (!step->route) {
        if (*step->sql && handover->same_engine)
            add_whole(handover, step, NULL);
        if (pg_add_renewal(handover, step) || whole)
            add_rights(handover, step);
    } else if (step->phase == PHASE_TABLES) {
        pg_add_renewal(handover, step);
        if (step->route->create)
            add_rights(handover, step);
    } else if (step->phase == PHASE_TRIGGERS && is_lacking(planner, step, step->route)) {
        if (sql_skip(step->sql, "ALTER TABLE"))
            add_foreign_key(planner, step);
        else
            add_whole(handover, step, "create");
        handover->final |= !planner->bypasses;
    } else if (sql_skip(step->sql, "CREATE POLICY") && is_lacking(planner, step, step->route)) {
        add_whole(handover, step, "create");
    }
}

static bool plan(Connection *target, Handover *handover, GError **error)
{
    g_autoptr(PGresult) found = pg_query(pg_of(target), ATTACHED, NULL, error);
    if (!found)
        return false;
    g_autoptr(GHashTable) attached = g_hash_table_new(NULL, NULL),
                          wanted = g_hash_table_new(NULL, NULL);
    for (int row = 0; row < PQntuples(found); row++)
        g_hash_table_add(
            attached, (char *)attachment_key(pg_integer(found, row, 0), PQgetvalue(found, row, 1),
                                             PQgetvalue(found, row, 2), PQgetvalue(found, row, 3)));
    bool whole = true;
    for (unsigned i = 0; i < handover->routes->len; i++)
        whole &= ((const Route *)handover->routes->pdata[i])->create;
    pg_add_sequence_renames(handover);
    Planner planner = {handover, target->bypasses_triggers, attached, wanted};
    for (unsigned i = 0; i < handover->script->steps->len; i++) {
        const Step *step = handover->script->steps->pdata[i];
        if (step->phase != PHASE_SEQUENCES && handover_covers(handover, step))
            add_step(&planner, step, whole);
    }
    add_surplus(&planner, found);
    pg_add_counter_defaults(handover);
    return true;
}

const CutoverOps pg_cutover_ops = {
    .find_writer = find_writer,
    .read_grants = pg_read_grants,
    .settings = "SET lock_timeout = '" PG_LOCK_TIMEOUT "'",
    .plan = plan,
    .grant = pg_grant,
};
