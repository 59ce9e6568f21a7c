/* Plays each statement on drafts of the tables. */
#include "drivers/mysql/binlog/trace/draft.h"

static void lineage_free(gpointer data)
{
    g_array_unref(((Lineage *)data)->versions);
    g_free(data);
}

static void state_clear(gpointer data)
{
    g_array_unref(((State *)data)->places);
}

static void draft_free(gpointer data)
{
    Draft *draft = data;
    g_array_unref(draft->states);
    g_ptr_array_unref(draft->lineages);
    g_array_unref(draft->notes);
    g_array_unref(draft->writes);
    g_free(draft);
}

void draft_reload(Draft *draft, const char *why)
{
    draft->reload = draft->reload ?: why;
}

void draft_lose(Draft *draft, const char *why)
{
    draft_reload(draft, why);
    draft->lost = true;
}

const State *draft_state(const Draft *draft, Csn csn)
{
    const State *state = &g_array_index(draft->states, State, draft->states->len - 1);
    while (state->csn > csn)
        state--;
    return state;
}

gpointer tracer_find(const Tracer *tracer, GHashTable *by_name, const char *name)
{
    g_autofree char *key = binlog_schema_key(tracer->schema, name);
    return g_hash_table_lookup(by_name, key);
}

static Draft *find_draft(Tracer *tracer, const char *name)
{
    Draft *draft = tracer_find(tracer, tracer->current, name);
    if (draft)
        return draft;
    draft = g_new(Draft, 1);
    *draft = (Draft){.name = intern(name),
                     .states = g_array_new(FALSE, FALSE, sizeof(State)),
                     .lineages = g_ptr_array_new_with_free_func(lineage_free),
                     .notes = g_array_new(FALSE, FALSE, sizeof(Note)),
                     .writes = g_array_new(FALSE, FALSE, sizeof(Csn))};
    g_array_set_clear_func(draft->states, state_clear);
    g_ptr_array_add(tracer->drafts, draft);
    g_hash_table_insert(tracer->current, binlog_schema_key(tracer->schema, name), draft);
    if (!tracer_find(tracer, tracer->first, name))
        g_hash_table_insert(tracer->first, binlog_schema_key(tracer->schema, name), draft);
    return draft;
}

static Place new_place(Draft *draft, const char *name, int origin)
{
    Lineage *lineage = g_new(Lineage, 1);
    *lineage = (Lineage){origin, -1, g_array_new(FALSE, FALSE, sizeof(Version)), 0};
    g_ptr_array_add(draft->lineages, lineage);
    return (Place){lineage, intern(name), 0, 0};
}

static void add_version(Place *place, const ColumnSpec *spec, uint64_t sql_mode)
{
    Version version = version_of(spec, sql_mode);
    place->versions = g_array_append_val(place->lineage->versions, version)->len;
    place->edits = ++place->lineage->edits;
}

static int find_place(const GArray *places, const char *name)
{
    for (unsigned i = 0; i < places->len; i++)
        if (column_names_equal(g_array_index(places, Place, i).name, name))
            return (int)i;
    return -1;
}

static int find_lineage(const GArray *places, const Lineage *lineage)
{
    for (unsigned i = 0; i < places->len; i++)
        if (g_array_index(places, Place, i).lineage == lineage)
            return (int)i;
    return -1;
}

/* Where `places` has the column that had that name before the statement, or -1. */
static int find_old(const GArray *old, const GArray *places, const char *name)
{
    int at = find_place(old, name);
    return at < 0 ? -1 : find_lineage(places, g_array_index(old, Place, at).lineage);
}

static bool edit_in_place(const GArray *old, GArray *places, const DdlEdit *edit, uint64_t sql_mode)
{
    int at = find_old(old, places, edit->name);
    if (at < 0)
        return edit->optional;
    Place *place = &g_array_index(places, Place, at);
    if (edit->kind == DDL_DROP_COLUMN)
        g_array_remove_index(places, at);
    else if (edit->kind == DDL_DEFAULT)
        place->edits = ++place->lineage->edits;
    else
        place->name = intern(edit->new_name);
    if (edit->spec)
        add_version(place, edit->spec, sql_mode);
    return true;
}

static bool edit_position(Draft *draft, const GArray *old, GArray *places, const DdlEdit *edit,
                          uint64_t sql_mode)
{
    Place place;
    if (edit->kind == DDL_ADD_COLUMN) {
        bool taken = find_place(places, edit->name) >= 0;
        if (taken || (edit->optional && find_place(old, edit->name) >= 0))
            return edit->optional;
        place = new_place(draft, edit->name, -1);
        add_version(&place, edit->spec, sql_mode);
    } else {
        int at = find_old(old, places, edit->name);
        if (at < 0)
            return edit->optional;
        place = g_array_index(places, Place, at);
        g_array_remove_index(places, at);
    }
    int behind = !edit->after ? (int)places->len - 1 : find_place(places, edit->after);
    g_array_insert_val(places, behind + 1, place);
    return behind >= 0 || !edit->after || !*edit->after;
}

/* As in the server, columns are first changed and dropped by their old names, and then added and
 * moved by their new ones. */
