/* Another engine's tables in PostgreSQL's dialect. Tables are created bare, and get their keys
 * after the load. */
#include "drivers/postgres/convert/convert.h"

#include "drivers/postgres/schema/schema.h"

/* Takes the next value, the column, the table, and then the table and the column as literals. A
 * table that lockstep did not make may use a sequence that it does not own. */
static const char SET_COUNTER[] =
    "\nDECLARE\n"
    "  counter regclass; step bigint; highest bigint; present numeric;\n"
    "  wanted numeric := greatest(%" G_GINT64_FORMAT
    ", (SELECT max(t.%s)::numeric + 1 FROM %s t));\n"
    "BEGIN\n"
    "  SELECT seqrelid, seqincrement, seqmax INTO counter, step, highest\n"
    "  FROM (VALUES (%s, %s)) v (tab, col), pg_sequence WHERE seqrelid = coalesce((\n"
    "    SELECT d.refobjid FROM pg_attribute a\n"
    "    JOIN pg_attrdef f ON (f.adrelid, f.adnum) = (a.attrelid, a.attnum)\n"
    "    JOIN pg_depend d ON (d.classid, d.objid) = (f.tableoid, f.oid) AND d.refobjsubid = 0\n"
    "    WHERE a.attrelid = tab::regclass AND a.attname = col LIMIT 1),\n"
    "    pg_get_serial_sequence(tab, col)::regclass);\n"
    "  IF step > 0 THEN\n"
    "    EXECUTE 'SELECT last_value::numeric + is_called::int FROM ' || counter INTO present;\n"
    "    IF wanted > present THEN\n"
    "      PERFORM setval(counter, least(wanted - 1, highest)::bigint);\n"
    "    END IF;\n"
    "  END IF;\n"
    "END";

static const char *refuses_name(const Table *table, unsigned column)
{
    static const char *const reserved[] = {"tableoid", "xmin", "cmin", "xmax",
                                           "cmax",     "ctid", NULL};
    const char *name = table->columns[column].name;
    return !*name                            ? "PostgreSQL allows no empty name"
           : g_strv_contains(reserved, name) ? "PostgreSQL keeps that name for itself"
                                             : NULL;
}

static const char *now(const DraftColumn *column, bool in_utc)
{
    static const char utc[] = "(now() AT TIME ZONE 'UTC')";
    switch (column->target.kind) {
    case KIND_DATE:
        return in_utc ? spell("%s::date", utc) : "CURRENT_DATE";
    case KIND_TIME:
        return in_utc ? spell("%s::time", utc) : "LOCALTIME";
    case KIND_TIMESTAMP:
        return in_utc ? utc : "LOCALTIMESTAMP";
    case KIND_INSTANT:
        return "CURRENT_TIMESTAMP";
    case KIND_TEXT:
        return column->source->kind == KIND_TEXT && in_utc
                   ? spell("to_char(%s, 'YYYY-MM-DD HH24:MI:SS')", utc)
                   : NULL;
    default:
        return NULL;
    }
}

static bool can_count(const Draft *draft G_GNUC_UNUSED, const DraftColumn *column)
{
    return column->target.kind == KIND_INTEGER || column->target.kind == KIND_DECIMAL;
}

static bool can_refer(const ForeignKey *key G_GNUC_UNUSED, const DraftColumn *child,
                      const DraftColumn *parent)
{
    ValueKind a = child->target.kind, b = parent->target.kind;
    return (a == b && a != KIND_ENUM && a != KIND_JSON) || (a == KIND_INTEGER && b == KIND_DECIMAL);
}

static bool retype(DraftColumn *column, ValueKind kind, const char *type)
{
    if (column->source->target_type || column->target.kind != kind)
        return false;
    column->target.type = type;
    column->target.size = 0;
    return pg_describe_type(&column->target);
}

/* Two enums are two types, and a decimal cannot refer to an integer. */
static bool match_types(DraftColumn *child, DraftColumn *parent)
{
    return retype(child, KIND_ENUM, "text") || retype(parent, KIND_ENUM, "text") ||
           (child->target.kind == KIND_DECIMAL && child->target.scale <= 0 &&
            retype(parent, KIND_INTEGER, "numeric"));
}

