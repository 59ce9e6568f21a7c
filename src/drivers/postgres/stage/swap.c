/* The swap, in one transaction. */
#include "drivers/postgres/stage/stage.h"

/* Less than the server's deadlock_timeout, so that lockstep gives way and not a reader. */
#define LOCK_TIMEOUT "500ms"

/* Takes a table, a schema, and the types that the old tables had. Numbers the table's indexes,
 * sequences and staged types until their names are free there, and moves the types. */
static const char FREE_NAMES[] =
    "DECLARE t regclass := %s; space regnamespace := %s; old oid[] := %s;"
    " o record; n int; stem text; free text; rival regtype;"
    "BEGIN FOR o IN SELECT 'TABLE' kind, oid::regclass::text id, relname::text own,"
    "  relnamespace home FROM pg_class WHERE oid IN ("
    "   SELECT indexrelid FROM pg_index WHERE indrelid = t UNION"
    "   SELECT objid FROM pg_depend JOIN pg_sequence ON seqrelid = objid"
    "   WHERE classid = 1259 AND refclassid = 1259 AND refobjid = t)"
    "  UNION SELECT 'TYPE', y.oid::regtype::text, typname, typnamespace FROM pg_attribute"
    "   JOIN pg_type y ON y.oid = atttypid WHERE attrelid = t"
    "   AND starts_with(typnamespace::regnamespace::text, '" STAGE_PREFIX "') LOOP"
    " rival := to_regtype(format('%%s.%%I', space, o.own));"
    " IF o.kind = 'TYPE' AND rival = ANY (old) THEN BEGIN EXECUTE 'DROP TYPE ' || rival;"
    "  EXCEPTION WHEN dependent_objects_still_exist THEN NULL; END; END IF;"
    " free := o.own; stem := o.own; n := 1;"
    " WHILE octet_length(stem) > 58 LOOP stem := left(stem, -1); END LOOP;"
    " WHILE EXISTS (SELECT FROM (SELECT relnamespace, relname FROM pg_class UNION ALL"
    "   SELECT typnamespace, typname FROM pg_type WHERE o.kind = 'TYPE') x (home, name)"
    "   WHERE name = free::name AND (home = space OR n > 1 AND home = o.home))"
    " LOOP n := n + 1; free := stem || '_' || n; END LOOP;"
    " IF n > 1 THEN EXECUTE format('ALTER %%s %%s RENAME TO %%I', o.kind, o.id, free); END IF;"
    " IF o.kind = 'TYPE' THEN"
    "  EXECUTE format('ALTER TYPE %%s.%%I SET SCHEMA %%s', o.home::regnamespace, free, space);"
    " END IF; END LOOP; END";

/* Takes a table's OID and its heir's schema and name. If that is free, the old table gets it, so
 * that its dependents' definitions have it. */
static const char TAKE_NAME[] =
    "DECLARE t regclass := %u; space text := %s; name text := %s; BEGIN"
    " IF to_regclass(format('%%I.%%I', space, name)) IS NOT NULL THEN RETURN; END IF;"
    " EXECUTE format('ALTER TABLE %%s RENAME TO " STAGE_PREFIX "%%s', t, t::oid);"
    " EXECUTE format('ALTER TABLE %%s SET SCHEMA %%I', t, space);"
    " EXECUTE format('ALTER TABLE %%s RENAME TO %%I', t, name); END";

/* Takes a schema and a name. A view that has them gets another name, which is returned. */
static const char VIEW_ASIDE[] =
    "SELECT c.oid::regclass, (SELECT quote_ident(name) FROM generate_series(1, 1000) n,"
    "  concat(left(relname, 12 + (octet_length(relname) < 48)::int * 36), '_dropped',"
    "   '_' || nullif(n, 1)) name"
    "  WHERE to_regclass(format('%I.%I', $1::text, name)) IS NULL ORDER BY n LIMIT 1)"
    " FROM pg_class c WHERE c.oid = to_regclass(format('%I.%I', $1::text, $2::text))"
    " AND relkind IN ('v', 'm')";

/* The source has a table where it had a view. */
static bool move_view_aside(PgConnection *pg, const Route *route, GPtrArray *not_carried,
                            GError **error)
{
    g_autoptr(PGresult) view =
        pg_query(pg, VIEW_ASIDE, PG_PARAMETERS(route->target_schema, route->target_name), error);
    if (!view || !PQntuples(view))
        return view != NULL;
    const char *name = PQgetvalue(view, 0, 0), *aside = PQgetvalue(view, 0, 1);
    strings_add(not_carried, "view %s, which has made way for a table and is now called %s", name,
                aside);
    return pg_run(pg, error, "ALTER TABLE %s RENAME TO %s", name, aside);
}

