/* Reads a parameter file into a group. One table lists the parameters. Whatever is not in it is
 * refused, since a parameter that was passed over could change what reaches the target. Messages
 * repeat keywords and table names but no values, which may hold passwords. */
#include "plan/choice.h"
#include "plan/formula.h"
#include "plan/lexer.h"
#include "plan/suggest.h"

typedef struct Parameter Parameter;

typedef struct {
    Lexer *lexer;
    Group *group;
    const Parameter *parameter; /* the one being read */
    unsigned turn;              /* of the statement, if THEN stands before it */
} Reader;

enum {
    IN_EXTRACT = 1 << GROUP_EXTRACT,
    IN_REPLICAT = 1 << GROUP_REPLICAT,
    IN_BOTH = IN_EXTRACT | IN_REPLICAT,
};

struct Parameter {
    const char *keyword;
    unsigned groups;
    bool (*split)(Lexer *lexer, GError **error); /* NULL if `read` takes the text itself */
    bool (*read)(Reader *reader, GError **error);
    const char *usage;
};

static const Parameter *find_parameter(const char *keyword);

static bool hint_usage(const Reader *reader, GError **error)
{
    return error_hint(error, "write %s %s", reader->parameter->keyword, reader->parameter->usage);
}

static bool fail_on_missing(const Reader *reader, const char *what, GError **error)
{
    error_set(error, ERROR_FAILED, "%s needs %s", reader->parameter->keyword, what);
    return hint_usage(reader, error);
}

