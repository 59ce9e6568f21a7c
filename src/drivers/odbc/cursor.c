/* Fetching a result. Few drivers can give a value in pieces from a block of rows, so a result with
 * a long column is fetched a row at a time. */
#include "drivers/odbc/parts.h"

enum {
    WIDTH_LIMIT = 4000,
    CHARACTER_BYTES = 4,
    NUMBER_WIDTH = 64, /* any number or time, as text */
    BLOCK_BYTES = 1024 * 1024,
    BLOCK_ROWS = 1024,
    BATCH_BYTES = 256 * 1024,
    PIECE_BYTES = 8192,
};

#define UNWRITTEN '?'
#define VALUE_LIMIT (1000L * 1000 * 1000)

typedef struct {
    OdbcField field;
    const char *name;
    SQLSMALLINT form;
    size_t end; /* bytes of the NUL that the driver adds */
    /* If it is bound. */
    size_t stride;
    char *data;
    SQLLEN *sizes;
} Slot;

struct OdbcCursor {
    OdbcConnection *odbc;
    SQLHSTMT statement;
    OdbcBindings bindings;
    Arena lasting, arena;
    Slot *slots;
    unsigned width;
    size_t capacity;
    bool in_blocks, ended;
    SQLULEN fetched;
    SQLUSMALLINT *states;
    Value *rows;
    GString *pieces;
};

static bool fail(OdbcCursor *cursor, GError **error)
{
    return odbc_fail(cursor->odbc, SQL_HANDLE_STMT, cursor->statement, error);
}

static OdbcField field_of(int type, size_t size)
{
    switch (type) {
    case SQL_BINARY:
    case SQL_VARBINARY:
        return (OdbcField){FORM_BYTES, size};
    case SQL_LONGVARBINARY:
        return (OdbcField){FORM_BYTES, 0};
    case SQL_CHAR:
    case SQL_VARCHAR:
    case SQL_WCHAR:
    case SQL_WVARCHAR:
        return (OdbcField){FORM_TEXT, size};
    case SQL_LONGVARCHAR:
    case SQL_WLONGVARCHAR:
        return (OdbcField){FORM_TEXT, 0};
    default:
        return (OdbcField){FORM_TEXT, MAX(size, NUMBER_WIDTH)};
    }
}

static bool describe(OdbcCursor *cursor, const OdbcField *fields, bool wide, GError **error)
{
    SQLSMALLINT count = 0;
    if (!SQL_SUCCEEDED(SQLNumResultCols(cursor->statement, &count)))
        return fail(cursor, error);
    cursor->width = count;
    cursor->slots = arena_new(&cursor->lasting, Slot, count);
    for (unsigned i = 0; i < cursor->width; i++) {
        char name[512] = "";
        SQLSMALLINT type, other;
        SQLULEN size = 0;
        if (!SQL_SUCCEEDED(SQLDescribeCol(cursor->statement, i + 1, (SQLCHAR *)name,
                                          sizeof name - 1, &other, &type, &size, &other, &other)))
            return fail(cursor, error);
        Slot *slot = &cursor->slots[i];
        *slot = (Slot){fields ? fields[i] : field_of(type, size), .form = SQL_C_BINARY,
                       .name = arena_copy(&cursor->lasting, name, strlen(name) + 1)};
        if (slot->field.form == FORM_DOUBLE) {
            slot->form = SQL_C_DOUBLE;
            slot->field.width = sizeof(double);
        } else if (slot->field.form == FORM_TEXT) {
            slot->form = wide ? SQL_C_WCHAR : SQL_C_CHAR;
            slot->end = wide ? sizeof(SQLWCHAR) : 1;
        }
        slot->stride = slot->field.width * (slot->end ? CHARACTER_BYTES : 1) + slot->end;
    }
    return true;
}

static bool set_attribute(const OdbcCursor *cursor, SQLINTEGER name, SQLPOINTER value)
{
    return SQL_SUCCEEDED(SQLSetStmtAttr(cursor->statement, name, value, 0));
}

static bool is_short(const Slot *slot)
{
    return slot->field.width && slot->field.width <= WIDTH_LIMIT;
}

