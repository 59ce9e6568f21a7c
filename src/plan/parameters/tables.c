/* The statements about tables and columns. */
#include "plan/choice.h"
#include "plan/formula/formula.h"
#include "plan/mapping/clauses.h"
#include "plan/parameters/readers.h"

/* Fails if a statement about tables goes on. `rule` is its own, if it can have clauses. */
static bool finish_statement(Reader *reader, const Rule *rule, GError **error)
{
    const char *token = lexer_take(reader->lexer);
    if (!token)
        return true;
    const char *keyword = reader->keyword;
    if (parameter_find(token, reader->kind, NULL) && reader->parameter->traits & TO_SEMICOLON)
        return error_set(error, ERROR_FAILED, "the %s before this %s has no ; at its end", keyword,
                         token);
    if (strchr(token, '.') && !(rule && rule->kind == RULE_MAP && !rule->target))
        return error_set(error, ERROR_FAILED, "%s is a second table; each needs its own %s", token,
                         keyword);
    g_autofree char *word = token_keyword(token);
    const char *clause = rule ? clauses_suggest(word, rule->kind) : NULL;
    error_set(error, ERROR_FAILED, "%s is not supported in %s", word, keyword);
    return clause ? error_hint(error, "did you mean %s?", clause)
                  : reader_hint_usage(reader, error);
}

/* The one database of a group stands for a container, so two would be taken for the same. */
static bool note_container(Reader *reader, const Name *container, bool of_target, GError **error)
{
    if (name_is_any(container))
        return true;
    if (reader->for_sync) {
        error_set(error, ERROR_FAILED, "container names are not supported");
        return error_hint(error, "write SCHEMA.TABLE; the URL names the database");
    }
    const char **known = &reader->containers[of_target];
    if (*known && g_ascii_strcasecmp(*known, container->glob) != 0) {
        error_set(error, ERROR_FAILED, "a second container is not supported: the file has %s",
                  *known);
        return error_hint(error, "give each container a group of its own");
    }
    if (!*known)
        reader_notice(reader, "the container %s is taken to be the %s database", container->glob,
                      of_target ? "target" : "source");
    *known = intern(container->glob);
    return true;
}

/* The names of the next token. */
static GArray *take_names(Reader *reader, const char *what, const char **word, GError **error)
{
    const char *rest = *word = lexer_take(reader->lexer);
    if (token_is_word(rest))
        return names_parse(&rest, 0, SYNTAX_FILE, error);
    reader_fail_on_missing(reader, what, error);
    return NULL;
}

bool read_container(Reader *reader, GError **error)
{
    const char *word;
    g_autoptr(GArray) names = take_names(reader, "a container", &word, error);
    return names &&
           (names->len == 1 ? note_container(reader, &g_array_index(names, Name, 0), false, error)
                            : reader_fail_on_missing(reader, "a container alone", error));
}

Pattern *reader_take_pattern(Reader *reader, const char *label, bool column, GError **error)
{
    const char *word;
    g_autoptr(GArray) names =
        take_names(reader, column ? "column names in brackets" : "a table name", &word, error);
    if (names && column && names->len > 1) {
        error_set(error, ERROR_FAILED, "a column is named without its table");
    } else if (names && (names->len < 3 || note_container(reader, &g_array_index(names, Name, 0),
                                                          strcmp(label, "TARGET") == 0, error))) {
        const Name *name = &g_array_index(names, Name, names->len - 1);
        g_autofree char *origin = g_strdup_printf("%s, line %u: %s %s", reader->lexer->path,
                                                  reader->lexer->line, label, word);
        Pattern *pattern = pattern_new(names->len > 1 ? name - 1 : NULL, name, origin, SYNTAX_FILE);
        pattern->saved = true;
        pattern->turn = reader->turn;
        return pattern;
    }
    if (token_is_word(word))
        error_context(error, "%s %s", label, word);
    return NULL;
}

