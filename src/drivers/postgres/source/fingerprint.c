/* The stream says nothing of ALTER TYPE ... USING, an enum's labels, a table swap or a partition
 * attached with its rows. Fingerprints of the catalog show them, and take no lock on any table. */
#include "drivers/postgres/source/fingerprint.h"

#define HASH(text) "encode(sha256(textsend(" text ")), 'hex')"

/* Altering a column's type makes its default anew, or failing one, rewrites its pg_attribute row.
 * (VACUUM FULL too can rewrite the row of a column that was added with a default, which is why the
 * default comes first.) */
#define STAMP "coalesce(d.oid::text, a.xmin::text)"

// clang-format off
static const char fingerprints_sql[] =
    "WITH RECURSIVE " PG_TYPE_PARTS("true") ", labels(type, text, marks, names) AS ("
    " SELECT root, string_agg(concat(definition, width), ';' ORDER BY part),"
    "  string_agg(CASE WHEN width IS NOT NULL THEN " HASH("definition || width") " ELSE (SELECT"
    "   string_agg(oid || '.' || xmin, ' ' ORDER BY oid) FROM pg_enum WHERE enumtypid = part) END,"
    "   ' ' ORDER BY part), string_agg(part::regtype::text, ',' ORDER BY part)"
    " FROM parts JOIN pg_type t ON t.oid = part, LATERAL (SELECT " PG_TYPE_DEFINITION ","
    "  (SELECT relnatts FROM pg_class WHERE oid = t.typrelid) OFFSET 0) x(definition, width)"
    " GROUP BY 1)"
    "SELECT c.oid, n.nspname || '.' || c.relname, concat_ws(E'\\n',"
    " coalesce(a.shape, ''), coalesce(k.columns, ''), coalesce(a.labels, ''),"
    " ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = c.oid AND c.relkind = 'p'"
    "  ORDER BY 1),"
    " c.relpersistence,"
    " coalesce((SELECT concat_ws(',', r.oid, r.xmin, p.xmin, pubinsert, pubupdate, pubdelete,"
    "  pubtruncate, pubviaroot) FROM pg_publication_rel r JOIN pg_publication p"
    "  ON p.oid = r.prpubid WHERE r.prrelid = c.oid AND p.pubname = $1), ''),"
    " " PG_NEEDS_FULL_IDENTITY ", c.relfilenode, coalesce(a.stamps, ''),"
    " c.reltoastrelid, c.relnatts, c.relreplident = 'f', coalesce(k.owner, 0),"
    " " HASH("concat_ws(';', a.trimmings, c.relpartbound,"
    "  ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid ORDER BY inhseqno),"
    "  ARRAY(SELECT concat_ws(',', (SELECT relname FROM pg_class WHERE oid = indexrelid),"
    "   indisunique, indisprimary, indkey, indoption, indclass, indcollation, indexprs, indpred)"
    "   COLLATE \"C\" FROM pg_index WHERE indrelid = c.oid AND indisvalid ORDER BY 1),"
    "  ARRAY(SELECT concat_ws(',', conname, contype, conkey, confrelid, confkey, confupdtype,"
    "   confdeltype, condeferrable, condeferred, convalidated, conbin) COLLATE \"C\""
    "   FROM pg_constraint WHERE conrelid = c.oid ORDER BY 1))") ","
    " coalesce(a.attributes, ''))"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace LEFT JOIN LATERAL ("
    "  SELECT (i.indkey::int2[])[0:i.indnkeyatts - 1]::text, coalesce((SELECT min(oid)"
    "   FROM pg_constraint WHERE conrelid = c.oid AND conindid = i.indexrelid), i.indexrelid)"
    "  FROM pg_index i WHERE i.indrelid = c.oid AND " PG_USABLE_KEY
    "  ORDER BY " PG_KEY_ORDER ", i.indexrelid LIMIT 1) k(columns, owner) ON true LEFT JOIN ("
    "  SELECT attrelid, " HASH("string_agg(concat_ws(',', attnum, quote_ident(attname), atttypid,"
    "   atttypmod, attgenerated), ';' ORDER BY attnum)") " shape,"
    "  " HASH("string_agg(text, ';' ORDER BY attnum)") " labels,"
    "  string_agg(" STAMP ", ',' ORDER BY attnum) stamps,"
    "  string_agg(concat_ws(',', attnotnull, attidentity, attcollation, names, d.adbin,"
    "   CASE WHEN attgenerated <> '' THEN d.oid END), ';' ORDER BY attnum) trimmings,"
    "  string_agg(concat(attnum, ',', a.xmin, ',', " STAMP ", ',', atthasmissing::int, ',', marks),"
    "   ';' ORDER BY attnum) attributes"
    "  FROM pg_attribute a LEFT JOIN pg_attrdef d ON d.adrelid = attrelid AND d.adnum = attnum"
    "  LEFT JOIN labels ON type = atttypid WHERE attnum > 0 AND NOT attisdropped AND attrelid IN ("
    "   SELECT oid FROM pg_class WHERE relkind IN ('r', 'p') AND oid >= 16384)"
    "  GROUP BY 1) a ON attrelid = c.oid"
    " WHERE c.relkind IN ('r', 'p') AND " PG_USER_SCHEMA;
// clang-format on

bool pg_fingerprints(Connection *connection, const char *pipeline, GPtrArray *fingerprints,
                     GError **error)
{
    g_autoptr(PGresult) result =
        pg_query(pg_of(connection), fingerprints_sql, PG_PARAMETERS(pipeline ?: ""), error);
    for (int row = 0; result && row < PQntuples(result); row++) {
        Fingerprint *fingerprint = g_new(Fingerprint, 1);
        *fingerprint =
            (Fingerprint){pg_integer(result, row, 0), g_strdup(PQgetvalue(result, row, 1)),
                          g_strdup(PQgetvalue(result, row, 2))};
        g_ptr_array_add(fingerprints, fingerprint);
    }
    return result != NULL;
}

static uint32_t take_number(char **text)
{
    uint32_t number = g_ascii_strtoull(*text, text, 10);
    *text += **text == ',';
    return number;
}

Print pg_print_parse(const char *text)
{
    Print print = {.parts = g_strsplit(text, "\n", -1)};
    print.part_count = g_strv_length(print.parts);
    g_auto(GStrv) entries =
        g_strsplit(print.part_count > PART_ATTRIBUTES ? print.parts[PART_ATTRIBUTES] : "", ";", -1);
    print.attribute_count = g_strv_length(entries);
    print.attributes = g_new0(Attribute, print.attribute_count + 1);
    for (unsigned i = 0; i < print.attribute_count; i++) {
        char *rest = entries[i];
        print.attributes[i].number = take_number(&rest);
        print.attributes[i].version = take_number(&rest);
        print.attributes[i].stamp = take_number(&rest);
        print.attributes[i].has_missing = take_number(&rest);
        print.attributes[i].type_marks = g_strsplit(rest, " ", -1);
    }
    return print;
}

void pg_print_clear(Print *print)
{
    for (unsigned i = 0; i < print->attribute_count; i++)
        g_strfreev(print->attributes[i].type_marks);
    g_free(print->attributes);
    g_strfreev(print->parts);
}

bool pg_print_differs(const Print *old, const Print *new, Part part)
{
    return part < MIN(old->part_count, new->part_count) &&
           strcmp(old->parts[part], new->parts[part]) != 0;
}

/* TRUNCATE, VACUUM FULL and CLUSTER also bring a new file, but keep the TOAST table. */
bool pg_print_rewritten(const Print *old, const Print *new)
{
    return pg_print_differs(old, new, PART_FILE) &&
           (g_str_equal(old->parts[PART_TOAST], "0") || pg_print_differs(old, new, PART_TOAST));
}

const char *pg_print_break(const Print *old, const Print *new)
{
    if (MIN(old->part_count, new->part_count) < PART_COUNT)
        return "its recorded definition cannot be read";
    if (pg_print_differs(old, new, PART_KEY))
        return "its key changed";
    if (pg_print_differs(old, new, PART_LOGGED))
        return "it was made logged or unlogged";
    if (!*old->parts[PART_PUBLISHED])
        return NULL;
    if (pg_print_differs(old, new, PART_PUBLISHED))
        return "lockstep's publication of it was dropped or edited";
    /* Under any other identity, the stream itself shows rows that were written without the key. */
    if (pg_print_differs(old, new, PART_KEY_OWNER) &&
        (*old->parts[PART_FULL] == 't' || *new->parts[PART_FULL] == 't'))
        return "its key was dropped and added again";
    return NULL;
}

const char *pg_fingerprint_compare(const char *before, const char *after)
{
    static const char *const reasons[] = {
        [PART_COLUMNS] = "its columns changed",
        [PART_WIDTH] = "its columns changed",
        [PART_TYPES] = "the labels or attributes of one of its types changed",
        [PART_FAMILY] = "a partition was attached or detached",
        [PART_TRIMMINGS] = "its defaults, indexes, constraints or parents changed",
    };
    g_auto(Print) old = pg_print_parse(before);
    g_auto(Print) new = pg_print_parse(after);
    const char *reason = pg_print_break(&old, &new);
    if (reason)
        return reason;
    for (Part part = 0; part < G_N_ELEMENTS(reasons); part++)
        if (reasons[part] && pg_print_differs(&old, &new, part))
            return reasons[part];
    if (pg_print_differs(&old, &new, PART_IDENTITY) && *old.parts[PART_PUBLISHED])
        return "its replica identity changed";
    if (pg_print_rewritten(&old, &new) && pg_print_differs(&old, &new, PART_STAMPS))
        return PG_REWRITTEN;
    /* A label that was renamed and has its name again. */
    for (unsigned i = 0; i < MIN(old.attribute_count, new.attribute_count); i++)
        if (!g_strv_equal((const char *const *)old.attributes[i].type_marks,
                          (const char *const *)new.attributes[i].type_marks))
            return reasons[PART_TYPES];
    return NULL;
}
