/* The report of a group's process or of Manager's. The log goes there. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "service/groups/group.h"
#include "service/groups/registry_parts.h"

enum {
    OLD_REPORTS = 10
};

/* The log is the process's, and so is this. */
static struct {
    const Home *home;
    const char *name;
    LogLevel event_level;
    bool detached;
    GMutex lock;
    int fd;
} report = {.fd = -1};

char *group_report_path(const Home *home, const char *name)
{
    g_autofree char *upper = g_ascii_strup(name, -1);
    return g_strdup_printf("%s/dirrpt/%s.rpt", home->path,
                           g_str_equal(upper, SYNC_REPLICAT) ? SYNC_EXTRACT : upper);
}

void report_write(const char *text)
{
    g_autofree char *printable = log_printable(text);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&report.lock);
    file_write_all(report.fd, printable, strlen(printable), "the report", NULL);
}

static void log_to_report(LogLevel level, const char *message)
{
    g_autofree char *line = event_line(level, message);
    report_write(line);
    if (level >= report.event_level)
        event_log_write(report.home, level, report.name, "%s", message);
    if (!report.detached)
        log_print(level, message);
}

/* NAME.rpt becomes NAME.0.rpt, which no other group's report can be called. */
static void age_reports(const char *path)
{
    int stem = (int)(strlen(path) - strlen(".rpt"));
    for (int age = OLD_REPORTS - 1; age >= 0; age--) {
        g_autofree char *older = g_strdup_printf("%.*s.%d.rpt", stem, path, age);
        g_autofree char *newer = g_strdup_printf("%.*s.%d.rpt", stem, path, age - 1);
        rename(age ? newer : path, older);
    }
}

bool report_roll_over(GError **error)
{
    g_autofree char *path = group_report_path(report.home, report.name);
    g_autofree char *folder = g_path_get_dirname(path);
    if (!file_make_folder(folder, error))
        return false;
    age_reports(path);
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_set_errno(error, "cannot write %s", path);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&report.lock);
    if (report.fd >= 0)
        close(report.fd);
    report.fd = fd;
    return true;
}

bool report_open(const Home *home, const char *name, LogLevel event_level, GError **error)
{
    report.home = home;
    report.name = intern(name);
    report.event_level = event_level;
    report.detached = g_getenv(DETACHED_VARIABLE) != NULL;
    if (!report_roll_over(error))
        return false;
    log_set_handler(log_to_report);
    return true;
}

void report_take_standard_error(void)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&report.lock);
    if (report.detached)
        dup2(report.fd, STDERR_FILENO);
}

void report_close(void)
{
    log_set_handler(NULL);
    if (report.fd >= 0)
        close(report.fd);
    report.fd = -1;
}
