/* What a converted column is: its type, its default, and the conditions on it. */
#include "model/convert.h"

enum {
    NUMBER_LIMIT = 100 * 1000 * 1000
};

static bool take_numbers(TypeName *type)
{
    Lexeme at = type->rest;
    unsigned count = 0;
    while (count < G_N_ELEMENTS(type->numbers) && lexeme_take(&at, count ? "," : "(")) {
        gint64 number;
        if (at.kind != LEXEME_NUMBER ||
            !g_ascii_string_to_signed(lexeme_text(at), 10, 0, NUMBER_LIMIT, &number, NULL))
            return false;
        type->numbers[count++] = (int)number;
        at = lexeme_next(at);
    }
    if (!count || !lexeme_take(&at, ")"))
        return false;
    type->count = count;
    type->rest = at;
    return true;
}

TypeName type_name_parse(const char *text, Syntax syntax)
{
    TypeName type = {.rest = lexeme_first(text, syntax)};
    g_autoptr(GString) words = g_string_new(NULL);
    do {
        for (; type.rest.kind == LEXEME_WORD; type.rest = lexeme_next(type.rest))
            g_string_append_printf(words, "%s%s", words->len ? " " : "", lexeme_text(type.rest));
    } while (!type.count && take_numbers(&type));
    type.words = intern(g_string_ascii_down(words)->str);
    return type;
}

static bool has_comment(const char *type, Syntax syntax)
{
    const char *end = type;
    for (Lexeme at = lexeme_first(type, syntax);; end = at.end, at = lexeme_next(at)) {
        if (end + strspn(end, " \t\r\n") < at.start)
            return true;
        if (at.kind == LEXEME_END)
            return false;
    }
}

/* MySQL, whose enums have no names, stores '' for a label that it did not know. */
static const char *const *possible_labels(const Column *source)
{
    if (!source->labels || source->enum_name || g_strv_contains(source->labels, ""))
        return source->labels;
    g_autoptr(GPtrArray) labels = g_ptr_array_new();
    g_ptr_array_add(labels, (char *)intern(""));
    for (const char *const *label = source->labels; *label; label++)
        g_ptr_array_add(labels, (char *)*label);
    g_ptr_array_add(labels, NULL);
    return intern_list((const char *const *)labels->pdata, labels->len - 1);
}

static bool map_column(const Dialect *dialect, const Table *table, unsigned position,
                       const char *type, const GPtrArray *key, Column *target, GError **error)
{
    const Column *source = &table->columns[position];
    const char *fault = dialect->refuses_name ? dialect->refuses_name(table, position) : NULL;
    if (fault) {
        error_set(error, ERROR_FAILED, "%s has the column %s, but %s", table->label, source->name,
                  fault);
        return error_hint(error, "rename it on the source, or leave it out with --exclude-column");
    }
    *target = (Column){.name = source->name,
                       .scale = -1,
                       .generated = source->generated,
                       .type = source->target_type ?: type};
    if (has_comment(target->type, dialect->syntax) || !dialect->describe(target)) {
        error_set(error, ERROR_USAGE, "column %s.%s cannot become \"%s\": that is not a %s type",
                  table->label, source->name, target->type, dialect->title);
        return error_hint(error, "give --column-type a type alone, with no constraint or default");
    }
    if (target->kind == KIND_ENUM && !target->labels)
        target->labels = possible_labels(source);
    target->not_null = strings_contain(key, source->name) || source->not_null;
    return true;
}

static bool map_columns(const Dialect *dialect, const Table *table, unsigned first, unsigned count,
                        Column *targets, GError **error)
{
    g_autofree const char **types = g_new0(const char *, table->column_count + 1);
    g_autoptr(GPtrArray) key = convert_primary_key(table, NULL);
    dialect->choose_types(table, types);
    for (unsigned i = 0; i < count; i++)
        if (!map_column(dialect, table, first + i, types[first + i], key, &targets[i], error))
            return false;
    return true;
}

bool convert_map_columns(const Dialect *dialect, const Table *table, Column *targets,
                         GError **error)
{
    return map_columns(dialect, table, 0, table->column_count, targets, error);
}

bool convert_map_column(const Dialect *dialect, const Route *route, unsigned column, Column *target,
                        GError **error)
{
    return map_columns(dialect, route->selected, column, 1, target, error);
}

