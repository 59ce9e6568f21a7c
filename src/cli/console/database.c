/* Commands about the database of DBLOGIN: its tables, and lockstep's own there. */
#include <sys/utsname.h>

#include "cli/console/console.h"
#include "engine/ledger/ledger.h"

static bool versions(Prompt *prompt, Words *words, GError **error)
{
    const Console *console = prompt->tool;
    struct utsname host;
    if (!words_end(words, error))
        return false;
    uname(&host);
    prompt_print(prompt,
                 "lockstep:\nVersion " LOCKSTEP_VERSION "\n\nOperating System:\n%s\nVersion %s, "
                 "Release %s\nNode: %s\nMachine: %s\n\n",
                 host.sysname, host.version, host.release, host.nodename, host.machine);
    g_autoptr(Connection) connection =
        console->database ? console_connect(console, OPEN_READ, error) : NULL;
    if (connection)
        prompt_print(prompt, "Database:\n%s\n\n", connection->version);
    return connection || !console->database;
}

static bool list_tables(Prompt *prompt, Words *words, GError **error)
{
    const char *pattern = words_next(words) ?: "*";
    g_autoptr(Connection) connection =
        words_end(words, error) ? console_connect(prompt->tool, OPEN_READ, error) : NULL;
    g_autoptr(Catalog) catalog =
        connection ? connection->driver->catalog->read(connection, error) : NULL;
    if (!catalog)
        return false;
    unsigned found = 0;
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        const Table *table = catalog->tables->pdata[i];
        g_autofree char *full =
            g_strconcat(table->schema ?: connection->database ?: "", ".", table->name, NULL);
        if (!wildcard_matches(pattern, full) && !wildcard_matches(pattern, table->name))
            continue;
        prompt_print(prompt, "%s\n", table->label);
        found++;
    }
    prompt_print(prompt, "\nFound %u tables matching list criteria.\n\n", found);
    return true;
}

typedef enum {
    LEDGER_ADD,
    LEDGER_INFO,
    LEDGER_CLEANUP,
    LEDGER_DELETE,
} LedgerVariant;

static const char *owner_of(const GArray *groups, const char *pipeline)
{
    for (unsigned i = 0; i < groups->len; i++) {
        const GroupRecord *group = &g_array_index(groups, GroupRecord, i);
        if (group->kind == GROUP_REPLICAT && g_strcmp0(group->pipeline, pipeline) == 0)
            return group->name;
    }
    return "not a group of this home";
}

static bool print_checkpoints(Console *console, const GPtrArray *rows, GError **error)
{
    g_autoptr(Registry) registry = registry_open(console->home, error);
    g_autoptr(GArray) groups = registry ? registry_groups(registry, error) : NULL;
    for (unsigned i = 0; groups && i < rows->len; i++) {
        char **row = rows->pdata[i];
        prompt_print(&console->prompt, "  %s (%s): Seqno %s, RBA %s, CSN %" PRIu64 "\n", row[0],
                     owner_of(groups, row[0]), row[1], row[2],
                     (uint64_t)g_ascii_strtoll(row[3], NULL, 10));
    }
    return groups != NULL;
}

/* The ledger is the checkpoint table, whatever name is given. */
static bool checkpoint_table(Prompt *prompt, Words *words, GError **error)
{
    LedgerVariant variant = prompt->command->variant;
    words_next(words);
    words_take(words, "!");
    OpenMode mode = variant == LEDGER_ADD || variant == LEDGER_DELETE ? OPEN_WRITE : OPEN_READ;
    g_autoptr(Connection) target =
        words_end(words, error) ? console_connect(prompt->tool, mode, error) : NULL;
    if (!target)
        return false;
    const SqlOps *sql = target->driver->sql;
    g_autofree char *name = g_strconcat(sql->own_prefix, "pipelines", NULL);
    g_autoptr(GPtrArray) rows = rows_new();
    bool exists;
    if (!sql->has_own_table(target, "pipelines", &exists, error) ||
        (exists && !ledger_query(target,
                                 "SELECT pipeline, trail_file, trail_rba, csn FROM @pipelines "
                                 "ORDER BY pipeline",
                                 NULL, rows, error)))
        return false;
    if (variant == LEDGER_ADD) {
        if (!sql->begin(target, error) || !ledger_create(target, error) ||
            !sql->commit(target, COMMIT_DURABLE, error))
            return false;
        prompt_print(prompt, "%s checkpoint table %s, which serves every Replicat.\n",
                     exists ? "Keeping" : "Successfully created", name);
        return true;
    }
    if (!exists) {
        error_set(error, ERROR_FAILED, "checkpoint table %s does not exist", name);
        return error_hint(error, "ADD CHECKPOINTTABLE makes it, as does a Replicat's first START");
    }
    if (variant == LEDGER_DELETE && !rows->len) {
        if (!ledger_remove(target, "", error))
            return false;
        prompt_print(prompt, "Successfully deleted checkpoint table %s.\n", name);
        return true;
    }
    prompt_print(prompt, "Checkpoint table %s holds %u checkpoint%s.\n", name, rows->len,
                 rows->len == 1 ? "" : "s");
    if (!print_checkpoints(prompt->tool, rows, error))
        return false;
    if (variant == LEDGER_CLEANUP)
        prompt_print(prompt, "None was removed: one that is unknown here may be another home's.\n");
    if (variant != LEDGER_DELETE)
        return true;
    error_set(error, ERROR_FAILED, "checkpoint table %s is in use", name);
    return error_hint(error, "DELETE each Replicat; the table goes with the last");
}

static bool heartbeat_table(Prompt *prompt, Words *words, GError **error)
{
    Option options[] = {{.spelling = "FREQUENCY", .value = VALUE_NUMBER},
                        {.spelling = "RETENTION_TIME", .value = VALUE_NUMBER},
                        {.spelling = "PURGE_FREQUENCY", .value = VALUE_NUMBER},
                        {.spelling = "TARGETONLY|PARTITIONED|!"},
                        {0}};
    if (!options_read(words, options, error))
        return false;
    prompt_print(prompt, "No heartbeat table is needed, and none is made: lag is true on an idle "
                         "source too.\nLAG and INFO ALL show it. There are no GG_LAG views.\n");
    return true;
}

const PromptCommand database_commands[] = {
    {"LIST TABLES", "[table]", "List the database's tables, or those that match.", list_tables, 0},
    {"VERSIONS", "", "Show the versions of lockstep, the system and the database.", versions, 0},
    {"ADD CHECKPOINTTABLE", "[table]",
     "Make the table of Replicats' checkpoints.\nIt is lockstep's own, whatever name is given. A "
     "Replicat's first START makes it too.",
     checkpoint_table, LEDGER_ADD},
    {"INFO CHECKPOINTTABLE", "[table]", "List the checkpoints that it holds.", checkpoint_table,
     LEDGER_INFO},
    {"CLEANUP CHECKPOINTTABLE", "[table]",
     "List them, and remove none.\nDELETE REPLICAT removes a group's checkpoint with it.",
     checkpoint_table, LEDGER_CLEANUP},
    {"DELETE CHECKPOINTTABLE", "[table] [!]", "Drop it, if it holds none.", checkpoint_table,
     LEDGER_DELETE},
    {"ADD HEARTBEATTABLE|ALTER HEARTBEATTABLE|INFO HEARTBEATTABLE|DELETE HEARTBEATTABLE",
     "[FREQUENCY s] [RETENTION_TIME d] [PURGE_FREQUENCY d] [TARGETONLY]",
     "Accepted: lag is true without one.", heartbeat_table, 0},
    {0},
};
