/* Translates the expressions of checks, generated columns and defaults. It knows only what means
 * the same in all three dialects, and gives up on the rest: division, patterns, the order of texts
 * and the case of letters all differ. Each term is translated as it is parsed, with its kind, and a
 * term of no kind is a failure that spreads to the whole. */
#include "model/cast.h"
#include "model/convert.h"

enum {
    NESTING_LIMIT = 40,
    TERM_LIMIT = 900,   /* SQLite nests no deeper than 1000 */
    SIZE_LIMIT = 16384, /* of the SQL that one more operator may be added to */
    EXACT_DIGITS = 15   /* in a double */
};

typedef struct {
    const char *sql;
    ValueKind kind;
    const char *literal; /* what a constant says */
    bool compound;       /* it needs parentheses to be an operand */
} Term;

typedef struct {
    const Dialect *dialect;
    const Draft *draft;
    const DraftColumn *result; /* NULL in a check */
    Lexeme at;
    unsigned depth, terms;
} Parser;

static const Term failure = {0};

static Term parse_or(Parser *parser);

static bool take(Parser *parser, const char *phrase)
{
    return lexeme_take(&parser->at, phrase);
}

static bool involves(const Parser *parser, Syntax syntax)
{
    return parser->at.syntax == syntax || parser->dialect->syntax == syntax;
}

static bool is_numeric(ValueKind kind)
{
    return kind == KIND_INTEGER || kind == KIND_DECIMAL || kind == KIND_FLOAT;
}

static const char *operand(Term term)
{
    return term.compound ? spell("(%s)", term.sql) : term.sql;
}

static Term joined(Parser *parser, ValueKind kind, Term left, const char *symbol, Term right)
{
    if (!left.kind || !right.kind || ++parser->terms > TERM_LIMIT || strlen(left.sql) > SIZE_LIMIT)
        return failure;
    return (Term){spell("%s %s %s", operand(left), symbol, operand(right)), kind, .compound = true};
}

/* A column that has become text can still be tested for NULL, so it is KIND_NATIVE. */
static Term column_term(const Parser *parser, const DraftColumn *column)
{
    const Dialect *dialect = parser->dialect;
    const Column *source = column->source, *target = &column->target;
    Term term = {dialect->quote_name(source->name), .kind = source->kind};
    bool same = source->kind == target->kind ||
                (!source->target_type && source->kind != KIND_DECIMAL &&
                 (source->kind != KIND_ENUM || parser->at.syntax == SYNTAX_POSTGRES));
    if (source->kind == KIND_DECIMAL && dialect->syntax == SYNTAX_SQLITE && !source->target_type &&
        source->size && source->size <= EXACT_DIGITS)
        term.sql = spell("CAST(replace(%s, 'NaN', '9e999') AS REAL)", term.sql);
    else if (!same || source->compares_loosely != target->compares_loosely || source->padded ||
             source->kind == KIND_BYTES ||
             (source->kind == KIND_FLOAT && source->size == 4 && parser->result) ||
             (source->kind == KIND_TEXT && source->labels) ||
             (source->kind == KIND_ENUM && parser->at.syntax != SYNTAX_POSTGRES) ||
             (source->kind >= KIND_INTERVAL && source->kind != KIND_ENUM))
        term.kind = KIND_NATIVE;
    else if (source->kind == KIND_BOOLEAN &&
             (dialect->syntax == SYNTAX_MYSQL ||
              (dialect->syntax == SYNTAX_ORACLE && !parser->result)))
        term.sql = spell("(%s <> 0)", term.sql); /* a number alone is no condition there */
    return term;
}

static Term parse_column(Parser *parser)
{
    const char *name = lexeme_text(parser->at);
    parser->at = lexeme_next(parser->at);
    const DraftColumn *column = draft_column(parser->draft, name);
    for (const DraftColumn *other = parser->draft->columns; !column && other->source; other++)
        if (parser->at.syntax != SYNTAX_POSTGRES && other->carried &&
            !g_ascii_strcasecmp(other->source->name, name))
            column = other;
    const Dialect *dialect = parser->dialect;
    if (!column ||
        (parser->result && (!parser->result->source->generated || column->source->generated)) ||
        (dialect->can_read && !dialect->can_read(parser->draft, column, parser->result != NULL)))
        return failure;
    return column_term(parser, column);
}

