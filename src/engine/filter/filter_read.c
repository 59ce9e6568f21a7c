/* Filters the rows of a snapshot. */
#include "engine/filter/filter.h"
#include "plan/row_filter.h"

typedef struct {
    RowSink sink;
    RowSink *output;
    const Table *read; /* the wanted columns, then the others that the formula needs */
    unsigned width;    /* of the wanted */
    const Formula *formula;
    Arena arena;
} Sieve;

bool filter_fail_on_row(const Table *logged, const Value *row, const char *reason, GError **error)
{
    g_autoptr(GString) key = g_string_new(NULL);
    table_append_key(key, logged, row);
    return error_set(error, ERROR_FAILED,
                     "cannot tell whether the row (%s) of table %s passes its filter: %s", key->str,
                     logged->label, reason);
}

static bool sift(RowSink *sink, const Value *values, size_t count, size_t bytes, GError **error)
{
    Sieve *sieve = (Sieve *)sink;
    arena_reset(&sieve->arena);
    Value *kept = arena_new(&sieve->arena, Value, count * sieve->width);
    size_t kept_count = 0;
    for (size_t i = 0; i < count; i++) {
        const Value *row = values + i * sieve->read->column_count;
        Outcome verdict = formula_evaluate(sieve->formula, row, &sieve->arena);
        if (verdict.fault)
            return filter_fail_on_row(sieve->read, row, verdict.fault, error) ||
                   error_hint(error, "mend the row on the source, or change the filter");
        if (outcome_is_true(verdict))
            memcpy(kept + kept_count++ * sieve->width, row, sieve->width * sizeof *row);
    }
    /* All the bytes count, even with no row left: a limit on the rate is for the source's sake. */
    return sieve->output->rows(sieve->output, kept, kept_count, bytes, error);
}

static Table *widen(const Table *table, const Formula *formula)
{
    const Table *logged = table->logged;
    Table *wide = table_copy(table);
    wide->columns = g_renew(Column, wide->columns, table->column_count + logged->column_count + 1);
    for (unsigned i = 0; i < logged->column_count; i++)
        if (formula_reads(formula, i) && table_find_column(table, logged->columns[i].name) < 0)
            wide->columns[wide->column_count++] = logged->columns[i];
    return wide;
}

bool filter_read(Connection *connection, const Table *table, Chunk chunk, RowSink *sink,
                 GError **error)
{
    const SnapshotOps *ops = connection->driver->snapshot;
    if (!table->filter)
        return ops->read(connection, table, chunk, sink, error);
    g_autoptr(Formula) of_logged = table_filter(table, error);
    g_autoptr(Table) wide = of_logged ? widen(table, of_logged) : NULL;
    g_autoptr(Formula) formula = wide ? formula_new_condition(table->filter, wide, error) : NULL;
    if (!formula)
        return false;
    Sieve sieve = {{sift, NULL}, sink, wide, table->column_count, formula, {0}};
    bool ok = ops->read(connection, wide, chunk, &sieve.sink, error);
    arena_clear(&sieve.arena);
    return ok;
}
