#include "cli/command.h"
#include "cli/output.h"
#include "engine/load/schema.h"

static ExitStatus run(const Invocation *invocation, GError **error)
{
    if (!invocation->dialect) {
        error_set(error, ERROR_USAGE, "ddl needs --dialect postgres, mysql, sqlite or oracle");
        return EXIT_FAILED;
    }
    const Driver *dialect = driver_for_dialect(invocation->dialect, error);
    if (dialect && g_str_has_prefix(dialect->dialect, "odbc")) {
        error_set(error, ERROR_USAGE, "odbc is no dialect: its types depend on the database");
        error_hint(error, "`lockstep copy --schema-only` creates the tables there");
        return EXIT_FAILED;
    }
    if (dialect && dialect->broker) {
        error_set(error, ERROR_USAGE, "%s has no tables, and so no DDL", dialect->dialect);
        return EXIT_FAILED;
    }
    g_autoptr(Plan) plan = dialect ? plan_from_selection(&invocation->selection, error) : NULL;
    if (!plan)
        return EXIT_FAILED;
    g_autoptr(Job) job = job_new(invocation->source, NULL, plan, invocation->stop);
    g_autoptr(Connection) source = job_open_source(job, job->stop, error);
    g_autoptr(Script) script = source && job_resolve(job, source, dialect, error)
                                   ? schema_script(job, source, NULL, false, error)
                                   : NULL;
    if (!script)
        return EXIT_FAILED;
    g_autofree char *text = schema_format(dialect, script, PHASE_CUTOVER, false);
    fputs(text, stdout);
    fflush(stdout);
    for (unsigned i = 0; i < script->not_carried->len; i++)
        log_info("not carried: %s", (const char *)script->not_carried->pdata[i]);
    return EXIT_DONE;
}

const Command ddl_command = {
    .name = "ddl",
    .arguments = "SOURCE",
    .endpoints = TAKES(1),
    .flags = FLAG_SELECTION | FLAG_DIALECT,
    .summary = "print the DDL that a target would get",
    .description =
        "Prints the statements that create the source's schema in the given dialect. What "
        "is\nnot carried over is listed on standard error.",
    .example = "lockstep ddl postgres://app@localhost/shop --dialect sqlite",
    .run = run,
};
