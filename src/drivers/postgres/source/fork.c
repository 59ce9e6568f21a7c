/* Where a promoted standby, or a backup that was recovered from an archive, left its source's WAL.
 * Both begin a timeline, and the two servers' histories show where. */
#include "drivers/postgres/source/source.h"

static GArray *read_history(PgConnection *pg, GError **error)
{
    g_autoptr(PgConnection) replication = pg_connect_replication(pg, error);
    SlotState state;
    return replication && pg_identify_system(replication, &state, error)
               ? pg_read_history(replication, state.timeline, error)
               : NULL;
}

static bool check_copy(PgConnection *source, PgConnection *copy, GError **error)
{
    if (strcmp(source->base.identity, copy->base.identity) != 0) {
        error_set(error, ERROR_FAILED,
                  "the target is no physical copy of the source's database: its system identifier "
                  "or its database is another");
        return error_hint(error, "resetlogs takes a standby or a base backup; for a restored "
                                 "pg_dump, choose another start point");
    }
    if (pg_is_standby(copy->handle)) {
        error_set(error, ERROR_FAILED, "the target is still a standby");
        return error_hint(error, "promote it, and run this again");
    }
    g_autoptr(PGresult) prepared = pg_query(
        copy, "SELECT gid FROM pg_prepared_xacts WHERE database = current_database()", NULL, error);
    if (!prepared || !PQntuples(prepared))
        return prepared != NULL;
    error_set(error, ERROR_FAILED, "transaction %s is still prepared on the target",
              PQgetvalue(prepared, 0, 0));
    return error_hint(error, "run ROLLBACK PREPARED there; if the source commits it, it will come");
}

bool pg_find_fork(Connection *source, Connection *copy, G_GNUC_UNUSED Arena *arena,
                  LogPosition *position, GError **error)
{
    if (!check_copy(pg_of(source), pg_of(copy), error))
        return false;
    g_autoptr(GArray) ours = read_history(pg_of(source), error);
    g_autoptr(GArray) theirs = ours ? read_history(pg_of(copy), error) : NULL;
    if (!theirs)
        return false;
    const Timeline *own = (Timeline *)(void *)ours->data, *other = (Timeline *)(void *)theirs->data;
    while (own->end == other->end && own->end != CSN_NEVER && own[1].number == other[1].number)
        own++, other++;
    if (other->end == CSN_NEVER && own->end == CSN_NEVER) {
        error_set(error, ERROR_FAILED,
                  "the target is on the source's timeline, so nothing shows where it left it");
        return error_hint(error,
                          "restore it with recovery.signal or standby.signal, and promote it");
    }
    Csn now;
    if (!pg_barrier(source, &now, error))
        return false;
    if (other->end > MIN(own->end, now)) {
        error_set(error, ERROR_FAILED, "the target has transactions that the source has lost");
        return error_hint(error, "make the target again from this source");
    }
    if (other->end < position->csn) {
        error_set(error, ERROR_FAILED,
                  "the target left the source at SCN %" G_GUINT64_FORMAT
                  ", and the source has kept its changes only from SCN %" G_GUINT64_FORMAT " on",
                  other->end, position->csn);
        return error_hint(error, "make the target again, from a moment after pre-all.sh ran, and "
                                 "run this again");
    }
    *position = (LogPosition){.csn = other->end};
    return true;
}