static bool free_names(PgConnection *pg, const char *table, const char *schema, const char *types,
                       GError **error)
{
    g_autofree char *name = pg_quote_literal(table),
                    *space = pg_quote_literal(pg_quote_name(schema));
    g_autofree char *sql = pg_do_block(FREE_NAMES, name, space, types);
    return pg_run(pg, error, "%s", sql);
}

/* A copy, so that what depends on the old table passes to the new one as ever. Readers go on. */
static bool keep_rows(PgConnection *pg, const Swap *swap, GError **error)
{
    for (unsigned i = 0; i < swap->departures->len; i++) {
        const Departure *old = &g_array_index(swap->departures, Departure, i);
        const char *name = pg_quote_table(old->table);
        if (old->kept &&
            !pg_run(pg, error, "LOCK ONLY %s IN EXCLUSIVE MODE; CREATE TABLE %s AS TABLE ONLY %s",
                    name, pg_quote_qualified(old->table->schema, old->kept), name))
            return false;
    }
    return true;
}

static bool take_names(PgConnection *pg, const Swap *swap, GError **error)
{
    for (unsigned i = 0; i < swap->departures->len; i++) {
        const Departure *old = &g_array_index(swap->departures, Departure, i);
        g_autofree char *schema = pg_quote_literal(old->heir->target_schema);
        g_autofree char *name = pg_quote_literal(old->heir->target_name);
        g_autofree char *sql = pg_do_block(TAKE_NAME, (unsigned)old->table->id, schema, name);
        if (old->table != old->heir->existing && !pg_run(pg, error, "%s", sql))
            return false;
    }
    return true;
}

/* Returns the types of their columns, as SQL. */
static char *depart(PgConnection *pg, const Swap *swap, GError **error)
{
    g_autoptr(GPtrArray) dropped = g_ptr_array_new();
    for (unsigned i = 0; i < swap->departures->len; i++) {
        const Departure *old = &g_array_index(swap->departures, Departure, i);
        const char *name = pg_quote_table(old->table);
        if (!old->aside)
            g_ptr_array_add(dropped, (Table *)old->table);
        else if (!free_names(pg, name, old->table->schema, "'{}'", error) ||
                 !pg_run(pg, error, "ALTER TABLE %s RENAME TO %s", name, pg_quote_name(old->aside)))
            return NULL;
    }
    g_autofree char *ids = pg_table_ids(dropped);
    g_autoptr(PGresult) found = pg_query(
        pg,
        "SELECT string_agg(t::regclass::text, ', '), quote_literal(ARRAY(SELECT DISTINCT atttypid"
        " FROM pg_attribute WHERE attrelid = ANY ($1::oid[]))) FROM unnest($1::oid[]) t",
        PG_PARAMETERS(ids), error);
    return found && (!dropped->len ||
                     pg_run(pg, error, "DROP TABLE %s CASCADE", PQgetvalue(found, 0, 0)))
               ? g_strdup(PQgetvalue(found, 0, 1))
               : NULL;
}

static const Route *route_of(const Swap *swap, const Table *table)
{
    for (unsigned i = 0; i < swap->routes->len; i++)
        if (((const Route *)swap->routes->pdata[i])->whole->id == table->id)
            return swap->routes->pdata[i];
    return NULL;
}

static bool arrive(PgConnection *pg, const Swap *swap, const char *old_types, GError **error)
{
    for (unsigned i = 0; i < swap->arrivals->len; i++) {
        const Arrival *arrival = &g_array_index(swap->arrivals, Arrival, i);
        const char *name = pg_quote_qualified(arrival->schema, arrival->name);
        const char *schema = arrival->route->target_schema;
        if (!free_names(pg, name, schema, old_types, error) ||
            !pg_run(pg, error, "ALTER TABLE %s SET SCHEMA %s", name, pg_quote_name(schema)))
            return false;
    }
    for (unsigned i = 0; i < swap->arrivals->len; i++) {
        const Route *route = g_array_index(swap->arrivals, Arrival, i).route;
        const GPtrArray *parents = route->whole->parents;
        for (unsigned j = 0; !route->whole->partition && j < parents->len; j++) {
            const Route *parent = route_of(swap, parents->pdata[j]);
            if (parent && !pg_run(pg, error, "ALTER TABLE %s INHERIT %s", pg_quote_target(route),
                                  pg_quote_target(parent)))
                return false;
        }
    }
    return true;
}

