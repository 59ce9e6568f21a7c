/* Explains the difference between two fingerprints of a table. Nothing says when in between it came
 * about, or by what steps, so a revision stands only if every history that fits gives the same
 * rows. Columns are the same if their attribute numbers are. What the stream can show of the steps,
 * such as a passing name, is left to stream/relation.c. */
#include "drivers/postgres/source/fingerprint.h"
#include "drivers/postgres/stream/relation.h"
#include "drivers/postgres/types.h"

typedef struct {
    Revision *revision;
    const Print *old, *new;
    unsigned old_width, new_width; /* the highest attribute numbers, dropped ones included */
} Difference;

static int find_attribute(const Print *print, unsigned number)
{
    for (unsigned i = 0; i < print->attribute_count; i++)
        if (print->attributes[i].number == number)
            return (int)i;
    return -1;
}

/* An enum may gain labels, unless it lies within another type: those nobody would check. */
static bool keeps_type(const Column *column, const Attribute *old, const Attribute *new)
{
    char **kept = old->type_marks; /* both are in order */
    for (char **mark = new->type_marks; *mark; mark++) {
        if (*kept && g_str_equal(*kept, *mark))
            kept++;
        else if (column->kind != KIND_ENUM)
            return false;
    }
    return !*kept;
}

static const char *judge_kept(const Difference *difference, unsigned from, unsigned to)
{
    const Column *before = &difference->revision->before->columns[from],
                 *after = &difference->revision->after->columns[to];
    const Attribute *old = &difference->old->attributes[from],
                    *new = &difference->new->attributes[to];
    if (before->generated != after->generated || (after->generated && old->stamp != new->stamp))
        return "a generated column was altered";
    if (!pg_prints_alike(before->native.id, after->native.id))
        return "a column's type changed";
    if (old->stamp != new->stamp && pg_print_rewritten(difference->old, difference->new))
        return PG_REWRITTEN;
    if (!keeps_type(after, old, new))
        return after->kind == KIND_ENUM ? "an enum's label was renamed"
                                        : "the labels or attributes of one of its types changed";
    return NULL;
}

/* Whether a later column could have stood in for a dropped one, under its name and in its place, so
 * that the stream looked as before. All the columns after it would have been renamed for that. */
static bool may_be_impersonated(const Difference *difference, unsigned dropped, bool passing)
{
    const Revision *revision = difference->revision;
    bool alike = passing;
    for (unsigned i = 0; i < revision->after->column_count; i++) {
        const Attribute *later = &difference->new->attributes[i];
        int from = revision->origins[i].position;
        if (later->number < difference->old->attributes[dropped].number)
            continue;
        if (from >= 0 && difference->old->attributes[from].version == later->version)
            return false;
        alike |= pg_prints_alike(revision->before->columns[dropped].native.id,
                                 revision->after->columns[i].native.id);
    }
    return alike && difference->new_width > difference->old_width;
}

static const char *judge_columns(const Difference *difference)
{
    static const char ambiguous[] = "one name may have stood for two of its columns";
    const Revision *revision = difference->revision;
    const Table *before = revision->before, *after = revision->after;
    unsigned next_number = difference->old_width + 1;
    for (unsigned i = 0; i < after->column_count; i++) {
        const Attribute *attribute = &difference->new->attributes[i];
        int from = revision->origins[i].position;
        int namesake = table_find_column(before, after->columns[i].name);
        const char *reason = from < 0 ? NULL : judge_kept(difference, from, i);
        if (reason)
            return reason;
        /* A skipped number was a column that came and went, under any name. */
        if ((namesake >= 0 && namesake != from) || (from < 0 && attribute->number != next_number++))
            return ambiguous;
        /* A rewrite stores a new column's values in the rows, and forgets where they came from. */
        if (from < 0 && !attribute->has_missing && !after->columns[i].generated &&
            pg_print_differs(difference->old, difference->new, PART_FILE))
            return "a column was added and the table rewritten, so its values are not known";
    }
    for (unsigned i = 0; i < before->column_count; i++)
        if (find_attribute(difference->new, difference->old->attributes[i].number) < 0 &&
            may_be_impersonated(difference, i, next_number <= difference->new_width))
            return ambiguous;
    return NULL;
}

