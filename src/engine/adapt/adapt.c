#include "engine/adapt/adapt.h"

#include "model/cast.h"
#include "model/misfit.h"
#include "plan/pattern.h"

enum {
    SHOWN_BYTES = 80
};

/* The work for one column that needs some. */
typedef struct {
    const Column *from, *to;
    unsigned column;
    bool unwraps, is_key;
    ValueCheck check;
} Conversion;

struct Adapter {
    Table *source, *target;
    unsigned count;
    Conversion conversions[];
};

ValueKind adapter_kind(const Driver *to, const Column *source, const Column *target)
{
    bool converts = !to->holds_misfits || source->target_type ||
                    (to->target->accepts(source, target) && cast_is_lossless(source, target));
    return converts && cast_exists(source->kind, target->kind) ? target->kind : source->kind;
}

static Conversion plan_conversion(const Driver *from, const Driver *to, const Column *source,
                                  const Column *target)
{
    Column known = *source;
    if (from != to)
        memset(&known.native, 0, sizeof known.native);
    return (Conversion){
        .from = source,
        .to = target,
        .unwraps = source->may_misfit && (!to->holds_misfits || source->kind != target->kind),
        .check = to->target->value_check(&known, target),
    };
}

bool adapter_may_refuse(const Driver *from, const Driver *to, const Column *source,
                        const Column *target)
{
    Conversion conversion = plan_conversion(from, to, source, target);
    return conversion.check || conversion.unwraps ||
           (source->kind != target->kind && !cast_is_lossless(source, target)) ||
           (source->kind == KIND_DECIMAL && target->kind == KIND_INTEGER);
}

Adapter *adapter_new(const Driver *from, const Driver *to, const Table *source, const Table *target)
{
    g_autoptr(Adapter) adapter =
        g_malloc0(sizeof *adapter + source->column_count * sizeof(Conversion));
    adapter->source = table_ref(source);
    adapter->target = table_ref(target);
    for (unsigned i = 0; i < source->column_count; i++) {
        Conversion conversion = plan_conversion(from, to, &source->columns[i], &target->columns[i]);
        conversion.column = i;
        conversion.is_key = table_is_key(source, i);
        if (conversion.check || conversion.unwraps || conversion.from->kind != conversion.to->kind)
            adapter->conversions[adapter->count++] = conversion;
    }
    return adapter->count ? g_steal_pointer(&adapter) : NULL;
}

void adapter_free(Adapter *adapter)
{
    if (!adapter)
        return;
    table_unref(adapter->source);
    table_unref(adapter->target);
    g_free(adapter);
}

/* A boolean that SQLite holds as 't' is 1 in a target that has only numbers for it. */
static void unwrap(const Conversion *conversion, Arena *arena, ValueKind *kind, Value *value)
{
    misfit_unwrap(kind, value);
    Value truth = *value;
    if (*kind == KIND_TEXT && conversion->from->kind == KIND_BOOLEAN &&
        conversion->to->kind == KIND_INTEGER &&
        !value_cast(KIND_TEXT, 0, conversion->from, arena, &truth)) {
        *kind = KIND_BOOLEAN;
        *value = truth;
    }
}

static inline const char *convert(const Conversion *conversion, Arena *arena, Value *value)
{
    ValueKind kind = conversion->from->kind;
    if (conversion->unwraps)
        unwrap(conversion, arena, &kind, value);
    const char *reason = NULL;
    if (kind != conversion->to->kind)
        reason = value_cast(kind, conversion->from->size, conversion->to, arena, value);
    if (!conversion->check || value->state != VALUE_SET)
        return reason;
    const char *limit = conversion->check(conversion->to, arena, value);
    return reason ?: limit;
}

static Value follow_rule(const Conversion *conversion, Value nearest)
{
    MisfitRule rule = conversion->from->rule;
    if (rule == RULE_NEAREST && nearest.state == VALUE_SET)
        return nearest;
    return rule == RULE_STOP || conversion->is_key || conversion->to->not_null ? ABSENT_VALUE
                                                                               : NULL_VALUE;
}

