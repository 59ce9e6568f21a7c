/* Finds pg_dump and runs it against the very server that a connection reached. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "drivers/postgres/schema/schema.h"

enum {
    NEWER_MAJORS = 20,
    READ_SIZE = 65536
};

static char *packaged_program(int major)
{
    static const char *const places[] = {"/usr/lib/postgresql/%d/bin/pg_dump",
                                         "/usr/pgsql-%d/bin/pg_dump"};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_strdup_printf(places[i], major);
        if (g_file_test(path, G_FILE_TEST_IS_EXECUTABLE))
            return g_steal_pointer(&path);
    }
    return NULL;
}

/* 0 if it does not run. */
static int program_major(char *path)
{
    g_autofree char *output = NULL;
    if (!g_path_is_absolute(path) || !g_file_test(path, G_FILE_TEST_IS_EXECUTABLE) ||
        !g_spawn_sync(NULL, (char *[]){path, "--version", NULL}, NULL, G_SPAWN_STDERR_TO_DEV_NULL,
                      NULL, NULL, &output, NULL, NULL, NULL))
        return 0;
    return (int)g_ascii_strtoll(output + strcspn(output, "0123456789"), NULL, 10);
}

/* pg_dump refuses a newer server, and a newer pg_dump may write what an older target refuses. So
 * this takes the oldest that will do. */
static char *find_program(int major)
{
    char *best = packaged_program(major);
    if (best)
        return best;
    int best_major = major + NEWER_MAJORS;
    g_auto(GStrv) folders = g_strsplit(g_getenv("PATH") ? g_getenv("PATH") : "", ":", -1);
    for (char **folder = folders; *folder && best_major > major; folder++) {
        g_autofree char *path = g_build_filename(*folder, "pg_dump", NULL);
        int found = program_major(path);
        if (found >= major && found < best_major) {
            g_free(best);
            best = g_steal_pointer(&path);
            best_major = found;
        }
    }
    for (int newer = major + 1; newer < best_major; newer++) {
        char *path = packaged_program(newer);
        if (path) {
            g_free(best);
            return path;
        }
    }
    return best;
}

#define MISSING "the schema is copied with pg_dump %d or newer, which was not found"
#define INSTALL                                                                                    \
    "install postgresql-client-%d (Debian, Ubuntu) or postgresql%d (RPM), or put its pg_dump on "  \
    "PATH"

bool pg_schema_check(PgConnection *source, const Intent *intent, Report *report,
                     G_GNUC_UNUSED GError **error)
{
    if (!intent->with_schema || !intent->native_schema)
        return true;
    int major = source->version / 10000;
    g_autofree char *program = find_program(major);
    if (!program)
        problem_fix(report_problem(report, MISSING, major), INSTALL, major, major);
    return true;
}

static void append_option(GString *options, const char *keyword, const char *value)
{
    g_string_append_printf(options, " %s='", keyword);
    for (; *value; value++) {
        if (*value == '\'' || *value == '\\')
            g_string_append_c(options, '\\');
        g_string_append_c(options, *value);
    }
    g_string_append_c(options, '\'');
}

/* The --dbname argument, which holds no secret. Options at their defaults are left out, since
 * pg_dump may have an older libpq. The key's password has no environment variable, so it is written
 * to `service`, a service file. */
static char *connection_argument(PgConnection *pg, bool old_strings, GString *service)
{
    static const char *const replaced[] = {"host",        "hostaddr",
                                           "port",        "service",
                                           "servicefile", "target_session_attrs",
                                           "options",     "client_encoding",
                                           "replication", "load_balance_hosts",
                                           NULL};
    GString *argument = g_string_new("--dbname=");
    append_option(argument, "host", PQhost(pg->handle));
    append_option(argument, "hostaddr", PQhostaddr(pg->handle));
    append_option(argument, "port", PQport(pg->handle));
    g_autofree char *settings = g_strconcat(
        PQoptions(pg->handle), old_strings ? " -c standard_conforming_strings=on" : "", NULL);
    append_option(argument, "options", settings);

    PQconninfoOption *options = PQconninfo(pg->handle);
    for (const PQconninfoOption *option = options; option && option->keyword; option++) {
        if (!option->val || !*option->val || g_strv_contains(replaced, option->keyword))
            continue;
        bool overrides = option->envvar && g_getenv(option->envvar);
        if (g_str_equal(option->keyword, "password"))
            continue;
        if (*option->dispchar)
            g_string_append_printf(service, "%s=%s\n", option->keyword, option->val);
        else if (overrides || g_strcmp0(option->val, option->compiled) != 0)
            append_option(argument, option->keyword, option->val);
    }
    PQconninfoFree(options);
    return g_string_free(argument, FALSE);
}

static char **child_environment(PgConnection *pg)
{
    const char *const variables[][2] = {
        {"PGPASSWORD", PQpass(pg->handle)},
        {"PGSERVICEFILE", "/dev/stdin"},
        {"PGSERVICE", "lockstep"},
        {"LC_ALL", "C"},
        {"PG_COLOR", "never"},
    };
    char **environment = g_get_environ();
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
        environment = g_environ_setenv(environment, variables[i][0], variables[i][1], TRUE);
    return environment;
}

/* The child dies with lockstep, and a terminal's Ctrl-C reaches it only through the Stop. */
static void child_setup(G_GNUC_UNUSED gpointer data)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setsid();
}

