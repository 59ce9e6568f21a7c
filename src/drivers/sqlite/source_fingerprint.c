/* A table's fingerprint is the text of its definition and of its unique indexes, on which the
 * triggers are built. A letter comes first, for the state of the pipeline's triggers. */
#include "drivers/sqlite/source.h"

enum {
    WATCHED = 'w',
    UNWATCHED = 'u',
    PREEMPTED = 'p',
};

#define INDEXES_FOLLOW "\n\x1f"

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
    g_autofree char *prefix = sqlite_trigger_prefix(pipeline ?: "", table[1]);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%c%s" INDEXES_FOLLOW, WATCHED, table[2]);
    unsigned own = 0;
    for (char **row; *next < rows->len && **(row = rows->pdata[*next]) != '0'; ++*next) {
        if (*row[0] == '1')
            g_string_append_printf(text, "%s;", row[2]);
        else if (g_str_has_prefix(row[1], prefix))
            own++;
        else if (own && preempts(row))
            text->str[0] = PREEMPTED;
    }
    if (pipeline && own != TRIGGERS_A_TABLE)
        text->str[0] = UNWATCHED;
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
        " CASE WHEN name NOT LIKE 'lockstep\\_%' ESCAPE '\\' OR type = 'index' THEN sql END, type"
        " FROM sqlite_schema WHERE type <> 'index' OR sql LIKE 'CREATE UNIQUE %'"
        " ORDER BY lower(tbl_name), rank, CASE type WHEN 'index' THEN name ELSE rowid END";
    SqliteConnection *sqlite = sqlite_connection(connection);
    if (pipeline && !sqlite_log_require(sqlite, pipeline, error))
        return false;
    g_autoptr(GPtrArray) rows = sqlite_select(sqlite, sql, NULL, error);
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

const char *sqlite_compare_fingerprints(const char *before, const char *after)
{
    if (*after == UNWATCHED)
        return "it was rebuilt, or lockstep's triggers on it were dropped";
    if (*after == PREEMPTED)
        return "it has a new AFTER trigger, which runs before lockstep's and can hide changes";
    const char *indexes = g_strrstr(before, INDEXES_FOLLOW);
    if (indexes && strncmp(before, after, indexes - before + strlen(INDEXES_FOLLOW)) == 0)
        return "its unique indexes changed";
    return "its definition changed";
}
