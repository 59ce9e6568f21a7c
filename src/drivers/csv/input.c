#include "drivers/csv/input.h"

#include <errno.h>

enum {
    BLOCK_BYTES = 256 * 1024,
    GROWTH = 12 /* a byte of TSCII can be four characters */
};

struct CsvInput {
    FILE *file, *stream;
    bool converts;
    GIConv converter;
    GString *raw;  /* read, and not yet converted */
    GString *text; /* to be served, from `served` on */
    size_t served;
};

static void read_block(CsvInput *input, GString *block)
{
    size_t kept = block->len;
    g_string_set_size(block, kept + BLOCK_BYTES);
    g_string_truncate(block, kept + fread(block->str + kept, 1, BLOCK_BYTES, input->file));
}

static void convert_block(CsvInput *input)
{
    char *from = input->raw->str;
    gsize left = input->raw->len, room = (left + 1) * GROWTH;
    char *to = g_string_set_size(input->text, room)->str;
    bool failed = g_iconv(input->converter, &from, &left, &to, &room) == (gsize)-1;
    if (failed && (errno != EINVAL || feof(input->file))) {
        *to++ = '\xff';
        left = 0;
    }
    if (feof(input->file))
        g_iconv(input->converter, NULL, NULL, &to, &room);
    g_string_truncate(input->text, to - input->text->str);
    g_string_erase(input->raw, 0, (gssize)(input->raw->len - left));
    input->served = 0;
}

static ssize_t serve(void *cookie, char *buffer, size_t size)
{
    CsvInput *input = cookie;
    if (input->served == input->text->len && input->converts) {
        read_block(input, input->raw);
        convert_block(input);
    }
    size_t count = MIN(size, input->text->len - input->served);
    memcpy(buffer, input->text->str + input->served, count);
    input->served += count;
    if (!count && !input->converts)
        count = fread(buffer, 1, size, input->file);
    return ferror(input->file) ? -1 : (ssize_t)count;
}

static bool starts_with(const GString *text, const char *start, size_t size)
{
    return text->len >= size && memcmp(text->str, start, size) == 0;
}

static bool choose_encoding(CsvInput *input, const char *path, const char *encoding, GError **error)
{
    static const struct {
        const char *start;
        size_t size;
        const char *encoding, *format;
    } marks[] = {
        {"\xef\xbb\xbf", 3, "UTF-8", NULL},
        {"\xff\xfe\0\0", 4, "UTF-32LE", NULL},
        {"\0\0\xfe\xff", 4, "UTF-32BE", NULL},
        {"\xff\xfe", 2, "UTF-16LE", NULL},
        {"\xfe\xff", 2, "UTF-16BE", NULL},
        {"PK\3\4", 4, NULL, "a workbook or a ZIP archive"},
        {"\xd0\xcf\x11\xe0", 4, NULL, "a workbook"},
        {"\x1f\x8b", 2, NULL, "compressed with gzip"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++) {
        if (!starts_with(input->raw, marks[i].start, marks[i].size))
            continue;
        if (marks[i].format) {
            error_set(error, ERROR_FAILED, "%s is %s, not CSV", path, marks[i].format);
            return error_hint(error, "unpack it, or save it as CSV");
        }
        g_string_erase(input->raw, 0, (gssize)marks[i].size);
        encoding = marks[i].encoding;
        break;
    }
    if (!encoding && memchr(input->raw->str, 0, MIN(input->raw->len, 4))) {
        error_set(error, ERROR_FAILED, "%s, line 1: the text is not UTF-8, and may be UTF-16",
                  path);
        return error_hint(error, "name its encoding, as in --encoding UTF-16%s",
                          *input->raw->str ? "LE" : "BE");
    }
    if (!encoding || g_ascii_strcasecmp(encoding, "UTF-8") == 0)
        return true;
    input->converter = g_iconv_open("UTF-8", encoding);
    input->converts = (intptr_t)input->converter != -1;
    return input->converts ||
           error_set(error, ERROR_USAGE, "there is no encoding \"%s\"; `iconv -l` lists them",
                     encoding);
}

CsvInput *csv_input_open(const char *path, const char *encoding, GError **error)
{
    g_autoptr(CsvInput) input = g_new(CsvInput, 1);
    *input = (CsvInput){.raw = g_string_new(NULL), .text = g_string_new(NULL)};
    input->file = g_str_equal(path, "-") ? stdin : fopen(path, "re");
    if (input->file)
        read_block(input, input->raw);
    if (!input->file || ferror(input->file)) {
        error_set_errno(error, "cannot read %s", path);
        return NULL;
    }
    if (!choose_encoding(input, path, encoding, error))
        return NULL;
    if (input->converts)
        convert_block(input);
    else
        g_string_append_len(input->text, input->raw->str, (gssize)input->raw->len);
    input->stream = fopencookie(input, "r", (cookie_io_functions_t){.read = serve});
    return g_steal_pointer(&input);
}

void csv_input_free(CsvInput *input)
{
    if (input->stream)
        fclose(input->stream);
    if (input->file && input->file != stdin)
        fclose(input->file);
    if (input->converts)
        g_iconv_close(input->converter);
    g_string_free(input->raw, TRUE);
    g_string_free(input->text, TRUE);
    g_free(input);
}

Value csv_input_head(const CsvInput *input)
{
    return value_of(input->text->str + input->served, input->text->len - input->served);
}

bool csv_input_skip_line(CsvInput *input)
{
    const char *start = input->text->str + input->served, *end = strpbrk(start, "\r\n");
    if (end)
        input->served += end - start + (g_str_has_prefix(end, "\r\n") ? 2 : 1);
    return end;
}

FILE *csv_input_stream(CsvInput *input)
{
    return input->stream;
}
