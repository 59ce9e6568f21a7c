/* Holds the drafts against the catalog, and turns them into revisions. */
#include "drivers/mysql/binlog/trace/draft.h"
#include "model/table_json.h"

static json_t *without_figures(const Table *table)
{
    json_t *json = table_to_json(table), *columns = json_object_get(json, "columns");
    json_object_del(json, "rows");
    json_object_del(json, "bytes");
    json_object_del(json, "blocks");
    for (size_t i = 0; i < json_array_size(columns); i++)
        json_object_del(json_array_get(columns, i), "next_value");
    return json;
}

static bool same_definition(const Table *a, const Table *b)
{
    g_autoptr(json_t) first = without_figures(a), second = without_figures(b);
    return json_equal(first, second);
}

static void match_columns(Draft *draft)
{
    const GArray *places = draft_state(draft, CSN_NEVER)->places;
    bool same = places->len == draft->after->column_count;
    for (unsigned i = 0; same && i < places->len; i++)
        same =
            column_names_equal(g_array_index(places, Place, i).name, draft->after->columns[i].name);
    if (!same)
        draft_lose(draft, "its columns changed in a way that the binlog does not show");
    for (unsigned i = 0; !draft->lost && i < places->len; i++)
        g_array_index(places, Place, i).lineage->final = (int)i;
}

static void trace_columns(Draft *draft, Revision *revision)
{
    for (unsigned i = 0; i < draft->lineages->len; i++) {
        const Lineage *lineage = draft->lineages->pdata[i];
        if (lineage->final < 0)
            continue;
        Origin *origin = &revision->origins[lineage->final];
        origin->position = lineage->origin;
        draft_reload(draft, lineage_obstacle(draft, lineage));
        Value fill =
            lineage->origin < 0 ? lineage_fill(draft, lineage, &revision->arena) : NULL_VALUE;
        if (fill.state == VALUE_ABSENT)
            draft_reload(draft, "a column was added with values that only the source knows");
        else
            origin->fill = fill;
    }
}

static bool is_key_index(const Table *table, const char *name)
{
    for (unsigned i = 0; i < table->indexes->len; i++) {
        const Index *index = table->indexes->pdata[i];
        bool same = index->unique && index->columns->len == table->key_count &&
                    column_names_equal(index->name, name);
        for (unsigned k = 0; same && k < table->key_count; k++)
            same = index->columns->pdata[k] == table->columns[table->key[k]].name;
        if (same)
            return true;
    }
    return false;
}

/* A key that was dropped and made again may have had twins meanwhile. */
static bool keeps_key(const Draft *draft, const Revision *revision)
{
    const Table *before = revision->before, *after = revision->after;
    bool same = before->key_count == after->key_count;
    for (unsigned i = 0; same && i < after->key_count; i++)
        same = revision->origins[after->key[i]].position == (int)before->key[i];
    for (unsigned i = 0; same && i < draft->notes->len; i++) {
        const DdlEdit *edit = &g_array_index(draft->notes, Note, i).edit;
        same = (edit->kind != DDL_DROP_INDEX && edit->kind != DDL_DROP_CONSTRAINT) ||
               !is_key_index(before, edit->name);
    }
    return same;
}

/* The default matters to a row image that leaves the column out. */
static Column interim_column(const Draft *draft, const Place *place)
{
    const Lineage *lineage = place->lineage;
    Column column = lineage_column(draft, lineage, place->versions);
    if (place->edits && place->edits == lineage->edits && lineage->final >= 0) {
        column = draft->after->columns[lineage->final];
    } else if (place->edits) {
        column.default_kind = DEFAULT_OTHER;
        column.default_text = intern("");
    }
    column.name = place->name;
    return column;
}

static void add_interim(const Draft *draft, const GArray *spans, Csn csn, Revision *revision)
{
    const State *state = draft_state(draft, csn);
    Table *table = table_new(NULL, state->name, state->places->len);
    int *positions = revision_add_interim(revision, csn, table);
    table->key_count = draft->after->key_count;
    for (unsigned i = 0; i < table->column_count; i++) {
        const Place *place = &g_array_index(state->places, Place, i);
        table->columns[i] = interim_column(draft, place);
        positions[i] = place->lineage->final;
        for (unsigned k = 0; k < table->key_count; k++)
            if ((int)draft->after->key[k] == positions[i])
                table->key[k] = i;
    }
    draft_add_keys(draft, spans, csn, table);
}

static gint compare_csns(gconstpointer a, gconstpointer b)
{
    return (*(const Csn *)a > *(const Csn *)b) - (*(const Csn *)a < *(const Csn *)b);
}

/* The statements that changed the table, or its view of a parent, in order. */
static GArray *list_turns(const Draft *draft, const GArray *spans)
{
    GArray *turns = g_array_new(FALSE, FALSE, sizeof(Csn));
    for (unsigned i = 1; i < draft->states->len; i++)
        g_array_append_val(turns, g_array_index(draft->states, State, i).csn);
    for (unsigned i = 0; spans && i < spans->len; i++) {
        const KeySpan *span = &g_array_index(spans, KeySpan, i);
        if (span->from != CSN_NEVER)
            g_array_append_vals(turns, (Csn[]){span->until, span->from}, 2);
    }
    g_array_sort(turns, compare_csns);
    return turns;
}

static void finish_draft(const Tracer *tracer, Draft *draft, Csn barrier)
{
    Trace *trace = draft->trace;
    g_autoptr(Revision) revision = revision_new(trace->before, draft->after, barrier, barrier);
    g_autoptr(GArray) spans = NULL;
    if (draft->after)
        match_columns(draft);
    if (draft->after && !draft->lost) {
        trace_columns(draft, revision);
        if (!keeps_key(draft, revision))
            draft_reload(draft, "its key changed");
        spans = draft_key_spans(tracer, draft);
    }
    g_autoptr(GArray) turns = list_turns(draft, spans);
    const Csn *csns = (const Csn *)turns->data;
    if (turns->len) {
        revision->from = csns[0] - 1;
        revision->until = csns[turns->len - 1];
    } else if (draft->after && !draft->reload && same_definition(trace->before, draft->after)) {
        return;
    }
    for (unsigned i = 0; spans && !draft->reload && i + 1 < turns->len; i++)
        if (csns[i] != csns[i + 1])
            add_interim(draft, spans, csns[i], revision);
    trace->revision = g_steal_pointer(&revision);
    trace->reload = draft->after ? draft->reload : NULL;
}

static bool is_unexplained(const Draft *draft)
{
    return draft->name && draft->trace->revision &&
           (!draft->after || draft->lost || draft->states->len == 1);
}

const char *tracer_finish(Tracer *tracer, const Catalog *catalog, Csn barrier)
{
    for (unsigned i = 0; i < catalog->tables->len; i++) {
        Table *table = catalog->tables->pdata[i];
        g_hash_table_insert(tracer->catalog, binlog_schema_key(tracer->schema, table->name), table);
    }
    for (unsigned i = 0; i < tracer->drafts->len; i++) {
        Draft *draft = tracer->drafts->pdata[i];
        draft->after = draft->name ? tracer_find(tracer, tracer->catalog, draft->name) : NULL;
    }
    const char *unexplained = NULL;
    for (unsigned i = 0; i < tracer->drafts->len; i++) {
        Draft *draft = tracer->drafts->pdata[i];
        if (!draft->trace)
            continue;
        finish_draft(tracer, draft, barrier);
        if (is_unexplained(draft))
            unexplained = draft->name;
    }
    tracer->last_table = NULL;
    return unexplained;
}
