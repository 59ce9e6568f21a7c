/* Loading a file. It is read through once before the target is touched, so that one which is cut
 * short or damaged loads nothing. */
#include "base/format.h"
#include "service/groups/load/parts.h"
#include "trail/scanner.h"

enum {
    BATCH_BYTES = 1 << 20
};

static bool refuse(const Scanner *scanner, const char *problem, GError **error)
{
    error_set(error, ERROR_FAILED, "%s %s", scanner->path, problem);
    return error_hint(error, "copy it again, or run the Extract with SOURCEISTABLE that writes it");
}

static bool find_end(Scanner *scanner, const Stop *stop, GError **error)
{
    g_auto(Arena) arena = {0};
    Event event = {.kind = EVENT_BEGIN};
    while (event.kind == EVENT_BEGIN || event.kind == EVENT_CHANGE) {
        if (arena.size > BATCH_BYTES) {
            arena_reset(&arena);
            if (!stop_check(stop, error))
                return false;
        }
        if (!scanner_next(scanner, &arena, &event, error))
            return error_context(error, "the load is incomplete");
    }
    return (event.kind == EVENT_COMMIT && scanner->at.rba == scanner->limit) ||
           refuse(scanner, "is incomplete, or has more than one load", error);
}

static bool inspect(Receiver *receiver, Scanner *scanner, GError **error)
{
    g_auto(Arena) arena = {0};
    Event header;
    if (!scanner_file_size(scanner, &scanner->limit, error))
        return false;
    g_autoptr(json_t) manifest =
        scanner_next(scanner, &arena, &header, NULL) && header.log.token.state == VALUE_SET
            ? json_loadb(header.log.token.data, header.log.token.size, 0, NULL)
            : NULL;
    json_int_t version = json_integer_value(json_object_get(manifest, "load"));
    if (!format_check(scanner->path, scanner->header.version, TRAIL_VERSION, error) ||
        !format_check(scanner->path, version, LOAD_FORMAT, error))
        return false;
    if (!version)
        return refuse(scanner, "is not the file of a load that this lockstep can read", error);
    if (!find_end(scanner, receiver->job->stop, error))
        return false;
    for (unsigned i = 0; i < scanner->tables->len; i++)
        receiver_add_table(receiver, scanner->tables->pdata[i]);
    scanner_return(scanner, header.next);
    return manifest_read(manifest, receiver->cargo) ||
           refuse(scanner, "has a list of tables that this lockstep cannot read", error);
}

static void note_place(Receiver *receiver, const Scanner *scanner)
{
    Checkpoint checkpoint = {
        {scanner->order.transaction ?: scanner->order.boundary, 0, scanner->at.rba},
        .time = scanner->header.time};
    receiver_report(receiver);
    group_note_checkpoint(receiver->run, &checkpoint);
}

/* Equal definitions are one Table, and the cuts of both are on record in the end. */
static GHashTable *index_cargo(const GArray *cargo)
{
    GHashTable *indexes = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < cargo->len; i++)
        g_hash_table_insert(indexes, (Table *)g_array_index(cargo, Cargo, i).table,
                            GUINT_TO_POINTER(i));
    return indexes;
}

static bool load_rows(Receiver *receiver, Scanner *scanner, Dock *dock, GError **error)
{
    g_autoptr(GHashTable) indexes = index_cargo(receiver->cargo);
    g_auto(Arena) arena = {0};
    const Table *table = NULL;
    unsigned index = 0;
    for (Event event; scanner_next(scanner, &arena, &event, error);) {
        if (event.kind == EVENT_BEGIN)
            continue;
        if (event.kind == EVENT_COMMIT)
            return dock_commit(dock, error);
        if (event.change.table != table) {
            table = event.change.table;
            index = GPOINTER_TO_UINT(g_hash_table_lookup(indexes, table));
            if (!dock_commit(dock, error))
                return false;
        }
        if (!dock_add(dock, index, &event, error))
            return false;
        if (arena.size < BATCH_BYTES)
            continue;
        if (!dock_flush(dock, error) || !stop_check(receiver->job->stop, error))
            return false;
        arena_reset(&arena);
        note_place(receiver, scanner);
    }
    return false;
}

bool receive_file(Receiver *receiver, const char *path, GError **error)
{
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR)) {
        error_set(error, ERROR_FAILED, "there is no file %s", path);
        return error_hint(error, "it appears once the Extract that writes it has finished");
    }
    g_autoptr(GHashTable) definitions = scanner_definitions_new();
    g_autoptr(Scanner) scanner = trail_scanner_open_path(path, 0, definitions, error);
    if (!scanner || !inspect(receiver, scanner, error))
        return false;
    g_autofree char *source = g_strndup(scanner->header.source.data, scanner->header.source.size);
    g_autoptr(Dock) dock =
        receiver_open(receiver, source ?: "", error) ? dock_open(receiver->landing, error) : NULL;
    if (!dock)
        return false;
    load_report_cuts(receiver->cargo);
    bool ok = load_rows(receiver, scanner, dock, error) && landing_finish(dock, error);
    note_place(receiver, scanner);
    return ok;
}
