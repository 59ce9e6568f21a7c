/* The table of parameters, and the manual's list of them. */
#include "plan/parameters/parameter.h"

#define MANUAL SOURCE_FOLDER "/docs/parameter-files.md"
#define HEADING "## The parameters\n"

static void append_cell(GString *out, const char *text)
{
    g_autoptr(GString) cell = g_string_new(text);
    g_string_replace(cell, "|", "\\|", 0);
    g_string_append_printf(out, " %s |", cell->str);
}

static void append_row(GString *out, const char *place, const Parameter *row, const char *opening)
{
    g_autoptr(GString) form = g_string_new(row->keywords);
    g_string_replace(form, " ", "`, `", 0);
    bool shows_usage = *row->usage && row->treatment == PARAMETER_HONOURED;
    g_autofree char *quoted = g_strconcat("`", form->str, shows_usage ? " " : "",
                                          shows_usage ? row->usage : "", "`", NULL);
    g_autofree char *text = g_strconcat(opening, row->text, ".", NULL);
    if (!g_str_has_prefix(text, "lockstep"))
        *text = g_ascii_toupper(*text);
    g_string_append_c(out, '|');
    append_cell(out, quoted);
    append_cell(out, place);
    append_cell(out, text);
    g_string_append_c(out, '\n');
}

static void append_options(GString *out, const Parameter *first)
{
    static const char *const openings[] = {"", "No effect: ", "Refused: "};
    g_autoptr(GString) parents = g_string_new(NULL);
    for (const Parameter *row = parameter_table; row->keywords; row++) {
        if (row->options == first->options && row < first)
            return;
        if (row->options == first->options)
            g_string_append_printf(parents, "%s%s", parents->len ? " " : "", row->keywords);
    }
    g_string_replace(parents, " ", ", ", 0);
    g_string_append(parents, first->treatment == PARAMETER_NOTICE ? " in an Extract" : "");
    for (const Parameter *option = first->options; option->keywords; option++)
        append_row(out, parents->str, option, openings[option->treatment]);
}

static GString *make_list(void)
{
    static const char *const headings[] = {
        "Honoured\n\nThe files of `sync` take only those marked so.\n\n| Parameter | Files | "
        "Meaning",
        "Accepted with a notice\n\n| Parameter | Files | Why it has no effect",
        "Refused\n\n| Parameter | Files | Instead"};
    GString *out = g_string_new(HEADING);
    for (Treatment treatment = 0; treatment <= PARAMETER_REFUSED; treatment++) {
        g_string_append_printf(out, "\n### %s |\n|---|---|---|\n", headings[treatment]);
        for (const Parameter *row = parameter_table; row->keywords; row++) {
            g_autofree char *files = parameter_files(row);
            g_autofree char *place = g_strconcat(
                files, (row->traits & (FOR_SYNC | ONLY_SYNC)) == FOR_SYNC ? "; `sync`" : "", NULL);
            if (row->treatment == treatment)
                append_row(out, place, row, "");
        }
    }
    g_string_append(out, "\n### Options\n\n| Option | After | Meaning |\n|---|---|---|\n");
    for (const Parameter *row = parameter_table; row->keywords; row++)
        if (row->options)
            append_options(out, row);
    return out;
}

/* With LOCKSTEP_WRITE_DOCS set, it rewrites the list first. */
static void test_manual_lists_the_table(void)
{
    g_autofree char *manual = NULL;
    g_assert_true(g_file_get_contents(MANUAL, &manual, NULL, NULL));
    const char *list = strstr(manual, HEADING);
    g_assert_nonnull(list);
    g_autoptr(GString) expected = g_string_prepend_len(make_list(), manual, list - manual);
    if (g_getenv("LOCKSTEP_WRITE_DOCS"))
        g_assert_true(g_file_set_contents(MANUAL, expected->str, -1, NULL));
    else if (strcmp(manual, expected->str) != 0)
        g_test_fail_printf("%s differs from the table: run this with LOCKSTEP_WRITE_DOCS=1",
                           MANUAL);
}

/* No row hides another, and none that is honoured does nothing. */
static void test_every_row_counts(void)
{
    for (const Parameter *row = parameter_table; row->keywords; row++) {
        g_auto(GStrv) words = g_strsplit(row->keywords, " ", -1);
        for (char **word = words; *word; word++) {
            for (FileKind kind = 0; kind <= FILE_DEFGEN; kind++)
                g_assert_true(!(row->traits & (1U << kind)) ||
                              parameter_find(*word, kind, NULL) == row);
            g_autofree char *help = parameter_help(*word);
            g_assert_nonnull(strstr(help, *word));
        }
        g_assert_true(row->treatment != PARAMETER_HONOURED || row->read || row->options ||
                      row->traits & IS_COMMENT);
        for (const Parameter *option = row->options; option && option->keywords; option++)
            g_assert_true((option->treatment == PARAMETER_HONOURED) == (option->read != NULL));
    }
    g_assert_null(parameter_help("nothing"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/vocabulary/manual-lists-the-table", test_manual_lists_the_table);
    g_test_add_func("/vocabulary/every-row-counts", test_every_row_counts);
    return g_test_run();
}