/* The start of a token, as far as it could be a keyword. */
static char *keyword_in(const char *token)
{
    size_t length = strspn(token, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");
    return length ? g_strndup(token, MIN(length, 64)) : g_utf8_substring(token, 0, 1);
}

/* Fails if the line of a setting goes on. */
static bool finish_setting(Reader *reader, GError **error)
{
    if (!lexer_take(reader->lexer))
        return true;
    error_set(error, ERROR_FAILED, "%s is followed by more than lockstep supports",
              reader->parameter->keyword);
    hint_usage(reader, error);
    return error_hint(error, "a value with spaces, commas, semicolons or brackets goes in single "
                             "quotes");
}

/* Fails if a statement about tables goes on. `clause` is one that it could have had, or NULL. */
static bool finish_statement(Reader *reader, const char *clause, GError **error)
{
    const char *token = lexer_take(reader->lexer);
    if (!token)
        return true;
    const char *keyword = reader->parameter->keyword;
    if (find_parameter(token) && reader->parameter->split == lexer_read_to_semicolon)
        return error_set(error, ERROR_FAILED, "the %s before this %s has no ; at its end", keyword,
                         token);
    if (strchr(token, '.') && g_strcmp0(clause, "TARGET") != 0)
        return error_set(error, ERROR_FAILED, "%s is a second table; each needs its own %s", token,
                         keyword);
    g_autofree char *word = keyword_in(token);
    Nearest nearest = {.typed = word};
    if (clause && g_ascii_strcasecmp(word, clause) != 0)
        nearest_offer(&nearest, clause, 0, clause);
    error_set(error, ERROR_FAILED, "%s is not supported in %s", word, keyword);
    return nearest.best ? error_hint(error, "did you mean %s?", clause) : hint_usage(reader, error);
}

static bool take_value(Reader *reader, const char *what, char **value, GError **error)
{
    if (*value)
        return error_set(error, ERROR_FAILED, "the file gives %s twice", what);
    const char *word = lexer_take(reader->lexer);
    if (!token_is_word(word))
        return fail_on_missing(reader, what, error);
    *value = token_value(word);
    if (*value)
        return true;
    error_set(error, ERROR_FAILED, "quotes must surround the whole value");
    return error_hint(error, "put it in single quotes, and write a single quote inside as ''");
}

static bool read_name(Reader *reader, GError **error)
{
    return take_value(reader, "a group name", &reader->group->name, error) &&
           finish_setting(reader, error);
}

static bool read_trail(Reader *reader, GError **error)
{
    return take_value(reader, "a trail", &reader->group->trail, error) &&
           finish_setting(reader, error);
}

static bool read_alias(Reader *reader, GError **error)
{
    if (!take_value(reader, "an alias", &reader->group->alias, error))
        return false;
    if (lexer_accept(reader->lexer, "DOMAIN") && !lexer_accept(reader->lexer, "OracleGoldenGate"))
        return error_set(error, ERROR_FAILED, "the only DOMAIN is the default, OracleGoldenGate");
    return finish_setting(reader, error);
}

static bool read_database(Reader *reader, GError **error)
{
    if (lexer_accept(reader->lexer, "USERIDALIAS"))
        return read_alias(reader, error);
    if (!take_value(reader, "a database", &reader->group->database, error))
        return false;
    const Lexer *lexer = reader->lexer;
    reader->group->database_path = intern(lexer->path);
    reader->group->database_line = lexer->line;
    reader->group->database_word =
        intern(g_array_index(lexer->tokens, Token, lexer->taken - 1).text);
    return lexer_accept(reader->lexer, "USERIDALIAS") ? read_alias(reader, error)
                                                      : finish_setting(reader, error);
}

/* A table's pattern, or with `column` a column's. `label` is the keyword that it follows. */
static Pattern *take_pattern(Reader *reader, const char *label, bool column, GError **error)
{
    Lexer *lexer = reader->lexer;
    const char *word = lexer_take(lexer), *rest = word;
    if (!token_is_word(word)) {
        fail_on_missing(reader, column ? "column names in brackets" : "a table name", error);
        return NULL;
    }
    g_autoptr(GArray) names = names_parse(&rest, 0, SYNTAX_FILE, error);
    if (names && column && names->len > 1) {
        error_set(error, ERROR_FAILED, "a column is named without its table");
    } else if (names && names->len == 3 && !name_is_any(&g_array_index(names, Name, 0))) {
        error_set(error, ERROR_FAILED, "container names are not supported");
        error_hint(error, "write SCHEMA.TABLE; the URL names the database");
    } else if (names) {
        const Name *name = &g_array_index(names, Name, names->len - 1);
        g_autofree char *origin =
            g_strdup_printf("%s, line %u: %s %s", lexer->path, lexer->line, label, word);
        Pattern *pattern = pattern_new(names->len > 1 ? name - 1 : NULL, name, origin, SYNTAX_FILE);
        pattern->saved = true;
        pattern->turn = reader->turn;
        return pattern;
    }
    error_context(error, "%s %s", label, word);
    return NULL;
}

static Rule *take_rule(Reader *reader, RuleKind kind, GError **error)
{
    Pattern *source = take_pattern(reader, reader->parameter->keyword, false, error);
    return source ? group_add_rule(reader->group, kind, source, NULL) : NULL;
}

static bool take_columns(Reader *reader, Rule *rule, const char *label, GError **error)
{
    if (!lexer_accept(reader->lexer, "("))
        return fail_on_missing(reader, "column names in brackets", error);
    do {
        Pattern *column = take_pattern(reader, label, true, error);
        if (!column)
            return false;
        g_ptr_array_add(rule->excluded_columns, column);
    } while (!lexer_accept(reader->lexer, ")"));
    return true;
}

static bool take_predicate(Reader *reader, Rule *rule, GError **error)
{
    g_autofree char *text = NULL;
    if (rule->as_of)
        return error_set(error, ERROR_FAILED, "the statement gives SQLPREDICATE twice");
    if (!take_value(reader, "'AS OF SCN n' after SQLPREDICATE", &text, error))
        return false;
    g_auto(GStrv) parts = g_regex_split_simple("^\\s*AS\\s+OF\\s+SCN\\s+([0-9]+)\\s*$", text,
                                               G_REGEX_CASELESS | G_REGEX_RAW, 0);
    if (g_strv_length(parts) > 1 &&
        g_ascii_string_to_unsigned(parts[1], 10, 1, CSN_NEVER - 1, &rule->as_of, NULL))
        return true;
    error_set(error, ERROR_FAILED, "SQLPREDICATE takes only 'AS OF SCN n', with a number above 0");
    return error_hint(error, "ROWFILTER SCHEMA.TABLE, 'CONDITION'; chooses rows");
}

static bool read_table(Reader *reader, GError **error)
{
    Rule *rule = take_rule(reader, RULE_TABLE, error);
    if (!rule)
        return false;
    for (bool ok = true; ok;) {
        if (lexer_accept(reader->lexer, "COLSEXCEPT"))
            ok = take_columns(reader, rule, "COLSEXCEPT", error);
        else if (lexer_accept(reader->lexer, "SQLPREDICATE"))
            ok = take_predicate(reader, rule, error);
        else
            return finish_statement(reader, "COLSEXCEPT", error);
    }
    return false;
}

static bool read_column_exclusion(Reader *reader, GError **error)
{
    Rule *rule = take_rule(reader, RULE_COLUMNS, error);
    return rule && take_columns(reader, rule, "COLUMNEXCLUDE", error) &&
           finish_statement(reader, NULL, error);
}

static bool read_filter(Reader *reader, GError **error)
{
    Rule *rule = take_rule(reader, RULE_FILTER, error);
    g_autofree char *condition = NULL, *mark = NULL;
    if (!rule || !take_value(reader, "a condition in quotes", &condition, error) ||
        (reader->turn && lexer_accept(reader->lexer, "REPLACE") &&
         !take_value(reader, "a mark after REPLACE", &mark, error)) ||
        !finish_setting(reader, error))
        return false;
    rule->condition = intern(condition);
    rule->replaces = intern(mark);
    g_autoptr(GError) cause = NULL;
    return formula_check(condition, &cause) || error_set(error, ERROR_FAILED, "%s", cause->message);
}

static bool is_bad_target(const Name *name)
{
    return name->glob && (!*name->glob || name_has_wildcard(name, '?'));
}

static bool read_map(Reader *reader, GError **error)
{
    Rule *rule = take_rule(reader, RULE_MAP, error);
    if (!rule)
        return false;
    if (!lexer_accept(reader->lexer, "TARGET"))
        return finish_statement(reader, "TARGET", error) &&
               fail_on_missing(reader, "a TARGET", error);
    rule->target = take_pattern(reader, "TARGET", false, error);
    if (!rule->target)
        return false;
    if (is_bad_target(&rule->target->schema) || is_bad_target(&rule->target->name))
        return error_set(error, ERROR_FAILED, "a TARGET cannot be empty or have the wildcard ?");
    return finish_statement(reader, NULL, error);
}

static bool read_exclusion(Reader *reader, GError **error)
{
    Pattern *pattern = take_pattern(reader, reader->parameter->keyword, false, error);
    if (pattern)
        g_ptr_array_add(reader->group->exclusions, pattern);
    return pattern && finish_statement(reader, NULL, error);
}

static bool read_choice(Reader *reader, GError **error)
{
    Lexer *lexer = reader->lexer;
    const char *keyword = reader->parameter->keyword, *word = lexer_take(lexer), *rest = word;
    bool is_type = strcmp(keyword, "COLUMNTYPE") == 0;
    if (!token_is_word(word))
        return fail_on_missing(reader, "a column", error);
    g_autoptr(GArray) names = names_parse(&rest, 0, SYNTAX_FILE, error);
    g_autofree char *value = NULL;
    g_autofree char *origin =
        g_strdup_printf("%s, line %u: %s %s", lexer->path, lexer->line, keyword, word);
    return names && take_value(reader, is_type ? "a type" : "a rule", &value, error) &&
           finish_setting(reader, error) &&
           group_add_choice(reader->group, names, is_type, value, origin, SYNTAX_FILE, error);
}

static bool read_include(Reader *reader, GError **error)
{
    g_autofree char *path = NULL;
    return take_value(reader, "a file", &path, error) && finish_setting(reader, error) &&
           input_include(reader->lexer->input, path, error);
}

static bool read_macro(Reader *reader, GError **error)
{
    return macros_define(&reader->lexer->macros, reader->lexer->input, error) ||
           hint_usage(reader, error);
}

static bool read_macro_mark(Reader *reader, GError **error)
{
    g_autofree char *mark = NULL;
    if (!take_value(reader, "a character", &mark, error))
        return false;
    if (!mark || strlen(mark) != 1 || !strchr("#$%!^~@|", *mark))
        return fail_on_missing(reader, "one of # $ % ! ^ ~ @ |", error);
    reader->lexer->macros.mark = *mark;
    return finish_setting(reader, error);
}

static const Parameter parameters[] = {
    {"EXTRACT", IN_EXTRACT, lexer_read_line, read_name, "NAME"},
    {"REPLICAT", IN_REPLICAT, lexer_read_line, read_name, "NAME"},
    {"SOURCEDB", IN_EXTRACT, lexer_read_line, read_database, "URL [, USERIDALIAS ALIAS]"},
    {"TARGETDB", IN_REPLICAT, lexer_read_line, read_database, "URL [, USERIDALIAS ALIAS]"},
    {"USERIDALIAS", IN_BOTH, lexer_read_line, read_alias, "ALIAS"},
    {"EXTTRAIL", IN_BOTH, lexer_read_line, read_trail, "PATH"},
    {"TABLE", IN_EXTRACT, lexer_read_to_semicolon, read_table,
     "SCHEMA.TABLE [, COLSEXCEPT (COLUMN, ...)] [, SQLPREDICATE 'AS OF SCN n'];"},
    {"TABLEEXCLUDE", IN_EXTRACT, lexer_read_line, read_exclusion, "SCHEMA.TABLE"},
    {"COLUMNEXCLUDE", IN_EXTRACT, lexer_read_to_semicolon, read_column_exclusion,
     "SCHEMA.TABLE (COLUMN, ...);"},
    {"ROWFILTER", IN_EXTRACT, lexer_read_to_semicolon, read_filter, "SCHEMA.TABLE, 'CONDITION';"},
    {"MAP", IN_REPLICAT, lexer_read_to_semicolon, read_map, "SCHEMA.TABLE, TARGET SCHEMA.TABLE;"},
    {"MAPEXCLUDE", IN_REPLICAT, lexer_read_line, read_exclusion, "SCHEMA.TABLE"},
    {"COLUMNTYPE", IN_REPLICAT, lexer_read_line, read_choice, "SCHEMA.TABLE.COLUMN, 'TYPE'"},
    {"ONBADVALUE", IN_REPLICAT, lexer_read_line, read_choice,
     "SCHEMA.TABLE.COLUMN, STOP | NULL | NEAREST"},
    {"OBEY", IN_BOTH, lexer_read_line, read_include, "FILE"},
    {"INCLUDE", IN_BOTH, lexer_read_line, read_include, "FILE"},
    {"MACRO", IN_BOTH, NULL, read_macro, "#NAME [PARAMS (#A, ...)] BEGIN ... END;"},
    {"MACROCHAR", IN_BOTH, lexer_read_line, read_macro_mark, "CHARACTER"},
};

static const Parameter *find_parameter(const char *keyword)
{
    for (size_t i = 0; i < G_N_ELEMENTS(parameters); i++)
        if (g_ascii_strcasecmp(parameters[i].keyword, keyword) == 0)
            return &parameters[i];
    return NULL;
}

static bool fail_on_unknown(const char *token, GroupKind kind, GError **error)
{
    g_autofree char *word = keyword_in(token);
    if (!g_ascii_isalpha(*word) || find_parameter(word)) {
        error_set(error, ERROR_FAILED, "the line should begin with a parameter and a space");
        return error_hint(error, "a comment begins with --, and a line that goes on ends with &");
    }
    Nearest nearest = {.typed = word};
    g_autoptr(GString) known = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(parameters); i++) {
        if (parameters[i].groups & (1U << kind)) {
            nearest_offer(&nearest, parameters[i].keyword, 0, parameters[i].keyword);
            g_string_append_printf(known, "%s%s", known->len ? ", " : "", parameters[i].keyword);
        }
    }
    error_set(error, ERROR_FAILED, "%s is not a parameter that lockstep supports", word);
    if (nearest.best)
        return error_hint(error, "did you mean %s?", (const char *)nearest.best);
    return error_hint(error, "this file can have %s", known->str);
}

