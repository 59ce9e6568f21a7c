/* The wizard's scripts. Every name and path in them is one quoted word, and none is in a comment.
 */
#include <sys/stat.h>

#include "base/file.h"
#include "cli/command.h"
#include "cli/setup/setup.h"

#define FIRST_SCRIPT "pre-all.sh"

static const char *quote(const char *text)
{
    g_autofree char *quoted = g_shell_quote(text);
    return intern(quoted);
}

static const char *path_of(const Setup *setup, const char *name)
{
    g_autofree char *path = g_build_filename(setup->folder, name, NULL);
    return intern(path);
}

static const char *main_script(const Setup *setup)
{
    return path_of(setup, spell("%s-all.sh", setup->name));
}

static const char *home_line(const Setup *setup)
{
    return spell("\nhome=%s\n", quote(setup->home));
}

static bool has_first_step(const Setup *setup)
{
    return approach_has_first_step(setup->approach, setup->source_driver);
}

static bool is_ours(const Setup *setup, const char *script)
{
    g_autofree char *text = NULL;
    return g_file_get_contents(script, &text, NULL, NULL) && strstr(text, home_line(setup));
}

bool setup_check_folder(const Setup *setup, GError **error)
{
    const char *first = path_of(setup, FIRST_SCRIPT), *main = main_script(setup);
    const char *const files[][2] = {
        {main, main},
        {has_first_step(setup) ? first : NULL, first},
        {setup->approach.method == METHOD_DDL_FILE ? path_of(setup, DEFAULT_DDL_FILE) : NULL, main},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        if (!files[i][0] || !g_file_test(files[i][0], G_FILE_TEST_EXISTS) ||
            is_ours(setup, files[i][1]))
            continue;
        error_set(error, ERROR_FAILED, "%s is there already, and is not this home's", files[i][0]);
        return error_hint(error, "choose another folder, or move that file");
    }
    return true;
}

/* A pipe's status is that of its last command, so lockstep's travels on descriptor 3. */
static bool write_script(const Setup *setup, const char *path, const char *purpose,
                         const char *flags, GError **error)
{
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *text = g_strdup_printf(
        "#!/bin/sh\n"
        "# Written by `lockstep setup`. %s\n"
        "# It may be run again. Arguments are passed on to `lockstep instantiate`.\n"
        "lockstep=%s%slog=%s\n\n"
        "instantiate() {\n"
        "    \"$lockstep\" instantiate --home \"$home\" \\\n"
        "        --start-point %s --instantiation %s \\\n"
        "        %s \"$@\"\n"
        "}\n\n"
        "date '+--- %%Y-%%m-%%d %%H:%%M:%%S' >>\"$log\" || exit 1\n"
        "exec 4>&1\n"
        "status=$({ { instantiate \"$@\" 2>&1 3>&- 4>&-; echo $? >&3; } | tee -a \"$log\" >&4; } "
        "3>&1) || exit 1\n"
        "exit \"${status:-1}\"\n",
        purpose, quote(program ?: "lockstep"), home_line(setup),
        quote(path_of(setup, spell("%s-all.log", setup->name))),
        start_point_names[setup->approach.start], method_names[setup->approach.method], flags);
    return file_replace(path, text, error) &&
           (chmod(path, S_IRWXU) == 0 || error_set_errno(error, "cannot make %s executable", path));
}

bool setup_write_scripts(const Setup *setup, GError **error)
{
    Method method = setup->approach.method;
    const char *flags = method == METHOD_DDL_FILE
                            ? spell("--ddl-file %s", quote(path_of(setup, DEFAULT_DDL_FILE)))
                        : method == METHOD_LOAD ? spell("--jobs %u", setup->options.jobs)
                                                : "";
    return (g_file_test(setup->folder, G_FILE_TEST_IS_DIR) ||
            file_make_folder(setup->folder, error)) &&
           (!has_first_step(setup) || write_script(setup, path_of(setup, FIRST_SCRIPT),
                                                   "Makes the source keep its changes from now on.",
                                                   "--source-only", error)) &&
           write_script(setup, main_script(setup), "Instantiates the pipeline's tables.", flags,
                        error);
}

void setup_print_next_steps(const Setup *setup)
{
    output_styled(stdout, STYLE_PLAIN, "\nWrote the home %s. Neither database has been changed.\n",
                  setup->home);
    output_styled(stdout, STYLE_BOLD, "Next:\n");
    if (has_first_step(setup))
        output_styled(stdout, STYLE_PLAIN, "  Run %s\n", quote(path_of(setup, FIRST_SCRIPT)));
    if (setup->approach.start == START_RESETLOGS)
        output_styled(stdout, STYLE_PLAIN, "  %s, and let nothing write to it.\n",
                      has_first_step(setup)
                          ? "Let the target replay past that moment, then promote it"
                          : "Stop the target's own replication, if it has any");
    output_styled(stdout, STYLE_PLAIN, "  Run %s\n", quote(main_script(setup)));
}
