/* An Extract's dealings with its source, for its own process and for the console's commands.
 *
 * It keeps a small home of its own in dirchk/NAME, with the state of a pipeline. That pipeline
 * follows whole tables: those that the TABLE statements select, and those with TRANDATA, whose
 * changes it passes over until a statement selects them. It captures straight into the Extract's
 * trail, or where there is more to do, into a private one that pump_forward carries on. */
#pragma once

#include "engine/baseline.h"
#include "engine/capture.h"
#include "plan/matcher.h"
#include "service/groups/extract/extract.h"
#include "service/pipeline.h"

/* What becomes of a followed table's changes. Without a target, `if_exists` holds this. */
typedef enum {
    ROWS_CAPTURED,
    ROWS_PASSED_OVER,
    ROWS_DUE,    /* it is new, and the rows that it has already must go into the trail */
    ROWS_COMING, /* they go in at its `valid_from` */
} RowsFate;

/* What the pipeline's state has no place for. */
typedef struct {
    const char *trail; /* that it captures into, from the home; interned */
    const char *url;   /* of its source; interned */
    json_int_t
        placed; /* one more than the GroupRecord's that it obeyed; 0: it is only registered */
    json_int_t rollovers;
    json_int_t prepared_at;
    json_int_t skip_to, skip_before; /* a CSN, and a time or 0: it takes no earlier transaction */
    /* The trail tells of the revisions up to `told`, and once it is past `telling_after`, of those
     * up to `telling`. */
    json_int_t told, telling, telling_after;
    int started;                 /* it has captured */
    json_t *tables, *exclusions; /* the patterns that it last followed */
} ExtractRecord;

typedef struct {
    const Home *home;
    const char *name;        /* interned */
    const Group *parameters; /* NULL while it has no file that can be read */
    GroupSetup *own_setup;
    Stop *stop;
    int lock;

    Home *own;
    ExtractRecord record;
    SyncRequest request;
    Pipeline pipeline;
    Matcher *rules; /* of `own->plan` */

    Csn captured;      /* the trail's end, as last read */
    bool runs;         /* this is the group's own process */
    Csn waives_until;  /* till the trail is there, it goes on past what it cannot tell through it */
    bool revised;      /* some table has changed */
    GHashTable *added; /* the labels of tables that it has been given, and lacks the past of */
} Extractor;

/* What the parameters ask for a table. */
typedef struct {
    const Rule *rule; /* the first TABLE statement that selects it, or NULL */
    bool whole_rows;
} Wish;

/* extractor.c */
/* For the group's own process. */
Extractor *extractor_open(const GroupRun *run, GError **error);
/* For a group that is stopped, or not there yet. It keeps that from starting. */
Extractor *extractor_open_stopped(const Home *home, const char *name, const Endpoint *login,
                                  Stop *stop, GError **error);
/* The same where the caller does that. */
Extractor *extractor_open_held(const Home *home, const GroupRecord *group, Stop *stop,
                               GError **error);
/* Only to read what the home has. */
Extractor *extractor_read(const Home *home, const char *name, Stop *stop, GError **error);
void extractor_free(Extractor *extractor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Extractor, extractor_free)
bool extractor_is_prepared(const Extractor *extractor);
/* Gives it a job that knows nothing of the source. */
void extractor_forget(Extractor *extractor);
bool extractor_save_record(const Extractor *extractor, GError **error);
void extractor_set_trail(Extractor *extractor, const char *path);
const char *extractor_private_trail(const Extractor *extractor);
/* What the engine says, in words and with hints that fit an Extract. */
char *extractor_reword(const char *message);
bool extractor_explain(const Extractor *extractor, GError **error);

/* extractor_plan.c */
/* A copy of the pattern for that source's catalog, which may have no schemas. */
Pattern *extract_localise(const Pattern *pattern, const Connection *source);
/* Gives the job the plan that the parameters and TRANDATA now make. */
bool extractor_plan(Extractor *extractor, const Connection *source, GError **error);
Wish extractor_wish(const Extractor *extractor, const Table *table);
/* True if the plan of the last run would have followed a table of that name. */
bool extractor_was_wanted(const Extractor *extractor, const Table *table);
void extractor_record_plan(Extractor *extractor);
/* Fails if a TABLE statement that is new names a table that is not there. */
bool extractor_check_names(const Extractor *extractor, const Catalog *catalog, GError **error);
/* Marks the routes whose old rows the source must log whole. */
bool extractor_mark_whole(Extractor *extractor, GError **error);
/* The one local trail that takes the captured changes as they are, or NULL. */
const Output *extractor_plain_output(const Extractor *extractor);

/* extractor_source.c */
/* Sets `captured`. Nothing may be capturing. */
bool extractor_read_captured(Extractor *extractor, GError **error);
/* Makes it begin where the group is told to, if it has not obeyed that yet. */
bool extractor_place(Extractor *extractor, const GroupRecord *group, const GroupStatus *last,
                     GError **error);
/* Brings the pipeline and the source in line with the plan. Nothing may be capturing. */
bool extractor_settle(Extractor *extractor, GError **error);
/* As failover_run. */
bool extractor_fail_over(Extractor *extractor, GError **error);
/* Goes on in another trail from where the present one ends. */
bool extractor_move_trail(Extractor *extractor, const char *path, GError **error);
bool extractor_remove(const Home *home, const GroupRecord *group, Stop *stop, GError **error);

/* extractor_review.c: the Pipeline's `review`. */
bool extractor_review(void *extractor, Revised *revised, GError **error);

/* extract_herald.c: the records of schema changes. An event lasts until the next call. */
typedef struct Herald Herald;
/* For a settled extractor, whose new tables have their cut. */
Herald *herald_open(Extractor *extractor, GError **error);
void herald_free(Herald *herald);
/* The trail has nothing past `csn`, and the source is read again from there. */
void herald_rewind(Herald *herald, Csn csn);
/* False once the transaction with that CSN needs no more records before its rows. */
bool herald_next(Herald *herald, Csn csn, Event *event);
/* The record of a new table, if it is wanted. */
bool herald_create(Herald *herald, const Route *route, Csn csn, Event *event);
/* Brings a change up to the definition that has been told. */
bool herald_upgrade(Herald *herald, Event *event, GError **error);

/* extract_tap.c: decides what goes into the trail. */
typedef struct Tap Tap;
/* For a settled extractor. It takes the snapshot of tables whose rows are due. `moved` is a set
 * that lasts as long as the run. */
Tap *tap_open(Extractor *extractor, GHashTable *moved, GError **error);
void tap_free(Tap *tap);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tap, tap_free)
CaptureTap *tap_for_capture(Tap *tap);

/* extract_tally.c: counts what a trail holds past `after`, and notes the group's checkpoints.
 * Once `stop` is triggered it goes on to the trail's end. */
bool extract_tally(GroupRun *run, const char *trail, Csn after, const Stop *stop, GError **error);

/* trandata.c: appends the patterns that have TRANDATA on that source. */
bool trandata_patterns(const Home *home, const Connection *source, GPtrArray *patterns,
                       GError **error);
