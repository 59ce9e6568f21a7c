/* Tells of schema changes in the trail. A source says only that a table changed between two CSNs,
 * and a trail needs one place. So a change is told at the first CSN after it was found, and all
 * rows from there on are brought up to the new definition. What old rows could break is told once
 * those have passed. The trail never gets beyond such a place without its record, so its end says
 * which it has. */
#include "base/log.h"
#include "engine/alter/alter.h"
#include "engine/apply/upgrade.h"
#include "plan/mapping/ddl.h"
#include "service/groups/extract/extractor.h"

typedef struct {
    Ddl ddl;
    Csn due;  /* it goes into the first transaction with at least this CSN */
    Csn told; /* that transaction's, or 0 */
} Notice;

/* For the rows of one of the reader's definitions, up to some CSN. */
typedef struct {
    Csn until;
    const Route *route; /* NULL: they go as they are */
    Upgrade *upgrade;
} Passage;

struct Herald {
    const Extractor *extractor;
    const DdlSettings *settings;
    GArray *notices;
    Csn next; /* none is due before this */
    GPtrArray *revised;
    GHashTable *passages;
    Arena arena;
};

static void passage_free(gpointer passage)
{
    upgrade_free(((Passage *)passage)->upgrade);
    g_free(passage);
}

static void notice_clear(gpointer notice)
{
    ddl_clear(&((Notice *)notice)->ddl);
}

static Ddl make_ddl(const Herald *herald, DdlKind kind, Revision *revision)
{
    const DdlSettings *settings = herald->settings;
    const Table *table = revision->after;
    return (Ddl){
        kind, settings->given ? ddl_choose(settings->clauses, kind, table->schema, table->name) : 0,
        revision};
}

/* An index may be defined anew under its name, which no summary shows. */
static void add_notice(Herald *herald, DdlKind kind, Revision *revision, Csn due)
{
    Notice notice = {make_ddl(herald, kind, revision), due, 0};
    g_autofree char *summary = ddl_describe(&notice.ddl);
    if (kind == DDL_ALTER ? summary || notice.ddl.parts : summary && notice.ddl.parts)
        g_array_append_val(herald->notices, notice);
    else
        revision_unref(revision);
}

/* The indexes and checks of `before` that the first half leaves as they are. */
static GPtrArray *list_unchanged(const Revision *revision)
{
    const Table *before = revision->before, *after = revision->after;
    GPtrArray *unchanged = g_ptr_array_new();
    for (unsigned i = 0; i < before->indexes->len; i++) {
        for (unsigned j = 0; j < after->indexes->len; j++) {
            Index *old = before->indexes->pdata[i], *now = after->indexes->pdata[j];
            if (old->primary
                    ? now->primary
                    : old->name == now->name && old->unique == now->unique &&
                          old->traits == now->traits &&
                          (old->traits || interned_lists_equal(old->columns, now->columns)))
                g_ptr_array_add(unchanged, now);
        }
    }
    for (unsigned i = 0; i < before->checks->len; i++) {
        for (unsigned j = 0; j < after->checks->len; j++) {
            Check *old = before->checks->pdata[i], *now = after->checks->pdata[j];
            if (old->name == now->name && old->text == now->text)
                g_ptr_array_add(unchanged, now);
        }
    }
    return unchanged;
}

/* The table as it is now, with only what that one of its revisions gave it. */
static Revision *find_gains(const Route *route, const Revision *revision)
{
    const Table *whole = route->whole;
    g_autoptr(Revision) since = revisions_join(route, revision->until);
    g_autoptr(Table) gains = table_copy(whole);
    for (unsigned i = 0; i < whole->column_count; i++) {
        int at = since ? since->origins[i].position : (int)i;
        int from = at < 0 ? -1 : revision->origins[at].position;
        const Column *then = at < 0 ? &(Column){0} : &revision->after->columns[at];
        const Column *old = from < 0 ? &(Column){0} : &revision->before->columns[from];
        Column column = whole->columns[i];
        column.not_null &= then->not_null && !old->not_null;
        column.generated &= then->generated_text != old->generated_text;
        if (column.labels && then->labels == old->labels && then->name == old->name) {
            column.kind = KIND_TEXT;
            column.labels = NULL;
        }
        gains->columns[i] = column;
    }
    g_autoptr(GPtrArray) unchanged = list_unchanged(revision);
    list_narrow(&gains->indexes, unchanged, revision->after->indexes);
    list_narrow(&gains->checks, unchanged, revision->after->checks);
    list_narrow(&gains->foreign_keys, revision->before->foreign_keys,
                revision->after->foreign_keys);
    return revision_new(gains, gains, revision->from, revision->until);
}

static bool is_captured(const Route *route)
{
    return route->source && route->if_exists != (IfExists)ROWS_PASSED_OVER;
}

static void list_notices(Herald *herald, Csn told)
{
    const GPtrArray *routes = herald->extractor->pipeline.job->routes;
    Csn captured = herald->extractor->captured;
    for (unsigned i = 0; i < routes->len; i++) {
        const Route *route = routes->pdata[i];
        if (!is_captured(route) || !route->revisions->len)
            continue;
        g_ptr_array_add(herald->revised, (Route *)route);
        Revision *untold = revisions_join(route, MAX(told, route->valid_from));
        if (untold)
            add_notice(herald, DDL_ALTER, untold, captured + 1);
        for (unsigned j = 0; j < route->revisions->len; j++) {
            const Revision *revision = route->revisions->pdata[j];
            if (revision->until > MAX(MIN(told, captured), route->valid_from))
                add_notice(herald, DDL_FINISH, find_gains(route, revision),
                           MAX(revision->until, captured + 1));
        }
    }
}

