/* The walk over the routes, and the names that it gives out. */
#include "model/convert.h"

enum {
    NAMES_SHOWN = 10
};

Step *convert_add_step(Conversion *conversion, Phase phase, const Draft *draft, const char *what,
                       const char *name, const char *sql)
{
    /* Counters are data, which tables that lockstep did not make get too. */
    const Route *route = phase == PHASE_SEQUENCES ? NULL : draft->route;
    return script_add(conversion->script, phase, route, spell("%s %s", what, name), sql);
}

Piece *convert_add_column(Conversion *conversion, const Draft *draft, const DraftColumn *column,
                          const char *clause)
{
    Piece *piece = script_add_piece(conversion->script, PIECE_COLUMN, draft->route,
                                    column->source->name, clause);
    piece->column = column->target;
    piece->value = column->value;
    return piece;
}

void convert_add_index(Conversion *conversion, const Draft *draft, const DraftIndex *index,
                       const char *clause, const Step *step)
{
    if (index->phase == PHASE_INDEXES)
        script_add_piece(conversion->script, PIECE_INDEX, draft->route, index->source->name, clause)
            ->step = step;
}

/* Case is folded even for an engine that does not, where that costs at most a needless suffix. */
static bool take_name(Conversion *conversion, const char *scope, const char *name)
{
    g_autofree char *folded = g_utf8_casefold(name, -1);
    return g_hash_table_add(conversion->names,
                            g_strdup_printf("%zu:%s%s", strlen(scope), scope, folded));
}

const char *convert_claim(Conversion *conversion, const Draft *draft, bool in_table,
                          const char *wanted)
{
    const char *scope = in_table ? draft->name : draft->route->target_schema ?: "";
    size_t limit = conversion->dialect->name_limit;
    for (unsigned n = 1;; n++) {
        const char *suffix = n == 1 ? "" : spell("_%u", n);
        size_t size = limit ? MIN(strlen(wanted), limit - strlen(suffix)) : strlen(wanted);
        while (size && (wanted[size] & 0xc0) == 0x80)
            size--;
        while (size && wanted[size - 1] == ' ') /* which MySQL refuses */
            size--;
        const char *name = spell("%.*s%s", (int)size, wanted, suffix);
        if (*name && take_name(conversion, scope, name))
            return name;
    }
}

/* Where a database's constraints share their names, a table under its old name may be there too. */
const char *convert_claim_constraint(Conversion *conversion, const Draft *draft, const char *name)
{
    bool in_table = conversion->dialect->constraints_per_table;
    if (!in_table && draft->route->target_name != draft->table->name)
        name = spell("%s_%s", draft->route->target_name, name);
    return convert_claim(conversion, draft, in_table, name);
}

const char *convert_names(const Dialect *dialect, const GPtrArray *names, const GArray *descending)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    for (unsigned i = 0; i < names->len; i++) {
        bool down = descending && i < descending->len && g_array_index(descending, gboolean, i);
        g_string_append_printf(sql, "%s%s%s", i ? ", " : "", dialect->quote_name(names->pdata[i]),
                               down ? " DESC" : "");
    }
    return spell("(%s)", sql->str);
}

const char *convert_labels(const Dialect *dialect, const char *const *labels)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    for (; labels && *labels; labels++)
        g_string_append_printf(sql, "%s%s", sql->len ? ", " : "", dialect->quote_text(*labels));
    return spell("(%s)", sql->str);
}

DraftColumn *draft_column(const Draft *draft, const char *name)
{
    int position = table_find_column(draft->table, name);
    return position >= 0 && draft->columns[position].carried ? &draft->columns[position] : NULL;
}

void draft_append_constraints(GString *sql, const GArray *constraints, const char *separator)
{
    for (unsigned i = 0; i < constraints->len; i++)
        g_string_append_printf(sql, "%s%s", separator,
                               g_array_index(constraints, DraftConstraint, i).sql);
}

