#include "model/report.h"

static void problem_free(gpointer data)
{
    Problem *problem = data;
    g_free(problem->text);
    g_free(problem->fix);
    g_free(problem);
}

Report *report_new(void)
{
    Report *report = g_new(Report, 1);
    *report = (Report){g_ptr_array_new_with_free_func(problem_free), strings_new(), strings_new(),
                       strings_new()};
    return report;
}

void report_free(Report *report)
{
    g_ptr_array_unref(report->problems);
    g_ptr_array_unref(report->notes);
    g_ptr_array_unref(report->statements);
    g_ptr_array_unref(report->replacing);
    g_free(report);
}

Problem *report_problem(Report *report, const char *format, ...)
{
    Problem *problem = g_new0(Problem, 1);
    va_list arguments;
    va_start(arguments, format);
    problem->text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_ptr_array_add(report->problems, problem);
    return problem;
}

void problem_fix(Problem *problem, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    problem->fix = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}
