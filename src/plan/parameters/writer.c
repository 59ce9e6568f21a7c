/* Writes a group as a parameter file. */
#include "base/file.h"
#include "plan/choice.h"

static bool is_printable(const char *value)
{
    for (const char *at = value; *at; at++)
        if (g_ascii_iscntrl(*at))
            return false;
    return g_utf8_validate(value, -1, NULL);
}

static bool needs_quotes(const char *value)
{
    static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-./:@%+~";
    return !*value || value[strspn(value, plain)] || strstr(value, "--") ||
           g_ascii_strcasecmp(value, "USERIDALIAS") == 0;
}

static char *spell_value(const char *value)
{
    if (!needs_quotes(value))
        return g_strdup(value);
    if (is_printable(value))
        return text_enclosed(value, '\'');
    g_autofree char *escaped = g_strescape(value, NULL), *quoted = text_enclosed(escaped, '\'');
    return g_strconcat("E", quoted, NULL);
}

static void append_setting(GString *out, const char *keyword, const char *value)
{
    if (!value)
        return;
    g_autofree char *word = spell_value(value);
    g_string_append_printf(out, "%s %s\n", keyword, word);
}

static void append_columns(GString *out, const char *opening, const GPtrArray *columns)
{
    for (unsigned i = 0; i < columns->len; i++) {
        g_string_append(out, i ? ", " : opening);
        pattern_append(out, columns->pdata[i]);
    }
    if (columns->len)
        g_string_append_c(out, ')');
}

/* Double quotes spare the doubling of those around its text. */
static void append_condition(GString *out, const Rule *rule)
{
    const char *text = rule->condition;
    bool doubled = strchr(text, '\'') && !strchr(text, '"') && is_printable(text);
    g_autofree char *word = doubled ? g_strconcat("\"", text, "\"", NULL) : spell_value(text);
    g_string_append_printf(out, ", %s", word);
    if (rule->replaces) {
        g_autofree char *mark = spell_value(rule->replaces);
        g_string_append_printf(out, ", REPLACE %s", mark);
    }
}

static void append_rule(GString *out, const Rule *rule)
{
    static const char *const keywords[] = {[RULE_TABLE] = "TABLE ",
                                           [RULE_COLUMNS] = "COLUMNEXCLUDE ",
                                           [RULE_MAP] = "MAP ",
                                           [RULE_FILTER] = "ROWFILTER "};
    g_string_append(out, keywords[rule->kind]);
    pattern_append(out, rule->source);
    if (rule->target) {
        g_string_append(out, ", TARGET ");
        pattern_append(out, rule->target);
    }
    if (rule->condition)
        append_condition(out, rule);
    if (rule->as_of)
        g_string_append_printf(out, ", SQLPREDICATE 'AS OF SCN %" G_GUINT64_FORMAT "'",
                               rule->as_of);
    append_columns(out, rule->kind == RULE_TABLE ? ", COLSEXCEPT (" : " (", rule->excluded_columns);
    g_string_append(out, ";\n");
}

static void append_choice(GString *out, const Choice *choice)
{
    g_autoptr(GString) start = g_string_new(choice->type ? "COLUMNTYPE " : "ONBADVALUE ");
    pattern_append(start, choice->table);
    g_string_append_c(start, '.');
    pattern_append(start, choice->column);
    g_string_append_c(start, ',');
    append_setting(out, start->str, choice->type ?: misfit_rule_name(choice->rule));
}

/* A rule, or with a NULL `rule` an exclusion. */
typedef struct {
    Pattern *pattern;
    const Rule *rule;
} Statement;

static gint by_turn(gconstpointer a, gconstpointer b)
{
    return (int)((const Statement *)a)->pattern->turn - (int)((const Statement *)b)->pattern->turn;
}

static GArray *list_statements(const Group *group)
{
    GArray *list = g_array_new(FALSE, FALSE, sizeof(Statement));
    for (unsigned i = 0; i < group->exclusions->len; i++)
        g_array_append_vals(list, &(Statement){group->exclusions->pdata[i], NULL}, 1);
    for (unsigned i = 0; i < group->rules->len; i++) {
        const Rule *rule = group->rules->pdata[i];
        g_array_append_vals(list, &(Statement){rule->source, rule}, 1);
    }
    g_array_sort(list, by_turn);
    return list;
}

