/* A table's fingerprint is a letter for the state of the pipeline's triggers, then the text of its
 * definition, of its unique indexes, on which the triggers are built, and of its other indexes.
 * Last comes the triggers' tag, unless that is of its present name. */
#include "drivers/sqlite/source/source.h"

enum {
    WATCHED = 'w',
    UNWATCHED = 'u',
    PREEMPTED = 'p',
};

#define INDEXES_FOLLOW "\n\x1f"
#define OTHERS_FOLLOW "\n\x1e"
#define TAG_FOLLOWS '\x1d'

/* SQLite runs the newest trigger first. If that raises IGNORE, or breaks a constraint under OR
 * FAIL, the row's change stands and its other triggers never run. */
static bool preempts(char *const *trigger)
{
    return !sqlite_name_is_reserved(trigger[1]) && !sqlite_trigger_is_before(trigger[2]);
}

/* Takes the table at rows[*next] with its indexes and triggers. */
static Fingerprint *take_table(const GPtrArray *rows, unsigned *next, const char *pipeline)
{
    char **table = rows->pdata[(*next)++];
    g_autofree char *prefix = g_strconcat(pipeline ?: "", "_", NULL);
    g_autoptr(GString) others = g_string_new(OTHERS_FOLLOW);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%c%s" INDEXES_FOLLOW, WATCHED, table[2]);
    unsigned own = 0;
    uint64_t tag = 0;
    for (char **row; *next < rows->len && **(row = rows->pdata[*next]) != '0'; ++*next) {
        if (*row[0] == '1') {
            g_string_append_printf(g_str_has_prefix(row[2], "CREATE UNIQUE ") ? text : others,
                                   "%s;", row[2]);
        } else if (g_str_has_prefix(row[1], prefix)) {
            own++;
            tag = g_ascii_strtoull(row[1] + strlen(prefix), NULL, 16);
        } else if (own && preempts(row)) {
            text->str[0] = PREEMPTED;
        }
    }
    if (pipeline && (own != TRIGGERS_A_TABLE || *table[4] == '1'))
        text->str[0] = UNWATCHED;
    g_string_append_printf(text, "%s%c", others->str, TAG_FOLLOWS);
    if (tag != table_name_id(table[1]))
        g_string_append_printf(text, "%" G_GINT64_MODIFIER "x", tag);
    Fingerprint *fingerprint = g_new(Fingerprint, 1);
    *fingerprint =
        (Fingerprint){table_name_id(table[1]), g_strdup(table[1]), g_string_free(text, FALSE)};
    return fingerprint;
}

bool sqlite_fingerprints(Connection *connection, const char *pipeline, GPtrArray *fingerprints,
                         GError **error)
{
    const char *sql =
        "SELECT CASE type WHEN 'index' THEN 1 WHEN 'trigger' THEN 2 ELSE 0 END AS rank, name,"
        " CASE WHEN name NOT LIKE 'lockstep\\_%' ESCAPE '\\' OR type = 'index' THEN sql END, type,"
        " rowid > (SELECT rowid FROM sqlite_schema WHERE name = $1 || '" SQLITE_CANARY "')"
        " FROM sqlite_schema WHERE sql NOT NULL"
        " ORDER BY lower(tbl_name), rank, CASE type WHEN 'index' THEN name ELSE rowid END";
    SqliteConnection *sqlite = sqlite_connection(connection);
    if (pipeline && !sqlite_log_require(sqlite, pipeline, error))
        return false;
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, pipeline ?: "", error);
    for (unsigned next = 0; rows && next < rows->len;) {
        char **row = rows->pdata[next];
        Fingerprint *fingerprint = take_table(rows, &next, pipeline);
        if (g_str_equal(row[3], "table") && !sqlite_name_is_reserved(row[1]))
            g_ptr_array_add(fingerprints, fingerprint);
        else
            fingerprint_free(fingerprint);
    }
    return rows != NULL;
}

GHashTable *sqlite_fingerprint_texts(const GPtrArray *fingerprints)
{
    GHashTable *texts = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < fingerprints->len; i++) {
        const Fingerprint *fingerprint = fingerprints->pdata[i];
        g_hash_table_insert(texts, fingerprint->label, fingerprint->text);
    }
    return texts;
}

const char *sqlite_fingerprint_lapse(const char *text)
{
    return *text == UNWATCHED ? "it was rebuilt, or lockstep's triggers on it were dropped"
           : *text == PREEMPTED
               ? "it has a new AFTER trigger, which runs before lockstep's and can hide changes"
               : NULL;
}

uint64_t sqlite_fingerprint_tag(const char *text, const char *name)
{
    const char *tag = strrchr(text, TAG_FOLLOWS);
    return !tag ? 0 : tag[1] ? g_ascii_strtoull(tag + 1, NULL, 16) : table_name_id(name);
}

/* Whether they differ from after the letter to where `before` has `end`. */
static bool differ_until(const char *before, const char *after, const char *end)
{
    const char *found = g_strrstr(before, end);
    return !found || strncmp(before + 1, after + 1, found - before + strlen(end) - 1) != 0;
}

const char *sqlite_compare_fingerprints(const char *before, const char *after)
{
    if (*before != *after && sqlite_fingerprint_lapse(after))
        return sqlite_fingerprint_lapse(after);
    if (differ_until(before, after, INDEXES_FOLLOW))
        return "its definition changed";
    if (differ_until(before, after, OTHERS_FOLLOW))
        return "its unique indexes changed";
    if (differ_until(before, after, (char[]){TAG_FOLLOWS, '\0'}))
        return "its indexes changed";
    /* New triggers have the tag of the table's own name. */
    const char *tag = strrchr(after, TAG_FOLLOWS);
    return tag && tag[1] && g_strcmp0(tag, strrchr(before, TAG_FOLLOWS)) != 0
               ? "another table has its name"
               : NULL;
}
