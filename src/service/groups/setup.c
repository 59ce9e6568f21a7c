/* What a group's parameter file says. */
#include "plan/mapping/clauses.h"
#include "plan/rule.h"
#include "service/groups/group.h"
#include "service/login.h"

char *group_parameter_path(const Home *home, const char *name)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    return g_strdup_printf("%s/dirprm/%s.prm", home->path, lower);
}

char *group_parameter_file(const Home *home, const GroupRecord *group)
{
    return group->parameters ? home_file(home, group->parameters)
                             : group_parameter_path(home, group->name);
}

Pattern *group_parse_pattern(const char *text, GError **error)
{
    const char *rest = text;
    g_autoptr(GArray) names = names_parse(&rest, 0, SYNTAX_FILE, error);
    if (!names)
        return NULL;
    const Name *last = &g_array_index(names, Name, names->len - 1);
    return pattern_new(names->len > 1 ? last - 1 : NULL, last, text, SYNTAX_FILE);
}

bool group_require_database(const GroupRun *run, GError **error)
{
    if (run->database)
        return true;
    bool extract = run->record->kind == GROUP_EXTRACT;
    error_set(error, ERROR_FAILED, "nothing names the %s database", extract ? "source" : "target");
    return error_hint(error, "add %s to the parameters, or DATABASE to GLOBALS",
                      extract ? "SOURCEDB" : "TARGETDB");
}

void group_setup_free(GroupSetup *setup)
{
    if (!setup)
        return;
    g_clear_pointer(&setup->displaced, variables_restore);
    g_clear_pointer(&setup->parameters, group_free);
    endpoint_free(setup->database);
    g_free(setup);
}

static bool check_no_predicate(const Group *parameters, GError **error)
{
    for (unsigned i = 0; i < parameters->rules->len; i++) {
        const Rule *rule = parameters->rules->pdata[i];
        if (rule->as_of || rule->clauses->predicate) {
            error_set(error, ERROR_FAILED, "%s: SQLPREDICATE restricts only a load",
                      rule->source->origin);
            return error_hint(error, "choose changes with WHERE or FILTER, or START with AFTERCSN");
        }
    }
    return true;
}

GroupSetup *group_setup_read(const Home *home, const GroupRecord *group, GError **error)
{
    g_autoptr(GroupSetup) setup = g_new0(GroupSetup, 1);
    g_autofree char *path = group_parameter_file(home, group);
    if (!(setup->parameters = group_read(path, group->kind, error)))
        return NULL;
    const char *named = setup->parameters->name;
    if (named && g_ascii_strcasecmp(named, group->name) != 0) {
        error_set(error, ERROR_FAILED, "%s is the file of %s %s, not of %s", path,
                  group_kind_name(group), named, group->name);
        error_hint(error, "begin it with %s %s", group_kind_name(group), group->name);
        return NULL;
    }
    const char *trail = group->kind == GROUP_REPLICAT ? setup->parameters->trail : NULL;
    if (trail && group->input == INPUT_TRAIL && !trail_paths_equal(home, trail, group->path)) {
        error_set(error, ERROR_FAILED, "%s names the trail %s, but %s reads %s", path, trail,
                  group->name, group->path);
        error_hint(error, "remove EXTTRAIL from the file: ADD REPLICAT chooses the trail");
        return NULL;
    }
    /* Whoever needs its database reports the faults of GLOBALS. */
    g_autoptr(Settings) globals = home_read_globals(home, NULL);
    setup->parameters->settings->old_quotes = globals && globals->old_quotes;
    if (group->input != INPUT_TABLES && !check_no_predicate(setup->parameters, error))
        return NULL;
    const Login *login = &setup->parameters->settings->login;
    if (!login_find(home, login, &setup->database, error))
        return NULL;
    /* Oracle's client finds its database by the environment, also in the console. */
    if (setup->database && g_str_equal(setup->database->scheme, "oracle"))
        setup->displaced = settings_set_variables(setup->parameters->settings);
    return g_steal_pointer(&setup);
}

const TrailRecord *group_find_trail(const GroupRun *run, const Output *output, GError **error)
{
    bool remote = output->kind == OUTPUT_REMOTE_TRAIL;
    for (unsigned i = 0; i < run->trails->len; i++) {
        const TrailRecord *trail = &g_array_index(run->trails, TrailRecord, i);
        if ((bool)trail->remote == remote &&
            trail_paths_equal(run->home, trail->path, output->name))
            return trail;
    }
    error_set(error, ERROR_FAILED, "%s: the trail %s has not been added to %s", output->origin,
              output->name, run->record->name);
    error_hint(error, "ADD %s %s, EXTRACT %s", remote ? "RMTTRAIL" : "EXTTRAIL", output->name,
               run->record->name);
    return NULL;
}
