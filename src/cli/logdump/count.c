/* COUNT. */
#include <glob.h>
#include <inttypes.h>

#include "cli/logdump/session.h"

typedef struct {
    int64_t start; /* of an interval */
    uint64_t records, bytes, before_images, after_images, types[CHANGE_TYPE_COUNT];
    uint64_t last_transaction; /* that had this table */
} Tally;

typedef struct {
    Session *session;
    int64_t start, end, interval;
    bool detail;
    const char *pattern;

    Tally total;
    GHashTable *tables; /* label, interned, to Tally */
    GTree *intervals;   /* Tally, by start */
    uint64_t transactions, table_visits, suppressed, abandoned;
} Count;

static void tally_add(Tally *tally, const Item *item, ShownType type)
{
    const Change *change = &item->event.change;
    tally->records++;
    tally->bytes += item->payload.end - item->payload.next;
    tally->types[type]++;
    tally->before_images += change->before && change->before != change->after;
    tally->after_images += change->after != NULL;
}

static int compare_starts(gconstpointer a, gconstpointer b, gpointer unused G_GNUC_UNUSED)
{
    const Tally *x = a, *y = b;
    return (x->start > y->start) - (x->start < y->start);
}

static void count_change(Count *count, const Item *item)
{
    ShownType type = item_type(item);
    const char *label = item->table ? item->table->label : "*Unknown*";
    Tally *table = g_hash_table_lookup(count->tables, label);
    if (!table)
        g_hash_table_insert(count->tables, (gpointer)label, table = g_new0(Tally, 1));
    count->table_visits += table->last_transaction != count->transactions;
    table->last_transaction = count->transactions;
    tally_add(table, item, type);
    tally_add(&count->total, item, type);
    if (!count->interval)
        return;
    Tally key = {.start = item->event.time - item->event.time % count->interval};
    Tally *interval = g_tree_lookup(count->intervals, &key);
    if (!interval) {
        interval = g_memdup2(&key, sizeof key);
        g_tree_insert(count->intervals, interval, interval);
    }
    tally_add(interval, item, type);
}

/* Damage is reported, and the count goes on. */
static bool count_file(Count *count, LogTrail *file, Spot spot, GError **error)
{
    Prompt *prompt = &count->session->prompt;
    uint64_t start = spot.rba, earlier = count->total.records, transaction = UINT64_MAX;
    for (Item item; spot.rba < file->end.rba;) {
        if (!stop_check(prompt->stop, error) || !logtrail_read(file, &spot, &item, error))
            return false;
        if (item.type == ITEM_DAMAGE) {
            g_autoptr(GError) damage = NULL;
            logtrail_damaged(file, &item, &damage);
            prompt_report(prompt, damage);
        }
        if (!item_is_change(&item) || item.event.time < count->start ||
            item.event.time > count->end)
            continue;
        if (item.transaction.abandoned) {
            count->abandoned++;
        } else if (!filter_passes(&count->session->filter, &item)) {
            count->suppressed++;
        } else {
            count->transactions += item.transaction.csn != transaction;
            transaction = item.transaction.csn;
            count_change(count, &item);
        }
    }
    prompt_print(prompt, "LogTrail %s has %" PRIu64 " records", file->path,
                 count->total.records - earlier);
    prompt_print(prompt, start ? " from RBA %" PRIu64 "\n" : "\n", start);
    return true;
}

static bool count_files(Count *count, GError **error)
{
    glob_t found = {0};
    glob(count->pattern, 0, NULL, &found);
    unsigned files = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < found.gl_pathc; i++) {
        if (name_is_beside_trail(found.gl_pathv[i]))
            continue;
        g_autoptr(LogTrail) file =
            logtrail_open(found.gl_pathv[i], count->session->prompt.stop, error);
        ok = file && count_file(count, file, (Spot){0}, error);
        files++;
    }
    globfree(&found);
    if (ok && !files)
        return error_set(error, ERROR_FAILED, "no trail file matches %s", count->pattern);
    if (ok)
        prompt_print(&count->session->prompt, "%u files have %" PRIu64 " records\n", files,
                     count->total.records);
    return ok;
}

