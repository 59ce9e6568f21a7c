/* Explains how a table has changed. SQLite has no identity for a table, but lockstep's triggers go
 * with it through a rename. While they last, ALTER TABLE can only rename, drop and append
 * columns. Whether the triggers missed anything meanwhile is for history.c to say. */
#include "drivers/sqlite/source/source.h"
#include "drivers/sqlite/values.h"
#include "model/misfit.h"

/* The rules by which SQLite reads a default into old rows are its own, so it is made to show. */
bool sqlite_read_fill(SqliteConnection *sqlite, const Table *table, const Column *column,
                      Arena *arena, Value *fill, GError **error)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    sqlite_append(sql,
                  "SELECT coalesce(dflt_value, 'NULL') FROM pragma_table_xinfo($1) WHERE name = %Q",
                  column->name);
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql->str, table->name, error);
    *fill = ABSENT_VALUE;
    if (!rows || !rows->len)
        return rows != NULL;
    g_string_printf(
        sql, "CREATE TABLE t (a); INSERT INTO t VALUES (0); ALTER TABLE t ADD b %s DEFAULT %s",
        sqlite_affinity_name(column->native.id), *(char **)rows->pdata[0]);
    sqlite3 *scratch;
    sqlite3_stmt *statement = NULL;
    if (!sqlite3_open(":memory:", &scratch) && !sqlite3_exec(scratch, sql->str, NULL, NULL, NULL) &&
        !sqlite3_prepare_v2(scratch, "SELECT b FROM t", -1, &statement, NULL) &&
        sqlite3_step(statement) == SQLITE_ROW)
        *fill = sqlite_column_value(statement, 0, column, arena);
    sqlite3_finalize(statement);
    sqlite3_close(scratch);
    return true;
}

/* Dropping a column moves the later ones forward. If renames hide that, the triggers show it. */
static bool keeps_places(const Table *before, const Table *after)
{
    for (unsigned i = 0; i < before->column_count; i++) {
        const Column *old = &before->columns[i], *new = &after->columns[i];
        if (i == after->column_count || old->type != new->type || old->not_null != new->not_null ||
            old->generated != new->generated || old->default_text != new->default_text)
            return false;
        if (after->column_count > i + 1 && table_find_column(before, new->name) > (int)i &&
            table_find_column(after, old->name) < 0)
            return false;
    }
    return true;
}

static const char *judge(const Present *present, const Trace *trace, const char *fingerprint)
{
    Revision *revision = trace->revision;
    const Table *before = revision->before, *after = revision->after;
    const char *lapse = sqlite_fingerprint_lapse(fingerprint);
    if (!sqlite_fingerprint_tag(trace->fingerprint, before->name) || !keeps_places(before, after))
        return lapse ?: "its definition changed";
    bool renamed = before->name != after->name, ambiguous = false;
    for (unsigned i = 0; i < after->column_count; i++) {
        int place = i < before->column_count ? (int)i : -1;
        int namesake = revision->origins[i].position;
        ambiguous |= namesake >= 0 && namesake != place;
        renamed |= namesake < 0;
        revision->origins[i].position = place;
    }
    if (lapse)
        return lapse;
    if (ambiguous)
        return "one name has stood for two of its columns";
    if (before->key_count != after->key_count ||
        memcmp(before->key, after->key, after->key_count * sizeof *after->key) != 0)
        return "its key changed";
    if (!renamed || !present->captured)
        return NULL;
    /* The reader gives every change under the newest names, which only the last revision has. */
    const GPtrArray *earlier = trace->revisions;
    revision->from = MIN(revision->from, present->captured->csn);
    return earlier && earlier->len &&
                   ((Revision *)earlier->pdata[earlier->len - 1])->until > present->captured->csn
               ? "it changed again before its last change was captured"
               : NULL;
}

static bool trace_table(SqliteConnection *sqlite, const Present *present, Trace *trace,
                        const char *fingerprint, GError **error)
{
    Revision *revision = trace->revision;
    trace->reload = judge(present, trace, fingerprint);
    for (unsigned i = revision->before->column_count;
         !trace->reload && i < revision->after->column_count; i++) {
        const Column *column = &revision->after->columns[i];
        Value *fill = &revision->origins[i].fill;
        if (!column->generated &&
            !sqlite_read_fill(sqlite, revision->after, column, &revision->arena, fill, error))
            return false;
        ValueKind kind = column->kind;
        Value held = *fill;
        misfit_unwrap(&kind, &held);
        if (fill->state == VALUE_ABSENT || held.size != fill->size) {
            *fill = NULL_VALUE;
            trace->reload = "a column was added whose default is no constant of its type";
        }
    }
    return true;
}

bool sqlite_trace(Connection *connection, const char *pipeline G_GNUC_UNUSED,
                  const Present *present, Trace *traces, size_t count, GError **error)
{
    g_autoptr(GHashTable) tables = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autoptr(GHashTable) by_tag = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autofree uint64_t *tags = g_new(uint64_t, present->fingerprints->len + 1);
    for (unsigned i = 0; i < present->catalog->tables->len; i++) {
        Table *table = present->catalog->tables->pdata[i];
        g_hash_table_insert(tables, &table->id, table);
    }
    for (unsigned i = 0; i < present->fingerprints->len; i++) {
        Fingerprint *print = present->fingerprints->pdata[i];
        g_hash_table_insert(by_name, &print->id, print);
        if ((tags[i] = sqlite_fingerprint_tag(print->text, print->label)))
            g_hash_table_insert(by_tag, &tags[i], print);
    }
    for (Trace *trace = traces; trace < traces + count; trace++) {
        const Table *before = trace->before;
        uint64_t tag = sqlite_fingerprint_tag(trace->fingerprint, before->name);
        const Fingerprint *tagged =
            g_hash_table_lookup(by_tag, &before->id) ?: g_hash_table_lookup(by_tag, &tag);
        const Fingerprint *print = tagged ?: g_hash_table_lookup(by_name, &before->id);
        const Table *after = print ? g_hash_table_lookup(tables, &print->id) : NULL;
        if (after && after->id == before->id &&
            !sqlite_compare_fingerprints(trace->fingerprint, print->text) &&
            (trace->valid_from == CSN_NEVER || !sqlite_fingerprint_lapse(print->text)))
            continue;
        trace->revision = revision_new(before, after, present->known_at, present->barrier);
        if (after && !tagged)
            trace->reload = sqlite_fingerprint_lapse(print->text) ?: "another table has its name";
        else if (after &&
                 !trace_table(sqlite_connection(connection), present, trace, print->text, error))
            return false;
    }
    return true;
}
