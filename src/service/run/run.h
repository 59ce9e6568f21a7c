/* A running pipeline. Its lanes do the work, and one thread, the supervisor, decides what each does
 * next. Capture, the watch and the keeper use the pipeline's own job, and are stopped while that is
 * revised. The target's lane and the late lane work on forks, so that a revision does not undo a
 * load. */
#pragma once

#include "service/pipeline.h"
#include "service/run/lane.h"

typedef enum {
    LANE_CAPTURE,
    LANE_WATCH,
    LANE_KEEPER,
    LANE_TARGET,
    LANE_LATE,
    LANE_COUNT,
} LaneName;

typedef enum {
    WANT_NOTHING,
    WANT_CHECK, /* a look at the source's catalog */
    WANT_EDIT,
    WANT_HOLD,
    WANT_ADVANCE,
} Want;

/* A command on the control socket. */
typedef struct {
    int channel;
    Want want; /* it is waiting for that */
    Csn goal;
    Edit edit;
} Client;

typedef struct {
    unsigned number;
    unsigned edition;
} LateRoute;

typedef struct {
    Pipeline *pipeline;
    Job *job;
    Stop *stop; /* triggered by the user's, and when the run ends */
    GError *failure;
    Lane lanes[LANE_COUNT];
    int events; /* an epoll descriptor */

    /* The source's schema. */
    gint64 check_after;
    int pause_ms;
    bool must_check, must_publish;
    GHashTable *known, *published;
    /* A lane's failure, which stands unless a schema change explains it. */
    GError *suspects[LANE_COUNT];
    unsigned false_alarms;
    Csn alarmed_at;

    /* The target. */
    Csn reached;         /* it has everything up to here */
    GArray *late_routes; /* LateRoute: what the late lane's job was given */
    Csn applying_to;
    Csn goal; /* of --until-caught-up, once taken */
    Backoff barrier_backoff;
    unsigned late_count; /* of the routes of its lane's job, once that is ready */
    bool ready;          /* its lane's job is bound */
    bool unfinished;     /* alter_finish is due */
    bool late_is_close;  /* the late lane's job is ready to join, at its `csn` or later */
    bool untidy;         /* late_abandon is due */

    /* Commands. */
    int listener;
    GPtrArray *clients;
    Client *holder;
    unsigned held_generation;
    bool awaits_hold;
    bool refused; /* apply has stopped at a transaction, and only a holder can help */
} Run;

/* Ends the run, taking the failure if there is one and it is the first. */
void run_end(Run *run, GError **failure);

/* run_lanes.c */
void run_reap(Run *run, LaneName name);
/* For --until-caught-up. False while it must be tried again. */
bool run_take_barrier(Run *run);
void run_tend_lanes(Run *run);

/* run_tasks.c */
bool task_capture(Lane *lane, GError **error);
bool task_watch(Lane *lane, GError **error);
bool task_keep(Lane *lane, GError **error);
/* Completes the first load and binds the tables. Leaves the target's position in `csn`. */
bool task_get_ready(Lane *lane, GError **error);
/* The same after a revision, for which it alters them first. */
bool task_get_ready_again(Lane *lane, GError **error);
/* Applies up to `csn`, and leaves there how far it came. */
bool task_apply(Lane *lane, GError **error);
bool task_finish(Lane *lane, GError **error);
bool task_set_sequences(Lane *lane, GError **error);
bool task_load_late(Lane *lane, GError **error);
bool task_join_late(Lane *lane, GError **error);
bool task_tidy_late(Lane *lane, GError **error);

/* run_schema.c: checks, revises and publishes, if that is due. */
void run_tend_schema(Run *run);

/* run_export.c: with --load-via export, these stand for all that concerns the target. */
bool task_export(Lane *lane, GError **error);
void run_tend_export(Run *run);

/* run_clients.c */
bool run_listen(Run *run, GError **error);
/* Takes the request or the connection that is waiting on the descriptor. */
void run_serve(Run *run, int descriptor);
/* The first client that wants that, or NULL. */
Client *run_wanting(const Run *run, Want want);
void client_answer(Client *client, const GPtrArray *lines, const GError *failure);
void run_hang_up(Run *run);