static Term number_term(const char *text)
{
    Lexeme number = lexeme_first(text + (*text == '-'), SYNTAX_POSTGRES);
    if (number.kind != LEXEME_NUMBER || *number.end)
        return failure;
    bool whole = !strchr(text, '.') && strlen(text) < strlen("9223372036854775807");
    return (Term){text,
                  strpbrk(text, "eE") ? KIND_FLOAT
                  : whole             ? KIND_INTEGER
                                      : KIND_DECIMAL,
                  text, *text == '-'};
}

/* Makes a constant fit to stand beside a term of that kind. */
static Term coerce(const Parser *parser, Term term, ValueKind kind)
{
    if (!term.literal)
        return term;
    if (parser->dialect->syntax == SYNTAX_ORACLE &&
        (kind == KIND_BOOLEAN || kind_is_temporal(kind)))
        return failure; /* it has no `true`, and reads a quoted time by the session's format */
    if (kind == KIND_BOOLEAN && term.kind == KIND_INTEGER && strchr("01", *term.literal) &&
        !term.literal[1])
        return (Term){*term.literal == '1' ? "true" : "false", .kind = kind};
    if (term.kind != KIND_TEXT || (kind != KIND_ENUM && !kind_is_temporal(kind)))
        return term;
    g_autoptr(GString) text = g_string_new(term.literal);
    if (kind == KIND_INSTANT && g_str_has_suffix(text->str, "+00"))
        g_string_truncate(text, text->len - strlen("+00"));
    if (kind != KIND_ENUM && !is_ordinary_time(kind, text->str))
        return failure;
    return (Term){parser->dialect->quote_text(text->str), .kind = kind};
}

/* The kind that both can have, or none. */
static ValueKind unify(const Parser *parser, Term *a, Term *b)
{
    *a = coerce(parser, *a, b->kind);
    *b = coerce(parser, *b, a->kind);
    if (a->kind == b->kind)
        return a->kind == KIND_NATIVE ? 0 : a->kind;
    if (!is_numeric(a->kind) || !is_numeric(b->kind))
        return 0;
    return a->kind == KIND_FLOAT || b->kind == KIND_FLOAT ? KIND_FLOAT : KIND_DECIMAL;
}

static Term concatenate(Parser *parser, Term left, Term right)
{
    Term term = joined(parser, KIND_TEXT, left, "||", right);
    /* Oracle's passes over a NULL. */
    if (!term.kind || left.kind != KIND_TEXT || right.kind != KIND_TEXT ||
        (parser->at.syntax == SYNTAX_ORACLE) != (parser->dialect->syntax == SYNTAX_ORACLE))
        return failure;
    return parser->dialect->syntax == SYNTAX_MYSQL
               ? (Term){spell("concat(%s, %s)", left.sql, right.sql), .kind = KIND_TEXT}
               : term;
}

static Term parse_call(Parser *parser, Lexeme name)
{
    Syntax source = parser->at.syntax, target = parser->dialect->syntax;
    Term first = parse_or(parser);
    if (lexeme_is(name, "coalesce") || lexeme_is(name, "ifnull") ||
        (lexeme_is(name, "concat") && source == SYNTAX_MYSQL)) {
        bool concat = lexeme_is(name, "concat");
        while (first.kind && take(parser, ",")) {
            Term next = parse_or(parser);
            ValueKind kind = unify(parser, &first, &next);
            if (!kind || ++parser->terms > TERM_LIMIT)
                return failure;
            first = concat ? concatenate(parser, first, next)
                           : (Term){spell("coalesce(%s, %s)", first.sql, next.sql), .kind = kind};
        }
        return concat && first.kind != KIND_TEXT ? failure : first;
    }
    if (lexeme_is(name, "abs") && is_numeric(first.kind))
        return (Term){spell("abs(%s)", first.sql), .kind = first.kind};
    if (first.kind != KIND_TEXT)
        return failure;
    if (lexeme_is(name, "trim") || lexeme_is(name, "btrim"))
        return (Term){spell("trim(%s)", first.sql), .kind = KIND_TEXT};
    if (lexeme_is(name, "char_length") || lexeme_is(name, "character_length") ||
        (lexeme_is(name, "length") && source != SYNTAX_MYSQL)) /* where it counts bytes */
        return (Term){
            spell("%s(%s)",
                  target == SYNTAX_SQLITE || target == SYNTAX_ORACLE ? "length" : "char_length",
                  first.sql),
            .kind = KIND_INTEGER};
    return failure;
}

