#include "plan/choice.h"

#include "plan/matcher.h"
#include "plan/unmatched.h"

static const char *const rule_names[] = {"stop", "null", "nearest"};

const char *misfit_rule_name(MisfitRule rule)
{
    return rule_names[rule];
}

static void choice_free(gpointer data)
{
    Choice *choice = data;
    pattern_free(choice->table);
    pattern_free(choice->column);
    g_free(choice);
}

GPtrArray *choices_new(void)
{
    return g_ptr_array_new_with_free_func(choice_free);
}

bool group_put_choice(Group *group, Choice *choice)
{
    for (unsigned i = 0; i < group->choices->len; i++) {
        const Choice *old = group->choices->pdata[i];
        if (!old->type != !choice->type || !pattern_equal(old->column, choice->column) ||
            !pattern_equal(old->table, choice->table))
            continue;
        if (old->type == choice->type && old->rule == choice->rule) {
            choice_free(choice);
            return false;
        }
        g_ptr_array_remove_index(group->choices, i);
        break;
    }
    g_ptr_array_add(group->choices, choice);
    return true;
}

static bool read_value(Choice *choice, bool is_type, const char *value, ErrorCode code,
                       GError **error)
{
    g_autofree char *text = g_strstrip(g_strdup(value));
    if (is_type) {
        choice->type = intern(text);
        return *text || error_set(error, code, "the type is missing");
    }
    for (choice->rule = 0; choice->rule < G_N_ELEMENTS(rule_names); choice->rule++)
        if (g_ascii_strcasecmp(text, rule_names[choice->rule]) == 0)
            return true;
    return error_set(error, code, "the rule must be stop, null or nearest");
}

bool group_add_choice(Group *group, const GArray *names, bool is_type, const char *value,
                      const char *origin, NameSyntax syntax, GError **error)
{
    static const Name any = {.glob = "*"};
    ErrorCode code = syntax == SYNTAX_FLAG ? ERROR_USAGE : ERROR_FAILED;
    if (names && names->len < 2) {
        error_set(error, code, "the column's table is missing");
        return error_hint(error, "write TABLE.COLUMN or SCHEMA.TABLE.COLUMN, or '*.COLUMN' for "
                                 "every table that has it");
    }
    Choice choice = {0};
    if (!read_value(&choice, is_type, value, code, error))
        return false;
    const Name *last = names ? &g_array_index(names, Name, names->len - 1) : NULL;
    choice.table = pattern_new(names && names->len == 3 ? last - 2 : &any, last ? last - 1 : &any,
                               origin, syntax);
    choice.column = pattern_new(NULL, last ?: &any, origin, syntax);
    choice.table->saved = syntax == SYNTAX_FILE;
    group_put_choice(group, g_memdup2(&choice, sizeof choice));
    return true;
}

void plan_take_choices(Plan *plan, Plan *from)
{
    while (from->replicat->choices->len)
        plan->replicat->amended |=
            group_put_choice(plan->replicat, g_ptr_array_steal_index(from->replicat->choices, 0));
}

/* A column's name counts for most, then its table's; `*` for least. */
static int closeness(const Choice *choice)
{
    const Name *parts[] = {&choice->column->name, &choice->table->name, &choice->table->schema};
    int rank = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        rank = rank * 3 + !name_is_any(parts[i]) + name_is_literal(parts[i]);
    return rank;
}

const Choice *group_find_choice(const Group *group, const Table *table, const char *column,
                                bool is_type)
{
    const Choice *best = NULL;
    for (unsigned i = 0; i < group->choices->len; i++) {
        const Choice *choice = group->choices->pdata[i];
        if (!choice->type != is_type && (!best || closeness(choice) >= closeness(best)) &&
            pattern_matches(choice->column, NULL, column) &&
            pattern_matches(choice->table, table->schema, table->name))
            best = choice;
    }
    return best;
}

static gint closer_last(gconstpointer a, gconstpointer b)
{
    return closeness(*(Choice *const *)a) - closeness(*(Choice *const *)b);
}

/* Marks in `winners` each column's last choice that names `named`, which is the table itself or an
 * ancestor. The matcher's items point into the sorted array of choices. */
static void find_choices(const Matcher *matcher, const Table *selected, const Table *named,
                         Choice **(*winners)[2], GHashTable *used)
{
    g_auto(Subject) schema = subject_of(named->schema), name = subject_of(named->name);
    g_autoptr(GPtrArray) found = matcher_find(matcher, &schema, &name);
    for (unsigned i = 0; found->len && i < selected->column_count; i++) {
        g_auto(Subject) column = subject_of(selected->columns[i].name);
        if (named != selected && table_find_column(named, column.text) < 0)
            continue;
        for (unsigned j = 0; j < found->len; j++) {
            Choice **choice = found->pdata[j], ***winner = &winners[i][(*choice)->type != NULL];
            if (!name_matches(&(*choice)->column->name, &column))
                continue;
            g_hash_table_add(used, *choice);
            if (!*winner || choice > *winner)
                *winner = choice;
        }
    }
    for (unsigned i = 0; i < named->parents->len; i++)
        find_choices(matcher, selected, named->parents->pdata[i], winners, used);
}

static void resolve_route(const Matcher *matcher, Route *route, GHashTable *used)
{
    g_autoptr(Table) shared = route->selected;
    unsigned count = shared->column_count;
    g_autofree Choice **(*winners)[2] = g_malloc0_n(count + 1, sizeof *winners);
    find_choices(matcher, shared, shared, winners, used);

    route->selected = table_copy(shared);
    for (unsigned i = 0; i < count; i++) {
        route->selected->columns[i].rule = winners[i][0] ? (*winners[i][0])->rule : RULE_STOP;
        route->selected->columns[i].target_type = winners[i][1] ? (*winners[i][1])->type : NULL;
    }
}

bool choices_resolve(const Group *group, const Catalog *catalog, const GPtrArray *routes,
                     bool strict, GError **error)
{
    if (!group->choices->len)
        return true;
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    g_ptr_array_extend(sorted, group->choices, NULL, NULL);
    g_ptr_array_sort(sorted, closer_last);
    g_autoptr(Matcher) matcher = matcher_new();
    for (unsigned i = 0; i < sorted->len; i++)
        matcher_add(matcher, ((const Choice *)sorted->pdata[i])->table, &sorted->pdata[i]);

    g_autoptr(GHashTable) used = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < routes->len; i++)
        resolve_route(matcher, routes->pdata[i], used);
    for (unsigned i = 0; i < sorted->len; i++) {
        const Choice *choice = sorted->pdata[i];
        if ((strict || choice->column->from_flag) && closeness(choice) &&
            !g_hash_table_contains(used, choice))
            return fail_on_unmatched_column(choice->table, choice->column, catalog, routes, error);
    }
    return true;
}
