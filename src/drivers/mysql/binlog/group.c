/* A transaction streams straight through until it sets a savepoint; from there on it is spooled.
 * An XA transaction is spooled whole, and takes the CSN of the group that commits it. */
#include "drivers/mysql/binlog/group.h"

#include "drivers/mysql/binlog/map.h"
#include "drivers/mysql/binlog/rows.h"
#include "drivers/mysql/binlog/spool.h"

/* An XA transaction that awaits its outcome. */
typedef struct {
    char *name;
    Spool *spool;
    GString *place; /* before it, saved */
} Prepared;

typedef enum {
    GROUP_NONE,
    GROUP_READING,
    GROUP_COMMITTING,
    GROUP_ROLLING_BACK,
} GroupState;

struct Groups {
    BinlogSchema *schema;
    BinlogPlace *place;
    const char *spool_folder;
    BinlogRows *rows;
    BinlogObserver *observer;
    GString *scratch;
    Csn position;    /* of the last boundary */
    GQueue prepared; /* oldest first */

    /* The current group */
    GroupState state;
    GtidEvent gtid;
    uint64_t offset;
    Csn csn;
    bool inherited;  /* it was captured from a server that this one has succeeded */
    bool begun;      /* EVENT_BEGIN was given */
    bool broken_off; /* the server does not count its GTID */
    Spool *spool;
    bool has_rows;
    const Table *truncated;
};

Groups *groups_new(BinlogSchema *schema, BinlogPlace *place, Csn after, const char *spool_folder)
{
    Groups *groups = g_new(Groups, 1);
    *groups = (Groups){.schema = schema,
                       .place = place,
                       .spool_folder = spool_folder,
                       .rows = rows_decoder_new(schema),
                       .scratch = g_string_new(NULL),
                       .position = after};
    return groups;
}

static void prepared_free(gpointer data)
{
    Prepared *prepared = data;
    g_free(prepared->name);
    g_clear_pointer(&prepared->spool, spool_free);
    g_string_free(prepared->place, TRUE);
    g_free(prepared);
}

void groups_free(Groups *groups)
{
    rows_decoder_free(groups->rows);
    g_string_free(groups->scratch, TRUE);
    g_queue_clear_full(&groups->prepared, prepared_free);
    g_clear_pointer(&groups->spool, spool_free);
    g_free(groups);
}

void groups_observe(Groups *groups, BinlogObserver *observer)
{
    groups->observer = observer;
}

bool groups_inside(const Groups *groups)
{
    return groups->state != GROUP_NONE;
}

static void start_spooling(Groups *groups)
{
    groups->spool = groups->spool ?: spool_new(groups->spool_folder);
}

void groups_begin(Groups *groups, const GtidEvent *gtid, uint64_t offset)
{
    rows_rest(groups->rows);
    groups->state = GROUP_READING;
    groups->gtid = *gtid;
    groups->offset = offset;
    groups->csn = groups->place->epoch + binlog_csn(groups->place->file, offset) + 1;
    groups->inherited = groups->place->epoch && !groups->schema->mariadb && !gtid->anonymous &&
                        gtids_contain(groups->place->gtids, &gtid->id, false);
    groups->begun = groups->broken_off = false;
    if (gtid->xa)
        start_spooling(groups);
}

static void end_group(Groups *groups, GroupState outcome)
{
    groups->state = outcome;
    if (outcome == GROUP_ROLLING_BACK)
        g_clear_pointer(&groups->spool, spool_free);
}

void groups_break_off(Groups *groups)
{
    groups->broken_off = true;
    end_group(groups, GROUP_ROLLING_BACK);
}

/* The trail has it already. */
static bool is_old(const Groups *groups)
{
    return groups->csn <= groups->position || groups->inherited;
}

/* An event of a table, fresh or read back from the spool. Which tables matter to an XA transaction
 * depends on where it commits. */
static bool take_rows(Groups *groups, BinlogEventType type, Cursor body, GError **error)
{
    bool matters, spooling = groups->spool && groups->state == GROUP_READING;
    if (spooling && groups->gtid.xa)
        return spool_append(groups->spool, type, body, error);
    rows_seek(groups->rows, groups->csn);
    if (type == BINLOG_TABLE_MAP ? !rows_take_map(groups->rows, body, &matters, error)
                                 : !rows_start(groups->rows, type, body, &matters, error))
        return false;
    if (matters && spooling)
        return spool_append(groups->spool, type, body, error);
    groups->has_rows = matters && type != BINLOG_TABLE_MAP;
    return true;
}

static void append_hex_literal(GString *name, Cursor bytes)
{
    g_string_append(name, "x'");
    while (cursor_left(&bytes))
        g_string_append_printf(name, "%02x", (unsigned)cursor_le(&bytes, 1));
    g_string_append(name, "',");
}

