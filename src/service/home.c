#include "service/home.h"

#include <errno.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/lock.h"
#include "service/credentials.h"
#include "trail/trail.h"

#define EXTRACT_FILE "dirprm/extract.prm"
#define REPLICAT_FILE "dirprm/replicat.prm"

static const char *const folders[] = {"dirprm", "dirdat", "dirrpt", "dirchk", "dirdef", "dircrd"};

Home *home_new(const char *path)
{
    const char *variable = g_getenv("LOCKSTEP_HOME");
    Home *home = g_new0(Home, 1);
    home->path = g_canonicalize_filename(path
                                             ?: variable && *variable ? variable
                                                                      : "lockstep-home",
                                         NULL);
    home->lock = -1;
    return home;
}

void home_free(Home *home)
{
    if (home->lock >= 0)
        close(home->lock);
    g_clear_pointer(&home->plan, plan_free);
    endpoint_free(home->source);
    endpoint_free(home->target);
    g_free(home->trail);
    g_free(home->path);
    g_free(home);
}

char *home_file(const Home *home, const char *name)
{
    return g_canonicalize_filename(name, home->path);
}

bool home_has_pipeline(const Home *home)
{
    g_autofree char *state = home_file(home, HOME_STATE);
    return access(state, F_OK) == 0 || errno == EACCES;
}

bool home_file_is_of_sync(const char *path)
{
    g_autofree char *file = g_canonicalize_filename(path, NULL);
    g_autofree char *folder = g_canonicalize_filename("../..", file);
    return (g_str_has_suffix(file, "/" EXTRACT_FILE) ||
            g_str_has_suffix(file, "/" REPLICAT_FILE)) &&
           home_has_pipeline(&(Home){.path = folder});
}

bool home_has_groups(const Home *home)
{
    g_autofree char *registry = home_file(home, HOME_REGISTRY);
    return g_file_test(registry, G_FILE_TEST_EXISTS);
}

bool home_require_owner(const Home *home, GError **error)
{
    g_autofree char *folder = home_file(home, "dirchk");
    struct stat status;
    if (geteuid() != 0 || stat(folder, &status) != 0 || status.st_uid == 0)
        return true;
    const struct passwd *owner = getpwuid(status.st_uid);
    g_autofree char *name =
        owner ? g_strdup(owner->pw_name) : g_strdup_printf("'#%u'", status.st_uid);
    error_set(error, ERROR_FAILED, "the home %s belongs to %s, who could not open root's files",
              home->path, name);
    return error_hint(error, "run this as that user, with `sudo -u %s`", name);
}

bool home_require_pipeline(const Home *home, GError **error)
{
    if (access(home->path, X_OK) != 0 && errno == EACCES) {
        error_set_errno(error, "cannot enter the home %s", home->path);
        return error_hint(
            error, "run this as its owner, with `sudo -u USER`, or name another with --home");
    }
    if (home_has_pipeline(home))
        return true;
    error_set(error, ERROR_FAILED, "there is no pipeline in %s", home->path);
    g_autofree char *quoted = g_shell_quote(home->path);
    if (home_has_groups(home))
        return error_hint(
            error, "it has groups: run `lockstep console --home %s`, and there INFO ALL", quoted);
    g_autoptr(Home) here = home_new(".");
    if (access("dirchk", X_OK) == 0 && (home_has_pipeline(here) || home_has_groups(here)))
        return error_hint(error, "the current folder is a home: add `--home .`");
    return error_hint(error, "name its home with --home, or start one with `lockstep sync SOURCE "
                             "TARGET`");
}

bool home_lock(Home *home, GError **error)
{
    if (!home_require_owner(home, error))
        return false;
    home->made_folder = !g_file_test(home->path, G_FILE_TEST_EXISTS);
    if (!file_make_folder(home->path, error))
        return error_hint(error, "choose another place with --home");
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *folder = home_file(home, folders[i]);
        if (!g_file_test(folder, G_FILE_TEST_IS_DIR) && !file_make_folder(folder, error))
            return false;
    }
    g_autofree char *path = home_file(home, HOME_LOCK);
    g_autoptr(GError) cause = NULL;
    home->lock = lock_take(path, getpid(), &cause);
    if (!error_is(cause, ERROR_RETRY))
        return !cause || error_pass(error, &cause);
    pid_t holder;
    lock_is_held(path, &holder);
    error_set(error, ERROR_FAILED, "another lockstep is already running in %s, as process %d",
              home->path, holder);
    return error_hint(error, "stop it first, with Ctrl-C, kill or systemctl; a second pipeline "
                             "needs a --home of its own");
}

bool home_is_locked(const Home *home)
{
    g_autofree char *path = home_file(home, HOME_LOCK);
    return lock_is_held(path, NULL);
}

