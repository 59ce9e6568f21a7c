#include "drivers/csv/layout.h"

#include "base/log.h"
#include "drivers/csv/field.h"
#include "drivers/csv/finder.h"
#include "model/fit.h"
#include "model/report.h"

#define DELIMITERS ",;\t|"

enum {
    RECORDS_SURVEYED = 30,
    RECORD_BYTES = 1 << 30,
    SHOWN_BYTES = 60,
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

bool csv_record_is_empty(const CsvRecord *record)
{
    for (size_t i = 0; i < record->count; i++)
        if (csv_trim(record->fields[i].text).size)
            return false;
    return true;
}

bool csv_check_encoding(const CsvReader *reader, const CsvRecord *record, size_t field,
                        GError **error)
{
    g_auto(Arena) arena = {0};
    Value text = record->fields[field].text;
    return !fit_utf8(true, &arena, &text) ||
           csv_reader_fail(reader, error, "field %zu is not text in the expected encoding",
                           field + 1) ||
           error_hint(error, "UTF-8 is the default; name another, as in --encoding windows-1252");
}

static bool check_skipped(const CsvFinder *finder, const CsvLayout *layout, GError **error)
{
    for (char **word = finder->options->skipped_columns; word && *word; word++) {
        bool found = false;
        for (size_t i = 0; i < layout->first.count; i++)
            found |= csv_names_field(*word, layout->header ? &layout->first : NULL, i);
        if (!found)
            return csv_reader_fail(layout->reader, error,
                                   "--exclude-column %s is no field's name or number", *word);
    }
    return true;
}

/* What the head looks like with one delimiter. */
typedef struct {
    char delimiter;
    size_t fields;  /* of its first record */
    unsigned names; /* among those */
    bool fits;      /* it has a field for each column */
    unsigned most_names;
    uint64_t header_line; /* of the record that has those */
} Survey;

static CsvSyntax syntax_with(char delimiter, uint64_t lines_before)
{
    return (CsvSyntax){delimiter, .bare_quotes = true, .spaced_quotes = true,
                       .record_limit = RECORD_BYTES, .lines_before = lines_before};
}

static Survey survey(const CsvFinder *finder, Value head, char delimiter, uint64_t lines_before)
{
    Survey found = {.delimiter = delimiter};
    g_autoptr(FILE) file = head.size ? fmemopen((char *)head.data, head.size, "r") : NULL;
    if (!file)
        return found;
    g_autoptr(CsvReader) reader = csv_reader_new(file, "", syntax_with(delimiter, lines_before));
    CsvRecord record;
    for (int i = 0; i < RECORDS_SURVEYED && csv_reader_next(reader, &record, NULL) && record.count;
         i++) {
        unsigned names = csv_count_names(finder, &record);
        if (!found.fields && !csv_record_is_empty(&record))
            found = (Survey){delimiter, record.count,
                             names,     csv_positional_table(finder, &record) != NULL,
                             0,         0};
        if (names > found.most_names) {
            found.most_names = names;
            found.header_line = record.line;
        }
    }
    return found;
}

static int compare_surveys(const Survey *a, const Survey *b, bool by_names)
{
    int names = by_names ? (int)a->most_names - (int)b->most_names : 0;
    return names ?: a->fits - b->fits ?: (int)a->fields - (int)b->fields;
}

/* The delimiter that gives the table's names, or else its number of columns. */
static bool choose_delimiter(const CsvFinder *finder, Value head, char given, uint64_t lines_before,
                             Survey *best, GError **error)
{
    const char *candidates = given ? (char[]){given, '\0'} : DELIMITERS;
    bool by_names = !finder->options->no_header;
    unsigned fitting = 0;
    for (const char *at = candidates; *at; at++) {
        Survey found = survey(finder, head, *at, lines_before);
        fitting += found.fits && found.fields > 1;
        if (at == candidates || compare_surveys(&found, best, by_names) > 0)
            *best = found;
    }
    if (fitting < 2 || (by_names && best->most_names > 1))
        return true;
    error_set(error, ERROR_FAILED,
              "%s, line %" G_GUINT64_FORMAT ": more than one character could be the delimiter",
              finder->name, lines_before + 1);
    return error_hint(error, "name it, as in --delimiter ';'");
}

/* Only a field that is a number, a date or the like shows that a record is not a header. */
static bool looks_like_row(const CsvFinder *finder, const CsvRecord *record)
{
    const Table *table = csv_positional_table(finder, record);
    g_auto(Arena) arena = {0};
    for (size_t i = 0, at = 0; table && i < record->count && at < table->column_count; i++) {
        if (csv_is_skipped(finder, NULL, i))
            continue;
        const Column *column = &table->columns[at++];
        Value value = csv_trim(record->fields[i].text);
        if (value.size && !csv_takes_any_text(column) && column->kind < KIND_ENUM &&
            !csv_field_read(finder->options, column, &arena, &value).cause)
            return true;
    }
    return false;
}

static char *list_columns(const Table *table)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (unsigned i = 0; i < table->column_count; i++)
        g_ptr_array_add(names, (char *)table->columns[i].name);
    return strings_summary(names, RECORDS_SURVEYED);
}

