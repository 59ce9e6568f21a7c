/* The wizard. It reads both databases to check the answers, and writes nothing until the last. */
#include "cli/setup/setup.h"

#include <unistd.h>

#include "cli/command.h"
#include "cli/output.h"
#include "cli/prompt/question.h"
#include "engine/preflight.h"

enum {
    NAME_LIMIT = 200
};

#define START_QUESTION "Lock and copy the data initially one-by-one or at a single SCN?"
#define METHOD_QUESTION "What data instantiation script to create?"

static void setup_clear(Setup *setup)
{
    endpoint_free(setup->source);
    endpoint_free(setup->target);
    selection_clear(&setup->selection);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Setup, setup_clear)

static void print_step(unsigned number, const char *title)
{
    output_styled(stdout, STYLE_BOLD, "\nStep %u of 4: %s\n", number, title);
}

static bool take_url(const char *answer, Endpoint **endpoint, const Driver **driver, GError **error)
{
    g_autoptr(Endpoint) parsed = endpoint_parse(answer, error);
    question_echo(parsed ? parsed->url : "");
    if (!parsed || !(*driver = driver_for_endpoint(parsed, error)))
        return false;
    endpoint_free(*endpoint);
    *endpoint = g_steal_pointer(&parsed);
    return true;
}

static bool check_database(const Setup *setup, bool is_target, GError **error)
{
    g_autoptr(Connection) source = connection_open(setup->source, OPEN_READ, setup->stop, error);
    if (source && !source->driver->source)
        return error_set(error, ERROR_FAILED, "%s cannot be a source", source->version);
    g_autoptr(Connection) target =
        source && is_target ? connection_open(setup->target, OPEN_INSPECT, setup->stop, error)
                            : NULL;
    const Connection *reached = is_target ? target : source;
    if (!reached || (target && !preflight_check_pair(&(Job){0}, source, target, error)))
        return false;
    output_styled(stdout, STYLE_GREEN, "Found %s.\n", reached->version);
    return true;
}

static bool ask_database(Setup *setup, bool is_target, GError **error)
{
    const char *role = is_target ? "Target" : "Source", *question = spell("%s database", role);
    Endpoint **endpoint = is_target ? &setup->target : &setup->source;
    const Driver **driver = is_target ? &setup->target_driver : &setup->source_driver;
    do {
        g_autofree char *answer =
            question_ask(question, *endpoint ? (*endpoint)->url : NULL, setup->stop, error);
        if (!answer)
            return false;
        if (!take_url(answer, endpoint, driver, error))
            continue;
        if (!(*endpoint)->password && strstr((*endpoint)->url, "://") &&
            !(*driver)->single_writer) {
            g_autofree char *password = question_ask_secret(
                spell("%s password (empty for none)", role), setup->stop, error);
            if (!password)
                return false;
            (*endpoint)->password = *password ? g_steal_pointer(&password) : NULL;
        }
        if (check_database(setup, is_target, error))
            return true;
    } while (question_retries(question, error));
    return false;
}

static bool ask_databases(Setup *setup, GError **error)
{
    print_step(1, "databases");
    puts(
        "Give each as postgres://USER@HOST:PORT/DATABASE, the same with mysql://, or sqlite:PATH.");
    return ask_database(setup, false, error) && ask_database(setup, true, error);
}

static bool check_start(const char *answer, void *data, GError **error)
{
    Setup *setup = data;
    unsigned position;
    if (!question_find_word(answer, start_point_names + 1, &position, error))
        return false;
    setup->approach.start = position + 1;
    return approach_check_start(setup->approach.start, setup->source_driver, setup->target_driver,
                                error);
}

static bool check_method(const char *answer, void *data, GError **error)
{
    Setup *setup = data;
    unsigned position;
    if (!question_find_word(answer, method_names + 1, &position, error))
        return false;
    setup->approach.method = position + 1;
    return approach_check(setup->approach, setup->source_driver, setup->target_driver, error);
}

static bool check_if_exists(const char *answer, void *data, GError **error)
{
    static const char *const words[] = {"fail", "truncate", "replace", NULL};
    return question_find_word(answer, words, &((Setup *)data)->options.if_exists, error);
}