static Value take_bad_value(const Conversion *conversion, const Value *row, const char *reason,
                            Value nearest, Arena *arena, GArray *bad)
{
    BadValue found = {row, conversion->column, reason, nearest, follow_rule(conversion, nearest)};
    g_array_append_val(bad, found);
    if (!bad_value_stops(&found))
        return found.stored;
    ValueKind kind = conversion->from->kind;
    Value value = row[conversion->column];
    if (kind == conversion->to->kind)
        return value;
    misfit_unwrap(&kind, &value);
    return misfit_wrap(arena, kind, value);
}

Value *adapter_rows(const Adapter *adapter, const Value *rows, size_t count, Arena *arena,
                    GArray *bad)
{
    size_t width = adapter->source->column_count;
    Value *adapted = arena_copy(arena, rows, count * width * sizeof *rows);
    for (size_t start = 0; start < count * width; start += width) {
        for (unsigned i = 0; i < adapter->count; i++) {
            const Conversion *conversion = &adapter->conversions[i];
            Value *value = &adapted[start + conversion->column];
            const char *reason =
                value->state == VALUE_SET ? convert(conversion, arena, value) : NULL;
            if (G_UNLIKELY(reason))
                *value = take_bad_value(conversion, rows + start, reason, *value, arena, bad);
        }
    }
    return adapted;
}

/* Two keys can meet only if one of them was coerced or spelt anew, as '1.0' is when it becomes 1.
 */
static bool rewrites_key(const Adapter *adapter, const Value *row, const Value *adapted)
{
    for (unsigned i = 0; i < adapter->count; i++) {
        const Conversion *conversion = &adapter->conversions[i];
        const Column *from = conversion->from;
        unsigned column = conversion->column;
        if (conversion->is_key && !value_equal(row[column], adapted[column]) &&
            (from->rule != RULE_STOP || from->may_misfit || from->kind == KIND_TEXT ||
             !cast_is_lossless(from, conversion->to)))
            return true;
    }
    return false;
}

/* Old values were counted when they were written, and matter only where they find the row. */
static Value *adapt_before(const Adapter *adapter, const Change *change, Arena *arena, GArray *bad)
{
    Value *before = adapter_rows(adapter, change->before, 1, arena, bad);
    for (unsigned i = bad->len; i-- > 0;) {
        const BadValue *old = &g_array_index(bad, BadValue, i);
        if (bad_value_stops(old) && (change->cascade || !adapter->source->key_count ||
                                     table_is_key(adapter->source, old->column)))
            continue;
        before[old->column] = old->stored;
        g_array_remove_index(bad, i);
    }
    return before;
}

bool adapter_change(const Adapter *adapter, Change *change, Arena *arena, GArray *bad)
{
    const Value *before = change->before, *after = change->after;
    bool separate = before && before != after;
    g_array_set_size(bad, 0);
    if (separate)
        change->before = adapt_before(adapter, change, arena, bad);
    if (after)
        change->after = adapter_rows(adapter, after, 1, arena, bad);
    if (before && !separate)
        change->before = change->after;
    for (unsigned i = bad->len; before && after && i-- > 0;) {
        const BadValue *new = &g_array_index(bad, BadValue, i);
        bool unchanged = separate ? value_equal(before[new->column], after[new->column])
                                  : table_is_key(adapter->source, new->column);
        if (unchanged && !bad_value_stops(new))
            g_array_remove_index(bad, i);
    }
    return (separate && rewrites_key(adapter, before, change->before)) ||
           (after && rewrites_key(adapter, after, change->after));
}

static void append_value(GString *out, const Adapter *adapter, const BadValue *bad, size_t limit)
{
    value_append_literal(out, adapter->source->columns[bad->column].kind, bad->row[bad->column],
                         limit);
}

