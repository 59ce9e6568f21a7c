/* The stream names a table's columns but does not number them. Within a revision's span they must
 * be those that it keeps, some of those that it drops, and the first few of those that it adds, all
 * in order: anything else is a state that the revision does not explain. */
#include "drivers/postgres/stream/relation.h"

#include "drivers/postgres/types.h"

static const char columns_changed[] = "its columns changed";

bool pg_prints_alike(uint32_t type, uint32_t other)
{
    return type == other || ((type == OID_TEXT || type == OID_VARCHAR) &&
                             (other == OID_TEXT || other == OID_VARCHAR));
}

Relation *relation_read(Cursor *message, const Route *route)
{
    cursor_string(message); /* a table is known by its OID, whatever its schema and name */
    cursor_string(message);
    cursor_take(message, 1);
    unsigned count = cursor_be(message, 2);
    Relation *relation = g_malloc0(sizeof *relation + count * sizeof *relation->fields);
    relation->route = route;
    relation->field_count = count;
    for (Field *field = relation->fields; field < relation->fields + count; field++) {
        field->identity = cursor_be(message, 1) & 1;
        field->name = intern(cursor_string(message));
        field->type = cursor_be(message, 4);
        field->modifier = (int32_t)cursor_be(message, 4);
    }
    return relation;
}

/* These two set each field's `column` to its position in the table, or in `after`. Only from
 * PostgreSQL 18 does the stream have generated columns. */
static bool match_table(Relation *relation, const Table *table)
{
    Field *field = relation->fields, *end = field + relation->field_count;
    for (unsigned i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        if (field < end && field->name == column->name &&
            field->type == column->native.declared_id && field->modifier == column->native.modifier)
            field++->column = (int)i;
        else if (!column->generated)
            return false;
    }
    return field == end;
}

static bool has_type(const Field *field, const Column *column)
{
    return field->type == column->native.declared_id ||
           pg_prints_alike(field->type, column->native.id);
}

static bool match_revision(Relation *relation, const Revision *revision)
{
    const Table *before = revision->before, *after = revision->after;
    Field *field = relation->fields, *end = field + relation->field_count;
    for (unsigned i = 0; i < before->column_count; i++) {
        int kept = revision_successor(revision, (int)i);
        const Column *old = &before->columns[i], *new = kept < 0 ? old : &after->columns[kept];
        if (field < end && (field->name == old->name || field->name == new->name) &&
            (has_type(field, old) || has_type(field, new)))
            field++->column = kept;
        else if (kept >= 0 && !old->generated)
            return false;
    }
    for (unsigned i = 0; field < end && i < after->column_count; i++) {
        const Column *added = &after->columns[i];
        if (revision->origins[i].position >= 0)
            continue;
        if (field->name == added->name && has_type(field, added))
            field++->column = (int)i;
        else if (!added->generated)
            return false;
    }
    while (field < end) /* added, and dropped again */
        field++->column = -1;
    return true;
}

/* The route's columns that the fields hold, under the fields' names and the table's name in
 * `before`. Each field's `column` goes from a position in `source` to one in the result. */
static const Table *define_table(Relation *relation, const Table *before, GPtrArray *tables)
{
    const Table *source = route_logged(relation->route);
    g_autofree unsigned *columns = g_new(unsigned, relation->field_count + 1);
    unsigned count = 0;
    for (unsigned i = 0; i < relation->field_count; i++)
        if (relation->fields[i].column >= 0)
            columns[count++] = relation->fields[i].column;
    g_autoptr(Table) table = table_project(source, columns, count);
    table->schema = before->schema;
    table->name = before->name;
    table->label = before->label;
    count = 0;
    for (Field *field = relation->fields; field < relation->fields + relation->field_count; field++)
        if (field->column >= 0)
            table->columns[field->column = (int)count++].name = field->name;
    for (unsigned i = 0; i < tables->len; i++) {
        const Table *known = tables->pdata[i];
        if (known->id == table->id && known->label == table->label &&
            table_same_layout(known, table) &&
            !memcmp(known->columns, table->columns, count * sizeof(Column)))
            return known;
    }
    g_ptr_array_add(tables, table);
    return g_steal_pointer(&table);
}

const char *relation_bind(Relation *relation, Csn csn, GPtrArray *tables)
{
    const Route *route = relation->route;
    Revision **revision = route->revisions ? (Revision **)route->revisions->pdata : NULL;
    unsigned first = 0, count = route->revisions ? route->revisions->len : 0;
    while (first < count && revision[first]->until < csn)
        first++;
    const Table *before = first < count ? revision[first]->before : route->whole;
    bool within = first < count && csn > revision[first]->from;
    relation->table = NULL;
    relation->bound_until = within          ? revision[first]->until
                            : first < count ? revision[first]->from
                                            : CSN_NEVER;
    if (!(within ? match_revision(relation, revision[first]) : match_table(relation, before)))
        return columns_changed;

    Field *end = relation->fields + relation->field_count;
    for (Field *field = relation->fields; field < end; field++) {
        for (unsigned i = first + within; i < count; i++)
            field->column = revision_successor(revision[i], field->column);
        if (field->column >= 0)
            field->column =
                table_find_column(route_logged(route), route->whole->columns[field->column].name);
    }
    const Table *table =
        first < count ? define_table(relation, before, tables) : route_logged(route);
    unsigned identifying = 0;
    for (const Field *field = relation->fields; field < end; field++)
        identifying += field->identity && field->column >= 0 &&
                       (!table->key_count || table_is_key(table, field->column));
    if (identifying != (table->key_count ?: table->column_count))
        return "its replica identity changed";
    for (unsigned i = 0; i < table->column_count; i++)
        relation->has_labels |= table->columns[i].kind == KIND_ENUM;
    relation->table = table;
    return NULL;
}