static Term parse_primary(Parser *parser)
{
    Lexeme first = parser->at, second = lexeme_next(first);
    if (first.syntax == SYNTAX_MYSQL && second.kind == LEXEME_STRING &&
        (lexeme_is(first, "_utf8mb4") || lexeme_is(first, "_utf8mb3") ||
         (*first.start == '_' && !lexeme_is(first, "_binary") &&
          g_str_is_ascii(lexeme_text(second) ?: "")))) {
        first = second;
        second = lexeme_next(second);
    }
    if (first.kind == LEXEME_NUMBER || first.kind == LEXEME_STRING) {
        const char *text = lexeme_text(first);
        parser->at = second;
        return !text || !g_utf8_validate(text, -1, NULL) ||
                       (!*text && involves(parser, SYNTAX_ORACLE))
                   ? failure
               : first.kind == LEXEME_NUMBER
                   ? number_term(text)
                   : (Term){parser->dialect->quote_text(text), KIND_TEXT, .literal = text};
    }
    if (parser->dialect->syntax != SYNTAX_ORACLE && (take(parser, "true") || take(parser, "false")))
        return (Term){lexeme_is(first, "true") ? "true" : "false", .kind = KIND_BOOLEAN};
    Term term;
    if (take(parser, "(")) {
        term = parse_or(parser);
    } else if (first.kind == LEXEME_WORD && lexeme_is(second, "(")) {
        parser->at = lexeme_next(second);
        if (lexeme_is(first, "trim"))
            take(parser, "BOTH FROM");
        term = parse_call(parser, first);
    } else {
        return first.kind == LEXEME_WORD || first.kind == LEXEME_NAME ? parse_column(parser)
                                                                      : failure;
    }
    return take(parser, ")") ? term : failure;
}

/* PostgreSQL spells out casts that its user did not write. Only those that change nothing pass. */
static Term parse_cast(Parser *parser, Term term)
{
    static const struct {
        const char *name;
        ValueKind kind;
    } types[] = {
        {"text", KIND_TEXT},
        {"character varying", KIND_TEXT},
        {"smallint", KIND_INTEGER},
        {"integer", KIND_INTEGER},
        {"bigint", KIND_INTEGER},
        {"numeric", KIND_DECIMAL},
        {"double precision", KIND_FLOAT},
        {"date", KIND_DATE},
        {"time without time zone", KIND_TIME},
        {"timestamp without time zone", KIND_TIMESTAMP},
        {"timestamp with time zone", KIND_INSTANT},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        ValueKind kind = types[i].kind;
        if (!take(parser, types[i].name))
            continue;
        term = is_numeric(kind) && term.literal ? number_term(term.literal)
                                                : coerce(parser, term, kind);
        if (term.kind == KIND_INTEGER && kind == KIND_DECIMAL && !term.literal && parser->result)
            return failure; /* it would be computed as an integer, and could overflow */
        if (term.kind != kind && !(term.kind == KIND_INTEGER && is_numeric(kind)) &&
            !(term.literal && is_numeric(term.kind) && kind == KIND_FLOAT))
            return failure;
        if (kind == KIND_FLOAT && term.literal && !strpbrk(term.sql, "eE"))
            term.sql = spell("%se0", term.sql);
        term.kind = kind;
        return term;
    }
    for (const DraftColumn *column = parser->draft->columns; column->source; column++)
        if (term.literal && column->source->kind == KIND_ENUM && take(parser, column->source->type))
            return coerce(parser, term, KIND_ENUM);
    return failure;
}

static Term parse_factor(Parser *parser)
{
    bool negative = take(parser, "-");
    Term term = parse_primary(parser);
    while (term.kind && take(parser, "::"))
        term = parse_cast(parser, term);
    if (!negative)
        return term;
    if (!is_numeric(term.kind))
        return failure;
    return (Term){spell("-%s", operand(term)), term.kind, .compound = true};
}