static bool ask_pair(Setup *setup, GError **error)
{
    print_step(2, "replication pair");
    bool follows;
    if (!question_yes_no("Follow the source's schema changes? (yes/no)", &follows, setup->stop,
                         error))
        return false;
    setup->options.on_schema_change = follows ? ON_SCHEMA_CHANGE_FOLLOW : ON_SCHEMA_CHANGE_STOP;
    puts("\n" START_QUESTION "\n"
         "one-by-one : Take the tables in turn, each at an SCN of its own\n"
         "single-scn : One SCN for all tables\n"
         "ddl-only   : Only the DDL for the target; the source is left alone\n"
         "resetlogs  : The target is a promoted standby or a restored backup: start where it left\n"
         "no-lock    : Lock nothing and wait for no transaction; pre-all.sh must have run before");
    if (!question_checked("(one-by-one/single-scn/ddl-only/resetlogs/no-lock)", "one-by-one",
                          check_start, setup, setup->stop, error))
        return false;
    puts("\n" METHOD_QUESTION "\n"
         "ddl_file : Write the DDL to " DEFAULT_DDL_FILE "; you run it and load the rows\n"
         "ddl_run  : Run the DDL on the target; you load the rows\n"
         "load     : Create the tables and load them\n"
         "none     : Neither; the target's tables and rows are up to you");
    Method usual = approach_default_method(setup->approach.start, setup->source_driver);
    return question_checked("(ddl_file/ddl_run/load/none)", method_names[usual], check_method,
                            setup, setup->stop, error) &&
           (setup->approach.method != METHOD_LOAD ||
            question_checked("If a target table holds rows (fail/truncate/replace)", "fail",
                             check_if_exists, setup, setup->stop, error));
}

/* At the commas outside quotes. */
static char **split_list(const char *text)
{
    g_autoptr(GPtrArray) items = g_ptr_array_new();
    bool quoted = false;
    for (const char *start = text, *at = text;; at++) {
        quoted ^= *at == '"';
        if (*at && (quoted || *at != ','))
            continue;
        g_autofree char *item = g_strndup(start, at - start);
        if (*g_strstrip(item))
            g_ptr_array_add(items, g_steal_pointer(&item));
        if (!*at)
            break;
        start = at + 1;
    }
    if (!items->len)
        return NULL;
    g_ptr_array_add(items, NULL);
    return (char **)g_ptr_array_steal(items, NULL);
}

/* With `whole` it runs preflight, and otherwise only finds the tables. */
static bool check_selection(const Setup *setup, bool whole, GError **error)
{
    g_autoptr(Plan) plan = plan_from_selection(&setup->selection, error);
    if (!plan)
        return false;
    g_autoptr(Job) job = job_new(setup->source, setup->target, plan, setup->stop);
    if (!whole) {
        g_autoptr(Connection) source = job_open_source(job, job->stop, error);
        return source && job_resolve(job, source, setup->target_driver, error);
    }
    job->pipeline = pipeline_new_name();
    job->options = setup->options;
    approach_tune(setup->approach, setup->source_driver, true, &job->options);
    g_autoptr(Report) report = report_new();
    if (!preflight_run(job, report, error) || !preflight_passed(report, error))
        return false;
    unsigned count = 0;
    for (unsigned i = 0; i < job->routes->len; i++)
        count += ((const Route *)job->routes->pdata[i])->source != NULL;
    output_styled(stdout, STYLE_GREEN, "%s, and no problem found.\n",
                  short_counted(count, "table").text);
    return true;
}

typedef struct {
    const Setup *setup;
    const char *question, *answer;
    char ***list;
} ListQuestion;

/* "-" clears what an earlier round has made the default. */
static bool check_list(const char *answer, void *data, GError **error)
{
    ListQuestion *question = data;
    bool everything =
        question->list == &question->setup->selection.tables && g_str_equal(answer, "*");
    g_strfreev(*question->list);
    *question->list = everything || g_str_equal(answer, "-") ? NULL : split_list(answer);
    if (!check_selection(question->setup, false, error))
        return false;
    question->answer = intern(answer);
    return true;
}

static bool ask_tables(Setup *setup, GError **error)
{
    print_step(3, "tables");
    puts("Give names with commas between them, or - for none. * and ? are wildcards.");
    Selection *selection = &setup->selection;
    ListQuestion questions[] = {
        {setup, "Tables to replicate", "*", &selection->tables},
        {setup, "Tables to exclude", "-", &selection->excluded_tables},
        {setup, "Columns to exclude, as TABLE.COLUMN", "-", &selection->excluded_columns},
    };
    do {
        selection_clear(selection);
        *selection = (Selection){0};
        for (ListQuestion *next = questions; next < questions + G_N_ELEMENTS(questions); next++)
            if (!question_checked(next->question, next->answer, check_list, next, setup->stop,
                                  error))
                return false;
        if (check_selection(setup, true, error))
            return true;
    } while (question_retries("Step 3", error));
    return false;
}

