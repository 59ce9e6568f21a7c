/* Which table each of the source's objects belongs to, and which objects cannot come along because
 * they depend on a table or a column that is not selected. */
#include "drivers/postgres/schema/schema.h"

/* Class, OID, the OID of its relation, kind, schema, name, column. */
static const char OBJECTS[] =
    "SELECT * FROM ("
    " SELECT c.tableoid, c.oid, coalesce(i.indrelid, d.refobjid, c.oid), c.relkind::text,"
    "  n.nspname, c.relname,"
    "  (SELECT attname FROM pg_attribute WHERE attrelid = d.refobjid AND attnum = d.refobjsubid)"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    " LEFT JOIN pg_index i ON i.indexrelid = c.oid"
    " LEFT JOIN LATERAL (SELECT refobjid, refobjsubid FROM pg_depend"
    "  WHERE c.relkind = 'S' AND classid = c.tableoid AND objid = c.oid"
    "   AND refclassid = c.tableoid AND deptype IN ('a', 'i') LIMIT 1) d ON true"
    " WHERE " PG_USER_SCHEMA
    " UNION ALL SELECT tableoid, oid, conrelid, contype::text, '', conname, ''"
    "  FROM pg_constraint"
    " UNION ALL SELECT s.tableoid, s.oid, stxrelid, '', nspname, stxname, ''"
    "  FROM pg_statistic_ext s JOIN pg_namespace n ON n.oid = stxnamespace"
    " UNION ALL SELECT tableoid, oid, polrelid, CASE WHEN NOT polpermissive THEN 'r' END, '',"
    "  polname, '' FROM pg_policy"
    " UNION ALL SELECT tableoid, oid, adrelid, '', '', '', '' FROM pg_attrdef"
    " UNION ALL SELECT tableoid, oid, ev_class, '', '', '', '' FROM pg_rewrite"
    " UNION ALL SELECT tableoid, oid, tgrelid, '', '', '', '' FROM pg_trigger"
    ") o WHERE oid >= 16384 ORDER BY tableoid <> 'pg_class'::regclass, oid";

/* $1: tables without a route; $2 and $3: excluded columns; $4: tables that lack some rows;
 * $5: tables whose bare name changes; $6: tables with a route. */
#define EXCLUDED_COLUMNS                                                                           \
    "SELECT attrelid, attnum FROM unnest($2::oid[], $3::name[]) x (id, name)"                      \
    " JOIN pg_attribute ON attrelid = x.id AND attname = x.name"

static const char SEEDS[] =
    "SELECT 'pg_class'::regclass::oid, unnest($1::oid[]), 0, true"
    " UNION ALL SELECT 'pg_class'::regclass::oid, *, true FROM (" EXCLUDED_COLUMNS ") x"
    " UNION ALL SELECT tableoid, oid, 0, false FROM pg_constraint WHERE confrelid = ANY ($4::oid[])"
    /* Rules and SQL function bodies use bare table names in ways that cannot be followed. */
    " UNION ALL SELECT classid, objid, 0, false FROM pg_depend"
    "  WHERE refclassid = 'pg_class'::regclass AND refobjid = ANY ($5::oid[])"
    "   AND (classid = 'pg_proc'::regclass OR classid = 'pg_rewrite'::regclass"
    "    AND (SELECT rulename <> '_RETURN' FROM pg_rewrite WHERE oid = objid))"
    " UNION ALL SELECT tableoid, oid, 0, true FROM pg_publication"
    "  WHERE pubname ~ " PG_OWN_NAME;

/* A sequence outlives its owner if a column that is carried draws from it. */
static const char SPARED[] =
    "SELECT d.refobjid FROM pg_attrdef a JOIN pg_depend d ON d.classid = a.tableoid"
    " AND d.objid = a.oid AND d.refclassid = 'pg_class'::regclass"
    " JOIN pg_sequence ON seqrelid = d.refobjid"
    " WHERE a.adrelid = ANY ($6::oid[]) AND (a.adrelid, a.adnum) NOT IN (" EXCLUDED_COLUMNS ")";

