/* `defgen`: describes a parameter file's tables in a definitions file. */
#include <stdio.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/command.h"
#include "engine/job.h"
#include "plan/definitions.h"
#include "plan/mapping/mapper.h"
#include "service/groups/extract/extractor.h"
#include "service/login.h"

typedef struct {
    const char *parameters, *report;
} Arguments;

static bool read_arguments(char *const *words, Arguments *arguments, GError **error)
{
    for (; *words; words++) {
        const char **field = !g_ascii_strcasecmp(*words, "PARAMFILE")    ? &arguments->parameters
                             : !g_ascii_strcasecmp(*words, "REPORTFILE") ? &arguments->report
                                                                         : NULL;
        if (field && words[1])
            *field = *++words;
        else if (g_ascii_strcasecmp(*words, "NOEXTATTR") != 0) /* it writes none */
            break;
    }
    return (!*words && arguments->parameters) ||
           error_set(error, ERROR_USAGE, "defgen takes %s", defgen_command.arguments);
}

static Pattern *localise(Pattern *pattern, const Connection *source)
{
    g_autoptr(Pattern) written = pattern;
    return extract_localise(written, source);
}

/* The tables as a trail would have them. */
static char *describe(const Endpoint *database, Plan *plan, Stop *stop, GString *report,
                      GError **error)
{
    g_autoptr(Job) job = job_new(database, NULL, plan, stop);
    g_autoptr(Connection) source = job_open_source(job, stop, error);
    if (!source)
        return NULL;
    const Group *group = plan->extract;
    for (unsigned i = 0; i < group->rules->len; i++) {
        Rule *rule = group->rules->pdata[i];
        rule->source = localise(rule->source, source);
    }
    for (unsigned i = 0; i < group->exclusions->len; i++)
        group->exclusions->pdata[i] = localise(group->exclusions->pdata[i], source);
    if (!job_resolve(job, source, source->driver, error))
        return NULL;
    g_autoptr(Mapper) mapper =
        mapper_new(group, &(MapperOptions){.selected = true, .surroundings = {"", "", ""}});
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    for (unsigned i = 0; i < job->routes->len; i++) {
        const Route *route = job->routes->pdata[i];
        if (route->structure_only)
            continue;
        g_autoptr(Table) stored = table_stored(route->selected);
        const GPtrArray *mappings = mapper_bind(mapper, stored, error);
        if (!mappings)
            return NULL;
        for (unsigned j = 0; j < mappings->len; j++)
            g_ptr_array_add(tables, ((Mapping *)mappings->pdata[j])->mapped);
        g_autofree char *label = log_printable(route->whole->label);
        g_string_append_printf(report, "Retrieving definition for %s.\n", label);
    }
    g_string_append_printf(report, "\nDefinitions generated for %u table%s", tables->len,
                           tables->len == 1 ? "" : "s");
    return definitions_format(source->driver->dialect, tables, error);
}

static bool save(const char *path, const Settings *settings, const char *text, GError **error)
{
    g_autofree char *before = NULL;
    g_autoptr(GError) cause = NULL;
    if (g_file_test(path, G_FILE_TEST_EXISTS) && !settings->purges_definitions) {
        if (!settings->appends_definitions) {
            error_set(error, ERROR_FAILED, "%s exists already", path);
            return error_hint(error, "add PURGE to DEFSFILE to replace it, or APPEND to add to it");
        }
        if (!g_file_get_contents(path, &before, NULL, &cause))
            return error_set(error, ERROR_FAILED, "%s", cause->message);
    }
    g_autofree char *whole = g_strconcat(before ?: "", text, NULL);
    return file_replace(path, whole, error);
}

static bool generate(const Invocation *invocation, const Arguments *arguments, GError **error)
{
    g_autoptr(Home) home = home_new(invocation->home);
    g_autoptr(Group) group = group_read_defgen(arguments->parameters, error);
    g_autoptr(Plan) plan = group ? plan_from_selection(&(Selection){0}, error) : NULL;
    g_autoptr(Endpoint) database = NULL;
    if (!plan)
        return false;
    group_free(plan->extract);
    const Settings *settings = (plan->extract = g_steal_pointer(&group))->settings;
    for (unsigned i = 0; i < settings->notices->len; i++)
        log_info("%s", (const char *)settings->notices->pdata[i]);
    g_array_unref(settings_set_variables(settings));
    if (!login_find(home, &settings->login, &database, error))
        return false;
    if (!database) {
        error_set(error, ERROR_FAILED, "%s names no database", arguments->parameters);
        return error_hint(error, "give it SOURCEDB URL, or put DATABASE URL into %s/GLOBALS",
                          home->path);
    }
    g_autoptr(GString) report = g_string_new(NULL);
    g_autofree char *text = describe(database, plan, invocation->stop, report, error);
    g_autofree char *path = g_canonicalize_filename(settings->definitions, home->path);
    if (!text || !save(path, settings, text, error))
        return false;
    g_string_append_printf(report, " in %s.\n", settings->definitions);
    fputs(report->str, stdout);
    return !arguments->report || file_replace(arguments->report, report->str, error);
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    Arguments arguments = {0};
    return read_arguments(invocation->words, &arguments, error) &&
                   generate(invocation, &arguments, error)
               ? EXIT_DONE
               : EXIT_FAILED;
}

const Command defgen_command = {
    .name = "defgen",
    .arguments = "PARAMFILE FILE [REPORTFILE FILE]",
    .endpoints = ANY_WORDS,
    .flags = FLAG_HOME,
    .summary = "write tables' definitions, as GoldenGate's DEFGEN does",
    .description =
        "FILE has DEFSFILE PATH [PURGE | APPEND], a login, and TABLE statements. PATH is\n"
        "relative to the home. Trails describe their own tables, so a Replicat uses the\n"
        "result only under SOURCEDEFS PATH OVERRIDE.",
    .example = "lockstep defgen --home . paramfile dirprm/defgen.prm",
    .run = run,
};
