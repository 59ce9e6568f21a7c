/* INFO and STATUS. Monitoring scripts split these lines on blanks, so every field is followed by
 * one however long it is, and INFO ALL has no room for another column. */
#include "cli/console/console.h"
#include "service/net/manager.h"
#include "trail/files.h"

#define INDENT "                     "

enum {
    DETAIL,
    SHOWCH,
    TASKS,
    ALLPROCESSES,
};

/* A place in a group's input. */
typedef struct {
    uint64_t csn, file, rba, time;
} Place;

/* Its checkpoint, or where it will begin if it has none or has been moved since. */
static Place place_of(const GroupRecord *group, const GroupStatus *status)
{
    if (group_has_checkpoint(group, status))
        return (Place){status->csn, status->file, status->rba, status->time};
    bool by_place = group->begin == BEGIN_PLACE;
    return (Place){group->begin == BEGIN_CSN ? group->begin_csn : 0,
                   by_place ? group->begin_file : 0, by_place ? group->begin_rba : 0,
                   group->begin == BEGIN_TIME ? group->begin_time : 0};
}

static Clock checkpoint_age(const GroupRecord *group, const GroupStatus *status)
{
    return clock_span(clock_since(status->checkpoint_at ?: status->started_at ?: group->added_at));
}

static void print_task(Prompt *prompt, const GroupRecord *group, const GroupStatus *status)
{
    if (status->table)
        prompt_print(prompt, "Log Read Checkpoint  Table %s\n" INDENT "%s  Record %" PRIu64 "\n",
                     status->table, local_time(status->checkpoint_at ?: status->started_at).text,
                     status->record);
    else
        prompt_print(prompt, "Log Read Checkpoint  Not Available\n%s",
                     group->input == INPUT_TABLES ? INDENT "First Record         Record 0\n" : "");
    prompt_print(prompt, "Task                 %s\n",
                 group->input == INPUT_TABLES ? "SOURCEISTABLE" : "SPECIALRUN");
}

static void print_reader(Prompt *prompt, const GroupRecord *group, Place place)
{
    if (group->input == INPUT_LOG) {
        prompt_print(prompt,
                     "Log Read Checkpoint  Source Log\n" INDENT "%s\n" INDENT "SCN %" PRIu64
                     ".%" PRIu64 " (%" PRIu64 ")\n",
                     place.time ? local_time(place.time).text : "Not Available", place.csn >> 32,
                     place.csn & UINT32_MAX, place.csn);
    } else {
        g_autofree char *file = group->input == INPUT_FILE
                                    ? g_strdup(group->path)
                                    : trail_file_path(group->path, (uint32_t)place.file);
        prompt_print(prompt, "Log Read Checkpoint  File %s\n" INDENT "%s  RBA %" PRIu64 "\n", file,
                     place.time ? clock_exact(place.time).text : "First Record", place.rba);
    }
    prompt_print(prompt, "CSN                  %" PRIu64 "\n", place.csn);
}

static void print_field(Prompt *prompt, const char *name, const char *text)
{
    g_autoptr(GString) lines = g_string_new(text);
    g_string_replace(lines, "\n", "\n" INDENT, 0);
    if (lines->len)
        prompt_print(prompt, "%-20s %s\n", name, lines->str);
}

static void print_summary(Prompt *prompt, const GroupRecord *group, const GroupStatus *status)
{
    prompt_print(
        prompt, "%-10s %-9s %-12s %s%.16s   Status %s\n", group_kind_name(group), group->name,
        status->started_at ? "Last Started" : "Initialized", status->started_at ? "" : " ",
        local_time(status->started_at ?: group->added_at).text, group_state_name(status->state));
    print_field(prompt, "Description", group->description);
    if (group->input == INPUT_TABLES)
        prompt_print(prompt, "Checkpoint Lag       Not Available\n");
    else
        prompt_print(prompt, "Checkpoint Lag       %s (updated %s ago)\n",
                     clock_span(status->lag).text, checkpoint_age(group, status).text);
    if (group_status_is_alive(status))
        prompt_print(prompt, "Process ID           %" PRIu64 "\n", status->pid);
    if (group_is_task(group))
        print_task(prompt, group, status);
    else
        print_reader(prompt, group, place_of(group, status));
    print_field(prompt, "Waiting", group_status_is_alive(status) ? status->trouble : NULL);
    print_field(prompt, "Error", status->state == GROUP_ABENDED ? status->error : NULL);
    prompt_print(prompt, "\n");
}

