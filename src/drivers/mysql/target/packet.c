/* Sends statements many to a packet, and checks each one's row count and warnings. The server gives
 * up a packet at its first error, so a guard after each statement makes it safe to end one with
 * COMMIT. */
#include "drivers/mysql/target/target.h"

enum {
    PACKET_BYTES = 1 << 20,
    KEPT_BYTES = 8 << 20, /* a larger buffer is freed after use */
};

/* Strict mode refuses an ENUM's error value. Without it, each one raises exactly one warning. */
#define LAX_MODE "sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'"

typedef struct {
    const Layout *layout;
    size_t set;
    Count count;
    uint64_t rows;
    unsigned warnings;
} Expected;

/* Whatever name the server asks for, it gets the running packet's rows, and never a file. */
static int file_open(void **state, const char *name G_GNUC_UNUSED, void *target)
{
    *state = target;
    return !((MyTarget *)target)->sent;
}

static int file_read(void *state, char *buffer, unsigned size)
{
    MyTarget *target = state;
    const GString *file = target->sent->file;
    size_t count = MIN(size, file->len - target->served);
    memcpy(buffer, file->str + target->served, count);
    target->served += count;
    return (int)count;
}

static void file_close(void *state G_GNUC_UNUSED)
{
}

static int file_error(void *state G_GNUC_UNUSED, char *message, unsigned size)
{
    g_strlcpy(message, "the server asked for a file", size);
    return 1;
}

void my_packets_init(MyTarget *target)
{
    for (size_t i = 0; i < G_N_ELEMENTS(target->packets); i++)
        target->packets[i] = (Packet){
            .sql = g_string_new(NULL),
            .file = g_string_new(NULL),
            .expected = g_array_new(FALSE, FALSE, sizeof(Expected)),
            .cells = g_array_new(FALSE, FALSE, sizeof(Value)),
            .keys = g_array_new(FALSE, FALSE, sizeof(Value)),
        };
    target->open = &target->packets[0];
    mysql_set_local_infile_handler(target->my->handle, file_open, file_read, file_close, file_error,
                                   target);
}

void my_packets_clear(MyTarget *target)
{
    my_abandon(target);
    my_refuse_local_files(target->my->handle);
    for (size_t i = 0; i < G_N_ELEMENTS(target->packets); i++) {
        Packet *packet = &target->packets[i];
        g_string_free(packet->sql, TRUE);
        g_string_free(packet->file, TRUE);
        g_array_unref(packet->expected);
        g_array_unref(packet->cells);
        g_array_unref(packet->keys);
        arena_clear(&packet->arena);
    }
}

static void empty_buffer(GString **buffer)
{
    if ((*buffer)->allocated_len > KEPT_BYTES) {
        g_string_free(*buffer, TRUE);
        *buffer = g_string_new(NULL);
    }
    g_string_truncate(*buffer, 0);
}

static void empty_packet(Packet *packet)
{
    empty_buffer(&packet->sql);
    empty_buffer(&packet->file);
    g_array_set_size(packet->expected, 0);
    g_array_set_size(packet->cells, 0);
    g_array_set_size(packet->keys, 0);
    arena_reset(&packet->arena);
}

/* Puts the key of the row that the server's message counts to before the error. */
static bool name_row(const Packet *packet, const Layout *layout, const char *message,
                     GError **error)
{
    const char *place = g_strrstr(message, " at row ");
    uint64_t number = place ? g_ascii_strtoull(place + strlen(" at row "), NULL, 10) : 0;
    if (!layout || !packet->keys->len || !number ||
        number > packet->keys->len / layout->table->key_count)
        return false;
    const Table *table = layout->table;
    g_autofree Value *row = g_new0(Value, table->column_count);
    for (unsigned i = 0; i < table->key_count; i++)
        row[table->key[i]] =
            g_array_index(packet->keys, Value, (number - 1) * table->key_count + i);
    g_autoptr(GString) key = g_string_new(NULL);
    table_append_key(key, table, row);
    return error_context(error, "row (%s)", key->str);
}

