/* The @functions that ask about the record, the clock and the process. */
#include <time.h>

#include "model/moment.h"
#include "model/tokens.h"
#include "plan/formula/term.h"
#include "plan/parameters/parameter.h"

enum {
    SECOND = 1000000
};

/* Microseconds from noon of Julian day 0 to 1970. */
#define JULIAN_UNIX_START G_GINT64_CONSTANT(210866760000000000)

typedef enum {
    FACT_OPERATION,
    FACT_COMMIT_TIME,
    FACT_IMAGE,
    FACT_FILE,
    FACT_RBA,
    FACT_LENGTH,
    FACT_CSN,
    FACT_NUMBER,
    FACT_TRANSACTION,
    FACT_OUTPUT,
    FACT_JULIAN_NOW,
    FACT_LAG,
    FACT_ERROR_CODE,
    FACT_ERROR_MESSAGE,
    FACT_ERROR_OPERATION,
    FACT_ERROR_SOURCE,
    /* These are the same for every record. */
    FACT_TABLE,
    FACT_GROUP,
    FACT_HOST,
    FACT_USER,
    FACT_DATABASE,
    FACT_DATABASE_VERSION,
    FACT_VARIABLE,
} Fact;

typedef struct {
    const char *group, *item; /* an item of "" may be left out, and NULL is any */
    Fact fact;
    ValueKind kind;
    int unit; /* of a lag, in microseconds */
} Item;

static const Item items[] = {
    {"GGHEADER", "OPTYPE", FACT_OPERATION, KIND_TEXT, 0},
    {"GGHEADER", "COMMITTIMESTAMP", FACT_COMMIT_TIME, KIND_TIMESTAMP, 0},
    {"GGHEADER", "TABLENAME", FACT_TABLE, KIND_TEXT, 0},
    {"GGHEADER", "OBJECTNAME", FACT_TABLE, KIND_TEXT, 0},
    {"GGHEADER", "BEFOREAFTERINDICATOR", FACT_IMAGE, KIND_TEXT, 0},
    {"GGHEADER", "LOGRBA", FACT_CSN, KIND_INTEGER, 0},
    {"GGHEADER", "LOGPOSITION", FACT_NUMBER, KIND_INTEGER, 0},
    {"GGHEADER", "RECORDLENGTH", FACT_LENGTH, KIND_INTEGER, 0},
    {"TRANSACTION", "CSN", FACT_CSN, KIND_INTEGER, 0},
    {"TRANSACTION", "XID", FACT_TRANSACTION, KIND_INTEGER, 0},
    {"TRANSACTION", "TRANSACTIONID", FACT_TRANSACTION, KIND_INTEGER, 0},
    {"TRANSACTION", "TIMESTAMP", FACT_COMMIT_TIME, KIND_TIMESTAMP, 0},
    {"ORATRANSACTION", "SCN", FACT_CSN, KIND_INTEGER, 0},
    {"RECORD", "FILESEQNO", FACT_FILE, KIND_INTEGER, 0},
    {"RECORD", "FILERBA", FACT_RBA, KIND_INTEGER, 0},
    {"RECORD", "TIMESTAMP", FACT_COMMIT_TIME, KIND_TIMESTAMP, 0},
    {"GGFILEHEADER", "FILESEQNO", FACT_FILE, KIND_INTEGER, 0},
    {"GGENVIRONMENT", "GROUPNAME", FACT_GROUP, KIND_TEXT, 0},
    {"GGENVIRONMENT", "HOSTNAME", FACT_HOST, KIND_TEXT, 0},
    {"GGENVIRONMENT", "OSUSERNAME", FACT_USER, KIND_TEXT, 0},
    {"DBENVIRONMENT", "DBNAME", FACT_DATABASE, KIND_TEXT, 0},
    {"DBENVIRONMENT", "DBVERSION", FACT_DATABASE_VERSION, KIND_TEXT, 0},
    {"LASTERR", "DBERRNUM", FACT_ERROR_CODE, KIND_TEXT, 0},
    {"LASTERR", "DBERRMSG", FACT_ERROR_MESSAGE, KIND_TEXT, 0},
    {"LASTERR", "OPTYPE", FACT_ERROR_OPERATION, KIND_TEXT, 0},
    {"LASTERR", "ERRTYPE", FACT_ERROR_SOURCE, KIND_TEXT, 0},
    {"LAG", "", FACT_LAG, KIND_INTEGER, SECOND},
    {"LAG", "SEC", FACT_LAG, KIND_INTEGER, SECOND},
    {"LAG", "MSEC", FACT_LAG, KIND_INTEGER, SECOND / 1000},
    {"LAG", "MIN", FACT_LAG, KIND_INTEGER, SECOND * 60},
    {"JULIANTIMESTAMP", "", FACT_JULIAN_NOW, KIND_INTEGER, 0},
    {"JULIANTIMESTAMP_PRECISE", "", FACT_JULIAN_NOW, KIND_INTEGER, 0},
    {"RECSOUTPUT", "", FACT_OUTPUT, KIND_INTEGER, 0},
    {"OSVARIABLE", NULL, FACT_VARIABLE, KIND_TEXT, 0},
};