static bool edit_columns(Draft *draft, const GArray *old, GArray *places, const DdlEdit *edits,
                         unsigned count, uint64_t sql_mode)
{
    bool ok = true, converts = false;
    for (const DdlEdit *edit = edits; edit < edits + count; edit++) {
        converts |= edit->kind == DDL_CONVERT;
        if (edit->kind == DDL_DROP_COLUMN || edit->kind == DDL_CHANGE_COLUMN ||
            edit->kind == DDL_DEFAULT)
            ok &= edit_in_place(old, places, edit, sql_mode);
    }
    for (unsigned i = 0; converts && i < places->len; i++) {
        Place *place = &g_array_index(places, Place, i);
        if (place->versions ==
            g_array_index(old, Place, find_lineage(old, place->lineage)).versions)
            add_version(place, NULL, sql_mode);
    }
    for (const DdlEdit *edit = edits; edit < edits + count; edit++)
        if (edit->kind == DDL_ADD_COLUMN || edit->after)
            ok &= edit_position(draft, old, places, edit, sql_mode);
    return ok;
}

static void move(Tracer *tracer, Draft *draft, const char *name)
{
    g_autofree char *key = binlog_schema_key(tracer->schema, draft->name);
    g_hash_table_remove(tracer->current, key);
    Draft *displaced = name ? tracer_find(tracer, tracer->current, name) : NULL;
    if (displaced)
        displaced->name = NULL;
    draft->name = intern(name);
    if (name)
        g_hash_table_insert(tracer->current, binlog_schema_key(tracer->schema, name), draft);
}

static void take_edits(Tracer *tracer, Draft *draft, const DdlEdit *edits, unsigned count,
                       uint64_t sql_mode)
{
    if (draft->trace)
        tracer->last_table = draft->name;
    for (const DdlEdit *edit = edits; edit < edits + count; edit++) {
        Note note = {tracer->last,
                     {edit->kind, .name = intern(edit->name), .new_name = intern(edit->new_name),
                      .after = intern(edit->after)}};
        g_array_append_val(draft->notes, note);
        draft->recoded |= edit->kind == DDL_CHARSET || edit->kind == DDL_CONVERT;
        if (edit->kind == DDL_MOVE && draft->name)
            move(tracer, draft, edit->new_name);
        else if (edit->kind == DDL_ROWS)
            draft_reload(draft, edit->name);
        else if (edit->kind == DDL_UNKNOWN)
            draft_lose(draft, "a statement that lockstep does not know has named it");
    }
    if (!draft->trace)
        return;
    GArray *old = draft_state(draft, CSN_NEVER)->places;
    State state = {tracer->last, draft->name, g_array_copy(old)};
    if (!draft->lost && !edit_columns(draft, old, state.places, edits, count, sql_mode))
        draft_lose(draft, "a statement has named a column that lockstep did not expect");
    g_array_append_val(draft->states, state);
}

static void take_vague_edit(Tracer *tracer, const DdlEdit *edit)
{
    const DdlEdit sure = {.kind = edit->table ? DDL_UNKNOWN : edit->kind};
    for (unsigned i = 0; i < tracer->drafts->len; i++) {
        Draft *draft = tracer->drafts->pdata[i];
        if (draft->name && vague_edit_concerns(edit, draft->name))
            take_edits(tracer, draft, &sure, 1, 0);
    }
}

static void observe_ddl(BinlogObserver *observer, Csn csn, const Query *query)
{
    Tracer *tracer = (Tracer *)observer;
    const DdlEdit *edits = (const DdlEdit *)query->edits->data;
    tracer->last = csn;
    for (unsigned first = 0, end = 0; first < query->edits->len; first = end) {
        while (end < query->edits->len && edits[end].table == edits[first].table)
            end++;
        if (edit_is_vague(&edits[first]))
            take_vague_edit(tracer, &edits[first]);
        else
            take_edits(tracer, find_draft(tracer, edits[first].table), edits + first, end - first,
                       query->sql_mode);
    }
}

static void observe_rows(BinlogObserver *observer, const char *table)
{
    Tracer *tracer = (Tracer *)observer;
    GArray *writes = find_draft(tracer, table)->writes;
    if (!writes->len || g_array_index(writes, Csn, writes->len - 1) != tracer->last)
        g_array_append_val(writes, tracer->last);
}

Tracer *tracer_new(const BinlogSchema *schema, Trace *traces, size_t count)
{
    Tracer *tracer = g_new(Tracer, 1);
    *tracer = (Tracer){.observer = {observe_ddl, observe_rows},
                       .schema = schema,
                       .drafts = g_ptr_array_new_with_free_func(draft_free),
                       .first = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                       .current = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                       .catalog = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    for (Trace *trace = traces; trace < traces + count; trace++) {
        Draft *draft = find_draft(tracer, trace->before->name);
        State state = {0, draft->name, g_array_new(FALSE, FALSE, sizeof(Place))};
        for (unsigned i = 0; i < trace->before->column_count; i++) {
            Place place = new_place(draft, trace->before->columns[i].name, (int)i);
            g_array_append_val(state.places, place);
        }
        g_array_append_val(draft->states, state);
        draft->trace = trace;
    }
    return tracer;
}

void tracer_free(Tracer *tracer)
{
    g_ptr_array_unref(tracer->drafts);
    g_hash_table_unref(tracer->first);
    g_hash_table_unref(tracer->current);
    g_hash_table_unref(tracer->catalog);
    g_free(tracer);
}

BinlogObserver *tracer_observer(Tracer *tracer)
{
    return &tracer->observer;
}

const char *tracer_last_table(const Tracer *tracer)
{
    return tracer->last_table;
}
