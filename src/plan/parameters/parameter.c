/* Looking things up in the table. */
#include "plan/parameters/parameter.h"

#include "base/intern.h"
#include "base/strings.h"
#include "plan/suggest.h"

enum {
    FILE_KIND_COUNT = FILE_DEFGEN + 1,
    KEYWORD_LIMIT = 64,
};

typedef struct {
    GHashTable *rows[FILE_KIND_COUNT]; /* by keyword */
    GPtrArray *keywords;
} Index;

static gpointer make_index(gpointer data)
{
    Index *index = data;
    index->keywords = g_ptr_array_new();
    for (int kind = 0; kind < FILE_KIND_COUNT; kind++)
        index->rows[kind] = g_hash_table_new(g_str_hash, g_str_equal);
    for (const Parameter *row = parameter_table; row->keywords; row++) {
        g_auto(GStrv) words = g_strsplit(row->keywords, " ", -1);
        for (char **word = words; *word; word++) {
            gpointer keyword = (gpointer)intern(*word);
            bool known = g_hash_table_contains(index->rows[0], keyword);
            if (!known)
                g_ptr_array_add(index->keywords, keyword);
            for (int kind = 0; kind < FILE_KIND_COUNT; kind++)
                if (!known || row->traits & (1U << kind))
                    g_hash_table_insert(index->rows[kind], keyword, (gpointer)row);
        }
    }
    strings_sort(index->keywords);
    g_ptr_array_add(index->keywords, NULL);
    return index;
}

static const Index *get_index(void)
{
    static Index index;
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, make_index, &index);
}

const Parameter *parameter_find(const char *keyword, FileKind kind, const char **spelling)
{
    g_autofree char *capitals = g_ascii_strup(keyword, (gssize)strnlen(keyword, KEYWORD_LIMIT));
    gpointer known = NULL, row = NULL;
    g_hash_table_lookup_extended(get_index()->rows[kind], capitals, &known, &row);
    if (spelling)
        *spelling = known;
    return row;
}

const char *const *parameter_keywords(void)
{
    return (const char *const *)get_index()->keywords->pdata;
}

int keyword_place(const char *keywords, const char *word)
{
    size_t size = strlen(word);
    for (int place = 0; *keywords; place++) {
        size_t length = strcspn(keywords, " ");
        if (length == size && g_ascii_strncasecmp(keywords, word, size) == 0)
            return place;
        keywords += length + (keywords[length] == ' ');
    }
    return -1;
}

const char *parameter_nearest(const Parameter *list, unsigned traits, const char *word)
{
    Nearest nearest = {.typed = word};
    for (const Parameter *row = list; row->keywords; row++) {
        g_auto(GStrv) words =
            g_strsplit(!traits || row->traits & traits ? row->keywords : "", " ", -1);
        for (char **known = words; *known; known++)
            nearest_offer(&nearest, *known, row->treatment, intern(*known));
    }
    return nearest.best;
}

const char *file_kind_name(FileKind kind)
{
    static const char *const names[] = {"Extract", "Replicat", "Manager", "GLOBALS", "DEFGEN"};
    return names[kind];
}

char *parameter_files(const Parameter *parameter)
{
    if ((parameter->traits & IN_ANY) == IN_ANY)
        return g_strdup("any");
    GString *text = g_string_new(NULL);
    for (int kind = 0; kind < FILE_KIND_COUNT; kind++)
        if (parameter->traits & (1U << kind))
            g_string_append_printf(text, "%s%s", text->len ? ", " : "", file_kind_name(kind));
    g_string_append(text, parameter->traits & ONLY_SYNC ? " of `sync` only" : "");
    return g_string_free(text, FALSE);
}

/* Appends the text in lines that fit a terminal. */
static void append_wrapped(GString *out, int indent, const char *text)
{
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    size_t column = 0;
    for (char **word = words; *word; word++) {
        if (column && column + strlen(*word) >= 80) {
            g_string_append_c(out, '\n');
            column = 0;
        }
        size_t start = out->len;
        g_string_append_printf(out, "%*s%s", column ? 1 : indent, "", *word);
        column += out->len - start;
    }
    g_string_append_c(out, '\n');
}

static void append_help(GString *out, int indent, const char *keywords, const Parameter *row)
{
    static const char *const openings[] = {"", "No effect: ", "Not supported: "};
    g_autoptr(GString) form = g_string_new(keywords);
    g_string_replace(form, " ", " | ", 0);
    g_string_append_printf(form, "%s%s", *row->usage ? " " : "", row->usage);
    append_wrapped(out, indent, form->str);
    g_autofree char *text = g_strconcat(openings[row->treatment], row->text, ".", NULL);
    *text = g_ascii_toupper(*text);
    append_wrapped(out, indent + 4, text);
}

char *parameter_help(const char *keyword)
{
    const char *spelling;
    if (!parameter_find(keyword, FILE_EXTRACT, &spelling))
        return NULL;
    GString *out = g_string_new(NULL);
    for (const Parameter *row = parameter_table; row->keywords; row++) {
        if (keyword_place(row->keywords, spelling) < 0)
            continue;
        g_autofree char *files = parameter_files(row);
        g_string_append(out, out->len ? "\n" : "");
        append_help(out, 0, row->treatment == PARAMETER_HONOURED ? row->keywords : spelling, row);
        g_string_append_printf(out, "    Files: %s.\n", files);
        for (const Parameter *option = row->options; option && option->keywords; option++)
            append_help(out, 4, option->keywords, option);
    }
    return g_string_free(out, FALSE);
}
