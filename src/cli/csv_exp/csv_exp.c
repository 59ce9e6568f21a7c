#include "cli/command.h"
#include "cli/csv_exp/request.h"
#include "cli/display.h"
#include "cli/output.h"
#include "engine/files/unload.h"
#include "engine/load/snapshot.h"
#include "engine/past/past.h"
#include "engine/revise/watch.h"
#include "service/historian.h"
#include "service/instantiation.h"
#include "service/login.h"
#include "service/state.h"

/* A file that an editor has saved, as UTF-8. */
static char *read_text(const char *path, GError **error)
{
    g_autofree char *bytes = NULL;
    g_autoptr(GError) cause = NULL;
    gsize size;
    if (!g_file_get_contents(g_str_equal(path, "-") ? "/dev/stdin" : path, &bytes, &size, &cause)) {
        error_set(error, ERROR_FAILED, "%s", cause->message);
        return NULL;
    }
    bool wide = g_str_has_prefix(bytes, "\xff\xfe") || g_str_has_prefix(bytes, "\xfe\xff");
    g_autofree char *text =
        g_convert(bytes, (gssize)size, "UTF-8", wide ? "UTF-16" : "UTF-8", NULL, &size, NULL);
    if (text && strlen(text) == size)
        return g_strdup(text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0));
    error_set(error, ERROR_FAILED, "%s is not text in UTF-8", path);
    return NULL;
}

static bool read_table_list(Request *request, GError **error)
{
    g_autofree char *text = read_text(request->argument, error);
    g_auto(GStrv) lines = text ? g_strsplit_set(text, "\r\n", -1) : NULL;
    for (char **line = lines; line && *line; line++)
        if (*g_strstrip(*line) && **line != '#')
            g_ptr_array_add(request->tables, g_strdup(*line));
    return text;
}

static bool has_globals(const Home *home)
{
    g_autofree char *path = home_file(home, "GLOBALS");
    return g_file_test(path, G_FILE_TEST_EXISTS);
}

/* The home has a plan only if it has a pipeline. */
static Home *find_home(const Request *request, GError **error)
{
    g_autoptr(Home) home = home_new(request->home);
    if (!home_has_pipeline(home) && !has_globals(home) && !request->home &&
        !g_getenv("LOCKSTEP_HOME")) {
        home_free(home);
        home = home_new(".");
    }
    bool ok = home_has_pipeline(home)
                  ? home_read_plan(home, error)
                  : !request->home || has_globals(home) || home_require_pipeline(home, error);
    return ok ? g_steal_pointer(&home) : NULL;
}

/* What the login leaves out is as in the pipeline's source, or else the DATABASE of GLOBALS. */
static Endpoint *find_source(const Request *request, const Home *home, GError **error)
{
    g_autoptr(Endpoint) global = NULL;
    if (!home->source && !login_find(home, &(Login){0}, &global, error))
        return NULL;
    return login_resolve(request->login, home->source ?: global, error);
}

/* Sets `serves` if the home's pipeline reads this very database. */
static bool home_serves(const Home *home, const Connection *source, bool *serves, GError **error)
{
    g_autoptr(State) state = home->plan ? state_open(home, error) : NULL;
    *serves = state && !g_strcmp0(source->identity, state->pipeline.source_successor
                                                        ?: state->pipeline.source_identity);
    return state || !home->plan;
}

static bool choose_style(const Request *request, const Home *home, Unload *unload, GError **error)
{
    static const char *const loaders[] = {
        [CSV_STANDARD] = "standard", [CSV_POSTGRES] = "postgres", [CSV_MYSQL] = "mysql", NULL};
    const Driver *target = home ? driver_for_endpoint(home->target, NULL) : NULL;
    const char *loader = request->loader ?: target ? target->dialect : "";
    if (request->loader && !g_strv_contains(loaders, loader))
        return error_set(error, ERROR_USAGE, "--for takes postgres, mysql or standard");
    unload->style = (CsvStyle){.null_as = request->null_as, .crlf = request->crlf};
    for (CsvDialect dialect = 0; loaders[dialect]; dialect++)
        if (g_str_equal(loader, loaders[dialect]))
            unload->style.dialect = dialect;
    if (target && g_str_equal(loader, target->dialect)) {
        unload->pipeline = home->plan;
        unload->target_driver = target;
    }
    if (unload->style.dialect == CSV_MYSQL && request->null_as &&
        !g_str_equal(request->null_as, "\\N") && !g_str_equal(request->null_as, "NULL")) {
        error_set(error, ERROR_USAGE, "LOAD DATA takes only \\N or NULL for NULL");
        return error_hint(error, "write --null-as '\\N' in quotes, or add --for standard");
    }
    return csv_style_check(&unload->style, error);
}

/* A target that waits for a load by hand must get each table as of its cut. */
static bool heed_cuts(const Home *home, Job *job, const Connection *source, bool *dated,
                      GError **error)
{
    g_auto(Instantiation) record = {0};
    if (!instantiation_read(home, &record, error))
        return false;
    if (record.stage != INSTANTIATION_CUT || !approach_is_manual(record.approach) ||
        !source->driver->source->look_back)
        return true;
    if (!cuts_date_routes(job, source, record.cuts, dated, error))
        return false;
    if (*dated && !job->options.scn)
        log_info("note: each table is written as of the SCN at which it was instantiated");
    return true;
}

