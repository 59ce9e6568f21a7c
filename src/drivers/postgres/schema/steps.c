/* Turns a dump's entries into steps: decides which table each is part of and when it may run. */
#include "drivers/postgres/schema/schema.h"
#include "model/sql_token.h"

/* What became of an entry, for the comments and grants that follow it. */
typedef struct {
    const Object *object;
    Step *step;        /* NULL if it is left out */
    Step *late_grants; /* see grants_step */
} Outcome;

typedef struct {
    const Objects *objects;
    const Adjustments *adjustments;
    Script *script;
    GHashTable *outcomes; /* by entry number */
    bool after_data;      /* the dump is past the place where it would have the rows */
} Builder;

static const char *first_statement(const Entry *entry)
{
    return entry->statements->len ? entry->statements->pdata[0] : "";
}

static Outcome *parent_outcome(const Builder *builder, const Entry *entry)
{
    return g_hash_table_lookup(builder->outcomes, GUINT_TO_POINTER(entry->parent));
}

/* The object that an entry makes or alters, if the catalog ties it to a relation. */
static const Object *entry_object(const Builder *builder, const Entry *entry)
{
    if (entry->class)
        return objects_find(builder->objects, entry->class, entry->id);
    const char *partition = sql_find(first_statement(entry), "ATTACH PARTITION");
    if (partition)
        return objects_find_named(builder->objects, CLASS_RELATION, partition);
    const Outcome *parent = parent_outcome(builder, entry);
    return parent ? parent->object : NULL;
}

static const Route *entry_route(const Builder *builder, const Entry *entry, const Object *object)
{
    const char *parent_name = sql_skip(first_statement(entry), "ALTER TABLE ONLY");
    if (object && !object->route && !entry->class && parent_name) /* a foreign partition */
        object = objects_find_named(builder->objects, CLASS_RELATION, parent_name);
    return object ? object->route : NULL;
}

static bool is_left_out(const Entry *entry, const Object *object)
{
    if (object && object->route && sql_skip(first_statement(entry), "ALTER SEQUENCE") &&
        table_find_column(object->route->selected, object->column) < 0)
        return true; /* OWNED BY an excluded column, which would take the sequence along */
    return object && object->left_out;
}

static Phase entry_phase(Builder *builder, const Entry *entry, const Object *object)
{
    const Route *route = object ? object->route : NULL;
    switch (entry->class) {
    case CLASS_EVENT_TRIGGER:
    case CLASS_PUBLICATION:
    case CLASS_PUBLISHED_TABLE:
    case CLASS_PUBLISHED_SCHEMA:
        return PHASE_CUTOVER;
    case CLASS_TRIGGER:
    case CLASS_RULE:
        return route ? PHASE_TRIGGERS : PHASE_FINISH;
    case CLASS_POLICY:
    case CLASS_STATISTICS:
    case CLASS_DEFAULT_ACL:
        return PHASE_FINISH;
    default:
        break;
    }
    /* Apply assigns unchanged columns too, and old rows need not pass a NOT VALID constraint. */
    if (entry->class == CLASS_CONSTRAINT && sql_skip(first_statement(entry), "ALTER DOMAIN") &&
        sql_find(first_statement(entry), "NOT VALID"))
        return PHASE_CUTOVER;
    /* Row security is on before there are rows for grants to show. */
    if (!entry->class && sql_find(first_statement(entry), "ENABLE ROW LEVEL SECURITY"))
        return PHASE_TABLES;
    /* A function or materialized view that relies on a primary key comes somewhere after it. */
    bool index = object && object_is_index(object);
    builder->after_data |= index || entry->class == CLASS_CONSTRAINT;
    if (route && entry->class == CLASS_CONSTRAINT && object->kind == 'f')
        return PHASE_TRIGGERS;
    if (route && entry->class && index && !route->structure_only && !route->whole->partitioned)
        return PHASE_INDEXES;
    return builder->after_data ? PHASE_FINISH : PHASE_TABLES;
}

static bool is_annotation(const Entry *entry)
{
    static const char *const starts[] = {"COMMENT", "SECURITY LABEL", "GRANT", "REVOKE",
                                         "SET SESSION AUTHORIZATION"};
    for (size_t i = 0; !entry->class && i < G_N_ELEMENTS(starts); i++)
        if (sql_skip(first_statement(entry), starts[i]))
            return true;
    return false;
}

static void add_extras(const Builder *builder, const Entry *entry, const Object *object, Step *step)
{
    /* A grant by someone other than the owner is made in their name. Unlike SET SESSION
     * AUTHORIZATION, SET ROLE takes no superuser. */
    const char *grantor = NULL;
    for (unsigned i = 0; i < entry->statements->len; i++) {
        const char *statement = entry->statements->pdata[i];
        if (sql_skip(statement, "SET SESSION") || sql_skip(statement, "RESET SESSION")) {
            grantor = sql_skip(statement, "SET SESSION AUTHORIZATION");
            continue;
        }
        g_autofree char *sql = rename_statement(builder->objects, object, statement);
        if (grantor)
            strings_add(step->extras, "SET ROLE%s\n%s\nRESET ROLE;", grantor, sql);
        else
            strings_add(step->extras, "%s", sql);
    }
}

