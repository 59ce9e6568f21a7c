/* `import FILE.csv`. */
#pragma once

#include "cli/command.h"

/* False for an export's folder or manifest. */
bool import_is_csv(const char *path);
ExitStatus import_csv_run(const Invocation *invocation, GError **error);
