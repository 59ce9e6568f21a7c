/* STATS: a group's counts for each table and period. */
#include "cli/console/console.h"

/* The first options are the periods. */
enum {
    TABLE = PERIOD_COUNT,
    TOTALSONLY,
    REPORTRATE,
    RESET,
};

typedef struct {
    const char *spelling, *suffix;
    double seconds;
} Unit;

static const Unit units[] = {
    {"SEC[ONDS]", "/second", 1}, {"MIN[UTES]", "/minute", 60}, {"HR|HOUR[S]", "/hour", 3600}};

typedef struct {
    const Option *options;
    const Unit *rate; /* or NULL */
} Request;

/* The pattern may leave out the schema. */
static bool names_table(const char *pattern, const char *label)
{
    g_autoptr(GString) name = g_string_new(label);
    g_string_replace(name, "\"", "", 0);
    const char *dot = strchr(name->str, '.');
    return wildcard_matches(pattern, name->str) || (dot && wildcard_matches(pattern, dot + 1));
}

static bool is_wanted(const Option *options, const TableStatistics *table)
{
    const char *pattern = options[TABLE].text ?: options[TOTALSONLY].text;
    return !pattern || names_table(pattern, table->source) || names_table(pattern, table->target);
}

static void print_period(Prompt *prompt, const Request *request, const TableStatistics *table,
                         Period period)
{
    static const char *const titles[] = {"Total", "Daily", "Hourly", "Latest"};
    const Tally *tally = &table->tallies[period];
    const uint64_t *changes = tally->changes, *collisions = tally->collisions;
    const struct {
        const char *name;
        uint64_t count;
        bool always;
    } lines[] = {
        {"inserts", changes[CHANGE_INSERT], true},
        {"updates", changes[CHANGE_UPDATE], true},
        {"deletes", changes[CHANGE_DELETE], true},
        {"truncates", changes[CHANGE_TRUNCATE], false},
        {"discards", tally->discards, true},
        {"ignores", tally->ignores, false},
        {"exceptions", tally->exceptions, false},
        {"operations", tally_operations(tally), true},
        {"insert collisions", collisions[CHANGE_INSERT], false},
        {"update collisions", collisions[CHANGE_UPDATE], false},
        {"delete collisions", collisions[CHANGE_DELETE], false},
    };
    double seconds = MAX((double)clock_since(table->since[period]) / G_USEC_PER_SEC, 1);
    double scale = request->rate ? request->rate->seconds / seconds : 1;
    prompt_print(prompt, "*** %s statistics since %s ***\n", titles[period],
                 local_time(table->since[period]).text);
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_autofree char *name =
            g_strconcat(lines[i].name, request->rate ? request->rate->suffix : "", NULL);
        if (lines[i].always || lines[i].count)
            prompt_print(prompt, "        Total %-24s %18.2f\n", name,
                         (double)lines[i].count * scale);
    }
    prompt_print(prompt, "\n");
}

static void print_periods(Prompt *prompt, const Request *request, const TableStatistics *table)
{
    bool all = true;
    for (Period period = 0; period < PERIOD_COUNT; period++)
        all &= !request->options[period].given;
    for (Period period = 0; period < PERIOD_COUNT; period++)
        if (table->since[period] && (all || request->options[period].given))
            print_period(prompt, request, table, period);
}

static void accumulate(TableStatistics *sum, const TableStatistics *table)
{
    for (Period period = 0; period < PERIOD_COUNT; period++) {
        sum->since[period] = MIN(sum->since[period] ?: UINT64_MAX, table->since[period]);
        tally_add(&sum->tallies[period], &table->tallies[period]);
    }
}

static void print_tables(Prompt *prompt, const Request *request, const GroupRecord *group,
                         const GArray *tables)
{
    bool only_totals = request->options[TOTALSONLY].given, any = false;
    TableStatistics sum = {0};
    const char *output = NULL;
    for (unsigned i = 0; i < tables->len; i++) {
        const TableStatistics *table = &g_array_index(tables, TableStatistics, i);
        if (!is_wanted(request->options, table))
            continue;
        any = true;
        accumulate(&sum, table);
        if (only_totals)
            continue;
        if (table->output && g_strcmp0(output, table->output) != 0)
            prompt_print(prompt, "Output to %s:\n\n", output = table->output);
        prompt_print(prompt, "%s from %s to %s:\n\n",
                     group->kind == GROUP_EXTRACT ? "Extracting" : "Replicating", table->source,
                     table->target);
        print_periods(prompt, request, table);
    }
    if (!any) {
        prompt_print(prompt, "Nothing has been counted%s.\n\n",
                     tables->len ? " for such a table" : " yet");
    } else if (only_totals) {
        prompt_print(prompt, "Cumulative totals for specified table(s):\n\n");
        print_periods(prompt, request, &sum);
    }
}

