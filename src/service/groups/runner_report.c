/* What a group's report says. */
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "service/groups/runner.h"

#define STARS "***********************************************************************"

void group_report(G_GNUC_UNUSED GroupRun *run, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *line = g_strconcat(raw, g_str_has_suffix(raw, "\n") ? "" : "\n", NULL);
    report_write(line);
}

void group_report_table(GroupRun *run, const Rule *rule, const Table *table)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (rule && (!name_is_literal(&rule->source->name) || rule->source->schema.wild)) {
        const char *word = rule->kind == RULE_MAP ? "MAP" : "TABLE";
        pattern_append(text, rule->source);
        group_report(run, "Wildcard %s resolved (entry %s):\n  %s %s;", word, text->str, word,
                     table->label);
    }
    if (!table->key_count)
        log_warning("table %s has no key, so its rows are found by all their columns; KEYCOLS "
                    "can name a key",
                    table->label);
    g_string_truncate(text, 0);
    for (unsigned i = 0; i < (table->key_count ?: table->column_count); i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "",
                               table->columns[table->key_count ? table->key[i] : i].name);
    group_report(run, "Using the following key columns for source table %s: %s.\n\n", table->label,
                 text->str);
}

static void write_centred(GroupRun *run, const char *text)
{
    group_report(run, "%*s", (int)(strlen(STARS) + strlen(text)) / 2, text);
}

static void write_limit(GroupRun *run, const char *name, int resource)
{
    struct rlimit limit = {0};
    getrlimit(resource, &limit);
    char texts[2][24] = {"unlimited", "unlimited"};
    const rlim_t values[] = {limit.rlim_cur, limit.rlim_max};
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
        if (values[i] != RLIM_INFINITY)
            g_snprintf(texts[i], sizeof texts[i], "%" G_GUINT64_FORMAT, (guint64)values[i]);
    group_report(run, "%-21s: %12s %12s", name, texts[0], texts[1]);
}

void report_banner(Runner *runner)
{
    GroupRun *run = &runner->run;
    g_autofree char *title = g_strconcat("lockstep ", runner->role->title, NULL);
    g_autofree char *start = g_strconcat("Starting at ", local_time(g_get_real_time()).text, NULL);
    struct utsname host;
    uname(&host);
    group_report(run, STARS);
    write_centred(run, title);
    write_centred(run, "Version " LOCKSTEP_VERSION);
    group_report(run, "\n");
    write_centred(run, start);
    group_report(run,
                 STARS "\n\nOperating System Version:\n%s\nVersion %s, Release %s\nNode: %s\n"
                       "Machine: %s\n%35s %12s",
                 host.sysname, host.version, host.release, host.nodename, host.machine,
                 "soft limit", "hard limit");
    write_limit(run, "Address Space Size", RLIMIT_AS);
    write_limit(run, "Heap Size", RLIMIT_DATA);
    write_limit(run, "File Size", RLIMIT_FSIZE);
    write_limit(run, "CPU Time", RLIMIT_CPU);
    group_report(
        run,
        "\nProcess id: %d\n\nDescription: %s\n\n" STARS
        "\n**            Running with the following parameters                  **\n" STARS,
        getpid(), run->record->description ?: "");
}

static void add_count(GString *text, const char *name, uint64_t count, bool always)
{
    if (count || always)
        g_string_append_printf(text, "       # %25s: %9" G_GUINT64_FORMAT "\n", name, count);
}

static int compare_tables(gconstpointer first, gconstpointer second)
{
    const TableStatistics *a = first, *b = second;
    return g_strcmp0(a->output, b->output) ?: g_strcmp0(a->source, b->source);
}

void report_statistics(Runner *runner)
{
    g_autoptr(GArray) statistics = notes_statistics(runner);
    g_array_sort(statistics, compare_tables);
    g_autoptr(GString) text = g_string_new(NULL);
    const char *output = NULL;
    uint64_t since = runner->status.started_at;
    for (unsigned i = 0; i < statistics->len; i++) {
        const TableStatistics *table = &g_array_index(statistics, TableStatistics, i);
        const Tally *tally = &table->tallies[PERIOD_LATEST];
        if (memcmp(tally, &(Tally){0}, sizeof *tally) == 0)
            continue;
        if (table->output && g_strcmp0(table->output, output) != 0)
            g_string_append_printf(text, "\nOutput to %s:\n\n", table->output);
        output = table->output;
        if (table->target && (!output || g_strcmp0(table->source, table->target) != 0))
            g_string_append_printf(text, "From Table %s to %s:\n", table->source, table->target);
        else
            g_string_append_printf(text, "From Table %s:\n", table->source);
        add_count(text, "inserts", tally->changes[CHANGE_INSERT], true);
        add_count(text, "updates", tally->changes[CHANGE_UPDATE], true);
        add_count(text, "deletes", tally->changes[CHANGE_DELETE], true);
        add_count(text, "truncates", tally->changes[CHANGE_TRUNCATE], false);
        add_count(text, "discards", tally->discards, true);
        add_count(text, "ignores", tally->ignores, false);
        add_count(text, "exceptions", tally->exceptions, false);
        add_count(text, "insert collisions", tally->collisions[CHANGE_INSERT], false);
        add_count(text, "update collisions", tally->collisions[CHANGE_UPDATE], false);
        add_count(text, "delete collisions", tally->collisions[CHANGE_DELETE], false);
    }
    group_report(&runner->run,
                 "\n" STARS
                 "\n*                   ** Run Time Statistics **                         *\n" STARS
                 "\n\nReport at %s (activity since %s)\n%s%s\n",
                 local_time(g_get_real_time()).text,
                 local_time((int64_t)MAX(since, runner->reset_at)).text,
                 text->str[0] == '\n' ? "" : "\n", text->len ? text->str : "No records.\n");
}