static Connection *open_snapshot(const Home *home, Job *job, bool dated, Stop *stop, GError **error)
{
    if (dated)
        return !home || historian_find(job, home->path, error) ? past_open(job, stop, error) : NULL;
    return snapshot_open(job, stop, NULL, error);
}

static void summarise(const Job *job, unsigned files)
{
    uint64_t rows = 0, coerced = 0;
    for (unsigned i = 0; i < job->routes->len; i++) {
        rows += ((Route *)job->routes->pdata[i])->progress->rows;
        coerced += ((Route *)job->routes->pdata[i])->progress->counts.coerced;
    }
    if (coerced)
        log_warning("%s value%s changed to fit the target: see %s", short_count(coerced).text,
                    coerced == 1 ? " was" : "s were", job->discard_path);
    log_info("Exported %s to %s.", short_counted(rows, "row").text,
             short_counted(files, "file").text);
}

static bool export_tables(const Invocation *invocation, const Request *request, const Home *home,
                          const Unload *unload, Connection *source, GError **error)
{
    g_autoptr(Job) job = job_new(source->endpoint, NULL, NULL, invocation->stop);
    g_autofree char *discards = home ? home_file(home, HOME_DISCARDS) : NULL;
    job->options.jobs = invocation->options.jobs;
    job->options.scn = request->scn;
    job->discard_path = discards;
    job->source_identity = g_strdup(source->identity);
    if (unload->pipeline)
        log_info("note: writing what the target of the pipeline in %s is to hold", home->path);
    g_autoptr(GHashTable) names = unload_choose(unload, job, source, error);
    g_autoptr(Stop) stop = stop_new(job->stop);
    bool dated = request->scn;
    if (!names || (unload->pipeline && !heed_cuts(home, job, source, &dated, error)))
        return false;
    g_autoptr(Connection) leader = open_snapshot(home, job, dated, stop, error);
    if (!leader || !watch_check(job, source, error))
        return false;
    g_autoptr(Display) display =
        output_is_terminal(stderr) ? display_start(job, "exporting") : NULL;
    if (!unload_tables(unload, job, names, g_steal_pointer(&leader), error))
        return error_is(*error, ERROR_REJECTED) && unload->pipeline &&
               error_hint(error, "those flags are the pipeline's: give them to `lockstep sync`");
    g_clear_pointer(&display, display_stop);
    summarise(job, g_hash_table_size(names));
    return true;
}

static char **list_of(GPtrArray *names)
{
    g_ptr_array_add(names, NULL);
    return (char **)names->pdata;
}

static bool serve(const Invocation *invocation, Request *request, GError **error)
{
    g_autofree char *sql = NULL;
    if ((request->mode == 'f' && !(sql = read_text(request->argument, error))) ||
        (request->mode == 'l' && !read_table_list(request, error)))
        return false;
    Unload unload = {list_of(request->schemas), list_of(request->tables), list_of(request->columns),
                     .header = !request->no_header};
    g_autoptr(Home) home =
        choose_style(request, NULL, &unload, error) ? find_home(request, error) : NULL;
    g_autoptr(Endpoint) endpoint = home ? find_source(request, home, error) : NULL;
    g_autoptr(Connection) source =
        endpoint ? connection_open(endpoint, OPEN_READ, invocation->stop, error) : NULL;
    bool serves;
    if (!source || !home_serves(home, source, &serves, error) ||
        !choose_style(request, serves ? home : NULL, &unload, error))
        return false;
    if (request->home && home->plan && !serves) {
        error_set(error, ERROR_FAILED, "the pipeline in %s has another source than %s", home->path,
                  endpoint->url);
        return error_hint(error, "give that source's --home, or none");
    }
    if (!serves && !request->loader && !g_strcmp0(request->null_as, "\\N"))
        log_info(
            "note: this is standard CSV; MySQL's LOAD DATA needs --for mysql to keep backslashes");
    g_autofree char *database = login_database(endpoint);
    unload.database = database;
    return request_is_query(request)
               ? unload_query(&unload, source, sql ?: request->argument, error)
               : export_tables(invocation, request, serves ? home : NULL, &unload, source, error);
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    g_autoptr(GPtrArray) schemas = strings_new(), tables = strings_new(), columns = strings_new();
    Request request = {0, schemas, tables, columns, .home = invocation->home};
    bool ok = request_read(invocation->words, &request, error);
    if (ok && (request.help || request.version || invocation->help)) {
        fputs(request.version ? "csv_exp (lockstep) " LOCKSTEP_VERSION "\n" : request_help, stdout);
        return EXIT_DONE;
    }
    if (ok && request_check(&request, error))
        return serve(invocation, &request, error) ? EXIT_DONE : EXIT_FAILED;
    error_hint(error, "`csv_exp --help` lists the options");
    return EXIT_FAILED;
}

const Command csv_exp_command = {
    .name = "csv_exp",
    .own_options = true,
    .summary = "write tables or a query to CSV files for a database's own loader",
    .run = run,
};
