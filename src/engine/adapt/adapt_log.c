#include "engine/adapt/adapt_log.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"

enum {
    COPY_BYTES = 64 * 1024
};

#define NEW_LOG "Recovered: the CSNs below are those of a new log\n"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

/* Appends all that `lines` has from its start. The lock keeps two writers' lines apart. */
static bool append_to_discards(const Job *job, FILE *lines, GError **error)
{
    const char *path = job->discard_path;
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_set_errno(error, "cannot open %s", path);
    g_autofree char *buffer = g_malloc(COPY_BYTES);
    bool ok = (flock(fd, LOCK_EX) == 0 && fseek(lines, 0, SEEK_SET) == 0) ||
              error_set_errno(error, "cannot write %s", path);
    for (size_t size; ok && (size = fread(buffer, 1, COPY_BYTES, lines));)
        ok = file_write_all(fd, buffer, size, path, error);
    ok = ok &&
         ((!ferror(lines) && fsync(fd) == 0) || error_set_errno(error, "cannot write %s", path));
    close(fd);
    return ok && file_sync_parent(path, error);
}

static bool append_text(const Job *job, char *text, size_t size, GError **error)
{
    g_autoptr(FILE) lines = fmemopen(text, size, "r");
    return lines ? append_to_discards(job, lines, error)
                 : error_set_errno(error, "cannot write %s", job->discard_path);
}

static FILE *open_spool(const Job *job)
{
    g_autofree char *folder = g_path_get_dirname(job->discard_path);
    int fd = file_open_scratch(folder, NULL);
    return fd < 0 ? NULL : fdopen(fd, "w+");
}

bool load_log_add(LoadLog *log, const Job *job, const Adapter *adapter, const GArray *bad,
                  GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (unsigned i = 0; i < bad->len; i++) {
        g_string_append_printf(text, "Coerced in %s: ", log->occasion ?: "the load");
        adapter_describe(adapter, &g_array_index(bad, BadValue, i), text);
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&log->lock);
    log->spool = log->spool ?: open_spool(job);
    return (log->spool && fwrite(text->str, 1, text->len, log->spool) == text->len) ||
           error_set_errno(error, "cannot write beside %s", job->discard_path);
}

bool load_log_commit(LoadLog *log, const Job *job, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&log->lock);
    g_autoptr(FILE) spool = g_steal_pointer(&log->spool);
    return !spool || append_to_discards(job, spool, error);
}

void load_log_clear(LoadLog *log)
{
    g_clear_pointer(&log->spool, fclose);
    g_mutex_clear(&log->lock);
}

static char *line_start(const Job *job)
{
    return g_strdup_printf("Coerced by %s at CSN ", job->pipeline);
}

static void find_last_line(ApplyLog *log, const Job *job)
{
    g_autoptr(FILE) file = fopen(job->discard_path, "re");
    g_autofree char *start = line_start(job), *line = NULL;
    for (size_t size = 0; file && getline(&line, &size, file) > 0;) {
        if (g_str_equal(line, NEW_LOG))
            log->csn = log->change = 0;
        if (!g_str_has_prefix(line, start))
            continue;
        char *rest;
        log->csn = g_ascii_strtoull(line + strlen(start), &rest, 10);
        log->change = g_ascii_strtoull(rest + strcspn(rest, G_CSET_DIGITS), NULL, 10);
    }
}

void apply_log_add(ApplyLog *log, const Job *job, const Adapter *adapter, const GArray *bad,
                   Csn csn, uint64_t change)
{
    if (!log->pending) {
        log->pending = g_string_new(NULL);
        find_last_line(log, job);
    }
    if (csn < log->csn || (csn == log->csn && change <= log->change))
        return;
    log->csn = csn;
    log->change = change;
    g_autofree char *start = line_start(job);
    for (unsigned i = 0; i < bad->len; i++) {
        g_string_append_printf(log->pending,
                               "%s%" G_GUINT64_FORMAT ", change %" G_GUINT64_FORMAT ": ", start,
                               csn, change);
        adapter_describe(adapter, &g_array_index(bad, BadValue, i), log->pending);
    }
}

bool apply_log_flush(ApplyLog *log, const Job *job, GError **error)
{
    if (!log->pending || !log->pending->len)
        return true;
    bool ok = append_text(job, log->pending->str, log->pending->len, error);
    g_string_truncate(log->pending, 0);
    return ok;
}

bool apply_log_restart(const Job *job, GError **error)
{
    return !g_file_test(job->discard_path, G_FILE_TEST_EXISTS) ||
           append_text(job, (char[]){NEW_LOG}, strlen(NEW_LOG), error);
}

void apply_log_clear(ApplyLog *log)
{
    if (log->pending)
        g_string_free(log->pending, TRUE);
}
