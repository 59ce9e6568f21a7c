#include "drivers/postgres/target/statement.h"

#include "drivers/postgres/types.h"

size_t shape_size(const Table *table)
{
    return offsetof(Shape, uses) + table->column_count;
}

bool shape_matches_whole_rows(const Shape *shape)
{
    return shape->kind != CHANGE_INSERT && !shape->cascade && !shape->table->key_count;
}

static uint8_t find_use(const Shape *shape, const ChangeSet *set, unsigned column)
{
    const Change *first = set->changes[0];
    if (shape->cascade)
        return first->before[column].state == VALUE_ABSENT ? 0 : USE_FIND;
    if (set->table->key_count)
        return table_is_key(set->table, column) ? USE_FIND : 0;
    for (size_t i = 0; i < set->count; i++)
        if (set->changes[i]->before[column].state != VALUE_SET)
            return USE_FIND | USE_FIND_NULL;
    return USE_FIND;
}

static uint8_t update_use(Shape *shape, const Change *change, unsigned column)
{
    Value before = change->before[column], after = change->after[column];
    bool found_by = shape->uses[column] & USE_FIND;
    bool identity = shape->table->columns[column].identity_always;
    if (after.state == VALUE_ABSENT || (found_by && value_equal(before, after)))
        return 0;
    if (!identity)
        return USE_WRITE;
    /* A set gambles that identities are unchanged, and is replayed row by row if it loses. */
    if (shape->many || shape->table->partial)
        return USE_REQUIRE;
    shape->reinsert = true;
    return USE_WRITE;
}

void shape_describe(Shape *shape, const ChangeSet *set, bool self_check)
{
    const Change *first = set->changes[0];
    memset(shape, 0, shape_size(set->table));
    shape->table = set->table;
    shape->kind = first->kind;
    shape->many = set->count > 1;
    shape->cascade = first->cascade;
    shape->self_check = self_check && first->kind != CHANGE_INSERT && !first->cascade;
    for (unsigned i = 0; i < set->table->column_count; i++) {
        shape->uses[i] = first->kind == CHANGE_INSERT ? USE_WRITE : find_use(shape, set, i);
        if (first->kind == CHANGE_UPDATE)
            shape->uses[i] |= update_use(shape, first, i);
    }
}

typedef struct {
    const Shape *shape;
    const char *table;    /* with its ONLY */
    GPtrArray *new, *old; /* for each column, the expression of its value, or NULL */
    GPtrArray *arrays;    /* for each column, the parameter of its old values */
    GString *rows;        /* a set's rows as a subquery "u"; empty for one row */
    unsigned parameters;
} Builder;

static const char *name_of(const Builder *builder, unsigned column)
{
    return pg_quote_name(builder->shape->table->columns[column].name);
}

/* The cast leaves out lengths and domains: to those, a cast would cut a value short where
 * assignment raises an error. Arrays unnest in a select list, which streams them. */
static char *add_parameter(Builder *builder, const Column *column)
{
    unsigned number = ++builder->parameters;
    const char *wire = pg_wire_type(column)->name;
    if (!builder->shape->many)
        return g_strdup_printf("$%u::%s::%s", number, wire, column->native.base);
    g_string_append_printf(builder->rows, "%sunnest($%u::%s[]) p%u", number > 1 ? ", " : "(SELECT ",
                           number, wire, number);
    return g_strdup_printf("u.p%u::%s", number, column->native.base);
}

/* Rows of a set must be looked up one by one in the key's index, however small the planner thinks
 * the table is. With "= ANY" it has no merge or hash join to consider, nor the full index scan that
 * would feed one, and sequential scans are off. */
static void append_key_match(GString *sql, const Builder *builder)
{
    const Table *table = builder->shape->table;
    const char *joint = " WHERE ";
    for (unsigned i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        if (!builder->old->pdata[i])
            continue;
        bool probe = builder->shape->many && column->kind != KIND_NATIVE;
        /* A domain over an enum has no "=" of its own. */
        bool domain = column->native.declared_id != column->native.id;
        g_string_append_printf(sql, probe ? "%st.%s%s%s %s ANY (ARRAY[%s])" : "%st.%s%s%s %s %s",
                               joint, name_of(builder, i), domain ? "::" : "",
                               domain ? column->native.base : "", column->native.equals,
                               (const char *)builder->old->pdata[i]);
        joint = " AND ";
    }
}