/* By group or item. */
static const struct {
    const char *words, *reason;
} refusals[] = {
    {"USERNAME USERID",
     "a trail does not say who made a change; keep that in a column of the table"},
    {"ROWID", "a trail has no addresses of rows; use the key's columns"},
    {"STATS DELTASTATS", "counts are made after mapping; the console's STATS shows them, and "
                         "@GETENV ('RECSOUTPUT') gives the changes read"},
};

static Value text_value(const char *text)
{
    return text ? value_of_text(text) : ABSENT_VALUE;
}

static Outcome clock_value(const Term *term, int64_t time, Arena *arena)
{
    int64_t fraction = (time % SECOND + SECOND) % SECOND;
    time_t seconds = time / SECOND - (time % SECOND < 0);
    struct tm parts;
    if (!(term->kind == KIND_INSTANT ? gmtime_r : localtime_r)(&seconds, &parts))
        return outcome_invalid("the time is out of range");
    return outcome_of(moment_format(moment_of_parts(&parts, fraction), term->kind, arena));
}

static const char *operation_name(const Change *change)
{
    static const char *const names[] = {"INSERT", "UPDATE", "DELETE", "TRUNCATE"};
    if (change_moves_key(change))
        return "PK UPDATE";
    for (unsigned i = 0; change->kind == CHANGE_UPDATE && i < change->table->column_count; i++)
        if (change->after[i].state == VALUE_ABSENT)
            return "SQL COMPUPDATE";
    return names[change->kind];
}

static const char *describe(Fact fact, const Scope *scope)
{
    const Situation *situation = scope->situation;
    const MapFailure *failure = situation->facts->failure;
    switch (fact) {
    case FACT_OPERATION:
        return operation_name(situation->change);
    case FACT_IMAGE:
        return scope->row == situation->after ? "AFTER" : "BEFORE";
    case FACT_ERROR_CODE:
        return failure ? failure->code : NULL;
    case FACT_ERROR_MESSAGE:
        return failure ? failure->message : NULL;
    case FACT_ERROR_OPERATION:
        return failure ? operation_name(situation->change) : NULL;
    default:
        return !failure ? NULL : failure->in_mapping ? "MAP" : "DB";
    }
}

static uint64_t measure(const Item *item, const Scope *scope)
{
    const Facts *facts = scope->situation->facts;
    uint64_t size = 0;
    switch (item->fact) {
    case FACT_FILE:
        return facts->place.file;
    case FACT_RBA:
        return facts->place.rba;
    case FACT_CSN:
        return facts->csn;
    case FACT_NUMBER:
        return facts->number;
    case FACT_TRANSACTION:
        return facts->transaction;
    case FACT_OUTPUT:
        return facts->output;
    case FACT_JULIAN_NOW:
        return g_get_real_time() + JULIAN_UNIX_START;
    case FACT_LAG:
        return facts->time > 0 ? MAX(g_get_real_time() - facts->time, 0) / item->unit : 0;
    default:
        for (unsigned i = 0; i < scope->situation->change->table->column_count; i++)
            size += scope->row[i].size;
        return size;
    }
}

static Outcome evaluate_fact(const Term *term, const Scope *scope)
{
    const Item *item = term->compiled;
    if (item->fact >= FACT_TABLE)
        return outcome_of(term->value);
    if (item->kind == KIND_TEXT)
        return outcome_of(value_copy(scope->arena, text_value(describe(item->fact, scope))));
    if (item->kind == KIND_TIMESTAMP)
        return clock_value(term, scope->situation->facts->time ?: g_get_real_time(), scope->arena);
    uint64_t number = measure(item, scope);
    return number <= INT64_MAX ? outcome_of(value_of_integer(scope->arena, (int64_t)number))
                               : outcome_invalid("the number needs more than 63 bits");
}

static const char *fixed_fact(const Formula *formula, Fact fact, const char *item)
{
    const Surroundings *around = &formula->expected.surroundings;
    switch (fact) {
    case FACT_TABLE:
        return formula->table ? formula->table->label : NULL;
    case FACT_GROUP:
        return around->group;
    case FACT_HOST:
        return g_get_host_name();
    case FACT_USER:
        return g_get_user_name();
    case FACT_DATABASE:
        return around->database;
    case FACT_DATABASE_VERSION:
        return around->database_version;
    default:
        return g_getenv(item);
    }
}

