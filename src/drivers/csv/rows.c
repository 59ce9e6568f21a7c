#include "drivers/csv/rows.h"

#include "base/log.h"
#include "drivers/csv/field.h"

enum {
    BATCH_BYTES = 128 * 1024,
    BATCH_VALUES = 8192,
    SHOWN_BYTES = 60,
};

typedef struct {
    const CsvLayout *layout;
    const CsvOptions *options;
    const ValueCheck *checks;
    Value marker;
    bool may_be_empty; /* the table takes a row of empty fields */
    Arena arena;
    uint64_t rows, line;

    uint64_t first_empty, empties; /* the empty records since the last row */
    bool quotes_all;               /* so far, so that only "" can stand for NULL */
    uint64_t first_quoted_null;
    bool has_decimal_point;
    GError *doubt; /* holds unless the file proves to have those */
} Rows;

static bool spells(Value text, const char *word)
{
    return value_equal(text, value_of_text(word));
}

static bool fail_on_field(const Rows *rows, const Column *column, Value text, CsvFault fault,
                          GError **error)
{
    g_autoptr(GString) shown = g_string_new(NULL);
    value_append_literal(shown, KIND_TEXT, text, SHOWN_BYTES);
    csv_reader_fail(rows->layout->reader, error, "%s in column %s (%s): %s", shown->str,
                    column->name, *column->type ? column->type : "no type", fault.cause);
    return fault.hint && error_hint(error, "%s", fault.hint);
}

/* Where commas are decimal marks, they are seldom delimiters. */
static void watch_points(Rows *rows, const Column *column, Value text)
{
    PointUse use = csv_point_use(text);
    rows->has_decimal_point = use == POINT_DECIMAL;
    if (use == POINT_DOUBTFUL && !rows->doubt &&
        (rows->layout->delimiter != ',' || column->kind == KIND_INTEGER))
        fail_on_field(rows, column, text,
                      (CsvFault){"its point may be a decimal mark, or separate thousands",
                                 "add --decimal-mark point, or --decimal-mark comma"},
                      &rows->doubt);
}

static bool is_number(const Column *column)
{
    return column->kind == KIND_INTEGER || column->kind == KIND_FLOAT ||
           column->kind == KIND_DECIMAL;
}

static bool has_label(const Column *column, Value text)
{
    return column->kind == KIND_ENUM && column->labels && !fit_label(column, NULL, &text);
}

/* A text column that cannot be NULL leaves an empty field only one meaning. */
static CsvFault read_field(Rows *rows, unsigned slot, CsvField field, Value *value)
{
    const CsvOptions *options = rows->options;
    const Column *column = &rows->layout->table->columns[slot];
    bool whole = csv_takes_any_text(column) || has_label(column, field.text) ||
                 (field.quoted && column->kind >= KIND_JSON && field.text.size);
    Value text = *value = whole ? field.text : csv_trim(field.text);
    bool marked = (!field.quoted || !whole) && value_equal(text, rows->marker);
    if (rows->quotes_all && whole && !text.size && !column->not_null) {
        rows->first_quoted_null = rows->first_quoted_null ?: rows->line;
        marked = true;
    }
    if (text.size ? marked : !whole || (marked && !column->not_null)) {
        *value = NULL_VALUE;
        if (!column->not_null)
            return (CsvFault){0};
        return (CsvFault){"the column cannot be NULL",
                          column->default_kind
                              ? "to give every row its default, add --exclude-column and its name"
                              : NULL};
    }
    if (!options->null_as && !field.quoted && (spells(text, "\\N") || spells(text, "NULL")))
        return (CsvFault){"it may stand for NULL",
                          "give it to --null-as if it does, or else add --null-as ''"};
    if (is_number(column) && !options->decimal_mark && !rows->has_decimal_point)
        watch_points(rows, column, text);
    CsvFault fault = column->kind == KIND_TEXT
                         ? (CsvFault){0}
                         : csv_field_read(options, column, &rows->arena, value);
    if (!fault.cause && rows->checks[slot])
        fault = (CsvFault){rows->checks[slot](column, &rows->arena, value), NULL};
    if (!fault.cause && value->data >= field.text.data &&
        value->data <= field.text.data + field.text.size)
        *value = value_copy(&rows->arena, *value);
    return fault;
}

static bool fail_on_width(const Rows *rows, const CsvRecord *record, GError **error)
{
    const CsvLayout *layout = rows->layout;
    csv_reader_fail(layout->reader, error,
                    "it has %zu field%s, but line %" G_GUINT64_FORMAT " has %zu", record->count,
                    record->count == 1 ? "" : "s", layout->first.line, layout->width);
    return error_hint(
        error, record->count > layout->width
                   ? "a value that holds the delimiter goes in quotes; --delimiter names another"
                   : "mend or remove the line; the file may have been cut short");
}

static bool is_all_quoted(const CsvRecord *record)
{
    for (size_t i = 0; i < record->count; i++)
        if (!record->fields[i].quoted)
            return false;
    return true;
}

static bool watch_quotes(Rows *rows, const CsvRecord *record, GError **error)
{
    rows->line = record->line;
    rows->quotes_all = rows->quotes_all && is_all_quoted(record);
    return rows->quotes_all || !rows->first_quoted_null ||
           csv_reader_fail_at(
               rows->layout->reader, rows->first_quoted_null, error,
               "\"\" may be NULL or empty text, as only some lines quote every field") ||
           error_hint(error, "add --null-as '' for empty text, or else remove the quotes");
}