/* Keyless rows are compared as text, since some types have no "=" and others too loose a one. */
static char *row_text(const Builder *builder, bool of_parameters)
{
    GString *text = g_string_new("ROW(");
    for (unsigned i = 0; i < builder->old->len; i++)
        g_string_append_printf(text, "%s%s%s", i ? ", " : "", of_parameters ? "" : "s.",
                               of_parameters ? (const char *)builder->old->pdata[i]
                                             : name_of(builder, i));
    g_string_append(text, ")::text COLLATE \"C\"");
    return g_string_free(text, FALSE);
}

/* Cheap conditions that spare most rows the conversion to text, and let an index be used. */
static void append_prefilter(GString *sql, const Builder *builder)
{
    const Shape *shape = builder->shape;
    for (unsigned i = 0; i < shape->table->column_count; i++) {
        const Column *column = &shape->table->columns[i];
        ValueKind kind = column->kind;
        if (shape->uses[i] & USE_FIND_NULL ||
            (kind != KIND_INTEGER && kind != KIND_TEXT && kind != KIND_UUID &&
             kind != KIND_TIMESTAMP && kind != KIND_INSTANT))
            continue;
        if (!shape->many)
            g_string_append_printf(sql, "s.%s %s %s AND ", name_of(builder, i),
                                   column->native.equals, (const char *)builder->old->pdata[i]);
        else if (kind == KIND_INTEGER || kind == KIND_TEXT)
            g_string_append_printf(sql, "s.%s %s ANY (%s::%s[]) AND ", name_of(builder, i),
                                   column->native.equals, (const char *)builder->arrays->pdata[i],
                                   column->native.base);
    }
}

/* A subquery "m" of the addresses of as many twins of each row as were asked for. A set is matched
 * by a hashed subplan and a sort, never a join, so one scan does whatever the estimates are. */
static void append_whole_row_match(GString *sql, const Builder *builder)
{
    g_autofree char *stored = row_text(builder, false), *wanted = row_text(builder, true);
    if (builder->shape->many)
        g_string_append_printf(
            sql,
            "(WITH wanted AS MATERIALIZED (SELECT %s r FROM %s) SELECT o, c FROM (SELECT o, c,"
            " row_number() OVER (PARTITION BY r ORDER BY c) n,"
            " count(*) FILTER (WHERE c IS NULL) OVER (PARTITION BY r) quota FROM (",
            wanted, builder->rows->str);
    g_string_append_printf(sql, "(SELECT s.tableoid o, s.ctid c, %s r FROM %s s WHERE ",
                           builder->shape->many ? stored : "0", builder->table);
    append_prefilter(sql, builder);
    if (builder->shape->many)
        g_string_append_printf(sql,
                               "(%s IN (SELECT r FROM wanted)) IS TRUE)"
                               " UNION ALL SELECT NULL, NULL, r FROM wanted) pool) ranked"
                               " WHERE c IS NOT NULL AND n <= quota) m",
                               stored);
    else
        g_string_append_printf(sql, "%s = %s LIMIT 1) m", stored, wanted);
    g_string_append(sql, " WHERE t.ctid = m.c AND t.tableoid = m.o");
}

/* Appends what follows "UPDATE ... SET ...", "DELETE FROM ..." or "SELECT FROM ...". */
static void append_match(GString *sql, const Builder *builder, const char *keyword)
{
    const Shape *shape = builder->shape;
    if (shape_matches_whole_rows(shape)) {
        g_string_append(sql, keyword);
        append_whole_row_match(sql, builder);
    } else {
        if (shape->many)
            g_string_append_printf(sql, "%s%s", keyword, builder->rows->str);
        append_key_match(sql, builder);
    }
    for (unsigned i = 0; i < shape->table->column_count; i++)
        if (shape->uses[i] & USE_REQUIRE)
            g_string_append_printf(sql, " AND (t.%s = %s) IS TRUE", name_of(builder, i),
                                   (const char *)builder->new->pdata[i]);
}

