/* Runs steps on the target. Each becomes one DO block, which itself passes over what may be passed
 * over and says so in a warning. So a batch takes one round trip even when every owner is missing,
 * nothing is ever built twice, and counting the results tells which step failed. */
#include "drivers/postgres/schema/schema.h"

#define EXISTS_ALREADY                                                                             \
    "duplicate_object OR duplicate_table OR duplicate_schema OR duplicate_function"                \
    " OR unique_violation" /* as text search objects put it */
/* A right is missing, or something that was not carried either. */
#define CANNOT_BE_CARRIED                                                                          \
    "insufficient_privilege OR undefined_object OR undefined_function OR undefined_table"          \
    " OR undefined_column OR invalid_schema_name OR object_not_in_prerequisite_state"
/* Also a privilege or a label provider that the target does not know, or the owner of a sequence
 * whose table has kept another. */
#define EXTRA_CANNOT_BE_CARRIED                                                                    \
    "syntax_error_or_access_rule_violation OR invalid_grantor OR invalid_parameter_value"          \
    " OR invalid_schema_name OR feature_not_supported"

static void append_span(GString *block, const char *start, const char *end)
{
    g_autofree char *text = g_strndup(start, end - start);
    pg_append_literal(block, text);
}

static void append_execute(GString *block, const char *start, const char *end)
{
    g_string_append(block, "EXECUTE ");
    append_span(block, start, end);
    g_string_append(block, "; ");
}

/* Lists `subject` as not carried, for the reason that an SQL expression gives. */
static void append_warning(GString *block, const char *subject, const char *reason)
{
    g_string_append(block, "RAISE WARNING '%: %', ");
    pg_append_literal(block, subject);
    g_string_append_printf(block, ", %s USING ERRCODE = '" PG_NOT_CARRIED "'; ", reason);
}

static void append_extra(GString *block, const char *sql)
{
    g_string_append(block, "BEGIN ");
    append_execute(block, sql, sql + strlen(sql));
    g_string_append(block, "EXCEPTION WHEN " EXTRA_CANNOT_BE_CARRIED " THEN ");
    append_warning(block,
                   sql_skip(sql, "COMMENT")          ? "comments"
                   : sql_skip(sql, "SECURITY LABEL") ? "security labels"
                                                     : "owners and grants",
                   "SQLERRM");
    g_string_append(block, "END; ");
}

/* If the step starts by choosing a tablespace, tries that, and returns the rest of the step. */
static const char *append_tablespace(GString *block, const char *sql)
{
    if (!sql_skip(sql, "SET default_tablespace"))
        return sql;
    const char *rest = sql_statement_end(sql);
    g_string_append(block, "BEGIN ");
    append_execute(block, sql, rest);
    g_string_append(block,
                    "IF NOT has_tablespace_privilege(current_setting('default_tablespace'),"
                    " 'CREATE') THEN RAISE insufficient_privilege USING MESSAGE = 'permission"
                    " denied for tablespace ' || current_setting('default_tablespace'); END IF;"
                    " EXCEPTION WHEN invalid_parameter_value OR insufficient_privilege THEN ");
    append_warning(block, "tablespaces", "SQLERRM");
    g_string_append(block, "END; ");
    return rest;
}

/* Ends the block for two kinds of object whose existence no error would reveal. */
static void append_existence_check(GString *block, const char *sql)
{
    const char *schema = sql_skip(sql, "CREATE SCHEMA");
    const char *view = sql_skip(sql, "CREATE OR REPLACE VIEW");
    if (schema) { /* The server checks the right to create one first. */
        Token name = sql_token(sql_skip(schema, "IF") ? sql_find(schema, "EXISTS") : schema);
        g_string_append(block, "IF to_regnamespace(");
        append_span(block, name.start, name.end);
        g_string_append(block, ") IS NOT NULL THEN RETURN; END IF; ");
    } else if (view) { /* Only pg_dump's placeholder, which selects nulls, may be replaced. */
        g_string_append(block, "IF pg_get_viewdef(");
        append_span(block, sql_token(view).start, sql_token(sql_find(view, ".")).end);
        g_string_append(block, "::regclass) !~ '^ SELECT NULL::(?!.*\\n   FROM )'"
                               " THEN RETURN; END IF; ");
    }
}

/* Creates a policy for those of its roles that exist. They are listed from `roles` on. */
static void append_policy(GString *block, const Step *step, const char *roles)
{
    g_string_append(block, "DECLARE name text; present text[]; BEGIN FOREACH name IN ARRAY ARRAY[");
    Token role = sql_token(roles);
    for (; *role.end == ','; role = sql_token(role.end + 1)) {
        append_span(block, role.start, role.end);
        g_string_append(block, ", ");
    }
    append_span(block, role.start, role.end);
    g_string_append(block, "] LOOP IF to_regrole(name) IS NULL THEN ");
    append_warning(block, "policies", "format('role %s does not exist', name)");
    g_string_append(block, "ELSE present := present || name; END IF; END LOOP;"
                           " IF present IS NULL THEN RETURN; END IF; EXECUTE ");
    append_span(block, step->sql, roles);
    g_string_append(block, " || ' ' || array_to_string(present, ', ') || ");
    pg_append_literal(block, role.end);
    g_string_append(block, "; END; ");
}

