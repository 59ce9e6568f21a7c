/* The data that no table holds: the states of sequences, and the rows of materialized views. */
#include "drivers/postgres/schema/schema.h"

enum {
    SEQUENCES_PER_STEP = 200
};

/* OID, readable, part of an extension. */
static const char SEQUENCES[] =
    "SELECT c.oid, has_sequence_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')"
    "  AND NOT (c.relpersistence = 'u' AND pg_is_in_recovery()),"
    " (SELECT true FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')"
    " FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid"
    " JOIN pg_namespace n ON n.oid = c.relnamespace"
    " WHERE " PG_USER_SCHEMA " ORDER BY n.nspname, c.relname";

/* Takes a list of (name, table, column, last value, called). A column's sequence may have another
 * name on the target. One that is ahead of the source's stays there, unless it was never used or
 * goes round. */
static const char SET_SEQUENCES[] =
    "\nDECLARE\n"
    "  wanted record; cycles boolean;\n"
    "  target regclass; step bigint; first bigint; last numeric; called boolean;\n"
    "BEGIN\n"
    "  FOR wanted IN SELECT * FROM (VALUES%s\n"
    "  ) v (name, owner, owner_column, last, called) LOOP BEGIN\n"
    "    target := coalesce((\n"
    "      SELECT d.objid::regclass FROM pg_attribute a JOIN pg_depend d\n"
    "        ON (d.refclassid, d.refobjid, d.refobjsubid) = (1259, a.attrelid, a.attnum)\n"
    "      WHERE a.attrelid = to_regclass(wanted.owner) AND a.attname = wanted.owner_column::name\n"
    "        AND d.classid = 1259 AND (SELECT true FROM pg_sequence WHERE seqrelid = d.objid)\n"
    "      ORDER BY d.objid = to_regclass(wanted.name) DESC LIMIT 1), to_regclass(wanted.name));\n"
    "    SELECT seqincrement, seqstart, seqcycle INTO step, first, cycles\n"
    "    FROM pg_sequence WHERE seqrelid = target;\n"
    "    IF NOT FOUND THEN\n"
    "      RAISE undefined_table USING MESSAGE = 'the target has no such sequence';\n"
    "    END IF;\n"
    "    EXECUTE 'SELECT last_value, is_called FROM ' || target INTO last, called;\n"
    "    IF cycles OR (NOT called AND last = first) OR sign(step::numeric) *\n"
    "        (wanted.last - last + step::numeric * (wanted.called::int - called::int)) >= 0 THEN\n"
    "      PERFORM setval(target, wanted.last, wanted.called);\n"
    "    END IF;\n"
    "  EXCEPTION WHEN undefined_table OR insufficient_privilege THEN\n"
    "    RAISE WARNING 'the value of sequence %%: %%', wanted.name, SQLERRM\n"
    "      USING ERRCODE = '" PG_NOT_CARRIED "';\n"
    "  END; END LOOP;\n"
    "END";

/* A view reaches more relations than any view that it reads, so that count gives the order. */
static const char FILLED_VIEWS[] =
    "WITH RECURSIVE reads (view, relation) AS ("
    " SELECT oid, oid FROM pg_class WHERE relkind = 'm' AND relispopulated"
    " UNION SELECT view, d.refobjid FROM reads JOIN pg_rewrite r ON r.ev_class = relation"
    "  JOIN pg_depend d ON d.classid = r.tableoid AND d.objid = r.oid"
    "   AND d.refclassid = 'pg_class'::regclass WHERE r.rulename = '_RETURN')"
    " SELECT view FROM reads GROUP BY view ORDER BY count(*), view";

static void append_state(GString *values, const Object *sequence, const PGresult *states, int row)
{
    g_string_append(values, values->len ? ",\n    (" : "\n    (");
    pg_append_literal(values, object_target_name(sequence));
    g_string_append(values, ", ");
    if (sequence->route)
        pg_append_literal(values, object_target_name(sequence->relation));
    else
        g_string_append(values, "NULL");
    g_string_append(values, ", ");
    pg_append_literal(values, sequence->column);
    g_string_append_printf(values, ", %s, %s)", PQgetvalue(states, row, 1),
                           pg_bool(states, row, 2) ? "true" : "false");
}