static bool decide_header(const CsvFinder *finder, const Survey *survey, CsvLayout *layout,
                          GError **error)
{
    const CsvOptions *options = finder->options;
    const CsvRecord *first = &layout->first;
    unsigned names = csv_count_names(finder, first);
    layout->header = options->header || (!options->no_header && names);
    if (options->header || options->no_header)
        return true;
    if (survey->most_names > MAX(names, 1)) {
        csv_reader_fail(layout->reader, error,
                        "this is no row, if line %" G_GUINT64_FORMAT " is the header",
                        survey->header_line);
        return error_hint(error,
                          "add --skip-lines %" G_GUINT64_FORMAT ", or if it is a row --no-header",
                          survey->header_line - 1);
    }
    if (names == first->count || looks_like_row(finder, first) != (names > 0) ||
        (!names && !csv_positional_table(finder, first)))
        return true;
    g_autofree char *columns = list_columns(finder->stored);
    csv_reader_fail(layout->reader, error,
                    "this may be a header or a row: it names %s of the columns of %s (%s)",
                    names ? "some" : "none", finder->table->label, columns);
    return error_hint(error, "add --no-header if it is a row, or %s",
                      names ? "--header"
                            : "--skip-lines 1 --no-header if it has other names for those");
}

static bool match_positions(const CsvFinder *finder, CsvLayout *layout, GError **error)
{
    const Table *table = csv_positional_table(finder, &layout->first);
    if (!table) {
        g_autofree char *columns = list_columns(finder->stored);
        csv_reader_fail(layout->reader, error,
                        "it has %zu field%s and no header, but %s has %u columns (%s)",
                        layout->width, layout->width == 1 ? "" : "s", finder->table->label,
                        finder->stored->column_count, columns);
        return error_hint(error, "begin the file with a line of the columns' names; or add "
                                 "--delimiter, --skip-lines N or --exclude-column NUMBER");
    }
    for (size_t i = 0, at = 0; i < layout->width; i++) {
        layout->slots[i] = csv_is_skipped(finder, NULL, i) ? SLOT_SKIPPED
                           : at < table->column_count
                               ? table_find_column(finder->table, table->columns[at++].name)
                               : SLOT_EMPTY;
    }
    return true;
}

/* A name that the table lacks may be a misspelling, unless all its columns have theirs. */
static bool match_names(const CsvFinder *finder, CsvLayout *layout, GError **error)
{
    const CsvRecord *header = &layout->first;
    const Table *table = finder->table;
    g_autofree bool *named = g_new0(bool, table->column_count + 1);
    g_autoptr(GString) unknown = g_string_new(NULL);
    for (size_t i = 0; i < layout->width; i++) {
        Value text = csv_trim(header->fields[i].text);
        bool skipped = csv_is_skipped(finder, header, i);
        int column = skipped ? -1 : csv_find_column(finder, header->fields[i].text);
        layout->slots[i] = column >= 0 ? column : skipped || text.size ? SLOT_SKIPPED : SLOT_EMPTY;
        if (column >= 0 && named[column])
            return csv_reader_fail(layout->reader, error, "the header names column %s twice",
                                   table->columns[column].name) ||
                   error_hint(error, "leave one out, as with --exclude-column %zu", i + 1);
        if (column >= 0)
            named[column] = true;
        else if (!skipped && text.size)
            value_append_literal(g_string_append(unknown, unknown->len ? ", " : ""), KIND_TEXT,
                                 text, SHOWN_BYTES);
    }
    for (unsigned i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        if (named[i] || column->generated)
            continue;
        if (unknown->len)
            return csv_reader_fail(layout->reader, error,
                                   "%s has no column %s, and the file has none for its %s",
                                   table->label, unknown->str, column->name) ||
                   error_hint(error,
                              "correct the header, or leave that out with --exclude-column NAME");
    }
    if (unknown->len)
        log_warning("%s: left out, since %s has no such column: %s", finder->name, table->label,
                    unknown->str);
    return true;
}