/* What the group has beyond `file`, which is what its file holds or an empty group. */
static void append_missing(GString *out, const Group *group, const Group *file)
{
    bool extract = group->kind == GROUP_EXTRACT;
    append_setting(out, extract ? "EXTRACT" : "REPLICAT", file->name ? NULL : group->name);
    append_setting(out, extract ? "SOURCEDB" : "TARGETDB", file->database ? NULL : group->database);
    append_setting(out, "USERIDALIAS", file->alias ? NULL : group->alias);
    append_setting(out, "EXTTRAIL", file->trail ? NULL : group->trail);
    g_autoptr(GArray) statements = list_statements(group);
    for (unsigned i = 0; i < statements->len; i++) {
        const Statement *statement = &g_array_index(statements, Statement, i);
        if (file->has_file && statement->pattern->saved)
            continue;
        g_string_append(out, statement->pattern->turn ? "THEN " : "");
        if (statement->rule) {
            append_rule(out, statement->rule);
        } else {
            g_string_append(out, extract ? "TABLEEXCLUDE " : "MAPEXCLUDE ");
            pattern_append(out, statement->pattern);
            g_string_append_c(out, '\n');
        }
    }
    for (unsigned i = 0; i < group->choices->len; i++) {
        const Choice *choice = group->choices->pdata[i];
        if (!file->has_file || !choice->table->saved)
            append_choice(out, choice);
    }
}

char *group_format(const Group *group)
{
    GString *out = g_string_new(NULL);
    append_missing(out, group, &(Group){0});
    return g_string_free(out, FALSE);
}

static GString *read_text(const char *path, GError **error)
{
    g_autofree char *text = NULL;
    g_autoptr(GError) failure = NULL;
    if (g_file_get_contents(path, &text, NULL, &failure))
        return g_string_new(text);
    error_set(error, ERROR_FAILED, "%s", failure->message);
    return NULL;
}

static bool replace_database(const Group *file, const char *database, GError **error)
{
    g_autoptr(GString) text = read_text(file->database_path, error);
    if (!text)
        return false;
    const char *line = text->str;
    for (unsigned i = 1; i < file->database_line && *line; line++)
        i += *line == '\n' || (*line == '\r' && line[1] != '\n');
    const char *found = strstr(line, file->database_word);
    if (!found || found > line + strcspn(line, "\r\n")) {
        error_set(error, ERROR_FAILED, "%s, line %u: a macro gives the database",
                  file->database_path, file->database_line);
        return error_hint(error, "write the new address in the macro, and run `lockstep sync`");
    }
    gssize place = found - text->str;
    g_autofree char *word = spell_value(database);
    g_string_erase(text, place, (gssize)strlen(file->database_word));
    g_string_insert(text, place, word);
    return file_replace(file->database_path, text->str, error);
}

/* The file is read afresh, so that an edit made while the pipeline runs is kept too. */
static bool amend_file(const Group *group, const char *path, GError **error)
{
    g_autoptr(Group) file = group_read_for_sync(path, group->kind, error);
    if (!file ||
        (file->database && group->database && strcmp(file->database, group->database) != 0 &&
         !replace_database(file, group->database, error)))
        return false;
    g_autoptr(GString) missing = g_string_new(NULL);
    append_missing(missing, group, file);
    if (!missing->len)
        return true;
    g_autoptr(GString) text = read_text(path, error);
    if (!text)
        return false;
    const char *line_end = strstr(text->str, "\r\n") ? "\r\n" : "\n";
    /* The empty line also ends a last line that & would have continued. */
    g_string_prepend(missing, g_str_has_suffix(text->str, "\n") ? "\n" : "\n\n");
    g_string_replace(missing, "\n", line_end, 0);
    return file_replace(path, g_string_append(text, missing->str)->str, error);
}

bool group_save(Group *group, const char *path, GError **error)
{
    g_autofree char *whole = group->has_file ? NULL : group_format(group);
    if (!(whole ? file_replace(path, whole, error) : amend_file(group, path, error)))
        return false;
    g_autoptr(GArray) statements = list_statements(group);
    for (unsigned i = 0; i < statements->len; i++)
        g_array_index(statements, Statement, i).pattern->saved = true;
    for (unsigned i = 0; i < group->choices->len; i++) {
        const Choice *choice = group->choices->pdata[i];
        choice->table->saved = true;
        choice->column->from_flag = false; /* from now on its column may go */
    }
    group->has_file = true;
    group->amended = false;
    return true;
}