static Rule *take_rule(Reader *reader, RuleKind kind, GError **error)
{
    Pattern *source = reader_take_pattern(reader, reader->keyword, false, error);
    if (!source)
        return NULL;
    Rule *rule = group_add_rule(reader->group, kind, source, NULL);
    rule->conduct = reader->conduct;
    rule->output = reader->output;
    if (kind == RULE_TABLE || kind == RULE_MAP)
        reader->unused_keyword = NULL;
    return rule;
}

bool read_table(Reader *reader, GError **error)
{
    Rule *rule = take_rule(reader, RULE_TABLE, error);
    const Conduct *conduct = &reader->conduct;
    if (rule && conduct->passes_through &&
        (conduct->ignores_inserts || conduct->ignores_updates || conduct->ignores_deletes)) {
        error_set(error, ERROR_FAILED,
                  "PASSTHRU would pass on the operations that this TABLE ignores");
        return error_hint(error, "put NOPASSTHRU before the statement");
    }
    return rule && clauses_read(reader, rule, error) && finish_statement(reader, rule, error);
}

bool read_column_exclusion(Reader *reader, GError **error)
{
    Rule *rule = take_rule(reader, RULE_COLUMNS, error);
    return rule && clauses_take_columns(reader, rule->excluded_columns, error) &&
           finish_statement(reader, NULL, error);
}

bool read_filter(Reader *reader, GError **error)
{
    Rule *rule = take_rule(reader, RULE_FILTER, error);
    const char *condition = NULL, *mark = NULL;
    if (!rule || !reader_take_once(reader, "a condition in quotes", &condition, error) ||
        (reader->turn && lexer_accept(reader->lexer, "REPLACE") &&
         !reader_take_once(reader, "a mark after REPLACE", &mark, error)) ||
        !reader_take_options(reader, error))
        return false;
    rule->condition = condition;
    rule->replaces = mark;
    g_autoptr(GError) cause = NULL;
    return formula_check(condition, &cause) || error_set(error, ERROR_FAILED, "%s", cause->message);
}

bool read_map(Reader *reader, GError **error)
{
    Rule *rule = take_rule(reader, RULE_MAP, error);
    if (rule && rule->conduct.inserts_deletes && rule->conduct.updates_deletes) {
        error_set(error, ERROR_FAILED, "both INSERTDELETES and UPDATEDELETES hold for this MAP");
        return error_hint(error, "put NOINSERTDELETES or NOUPDATEDELETES before it");
    }
    return rule && clauses_read(reader, rule, error) && finish_statement(reader, rule, error) &&
           (rule->target || reader_fail_on_missing(reader, "a TARGET", error));
}

bool read_exclusion(Reader *reader, GError **error)
{
    Pattern *pattern = reader_take_pattern(reader, reader->keyword, false, error);
    if (pattern)
        g_ptr_array_add(reader->group->exclusions, pattern);
    return pattern && finish_statement(reader, NULL, error);
}

bool read_choice(Reader *reader, GError **error)
{
    Lexer *lexer = reader->lexer;
    const char *keyword = reader->keyword, *word = lexer_take(lexer), *rest = word;
    bool is_type = strcmp(keyword, "COLUMNTYPE") == 0;
    if (!token_is_word(word))
        return reader_fail_on_missing(reader, "a column", error);
    g_autoptr(GArray) names = names_parse(&rest, 0, SYNTAX_FILE, error);
    const char *value = NULL;
    g_autofree char *origin =
        g_strdup_printf("%s, line %u: %s %s", lexer->path, lexer->line, keyword, word);
    return names && reader_take_once(reader, is_type ? "a type" : "a rule", &value, error) &&
           reader_take_options(reader, error) &&
           group_add_choice(reader->group, names, is_type, value, origin, SYNTAX_FILE, error);
}

bool read_schema_exclusion(Reader *reader, GError **error)
{
    g_autoptr(Pattern) named = reader_take_pattern(reader, reader->keyword, false, error),
                       any = pattern_new_any();
    if (!named || (named->schema.glob && !note_container(reader, &named->schema, false, error)))
        return false;
    g_ptr_array_add(reader->group->exclusions,
                    pattern_new(&named->name, &any->name, named->origin, SYNTAX_FILE));
    return true;
}
