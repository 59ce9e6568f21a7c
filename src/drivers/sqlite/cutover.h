/* SQLite at either end of a cutover. driver.h has the contracts. */
#pragma once

#include "drivers/sqlite/parts.h"

extern const CutoverOps sqlite_cutover_ops;
