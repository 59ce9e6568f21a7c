/* Reads all table definitions in a handful of queries, whatever their number. */
#include "drivers/postgres/parts.h"
#include "drivers/postgres/types.h"
#include "model/sql_token.h"

typedef struct {
    Catalog *catalog;
    GHashTable *tables; /* by OID */
    GHashTable *types;  /* OID to TypeFacts */
    GHashTable *labels; /* an enum's OID to an array of them */
    unsigned next_column;
    const Table *current;
    Index *index;
    ForeignKey *foreign_key;
} Reading;

typedef struct {
    Column column;    /* its `native` part, and what it has as an enum or a domain */
    int32_t modifier; /* that a domain imposes */
} TypeFacts;

static const char *text_at(const PGresult *result, int row, int field)
{
    return intern(PQgetvalue(result, row, field));
}

static const char *optional_at(const PGresult *result, int row, int field)
{
    return PQgetisnull(result, row, field) ? NULL : text_at(result, row, field);
}

static gpointer id_at(const PGresult *result, int row, int field)
{
    return GUINT_TO_POINTER(pg_integer(result, row, field));
}

/* Asking for the size of a locked table would wait, though that table may not even be wanted. */
static const char tables_sql[] =
    "SELECT c.oid, n.nspname, c.relname, c.relkind = 'p', c.relispartition,"
    " c.relpersistence = 'u', c.reltuples::int8,"
    " size / current_setting('block_size')::int, size + CASE WHEN locked THEN 0"
    "  ELSE coalesce(pg_relation_size(nullif(c.reltoastrelid, 0)), 0) END,"
    " (SELECT count(*) FROM pg_attribute a"
    "  WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),"
    " obj_description(c.oid, 'pg_class'), pg_get_expr(c.relpartbound, 0)"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, LATERAL (SELECT c.oid IN ("
    "  SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation > 0)"
    "  OFFSET 0) l(locked), LATERAL (SELECT CASE WHEN locked THEN relpages::int8 *"
    "  current_setting('block_size')::int ELSE pg_relation_size(c.oid) END OFFSET 0) s(size)"
    " WHERE c.relkind IN ('r', 'p') AND (" PG_USER_SCHEMA " OR $1 AND n.nspname ~ '^" STAGE_PREFIX
    "')"
    " AND " PG_NOT_IN_EXTENSION("pg_class", "c.oid") " ORDER BY 2, 3";

static void read_table(Reading *reading, Table *unused G_GNUC_UNUSED, const PGresult *result,
                       int row)
{
    Table *table = table_new(PQgetvalue(result, row, 1), PQgetvalue(result, row, 2),
                             pg_integer(result, row, 9));
    table->id = pg_integer(result, row, 0);
    table->partitioned = pg_bool(result, row, 3);
    table->partition = pg_bool(result, row, 4);
    table->unlogged = pg_bool(result, row, 5);
    table->rows = MAX(pg_integer(result, row, 6), 0);
    table->blocks = pg_integer(result, row, 7);
    table->bytes = pg_integer(result, row, 8);
    table->comment = optional_at(result, row, 10);
    table->bound = optional_at(result, row, 11);
    g_ptr_array_add(reading->catalog->tables, table);
    g_hash_table_insert(reading->tables, GUINT_TO_POINTER(table->id), table);
}

static const char labels_sql[] = "SELECT enumtypid, enumlabel FROM pg_enum"
                                 " WHERE cardinality($1::oid[]) > 0 ORDER BY enumsortorder";

static void read_label(Reading *reading, Table *unused G_GNUC_UNUSED, const PGresult *result,
                       int row)
{
    GPtrArray *labels = g_hash_table_lookup(reading->labels, id_at(result, row, 0));
    if (!labels) {
        labels = g_ptr_array_new();
        g_ptr_array_add(labels, NULL);
        g_hash_table_insert(reading->labels, id_at(result, row, 0), labels);
    }
    g_ptr_array_insert(labels, (gint)labels->len - 1, (char *)text_at(result, row, 1));
}

/* Domains resolve to their base. Binary forms are portable for built-in types and arrays of them,
 * except those that stand for OIDs; xml, whose binary input would obey a declared encoding; and
 * interval, whose infinity a server before 17 would take for a number. */
static const char types_sql[] =
    "WITH RECURSIVE chain(declared, id, modifier, required) AS ("
    " SELECT DISTINCT atttypid, atttypid, -1, false FROM pg_attribute"
    "  WHERE attrelid = ANY ($1::oid[]) AND attnum > 0"
    " UNION ALL SELECT declared, t.typbasetype, greatest(modifier, t.typtypmod),"
    "  required OR t.typnotnull"
    "  FROM chain JOIN pg_type t ON t.oid = id WHERE t.typtype = 'd')"
    "SELECT declared, t.oid, modifier, t.typtype = 'e', format_type(t.oid, -1),"
    " coalesce((SELECT format('OPERATOR(%s.=)', o.oprnamespace::regnamespace) FROM pg_operator o"
    "  WHERE o.oprname = '=' AND o.oprleft = t.oid AND o.oprright = t.oid"
    "  AND o.oprnamespace = t.typnamespace), '='),"
    " t.oid < 10000 AND t.typsend <> 0 AND coalesce(e.typsend <> 0, true)"
    "  AND t.typname !~ '^_?(reg|pg_|xml|interval)', required, t.typname"
    " FROM chain JOIN pg_type t ON t.oid = id LEFT JOIN pg_type e ON e.oid = t.typelem"
    " WHERE t.typtype <> 'd'";

static void read_type(Reading *reading, Table *unused G_GNUC_UNUSED, const PGresult *result,
                      int row)
{
    TypeFacts *type = g_new0(TypeFacts, 1);
    type->column.native.declared_id = pg_integer(result, row, 0);
    type->column.native.id = pg_integer(result, row, 1);
    type->modifier = (int32_t)pg_integer(result, row, 2);
    type->column.kind = pg_bool(result, row, 3) ? KIND_ENUM : KIND_NATIVE;
    type->column.native.base = text_at(result, row, 4);
    type->column.native.equals = text_at(result, row, 5);
    type->column.native.portable = pg_bool(result, row, 6);
    type->column.not_null = pg_bool(result, row, 7);
    type->column.compares_loosely = g_str_equal(PQgetvalue(result, row, 8), "citext");
    type->column.enum_name = pg_bool(result, row, 3) ? text_at(result, row, 8) : NULL;
    const GPtrArray *labels = g_hash_table_lookup(reading->labels, id_at(result, row, 1));
    if (labels)
        type->column.labels = intern_list((const char *const *)labels->pdata, labels->len - 1);
    g_hash_table_insert(reading->types, id_at(result, row, 0), type);
}

// clang-format off
static const char columns_sql[] =
    "SELECT a.attrelid, a.attname, a.atttypid, a.atttypmod, format_type(a.atttypid, a.atttypmod),"
    " " PG_NEVER_NULL("a") ", a.attgenerated <> '', a.attidentity,"
    " coalesce(pg_get_expr(d.adbin, CASE a.attgenerated WHEN '' THEN 0 ELSE d.adrelid END),"
    " pg_get_expr(t.typdefaultbin, 0)), m.description,"
    " NOT l.collisdeterministic, nullif(a.attcollation, t.typcollation)::regcollation"
    " FROM pg_attribute a LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum"
    " JOIN pg_type t ON t.oid = a.atttypid LEFT JOIN pg_collation l ON l.oid = a.attcollation"
    " LEFT JOIN pg_description m"
    "  ON (m.objoid, m.classoid, m.objsubid) = (a.attrelid, 'pg_class'::regclass, a.attnum)"
    " WHERE a.attrelid = ANY ($1::oid[]) AND a.attnum > 0 AND NOT a.attisdropped"
    " ORDER BY a.attrelid, a.attnum";
// clang-format on

static void describe_default(Column *column, const char *expression)
{
    static const char now[] = "^(now\\(\\)|(clock|statement|transaction)_timestamp\\(\\)|"
                              "(CURRENT_|LOCAL)(TIMESTAMP|DATE|TIME)(\\(\\d\\))?)$";
    static const char constant[] =
        "^(?|(true|false|-?[\\d.]+)|'((?:[^']++|'')*+)'::(?:[\\w .,()\\[\\]]|\"[^\"]*\")+)$";
    g_autoptr(GMatchInfo) match = NULL;
    column->default_kind = DEFAULT_OTHER;
    column->default_text = intern(expression);
    if (g_str_has_prefix(expression, "nextval(") && g_str_has_suffix(expression, "::regclass)")) {
        column->default_kind = DEFAULT_SEQUENCE;
    } else if (g_str_has_prefix(expression, "NULL::")) {
        column->default_kind = DEFAULT_NONE;
    } else if (text_matches(now, expression, 0)) {
        column->default_kind = DEFAULT_NOW;
    } else if (g_regex_match(regex_of(constant, 0), expression, 0, &match)) {
        g_autofree char *literal = g_match_info_fetch(match, 1);
        g_autoptr(GString) text = g_string_new(literal);
        g_string_replace(text, "''", "'", 0);
        if (column->kind == KIND_INSTANT)
            g_string_replace(text, "+00", "", 1);
        column->default_kind = DEFAULT_CONSTANT;
        column->default_text = intern(text->str);
    }
}

static void read_column(Reading *reading, Table *table, const PGresult *result, int row)
{
    if (table != reading->current)
        reading->next_column = 0;
    reading->current = table;
    const TypeFacts *type = g_hash_table_lookup(reading->types, id_at(result, row, 2));
    Column *column = &table->columns[reading->next_column++];
    *column = type->column;
    column->name = text_at(result, row, 1);
    column->native.modifier = (int32_t)pg_integer(result, row, 3);
    pg_type_describe(column, MAX(column->native.modifier, type->modifier),
                     type->column.kind == KIND_ENUM);
    column->type = text_at(result, row, 4);
    column->not_null |= pg_bool(result, row, 5);
    column->comment = optional_at(result, row, 9);
    column->compares_loosely |= pg_bool(result, row, 10);
    column->collation = optional_at(result, row, 11);
    column->generated = pg_bool(result, row, 6);
    char identity = *PQgetvalue(result, row, 7);
    column->identity_always = identity == 'a';
    if (identity)
        column->default_kind = DEFAULT_SEQUENCE;
    else if (column->generated)
        column->generated_text = text_at(result, row, 8);
    else if (!PQgetisnull(result, row, 8))
        describe_default(column, PQgetvalue(result, row, 8));
}

/* A row for each index column. The table's key is its first usable index. */
static const char indexes_sql[] =
    "SELECT i.indrelid, x.relname, k.n, (SELECT attname FROM pg_attribute"
    "  WHERE attrelid = i.indrelid AND attnum = i.indkey[k.n]),"
    " i.indoption[k.n] & 1 = 1, i.indisprimary,"
    " i.indisunique, NOT i.indimmediate,"
    " i.indpred IS NULL AND i.indexprs IS NULL AND NOT i.indisexclusion AND m.amname = 'btree',"
    " " PG_USABLE_KEY ", md5(concat_ws('/', m.amname, i.indkey, i.indoption,"
    "  regexp_replace(concat(i.indexprs, '/', i.indpred), ':location -?\\d+', '', 'g'),"
    "  i.indcollation, to_jsonb(i) -> 'indnullsnotdistinct', (SELECT array_agg(opcname)"
    "  FROM pg_opclass WHERE oid = ANY (i.indclass) AND NOT opcdefault"
    "  AND i.indclass::oid[] && ARRAY(SELECT oid FROM pg_opclass WHERE NOT opcdefault))))"
    " FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid"
    " JOIN pg_am m ON m.oid = x.relam CROSS JOIN generate_series(0, i.indnkeyatts - 1) k(n)"
    " WHERE i.indrelid = ANY ($1::oid[]) AND i.indisvalid"
    " ORDER BY i.indrelid, " PG_KEY_ORDER ", x.relname, k.n";

static void read_index_column(Reading *reading, Table *table, const PGresult *result, int row)
{
    if (pg_integer(result, row, 2) == 0) {
        reading->index = table_add_index(table, PQgetvalue(result, row, 1));
        reading->index->primary = pg_bool(result, row, 5);
        reading->index->unique = pg_bool(result, row, 6);
        reading->index->deferrable = pg_bool(result, row, 7);
        reading->index->plain = pg_bool(result, row, 8);
        reading->index->traits = text_at(result, row, 10);
        reading->current = pg_bool(result, row, 9) && !table->key_count ? table : NULL;
    }
    if (PQgetisnull(result, row, 3))
        return;
    const char *name = text_at(result, row, 3);
    gboolean descending = pg_bool(result, row, 4);
    g_ptr_array_add(reading->index->columns, (char *)name);
    g_array_append_val(reading->index->descending, descending);
    unsigned column = table_find_column(table, name);
    if (reading->current && !table_is_key(table, column))
        table->key[table->key_count++] = column;
}

static const char constraints_sql[] =
    "SELECT o.conrelid, o.conname, k.n, a.attname, p.attname, n.nspname, c.relname,"
    " o.confupdtype, o.confdeltype, o.condeferred, pg_get_expr(o.conbin, o.conrelid),"
    " NOT o.convalidated, o.confdeltype IN ('n', 'd') AND NOT"
    "  coalesce(nullif(to_jsonb(o) -> 'confdelsetcols', 'null') @> to_jsonb(o.conkey), true)"
    " FROM pg_constraint o"
    " LEFT JOIN LATERAL generate_subscripts(o.confkey, 1) k(n) ON true"
    " LEFT JOIN pg_attribute a ON a.attrelid = o.conrelid AND a.attnum = o.conkey[k.n]"
    " LEFT JOIN pg_attribute p ON p.attrelid = o.confrelid AND p.attnum = o.confkey[k.n]"
    " LEFT JOIN pg_class c ON c.oid = o.confrelid"
    " LEFT JOIN pg_namespace n ON n.oid = c.relnamespace"
    " WHERE o.conrelid = ANY ($1::oid[]) AND o.contype IN ('f', 'c') AND NOT EXISTS ("
    "  SELECT FROM pg_constraint up WHERE up.oid = o.conparentid AND up.conrelid = o.conrelid)"
    " ORDER BY o.conrelid, o.conname, k.n";

static const char *action_name(char letter)
{
    return intern(letter == 'c'   ? "CASCADE"
                  : letter == 'n' ? "SET NULL"
                  : letter == 'd' ? "SET DEFAULT"
                  : letter == 'r' ? "RESTRICT"
                                  : "NO ACTION");
}

static void read_constraint(Reading *reading, Table *table, const PGresult *result, int row)
{
    if (PQgetisnull(result, row, 2)) {
        table_add_check(table, PQgetvalue(result, row, 1), PQgetvalue(result, row, 10))
            ->unenforced = pg_bool(result, row, 11);
        return;
    }
    if (pg_integer(result, row, 2) == 1) {
        ForeignKey *key = table_add_foreign_key(table, PQgetvalue(result, row, 1));
        key->parent_schema = text_at(result, row, 5);
        key->parent_name = text_at(result, row, 6);
        key->on_update = action_name(*PQgetvalue(result, row, 7));
        key->on_delete = action_name(*PQgetvalue(result, row, 8));
        key->deferred = pg_bool(result, row, 9);
        key->sets_some = pg_bool(result, row, 12);
        reading->foreign_key = key;
    }
    g_ptr_array_add(reading->foreign_key->columns, (char *)text_at(result, row, 3));
    g_ptr_array_add(reading->foreign_key->parent_columns, (char *)text_at(result, row, 4));
}

static const char domain_checks_sql[] =
    "WITH RECURSIVE chain(relation, name, id) AS ("
    " SELECT attrelid, attname, atttypid FROM pg_attribute JOIN pg_type t ON t.oid = atttypid"
    "  WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND t.typtype = 'd'"
    " UNION ALL SELECT relation, name, t.typbasetype"
    "  FROM chain JOIN pg_type t ON t.oid = id WHERE t.typtype = 'd')"
    "SELECT relation, name, conname, pg_get_expr(conbin, 0), NOT convalidated"
    " FROM chain JOIN pg_constraint ON contypid = id AND contype = 'c' ORDER BY 1, 2, 3";

/* It becomes a check of the table, with the column in place of VALUE. */
static void read_domain_check(Reading *unused G_GNUC_UNUSED, Table *table, const PGresult *result,
                              int row)
{
    g_autoptr(GString) text = g_string_new(NULL);
    const char *done = PQgetvalue(result, row, 3);
    for (Lexeme at = lexeme_first(done, SYNTAX_POSTGRES); at.kind != LEXEME_END;
         at = lexeme_next(at)) {
        if (lexeme_is(at, "VALUE")) {
            g_string_append_len(text, done, at.start - done);
            g_string_append(text, pg_quote_name(PQgetvalue(result, row, 1)));
            done = at.end;
        }
    }
    g_string_append(text, done);
    table_add_check(table, PQgetvalue(result, row, 2), text->str)->unenforced =
        pg_bool(result, row, 4);
}

static const char parents_sql[] = "SELECT inhrelid, inhparent FROM pg_inherits"
                                  " WHERE inhrelid = ANY ($1::oid[]) ORDER BY inhseqno";

static void read_parent(Reading *reading, Table *table, const PGresult *result, int row)
{
    Table *parent = g_hash_table_lookup(reading->tables, id_at(result, row, 1));
    if (parent)
        g_ptr_array_add(table->parents, table_ref(parent));
}

/* After the first, each takes the tables' OIDs, and gets the table that its first field names. */
static const struct {
    const char *sql;
    void (*read)(Reading *reading, Table *table, const PGresult *result, int row);
} queries[] = {
    {tables_sql, read_table},
    {labels_sql, read_label},
    {types_sql, read_type},
    {columns_sql, read_column},
    {indexes_sql, read_index_column},
    {constraints_sql, read_constraint},
    {domain_checks_sql, read_domain_check},
    {parents_sql, read_parent},
};

Catalog *pg_catalog_read(Connection *connection, GError **error)
{
    PgConnection *pg = pg_of(connection);
    g_autoptr(Catalog) catalog = catalog_new();
    g_autoptr(GHashTable) tables = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) types = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) labels =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    Reading reading = {.catalog = catalog, .tables = tables, .types = types, .labels = labels};
    bool own_transaction = PQtransactionStatus(pg->handle) == PQTRANS_IDLE;
    if (own_transaction && !pg_run(pg, error, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(queries); i++) {
        g_autofree char *ids =
            i ? pg_table_ids(catalog->tables) : g_strdup(connection->sees_staged ? "t" : "f");
        g_autoptr(PGresult) result = pg_query(pg, queries[i].sql, PG_PARAMETERS(ids), error);
        if (!result) {
            error_context(error, "cannot read the catalog of %s", connection->endpoint->url);
            return NULL;
        }
        for (int row = 0; row < PQntuples(result); row++)
            queries[i].read(&reading, g_hash_table_lookup(tables, id_at(result, row, 0)), result,
                            row);
    }
    catalog_link(catalog, false);
    g_autofree char *all = pg_table_ids(catalog->tables);
    if (!pg_read_others(pg, all, catalog, error) || !pg_read_counters(pg, all, tables, error) ||
        (own_transaction && !pg_run(pg, error, "COMMIT")))
        return NULL;
    return g_steal_pointer(&catalog);
}

bool pg_holds_rows(Connection *connection, const Table *table, bool *holds, GError **error)
{
    g_autofree char *sql =
        g_strdup_printf("SELECT FROM %s%s LIMIT 1", pg_only(table), pg_quote_table(table));
    g_autoptr(PGresult) result = pg_query(pg_of(connection), sql, NULL, error);
    *holds = result && PQntuples(result);
    return result != NULL;
}
