/* The input is what a direct load's Extract sends over one stream, once it has defined its tables:
 * messages, each after a byte for its type and one for its size. They go to a SQLite target, by the
 * bulk path, by the applier and through a COLMAP. */
#include <glib/gstdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "fuzz.h"
#include "service/groups/load/parts.h"

#define COLUMNS "(c0 int PRIMARY KEY, c1 text, c2 real, c3 numeric(9,2), c4 datetime, c5 blob);"

static const char *const names[] = {"bulk", "applied", "mapped"};
static const ValueKind kinds[] = {KIND_INTEGER, KIND_TEXT,    KIND_FLOAT,
                                  KIND_DECIMAL, KIND_INSTANT, KIND_BYTES};
static const char schema[] =
    "CREATE TABLE bulk" COLUMNS "CREATE TABLE applied" COLUMNS "CREATE TABLE mapped" COLUMNS;
static const char statements[] =
    "REPLICAT r\nNODISCARDFILE\nMAP bulk, TARGET bulk;\n"
    "MAP applied, TARGET applied, HANDLECOLLISIONS, REPERROR (DEFAULT, DISCARD);\n"
    "MAP mapped, TARGET mapped, FILTER (c0 > 0), COLMAP (USEDEFAULTS, c1 = @STRUP (c1),\n"
    "    c2 = c3, c3 = c2, c4 = c1, c5 = @TOKEN ('t'));\n";

static struct {
    char *folder;
    Connection *target;
    Landing *landing;
    GString *definitions; /* the parcel with which the stream begins */
} site;

static void remove_folder(void)
{
    g_autoptr(GDir) folder = g_dir_open(site.folder, 0, NULL);
    for (const char *name; (name = g_dir_read_name(folder));) {
        g_autofree char *path = g_build_filename(site.folder, name, NULL);
        g_remove(path);
    }
    g_remove(site.folder);
}

static GArray *make_cargo(GString *definitions)
{
    GArray *cargo = g_array_new(FALSE, FALSE, sizeof(Cargo));
    g_autoptr(Packer) packer = packer_new();
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        Table *table = table_new(NULL, names[i], G_N_ELEMENTS(kinds));
        for (unsigned j = 0; j < table->column_count; j++)
            table->columns[j] = (Column){intern((char[]){'c', (char)('0' + j), 0}), kinds[j],
                                         .scale = -1, .type = intern("any")};
        table->key[table->key_count++] = 0;
        g_array_append_vals(cargo, &(Cargo){table, .cut = 1}, 1);
        packer_add(packer, definitions,
                   &(Event){EVENT_CHANGE, .change = {table, .kind = CHANGE_TRUNCATE}});
    }
    return cargo;
}

static void run_sql(const char *script)
{
    g_auto(GStrv) each = g_strsplit(script, ";", -1);
    for (char **sql = each; **sql; sql++)
        g_assert(site.target->driver->sql->query(site.target, *sql, NULL, NULL, NULL));
}

static void ignore(G_GNUC_UNUSED LogLevel level, G_GNUC_UNUSED const char *message)
{
}

static void set_up(void)
{
    log_set_handler(ignore);
    site.folder = g_dir_make_tmp("fuzz-load-XXXXXX", NULL);
    atexit(remove_folder);
    g_autofree char *url = g_strconcat("sqlite:", site.folder, "/target.db", NULL);
    g_autofree char *path = g_strconcat(site.folder, "/r.prm", NULL);
    g_autoptr(GError) error = NULL;
    g_assert(file_replace(path, statements, NULL));
    Group *group = group_read(path, GROUP_REPLICAT, &error);
    g_assert_no_error(error);
    Job *job = job_new(NULL, endpoint_parse(url, NULL), NULL, NULL);
    job->pipeline = intern("lockstep_fuzz");
    job->source_identity = g_strdup("fuzz");
    site.target = connection_open(job->target, OPEN_WRITE, NULL, NULL);
    run_sql(schema);
    site.definitions = g_string_new(NULL);
    site.landing = landing_open(job, group,
                                discards_open(&group->settings->discards, "", "R", CSN_NEVER, NULL),
                                make_cargo(site.definitions), job->pipeline, &error);
    g_assert_no_error(error);
}

static void use_stream(Cursor input)
{
    static const char types[] = {MESSAGE_ROWS, MESSAGE_NATIVE, MESSAGE_COMMIT, MESSAGE_BYTES};
    g_autoptr(Unpacker) unpacker = unpacker_new();
    g_auto(Arena) arena = {0};
    Cursor parcel = cursor_over(site.definitions->str, site.definitions->len);
    for (Event event; unpacker_next(unpacker, &parcel, &arena, &event, NULL) && event.kind;)
        ;
    g_autoptr(GPtrArray) payloads = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(Dock) dock = dock_open(site.landing, NULL);
    g_autoptr(GError) error = NULL;
    while (!error && input.end - input.next >= 2) {
        Message message = {.type = types[cursor_be(&input, 1) % sizeof types]};
        size_t size = cursor_be(&input, 1);
        message.size = MIN(size, (size_t)(input.end - input.next));
        /* A copy, so that a read past its end shows. */
        char *payload = g_memdup2(cursor_take(&input, message.size), message.size);
        g_ptr_array_add(payloads, payload);
        message.data = payload ?: "";
        bool taken = receive_message(dock, unpacker, &arena, &message, &error);
        g_assert(taken == !error);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!site.landing)
        set_up();
    use_stream(cursor_over(data, size));
    run_sql("DELETE FROM bulk;DELETE FROM applied;DELETE FROM mapped;");
    return 0;
}
