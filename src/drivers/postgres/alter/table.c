/* Alterations of a table that is in use. */
#include "drivers/postgres/alter/alter.h"
#include "drivers/postgres/schema/schema.h"

/* A killed process's session may be about to commit. */
static bool enter(Connection *target, const char *pipeline, GError **error)
{
    g_autofree char *name = pg_quote_literal(pipeline);
    return pg_run(pg_of(target), error,
                  "SET lock_timeout = '" PG_LOCK_TIMEOUT "';"
                  "SELECT pg_advisory_lock(hashtext('lockstep alters'), hashtext(%s))",
                  name);
}

static bool leave(Connection *target, const char *pipeline, GError **error)
{
    g_autofree char *name = pg_quote_literal(pipeline);
    return pg_run(pg_of(target), error,
                  "SET lock_timeout = 0;"
                  "SELECT pg_advisory_unlock(hashtext('lockstep alters'), hashtext(%s))",
                  name);
}

static const char *fill_sql(const Alteration *alteration)
{
    if (alteration->fill.state != VALUE_SET)
        return "NULL";
    g_autoptr(GString) text = g_string_new(NULL);
    value_append_text(text, alteration->column.kind, alteration->fill);
    return pg_literal(text->str);
}

static const char *type_sql(const Column *column)
{
    return column->collation ? spell("%s COLLATE %s", column->type, column->collation)
                             : column->type;
}

/* A number as people write it, so that the catalog shows it as the source's does. */
static const char *constant_sql(const Column *column)
{
    bool number =
        column->kind == KIND_INTEGER || column->kind == KIND_FLOAT || column->kind == KIND_DECIMAL;
    return number && text_matches("^-?\\d+(\\.\\d+)?\\z", column->default_text, 0)
               ? column->default_text
               : pg_literal(column->default_text);
}

static const char *default_action(const Alteration *alteration)
{
    const Column *column = &alteration->column;
    const char *value = alteration->value                          ? alteration->value
                        : column->default_kind == DEFAULT_NONE     ? NULL
                        : column->default_kind == DEFAULT_CONSTANT ? constant_sql(column)
                                                                   : column->default_text;
    return value ? spell("SET DEFAULT %s", value) : "DROP DEFAULT";
}

/* A table that moves and is renamed has a name of lockstep's on the way, as either may be taken. */
static bool rename_table(PgConnection *pg, const Alteration *alteration, GError **error)
{
    const Table *table = alteration->table;
    const char *from = table->schema, *name = table->name, *to = alteration->new_schema;
    if (from != to) {
        name = spell("lockstep_moving_%" G_GUINT64_FORMAT, table->id);
        g_autofree char *create =
            pg_do_block("BEGIN IF to_regnamespace(%s) IS NULL THEN CREATE SCHEMA %s; END IF; END",
                        pg_literal(pg_quote_name(to)), pg_quote_name(to));
        if (!pg_run(pg, error, "%s ALTER TABLE %s RENAME TO %s; ALTER TABLE %s SET SCHEMA %s",
                    create, pg_quote_table(table), name, pg_quote_qualified(from, name),
                    pg_quote_name(to)))
            return false;
    }
    return pg_run(pg, error, "ALTER TABLE %s RENAME TO %s", pg_quote_qualified(to, name),
                  pg_quote_name(alteration->new_name));
}

static bool add_column(PgConnection *pg, const Alteration *alteration, GError **error)
{
    const char *table = pg_quote_table(alteration->table), *name = pg_quote_name(alteration->name);
    const char *comment = alteration->column.comment;
    return pg_run(pg, error, "ALTER TABLE %s ADD %s %s DEFAULT %s; ALTER TABLE %s ALTER %s %s",
                  table, name, type_sql(&alteration->column), fill_sql(alteration), table, name,
                  default_action(alteration)) &&
           (!comment ||
            pg_run(pg, error, "COMMENT ON COLUMN %s.%s IS %s", table, name, pg_literal(comment)));
}

/* A serial column's sequence has a type of its own. */
static bool retype(PgConnection *pg, const Alteration *alteration, GPtrArray *not_carried,
                   GError **error)
{
    const Column *column = &alteration->column;
    const char *table = pg_quote_table(alteration->table);
    const char *sql = spell("ALTER TABLE %s ALTER %s TYPE %s", table, pg_quote_name(column->name),
                            type_sql(column));
    g_autofree char *widen = pg_do_block(
        "DECLARE counter text := pg_get_serial_sequence(%s, %s); BEGIN IF counter IS NOT NULL THEN"
        " EXECUTE format('ALTER SEQUENCE %%s AS int%d', counter); END IF; END",
        pg_literal(table), pg_literal(column->name), column->size);
    return pg_run_without_views(pg, table, column->name, sql, not_carried, error) &&
           (column->kind != KIND_INTEGER || column->default_kind != DEFAULT_SEQUENCE ||
            pg_run(pg, error, "%s", widen));
}

