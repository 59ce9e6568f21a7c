/* Turns the selection flags into the rules that a parameter file would hold. */
#include "plan/choice.h"
#include "plan/formula/formula.h"

enum {
    SHOWN_CHARACTERS = 200
};

typedef struct {
    Plan *plan;
    GHashTable *by_table; /* pattern_key to the Extract's Rule */
    unsigned selecting;   /* the Extract's first rules, which come from --table */
} Builder;

typedef bool (*FlagReader)(Builder *builder, const char *text, const char *origin, GError **error);

static bool is_unset(char **values)
{
    return !values || !*values;
}

bool selection_is_empty(const Selection *selection)
{
    return is_unset(selection->tables) && is_unset(selection->excluded_tables) &&
           is_unset(selection->excluded_columns) && is_unset(selection->renames) &&
           is_unset(selection->filters);
}

void selection_clear(Selection *selection)
{
    g_strfreev(selection->tables);
    g_strfreev(selection->excluded_tables);
    g_strfreev(selection->excluded_columns);
    g_strfreev(selection->renames);
    g_strfreev(selection->column_types);
    g_strfreev(selection->value_rules);
    g_strfreev(selection->filters);
    *selection = (Selection){0};
}

/* The table in the first `count` names. Without a schema it gets `no_schema`, which may be NULL. */
static Pattern *table_of(const GArray *names, unsigned count, const Name *no_schema,
                         const char *origin)
{
    const Name *parts = &g_array_index(names, Name, 0);
    return pattern_new(count == 2 ? &parts[0] : no_schema, &parts[count - 1], origin, SYNTAX_FLAG);
}

static const Name any_schema = {.glob = "*"};

static Pattern *parse_table(const char **text, char stop, const Name *no_schema, const char *origin,
                            GError **error)
{
    g_autoptr(GArray) names = names_parse(text, stop, SYNTAX_FLAG, error);
    if (names && names->len <= 2)
        return table_of(names, names->len, no_schema, origin);
    if (names) {
        error_set(error, ERROR_USAGE, "a table is written TABLE or SCHEMA.TABLE");
        error_hint(error, "put a name that holds a dot in double quotes: 'public.\"v1.2\"'");
    }
    return NULL;
}

/* The Extract's rule for this pattern, made if need be. Takes the pattern. */
static Rule *rule_for(Builder *builder, RuleKind kind, Pattern *table)
{
    g_autofree char *key = pattern_key(table);
    Rule *rule = g_hash_table_lookup(builder->by_table, key);
    if (rule) {
        pattern_free(table);
        return rule;
    }
    rule = group_add_rule(builder->plan->extract, kind, table, NULL);
    g_hash_table_insert(builder->by_table, g_steal_pointer(&key), rule);
    return rule;
}

static bool read_table(Builder *builder, const char *text, const char *origin, GError **error)
{
    Pattern *table = parse_table(&text, 0, &any_schema, origin, error);
    return table && rule_for(builder, RULE_TABLE, table);
}

static bool read_exclusion(Builder *builder, const char *text, const char *origin, GError **error)
{
    Pattern *table = parse_table(&text, 0, &any_schema, origin, error);
    if (table)
        g_ptr_array_add(builder->plan->extract->exclusions, table);
    return table;
}

static bool is_selected_anyway(const Builder *builder, const Pattern *table)
{
    for (unsigned i = 0; i < builder->selecting; i++) {
        const Rule *rule = builder->plan->extract->rules->pdata[i];
        if (pattern_covers(rule->source, table))
            return true;
    }
    return false;
}

static bool read_column(Builder *builder, const char *text, const char *origin, GError **error)
{
    g_autoptr(GArray) names = names_parse(&text, 0, SYNTAX_FLAG, error);
    if (!names)
        return false;
    if (names->len < 2) {
        error_set(error, ERROR_USAGE, "the column's table is missing");
        return error_hint(error, "write TABLE.COLUMN or SCHEMA.TABLE.COLUMN, or '*.COLUMN' for "
                                 "every table that has it");
    }
    Pattern *table = table_of(names, names->len - 1, &any_schema, origin);
    /* A TABLE statement also selects, which this flag must never do. */
    Rule *rule =
        rule_for(builder, is_selected_anyway(builder, table) ? RULE_TABLE : RULE_COLUMNS, table);
    const Name *column = &g_array_index(names, Name, names->len - 1);
    g_ptr_array_add(rule->excluded_columns, pattern_new(NULL, column, origin, SYNTAX_FLAG));
    return true;
}

static bool has_partial_wildcard(const Name *name)
{
    return name->wild && !name_is_any(name);
}

static const char *rename_fault(const Pattern *source, const Pattern *target)
{
    if (has_partial_wildcard(&source->schema) || has_partial_wildcard(&source->name))
        return "a wildcard in the source must be a whole name";
    if (name_has_wildcard(&target->schema, '?') || name_has_wildcard(&target->name, '?'))
        return "the target cannot have the wildcard ?";
    if (!*target->name.glob || g_strcmp0(target->schema.glob, "") == 0)
        return "the target's name is empty";
    if (source->name.wild && !target->name.wild)
        return "every table would get the same name";
    return NULL;
}

