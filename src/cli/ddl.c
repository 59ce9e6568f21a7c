#include "cli/command.h"
#include "cli/output.h"
#include "engine/schema.h"

static void print_statement(const char *sql)
{
    g_autofree char *text = g_strstrip(g_strdup(sql));
    if (*text)
        printf("%s%s\n", text, g_str_has_suffix(text, ";") ? "" : ";");
}

static void print_phase(const Script *script, Phase phase)
{
    for (unsigned i = 0; i < script->steps->len; i++) {
        const Step *step = script->steps->pdata[i];
        if (step->phase != phase)
            continue;
        putchar('\n');
        print_statement(step->sql);
        for (unsigned j = 0; j < step->extras->len; j++)
            print_statement(step->extras->pdata[j]);
    }
}

static ExitStatus run(const Invocation *invocation, GError **error)
{
    if (!invocation->dialect) {
        error_set(error, ERROR_USAGE, "ddl needs --dialect postgres, mysql or sqlite");
        return EXIT_FAILED;
    }
    const Driver *dialect = driver_for_dialect(invocation->dialect, error);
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
    print_statement(dialect->schema->preamble ?: "");
    for (Phase phase = PHASE_TABLES; phase <= PHASE_CUTOVER; phase++)
        if (phase != PHASE_SEQUENCES)
            print_phase(script, phase);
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