static uint64_t object_key(uint32_t class, uint32_t id)
{
    return (uint64_t) class << 32 | id;
}

char *object_name_key(uint32_t class, const char *schema, const char *name)
{
    return g_strdup_printf("%u %zu %s%s", class, strlen(schema), schema, name);
}

Object *objects_find(const Objects *objects, uint32_t class, uint32_t id)
{
    uint64_t key = object_key(class, id);
    return g_hash_table_lookup(objects->by_key, &key);
}

Object *objects_find_named(const Objects *objects, uint32_t class, const char *sql)
{
    Token first = sql_token(sql);
    const char *rest = sql_skip(first.end, ".");
    if (!rest)
        return NULL;
    g_autofree char *schema = token_unquote(first);
    g_autofree char *name = token_unquote(sql_token(rest));
    g_autofree char *key = object_name_key(class, schema, name);
    return g_hash_table_lookup(objects->by_name, key);
}

bool object_is_index(const Object *object)
{
    const char *kinds = object->class == CLASS_RELATION     ? "iI"
                        : object->class == CLASS_CONSTRAINT ? "pux"
                                                            : "";
    return object->kind && strchr(kinds, object->kind);
}

const char *object_target_name(const Object *object)
{
    return object->new_name ? pg_quote_qualified(object->new_schema, object->new_name)
                            : pg_quote_qualified(object->schema, object->name);
}

static Object *add_object(Objects *objects, const PGresult *result, int row)
{
    Object *object = g_new0(Object, 1);
    object->class = (uint32_t)pg_integer(result, row, 0);
    object->id = (uint32_t)pg_integer(result, row, 1);
    object->key = object_key(object->class, object->id);
    g_ptr_array_add(objects->all, object);
    g_hash_table_insert(objects->by_key, &object->key, object);
    return object;
}

static bool read_objects(Objects *objects, PgConnection *pg, GError **error)
{
    g_autoptr(PGresult) result = pg_query(pg, OBJECTS, NULL, error);
    if (!result)
        return false;
    for (int row = 0; row < PQntuples(result); row++) {
        Object *object = add_object(objects, result, row);
        object->kind = *PQgetvalue(result, row, 3);
        object->schema = intern(PQgetvalue(result, row, 4));
        object->name = intern(PQgetvalue(result, row, 5));
        object->column = intern(PQgetvalue(result, row, 6));
        if (*object->schema)
            g_hash_table_insert(objects->by_name,
                                object_name_key(object->class, object->schema, object->name),
                                object);
    }
    for (int row = 0; row < PQntuples(result); row++) {
        Object *object = objects->all->pdata[row];
        uint32_t relation = (uint32_t)pg_integer(result, row, 2);
        object->relation = objects_find(objects, CLASS_RELATION, relation);
        object->route = g_hash_table_lookup(objects->routes, GUINT_TO_POINTER(relation));
    }
    return true;
}

static PGresult *query_left_out(PgConnection *pg, const GPtrArray *routes,
                                const GPtrArray *excluded, GError **error)
{
    g_autoptr(GPtrArray) narrowed = g_ptr_array_new();
    g_autoptr(GPtrArray) empty = g_ptr_array_new();
    g_autoptr(GPtrArray) renamed = g_ptr_array_new();
    g_autoptr(GString) columns = g_string_new("{");
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        Table *table = route->whole;
        if ((route->structure_only && !table->partitioned) || route->selected->filter)
            g_ptr_array_add(empty, table);
        for (Table *up = table; route->selected->filter && (up = table_partitioned_parent(up));)
            g_ptr_array_add(empty, up);
        if (route->target_name != table->name)
            g_ptr_array_add(renamed, table);
        if (route->selected->column_count == table->column_count)
            continue;
        for (unsigned column = 0; column < table->column_count; column++) {
            if (table_find_column(route->selected, table->columns[column].name) < 0) {
                g_ptr_array_add(narrowed, table);
                pg_append_element(columns, table->columns[column].name);
            }
        }
    }
    g_string_append_c(columns, '}');
    g_auto(GStrv) parameters = g_new0(char *, 7);
    parameters[0] = pg_table_ids(excluded);
    parameters[1] = pg_table_ids(narrowed);
    parameters[2] = g_strdup(columns->str);
    parameters[3] = pg_table_ids(empty);
    parameters[4] = pg_table_ids(renamed);
    parameters[5] = pg_route_ids(routes);
    return pg_query_dependents(pg, SEEDS, SPARED, (const char *const *)parameters, error);
}