static bool read_all(const Stop *stop, int fd, GString *text, GError **error)
{
    char buffer[READ_SIZE];
    for (;;) {
        bool ready = false;
        if (!stop_poll(stop, fd, POLLIN, -1, &ready, error))
            return false;
        if (!ready)
            continue;
        ssize_t size = read(fd, buffer, sizeof buffer);
        if (size == 0)
            return true;
        if (size > 0)
            g_string_append_len(text, buffer, size);
        else if (errno != EINTR)
            return error_set_errno(error, "cannot read from pg_dump");
    }
}

static bool report_failure(const char *program, int log_fd, GError **error)
{
    static const char *const passing[] = {
        "statement timeout",
        "deadlock detected",
        "server closed the connection",
        "terminating connection",
        "Connection refused",
        "the database system is",
        "conflict with recovery",
        "cache lookup failed",
        "could not open relation with OID",
        "too many",
        "connection slots",
        "timeout expired",
        "could not receive data",
        "SSL SYSCALL",
    };
    g_autoptr(GString) log = g_string_new(NULL);
    lseek(log_fd, 0, SEEK_SET);
    if (!read_all(NULL, log_fd, log, error))
        return false;
    /* What precedes the error is only the progress that --verbose prints. */
    const char *start = strstr(g_strchomp(log->str), "pg_dump: error: ");
    const char *last = strrchr(log->str, '\n');
    start = start ? start + strlen("pg_dump: error: ") : last ? last + 1 : log->str;
    g_autofree char *reason = g_strndup(start, strcspn(start, "\n"));
    for (size_t i = 0; i < G_N_ELEMENTS(passing); i++)
        if (strstr(reason, passing[i]))
            return error_set(error, ERROR_RETRY, "pg_dump could not read the schema: %s", reason);
    error_set(error, ERROR_FAILED, "%s could not read the source's schema: %s", program, reason);
    return error_hint(error, "mend that, or create the tables yourself and copy only the data");
}

static bool run_child(PgConnection *pg, const char *const *arguments, int input_fd, int log_fd,
                      GString *output, GError **error)
{
    g_auto(GStrv) environment = child_environment(pg);
    g_autoptr(GError) failure = NULL;
    GPid child = 0;
    int output_fd = -1;
    if (!g_spawn_async_with_pipes_and_fds(NULL, arguments, (const char *const *)environment,
                                          G_SPAWN_DO_NOT_REAP_CHILD, child_setup, NULL, input_fd,
                                          -1, log_fd, NULL, NULL, 0, &child, NULL, &output_fd, NULL,
                                          &failure))
        return error_set(error, ERROR_FAILED, "cannot run pg_dump: %s", failure->message);
    bool finished = read_all(pg->base.stop, output_fd, output, error);
    close(output_fd);
    if (!finished)
        kill(child, SIGKILL);
    int status = -1;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return finished && (status == 0 || report_failure(arguments[0], log_fd, error));
}

static bool run_program(PgConnection *pg, const char *const *arguments, const GString *input,
                        GString *output, GError **error)
{
    int input_fd = memfd_create("service", MFD_CLOEXEC);
    int log_fd = memfd_create("log", MFD_CLOEXEC);
    bool ok = input_fd < 0 || log_fd < 0
                  ? error_set_errno(error, "cannot run pg_dump")
                  : file_write_all(input_fd, input->str, input->len, "pg_dump's input", error) &&
                        run_child(pg, arguments, input_fd, log_fd, output, error);
    if (input_fd >= 0)
        close(input_fd);
    if (log_fd >= 0)
        close(log_fd);
    return ok;
}

char *pg_dump_schema(PgConnection *pg, const GPtrArray *excluded, GError **error)
{
    int major = pg->version / 10000;
    g_autofree char *program = find_program(major);
    if (!program) {
        error_set(error, ERROR_FAILED, MISSING, major);
        error_hint(error, INSTALL, major, major);
        return NULL;
    }
    /* pg_dump writes strings as its session reads them. Poolers refuse start-up options, so one is
     * added only where it is needed. */
    g_autoptr(PGresult) old_strings = pg_query(
        pg, "SELECT reset_val = 'off' FROM pg_settings WHERE name = 'standard_conforming_strings'",
        NULL, error);
    if (!old_strings)
        return NULL;

    g_autoptr(GString) service = g_string_new("[lockstep]\n");
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_autofree char *database = connection_argument(pg, pg_bool(old_strings, 0, 0), service);
    g_strv_builder_add_many(
        builder, program, database, "--schema-only", "--verbose", "--encoding=UTF8",
        "--no-password", "--no-subscriptions", "--lock-wait-timeout=" PG_LOCK_TIMEOUT,
        "--exclude-schema=" PG_OWN_SCHEMA, "--exclude-schema=" STAGE_PREFIX "*", NULL);
    if (pg->snapshot)
        g_strv_builder_add_many(builder, "--snapshot", pg->snapshot, NULL);
    for (unsigned i = 0; i < excluded->len; i++)
        g_strv_builder_add_many(builder, "-T", pg_quote_table(excluded->pdata[i]), NULL);
    g_auto(GStrv) arguments = g_strv_builder_end(builder);

    g_autoptr(GString) dump = g_string_new(NULL);
    if (!run_program(pg, (const char *const *)arguments, service, dump, error))
        return NULL;
    return g_string_free(g_steal_pointer(&dump), FALSE);
}