static bool bind_short(OdbcCursor *cursor, size_t rows, GError **error)
{
    for (unsigned i = 0; i < cursor->width; i++) {
        Slot *slot = &cursor->slots[i];
        if (!is_short(slot))
            continue;
        slot->data = arena_alloc(&cursor->lasting, rows * slot->stride);
        slot->sizes = arena_new(&cursor->lasting, SQLLEN, rows);
        if (!SQL_SUCCEEDED(SQLBindCol(cursor->statement, i + 1, slot->form, slot->data,
                                      (SQLLEN)slot->stride, slot->sizes)))
            return fail(cursor, error);
    }
    return true;
}

/* A driver that lowers the block's size just gives fewer rows. Without a block, the short columns
 * are still bound if a dialect vouches for their widths and the driver allows it. */
static bool bind_columns(OdbcCursor *cursor, GError **error)
{
    const OdbcConnection *odbc = cursor->odbc;
    size_t row_bytes = 1;
    bool all_short = true;
    for (const Slot *slot = cursor->slots; slot < cursor->slots + cursor->width; slot++) {
        all_short &= is_short(slot);
        row_bytes += slot->stride;
    }
    size_t rows = CLAMP(BLOCK_BYTES / row_bytes, 1, BLOCK_ROWS);
    if (!all_short || !set_attribute(cursor, SQL_ATTR_ROW_ARRAY_SIZE, GSIZE_TO_POINTER(rows)))
        return !odbc->dialect->types ||
               !(odbc_info_mask(odbc, SQL_GETDATA_EXTENSIONS) & SQL_GD_ANY_COLUMN) ||
               bind_short(cursor, 1, error);
    cursor->in_blocks = true;
    cursor->capacity = rows;
    cursor->states = arena_new(&cursor->lasting, SQLUSMALLINT, rows);
    memset(cursor->states, 0, rows * sizeof *cursor->states);
    return set_attribute(cursor, SQL_ATTR_ROWS_FETCHED_PTR, &cursor->fetched) &&
                   set_attribute(cursor, SQL_ATTR_ROW_STATUS_PTR, cursor->states)
               ? bind_short(cursor, rows, error)
               : fail(cursor, error);
}

static bool narrow(OdbcCursor *cursor, const Slot *slot, Value *value, GError **error)
{
    const SQLWCHAR *at = (const SQLWCHAR *)value->data, *end = at + value->size / sizeof *at;
    char *text = arena_alloc(&cursor->arena, (end - at) * 3 + 1), *next = text;
    for (; at < end; at++) {
        gunichar character = *at;
        if ((character & 0xfc00) == 0xd800 && at + 1 < end && (at[1] & 0xfc00) == 0xdc00)
            character = 0x10000 + ((character & 0x3ff) << 10 | (*++at & 0x3ff));
        if (!g_unichar_validate(character))
            return error_set(error, ERROR_FAILED, "column %s holds text that is not valid Unicode",
                             slot->name);
        next += g_unichar_to_utf8(character, next);
    }
    *next = '\0';
    *value = value_of(text, next - text);
    return true;
}

static bool finish_value(OdbcCursor *cursor, const Slot *slot, Value *value, GError **error)
{
    if (slot->form == SQL_C_DOUBLE) {
        double number;
        memcpy(&number, value->data, sizeof number);
        *value = value_of_float(&cursor->arena, number);
    }
    return slot->form != SQL_C_WCHAR || narrow(cursor, slot, value, error);
}

static bool fits(const Slot *slot, SQLLEN size)
{
    return size == SQL_NULL_DATA || (size >= 0 && size + slot->end <= slot->stride);
}

/* A warning does not say which column was cut off, so the sizes are looked at first. */
static bool step(OdbcCursor *cursor, GError **error)
{
    cursor->fetched = !cursor->in_blocks;
    SQLRETURN code = SQLFetch(cursor->statement);
    if ((cursor->ended = code == SQL_NO_DATA))
        return true;
    if (!SQL_SUCCEEDED(code))
        return fail(cursor, error);
    if (!cursor->fetched || cursor->fetched > cursor->capacity)
        return error_set(error, ERROR_FAILED, "the ODBC driver does not say how many rows it gave");
    for (size_t row = 0; row < cursor->fetched; row++) {
        if (cursor->states && cursor->states[row] == SQL_ROW_ERROR)
            return fail(cursor, error);
        for (const Slot *slot = cursor->slots; slot < cursor->slots + cursor->width; slot++)
            if (slot->data && !fits(slot, slot->sizes[row]))
                return error_set(error, ERROR_FAILED,
                                 "column %s holds a value that is longer than its type allows, and "
                                 "the ODBC driver would cut it off",
                                 slot->name);
    }
    return odbc_check(cursor->odbc, cursor->statement, code, error);
}

