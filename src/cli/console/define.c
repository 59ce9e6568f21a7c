/* ADD, ALTER and DELETE, for groups and trails. */

#include "cli/console/console.h"
#include "service/groups/extract/extract.h"
#include "trail/files.h"

enum {
    DEFAULT_MEGABYTES = 500,
    MEGABYTES_LIMIT = 1024 * 1024
};

/* The first are a group's inputs, in the order of GroupInput. */
enum {
    INPUTS = INPUT_FILE + 1,
    BEGIN = INPUTS,
    SCN,
    EXTSEQNO,
    EXTRBA,
    PARAMS,
    DESCRIPTION,
    ETROLLOVER,
    CHECKPOINTS,
};

static const Option group_options[] = {
    [INPUT_LOG] = {.spelling = "TRANLOG|VAM"},
    [INPUT_TRAIL] = {.spelling = "EXTTRAIL|EXTTRAILSOURCE", .value = VALUE_WORD},
    [INPUT_TABLES] = {.spelling = "SOURCEISTABLE"},
    [INPUT_TASK] = {.spelling = "SPECIALRUN"},
    [INPUT_FILE] = {.spelling = "EXTFILE", .value = VALUE_WORD},
    [BEGIN] = {.spelling = "BEGIN", .value = VALUE_TIME},
    [SCN] = {.spelling = "SCN|CSN", .value = VALUE_NUMBER},
    [EXTSEQNO] = {.spelling = "EXTSEQNO", .value = VALUE_NUMBER},
    [EXTRBA] = {.spelling = "EXTRBA", .value = VALUE_NUMBER},
    [PARAMS] = {.spelling = "PARAMS", .value = VALUE_WORD},
    [DESCRIPTION] = {.spelling = "DESC[RIPTION]", .value = VALUE_WORD},
    [ETROLLOVER] = {.spelling = "ETROLLOVER"},
    [CHECKPOINTS] = {.spelling = "CHECKPOINTTABLE", .value = VALUE_NAME},
    {.spelling = "NODBCHECKPOINT"},
    /* These choose among Oracle's implementations. */
    {.spelling = "INTEGRATED|PARALLEL|COORDINATED"},
    {.spelling = "THREADS|MAXTHREADS", .value = VALUE_NUMBER},
    {0},
};

static bool is_placed(const Option *options)
{
    return options[BEGIN].given || options[SCN].given || options[EXTSEQNO].given ||
           options[EXTRBA].given;
}

/* `file` is the one that EXTRBA means without EXTSEQNO. */
static bool place(GroupRecord *group, const Option *options, uint64_t file, GError **error)
{
    bool by_place = options[EXTSEQNO].given || options[EXTRBA].given;
    if (options[BEGIN].given + options[SCN].given + by_place > 1)
        return error_set(error, ERROR_USAGE, "give only one of BEGIN, SCN and EXTSEQNO");
    if (group_is_task(group))
        return error_set(error, ERROR_FAILED, "a task has no position: it loads whole tables");
    if (by_place && group->input == INPUT_LOG)
        return error_set(error, ERROR_FAILED,
                         "EXTSEQNO and EXTRBA are places in a trail; for a log, give BEGIN or SCN");
    if (options[EXTSEQNO].number > TRAIL_LAST_FILE || options[EXTRBA].number > INT64_MAX)
        return error_set(error, ERROR_FAILED, "no trail has such an EXTSEQNO or EXTRBA");
    group->begin = by_place ? BEGIN_PLACE : options[SCN].given ? BEGIN_CSN : BEGIN_TIME;
    group->begin_time = options[BEGIN].number;
    group->begin_csn = options[SCN].number;
    group->begin_file = options[EXTSEQNO].given ? options[EXTSEQNO].number : file;
    group->begin_rba = options[EXTRBA].number;
    return true;
}

static void replace_text(char **text, const Option *option)
{
    if (!option->given)
        return;
    g_free(*text);
    *text = g_strdup(option->text);
}

static void take_texts(GroupRecord *group, const Option *options)
{
    replace_text(&group->path, &options[INPUT_TRAIL]);
    replace_text(&group->path, &options[INPUT_FILE]);
    replace_text(&group->parameters, &options[PARAMS]);
    replace_text(&group->description, &options[DESCRIPTION]);
}