/* A selected table may lose nothing but excluded columns, and those computed from them. */
static bool check_loss(const Route *route, const char *column, GError **error)
{
    int position = table_find_column(route->selected, column);
    if (*column && (position < 0 || route->selected->columns[position].generated))
        return true;
    error_set(error, ERROR_FAILED,
              "%s%s%s cannot be created without a table or column that is not selected",
              route->whole->label, *column ? "." : "", column);
    return error_hint(error, "select what its partition key, its parent or its type needs, or "
                             "exclude it too");
}

/* Without a restrictive policy, its table's other policies would show rows that it hides. */
static void leave_out_unrestricted(Objects *objects, GPtrArray *not_carried)
{
    g_autoptr(GHashTable) exposed = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < objects->all->len; i++) {
        const Object *object = objects->all->pdata[i];
        if (object->class == CLASS_POLICY && object->kind == 'r' && object->left_out)
            g_hash_table_add(exposed, object->relation);
    }
    for (unsigned i = 0; i < objects->all->len; i++) {
        Object *object = objects->all->pdata[i];
        if (object->class == CLASS_POLICY && object->route && !object->left_out &&
            g_hash_table_contains(exposed, object->relation)) {
            object->left_out = true;
            strings_add(not_carried, "policy %s on %s, which a missing policy would restrict",
                        object->name, object->route->whole->label);
        }
    }
}

static bool mark_left_out(Objects *objects, const PGresult *found, GPtrArray *not_carried,
                          GError **error)
{
    for (int row = 0; row < PQntuples(found); row++) {
        const char *column = PQgetvalue(found, row, DEPENDENT_COLUMN);
        Object *object = objects_find(objects, (uint32_t)pg_integer(found, row, DEPENDENT_CLASS),
                                      (uint32_t)pg_integer(found, row, DEPENDENT_ID));
        if (!object)
            object = add_object(objects, found, row);
        if (!object->route || object->relation != object)
            object->left_out = true;
        else if (not_carried && !check_loss(object->route, column, error))
            return false;
        if (not_carried && !PQgetisnull(found, row, DEPENDENT_DESCRIPTION))
            strings_add(not_carried, "%s", PQgetvalue(found, row, DEPENDENT_DESCRIPTION));
    }
    if (not_carried)
        leave_out_unrestricted(objects, not_carried);
    return true;
}

Objects *objects_read(PgConnection *pg, const GPtrArray *routes, const GPtrArray *excluded,
                      GPtrArray *not_carried, GError **error)
{
    g_autoptr(Objects) objects = g_new0(Objects, 1);
    objects->all = g_ptr_array_new_with_free_func(g_free);
    objects->by_key = g_hash_table_new(g_int64_hash, g_int64_equal);
    objects->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    objects->routes = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < routes->len; i++) {
        Route *route = routes->pdata[i];
        g_hash_table_insert(objects->routes, GUINT_TO_POINTER(route->whole->id), route);
        objects->renames |= route_renames(route);
    }
    if (!read_objects(objects, pg, error))
        return NULL;
    g_autoptr(PGresult) found = query_left_out(pg, routes, excluded, error);
    if (!found || !mark_left_out(objects, found, not_carried, error))
        return NULL;
    if (objects->renames)
        rename_objects(objects);
    return g_steal_pointer(&objects);
}

void objects_free(Objects *objects)
{
    g_hash_table_unref(objects->routes);
    g_hash_table_unref(objects->by_name);
    g_hash_table_unref(objects->by_key);
    g_ptr_array_unref(objects->all);
    g_free(objects);
}