static const char *trail_type(const TrailRecord *trail)
{
    return trail->remote ? "RMTTRAIL" : "EXTTRAIL";
}

static void print_detail(Console *console, const GroupRecord *group, const GArray *trails)
{
    Prompt *prompt = &console->prompt;
    if (trails->len)
        prompt_print(prompt, "  Target Extract Trails:\n\n  %-43s %10s %10s %10s Trail Type\n\n",
                     "Trail Name", "Seqno", "RBA", "Max MB");
    for (unsigned i = 0; i < trails->len; i++) {
        const TrailRecord *trail = &g_array_index(trails, TrailRecord, i);
        prompt_print(prompt, "  %-43s %10" PRIu64 " %10" PRIu64 " %10" PRIu64 " %s\n%s",
                     trail->path, trail->file, trail->rba, trail->megabytes, trail_type(trail),
                     i + 1 == trails->len ? "\n" : "");
    }
    g_autofree char *report = group_report_path(console->home, group->name);
    g_autofree char *parameters = group_parameter_file(console->home, group);
    g_autofree char *events = home_file(console->home, HOME_EVENT_LOG);
    print_field(prompt, "Current directory", console->home->path);
    print_field(prompt, "Report file", report);
    print_field(prompt, "Parameter file", parameters);
    print_field(prompt, "Error log", events);
    prompt_print(prompt, "\n");
}

static void print_checkpoint(Prompt *prompt, const char *title, Place place)
{
    prompt_print(
        prompt, "  %s:\n    Sequence #: %" PRIu64 "\n    RBA: %" PRIu64 "\n    Timestamp: %s\n",
        title, place.file, place.rba, place.time ? clock_exact(place.time).text : "Not Available");
    if (place.csn)
        prompt_print(prompt, "    CSN: %" PRIu64 "\n", place.csn);
}

static void print_checkpoints(Prompt *prompt, const GroupRecord *group, const GroupStatus *status,
                              const GArray *trails)
{
    Place current = place_of(group, status);
    Place startup = {status->start_csn, status->start_file, status->start_rba, status->start_time};
    prompt_print(prompt, "Current Checkpoint Detail:\n\nRead Checkpoint #1\n\n");
    print_checkpoint(prompt, "Startup Checkpoint (where the last run began)",
                     status->started_at ? startup : current);
    if (group->input == INPUT_LOG) /* sources give out whole transactions, in commit order */
        print_checkpoint(prompt, "Recovery Checkpoint (where a restart reads from)", current);
    print_checkpoint(prompt, "Current Checkpoint (the last position read)", current);
    for (unsigned i = 0; i < trails->len; i++) {
        const TrailRecord *trail = &g_array_index(trails, TrailRecord, i);
        prompt_print(prompt, "\nWrite Checkpoint #%u\n\n", i + 1);
        print_checkpoint(prompt, "Current Checkpoint (the last position written)",
                         (Place){0, trail->file, trail->rba, trail->written_at});
        prompt_print(prompt, "    Extract Trail: %s\n    Trail Type: %s\n", trail->path,
                     trail_type(trail));
    }
    prompt_print(prompt, "\n");
}

static bool info_of(Console *console, const Choice *choice, const GroupRecord *group,
                    const void *data, GError **error)
{
    const Option *options = data;
    g_auto(GroupStatus) status = {0};
    g_autoptr(GArray) trails = registry_trails(choice->registry, group->name, error);
    if (!trails || !registry_status(choice->registry, group, &status, error))
        return false;
    print_summary(&console->prompt, group, &status);
    if (options[DETAIL].given)
        print_detail(console, group, trails);
    if (options[SHOWCH].given && !group_is_task(group))
        print_checkpoints(&console->prompt, group, &status, trails);
    return true;
}

static bool status_of(Console *console, const Choice *choice, const GroupRecord *group,
                      const void *data G_GNUC_UNUSED, GError **error)
{
    g_auto(GroupStatus) status = {0};
    if (!registry_status(choice->registry, group, &status, error))
        return false;
    prompt_print(&console->prompt, "%s %s: %s\n", group_kind_name(group), group->name,
                 group_state_name(status.state));
    return true;
}

