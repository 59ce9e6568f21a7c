#include "cli/display.h"

#include "cli/output.h"

enum {
    TERMINAL_MS = 100,
    PLAIN_MS = 250,
    PLAIN_LINE_SECONDS = 10,
    BAR_WIDTH = 20,
    BARS_SHOWN = 8,
};

struct Display {
    Job *job;
    const char *verb;
    Stop *stop;
    GThread *thread;
    bool terminal, streaming;
    gint64 started, last_line;
    double first_fraction; /* that was done before this run; negative until known */
    uint64_t changes_before, changes_logged;
    gint64 changes_at;
    double change_rate;
};

typedef struct {
    unsigned tables, finished;
    uint64_t rows, bytes, changes;
    double fraction;
    bool streaming;
    int64_t behind_since;
} Totals;

static Totals add_up(Progress *progress)
{
    PROGRESS_LOCKED(progress);
    Totals totals = {.streaming = progress->streaming, .behind_since = progress->behind_since};
    double weight = 0;
    for (unsigned i = 0; i < progress->tables->len; i++) {
        const TableProgress *table = progress->tables->pdata[i];
        if (!table->name)
            continue;
        totals.tables++;
        totals.finished += table->state >= TABLE_EXPORTED;
        totals.rows += table->rows;
        totals.bytes += table->bytes;
        for (ChangeKind kind = 0; kind <= CHANGE_TRUNCATE; kind++)
            totals.changes += table->counts.changes[kind];
        weight += (double)table->expected_bytes + 1;
        totals.fraction += table_progress_fraction(table) * ((double)table->expected_bytes + 1);
    }
    totals.fraction = weight ? totals.fraction / weight : 1;
    return totals;
}

static void append_bar(GString *out, double fraction)
{
    g_string_append_c(out, '[');
    for (int i = 0; i < BAR_WIDTH; i++)
        g_string_append_c(out, i < (int)(fraction * BAR_WIDTH) ? '#' : '-');
    g_string_append_printf(out, "] %3d%% ", (int)(fraction * 100));
}

static void describe_load(Display *display, const Totals *totals, double seconds, GString *out)
{
    if (display->first_fraction < 0 || !totals->bytes)
        display->first_fraction = totals->fraction;
    double gained = totals->fraction - display->first_fraction;
    if (display->terminal)
        append_bar(out, totals->fraction);
    else
        g_string_append_printf(out, "%s: %d%%, ", display->verb, (int)(totals->fraction * 100));
    g_string_append_printf(out, "%u/%u tables, %s/s", totals->finished, totals->tables,
                           short_size((uint64_t)((double)totals->bytes / seconds)).text);
    if (gained > 0 && totals->fraction < 0.99) /* past that, the size was underestimated */
        g_string_append_printf(out, ", %s left",
                               short_duration(seconds * (1 - totals->fraction) / gained).text);

    Progress *progress = display->job->progress;
    PROGRESS_LOCKED(progress);
    for (unsigned i = 0, shown = 0; display->terminal && i < progress->tables->len; i++) {
        const TableProgress *table = progress->tables->pdata[i];
        TableState state = table->state;
        if ((state != TABLE_LOADING && state != TABLE_INDEXING) || shown++ >= BARS_SHOWN)
            continue;
        g_string_append_c(out, '\n');
        append_bar(out, table_progress_fraction(table));
        g_string_append_printf(out, "%s %s, %s rows",
                               state == TABLE_INDEXING ? "indexing" : display->verb, table->name,
                               short_count(table->rows).text);
    }
}

static void describe_stream(Display *display, const Totals *totals, gint64 now, GString *out)
{
    if (now - display->changes_at >= G_USEC_PER_SEC) {
        /* A table that leaves the pipeline takes its counts along. */
        display->changes_before = MIN(display->changes_before, totals->changes);
        display->change_rate = (double)(totals->changes - display->changes_before) *
                               G_USEC_PER_SEC / (double)(now - display->changes_at);
        display->changes_before = totals->changes;
        display->changes_at = now;
    }
    int64_t lag = totals->behind_since ? MAX(g_get_real_time() - totals->behind_since, 0) : 0;
    g_string_append_printf(out, "streaming: lag %s, changes %s (%s a second)",
                           short_duration((double)lag / G_USEC_PER_SEC).text,
                           short_count(totals->changes).text,
                           short_count((uint64_t)display->change_rate).text);
}