static bool take_prepare(Groups *groups, Cursor body, GError **error)
{
    bool one_phase = cursor_le(&body, 1);
    int32_t format = (int32_t)cursor_le(&body, 4);
    size_t global_size = cursor_le(&body, 4), branch_size = cursor_le(&body, 4);
    GString *name = g_string_truncate(groups->scratch, 0);
    append_hex_literal(name, cursor_part(&body, global_size));
    append_hex_literal(name, cursor_part(&body, branch_size));
    if (body.overrun || !groups->gtid.xa)
        return binlog_fail_malformed("an XA transaction", error);
    end_group(groups, GROUP_COMMITTING);
    if (one_phase)
        return true;
    Prepared *prepared = g_new(Prepared, 1);
    *prepared = (Prepared){g_strdup_printf("%s%d", name->str, format),
                           g_steal_pointer(&groups->spool), g_string_new(NULL)};
    BinlogPlace before = *groups->place;
    before.offset = groups->offset;
    binlog_place_save(&before, prepared->place);
    g_queue_push_tail(&groups->prepared, prepared);
    return true;
}

static gint compare_name(gconstpointer prepared, gconstpointer name)
{
    return strcmp(((const Prepared *)prepared)->name, name);
}

static bool take_outcome(Groups *groups, const Query *query, GError **error)
{
    GList *link = g_queue_find_custom(&groups->prepared, query->name, compare_name);
    bool commits = query->kind == QUERY_XA_COMMIT;
    if (!link && commits && !is_old(groups) && !groups->observer) {
        g_autofree char *name = g_utf8_make_valid(query->name, -1);
        return error_set(error, ERROR_GAP,
                         "the source committed the XA transaction %s, which was prepared before "
                         "the pipeline began or without being logged",
                         name);
    }
    if (link) {
        g_clear_pointer(&groups->spool, spool_free);
        groups->spool = g_steal_pointer(&((Prepared *)link->data)->spool);
        prepared_free(link->data);
        g_queue_delete_link(&groups->prepared, link);
    }
    end_group(groups, commits ? GROUP_COMMITTING : GROUP_ROLLING_BACK);
    return true;
}

/* A savepoint that the log does not have was set before the transaction's first write. */
static bool roll_back_to(Groups *groups, const char *savepoint, GError **error)
{
    if (groups->spool && spool_roll_back(groups->spool, savepoint))
        return true;
    return (!groups->begun && !groups->spool) || is_old(groups) || groups->observer ||
           binlog_fail_malformed("a ROLLBACK TO without its savepoint", error);
}

static bool has_valid_table(const BinlogSchema *schema)
{
    for (unsigned i = 0; i < schema->routes->len; i++)
        if (((const Route *)schema->routes->pdata[i])->valid_from < schema->at)
            return true;
    return false;
}

/* A TRUNCATE, DDL or a write. */
static bool take_statement(Groups *groups, const Query *query, GError **error)
{
    const BinlogSchema *schema = groups->schema;
    if ((is_old(groups) && !groups->gtid.xa) || groups->gtid.tentative)
        return true;
    if (groups->observer && query->kind == QUERY_DDL)
        groups->observer->ddl(groups->observer, groups->csn, query);
    if (groups->observer || (query->kind == QUERY_DDL && groups->csn <= schema->known_at))
        return true;
    rows_seek(groups->rows, groups->csn);
    if (query->kind == QUERY_DDL)
        return query_check_ddl(schema, query, error);
    if (query->kind == QUERY_WRITE)
        return (!groups->gtid.xa && !has_valid_table(schema)) ||
               query_fail_write(schema, query, error);
    const Watched *watched = binlog_schema_find(schema, query->name);
    groups->truncated = watched && !groups->gtid.xa ? watched->table : NULL;
    return true;
}

static bool take_query(Groups *groups, BinlogEventType type, bool temporary, Cursor body,
                       GError **error)
{
    g_auto(Query) query = {.temporary = temporary};
    if (!query_read(groups->schema, type, body, groups->scratch, &query, error))
        return false;
    switch (query.kind) {
    case QUERY_XA_START:
        groups->gtid.xa = groups->gtid.open = true;
        start_spooling(groups);
        return true;
    case QUERY_BEGIN:
        groups->gtid.open = true;
        return true;
    case QUERY_COMMIT:
    case QUERY_ROLLBACK:
        end_group(groups, query.kind == QUERY_COMMIT ? GROUP_COMMITTING : GROUP_ROLLING_BACK);
        return true;
    case QUERY_SAVEPOINT:
        start_spooling(groups);
        spool_mark(groups->spool, query.name);
        return true;
    case QUERY_ROLLBACK_TO:
        return roll_back_to(groups, query.name, error);
    case QUERY_XA_COMMIT:
    case QUERY_XA_ROLLBACK:
        return take_outcome(groups, &query, error);
    case QUERY_TRUNCATE:
    case QUERY_DDL:
    case QUERY_WRITE:
        if (!take_statement(groups, &query, error))
            return false;
        break;
    case QUERY_HARMLESS:
        break;
    }
    if (!groups->gtid.open)
        end_group(groups, GROUP_COMMITTING);
    return true;
}