static bool row_of(Console *console, const Choice *choice, const GroupRecord *group,
                   const void *data G_GNUC_UNUSED, GError **error)
{
    g_auto(GroupStatus) status = {0};
    if (!registry_status(choice->registry, group, &status, error))
        return false;
    prompt_print(&console->prompt, "%-11s %-11s %-11s %-13s %s\n", group_kind_name(group),
                 group_state_name(status.state), group->name, clock_span(status.lag).text,
                 checkpoint_age(group, &status).text);
    return true;
}

typedef enum {
    SHOW_INFO,
    SHOW_STATUS,
    SHOW_ALL,
} Show;

static bool info(Prompt *prompt, Words *words, GError **error)
{
    Console *console = prompt->tool;
    Show show = prompt->command->variant;
    Option options[] = {[DETAIL] = {.spelling = "DETAIL"},
                        [SHOWCH] = {.spelling = "SHOWCH", .value = VALUE_OPTIONAL_NUMBER},
                        [TASKS] = {.spelling = "TASKS"},
                        [ALLPROCESSES] = {.spelling = "ALLPROCESSES"},
                        {0}};
    g_auto(Words) every = {.rest = "*"};
    g_auto(Choice) choice = {0};
    if (!choice_read(&choice, console, show == SHOW_ALL ? &every : words, error) ||
        !options_read(words, options, error))
        return false;
    if (!options[ALLPROCESSES].given)
        choice_keep_tasks(&choice, options[TASKS].given);
    if (show != SHOW_ALL)
        return choice_each(&choice, console, show == SHOW_INFO ? info_of : status_of, options,
                           error);
    prompt_print(prompt,
                 "\nProgram     Status      Group       Lag at Chkpt  Time Since Chkpt\n\n"
                 "MANAGER     %s\n",
                 manager_is_running(console->home) ? "RUNNING" : "STOPPED");
    bool ok = !choice.groups->len || choice_each(&choice, console, row_of, NULL, error);
    prompt_print(prompt, "\n");
    return ok;
}

static bool info_trails(Prompt *prompt, Words *words, GError **error)
{
    const Console *console = prompt->tool;
    const char *pattern = words_next(words) ?: "*";
    if (!words_end(words, error))
        return false;
    g_autoptr(Registry) registry = registry_open(console->home, error);
    g_autoptr(GArray) trails = registry ? registry_trails(registry, NULL, error) : NULL;
    if (!trails)
        return false;
    g_autofree char *wanted = home_file(console->home, pattern);
    bool found = false;
    for (unsigned i = 0; i < trails->len; i++) {
        const TrailRecord *trail = &g_array_index(trails, TrailRecord, i);
        g_autofree char *path = home_file(console->home, trail->path);
        if (trail->remote != (uint64_t)prompt->command->variant ||
            (!wildcard_matches(wanted, path) && !wildcard_matches(pattern, trail->path)))
            continue;
        found = true;
        prompt_print(prompt,
                     "       Extract Trail: %s\n             Extract: %s\n"
                     "               Seqno: %" PRIu64 "\n                 RBA: %" PRIu64 "\n"
                     "           File Size: %" PRIu64 "M\n\n",
                     trail->path, trail->extract, trail->file, trail->rba, trail->megabytes);
    }
    if (!found && !strpbrk(pattern, "*?"))
        return error_set(error, ERROR_FAILED, "there is no such trail as %s", pattern);
    if (!found)
        prompt_print(prompt, "No trails match %s.\n", pattern);
    return true;
}

const PromptCommand info_commands[] = {
    {"INFO ALL|STATUS ALL", "[TASKS|ALLPROCESSES]",
     "List Manager and the groups, with state and lag.\nTASKS lists the loads instead, and "
     "ALLPROCESSES both.",
     info, SHOW_ALL},
    {"INFO", GROUPS " [, DETAIL] [, SHOWCH] [, TASKS|ALLPROCESSES]",
     "Show a group's state, lag and checkpoint.\nDETAIL adds its trails and files, and SHOWCH all "
     "its checkpoints.\nA wildcard passes over loads, unless TASKS or ALLPROCESSES follows.",
     info, SHOW_INFO},
    {"STATUS", GROUPS " [, TASKS|ALLPROCESSES]", "Show a group's state.", info, SHOW_STATUS},
    {"INFO EXTTRAIL", "[trail]", "Show the trails that are written in this home.", info_trails,
     false},
    {"INFO RMTTRAIL", "[trail]", "Show the trails that are written in other homes.", info_trails,
     true},
    {0},
};
