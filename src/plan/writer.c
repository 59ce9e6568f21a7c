/* Writes a group as a parameter file. */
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

static void append_setting(GString *out, const char *keyword, const char *value)
{
    if (!value)
        return;
    bool printable = is_printable(value);
    g_autofree char *escaped = printable ? g_strdup(value) : g_strescape(value, NULL);
    g_autoptr(GString) text = g_string_new(escaped);
    g_string_replace(text, "'", "''", 0);
    const char *quote = needs_quotes(value) ? "'" : "";
    g_string_append_printf(out, "%s %s%s%s%s\n", keyword, printable ? "" : "E", quote, text->str,
                           quote);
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

static void append_rule(GString *out, const Rule *rule)
{
    static const char *const keywords[] = {
        [RULE_TABLE] = "TABLE ", [RULE_COLUMNS] = "COLUMNEXCLUDE ", [RULE_MAP] = "MAP "};
    g_string_append(out, keywords[rule->kind]);
    pattern_append(out, rule->source);
    if (rule->target) {
        g_string_append(out, ", TARGET ");
        pattern_append(out, rule->target);
    }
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

char *group_format(const Group *group)
{
    bool extract = group->kind == GROUP_EXTRACT;
    GString *out = g_string_new(NULL);
    append_setting(out, extract ? "EXTRACT" : "REPLICAT", group->name);
    append_setting(out, extract ? "SOURCEDB" : "TARGETDB", group->database);
    append_setting(out, "USERIDALIAS", group->alias);
    append_setting(out, "EXTTRAIL", group->trail);
    for (unsigned i = 0; i < group->exclusions->len; i++) {
        g_string_append(out, extract ? "TABLEEXCLUDE " : "MAPEXCLUDE ");
        pattern_append(out, group->exclusions->pdata[i]);
        g_string_append_c(out, '\n');
    }
    for (unsigned i = 0; i < group->rules->len; i++)
        append_rule(out, group->rules->pdata[i]);
    for (unsigned i = 0; i < group->choices->len; i++)
        append_choice(out, group->choices->pdata[i]);
    return g_string_free(out, FALSE);
}
