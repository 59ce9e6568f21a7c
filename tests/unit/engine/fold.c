/* Random changes, folded, must leave a model of the target as the same changes do in order. */
#include "engine/apply/fold.h"

enum {
    TABLES = 3,
    COLUMNS = 3,
    KEYS = 12,
    VALUES = 3,
    OWN = COLUMNS
};

/* A row is its columns, then one that only the target has, which an insert resets. */
typedef struct {
    int64_t cells[COLUMNS + 1];
} Row;

typedef struct {
    Table *tables[TABLES];
    GArray *rows[TABLES];
} Model;

static void model_init(Model *model, Table **tables)
{
    for (int i = 0; i < TABLES; i++) {
        model->tables[i] = tables[i];
        model->rows[i] = g_array_new(FALSE, FALSE, sizeof(Row));
    }
}

static bool matches(const Change *change, const Row *row)
{
    const Table *table = change->table;
    for (unsigned i = 0; i < COLUMNS; i++) {
        bool used = change->cascade ? change->before[i].state != VALUE_ABSENT
                                    : !table->key_count || table_is_key(table, i);
        if (used && value_integer(change->before[i]) != row->cells[i])
            return false;
    }
    return true;
}

static void assign(Row *row, const Value *values)
{
    for (int i = 0; i < COLUMNS; i++)
        if (values[i].state != VALUE_ABSENT)
            row->cells[i] = value_integer(values[i]);
}

static bool has_key(const GArray *rows, int64_t key)
{
    for (unsigned i = 0; i < rows->len; i++)
        if (g_array_index(rows, Row, i).cells[0] == key)
            return true;
    return false;
}

static void model_apply(Model *model, const Change *change)
{
    GArray *rows = model->rows[change->table->id];
    if (change->kind == CHANGE_TRUNCATE) {
        g_array_set_size(rows, 0);
        return;
    }
    if (change->kind == CHANGE_INSERT) {
        Row row = {{-1, -1, -1, 0}};
        assign(&row, change->after);
        g_assert_false(change->table->key_count && has_key(rows, row.cells[0]));
        g_array_append_val(rows, row);
        return;
    }
    unsigned touched = 0;
    for (unsigned i = rows->len; i-- > 0 && (change->cascade || !touched);) {
        Row *row = &g_array_index(rows, Row, i);
        if (!matches(change, row))
            continue;
        touched++;
        if (change->kind == CHANGE_DELETE) {
            g_array_remove_index(rows, i);
        } else {
            assign(row, change->after);
        }
    }
    g_assert_true(change->cascade || touched == 1);
}

static Value *values_of(Arena *arena, const Row *row)
{
    Value *values = arena_new(arena, Value, COLUMNS);
    for (int i = 0; i < COLUMNS; i++)
        values[i] = value_of_integer(arena, row->cells[i]);
    return values;
}

/* A change that is valid for the model as it stands. */
static Change invent(const Model *model, GRand *random, Arena *arena)
{
    int which = g_rand_int_range(random, 0, TABLES), dice = g_rand_int_range(random, 0, 100);
    const Table *table = model->tables[which];
    const GArray *rows = model->rows[which];
    Row fresh = {{g_rand_int_range(random, 0, table->key_count ? KEYS : 2),
                  g_rand_int_range(random, 0, VALUES), g_rand_int_range(random, 0, VALUES)}};
    bool key_is_free = !table->key_count || !has_key(rows, fresh.cells[0]);
    if (dice == 0)
        return (Change){table, NULL, NULL, CHANGE_TRUNCATE, false};
    if (!rows->len || (dice < 45 && key_is_free))
        return (Change){table, NULL, values_of(arena, &fresh), CHANGE_INSERT, false};

    Row old = g_array_index(rows, Row, g_rand_int_range(random, 0, (int)rows->len));
    Value *before = values_of(arena, &old);
    if (dice < 48) {
        before[0] = before[2] = ABSENT_VALUE;
        return (Change){table, before, NULL, CHANGE_DELETE, true};
    }
    if (table->key_count)
        before[1] = before[2] = ABSENT_VALUE;
    if (dice < 65)
        return (Change){table, before, NULL, CHANGE_DELETE, false};
    bool moves = dice < 80 && key_is_free;
    fresh.cells[0] = moves ? fresh.cells[0] : old.cells[0];
    Value *after = values_of(arena, &fresh);
    for (int i = 1; table->key_count && i < COLUMNS; i++)
        after[i] = g_rand_boolean(random) ? after[i] : ABSENT_VALUE;
    return (Change){table, table->key_count && !moves ? after : before, after, CHANGE_UPDATE,
                    false};
}

static void assert_contract(const ChangeSet *set)
{
    const Change *first = set->changes[0];
    for (size_t i = 0; set->count > 1 && i < set->count; i++) {
        const Change *change = set->changes[i];
        g_assert_true(change->table == set->table && change->kind == first->kind);
        g_assert_false(change->cascade || change_moves_key(change));
        g_assert_false(change->kind == CHANGE_UPDATE && !set->table->key_count);
        for (int column = 0; change->after && column < COLUMNS; column++)
            g_assert_cmpint(change->after[column].state, ==, first->after[column].state);
    }
}

static int compare_rows(gconstpointer a, gconstpointer b)
{
    return memcmp(a, b, sizeof(Row));
}

