/* Binds a formula's tree to a table, and evaluates it. */
#include "model/cast.h"
#include "model/misfit.h"
#include "plan/formula/term.h"
#include "plan/pattern.h"
#include "plan/suggest.h"

static Outcome evaluate_constant(const Term *term, const Scope *scope G_GNUC_UNUSED)
{
    return outcome_of(term->value);
}

/* A misfit counts as the value that it spells, if it spells one. */
static Outcome evaluate_column(const Term *term, const Scope *scope)
{
    const Column *column = term->column;
    Value value = scope->row[term->position];
    ValueKind kind = column->kind;
    if (value.state == VALUE_ABSENT)
        return outcome_lacking(column);
    if (column->may_misfit)
        misfit_unwrap(&kind, &value);
    if (kind != column->kind && value_cast(kind, 0, column, scope->arena, &value))
        return outcome_invalid("a stored value is not of its column's type");
    return outcome_of(column->padded && kind == KIND_TEXT ? value_without_padding(value) : value);
}

const Operation operation_constant = {"a value", "", .evaluate = evaluate_constant};
const Operation operation_column = {"a column", "", .evaluate = evaluate_column};

static const Operation *const lists[] = {logic_operations,  number_operations, text_operations,
                                         choice_operations, string_operations, date_operations,
                                         fact_operations};

const char *suggest_function(const char *name)
{
    Nearest nearest = {.typed = name};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        for (const Operation *operation = lists[i]; operation->name; operation++)
            if (*operation->name == '@')
                nearest_offer(&nearest, operation->name, 0, operation->name);
    return nearest.best;
}

char operation_wants(const Operation *operation, unsigned index)
{
    const char *signature = operation->signature;
    size_t least = strcspn(signature, "?+*");
    if (index < least)
        return signature[index];
    size_t beyond = index - least;
    if (signature[least] == '?')
        return beyond < strlen(signature + least + 1) ? signature[index + 1] : 'x';
    return signature[least] ? signature[least - 1 - (signature[least] == '*' && beyond % 2 == 0)]
                            : 'x';
}

const Operation *find_operation(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        for (const Operation *operation = lists[i]; operation->name; operation++)
            if (g_str_equal(operation->name, name))
                return operation;
    return NULL;
}

Term *term_new(Formula *formula, const Operation *operation, Term *const *arguments, unsigned count)
{
    Term *term = arena_new(&formula->arena, Term, 1);
    *term = (Term){operation, arena_new(&formula->arena, Term *, count), count, .height = 1};
    for (unsigned i = 0; i < count; i++) {
        term->arguments[i] = arguments[i];
        term->height = MAX(term->height, arguments[i]->height + 1);
    }
    return term;
}

Outcome term_evaluate(const Term *term, const Scope *scope)
{
    if (term->operation->evaluate)
        return term->operation->evaluate(term, scope);
    Value few[FEW_ARGUMENTS];
    Value *values =
        term->count <= FEW_ARGUMENTS ? few : arena_new(scope->arena, Value, term->count);
    Outcome weakest = outcome_truth(true);
    for (unsigned i = 0; i < term->count; i++) {
        Outcome argument = term_evaluate(term->arguments[i], scope);
        values[i] = argument.value;
        weakest = outcome_weaker(weakest, argument);
    }
    return weakest.value.state == VALUE_SET ? term->operation->apply(term, values, scope->arena)
                                            : weakest;
}

Term *term_new_column(Formula *formula, unsigned position)
{
    Term *term = term_new(formula, &operation_column, NULL, 0);
    term->start = term->end = formula->text;
    term->position = position;
    term->column = &formula->table->columns[position];
    term->kind = term->column->kind;
    g_ptr_array_add(formula->columns, term);
    return term;
}

int term_keyword(const Formula *formula, const Term *term, const char *const *words, GError **error)
{
    for (int i = 0; words[i]; i++)
        if (g_ascii_strcasecmp(words[i], term->value.data) == 0)
            return i;
    g_autofree char *list = g_strjoinv(", ", (char **)words);
    formula_fail(formula, term->start, error, "expected one of %s", list);
    return -1;
}

enum {
    UNKNOWN = -1,
    AMBIGUOUS = -2
};

