/* What this folder's files offer each other. */
#pragma once

#include "drivers/postgres/schema/schema.h"
#include "drivers/stage.h"

/* From the area: the table of statements that a swap leaves for later. */
#define PG_PENDING PG_OWN_SCHEMA ".%s"

/* swap.c */
bool pg_swap(Connection *target, const Swap *swap, GPtrArray *not_carried, GError **error);

/* heritage.c: what depends on the departing tables, to be given to their heirs. */
typedef struct Heritage Heritage;
/* Locks the tables and their dependents. Fails if other data depends on them. */
bool heritage_lock(PgConnection *pg, const Swap *swap, GError **error);
/* Notes it all, and frees what must outlive the tables. */
Heritage *heritage_take(PgConnection *pg, const Swap *swap, GError **error);
/* Leaves a statement for after the swap. */
void heritage_defer(Heritage *heritage, const char *sql);
/* Brings back what it can of the objects that are not part of a table or view. */
bool heritage_give_early(PgConnection *pg, Heritage *heritage, GError **error);
/* Brings back the rest, where nothing has its name by now. */
bool heritage_give(PgConnection *pg, Heritage *heritage, const char *area, GPtrArray *not_carried,
                   GError **error);
void heritage_free(Heritage *heritage);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Heritage, heritage_free)