/* A table's grants start with a REVOKE only if its owner gave up rights. The load and apply need
 * those, so such grants wait for the cutover. */
static Step *grants_step(Builder *builder, const Entry *entry, Outcome *parent)
{
    if (!parent->late_grants && parent->step->route && sql_skip(first_statement(entry), "REVOKE")) {
        g_autofree char *label = g_strconcat("the grants on ", parent->step->label, NULL);
        parent->late_grants =
            script_add(builder->script, PHASE_CUTOVER, parent->step->route, label, "");
    }
    return parent->late_grants ? parent->late_grants : parent->step;
}

static void add_annotation(Builder *builder, const Entry *entry)
{
    Outcome *parent = parent_outcome(builder, entry);
    if (parent) {
        if (parent->step)
            add_extras(builder, entry, parent->object, grants_step(builder, entry, parent));
        return;
    }
    /* It is about something built in, or part of an extension. Rights on the schema public come
     * first, since a table can be given only to an owner who may create it there. */
    bool first = sql_find(first_statement(entry), "ON SCHEMA public") != NULL;
    Step *step =
        script_add(builder->script, first ? PHASE_TABLES : PHASE_FINISH, NULL, entry->label, "");
    add_extras(builder, entry, NULL, step);
    GPtrArray *steps = builder->script->steps;
    if (first)
        g_ptr_array_insert(steps, 0, g_ptr_array_steal_index(steps, steps->len - 1));
}

/* Forced row security would lock out an apply that merely owns the table. */
static void add_forced_security(Builder *builder, const Step *table, const char *sql)
{
    g_autofree char *label = g_strconcat("forced row security of ", table->label, NULL);
    g_autofree char *early = pg_do_block("BEGIN IF (SELECT rolsuper OR rolbypassrls FROM pg_roles"
                                         " WHERE rolname = current_user) THEN %s END IF; END",
                                         sql);
    g_autofree char *late = g_strconcat(sql, "\n", NULL);
    script_add(builder->script, PHASE_FINISH, table->route, label, early);
    script_add(builder->script, PHASE_CUTOVER, table->route, label, late);
}

/* True if the statement makes a trigger or a rule fire for apply too. A partition's own setting,
 * which is all of its entry, must follow its parent's. */
static bool waits_for_cutover(const Entry *entry, const char *sql)
{
    return (entry->class == CLASS_TRIGGER || entry->class == CLASS_RULE) &&
           (sql_find(sql, "ENABLE ALWAYS") || sql_find(sql, "ENABLE REPLICA") ||
            !sql_skip(first_statement(entry), "CREATE"));
}

/* Appends one of the entry's statements to `out`, unless it belongs elsewhere. */
static void place_statement(Builder *builder, const Entry *entry, Step *step, const char *sql,
                            GString *out)
{
    bool alters_table = step->route && sql_skip(sql, "ALTER TABLE");
    const char *full = alters_table ? sql_find(sql, "REPLICA IDENTITY FULL") : NULL;
    int identity = GPOINTER_TO_INT(
        g_hash_table_lookup(builder->adjustments->identities, GUINT_TO_POINTER(entry->id)));
    if (entry->class == CLASS_DEFAULT_ACL ||
        (sql_skip(sql, "ALTER") && sql_find(sql, "OWNER TO"))) {
        strings_add(step->extras, "%s", sql);
    } else if (alters_table && sql_find(sql, "FORCE ROW LEVEL SECURITY")) {
        add_forced_security(builder, step, sql);
    } else if (alters_table && waits_for_cutover(entry, sql)) {
        g_autofree char *line = g_strconcat(sql, "\n", NULL);
        script_add(builder->script, PHASE_CUTOVER, step->route, entry->label, line);
    } else if (full && identity) {
        /* An identity of 'i' was borrowed only because its index was gone, and then pg_dump too
         * writes nothing. */
        if (identity == 'n')
            g_string_append_printf(out, "%.*sNOTHING;\n", (int)(full - strlen("FULL") - sql), sql);
    } else {
        g_string_append_printf(out, "%s\n", sql);
    }
}

/* Where the relation's owner is missing, the grantee may own it instead, and keeps its rights. */
static void revoke_default_grant(Step *step, const Object *relation, const char *grantee)
{
    const char *name = object_target_name(relation);
    g_autofree char *name_text = pg_quote_literal(name);
    g_autofree char *grantee_text = pg_quote_literal(grantee);
    g_ptr_array_add(
        step->extras,
        pg_do_block("BEGIN IF (SELECT relacl IS NOT NULL AND relowner::regrole::text <> %s"
                    " FROM pg_class WHERE oid = %s::regclass)"
                    " THEN REVOKE ALL ON %s FROM %s; END IF; END",
                    grantee_text, name_text, name, grantee));
}

