#include "drivers/postgres/stream/window.h"

#include "drivers/postgres/binary.h"

enum {
    SMALLEST_BACKLOG = 8 << 20, /* bytes of WAL */
    LARGEST_SPAN = 512 << 20,
    LARGEST_RESULT = 256 << 20, /* as far as the last window lets it be foreseen */
    FIRST_MESSAGES = 100000,
    GROWTH = 2,        /* faster, and apply waits for windows; slower, and more is decoded again */
    REPEAT_LIMIT = 32, /* times the backlog */
};

bool window_start(Window *window, PgConnection *pg, const char *slot, const SlotState *state,
                  const char *options, bool *started, GError **error)
{
    uint64_t backlog = state->end - MIN(state->confirmed, state->end);
    uint64_t repeated = state->confirmed - MIN(state->restart, state->confirmed);
    *started = !window->exhausted && backlog >= SMALLEST_BACKLOG &&
               repeated <= (uint64_t)REPEAT_LIMIT * MIN(backlog, LARGEST_SPAN);
    if (!*started)
        return true;
    uint64_t messages = FIRST_MESSAGES;
    if (window->messages)
        messages = MIN(repeated > backlog ? UINT64_MAX : window->messages * GROWTH,
                       LARGEST_RESULT / (window->bytes / window->messages + 1) + 1);
    *window = (Window){.temporary = state->temporary};

    g_autofree char *name = pg_quote_literal(slot);
    g_autoptr(GError) cause = NULL;
    if (pg_run(pg, &cause,
               "COPY (SELECT data FROM pg_logical_slot_peek_binary_changes(%s, '" LSN_FORMAT
               "', %d, VARIADIC %s)) TO STDOUT (FORMAT binary)",
               name, LSN_ARGUMENTS(state->confirmed + LARGEST_SPAN), (int)messages, options))
        return true;
    *started = false;
    return window_gives_way(window, cause) || error_pass(error, &cause);
}

/* Streaming needs neither temporary space nor the right to call that function. But any error drops
 * a session's temporary slots. */
bool window_gives_way(const Window *window, const GError *failure)
{
    return !window->temporary && !window->messages &&
           (pg_error_is(failure, "53") || pg_error_is(failure, "54") ||
            pg_error_is(failure, "42501"));
}

Cursor window_message(Window *window, const char *row, size_t size)
{
    Cursor cursor = cursor_over(row, size);
    if (!window->bytes)
        cursor_take(&cursor, PG_COPY_HEADER_SIZE);
    window->bytes += size;
    window->messages++;
    cursor_take(&cursor, 2 + 4); /* the number of fields, and the one field's length */
    return cursor_over(cursor.next, cursor.end - cursor.next);
}

bool window_confirm(PgConnection *pg, const char *slot, Lsn lsn, GError **error)
{
    g_autofree char *name = pg_quote_literal(slot);
    return pg_run(pg, error, "SELECT pg_replication_slot_advance(%s, '" LSN_FORMAT "')", name,
                  LSN_ARGUMENTS(lsn));
}
