/* The SQLite driver's function tables. */
#include "drivers/sqlite/source/source.h"
#include "drivers/sqlite/values.h"

static const SourceOps source_ops = {
    .while_stopped =
        "The source is holding a log of changes for this pipeline, and that will grow.",
    .check = sqlite_check_source,
    .prepare = sqlite_prepare_source,
    .publish = sqlite_publish,
    .teardown = sqlite_teardown,
    .list = sqlite_list,
    .open = sqlite_open_reader,
    .barrier = sqlite_barrier,
    .status = sqlite_status,
    .fingerprints = sqlite_fingerprints,
    .compare = sqlite_compare_fingerprints,
    .trace = sqlite_trace,
    .protect = sqlite_protect,
};

static const SchemaOps schema_ops = {
    .extract = sqlite_extract,
    .convert = sqlite_convert,
    .map_column = sqlite_map_column,
    .preamble = "",
    .run = sqlite_run,
    .drop = sqlite_drop,
};

static const TargetOps target_ops = {
    .check = sqlite_check,
    .accepts = sqlite_accepts,
    .value_check = sqlite_value_check,
    .clear = sqlite_clear,
    .load_begin = sqlite_load_begin,
    .load_end = sqlite_load_end,
    .analyze = sqlite_analyze,
    .apply = sqlite_apply,
    .find = sqlite_find,
    .diagnose = sqlite_diagnose,
};

const Driver sqlite_driver = {
    .dialect = "sqlite",
    .schemes = (const char *const[]){"sqlite", NULL},
    .folds_names = true,
    .single_writer = true,
    .holds_misfits = true,
    .connect = sqlite_connect,
    .close = sqlite_close,
    .sql = &sqlite_sql_ops,
    .catalog = &sqlite_catalog_ops,
    .snapshot = &sqlite_snapshot_ops,
    .schema = &schema_ops,
    .alter = &sqlite_alter_ops,
    .source = &source_ops,
    .target = &target_ops,
    .stage = &sqlite_stage_ops,
    .cutover = &sqlite_cutover_ops,
};