static bool fail_on_item(const Formula *formula, const Term *term, const char *group,
                         const char *name, GError **error)
{
    g_autoptr(GString) offered = g_string_new(NULL);
    g_autoptr(GString) groups = g_string_new(NULL);
    for (const Item *item = items; item < items + G_N_ELEMENTS(items); item++) {
        if (item == items || !g_str_equal(item->group, item[-1].group))
            g_string_append_printf(groups, "%s%s", groups->len ? ", " : "", item->group);
        if (g_ascii_strcasecmp(item->group, group) == 0 && item->item && *item->item)
            g_string_append_printf(offered, "%s%s", offered->len ? ", " : "", item->item);
    }
    formula_fail(formula, term->start, error, "@GETENV of %.40s%s%.40s is not supported", group,
                 *name ? " " : "", name);
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++)
        if (keyword_place(refusals[i].words, group) >= 0 ||
            keyword_place(refusals[i].words, name) >= 0)
            return error_hint(error, "%s", refusals[i].reason);
    return offered->len ? error_hint(error, "%s has %s", group, offered->str)
                        : error_hint(error, "@GETENV has %s", groups->str);
}

static Outcome evaluate_token(const Term *term, const Scope *scope)
{
    return outcome_of(tokens_find(scope->situation->facts->tokens, term->arguments[0]->value));
}

static bool bind_varying(Formula *formula, Term *term, GError **error G_GNUC_UNUSED)
{
    term->varies = true;
    term->clock = term->kind == KIND_TIMESTAMP;
    term->local = term->clock || term->operation->evaluate == evaluate_token;
    formula->uses |= USES_FACTS;
    return true;
}

static bool bind_fact(Formula *formula, Term *term, GError **error)
{
    const char *group = term->arguments[0]->value.data;
    const char *name = term->count > 1 ? term->arguments[1]->value.data : "";
    for (const Item *item = items; term->count < 3 && item < items + G_N_ELEMENTS(items); item++) {
        if (g_ascii_strcasecmp(item->group, group) != 0 ||
            (item->item ? g_ascii_strcasecmp(item->item, name) != 0 : !*name))
            continue;
        term->compiled = item;
        term->kind = item->kind;
        if (item->fact < FACT_TABLE)
            return bind_varying(formula, term, error);
        const char *text = fixed_fact(formula, item->fact, name);
        term->value = value_copy(&formula->arena, text_value(text));
        return text || !formula->table || item->fact == FACT_VARIABLE ||
               formula_fail(formula, term->start, error, "this group does not know its %s",
                            item->item);
    }
    return fail_on_item(formula, term, group, name, error);
}

static Outcome evaluate_now(const Term *term, const Scope *scope)
{
    return clock_value(term, g_get_real_time() / SECOND * SECOND, scope->arena);
}

/* A NULL has a range too. */
static Outcome evaluate_range(const Term *term, const Scope *scope)
{
    uint64_t hash = 0;
    for (unsigned i = 2; i < term->count; i++) {
        Outcome part = term_argument(term, i, scope);
        if (part.value.state == VALUE_ABSENT)
            return part;
        hash = value_hash(part.value, hash);
    }
    return outcome_truth(hash % value_integer(term->arguments[1]->value) + 1 ==
                         (uint64_t)value_integer(term->arguments[0]->value));
}

static bool bind_range(Formula *formula, Term *term, GError **error)
{
    const Term *own = term->arguments[0], *total = term->arguments[1];
    if (own->kind != KIND_INTEGER || total->kind != KIND_INTEGER ||
        own->operation != &operation_constant || total->operation != &operation_constant ||
        own->value.state != VALUE_SET || total->value.state != VALUE_SET ||
        value_integer(own->value) < 1 || value_integer(own->value) > value_integer(total->value))
        return formula_fail(formula, term->start, error,
                            "@RANGE begins with which range, from 1, and how many there are");
    term->varies = true;
    formula->uses |= USES_RANGE;
    const Table *table = formula->table;
    if (term->count > 2 || !table)
        return true;
    unsigned count = table->key_count ?: table->column_count;
    Term **arguments = arena_new(&formula->arena, Term *, 2 + count);
    memcpy(arguments, term->arguments, 2 * sizeof(Term *));
    for (unsigned i = 0; i < count; i++)
        arguments[term->count++] = term_new_column(formula, table->key_count ? table->key[i] : i);
    term->arguments = arguments;
    return true;
}

const Operation fact_operations[] = {
    {"@GETENV", "k+", 0, NULL, evaluate_fact, bind_fact, 0},
    {"@DATENOW", "", KIND_TIMESTAMP, NULL, evaluate_now, bind_varying, 0},
    {"@TOKEN", "k", KIND_TEXT, NULL, evaluate_token, bind_varying, 0},
    {"@RANGE", "xx+", KIND_BOOLEAN, NULL, evaluate_range, bind_range, 0},
    {0},
};
