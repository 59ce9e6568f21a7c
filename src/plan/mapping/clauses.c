/* One table lists the clauses: those that are honoured, those that only tune another product, and
 * those that are refused. */
#include "plan/mapping/clauses.h"

#include "plan/formula/formula.h"
#include "plan/suggest.h"

Clauses *clauses_new(void)
{
    Clauses clauses = {patterns_new(), patterns_new(),
                       g_array_new(FALSE, FALSE, sizeof(Assignment)),
                       g_array_new(FALSE, FALSE, sizeof(Assignment)),
                       .tests = g_array_new(FALSE, FALSE, sizeof(RowTest))};
    return g_atomic_rc_box_dup(sizeof clauses, &clauses);
}

Clauses *clauses_ref(Clauses *clauses)
{
    return g_atomic_rc_box_acquire(clauses);
}

static void clauses_clear(gpointer data)
{
    Clauses *clauses = data;
    g_ptr_array_unref(clauses->key_columns);
    g_ptr_array_unref(clauses->kept_columns);
    g_array_unref(clauses->assignments);
    g_array_unref(clauses->tokens);
    g_array_unref(clauses->tests);
    g_clear_pointer(&clauses->exception, rule_free);
}

void clauses_unref(Clauses *clauses)
{
    g_atomic_rc_box_release_full(clauses, clauses_clear);
}

bool clauses_are_empty(const Clauses *clauses)
{
    return !clauses->key_columns->len && !clauses->kept_columns->len && !clauses->tokens->len &&
           !clauses->tests->len && !clauses->has_colmap && !clauses->predicate && !clauses->fetches;
}

static bool fail_on_repeat(const Reader *reader, GError **error)
{
    return error_set(error, ERROR_FAILED, "the statement gives %s twice", reader->keyword);
}

bool clauses_take_columns(Reader *reader, GPtrArray *columns, GError **error)
{
    if (!lexer_accept(reader->lexer, "("))
        return reader_fail_on_missing(reader, "column names in brackets", error);
    do {
        Pattern *column = reader_take_pattern(reader, reader->keyword, true, error);
        if (!column)
            return false;
        g_ptr_array_add(columns, column);
    } while (!lexer_accept(reader->lexer, ")"));
    return true;
}

static bool read_key(Reader *reader, Rule *rule, GError **error)
{
    GPtrArray *columns = rule->clauses->key_columns;
    return columns->len ? fail_on_repeat(reader, error)
                        : clauses_take_columns(reader, columns, error);
}

static bool read_kept(Reader *reader, Rule *rule, GError **error)
{
    return clauses_take_columns(reader, rule->clauses->kept_columns, error);
}

static bool read_excluded(Reader *reader, Rule *rule, GError **error)
{
    return clauses_take_columns(reader, rule->excluded_columns, error);
}

static bool is_bad_target(const Name *name)
{
    return name->glob && (!*name->glob || name_has_wildcard(name, '?'));
}

static bool read_target(Reader *reader, Rule *rule, GError **error)
{
    if (rule->target)
        return fail_on_repeat(reader, error);
    if (!(rule->target = reader_take_pattern(reader, "TARGET", false, error)))
        return false;
    return (!is_bad_target(&rule->target->schema) && !is_bad_target(&rule->target->name)) ||
           error_set(error, ERROR_FAILED, "a TARGET cannot be empty or have the wildcard ?");
}

static bool read_predicate(Reader *reader, Rule *rule, GError **error)
{
    if (rule->as_of || rule->clauses->predicate)
        return fail_on_repeat(reader, error);
    const char *text = reader_take_text(reader, "'AS OF SCN n' or 'WHERE ...'", error);
    if (!text)
        return false;
    g_auto(GStrv) parts =
        text_split("^\\s*(?:AS\\s+OF\\s+SCN\\s+([0-9]+)\\b\\s*)?(?:WHERE\\b(.+))?$", text,
                   G_REGEX_CASELESS | G_REGEX_RAW | G_REGEX_DOTALL);
    unsigned count = g_strv_length(parts);
    const char *condition = count > 2 && *parts[2] ? g_strstrip(parts[2]) : NULL;
    if (count < 2 || (reader->for_sync && condition) ||
        ((*parts[1] || !condition) &&
         !g_ascii_string_to_unsigned(parts[1], 10, 1, CSN_NEVER - 1, &rule->as_of, NULL))) {
        error_set(error, ERROR_FAILED,
                  "SQLPREDICATE takes only 'AS OF SCN n', with a number above 0%s",
                  reader->for_sync ? "" : ", and 'WHERE CONDITION'");
        return reader->for_sync &&
               error_hint(error, "ROWFILTER SCHEMA.TABLE, 'CONDITION'; chooses rows");
    }
    rule->clauses->predicate = intern(condition);
    const GArray *outputs = reader->settings->outputs;
    if (!reader->for_sync && outputs->len &&
        g_array_index(outputs, Output, rule->output).kind <= OUTPUT_REMOTE_TRAIL)
        reader_notice(reader,
                      "SQLPREDICATE is for a load; any other Extract will not start with it");
    g_autoptr(GError) cause = NULL;
    if (!condition || formula_check(condition, &cause))
        return true;
    error_set(error, ERROR_FAILED, "%s", cause->message);
    return error_context(error, "SQLPREDICATE");
}

