/* A mark is a step in the ledger: a letter, a hash of the table's entry, and a hash of the group.
 * So whatever replaces the entry makes its marks void. */
#include "engine/replicat/arrivals.h"

#include "engine/replicat/bookmark.h"

#define OF_IMPORTS " pipeline LIKE '" LEDGER_IMPORT "%'"

enum {
    DUE = 'd',
    FILLED = 'f', /* the group has put rows into a keyless table that it shares */
    STEM_SIZE = 17,
    MARK_SIZE = sizeof((Arrival *)0)->due,
    NAMES_LIMIT = 10,
};

typedef struct {
    const char *loader;
    const GPtrArray *arrivals;
    GHashTable *holding; /* a set: those with rows */
} Beginning;

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return value_hash(value_of_text(text), seed);
}

static void make_mark(char *mark, char letter, const LedgerTable *entry, const char *loader)
{
    g_snprintf(mark, MARK_SIZE, "%c%016" G_GINT64_MODIFIER "x%015" G_GINT64_MODIFIER "x", letter,
               hash_text(entry->name, hash_text(entry->schema ?: "", entry->edition)),
               hash_text(loader, 0) >> 4);
}

/* A set of the marks, and of their stems, which leave the group out. */
static GHashTable *read_marks(Connection *target, const Ledger *ledger, GError **error)
{
    g_autoptr(GPtrArray) rows = rows_new();
    if (g_hash_table_size(ledger->tables) &&
        !ledger_query(target, "SELECT step FROM @steps WHERE" OF_IMPORTS, NULL, rows, error))
        return NULL;
    GHashTable *marks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < rows->len; i++) {
        const char *mark = *(char **)rows->pdata[i];
        g_hash_table_add(marks, g_strdup(mark));
        g_hash_table_add(marks, g_strndup(mark, STEM_SIZE));
    }
    return marks;
}

static bool add_mark(Connection *target, const Arrival *arrival, const char *mark, GError **error)
{
    return ledger_query(target, "INSERT INTO @steps (pipeline, step) VALUES ($1, $2)",
                        PARAMETERS(arrival->ledger_name, mark), NULL, error);
}

static bool drop_marks(Connection *target, const char *pattern, GError **error)
{
    return ledger_query(target, "DELETE FROM @steps WHERE step LIKE $1 AND" OF_IMPORTS,
                        PARAMETERS(pattern), NULL, error);
}

/* Those that begin with that much of `mark`. */
static bool drop_known(Connection *target, GHashTable *marks, const char *mark, int size,
                       GError **error)
{
    g_autofree char *start = g_strndup(mark, size), *pattern = g_strconcat(start, "%", NULL);
    return !g_hash_table_contains(marks, start) || drop_marks(target, pattern, error);
}

static bool may_add_to(const Arrival *arrival, const LedgerTable *entry, GHashTable *marks,
                       const char *loader)
{
    if (arrival->table->key_count)
        return arrival->partial || arrival->tolerant;
    char filled[MARK_SIZE] = "";
    if (entry)
        make_mark(filled, FILLED, entry, loader);
    return arrival->partial && !g_hash_table_contains(marks, filled);
}

static bool inspect(Connection *target, const Beginning *beginning, GError **error)
{
    g_autoptr(Ledger) ledger = ledger_read(target, NULL, error);
    g_autoptr(GHashTable) marks = ledger ? read_marks(target, ledger, error) : NULL;
    g_autoptr(GPtrArray) refused = strings_new();
    for (unsigned i = 0; marks && i < beginning->arrivals->len; i++) {
        const Arrival *arrival = beginning->arrivals->pdata[i];
        const Table *table = arrival->table;
        bool holds;
        if (!target->driver->catalog->holds_rows(target, table, &holds, error))
            return false;
        if (!holds)
            continue;
        g_hash_table_add(beginning->holding, (Arrival *)arrival);
        if (!may_add_to(arrival, ledger_named(ledger, table->schema, table->name), marks,
                        beginning->loader))
            strings_add(refused, "%s", table->label);
    }
    if (!refused->len)
        return marks != NULL;
    g_autofree char *names = strings_summary(refused, NAMES_LIMIT);
    error_set(error, ERROR_FAILED, "the target has rows already in %s", names);
    return error_hint(error, "empty each and start the load again; a table with a primary key can "
                             "also be loaded over, with HANDLECOLLISIONS or REPERROR");
}