Herald *herald_open(Extractor *extractor, GError **error)
{
    ExtractRecord *record = &extractor->record;
    if (extractor->captured > (Csn)record->telling_after)
        record->told = record->telling;
    record->telling = (json_int_t)extractor->pipeline.job->known_at;
    record->telling_after = (json_int_t)extractor->captured;
    if (!extractor_save_record(extractor, error))
        return NULL;
    Herald *herald = g_new(Herald, 1);
    *herald = (Herald){extractor, &extractor->parameters->settings->ddl,
                       g_array_new(FALSE, FALSE, sizeof(Notice)), .revised = g_ptr_array_new(),
                       .passages = g_hash_table_new_full(NULL, NULL, NULL, passage_free)};
    g_array_set_clear_func(herald->notices, notice_clear);
    list_notices(herald, (Csn)record->told);
    return herald;
}

void herald_free(Herald *herald)
{
    g_array_unref(herald->notices);
    g_ptr_array_unref(herald->revised);
    g_hash_table_unref(herald->passages);
    arena_clear(&herald->arena);
    g_free(herald);
}

void herald_rewind(Herald *herald, Csn csn)
{
    g_hash_table_remove_all(herald->passages);
    herald->next = 0;
    for (unsigned i = 0; i < herald->notices->len; i++) {
        Notice *notice = &g_array_index(herald->notices, Notice, i);
        notice->told = notice->told > csn ? 0 : notice->told;
    }
}

static bool tell(Herald *herald, const Ddl *ddl, Csn csn, Event *event)
{
    g_autofree char *summary = ddl_describe(ddl);
    if (herald->settings->reports && ddl->parts && summary)
        log_info("DDL at CSN %" G_GUINT64_FORMAT ", %s", csn, summary);
    arena_reset(&herald->arena);
    *event = (Event){EVENT_CHANGE, .log.csn = csn, .change = ddl_write(ddl, &herald->arena)};
    return true;
}

bool herald_next(Herald *herald, Csn csn, Event *event)
{
    if (G_LIKELY(csn < herald->next))
        return false;
    Csn next = CSN_NEVER;
    for (unsigned i = 0; i < herald->notices->len; i++) {
        Notice *notice = &g_array_index(herald->notices, Notice, i);
        if (!notice->told && notice->due <= csn)
            return tell(herald, &notice->ddl, notice->told = csn, event);
        next = notice->told ? next : MIN(next, notice->due);
    }
    herald->next = next;
    return false;
}

bool herald_create(Herald *herald, const Route *route, Csn csn, Event *event)
{
    g_auto(Ddl) ddl =
        make_ddl(herald, DDL_CREATE, revision_new(route->whole, route->whole, 0, csn));
    return ddl.parts && tell(herald, &ddl, csn, event);
}

static const Passage *find_passage(Herald *herald, const Table *definition, Csn csn, GError **error)
{
    Passage *passage = g_hash_table_lookup(herald->passages, definition);
    if (passage && csn <= passage->until)
        return passage;
    Passage found = {.until = CSN_NEVER};
    for (unsigned i = 0; i < herald->revised->len; i++)
        if (upgrade_concerns(herald->revised->pdata[i], definition, csn, &found.until))
            found.route = herald->revised->pdata[i];
    if (found.route && !upgrade_new(found.route, definition, csn, &found.upgrade)) {
        found.route->progress->stale = true;
        error_set(error, ERROR_SCHEMA, "%s has changes under a definition that cannot be traced",
                  definition->label);
        return NULL;
    }
    g_hash_table_insert(herald->passages, (Table *)definition,
                        passage = g_memdup2(&found, sizeof found));
    return passage;
}

/* A log may not tell that a column allows NULL now, and the target must hear of that first. */
static bool check_nulls(const Change *change, GError **error)
{
    for (unsigned i = 0; change->after && i < change->table->column_count; i++)
        if (change->after[i].state == VALUE_NULL && change->table->columns[i].not_null)
            return error_set(error, ERROR_SCHEMA, "a column of %s allows NULL",
                             change->table->label);
    return true;
}

bool herald_upgrade(Herald *herald, Event *event, GError **error)
{
    Change *change = &event->change;
    if (herald->settings->given && event->log.csn > herald->extractor->pipeline.job->known_at &&
        !check_nulls(change, error))
        return false;
    if (G_LIKELY(!herald->revised->len))
        return true;
    const Passage *passage = find_passage(herald, change->table, event->log.csn, error);
    if (!passage || !passage->route)
        return passage != NULL;
    arena_reset(&herald->arena);
    change->table = passage->route->source;
    if (!passage->upgrade || upgrade_change(passage->upgrade, change, &herald->arena))
        return true;
    passage->route->progress->stale = true;
    return error_set(error, ERROR_SCHEMA, "a cascade finds rows of %s by a column that is gone",
                     change->table->label);
}