/* The log gives the columns as they were, which a later look at the table would not. */
static bool read_fetch(Reader *reader, Rule *rule, GError **error)
{
    rule->clauses->fetches = true;
    reader_notice(reader, "%s fetches nothing: the source is made to log whole rows instead",
                  reader->keyword);
    g_autoptr(GPtrArray) columns = patterns_new();
    return g_str_equal(reader->keyword, "FETCHBEFOREFILTER") ||
           clauses_take_columns(reader, columns, error);
}

static bool read_before_columns(Reader *reader, Rule *rule, GError **error)
{
    g_autofree char *text = clauses_take_bracketed(reader, error);
    rule->clauses->fetches = true;
    return text;
}

static bool read_switch(Reader *reader, Rule *rule, GError **error G_GNUC_UNUSED)
{
    bool on = !g_str_has_prefix(reader->keyword, "NO");
    *(strstr(reader->keyword, "COLLISIONS") ? &rule->conduct.handles_collisions
      : strstr(reader->keyword, "RECORDS")  ? &rule->conduct.inserts_all_records
      : strstr(reader->keyword, "MISSING")  ? &rule->conduct.inserts_missing_updates
                                            : &rule->clauses->exceptions_only) = on;
    return true;
}

static bool read_error_rule(Reader *reader, Rule *rule, GError **error)
{
    return reader_take_error_rule(reader, &rule->conduct.error_rules, error);
}

static bool read_exception(Reader *reader, Rule *rule, GError **error)
{
    if (rule->clauses->exception)
        return fail_on_repeat(reader, error);
    if (rule->clauses->exceptions_only)
        return error_set(error, ERROR_FAILED, "an exception map cannot have one of its own");
    if (!lexer_accept(reader->lexer, "("))
        return error_set(error, ERROR_FAILED, "MAPEXCEPTION needs brackets after it");
    Rule *exception = rule->clauses->exception =
        rule_new(RULE_MAP, pattern_copy(rule->source), NULL);
    exception->clauses->exceptions_only = true;
    exception->conduct.gets_update_befores = rule->conduct.gets_update_befores;
    if (!clauses_read(reader, exception, error))
        return false;
    if (!lexer_accept(reader->lexer, ")"))
        return error_set(error, ERROR_FAILED,
                         "MAPEXCEPTION has TARGET, INSERTALLRECORDS, COLMAP and KEYCOLS, and then "
                         "a closing bracket");
    return exception->target || error_set(error, ERROR_FAILED, "MAPEXCEPTION needs a TARGET");
}

static bool read_tuning(Reader *reader, Rule *rule G_GNUC_UNUSED, GError **error)
{
    reader_notice(reader, "%s has no effect in lockstep", reader->keyword);
    if (!g_str_has_prefix(reader->keyword, "THREAD"))
        return true;
    g_autofree char *text = clauses_take_bracketed(reader, error);
    return text;
}

enum {
    IN_TABLE = 1 << RULE_TABLE,
    IN_MAP = 1 << RULE_MAP,
    IN_EITHER = IN_TABLE | IN_MAP,
};

typedef struct {
    const char *keyword;
    unsigned statements;
    unsigned in_sync; /* those of them in which the pipeline of `sync` honours it */
    bool (*read)(Reader *reader, Rule *rule, GError **error); /* NULL: it is refused */
    const char *instead;
} Clause;

#define CONFLICTS "HANDLECOLLISIONS and REPERROR deal with rows that are not as expected"