/* On a real target, a statement may have PL/pgSQL handlers for what it meets there. */
static const char *guarded(const Conversion *conversion, const char *sql, const char *handlers)
{
    if (!conversion->target)
        return sql;
    g_autofree char *block = pg_do_block("BEGIN %s EXCEPTION %s END", sql, handlers);
    return intern(block);
}

static const char *warning(const char *subject)
{
    return spell(PG_WARN_NOT_CARRIED, pg_literal(subject));
}

static const char *claim_beside(Conversion *conversion, const Draft *draft, const char *column,
                                const char *suffix)
{
    const char *wanted = spell("%s_%s_%s", draft->route->target_name, column, suffix);
    return pg_quote_qualified(draft->route->target_schema,
                              convert_claim(conversion, draft, false, wanted));
}

/* The type outlives a table that is replaced, and then only gets the labels that it lacks. It has a
 * step of its own, but a label that was added cannot be a default within the same transaction. */
static const char *add_enum(Conversion *conversion, const Draft *draft, const Column *column)
{
    const char *name = claim_beside(conversion, draft, column->name, "enum");
    g_autoptr(GString) handler = g_string_new("WHEN duplicate_object THEN");
    for (const char *const *label = column->labels; label && *label; label++)
        g_string_append_printf(handler, " ALTER TYPE %s ADD VALUE IF NOT EXISTS %s;", name,
                               pg_literal(*label));
    const char *sql = spell("CREATE TYPE %s AS ENUM %s;", name,
                            convert_labels(conversion->dialect, column->labels));
    convert_add_step(conversion, PHASE_TABLES, draft, "type", name,
                     guarded(conversion, sql, handler->str));
    return name;
}

typedef struct {
    GString *before, *columns, *after;
} Creation;

static void append_column(Conversion *conversion, Creation *creation, const Draft *draft,
                          const DraftColumn *column)
{
    const Column *target = &column->target;
    const char *name = pg_quote_name(target->name);
    GString *sql = creation->columns;
    const char *type =
        target->kind == KIND_ENUM ? add_enum(conversion, draft, target) : target->type;
    size_t start = g_string_append(sql, sql->len ? ",\n    " : "\n    ")->len;
    g_string_append_printf(sql, "%s %s%s", name, type, target->not_null ? " NOT NULL" : "");
    if (column->expression) {
        g_string_append_printf(sql, " GENERATED ALWAYS AS (%s) STORED", column->expression);
    } else if (column->value) {
        g_string_append_printf(sql, " DEFAULT %s", column->value);
    } else if (column->counter && target->kind == KIND_INTEGER && target->not_null) {
        g_string_append(sql, " GENERATED BY DEFAULT AS IDENTITY");
    } else if (column->counter) {
        const char *sequence = claim_beside(conversion, draft, target->name, "seq");
        g_string_append_printf(creation->before, "CREATE SEQUENCE %s;\n", sequence);
        g_string_append_printf(sql, " DEFAULT nextval(%s)", pg_literal(sequence));
        g_string_append_printf(creation->after, "\nALTER SEQUENCE %s OWNED BY %s.%s;", sequence,
                               draft->name, name);
    }
    Piece *piece = convert_add_column(conversion, draft, column, sql->str + start);
    const GPtrArray *steps = conversion->script->steps;
    piece->column.type = type;
    piece->step = target->kind == KIND_ENUM ? steps->pdata[steps->len - 1] : NULL;
    if (column->source->comment)
        g_string_append_printf(creation->after, "\nCOMMENT ON COLUMN %s.%s IS %s;", draft->name,
                               name, pg_literal(column->source->comment));
}

static void add_schema(Conversion *conversion, const char *schema)
{
    if (!g_str_equal(schema, "public") &&
        g_hash_table_add(conversion->names, g_strconcat("schema ", schema, NULL)))
        script_add(conversion->script, PHASE_TABLES, NULL, spell("schema %s", schema),
                   spell("CREATE SCHEMA IF NOT EXISTS %s;", pg_quote_name(schema)));
}