/* Outside a block, the next row overwrites the buffer. */
static bool take_bound(OdbcCursor *cursor, const Slot *slot, size_t row, Value *value,
                       GError **error)
{
    SQLLEN size = slot->sizes[row];
    const char *data = slot->data + row * slot->stride;
    if (size == SQL_NULL_DATA) {
        *value = NULL_VALUE;
        return true;
    }
    *value = value_of(cursor->in_blocks ? data : arena_copy(&cursor->arena, data, size + slot->end),
                      size);
    return finish_value(cursor, slot, value, error);
}

static bool fetch_block(OdbcCursor *cursor, size_t *count, GError **error)
{
    if (!step(cursor, error))
        return false;
    *count = cursor->ended ? 0 : cursor->fetched;
    Value *value = cursor->rows;
    for (size_t row = 0; row < *count; row++)
        for (const Slot *slot = cursor->slots; slot < cursor->slots + cursor->width; slot++)
            if (!take_bound(cursor, slot, row, value++, error))
                return false;
    return true;
}

/* A driver that will not split a character ends a piece of text early, which only its NUL shows.
 * The buffer's last bytes held UNWRITTEN. */
static size_t piece_size(const Slot *slot, const char *piece, size_t room)
{
    size_t written = room + slot->end;
    while (slot->end && written > room + slot->end - CHARACTER_BYTES &&
           piece[written - 1] == UNWRITTEN)
        written--;
    return written < room + slot->end && !piece[written - 1] ? written - slot->end : room;
}

/* Each call says how much was left before it, if the driver knows. */
static bool read_pieces(OdbcCursor *cursor, unsigned column, Value *value, GError **error)
{
    const Slot *slot = &cursor->slots[column];
    GString *pieces = cursor->pieces;
    size_t held = 0;
    for (size_t room = PIECE_BYTES;;) {
        if (held + room > VALUE_LIMIT)
            return error_set(error, ERROR_FAILED, "column %s holds a value of more than 1 GB",
                             slot->name);
        if (pieces->len < held + room + slot->end + 1)
            g_string_set_size(pieces, held + room + slot->end + 1);
        char *piece = pieces->str + held;
        memset(piece + room + slot->end - CHARACTER_BYTES, UNWRITTEN, CHARACTER_BYTES);
        SQLLEN left = 0;
        SQLRETURN code = SQLGetData(cursor->statement, column + 1, slot->form, piece,
                                    (SQLLEN)(room + slot->end), &left);
        if (code == SQL_NO_DATA && held)
            return error_set(error, ERROR_FAILED, "the ODBC driver cut off a value of column %s",
                             slot->name);
        bool last = left == SQL_NULL_DATA || (left != SQL_NO_TOTAL && (size_t)left <= room);
        if (code != SQL_NO_DATA && (last || !SQL_SUCCEEDED(code)) &&
            !odbc_check(cursor->odbc, cursor->statement, code, error))
            return error_context(error, "column %s", slot->name);
        if (left == SQL_NULL_DATA) {
            *value = NULL_VALUE;
            return true;
        }
        size_t size = last ? (size_t)left : piece_size(slot, piece, room);
        held += size;
        if (last)
            break;
        room = left == SQL_NO_TOTAL ? MIN(2 * room, BLOCK_BYTES) : left - size + CHARACTER_BYTES;
    }
    pieces->str[held] = '\0';
    *value = value_of(arena_copy(&cursor->arena, pieces->str, held + 1), held);
    return finish_value(cursor, slot, value, error);
}

static bool fetch_singly(OdbcCursor *cursor, size_t *count, GError **error)
{
    for (; *count < cursor->capacity && cursor->arena.size < BATCH_BYTES; ++*count) {
        if (!step(cursor, error))
            return false;
        if (cursor->ended)
            break;
        Value *row = cursor->rows + *count * cursor->width;
        for (unsigned i = 0; i < cursor->width; i++) {
            const Slot *slot = &cursor->slots[i];
            if (!(slot->data ? take_bound(cursor, slot, 0, &row[i], error)
                             : read_pieces(cursor, i, &row[i], error)))
                return false;
        }
    }
    return true;
}