static bool mark_due(Connection *target, void *data, GError **error)
{
    const Beginning *beginning = data;
    g_autoptr(Ledger) ledger = ledger_read(target, NULL, error);
    g_autoptr(GHashTable) marks = ledger ? read_marks(target, ledger, error) : NULL;
    for (unsigned i = 0; marks && i < beginning->arrivals->len; i++) {
        Arrival *arrival = beginning->arrivals->pdata[i];
        const Table *table = arrival->table;
        const LedgerTable *entry = ledger_named(ledger, table->schema, table->name);
        if (!entry)
            return error_set(error, ERROR_FAILED, "something else is loading %s", table->label);
        bool holds = g_hash_table_contains(beginning->holding, arrival);
        arrival->ledger_name = entry->pipeline;
        make_mark(arrival->due, DUE, entry, beginning->loader);
        make_mark(arrival->filled, FILLED, entry, beginning->loader);
        if (!drop_known(target, marks, arrival->due, arrival->partial ? MARK_SIZE : STEM_SIZE,
                        error) ||
            (!holds && !drop_known(target, marks, arrival->filled, STEM_SIZE, error)) ||
            !add_mark(target, arrival, arrival->due, error))
            return false;
    }
    return marks != NULL;
}

static bool begin_cuts(Connection *target, const char *source, const GPtrArray *arrivals,
                       bool partial, GError **error)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (unsigned i = 0; i < arrivals->len; i++) {
        const Arrival *arrival = arrivals->pdata[i];
        if (arrival->partial == partial)
            g_ptr_array_add(tables, (Table *)arrival->table);
    }
    return !tables->len || loaded_cuts_begin(target, source, tables, partial, error);
}

bool arrivals_begin(Connection *target, const char *source, const char *loader,
                    const GPtrArray *arrivals, GError **error)
{
    g_autoptr(GHashTable) holding = g_hash_table_new(NULL, NULL);
    Beginning beginning = {loader, arrivals, holding};
    return inspect(target, &beginning, error) &&
           begin_cuts(target, source, arrivals, false, error) &&
           begin_cuts(target, source, arrivals, true, error) &&
           ledger_transact(target, mark_due, &beginning, error);
}

bool arrival_record(Connection *target, const Arrival *arrival, Csn cut, uint64_t rows,
                    GError **error)
{
    const Table *table = arrival->table;
    if (rows && arrival->partial && !table->key_count &&
        !add_mark(target, arrival, arrival->filled, error))
        return false;
    return !cut || loaded_cut_record(target, table, cut, rows, error);
}

bool arrival_finish(Connection *target, const Arrival *arrival, GError **error)
{
    return ledger_query(target, "DELETE FROM @steps WHERE step = $1", PARAMETERS(arrival->due),
                        NULL, error);
}

bool arrivals_forget(Connection *target, const char *loader, GError **error)
{
    char mark[MARK_SIZE];
    make_mark(mark, DUE, &(LedgerTable){.name = ""}, loader);
    g_autofree char *pattern = g_strconcat("%", mark + STEM_SIZE, NULL);
    g_autoptr(Ledger) ledger = ledger_read(target, NULL, error);
    return ledger &&
           (!g_hash_table_size(ledger->tables) ||
            (target->driver->sql->begin(target, error) && drop_marks(target, pattern, error) &&
             target->driver->sql->commit(target, COMMIT_DURABLE, error)));
}

bool arrivals_await(Connection *target, const Outlets *outlets, GError **error)
{
    g_autoptr(Ledger) ledger = ledger_read(target, NULL, error);
    g_autoptr(GHashTable) marks = ledger ? read_marks(target, ledger, error) : NULL;
    g_autoptr(GList) entries = marks ? g_hash_table_get_values(ledger->tables) : NULL;
    for (GList *item = entries; item; item = item->next) {
        const LedgerTable *entry = item->data;
        char mark[MARK_SIZE];
        make_mark(mark, DUE, entry, "");
        mark[STEM_SIZE] = '\0';
        if (!g_hash_table_contains(marks, mark) ||
            !outlets_may_feed(outlets, entry->schema, entry->name))
            continue;
        error_set(error, ERROR_RETRY, "the load of table %s has not finished", entry->name);
        return error_hint(error, "if it has abended, run it again; to do without it, DELETE the "
                                 "load's Replicat");
    }
    return marks != NULL;
}
