/* Manager: the process of a home that starts and watches its groups, purges its trails and serves
 * other homes on its port. */
#pragma once

#include "base/stop.h"
#include "service/groups/group.h"

#define MANAGER_NAME "MGR" /* its parameter file and report are named as a group's are */

/* Runs it in this process until the Stop is triggered or manager_stop is called. */
bool manager_run(Home *home, Stop *stop, GError **error);

/* Starts it detached, and returns once it is listening, or with the reason why it could not. */
bool manager_start(const Home *home, const Stop *stop, GError **error);
bool manager_is_running(const Home *home);

/* The rest fail with ERROR_RETRY if it is not running. */

/* Returns once it has ended. Groups go on. */
bool manager_stop(const Home *home, const Stop *stop, GError **error);

typedef struct {
    unsigned port, pid;
} ManagerInfo;

bool manager_info(const Home *home, ManagerInfo *info, const Stop *stop, GError **error);
/* Has it call group_start. */
bool manager_start_group(const Home *home, const char *name, const StartOptions *start,
                         const Stop *stop, GError **error);
/* The text that answers CHILDSTATUS, GETPORTINFO, GETPURGEOLDEXTRACTS or REFRESH, in any case. */
char *manager_send(const Home *home, const char *word, const Stop *stop, GError **error);
