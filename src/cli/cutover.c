#include "service/cutover/cutover.h"

#include "cli/command.h"
#include "cli/output.h"

#define QUIET_SECONDS 2.0

typedef struct {
    GHashTable *said; /* interned lines */
    bool announced;
} Printer;

static void print_list(Printer *printer, Style style, const char *title, const GPtrArray *lines)
{
    for (unsigned i = 0; i < lines->len; i++) {
        if (!g_hash_table_add(printer->said, (char *)intern(lines->pdata[i])))
            continue;
        if (title)
            output_styled(stdout, style, "%s\n", g_steal_pointer(&title));
        g_autoptr(GString) indented = g_string_new(lines->pdata[i]);
        g_string_replace(indented, "\n", "\n  ", 0);
        output_styled(stdout, STYLE_PLAIN, "  %s\n", indented->str);
    }
}

static void add_actions(GPtrArray *lines, const Handover *handover, When when)
{
    for (unsigned i = 0; i < handover->chores[when]->len; i++) {
        const Chore *chore = &g_array_index(handover->chores[when], Chore, i);
        if (chore->action)
            strings_add(lines, "%s", chore->action);
    }
}

static void print_gaps(Printer *printer, const Handover *handover)
{
    print_list(printer, STYLE_YELLOW, "Not carried:", handover->not_carried);
    print_list(printer, STYLE_YELLOW,
               "Where the application needs them, have an administrator run these on the target:",
               handover->statements);
}

static void print_before(Printer *printer, const char *title, const CutoverRecord *record)
{
    g_autoptr(GPtrArray) lines = strings_new();
    strings_add(lines, "wait until the source is quiet and the target has all of it");
    add_actions(lines, record->handover, WHEN_SWITCH);
    add_actions(lines, record->handover, WHEN_SETTLE);
    if (record->reverse)
        strings_add(lines, "make the target keep its changes for the way back");
    strings_add(lines, "check that nothing was written meanwhile, and stop the pipeline");
    print_list(printer, STYLE_BOLD, title, lines);
}

static void print_after(Printer *printer, const char *title, const CutoverRecord *record)
{
    g_autoptr(GPtrArray) lines = strings_new();
    add_actions(lines, record->handover, WHEN_REFRESH);
    add_actions(lines, record->handover, WHEN_AFTER);
    if (record->reverse)
        add_actions(lines, record->handover, WHEN_RETIRE);
    strings_add(lines, "release the old database, which holds no log for lockstep any more");
    print_list(printer, STYLE_BOLD, title, lines);
    print_gaps(printer, record->handover);
}

static void announce(const Home *home, const CutoverRecord *record, void *data)
{
    Printer *printer = data;
    printer->announced = true;
    print_before(printer, "Done:", record);
    print_gaps(printer, record->handover);
    output_styled(stdout, STYLE_GREEN, "The application may move to %s now.\n", home->target->url);
    fflush(stdout);
}

static void print_next(const Invocation *invocation, const CutoverRecord *record)
{
    g_autofree char *home = flags_home(invocation);
    output_styled(stdout, STYLE_BOLD, "Next:\n");
    puts("  keep the application off the old database: what it writes there goes nowhere");
    if (record->reverse)
        output_styled(stdout, STYLE_PLAIN,
                      "  lockstep sync%s      keeps the old database in step with the new one,\n"
                      "    which may be holding its log for that until you run it\n"
                      "  lockstep cutover%s   after that, goes back\n"
                      "  lockstep teardown%s  when you no longer need a way back\n",
                      home, home, home);
    else
        output_styled(stdout, STYLE_PLAIN,
                      "  lockstep teardown%s  removes lockstep's own tables, and its home\n", home);
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    g_autoptr(Home) home = home_new(invocation->home);
    g_autoptr(GHashTable) said = g_hash_table_new(NULL, NULL);
    Printer printer = {said, false};
    CutoverRequest request = {
        .reverse = invocation->reverse,
        .dry_run = invocation->dry_run,
        .trusting = invocation->yes,
        .quiet = invocation->quiet_for < 0 ? QUIET_SECONDS : invocation->quiet_for,
        .timeout = invocation->timeout,
        .announce = announce,
        .data = &printer,
    };
    g_auto(CutoverRecord) record = {0};
    if (!cutover_run(home, &request, &record, invocation->stop, error))
        return EXIT_FAILED;
    if (request.dry_run && record.state != CUTOVER_DONE) {
        if (record.state < CUTOVER_MOVED)
            print_before(&printer,
                         "cutover would do this before the application may move:", &record);
        print_after(&printer, "And this while it runs on the target:", &record);
        return EXIT_DONE;
    }
    if (printer.announced) {
        print_after(&printer, "Done since:", &record);
    } else {
        output_styled(stdout, STYLE_BOLD, "The cutover was made at %s.\n", record.time);
        print_gaps(&printer, record.handover);
    }
    print_next(invocation, &record);
    return EXIT_DONE;
}

const Command cutover_command = {
    .name = "cutover",
    .arguments = "",
    .endpoints = TAKES(0),
    .flags = FLAG_HOME | FLAG_TIMEOUT | FLAG_CUTOVER | FLAG_YES,
    .summary = "finish a migration, so that the application can move",
    .description =
        "Stop the application first. This waits until the source is quiet and the target has\n"
        "everything, sets the sequences, creates what apply could not bear, carries the grants\n"
        "and stops the pipeline. If writes go on for 30 seconds, or --timeout, it refuses and\n"
        "changes nothing. It is safe to run again.",
    .example = "lockstep cutover --reverse",
    .flag_help =
        (const FlagHelp[]){
            {"yes", "go on despite unreadable sequences, unseen transactions or a late write"},
            {0}},
    .run = run,
};