bool odbc_cursor_fetch(OdbcCursor *cursor, Value **rows, size_t *count, GError **error)
{
    OdbcConnection *odbc = cursor->odbc;
    *rows = cursor->rows = cursor->rows ?: g_new(Value, cursor->capacity * cursor->width + 1);
    *count = 0;
    arena_reset(&cursor->arena);
    if (cursor->ended || !cursor->width)
        return true;
    bool ok = ODBC_WATCHED(odbc, cursor->statement,
                           (cursor->in_blocks ? fetch_block : fetch_singly)(cursor, count, error));
    /* To some drivers, a result that was cancelled has simply ended. */
    return ok && stop_check(odbc->base.stop, error);
}

static OdbcCursor *cursor_new(OdbcConnection *odbc)
{
    OdbcCursor *cursor = g_new(OdbcCursor, 1);
    *cursor = (OdbcCursor){.odbc = odbc, .capacity = BLOCK_ROWS, .pieces = g_string_new(NULL)};
    return cursor;
}

static OdbcCursor *start(OdbcCursor *new, const char *sql, OdbcParameters parameters,
                         const OdbcField *fields, GError **error)
{
    g_autoptr(OdbcCursor) cursor = new;
    OdbcConnection *odbc = cursor->odbc;
    cursor->statement = odbc_statement_new(odbc, error);
    return cursor->statement &&
                   odbc_statement_run(odbc, cursor->statement, sql, parameters, &cursor->bindings,
                                      error) &&
                   describe(cursor, fields, odbc->dialect->wide, error) &&
                   (odbc->dialect->loose_widths || bind_columns(cursor, error))
               ? g_steal_pointer(&cursor)
               : NULL;
}

OdbcCursor *odbc_cursor_start(OdbcConnection *odbc, const char *sql, OdbcParameters parameters,
                              const OdbcField *fields, GError **error)
{
    return start(cursor_new(odbc), sql, parameters, fields, error);
}

OdbcCursor *odbc_cursor_open(OdbcConnection *odbc, const char *sql, const char *const *parameters,
                             const OdbcField *fields, GError **error)
{
    OdbcCursor *cursor = cursor_new(odbc);
    return start(cursor, sql, odbc_text_parameters(parameters, &cursor->lasting), fields, error);
}

unsigned odbc_cursor_width(const OdbcCursor *cursor)
{
    return cursor->width;
}

const char *odbc_cursor_name(const OdbcCursor *cursor, unsigned column)
{
    return cursor->slots[column].name;
}

OdbcForm odbc_cursor_form(const OdbcCursor *cursor, unsigned column)
{
    return cursor->slots[column].field.form;
}

void odbc_cursor_close(OdbcCursor *cursor)
{
    if (!cursor)
        return;
    g_clear_pointer(&cursor->statement, odbc_statement_free);
    odbc_bindings_clear(&cursor->bindings);
    arena_clear(&cursor->lasting);
    arena_clear(&cursor->arena);
    g_string_free(cursor->pieces, TRUE);
    g_free(cursor->rows);
    g_free(cursor);
}

/* Names go into SQL as narrow text, so they come back that way. */
GPtrArray *odbc_collect(OdbcConnection *odbc, SQLHSTMT statement, GError **error)
{
    g_autoptr(OdbcCursor) cursor = cursor_new(odbc);
    g_autoptr(GPtrArray) rows = rows_new();
    cursor->statement = statement;
    Value *values;
    size_t count = 1;
    bool ok = describe(cursor, NULL, false, error);
    while (ok && count && (ok = odbc_cursor_fetch(cursor, &values, &count, error))) {
        for (size_t i = 0; i < count; i++) {
            char **row = g_new0(char *, cursor->width + 1);
            for (unsigned j = 0; j < cursor->width; j++, values++)
                row[j] = g_strdup(values->size ? values->data : "");
            g_ptr_array_add(rows, row);
        }
    }
    cursor->statement = NULL;
    return ok ? g_steal_pointer(&rows) : NULL;
}
