/* REPERROR, and DDL with its DDLERROR. */
#include "plan/parameters/readers.h"

/* In the order of ErrorAction. */
#define PLAIN_ACTIONS "ABEND DISCARD IGNORE"
#define ACTIONS PLAIN_ACTIONS " EXCEPTION RETRYOP TRANSABORT TRANSDISCARD TRANSEXCEPTION"

enum {
    DEFAULT_RETRIES = 10,
};

static bool take_code(Reader *reader, ErrorRule *rule, GError **error)
{
    g_autofree char *value = token_value(lexer_take(reader->lexer) ?: "");
    g_autofree char *code = g_ascii_strup(value ?: "", -1);
    /* Zeros count in an SQLSTATE, which has five characters and no sign. */
    g_auto(GStrv) parts = text_split(
        "^(?|(DEFAULT2?|(?=.*\\d)[0-9A-Z]{5})|(?:ORA-|-)?0*(\\d{1,9}))$", code, G_REGEX_RAW);
    if (g_strv_length(parts) > 1)
        return (rule->code = intern(parts[1]));
    error_set(error, ERROR_FAILED, "the rule needs an error's number, an SQLSTATE or DEFAULT");
    return reader_hint_usage(reader, error);
}

static bool take_retries(Reader *reader, ErrorRule *rule, GError **error)
{
    static const int64_t units[] = {G_TIME_SPAN_SECOND, G_TIME_SPAN_SECOND,
                                    G_TIME_SPAN_SECOND / 100};
    rule->retries = DEFAULT_RETRIES;
    for (int unit;;) {
        if (lexer_accept(reader->lexer, "MAXRETRIES")) {
            if (!reader_take_number(reader, 0, G_MAXINT32, &rule->retries, error))
                return false;
        } else if ((unit = reader_accept_any(reader, "RETRYDELAY DELAYSECS DELAYCSECS")) >= 0) {
            if (!reader_take_number(reader, 0, G_MAXINT32, &rule->delay, error))
                return false;
            rule->delay *= units[unit];
        } else {
            return true;
        }
    }
}

static bool take_action(Reader *reader, const char *actions, ErrorRule *rule, GError **error)
{
    int action = reader_accept_any(reader, actions);
    if (action >= 0) {
        rule->action = action;
        return true;
    }
    g_autofree char *word = token_keyword(lexer_peek(reader->lexer) ?: ")");
    const char *nearest = parameter_nearest((Parameter[]){{.keywords = actions}, {0}}, 0, word);
    error_set(error, ERROR_FAILED, "the rule for %s needs an action", rule->code);
    return nearest ? error_hint(error, "did you mean %s?", nearest)
                   : error_hint(error, "write one of %s", actions);
}

bool reader_take_error_rule(Reader *reader, const ErrorRule **rules, GError **error)
{
    bool bracketed = lexer_accept(reader->lexer, "(");
    if (lexer_accept(reader->lexer, "RESET")) {
        *rules = NULL;
    } else {
        ErrorRule rule = {.earlier = *rules};
        if (!take_code(reader, &rule, error) || !take_action(reader, ACTIONS, &rule, error) ||
            ((rule.action == ACTION_RETRYOP || rule.action == ACTION_TRANSABORT) &&
             !take_retries(reader, &rule, error)))
            return false;
        ErrorRule *kept = g_memdup2(&rule, sizeof rule);
        g_ptr_array_add(reader->settings->blocks, kept);
        *rules = kept;
    }
    return !bracketed || lexer_accept(reader->lexer, ")") ||
           error_set(error, ERROR_FAILED, "REPERROR needs a closing bracket after its action");
}

bool read_error_rule(Reader *reader, GError **error)
{
    return reader_take_error_rule(reader, &reader->conduct.error_rules, error);
}

bool read_ddl(Reader *reader, GError **error)
{
    DdlSettings *ddl = &reader->settings->ddl;
    if (ddl->given) {
        error_set(error, ERROR_FAILED, "the file gives DDL twice");
        return error_hint(error, "put all the clauses in one statement, joining its lines with &");
    }
    reader->clauses = ddl->clauses;
    return ddl->given = true;
}

bool read_ddl_error(Reader *reader, GError **error)
{
    reader->clauses = g_array_new(FALSE, FALSE, sizeof(DdlClause));
    ErrorRule *rule =
        &APPEND_TO(reader->settings->ddl.errors, DdlErrorRule, .clauses = reader->clauses)->rule;
    if (!take_code(reader, rule, error) || !take_action(reader, PLAIN_ACTIONS, rule, error))
        return false;
    return !lexer_accept(reader->lexer, "RETRYOP") || take_retries(reader, rule, error);
}

bool read_ddl_clause(Reader *reader, G_GNUC_UNUSED GError **error)
{
    g_array_append_vals(reader->clauses, &(DdlClause){.excludes = *reader->keyword == 'E'}, 1);
    return true;
}

static bool take_object(Reader *reader, DdlClause *clause, GError **error)
{
    Pattern *object = reader_take_pattern(reader, "OBJNAME", false, error);
    if (!object)
        return false;
    g_ptr_array_add(reader->settings->patterns, object);
    clause->object = object;
    return object->schema.glob || !strchr(object->name.glob, '.') ||
           reader_fail_on_missing(reader, "SCHEMA.NAME without quotes around both", error);
}

bool read_ddl_test(Reader *reader, GError **error)
{
    const char *keyword = reader->keyword;
    if (!reader->clauses->len)
        return reader_fail_on_missing(reader, "INCLUDE or EXCLUDE before it", error);
    DdlClause *clause = &g_array_index(reader->clauses, DdlClause, reader->clauses->len - 1);
    int scope = keyword_place("ALL MAPPED UNMAPPED OTHER", keyword);
    const char **name = strcmp(keyword, "OPTYPE") == 0 ? &clause->operation : &clause->object_type;
    bool names_object = strcmp(keyword, "OBJNAME") == 0;
    if (scope >= 0 ? clause->scope != DDL_ALL : names_object ? !!clause->object : !!*name)
        return reader_fail_on_missing(reader, "an INCLUDE or EXCLUDE of its own", error);
    if (scope >= 0) {
        clause->scope = scope;
        if (scope != DDL_MAPPED && !clause->excludes)
            reader_notice(reader,
                          "%s: only the changes to tables that a TABLE or MAP names, and to their "
                          "indexes, are replicated",
                          keyword);
        return true;
    }
    if (names_object)
        return take_object(reader, clause, error);
    const char *text = reader_take_text(reader, "a value", error);
    if (!text)
        return false;
    g_autofree char *capitals = g_ascii_strup(text, -1);
    const char *known = name == &clause->operation ? "CREATE ALTER RENAME DROP" : "TABLE INDEX";
    if (keyword_place(known, capitals) < 0)
        reader_notice(reader, "%s %s matches nothing: the trail has only %s", keyword, capitals,
                      known);
    *name = intern(capitals);
    return true;
}