static const Clause clauses[] = {
    {"TARGET", IN_EITHER, IN_MAP, read_target, NULL},
    {"KEYCOLS", IN_EITHER, 0, read_key, NULL},
    {"COLMAP", IN_EITHER, 0, clauses_read_colmap, NULL},
    {"WHERE", IN_EITHER, 0, clauses_read_where, NULL},
    {"FILTER", IN_EITHER, 0, clauses_read_filter, NULL},
    {"COLS", IN_TABLE, 0, read_kept, NULL},
    {"COLSEXCEPT", IN_TABLE, IN_TABLE, read_excluded, NULL},
    {"TOKENS", IN_TABLE, 0, clauses_read_tokens, NULL},
    {"SQLPREDICATE", IN_TABLE, IN_TABLE, read_predicate, NULL},
    {"FETCHCOLS", IN_TABLE, 0, read_fetch, NULL},
    {"FETCHCOLSEXCEPT", IN_TABLE, 0, read_fetch, NULL},
    {"FETCHMODCOLS", IN_TABLE, 0, read_fetch, NULL},
    {"FETCHMODCOLSEXCEPT", IN_TABLE, 0, read_fetch, NULL},
    {"FETCHBEFOREFILTER", IN_TABLE, 0, read_fetch, NULL},
    {"GETBEFORECOLS", IN_TABLE, 0, read_before_columns, NULL},
    {"HANDLECOLLISIONS", IN_MAP, 0, read_switch, NULL},
    {"NOHANDLECOLLISIONS", IN_MAP, 0, read_switch, NULL},
    {"INSERTALLRECORDS", IN_MAP, 0, read_switch, NULL},
    {"INSERTMISSINGUPDATES", IN_MAP, 0, read_switch, NULL},
    {"NOINSERTMISSINGUPDATES", IN_MAP, 0, read_switch, NULL},
    {"EXCEPTIONSONLY", IN_MAP, 0, read_switch, NULL},
    {"REPERROR", IN_MAP, 0, read_error_rule, NULL},
    {"MAPEXCEPTION", IN_MAP, 0, read_exception, NULL},

    {"THREAD", IN_MAP, 0, read_tuning, NULL},
    {"THREADRANGE", IN_MAP, 0, read_tuning, NULL},
    {"COORDINATED", IN_MAP, 0, read_tuning, NULL},
    {"INSERTAPPEND", IN_MAP, 0, read_tuning, NULL},
    {"NOINSERTAPPEND", IN_MAP, 0, read_tuning, NULL},
    {"NOTRIMSPACES", IN_EITHER, 0, read_tuning, NULL},
    {"NOTRIMVARSPACES", IN_EITHER, 0, read_tuning, NULL},

    {"SQLEXEC", IN_EITHER, 0, NULL, "@CASE maps a short list; a trigger on the target can look up"},
    {"EVENTACTIONS", IN_EITHER, 0, NULL,
     "FILTER leaves rows out, and its RAISEERROR can stop a Replicat"},
    {"COMPARECOLS", IN_MAP, 0, NULL, CONFLICTS},
    {"RESOLVECONFLICT", IN_MAP, 0, NULL, CONFLICTS},
    {"EXITPARAM", IN_EITHER, 0, NULL, "there are no user exits; COLMAP computes columns"},
    {"TRIMSPACES", IN_EITHER, 0, NULL, "use @STRRTRIM in a COLMAP"},
    {"TRIMVARSPACES", IN_EITHER, 0, NULL, "use @STRRTRIM in a COLMAP"},
    {"DEF", IN_EITHER, 0, NULL, "remove it: a trail carries its tables' definitions"},
    {"TARGETDEF", IN_EITHER, 0, NULL, "remove it: a Replicat reads the target's catalog"},
    {"PARTITIONOBJID", IN_EITHER, 0, NULL, "name the partition's own table"},
    {"MAPINVISIBLECOLUMNS", IN_MAP, 0, NULL, "remove it: invisible columns are always mapped"},
};

const char *clauses_suggest(const char *word, RuleKind kind)
{
    Nearest nearest = {.typed = word};
    for (const Clause *clause = clauses; clause < clauses + G_N_ELEMENTS(clauses); clause++)
        if (clause->read && clause->statements & 1 << kind)
            nearest_offer(&nearest, clause->keyword, 0, clause->keyword);
    return nearest.best;
}

static bool check_allowed(const Reader *reader, const Rule *rule, const Clause *clause,
                          GError **error)
{
    unsigned own = 1 << rule->kind;
    const char *statement = own == IN_MAP ? "MAP" : "TABLE";
    if (!clause->read) {
        error_set(error, ERROR_FAILED, "%s is not supported in %s", clause->keyword, statement);
        return error_hint(error, "%s", clause->instead);
    }
    if (!(clause->statements & own)) {
        error_set(error, ERROR_FAILED, "%s is not supported in %s", clause->keyword, statement);
        return error_hint(error, "it belongs in %s",
                          own == IN_MAP ? "an Extract's TABLE" : "a Replicat's MAP");
    }
    if (reader->for_sync && !(clause->in_sync & own)) {
        error_set(error, ERROR_FAILED, "%s is not supported in %s by sync", clause->keyword,
                  statement);
        return error_hint(error, "an Extract and a Replicat made in `lockstep console` honour it");
    }
    /* Tokens leave the rows as they are. */
    if (!rule->conduct.passes_through || clause->read == clauses_read_tokens)
        return true;
    error_set(error, ERROR_FAILED, "PASSTHRU would pass over this %s", clause->keyword);
    return error_hint(error, "put NOPASSTHRU before the statement");
}

bool clauses_read(Reader *reader, Rule *rule, GError **error)
{
    const char *statement = reader->keyword;
    for (const Clause *clause = clauses; clause < clauses + G_N_ELEMENTS(clauses);) {
        if (!lexer_accept(reader->lexer, clause->keyword)) {
            clause++;
            continue;
        }
        reader->keyword = clause->keyword;
        if (!check_allowed(reader, rule, clause, error) || !clause->read(reader, rule, error))
            return false;
        clause = clauses;
    }
    reader->keyword = statement;
    return true;
}