/* Without quotes case does not count, but for lower case, which SQL folds to. */
static int find_column(const Table *table, const Term *term)
{
    int exact = table_find_column(table, term->name), found = UNKNOWN;
    g_auto(Subject) wanted = subject_of(term->name);
    if (term->quoted || (exact >= 0 && g_str_equal(wanted.folded, term->name)))
        return exact;
    for (unsigned i = 0; i < table->column_count; i++) {
        g_auto(Subject) name = subject_of(table->columns[i].name);
        if (g_str_equal(name.folded, wanted.folded))
            found = found == UNKNOWN ? (int)i : AMBIGUOUS;
    }
    return found;
}

static bool bind_column(Formula *formula, Term *term, GError **error)
{
    const Table *table = formula->table;
    int position = table ? find_column(table, term) : UNKNOWN;
    if (formula->loose && term->quoted &&
        (formula->expected.old_quotes || (table && position == UNKNOWN))) {
        *term = (Term){&operation_constant,
                       .start = term->start,
                       .end = term->end,
                       .kind = KIND_TEXT,
                       .untyped = true,
                       .position = G_MAXUINT,
                       .value = value_of_text(term->name)};
        return true;
    }
    if (!table)
        return true;
    if (position >= 0) {
        term->position = position;
        term->column = &table->columns[position];
        term->kind = term->column->kind;
        return !term->column->generated ||
               formula_fail(formula, term->start, error,
                            "%s is a generated column, which the log lacks; write out its "
                            "expression",
                            term->column->name);
    }
    if (position == AMBIGUOUS)
        return formula_fail(formula, term->start, error,
                            "%s has several such columns; put the name in double quotes",
                            table->label);
    Nearest nearest = {.typed = term->name};
    for (unsigned i = 0; i < table->column_count; i++)
        nearest_offer(&nearest, table->columns[i].name, 0, table->columns[i].name);
    formula_fail(formula, term->start, error, "%s has no column %s", table->label, term->name);
    if (nearest.best)
        error_hint(error, "did you mean %s?", (const char *)nearest.best);
    return term->quoted && error_hint(error, "text goes in single quotes");
}

static bool bind_argument(Formula *formula, const char *owner, Term **place, char wanted,
                          GError **error)
{
    static const char letters[] = "tinmb";
    static const ValueKind kinds[] = {KIND_TEXT, KIND_INTEGER, KIND_DECIMAL, KIND_TIMESTAMP,
                                      KIND_BOOLEAN};
    const Term *term = *place;
    ValueKind kind = term->kind;
    if (wanted == 'c' && term->operation != &operation_column)
        return formula_fail(formula, term->start, error, "%s needs a column", owner);
    if (!strchr(letters, wanted) || !kind)
        return true;
    ValueKind usual = kinds[strchr(letters, wanted) - letters];
    if (formula->loose && wanted == 'b' && kind > KIND_INTEGER &&
        (kind_is_number(kind) || kind == KIND_TEXT))
        return term_make_truth(formula, place, error);
    if (term->untyped)
        return term_convert(formula, place, usual, error);
    bool fits = wanted == 't'   ? kind == KIND_TEXT || kind == KIND_ENUM
                : wanted == 'n' ? kind_is_number(kind)
                : wanted == 'm' ? kind_is_moment(kind)
                                : kind <= KIND_INTEGER;
    if (!fits && formula->loose && wanted != 'b' && cast_exists(kind, usual))
        return term_convert(formula, place, usual, error);
    return fits || formula_fail(formula, term->start, error, "%s needs %s, and this is %s", owner,
                                wanted == 'b' ? "a condition" : kind_description(usual),
                                kind_description(kind));
}

static bool check_count(const Formula *formula, const Term *term, GError **error)
{
    const char *signature = term->operation->signature;
    size_t least = strcspn(signature, "?+*"), most = strlen(signature) - !!signature[least];
    bool unpaired = signature[least] == '*' && (term->count - least) % 2;
    if (term->count >= least && !unpaired &&
        (term->count <= most || signature[least] == '+' || signature[least] == '*'))
        return true;
    return formula_fail(formula, term->start, error, "%s has too %s arguments",
                        term->operation->name, term->count < least || unpaired ? "few" : "many");
}