/* Turns the slots from the table's columns into those of the file. */
static bool project(const CsvFinder *finder, CsvLayout *layout, GError **error)
{
    g_autofree unsigned *columns = g_new(unsigned, layout->width);
    unsigned count = 0;
    for (size_t i = 0; i < layout->width; i++) {
        int *slot = &layout->slots[i];
        if (*slot >= 0 && finder->table->columns[*slot].generated)
            *slot = SLOT_SKIPPED;
        if (*slot >= 0) {
            columns[count] = *slot;
            *slot = (int)count++;
        }
    }
    layout->table = table_project(finder->table, columns, count);
    return count || csv_reader_fail(layout->reader, error, "no field is for a column of %s",
                                    finder->table->label);
}

/* In a row, only a space before a number or the like shows that spaces mean nothing. */
static bool is_padded(const CsvLayout *layout)
{
    bool shown = false;
    for (size_t i = 1; i < layout->width; i++) {
        const CsvField *field = &layout->first.fields[i];
        if (field->quoted || !field->text.size)
            continue;
        if (*field->text.data != ' ')
            return false;
        int slot = layout->slots[i];
        const Column *column = slot >= 0 ? &layout->table->columns[slot] : NULL;
        shown |= layout->header ? !column || *column->name != ' '
                                : column && !csv_takes_any_text(column);
    }
    return shown;
}

/* The delimiter that Excel's "sep=;" names, or 0. */
static char declared_delimiter(Value head)
{
    const char *line = head.data + (*head.data == '"');
    if (g_ascii_strncasecmp(line, "sep=", strlen("sep=")) != 0)
        return 0;
    const char *mark = line + strlen("sep=");
    bool sound = *mark > 0 && !strchr("\"\r\n", *mark) &&
                 strchr("\r\n", mark[1 + strspn(mark + 1, (char[]){*mark, '"', ' ', '\0'})]);
    return (char)(sound ? *mark : 0);
}

static bool read_first(const CsvFinder *finder, CsvInput *input, CsvLayout *layout, Survey *found,
                       GError **error)
{
    char declared = declared_delimiter(csv_input_head(input));
    unsigned lines = MAX(finder->options->skip_lines, declared ? 1U : 0U);
    for (unsigned i = 0; i < lines; i++)
        if (!csv_input_skip_line(input))
            return error_set(error, ERROR_FAILED,
                             "%s has too few lines, or too long ones, to skip %u", finder->name,
                             lines);
    if (!choose_delimiter(finder, csv_input_head(input),
                          (char)(finder->options->delimiter ?: declared), lines, found, error))
        return false;
    layout->delimiter = found->delimiter;
    layout->reader =
        csv_reader_new(csv_input_stream(input), finder->name, syntax_with(found->delimiter, lines));
    bool keeps_empty = finder->options->no_header && finder->options->empty_rows == ROWS_KEEP;
    do {
        if (!csv_reader_next(layout->reader, &layout->first, error))
            return false;
    } while (layout->first.count && !keeps_empty && csv_record_is_empty(&layout->first));
    for (size_t i = 0; i < layout->first.count; i++)
        if (!csv_check_encoding(layout->reader, &layout->first, i, error))
            return false;
    return layout->first.count || error_set(error, ERROR_FAILED, "%s is empty", finder->name);
}

bool csv_layout_find(CsvLayout *layout, CsvInput *input, const char *name, const Table *table,
                     const CsvOptions *options, GError **error)
{
    g_auto(CsvFinder) finder;
    csv_finder_init(&finder, name, table, options);
    Survey found = {0};
    if (!read_first(&finder, input, layout, &found, error) ||
        !decide_header(&finder, &found, layout, error) || !check_skipped(&finder, layout, error))
        return false;
    layout->width = layout->first.count;
    layout->slots = g_new0(int, layout->width);
    if (!(layout->header ? match_names : match_positions)(&finder, layout, error) ||
        !project(&finder, layout, error))
        return false;
    layout->padded = is_padded(layout);
    return true;
}

void csv_layout_clear(CsvLayout *layout)
{
    g_clear_pointer(&layout->reader, csv_reader_free);
    table_unref(layout->table);
    g_free(layout->slots);
}