static bool read_statements(Reader *reader, GError **error)
{
    GroupKind kind = reader->group->kind;
    for (const char *keyword; lexer_read_keyword(reader->lexer, &keyword, error);) {
        if (!keyword)
            return true;
        reader->turn = g_ascii_strcasecmp(keyword, "THEN") == 0 ? ++reader->group->turns : 0;
        if (reader->turn && !lexer_read_keyword(reader->lexer, &keyword, error))
            return false;
        const Parameter *parameter = reader->parameter = keyword ? find_parameter(keyword) : NULL;
        if (reader->turn && !(parameter && (parameter->split == lexer_read_to_semicolon ||
                                            parameter->read == read_exclusion)))
            return error_set(error, ERROR_FAILED,
                             "THEN goes before a statement about tables, such as TABLE or MAP");
        if (!parameter)
            return fail_on_unknown(keyword, kind, error);
        if (!(parameter->groups & (1U << kind)))
            return error_set(error, ERROR_FAILED, "%s belongs in the file of %s",
                             parameter->keyword,
                             kind == GROUP_EXTRACT ? "a Replicat" : "an Extract");
        if ((parameter->split && !parameter->split(reader->lexer, error)) ||
            !parameter->read(reader, error))
            return false;
    }
    return false;
}

/* The statement that the file cannot do without, if it lacks one. */
static const char *missing_keyword(const Group *group)
{
    bool extract = group->kind == GROUP_EXTRACT;
    if (!group->name)
        return extract ? "EXTRACT" : "REPLICAT";
    for (unsigned i = 0; i < group->rules->len; i++)
        if (((const Rule *)group->rules->pdata[i])->kind == (extract ? RULE_TABLE : RULE_MAP))
            return NULL;
    return extract ? "TABLE" : "MAP";
}

Group *group_read(const char *path, GroupKind kind, GError **error)
{
    g_autoptr(Lexer) lexer = lexer_open(path, error);
    if (!lexer)
        return NULL;
    g_autoptr(Group) group = group_new(kind);
    group->has_file = true;
    Reader reader = {lexer, group, NULL, 0};
    if (!read_statements(&reader, error)) {
        error_context(error, "%s, line %u", lexer->path, lexer->line);
        return NULL;
    }
    const char *missing = missing_keyword(group);
    if (!missing)
        return g_steal_pointer(&group);
    reader.parameter = find_parameter(missing);
    error_set(error, ERROR_FAILED, "%s has no %s statement", path, missing);
    hint_usage(&reader, error);
    return NULL;
}
