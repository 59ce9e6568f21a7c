/* SQLite, as a target and as either side of a comparison. */
#include "drivers/sqlite/parts.h"
#include "drivers/sqlite/values.h"

static const SchemaOps schema_ops = {
    .convert = sqlite_convert,
    .preamble = "",
    .run = sqlite_run,
    .drop = sqlite_drop,
};

static const TargetOps target_ops = {
    .check = sqlite_check,
    .accepts = sqlite_accepts,
    .clear = sqlite_clear,
    .load_begin = sqlite_load_begin,
    .load_end = sqlite_load_end,
    .analyze = sqlite_analyze,
    .apply = sqlite_apply,
};

const Driver sqlite_driver = {
    .dialect = "sqlite",
    .schemes = (const char *const[]){"sqlite", NULL},
    .folds_names = true,
    .single_writer = true,
    .connect = sqlite_connect,
    .close = sqlite_close,
    .sql = &sqlite_sql_ops,
    .catalog = &sqlite_catalog_ops,
    .snapshot = &sqlite_snapshot_ops,
    .schema = &schema_ops,
    .target = &target_ops,
};