/* The group stands even if its source cannot be reached yet. */
static void keep_log(const Console *console, const GroupRecord *group, const Option *options)
{
    g_autoptr(GError) error = NULL;
    bool now = options[BEGIN].given && options[BEGIN].text;
    fflush(stdout);
    if (group->input == INPUT_LOG && is_placed(options) &&
        !extract_place(console->home, group, now, console->database, console->prompt.stop, &error))
        log_warning("%s", error->message);
}

static bool add_group(Prompt *prompt, Words *words, GError **error)
{
    const Console *console = prompt->tool;
    Option options[G_N_ELEMENTS(group_options)];
    memcpy(options, group_options, sizeof options);
    const char *name = words_need(words, "a name for the group", error);
    unsigned input;
    if (!name || !options_read(words, options, error) ||
        !options_choose(options, INPUTS, &input, error))
        return false;
    bool extract = prompt->command->variant == GROUP_EXTRACT;
    if (input != INPUT_TRAIL && (extract ? input != INPUT_LOG && input != INPUT_TABLES
                                         : input != INPUT_TASK && input != INPUT_FILE))
        return error_set(error, ERROR_USAGE, "%s",
                         extract ? "an Extract needs TRANLOG, EXTTRAILSOURCE or SOURCEISTABLE"
                                 : "a Replicat needs EXTTRAIL, EXTFILE or SPECIALRUN");
    if (!text_is_public(options[INPUT_TRAIL].text ?: "", error))
        return false;
    if (input == INPUT_LOG && !is_placed(options))
        options[BEGIN] = (Option){.given = true, .number = g_get_real_time(), .text = "NOW"};
    g_auto(GroupRecord) group = {
        .name = g_ascii_strup(name, -1), .kind = prompt->command->variant, .input = input};
    take_texts(&group, options);
    if (is_placed(options) && !place(&group, options, 0, error))
        return false;
    g_autoptr(Registry) registry = registry_open(console->home, error);
    if (!registry || !registry_add(registry, &group, error))
        return false;
    prompt_print(prompt, "%s added.\n", group_kind_name(&group));
    if (options[CHECKPOINTS].given || options[CHECKPOINTS + 1].given)
        prompt_print(prompt, "Its checkpoint is kept in lockstep's own table on the target.\n");
    keep_log(console, &group, options);
    return true;
}

static bool alter_one(Console *console, const Choice *choice, const GroupRecord *old,
                      const void *data, GError **error)
{
    const Option *options = data;
    g_auto(GroupRecord) group = {0};
    g_auto(GroupStatus) status = {0};
    unsigned input;
    if (!options_choose(options, INPUTS, &input, error) ||
        !registry_find(choice->registry, old->name, &group, error) ||
        !registry_status(choice->registry, &group, &status, error))
        return false;
    if (input != INPUTS && input != group.input) {
        error_set(error, ERROR_FAILED, "ALTER cannot give %s another kind of input", group.name);
        return error_hint(error, "DELETE it, and ADD it again");
    }
    if (options[ETROLLOVER].given && (group.kind != GROUP_EXTRACT || group_is_task(&group)))
        return error_set(error, ERROR_FAILED, "%s writes no trail to roll over", group.name);
    if (!text_is_public(options[INPUT_TRAIL].text ?: "", error))
        return false;
    take_texts(&group, options);
    bool moved = g_strcmp0(group.path, old->path) != 0;
    uint64_t file = moved                                   ? 0
                    : group_has_checkpoint(&group, &status) ? status.file
                                                            : group.begin_file;
    if (moved) /* a place in one trail means nothing in another */
        group.begin = BEGIN_FIRST;
    if (is_placed(options) && !place(&group, options, file, error))
        return false;
    group.placed += moved || is_placed(options);
    group.rollovers += options[ETROLLOVER].given;
    if (!registry_alter(choice->registry, &group, error))
        return false;
    prompt_print(&console->prompt, "%s altered.\n", group_kind_name(&group));
    keep_log(console, &group, options);
    return true;
}

static bool alter_group(Prompt *prompt, Words *words, GError **error)
{
    g_auto(Choice) choice = {0};
    Option options[G_N_ELEMENTS(group_options)];
    memcpy(options, group_options, sizeof options);
    if (!choice_read(&choice, prompt->tool, words, error))
        return false;
    if (!words_left(words))
        return words_expected(words, "what to alter", error);
    choice_keep_tasks(&choice, false);
    return options_read(words, options, error) &&
           choice_each(&choice, prompt->tool, alter_one, options, error);
}