static bool change_column(PgConnection *pg, const Alteration *alteration, GPtrArray *not_carried,
                          GError **error)
{
    const Column *old = &alteration->old, *column = &alteration->column;
    const char *table = pg_quote_table(alteration->table), *name = pg_quote_name(column->name);
    bool was_identity = old->default_kind == DEFAULT_SEQUENCE && !old->default_text;
    /* A partitioned table's default must not replace its partitions' own. */
    return (!alteration->retypes || retype(pg, alteration, not_carried, error)) &&
           (!alteration->redefaults || !was_identity ||
            pg_run(pg, error, "ALTER TABLE %s ALTER %s DROP IDENTITY IF EXISTS", table, name)) &&
           (!alteration->redefaults || pg_run(pg, error, "ALTER TABLE ONLY %s ALTER %s %s", table,
                                              name, default_action(alteration))) &&
           (old->not_null == column->not_null ||
            pg_run(pg, error, "ALTER TABLE %s ALTER %s %s NOT NULL", table, name,
                   column->not_null ? "SET" : "DROP"));
}

/* An index may be a constraint's, by the same name. */
static bool drop_index(PgConnection *pg, const Alteration *alteration, GError **error)
{
    const Table *table = alteration->table;
    return pg_run(
        pg, error,
        "ALTER TABLE %s DROP CONSTRAINT IF EXISTS %s CASCADE; DROP INDEX IF EXISTS %s CASCADE",
        pg_quote_table(table), pg_quote_name(alteration->name),
        pg_quote_qualified(table->schema, alteration->name));
}

static bool make_one(PgConnection *pg, const Alteration *alteration, GPtrArray *not_carried,
                     GError **error)
{
    if (alteration->kind == ALTER_DROP_VIEW)
        return true;
    const char *table = pg_quote_table(alteration->table), *only = pg_only(alteration->table);
    const char *name = alteration->name ? pg_quote_name(alteration->name) : NULL;
    const char *parent = alteration->parent ? pg_quote_table(alteration->parent) : NULL;
    switch (alteration->kind) {
    case ALTER_RENAME_TABLE:
        return rename_table(pg, alteration, error);
    case ALTER_DETACH:
        return alteration->table->partition
                   ? pg_run(pg, error, "ALTER TABLE %s DETACH PARTITION %s", parent, table)
                   : pg_run(pg, error, "ALTER TABLE %s NO INHERIT %s", table, parent);
    case ALTER_ATTACH:
        return alteration->sql ? pg_run(pg, error, "ALTER TABLE %s ATTACH PARTITION %s %s", parent,
                                        table, alteration->sql)
                               : pg_run(pg, error, "ALTER TABLE %s INHERIT %s", table, parent);
    case ALTER_DROP_FOREIGN_KEY:
    case ALTER_DROP_CHECK:
        return pg_run(pg, error, "ALTER TABLE %s DROP CONSTRAINT IF EXISTS %s", table, name);
    case ALTER_DROP_INDEX:
        return drop_index(pg, alteration, error);
    case ALTER_RENAME_INDEX:
        return pg_run(pg, error, "ALTER INDEX %s RENAME TO %s",
                      pg_quote_qualified(alteration->table->schema, alteration->name),
                      pg_quote_name(alteration->new_name));
    case ALTER_DROP_COLUMN: /* which heirs may keep */
        return pg_run_without_views(
            pg, table, alteration->name,
            spell("ALTER TABLE %s%s DROP IF EXISTS %s CASCADE", only, table, name), not_carried,
            error);
    case ALTER_RENAME_COLUMN:
        return pg_run(pg, error, "ALTER TABLE %s RENAME %s TO %s", table, name,
                      pg_quote_name(alteration->new_name));
    case ALTER_ADD_COLUMN:
        return add_column(pg, alteration, error);
    case ALTER_FILL:
        return pg_run(pg, error, "UPDATE %s%s SET %s = %s", only, table, name,
                      fill_sql(alteration));
    case ALTER_CHANGE_COLUMN:
        return change_column(pg, alteration, not_carried, error);
    case ALTER_ADD_LABELS:
        return pg_add_labels(pg, alteration->old.native.base, alteration->column.labels, error);
    default:
        return pg_run(pg, error, "ALTER TABLE %s ADD %s", table, alteration->sql);
    }
}

static bool make(Connection *target, const Alteration *alterations, size_t count,
                 GPtrArray *statements G_GNUC_UNUSED, GPtrArray *not_carried, GError **error)
{
    for (size_t i = 0; i < count; i++)
        if (!make_one(pg_of(target), &alterations[i], not_carried, error))
            return false;
    return true;
}

const AlterOps pg_alter_ops = {
    .renames_indexes = true,
    .enter = enter,
    .leave = leave,
    .make = make,
    .widen_types = pg_widen_types,
};