static PGresult *read_states(PgConnection *pg, Object *const *sequences, unsigned count,
                             GError **error)
{
    /* Going back to the savepoint frees the locks, which a snapshot would keep to its end. */
    bool nested = PQtransactionStatus(pg->handle) == PQTRANS_INTRANS;
    g_autoptr(GString) sql = g_string_new(nested ? "SAVEPOINT sequences; " : "BEGIN; ");
    g_string_append(sql, "SET LOCAL lock_timeout = '" PG_LOCK_TIMEOUT "'; ");
    for (unsigned i = 0; i < count; i++)
        g_string_append_printf(sql, "%sSELECT %u, last_value, is_called FROM %s",
                               i ? " UNION ALL " : "", i,
                               pg_quote_qualified(sequences[i]->schema, sequences[i]->name));
    g_string_append(sql, " ORDER BY 1");
    g_autoptr(PGresult) states = pg_query(pg, sql->str, NULL, error);
    if (!states ||
        !pg_run(pg, error, "%s", nested ? "ROLLBACK TO sequences; RELEASE sequences" : "ROLLBACK"))
        return NULL;
    return g_steal_pointer(&states);
}

static bool add_sequence_step(PgConnection *pg, Object *const *sequences, unsigned count,
                              Script *script, GError **error)
{
    g_autoptr(PGresult) states = read_states(pg, sequences, count, error);
    if (!states)
        return error_context(error, "cannot read the source's sequences");
    g_autoptr(GString) values = g_string_new(NULL);
    for (unsigned i = 0; i < count; i++)
        append_state(values, sequences[i], states, (int)i);
    g_autofree char *sql = pg_do_block(SET_SEQUENCES, values->str);
    g_autofree char *label = g_strdup_printf("the values of sequences, from %s.%s on",
                                             sequences[0]->schema, sequences[0]->name);
    script_add(script, PHASE_SEQUENCES, NULL, label, sql);
    return true;
}

bool pg_add_sequence_steps(PgConnection *pg, const Objects *objects, Script *script, GError **error)
{
    g_autoptr(PGresult) found = pg_query(pg, SEQUENCES, NULL, error);
    if (!found)
        return false;
    g_autoptr(GPtrArray) sequences = g_ptr_array_new();
    for (int row = 0; row < PQntuples(found); row++) {
        Object *object = objects_find(objects, CLASS_RELATION, (uint32_t)pg_integer(found, row, 0));
        if (!object || object->left_out || (pg_bool(found, row, 2) && !object->route))
            continue;
        if (pg_bool(found, row, 1))
            g_ptr_array_add(sequences, object);
        else
            strings_add(script->not_carried,
                        "the value of sequence %s.%s: it cannot be read on the source",
                        object->schema, object->name);
    }
    for (unsigned i = 0; i < sequences->len; i += SEQUENCES_PER_STEP)
        if (!add_sequence_step(pg, (Object **)sequences->pdata + i,
                               MIN(sequences->len - i, SEQUENCES_PER_STEP), script, error))
            return false;
    return true;
}

bool pg_add_refresh_steps(PgConnection *pg, const Objects *objects, Script *script, GError **error)
{
    g_autoptr(PGresult) found = pg_query(pg, FILLED_VIEWS, NULL, error);
    for (int row = 0; found && row < PQntuples(found); row++) {
        const Object *view =
            objects_find(objects, CLASS_RELATION, (uint32_t)pg_integer(found, row, 0));
        if (!view || view->left_out)
            continue;
        g_autofree char *label =
            g_strdup_printf("the rows of materialized view %s.%s", view->schema, view->name);
        /* It holds what its owner may see, as on the source. */
        g_autofree char *sql = g_strdup_printf(
            "SET row_security = on;\nREFRESH MATERIALIZED VIEW %s;\nSET row_security = off;\n",
            object_target_name(view));
        script_add(script, PHASE_REFRESH, NULL, label, sql);
    }
    return found != NULL;
}