static Step *add_step(Builder *builder, const Entry *entry, const Object *object, Phase phase)
{
    Step *step =
        script_add(builder->script, phase, entry_route(builder, entry, object), entry->label, "");
    bool relation = object && entry->class == CLASS_RELATION;
    bool has_rows = relation && (object->kind == 'r' || object->kind == 'm');
    bool stored = has_rows || (relation && object->kind == 'p') ||
                  (object && entry->class && object_is_index(object));
    GString *out = g_string_new(NULL);
    if (stored && entry->tablespace)
        g_string_append_printf(out, "SET default_tablespace = %s;\n", entry->tablespace);
    if (has_rows && entry->access_method)
        g_string_append_printf(out, "SET default_table_access_method = %s;\n",
                               entry->access_method);
    for (unsigned i = 0; i < entry->statements->len; i++) {
        g_autofree char *sql =
            rename_statement(builder->objects, object, entry->statements->pdata[i]);
        place_statement(builder, entry, step, sql, out);
    }
    if ((stored && entry->tablespace) || (has_rows && entry->access_method))
        g_string_append(out, PG_STORAGE_DEFAULTS("SET"));
    g_free(step->sql);
    step->sql = g_string_free(out, FALSE);

    const GPtrArray *grantees =
        relation ? g_hash_table_lookup(builder->adjustments->grantees, GUINT_TO_POINTER(entry->id))
                 : NULL;
    for (unsigned i = 0; grantees && i < grantees->len; i++)
        revoke_default_grant(step, object, grantees->pdata[i]);
    return step;
}

/* The generated columns and the checks of CREATE TABLE. A domain's check can be had as the
 * table's. */
static void add_table_pieces(Script *script, const Route *route, const char *sql)
{
    const char *list = sql_find(sql, "(");
    g_autoptr(GHashTable) checks = g_hash_table_new(NULL, NULL);
    for (Lexeme at = lexeme_first(list ?: "", SYNTAX_POSTGRES); at.kind != LEXEME_END;) {
        Lexeme end = lexeme_item_end(at);
        g_autofree char *clause = g_strndup(at.start, end.start - at.start);
        bool check = lexeme_take(&at, "CONSTRAINT");
        if (check)
            g_hash_table_add(checks, (char *)lexeme_text(at));
        if (check || sql_find(clause, "GENERATED ALWAYS AS ("))
            script_add_piece(script, check ? PIECE_CHECK : PIECE_COLUMN, route, lexeme_text(at),
                             clause);
        if (!lexeme_take(&end, ","))
            break;
        at = end;
    }
    for (unsigned i = 0; i < route->whole->checks->len; i++) {
        const Check *check = route->whole->checks->pdata[i];
        if (check->unenforced || g_hash_table_contains(checks, check->name))
            continue;
        g_autofree char *clause =
            g_strdup_printf("CONSTRAINT %s CHECK (%s)", pg_quote_name(check->name), check->text);
        script_add_piece(script, PIECE_CHECK, route, check->name, clause);
    }
}

static void add_pieces(Script *script, const Entry *entry, const Object *object, const Step *step)
{
    bool constraint = entry->class == CLASS_CONSTRAINT;
    PieceKind kind = constraint && object->kind == 'f' ? PIECE_FOREIGN_KEY : PIECE_CHECK;
    if (object && object_is_index(object))
        kind = entry->class ? PIECE_INDEX : PIECE_LINK;
    if (entry->class == CLASS_RELATION && object->relation == object)
        add_table_pieces(script, step->route, sql_find(step->sql, "CREATE") ?: "");
    else if (constraint || kind != PIECE_CHECK)
        script_add_piece(script, kind, step->route, object->name, NULL)->step = step;
}

void add_entry_steps(Script *script, const GPtrArray *entries, const Objects *objects,
                     const Adjustments *adjustments)
{
    g_autoptr(GHashTable) outcomes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    Builder builder = {objects, adjustments, script, outcomes, false};
    for (unsigned i = 0; i < entries->len; i++) {
        const Entry *entry = entries->pdata[i];
        if (is_annotation(entry)) {
            add_annotation(&builder, entry);
            continue;
        }
        Outcome *outcome = g_new0(Outcome, 1);
        outcome->object = entry_object(&builder, entry);
        Phase phase = entry_phase(&builder, entry, outcome->object);
        if (!is_left_out(entry, outcome->object))
            outcome->step = add_step(&builder, entry, outcome->object, phase);
        if (outcome->step && outcome->step->route)
            add_pieces(script, entry, outcome->object, outcome->step);
        g_hash_table_insert(outcomes, GUINT_TO_POINTER(entry->number), outcome);
    }
}
