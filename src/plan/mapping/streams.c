/* A mapping of a load's rows, and a mapper between a change reader and its user. */
#include "plan/mapping/ddl.h"
#include "plan/mapping/program.h"

enum {
    SKIP_LIMIT = 1024, /* changes that one call passes over */
    SKIP_BYTES = 4 << 20,
};

void mapped_fail(const Change *change, const Mapping *mapping, const char *reason, GError **error)
{
    g_autoptr(GString) key = g_string_new(NULL);
    if (change->kind != CHANGE_TRUNCATE)
        table_append_key(key, change->table, change->before ?: change->after);
    error_set(error, ERROR_REJECTED, "%s: cannot map the %s of %s (%s): %s",
              mapping->rule->source->origin, change_kind_name(change->kind), change->table->label,
              key->str, reason);
}

bool mapping_apply_loaded(const Mapping *mapping, const Value **row, Value *tokens,
                          const Facts *facts, Arena *arena, GError **error)
{
    const Formula *predicate = mapping->program->predicate;
    Change change = {mapping->source, NULL, *row, CHANGE_INSERT, false};
    Outcome wanted = predicate ? formula_evaluate(predicate, *row, arena) : (Outcome){0};
    Mapped mapped = {MAPPED_IGNORED, .reason = wanted.fault};
    if (!predicate || outcome_is_true(wanted))
        mapping_apply(mapping, &change, facts, arena, &mapped);
    if (mapped.reason)
        mapped_fail(&change, mapping, mapped.reason, error);
    *row = mapped.count ? mapped.changes[0].after : NULL;
    *tokens = mapped.tokens;
    return !mapped.reason;
}

typedef struct {
    ChangeReader reader, *inner;
    Mapper *mapper;
    int output;
    MappedHook hook;
    void *data;
    Facts facts;
    bool busy; /* the last EVENT_NONE was only to let the caller breathe */

    const Table *table;  /* of the last change */
    GPtrArray *mappings; /* its own, for the output */
    /* A change with several mappings outlives the caller's arena. */
    Event held;
    Arena holding;
    unsigned turn; /* the next mapping for it; 0 if there is none */
} MappedReader;

static Event copy_event(const Event *event, Arena *arena)
{
    const Change *change = &event->change;
    Event copy = *event;
    copy.tokens = value_copy(arena, event->tokens);
    copy.change.before = row_copy(change->table, change->before, arena);
    copy.change.after = change->before == change->after
                            ? copy.change.before
                            : row_copy(change->table, change->after, arena);
    return copy;
}

static bool bind_table(MappedReader *self, const Table *table, GError **error)
{
    const GPtrArray *mappings = mapper_bind(self->mapper, table, error);
    g_ptr_array_set_size(self->mappings, 0);
    self->table = mappings ? table : NULL;
    for (unsigned i = 0; mappings && i < mappings->len; i++)
        if (self->output < 0 ||
            ((const Mapping *)mappings->pdata[i])->rule->output == (unsigned)self->output)
            g_ptr_array_add(self->mappings, mappings->pdata[i]);
    return mappings;
}

static bool map_ddl(MappedReader *self, Arena *arena, Event *event, GError **error)
{
    if (!self->turn) {
        arena_reset(&self->holding);
        self->held = copy_event(event, &self->holding);
    }
    return ddl_map(self->mapper, self->output, &self->turn, arena, &event->change, error);
}

/* Leaves the event without a table if nothing comes of it. */
static bool map_event(MappedReader *self, Arena *arena, Event *event, GError **error)
{
    if (event->change.table != self->table && is_ddl_table(event->change.table))
        return map_ddl(self, arena, event, error);
    if (event->change.table != self->table && !bind_table(self, event->change.table, error))
        return false;
    if (!self->mappings->len) {
        bool ok = !self->hook || self->hook(self->data, NULL, event, NULL, error);
        event->change.table = NULL;
        return ok;
    }
    if (!self->turn && self->mappings->len > 1) {
        arena_reset(&self->holding);
        self->held = copy_event(event, &self->holding);
    }
    const Mapping *mapping = self->mappings->pdata[self->turn++];
    self->turn = self->turn < self->mappings->len ? self->turn : 0;
    self->facts.tokens = event->tokens;
    Mapped mapped;
    mapping_apply(mapping, &event->change, &self->facts, arena, &mapped);
    if (!self->hook && mapped.reason)
        mapped_fail(&event->change, mapping, mapped.reason, error);
    if (self->hook ? !self->hook(self->data, mapping, event, &mapped, error) : !!mapped.reason)
        return false;
    event->change = mapped.count ? mapped.changes[0] : (Change){0};
    event->tokens = mapped.tokens;
    return true;
}

static bool mapped_next(ChangeReader *reader, Arena *arena, Event *event, GError **error)
{
    MappedReader *self = (MappedReader *)reader;
    self->busy = false;
    for (size_t skipped = 0, start = arena->size;
         skipped < SKIP_LIMIT && arena->size - start < SKIP_BYTES; skipped++) {
        event->own = (Position){0};
        if (self->turn) {
            *event = copy_event(&self->held, arena);
        } else if (self->inner->next(self->inner, arena, event, error)) {
            reader->behind = self->inner->behind;
            facts_note(&self->facts, event);
        } else {
            return false;
        }
        if (event->kind != EVENT_CHANGE)
            return true;
        if (!map_event(self, arena, event, error))
            return false;
        if (event->change.table)
            return true;
    }
    *event = (Event){.kind = EVENT_NONE};
    return reader->behind = self->busy = true;
}

static bool mapped_wait(ChangeReader *reader, int milliseconds, GError **error)
{
    MappedReader *self = (MappedReader *)reader;
    return self->busy || self->inner->wait(self->inner, milliseconds, error);
}

static bool mapped_rewind(ChangeReader *reader, Position position, GError **error)
{
    MappedReader *self = (MappedReader *)reader;
    self->turn = 0;
    return self->inner->rewind(self->inner, position, error);
}

static bool mapped_confirm(ChangeReader *reader, const LogPosition *position, GError **error)
{
    ChangeReader *inner = ((MappedReader *)reader)->inner;
    return inner->confirm(inner, position, error);
}

static void mapped_free(ChangeReader *reader)
{
    MappedReader *self = (MappedReader *)reader;
    change_reader_free(self->inner);
    g_ptr_array_unref(self->mappings);
    arena_clear(&self->holding);
    g_free(self);
}

ChangeReader *mapped_reader_new(ChangeReader *reader, Mapper *mapper, int output, MappedHook hook,
                                void *data)
{
    MappedReader self = {{mapped_next, mapped_wait, reader->rewind ? mapped_rewind : NULL,
                          reader->confirm ? mapped_confirm : NULL, mapped_free, reader->behind},
                         reader,
                         mapper,
                         output,
                         hook,
                         data,
                         .mappings = g_ptr_array_new()};
    return g_memdup2(&self, sizeof self);
}