static void run_seed(Table **tables, unsigned seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(GHashTable) tangled = g_hash_table_new(NULL, NULL);
    for (int i = 0; i < TABLES; i++)
        g_hash_table_add(tangled, (char *)tables[i]->label);
    Model ordered, folded;
    model_init(&ordered, tables);
    model_init(&folded, tables);
    for (int batch = 0; batch < 8; batch++) {
        g_auto(Arena) arena = {0};
        size_t count = g_rand_int_range(random, 0, 150);
        Change *changes = arena_new(&arena, Change, count);
        for (size_t i = 0; i < count; i++) {
            changes[i] = invent(&ordered, random, &arena);
            model_apply(&ordered, &changes[i]);
        }
        g_autoptr(GArray) sets = g_array_new(FALSE, FALSE, sizeof(ChangeSet));
        fold_changes(changes, count, (FoldRules){.may_reinsert = seed % 2, tangled}, &arena, sets);
        for (unsigned i = 0; i < sets->len; i++) {
            const ChangeSet *set = &g_array_index(sets, ChangeSet, i);
            assert_contract(set);
            for (size_t j = set->count; j-- > 0;)
                model_apply(&folded, set->changes[j]);
        }
        for (int i = 0; i < TABLES; i++) {
            GArray *want = ordered.rows[i], *got = folded.rows[i];
            g_array_sort(want, compare_rows);
            g_array_sort(got, compare_rows);
            g_assert_cmpmem(got->data, got->len * sizeof(Row), want->data, want->len * sizeof(Row));
            /* The target's own column must last exactly as long as its row does. */
            for (unsigned row = 0; tables[i]->partial && row < got->len; row++)
                g_array_index(want, Row, row).cells[OWN] = g_array_index(got, Row, row).cells[OWN] =
                    1;
        }
    }
    for (int i = 0; i < TABLES; i++) {
        g_array_unref(ordered.rows[i]);
        g_array_unref(folded.rows[i]);
    }
}

static void test_folding_equals_replay(void)
{
    Table *tables[TABLES];
    for (unsigned i = 0; i < TABLES; i++) {
        tables[i] = table_new(NULL, (char[]){(char)('a' + i), 0}, COLUMNS);
        tables[i]->id = i;
        tables[i]->key_count = i != 0;
        tables[i]->partial = i == 2;
    }
    for (unsigned seed = 0; seed < 1000; seed++)
        run_seed(tables, seed);
    for (unsigned i = 0; i < TABLES; i++)
        table_unref(tables[i]);
}

static void test_hot_rows_become_one_sorted_set(void)
{
    g_autoptr(Table) table = table_new(NULL, "t", COLUMNS);
    table->key_count = 1;
    g_auto(Arena) arena = {0};
    Change changes[1000];
    for (int i = 0; i < 1000; i++) {
        const Value *row = values_of(&arena, &(Row){{4 - i % 10, i, 0}});
        changes[i] = (Change){table, row, row, CHANGE_UPDATE, false};
    }
    g_autoptr(GArray) sets = g_array_new(FALSE, FALSE, sizeof(ChangeSet));
    fold_changes(changes, G_N_ELEMENTS(changes), (FoldRules){0}, &arena, sets);
    g_assert_cmpuint(sets->len, ==, 1);
    const ChangeSet *set = &g_array_index(sets, ChangeSet, 0);
    g_assert_cmpuint(set->count, ==, 10);
    for (int i = 0; i < 10; i++) {
        g_assert_cmpint(value_integer(set->changes[i]->after[0]), ==, i - 5);
        g_assert_cmpint(value_integer(set->changes[i]->after[1]), ==, 999 - i);
    }
}

/* The keys differ only in their second column. */
static void test_a_tangled_table_is_emptied_first_and_in_key_order(void)
{
    g_autoptr(Table) table = table_new(NULL, "t", COLUMNS);
    table->key_count = 2;
    table->key[1] = 1;
    g_autoptr(GHashTable) tangled = g_hash_table_new(NULL, NULL);
    g_hash_table_add(tangled, (char *)table->label);
    g_auto(Arena) arena = {0};
    Change changes[10];
    for (int i = 0; i < 10; i++) {
        const Value *row = values_of(&arena, &(Row){{7, 9 - i, i}});
        changes[i] = (Change){table, row, row, CHANGE_UPDATE, false};
    }
    g_autoptr(GArray) sets = g_array_new(FALSE, FALSE, sizeof(ChangeSet));
    fold_changes(changes, G_N_ELEMENTS(changes), (FoldRules){.may_reinsert = true, tangled}, &arena,
                 sets);
    g_assert_cmpuint(sets->len, ==, 2);
    const ChangeSet *set = (const ChangeSet *)sets->data;
    g_assert_true(set[0].count == 10 && set[0].changes[0]->kind == CHANGE_DELETE);
    g_assert_true(set[1].count == 10 && set[1].changes[0]->kind == CHANGE_INSERT);
    for (int i = 0; i < 10; i++)
        g_assert_cmpint(value_integer(set[1].changes[i]->after[1]), ==, i);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/fold/equals-replay", test_folding_equals_replay);
    g_test_add_func("/fold/hot-rows", test_hot_rows_become_one_sorted_set);
    g_test_add_func("/fold/tangled", test_a_tangled_table_is_emptied_first_and_in_key_order);
    return g_test_run();
}