static bool bind_term(Formula *formula, Term *term, GError **error)
{
    const Operation *operation = term->operation;
    if (operation == &operation_constant || operation == &operation_column)
        return !term->name || bind_column(formula, term, error);
    if (!check_count(formula, term, error))
        return false;
    bool constant = true;
    for (unsigned i = 0; i < term->count; i++) {
        if (!bind_term(formula, term->arguments[i], error) ||
            !bind_argument(formula, operation->name, &term->arguments[i],
                           operation_wants(operation, i), error))
            return false;
        constant &= term->arguments[i]->operation == &operation_constant;
        term->local |= term->arguments[i]->local;
    }
    term->kind = operation->kind;
    if (operation->bind && !operation->bind(formula, term, error))
        return false;
    term->local &= term->kind == KIND_TEXT || term->kind == KIND_TIMESTAMP;
    if (!constant || term->varies)
        return true;
    Outcome outcome = term_evaluate(term, &(Scope){.arena = &formula->arena});
    if (formula->loose && formula->arena.size > CONSTANTS_SIZE_LIMIT)
        outcome.fault = "its constants are too large";
    *term = (Term){&operation_constant,
                   .start = term->start,
                   .end = term->end,
                   .kind = term->kind,
                   .value = outcome.value,
                   .local = term->local,
                   .calculated = term->calculated};
    return !outcome.fault || formula_fail(formula, term->start, error, "%s", outcome.fault);
}

bool formula_check(const char *text, GError **error)
{
    g_autoptr(Formula) formula = formula_parse(text, false, error);
    return formula;
}

Formula *formula_new(const char *text, const Table *table, GError **error)
{
    g_autoptr(Formula) formula = formula_parse(text, false, error);
    if (!formula)
        return NULL;
    formula->table = table_ref(table);
    return bind_term(formula, formula->root, error) ? g_steal_pointer(&formula) : NULL;
}

Formula *formula_new_condition(const char *text, const Table *table, GError **error)
{
    g_autoptr(Formula) formula = formula_new(text, table, error);
    return formula && bind_argument(formula, "a filter", &formula->root, 'b', error)
               ? g_steal_pointer(&formula)
               : NULL;
}

Formula *formula_new_expression(const char *text, const Table *table, const Expectation *expected,
                                GError **error)
{
    g_autoptr(Formula) formula = formula_parse(text, true, error);
    if (!formula)
        return NULL;
    formula->table = table ? table_ref(table) : NULL;
    formula->expected = *expected;
    Term **root = &formula->root;
    if (!bind_term(formula, *root, error) ||
        (expected->condition && !bind_argument(formula, "a filter", root, 'b', error)))
        return NULL;
    if (expected->target && kind_is_number(expected->target->kind))
        term_fit_number(formula, root, expected->target);
    bool dated = expected->target && kind_is_moment(expected->target->kind) && !(*root)->column &&
                 ((*root)->kind == KIND_TEXT || kind_is_moment((*root)->kind));
    return !dated || term_fit_moment(formula, root, expected->target, error)
               ? g_steal_pointer(&formula)
               : NULL;
}

int formula_column(const Formula *formula)
{
    return formula->root->column ? (int)formula->root->position : -1;
}

unsigned formula_uses(const Formula *formula)
{
    return formula->uses;
}

void formula_free(Formula *formula)
{
    if (!formula)
        return;
    g_free(formula->text);
    table_unref(formula->table);
    arena_clear(&formula->arena);
    g_ptr_array_unref(formula->columns);
    g_free(formula);
}

ValueKind formula_kind(const Formula *formula)
{
    return formula->root->kind;
}

bool formula_reads(const Formula *formula, unsigned column)
{
    for (unsigned i = 0; i < formula->columns->len; i++)
        if (((const Term *)formula->columns->pdata[i])->position == column)
            return true;
    return false;
}

Outcome formula_evaluate(const Formula *formula, const Value *row, Arena *arena)
{
    return term_evaluate(formula->root, &(Scope){row, arena, NULL});
}

Outcome formula_evaluate_in(const Formula *formula, const Value *row, const Situation *situation,
                            Arena *arena)
{
    return term_evaluate(formula->root, &(Scope){row, arena, situation});
}

char *formula_rename(const char *text, const Table *table, const char *const *names)
{
    g_autoptr(Formula) formula = formula_parse(text, false, NULL);
    g_autoptr(GString) out = g_string_new(NULL);
    const char *copied = formula ? formula->text : text;
    for (unsigned i = 0; formula && i < formula->columns->len; i++) {
        const Term *term = formula->columns->pdata[i];
        int column = find_column(table, term);
        if (column < 0 || !names[column] || names[column] == table->columns[column].name)
            continue;
        g_autofree char *name = text_enclosed(names[column], '"');
        g_string_append_printf(out, "%.*s%s", (int)(term->start - copied), copied, name);
        copied = term->end;
    }
    return g_strconcat(out->str, copied, NULL);
}