static void observe_rows(Groups *groups, BinlogEventType type, Cursor body)
{
    const char *name = type == BINLOG_TABLE_MAP ? table_map_name(groups->schema, &body) : NULL;
    if (name && !is_old(groups))
        groups->observer->rows(groups->observer, name);
}

bool groups_take(Groups *groups, BinlogEventType type, bool temporary, Cursor body, GError **error)
{
    if (groups->state != GROUP_READING)
        return binlog_fail_malformed("a change outside any transaction", error);
    switch (type) {
    case BINLOG_XID:
        end_group(groups, GROUP_COMMITTING);
        return true;
    case BINLOG_XA_PREPARE:
        return take_prepare(groups, body, error);
    case BINLOG_QUERY:
    case BINLOG_COMPRESSED_QUERY:
    case BINLOG_EXECUTE_LOAD:
        return take_query(groups, type, temporary, body, error);
    default:
        if (groups->observer)
            observe_rows(groups, type, body);
        return groups->observer || (is_old(groups) && !groups->gtid.xa) ||
               take_rows(groups, type, body, error);
    }
}

/* Reading must start again before the oldest transaction that is still prepared. */
static void give_boundary(Groups *groups, EventKind kind, Csn csn, Arena *arena, Event *event)
{
    const Prepared *oldest = g_queue_peek_head(&groups->prepared);
    if (!oldest)
        binlog_place_save(groups->place, groups->scratch);
    event->kind = kind;
    event->log = (LogPosition){
        csn, 0,
        binlog_token(groups->schema->spelt, oldest ? oldest->place : groups->scratch, arena)};
    event->time = groups->gtid.time;
    groups->position = csn;
}

void groups_idle(Groups *groups, Arena *arena, Event *event)
{
    Csn csn = binlog_place_csn(groups->place);
    if (!groups_inside(groups) && csn > groups->position)
        give_boundary(groups, EVENT_IDLE, csn, arena, event);
}

/* Without a set to start from, or after a transaction with no GTID, only the place counts. */
static void finish(Groups *groups, Arena *arena, Event *event)
{
    GArray *gtids = groups->place->gtids;
    if (groups->gtid.anonymous)
        g_array_set_size(gtids, 0);
    else if (gtids->len && !groups->broken_off)
        gtids_add(gtids, &groups->gtid.id, groups->schema->mariadb);
    bool commits = groups->state == GROUP_COMMITTING;
    groups->state = GROUP_NONE;
    if (groups->begun && commits)
        give_boundary(groups, EVENT_COMMIT, groups->csn, arena, event);
    else if (groups->begun)
        event->kind = EVENT_ABANDON;
    else if (!groups->broken_off)
        groups_idle(groups, arena, event);
}

static bool give_change(Groups *groups, Arena *arena, Event *event, GError **error)
{
    event->log = (LogPosition){.csn = groups->csn};
    if (!groups->begun) {
        groups->begun = true;
        event->kind = EVENT_BEGIN;
        event->time = groups->gtid.time;
        event->transaction = groups->gtid.id.last;
        return true;
    }
    if (groups->truncated)
        event->change =
            (Change){.table = g_steal_pointer(&groups->truncated), .kind = CHANGE_TRUNCATE};
    else if (!rows_next(groups->rows, arena, &event->change, error))
        return false;
    groups->has_rows &= event->change.table != NULL;
    event->kind = event->change.table ? EVENT_CHANGE : EVENT_NONE;
    event->tokens = ABSENT_VALUE;
    return true;
}

static bool replay_event(Groups *groups, GError **error)
{
    BinlogEventType type = 0;
    Cursor body;
    if (!is_old(groups) && !spool_next(groups->spool, &type, &body, error))
        return false;
    if (type)
        return take_rows(groups, type, body, error);
    g_clear_pointer(&groups->spool, spool_free);
    return true;
}

bool groups_next(Groups *groups, Arena *arena, Event *event, GError **error)
{
    bool ok = true;
    for (event->kind = EVENT_NONE; ok && !event->kind;) {
        if (groups->has_rows || groups->truncated)
            ok = give_change(groups, arena, event, error);
        else if (groups->state <= GROUP_READING)
            break;
        else if (groups->spool)
            ok = replay_event(groups, error);
        else
            finish(groups, arena, event);
    }
    return ok;
}
