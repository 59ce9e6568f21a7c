/* Every change to a table is followed by loading it again. */
#include "engine/alter.h"

const char *alter_obstacle(G_GNUC_UNUSED const Job *job, G_GNUC_UNUSED const Route *old,
                           G_GNUC_UNUSED const Route *route, G_GNUC_UNUSED const Revision *revision)
{
    return "its definition changed";
}

bool alter_begin(G_GNUC_UNUSED Job *job, G_GNUC_UNUSED Connection *target,
                 G_GNUC_UNUSED GError **error)
{
    return true;
}

bool alter_finish(G_GNUC_UNUSED Job *job, G_GNUC_UNUSED Stop *stop, G_GNUC_UNUSED GError **error)
{
    return true;
}