static void refresh(Display *display)
{
    Totals totals = add_up(display->job->progress);
    gint64 now = g_get_monotonic_time();
    double seconds = (double)(now - display->started + 1) / G_USEC_PER_SEC;
    if (display->job->options.load_via == VIA_EXPORT && totals.finished == totals.tables) {
        output_live("");
        return;
    }
    if (totals.streaming && !display->streaming) {
        display->streaming = true;
        display->changes_before = display->changes_logged = totals.changes;
        display->changes_at = display->last_line = now;
        if (totals.bytes)
            log_info("loaded %s, %s, in %s", short_counted(totals.tables, "table").text,
                     short_counted(totals.rows, "row").text, short_duration(seconds).text);
        log_info("streaming changes from the source");
    }
    g_autoptr(GString) text = g_string_new(NULL);
    if (totals.streaming)
        describe_stream(display, &totals, now, text);
    else
        describe_load(display, &totals, seconds, text);

    if (display->terminal) {
        output_live(g_string_append_c(text, '\n')->str);
    } else if (now - display->last_line >= PLAIN_LINE_SECONDS * G_TIME_SPAN_SECOND &&
               (!totals.streaming || totals.changes != display->changes_logged)) {
        log_info("%s", text->str);
        display->last_line = now;
        display->changes_logged = totals.changes;
    }
}

static gpointer keep_refreshing(gpointer data)
{
    Display *display = data;
    while (stop_sleep(display->stop, display->terminal ? TERMINAL_MS : PLAIN_MS, NULL))
        refresh(display);
    return NULL;
}

Display *display_start(Job *job, const char *verb)
{
    Display *display = g_new0(Display, 1);
    display->job = job;
    display->verb = verb;
    display->stop = stop_new(NULL);
    display->terminal = output_is_terminal(stderr);
    display->started = display->last_line = g_get_monotonic_time();
    display->first_fraction = -1;
    display->thread = g_thread_new("display", keep_refreshing, display);
    return display;
}

void display_stop(Display *display)
{
    stop_trigger(display->stop);
    g_thread_join(display->thread);
    output_live("");
    stop_free(display->stop);
    g_free(display);
}

static void list_not_carried(const Job *job)
{
    g_autoptr(GList) all =
        g_list_sort(g_hash_table_get_keys(job->not_carried), (GCompareFunc)g_strcmp0);
    if (all)
        output_styled(stdout, STYLE_YELLOW, "\nNot carried to the target:\n");
    for (GList *item = all; item; item = item->next)
        output_styled(stdout, STYLE_PLAIN, "  %s\n", (const char *)item->data);
}

static void list_coerced(const Job *job)
{
    for (unsigned i = 0; i < job->progress->tables->len; i++) {
        const TableProgress *table = job->progress->tables->pdata[i];
        uint64_t count = table->counts.coerced;
        if (count && table->state >= TABLE_INDEXING)
            output_styled(stdout, STYLE_YELLOW, "Coerced %s in %s: see %s\n",
                          short_counted(count, "value").text, table->name, job->discard_path);
    }
}

void display_summary(const Job *job)
{
    g_autoptr(GPtrArray) grid = grid_new();
    bool exports = !job->target || job->options.load_via == VIA_EXPORT;
    const char *more = job_is_pipeline(job) && !exports ? "Inserts" : NULL;
    grid_add(grid, "Table", exports ? "Rows exported" : "Rows loaded", more, "Updates", "Deletes",
             NULL);
    for (unsigned i = 0; i < job->progress->tables->len; i++) {
        const TableProgress *table = job->progress->tables->pdata[i];
        const uint64_t *changes = table->counts.changes;
        Short inserts = short_count(changes[CHANGE_INSERT]);
        if (table->name && !(exports && table->state >= TABLE_LOADED))
            grid_add(grid, table->name,
                     table->state >= TABLE_INDEXING ? short_count(table->rows).text : "-",
                     more ? inserts.text : NULL, short_count(changes[CHANGE_UPDATE]).text,
                     short_count(changes[CHANGE_DELETE]).text, NULL);
    }
    if (!job->options.without_data)
        grid_print(grid, 1);
    list_coerced(job);
    list_not_carried(job);
}
