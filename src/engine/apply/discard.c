#include "engine/apply/discard.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "engine/ledger/ledger.h"

enum {
    WRITE_BYTES = 1 << 20
};

static void append_row(GString *out, const char *title, const Table *table, const Value *row)
{
    g_string_append_printf(out, "  %s:\n", title);
    for (unsigned i = 0; i < table->column_count; i++) {
        if (row[i].state == VALUE_ABSENT)
            continue;
        g_string_append_printf(out, "    %s = ", table->columns[i].name);
        value_append_literal(out, table->columns[i].kind, row[i], SIZE_MAX);
        g_string_append_c(out, '\n');
    }
}

void discard_append_rows(GString *out, const Change *change)
{
    if (change->before && change->before != change->after)
        append_row(out, "before", change->table, change->before);
    if (change->after)
        append_row(out, "after", change->table, change->after);
}

static void append_event(GString *out, const Event *event, GHashTable *counts)
{
    const Change *change = &event->change;
    if (event->kind == EVENT_BEGIN) {
        g_autoptr(GDateTime) now = g_date_time_new_now_utc();
        g_autofree char *time = g_date_time_format(now, "%F %T UTC");
        g_string_append_printf(out, "Transaction with CSN %" G_GUINT64_FORMAT ", discarded at %s\n",
                               event->log.csn, time);
    } else if (event->kind == EVENT_CHANGE) {
        gpointer label = (gpointer)change->table->label;
        g_hash_table_insert(
            counts, label,
            GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(counts, label)) + 1));
        g_string_append_printf(out, "%s on %s\n", change_kind_name(change->kind), (char *)label);
        discard_append_rows(out, change);
    } else if (event->kind == EVENT_COMMIT) {
        g_string_append_c(out, '\n');
    }
}

static bool write_transaction(ChangeReader *trail, int fd, const char *path, Discarded *discarded,
                              GError **error)
{
    off_t start = lseek(fd, 0, SEEK_END);
    g_auto(Arena) arena = {0};
    g_autoptr(GString) text = g_string_new(NULL);
    for (Event event = {0}; event.kind != EVENT_COMMIT; arena_reset(&arena)) {
        if (!trail->next(trail, &arena, &event, error))
            return false;
        append_event(text, &event, discarded->counts);
        bool unfinished = event.kind == EVENT_ABANDON || event.kind == EVENT_NONE;
        if (unfinished && ftruncate(fd, start) != 0)
            return error_set_errno(error, "cannot write %s", path);
        if (event.kind == EVENT_NONE) {
            error_set(error, ERROR_FAILED, "the trail does not hold all of that transaction yet");
            return error_hint(error, "run `lockstep sync` again first");
        }
        if (unfinished) {
            g_string_truncate(text, 0);
            g_hash_table_remove_all(discarded->counts);
        } else if (event.kind == EVENT_COMMIT || text->len >= WRITE_BYTES) {
            if (!file_write_all(fd, text->str, text->len, path, error))
                return false;
            g_string_truncate(text, 0);
        }
        discarded->after = event.next;
    }
    return (fsync(fd) == 0 || error_set_errno(error, "cannot write %s", path)) &&
           file_sync_parent(path, error);
}

bool discard_next(Connection *target, const char *pipeline, ChangeReader *trail, const char *path,
                  Discarded *discarded, GError **error)
{
    if (!trail->rewind(trail, discarded->before, error))
        return false;
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_set_errno(error, "cannot open %s", path);
    bool written = write_transaction(trail, fd, path, discarded, error);
    close(fd);
    if (!written)
        return false;

    g_auto(Arena) arena = {0};
    g_autoptr(Table) positions = ledger_position_table(target->driver);
    ChangeSet move = ledger_move(positions, pipeline, discarded->before, discarded->after, &arena);
    size_t failed;
    return target->driver->target->apply(target, &move, 1, COMMIT_DURABLE, &failed, error);
}
