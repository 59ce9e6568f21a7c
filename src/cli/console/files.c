/* The home's folders and files, and the programs that the console runs. */
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/console/console.h"
#include "plan/parameters/input.h"
#include "service/net/key.h"

static const struct {
    const char *name, *title;
} folders[] = {
    {"dirprm", "Parameter files"},  {"dirrpt", "Report files"}, {"dirchk", "Checkpoint files"},
    {"dirdef", "Definition files"}, {"dirdat", "Trail files"},  {"dircrd", "Credential store"},
};

static bool create_subdirs(Prompt *prompt, Words *words, GError **error)
{
    const Home *home = ((Console *)prompt->tool)->home;
    if (!words_end(words, error) || !file_make_folder(home->path, error))
        return false;
    if (chdir(home->path) != 0)
        return error_set_errno(error, "cannot enter the home %s", home->path);
    prompt_print(prompt, "Creating subdirectories under %s\n\n", home->path);
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *path = home_file(home, folders[i].name);
        bool exists = g_file_test(path, G_FILE_TEST_IS_DIR);
        if (!exists && !file_make_folder(path, error))
            return false;
        prompt_print(prompt, "%-30s %s: %s\n", folders[i].title, path,
                     exists ? "already exists" : "created");
    }
    prompt_print(prompt, "\n");
    return key_make(home, error);
}

static const char *chosen_editor(const Console *console)
{
    const char *editors[] = {console->editor, g_getenv("VISUAL"), g_getenv("EDITOR")};
    for (size_t i = 0; i < G_N_ELEMENTS(editors); i++)
        if (editors[i] && *editors[i])
            return editors[i];
    return NULL;
}

static bool show(Prompt *prompt, Words *words, GError **error)
{
    const Console *console = prompt->tool;
    words_take(words, "ALL");
    if (!words_end(words, error))
        return false;
    prompt_print(prompt, "%-30s %s\n%-30s %s\n%-30s %s\n",
                 "Current directory:", console->home->path,
                 "Editor:", chosen_editor(console) ?: "vi",
                 "Database:", console->database ? console->database->url : "none");
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++)
        prompt_print(prompt, "%-30s %s/%s\n", folders[i].title, console->home->path,
                     folders[i].name);
    return true;
}

static bool set_editor(Prompt *prompt, Words *words, GError **error)
{
    Console *console = prompt->tool;
    if (!words_left(words))
        return words_expected(words, "a program", error);
    g_free(console->editor);
    console->editor = g_strdup(words->rest);
    return true;
}

/* The program gets piped input only if that is a terminal, or it would eat the commands. */
static bool run_shell(const Console *console, const char *script, const char *argument,
                      GError **error)
{
    const char *line[] = {"/bin/sh", "-c", script, "sh", argument, NULL};
    g_auto(GStrv) environment =
        g_environ_setenv(g_get_environ(), "LOCKSTEP_HOME", console->home->path, TRUE);
    g_autoptr(GError) cause = NULL;
    int status;
    fflush(stdout);
    if (!g_spawn_sync(NULL, (char **)line, environment,
                      isatty(STDIN_FILENO) ? G_SPAWN_CHILD_INHERITS_STDIN : G_SPAWN_DEFAULT, NULL,
                      NULL, NULL, NULL, &status, &cause))
        return error_set(error, ERROR_FAILED, "%s", cause->message);
    if (WIFSIGNALED(status))
        return error_set(error, ERROR_FAILED, "the program ended by signal %d", WTERMSIG(status));
    return !status ||
           error_set(error, ERROR_FAILED, "the program exited with %d", WEXITSTATUS(status));
}

static bool shell(Prompt *prompt, Words *words, GError **error)
{
    return (words_left(words) || words_expected(words, "a command", error)) &&
           run_shell(prompt->tool, words->rest, NULL, error);
}

typedef enum {
    OF_PARAMETERS,
    OF_REPORT,
    OF_EVENTS,
    OF_GLOBALS,
} FileVariant;