bool is_ordinary_time(ValueKind kind, const char *text)
{
    static const char time[] = "^([01]\\d|2[0-3]):[0-5]\\d:[0-5]\\d(\\.\\d{1,6})?$";
    if (kind == KIND_TIME)
        return text_matches(time, text, G_REGEX_DOLLAR_ENDONLY);
    if (!text_matches("^\\d{4}-\\d\\d-\\d\\d", text, 0))
        return false;
    char *rest;
    GDateYear year = g_ascii_strtoull(text, &rest, 10);
    GDateMonth month = g_ascii_strtoull(rest + 1, &rest, 10);
    GDateDay day = g_ascii_strtoull(rest + 1, &rest, 10);
    return g_date_valid_dmy(day, month, year) &&
           (kind == KIND_DATE ? !*rest : *rest == ' ' && is_ordinary_time(KIND_TIME, rest + 1));
}

static bool is_number(const char *text, bool whole)
{
    Lexeme number = lexeme_first(text + (*text == '-'), SYNTAX_POSTGRES);
    return number.kind == LEXEME_NUMBER && number.start == text + (*text == '-') && !*number.end &&
           !(whole && strpbrk(text, ".eE"));
}

static const char *float_sql(const Dialect *dialect, const char *text)
{
    if (is_number(text, false))
        return text;
    if (dialect->syntax == SYNTAX_SQLITE && g_str_has_suffix(text, "Infinity"))
        return *text == '-' ? "-9e999" : "9e999";
    return dialect->syntax == SYNTAX_MYSQL ? NULL : dialect->quote_text(text);
}

/* NULL if the column may not hold it: the table could then not be created. */
static const char *constant_sql(const Dialect *dialect, const DraftColumn *column)
{
    const Column *source = column->source, *target = &column->target;
    const char *text = source->default_text;
    bool holds;
    if (source->kind == KIND_BOOLEAN && target->kind == KIND_INTEGER)
        return g_str_equal(text, "true") ? "1" : "0";
    if ((source->kind == KIND_BYTES) != (target->kind == KIND_BYTES))
        return NULL;
    switch (target->kind) {
    case KIND_BOOLEAN:
        return g_str_equal(text, "true") || g_str_equal(text, "1")    ? "true"
               : g_str_equal(text, "false") || g_str_equal(text, "0") ? "false"
                                                                      : NULL;
    case KIND_INTEGER:
    case KIND_DECIMAL:
        return is_number(text, target->kind == KIND_INTEGER) ? text : NULL;
    case KIND_FLOAT:
        return float_sql(dialect, text);
    case KIND_BYTES:
        return text_matches("^\\\\x([[:xdigit:]]{2})*\\z", text, 0)
                   ? spell(dialect->bytes_format, text + 2)
                   : NULL;
    case KIND_TEXT:
        if (source->padded && g_utf8_strlen(text, -1) < source->size)
            text = spell("%s%*s", text, source->size - (int)g_utf8_strlen(text, -1), "");
        holds = !target->size || g_utf8_strlen(text, -1) <= target->size;
        break;
    case KIND_DATE:
    case KIND_TIME:
    case KIND_TIMESTAMP:
    case KIND_INSTANT:
        holds = is_ordinary_time(target->kind, text);
        break;
    case KIND_INTERVAL:
        holds = source->kind == KIND_INTERVAL || is_ordinary_time(KIND_TIME, text);
        break;
    case KIND_ENUM:
        holds = target->labels && g_strv_contains(target->labels, text);
        break;
    default:
        holds = source->kind == target->kind;
    }
    return holds && g_utf8_validate(text, -1, NULL) ? dialect->quote_text(text) : NULL;
}