/* Notes tell of rounding and trimming, which counts only in a column that lockstep wrote: a
 * generated one is rounded on the source too. Others are about plans and the binlog. */
static bool is_harmless(const Layout *layout, const char *level, const char *message)
{
    if (strcmp(level, "Note") != 0)
        return false;
    for (unsigned i = 0; layout && i < layout->count; i++) {
        g_autofree char *plain = g_strdup_printf("column '%s'", layout->fields[i].column->name);
        g_autofree char *quoted = g_strdup_printf(".%s at row", layout->fields[i].name);
        if (strstr(message, plain) || strstr(message, quoted))
            return false;
    }
    return true;
}

static bool is_error_value_warning(const Layout *layout, const char *message)
{
    for (unsigned i = 0; i < layout->count; i++) {
        g_autofree char *text = g_strdup_printf("column '%s'", layout->fields[i].column->name);
        if (layout->fields[i].error_value && strstr(message, text))
            return true;
    }
    return false;
}

/* The server keeps only the first warnings. In a strict statement the others can only be notes. */
static bool check_warnings(MyTarget *target, const Expected *expected, GError **error)
{
    MyConnection *my = target->my;
    unsigned left = mysql_warning_count(my->handle);
    if (left == expected->warnings)
        return true;
    if (mysql_more_results(my->handle)) {
        target->careful = true;
        return error_set(error, ERROR_REJECTED, "the target raised a warning");
    }
    g_autoptr(MYSQL_RES) warnings = my_select(my, error, "SHOW WARNINGS");
    if (!warnings)
        return false;
    const char *cause = NULL;
    bool telling = false;
    for (MYSQL_ROW row; !telling && (row = mysql_fetch_row(warnings));) {
        if (is_harmless(expected->layout, row[0], row[2])) {
            left--;
            continue;
        }
        telling = !expected->warnings || !is_error_value_warning(expected->layout, row[2]);
        cause = row[2];
    }
    bool strict = !expected->warnings && !target->sent->file->len;
    if (!telling && (strict || left == expected->warnings))
        return true;
    error_set_text(error, ERROR_REJECTED, cause ?: "the target raised a warning");
    return telling && name_row(target->sent, expected->layout, cause, error);
}

/* An upsert's summary gives its rows, duplicates and warnings, in the server's language. */
static uint64_t count_duplicates(MYSQL *handle)
{
    const char *text = mysql_info(handle) ?: "";
    text += strcspn(text, "0123456789");
    text += strspn(text, "0123456789");
    return g_ascii_strtoull(text + strcspn(text, "0123456789"), NULL, 10);
}

static bool check_result(MyTarget *target, const Expected *expected, GError **error)
{
    MYSQL *handle = target->my->handle;
    uint64_t rows = expected->count == COUNT_DUPLICATES ? count_duplicates(handle)
                                                        : mysql_affected_rows(handle);
    if (expected->layout && !check_warnings(target, expected, error))
        return false;
    return expected->count == COUNT_NONE || rows == expected->rows ||
           error_set(error, ERROR_REJECTED, "%s",
                     target->loading         ? "the target did not take every row"
                     : rows < expected->rows ? NO_SUCH_ROW
                                             : "the target has more than one such row");
}

static gpointer run_packet(gpointer data)
{
    MyTarget *target = data;
    MYSQL *handle = target->my->handle;
    Packet *packet = target->sent;
    GError **error = &target->failure;
    MYSQL_STMT *bound = packet->cells->len ? mysql_stmt_init(handle) : NULL;
    for (unsigned i = 0; i < packet->expected->len; i++) {
        const Expected *expected = &g_array_index(packet->expected, Expected, i);
        bool failed = i       ? mysql_next_result(handle) != 0
                      : bound ? !my_execute_bound(bound, expected->layout, packet)
                              : mysql_real_query(handle, packet->sql->str, packet->sql->len) != 0;
        if (!*error) {
            if (!failed)
                check_result(target, expected, error);
            else if (!my_fail(target->my, error))
                name_row(packet, expected->layout, mysql_error(handle), error);
            if (*error)
                target->failed_set = expected->set;
        }
        if (failed)
            break;
    }
    if (bound)
        mysql_stmt_close(bound);
    return NULL;
}

