/* What the session's account may do, its active roles' rights included. */
#pragma once

#include "drivers/mysql/session/connection.h"

GHashTable *my_rights_read(MyConnection *my, GError **error);
/* Whether a right such as "TRIGGER" holds on the whole database. */
bool my_rights_have(GHashTable *rights, const char *right);
/* The same, but a grant on that table alone counts too. */
bool my_rights_have_on(GHashTable *rights, const char *right, const char *table);

/* These are interned: the account as GRANT names it, and the GRANT that gives it a list of rights
 * on its database, or on all. */
const char *my_quote_account(const MyConnection *my);
const char *my_rights_grant(const MyConnection *my, const char *rights, bool everywhere);
