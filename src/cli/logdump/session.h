/* What logdump's commands share. */
#pragma once

#include "cli/logdump/show.h"
#include "cli/prompt/prompt.h"

typedef struct {
    GPtrArray *conditions;
    bool off, match_all;
} Filter;

typedef struct {
    Prompt prompt;
    char *started_in; /* the folder; the process has moved to the home */
    char *log_path;
    LogTrail *file; /* or NULL */
    uint64_t rba;
    uint64_t shown_rba, shown_end; /* of the record that was found last */
    bool reverse;
    View view;
    Filter filter;
} Session;

/* The open file as it is now. */
LogTrail *session_file(Session *session, GError **error);
/* The same, with the record at the session's RBA. Fails if none starts there. */
LogTrail *session_spot(Session *session, Spot *spot, GError **error);
/* Fails if the session's RBA is past the end of the open file. */
bool session_check_rba(const Session *session, GError **error);
/* True for a trail's mark, spare or unfinished file. */
bool name_is_beside_trail(const char *path);
/* Fails if the path is one that a trail's writer uses. */
bool session_may_write(const char *path, GError **error);

typedef enum {
    MOVE_NEXT,
    MOVE_SKIP,
    MOVE_HEADER,
    MOVE_END_OF_TRANSACTION,
    MOVE_NEXT_TRANSACTION,
    MOVE_TIME,
    MOVE_TYPE,
} Move;

/* The command's variant is a Move. */
bool move_run(Prompt *prompt, Words *words, GError **error);
bool position_run(Prompt *prompt, Words *words, GError **error);
bool count_run(Prompt *prompt, Words *words, GError **error);
bool save_run(Prompt *prompt, Words *words, GError **error);
bool filter_run(Prompt *prompt, Words *words, GError **error);

Filter filter_new(void);
bool filter_passes(const Filter *filter, const Item *item);
void filter_show(Session *session);
/* Says how many records the filter held back, if any. */
void filter_report(Session *session, uint64_t suppressed);
