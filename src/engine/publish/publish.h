/* Publishing stands for load and apply where the target is a broker: each table's rows, and then
 * each of its changes, become messages in a topic of its own. */
#pragma once

#include "engine/ledger/ledger.h"

/* Whether the job's target is a broker. The job need not be resolved. */
bool job_publishes(const Job *job);

/* As preflight_run. */
bool publish_preflight(Job *job, Report *report, GError **error);
/* As late_check. */
bool publish_check_late(Job *job, GError **error);
/* As load_copy. */
bool publish_copy(Job *job, GError **error);

typedef struct Publisher Publisher;

/* Takes the target over, for a job that it borrows. After any error, free it and open another. */
Publisher *publisher_open(Job *job, Stop *stop, GError **error);
void publisher_free(Publisher *publisher);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Publisher, publisher_free)

/* Publishes the rows of each table that its topic lacks, and says where the target stands. */
bool publisher_load(Publisher *publisher, ChangeReader *trail, Csn *reached, GError **error);
/* As apply_run. */
bool publisher_follow(Publisher *publisher, ChangeReader *trail, Csn goal, GError **error);

/* As ledger_read, with only the numbers, editions and cuts of its tables. */
Ledger *publish_read_ledger(const Job *job, Stop *stop, GError **error);
/* Declares all topics void, and puts the pipeline at the start of a new trail. */
bool publish_restart(const Job *job, Stop *stop, GError **error);
