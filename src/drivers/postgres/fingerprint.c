/* The stream says nothing of ALTER TYPE ... USING, an enum's labels, a table swap or a partition
 * attached with its rows. Fingerprints of the catalog show them, and take no lock on any table.
 *
 * A fingerprint is one line for each part below. Free text is hashed, so it holds no newline. */
#include "drivers/postgres/parts.h"

typedef enum {
    PART_COLUMNS,
    PART_KEY,
    PART_TYPES,
    PART_FAMILY,
    PART_LOGGED,
    PART_PUBLISHED,
    PART_IDENTITY,
    PART_FILE,
    PART_STAMPS,
    PART_COUNT,
} Part;

/* A column's stamp changes whenever its type is altered: that makes its default anew, or failing
 * one, rewrites its pg_attribute row. (VACUUM FULL too can rewrite the row of a column that was
 * added with a default, which is why the default comes first.) */
static const char fingerprints_sql[] = "WITH RECURSIVE " PG_TYPE_PARTS(
    "true") ", labels(type, text) AS ("
            " SELECT root, string_agg(concat(" PG_TYPE_DEFINITION ","
            "  (SELECT relnatts FROM pg_class WHERE oid = t.typrelid)), ';' ORDER BY part)"
            " FROM parts JOIN pg_type t ON t.oid = part GROUP BY 1)"
            "SELECT c.oid, n.nspname || '.' || c.relname, concat_ws(E'\\n',"
            " coalesce(a.shape, ''),"
            " coalesce((SELECT (i.indkey::int2[])[0:i.indnkeyatts - 1]::text FROM pg_index i"
            "  WHERE i.indrelid = c.oid AND " PG_USABLE_KEY " ORDER BY " PG_KEY_ORDER
            " LIMIT 1), ''),"
            " coalesce(a.labels, ''),"
            " ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = c.oid AND c.relkind = 'p'"
            "  ORDER BY 1),"
            " c.relpersistence,"
            " coalesce((SELECT concat_ws(',', r.oid, r.xmin, p.xmin, pubinsert, pubupdate, "
            "pubdelete, "
            "pubtruncate,"
            "  pubviaroot) FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid"
            "  WHERE r.prrelid = c.oid AND p.pubname = $1), ''),"
            " " PG_NEEDS_FULL_IDENTITY ", c.relfilenode, coalesce(a.stamps, ''))"
            " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, LATERAL ("
            "  SELECT encode(sha256(textsend(string_agg(concat_ws(',', attnum, "
            "quote_ident(attname),"
            "   atttypid, atttypmod, attgenerated), ';' ORDER BY attnum))), 'hex') shape,"
            "  encode(sha256(textsend(string_agg(text, ';' ORDER BY attnum))), 'hex') labels,"
            "  string_agg(coalesce(d.oid::text, a.xmin::text), ',' ORDER BY attnum) stamps"
            "  FROM pg_attribute a LEFT JOIN pg_attrdef d ON d.adrelid = attrelid AND d.adnum = "
            "attnum"
            "  LEFT JOIN labels ON type = atttypid"
            "  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) a"
            " WHERE c.relkind IN ('r', 'p') AND " PG_USER_SCHEMA;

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

const char *pg_fingerprint_compare(const char *before, const char *after)
{
    static const char *const reasons[] = {
        [PART_COLUMNS] = "its columns changed",
        [PART_KEY] = "its key changed",
        [PART_TYPES] = "the labels or attributes of one of its types changed",
        [PART_FAMILY] = "a partition was attached or detached",
        [PART_LOGGED] = "it was made logged or unlogged",
    };
    g_auto(GStrv) old = g_strsplit(before, "\n", -1);
    g_auto(GStrv) new = g_strsplit(after, "\n", -1);
    if (g_strv_length(old) != PART_COUNT || g_strv_length(new) != PART_COUNT)
        return "its recorded definition cannot be read";
    bool differs[PART_COUNT];
    for (Part part = 0; part < PART_COUNT; part++)
        differs[part] = strcmp(old[part], new[part]) != 0;

    for (Part part = 0; part < G_N_ELEMENTS(reasons); part++)
        if (differs[part])
            return reasons[part];
    if (differs[PART_PUBLISHED] && *old[PART_PUBLISHED])
        return "lockstep's publication of it was dropped or edited";
    if (differs[PART_IDENTITY] && *old[PART_PUBLISHED])
        return "its replica identity changed";
    /* A new file alone is TRUNCATE or VACUUM FULL; a new stamp alone, a grant or a default. */
    if (differs[PART_FILE] && differs[PART_STAMPS])
        return "it was rewritten and a column was altered, which may have changed its values";
    return NULL;
}
