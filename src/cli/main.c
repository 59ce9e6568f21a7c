#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/command.h"
#include "cli/output.h"
#include "plan/suggest.h"

static const Command *const commands[] = {
    &check_command,        &sync_command,    &copy_command,         &wait_command,
    &status_command,       &verify_command,  &add_table_command,    &reload_command,
    &remove_table_command, &skip_command,    &cutover_command,      &teardown_command,
    &ddl_command,          &export_command,  &import_command,       &setup_command,
    &instantiate_command,  &tail_command,    &csv_exp_command,      &console_command,
    &run_command,          &manager_command, &check_params_command, &logdump_command,
    &defgen_command,
};

/* The other names that the program runs under. packaging/install.cmake links each. */
static const struct {
    const char *name;
    const Command *command;
    bool in_home; /* the home defaults to the current directory */
} programs[] = {
    {"csv_exp", &csv_exp_command, false},
    {"logdump", &logdump_command, true},
    {"defgen", &defgen_command, true},
    {"ggsci", &console_command, true},
};

static sem_t signalled;

static void on_signal(int number)
{
    static volatile sig_atomic_t seen;
    if (seen++ && number == SIGINT)
        _exit(EXIT_FAILED); /* as safe as a kill */
    sem_post(&signalled);
}

static gpointer relay_signal(gpointer stop)
{
    while (sem_wait(&signalled) != 0)
        ;
    stop_trigger(stop);
    return NULL;
}

