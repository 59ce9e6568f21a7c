/* FILTER. */
#include <inttypes.h>

#include "cli/logdump/session.h"
#include "model/misfit.h"
#include "model/tokens.h"
#include "plan/pattern.h"

typedef enum {
    TEST_TABLE,
    TEST_TYPE,
    TEST_STRING,
    TEST_HEX,
    TEST_TOKEN,
    TEST_START,
    TEST_END,
    TEST_TRANSIND, /* this and the rest compare a number */
    TEST_CSN,
    TEST_TRANID,
    TEST_RBA,
    TEST_LENGTH,
    TEST_COUNT
} Test;

static const char *const spellings[TEST_COUNT] = {
    "FILE[NAME]|ANSINAME",
    "RECTYPE|IOTYPE",
    "STRING",
    "HEX",
    "USERTOKEN",
    "STARTTIME",
    "ENDTIME",
    "TRANSIND",
    "CSN|LOGCSN|GGSTOKEN LOGCSN",
    "TRANID|XID|GGSTOKEN TRANID",
    "RBA",
    "RECLEN",
};

enum {
    BELOW = 1,
    EQUAL = 2,
    ABOVE = 4
};

typedef struct {
    Test test;
    bool exclude;
    char *typed;
    unsigned accepted; /* outcomes of the comparison, or types */
    uint64_t number;
    int64_t time;
    GString *bytes; /* to search for, or a table's label */
    char *token;    /* the name of one */
    Pattern *pattern;
    GHashTable *verdicts; /* a table's label, which is interned, to whether the pattern matches */
} Condition;

static void condition_free(gpointer data)
{
    Condition *condition = data;
    g_free(condition->typed);
    g_free(condition->token);
    g_string_free(condition->bytes, TRUE);
    g_clear_pointer(&condition->pattern, pattern_free);
    g_hash_table_unref(condition->verdicts);
    g_free(condition);
}

Filter filter_new(void)
{
    return (Filter){.conditions = g_ptr_array_new_with_free_func(condition_free)};
}

static bool table_matches(const Condition *condition, const Table *table)
{
    gpointer verdict;
    if (!g_hash_table_lookup_extended(condition->verdicts, table->label, NULL, &verdict)) {
        bool matches = strcmp(table->label, condition->bytes->str) == 0 ||
                       pattern_matches(condition->pattern, table->schema, table->name);
        verdict = matches ? (gpointer)condition : NULL;
        g_hash_table_insert(condition->verdicts, (gpointer)table->label, verdict);
    }
    return verdict != NULL;
}

static bool holds(const char *data, size_t size, const GString *wanted)
{
    return size && memmem(data, size, wanted->str, wanted->len);
}

/* Numbers are searched as they are shown. */
static bool row_holds(const Table *table, const Value *row, const GString *wanted)
{
    if (!table || !row)
        return false;
    g_autoptr(GString) number = g_string_new(NULL);
    for (unsigned i = 0; i < table->column_count; i++) {
        ValueKind kind = table->columns[i].kind;
        Value value = row[i];
        misfit_unwrap(&kind, &value);
        if (value.state == VALUE_SET && kind < KIND_BYTES) {
            value_append_text(g_string_truncate(number, 0), kind, value);
            value = value_of(number->str, number->len);
        }
        if (holds(value.data, value.size, wanted))
            return true;
    }
    return false;
}

static bool compares(const Condition *condition, uint64_t number)
{
    return condition->accepted & (number < condition->number    ? BELOW
                                  : number == condition->number ? EQUAL
                                                                : ABOVE);
}

/* Numbers compare as numbers, and all else as bytes. Without a comparison, any value will do. */
static bool token_matches(const Condition *condition, Value tokens)
{
    Value found = tokens_find(tokens, value_of_text(condition->token));
    if (found.state != VALUE_SET || !condition->accepted)
        return found.state != VALUE_ABSENT && !condition->accepted;
    g_autofree char *text = g_strndup(found.data, found.size);
    gint64 a, b;
    int order = g_ascii_string_to_signed(text, 10, G_MININT64, G_MAXINT64, &a, NULL) &&
                        g_ascii_string_to_signed(condition->bytes->str, 10, G_MININT64, G_MAXINT64,
                                                 &b, NULL)
                    ? (a > b) - (a < b)
                    : strcmp(text, condition->bytes->str);
    return condition->accepted & (order < 0 ? BELOW : order ? ABOVE : EQUAL);
}