static bool tell(Console *console, const GroupRecord *group, const char *word, GError **error)
{
    g_autofree char *reply = console_send(console, group, (const char *[]){word, NULL}, error);
    return reply != NULL;
}

static bool stats_of(Console *console, const Choice *choice, const GroupRecord *group,
                     const void *data, GError **error)
{
    const Request *request = data;
    Prompt *prompt = &console->prompt;
    bool resets = request->options[RESET].given;
    if (resets && !choice_is_running(choice, console, group))
        return true;
    g_autoptr(GError) cause = NULL;
    if (!group_is_running(console->home, group)) {
        prompt_print(prompt, "%s %s not currently running; these are its last counts.\n\n",
                     group_kind_name(group), group->name);
    } else {
        prompt_print(prompt, "Sending STATS request to %s %s ...\n\n", group_kind_name(group),
                     group->name);
        if (!tell(console, group, "SAVE", &cause) && !error_is(cause, ERROR_RETRY))
            return error_pass(error, &cause);
    }
    g_autoptr(GArray) tables = registry_statistics(choice->registry, group, error);
    if (!tables || (resets && !tell(console, group, "RESET", error)))
        return false;
    prompt_print(prompt, "Start of Statistics at %s.\n\n", local_time(g_get_real_time()).text);
    if (group->of_sync)
        prompt_print(prompt,
                     "`lockstep sync` keeps only TOTAL, and counts what it has applied.\n\n");
    print_tables(prompt, request, group, tables);
    prompt_print(prompt, "End of Statistics.\n\n");
    return true;
}

static bool stats(Prompt *prompt, Words *words, GError **error)
{
    Option options[] = {[PERIOD_TOTAL] = {.spelling = "TOTAL"},
                        [PERIOD_DAILY] = {.spelling = "DAILY"},
                        [PERIOD_HOURLY] = {.spelling = "HOURLY"},
                        [PERIOD_LATEST] = {.spelling = "LATEST"},
                        [TABLE] = {.spelling = "TABLE", .value = VALUE_WORD},
                        [TOTALSONLY] = {.spelling = "TOTALSONLY", .value = VALUE_WORD},
                        [REPORTRATE] = {.spelling = "REPORTRATE", .value = VALUE_WORD},
                        [RESET] = {.spelling = "RESET"},
                        {.spelling = "REPORTDETAIL|NOREPORTDETAIL|REPORTFETCH|NOREPORTFETCH"},
                        {0}};
    g_auto(Choice) choice = {0};
    if (!choice_read(&choice, prompt->tool, words, error) || !options_read(words, options, error))
        return false;
    Request request = {.options = options};
    for (size_t i = 0; options[REPORTRATE].given && i < G_N_ELEMENTS(units); i++)
        if (words_take(&(Words){.rest = options[REPORTRATE].text}, units[i].spelling))
            request.rate = &units[i];
    if (options[REPORTRATE].given && !request.rate)
        return error_set(error, ERROR_USAGE, "REPORTRATE takes SEC, MIN or HR");
    choice_keep_tasks(&choice, false);
    return choice_each(&choice, prompt->tool, stats_of, &request, error);
}

const PromptCommand stats_commands[] = {
    {"STATS",
     GROUPS " [, TOTAL] [, DAILY] [, HOURLY] [, LATEST] [, RESET]\n"
            "    [, TABLE table | TOTALSONLY table] [, REPORTRATE SEC|MIN|HR]",
     "Show a group's counts for each table.\nTABLE chooses by source or target, with wildcards; "
     "TOTALSONLY adds those tables up.\nRESET begins the latest period again, after showing it.",
     stats, 0},
    {0},
};
