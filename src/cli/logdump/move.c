/* POSITION, NEXT, SKIP and the scans. */
#include <inttypes.h>

#include "cli/logdump/session.h"

typedef struct {
    Move move;
    uint64_t count;
    bool reverse;
    int64_t time;
    unsigned types;
} Goal;

static bool parse_goal(Words *words, Goal *goal, GError **error)
{
    switch (goal->move) {
    case MOVE_NEXT:
        return !words_left(words) || words_number(words, "a count", &goal->count, error);
    case MOVE_SKIP:
        return words_number(words, "a count", &goal->count, error);
    case MOVE_HEADER:
        goal->reverse |= words_take(words, "PREV[IOUS]");
        return true;
    case MOVE_TIME:
        return words_time(words, &goal->time, error);
    case MOVE_TYPE:
        return types_parse(words, &goal->types, error);
    default:
        return true;
    }
}

static bool is_goal(const Goal *goal, const Item *item)
{
    switch (goal->move) {
    case MOVE_END_OF_TRANSACTION:
        return item->last;
    case MOVE_NEXT_TRANSACTION:
        return item->first;
    case MOVE_TIME:
        return item->type != RECORD_HEADER && item->event.time &&
               (goal->reverse ? item->event.time <= goal->time : item->event.time >= goal->time);
    case MOVE_TYPE:
        return goal->types >> item_type(item) & 1;
    default:
        return true;
    }
}

/* A scan for a type finds framing records too. */
static bool is_shown(const Session *session, const Goal *goal, const Item *item)
{
    if (session->view.levels[SETTING_FRAMING])
        return true;
    return item_is_change(item) ? !item->transaction.abandoned
                                : item->type == RECORD_HEADER || goal->move == MOVE_TYPE;
}

static bool show_end(Session *session, bool reverse, GError **error)
{
    Prompt *prompt = &session->prompt;
    LogTrail *file = session->file;
    if (reverse) {
        prompt_print(prompt, "Start of file\n");
        return true;
    }
    Spot spot;
    Item place;
    if (!logtrail_seek(file, file->end.place, &spot, error) ||
        !logtrail_read(file, &spot, &place, error))
        return false;
    prompt_print(prompt, "End of file at RBA %" PRIu64, file->end.rba);
    if (event_is_boundary(&place.event))
        prompt_print(prompt, ", after CSN %" PRIu64, item_csn(&place));
    if (file->unwritten)
        prompt_print(prompt, "; %" PRIu64 " bytes of an unfinished write follow", file->unwritten);
    prompt_print(prompt, "%s\n", file->finished ? "; NEXTTRAIL opens the next" : "");
    return true;
}

bool move_run(Prompt *prompt, Words *words, GError **error)
{
    Session *session = prompt->tool;
    Goal goal = {.move = prompt->command->variant, .count = 1, .reverse = session->reverse};
    if (!parse_goal(words, &goal, error) || !words_end(words, error))
        return false;
    /* Only a scan for a header starts anywhere, and passes damage. */
    bool anywhere = goal.move == MOVE_HEADER, framed = session->view.levels[SETTING_FRAMING];
    Spot spot;
    LogTrail *file = anywhere ? session_file(session, error) : session_spot(session, &spot, error);
    if (!file || (anywhere && !logtrail_seek(file, session->rba, &spot, error)))
        return false;
    /* PREV is the record before the one that was just shown. */
    if (goal.reverse && !session->reverse && session->rba == session->shown_end &&
        !logtrail_seek(file, session->shown_rba, &spot, error))
        return false;

    g_autoptr(GString) text = g_string_new(NULL);
    uint64_t found = 0, suppressed = 0;
    Item item = {.type = ITEM_DAMAGE};
    while (found < goal.count && item.type != ITEM_END) {
        if (!stop_check(prompt->stop, error) ||
            !(goal.reverse ? logtrail_read_back : logtrail_read)(file, &spot, &item, error))
            return false;
        if (item.type == ITEM_DAMAGE && !anywhere) {
            session->rba = goal.reverse ? item.end : item.at.rba;
            return logtrail_damaged(file, &item, error);
        }
        if (item.type == ITEM_DAMAGE)
            prompt_print(prompt, "Passed %" PRIu64 " damaged bytes at RBA %" PRIu64 "\n",
                         item.end - item.at.rba, item.at.rba);
        if (item.type == ITEM_DAMAGE || item.type == ITEM_END || !is_shown(session, &goal, &item) ||
            !is_goal(&goal, &item))
            continue;
        if (!filter_passes(&session->filter, &item)) {
            suppressed++;
            continue;
        }
        found++;
        session->shown_rba = item_rba(&item, framed);
        session->shown_end = item.end;
        session->rba = session->reverse ? session->shown_rba : item.end;
        if (goal.move != MOVE_SKIP) {
            show_item(g_string_truncate(text, 0), &session->view, file, &item);
            prompt_print(prompt, "%s", text->str);
        }
    }
    if (goal.move == MOVE_SKIP)
        prompt_print(prompt, "Skipped %" PRIu64 " records\n", found);
    else if (found)
        prompt_print(prompt, "\n");
    filter_report(session, suppressed);
    if (item.type != ITEM_END)
        return true;
    session->rba = spot.rba;
    return show_end(session, goal.reverse, error);
}

/* Where NEXT finds the file's last record. */
static bool find_last(Session *session, uint64_t *rba, GError **error)
{
    Spot spot = session->file->end;
    Item item;
    do {
        if (!stop_check(session->prompt.stop, error) ||
            !logtrail_read_back(session->file, &spot, &item, error))
            return false;
    } while (item.type != ITEM_END && item.type != ITEM_DAMAGE &&
             !is_shown(session, &(Goal){0}, &item));
    *rba = session->reverse ? item.end : item_rba(&item, session->view.levels[SETTING_FRAMING]);
    return true;
}

bool position_run(Prompt *prompt, Words *words, GError **error)
{
    Session *session = prompt->tool;
    const LogTrail *file = session_file(session, error);
    if (!file)
        return false;
    uint64_t rba = session->rba;
    bool reverse = session->reverse, ok = true;
    if (words_take(words, "REV[ERSE]"))
        reverse = true;
    else if (words_take(words, "FOR[WARD]"))
        reverse = false;
    else if (words_take(words, "FIRST"))
        rba = 0;
    else if (words_take(words, "EOF"))
        rba = file->end.rba;
    else if (words_take(words, "LAST"))
        ok = find_last(session, &rba, error);
    else if (words_left(words))
        ok = words_number(words, "an RBA", &rba, error);
    if (!ok || !words_end(words, error))
        return false;
    /* It moves all the same, so that a script's NEXT fails too and shows no other record's CSN. */
    session->rba = rba;
    session->reverse = reverse;
    session->shown_end = session->shown_rba = 0;
    if (!session_check_rba(session, error))
        return false;
    prompt_print(prompt, "Reading %s from RBA %" PRIu64 "\n", reverse ? "in reverse" : "forward",
                 rba);
    return true;
}