static bool read_fill(PgConnection *pg, Trace *trace, unsigned position, unsigned number,
                      GError **error)
{
    Revision *revision = trace->revision;
    const Column *column = &revision->after->columns[position];
    g_autofree char *sql = g_strdup_printf(
        "SELECT array_to_string(attmissingval, '') FROM pg_attribute WHERE attrelid = %u"
        " AND attnum = %u AND atttypid = %u AND atthasmissing",
        (unsigned)revision->after->id, number, column->native.declared_id);
    g_autoptr(PGresult) result = pg_query(pg, sql, NULL, error);
    if (!result)
        return false;
    size_t size = PQntuples(result) ? PQgetlength(result, 0, 0) : 0;
    if (!PQntuples(result) ||
        !pg_value_parse(column, arena_copy(&revision->arena, PQgetvalue(result, 0, 0), size), size,
                        &revision->arena, &revision->origins[position].fill))
        trace->reload = "a column was added, and its value in the old rows is no longer known";
    return true;
}

static bool trace_table(PgConnection *pg, Trace *trace, const char *fingerprint, GError **error)
{
    Revision *revision = trace->revision;
    g_auto(Print) old = pg_print_parse(trace->fingerprint);
    g_auto(Print) new = pg_print_parse(fingerprint);
    if (old.part_count < PART_COUNT || old.attribute_count != revision->before->column_count ||
        new.attribute_count != revision->after->column_count) {
        trace->reload = pg_fingerprint_compare(trace->fingerprint, fingerprint);
        return true;
    }
    for (unsigned i = 0; i < new.attribute_count; i++)
        revision->origins[i].position = find_attribute(&old, new.attributes[i].number);
    Difference difference = {revision, &old, &new,
                             g_ascii_strtoull(old.parts[PART_WIDTH], NULL, 10),
                             g_ascii_strtoull(new.parts[PART_WIDTH], NULL, 10)};
    trace->reload = pg_print_break(&old, &new) ?: judge_columns(&difference);
    for (unsigned i = 0; !trace->reload && i < new.attribute_count; i++)
        if (revision->origins[i].position < 0 && new.attributes[i].has_missing &&
            !read_fill(pg, trace, i, new.attributes[i].number, error))
            return false;
    return true;
}

/* A partitioned table has no rows, and so no fills but those of its partitions. */
static void share_fills(const Revision *leaf, GHashTable *revisions)
{
    for (const Table *table = leaf->after; (table = table_partitioned_parent(table));) {
        Revision *parent = g_hash_table_lookup(revisions, GUINT_TO_POINTER(table->id));
        for (unsigned i = 0; parent && i < table->column_count; i++) {
            int position = table_find_column(leaf->after, table->columns[i].name);
            if (position >= 0 && leaf->origins[position].fill.state == VALUE_SET)
                parent->origins[i].fill = value_copy(&parent->arena, leaf->origins[position].fill);
        }
    }
}

bool pg_trace(Connection *connection, const char *pipeline G_GNUC_UNUSED, const Present *present,
              Trace *traces, size_t count, GError **error)
{
    g_autoptr(GHashTable) tables = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) prints = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) revisions = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < present->catalog->tables->len; i++) {
        Table *table = present->catalog->tables->pdata[i];
        g_hash_table_insert(tables, GUINT_TO_POINTER(table->id), table);
    }
    for (unsigned i = 0; i < present->fingerprints->len; i++) {
        const Fingerprint *fingerprint = present->fingerprints->pdata[i];
        g_hash_table_insert(prints, GUINT_TO_POINTER(fingerprint->id), fingerprint->text);
    }
    for (Trace *trace = traces; trace < traces + count; trace++) {
        gpointer id = GUINT_TO_POINTER(trace->before->id);
        const char *print = g_hash_table_lookup(prints, id);
        const Table *after = print ? g_hash_table_lookup(tables, id) : NULL;
        if (after && after->schema == trace->before->schema && after->name == trace->before->name &&
            !pg_fingerprint_compare(trace->fingerprint, print))
            continue;
        trace->revision = revision_new(trace->before, after, present->known_at, present->barrier);
        if (after && !trace_table(pg_of(connection), trace, print, error))
            return false;
        g_hash_table_insert(revisions, id, trace->revision);
    }
    for (const Trace *trace = traces; trace < traces + count; trace++)
        if (trace->revision && trace->revision->after && !trace->reload &&
            !trace->revision->after->partitioned)
            share_fills(trace->revision, revisions);
    return true;
}