static const char *default_sql(const Conversion *conversion, const Draft *draft,
                               const DraftColumn *column)
{
    static const char uuid[] = "^\\(*(\\w+\\.)?(gen_random_uuid|uuid_generate_v[14]|uuidv4|uuid)"
                               "\\(\\)\\)*(::text\\)*)?$";
    static const char utc_now[] =
        "^\\(*(utc_timestamp\\(\\d?\\)|(now\\(\\)|CURRENT_TIMESTAMP) AT TIME ZONE 'utc'::text|"
        "timezone\\('utc'::text, (now\\(\\)|CURRENT_TIMESTAMP)\\))\\)*$";
    const Dialect *dialect = conversion->dialect;
    const Column *source = column->source, *target = &column->target;
    if (source->default_kind == DEFAULT_CONSTANT)
        return constant_sql(dialect, column);
    if (source->default_kind == DEFAULT_NOW)
        return dialect->now(column,
                            conversion->source == SYNTAX_SQLITE || source->kind == KIND_INSTANT);
    if (source->default_kind != DEFAULT_OTHER)
        return NULL;
    if ((source->kind == KIND_TIMESTAMP || source->kind == KIND_INSTANT) &&
        text_matches(utc_now, source->default_text, G_REGEX_CASELESS))
        return dialect->now(column, true);
    if (text_matches(uuid, source->default_text, G_REGEX_CASELESS))
        return target->kind == KIND_UUID || target->kind == KIND_TEXT ? dialect->random_uuid : NULL;
    const char *sql = convert_value(conversion, draft, column, source->default_text);
    return sql ? spell("(%s)", sql) : NULL;
}

static void draft_default(Conversion *conversion, const Draft *draft, DraftColumn *column)
{
    const Column *source = column->source;
    if (source->default_kind == DEFAULT_SEQUENCE)
        column->counter = conversion->dialect->can_count(draft, column);
    else
        column->value = default_sql(conversion, draft, column);
    if (source->default_kind != DEFAULT_NONE && !column->counter && !column->value)
        leave_out(conversion, "%s of %s.%s",
                  source->default_kind == DEFAULT_SEQUENCE ? "automatic numbering" : "default",
                  draft->table->label, source->name);
    column->target.updates_to_now = source->updates_to_now && !source->target_type &&
                                    conversion->source == conversion->dialect->syntax;
    if (source->updates_to_now && !column->target.updates_to_now)
        leave_out(conversion, "ON UPDATE CURRENT_TIMESTAMP of %s.%s", draft->table->label,
                  source->name);
}

static void add_check(Conversion *conversion, Draft *draft, PieceKind kind, const char *origin,
                      const char *sql)
{
    const char *wanted =
        kind == PIECE_LABELS ? spell("%s_%s_enum", draft->table->name, origin) : origin;
    const char *name = convert_claim_constraint(conversion, draft, wanted);
    DraftConstraint entry = {
        name, spell("CONSTRAINT %s CHECK (%s)", conversion->dialect->quote_name(name), sql)};
    g_array_append_val(draft->checks, entry);
    script_add_piece(conversion->script, kind, draft->route, origin, entry.sql);
}

/* An enum that has become text is held to its labels by a check. */
static void draft_enum(Conversion *conversion, Draft *draft, const DraftColumn *column)
{
    const Dialect *dialect = conversion->dialect;
    const Column *source = column->source;
    if (source->kind != KIND_ENUM || column->target.kind != KIND_TEXT || source->target_type ||
        !source->labels || !*source->labels)
        return;
    if (dialect->can_read && !dialect->can_read(draft, column, false)) {
        leave_out(conversion, "the labels of %s.%s", draft->table->label, source->name);
        return;
    }
    add_check(conversion, draft, PIECE_LABELS, source->name,
              spell("%s IN %s", dialect->quote_name(source->name),
                    convert_labels(dialect, possible_labels(source))));
}

void convert_draft_values(Conversion *conversion, Draft *draft)
{
    const Table *table = draft->table;
    for (DraftColumn *column = draft->columns; column->source; column++) {
        if (column->carried) {
            draft_default(conversion, draft, column);
            draft_enum(conversion, draft, column);
        }
    }
    for (DraftColumn *column = draft->columns; column->source; column++) {
        const Column *source = column->source;
        if (source->generated && source->generated_text)
            column->expression = convert_value(conversion, draft, column, source->generated_text);
        column->carried |= column->expression != NULL;
        if (!column->carried)
            leave_out(conversion, "generated column %s.%s", table->label, source->name);
    }
    for (unsigned i = 0; i < table->checks->len; i++) {
        const Check *check = table->checks->pdata[i];
        const char *sql =
            check->unenforced ? NULL : convert_condition(conversion, draft, check->text);
        if (sql)
            add_check(conversion, draft, PIECE_CHECK, check->name, sql);
        else
            leave_out(conversion, "check %s on %s", check->name, table->label);
    }
}
