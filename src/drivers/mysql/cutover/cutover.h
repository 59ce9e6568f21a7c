/* MySQL or MariaDB at either end of a cutover. driver.h has the contracts. */
#pragma once

#include "drivers/mysql/schema/schema.h"

extern const CutoverOps my_cutover_ops;

/* grants.c */
bool my_read_grants(Connection *source, Handover *handover, GArray *grants, GError **error);
bool my_grant(Connection *target, Handover *handover, const GArray *grants, GError **error);