static Term compute(Parser *parser, Term left, const char *symbol, Term right)
{
    ValueKind kind = unify(parser, &left, &right);
    Syntax target = parser->dialect->syntax;
    /* SQLite has no exact decimals to compute with. */
    if (!is_numeric(kind) || (kind == KIND_DECIMAL && involves(parser, SYNTAX_SQLITE)))
        return failure;
    if (kind == KIND_INTEGER && target == SYNTAX_POSTGRES && !left.compound)
        left.sql = spell("%s::bigint", left.sql); /* as the others compute */
    return joined(parser, kind, left, symbol, right);
}

static Term parse_product(Parser *parser)
{
    Term term = parse_factor(parser);
    while (term.kind && take(parser, "*"))
        term = compute(parser, term, "*", parse_factor(parser));
    return term;
}

static Term parse_sum(Parser *parser)
{
    Term term = parse_product(parser);
    while (term.kind) {
        Lexeme symbol = parser->at;
        if (take(parser, "+") || take(parser, "-"))
            term = compute(parser, term, lexeme_text(symbol), parse_product(parser));
        else if (symbol.syntax != SYNTAX_MYSQL && take(parser, "||"))
            term = concatenate(parser, term, parse_product(parser));
        else
            break;
    }
    return term;
}

static Term compare(Parser *parser, Term left, const char *symbol, Term right)
{
    ValueKind kind = unify(parser, &left, &right);
    /* As text, PostgreSQL's years before 1 and after 9999 are out of order. */
    bool ordered =
        is_numeric(kind) || (kind_is_temporal(kind) && !(parser->at.syntax == SYNTAX_POSTGRES &&
                                                         parser->dialect->syntax == SYNTAX_SQLITE));
    if (!kind || (!ordered && !g_str_equal(symbol, "=") && !g_str_equal(symbol, "<>")))
        return failure;
    return joined(parser, KIND_BOOLEAN, left, symbol, right);
}

/* From the first item to past `closing`. */
static Term parse_list(Parser *parser, Term left, bool negated, const char *closing)
{
    g_autoptr(GString) items = g_string_new(NULL);
    do {
        Term item = parse_sum(parser);
        if (!unify(parser, &left, &item))
            return failure;
        g_string_append_printf(items, "%s%s", items->len ? ", " : "", item.sql);
    } while (take(parser, ","));
    return take(parser, closing) ? joined(parser, KIND_BOOLEAN, left, negated ? "NOT IN" : "IN",
                                          (Term){spell("(%s)", items->str), .kind = left.kind})
                                 : failure;
}

/* How PostgreSQL prints IN, from after "= ANY (". */
static Term parse_array(Parser *parser, Term left, bool negated)
{
    bool cast = take(parser, "(");
    Term term = take(parser, "ARRAY[") ? parse_list(parser, left, negated, "]") : failure;
    return take(parser, cast ? ")::text[])" : ")") ? term : failure;
}

static Term parse_between(Parser *parser, Term term, bool negated)
{
    Term low = compare(parser, term, negated ? "<" : ">=", parse_sum(parser));
    if (!low.kind || !take(parser, "AND"))
        return failure;
    Term high = compare(parser, term, negated ? ">" : "<=", parse_sum(parser));
    return joined(parser, KIND_BOOLEAN, low, negated ? "OR" : "AND", high);
}

static Term parse_comparison(Parser *parser)
{
    static const char *const symbols[][2] = {{"=", "="}, {"==", "="},  {"<>", "<>"}, {"!=", "<>"},
                                             {"<", "<"}, {"<=", "<="}, {">", ">"},   {">=", ">="}};
    Term term = parse_sum(parser);
    if (!term.kind)
        return failure;
    bool negated = false;
    if (take(parser, "IS NULL") || (negated = take(parser, "IS NOT NULL")))
        return joined(parser, KIND_BOOLEAN, term, "IS",
                      (Term){negated ? "NOT NULL" : "NULL", .kind = term.kind});
    if (take(parser, "IN (") || (negated = take(parser, "NOT IN (")))
        return parse_list(parser, term, negated, ")");
    if (take(parser, "= ANY (") || (negated = take(parser, "<> ALL (")))
        return parse_array(parser, term, negated);
    if (take(parser, "BETWEEN") || (negated = take(parser, "NOT BETWEEN")))
        return parse_between(parser, term, negated);
    for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++)
        if (take(parser, symbols[i][0]))
            return compare(parser, term, symbols[i][1], parse_sum(parser));
    return term;
}