static void draft_free(Draft *draft)
{
    g_free(draft->columns);
    g_ptr_array_unref(draft->key);
    g_array_unref(draft->indexes);
    g_array_unref(draft->checks);
    g_array_unref(draft->foreign_keys);
    g_free(draft);
}

static Draft *draft_new(const Conversion *conversion, const Route *route, GError **error)
{
    const Dialect *dialect = conversion->dialect;
    const Table *table = route->selected;
    g_autofree Column *targets = g_new0(Column, table->column_count + 1);
    if (!convert_map_columns(dialect, table, targets, error))
        return NULL;
    const char *name = dialect->quote_name(route->target_name);
    Draft *draft = g_new(Draft, 1);
    *draft = (Draft){
        .route = route,
        .table = table,
        .name = route->target_schema && *route->target_schema
                    ? spell("%s.%s", dialect->quote_name(route->target_schema), name)
                    : name,
        .columns = g_new0(DraftColumn, table->column_count + 1),
        .key = convert_primary_key(table, NULL),
        .indexes = g_array_new(FALSE, FALSE, sizeof(DraftIndex)),
        .checks = g_array_new(FALSE, FALSE, sizeof(DraftConstraint)),
        .foreign_keys = g_array_new(FALSE, FALSE, sizeof(DraftConstraint)),
    };
    for (unsigned i = 0; i < table->column_count; i++)
        draft->columns[i] = (DraftColumn){.source = &table->columns[i],
                                          .target = targets[i],
                                          .carried = !table->columns[i].generated};
    return draft;
}

static bool stores_columns(const Table *table)
{
    for (unsigned i = 0; i < table->column_count; i++)
        if (!table->columns[i].generated)
            return true;
    return false;
}

/* With no partition, selects no rows. */
static void append_partition(GString *sql, const Dialect *dialect, const Table *view,
                             const Draft *partition)
{
    for (unsigned i = 0; i < view->column_count; i++) {
        const char *name = view->columns[i].name;
        g_string_append_printf(sql, "%s%s%s", i ? ", " : "SELECT ",
                               partition && draft_column(partition, name) ? "" : "NULL AS ",
                               dialect->quote_name(name));
    }
    g_string_append(sql, partition ? spell(" FROM %s", partition->name) : " LIMIT 0");
}

static void add_view(Conversion *conversion, const GPtrArray *drafts, const Route *route)
{
    const Dialect *dialect = conversion->dialect;
    if (!dialect->view_format || !route->selected->column_count) {
        leave_out(conversion, "a view of the partitions of %s", route->whole->label);
        return;
    }
    g_autoptr(GPtrArray) partitions = g_ptr_array_new();
    for (unsigned i = 0; i < drafts->len; i++)
        if (is_partition_of(((Draft *)drafts->pdata[i])->route->whole, route->whole))
            g_ptr_array_add(partitions, drafts->pdata[i]);
    if (!partitions->len)
        g_ptr_array_add(partitions, NULL);

    unsigned limit = dialect->union_limit;
    bool nested = limit && partitions->len > limit;
    g_autoptr(GString) query = g_string_new(NULL);
    for (unsigned i = 0; i < partitions->len; i++) {
        g_string_append(query, i ? "\n    UNION ALL " : "\n    ");
        if (nested && i % limit == 0)
            g_string_append(query, "SELECT * FROM (");
        append_partition(query, dialect, route->selected, partitions->pdata[i]);
        if (nested && ((i + 1) % limit == 0 || i + 1 == partitions->len))
            g_string_append_c(query, ')');
    }
    g_autofree char *sql =
        g_strdup_printf(dialect->view_format, dialect->quote_name(route->target_name), query->str);
    script_add(conversion->script, PHASE_TABLES, route, spell("view %s", route->target_name), sql);
}

