/* A Replicat's input, as apply sees it. It keeps the records of schema changes from apply, and
 * makes that pause for them, for END and for a table that has been loaded. */
#pragma once

#include "engine/replicat/follow.h"

typedef struct {
    ChangeReader base;
    Follower *follower;
    Bookmark *bookmark; /* its position is out of date */
    GHashTable *late;   /* the marks of the tables that are catching up, or NULL */
    Csn settled;        /* it had applied all up to here when it last found no new cut */
    gint64 next_look;
    unsigned unlooked; /* boundaries */

    Position boundary; /* the last one that was read */
    Csn halt;          /* the one at which apply has been told to pause, for `due` or `at_end` */
    bool at_end;       /* END has been read */

    /* A transaction that begins with schema changes is first read to its end, since it may be
     * abandoned. Apply then pauses before it, and the changes are made. */
    GArray *records;   /* Ddl */
    Csn due, reshaped; /* that transaction once it is whole, and the last that has been seen to */
} Course;

Course course_new(Follower *follower);
void course_clear(Course *course);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Course, course_clear)

/* Those cuts of mapped tables that the bookmark has not taken account of. */
GPtrArray *course_list_news(const Course *course, GHashTable *cuts);
/* Applies until the goal or a pause. */
bool course_apply(Course *course, Csn goal, GError **error);