static bool check_name(const char *answer, void *data, GError **error)
{
    ((Setup *)data)->name = intern(answer);
    if (g_ascii_strcasecmp(answer, "pre") == 0)
        return error_set(error, ERROR_FAILED, "that would be the name of pre-all.sh");
    return (!strchr(answer, '/') && strlen(answer) <= NAME_LIMIT) ||
           error_set(error, ERROR_FAILED, "it must be a file's name: no /, and at most %d bytes",
                     NAME_LIMIT);
}

/* No shell has seen the answer, so ~ is still there. */
static bool take_folder(const char *answer, const char **folder, GError **error)
{
    bool tilde = g_str_equal(answer, "~") || g_str_has_prefix(answer, "~/");
    g_autofree char *spelt = g_strconcat(tilde ? g_get_home_dir() : "", answer + tilde, NULL);
    g_autofree char *path = g_canonicalize_filename(spelt, NULL);
    *folder = intern(path);
    while (!g_file_test(path, G_FILE_TEST_EXISTS)) {
        g_autofree char *child = path;
        path = g_path_get_dirname(child);
    }
    return (g_file_test(path, G_FILE_TEST_IS_DIR) && access(path, W_OK | X_OK) == 0) ||
           error_set(error, ERROR_FAILED, "%s is not a folder that you may write in", path);
}

static bool check_home(const char *answer, void *data, GError **error)
{
    Setup *setup = data;
    if (!take_folder(answer, &setup->home, error))
        return false;
    g_autoptr(Home) home = home_new(setup->home);
    if (!home_has_pipeline(home))
        return true;
    error_set(error, ERROR_FAILED, "%s has a pipeline already", home->path);
    return error_hint(error, "choose another home, or run `lockstep teardown` for that one");
}

static bool check_folder(const char *answer, void *data, GError **error)
{
    Setup *setup = data;
    return take_folder(answer, &setup->folder, error) && setup_check_folder(setup, error);
}

static bool check_jobs(const char *answer, void *data, GError **error)
{
    guint64 jobs = 0;
    bool ok = g_ascii_string_to_unsigned(answer, 10, 1, JOBS_LIMIT, &jobs, NULL);
    ((Setup *)data)->options.jobs = jobs;
    return ok || error_set(error, ERROR_FAILED, "it must be a number from 1 to %d", JOBS_LIMIT);
}

static bool ask_processes(Setup *setup, const char *home, GError **error)
{
    print_step(4, "processes");
    g_autoptr(Home) usual = home_new(home);
    Stop *stop = setup->stop;
    return question_checked("Name of the replication", "lockstep", check_name, setup, stop,
                            error) &&
           question_checked("Home, for its parameter files, trail and state", usual->path,
                            check_home, setup, stop, error) &&
           question_checked("Folder for the scripts", ".", check_folder, setup, stop, error) &&
           (setup->approach.method != METHOD_LOAD ||
            question_checked("Parallel workers for the load", spell("%u", setup->options.jobs),
                             check_jobs, setup, stop, error));
}

static bool write_all(const Setup *setup, GError **error)
{
    bool agreed;
    if (!question_yes_no("Write the home and the scripts? (yes/no)", &agreed, setup->stop, error))
        return false;
    if (!agreed)
        return error_set(error, ERROR_FAILED, "you said no");
    fflush(stdout);
    g_autoptr(Home) home = home_new(setup->home);
    SyncRequest request = {setup->source, setup->target, &setup->selection,
                           .options = setup->options};
    g_autoptr(Pipeline) pipeline = instantiation_open(
        home, &request, &(Instantiation){.approach = setup->approach}, true, setup->stop, error);
    if (!pipeline || setup_write_scripts(setup, error))
        return pipeline != NULL;
    home_remove(home, NULL);
    return false;
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    g_auto(Setup) setup = {.options = invocation->options, .stop = invocation->stop};
    puts("This sets up a replication. An empty answer takes the default in brackets.\n"
         "Neither database is changed until you run the script that it writes.");
    if (!ask_databases(&setup, error) || !ask_pair(&setup, error) || !ask_tables(&setup, error) ||
        !ask_processes(&setup, invocation->home, error) || !write_all(&setup, error)) {
        fflush(stdout);
        error_context(error, "nothing was written");
        return EXIT_FAILED;
    }
    setup_print_next_steps(&setup);
    return EXIT_DONE;
}

const Command setup_command = {
    .name = "setup",
    .arguments = "",
    .endpoints = TAKES(0),
    .flags = FLAG_HOME,
    .summary = "set up a pipeline by answering questions",
    .description = "Asks for the databases, how the target gets its first rows, the tables and a "
                   "name.\nWrites a home, and NAME-all.sh, which does the work. Answers may be "
                   "piped in, a line\neach.",
    .example = "lockstep setup",
    .run = run,
};