static bool delete_one(Console *console, const Choice *choice G_GNUC_UNUSED,
                       const GroupRecord *group, const void *data G_GNUC_UNUSED, GError **error)
{
    if (!group_delete(console->home, group, console->prompt.stop, error))
        return false;
    prompt_print(&console->prompt, "Deleted %s %s.\n", group_kind_name(group), group->name);
    return true;
}

static bool delete_group(Prompt *prompt, Words *words, GError **error)
{
    g_auto(Choice) choice = {0};
    Option sure[] = {{.spelling = "!"}, {0}};
    return choice_read(&choice, prompt->tool, words, error) && options_read(words, sure, error) &&
           (!choice.wildcard || sure->given || !choice.groups->len ||
            console_confirm(prompt->tool, "Delete every group that matches", error)) &&
           choice_each(&choice, prompt->tool, delete_one, NULL, error);
}

static bool clean_one(Console *console, const Choice *choice G_GNUC_UNUSED,
                      const GroupRecord *group, const void *data G_GNUC_UNUSED,
                      GError **error G_GNUC_UNUSED)
{
    prompt_print(&console->prompt, "Cleanup completed: %s %s keeps only its latest run.\n",
                 group_kind_name(group), group->name);
    return true;
}

static bool clean_group(Prompt *prompt, Words *words, GError **error)
{
    g_auto(Choice) choice = {0};
    Option options[] = {{.spelling = "SAVE", .value = VALUE_NUMBER}, {0}};
    return choice_read(&choice, prompt->tool, words, error) &&
           options_read(words, options, error) &&
           choice_each(&choice, prompt->tool, clean_one, NULL, error);
}

typedef enum {
    TRAIL_REMOTE = 1,
    TRAIL_ADD = 2,
    TRAIL_DELETE = 4,
} TrailVariant;

static const TrailRecord *find_trail(const Home *home, const GArray *trails, const char *path,
                                     bool remote, const char *extract)
{
    for (unsigned i = 0; i < trails->len; i++) {
        const TrailRecord *trail = &g_array_index(trails, TrailRecord, i);
        if (trail_paths_equal(home, path, trail->path) && trail->remote == remote &&
            (!extract || g_ascii_strcasecmp(extract, trail->extract) == 0))
            return trail;
    }
    return NULL;
}

static bool check_writer(const Console *console, const GroupRecord *writer, int variant,
                         GError **error)
{
    if (writer->kind != GROUP_EXTRACT || group_is_task(writer) || writer->of_sync)
        return error_set(error, ERROR_FAILED,
                         "only an Extract that was added with TRANLOG or EXTTRAILSOURCE has trails "
                         "to define, and %s is none",
                         writer->name);
    if (!(variant & TRAIL_DELETE) || !group_is_running(console->home, writer))
        return true;
    error_set(error, ERROR_FAILED, "EXTRACT %s is writing that trail", writer->name);
    return error_hint(error, "STOP it first");
}

