/* Follows tables and their columns through a stretch of the binlog's DDL, from definitions that are
 * known to a catalog that is known, and works out their revisions. */
#pragma once

#include "drivers/driver.h"
#include "drivers/mysql/binlog/decoder.h"

typedef struct Tracer Tracer;

/* It borrows its arguments, and uses `schema` only for names and for the kind of server. */
Tracer *tracer_new(const BinlogSchema *schema, Trace *traces, size_t count);
void tracer_free(Tracer *tracer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tracer, tracer_free)

BinlogObserver *tracer_observer(Tracer *tracer);
/* The table of the last statement that concerned a followed one, or NULL. */
const char *tracer_last_table(const Tracer *tracer);
/* Fills in the traces, once it has seen the log up to the barrier. Returns a table of which the
 * catalog says what the log does not explain, or NULL. From here on, tracer_last_table tells only
 * of later statements. */
const char *tracer_finish(Tracer *tracer, const Catalog *catalog, Csn barrier);