/* Columns without a new value come from "d", the row that a reinsert deleted. */
static void append_insert(GString *sql, const Builder *builder, const char *from)
{
    const Table *table = builder->shape->table;
    g_string_append_printf(sql, "INSERT INTO %s ", pg_quote_table(table));
    if (table->column_count) {
        g_string_append_c(sql, '(');
        pg_append_columns(sql, table);
        g_string_append(sql, ") OVERRIDING SYSTEM VALUE ");
    }
    g_string_append(sql, "SELECT ");
    for (unsigned i = 0; i < table->column_count; i++) {
        const char *value = builder->new->pdata[i];
        g_string_append_printf(sql, "%s%s%s", i ? ", " : "", value ? "" : "d.",
                               value ?: name_of(builder, i));
    }
    g_string_append_printf(sql, "%s%s", *from ? " FROM " : "", from);
}

/* Returns false if there is nothing to set, and the statement only counts the rows. */
static bool append_update(GString *sql, const Builder *builder)
{
    g_autoptr(GString) list = g_string_new(NULL);
    for (unsigned i = 0; i < builder->new->len; i++)
        if (builder->shape->uses[i] & USE_WRITE)
            g_string_append_printf(list, "%s%s = %s", list->len ? ", " : "", name_of(builder, i),
                                   (const char *)builder->new->pdata[i]);
    if (list->len)
        g_string_append_printf(sql, "UPDATE %s t SET %s", builder->table, list->str);
    else
        g_string_append_printf(sql, "SELECT FROM %s t", builder->table);
    append_match(sql, builder, list->len ? " FROM " : ", ");
    return list->len != 0;
}

static char *build(const Builder *builder)
{
    const Shape *shape = builder->shape;
    GString *sql = g_string_new(shape->reinsert ? "WITH d AS (" : "");
    bool writes = true;
    if (shape->self_check && !shape->reinsert)
        g_string_append(sql, "WITH c AS (");
    if (shape->kind == CHANGE_INSERT) {
        append_insert(sql, builder, builder->rows->str);
    } else if (shape->kind == CHANGE_UPDATE && !shape->reinsert) {
        writes = append_update(sql, builder);
    } else {
        g_string_append_printf(sql, "DELETE FROM %s t", builder->table);
        append_match(sql, builder, " USING ");
    }
    if (shape->reinsert) {
        g_string_append(sql, shape->self_check ? " RETURNING t.*), c AS (" : " RETURNING t.*) ");
        append_insert(sql, builder, "d");
    }
    if (shape->self_check)
        g_string_append_printf(sql,
                               "%s) SELECT " PG_ROW_COUNT_FUNCTION
                               "(count(*)) FROM c HAVING count(*) <> $%u::int8",
                               writes ? " RETURNING 1" : "", builder->parameters + 1);
    return g_string_free(sql, FALSE);
}

char *shape_sql(const Shape *shape)
{
    const Table *table = shape->table;
    g_autofree char *name = g_strconcat(pg_only(table), pg_quote_table(table), NULL);
    g_autoptr(GPtrArray) new = strings_new(), old = strings_new(), arrays = strings_new();
    g_autoptr(GString) rows = g_string_new(NULL);
    Builder builder = {shape, name, new, old, arrays, rows, 0};
    for (unsigned i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        uint8_t use = shape->uses[i];
        g_ptr_array_add(new,
                        use & (USE_WRITE | USE_REQUIRE) ? add_parameter(&builder, column) : NULL);
        g_ptr_array_add(old, use & USE_FIND ? add_parameter(&builder, column) : NULL);
        strings_add(arrays, "$%u::%s[]", builder.parameters, pg_wire_type(column)->name);
    }
    if (rows->len)
        g_string_append(rows, ") u");
    return build(&builder);
}