bool home_begin(const Home *home, GError **error)
{
    static const char *const files[] = {EXTRACT_FILE, REPLICAT_FILE};
    g_autofree char *draft = home_file(home, HOME_STATE_DRAFT);
    g_autofree char *trail = home_file(home, HOME_DEFAULT_TRAIL);
    bool taken = trail_size(trail) != 0;
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *path = home_file(home, files[i]);
        taken |= g_file_test(path, G_FILE_TEST_EXISTS);
    }
    if (!taken || g_file_test(draft, G_FILE_TEST_EXISTS))
        return file_replace(draft, "", error);
    error_set(error, ERROR_FAILED, "%s has parameter files or a trail, but no pipeline's state",
              home->path);
    return error_hint(error, "use another --home; if a pipeline has lost its state, run `lockstep "
                             "teardown SOURCE TARGET` and delete the folder");
}

static Endpoint *group_endpoint(const Home *home, const Group *group, const char *path,
                                GError **error)
{
    g_autofree char *store = home_file(home, HOME_CREDENTIALS);
    if (!group->database) {
        error_set(error, ERROR_FAILED, "%s names no database", path);
        error_hint(error, "add %s and a URL",
                   group->kind == GROUP_EXTRACT ? "SOURCEDB" : "TARGETDB");
        return NULL;
    }
    g_autoptr(Endpoint) endpoint = endpoint_parse(group->database, error);
    if (endpoint && (!group->alias || credentials_read(store, group->alias, endpoint, error)))
        return g_steal_pointer(&endpoint);
    error_context(error, "%s", path);
    return NULL;
}

bool home_read_plan(Home *home, GError **error)
{
    g_autofree char *extract = home_file(home, EXTRACT_FILE);
    g_autofree char *replicat = home_file(home, REPLICAT_FILE);
    if (!(home->plan = plan_read(extract, replicat, error)) ||
        !(home->source = group_endpoint(home, home->plan->extract, extract, error)) ||
        !(home->target = group_endpoint(home, home->plan->replicat, replicat, error)))
        return false;
    home->trail = home_file(home, home->plan->extract->trail ?: HOME_DEFAULT_TRAIL);
    return true;
}

static bool write_group(Home *home, Group *group, const Endpoint *endpoint, GError **error)
{
    bool extract = group->kind == GROUP_EXTRACT;
    bool secret = endpoint->password || endpoint->key_password;
    bool changed = g_strcmp0(group->database, endpoint->url) != 0 || (secret && !group->alias) ||
                   group->amended;
    if (!group->name)
        group->name = g_strdup(extract ? "extract" : "replicat");
    if (extract && !group->trail)
        group->trail = g_strdup(HOME_DEFAULT_TRAIL);
    if (secret && !group->alias)
        group->alias = g_strdup(extract ? "sync_source" : "sync_target");
    g_free(group->database);
    group->database = g_strdup(endpoint->url);

    g_autofree char *store = home_file(home, HOME_CREDENTIALS);
    g_autofree char *path = home_file(home, extract ? EXTRACT_FILE : REPLICAT_FILE);
    return (!group->alias || credentials_write(store, group->alias, endpoint, error)) &&
           (!changed || group_save(group, path, error));
}

bool home_write_plan(Home *home, GError **error)
{
    if (!write_group(home, home->plan->extract, home->source, error) ||
        !write_group(home, home->plan->replicat, home->target, error))
        return false;
    home->trail = home->trail ?: home_file(home, home->plan->extract->trail);
    return true;
}

bool home_remove(Home *home, GError **error)
{
    /* The state goes first: without it there is no pipeline, whatever else remains. */
    static const char *const files[] = {HOME_STATE,    HOME_STATE "-wal",  HOME_STATE "-shm",
                                        EXTRACT_FILE,  REPLICAT_FILE,      HOME_STATE_DRAFT,
                                        HOME_EXPORTED, HOME_INSTANTIATION, HOME_VERIFIED};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *path = home_file(home, files[i]);
        if (unlink(path) != 0 && errno != ENOENT)
            return error_set_errno(error, "cannot remove %s", path);
    }
    g_autofree char *store = home_file(home, HOME_CREDENTIALS);
    if ((home->trail && !trail_remove(home->trail, error)) || !credentials_forget(store, error))
        return false;
    for (size_t i = 0; !home_has_groups(home) && i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *folder = home_file(home, folders[i]);
        file_remove_drafts(folder);
    }
    home->made_folder = true;
    home_abandon(home);
    return true;
}

void home_abandon(Home *home)
{
    if (home_has_pipeline(home) || (home->lock < 0 && home_is_locked(home)))
        return;
    g_autofree char *lock = home_file(home, HOME_LOCK);
    unlink(lock);
    for (size_t i = 0; !home_has_groups(home) && i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *folder = home_file(home, folders[i]);
        rmdir(folder);
    }
    g_autofree char *current = g_get_current_dir();
    if (home->made_folder && strcmp(current, home->path) != 0)
        rmdir(home->path);
}