/* Where a policy's list of roles starts, or NULL if this is no policy for certain roles. */
static const char *policy_roles(const char *sql)
{
    const char *roles = sql_skip(sql, "CREATE POLICY") ? sql_find(sql, "TO") : NULL;
    const char *expression = roles ? sql_find(sql, "(") : NULL;
    return expression && expression < roles ? NULL : roles;
}

static void append_statements(GString *block, const Step *step)
{
    const char *roles = policy_roles(step->sql);
    if (roles) {
        append_policy(block, step, roles);
        return;
    }
    g_string_append(block, "BEGIN ");
    append_existence_check(block, step->sql);
    const char *sql = append_tablespace(block, step->sql);
    append_execute(block, sql, sql + strlen(sql));
    if (!step->route) {
        g_string_append(block, "EXCEPTION WHEN " EXISTS_ALREADY " THEN RETURN;"
                               " WHEN " CANNOT_BE_CARRIED " THEN ");
        append_warning(block, step->label, "SQLERRM");
        g_string_append(block, "RETURN; ");
    }
    g_string_append(block, "END; ");
}

static void append_step(GString *sql, const Step *step)
{
    g_autoptr(GString) block = g_string_new(NULL);
    if (*step->sql)
        append_statements(block, step);
    for (unsigned i = 0; i < step->extras->len; i++)
        append_extra(block, step->extras->pdata[i]);
    g_autofree char *statement = pg_do_block("BEGIN %s END", block->str);
    g_string_append(sql, statement);
}

/* Counts the DO blocks that succeed. */
static bool run_blocks(PgConnection *pg, const char *sql, size_t *done, GError **error)
{
    if (!PQsendQuery(pg->handle, sql))
        return pg_fail(pg, NULL, error);
    if (!pg_flush(pg, error))
        return false;
    g_autoptr(GError) failure = NULL;
    for (;;) {
        g_autoptr(PGresult) result = NULL;
        if (!pg_next_result(pg, &result, failure ? NULL : error))
            return failure && error_pass(error, &failure);
        if (!result)
            return !failure || error_pass(error, &failure);
        if (PQresultStatus(result) == PGRES_COMMAND_OK)
            *done += g_str_equal(PQcmdStatus(result), "DO");
        else if (!failure)
            pg_fail(pg, result, &failure);
    }
}

/* Appends what the warnings say was not carried, unless it is listed already. */
static void list_warnings(const GPtrArray *warnings, GPtrArray *not_carried)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; warnings->len && i < not_carried->len; i++)
        g_hash_table_add(listed, not_carried->pdata[i]);
    for (unsigned i = 0; i < warnings->len; i++) {
        const char *warning = warnings->pdata[i];
        /* GRANT and REVOKE only warn when they lack the right. */
        bool refused = g_str_has_prefix(warning, "01007") || g_str_has_prefix(warning, "01006");
        if (!refused && !g_str_has_prefix(warning, PG_NOT_CARRIED))
            continue;
        g_autofree char *text =
            g_strconcat(refused ? "owners and grants: " : "", strchr(warning, ' ') + 1, NULL);
        if (!g_hash_table_contains(listed, text)) {
            g_hash_table_add(listed, text);
            g_ptr_array_add(not_carried, g_steal_pointer(&text));
        }
    }
}

static bool explain_failure(const Step *step, const GPtrArray *not_carried, GError **error)
{
    error_context(error, "cannot create %s on the target", step->label);
    if (!error || error_is(*error, ERROR_RETRY) || error_is(*error, ERROR_STOPPED) ||
        pg_error_is(*error, "42501") || pg_error_is(*error, "53"))
        return false; /* These have their hints already. */
    if (pg_error_is(*error, "42P07") || pg_error_is(*error, "42710"))
        return error_hint(error, "rename or drop what has that name on the target, or choose "
                                 "another name for the table with --rename");
    if (not_carried->len && (pg_error_is(*error, "42") || pg_error_is(*error, "3F"))) {
        g_autofree char *missing = strings_summary(not_carried, 5);
        error_hint(error, "it may need something that was not carried: %s", missing);
    }
    return error_hint(error, "give the target what it lacks, or leave out the table concerned with "
                             "--exclude-table; `lockstep ddl` prints the statements");
}

bool pg_schema_run(Connection *target, const Step *const *steps, size_t count,
                   GPtrArray *not_carried, GError **error)
{
    PgConnection *pg = pg_of(target);
    g_autoptr(GString) sql =
        g_string_new("SET LOCAL client_min_messages = warning;\n" PG_STORAGE_DEFAULTS("SET LOCAL"));
    for (size_t i = 0; i < count; i++)
        append_step(sql, steps[i]);

    g_autoptr(GPtrArray) warnings = strings_new();
    size_t done = 0;
    pg->warnings = warnings;
    bool ok = run_blocks(pg, sql->str, &done, error);
    pg->warnings = NULL;
    list_warnings(warnings, not_carried);
    return ok || (done < count && explain_failure(steps[done], not_carried, error));
}

bool pg_schema_drop(Connection *target, const GPtrArray *tables, GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (unsigned i = 0; i < tables->len; i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "", pg_quote_table(tables->pdata[i]));
    return !tables->len ||
           pg_run(pg_of(target), error, "DROP TABLE IF EXISTS %s CASCADE", names->str) ||
           error_context(error, "cannot drop the target's tables");
}