static bool edit_trail(Prompt *prompt, Words *words, GError **error)
{
    const Console *console = prompt->tool;
    int variant = prompt->command->variant;
    const char *type = variant & TRAIL_REMOTE ? "RMTTRAIL" : "EXTTRAIL";
    Option options[] = {{.spelling = "EXT[RACT]", .value = VALUE_WORD},
                        {.spelling = "MEGABYTES", .value = VALUE_NUMBER},
                        {0}};
    const Option *extract = &options[0], *megabytes = &options[1];
    const char *path = words_need(words, "a trail, such as ./dirdat/aa", error);
    if (!path || !text_is_public(path, error) || !options_read(words, options, error))
        return false;
    if ((variant & TRAIL_ADD) && !extract->given)
        return words_expected(words, "EXTRACT and the group that writes the trail", error);
    if (!*path || g_str_has_suffix(path, "/"))
        return error_set(error, ERROR_USAGE, "a trail ends in its files' prefix: ./dirdat/aa");
    if (megabytes->given && (!megabytes->number || megabytes->number > MEGABYTES_LIMIT))
        return error_set(error, ERROR_USAGE, "MEGABYTES is from 1 to %d", MEGABYTES_LIMIT);

    g_autoptr(Registry) registry = registry_open(console->home, error);
    g_autoptr(GArray) trails = registry ? registry_trails(registry, NULL, error) : NULL;
    if (!trails)
        return false;
    bool remote = variant & TRAIL_REMOTE, adds = variant & TRAIL_ADD;
    const TrailRecord *old = find_trail(console->home, trails, path, remote, extract->text);
    if (adds == (old != NULL)) {
        error_set(error, ERROR_FAILED, "%s %s %s", type, path,
                  adds ? "exists already" : "does not exist");
        return error_hint(error, "INFO %s * lists the trails", type);
    }
    g_auto(GroupRecord) writer = {0};
    if (!registry_find(registry, old ? old->extract : extract->text, &writer, error) ||
        !check_writer(console, &writer, variant, error))
        return false;
    TrailRecord trail = {.path = (char *)path, .extract = writer.name, .remote = remote};
    trail = old ? *old : trail;
    trail.megabytes = megabytes->number ?: trail.megabytes ?: DEFAULT_MEGABYTES;
    if (variant & TRAIL_DELETE ? !registry_delete_trail(registry, &trail, error)
                               : !registry_put_trail(registry, &trail, error))
        return false;
    prompt_print(prompt, "%s %s.\n", type,
                 adds                     ? "added"
                 : variant & TRAIL_DELETE ? "deleted"
                                          : "altered");
    return true;
}

#define POSITION "[BEGIN NOW|time | SCN n | EXTSEQNO n, EXTRBA n]"
#define TRAIL_ARGUMENTS "trail, EXTRACT group [, MEGABYTES n]"

const PromptCommand define_commands[] = {
    {"ADD EXT[RACT]",
     "name, TRANLOG | EXTTRAILSOURCE trail | SOURCEISTABLE\n    " POSITION
     " [PARAMS file] [DESC 'text']",
     "Define an Extract.\nTRANLOG captures the source's log, EXTTRAILSOURCE makes a pump, and "
     "SOURCEISTABLE a load.",
     add_group, GROUP_EXTRACT},
    {"ADD REP[LICAT]",
     "name, EXTTRAIL trail | EXTFILE file | SPECIALRUN\n    " POSITION
     " [PARAMS file] [DESC 'text']",
     "Define a Replicat.\nIts checkpoint commits with its rows, whatever CHECKPOINTTABLE or "
     "NODBCHECKPOINT says.",
     add_group, GROUP_REPLICAT},
    {"ALTER",
     GROUPS ", " POSITION "\n    [ETROLLOVER] [EXTTRAIL trail] [PARAMS file] [DESC 'text']",
     "Move a stopped group, or change its definition.\nETROLLOVER makes an Extract begin a new "
     "trail file.",
     alter_group, 0},
    {"DELETE", GROUPS " [!]",
     "Delete a stopped group, and what it has on its database.\nIts parameter file and trail files "
     "stay. A wildcard asks first, unless ! follows.",
     delete_group, 0},
    {"CLEANUP", GROUPS " [, SAVE n]", "Accepted: a group has no run history to trim.", clean_group,
     0},
    {"ADD EXTTRAIL", TRAIL_ARGUMENTS,
     "Give an Extract a trail in this home.\nMEGABYTES is the size of its files, by default 500.",
     edit_trail, TRAIL_ADD},
    {"ADD RMTTRAIL", TRAIL_ARGUMENTS, "Give an Extract a trail in its RMTHOST's home.", edit_trail,
     TRAIL_ADD | TRAIL_REMOTE},
    {"ALTER EXTTRAIL", TRAIL_ARGUMENTS, "Change the size of a trail's files, from the next START.",
     edit_trail, 0},
    {"ALTER RMTTRAIL", TRAIL_ARGUMENTS, "The same for a remote trail.", edit_trail, TRAIL_REMOTE},
    {"DELETE EXTTRAIL", "trail [, EXTRACT group]", "Forget a trail. Its files stay.", edit_trail,
     TRAIL_DELETE},
    {"DELETE RMTTRAIL", "trail [, EXTRACT group]", "The same for a remote trail.", edit_trail,
     TRAIL_DELETE | TRAIL_REMOTE},
    {0},
};