static void print_figure(Prompt *prompt, const char *name, uint64_t figure)
{
    if (figure)
        prompt_print(prompt, "%-22s%12" PRIu64 "\n", name, figure);
}

static void print_tally(Prompt *prompt, const Tally *tally)
{
    print_figure(prompt, "Total Data Bytes", tally->bytes);
    print_figure(prompt, "  Avg Bytes/Record", tally->bytes / MAX(tally->records, 1));
    for (ShownType type = 0; type < CHANGE_TYPE_COUNT; type++)
        print_figure(prompt, type_name(type), tally->types[type]);
    print_figure(prompt, "Before Images", tally->before_images);
    print_figure(prompt, "After Images", tally->after_images);
}

static void print_count(const Count *count)
{
    Prompt *prompt = &count->session->prompt;
    for (GTreeNode *node = g_tree_node_first(count->intervals); node;
         node = g_tree_node_next(node)) {
        const Tally *interval = g_tree_node_value(node);
        prompt_print(prompt, "Interval from %s, Recs %10" PRIu64 ", Total Bytes %12" PRIu64 "\n",
                     show_time(interval->start).text, interval->records, interval->bytes);
    }
    print_tally(prompt, &count->total);
    print_figure(prompt, "Abandoned", count->abandoned);
    filter_report(count->session, count->suppressed);
    if (!count->transactions)
        return;
    prompt_print(prompt, "\nAverage of %" PRIu64 " Transactions\n", count->transactions);
    print_figure(prompt, "    Bytes/Trans .....", count->total.bytes / count->transactions);
    print_figure(prompt, "    Records/Trans ...", count->total.records / count->transactions);
    print_figure(prompt, "    Files/Trans .....", count->table_visits / count->transactions);
    g_autoptr(GList) labels =
        g_list_sort(g_hash_table_get_keys(count->tables), (GCompareFunc)strcmp);
    for (const GList *label = labels; label && count->detail; label = label->next) {
        g_autoptr(GString) name = g_string_new(NULL);
        show_text(name, label->data, strlen(label->data));
        prompt_print(prompt, "\n%-50s Partition 4\n", name->str);
        print_tally(prompt, g_hash_table_lookup(count->tables, label->data));
    }
    prompt_print(prompt, "\n");
}

static bool parse_option(Words *words, Count *count, GError **error)
{
    uint64_t minutes;
    if (words_take(words, "START[TIME]"))
        return words_time(words, &count->start, error);
    if (words_take(words, "END[TIME]"))
        return words_time(words, &count->end, error);
    if (words_take(words, "LOG[TRAIL]"))
        return (count->pattern = words_need(words, "a pattern of files", error)) != NULL;
    if (words_take(words, "DET[AIL]"))
        return count->detail = true;
    if (!words_take(words, "INT[ERVAL]"))
        return words_expected(words, "an option", error);
    if (!words_number(words, "a number of minutes", &minutes, error))
        return false;
    count->interval = (int64_t)MIN(minutes, G_MAXINT32) * G_TIME_SPAN_MINUTE;
    return minutes || error_set(error, ERROR_USAGE, "an interval is at least 1 minute");
}

bool count_run(Prompt *prompt, Words *words, GError **error)
{
    g_autoptr(GHashTable) tables = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GTree) intervals = g_tree_new_full(compare_starts, NULL, g_free, NULL);
    Count count = {.session = prompt->tool,
                   .start = INT64_MIN,
                   .end = INT64_MAX,
                   .tables = tables,
                   .intervals = intervals};
    while (words_left(words))
        if (!parse_option(words, &count, error))
            return false;
    Spot spot;
    if (!words_end(words, error) ||
        !(count.pattern ? count_files(&count, error)
                        : session_spot(count.session, &spot, error) &&
                              count_file(&count, count.session->file, spot, error)))
        return false;
    print_count(&count);
    return true;
}
