/* What a home remembers of its pipeline's last `verify`: counts and tables' names, never values. */
#pragma once

#include <jansson.h>

#include "service/audit/audit.h"

bool audit_record_save(const AuditRequest *request, const Audit *audit, GError **error);
/* As `status` shows it: JSON's null if there is none that can be read. */
json_t *audit_record_read(const Home *home);
