/* An Extract's counts are read off its trail, so that they are exact whenever it is killed. */
#include "model/ddl.h"
#include "service/groups/accounts.h"
#include "service/groups/extract/extractor.h"

enum {
    WAIT_MS = 100,
    NAP_MS = 20, /* between looks, so that it does not wake for each transaction */
    EVENTS_PER_NOTE = 1 << 16,
};

typedef struct {
    GroupRun *run;
    const char *trail;
    Accounts *accounts;
    GHashTable *by_table; /* Account */
    const Table *table;
    Account *account;
    Event last; /* the latest boundary, until it is noted */
} Tallier;

static void count(Tallier *tallier, const Change *change)
{
    if (change->table != tallier->table) {
        tallier->table = change->table;
        tallier->account = g_hash_table_lookup(tallier->by_table, change->table);
    }
    if (!tallier->account) {
        const char *label = change->table->label;
        tallier->account = accounts_add(tallier->accounts,
                                        group_counter(tallier->run, label, label, tallier->trail));
        g_hash_table_insert(tallier->by_table, (Table *)change->table, tallier->account);
    }
    accounts_charge(tallier->accounts, tallier->account)->changes[change->kind]++;
}

static void note(Tallier *tallier, int64_t *time)
{
    GroupRun *run = tallier->run;
    *time = MAX(*time, tallier->last.time);
    g_autoptr(GArray) counts = accounts_take(tallier->accounts);
    group_notes_begin(run);
    accounts_count(run, counts);
    group_note_written(run, tallier->trail, tallier->last.next);
    group_note_checkpoint(run, &(Checkpoint){.read.csn = tallier->last.log.csn,
                                             .time = *time,
                                             .lag = *time ? g_get_real_time() - *time : 0});
    group_notes_end(run);
    tallier->last.kind = EVENT_NONE;
}

bool extract_tally(GroupRun *run, const char *trail, Csn after, const Stop *stop, GError **error)
{
    g_autofree char *prefix = home_file(run->home, trail);
    g_auto(Arena) arena = {0};
    g_autoptr(Accounts) accounts = accounts_new();
    g_autoptr(GHashTable) by_table = g_hash_table_new(NULL, NULL);
    Tallier tallier = {run, trail, accounts, .by_table = by_table};
    g_autoptr(ChangeReader) reader = trail_reader_open(prefix, NULL, error);
    Event event;
    if (!reader || !trail_find(prefix, after, &arena, &event, error) ||
        !reader->rewind(reader, event.next, error))
        return false;
    int64_t time = 0;
    bool ending = false;
    for (unsigned events = 1; reader->next(reader, &arena, &event, error); events++) {
        if (event.kind == EVENT_CHANGE && event.log.csn > after &&
            !is_ddl_table(event.change.table))
            count(&tallier, &event.change);
        else if (event.kind == EVENT_COMMIT || event.kind == EVENT_ABANDON)
            accounts_end_transaction(accounts, event.kind == EVENT_COMMIT);
        if (event_is_boundary(&event) && event.log.csn >= after)
            tallier.last = event;
        arena_reset(&arena);
        if (tallier.last.kind && (!event.kind || events % EVENTS_PER_NOTE == 0))
            note(&tallier, &time);
        if (event.kind)
            continue;
        if (ending)
            return true;
        ending = !stop_sleep(stop, NAP_MS, NULL);
        if (!reader->wait(reader, ending ? 0 : WAIT_MS, error))
            break;
    }
    return false;
}