/* The file that the rest of the line means: a group's, which need not exist yet, or any by path. */
static char *take_file(Prompt *prompt, Words *words, GError **error)
{
    const Console *console = prompt->tool;
    FileVariant variant = prompt->command->variant;
    const char *name = variant == OF_EVENTS               ? "./" HOME_EVENT_LOG
                       : variant == OF_GLOBALS            ? "GLOBALS"
                       : words_take(words, "MGR|MANAGER") ? "MGR"
                                                          : words_need(words, "a group", error);
    if (!name || !words_end(words, error))
        return NULL;
    if (!g_ascii_strcasecmp(name, "GLOBALS") || !g_ascii_strcasecmp(name, "./GLOBALS"))
        return home_file(console->home, "GLOBALS");
    if (strchr(name, '/'))
        return home_file(console->home, name);
    g_autofree char *upper = g_ascii_strup(name, -1);
    if (variant == OF_REPORT)
        return group_report_path(console->home, upper);
    g_autoptr(Registry) registry = registry_open(console->home, NULL);
    g_auto(GroupRecord) group = {0};
    return registry && registry_find(registry, name, &group, NULL)
               ? group_parameter_file(console->home, &group)
               : group_parameter_path(console->home, upper);
}

static bool edit(Prompt *prompt, Words *words, GError **error)
{
    const Console *console = prompt->tool;
    g_autofree char *path = take_file(prompt, words, error);
    if (!path)
        return false;
    if (!chosen_editor(console) && !isatty(STDIN_FILENO)) {
        error_set(error, ERROR_FAILED, "there is no terminal to edit %s at", path);
        return error_hint(error,
                          "write the file by other means, or name a program with SET EDITOR");
    }
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *script = g_strconcat(chosen_editor(console) ?: "vi", " \"$1\"", NULL);
    return (g_file_test(folder, G_FILE_TEST_IS_DIR) || file_make_folder(folder, error)) &&
           (run_shell(console, script, path, error) || error_context(error, "editing %s", path));
}

static void print_line(Prompt *prompt, char *line)
{
    g_autoptr(GString) text = g_string_new(g_strchomp(line));
    g_string_replace(text, "\t", "    ", 0);
    prompt_print(prompt, "%s\n", text->str);
}

static bool view(Prompt *prompt, Words *words, GError **error)
{
    g_autofree char *path = take_file(prompt, words, error);
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return path && error_set_errno(error, "cannot open %s", path);
    bool starred = prompt->command->variant == OF_PARAMETERS;
    g_autoptr(GString) whole = g_string_new(NULL);
    g_autofree char *line = NULL;
    size_t size = 0;
    while (!stop_triggered(prompt->stop) && whole->len <= INPUT_SIZE_LIMIT &&
           getline(&line, &size, file) > 0) {
        if (starred)
            g_string_append(whole, line);
        else
            print_line(prompt, line);
    }
    bool ok = !ferror(file) || error_set_errno(error, "cannot read %s", path);
    fclose(file);
    if (starred)
        settings_conceal(path, whole);
    g_auto(GStrv) lines = g_strsplit(g_strchomp(whole->str), "\n", -1);
    for (char **each = lines; *each; each++) {
        g_autofree char *shown = conceal_passwords(*each);
        print_line(prompt, shown);
    }
    prompt_print(prompt, "\n");
    return ok;
}

static bool allow_nested(Prompt *prompt G_GNUC_UNUSED, Words *words, GError **error)
{
    return words_end(words, error);
}

const PromptCommand file_commands[] = {
    {"CREATE SUBDIRS", "", "Make the home's folders, and its key for other homes.", create_subdirs,
     0},
    {"EDIT PARAM[S]", "group | MGR | ./GLOBALS | file",
     "Edit a parameter file.\nThe editor is that of SET EDITOR, $VISUAL or $EDITOR, or else vi.",
     edit, OF_PARAMETERS},
    {"EDIT GLOBALS", "", "Edit the home's GLOBALS.", edit, OF_GLOBALS},
    {"VIEW PARAM[S]", "group | MGR | ./GLOBALS | file",
     "Show a parameter file, without its passwords.", view, OF_PARAMETERS},
    {"VIEW REP[ORT]", "group | MGR | file", "Show the report of a group's latest run.", view,
     OF_REPORT},
    {"VIEW GGSEVT", "", "Show the event log.", view, OF_EVENTS},
    {"SET EDITOR", "program", "Choose the editor for this session.", set_editor, 0},
    {"SHOW", "", "Show the home, its folders, the editor and the database.", show, 0},
    {"SHELL|SH", "command", "Run a shell command in the home.", shell, 0},
    {"ALLOWNESTED", "", "Accepted: OBEY files may always nest, up to 16 deep.", allow_nested, 0},
    {0},
};