static bool matches(const Condition *condition, const Item *item)
{
    const Change *change = &item->event.change;
    size_t length = item->payload.end - item->payload.next;
    switch (condition->test) {
    case TEST_TABLE:
        return item->table && table_matches(condition, item->table);
    case TEST_TYPE:
        return condition->accepted >> item_type(item) & 1;
    case TEST_STRING:
        return row_holds(item->table, change->after, condition->bytes) ||
               row_holds(item->table, change->before, condition->bytes);
    case TEST_HEX:
        return holds(item->payload.next, length, condition->bytes);
    case TEST_TOKEN:
        return item->table && token_matches(condition, item->event.tokens);
    case TEST_START:
        return item->event.time >= condition->time;
    case TEST_END:
        return item->event.time <= condition->time;
    case TEST_TRANSIND:
        return item_is_change(item) && compares(condition, item_transind(item));
    case TEST_CSN:
        return item->type != RECORD_HEADER && item_csn(item) && compares(condition, item_csn(item));
    case TEST_TRANID:
        return item->transaction.number && compares(condition, item->transaction.number);
    case TEST_RBA:
        return compares(condition, item_rba(item, false));
    default:
        return compares(condition, length);
    }
}

bool filter_passes(const Filter *filter, const Item *item)
{
    bool choices = false, chosen = false;
    for (unsigned i = 0; i < filter->conditions->len && !filter->off; i++) {
        const Condition *condition = filter->conditions->pdata[i];
        bool match = matches(condition, item);
        /* Either of a start and an end would hold for every record. */
        bool required =
            filter->match_all || condition->test == TEST_START || condition->test == TEST_END;
        if (condition->exclude ? match : required && !match)
            return false;
        choices |= !condition->exclude && !required;
        chosen |= !condition->exclude && !required && match;
    }
    return chosen || !choices;
}

static bool parse_table(Words *words, Condition *condition, GError **error)
{
    g_auto(Words) copy = {.rest = words->rest};
    const char *label = words_need(words, "a table", error), *raw = words_next_raw(&copy);
    if (!label)
        return false;
    const char *text = *raw == '\'' ? label : raw;
    g_autoptr(GArray) names = names_parse(&text, 0, SYNTAX_FILE, error);
    if (!names)
        return false;
    const Name *name = &g_array_index(names, Name, names->len - 1);
    condition->pattern = pattern_new(names->len > 1 ? name - 1 : NULL, name, label, SYNTAX_FILE);
    g_string_assign(condition->bytes, label);
    return true;
}

static bool parse_bytes(Words *words, Condition *condition, GError **error)
{
    const char *text = words_need(words, "what to search for", error);
    if (!text)
        return false;
    if (condition->test == TEST_STRING)
        g_string_assign(condition->bytes, text);
    for (const char *at = text; condition->test == TEST_HEX && *(at += strspn(at, " ")); at += 2) {
        if (!g_ascii_isxdigit(at[0]) || !g_ascii_isxdigit(at[1]))
            return error_set(error, ERROR_USAGE, "expected pairs of hex digits, not \"%s\"", text);
        g_string_append_c(condition->bytes,
                          (char)(g_ascii_xdigit_value(at[0]) * 16 + g_ascii_xdigit_value(at[1])));
    }
    return condition->bytes->len || error_set(error, ERROR_USAGE, "there is nothing to search for");
}

/* The outcomes that it accepts, or 0 if there is none. */
static unsigned take_operator(Words *words)
{
    static const struct {
        const char *sign, *word;
        unsigned accepted;
    } operators[] = {
        {"<>", "NE", BELOW | ABOVE}, {"!=", "NE", BELOW | ABOVE}, {"<=", "LE", BELOW | EQUAL},
        {">=", "GE", ABOVE | EQUAL}, {"==", "EQ", EQUAL},         {"=", "EQ", EQUAL},
        {"<", "LT", BELOW},          {">", "GT", ABOVE},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(operators) && words_left(words); i++) {
        if (g_str_has_prefix(words->rest, operators[i].sign))
            words->rest += strlen(operators[i].sign);
        else if (!words_take(words, operators[i].word))
            continue;
        return operators[i].accepted;
    }
    return 0;
}