static void join_sender(MyTarget *target)
{
    if (target->sender)
        g_thread_join(g_steal_pointer(&target->sender));
    if (target->sent)
        empty_packet(g_steal_pointer(&target->sent));
}

bool my_abandon(MyTarget *target)
{
    join_sender(target);
    g_clear_error(&target->failure);
    empty_packet(target->open);
    target->rows = 0;
    target->in_variables = target->upserting = target->binding = false;
    return false;
}

static bool wait_for_sender(MyTarget *target, GError **error)
{
    join_sender(target);
    return !target->failure || error_pass(error, &target->failure) || my_abandon(target);
}

static bool send_packet(MyTarget *target, bool in_background, GError **error)
{
    if (!wait_for_sender(target, error))
        return false;
    target->sent = target->open;
    target->served = 0;
    target->open = &target->packets[target->open == &target->packets[0]];
    if (!in_background) {
        run_packet(target);
        return wait_for_sender(target, error);
    }
    target->sender = g_thread_new("send", run_packet, target);
    return true;
}

bool my_send(MyTarget *target, GError **error)
{
    return !target->open->sql->len || send_packet(target, true, error);
}

bool my_flush(MyTarget *target, GError **error)
{
    return send_packet(target, false, error);
}

size_t my_statement_budget(const MyTarget *target)
{
    return MIN(PACKET_BYTES, target->my->max_packet / 8);
}

GString *my_statement_begin(MyTarget *target)
{
    GString *sql = target->open->sql;
    if (sql->len)
        g_string_append_c(sql, ';');
    target->start = sql->len;
    target->error_values = 0;
    return sql;
}

/* The guard gives a switch that is on already a value that no switch can have. */
static void append_guard(Packet *packet, Expected expected)
{
    g_string_append_printf(packet->sql, ";SET sql_notes = IF(@@warning_count = %u",
                           expected.warnings);
    if (expected.count != COUNT_NONE)
        g_string_append_printf(packet->sql, " AND ROW_COUNT() = %" G_GUINT64_FORMAT, expected.rows);
    g_string_append(packet->sql, ", 1, 2)");
    Expected guard = {.set = expected.set};
    g_array_append_val(packet->expected, guard);
}

bool my_statement_end(MyTarget *target, const Layout *layout, Count count, uint64_t rows,
                      GError **error)
{
    Packet *packet = target->open;
    Expected expected = {layout, target->set, count, rows, target->error_values};
    g_array_append_val(packet->expected, expected);
    /* MySQL's hint follows the first word, INSERT or UPDATE. */
    if (expected.warnings && !packet->file->len && target->my->mariadb)
        g_string_insert(packet->sql, (gssize)target->start, "SET STATEMENT " LAX_MODE " FOR ");
    else if (expected.warnings && !packet->file->len)
        g_string_insert(packet->sql, (gssize)(target->start + strlen("INSERT")),
                        " /*+ SET_VAR(" LAX_MODE ") */");
    if (target->guarded && layout)
        append_guard(packet, expected);
    /* `careful` is the sender's to set while it runs. */
    if (!target->sender && target->careful && !target->guarded)
        return my_flush(target, error);
    bool alone = target->loading || packet->cells->len;
    return (!alone && packet->sql->len < my_statement_budget(target)) || my_send(target, error);
}

bool my_statement(MyTarget *target, const char *sql, GError **error)
{
    g_string_append(my_statement_begin(target), sql);
    return my_statement_end(target, NULL, COUNT_NONE, 0, error);
}