/* A table that lockstep does not make has the counters that its owner gave it. */
static void add_counters(Conversion *conversion, const Draft *draft, const Table *latest)
{
    const Table *existing = draft->route->create ? NULL : draft->route->existing;
    for (const DraftColumn *column = draft->columns; column->source; column++) {
        const Column *target = !existing && column->counter ? &column->target : NULL;
        for (unsigned i = 0; existing && i < existing->column_count; i++)
            if (existing->columns[i].default_kind == DEFAULT_SEQUENCE &&
                !g_ascii_strcasecmp(existing->columns[i].name, column->source->name))
                target = &existing->columns[i];
        int position = target && latest ? table_find_column(latest, column->source->name) : -1;
        if (target)
            conversion->dialect->add_counter(
                conversion, draft, target,
                (position < 0 ? column->source : &latest->columns[position])->next_value);
    }
}

/* Whole schemas have these, so they get one line. */
static void list_loose_collations(Conversion *conversion, const GPtrArray *drafts)
{
    g_autoptr(GPtrArray) names = strings_new();
    for (unsigned i = 0; i < drafts->len; i++) {
        const Draft *draft = drafts->pdata[i];
        for (const DraftColumn *column = draft->columns; column->source; column++)
            if (column->carried && column->source->compares_loosely &&
                !column->target.compares_loosely)
                strings_add(names, "%s.%s", draft->table->label, column->source->name);
    }
    g_autofree char *summary = strings_summary(names, NAMES_SHOWN);
    if (names->len)
        leave_out(conversion, "collations that ignore case, accents or trailing spaces, on %s",
                  summary);
}

static void add_tables(Conversion *conversion, const GPtrArray *drafts, const Catalog *catalog)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (unsigned i = 0; i < drafts->len; i++)
            changed |= convert_match_types(conversion, drafts->pdata[i]);
    }
    for (unsigned i = 0; i < drafts->len; i++) {
        convert_draft_values(conversion, drafts->pdata[i]);
        convert_draft_indexes(conversion, drafts->pdata[i]);
    }
    g_autoptr(GHashTable) latest = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        Table *table = catalog->tables->pdata[i];
        g_hash_table_insert(latest, (char *)table->label, table);
    }
    for (unsigned i = 0; i < drafts->len; i++) {
        Draft *draft = drafts->pdata[i];
        convert_draft_foreign_keys(conversion, draft);
        conversion->dialect->add_table(conversion, draft);
        add_counters(conversion, draft, g_hash_table_lookup(latest, draft->table->label));
    }
}

Script *convert_schema(const Dialect *dialect, const Catalog *catalog, const GPtrArray *routes,
                       const void *target, GError **error)
{
    g_autoptr(Script) script = script_new();
    g_autoptr(GPtrArray) drafts = g_ptr_array_new_with_free_func((GDestroyNotify)draft_free);
    g_autoptr(GHashTable) by_label = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Conversion conversion = {dialect, syntax_of(catalog->dialect), target, script, by_label, names};
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (!route->structure_only || route->whole->partitioned)
            take_name(&conversion, route->target_schema ?: "", route->target_name);
        if (route->structure_only)
            continue;
        if (!stores_columns(route->selected)) {
            leave_out(&conversion, "table %s, which has no columns", route->whole->label);
            continue;
        }
        Draft *draft = draft_new(&conversion, route, error);
        if (!draft)
            return NULL;
        g_ptr_array_add(drafts, draft);
        g_hash_table_insert(by_label, (char *)route->whole->label, draft);
    }
    add_tables(&conversion, drafts, catalog);
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (route->structure_only && route->whole->partitioned)
            add_view(&conversion, drafts, route);
    }
    if (conversion.source != SYNTAX_SQLITE || dialect->syntax != SYNTAX_SQLITE)
        list_loose_collations(&conversion, drafts);
    for (unsigned i = 0; i < catalog->other_objects->len; i++)
        leave_out(&conversion, "%s", (char *)catalog->other_objects->pdata[i]);
    script_sort(script);
    return g_steal_pointer(&script);
}