static bool read_row(Rows *rows, const CsvRecord *record, Value *row, GError **error)
{
    const CsvLayout *layout = rows->layout;
    if (!watch_quotes(rows, record, error))
        return false;
    for (size_t i = layout->width; i < record->count; i++)
        if (csv_trim(record->fields[i].text).size)
            return fail_on_width(rows, record, error);
    for (size_t i = record->count; i < layout->width; i++)
        if (layout->slots[i] != SLOT_EMPTY)
            return fail_on_width(rows, record, error);
    for (size_t i = 0; i < MIN(record->count, layout->width); i++) {
        int slot = layout->slots[i];
        CsvField field = record->fields[i];
        if (!csv_check_encoding(layout->reader, record, i, error))
            return false;
        if (slot == SLOT_EMPTY && csv_trim(field.text).size)
            return csv_reader_fail(layout->reader, error, "field %zu has a value, but no column",
                                   i + 1) ||
                   error_hint(error, "name it in the header, or add --exclude-column %zu", i + 1);
        if (slot < 0)
            continue;
        while (layout->padded && i && !field.quoted && field.text.size && *field.text.data == ' ')
            field.text = value_of(field.text.data + 1, field.text.size - 1);
        CsvFault fault = read_field(rows, slot, field, &row[slot]);
        if (fault.cause)
            return fail_on_field(rows, &layout->table->columns[slot], field.text, fault, error);
    }
    return true;
}

/* "Total", some numbers, and nothing else. */
static bool looks_like_total(const Rows *rows, const CsvRecord *record)
{
    static const char *const words[] = {"total", "totals", "subtotal", "grand total", "sum"};
    const CsvLayout *layout = rows->layout;
    Value label = csv_trim(record->fields[0].text);
    bool named = false, summed = false;
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        named |= label.size == strlen(words[i]) &&
                 !g_ascii_strncasecmp(label.data, words[i], label.size);
    for (size_t i = 1; named && i < MIN(record->count, layout->width); i++) {
        if (layout->slots[i] < 0 || !csv_trim(record->fields[i].text).size)
            continue;
        summed = is_number(&layout->table->columns[layout->slots[i]]);
        named = summed;
    }
    return named && summed && rows->rows;
}

/* In a file of one column, a quoted field and spaces are values. */
static bool is_empty(const Rows *rows, const CsvRecord *record)
{
    const CsvField *first = record->fields;
    return rows->layout->width == 1 && rows->may_be_empty && record->count == 1
               ? !first->text.size && !first->quoted
               : csv_record_is_empty(record);
}

/* Empty records that could be rows are passed over only at the end, where spreadsheets leave them.
 */
static bool judge_record(Rows *rows, const CsvRecord *record, bool *wanted, GError **error)
{
    const CsvOptions *options = rows->options;
    const CsvReader *reader = rows->layout->reader;
    if (is_empty(rows, record)) {
        bool possible = record->count >= rows->layout->table->column_count &&
                        (record->count > 1 || rows->layout->width == 1);
        *wanted = possible && options->empty_rows == ROWS_KEEP;
        if (possible && rows->may_be_empty && !options->empty_rows && !rows->empties++)
            rows->first_empty = record->line;
        return true;
    }
    if (rows->empties)
        return csv_reader_fail_at(reader, rows->first_empty, error,
                                  "it may be a gap, or a row without values") ||
               error_hint(error, "add --empty-rows skip, or --empty-rows keep");
    *wanted = options->total_rows == ROWS_KEEP || !looks_like_total(rows, record);
    return *wanted || options->total_rows == ROWS_SKIP ||
           csv_reader_fail(reader, error, "it may be a row, or the total of those above") ||
           error_hint(error, "add --total-rows skip, or --total-rows keep");
}

static bool read_all(Rows *rows, RowSink *sink, GError **error)
{
    const CsvLayout *layout = rows->layout;
    size_t width = layout->table->column_count, capacity = BATCH_VALUES / (width + 1) + 1,
           count = 0;
    g_autofree Value *values = g_new(Value, capacity * width);
    CsvRecord record = layout->first;
    if (layout->header && !csv_reader_next(layout->reader, &record, error))
        return false;
    while (record.count) {
        bool wanted = false;
        if (!judge_record(rows, &record, &wanted, error) ||
            (wanted && !read_row(rows, &record, values + count++ * width, error)) ||
            !csv_reader_next(layout->reader, &record, error))
            return false;
        rows->rows += wanted;
        if (!count || (record.count && count < capacity && rows->arena.size < BATCH_BYTES))
            continue;
        if (!sink->rows(sink, values, count, rows->arena.size, error))
            return false;
        arena_reset(&rows->arena);
        count = 0;
    }
    return !rows->doubt || rows->has_decimal_point || error_pass(error, &rows->doubt);
}

bool csv_rows_read(const CsvLayout *layout, const CsvOptions *options, const ValueCheck *checks,
                   RowSink *sink, uint64_t *count, GError **error)
{
    const char *marker = options->null_as ?: "";
    Rows rows = {layout, options, checks, value_of_text(marker), .may_be_empty = true};
    for (unsigned i = 0; i < layout->table->column_count; i++) {
        const Column *column = &layout->table->columns[i];
        rows.quotes_all |= layout->header || is_number(column);
        rows.may_be_empty &=
            !table_is_key(layout->table, i) && (!column->not_null || csv_takes_any_text(column));
    }
    rows.quotes_all &= !options->null_as && is_all_quoted(&layout->first);
    bool ok = read_all(&rows, sink, error);
    if (ok && rows.first_quoted_null)
        log_info("note: every field is quoted, so \"\" was taken for NULL; --null-as '' makes it "
                 "empty text");
    if (ok && rows.empties)
        log_info("note: passed over the empty rows from line %" G_GUINT64_FORMAT
                 " on; --empty-rows keep loads them",
                 rows.first_empty);
    *count = rows.rows;
    g_clear_error(&rows.doubt);
    arena_clear(&rows.arena);
    return ok;
}