/* If the target has that name already, the server finds another. */
static void add_index(Conversion *conversion, const Draft *draft, const DraftIndex *index)
{
    const char *create = index->unique ? "CREATE UNIQUE INDEX" : "CREATE INDEX";
    const char *on = spell(
        "ON %s %s;", draft->name,
        convert_names(conversion->dialect, index->source->columns, index->source->descending));
    /* An entry may be too large, or a type have no order. */
    const char *handlers = spell(
        "WHEN duplicate_table THEN %s %s WHEN program_limit_exceeded OR undefined_object THEN %s",
        create, on, warning(spell("index %s on %s", index->source->name, draft->table->label)));
    const Step *step = convert_add_step(
        conversion, index->phase, draft, "index", index->name,
        guarded(conversion, spell("%s %s %s", create, pg_quote_name(index->name), on), handlers));
    convert_add_index(conversion, draft, index, NULL, step);
}

/* The source may never have enforced the key, or have matched texts more loosely. */
static void add_foreign_key(Conversion *conversion, const Draft *draft, const DraftConstraint *key)
{
    const char *add = spell("ALTER TABLE %s ADD %s", draft->name, key->sql);
    const char *label = spell("%s on %s", key->name, draft->table->label);
    const char *handlers = spell("WHEN foreign_key_violation THEN %s NOT VALID; %s"
                                 " WHEN invalid_foreign_key OR datatype_mismatch THEN %s",
                                 add, warning(spell("the validation of foreign key %s", label)),
                                 warning(spell("foreign key %s", label)));
    convert_add_step(conversion, PHASE_TRIGGERS, draft, "foreign key", label,
                     guarded(conversion, spell("%s;", add), handlers));
}

static void add_table(Conversion *conversion, const Draft *draft)
{
    g_autoptr(GString) before = g_string_new(NULL), columns = g_string_new(NULL),
                       after = g_string_new(NULL);
    Creation creation = {before, columns, after};
    const char *label = spell("%s.%s", draft->route->target_schema, draft->route->target_name);
    add_schema(conversion, draft->route->target_schema);
    if (draft->table->comment)
        g_string_printf(after, "\nCOMMENT ON TABLE %s IS %s;", draft->name,
                        pg_literal(draft->table->comment));
    for (const DraftColumn *column = draft->columns; column->source; column++)
        if (column->carried)
            append_column(conversion, &creation, draft, column);
    draft_append_constraints(columns, draft->checks, ",\n    ");
    convert_add_step(
        conversion, PHASE_TABLES, draft, "table", label,
        spell("%sCREATE TABLE %s (%s\n);%s", before->str, draft->name, columns->str, after->str));

    if (draft->key->len)
        convert_add_step(conversion, PHASE_INDEXES, draft, "the primary key of", label,
                         spell("ALTER TABLE %s ADD PRIMARY KEY %s;", draft->name,
                               convert_names(conversion->dialect, draft->key, NULL)));
    for (unsigned i = 0; i < draft->indexes->len; i++)
        add_index(conversion, draft, &g_array_index(draft->indexes, DraftIndex, i));
    for (unsigned i = 0; i < draft->foreign_keys->len; i++)
        add_foreign_key(conversion, draft, &g_array_index(draft->foreign_keys, DraftConstraint, i));
}

static void add_counter(Conversion *conversion, const Draft *draft, const Column *column,
                        int64_t next)
{
    g_autofree char *sql = pg_do_block(SET_COUNTER, next, pg_quote_name(column->name), draft->name,
                                       pg_literal(draft->name), pg_literal(column->name));
    convert_add_step(conversion, PHASE_SEQUENCES, draft, "the counter of",
                     spell("%s.%s", draft->table->label, column->name), sql);
}

static const Dialect dialect = {
    .syntax = SYNTAX_POSTGRES,
    .title = "PostgreSQL",
    .name_limit = PG_NAME_LIMIT,
    .constraints_per_table = true,
    .defers = true,
    .quote_name = pg_quote_name,
    .quote_text = pg_literal,
    .bytes_format = "'\\x%s'",
    .random_uuid = "gen_random_uuid()",
    .choose_types = pg_choose_types,
    .describe = pg_describe_type,
    .refuses_name = refuses_name,
    .now = now,
    .can_count = can_count,
    .can_refer = can_refer,
    .match_types = match_types,
    .add_table = add_table,
    .add_counter = add_counter,
};

Script *pg_convert(const Catalog *catalog, const GPtrArray *routes, const Connection *target,
                   GError **error)
{
    return convert_schema(&dialect, catalog, routes, target, error);
}

bool pg_map_column(const Driver *driver G_GNUC_UNUSED, const Route *route, unsigned column,
                   Column *target, GError **error)
{
    return convert_map_column(&dialect, route, column, target, error);
}