static Term parse_not(Parser *parser)
{
    bool negated = take(parser, "NOT");
    Term term = parse_comparison(parser);
    if (!negated)
        return term;
    return term.kind == KIND_BOOLEAN
               ? (Term){spell("NOT %s", operand(term)), KIND_BOOLEAN, .compound = true}
               : failure;
}

static Term parse_chain(Parser *parser, const char *word, Term (*parse)(Parser *parser))
{
    Term term = parse(parser);
    for (unsigned i = 0; term.kind && take(parser, word); i++) {
        Term next = parse(parser);
        term.compound &= !i;
        term = term.kind == KIND_BOOLEAN && next.kind == KIND_BOOLEAN
                   ? joined(parser, KIND_BOOLEAN, term, word, next)
                   : failure;
    }
    return term;
}

static Term parse_and(Parser *parser)
{
    return parse_chain(parser, "AND", parse_not);
}

static Term parse_or(Parser *parser)
{
    Term term = ++parser->depth > NESTING_LIMIT ? failure : parse_chain(parser, "OR", parse_and);
    parser->depth--;
    return term;
}

static Term translate(const Conversion *conversion, const Draft *draft, const DraftColumn *result,
                      const char *text)
{
    Parser parser = {conversion->dialect, draft, result,
                     .at = lexeme_first(text, conversion->source)};
    Term term = parse_or(&parser);
    if (parser.at.kind != LEXEME_END)
        return failure;
    return result ? coerce(&parser, term, result->source->kind) : term;
}

/* Between SQLite files the text will do, unless it could name a column that is left out. */
static bool is_verbatim(const Conversion *conversion, const Draft *draft)
{
    return conversion->source == SYNTAX_SQLITE && conversion->dialect->syntax == SYNTAX_SQLITE &&
           draft->table->column_count == draft->route->whole->column_count &&
           !draft->table->partial;
}

const char *convert_condition(const Conversion *conversion, const Draft *draft, const char *text)
{
    if (is_verbatim(conversion, draft))
        return text;
    Term term = translate(conversion, draft, NULL, text);
    return term.kind == KIND_BOOLEAN ? term.sql : NULL;
}

/* SQLite keeps a boolean's default as it was written, such as 't' or '1'. */
static const char *truth_sql(const Column *source, const char *literal)
{
    g_auto(Arena) arena = {0};
    Value value = value_of_text(literal);
    if (value_cast(KIND_TEXT, 0, source, &arena, &value))
        return NULL;
    return value_integer(value) ? "true" : "false";
}

const char *convert_value(const Conversion *conversion, const Draft *draft,
                          const DraftColumn *column, const char *text)
{
    const Column *source = column->source, *target = &column->target;
    if (is_verbatim(conversion, draft))
        return text;
    Term term = translate(conversion, draft, column, text);
    if (term.literal && !source->generated && source->kind == KIND_BOOLEAN &&
        (target->kind == KIND_BOOLEAN || target->kind == KIND_INTEGER))
        return truth_sql(source, term.literal);
    if (!term.kind || source->target_type || source->padded)
        return NULL;
    if (term.literal && !source->generated && is_numeric(term.kind) && is_numeric(source->kind))
        return term.sql;
    if (term.literal && !source->generated && source->kind == KIND_TEXT)
        return conversion->dialect->quote_text(term.literal);
    if (source->kind == KIND_DECIMAL)
        return target->kind == KIND_DECIMAL && is_numeric(term.kind) && term.kind != KIND_FLOAT
                   ? term.sql
                   : NULL;
    if (source->kind == KIND_FLOAT)
        return term.kind == KIND_FLOAT && source->size == target->size ? term.sql : NULL;
    if (term.kind == KIND_BOOLEAN && conversion->dialect->syntax == SYNTAX_ORACLE)
        return NULL; /* a condition is no value there */
    if (source->kind == KIND_INTEGER && term.kind == KIND_BOOLEAN)
        return conversion->dialect->syntax == SYNTAX_POSTGRES ? spell("(%s)::integer", term.sql)
                                                              : term.sql;
    return term.kind == source->kind && term.kind != KIND_NATIVE ? term.sql : NULL;
}