/* The Stop lives as long as the process. */
static Stop *stop_on_signals(void)
{
    static Stop *stop;
    stop = stop_new(NULL);
    sem_init(&signalled, 0, 0);
    g_thread_unref(g_thread_new("signals", relay_signal, stop));
    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    if (signal(SIGHUP, on_signal) == SIG_IGN) /* nohup */
        signal(SIGHUP, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return stop;
}

static void print_overview(FILE *out)
{
    fputs("lockstep copies a live database into another, keeps it in step, and proves that the two "
          "match.\n\nUsage: lockstep COMMAND [ARGUMENTS] [OPTIONS]\n\nCommands:\n",
          out);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(out, "  %-13s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nDatabases are URLs: postgres://USER@HOST:PORT/DATABASE, the same with mysql:// or "
          "oracle://,\n"
          "sqlite:PATH or odbc:CONNECTION-STRING. A target may be kafka://BROKERS/PREFIX.\n"
          "`lockstep COMMAND --help` says more.\n\n"
          "Example:\n  lockstep sync postgres://app@old-host/shop postgres://app@new-host/shop\n",
          out);
}

static void print_help(const Command *command)
{
    printf("Usage: lockstep %s %s%s[OPTIONS]\n\n%s\n\nOptions:\n", command->name,
           command->arguments, *command->arguments ? " " : "", command->description);
    flags_print(command);
    printf("\nExample:\n  %s\n", command->example);
}

static const Command *find_command(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    return NULL;
}

static void refuse_command(const char *name, GError **error)
{
    /* A URL in the command's place may hold a password. */
    error_set(error, ERROR_USAGE, "unknown command \"%.*s\"", (int)strcspn(name, ":="), name);
    if (g_strv_contains((const char *const[]){"start", "stop", "pause", "resume", NULL}, name))
        error_hint(error, "`lockstep sync` starts or resumes a pipeline, and Ctrl-C or "
                          "SIGTERM stops it; for groups, use `lockstep console`");
    Nearest nearest = {.typed = name};
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        nearest_offer(&nearest, commands[i]->name, 0, commands[i]->name);
    if (nearest.best)
        error_hint(error, "did you mean %s?", (const char *)nearest.best);
}

static bool parse_endpoint(const char *text, const char *role, Endpoint **endpoint, GError **error)
{
    *endpoint = endpoint_parse(text, error);
    return (*endpoint && driver_for_endpoint(*endpoint, error)) ||
           error_context(error, "the %s", role);
}

static bool take_arguments(const Command *command, const GPtrArray *words, Invocation *invocation,
                           GError **error)
{
    unsigned count = words->len - 1;
    if (command->endpoints == ANY_WORDS) {
        invocation->words = g_new0(char *, count + 1);
        memcpy(invocation->words, words->pdata + 1, count * sizeof(char *));
        return true;
    }
    if (count > 2 || !(command->endpoints & TAKES(count)))
        return error_set(error, ERROR_USAGE, "%s takes %s", command->name,
                         *command->arguments ? command->arguments : "no arguments");
    unsigned at = command->path_at;
    invocation->path = at ? words->pdata[at] : NULL;
    if (at && (!*invocation->path || endpoint_is_likely(invocation->path) ||
               g_str_has_prefix(invocation->path, "sqlite:")))
        return error_set(error, ERROR_USAGE, "%s takes %s, and DIR is a folder", command->name,
                         command->arguments);
    return (count < 1 || at == 1 ||
            parse_endpoint(words->pdata[1], "source", &invocation->source, error)) &&
           (count < 2 || at == 2 ||
            parse_endpoint(words->pdata[2], "target", &invocation->target, error));
}

/* The command line as if `lockstep` had been run. */
static GPtrArray *spell_out(int argc, char **argv, Invocation *invocation)
{
    GPtrArray *line = g_ptr_array_new();
    g_autofree char *program = g_path_get_basename(argv[0]);
    g_ptr_array_add(line, argv[0]);
    for (size_t i = 0; i < G_N_ELEMENTS(programs); i++) {
        if (strcmp(program, programs[i].name) != 0)
            continue;
        g_ptr_array_add(line, (char *)programs[i].command->name);
        if (programs[i].in_home && !*(g_getenv("LOCKSTEP_HOME") ?: ""))
            invocation->home = ".";
    }
    for (int i = 1; i <= argc; i++)
        g_ptr_array_add(line, argv[i]);
    return line;
}

/* The first word that names a command, found before the flags are read; or 0. */
static int locate_command(int argc, char **argv)
{
    for (int i = 1; i < argc; i += g_str_equal(argv[i], "--home") ? 2 : 1)
        if (find_command(argv[i]))
            return i;
    return 0;
}

static ExitStatus dispatch(int argc, char **argv, Invocation *invocation, GError **error)
{
    int at = locate_command(argc, argv);
    bool own = at && find_command(argv[at])->own_options;
    g_autoptr(GPtrArray) used = g_ptr_array_new();
    g_autoptr(GPtrArray) words = flags_parse(own ? at + 1 : argc, argv, invocation, used, error);
    output_set_log_format(invocation->log_format);
    if (!words)
        return EXIT_FAILED;
    if (words->len && strcmp(words->pdata[0], "help") == 0) {
        g_ptr_array_remove_index(words, 0);
        invocation->help = true;
    }
    if (invocation->version) {
        puts("lockstep " LOCKSTEP_VERSION);
        return EXIT_DONE;
    }
    if (!words->len) {
        print_overview(invocation->help ? stdout : stderr);
        return invocation->help ? EXIT_DONE : EXIT_USAGE;
    }
    const Command *command = find_command(words->pdata[0]);
    if (!command) {
        refuse_command(words->pdata[0], error);
        return EXIT_FAILED;
    }
    if (invocation->help && !own) {
        print_help(command);
        return EXIT_DONE;
    }
    if (own)
        invocation->words = g_memdup2(argv + at, (argc - at + 1) * sizeof *argv);
    if (!flags_check(command, used, error) ||
        (!own && !take_arguments(command, words, invocation, error)))
        return EXIT_FAILED;
    invocation->stop = stop_on_signals();
    return command->run(invocation, error);
}

int main(int argc, char **argv)
{
    Invocation invocation = {0};
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) line = spell_out(argc, argv, &invocation);
    argc = (int)line->len - 1;
    argv = (char **)line->pdata;
    ExitStatus status = dispatch(argc, argv, &invocation, &error);
    if (!error && (fflush(stdout) != 0 || ferror(stdout))) {
        error_set_errno(&error, "cannot write the output");
        status = EXIT_FAILED;
    }
    if (error_is(error, ERROR_USAGE)) {
        status = EXIT_USAGE;
        int at = locate_command(argc, argv);
        if (!strstr(error->message, "\nhint: "))
            error_hint(&error,
                       at ? "`lockstep %s --help` has its options and an example"
                          : "`lockstep --help` lists the commands",
                       argv[at]);
    }
    if (error)
        log_error("%s", error->message);
    selection_clear(&invocation.selection);
    g_free(invocation.words);
    endpoint_free(invocation.source);
    endpoint_free(invocation.target);
    return (int)status;
}