static bool replaces(const Swap *swap, const Route *route)
{
    for (unsigned i = 0; i < swap->departures->len; i++) {
        const Departure *old = &g_array_index(swap->departures, Departure, i);
        if (old->heir == route && !old->aside)
            return true;
    }
    return false;
}

/* Checking a foreign key reads its whole table, so that waits until nothing is locked. The key of a
 * converted table comes in a block with handlers. */
static void defer_validation(Step *step, Heritage *heritage)
{
    const char *block = sql_skip(step->sql, "DO");
    g_autofree char *text = block ? token_unquote(sql_token(block)) : g_strdup(step->sql);
    const char *name = sql_find(text, "ADD CONSTRAINT");
    if (!name || step->route->whole->partitioned || !sql_skip(sql_token(name).end, "FOREIGN KEY"))
        return;
    const char *end = sql_statement_end(name) - 1;
    g_autofree char *key = g_strndup(name, end - name), *quoted = token_text(sql_token(name));
    if (sql_find(key, "NOT VALID") || sql_find(key, "NOT ENFORCED"))
        return;
    g_autofree char *validation = g_strdup_printf("ALTER TABLE %s VALIDATE CONSTRAINT %s",
                                                  pg_quote_target(step->route), quoted);
    heritage_defer(heritage, validation);
    g_autofree char *sql = g_strdup_printf("%.*s NOT VALID%s", (int)(end - text), text, end);
    g_free(step->sql);
    step->sql = block ? pg_do_block("%s", sql) : g_steal_pointer(&sql);
}

/* Attaching a table gives it its parent's indexes, so it must have its own by then. */
static bool makes_partitioned_index(const Step *step)
{
    return step->route && step->route->whole->partitioned && step->phase == PHASE_FINISH &&
           (sql_find(step->sql, "CREATE INDEX") || sql_find(step->sql, "CREATE UNIQUE INDEX") ||
            (sql_find(step->sql, "ADD CONSTRAINT") && !sql_find(step->sql, "CHECK")));
}

/* A table that replaces another gets that one's grants, and not the source's. */
static bool run_steps(PgConnection *pg, const Swap *swap, Heritage *heritage,
                      GPtrArray *not_carried, GError **error)
{
    g_autoptr(Script) script = script_new();
    for (unsigned i = 0, first = 0; i < swap->steps->len; i++) {
        const Step *step = swap->steps->pdata[i];
        Step *copy = script_add(script, step->phase, step->route, step->label, step->sql);
        if (step->route && step->phase == PHASE_TRIGGERS)
            defer_validation(copy, heritage);
        for (unsigned j = 0; j < step->extras->len; j++)
            if (!sql_find(step->extras->pdata[j], "GRANT") || !replaces(swap, step->route))
                strings_add(copy->extras, "%s", (const char *)step->extras->pdata[j]);
        if (makes_partitioned_index(step))
            g_ptr_array_insert(script->steps, (gint)first++,
                               g_ptr_array_steal_index(script->steps, i));
    }
    return !script->steps->len ||
           pg_schema_run(&pg->base, (const Step *const *)script->steps->pdata, script->steps->len,
                         not_carried, error);
}

bool pg_swap(Connection *target, const Swap *swap, GPtrArray *not_carried, GError **error)
{
    PgConnection *pg = pg_of(target);
    bool ok = pg_run(pg, error, "SET LOCAL lock_timeout = '" LOCK_TIMEOUT "'");
    for (unsigned i = 0; ok && i < swap->arrivals->len; i++)
        ok = move_view_aside(pg, g_array_index(swap->arrivals, Arrival, i).route, not_carried,
                             error);
    if (!ok || !keep_rows(pg, swap, error) || !heritage_lock(pg, swap, error) ||
        !take_names(pg, swap, error))
        return false;
    g_autoptr(Heritage) heritage = heritage_take(pg, swap, error);
    g_autofree char *old_types = heritage ? depart(pg, swap, error) : NULL;
    return old_types && arrive(pg, swap, old_types, error) &&
           heritage_give_early(pg, heritage, error) &&
           run_steps(pg, swap, heritage, not_carried, error) &&
           heritage_give(pg, heritage, swap->area, not_carried, error);
}