void adapter_describe(const Adapter *adapter, const BadValue *bad, GString *out)
{
    size_t start = out->len;
    g_string_append_printf(out, "%s (", adapter->source->label);
    table_append_key(out, adapter->source, bad->row);
    g_string_append_printf(out, "): %s ", adapter->source->columns[bad->column].name);
    append_value(out, adapter, bad, SIZE_MAX);
    g_string_append(out, " became ");
    value_append_literal(out, adapter->target->columns[bad->column].kind, bad->stored, SHOWN_BYTES);
    g_string_append_printf(out, ": %s", bad->reason);
    if (strchr(out->str + start, '\n')) {
        g_auto(GStrv) lines = g_strsplit(out->str + start, "\n", -1);
        g_autofree char *joined = g_strjoinv("\\x0a", lines);
        g_string_append(g_string_truncate(out, start), joined);
    }
    g_string_append_c(out, '\n');
}

void adapter_describe_sample(const Adapter *adapter, const BadValue *bad, GString *out)
{
    table_append_key(out, adapter->source, bad->row);
    g_string_append(out, ": ");
    append_value(out, adapter, bad, SHOWN_BYTES);
    g_string_append_printf(out, ": %s", bad->reason);
}

static void append_flag(GString *out, const char *flag, const Table *table, const Column *column,
                        const char *value)
{
    g_autofree char *owner = name_spell(table->schema, table->name);
    g_autofree char *name = name_spell(NULL, column->name);
    g_autofree char *word = g_strconcat(owner, ".", name, "=", value, NULL);
    bool plain = !word[strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.=")];
    g_autofree char *quoted = plain ? g_strdup(word) : g_shell_quote(word);
    g_string_append_printf(out, "%s%s %s", out->len ? ", or " : "add ", flag, quoted);
}

char *adapter_advice(const Adapter *adapter, const BadValue *bad, bool loaded)
{
    const Table *table = adapter->source;
    const Column *from = &table->columns[bad->column], *to = &adapter->target->columns[bad->column];
    bool is_key = table_is_key(table, bad->column);
    GString *out = g_string_new(NULL);
    if (!is_key && from->rule != RULE_NULL)
        append_flag(out, "--on-bad-value", table, from, "null");
    if (bad->nearest.state == VALUE_SET) {
        append_flag(out, "--on-bad-value", table, from, "nearest");
        g_string_append(out, " to store ");
        value_append_literal(out, to->kind, bad->nearest, SHOWN_BYTES);
    }
    if (!loaded) {
        append_flag(out, "--column-type", table, from, "TYPE");
        g_string_append(out, " with a type that holds it");
    }
    g_string_append(out, out->len ? "" : "change the column's type on the target");
    if (from->rule == RULE_NULL)
        g_string_append(out, is_key ? "; a key column cannot be NULL"
                                    : "; or drop the column's NOT NULL on the target");
    return g_string_free(out, FALSE);
}

bool adapter_passes(const Adapter *adapter, const GArray *bad, bool loaded, GError **error)
{
    for (unsigned i = 0; i < bad->len; i++) {
        const BadValue *value = &g_array_index(bad, BadValue, i);
        if (!bad_value_stops(value))
            continue;
        g_autoptr(GString) text = g_string_new(NULL);
        g_string_printf(text, "column %s.%s (%s on the target) cannot hold ",
                        adapter->source->label, adapter->source->columns[value->column].name,
                        adapter->target->columns[value->column].type);
        append_value(text, adapter, value, SHOWN_BYTES);
        g_string_append(text, " in the row (");
        table_append_key(text, adapter->source, value->row);
        g_autofree char *advice = adapter_advice(adapter, value, loaded);
        error_set(error, ERROR_REJECTED, "%s): %s", text->str, value->reason);
        error_hint(error, "%s", advice);
        return !loaded && error_hint(error, "`lockstep check --data` lists all such values");
    }
    return true;
}