static bool parse_token(Words *words, Condition *condition, GError **error)
{
    if (!(condition->token = g_strdup(words_need(words, "a token's name", error))))
        return false;
    if (!(condition->accepted = take_operator(words)))
        return true;
    const char *text = words_need(words, "a value", error);
    return text && g_string_assign(condition->bytes, text);
}

static bool parse_comparison(Words *words, Condition *condition, GError **error)
{
    condition->accepted = take_operator(words) ?: EQUAL;
    return words_number(words, "a number", &condition->number, error);
}

static Test take_test(Words *words)
{
    Test test = 0;
    while (test < TEST_COUNT && !words_take(words, spellings[test]))
        test++;
    return test;
}

static bool parse_condition(Words *words, bool exclude, GPtrArray *conditions, GError **error)
{
    words_left(words);
    const char *start = words->rest;
    Test test = take_test(words);
    if (test == TEST_COUNT)
        return words_expected(words, "a condition", error);
    Condition *condition = g_new(Condition, 1);
    *condition = (Condition){.test = test,
                             .exclude = exclude,
                             .bytes = g_string_new(NULL),
                             .verdicts = g_hash_table_new(NULL, NULL)};
    g_ptr_array_add(conditions, condition);
    bool ok = test == TEST_TABLE   ? parse_table(words, condition, error)
              : test == TEST_TYPE  ? types_parse(words, &condition->accepted, error)
              : test <= TEST_HEX   ? parse_bytes(words, condition, error)
              : test == TEST_TOKEN ? parse_token(words, condition, error)
              : test <= TEST_END   ? words_time(words, &condition->time, error)
                                   : parse_comparison(words, condition, error);
    condition->typed = g_strndup(start, words->rest - start);
    return ok;
}

static bool clear(Filter *filter, Words *words, GError **error)
{
    Test test = take_test(words);
    words_take(words, "ALL");
    if (!words_end(words, error))
        return false;
    for (unsigned i = filter->conditions->len; i-- > 0;)
        if (test == TEST_COUNT || ((Condition *)filter->conditions->pdata[i])->test == test)
            g_ptr_array_remove_index(filter->conditions, i);
    return true;
}

void filter_show(Session *session)
{
    const Filter *filter = &session->filter;
    prompt_print(&session->prompt, "Filter      : %s, MATCH %s%s\n", filter->off ? "OFF" : "ON",
                 filter->match_all ? "ALL" : "ANY",
                 filter->conditions->len ? "" : ", no conditions");
    for (unsigned i = 0; i < filter->conditions->len; i++) {
        const Condition *condition = filter->conditions->pdata[i];
        prompt_print(&session->prompt, "  %s %s\n", condition->exclude ? "EXCLUDE" : "INCLUDE",
                     condition->typed);
    }
}

void filter_report(Session *session, uint64_t suppressed)
{
    if (suppressed)
        prompt_print(&session->prompt, "Filtering suppressed %6" PRIu64 " records\n", suppressed);
}

bool filter_run(Prompt *prompt, Words *words, GError **error)
{
    Session *session = prompt->tool;
    if (words_take(words, "CLEAR"))
        return clear(&session->filter, words, error);
    Filter wanted = session->filter;
    g_autoptr(GPtrArray) added = filter_new().conditions;
    bool exclude = false, show = !words_left(words);
    while (words_left(words)) {
        if (words_take(words, "SHOW"))
            show = true;
        else if (words_take(words, "ON|ENABLE"))
            wanted.off = false;
        else if (words_take(words, "OFF|DISABLE"))
            wanted.off = true;
        else if (words_take(words, "MATCH ANY"))
            wanted.match_all = false;
        else if (words_take(words, "MATCH ALL"))
            wanted.match_all = true;
        else {
            exclude =
                words_take(words, "EXC[LUDE]") || (!words_take(words, "INC[LUDE]") && exclude);
            if (!parse_condition(words, exclude, added, error))
                return false;
            wanted.off = false;
        }
    }
    if (!words_end(words, error))
        return false;
    session->filter = wanted;
    g_ptr_array_extend_and_steal(session->filter.conditions, g_steal_pointer(&added));
    if (show)
        filter_show(session);
    return true;
}