/* Quotes a new name that is not plain, so that the file shows that it is meant as typed. */
static void keep_as_typed(Name *name)
{
    if (name->glob && name->glob[strspn(name->glob, G_CSET_a_2_z G_CSET_DIGITS "_*")]) {
        name->exact = true;
        g_free(name->key);
        name->key = g_strdup(name->glob);
    }
}

static bool read_rename(Builder *builder, const char *text, const char *origin, GError **error)
{
    g_autoptr(Pattern) source = parse_table(&text, '=', NULL, origin, error);
    g_autoptr(Pattern) target = NULL;
    if (!source)
        return false;
    const char *fault = "=TARGET is missing";
    if (*text++) {
        target = parse_table(&text, '=', NULL, origin, error);
        if (!target)
            return false;
        fault = *text ? "there is more than one =" : rename_fault(source, target);
    }
    if (fault) {
        error_set(error, ERROR_USAGE, "%s", fault);
        return error_hint(error, "write OLD=NEW for a table, or 'OLD.*=NEW.*' for a schema");
    }
    keep_as_typed(&target->schema);
    keep_as_typed(&target->name);
    group_add_rule(builder->plan->replicat, RULE_MAP, g_steal_pointer(&source),
                   g_steal_pointer(&target));
    return true;
}

static bool read_choice(Builder *builder, const char *text, bool is_type, const char *origin,
                        GError **error)
{
    g_autoptr(GArray) names = NULL;
    if (is_type || strpbrk(text, "=.")) {
        if (!(names = names_parse(&text, '=', SYNTAX_FLAG, error)))
            return false;
        if (!*text++) {
            error_set(error, ERROR_USAGE, "=%s is missing", is_type ? "TYPE" : "RULE");
            return error_hint(error, "write TABLE.COLUMN=%s",
                              is_type ? "TYPE" : "null, or =nearest");
        }
    }
    return group_add_choice(builder->plan->replicat, names, is_type, text, origin, SYNTAX_FLAG,
                            error);
}

static bool read_type(Builder *builder, const char *text, const char *origin, GError **error)
{
    return read_choice(builder, text, true, origin, error);
}

static bool read_value_rule(Builder *builder, const char *text, const char *origin, GError **error)
{
    return read_choice(builder, text, false, origin, error);
}

static bool read_filter(Builder *builder, const char *text, const char *origin, GError **error)
{
    /* Without this, the colon of '12:00' or of a cast would end a very odd table's name. */
    size_t colon = strcspn(text, *text == '"' || strstr(text, ".\"") ? ":" : ":'=<>");
    g_autoptr(Pattern) table = NULL;
    if (text[colon] == ':' && text[colon + 1] != ':' &&
        !(table = parse_table(&text, ':', &any_schema, origin, error)))
        return false;
    if (!table || !*text) {
        error_set(error, ERROR_USAGE, "the table is missing");
        return error_hint(error, "write TABLE: CONDITION, as in \"orders: region = 'eu'\"");
    }
    g_autofree char *condition = g_strstrip(g_strdup(text + 1));
    if (!formula_check(condition, error))
        return false;
    group_add_rule(builder->plan->extract, RULE_FILTER, g_steal_pointer(&table), NULL)->condition =
        intern(condition);
    return true;
}

static bool read_flags(Builder *builder, const char *flag, char **values, FlagReader read,
                       GError **error)
{
    for (; values && *values; values++) {
        bool cut =
            g_utf8_validate(*values, -1, NULL) && g_utf8_strlen(*values, -1) > SHOWN_CHARACTERS;
        g_autofree char *shown =
            cut ? g_utf8_substring(*values, 0, SHOWN_CHARACTERS) : g_strdup(*values);
        g_autofree char *origin =
            g_strdup_printf("%s %s%s", flag, *shown ? shown : "''", cut ? "..." : "");
        if (!read(builder, *values, origin, error))
            return error_context(error, "%s", origin);
    }
    return true;
}

Plan *plan_from_selection(const Selection *selection, GError **error)
{
    g_autoptr(Plan) plan = g_new(Plan, 1);
    *plan = (Plan){group_new(GROUP_EXTRACT), group_new(GROUP_REPLICAT)};
    g_autoptr(GHashTable) by_table = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Builder builder = {plan, by_table, 0};

    if (!read_flags(&builder, "--table", selection->tables, read_table, error))
        return NULL;
    if (is_unset(selection->tables))
        rule_for(&builder, RULE_TABLE, pattern_new_any());
    builder.selecting = plan->extract->rules->len;
    if (!read_flags(&builder, "--exclude-table", selection->excluded_tables, read_exclusion,
                    error) ||
        !read_flags(&builder, "--exclude-column", selection->excluded_columns, read_column,
                    error) ||
        !read_flags(&builder, "--where", selection->filters, read_filter, error) ||
        !read_flags(&builder, "--rename", selection->renames, read_rename, error) ||
        !read_flags(&builder, "--column-type", selection->column_types, read_type, error) ||
        !read_flags(&builder, "--on-bad-value", selection->value_rules, read_value_rule, error))
        return NULL;
    group_add_rule(plan->replicat, RULE_MAP, pattern_new_any(), pattern_new_any());
    return g_steal_pointer(&plan);
}
